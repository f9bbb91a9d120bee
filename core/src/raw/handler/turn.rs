//! The right to call a handler, as a chain of types. Each proves one more condition.
//!
//! | type | proves |
//! | --- | --- |
//! | [`TypedWorker`] | The worker's actors are `A`s, so its slots and cells were sized for `A`'s messages and replies. |
//! | [`Turn`] | No other lane is using the message's actor, except for the lanes of its team. |
//! | [`Receiver`] | That actor is alive. |

use core::marker::PhantomData;
use core::ops::Deref;

use super::{Delivery, OutboxWriter, Outlet};
use crate::raw::arch::{self, LANES, Lanes};
use crate::raw::mem::{Payload, Recording, Slot};
use crate::raw::{
    Cause, Journal, Kind, Messages, Outcome, RawAddr, ReplyTicket, Stamp, Verdict, Worker,
};
use crate::team::HeldBuffers;
use crate::{Actor, Context, Data, Fault};

/// A worker whose actors are `A`s. Without `MAY_GROW`, its kernel has a fixed number of slots and no keys.
#[derive(Debug)]
pub struct TypedWorker<'a, A, const MAY_GROW: bool = true>(Worker<'a>, PhantomData<fn(A)>);

impl<A, const MAY_GROW: bool> Clone for TypedWorker<'_, A, MAY_GROW> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<A, const MAY_GROW: bool> Copy for TypedWorker<'_, A, MAY_GROW> {}

impl<'a, A: Actor> TypedWorker<'a, A> {
    /// # Safety
    ///
    /// The worker's kernel was planned for `A`.
    #[inline(always)]
    pub(crate) unsafe fn new(worker: Worker<'a>) -> Self {
        Self(worker, PhantomData)
    }

    /// The same worker, if its kernel cannot grow.
    #[inline(always)]
    pub(crate) fn fixed(self) -> Option<TypedWorker<'a, A, false>> {
        (!self.0.map.route.layers.grows()).then_some(TypedWorker(self.0, PhantomData))
    }
}

impl<'a, A: Actor, const MAY_GROW: bool> TypedWorker<'a, A, MAY_GROW> {
    #[inline(always)]
    pub(crate) fn untyped(self) -> Worker<'a> {
        self.0
    }

    /// A context for this worker's handlers, with the fields that are the same for every message. [`Turn::handle`]
    /// fills in the rest.
    #[inline(always)]
    pub(crate) fn context(self) -> Context<'a> {
        let worker = self.0;
        let writer = OutboxWriter {
            worker,
            journal: Journal::of(Outcome::PANICKED),
            first: 0,
            limit: 0,
            extra_sends: 0,
            extras_used: 0,
            now: Stamp::ZERO,
            ticket: ReplyTicket::NONE,
            home: None,
            recording: None,
            lanes: Lanes::ONE,
            refusal: Cause::NONE,
            lane: PhantomData,
        };
        Context {
            address: RawAddr::new(worker.map.route.known_as, 0, 0),
            worker: worker.map.number,
            event: A::Event::LAYOUT.fingerprint,
            settings: A::SETTINGS.map_or(0, |settings| settings.0.fingerprint),
            outlet: Outlet::Live(writer),
            ..Context::detached()
        }
    }

    /// Puts the messages of a batch in line for their actors. Every lane calls this.
    ///
    /// # Safety
    ///
    /// The message is from one of this worker's queues. Lanes that are not busy have no message, except that a team's
    /// lanes all pass that of their leader, who alone is busy. All lanes agree on `is_team`, which must be true if the
    /// actor's handlers always run as a team.
    #[inline(always)]
    pub(crate) unsafe fn line_up(
        self,
        delivery: Delivery<'a>,
        is_busy: bool,
        is_team: bool,
    ) -> Turns<'a, A, MAY_GROW> {
        let rivals = arch::peers(if is_busy { delivery.frame.actor.into() } else { u64::MAX });
        let (own, delivery) = (arch::rank(rivals), Delivery { worker: self.0, ..delivery });
        Turns { delivery, is_team, own, current: 0, actor: PhantomData }
    }
}

/// The lanes that run a handler of `A`. For most actors, whether that is one lane or a team is known at compile time.
#[inline(always)]
fn lanes<A: Actor>(is_team: bool) -> Lanes {
    Lanes::new(A::Messages::TEAM || A::Messages::MAY_TEAM && is_team)
}

