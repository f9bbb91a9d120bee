//! The host's part in the instrumented tiers: reading histograms, and checking each message's record.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Release;

use warpring_core::raw::{
    ActorType, Entry, Frame, Kind, Layout, Level, Outcome, Record, Replay, Stamp, Word, WorkerMap,
};
use zerocopy::IntoBytes;

use super::{KernelCore, Port};
use crate::feed::decode;
use crate::{Histogram, Mismatch, Observation, Program, Tier, Verification};

/// What is kept for one worker of a Checked kernel.
#[derive(Default)]
pub(crate) struct Verifier {
    checked: u64,
    replayed: u64,
    mismatches: u64,
    /// With its timestamp, to tell which worker's came first.
    first: Option<(Stamp, Mismatch)>,
    /// The timestamp of the last message.
    clock: Stamp,
    /// The record, as the replay leaves it.
    copy: Vec<u64>,
}

impl Port {
    fn taken(&self) -> u64 {
        self.read(Word::TAIL) + self.read(Word::INBOX_TAIL)
    }
}

impl KernelCore {
    pub fn observation(&self) -> Option<Observation> {
        let histogram = |first: u32| {
            let total = |bucket| {
                self.ports.iter().map(|port| port.read(Word::bucket(first + bucket as u32))).sum()
            };
            Histogram(std::array::from_fn(total))
        };
        let depth = |port: &Port| {
            let taken = port.taken();
            (port.read(Word::HEAD) + port.read(Word::ARRIVED)).saturating_sub(taken)
        };
        (self.charter.settings.tier != Tier::Production).then(|| Observation {
            depths: self.ports.iter().map(depth).collect(),
            latency: histogram(0),
            depth: histogram(Level::BUCKETS),
        })
    }

    pub fn verification(&self) -> Option<Verification> {
        if self.charter.settings.tier != Tier::Checked {
            return None;
        }
        let (mut total, mut firsts) = (Verification::default(), Vec::new());
        for (worker, port) in (0..).zip(&self.ports) {
            self.verify(worker);
            let verifier = port.verifier.lock();
            total.checked += verifier.checked;
            total.replayed += verifier.replayed;
            total.mismatches += verifier.mismatches;
            firsts.extend(verifier.first.clone());
        }
        total.first_mismatch =
            firsts.into_iter().min_by_key(|(stamp, _)| *stamp).map(|(_, first)| first);
        Some(total)
    }

    /// Checks the records that a Checked worker has published.
    pub(super) fn verify(&self, worker: u32) {
        let port = self.port(worker);
        let (verifier, map) = (&mut *port.verifier.lock(), &port.map);
        for number in verifier.checked..port.taken() {
            // SAFETY: a record is the host's from when its message is counted until `CHECKED` passes
            // it, and this thread's by the lock. It is aligned to 8.
            let words = unsafe {
                std::slice::from_raw_parts(
                    port.worker().record(number).cast::<u64>(),
                    map.parts.end as usize / 8,
                )
            };
            let record: Record = decode(words.as_bytes());
            let mut result = self.check_frame(map, &record, number, verifier.clock);
            let is_replayable = record.outcome == Outcome::HANDLED
                && record.frame.tag() != Frame::STOP
                && record.used_buffer == 0;
            if result.is_ok() && is_replayable {
                verifier.replayed += 1;
                let used = map.parts.entries + record.end_entry * map.entry_size;
                let copy = &mut verifier.copy;
                copy.resize(words.len(), 0);
                copy[..used as usize / 8].copy_from_slice(&words[..used as usize / 8]);
                result = replay(&self.post.program, &self.charter.actor, map, &record, words, copy);
            }
            (verifier.clock, verifier.checked) = (record.now, number + 1);
            if let Err(what) = result {
                verifier.mismatches += 1;
                let mismatch = Mismatch {
                    kernel: self.charter.name.to_string(),
                    index: self.index(worker, record.frame.actor),
                    message_type: self
                        .charter
                        .actor
                        .message(record.frame.tag())
                        .map_or("", |layout| layout.name),
                    number,
                    what,
                };
                verifier.first.get_or_insert((record.now, mismatch));
            }
        }
        // Pairs with the load in the worker's `room_to_record`.
        port.worker().word(Word::CHECKED).store(verifier.checked, Release);
    }

