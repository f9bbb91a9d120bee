//! The worker's part in rounds. It has its actors only between rounds.
//!
//! It asks the helpers for the actors when it has a message or a command. Once it has them, it takes the host's order,
//! reports the rounds that have run, and hands the actors over again.

use super::memory::RoundMemory;
use super::schedule::hand_over;
use crate::raw::arch::{self, LANES, host_acquire};
use crate::raw::mem::{Payload, StateView};
use crate::raw::{
    Entry, Failure, Flag, Kind, Mode, Platform, RawAddr, ReplyTicket, RoundOrders, Signal, Stamp,
    Word,
};

/// Whether the worker has its actors. If it has not and `has_news`, it asks for them.
#[inline(never)]
pub(crate) fn has_actors(
    memory: RoundMemory<'_>,
    platform: &impl Platform,
    has_news: bool,
) -> bool {
    let has_actors = memory.is_workers(platform.launch_number());
    if !has_actors && has_news && arch::is_leader() && memory.signal(Signal::IsWanted).load() == 0 {
        memory.signal(Signal::IsWanted).store(1);
    }
    has_actors
}

/// Follows each complete step in which the worker had its actors. It `was_idle` if that step made no progress.
/// Returns whether the worker has reported rounds or handed its actors over.
#[inline(never)]
pub(crate) fn after_step(
    mut state: StateView<'_>,
    memory: RoundMemory<'_>,
    platform: &impl Platform,
    was_idle: bool,
) -> bool {
    if state.unfinished != 0
        || state.postings != 0
        || state.command.freezes()
        || state.status.condition.is_drained()
    {
        return false;
    }
    if memory.orders().get().command != state.command {
        state.update(|state| take_order(memory, state.command));
    }
    let (orders, mut rounds) = (memory.orders().get(), memory.state().get());
    let failure = Failure(memory.signal(Signal::Failure).load());
    let is_asleep = rounds.is_due == 0 && memory.signal(Signal::IsWoken).load() == 0;
    let is_ready = state.status.mailbox_tail >= orders.after;
    let rests = orders.rested == orders.order
        || failure.0 != 0
        || rounds.is_finished != 0
        || rounds.number >= orders.limit
        || is_ready && is_asleep;
    if rounds.number != orders.reported || rests && orders.rested != orders.order {
        let rest = (rests && orders.rested != orders.order).then_some((failure, is_asleep));
        report(state, memory, (orders, rounds.number), rest);
        return true;
    }
    let now = Stamp(arch::broadcast(platform.wall().0, 0));
    let may_run = state.command.mode() == Mode::Run
        && state.is_sealed == 0
        && state.status.obeyed == state.command;
    // A wall clock that was set back must not keep the rounds waiting.
    let is_served =
        was_idle || now > rounds.time || rounds.time.micros() - now.micros() > 60_000_000;
    if rests || !(may_run && is_ready && is_served) {
        return false;
    }
    (rounds.limit, rounds.time) = (orders.limit, now);
    hand_over(memory, rounds);
    platform.wake_helpers();
    true
}

/// Whether the host has been sent word of each round, which it must before the kernel may end.
#[inline(always)]
pub(crate) fn has_reported_all(memory: RoundMemory<'_>) -> bool {
    memory.state().get().number == memory.orders().get().reported
}

/// Copies the host's order into the worker's notes. Only the leader calls this.
#[inline(always)]
pub(crate) fn take_order(memory: RoundMemory<'_>, command: crate::raw::Command) {
    let old = memory.orders().get();
    // These pair with the stores in `order_rounds`. The host may be writing a later order meanwhile, and
    // its limit must not be read without its run and its count of messages.
    let [order, limit] = [Word::ROUND_ORDER, Word::ROUND_LIMIT]
        .map(|word| host_acquire!(memory.host_word(word), "take-order"));
    let [run, after] =
        [Word::ROUND_RUN, Word::ROUND_AFTER].map(|word| memory.host_word(word).load());
    memory.orders().set(RoundOrders { command, order, run, limit, after, ..old });
    if run != old.run {
        let mut rounds = memory.state().get();
        rounds.is_finished = 0;
        memory.state().set(rounds);
    }
}

/// Puts the new rounds into the outbox, up to this number, and then word that no further one will start.
#[inline(never)]
fn report(
    mut state: StateView<'_>,
    memory: RoundMemory<'_>,
    (orders, number): (RoundOrders, u64),
    rest: Option<(Failure, bool)>,
) {
    let (worker, count) = (state.worker, (number - orders.reported) as u32);
    let post = |at: u32, kind: Kind, details: [u64; 2], bytes: Payload<'_>| {
        let (place, payload) = worker.entry(at);
        let entry =
            Entry::new(kind, RawAddr::default(), Stamp::ZERO, Flag::new(0, ReplyTicket::NONE));
        place.set(Entry { length: bytes.room(), details, ..entry });
        payload.copy_from(bytes, u32::MAX);
        worker.list(at, at);
    };
    for at in (arch::lane()..count).step_by(LANES as usize) {
        post(at, Kind::ROUND, [0; 2], memory.record(orders.reported + 1 + u64::from(at)));
    }
    state.update(|state| {
        let mut rested = orders.rested;
        if let Some((failure, is_asleep)) = rest {
            let site = Some(failure)
                .filter(|failure| failure.kind() == Failure::PANIC)
                .and_then(|failure| memory.site_of(failure));
            rested = orders.order;
            post(
                count,
                Kind::REST,
                [rested << 1 | u64::from(is_asleep), failure.0],
                site.unwrap_or(Payload::NONE),
            );
        }
        memory.orders().set(RoundOrders { reported: number, rested, ..orders });
        (state.postings, state.is_routine) = (count + u32::from(rest.is_some()), 0);
        state.status.staged += u64::from(state.postings);
    });
}
