//! The worker's part in rounds. It has its actors only between rounds.
//!
//! It asks the helpers for the actors when it has a message or a command. Once it has them, it takes the host's order,
//! reports the rounds that have run, and hands the actors over again.

use super::{
    Failure, Rest, RoundControl, RoundMemory, RoundOrders, RoundRecord, RoundState, SPAN, Signal,
    Stage, Turn,
};
use crate::raw::arch::{self, LANES, host_acquire};
use crate::raw::mem::{Payload, StateView, pointer};
use crate::raw::{Command, Entry, Flag, Kind, Mode, Platform, RawAddr, ReplyTicket, Stamp, Word};

/// The most rounds that one step reports.
const MAX_REPORTS: u64 = 32;

/// Whether the worker has its actors, and not the helpers. If it has not, and a message or command waits (`has_news`),
/// this asks the helpers to give them back.
#[inline(never)]
pub(crate) fn has_actors(control: RoundControl<'_>, has_news: bool) -> bool {
    let look = || {
        let (has_actors, is_wanted) =
            (control.is_turn_of(Turn::Worker), control.signal(Signal::IsWanted));
        if !has_actors && has_news && is_wanted.load() == 0 {
            is_wanted.store(1);
        }
        has_actors.into()
    };
    arch::from_leader(look) != 0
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
    let control = memory.control;
    if control.orders().get().command != state.command {
        state.update(|state| take_order(control, state.command));
    }
    let (orders, rounds) = (control.orders().get(), control.state().get());
    let failure = Failure(control.signal(Signal::Failure).load());
    let is_woken = control.signal(Signal::IsWoken).load() != 0;
    let next = if is_woken { rounds.now } else { rounds.next_time() };
    let is_ready = state.status.mailbox_tail >= orders.after;
    let is_stopped = orders.rested == orders.order
        || failure.0 != 0
        || rounds.is_finished != 0
        || rounds.number >= orders.limit;
    let is_idle = !is_stopped && is_ready && next >= orders.until;
    let is_new_rest = (is_stopped || is_idle) && orders.rested != orders.order;
    if rounds.number != orders.reported {
        report_rounds(state, control, orders, rounds.number);
        return true;
    } else if is_new_rest {
        let skips = is_idle && orders.until != u64::MAX;
        let now = if skips { rounds.now.max(orders.until) } else { rounds.now };
        let now = if failure.0 == 0 { Ok(now) } else { Err(failure) };
        report_rest(
            state,
            memory,
            Rest { order: orders.order, is_asleep: next == u64::MAX, is_idle, now },
        );
        return true;
    }
    let wall = Stamp(arch::broadcast(platform.wall().0, 0));
    let may_run = state.command.mode() == Mode::Run
        && state.is_sealed == 0
        && state.status.obeyed == state.command;
    // A wall clock that was set back must not keep the rounds waiting.
    let is_served =
        was_idle || wall > rounds.wall || rounds.wall.micros() - wall.micros() > 60_000_000;
    if is_stopped || !(may_run && is_ready && is_served) {
        return false;
    }
    let history = rounds.number + u64::from(RoundRecord::COUNT);
    let limit = if orders.reports_each != 0 { orders.limit.min(history) } else { orders.limit };
    state.update(|_| hand_over(memory, [limit, orders.until], wall));
    platform.wake_helpers();
    true
}

/// Changes the state of the rounds. The caller is the leader, has the actors, and keeps the other lanes away.
#[inline(always)]
fn edit<T>(control: RoundControl<'_>, change: impl FnOnce(&mut RoundState) -> T) -> T {
    // SAFETY: nobody else uses the state while the worker has the actors.
    change(unsafe { &mut *pointer(control.state_address()) })
}

