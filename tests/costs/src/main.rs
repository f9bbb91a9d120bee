//! Runs one of the workloads whose passes `scripts/gpu-costs` counts on the simulator.

mod rounds;

use std::time::Duration;
use std::{env, thread};

use warpring::{
    Backend, ForeignMemory, Kernel, KeyedKernel, LaunchOptions, Program, Runtime, Trace, block_on,
    include_program,
};
use warpring_actors::bench::{KeyedNode, Mix, Mixer, Node, Scatter, Source, Token, draw};
use warpring_actors::scoring::{Score, WideScorer};
use warpring_actors::{Benchmarks, Scoring};
use warpring_core::nn::{Activation, Weights};
use warpring_pbit::{Ensemble, Model, Rule};
use warpring_suite_actors::ledger::{Bytes8, Bytes64, Ledger, Ledgers};
use warpring_suite_actors::mover::{Mover, Movers, Shift};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const PROGRAM: Program = include_program!(Benchmarks);
/// As many as in the benchmarks, so that a batch seldom holds two messages for one actor.
const ACTORS: u32 = 1 << 20;
/// Every limit on real time, none of which means anything on a simulator.
const PATIENCE: Duration = Duration::from_secs(600);

fn main() -> Outcome {
    let number = |at| -> Outcome<u32> { Ok(env::args().nth(at).ok_or("give a size")?.parse()?) };
    block_on(async {
        match env::args().nth(1).as_deref() {
            Some("any-ask") => any_ask().await,
            Some("spread-ask") => spread_ask().await,
            Some("relay") => relay().await,
            Some("burst") => burst().await,
            Some("bulk") => bulk().await,
            Some("bulk-ask") => bulk_ask(number(2)?).await,
            Some("array-ask") => array_ask(number(2)?).await,
            Some("shift") => shift(number(2)?).await,
            Some("serving") => serving().await,
            Some("keyed-relay") => keyed_relay().await,
            Some("score-ask") => score_ask().await,
            Some("score-bulk") => score_bulk().await,
            Some("sweep") => sweep().await,
            Some(name @ ("life" | "pagerank" | "circles")) => {
                rounds::ours(name, number(2)?, number(3)?).await
            }
            Some(name) if name.starts_with("bare-") => rounds::plain(name, number(2)?),
            _ => Err("name one of the workloads in `scripts/gpu-costs`".into()),
        }
    })
}

/// The default lease would end here within the first pass, and on a GPU it spans thousands.
fn runtime(program: Program) -> Outcome<Runtime> {
    let builder = Runtime::builder(program).backend(Backend::Cuda);
    Ok(builder.lease(PATIENCE).stall_timeout(PATIENCE).build()?)
}

async fn mixers(runtime: &Runtime, count: u32) -> Outcome<Kernel<Mixer>> {
    let kernel = runtime.launch_actors("mixers", count, LaunchOptions::default()).await?;
    Ok(kernel.with_timeout(PATIENCE))
}

async fn nodes(runtime: &Runtime) -> Outcome<Kernel<Node>> {
    let options = LaunchOptions::default().initial(Node { peers: ACTORS, sum: 0 });
    Ok(runtime.launch_actors("nodes", ACTORS, options).await?.with_timeout(PATIENCE))
}

/// Asks of 64 bytes, by random keys, of a kernel that has a full GPU's workers.
async fn any_ask() -> Outcome {
    const KEYS: u32 = 1 << 16;
    let runtime = runtime(include_program!(Ledgers))?;
    let states = (0..u64::from(KEYS)).map(|key| (key, Ledger::default()));
    let kernel = runtime.launch_keyed_from("ledgers", states, LaunchOptions::default()).await?;
    let kernel = kernel.with_timeout(PATIENCE);
    // A worker builds its key table at its first message.
    let first = (0..4096).map(|key| (key, Bytes8([key])));
    kernel.ask_all(first, |reply| assert!(reply.is_ok())).await?;
    for turn in 0..100u32 {
        let (_, key) = draw(turn.wrapping_mul(0x9e37_79b9), KEYS);
        kernel.key(key.into()).ask(Bytes64([turn.into(); 8])).await?;
    }
    Ok(())
}

/// Asks to random actors, of a kernel that has a full GPU's workers and gateways. Most of those are idle.
async fn spread_ask() -> Outcome {
    let runtime = runtime(PROGRAM)?;
    let kernel = mixers(&runtime, ACTORS).await?;
    for amount in 0..100u32 {
        let (_, index) = draw(amount.wrapping_mul(0x9e37_79b9), ACTORS);
        kernel.actor(index)?.ask(Mix(amount.into())).await?;
    }
    Ok(())
}

