//! Carries messages between the host and the partitions of a group, and runs their waves.

use std::io::{self, Write};
use std::mem::take;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_lite::future;
use warpring_runtime::support::{Deadline, Mutex, sleep};
use warpring_runtime::untyped::DeadLetters;
use warpring_runtime::{Error, Migrations, Runtime};

use super::batch::Run;
use super::events::EventQueue;
use super::exchange::{Admission, Entrance, Exchange};
use super::kernels::Kernels;
use super::output::Output;
use super::traffic::{Limits, Traffic};
use super::wave::Partition;

pub(crate) struct Carrier {
    pub kernels: Arc<Kernels>,
    pub partitions: Vec<Partition>,
    pub exchange: Arc<Exchange>,
    /// One for each kernel.
    pub events: Vec<Arc<EventQueue>>,
    /// They end with the group, which ends the waves that still wait.
    runtimes: Weak<[Runtime]>,
    traffic: Mutex<Traffic>,
    /// The dead letters since they were last asked for, and whether one has been printed.
    dead: Mutex<(DeadLetters, bool)>,
}

impl Carrier {
    pub fn new(
        kernels: Arc<Kernels>,
        partitions: Vec<Partition>,
        runtimes: &Arc<[Runtime]>,
    ) -> Arc<Self> {
        let count = partitions.len() as u32;
        let carrier = Arc::new(Self {
            events: kernels.list.iter().map(|_| Arc::default()).collect(),
            kernels,
            partitions,
            exchange: Exchange::new(0, count, false),
            runtimes: Arc::downgrade(runtimes),
            traffic: Mutex::new(Traffic::new(count)),
            dead: Mutex::default(),
        });
        let weak = Arc::downgrade(&carrier);
        carrier.exchange.guard(move |to| weak.upgrade().map_or(Admission::Open, |it| it.admit(to)));
        carrier
    }

    /// The dead letters since the last call.
    pub fn take_dead_letters(&self) -> DeadLetters {
        take(&mut self.dead.lock().0)
    }

    pub async fn quiescence(&self, timeout: Duration) -> Result<(), Error> {
        let mut result = None;
        let is_decided = || {
            let (limits, traffic) = (self.limits(), self.traffic.lock());
            result = if traffic.is_quiet() && self.exchange.is_empty() {
                Some(Ok(()))
            } else if !traffic.has_waves() && limits.is_flooded(traffic.bytes()) {
                Some(Err(limits.error()))
            } else {
                drop(traffic);
                (0..self.exchange.partitions()).find_map(|it| self.stuck(it)).map(Err)
            };
            result.is_some()
        };
        Deadline::after(timeout).poll(is_decided).await;
        result.unwrap_or_else(|| match self.limits() {
            limits if limits.is_full(self.waiting_bytes()) => Err(limits.error()),
            _ => Err(Error::TimedOut),
        })
    }

    pub fn refuse(&self) {
        (0..self.exchange.partitions())
            .for_each(|number| self.exchange.fail(number, Error::Stopped));
    }

    pub fn close(&self) {
        self.traffic.lock().is_closed = true;
        self.exchange.filled.notify(usize::MAX);
    }

    fn unread_bytes(&self) -> usize {
        self.events.iter().map(|events| events.bytes()).sum()
    }

    fn waiting_bytes(&self) -> usize {
        self.unread_bytes() + self.traffic.lock().bytes()
    }

    /// They follow the largest of the runtimes' budgets, which can change.
    fn limits(&self) -> Limits {
        let budget = |runtimes: Arc<[Runtime]>| runtimes.iter().map(|it| it.memory().budget).max();
        Limits::of(self.runtimes.upgrade().and_then(budget).unwrap_or(0))
    }

    /// The error of a partition that lacks memory, and whether it has for some time.
    fn shortage(&self, partition: u32) -> Option<(Error, bool)> {
        let error = self.partitions[partition as usize].shortage();
        let runtimes = error.as_ref().and_then(|_| self.runtimes.upgrade());
        let budget = runtimes.map(|runtimes| runtimes[partition as usize].memory().budget);
        let has_lasted = self.traffic.lock().note_shortage(partition, budget);
        error.map(|error| (error, has_lasted))
    }

    /// The error of a partition whose wave cannot go on for want of memory.
    fn stuck(&self, partition: u32) -> Option<Error> {
        let is_slow = self.traffic.lock().has_slow_wave(partition);
        let (error, has_lasted) = is_slow.then(|| self.shortage(partition))??;
        has_lasted.then_some(error)
    }

    /// Whether the host may send some messages.
    fn admit(&self, Entrance { partition, kernel, is_ask }: Entrance) -> Admission {
        let position = self.kernels.position(kernel).expect("a handle has one of them");
        let (limits, sent) = (self.limits(), self.traffic.lock().bytes());
        // A full runtime still takes asks, and fails those for new keys.
        let shortage = if is_ask {
            self.stuck(partition).map(|it| (it, true))
        } else {
            self.shortage(partition)
        };
        match shortage {
            Some((error, true)) => Admission::Refuse(error),
            Some((error, false)) => Admission::Wait(error),
            None if limits.is_flooded(sent) => Admission::Refuse(limits.error()),
            None if self.events[position].bytes() > limits.events => {
                Admission::Wait(limits.events_error(&self.kernels.list[position].name))
            }
            None if limits.is_full(self.waiting_bytes()) => Admission::Wait(limits.error()),
            None => Admission::Open,
        }
    }

    /// Runs a partition's waves. Once it has failed or the group is closed, it still ends the asks that come.
    pub async fn serve(&self, number: u32) {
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
                let (limits, mut traffic) = (self.limits(), self.traffic.lock());
                let is_closed = traffic.is_closed;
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