/// Gives the actors to the helpers. They begin with `REFRESH`, which has nothing to do unless a message was handled.
#[inline(always)]
fn hand_over(memory: RoundMemory<'_>, [limit, until]: [u64; 2], wall: Stamp) {
    let control = memory.control;
    let is_touched = control.take(Signal::IsTouched) != 0;
    let items = if is_touched { memory.shape().slots.div_ceil(SPAN) } else { 0 };
    control.signal(Signal::IsWoken).store(0);
    control.signal(Signal::IsWanted).store(0);
    edit(control, |state| {
        (state.limit, state.until, state.wall) = (limit, until, wall);
        (state.stage, state.items, state.first) = (Stage::REFRESH, items, 0);
    });
    control.pass_to(Turn::Helpers);
    if LANES == 1 {
        control.open_stage(control.cut(items).1);
    }
}

/// Whether every round has been reported to the host. The kernel may not end before that.
#[inline(always)]
pub(crate) fn has_reported_all(control: RoundControl<'_>) -> bool {
    control.state().get().number == control.orders().get().reported
}

/// Copies the host's order into the worker's notes. Only the leader calls this.
#[inline(always)]
pub(crate) fn take_order(control: RoundControl<'_>, command: Command) {
    let old = control.orders().get();
    // These pair with the stores in `order_rounds`. The host may be writing a later order meanwhile, and
    // its limit must not be read without the other words of its run.
    let [order, limit] = [Word::ROUND_ORDER, Word::ROUND_LIMIT]
        .map(|word| host_acquire!(control.host_word(word), "take-order"));
    let [run, after, until, reports_each] =
        [Word::ROUND_RUN, Word::ROUND_AFTER, Word::ROUND_UNTIL, Word::ROUND_EACH]
            .map(|word| control.host_word(word).load());
    control.orders().set(RoundOrders {
        command,
        order,
        run,
        limit,
        after,
        until,
        reports_each,
        ..old
    });
    if run != old.run {
        edit(control, |state| state.is_finished = 0);
    }
}

/// Writes a report into the outbox's entry `at`.
#[inline(always)]
fn post(state: &StateView<'_>, at: u32, kind: Kind, details: [u64; 2], bytes: Payload<'_>) {
    let (place, payload) = state.worker.entry(at);
    let entry = Entry::new(kind, RawAddr::default(), Stamp::ZERO, Flag::new(0, ReplyTicket::NONE));
    place.set(Entry { length: bytes.room(), details, ..entry });
    payload.copy_from(bytes, u32::MAX);
    state.worker.list(at, at);
}

/// Puts reports of the rounds up to `number` into the outbox, as many as one step may. If the host does not want each
/// round, it reports only the last.
#[inline(never)]
fn report_rounds(
    mut state: StateView<'_>,
    control: RoundControl<'_>,
    orders: RoundOrders,
    number: u64,
) {
    let kept = if orders.reports_each != 0 { RoundRecord::COUNT.into() } else { 1 };
    let before = orders.reported.max(number.saturating_sub(kept));
    let count = (number - before).min(MAX_REPORTS) as u32;
    for at in (arch::lane()..count).step_by(LANES as usize) {
        post(&state, at, Kind::ROUND, [0; 2], control.record(before + 1 + u64::from(at)));
    }
    state.update(|state| {
        control.orders().set(RoundOrders { reported: before + u64::from(count), ..orders });
        (state.postings, state.is_routine) = (count, 0);
        state.status.staged += u64::from(count);
    });
}

/// Reports to the host that no further round will start. It also moves the simulated time on to the one in that report.
#[inline(never)]
fn report_rest(mut state: StateView<'_>, memory: RoundMemory<'_>, rest: Rest) {
    let control = memory.control;
    if arch::is_leader() {
        let panic = rest.now.err().filter(|failure| failure.kind() == Failure::PANIC);
        let site = panic.and_then(|failure| control.site_of(failure));
        post(&state, 0, Kind::REST, rest.details(), site.unwrap_or(Payload::NONE));
    }
    state.update(|state| {
        edit(control, |rounds| rounds.skip_to(rest.now.unwrap_or(0), memory.shape().rows));
        control.orders().set(RoundOrders { rested: rest.order, ..control.orders().get() });
        (state.postings, state.is_routine) = (1, 0);
        state.status.staged += 1;
    });
}
