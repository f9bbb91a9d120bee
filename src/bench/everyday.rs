//! Ordinary calls on a large kernel, each timed alone, at the default settings.

use std::thread;
use std::time::{Duration, Instant};

use warpring::bench::inputs::random;
use warpring::bench::{Sample, Scale, Setup, Workload};
use warpring::{Error, Kernel, LaunchOptions, Runtime, block_on, include_program};
use warpring_actors::Conformance;
use warpring_actors::bench::{KeyedNode, Node, Token, draw};
use warpring_actors::conformance::Adder;

use super::messaging::{ACTORS, PATIENCE, PROGRAM};

pub fn workloads() -> Vec<Workload> {
    let workloads = [
        (on_nodes("everyday-ask", ask), "one ask of a random actor"),
        (on_nodes("everyday-ask-threads", ask_from_threads), "the same, from 8 threads at once"),
        (on_nodes("everyday-ask-paced", ask_after_pauses), "the same, 10 ms after the last"),
        (ask_by_key(), "one ask of a random key that has an actor"),
        (on_nodes("everyday-quiescence", tell_and_wait), "one tell, and then quiescence"),
        (on_nodes("everyday-hop", hop), "for each hop of a single token"),
        (on_nodes("everyday-hops", hops), "for each hop, with one token for 256 actors"),
        (on_nodes("everyday-ask-100", ask_a_hundred), "one ask_all of 100 random actors"),
        (on_nodes("everyday-hot", hot), "for each message of a tell_all to one actor"),
        (on_nodes("everyday-states", states), "reading all states"),
        (write_buffer(), "writing a buffer of 16 KiB"),
    ];
    let scoped = |(row, scope): (Workload, _)| row.timing_scope(&format!("host clock: {scope}"));
    let among_few = scoped((on_nodes("everyday-ask-1k", ask_often), "one ask among 1,000 actors"));
    let among_few = among_few.scale(Scale { full: 1000, quick: 1000, simulated: 10 });
    workloads
        .map(scoped)
        .map(|row| row.scale(ACTORS))
        .into_iter()
        .chain([among_few])
        .map(Workload::slow)
        .collect()
}

/// What each node must have added up, and which message comes next.
struct Oracle {
    sums: Vec<u32>,
    draws: u64,
}

impl Oracle {
    /// How many calls an iteration makes: fewer at the smaller scales.
    fn calls(&self) -> u32 {
        (self.sums.len() as u32 / 500).max(2)
    }

    /// Handles a token that stays at a random node. Returns that node, the token and its reply.
    fn next(&mut self) -> (u32, Token, u32) {
        self.draws += 1;
        let seed = random(self.draws) as u32;
        let index = draw(seed, self.sums.len() as u32).1;
        (index, Token { seed, hops: 0 }, self.add(index, seed))
    }

    fn add(&mut self, index: u32, seed: u32) -> u32 {
        let sum = &mut self.sums[index as usize];
        *sum = sum.wrapping_add(seed);
        *sum
    }
}

struct Nodes {
    kernel: Kernel<Node>,
    oracle: Oracle,
}

/// A row whose last iteration also checks every state.
fn on_nodes(
    name: &str,
    iterate: impl AsyncFn(&mut Nodes, &Runtime, &mut Sample) -> Result<(), Error> + Copy + 'static,
) -> Workload {
    let set_up = async |setup: &mut Setup<'_>| {
        let count = setup.scale();
        let options = LaunchOptions::default().initial(Node { peers: count, sum: 0 });
        let oracle = Oracle { sums: vec![0; count as usize], draws: 0 };
        Ok(Nodes { kernel: setup.launch("nodes", count, options).await?, oracle })
    };
    Workload::new(name, PROGRAM, set_up, async move |nodes, runtime, sample| {
        iterate(nodes, runtime, sample).await?;
        if sample.is_last() {
            let states = nodes.kernel.states().await?;
            sample.check(states.iter().map(|node| &node.sum).eq(&nodes.oracle.sums), true);
        }
        Ok(())
    })
}

async fn ask_one(Nodes { kernel, oracle }: &mut Nodes, sample: &mut Sample) -> Result<(), Error> {
    let (index, token, expected) = oracle.next();
    let reply = sample.time(1, kernel.actor(index)?.ask(token)).await?;
    sample.check(reply, expected);
    Ok(())
}

async fn ask(nodes: &mut Nodes, _: &Runtime, sample: &mut Sample) -> Result<(), Error> {
    for _ in 0..nodes.oracle.calls() {
        ask_one(nodes, sample).await?;
    }
    Ok(())
}

async fn ask_often(nodes: &mut Nodes, _: &Runtime, sample: &mut Sample) -> Result<(), Error> {
    for _ in 0..nodes.kernel.actors() {
        ask_one(nodes, sample).await?;
    }
    Ok(())
}

async fn ask_a_hundred(
    Nodes { kernel, oracle }: &mut Nodes,
    _: &Runtime,
    sample: &mut Sample,
) -> Result<(), Error> {
    for _ in 0..oracle.calls().div_ceil(10) {
        let next = |_| {
            let (index, token, reply) = oracle.next();
            ((index, token), Some(reply))
        };
        let ((tokens, expected), mut replies): ((Vec<_>, Vec<_>), _) =
            ((0..100).map(next).unzip(), Vec::with_capacity(100));
        sample.time(1, kernel.ask_all(tokens, |reply| replies.push(reply.ok()))).await?;
        sample.check(replies, expected);
    }
    Ok(())
}

