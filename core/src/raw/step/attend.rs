//! What makes a step more than routine: commands and requests from the host, the end of a kernel, overflow pages, the
//! expiry of idle actors, and *closed* sources, from which handlers may take no messages for now.

use super::{Executor, Queue, expiry, pressure};
use crate::raw::arch::{self, acquire, fence};
use crate::raw::mem::StateView;
use crate::raw::rounds::worker::has_reported_all;
use crate::raw::{Command, Condition, Mode, Platform, Source, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Attention {
    /// The step is routine.
    None,
    /// The host may be reading the worker's memory, so the step must write nothing.
    Frozen,
    /// There is nothing new to publish.
    Unchanged,
    /// There is nothing new to publish, but work is held up, such as messages in a source that is closed for a while.
    Waiting,
    Changed,
}

/// Does a step's work that is not routine. Its parts do not call each other, because on the GPU the deepest call chain
/// decides how many registers the whole grid takes.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
#[cfg_attr(not(target_arch = "nvptx64"), cold, inline(never))]
pub(super) fn attend(mut state: StateView<'_>, platform: &impl Executor) -> Attention {
    // An unfinished batch is finished first, under the command that it began with.
    if state.unfinished != 0 {
        return Attention::Waiting;
    }
    let (worker, old) = (state.worker, state.command);
    // Pairs with the host's store: it is done with the request, and with what it wrote in a freeze.
    let mut command = Command(arch::from_leader(|| acquire!(worker.command(), "take-command")));
    if command.freezes() || command.keeps_undo_log() {
        command = command.with_request_of(old);
        if command.freezes() && command == state.status.obeyed {
            return Attention::Frozen;
        }
    }
    if command.has_request_after(old) {
        state.out_of_line(|state| serve_request(state, platform));
    }
    let obeyed = state.out_of_line(|state| obey(state, command));
    state.out_of_line(|state| tend_pages(state, platform));
    let sweeps =
        state.worker.map.expires() && state.command.mode() == Mode::Run && state.is_sealed == 0;
    let swept = if sweeps { expiry::sweep(&mut state, platform) } else { Attention::Unchanged };
    obeyed.max(swept).max(state.out_of_line(|state| open(state, platform)))
}

/// Spawns or stops the actor that a new command asks for.
#[cold]
#[inline(never)]
fn serve_request(mut state: StateView<'_>, platform: &impl Platform) {
    let worker = state.worker;
    state.update(|_| {
        // SAFETY: this runs on the leader, which acquired the command in `attend`, while the other lanes wait.
        unsafe { worker.serve_request() };
        if worker.shard().awaits_layers() {
            platform.grow();
        }
    });
}

#[cold]
#[inline(never)]
fn obey(mut state: StateView<'_>, command: Command) -> Attention {
    let (shard, old, arrived) = (state.worker.shard(), state.command, state.status.arrived);
    state.update(|state| {
        if core::mem::replace(&mut state.command, command) != command {
            // Sources that lack a slot try again, since the host gives a new command when it has found memory, or has
            // given up.
            state.retries = 1;
            if let Some(used) = shard.slots_left().load().checked_sub(1) {
                // The host has taken layers away, so the key table is built anew.
                (state.keys_used, state.key_mask, state.sweep_left) = (used as u32, 0, 0);
                shard.slots_left().store(0);
            }
        }
        if state.is_sealed == 0 {
            state.is_sealed = command.seals().into();
            let queue = if command.seals() { shard.seal() } else { shard.look() };
            state.status.note_arrivals(queue.ticket());
        }
        let is_running = u32::from(command.mode() != Mode::Hold && !command.is_stuck());
        if core::mem::replace(&mut state.is_running, is_running) != is_running {
            shard.is_running().store(is_running.into());
        }
    });
    let has_changed = command != old || state.status.arrived != arrived;
    if has_changed { Attention::Changed } else { Attention::Unchanged }
}

#[cold]
#[inline(never)]
fn tend_pages(mut state: StateView<'_>, platform: &impl Platform) {
    if state.page != 0 || arch::any(state.worker.shard().has_pages()) {
        state.turn_pages(platform);
    }
    if state.has_spill != 0 {
        state.free_spill(platform);
    }
}

/// Decides which sources handlers may take messages from, and whether the next step is routine.
#[cold]
#[inline(never)]
fn open(mut state: StateView<'_>, platform: &impl Platform) -> Attention {
    let command = state.command;
    pressure::end_starvation(&mut state);
    let slowed = pressure::closed_sources(&mut state, platform);
    let is_restoring = state.status.mailbox_tail < state.restored;
    let open = match command.mode() {
        _ if state.postings != 0 => Source::NONE,
        Mode::Hold => Source::NONE,
        // The inbox stays closed, because the mailbox's restored messages are older than any in the inbox.
        Mode::Run if is_restoring && state.wanted_pages != 0 => Source::NONE,
        Mode::Run if is_restoring => Source::MAILBOX.without(state.paused.with(state.slotless)),
        Mode::Run => Source::BOTH.without(slowed.with(state.slotless).with(state.flooding)),
        Mode::Discard => Source::BOTH,
    };
    let is_routine = open == Source::BOTH
        && state.congestion == 0
        && state.page == 0
        && state.is_sealed == 0
        && state.sweep_left == 0;
    let has_news = acknowledgements(&state) != (state.status.condition, state.status.obeyed);
    state.update(|state| {
        state.open = open;
        state.is_routine = (is_routine && !has_news && command.mode() == Mode::Run).into();
    });

    if has_news {
        Attention::Changed
    } else if command.mode() == Mode::Run && filled_sources(&state).without(open) != Source::NONE {
        Attention::Waiting
    } else {
        Attention::Unchanged
    }
}

impl Status {
    /// Advances the 64-bit `arrived` to match `tickets`, the inbox's count, which wraps at 32 bits.
    #[inline(always)]
    pub(super) fn note_arrivals(&mut self, tickets: u32) {
        self.arrived += u64::from(tickets.wrapping_sub(self.arrived as u32));
    }
}

fn filled_sources(state: &StateView<'_>) -> Source {
    let filled = |source| {
        if Queue::of(state, source).peek(state, 0).is_some() { source } else { Source::NONE }
    };
    Source(arch::shuffle(filled(Source::MAILBOX).with(filled(Source::INBOX)).0, 0))
}

/// The sources that are open and have their next message, after `attend`.
#[cold]
#[inline(never)]
pub(super) fn open_sources(state: StateView<'_>) -> Source {
    let open = if state.unfinished != 0 { state.source } else { state.open };
    filled_sources(&state).and(open)
}

/// The values that the status's `condition` and `obeyed` should have now.
fn acknowledgements(state: &StateView<'_>) -> (Condition, Command) {
    let status = &state.status;
    let is_drained = state.is_sealed != 0
        && status.inbox_tail == status.arrived
        && state.worker.round_control().is_none_or(has_reported_all);
    let has_no_pages = state.has_spill == 0 && !arch::any(state.worker.shard().has_pages());
    // A checkpoint saves only the outbox's messages that wait for room, so a freeze waits for the rest to leave.
    let must_leave = |first| {
        let outgoing = state.worker.outgoing(first, state.postings);
        arch::any(outgoing.needs_page() || outgoing.kind().is_report())
    };
    let obeys = !(state.command.freezes()
        && (0..state.postings).step_by(arch::LANES as usize).any(must_leave));
    let (starved, paused) = match (state.slotless.with(state.flooding), state.paused) {
        // While frozen, keep showing the old starved and paused sources, so that the host does not think that their
        // wait is over.
        _ if state.command.freezes() => (status.condition.starved(), status.condition.paused()),
        (starved, paused)
            if starved.with(paused) != Source::NONE && state.command.mode() == Mode::Run =>
        {
            let filled = filled_sources(state);
            (starved.and(filled), paused.and(filled))
        }
        _ => (Source::NONE, Source::NONE),
    };
    let condition = Condition::new(is_drained && has_no_pages, starved, paused);
    (condition, if obeys { state.command } else { status.obeyed })
}

/// Tells the host that its command has taken effect, and whether the worker is drained, starved or paused. A host that
/// sees these two words also sees the rest of the status, which was written first. Returns whether either word has
/// changed.
#[cold]
#[inline(never)]
pub(super) fn acknowledge(mut state: StateView<'_>) -> bool {
    let (condition, obeyed) = acknowledgements(&state);
    let is_new = (condition, obeyed) != (state.status.condition, state.status.obeyed);
    if is_new {
        state.update(|state| (state.status.condition, state.status.obeyed) = (condition, obeyed));
        fence!("acknowledge");
        state.show(Status::ACKNOWLEDGEMENTS);
    }
    is_new
}
