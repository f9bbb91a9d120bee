//! The host's part in the Checked tier. A worker writes a *record* of each message: the state before and after, the
//! reply and the sends. The host checks the record, and replays the handler.

use std::panic::{AssertUnwindSafe, catch_unwind};

use warpring_core::raw::{
    ActorType, Entry, Field, Flag, Form, Kind, Layout, Outcome, Record, Replay, Stamp, WorkerMap,
};
use zerocopy::IntoBytes;

use super::LiveKernel;
use crate::model::{Catalog, Mismatch, Verification};
use crate::util::decode;

/// What is kept for one worker of a Checked kernel.
#[derive(Default)]
pub(super) struct Verifier {
    checked: u64,
    replayed: u64,
    mismatches: u64,
    /// The worker's first mismatch, with a timestamp by which to find the earliest among all workers.
    first: Option<(Stamp, Mismatch)>,
    /// The timestamp of the last message.
    clock: Stamp,
    /// A scratch copy of the current record, which the replay overwrites.
    copy: Vec<u128>,
}

impl LiveKernel {
    pub fn verification(&self) -> Option<Verification> {
        if self.verifiers.is_empty() || !self.ports.is_in_own_process() {
            return None;
        }
        let (mut total, mut firsts) = (Verification::default(), Vec::new());
        for (worker, verifier) in (0..).zip(&self.verifiers) {
            self.verify(worker);
            let verifier = verifier.lock();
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
        let (verifier, map) =
            (&mut *self.verifiers[worker as usize].lock(), self.ports.map(worker));
        self.ports.read_records(worker, |number, words| {
            let record: Record = decode(words.as_bytes());
            let mut result = self.check_frame(map, &record, number, verifier.clock);
            let is_replayable = record.outcome == Outcome::HANDLED
                && record.frame.flag.tag() < Flag::READ
                && record.skips_replay == 0;
            if result.is_ok() && is_replayable {
                verifier.replayed += 1;
                let used = map.parts.entries + record.end_entry * map.entry_size;
                let copy = &mut verifier.copy;
                copy.resize(words.len(), 0);
                copy[..used as usize / 16].copy_from_slice(&words[..used as usize / 16]);
                result =
                    replay(&self.spec().catalog, &self.spec().actor, map, &record, words, copy);
            }
            (verifier.clock, verifier.checked) = (record.now, number + 1);
            if let Err(what) = result {
                verifier.mismatches += 1;
                let mismatch = Mismatch {
                    kernel: self.spec().name.to_string(),
                    index: self.ports.index(worker, record.frame.actor),
                    message_type: self
                        .spec()
                        .actor
                        .message(record.frame.flag.tag())
                        .map_or("", |layout| layout.name),
                    number,
                    what,
                };
                verifier.first.get_or_insert((record.now, mismatch));
            }
        });
    }

    fn check_frame(
        &self,
        map: &WorkerMap,
        record: &Record,
        number: u64,
        clock: Stamp,
    ) -> Result<(), String> {
        let (frame, is_handled) = (&record.frame, record.outcome == Outcome::HANDLED);
        let has_no_handler = [Flag::STOP, Flag::CLEAR].contains(&frame.flag.tag());
        let needs_no_actor = has_no_handler || frame.flag.is_expiry();
        let problem = if record.number != number {
            "its record is out of sequence"
        } else if frame.actor >= map.slots && self.spec().rounds.is_none() {
            "its frame names an actor beyond the worker's"
        } else if !has_no_handler && self.spec().actor.message(frame.flag.tag()).is_none() {
            "its frame names no message type"
        } else if is_handled && frame.generation % 2 == 1 && !needs_no_actor {
            "it was handled by an empty slot"
        } else if !is_handled && !Outcome::ALL.contains(&record.outcome) {
            "it has no outcome"
        } else if !frame.flag.is_forwarded()
            && frame.flag.ticket().in_parcel().is_none()
            && frame.flag.ticket().cell().wrapping_add(1) > self.spec().plan.shape.cells
        {
            "its frame names no reply cell"
        } else if is_handled
            && (record.first_entry > record.end_entry
                || record.end_entry > self.spec().actor.sizes.sends + 1)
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
    program: &Catalog,
    actor: &ActorType,
    map: &WorkerMap,
    record: &Record,
    recorded: &[u128],
    replayed: &mut [u128],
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
        (actor.handler)(record.frame.flag.tag()).filter(|_| record.frame.flag.ticket().is_ask())
    {
        compare("reply", reply, [parts.reply; 2])?;
    }
    for number in record.first_entry..record.end_entry {
        let at = (parts.entries + number * map.entry_size) as usize;
        let [first, second] = [recorded, replayed].map(|bytes| decode::<Entry>(&bytes[at..]));
        let payload = at + size_of::<Entry>();
        let range = payload..payload + first.length.min(map.payload_size()) as usize;
        if (first.frame.flag.tag(), first.length) != (second.frame.flag.tag(), second.length) {
            return Err("the replay sent another type of message".into());
        } else if recorded[range.clone()] != replayed[range.clone()] {
            // A timer's entry has its message's tag, and no room for the fingerprint.
            let tagged =
                program.actors().filter_map(|(_, actor)| actor.message(first.frame.flag.tag()));
            let layouts: Vec<_> = match first.kind {
                Kind::EVENT => vec![actor.event],
                Kind::TIMER => tagged.collect(),
                _ => program.message(first.fingerprint()).into_iter().collect(),
            };
            // A message by key has an odd generation, which says where its key begins.
            let key = Some(first.frame.generation).filter(|generation| generation % 2 == 1);
            let key = key.map(|generation| (payload + generation as usize - 1).min(range.end));
            if key.is_some_and(|key| recorded[key..range.end] != replayed[key..range.end]) {
                return Err("the replay sent to another key".into());
            }
            let fits = |size: usize| size == range.len() || key.is_some() && size < range.len();
            (layouts.into_iter().filter(|layout| fits(layout.size)))
                .map(|layout| compare("message", layout, [payload as u32; 2]))
                .reduce(Result::or)
                .unwrap_or_else(|| Err("the replay sent another message".into()))?;
        }
    }
    Ok(())
}

/// The path to the first field in which the values at the front of `a` and `b` differ. Padding does not
/// count, and any two NaNs are alike, since the back ends make different ones.
fn difference(layout: &Layout, a: &[u8], b: &[u8]) -> Option<String> {
    if layout.is_plain {
        return canonical_difference(layout, a, b);
    }
    let [a, b] = [a, b].map(|bytes| {
        let mut copy = bytes[..layout.size].to_vec();
        layout.canonicalize(&mut copy);
        copy
    });
    canonical_difference(layout, &a, &b)
}

fn canonical_difference(layout: &Layout, a: &[u8], b: &[u8]) -> Option<String> {
    let (a, b) = (&a[..layout.size], &b[..layout.size]);
    let inner = |layout, at: usize| canonical_difference(layout, &a[at..], &b[at..]);
    let field = |field: &Field| {
        inner(field.layout, field.offset).map(|path| format!(".{}{path}", field.name))
    };
    match (layout.form, layout.name, layout.fields) {
        _ if a == b => None,
        (Form::Enum, _, [tag, ..]) if inner(tag.layout, 0).is_none() => {
            layout.variant(a).map_or(Some(String::new()), field)
        }
        (Form::Struct | Form::Variant { .. } | Form::Vec { .. } | Form::Ring { .. }, _, fields) => {
            fields.iter().find_map(field)
        }
        (Form::Array, _, [element]) => (0..layout.size / element.layout.size).find_map(|index| {
            inner(element.layout, index * element.layout.size)
                .map(|path| format!("[{index}]{path}"))
        }),
        (Form::Opaque, "f32", _) if decode::<f32>(a).is_nan() && decode::<f32>(b).is_nan() => None,
        (Form::Opaque, "f64", _) if decode::<f64>(a).is_nan() && decode::<f64>(b).is_nan() => None,
        _ => Some(String::new()),
    }
}

#[cfg(test)]
mod tests {
    use warpring_core::Data;
    use warpring_core::prelude::*;

    use super::difference;
    use crate::util::encode;

    #[data]
    struct Reading {
        is_new: bool,
        values: FixedVec<Optional<f32>, 2>,
    }

    #[test]
    fn only_live_bytes_differ_and_the_path_leads_to_them() {
        let bytes = |value: Option<f32>| {
            let values = [value.into()].try_into().unwrap();
            encode(&[Reading { is_new: true, values }]).into_owned()
        };
        let path = |a: &[u8], b: &[u8]| difference(Reading::LAYOUT, a, b);
        let mut padded = bytes(None);
        (padded[1], padded[12], padded[20]) = (9, 9, 9);
        assert_eq!(path(&bytes(None), &padded), None);
        assert_eq!(path(&bytes(Some(f32::NAN)), &bytes(Some(-f32::NAN))), None);
        assert_eq!(path(&bytes(None), &bytes(Some(0.0))).unwrap(), ".values.items[0]");
        assert_eq!(path(&bytes(Some(1.0)), &bytes(Some(2.0))).unwrap(), ".values.items[0].Some.0");
    }
}