async fn ask_after_pauses(
    nodes: &mut Nodes,
    _: &Runtime,
    sample: &mut Sample,
) -> Result<(), Error> {
    for _ in 0..nodes.oracle.calls().div_ceil(100) {
        thread::sleep(Duration::from_millis(10));
        ask_one(nodes, sample).await?;
    }
    Ok(())
}

/// Two threads may ask one node in either order, so only the final states are checked.
async fn ask_from_threads(
    Nodes { kernel, oracle }: &mut Nodes,
    _: &Runtime,
    sample: &mut Sample,
) -> Result<(), Error> {
    let shares = [(); 8].map(|()| Vec::from_iter((0..oracle.calls()).map(|_| oracle.next())));
    let time = |(index, token, _)| {
        let (actor, start) = (kernel.actor(index)?, Instant::now());
        block_on(actor.ask(token))?;
        Ok(start.elapsed())
    };
    let times: [Result<Vec<_>, Error>; 8] = thread::scope(|scope| {
        let threads =
            shares.map(|share| scope.spawn(move || share.into_iter().map(time).collect()));
        threads.map(|thread| thread.join().expect("an ask does not panic"))
    });
    for times in times {
        times?.into_iter().for_each(|time| sample.record(1, time));
    }
    Ok(())
}

async fn tell_and_wait(
    Nodes { kernel, oracle }: &mut Nodes,
    runtime: &Runtime,
    sample: &mut Sample,
) -> Result<(), Error> {
    for _ in 0..oracle.calls() {
        let (index, token, _) = oracle.next();
        let both = async {
            kernel.actor(index)?.tell(token).await?;
            runtime.quiescence(PATIENCE).await
        };
        sample.time(1, both).await?;
    }
    Ok(())
}

async fn hop(nodes: &mut Nodes, runtime: &Runtime, sample: &mut Sample) -> Result<(), Error> {
    walk([1, 5 * nodes.oracle.calls()], nodes, runtime, sample).await
}

async fn hops(nodes: &mut Nodes, runtime: &Runtime, sample: &mut Sample) -> Result<(), Error> {
    walk(
        [nodes.kernel.actors().div_ceil(256), nodes.oracle.calls().div_ceil(4)],
        nodes,
        runtime,
        sample,
    )
    .await
}

async fn walk(
    [tokens, hops]: [u32; 2],
    Nodes { kernel, oracle }: &mut Nodes,
    runtime: &Runtime,
    sample: &mut Sample,
) -> Result<(), Error> {
    let start = |_| {
        let (first, Token { seed, .. }, _) = oracle.next();
        (0..hops).fold(seed, |seed, _| {
            let (seed, index) = draw(seed, kernel.actors());
            oracle.add(index, seed);
            seed
        });
        (first, Token { seed, hops })
    };
    let starts = Vec::from_iter((0..tokens).map(start));
    let walk = async {
        kernel.tell_all(starts).await?;
        runtime.quiescence(PATIENCE).await
    };
    sample.time((tokens * hops).into(), walk).await
}

async fn hot(
    Nodes { kernel, oracle }: &mut Nodes,
    runtime: &Runtime,
    sample: &mut Sample,
) -> Result<(), Error> {
    let count = 50 * oracle.calls();
    (0..count).for_each(|seed| _ = oracle.add(0, seed));
    let flood = async {
        kernel.tell_all((0..count).map(|seed| (0, Token { seed, hops: 0 }))).await?;
        runtime.quiescence(PATIENCE).await
    };
    sample.time(count.into(), flood).await
}

async fn states(nodes: &mut Nodes, _: &Runtime, sample: &mut Sample) -> Result<(), Error> {
    let (index, token, expected) = nodes.oracle.next();
    nodes.kernel.actor(index)?.ask(token).await?;
    let states = sample.time(1, nodes.kernel.states()).await?;
    sample.check(states[index as usize].sum, expected);
    Ok(())
}

fn ask_by_key() -> Workload {
    let set_up = async |setup: &mut Setup<'_>| {
        let (count, options) = (setup.scale(), LaunchOptions::default().tier(setup.tier()));
        let nodes = (0..count).map(|index| (KeyedNode::key(index), KeyedNode { peers: 0, sum: 0 }));
        let kernel = setup.runtime().launch_keyed_from("nodes", nodes, options).await?;
        setup.watch(&kernel);
        Ok((kernel, Oracle { sums: vec![0; count as usize], draws: 0 }))
    };
    Workload::new("everyday-ask-by-key", PROGRAM, set_up, async |(kernel, oracle), _, sample| {
        for _ in 0..oracle.calls() {
            let (index, token, expected) = oracle.next();
            let reply = sample.time(1, kernel.key(KeyedNode::key(index)).ask(token)).await?;
            sample.check(reply, expected);
        }
        Ok(())
    })
}

fn write_buffer() -> Workload {
    const LENGTH: usize = 4096;
    let set_up = async |setup: &mut Setup<'_>| {
        let kernel =
            setup.launch::<Adder>("adders", setup.scale(), LaunchOptions::default()).await?;
        Ok((kernel.shared_buffer(&[0i32; LENGTH]).await?, kernel, 0))
    };
    let program = include_program!(Conformance);
    Workload::new("everyday-write", program, set_up, async |(buffer, kernel, last), _, sample| {
        for _ in 0..(kernel.actors() / 50_000).max(2) {
            *last += 1;
            sample.time(1, kernel.write_buffer(*buffer, 0, &[*last; LENGTH])).await?;
        }
        sample.check(kernel.read_buffer(*buffer).await? == [*last; LENGTH], true);
        Ok(())
    })
}
