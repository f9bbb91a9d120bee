//! ractor: actors on tokio's default pool.

use ractor::{Actor, ActorProcessingErr, ActorRef, ActorRuntime};
use tokio::runtime::Runtime;

use super::node::{Library, Mail, Node};

struct Behaviour;

impl Actor for Behaviour {
    type Msg = Mail;
    type State = Node<Ractor>;
    type Arguments = Node<Ractor>;

    async fn pre_start(
        &self,
        _: ActorRef<Mail>,
        node: Node<Ractor>,
    ) -> Result<Node<Ractor>, ActorProcessingErr> {
        Ok(node)
    }

    async fn handle(
        &self,
        _: ActorRef<Mail>,
        mail: Mail,
        node: &mut Node<Ractor>,
    ) -> Result<(), ActorProcessingErr> {
        node.receive(mail);
        Ok(())
    }
}

pub struct Ractor(Runtime);

impl Library for Ractor {
    const NAME: &str = "ractor";
    type Address = ActorRef<Mail>;

    fn new() -> Self {
        Self(Runtime::new().unwrap())
    }

    fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.0.block_on(future)
    }

    fn spawn(&self, node: Node<Self>) -> Self::Address {
        ActorRuntime::spawn_instant(None, Behaviour, node).unwrap().0
    }

    fn tell(address: &Self::Address, mail: Mail) {
        assert!(address.cast(mail).is_ok());
    }
}
