//! What a wave has done: its sends, answers, events and changes, and the messages that it has not handled.

use std::collections::BTreeMap;

use foldhash::HashMap;
use warpring_runtime::Error;
use warpring_runtime::untyped::{DeadLetters, Exports};

use super::batch::{
    Answers, Asker, Changes, Events, Letters, Outcome, RECORD_BYTES, Record, Run, partition_of,
};
use super::check::Checked;
use super::kernels::{Declared, Kernels};

/// What a wave has done.
#[derive(Debug, Default)]
pub struct Output {
    /// The handlers' messages, by the partition that they are for.
    pub sends: BTreeMap<u32, Vec<Run>>,
    /// The ends of asks, by client.
    pub answers: BTreeMap<u64, Vec<Answers>>,
    /// What the handlers have emitted.
    pub events: Vec<Events>,
    /// The actors that have changed or stopped. A later entry overrides an earlier one.
    pub changes: Vec<Changes>,
    /// How many messages the wave had.
    pub messages: u64,
    /// How many tells were not handled.
    pub dead: DeadLetters,
    /// Those tells, and the messages that were set aside.
    pub letters: Vec<Letters>,
}

/// An `ask`'s caller, and its number in that call.
pub(crate) type Question = (Asker, u32);

impl Output {
    /// Adds what a later wave has done.
    pub fn append(&mut self, later: Self) {
        for (to, runs) in later.sends {
            self.sends.entry(to).or_default().extend(runs);
        }
        for (to, answers) in later.answers {
            self.answers.entry(to).or_default().extend(answers);
        }
        self.events.extend(later.events);
        self.changes.extend(later.changes);
        self.messages += later.messages;
        self.dead.add(later.dead.count, || later.dead.first);
        self.letters.extend(later.letters);
    }

