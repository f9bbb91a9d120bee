//! The end of a step: it empties the outbox, frees the slots that it has read, and publishes.
//!
//! That takes two fences, however many messages there are. Every ticket is drawn before any slot is
//! filled, so whatever a message causes comes after its handler's other messages.
//!
//! A message that waits for room in a kernel that this one feeds, and a report that finds the ring
//! full, stay in the outbox with all that follow of their kind. So does one that waits for a page.

use super::{Executor, Method, Stepper, pressure};
use crate::raw::arch::{self, LANES, fence};
use crate::raw::mem::{InboxWord, NoRoom, Outgoing, ReportRing, StateView};
use crate::raw::{Entry, Kind, Mode, Outcome, Platform, Source, Status, Worker};

/// About how many waiting messages a step looks at, when a handler has sent very many.
const FRONT: u32 = 256;

/// Cuts `end` postings into groups of one for each lane, and gives the position of each group's first.
#[inline(always)]
pub(super) fn groups(end: u32) -> impl Iterator<Item = u32> {
    let next = move |first: &u32| Some(first + LANES).filter(|&next| next < end);
    core::iter::successors(Some(0), next)
}

/// What became of the outbox in one step.
#[derive(Debug)]
pub struct Sent {
    /// The inbox's word when its slots were freed. Only the leader has it, and only if the step read the inbox.
    pub(super) inbox: InboxWord,
    /// How many messages went, and how many postings the outbox is left with.
    pub(super) delivered: u32,
    pub(super) left: u32,
}

/// How many messages a step has taken from the inbox. `free_slots` consumes it, so no slot is freed twice.
#[derive(Debug)]
pub struct Reads(u32);

impl<'a, P: Executor> Stepper<'a, P> {
    /// Flushes the outbox and shows the status. Returns whether the step made progress, here or earlier (`worked`).
    #[cfg_attr(target_arch = "nvptx64", inline)]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(always))]
    pub(super) fn publish(&mut self, mut worked: bool) -> bool {
        let (worker, end) = (self.state.worker, self.state.postings);
        let reads = Reads(if self.source == Source::INBOX { self.taken } else { 0 });
        let has_read = reads.0 != 0;
        if has_read && self.state.page != 0 {
            // SAFETY: the step has read these tickets, and only gives them back in `free_slots`, below.
            unsafe { worker.shard().skip(self.first, self.taken) };
        }
        self.state.show(Status::STARTS);
        let Sent { inbox, delivered, left } = if end == 0 {
            Sent { inbox: self.free_slots(reads), delivered: 0, left: 0 }
        } else {
            if worker.map.feeds_any() {
                self.state.out_of_line(|state| admit_waiting(state));
            }
            let mut sent = P::Method::send(self, end, reads, &mut worked);
            if self.state.deferred[1] != 0 {
                sent.left = self.state.out_of_line(|state| take_deferred(state, sent.left));
            }
            worked |= sent.delivered != 0;
            sent
        };
        if worked {
            self.state.update(|state| {
                if has_read && state.is_sealed == 0 {
                    state.status.note_arrivals(inbox.ticket());
                }
                state.status.delivered += u64::from(delivered);
                state.status.beat = (state.status.beat | 1) + 1;
                state.postings = left;
            });
            self.state.show(Status::ENDS);
        }
        worked
    }

    /// Gives back the slots of the inbox that the step has read. If there were any, the leader gets the inbox's word.
    /// A step calls this between drawing its tickets and filling their slots.
    #[inline(always)]
    pub(super) fn free_slots(&self, Reads(read): Reads) -> InboxWord {
        // This fence orders the step's reads before their slots are freed, and the draws, which showed
        // that the new slots are free, before those are written.
        arch::sync();
        fence!("free-and-take-slots");
        arch::sync();
        let shard = self.state.worker.shard();
        // SAFETY: the step read this many before the fence, and only the leader gives them back, once.
        if read != 0 && arch::is_leader() { unsafe { shard.give_back(read) } } else { InboxWord(0) }
    }

