//! Messages from handler to handler, with no trip through the host.

use warpring::bench::{Sample, Setup, Workload};
use warpring::{Error, Kernel, LaunchOptions};
use warpring_actors::bench::{Node, Scatter, Source, Token, draw};

use super::messaging::{ACTORS, PATIENCE, PROGRAM};

/// How many tokens go round at once.
const TOKENS: u32 = 4096;

pub fn workloads() -> Vec<Workload> {
    vec![scatter(), relay()]
}

struct Nodes {
    kernel: Kernel<Node>,
    /// The oracle: each node's sum.
    sums: Vec<u32>,
    next_seed: u32,
}

impl Nodes {
    async fn launch(setup: &mut Setup<'_>, options: LaunchOptions<Node>) -> Result<Self, Error> {
        let count = setup.scale();
        let options = options.initial(Node { peers: count, sum: 0 });
        let kernel = setup.launch("nodes", count, options).await?;
        Ok(Self { kernel, sums: vec![0; count as usize], next_seed: 0 })
    }

    /// A new seed. The oracle gives each of the next `draws` from it to the node that it picks.
    fn chain(&mut self, draws: u32) -> u32 {
        self.next_seed = self.next_seed.wrapping_add(0x9e37_79b9);
        let mut seed = self.next_seed;
        for _ in 0..draws {
            let index;
            (seed, index) = draw(seed, self.sums.len() as u32);
            self.sums[index as usize] = self.sums[index as usize].wrapping_add(seed);
        }
        self.next_seed
    }

    /// A sum depends on every token so far, so only the last iteration needs this.
    async fn check(&self, sample: &mut Sample) -> Result<(), Error> {
        if !sample.is_last() {
            return Ok(());
        }
        sample.check(("dead letters", self.kernel.stats().dead()), ("dead letters", 0));
        let reads = (0..self.kernel.actors()).map(|index| (index, Token { seed: 0, hops: 0 }));
        let mut sums = self.sums.iter().copied();
        self.kernel.ask_all(reads, |reply| sample.check(reply.ok(), sums.next())).await
    }
}

fn scatter() -> Workload {
    Workload::new(
        "k2k",
        PROGRAM,
        async |setup| {
            let (nodes, count) =
                (Nodes::launch(setup, LaunchOptions::default()).await?, setup.scale());
            let source = Source { nodes: nodes.kernel.address(0), count };
            let options = LaunchOptions::default().feeds(&nodes.kernel).initial(source);
            Ok((setup.launch("sources", count.div_ceil(Scatter::FAN_OUT), options).await?, nodes))
        },
        async |(sources, nodes), runtime, sample| {
            let order = |index| (index, Scatter(nodes.chain(Scatter::FAN_OUT)));
            let orders: Vec<_> = (0..sources.actors()).map(order).collect();
            let tokens = u64::from(sources.actors() * Scatter::FAN_OUT);
            let sending = async {
                sources.tell_all(orders).await?;
                runtime.quiescence(PATIENCE).await
            };
            sample.time(tokens, sending).await?;
            sample.moved(8 * tokens);
            nodes.check(sample).await
        },
    )
    .scale(ACTORS)
    .timing_scope(
        "host clock, for each message between handlers: one kernel's actors send 64 each to random \
         actors of another, until all are handled",
    )
    .throughput()
}

fn relay() -> Workload {
    Workload::new(
        "k2k-relay",
        PROGRAM,
        // A token has a slot at both ends of a hop. With room for that, no send is refused.
        async |setup| Nodes::launch(setup, LaunchOptions::default().mailbox(2 * TOKENS)).await,
        async |nodes, runtime, sample| {
            let count = nodes.kernel.actors();
            let tokens = (count / 16).clamp(1, TOKENS);
            let hops = count / tokens;
            let start = |_| {
                let (seed, index) = draw(nodes.chain(hops + 1), count);
                (index, Token { seed, hops })
            };
            let starts: Vec<_> = (0..tokens).map(start).collect();
            let sending = async {
                nodes.kernel.tell_all(starts).await?;
                runtime.quiescence(PATIENCE).await
            };
            sample.time((tokens * hops).into(), sending).await?;
            sample.moved(8 * u64::from(tokens * hops));
            nodes.check(sample).await
        },
    )
    .scale(ACTORS)
    .timing_scope(
        "host clock, for each message between handlers: up to 4,096 tokens hop between random \
         actors of one kernel, until all have stopped",
    )
    .throughput()
}
