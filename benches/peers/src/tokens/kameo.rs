//! kameo: actors on tokio's default pool.

use kameo::actor::{ActorRef, Spawn};
use kameo::error::Infallible;
use kameo::message::{Context, Message};
use kameo::{Actor, mailbox};
use tokio::runtime::Runtime;

use super::node::{Library, Mail, Node};

impl Actor for Node<Kameo> {
    type Args = Self;
    type Error = Infallible;

    async fn on_start(node: Self, _: ActorRef<Self>) -> Result<Self, Infallible> {
        Ok(node)
    }
}

impl Message<Mail> for Node<Kameo> {
    type Reply = ();

    async fn handle(&mut self, mail: Mail, _: &mut Context<Self, ()>) {
        self.receive(mail);
    }
}

pub struct Kameo(Runtime);

impl Library for Kameo {
    const NAME: &str = "kameo";
    type Address = ActorRef<Node<Self>>;

    fn new() -> Self {
        Self(Runtime::new().unwrap())
    }

    fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.0.block_on(future)
    }

    fn spawn(&self, node: Node<Self>) -> Self::Address {
        Node::spawn_with_mailbox(node, mailbox::unbounded())
    }

    fn tell(address: &Self::Address, mail: Mail) {
        assert!(address.tell(mail).try_send().is_ok());
    }
}