/// One lane's place in line. Lanes whose messages are for the same actor take turns, in the order of the messages.
pub(crate) struct Turns<'a, A, const MAY_GROW: bool> {
    delivery: Delivery<'a>,
    is_team: bool,
    /// The number of this lane's turn, and of the turn that is running now.
    own: u32,
    current: u32,
    actor: PhantomData<fn(A)>,
}

impl<'a, A: Actor, const MAY_GROW: bool> Turns<'a, A, MAY_GROW> {
    #[inline(always)]
    pub fn is_own(&self) -> bool {
        self.own == self.current
    }

    #[inline(always)]
    pub fn is_waiting(&self) -> bool {
        self.own > self.current
    }

    /// Every lane calls this. Those whose turn it is run `work`, and all then wait for each other.
    #[inline(always)]
    pub fn take(&self, work: impl FnOnce(Turn<'_, 'a, A, MAY_GROW>)) {
        let mut delivery = self.delivery;
        let is_team = lanes::<A>(self.is_team).are_many();
        if delivery.message.is_some() && (is_team || self.is_own()) {
            // Most batches have one turn. `opaque` keeps LLVM from moving work ahead of the loop over the turns.
            delivery.message = delivery.message.opaque();
            delivery.frame.flag = delivery.message.flag;
            work(Turn { delivery, is_team, turn: PhantomData });
        }
        arch::sync();
    }

    /// Goes on to the next turn. Every lane calls this.
    #[inline(always)]
    pub fn advance(&mut self) {
        self.current += 1;
    }
}

/// A message whose lane, or whose team, has its actor to itself for `'t`.
pub(crate) struct Turn<'t, 'a, A, const MAY_GROW: bool> {
    delivery: Delivery<'a>,
    is_team: bool,
    turn: PhantomData<&'t fn(A)>,
}

impl<'a, A, const MAY_GROW: bool> Deref for Turn<'_, 'a, A, MAY_GROW> {
    type Target = Delivery<'a>;

    #[inline(always)]
    fn deref(&self) -> &Delivery<'a> {
        &self.delivery
    }
}

impl<'t, 'a, A: Actor, const MAY_GROW: bool> Turn<'t, 'a, A, MAY_GROW> {
    /// The lanes that run the handler.
    #[inline(always)]
    pub fn lanes(&self) -> Lanes {
        lanes::<A>(self.is_team)
    }

    #[inline(always)]
    pub fn record_in(&mut self, recording: Option<Recording>) {
        self.delivery.recording = recording;
    }

    /// The message's actor, if it is alive. In a team, only the leader finds it: see [`share`](Self::share).
    #[inline(always)]
    pub fn receiver(&self) -> Option<Receiver<'_, 'a>> {
        let Delivery { worker, frame, .. } = self.delivery;
        if self.lanes().own() != 0 {
            return None;
        }
        // SAFETY: no other lane has this position during the turn, and `MAY_GROW` is the typed worker's.
        let slot = unsafe { worker.living_in::<MAY_GROW>(frame.actor, frame.generation) }?;
        Some(Receiver(slot, PhantomData))
    }

    /// Gives every lane of a team the receiver, if its leader has found one.
    ///
    /// # Safety
    ///
    /// Every lane of the team calls this. Only the leader may pass `true`, and only if `receiver` found the actor in
    /// this turn.
    #[inline(always)]
    pub unsafe fn share(&self, is_found: bool) -> Option<Receiver<'_, 'a>> {
        arch::sync();
        let Delivery { worker, frame, .. } = self.delivery;
        // SAFETY: the leader has found the actor alive, and the team's lanes only use it through `with_state`.
        let slot =
            arch::any(is_found).then(|| unsafe { worker.found(frame.actor, frame.generation) })?;
        Some(Receiver(slot, PhantomData))
    }

    /// How many sends the handler wants beyond its `SENDS`.
    #[inline(always)]
    pub fn extra_sends(&self, actor: &Receiver<'_, 'a>) -> u32 {
        let Delivery { message, frame, .. } = self.delivery;
        // SAFETY: the state is an `A`, and the message lies where there is room for the type of its tag.
        unsafe {
            actor.0.with_state(Lanes::ONE, |state: &mut A| {
                A::Messages::extra_sends(frame.flag.tag(), state, message.as_ptr())
            })
        }
    }

