//! Several runtimes in one process, each with one partition and a thread that runs its waves.

use std::fmt;
use std::io::{self, Write};
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future;
use warpring_core::{Actor, Data};
use warpring_runtime::support::{Deadline, Mutex, decode, sleep, spawn_thread};
use warpring_runtime::untyped::DeadLetters;
use warpring_runtime::{Error, Migrations, Runtime};

use super::batch::{Record, Run};
use super::events::EventQueue;
use super::exchange::Exchange;
use super::handle::PartitionedKernel;
use super::kernels::Kernels;
use super::wave::{Output, Partition};

/// The host's messages wait while this many bytes of the handlers' do, or of one kernel's events.
const MOST_SENT: usize = 16 << 20;
const MOST_EVENTS: usize = 256 << 20;
/// Beyond this many, the handlers' messages are dead letters. Only messages that multiply get so far.
const BUDGET: usize = 1 << 30;

/// Keyed kernels whose actors are spread by key over several runtimes, such as one for each GPU.
///
/// If a device is lost, the calls for its keys fail, and all others go on. Dropping the group ends its runtimes.
///
/// ```
/// # use warpring_core::prelude::*;
/// # #[data] pub struct Customer { cents: u64 }
/// # #[data] pub struct Spend(u64);
/// # impl Handler<Spend> for Customer {
/// #     type Reply = u64;
/// #     fn handle(&mut self, spend: Spend, _: &mut Context<'_>) -> Result<u64, Fault> {
/// #         self.cents += spend.0;
/// #         Ok(self.cents)
/// #     }
/// # }
/// # actor!(Customer: Spend);
/// # program!(Shop: Customer);
/// use warpring::{Kernels, LaunchOptions, Program, Runtime, RuntimeGroup};
///
/// # warpring::block_on(async {
/// let runtime = |gpu| Runtime::builder(Program::cpu_only::<Shop>()).device(gpu).build();
/// let kernels = Kernels::new().keyed::<Customer, u64>("customers", LaunchOptions::default());
/// let group = RuntimeGroup::start([runtime(0)?, runtime(1)?], kernels).await?;
/// let customers = group.keyed_kernel::<Customer, u64>("customers")?;
/// assert_eq!(customers.key(4_000_000_017).ask(Spend(250)).await?, 250);
/// # group.shutdown().await })?;
/// # Ok::<(), warpring::Error>(())
/// ```
pub struct RuntimeGroup {
    runtimes: Vec<Runtime>,
    shared: Arc<Shared>,
}

struct Shared {
    kernels: Arc<Kernels>,
    partitions: Vec<Partition>,
    exchange: Arc<Exchange>,
    /// One for each kernel.
    events: Vec<Arc<EventQueue>>,
    traffic: Mutex<Traffic>,
}

#[derive(Default)]
struct Traffic {
    /// What handlers have sent to each partition, and the size of it all.
    sent: Vec<Vec<Run>>,
    bytes: usize,
    /// How many waves are under way.
    waves: usize,
    dead: DeadLetters,
    has_printed: bool,
    is_closed: bool,
}

impl RuntimeGroup {
    /// Launches one partition of the kernels in each runtime. Their programs must list the kernels' actors.
    ///
    /// # Errors
    ///
    /// If there is no runtime or no kernel, a kernel's options do not suit partitions, or as for
    /// [`Runtime::launch_keyed`].
    pub async fn start(
        runtimes: impl IntoIterator<Item = Runtime>,
        kernels: Kernels,
    ) -> Result<Self, Error> {
        let (runtimes, kernels, mut partitions) =
            (Vec::from_iter(runtimes), Arc::new(kernels), Vec::new());
        let count = runtimes.len() as u32;
        if count == 0 {
            return Err(Error::Invalid("a group needs at least one runtime".into()));
        }
        for (number, runtime) in (0..).zip(&runtimes) {
            let launch = Partition::launch(
                (runtime, 1),
                &kernels,
                (number, count),
                (Vec::new(), &Migrations::new()),
            )
            .await;
            partitions.push(launch?);
        }
        let events = kernels.list.iter().map(|_| Arc::default()).collect();
        let traffic =
            Mutex::new(Traffic { sent: vec![Vec::new(); count as usize], ..Traffic::default() });
        let exchange = Exchange::new(0, count, false);
        let group = Self {
            runtimes,
            shared: Arc::new(Shared { kernels, partitions, exchange, events, traffic }),
        };
        for number in 0..count {
            let shared = Arc::clone(&group.shared);
            let serve = async move || shared.serve(number).await;
            spawn_thread("warpring-waves", serve)?;
        }
        Ok(group)
    }

