//! Messages from the host, and launches.

use std::thread;
use std::time::Duration;

use warpring::bench::inputs::random;
use warpring::bench::{Sample, Scale, Setup, Workload};
use warpring::{Error, ForeignMemory, Kernel, LaunchOptions, Program, block_on, include_program};
use warpring_actors::Benchmarks;
use warpring_actors::bench::{Mix, Mixer};

pub const PROGRAM: Program = include_program!(Benchmarks);
pub const ACTORS: Scale = Scale { full: 1_000_000, quick: 50_000, simulated: 500 };
/// How long the messages of one iteration may take.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub fn workloads() -> Vec<Workload> {
    vec![
        ask(),
        tell(),
        bulk_tell(),
        bulk_ask(),
        from_threads(false),
        from_threads(true),
        array_ask(),
        launch(),
    ]
}

/// The mixers as a plain array.
struct Oracle {
    states: Vec<u64>,
    /// Each message has an amount of its own.
    next_amount: u64,
}

impl Oracle {
    /// Handles a new message. Returns its amount and its reply.
    fn send(&mut self, index: u32) -> (u64, u64) {
        let (amount, state) = (self.next_amount, &mut self.states[index as usize]);
        *state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(amount);
        self.next_amount += 1;
        (amount, *state)
    }

    /// Handles a new message at each index, and returns those messages.
    fn send_all<I: Iterator<Item = u32> + Clone>(
        &mut self,
        indices: I,
    ) -> impl Iterator<Item = (u32, Mix)> + use<I> {
        let first = self.next_amount;
        indices.clone().for_each(|index| _ = self.send(index));
        indices.zip((first..).map(Mix))
    }
}

struct Mixers {
    kernel: Kernel<Mixer>,
    oracle: Oracle,
    replies: Vec<Option<u64>>,
    scale: u32,
}

impl Mixers {
    async fn launch(setup: &mut Setup<'_>, count: u32) -> Result<Self, Error> {
        Ok(Self {
            kernel: setup.launch("mixers", count, LaunchOptions::default()).await?,
            oracle: Oracle { states: vec![0; count as usize], next_amount: 1 },
            replies: Vec::with_capacity(count as usize),
            scale: setup.scale(),
        })
    }

    /// Asks every mixer once, and checks the replies outside the timing.
    async fn ask_all(&mut self, sample: &mut Sample, is_timed: bool) -> Result<(), Error> {
        let count = self.kernel.actors();
        let messages = self.oracle.send_all(0..count);
        self.replies.clear();
        let asking = self.kernel.ask_all(messages, |reply| self.replies.push(reply.ok()));
        if is_timed { sample.time(count.into(), asking).await } else { asking.await }?;
        sample.check(self.replies.len(), self.oracle.states.len());
        for (&reply, &state) in self.replies.iter().zip(&self.oracle.states) {
            sample.check(reply, Some(state));
        }
        Ok(())
    }
}

fn ask() -> Workload {
    Workload::new(
        "ask",
        PROGRAM,
        async |setup| Mixers::launch(setup, 1).await,
        async |mixers, _, sample| {
            let mixer = mixers.kernel.actor(0)?;
            for _ in 0..mixers.scale {
                let (amount, expected) = mixers.oracle.send(0);
                let reply = sample.time(1, mixer.ask(Mix(amount))).await?;
                sample.check(reply, expected);
            }
            sample.moved(16 * u64::from(mixers.scale));
            Ok(())
        },
    )
    .scale(Scale { full: 2000, quick: 500, simulated: 20 })
    .timing_scope("host clock: one ask, from the call through the handler to the reply")
}

fn tell() -> Workload {
    Workload::new(
        "tell",
        PROGRAM,
        async |setup| Mixers::launch(setup, 1).await,
        async |mixers, _, sample| {
            let (mixer, count) = (mixers.kernel.actor(0)?, mixers.scale);
            let messages = mixers.oracle.send_all((1..count).map(|_| 0));
            let (last, expected) = mixers.oracle.send(0);
            let sending = async {
                for (_, message) in messages {
                    mixer.tell(message).await?;
                }
                Ok::<_, Error>(mixer.ask(Mix(last)).await?)
            };
            let reply = sample.time(count.into(), sending).await?;
            sample.check(reply, expected);
            sample.moved(8 * u64::from(count));
            Ok(())
        },
    )
    .scale(Scale { full: 100_000, quick: 20_000, simulated: 100 })
    .timing_scope(
        "host clock, for each message: single tells to one actor, until the last is handled",
    )
    .throughput()
}

fn bulk_tell() -> Workload {
    Workload::new(
        "bulk-tell",
        PROGRAM,
        async |setup| Mixers::launch(setup, setup.scale()).await,
        async |mixers, runtime, sample| {
            let messages = mixers.oracle.send_all(0..mixers.scale);
            let sending = async {
                mixers.kernel.tell_all(messages).await?;
                runtime.quiescence(PATIENCE).await
            };
            sample.time(mixers.scale.into(), sending).await?;
            sample.moved(8 * u64::from(mixers.scale));
            // A state depends on every message so far.
            if sample.is_last() {
                mixers.ask_all(sample, false).await?;
            }
            Ok(())
        },
    )
    .scale(ACTORS)
    .timing_scope(
        "host clock, for each message: one tell_all to every actor, until all are handled",
    )
    .throughput()
}

