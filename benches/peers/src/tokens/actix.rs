//! actix: actors on arbiters, one for each core, or all on the caller's thread.

use std::thread::available_parallelism;

use actix::{Actor, Addr, Arbiter, Context, Handler, Message, System, SystemRunner};

use super::node::{Library, Mail, Node};

impl<L: Library> Actor for Node<L> {
    type Context = Context<Self>;
}

impl Message for Mail {
    type Result = ();
}

impl<L: Library> Handler<Mail> for Node<L> {
    type Result = ();

    fn handle(&mut self, mail: Mail, _: &mut Context<Self>) {
        self.receive(mail);
    }
}

pub struct Actix<const ACROSS_THREADS: bool> {
    system: SystemRunner,
    arbiters: Vec<Arbiter>,
}

impl<const ACROSS_THREADS: bool> Library for Actix<ACROSS_THREADS> {
    const NAME: &str = if ACROSS_THREADS { "actix" } else { "actix, one thread" };
    type Address = Addr<Node<Self>>;

    fn new() -> Self {
        let (system, cores) = (System::new(), available_parallelism().map_or(1, usize::from));
        let threads = if ACROSS_THREADS { cores } else { 0 };
        Self { system, arbiters: (0..threads).map(|_| Arbiter::new()).collect() }
    }

    fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.system.block_on(future)
    }

    /// Neighbours share an arbiter, so that few of the ring's hops cross threads.
    fn spawn(&self, node: Node<Self>) -> Self::Address {
        if !ACROSS_THREADS {
            return node.start();
        }
        Node::start_in_arbiter(&self.arbiters[node.part(self.arbiters.len())].handle(), |_| node)
    }

    fn tell(address: &Self::Address, mail: Mail) {
        address.do_send(mail);
    }
}

impl<const ACROSS_THREADS: bool> Drop for Actix<ACROSS_THREADS> {
    fn drop(&mut self) {
        for arbiter in self.arbiters.drain(..) {
            arbiter.stop();
            arbiter.join().unwrap();
        }
    }
}
