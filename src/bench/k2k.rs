//! Messages from handler to handler, with no trip through the host.

use warpring::bench::{Sample, Setup, Workload};
use warpring::{Backend, Error, Kernel, LaunchOptions};
use warpring_actors::bench::{Node, Scatter, Source, Token, draw};

use super::messaging::{ACTORS, PATIENCE, PROGRAM};

/// The most tokens that are in flight in a relay: enough to keep a GPU busy.
const MAX_TOKENS: u32 = 262_144;

pub fn workloads() -> Vec<Workload> {
    let scope = |text| format!("host clock, for each message between handlers: {text}");
    let workloads = [
        scatter("k2k-long").timing_scope(&scope(
            "one kernel's actors send to random actors of another, until all are handled; 100 \
             messages for each receiver on a GPU, and otherwise 4",
        )),
        relay("k2k-relay-long").timing_scope(&scope(
            "up to 262,144 tokens hop between random actors of one kernel, until all have stopped; \
             100 messages for each actor on a GPU, and otherwise 4",
        )),
    ];
    workloads.map(|workload| workload.scale(ACTORS).throughput()).into()
}

struct Nodes {
    kernel: Kernel<Node>,
    /// The oracle: each node's sum.
    sums: Vec<u32>,
    next_seed: u32,
    /// How many messages a node gets in an iteration, on average.
    messages_each: u32,
}

impl Nodes {
    async fn launch(setup: &mut Setup<'_>) -> Result<Self, Error> {
        let count = setup.scale();
        let options = LaunchOptions::default().initial(Node { peers: count, sum: 0 });
        let kernel = setup.launch("nodes", count, options).await?;
        // On a GPU, a shorter run would mostly time its own start and end.
        let is_gpu = setup.runtime().backend() == Backend::Cuda && count > ACTORS.simulated;
        let messages_each = if is_gpu { 100 } else { 4 };
        Ok(Self { kernel, sums: vec![0; count as usize], next_seed: 0, messages_each })
    }

    /// Returns a new seed, and adds the `draws` tokens that will follow from it to the oracle.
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

fn scatter(name: &str) -> Workload {
    Workload::new(
        name,
        PROGRAM,
        async |setup| {
            let (nodes, count) = (Nodes::launch(setup).await?, setup.scale());
            let source = Source { nodes: nodes.kernel.address(0), count };
            let options = LaunchOptions::default().feeds(&nodes.kernel).initial(source);
            Ok((setup.launch("sources", count.div_ceil(Scatter::FAN_OUT), options).await?, nodes))
        },
        async |(sources, nodes), runtime, sample| {
            let indices = (0..nodes.messages_each).flat_map(|_| 0..sources.actors());
            let order = |index| (index, Scatter(nodes.chain(Scatter::FAN_OUT)));
            let orders: Vec<_> = indices.map(order).collect();
            let tokens = orders.len() as u64 * u64::from(Scatter::FAN_OUT);
            let sending = async {
                sources.tell_all(orders).await?;
                runtime.quiescence(PATIENCE).await
            };
            sample.time(tokens, sending).await?;
            sample.moved(8 * tokens);
            nodes.check(sample).await
        },
    )
}

fn relay(name: &str) -> Workload {
    Workload::new(
        name,
        PROGRAM,
        async |setup| Nodes::launch(setup).await,
        async |nodes, runtime, sample| {
            let count = nodes.kernel.actors();
            let tokens = (count / 3).clamp(1, MAX_TOKENS);
            let hops = count * nodes.messages_each / tokens;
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
}
