//! kameo: actors on tokio's default pool. The caller is not one of its threads.

use kameo::actor::{ActorRef, Spawn};
use kameo::error::Infallible;
use kameo::message::{Context, Message};
use kameo::{Actor, mailbox};
use tokio::runtime::Runtime;

use super::{Add, Counter, Library};

impl Actor for Counter {
    type Args = Self;
    type Error = Infallible;

    async fn on_start(counter: Self, _: ActorRef<Self>) -> Result<Self, Infallible> {
        Ok(counter)
    }
}

impl Message<Add> for Counter {
    type Reply = u64;

    async fn handle(&mut self, add: Add, _: &mut Context<Self, u64>) -> u64 {
        self.add(add)
    }
}

pub struct Kameo(Runtime);

impl Library for Kameo {
    const NAME: &str = "kameo";
    type Address = ActorRef<Counter>;

    fn new() -> Self {
        Self(Runtime::new().unwrap())
    }

    fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.0.block_on(future)
    }

    async fn spawn(&self, counter: Counter) -> Self::Address {
        Counter::spawn_with_mailbox(counter, mailbox::unbounded())
    }

    fn tell(address: &Self::Address, add: Add) {
        address.tell(add).try_send().unwrap();
    }

    async fn ask(address: &Self::Address, add: Add) -> u64 {
        address.ask(add).await.unwrap()
    }
}