    fn check_frame(
        &self,
        map: &WorkerMap,
        record: &Record,
        number: u64,
        clock: Stamp,
    ) -> Result<(), String> {
        let (frame, is_handled) = (&record.frame, record.outcome == Outcome::HANDLED);
        let problem = if record.number != number {
            "its record is out of sequence"
        } else if frame.actor >= map.shard {
            "its frame names an actor beyond the worker's"
        } else if frame.tag() != Frame::STOP && self.charter.actor.message(frame.tag()).is_none() {
            "its frame names no message type"
        } else if is_handled && frame.generation % 2 == 1 {
            "it was handled by an empty slot"
        } else if !is_handled && !Outcome::DEAD.contains(&record.outcome) {
            "it has no outcome"
        } else if record.home == 0
            && frame.ticket.cell().wrapping_add(1) > self.charter.plan.shape.cells
        {
            "its frame names no reply cell"
        } else if is_handled
            && (record.first_entry > record.end_entry
                || record.end_entry > self.charter.actor.sends + 1)
        {
            "it made more sends than the handler declares"
        } else if frame.stamp == Stamp::ZERO || record.now <= frame.stamp {
            "its handler's timestamp is not later than its own"
        } else if record.now <= clock {
            "its worker's clock did not advance"
        } else {
            return Ok(());
        };
        Err(problem.into())
    }
}

/// Runs the handler again on a copy of the record, and compares the two.
fn replay(
    program: &Program,
    actor: &ActorType,
    map: &WorkerMap,
    record: &Record,
    recorded: &[u64],
    replayed: &mut [u64],
) -> Result<(), String> {
    let mut replay = Replay { map, record: replayed, stops: false, strayed: false };
    match catch_unwind(AssertUnwindSafe(|| (actor.replay)(&mut replay))) {
        Err(_) => return Err("the replay panicked".into()),
        Ok(None) => return Err("its record is malformed".into()),
        Ok(Some(_)) if replay.strayed => return Err("the replay made other sends".into()),
        Ok(Some(Err(fault))) => return Err(format!("the replay returned {fault}")),
        Ok(Some(Ok(()))) if replay.stops != (record.stops != 0) => {
            return Err("only one of the two runs stopped the actor".into());
        }
        Ok(Some(Ok(()))) => {}
    }
    let (recorded, replayed, parts) = (recorded.as_bytes(), replayed.as_bytes(), &map.parts);
    let compare = |what: &str, layout: &Layout, [first, second]: [u32; 2]| match difference(
        layout,
        &recorded[first as usize..],
        &replayed[second as usize..],
    ) {
        Some(path) => Err(format!("the replay's {what} differs, in `{}{path}`", layout.name)),
        None => Ok(()),
    };
    compare("state", actor.state, [parts.after, parts.before])?;
    if let Some([_, reply]) =
        (actor.handler)(record.frame.tag()).filter(|_| record.frame.ticket.is_ask())
    {
        compare("reply", reply, [parts.reply; 2])?;
    }
    for number in record.first_entry..record.end_entry {
        let at = (parts.entries + number * map.entry_size) as usize;
        let [first, second] = [recorded, replayed].map(|bytes| decode::<Entry>(&bytes[at..]));
        let payload = at + size_of::<Entry>();
        let range = payload..payload + first.length.min(map.payload_size()) as usize;
        if (first.frame.tag(), first.length) != (second.frame.tag(), second.length) {
            return Err("the replay sent another type of message".into());
        } else if recorded[range.clone()] != replayed[range.clone()] {
            // A timer's entry has its message's tag, and no room for the fingerprint.
            let tagged = program.actors().filter_map(|(_, actor)| actor.message(first.frame.tag()));
            let layouts: Vec<_> = match first.kind {
                Kind::EVENT => vec![actor.event],
                Kind::TIMER => tagged.collect(),
                _ => program.message(first.second).into_iter().collect(),
            };
            (layouts.into_iter().filter(|layout| layout.size == range.len()))
                .map(|layout| compare("message", layout, [payload as u32; 2]))
                .reduce(Result::or)
                .unwrap_or_else(|| Err("the replay sent another message".into()))?;
        }
    }
    Ok(())
}

/// The path to the first field in which the values at the front of `a` and `b` differ. Any two NaNs
/// are alike, since the back ends make different ones.
fn difference(layout: &Layout, a: &[u8], b: &[u8]) -> Option<String> {
    let (a, b) = (&a[..layout.size], &b[..layout.size]);
    let inner = |layout, at: usize| difference(layout, &a[at..], &b[at..]);
    match (layout.declared, layout.name, layout.fields) {
        _ if a == b => None,
        (true, _, fields) => (fields.iter()).find_map(|field| {
            inner(field.layout, field.offset).map(|path| format!(".{}{path}", field.name))
        }),
        (_, "array", [element]) => (0..layout.size / element.layout.size).find_map(|index| {
            inner(element.layout, index * element.layout.size)
                .map(|path| format!("[{index}]{path}"))
        }),
        (_, "f32", _) if decode::<f32>(a).is_nan() && decode::<f32>(b).is_nan() => None,
        (_, "f64", _) if decode::<f64>(a).is_nan() && decode::<f64>(b).is_nan() => None,
        _ => Some(String::new()),
    }
}
