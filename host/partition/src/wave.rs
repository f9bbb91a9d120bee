//! One partition in its runtime: a kernel for each of the declared ones.
//!
//! Its handlers' sends all go to the host, even those to its own keys. So the host has seen every key that a wave
//! can have changed, and reads just those states, before and after.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use warpring_core::Data;
use warpring_runtime::untyped::{
    Actors, AnyKernel, DeadLetters, Exports, Population, Reply, Request, WaveGroup,
};
use warpring_runtime::{AskError, Error, Migrations, Runtime};

use super::batch::{
    Answers, Asker, Changes, Events, Outcome, RECORD_BYTES, Record, Run, partition_of,
};
use super::kernels::{Checked, Declared, Kernels};
use super::tracker::{Tracker, distinct_keys};

/// One partition in its runtime.
#[derive(Debug)]
pub struct Partition {
    kernels: Arc<Kernels>,
    /// Its number, and how many there are.
    place: (u32, u32),
    running: Vec<AnyKernel>,
    /// Held during a wave, which relies on being the only sender.
    turn: async_lock::Mutex<()>,
}

/// What a wave has done.
#[derive(Debug, Default)]
pub struct Output {
    /// The handlers' messages, by the partition that they are for.
    pub sends: BTreeMap<u32, Vec<Run>>,
    /// The ends of asks, by client.
    pub answers: BTreeMap<u64, Vec<Answers>>,
    /// What the handlers have emitted.
    pub events: Vec<Events>,
    /// The actors that have changed or stopped.
    pub changes: Vec<Changes>,
    /// How many messages the wave had.
    pub messages: u64,
    /// The tells that were not handled.
    pub dead: DeadLetters,
}

/// An `ask`'s caller, and its number in that call.
type Question = (Asker, u32);

impl Output {
    fn answer(&mut self, (asker, number): Question, outcome: Outcome, reply: &[u8]) {
        let records = self.answers.entry(asker.client).or_default();
        let takes = |last: &Answers| {
            (last.call, last.outcome) == (asker.call, outcome) && last.bytes() < RECORD_BYTES
        };
        if !records.last().is_some_and(takes) {
            records.push(Answers {
                call: asker.call,
                outcome,
                numbers: Vec::new(),
                replies: Vec::new(),
            });
        }
        let last = records.last_mut().expect("there is one");
        last.numbers.push(number);
        last.replies.extend_from_slice(reply);
    }

    /// Gives up some runs, for this reason.
    pub(crate) fn lose(&mut self, runs: &[Checked], kernels: &Kernels, error: &Error) {
        let outcome =
            if let Error::DeviceLost(_) = error { Outcome::DeviceLost } else { Outcome::Stopped };
        for Checked { kernel, run, .. } in runs {
            let Declared { name, key, .. } = &kernels.list[*kernel];
            self.dead.add((run.keys.len() / key.size) as u64, || {
                format!("a message to kernel {name:?} was given up: {error}")
            });
            for question in run.asker.into_iter().cycle().zip(run.numbers.iter().copied()) {
                self.answer(question, outcome, &[]);
            }
        }
    }
}

impl Partition {
    /// Launches the actors that `history` leaves, oldest first. `sharing` is how many partitions the runtime may have.
    pub async fn launch(
        (runtime, sharing): (&Runtime, u32),
        kernels: &Arc<Kernels>,
        place: (u32, u32),
        (mut history, migrations): (Vec<Changes>, &Migrations),
    ) -> Result<Self, Error> {
        kernels.types()?;
        let invalid = |problem| {
            Error::Invalid(format!("the stored actors of partition {}: {problem}", place.0))
        };
        for changes in &mut history {
            let kernel = &kernels.list[kernels.position(changes.kernel).map_err(invalid)?];
            let count = kernel.check_keys(&mut changes.keys, place).map_err(invalid)?;
            kernel.check_keys(&mut changes.stopped, place).map_err(invalid)?;
            (migrations.admit((changes.state, count), &mut changes.states, &[kernel.actor.state]))
                .map_err(|problem| invalid(format!("kernel {:?}: {problem}", kernel.name)))?;
        }
        kernels.fit(runtime)?;
        let mut running = Vec::new();
        for kernel in &kernels.list {
            let (mut options, share) =
                (kernel.options.clone(), runtime.parallelism() / sharing.max(1));
            options.workers = options.workers.or((sharing > 1).then_some(share.max(1)));
            let (name, actors) = (format!("{}/{}", kernel.name, place.0), living(kernel, &history));
            running.push(runtime.launch_untyped(&name, &kernel.actor, actors, options).await?);
        }
        Ok(Self { kernels: Arc::clone(kernels), place, running, turn: async_lock::Mutex::new(()) })
    }

