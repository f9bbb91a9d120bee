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

use super::batch::Run;
use super::events::EventQueue;
use super::exchange::{Admission, Exchange};
use super::handle::PartitionedKernel;
use super::kernels::Kernels;
use super::output::Output;
use super::traffic::{Limits, Traffic};
use super::wave::Partition;

/// Keyed kernels whose actors are spread by key over several runtimes, such as one for each GPU.
///
/// A slow handler delays its own partition. If a device is lost, the calls for its keys fail, and all others go on. Dropping the group ends its runtimes.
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
    limits: Limits,
    traffic: Mutex<Traffic>,
    /// The dead letters since they were last asked for, and whether one has been printed.
    dead: Mutex<(DeadLetters, bool)>,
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
        let (traffic, exchange) = (Mutex::new(Traffic::new(count)), Exchange::new(0, count, false));
        let (limits, dead) = (Limits::of(1 << 32), Mutex::default());
        let shared =
            Arc::new(Shared { kernels, partitions, exchange, events, limits, traffic, dead });
        let weak = Arc::downgrade(&shared);
        shared.exchange.guard(move |partition, kernel| {
            weak.upgrade().map_or(Admission::Open, |shared| shared.admit(partition, kernel))
        });
        let group = Self { runtimes, shared };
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
    /// If there is no such moment within `timeout`, and [`Error::Exhausted`] if there can be none for want of memory.
    pub async fn quiescence(&self, timeout: Duration) -> Result<(), Error> {
        let (shared, mut result) = (&self.shared, Err(Error::TimedOut));
        let is_decided = || {
            let traffic = shared.traffic.lock();
            if traffic.is_quiet() && shared.exchange.is_empty() {
                result = Ok(());
            } else if !traffic.has_waves() && shared.limits.is_flooded(traffic.bytes()) {
                result = Err(shared.limits.error());
            }
            result != Err(Error::TimedOut)
        };
        Deadline::after(timeout).poll(is_decided).await;
        result
    }

    /// Like [`quiescence`](Self::quiescence), for a program in which every message must be handled.
    ///
    /// # Errors
    ///
    /// [`Error::DeadLetters`] if any message but an `ask` has become a dead letter since the last call, or was lost with its
    /// device. And as for `quiescence`.
    pub async fn quiescence_without_loss(&self, timeout: Duration) -> Result<(), Error> {
        self.quiescence(timeout).await?;
        take(&mut self.shared.dead.lock().0).into_result()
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

    fn unread_bytes(&self) -> usize {
        self.events.iter().map(|events| events.bytes()).sum()
    }

    /// Whether the host may send to a kernel's actors in a partition.
    fn admit(&self, _partition: u32, kernel: u32) -> Admission {
        let position = self.kernels.position(kernel).expect("a handle has one of them");
        let (waiting, limits) = (self.traffic.lock().bytes(), &self.limits);
        if limits.is_flooded(waiting) {
            Admission::Refuse(limits.error())
        } else if self.events[position].bytes() > limits.events {
            Admission::Wait(limits.events_error(&self.kernels.list[position].name))
        } else if limits.is_full(waiting + self.unread_bytes()) {
            Admission::Wait(limits.error())
        } else {
            Admission::Open
        }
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
            self.pass_on(
                number,
                output.unwrap_or_else(|error| {
                    self.exchange.fail(number, error.clone());
                    let mut output = Output::default();
                    output.lose(&runs, &self.kernels, failure.insert(error));
                    output
                }),
            );
        }
        self.events.iter().for_each(|events| events.close());
    }

    /// The runs of a partition's next wave, and whether the group is closed. `None` once that and all is quiet.
    async fn next_wave(&self, number: u32) -> Option<(Vec<Run>, bool)> {
        loop {
            let filled = self.exchange.filled.listen();
            let is_held = {
                let mut traffic = self.traffic.lock();
                let (is_closed, limits) = (traffic.is_closed, &self.limits);
                let is_paused =
                    !is_closed && limits.is_flooded(traffic.bytes() + self.unread_bytes());
                let is_held = is_paused || !is_closed && traffic.moving_bytes() > limits.moving;
                let mut runs = traffic.take(number, if is_paused { 0 } else { limits.moving });
                runs.extend(if is_held { Vec::new() } else { self.exchange.take_all(number) });
                if !runs.is_empty() {
                    traffic.begin_wave(number);
                    return Some((runs, is_closed));
                } else if is_closed && !traffic.has_waves() {
                    return None;
                }
                is_held
            };
            // A reader of events makes room without a word, and so does a wave that turns out to be slow.
            future::or(
                filled,
                sleep(if is_held { Duration::from_millis(5) } else { Duration::MAX }),
            )
            .await;
        }
    }

    /// Ends a wave.
    fn pass_on(&self, number: u32, mut output: Output) {
        for events in take(&mut output.events) {
            let position = self.kernels.position(events.kernel).expect("it is one of them");
            self.events[position].push(Ok(events));
        }
        if output.dead.count != 0 {
            let (dead, has_printed) = &mut *self.dead.lock();
            if !std::mem::replace(has_printed, true) {
                let advice = "Further ones are not printed: `RuntimeGroup::quiescence_without_loss` counts them.";
                drop(writeln!(io::stderr(), "warpring: {}. {advice}", output.dead.first));
            }
            dead.add(output.dead.count, || output.dead.first);
        }
        self.traffic.lock().end_wave(number, output.sends);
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