/// Tokens hop between random actors. They never stop, so every message that is handled sends one.
async fn relay() -> Outcome {
    const TOKENS: u32 = 1 << 16;
    let runtime = runtime(PROGRAM)?;
    let nodes = nodes(&runtime).await?;
    let start = |number: u32| {
        let (seed, index) = draw(number.wrapping_mul(0x9e37_79b9), ACTORS);
        (index, Token { seed, hops: u32::MAX })
    };
    nodes.tell_all((0..TOKENS).map(start)).await?;
    // By then, most batches have come from other handlers and not from the host.
    while nodes.stats().handled < u64::from(4 * TOKENS) {
        if nodes.stats().dead() != 0 {
            return Err(format!("tokens were lost: {:?}", nodes.stats()).into());
        }
        thread::sleep(Duration::from_millis(20));
    }
    Ok(nodes.terminate().await?)
}

/// Batches of 32 handlers that send 64 tokens each.
async fn burst() -> Outcome {
    const BATCHES: u32 = 8;
    let runtime = runtime(PROGRAM)?;
    let nodes = nodes(&runtime).await?;
    let source = Source { nodes: nodes.address(0), count: ACTORS };
    // Each worker's 32 orders are all queued before it starts, so they make one batch.
    let options = LaunchOptions::default().feeds(&nodes).initial(source);
    let options = options.workers(BATCHES).inactive();
    let sources = runtime.launch_actors("sources", 32 * BATCHES, options).await?;
    let sources = sources.with_timeout(PATIENCE);
    sources.tell_all((0..sources.actors()).map(|index| (index, Scatter(index)))).await?;
    // A command can overtake the stream. A checkpoint waits until that has reached the mailboxes.
    let file = env::temp_dir().join(format!("warpring-costs-{}", std::process::id()));
    runtime.checkpoint(&file, &[]).await?;
    std::fs::remove_file(file)?;
    sources.activate().await?;
    Ok(runtime.quiescence(PATIENCE).await?)
}

/// One large `tell_all` of 8-byte messages.
async fn bulk() -> Outcome {
    let runtime = runtime(PROGRAM)?;
    let kernel = mixers(&runtime, ACTORS).await?;
    kernel.tell_all((0..ACTORS / 4).map(|index| (index, Mix(index.into())))).await?;
    Ok(runtime.quiescence(PATIENCE).await?)
}

fn random_index(number: u32) -> u32 {
    draw(number.wrapping_mul(0x9e37_79b9), ACTORS).1
}

/// Some large `ask_all`s of 8-byte messages, to random actors.
async fn bulk_ask(calls: u32) -> Outcome {
    let runtime = runtime(PROGRAM)?;
    let kernel = mixers(&runtime, ACTORS).await?;
    for _ in 0..calls {
        let messages = (0..ACTORS / 4).map(|number| (random_index(number), Mix(number.into())));
        kernel.ask_all(messages, |reply| assert!(reply.is_ok())).await?;
    }
    Ok(())
}

/// The same, with the arrays in device memory. They are the buffers of another kernel.
async fn array_ask(calls: u32) -> Outcome {
    const COUNT: u32 = ACTORS / 4;
    let runtime = runtime(PROGRAM)?;
    let (kernel, lender) = (
        mixers(&runtime, ACTORS).await?,
        runtime.launch_actors::<Mixer>("lender", 1, LaunchOptions::default()).await?,
    );
    let indices = lender.shared_buffer(&Vec::from_iter((0..COUNT).map(random_index))).await?;
    let numbers = lender.shared_buffer(&[1u64; 2].repeat(COUNT as usize)).await?;
    let (indices, numbers) =
        (lender.lend_buffer(indices).await?, lender.lend_buffer(numbers).await?);
    for _ in 0..calls {
        let (count, replies) = (COUNT as usize, numbers.address() + 8 * u64::from(COUNT));
        // SAFETY: the loans keep these arrays, which are apart and which nothing else uses.
        let asked = unsafe {
            let messages = ForeignMemory::<Mix>::new(numbers.address(), count, ());
            kernel.ask_array(
                ForeignMemory::new(indices.address(), count, ()),
                messages,
                ForeignMemory::new(replies, count, ()),
            )
        };
        asked.await?;
    }
    Ok(())
}

/// Asks whose handler moves this many bytes of its state.
async fn shift(length: u32) -> Outcome {
    let runtime = runtime(include_program!(Movers))?;
    let movers = runtime.launch_actors::<Mover>("movers", 1, LaunchOptions::default()).await?;
    for _ in 0..20 {
        movers.with_timeout(PATIENCE).actor(0)?.ask(Shift(length)).await?;
    }
    Ok(())
}