    pub(crate) fn answer(&mut self, (asker, number): Question, outcome: Outcome, reply: &[u8]) {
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

    fn answer_all(&mut self, run: &Run, outcome: Outcome) {
        for question in run.asker.into_iter().cycle().zip(run.numbers.iter().copied()) {
            self.answer(question, outcome, &[]);
        }
    }

    /// Gives up some runs, for this reason.
    pub(crate) fn lose(&mut self, runs: &[Checked], kernels: &Kernels, error: &Error) {
        let outcome =
            if let Error::DeviceLost(_) = error { Outcome::DeviceLost } else { Outcome::Stopped };
        for checked in runs {
            let name = &kernels.list[checked.kernel].name;
            self.dead.add(checked.count() as u64, || {
                format!("a message to kernel {name:?} was given up: {error}")
            });
            self.answer_all(&checked.run, outcome);
        }
    }

    /// Keeps some messages, with those before them if they are alike.
    fn keep(&mut self, are_dead: bool, count: usize, reason: &str, run: Run) {
        // A migration can make a run too large for one stored record.
        if count > 1 && !run.keys.is_empty() && run.bytes() > 2 * RECORD_BYTES {
            for half in [0..count / 2, count / 2..count] {
                self.keep(are_dead, half.len(), reason, run.slice(half, count));
            }
            return;
        }
        let (count, mut run) = (count as u32, Run { asker: None, numbers: Vec::new(), ..run });
        self.dead.add(if are_dead { count.into() } else { 0 }, || reason.into());
        let takes = |last: &&mut Letters| {
            (last.are_dead, &*last.reason) == (are_dead, reason)
                && last.run.takes(&run)
                && last.run.keys.len() * count as usize == run.keys.len() * last.count as usize
        };
        match self.letters.last_mut().filter(takes) {
            Some(last) => {
                last.count += count;
                last.run.keys.append(&mut run.keys);
                last.run.messages.append(&mut run.messages);
            }
            None => self.letters.push(Letters { are_dead, count, reason: reason.into(), run }),
        }
    }

    /// Keeps some messages that no handler is to get. An asker hears of a panic.
    pub(crate) fn set_aside(&mut self, checked: &Checked, reason: &str) {
        self.answer_all(&checked.run, Outcome::Panicked);
        self.keep(false, checked.count(), reason, checked.run.clone());
    }

    /// Ends some messages to keys whose states are parked.
    pub(crate) fn refuse_as_poisoned(&mut self, checked: &Checked, kernels: &Kernels) {
        self.answer_all(&checked.run, Outcome::Poisoned);
        if checked.run.asker.is_none() {
            let name = &kernels.list[checked.kernel].name;
            let reason = format!("a message to kernel {name:?} found its key's state set aside");
            self.keep(true, checked.count(), &reason, checked.run.clone());
        }
    }

    /// Sends each message on to the partition of its key.
    pub(crate) fn pass_on(&mut self, checked: &Checked, partitions: u32) {
        for at in 0..checked.count() {
            let runs = self.sends.entry(partition_of(checked.key(at), partitions)).or_default();
            runs.push(checked.slice(at..at + 1).run);
        }
    }

    /// Adds what one kernel's handlers have sent, emitted and left unhandled. `forwarded` has the asks among the sends.
    pub(crate) fn route(
        &mut self,
        (kernels, from): (&Kernels, &Declared),
        mut exports: Exports,
        forwarded: &HashMap<usize, Question>,
        partitions: u32,
    ) {
        for mut dead in exports.dead {
            // The padding of a message may hold any bytes, and must not be stored.
            let layout = from.messages.iter().find(|layout| layout.fingerprint == dead.message);
            if let Some(layout) = layout.filter(|layout| layout.size != 0) {
                let messages = dead.messages.chunks_exact_mut(layout.size);
                messages
                    .filter(|message| layout.validate(message).is_ok())
                    .for_each(|message| layout.canonicalize(message));
            }
            let head = Run::new(from.number, dead.message, None);
            let run = Run { keys: dead.keys, messages: dead.messages, ..head };
            self.keep(true, dead.letters.count as usize, &dead.letters.first, run);
        }
        for (at, send) in exports.sends.iter().enumerate() {
            let (question, bytes) = (forwarded.get(&at).copied(), &mut exports.bytes);
            let head = Run::new(send.kernel, send.message, question.map(|it| it.0));
            // A `KeyedAddr` is plain data, so it may name any kernel, with any types.
            let to = kernels.position(send.kernel).ok().map(|position| &kernels.list[position]);
            let layout = to.and_then(|to| {
                let layout =
                    to.messages.iter().find(|layout| layout.fingerprint == send.message)?;
                let key = &bytes[send.key.clone()];
                let fits = key.len() == to.key.size
                    && layout.size <= send.payload.len()
                    && to.key.validate(key).is_ok();
                fits.then(|| to.key.canonicalize_key(&mut bytes[send.key.clone()]))
                    .and(Some(layout))
            });
            let (key, payload) = (&bytes[send.key.clone()], &bytes[send.payload.clone()]);
            let Some(layout) = layout else {
                let advice = "no partitioned kernel takes it there: see `KeyedAddr::partitioned`";
                let reason = format!("kernel {:?} sent a message by key, and {advice}", from.name);
                self.keep(
                    true,
                    1,
                    &reason,
                    Run { keys: key.into(), messages: payload.into(), ..head },
                );
                question.inspect(|&question| self.answer(question, Outcome::Stopped, &[]));
                continue;
            };
            let runs = self.sends.entry(partition_of(key, partitions)).or_default();
            if !runs.last().is_some_and(|last| last.takes(&head)) {
                runs.push(head);
            }
            let run = runs.last_mut().expect("there is one");
            run.keys.extend_from_slice(key);
            run.messages.extend_from_slice(&payload[..layout.size]);
            run.numbers.extend(question.map(|it| it.1));
        }
        let (layout, total) = (from.actor.event, exports.event_count as usize);
        let most = RECORD_BYTES / layout.size.max(1);
        for first in (0..total).step_by(most) {
            let count = most.min(total - first);
            let events = exports.events[first * layout.size..][..count * layout.size].to_vec();
            self.events.push(Events {
                kernel: from.number,
                event: layout.fingerprint,
                count: count as u32,
                events,
            });
        }
    }
}