    /// The runtimes, for their feeds of faults and logs.
    pub fn runtimes(&self) -> &[Runtime] {
        &self.runtimes
    }

    fn find<A: Actor, K: Data>(&self, name: &str) -> Result<usize, Error> {
        let types = self.shared.kernels.types()?;
        let position = types.iter().position(|kernel| kernel.name == name);
        let position = position.ok_or_else(|| Error::NoSuchKernel(name.into()))?;
        types[position].admit_client::<A, K>().map(|()| position)
    }

    /// A handle to the kernel of this name.
    ///
    /// # Errors
    ///
    /// If there is none, its actors are not `A`s, or its keys are not `K`s.
    pub fn keyed_kernel<A: Actor, K: Data>(
        &self,
        name: &str,
    ) -> Result<PartitionedKernel<A, K>, Error> {
        let events = Arc::clone(&self.shared.events[self.find::<A, K>(name)?]);
        let exchange = Arc::clone(&self.shared.exchange);
        Ok(PartitionedKernel::new(
            name,
            exchange,
            Arc::default(),
            Box::new(move || Arc::clone(&events)),
        ))
    }

    /// Every key of that kernel that has an actor, with its state, in no particular order. Each runtime is read at
    /// a moment of its own, so wait for [`quiescence`](Self::quiescence) first.
    ///
    /// # Errors
    ///
    /// If a device was lost, and as for [`keyed_kernel`](Self::keyed_kernel).
    pub async fn states<A: Actor, K: Data>(&self, name: &str) -> Result<Vec<(K, A)>, Error> {
        let (number, mut all) =
            (self.shared.kernels.list[self.find::<A, K>(name)?].number, Vec::new());
        for partition in &self.shared.partitions {
            for piece in partition.states().await?.iter().filter(|piece| piece.kernel == number) {
                let keys = piece.keys.chunks_exact(size_of::<K>()).enumerate();
                all.extend(
                    keys.map(|(at, key)| {
                        (decode(key), decode(&piece.states[at * size_of::<A>()..]))
                    }),
                );
            }
        }
        Ok(all)
    }

    /// Waits for a moment at which no message is queued, being handled or on its way.
    ///
    /// # Errors
    ///
    /// If there is no such moment within `timeout`.
    pub async fn quiescence(&self, timeout: Duration) -> Result<(), Error> {
        let is_quiet = || {
            let traffic = self.shared.traffic.lock();
            traffic.waves == 0 && traffic.bytes == 0 && self.shared.exchange.is_empty()
        };
        Deadline::after(timeout).poll(is_quiet).await.then_some(()).ok_or(Error::TimedOut)
    }

    /// Like [`quiescence`](Self::quiescence), for a program in which every message must be handled.
    ///
    /// # Errors
    ///
    /// [`Error::DeadLetters`] if any message but an `ask` has become a dead letter since the last call, or was lost with its
    /// device. And as for `quiescence`.
    pub async fn quiescence_without_loss(&self, timeout: Duration) -> Result<(), Error> {
        self.quiescence(timeout).await?;
        take(&mut self.shared.traffic.lock().dead).into_result()
    }

    /// Refuses the host's messages, lets the handlers fall quiet for up to 10 s, and ends every runtime.
    ///
    /// # Errors
    ///
    /// If they did not fall quiet, and as for [`Runtime::shutdown`]. All have stopped all the same.
    pub async fn shutdown(&self) -> Result<(), Error> {
        self.shared.refuse();
        let quiet = self.quiescence(Duration::from_secs(10)).await;
        self.shared.close();
        let mut result = Ok(());
        for runtime in &self.runtimes {
            result = result.and(runtime.shutdown().await);
        }
        result.and(quiet)
    }
}

