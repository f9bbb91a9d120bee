//! Runs a handler again on the host, for the Checked tier. Each send succeeds or is refused as it was the first time.

use zerocopy::{FromBytes, IntoBytes};

use super::outlet::{Granted, Operation, Outlet};
use crate::raw::mem::{Draft, Label};
use crate::raw::{
    Entry, Kind, Limit, Messages, RawAddr, Record, Stamp, WorkerMap, from_bytes, to_bytes,
};
use crate::team::HeldBuffers;
use crate::{Actor, Context, Data, Fault, Timer};

/// A copy of one message's record, which the replay overwrites. The part `before` becomes the state after the replayed
/// handler, and the reply and the entries become those that the replayed handler makes.
#[derive(Debug)]
pub struct Replay<'a> {
    pub map: &'a WorkerMap,
    pub record: &'a mut [u128],
    /// Set by the replay: whether the handler stopped its actor, and whether its sends differed in
    /// their kind, receiver or number.
    pub stops: bool,
    pub strayed: bool,
}

#[derive(Debug)]
pub(crate) struct Replayer<'a> {
    stops: &'a mut bool,
    strayed: &'a mut bool,
    /// The recorded entries that the replay has yet to reach, and how many sends were refused just before each entry.
    entries: core::slice::ChunksExactMut<'a, u8>,
    refusals: &'a mut [u32],
    next: &'a mut u32,
    limit: u32,
    /// The template for the handler's timers, which differ only in their `serial`.
    timer: Timer,
    /// The fingerprint of the actor's key, and its bytes.
    key: (u64, &'a [u8]),
}

impl<'a> Replayer<'a> {
    pub fn allow(&mut self, sends: u32) {
        self.limit += sends;
    }

    pub fn key<K: Data>(&self) -> Option<K> {
        let (fingerprint, bytes) = self.key;
        from_bytes(bytes).filter(|_| fingerprint == K::LAYOUT.fingerprint)
    }

    pub fn stop(&mut self) {
        *self.stops = true;
    }

    /// Replays one operation. The arguments are copied into a pair, so that only a replay has to put them in memory.
    #[cold]
    pub fn perform(&mut self, &(op, label): &(Operation<'_>, Label)) -> Result<Granted<'a>, Limit> {
        if *self.next >= self.limit {
            return Err(Limit::Sends);
        } else if let Some(left @ 1..) = self.refusals.get_mut(*self.next as usize) {
            *left -= 1;
            return Err(Limit::Mailbox);
        }
        let done = self.entries.next().and_then(|bytes| self.repeat(op, label, bytes));
        *self.next += 1;
        *self.strayed |= done.is_none();
        done.ok_or(Limit::Mailbox)
    }

    /// Hands out the recorded entry in `bytes` to be filled again. `None` unless it is the entry that `op` would make.
    fn repeat(&self, op: Operation<'_>, label: Label, bytes: &'a mut [u8]) -> Option<Granted<'a>> {
        let (entry, payload) = Entry::mut_from_prefix(bytes).ok()?;
        let receiver = match entry.kind {
            Kind::SEND | Kind::HELD | Kind::WAITING => Some(entry.receiver()),
            Kind::DEAD => Some(entry.actor()),
            _ => None,
        };
        let name = match op {
            Operation::Send { to, .. } | Operation::Timer { to, .. } if receiver == Some(to) => {
                [0; 4]
            }
            // The index is not compared: the key is in the payload, and is compared as part of the message.
            Operation::SendByKey { to, .. }
                if receiver.is_some_and(|sent| {
                    (sent.kernel, sent.generation) == (to.kernel, to.generation)
                }) =>
            {
                [0; 4]
            }
            Operation::Spawn { kernel, .. }
                if (entry.kind, entry.kernel) == (Kind::SPAWN, kernel) =>
            {
                zerocopy::transmute!(entry.receiver())
            }
            Operation::Report { kind, topic } if (entry.kind, entry.topic()) == (kind, topic) => {
                [0; 4]
            }
            Operation::Timer { to, times, .. }
                if (entry.kind, entry.actor(), entry.schedule()) == (Kind::TIMER, to, times) =>
            {
                zerocopy::transmute!(Timer { serial: *self.next as u16, ..self.timer })
            }
            _ => return None,
        };
        let label = if entry.kind == Kind::SPAWN { Label::UNUSED } else { label };
        let (entry, room) = (*entry, Some(payload.len() as u32).filter(|&room| room >= 256)?);
        // SAFETY: the bytes are an aligned entry and its payload, and are borrowed for `'a`.
        Some((unsafe { Draft::new(bytes.as_mut_ptr().cast(), room, entry, label) }, name))
    }
}

/// Runs the recorded message's handler again, and returns its result. `None` if the record is too short for the map, or
/// was not made for an `A`.
pub(crate) fn replay<A: Actor>(replay: &mut Replay<'_>) -> Option<Result<(), Fault>> {
    let (map, parts) = (replay.map, &replay.map.parts);
    let mut rest = replay.record.as_mut_bytes();
    let mut at = 0;
    let mut until = |end: u32| {
        rest.split_off_mut(..(end.checked_sub(core::mem::replace(&mut at, end))?) as usize)
    };
    let record = Record::read_from_prefix(until(parts.refusals)?).ok()?.0;
    let refusals = <[u32]>::mut_from_bytes(until(parts.before)?).ok()?;
    let (before, _after) = (until(parts.after)?, until(parts.key)?);
    let key = until(parts.message)?;
    let (message, reply, entries) = (until(parts.reply)?, until(parts.entries)?, until(parts.end)?);
    let size = map.entry_size as usize;
    let entries =
        entries.get_mut(record.first_entry as usize * size..record.end_entry as usize * size)?;
    let is_aligned =
        message.as_ptr().addr().is_multiple_of(8) && reply.as_ptr().addr().is_multiple_of(8);
    let fits = |bytes: &[u8], size: usize| bytes.len() >= size.next_multiple_of(8);
    if !(is_aligned
        && fits(message, A::Messages::MESSAGE_SIZE)
        && fits(reply, A::Messages::REPLY_SIZE))
    {
        return None;
    }

    let (mut state, mut next) = (from_bytes::<A>(before)?, record.first_entry);
    let (route, Stamp(stamp)) = (&map.route, record.now);
    replay.stops = record.frame.flag.is_expiry();
    let replayer = Replayer {
        stops: &mut replay.stops,
        strayed: &mut replay.strayed,
        entries: entries.chunks_exact_mut(size),
        refusals: &mut *refusals,
        key: (route.keys.fingerprint, key),
        limit: next,
        next: &mut next,
        timer: Timer { kernel: route.kernel, worker: map.number as u16, serial: 0, stamp },
    };
    let index = route.index(map.number, record.frame.actor);
    let mut context = Context {
        address: RawAddr::new(route.kernel, index, record.frame.generation),
        worker: map.number,
        now: record.now,
        sent: record.frame.stamp,
        event: A::Event::LAYOUT.fingerprint,
        settings: 0,
        held_buffers: HeldBuffers::NONE,
        outlet: Outlet::Replay(replayer),
    };
    A::Messages::get(record.frame.flag.tag())?[0].validate(message).ok()?;
    let (tag, message, reply) = (record.frame.flag.tag(), message.as_ptr(), reply.as_mut_ptr());
    // SAFETY: both parts were found aligned and large enough, and the message valid.
    let result = unsafe { A::Messages::handle(tag, &mut state, message, reply, &mut context) };
    to_bytes(&state, before)?;
    replay.strayed |= next != record.end_entry || refusals.iter().any(|&left| left != 0);
    Some(result)
}
