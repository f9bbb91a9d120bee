//! One handler's part of the outbox. Nothing in it takes effect until the handler has succeeded.

use core::marker::PhantomData;
use core::ptr::NonNull;

use super::outlet::{Granted, Operation, Sending};
use crate::raw::arch::Lanes;
use crate::raw::mem::{Draft, Label, NoRoom, Recording, Shard};
use crate::raw::{
    BufferEntry, Cause, Entry, Flag, Journal, Kind, Limit, Outcome, Quota, RawAddr, ReplyTicket,
    Route, Stamp, TicketOwner, Verdict, Word, Worker, are_valid, read_payload,
};
use crate::{Data, Number, Timer};

/// A running handler's access to its entries.
#[derive(Debug)]
pub(crate) struct OutboxWriter<'a> {
    pub worker: Worker<'a>,
    /// A copy of the lane's journal. In a team, only the leader keeps it, and touches the entries.
    pub journal: Journal,
    /// The number of the lane's first entry, and how many it may have in use.
    pub first: u32,
    pub limit: u32,
    /// How many sends the handler was granted beyond its `SENDS`, and how many of those it has used.
    pub extra_sends: u32,
    pub extras_used: u32,
    pub now: Stamp,
    /// The reply ticket of the message, and the worker that owns the ticket if the `ask` was forwarded.
    pub ticket: ReplyTicket,
    pub home: Option<TicketOwner>,
    pub recording: Option<Recording>,
    pub lanes: Lanes,
    /// Why the handler's latest refused operation was refused.
    pub refusal: Cause,
    /// Keeps the writer from being sent to another thread, because the entries and the journal belong to one lane.
    pub lane: PhantomData<*mut ()>,
}

impl<'a> OutboxWriter<'a> {
    /// Adds `flags` to the journal and writes it to memory, so that after a panic the worker knows what to undo.
    #[inline(always)]
    fn note(&mut self, flags: u32) {
        self.journal.add(0, flags);
        let (staged, flags) = (self.journal.staged(), self.journal.flags());
        self.worker.journal().set(Journal::new(Verdict::of(Outcome::PANICKED), staged, flags));
    }

    #[inline(always)]
    fn blank(&self, kind: Kind, to: RawAddr) -> Entry {
        Entry::new(kind, to, self.now, Flag::new(Flag::UNUSED, ReplyTicket::NONE))
    }

    /// A blank entry, not yet in the outbox, or an error if the handler has used up its sends.
    #[inline(always)]
    fn draft(&self, kind: Kind, to: RawAddr) -> Result<Entry, Limit> {
        let is_extra = kind == Kind::SEND && self.extras_used < self.extra_sends;
        match self.journal.staged() - self.extras_used < self.limit || is_extra {
            true => Ok(self.blank(kind, to)),
            false => Err(Limit::Sends),
        }
    }