    /// Where the handler writes its reply, and how many outbox entries the reply takes: one for a forwarded `ask`, else
    /// none.
    #[inline(always)]
    fn reply_place(&self) -> (Payload<'a>, u32) {
        let Delivery { worker, message, first_entry, .. } = self.delivery;
        if !message.flag.ticket().is_ask() {
            (Payload::NONE, 0)
        } else if message.flag.is_direct() {
            // SAFETY: the ticket came with this lane's message.
            (unsafe { worker.direct_reply(message.flag.line_ticket()) }, 0)
        } else if message.flag.has_cell() {
            // SAFETY: a ticket that was not forwarded is this worker's own, and is in no other message.
            (unsafe { worker.cell(message.flag.ticket()) }.payload(), 0)
        } else {
            let ((entry, payload), length) =
                (worker.entry(first_entry), A::Messages::REPLY_SIZE as u32);
            entry.set(self.delivery.report(Kind::REPLY, length, Verdict::HANDLED));
            // Only a `ringkernel` envelope can be too large for an entry, and an envelope cannot be forwarded.
            (if length <= payload.room() { payload } else { Payload::NONE }, 1)
        }
    }

    /// Runs the handler with room for this many extra sends, and returns the journal that it leaves. Every lane of a
    /// team calls this. `context` is from [`TypedWorker::context`], and may have served earlier turns at this worker.
    #[inline(always)]
    pub fn handle(
        &self,
        Receiver(slot, _): Receiver<'_, 'a>,
        extra_sends: u32,
        context: &mut Context<'a>,
    ) -> Journal {
        let Delivery { worker, message, frame, now, first_entry, recording, .. } = self.delivery;
        let lanes = self.lanes();
        let leads = lanes.own() == 0;
        let (reply, staged) = if leads { self.reply_place() } else { (Payload::NONE, 0) };
        let stops = if MAY_GROW && frame.flag.is_expiry() { Journal::STOPS } else { 0 };
        // A warp makes a new context for each turn, since keeping one would take registers between the turns. A thread
        // reuses its context, unless a handler has replaced it.
        if LANES > 1 || !matches!(context.outlet, Outlet::Live(_)) {
            if LANES == 1 {
                core::hint::cold_path();
            }
            *context = TypedWorker::<A, MAY_GROW>(worker, PhantomData).context();
        }
        if let Outlet::Live(writer) = &mut context.outlet {
            writer.journal.restart(staged, stops);
            (writer.first, writer.limit) = (first_entry, staged);
            (writer.extra_sends, writer.extras_used) = (extra_sends, 0);
            (writer.now, writer.ticket, writer.refusal) = (now, frame.flag.ticket(), Cause::NONE);
            // Without `MAY_GROW` this is a thread's lean loop, which records nothing and has one lane, so the defaults
            // hold.
            if MAY_GROW {
                (writer.recording, writer.lanes) = (recording, lanes);
            }
            // `home` is the owner of a forwarded reply ticket. It is only read for an `ask`, so it may be stale
            // otherwise.
            if LANES > 1 || writer.ticket.is_ask() {
                writer.home = message.home();
            }
        }
        (context.address.index, context.address.generation) =
            (self.delivery.address().index, frame.generation);
        (context.now, context.sent, context.held_buffers) = (now, frame.stamp, HeldBuffers::NONE);
        // SAFETY: the state is an `A`. A slot and a cell have room for any of its messages and replies, the host asks
        // directly only if the reply fits a reply line's draft, and `reply_place` has checked an entry's room.
        let result = unsafe {
            slot.with_state(
                lanes,
                #[inline(always)]
                |state: &mut A| {
                    A::Messages::handle(
                        frame.flag.tag(),
                        state,
                        message.as_ptr(),
                        reply.as_ptr(),
                        context,
                    )
                },
            )
        };
        let Outlet::Live(writer) = &context.outlet else {
            core::hint::cold_path();
            return worker.journal().get();
        };
        let faulted = |fault: Fault| {
            core::hint::cold_path();
            Verdict::faulted(fault.code(), writer.refusal)
        };
        let verdict = result.map_or_else(faulted, |()| Verdict::HANDLED);
        let journal = Journal::new(verdict, writer.journal.staged(), writer.journal.flags());
        if let Some(recording) = recording.filter(|_| leads) {
            recording.end(worker, &slot, reply, journal, (first_entry, staged != 0));
        }
        journal
    }
}

/// The living actor of a [`Turn`], which it borrows. A lane has one turn at a time.
pub(crate) struct Receiver<'t, 'a>(Slot<'a>, PhantomData<&'t ()>);

impl<'a> Receiver<'_, 'a> {
    #[inline(always)]
    pub fn slot(&self) -> &Slot<'a> {
        &self.0
    }
}
