//! From a message's key to its actor, which the first message creates.
//!
//! Before a batch runs, each lane looks its key up, and the leader starts the actors that are missing.
//! The batch then runs as any other. No slot changes its key meanwhile. If an actor stops, and a later
//! message of the batch has its key, the batch waits while a new one starts in the same slot.

use super::{Executor, Stepper, expiry};
use crate::raw::arch;
use crate::raw::mem::{Message, Slot, StateView};
use crate::raw::{Flag, Journal, Mode, Need, Outcome, Platform, Source, Stamp, Verdict, Worker};

/// The receiver of a message whose actor could not be started. No actor has an odd generation.
const NOBODY: [u32; 2] = [0, 1];

impl<'a, P: Executor> Stepper<'a, P> {
    /// Finds the actor for each of the first `length` messages, and stores it as its lane's `receiver`. Returns how
    /// many messages can be handled now. The others wait for the kernel to grow, or for memory.
    #[inline(always)]
    pub(super) fn find_receivers(
        &mut self,
        message: Message<'a>,
        mut length: u32,
        now: Stamp,
    ) -> u32 {
        let (state, platform, source) = (&mut self.state, self.platform, self.source);
        if state.needs_key_table() {
            state.out_of_line(rebuild_table);
        }
        let mut missing = arch::ballot(state.out_of_line(|state| look_up(state, message, length)));
        if state.command.keeps_undo_log() {
            state.update(|state| state.missing_lanes = missing);
        }
        while missing != 0 && state.command.mode() != Mode::Discard {
            let lane = missing.trailing_zeros();
            if !state.out_of_line(|state| start_actor(state, message, lane)) {
                let is_ask = arch::any(arch::lane() == lane && message.flag.has_cell());
                match state.out_of_line(|state| find_slot(state, platform, source, is_ask)) {
                    Room::Found => continue,
                    Room::Later => {
                        length = lane;
                        break;
                    }
                    Room::Refused => {}
                }
            }
            missing &= missing - 1;
        }
        if state.worker.map.expires() {
            state.out_of_line(|state| note_uses(state, message, length, now));
        }
        // A team's lanes read their leader's receiver.
        arch::sync();
        length
    }
}

/// Looks up the actor of this lane's message, and stores it as the lane's `receiver`. Returns whether the message is
/// for a key that has no actor.
#[inline(always)]
fn look_up(state: StateView<'_>, message: Message<'_>, length: u32) -> bool {
    let (worker, frame, route) = (state.worker, message.frame(), &state.worker.map.route);
    let is_by_key = arch::lane() < length && route.keys.offset(frame.generation).is_some();
    let receiver = match state.key_table().filter(|_| is_by_key) {
        Some(table) => table.find(frame.actor, message.key(route, frame.generation)),
        None => Some([frame.actor, frame.generation]),
    };
    let receiver = receiver.unwrap_or(NOBODY);
    worker.receiver(arch::lane()).set(receiver);
    is_by_key && receiver[1] & 1 != 0
}

#[cold]
#[inline(never)]
fn rebuild_table(mut state: StateView<'_>) {
    state.rebuild_key_table();
}

/// Starts the actor for one lane's message. Returns `false` if the worker has no slot for it.
#[inline(never)]
fn start_actor(mut state: StateView<'_>, message: Message<'_>, lane: u32) -> bool {
    let (worker, frame) = (state.worker, message.frame());
    let key = message.key(&worker.map.route, frame.generation).of_lane(lane);
    // A message with no handler, such as a `stop`, needs no new actor. But an earlier lane may have started the actor
    // that it is for.
    let may_create = arch::shuffle(frame.flag.tag(), lane) < Flag::READ
        && !arch::any(worker.shard().have_all_stopped());
    let position = state.start_keyed(arch::shuffle(frame.actor, lane), key, may_create);
    if arch::lane() == lane {
        // A poisoned actor's slot has an odd generation. The receiver gets the even one, because an earlier lane may
        // clear the poison first.
        let receiver = position.map_or(NOBODY, |at| [at, worker.generation(at) & !1]);
        worker.receiver(lane).set(receiver);
    }
    position.is_some() || !may_create
}

/// What became of a request for a slot.
enum Room {
    Found,
    /// The message waits.
    Later,
    /// The message fails.
    Refused,
}