    /// Writes an entry that `draft` made into the outbox, and counts it in the journal.
    #[inline(always)]
    fn push(&mut self, entry: Entry, label: Label, flags: u32) -> Draft<'a> {
        let draft = self.worker.draft(self.first + self.journal.staged(), entry, label);
        self.journal.add(1, 0);
        // An ordinary message holds nothing that a panic would have to give back.
        if entry.kind != Kind::SEND || flags != 0 {
            self.note(flags);
        }
        draft
    }

    /// Any shard of the kernel of `to`, if the kernel's actor type has the fingerprint `actor` and the index is valid.
    #[inline(always)]
    fn find(&self, to: RawAddr, actor: u64) -> Option<Shard<'a>> {
        self.worker.find(to.kernel).filter(|shard| is_valid(shard.route, to, actor))
    }

    /// The usual send, which meets none of the rare cases: it is within the handler's `SENDS` and the outbox, and is to
    /// a valid address in the handler's own kernel, whose inboxes are not bounded. For any other send this does
    /// nothing, and returns `None`.
    #[inline(always)]
    pub fn send_usual(&mut self, to: RawAddr, actor: u64, label: Label) -> Option<Draft<'a>> {
        let (map, staged) = (self.worker.map, self.journal.staged());
        let is_usual = to.kernel == map.route.kernel
            && is_valid(&map.route, to, actor)
            && !map.feeds_any() & (map.route.is_bounded == 0) & (self.extra_sends == 0)
            && staged < self.limit
            && self.first + staged < map.entry_count;
        if !is_usual {
            return None;
        }
        Some(self.push(addressed(self.blank(Kind::SEND, to), &map.route), label, 0))
    }

    /// Picks the kind of entry for a message to `worker` of `kernel`, and holds room if the inbox is bounded. `None`
    /// makes the message a dead letter.
    #[inline(always)]
    fn admit(&self, kernel: Shard<'a>, worker: u32) -> Result<Option<Kind>, Limit> {
        let (map, route) = (self.worker.map, kernel.route);
        if !map.feeds_any() & (route.is_bounded == 0) {
            Ok(Some(Kind::SEND))
        } else {
            admit_with_limits(self.worker, kernel, worker)
        }
    }

    /// Adds a message's entry to the outbox. `kernel` is any shard of the receiver's kernel, or `None` if the message
    /// is undeliverable.
    #[inline(always)]
    fn send(
        &mut self,
        to: RawAddr,
        kernel: Option<Shard<'a>>,
        how: Sending,
        label: Label,
    ) -> Result<Draft<'a>, Limit> {
        let mut entry = Entry { kind: Kind::DEAD, ..self.draft(Kind::SEND, to)? };
        entry.details[0] = to.index.into();
        if let Some(kernel) = kernel {
            entry = addressed(entry, kernel.route);
            entry.kind = self.admit(kernel, entry.worker)?.unwrap_or(Kind::DEAD);
        }
        if entry.kind == Kind::DEAD {
            entry = entry.undeliverable();
        }
        self.extras_used += u32::from(self.extras_used < self.extra_sends);
        Ok(match how {
            Sending::Plain => self.push(entry, label, 0),
            Sending::Reserved => self.push(entry, label, Journal::NEEDS_SETTLING),
            Sending::Forwarded if self.ticket.is_ask() => {
                let map = self.worker.map;
                entry.home = self
                    .home
                    .unwrap_or(TicketOwner { kernel: map.route.kernel, worker: map.number });
                entry.frame.flag = Flag::new(Flag::UNUSED, self.ticket).forwarded();
                self.ticket = ReplyTicket::NONE;
                self.push(entry, label, Journal::FORWARDED)
            }
            Sending::Forwarded => self.push(entry, label, 0),
        })
    }

    #[inline]
    pub fn stop(&mut self) {
        if self.lanes.own() == 0 {
            self.note(Journal::STOPS);
        }
    }

    #[inline]
    pub fn log(&mut self, index: u32, text: &str, numbers: &[Number]) {
        if self.lanes.own() == 0 {
            self.note(Journal::LOGGED);
            self.worker.log(index, text, numbers);
        }
    }

    /// The key of the running actor, which has this index. `None` unless it is a `K`.
    #[inline(always)]
    pub fn key<K: Data>(&self, index: u32) -> Option<K> {
        let keys = &self.worker.map.route.keys;
        if (keys.fingerprint, keys.size as usize) != (K::LAYOUT.fingerprint, size_of::<K>()) {
            return None;
        }
        // SAFETY: only the handler's own context calls this, and the key has that size. The key may come from a
        // checkpoint, which knows only its type's fingerprint and size, so its bytes are validated here.
        unsafe {
            let key = self.worker.key_of(index).as_ptr();
            are_valid::<K>(key, 1).then(|| read_payload(key))
        }
    }

    /// Keeps the Checked tier from replaying this message, since it reads something that may have changed by then.
    #[inline(always)]
    fn skip_replay(&self) {
        if let Some(recording) = self.recording.filter(|_| self.lanes.own() == 0) {
            recording.skip_replay();
        }
    }

    /// Looks a buffer up in the kernel's table.
    #[inline]
    pub fn buffer(&self, number: u32) -> Option<BufferEntry> {
        self.skip_replay();
        self.worker.shard().buffer(number)
    }

    #[inline(always)]
    pub fn settings(&self) -> Option<NonNull<u8>> {
        self.skip_replay();
        self.worker.shard().settings()
    }

    #[inline(always)]
    pub fn perform(&mut self, op: Operation<'_>, label: Label) -> Result<Granted<'a>, Limit> {
        let result = match op {
            Operation::Send { to, actor, how } => {
                self.send(to, self.find(to, actor), how, label).map(|draft| (draft, [0; 4]))
            }
            Operation::SendByKey { mut to, types, key, how } => {
                let has_types = |Shard { route, .. }: &Shard<'_>| {
                    [route.actor, route.keys.fingerprint] == types
                        && route.keys.size as usize == key.len()
                };
                let kernel = self.worker.find(to.kernel).filter(has_types);
                to.index = kernel.map_or(0, |kernel| kernel.route.keys.hash(key));
                self.send(to, kernel, how, label).map(|draft| (draft, [0; 4]))
            }
            Operation::Spawn { kernel, actor, state } => self.spawn(kernel, actor, state),
            Operation::Report { kind, topic } => self.report(kind, topic, label),
            Operation::Timer { to, actor, times } => self.timer(to, actor, times, label),
        };
        if let Err(limit) = result {
            self.refusal = Cause::new(limit, label.fingerprint);
            if let Some(recording) = self.recording.filter(|_| limit != Limit::Sends) {
                recording.count_refusal(self.worker, self.journal.staged());
            }
        }
        result
    }

    #[inline]
    fn spawn(&mut self, kernel: u32, actor: u64, state: &[u8]) -> Result<Granted<'a>, Limit> {
        self.draft(Kind::SPAWN, RawAddr::default())?;
        let shard = self.worker.find(kernel).filter(|shard| shard.route.actor == actor);
        let shard = shard.ok_or(Limit::NoKernel)?;
        // Spreads one parent's children over the workers.
        let first = (self.now.0 as u32).wrapping_add(self.now.micros() as u32);
        let child = shard.sibling(shard.route.locate(first).0).spawn(state);
        if shard.awaits_layers() {
            self.note(Journal::GROWS);
        }
        let limit = if shard.route.layers.grows() { Limit::Actors } else { Limit::Slots };
        let child = child.ok_or(limit)?;
        let entry = Entry { details: [child.index.into(), 0], ..self.draft(Kind::SPAWN, child)? };
        self.push(entry, Label::UNUSED, Journal::NEEDS_SETTLING);
        Ok((Draft::NOWHERE, zerocopy::transmute!(child)))
    }

    /// Counts an event, publication or timer, which the host will have to keep. A bounded kernel refuses one beyond its
    /// quota.
    #[inline]
    fn charge(&self, quota: Quota) -> Result<(), Limit> {
        let (worker, is_bounded) = (self.worker, self.worker.map.route.is_bounded != 0);
        let used = worker.shard().used(quota).fetch_add(1);
        // The host's count of freed items guards no memory, so the load needs no ordering. That count can be ahead of
        // `used` only by what other lanes add.
        let waiting = || used.saturating_sub(worker.shared().word(Word::freed(quota)).load());
        if !is_bounded || waiting() < worker.map.limit(quota) {
            return Ok(());
        }
        worker.shard().used(quota).fetch_add(u64::MAX);
        Err(Limit::Mailbox)
    }

    #[inline]
    fn report(&mut self, kind: Kind, topic: u64, label: Label) -> Result<Granted<'a>, Limit> {
        let entry = Entry { details: [topic, 0], ..self.draft(kind, RawAddr::default())? };
        kind.quota().map_or(Ok(()), |quota| self.charge(quota))?;
        Ok((self.push(entry, label, 0), [0; 4]))
    }

    /// Starts a timer. If `to` is not a valid address, there is no timer, and the message becomes a dead letter.
    #[inline]
    fn timer(
        &mut self,
        to: RawAddr,
        actor: u64,
        times: [u64; 2],
        label: Label,
    ) -> Result<Granted<'a>, Limit> {
        let entry = self.draft(Kind::TIMER, to)?;
        if self.find(to, actor).is_none() {
            let entry = Entry { details: [to.index.into(), 0], ..entry };
            return Ok((self.push(entry.undeliverable(), label, 0), [0; 4]));
        }
        self.charge(Quota::Timers)?;
        let (map, serial) = (self.worker.map, self.journal.staged() - self.extras_used);
        let timer = Timer {
            kernel: map.route.kernel,
            worker: map.number as u16,
            serial: serial as u16,
            stamp: self.now.0,
        };
        let draft = self.push(Entry { worker: serial, details: times, ..entry }, label, 0);
        Ok((draft, zerocopy::transmute!(timer)))
    }
}