fn bulk_ask() -> Workload {
    Workload::new(
        "bulk-ask",
        PROGRAM,
        async |setup| Mixers::launch(setup, setup.scale()).await,
        async |mixers, _, sample| {
            sample.moved(16 * u64::from(mixers.scale));
            mixers.ask_all(sample, true).await
        },
    )
    .scale(ACTORS)
    .timing_scope("host clock, for each message: one ask_all of every actor, until the last reply")
    .throughput()
}

/// Four threads each send to a quarter of the actors.
fn from_threads(is_ask: bool) -> Workload {
    let name = if is_ask { "bulk-ask-threads" } else { "bulk-tell-threads" };
    let set_up = async |setup: &mut Setup<'_>| Mixers::launch(setup, setup.scale()).await;
    Workload::new(name, PROGRAM, set_up, async move |mixers, runtime, sample| {
        let (kernel, each) = (&mixers.kernel, mixers.scale / 4);
        let shares = [0, 1, 2, 3].map(|share| mixers.oracle.send_all(share * each..(share + 1) * each));
        let send = |share| {
            let mut sum = 0u64;
            match is_ask {
                true => block_on(kernel.ask_all(share, |reply| sum = sum.wrapping_add(reply.unwrap_or(0))))?,
                false => block_on(kernel.tell_all(share))?,
            }
            Ok::<_, Error>(sum)
        };
        let sending = async {
            let sums = thread::scope(|scope| {
                let threads = shares.map(|share| scope.spawn(move || send(share)));
                threads.map(|thread| thread.join().expect("a call does not panic"))
            });
            runtime.quiescence(PATIENCE).await.map(|()| sums)
        };
        let sums = sample.time((4 * each).into(), sending).await?;
        for (sum, states) in sums.into_iter().zip(mixers.oracle.states.chunks(each as usize)) {
            let replies = states.iter().filter(|_| is_ask);
            sample.check(sum?, replies.fold(0, |sum: u64, &state| sum.wrapping_add(state)));
        }
        if sample.is_last() { mixers.ask_all(sample, false).await } else { Ok(()) }
    })
    .scale(ACTORS)
    .timing_scope("host clock, for each message: one bulk call from each of four new threads, until all are handled")
    .slow()
}

/// The arrays are lent by another kernel, so they are in the GPU's memory if the runtime is on one.
fn array_ask() -> Workload {
    let set_up = async |setup: &mut Setup<'_>| {
        let lender =
            setup.runtime().launch_actors::<Mixer>("lender", 1, LaunchOptions::default()).await?;
        Ok((Mixers::launch(setup, setup.scale()).await?, lender))
    };
    Workload::new("array-ask", PROGRAM, set_up, async |(mixers, lender), _, sample| {
        let (count, actors) = (mixers.scale as usize, u64::from(mixers.scale));
        let indices = Vec::from_iter((0..actors).map(|at| (random(at) % actors) as u32));
        let (amounts, expected): (Vec<_>, Vec<_>) = indices.iter().map(|&index| mixers.oracle.send(index)).unzip();
        let indices = lender.shared_buffer(&indices).await?;
        let (amounts, replies) = (lender.shared_buffer(&amounts).await?, lender.shared_buffer(&vec![0u64; count]).await?);
        let loans = (lender.lend_buffer(indices).await?, lender.lend_buffer(amounts).await?, lender.lend_buffer(replies).await?);
        // SAFETY: the loans keep three arrays of this length until the call has returned, and a `Mix` is a `u64`. Nothing else
        // uses them, so no work on the default stream does.
        let asking = unsafe {
            let stream = std::ptr::null_mut();
            mixers.kernel.ask_array::<Mix>(
                ForeignMemory::new(loans.0.address(), count, ()).after(stream),
                ForeignMemory::new(loans.1.address(), count, ()).after(stream),
                ForeignMemory::new(loans.2.address(), count, ()).after(stream),
            )
        };
        sample.time(actors, asking).await?;
        (loans.0.give_back().await.and(loans.1.give_back().await)).and(loans.2.give_back().await)?;
        sample.check(lender.read_buffer(replies).await? == expected, true);
        lender.free_buffer(indices).await.and(lender.free_buffer(amounts).await).and(lender.free_buffer(replies).await)
    })
    .scale(ACTORS)
    .timing_scope("host clock, for each message: one ask_array of random actors, with its arrays where the actors are")
    .slow()
}

fn launch() -> Workload {
    Workload::new(
        "launch",
        PROGRAM,
        async |setup| {
            // This one starts the runtime's threads, and gives the row its shape.
            setup.launch::<Mixer>("first", 1, LaunchOptions::default()).await?;
            Ok((LaunchOptions::<Mixer>::default().tier(setup.tier()), setup.scale()))
        },
        async |(options, count), runtime, sample| {
            for amount in 1..=u64::from(*count) {
                let options = options.clone();
                let starting = async {
                    let kernel = runtime.launch_actors("timed", 1, options).await?;
                    Ok::<_, Error>((kernel.actor(0)?.ask(Mix(amount)).await?, kernel))
                };
                let (reply, kernel) = sample.time(1, starting).await?;
                sample.check(reply, amount);
                kernel.terminate().await?;
            }
            Ok(())
        },
    )
    .scale(Scale { full: 20, quick: 5, simulated: 2 })
    .timing_scope("host clock: the launch of a kernel of one actor, until its first reply")
}