/// A service that writes a buffer, reads states and asks, with a pause of 10 ms after each. It prints how often the grid was
/// launched. A busy machine can stretch a pause until the grid takes the service for idle, so it prints the least of some runs.
async fn serving() -> Outcome {
    let runtime = runtime(PROGRAM)?;
    let kernel = mixers(&runtime, 64).await?;
    let buffer = kernel.shared_buffer(&[0u32; 4096]).await?;
    let (pause, mut least) = (|| thread::sleep(Duration::from_millis(10)), usize::MAX);
    for _ in 0..20 {
        // The first requests show the runtime how far apart they are.
        for _ in 0..3 {
            kernel.actor(0)?.ask(Mix(1)).await?;
            pause();
        }
        let mut traces = runtime.traces(1 << 12);
        for turn in 0..20 {
            kernel.write_buffer(buffer, 0, &[turn; 4096]).await?;
            pause();
            kernel.states().await?;
            pause();
            kernel.actor(turn)?.ask(Mix(1)).await?;
            pause();
        }
        // A launch is traced when its grid leaves, which this one does once it is idle.
        thread::sleep(Duration::from_millis(500));
        let traced = std::iter::from_fn(|| traces.try_next());
        least = least.min(traced.filter(|it| matches!(it, Ok(Trace::Launch { .. }))).count());
        if least == 1 {
            break;
        }
    }
    println!("{least}");
    if least == 0 { Err("no launch was traced".into()) } else { Ok(()) }
}

/// As `relay`, between keys that all have their actors.
async fn keyed_relay() -> Outcome {
    const KEYS: u32 = 1 << 17;
    const TOKENS: u32 = 1 << 12;
    let runtime = runtime(PROGRAM)?;
    let states = (0..KEYS).map(|index| (KeyedNode::key(index), KeyedNode { peers: KEYS, sum: 0 }));
    let nodes =
        runtime.launch_keyed_from("nodes", states, LaunchOptions::default().workers(32)).await?;
    let start = |number: u32| {
        let (seed, index) = draw(number.wrapping_mul(0x9e37_79b9), KEYS);
        (KeyedNode::key(index), Token { seed, hops: 10 })
    };
    nodes.tell_all((0..TOKENS).map(start)).await?;
    Ok(runtime.quiescence_without_loss(PATIENCE).await?)
}

/// One worker's keys, which each run a network of the widths 32, 64, 64 and 1.
async fn scorers(runtime: &Runtime) -> Outcome<KeyedKernel<WideScorer, u64>> {
    let mut weights = Weights::new(WideScorer::INPUTS)?;
    for (outputs, activation) in
        [(64, Activation::Relu), (64, Activation::Relu), (1, Activation::Identity)]
    {
        weights.dense(&vec![0.01; outputs * weights.outputs()], &vec![0.1; outputs], activation)?;
    }
    let mut options = LaunchOptions::default().workers(1);
    let network = weights.network(options.shared_buffer(weights.rows()));
    let states = (0..1024).map(|key| (key, WideScorer::default()));
    let kernel = runtime.launch_keyed_from("scorers", states, options.settings(network)).await?;
    Ok(kernel.with_timeout(PATIENCE))
}

/// A steady loop of asks to one of those keys.
async fn score_ask() -> Outcome {
    let runtime = runtime(include_program!(Scoring))?;
    let scorer = scorers(&runtime).await?.key(7);
    for value in 0..200u8 {
        scorer.ask(Score(value.into())).await?;
    }
    Ok(())
}

/// An ask to each of them at once, so that most batches are full.
async fn score_bulk() -> Outcome {
    let runtime = runtime(include_program!(Scoring))?;
    let scorers = scorers(&runtime).await?;
    scorers.ask_all((0..1024).map(|key| (key, Score(1.0))), drop).await?;
    Ok(runtime.quiescence_without_loss(PATIENCE).await?)
}

/// A run of many steps, on a ring of 1,000 spins.
async fn sweep() -> Outcome {
    const SPINS: usize = 1000;
    let mut model = Model::new(SPINS)?;
    for spin in 0..SPINS {
        model.couple(spin, (spin + 1) % SPINS, 1.0)?;
    }
    let runtime = runtime(warpring_pbit::PROGRAM)?;
    let ensemble = Ensemble::launch(&runtime, &model, 32, 1).await?;
    Ok(ensemble.anneal(Rule::GIBBS, 1.0, 27).await?)
}