    /// Handles some runs, which its own kernels have checked. Only if it `tracks_changes` does the output have those.
    /// After an error, or if the future is dropped, the partition is of no more use.
    pub async fn run(&self, runs: &[Checked], tracks_changes: bool) -> Result<Output, Error> {
        let (_turn, mut output) = (self.turn.lock().await, Output::default());
        for position in 0..self.running.len() {
            let own = Vec::from_iter(runs.iter().filter(|run| run.kernel == position));
            if !own.is_empty() {
                self.run_kernel(position, &own, tracks_changes, &mut output).await?;
            }
        }
        Ok(output)
    }

    async fn run_kernel(
        &self,
        position: usize,
        runs: &[&Checked],
        tracks_changes: bool,
        output: &mut Output,
    ) -> Result<(), Error> {
        let (declared, kernel) = (&self.kernels.list[position], &self.running[position]);
        let group = |&&Checked { request, types, ref run, .. }| {
            assert!(
                types == (declared.actor.id, declared.key.fingerprint),
                "other kernels have checked it"
            );
            WaveGroup { request, keys: &run.keys, messages: &run.messages }
        };
        let own = Vec::from_iter(runs.iter().map(group));
        output.messages +=
            own.iter().map(|group| (group.keys.len() / declared.key.size) as u64).sum::<u64>();
        let tracked = if tracks_changes { &own[..] } else { &[] };
        let keys = distinct_keys(tracked, declared.key.size);
        let (mut tracker, mut forwarded) = (Tracker::new(declared, &keys), HashMap::default());
        let groups = [&[tracker.reads()], &own[..], &[tracker.reads()]].concat();
        let replies =
            Vec::from_iter((0..).map_while(declared.actor.handler).map(|[_, reply]| reply));
        let on_reply = |(group, at): (usize, usize), reply: Reply<'_>| {
            // The tracker's reads are the first group and the last.
            let Checked { request, run, .. } = match group.checked_sub(1).map(|own| runs.get(own)) {
                None => return tracker.before(at, reply),
                Some(None) => return tracker.after(at, reply),
                Some(Some(run)) => run,
            };
            let question = (run.asker.expect("only an ask has a reply"), run.numbers[at]);
            let outcome = match reply {
                Reply::Value(bytes) => {
                    let layout = match *request {
                        Request::Ask(tag) => replies[usize::from(tag)],
                        _ => <()>::LAYOUT,
                    };
                    return output.answer(question, Outcome::Reply(layout.fingerprint), bytes);
                }
                Reply::Forwarded(send) => return forwarded.extend([(send, question)]),
                Reply::Failed(AskError::Fault(fault)) => Outcome::Fault(fault.code()),
                Reply::Failed(AskError::Panicked) => Outcome::Panicked,
                Reply::Failed(AskError::NoRoom) => Outcome::NoRoom,
                Reply::Failed(_) | Reply::NoActor => Outcome::Stopped,
            };
            output.answer(question, outcome, &[]);
        };
        let exports = kernel.run_wave(&groups, on_reply).await?;
        output.changes.extend(tracker.finish()?);
        self.route(declared, exports, &forwarded, output);
        Ok(())
    }

    /// Adds what one kernel's handlers have sent and emitted. `forwarded` has the asks among the sends.
    fn route(
        &self,
        from: &Declared,
        mut exports: Exports,
        forwarded: &HashMap<usize, Question>,
        output: &mut Output,
    ) {
        output.dead.add(exports.dead.count, || exports.dead.first);
        for (at, send) in exports.sends.iter().enumerate() {
            let (question, bytes) = (forwarded.get(&at).copied(), &mut exports.bytes);
            // A `KeyedAddr` is plain data, so it may name any kernel, with any types.
            let to = self
                .kernels
                .position(send.kernel)
                .ok()
                .map(|position| &self.kernels.list[position]);
            let layout = to.and_then(|to| {
                let layout =
                    to.messages.iter().find(|layout| layout.fingerprint == send.message)?;
                let key = &bytes[send.key.clone()];
                let fits = key.len() == to.key.size
                    && layout.size <= send.payload.len()
                    && to.key.validate(key).is_ok();
                fits.then(|| to.key.canonicalize(&mut bytes[send.key.clone()])).and(Some(layout))
            });
            let Some(layout) = layout else {
                let advice = "no partitioned kernel takes it there: see `KeyedAddr::partitioned`";
                output.dead.add(1, || {
                    format!("kernel {:?} sent a message by key, and {advice}", from.name)
                });
                question.inspect(|&question| output.answer(question, Outcome::Stopped, &[]));
                continue;
            };
            let (key, head) = (
                &bytes[send.key.clone()],
                Run::new(send.kernel, send.message, question.map(|it| it.0)),
            );
            let runs = output.sends.entry(partition_of(key, self.place.1)).or_default();
            if !runs.last().is_some_and(|last| last.takes(&head)) {
                runs.push(head);
            }
            let run = runs.last_mut().expect("there is one");
            run.keys.extend_from_slice(key);
            run.messages.extend_from_slice(&bytes[send.payload.start..][..layout.size]);
            run.numbers.extend(question.map(|it| it.1));
        }
        let (layout, total) = (from.actor.event, exports.event_count as usize);
        let most = RECORD_BYTES / layout.size.max(1);
        for first in (0..total).step_by(most) {
            let count = most.min(total - first);
            let events = exports.events[first * layout.size..][..count * layout.size].to_vec();
            output.events.push(Events {
                kernel: from.number,
                event: layout.fingerprint,
                count: count as u32,
                events,
            });
        }
    }

    /// Every living actor, between two waves.
    pub async fn states(&self) -> Result<Vec<Changes>, Error> {
        let (_turn, mut all) = (self.turn.lock().await, Vec::new());
        for (declared, kernel) in self.kernels.list.iter().zip(&self.running) {
            let changes = |Actors { receivers, states, .. }| Changes {
                keys: receivers,
                states,
                ..declared.no_changes()
            };
            all.extend(kernel.living(1 << 24).await?.into_iter().map(changes));
        }
        Ok(all)
    }

    /// Ends its kernels, whose names are then free.
    pub async fn end(&self) -> Result<(), Error> {
        for ending in Vec::from_iter(self.running.iter().map(AnyKernel::terminate)) {
            ending.await?;
        }
        Ok(())
    }
}

/// The actors of one kernel that are left after a history, which has been checked.
fn living(kernel: &Declared, history: &[Changes]) -> Population {
    let (mut latest, size) = (HashMap::default(), kernel.actor.state.size);
    for changes in history.iter().filter(|changes| changes.kernel == kernel.number) {
        let keys = changes.keys.chunks_exact(kernel.key.size).enumerate();
        latest.extend(keys.map(|(at, key)| (key, &changes.states[at * size..][..size])));
        changes.stopped.chunks_exact(kernel.key.size).for_each(|key| _ = latest.remove(key));
    }
    let (mut keys, mut states) = (Vec::new(), Vec::new());
    for (key, state) in latest {
        keys.extend_from_slice(key);
        states.extend_from_slice(state);
    }
    kernel.population(keys, states)
}