impl Shared {
    fn refuse(&self) {
        (0..self.exchange.partitions())
            .for_each(|number| self.exchange.fail(number, Error::Stopped));
    }

    fn close(&self) {
        self.traffic.lock().is_closed = true;
        self.exchange.filled.notify(usize::MAX);
    }

    /// Runs a partition's waves. Once it has failed or the group is closed, it still ends the asks that come.
    async fn serve(&self, number: u32) {
        let (place, mut failure) = ((number, self.exchange.partitions()), None);
        while let Some((runs, is_closed)) = self.next_wave(number).await {
            let runs =
                self.kernels.check(runs, place, &Migrations::new()).expect("typed calls made them");
            let output = match failure.clone().or(is_closed.then_some(Error::Stopped)) {
                None => self.partitions[number as usize].run(&runs, false).await,
                Some(error) => Err(error),
            };
            self.pass_on(output.unwrap_or_else(|error| {
                self.exchange.fail(number, error.clone());
                let mut output = Output::default();
                output.lose(&runs, &self.kernels, failure.insert(error));
                output
            }));
        }
        self.events.iter().for_each(|events| events.close());
    }

    /// The runs of a partition's next wave, and whether the group is closed. `None` once that and all is quiet.
    async fn next_wave(&self, number: u32) -> Option<(Vec<Run>, bool)> {
        loop {
            let filled = self.exchange.filled.listen();
            let is_held = {
                let mut traffic = self.traffic.lock();
                let is_held = !traffic.is_closed
                    && (traffic.bytes > MOST_SENT
                        || self.events.iter().any(|it| it.bytes() > MOST_EVENTS));
                let mut runs = take(&mut traffic.sent[number as usize]);
                traffic.bytes -= runs.iter().map(Record::bytes).sum::<usize>();
                runs.extend(if is_held { Vec::new() } else { self.exchange.take_all(number) });
                if !runs.is_empty() {
                    traffic.waves += 1;
                    return Some((runs, traffic.is_closed));
                } else if traffic.is_closed && traffic.waves == 0 {
                    return None;
                }
                is_held
            };
            // A reader of events makes room without a word.
            future::or(
                filled,
                sleep(if is_held { Duration::from_millis(5) } else { Duration::MAX }),
            )
            .await;
        }
    }

    /// Ends a wave.
    fn pass_on(&self, mut output: Output) {
        for events in take(&mut output.events) {
            let position = self.kernels.position(events.kernel).expect("it is one of them");
            self.events[position].push(Ok(events));
        }
        let mut traffic = self.traffic.lock();
        for (number, runs) in take(&mut output.sends) {
            if traffic.bytes <= BUDGET {
                traffic.bytes += runs.iter().map(Record::bytes).sum::<usize>();
                traffic.sent[number as usize].extend(runs);
            } else {
                let place = (number, self.exchange.partitions());
                let runs =
                    self.kernels.check(runs, place, &Migrations::new()).expect("a wave made them");
                let error =
                    Error::Exhausted("over 1 GiB of the handlers' messages are waiting".into());
                output.lose(&runs, &self.kernels, &error);
            }
        }
        if output.dead.count != 0 && !std::mem::replace(&mut traffic.has_printed, true) {
            let advice = "Further ones are not printed: `RuntimeGroup::quiescence_without_loss` counts them.";
            drop(writeln!(io::stderr(), "warpring: {}. {advice}", output.dead.first));
        }
        traffic.dead.add(output.dead.count, || output.dead.first);
        traffic.waves -= 1;
        drop(traffic);
        self.exchange.filled.notify(usize::MAX);
        output.answers.into_values().for_each(|answers| self.exchange.answer(answers));
    }
}

impl Drop for RuntimeGroup {
    fn drop(&mut self) {
        self.shared.refuse();
        self.shared.close();
    }
}

impl fmt::Debug for RuntimeGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RuntimeGroup").field(&self.runtimes).finish()
    }
}