    /// Draws a ticket for each of the first `end` postings that is ready. `drawn` is as for [`Outgoing::draw`], and so
    /// is the result.
    #[inline(always)]
    pub(super) fn draw_each(
        &self,
        end: u32,
        mut drawn: impl FnMut(u64) -> Option<InboxWord>,
    ) -> u64 {
        let mut congestion = 0;
        for first in groups(end) {
            let mut message = self.state.worker.outgoing(first, end);
            congestion = congestion.max(message.draw(&mut drawn, self.platform));
            message.save();
            // This barrier keeps tickets in the order of the postings, when two groups draw from one inbox.
            arch::sync();
        }
        congestion
    }

    /// Slows the host's messages down if any lane's draw has met an inbox that overflows.
    #[inline(always)]
    pub(super) fn note_congestion(&mut self, inbox_key: u64) {
        if arch::any(inbox_key != 0) {
            let (platform, taken) = (self.platform, self.taken);
            self.state.out_of_line(|state| pressure::note_congestion(state, platform, inbox_key));
            self.state.out_of_line(|state| pressure::note_flood(state, taken));
        }
    }

    /// This lane's posting in the group at `first`, after looking for an overflow page if its ticket needs one.
    #[inline(always)]
    pub(super) fn with_page(&self, first: u32, end: u32) -> Outgoing<'a> {
        let worker = self.state.worker;
        let message = worker.outgoing(first, end);
        if !arch::any(message.needs_page()) {
            return message;
        }
        find_page(worker, self.platform, first, end);
        worker.outgoing(first, end)
    }

    /// Sends the host its reports, if any lane `has_others` than messages with a slot. Sets `worked` if a report went.
    /// Returns how many postings the outbox keeps.
    #[inline(always)]
    pub(super) fn send_reports(&mut self, has_others: bool, worked: &mut bool) -> u32 {
        if !arch::any(has_others) {
            return 0;
        }
        let before = self.state.status.report_head;
        let left = self.state.out_of_line(|state| report(state));
        *worked |= self.state.status.report_head != before;
        left
    }
}

/// Each lane that finds no page takes one from the pool and clears it, though only one can be linked.
/// To spare that work, the lanes with each inbox's first and last ticket go ahead of the others.
#[cold]
#[inline(never)]
fn find_page(worker: Worker<'_>, platform: &impl Platform, first: u32, end: u32) {
    let message = worker.outgoing(first, end);
    let lanes = arch::peers(if message.needs_page() { message.inbox_key() } else { 0 });
    if arch::rank(lanes) == 0 || arch::rank(lanes) + 1 == lanes.count_ones() {
        message.find_page(platform);
    }
    arch::sync();
    worker.outgoing(first, end).find_page(platform);
}

/// Lets the messages to the kernels that this one feeds go, in their order, while there is room.
///
/// Other senders can keep an inbox over its size for ever. So if it may overflow, a message also goes
/// once its *turn* has come: the worker has read all that was there when the message began to wait.
/// That adds at most an outbox each time that the inbox is read through, so memory stays bounded.
#[inline(never)]
fn admit_waiting(state: StateView<'_>) {
    let (worker, end) = (state.worker, state.postings);
    if state.command.freezes() {
        return;
    }
    for first in groups(end) {
        let message = worker.outgoing(first, end);
        let is_waiting = message.kind() == Kind::WAITING;
        let key = if is_waiting { message.inbox_key() } else { 0 };
        let (inbox, lanes) = (worker.find_shard(key), arch::peers(key));
        const NEVER: u32 = u32::MAX;
        let granted = match inbox.filter(|_| arch::rank(lanes) == 0).map(|inbox| {
            match inbox.route.is_bounded {
                0 => {
                    let (now, turn) = (inbox.look(), turn_of(message.entry().get()));
                    let has_come = turn != 0 && now.tail().wrapping_sub(turn).cast_signed() >= 0;
                    match inbox.room(now, lanes.count_ones()) {
                        Err(NoRoom::Full) if has_come => Ok(lanes.count_ones()),
                        room => room,
                    }
                }
                _ => inbox.hold(lanes.count_ones()),
            }
        }) {
            Some(Ok(count)) => count,
            Some(Err(NoRoom::Full)) if state.command.mode() != Mode::Discard => 0,
            _ => NEVER,
        };
        let granted = arch::shuffle(granted, lanes.trailing_zeros());
        let goes = is_waiting && arch::rank(lanes) < granted;
        if goes {
            let entry = message.entry().get();
            message.entry().set(match inbox.filter(|_| granted != NEVER) {
                None => entry.undeliverable(),
                Some(inbox) if inbox.route.is_bounded == 0 => Entry { kind: Kind::SEND, ..entry },
                Some(_) => Entry { kind: Kind::HELD, ..entry },
            });
        }
        if arch::any(is_waiting && !goes) {
            if arch::any(is_waiting && !goes && turn_of(message.entry().get()) == 0) {
                note_turns(worker, end);
            }
            return;
        }
    }
}