/// Whether the kernel's actor type has the fingerprint `actor`, and the kernel has the index of `to`.
#[inline(always)]
fn is_valid(route: &Route, to: RawAddr, actor: u64) -> bool {
    // A forged address must not make the receiver take the message for one by key.
    route.actor == actor && to.index < route.slots && route.keys.offset(to.generation).is_none()
}

/// Turns the index in a message's entry into a worker and a position. The index is kept in `details[0]`.
#[inline(always)]
fn addressed(mut entry: Entry, route: &Route) -> Entry {
    entry.details[0] = entry.frame.actor.into();
    (entry.worker, entry.frame.actor) = route.locate(entry.frame.actor);
    entry
}

/// The slow path of [`OutboxWriter::admit`], for pipelines and bounded inboxes. It is kept out of the handlers, so that
/// those stay small enough to be inlined.
#[inline(never)]
fn admit_with_limits(
    sender: Worker<'_>,
    kernel: Shard<'_>,
    worker: u32,
) -> Result<Option<Kind>, Limit> {
    if sender.map.feeds(kernel.route.kernel) {
        return Ok(Some(Kind::WAITING));
    } else if kernel.route.is_bounded == 0 {
        return Ok(Some(Kind::SEND));
    }
    match kernel.sibling(worker).hold(1) {
        Ok(_) => Ok(Some(Kind::HELD)),
        Err(NoRoom::Full) => Err(Limit::Mailbox),
        Err(NoRoom::Sealed) => Ok(None),
    }
}
