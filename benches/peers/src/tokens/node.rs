//! The Rust peers' actor and their sampler, written once over what the libraries have in common.

use std::mem;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use tokio::sync::Notify;

use super::route::{Route, TOKENS, Token};
use crate::contest::Peer;

/// An actor library and its executor. Dropping it ends its actors.
pub trait Library: Sized + 'static {
    const NAME: &str;
    type Address: Send + Sync;

    fn new() -> Self;
    /// Runs a future on the calling thread.
    fn block_on<T>(&self, future: impl Future<Output = T>) -> T;
    /// Called inside `block_on`.
    fn spawn(&self, node: Node<Self>) -> Self::Address;
    /// Mailboxes are unbounded, so that a sender never waits.
    fn tell(address: &Self::Address, mail: Mail);
}

pub enum Mail {
    Token(Token),
    /// Asks for the visits since the last report.
    Report,
}

/// What the actors share.
struct Network<L: Library> {
    route: Route,
    addresses: OnceLock<Vec<L::Address>>,
    reports: Vec<AtomicU32>,
    /// The tokens, or the reports, that the caller is still waiting for.
    pending: AtomicU32,
    done: Notify,
}

impl<L: Library> Network<L> {
    fn tell(&self, index: u32, mail: Mail) {
        L::tell(&self.addresses.get().expect("all actors are spawned")[index as usize], mail);
    }

    /// Sends `count` messages, and waits for as many calls of `finish_one`.
    async fn run(&self, count: u32, mails: impl Iterator<Item = (u32, Mail)>) {
        // The messages carry this store to the actors.
        self.pending.store(count, Ordering::Relaxed);
        mails.for_each(|(index, mail)| self.tell(index, mail));
        self.done.notified().await;
    }

    fn finish_one(&self) {
        // Hands each report on to the last actor that finishes, and so to the caller of `run`.
        if self.pending.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.done.notify_one();
        }
    }
}

pub struct Node<L: Library> {
    index: u32,
    visits: u32,
    network: Arc<Network<L>>,
}

impl<L: Library> Node<L> {
    /// Which of `parts` equal runs of neighbours this actor is in.
    pub fn part(&self, parts: usize) -> usize {
        self.index as usize * parts / self.network.route.actors() as usize
    }

    #[inline]
    pub fn receive(&mut self, mail: Mail) {
        let network = &*self.network;
        match mail {
            Mail::Token(token) => {
                self.visits += 1;
                match network.route.hop(self.index, token) {
                    Some((next, token)) => network.tell(next, Mail::Token(token)),
                    None => network.finish_one(),
                }
            }
            Mail::Report => {
                let visits = mem::take(&mut self.visits);
                network.reports[self.index as usize].store(visits, Ordering::Relaxed);
                network.finish_one();
            }
        }
    }
}

pub fn peer<L: Library>(route: Route) -> Peer {
    let (library, actors) = (L::new(), route.actors());
    let network = Arc::new(Network::<L> {
        route,
        addresses: OnceLock::new(),
        reports: (0..actors).map(|_| AtomicU32::new(0)).collect(),
        pending: AtomicU32::new(0),
        done: Notify::new(),
    });
    library.block_on(async {
        let spawn = |index| library.spawn(Node { index, visits: 0, network: network.clone() });
        network.addresses.get_or_init(|| (0..actors).map(spawn).collect());
    });
    let sampler = route.checked(move || {
        library.block_on(async {
            let start = Instant::now();
            network.run(TOKENS, route.starts().map(|(to, token)| (to, Mail::Token(token)))).await;
            let time = start.elapsed();

            network.run(actors, (0..actors).map(|to| (to, Mail::Report))).await;
            (time, network.reports.iter().map(|visits| visits.load(Ordering::Relaxed)).collect())
        })
    });
    (L::NAME, sampler)
}
