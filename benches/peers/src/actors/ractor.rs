//! ractor: actors on tokio's default pool. The caller is not one of its threads.

use ractor::{Actor, ActorProcessingErr, ActorRef, ActorRuntime, RpcReplyPort};
use tokio::runtime::Runtime;

use super::{Add, Counter, Library};

pub enum Message {
    Tell(Add),
    Ask(Add, RpcReplyPort<u64>),
}

struct Behaviour;

impl Actor for Behaviour {
    type Msg = Message;
    type State = Counter;
    type Arguments = Counter;

    async fn pre_start(
        &self,
        _: ActorRef<Message>,
        counter: Counter,
    ) -> Result<Counter, ActorProcessingErr> {
        Ok(counter)
    }

    async fn handle(
        &self,
        _: ActorRef<Message>,
        message: Message,
        counter: &mut Counter,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Tell(add) => _ = counter.add(add),
            Message::Ask(add, reply) => reply.send(counter.add(add))?,
        }
        Ok(())
    }
}

pub struct Ractor(Runtime);

impl Library for Ractor {
    const NAME: &str = "ractor";
    type Address = ActorRef<Message>;

    fn new() -> Self {
        Self(Runtime::new().unwrap())
    }

    fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.0.block_on(future)
    }

    /// `spawn_instant` is the form that does not wait for the actor to start.
    async fn spawn(&self, counter: Counter) -> Self::Address {
        ActorRuntime::spawn_instant(None, Behaviour, counter).unwrap().0
    }

    fn tell(address: &Self::Address, add: Add) {
        assert!(address.cast(Message::Tell(add)).is_ok());
    }

    async fn ask(address: &Self::Address, add: Add) -> u64 {
        let reply = address.call(|reply| Message::Ask(add, reply), None).await;
        reply.unwrap_or_else(|_| panic!("the actor has stopped")).unwrap()
    }

    fn stop(address: Self::Address) {
        address.stop(None);
    }
}