/// The inbox's ticket up to which a waiting message waits at most, or 0 if it has not begun to wait.
/// It is kept in the first detail, above the receiver's index.
#[inline(always)]
fn turn_of(entry: Entry) -> u32 {
    (entry.details[0] >> 32) as u32
}

/// Gives each waiting message its turn, unless it has one.
#[inline(always)]
fn note_turns(worker: Worker<'_>, end: u32) {
    for message in groups(end).map(|first| worker.outgoing(first, end)) {
        if message.kind() == Kind::WAITING
            && let mut entry = message.entry().get()
            && turn_of(entry) == 0
            && let Some(inbox) = worker.find_shard(message.inbox_key())
        {
            // The lowest bit is set because a turn of 0 means that the message has not begun to wait.
            entry.details[0] |= u64::from(inbox.look().ticket() | 1) << 32;
            message.entry().set(entry);
        }
    }
}

/// Copies the reports that fit into their ring. Returns how many postings the outbox keeps.
#[cold]
#[inline(never)]
fn report(mut state: StateView<'_>) -> u32 {
    let (worker, end, mut ring) = (state.worker, state.postings, ReportRing::open(&state));
    let (mut undeliverable, mut is_paced, mut waits, mut stays) = (0, false, false, false);
    for first in groups(end) {
        let mut outgoing = worker.outgoing(first, end);
        let kind = outgoing.kind();
        let is_undeliverable = kind == Kind::DEAD
            && outgoing.entry().get().verdict().outcome() == Outcome::UNDELIVERABLE;
        let went = outgoing.report(&mut ring);
        undeliverable += arch::count(went && is_undeliverable);
        is_paced |= kind.quota().is_some();
        waits |= kind == Kind::WAITING;
        stays |= kind.is_report() && !went || outgoing.needs_page();
    }
    // Going through very many waiting messages in each step would take quadratic time.
    let defers = end > FRONT + LANES && !arch::any(stays) && arch::any(waits);
    let stays = arch::any(stays || waits);
    state.update(|state| {
        state.status.report_head = ring.head();
        state.status.outcomes[5] += u64::from(undeliverable);
        state.is_routine &= u32::from(!stays);
        if defers {
            state.deferred = [0, end];
        }
    });
    state.show(Status::STARTS);
    if arch::any(is_paced) {
        pressure::check_window(&mut state);
    }
    if stays && !defers { end } else { 0 }
}

/// Moves deferred postings to the front of the outbox, if no others are `left`. Returns the new count of postings.
#[cold]
#[inline(never)]
fn take_deferred(mut state: StateView<'_>, mut left: u32) -> u32 {
    let (worker, [mut first, end]) = (state.worker, state.deferred);
    if left != 0 {
        return left;
    }
    while first < end && left < FRONT {
        arch::sync();
        let message = worker.outgoing(first, end);
        let lanes = arch::ballot(!message.is_gone());
        arch::sync();
        if !message.is_gone() {
            message.move_to(left + arch::rank(lanes));
        }
        (first, left) = (first + LANES, left + lanes.count_ones());
    }
    state.update(|state| {
        (state.postings, state.is_routine) = (left, 0);
        state.deferred = if first < end { [first, end] } else { [0; 2] };
    });
    left
}
