//! Finds the actors of a keyed kernel that have been idle too long, and sends each its last message.
//!
//! The host gives the workers a new command at intervals, which starts a *sweep* over their slots. A
//! sweep takes many steps, and pauses after each one that expires an actor, so that handlers can run.
//!
//! Last messages go into the worker's own inbox. But the inbox may be held up for lack of an actor's slot, which those
//! messages would free. Then they go to the host, which puts them into the mailbox.

use super::attend::Attention;
use super::{Executor, Method, Queue};
use crate::raw::arch::{self, LANES};
use crate::raw::mem::StateView;
use crate::raw::{Entry, Flag, Kind, Platform, RawAddr, ReplyTicket, Source, Stamp, Worker};

/// Whether an actor whose last message by key came at `last_used` has been idle for as long as its kernel allows.
#[inline]
pub(super) fn is_idle(worker: Worker<'_>, last_used: Stamp, now: Stamp) -> bool {
    let idle = now.micros().saturating_sub(last_used.micros());
    worker.expiry().is_some_and(|(expiry, _)| idle >= expiry.idle_micros)
}

/// Starts a sweep if one is due, and advances a sweep that is under way. No handler is running.
#[inline(always)]
pub(super) fn sweep<P: Executor>(state: &mut StateView<'_>, platform: &P) -> Attention {
    let (room, now) = match state.out_of_line(|state| begin_step(state, platform)) {
        Ok(step) => step,
        Err(attention) => return attention,
    };
    for _ in 0..P::Method::SWEEP_LENGTH {
        if state.sweep_left == 0 || state.postings == room {
            break;
        }
        state.out_of_line(|state| visit_slots(state, room, now));
    }
    Attention::Changed
}

/// Decides whether the sweep advances in this step. If so, returns how many last messages it may send, and the time by
/// which to judge idleness. If not, the error is the result for `sweep`.
#[cold]
#[inline(never)]
fn begin_step(
    mut state: StateView<'_>,
    platform: &impl Platform,
) -> Result<(u32, Stamp), Attention> {
    let (worker, now) = (state.worker, Stamp(arch::broadcast(platform.wall().0, 0)));
    let Some((expiry, _)) = worker.expiry() else {
        return Err(Attention::Unchanged);
    };
    if state.sweep_left == 0
        && now.micros().abs_diff(state.last_sweep.micros()) >= expiry.idle_micros / 8
    {
        state.update(|state| (state.sweep_left, state.last_sweep) = (state.keys_used, now));
    }
    let shard = worker.shard();
    let most = worker.map.entry_count - 1;
    let room =
        if state.slotless.has(Source::INBOX) { Ok(most) } else { shard.room(shard.look(), most) };
    let room = arch::shuffle(room.unwrap_or(0), 0);
    if state.sweep_left == 0 {
        return Err(Attention::Unchanged);
    } else if state.postings != 0 || room == 0 {
        return Err(Attention::Waiting);
    } else if state.has_swept != 0 {
        state.update(|state| state.has_swept = 0);
        return Err(Attention::Changed);
    }
    // The host's unread messages may be for any key, so idleness is judged as of the oldest one's timestamp.
    let unread = Queue::of(&state, Source::MAILBOX).peek(&state, 0);
    let read_until = if unread.is_some() { now.min(unread.frame().stamp) } else { now };
    Ok((room, Stamp(arch::broadcast(read_until.0, 0))))
}

/// Looks at one slot for each lane, and puts a last message into the outbox for each idle actor.
#[cfg_attr(target_arch = "nvptx64", inline(never))]
#[cfg_attr(not(target_arch = "nvptx64"), inline(always))]
fn visit_slots(mut state: StateView<'_>, room: u32, now: Stamp) {
    let (worker, count) = (state.worker, state.sweep_left.min(room - state.postings).min(LANES));
    let position = state.sweep_left - count + arch::lane();
    let kind = match worker.map.route.is_bounded {
        _ if state.slotless.has(Source::INBOX) => Kind::EXPIRY,
        0 => Kind::SEND,
        _ => Kind::HELD,
    };
    let expires = arch::lane() < count && is_to_expire(worker, position, now, kind);
    let lanes = arch::ballot(expires);
    if let Some((expiry, message)) = worker.expiry().filter(|_| expires) {
        let (shard, number) = (worker.shard(), state.postings + arch::rank(lanes));
        let (place, payload) = worker.entry(number);
        let to = RawAddr::new(shard.route.kernel, position, worker.generation(position));
        place.set(Entry {
            length: expiry.length,
            worker: shard.number,
            details: [shard.index(position).into(), 0],
            ..Entry::new(kind, to, now, Flag::new(expiry.tag, ReplyTicket::NONE).expiry())
        });
        payload.copy_from(message, expiry.length);
        worker.list(number, number);
    }
    state.update(|state| {
        state.sweep_left -= count;
        state.postings += lanes.count_ones();
        state.status.staged += u64::from(lanes.count_ones());
        state.has_swept |= u32::from(lanes != 0);
    });
}

/// Whether the actor at this position is idle, and there is room for a last message of this kind. For `HELD`, it also
/// holds that room in the inbox.
#[inline(always)]
fn is_to_expire(worker: Worker<'_>, position: u32, now: Stamp, kind: Kind) -> bool {
    let is_alive = worker.generation(position) & 1 == 0 && !worker.shard().have_all_stopped();
    is_alive
        && worker.last_used(position).is_some_and(|last_used| is_idle(worker, last_used.get(), now))
        && (kind != Kind::HELD || worker.shard().hold(1).is_ok())
}