/// Has the kernel grow, to get a slot for a new key. If there is no memory, the worker stops taking messages from this
/// source for now. Only the host's `ask` fails instead, since its caller can be told.
#[cold]
#[inline(always)]
fn find_slot(
    mut state: StateView<'_>,
    platform: &impl Platform,
    source: Source,
    is_ask: bool,
) -> Room {
    let need = match source {
        _ if is_ask => Need::Refusable,
        // Messages restored from a checkpoint do not count as the host's tells. They are in the mailbox whoever sent
        // them, and may be very many.
        Source::MAILBOX if state.status.mailbox_tail >= state.restored => Need::Told,
        _ => Need::Sent,
    };
    let (shard, used) = (state.worker.shard(), state.keys_used);
    if arch::any(arch::is_leader() && shard.ask_for_slot(used, need)) && !platform.grow() {
        Room::Later
    } else if arch::any(arch::is_leader() && shard.may_have_slot(used)) {
        Room::Found
    } else if is_ask && state.command.is_full() {
        Room::Refused
    } else {
        state.update(|state| (state.slotless, state.is_routine) = (state.slotless.with(source), 0));
        Room::Later
    }
}

/// In a kernel whose actors expire, notes the time of use of each actor that gets a message by key. It also cancels
/// each expiry message whose actor is no longer idle, by setting its receiver to `NOBODY`.
#[inline(never)]
fn note_uses(state: StateView<'_>, message: Message<'_>, length: u32, now: Stamp) {
    let (worker, frame, is_busy) = (state.worker, message.frame(), arch::lane() < length);
    let receiver = worker.receiver(arch::lane());
    let [position, generation] = receiver.get();
    for is_last in [false, true] {
        let is_by_key = worker.map.route.keys.offset(frame.generation).is_some();
        let takes_part = is_busy && if is_last { frame.flag.is_expiry() } else { is_by_key };
        let is_alive =
            takes_part && generation & 1 == 0 && worker.generation(position) == generation;
        let rivals = arch::peers(if is_alive { position.into() } else { u64::MAX });
        arch::sync();
        // Of the lanes that have the same actor, the first acts for all.
        let last_used = worker.last_used(position).filter(|_| is_alive && arch::rank(rivals) == 0);
        if !is_last {
            last_used.inspect(|last_used| last_used.set(now));
        } else if takes_part && !last_used.is_some_and(|it| expiry::is_idle(worker, it.get(), now))
        {
            receiver.set(NOBODY);
        }
    }
}

/// The verdict and the journal's flags for this lane's message, if its receiver is not alive.
#[cold]
#[inline(never)]
pub(super) fn without_actor(worker: Worker<'_>, message: Message<'_>) -> (Verdict, u32) {
    let (frame, receiver) = (message.frame(), worker.receiver(arch::lane()).get());
    if let Some(actor) = poisoned(worker, receiver).filter(|_| !frame.flag.is_expiry()) {
        let tag = frame.flag.tag();
        worker.answer_read(message, Some(&actor), true);
        actor.set_poisoned(tag != Flag::CLEAR && tag != Flag::STOP);
        return match tag {
            ..Flag::READ => (Verdict::POISONED, 0),
            Flag::STOP => (Verdict::HANDLED, Journal::STOPS),
            _ => (Verdict::HANDLED, 0),
        };
    }
    let is_empty = receiver == NOBODY
        || worker.generation(receiver[0]) & 1 != 0 && !worker.shard().is_poisoned(receiver[0]);
    let is_by_key = worker.map.route.keys.offset(frame.generation).is_some();
    if frame.flag.is_expiry() || is_by_key && is_empty && frame.flag.tag() >= Flag::READ {
        worker.answer_read(message, None, false);
        (Verdict::HANDLED, 0)
    } else if !is_by_key || worker.shard().have_all_stopped() {
        (Verdict::of(Outcome::STOPPED), 0)
    } else if receiver == NOBODY {
        (Verdict::NO_ROOM, 0)
    } else {
        (Verdict::of(Outcome::PENDING), Journal::NEEDS_ACTOR)
    }
}

/// The slot of this lane's receiver, if that actor is poisoned. It must be this lane's turn at the actor.
#[inline(always)]
fn poisoned(worker: Worker<'_>, [position, generation]: [u32; 2]) -> Option<Slot<'_>> {
    let is_own = generation & 1 == 0 && worker.generation(position) == generation | 1;
    // SAFETY: `is_poisoned` has found the slot, and no other lane has its turn there.
    (is_own && worker.shard().is_poisoned(position))
        .then(|| unsafe { worker.found(position, generation) })
}

/// If this lane's message waits for an actor, gives it the one in its key's slot, starting one if the slot is empty.
#[cold]
#[inline(never)]
pub(super) fn revive(worker: Worker<'_>) {
    let (journal, receiver) = (worker.journal(), worker.receiver(arch::lane()));
    if journal.get().flags() & Journal::NEEDS_ACTOR != 0 {
        let [position, _] = receiver.get();
        // SAFETY: the position is from the table. No handler is running, and lanes that share an
        // actor take turns, so only one of them can be waiting for it.
        receiver.set([position, unsafe { worker.revive(position) }]);
        journal.set(Journal::of(Outcome::PENDING));
    }
    arch::sync();
}
