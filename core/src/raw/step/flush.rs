//! The end of a step: it empties the outbox, frees the inbox's slots that it has read, and publishes the status.
//!
//! That takes two fences, however many messages there are. Every ticket is drawn before any slot is
//! filled, so whatever a message causes comes after its handler's other messages.
//!
//! A message that waits for room in a kernel that this one *feeds* (a later one in a pipeline) stays in the outbox,
//! with all such messages after it. So does a report that finds its ring full, with all later reports. A message that
//! waits for an overflow page stays too.

use super::{Executor, Method, Stepper, pressure};
use crate::raw::arch::{self, LANES, fence};
use crate::raw::mem::{InboxWord, NoRoom, Outgoing, ReportRing, StateView};
use crate::raw::{Entry, Kind, Mode, Outcome, Platform, Source, Status, Worker};

/// About how many waiting messages a step looks at, when a handler has sent very many. The rest are *deferred* to later
/// steps.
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
    /// The queue word of the worker's own inbox, from when the step freed the slots that it had read. Only the leader
    /// has it, and only if the step read the inbox.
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

    /// Gives back the slots of the inbox that the step has read. If there were any, the leader gets the inbox's queue
    /// word. A step calls this between drawing its tickets and filling their slots.
    #[inline(always)]
    pub(super) fn free_slots(&self, Reads(read): Reads) -> InboxWord {
        // This fence does two jobs. It orders the step's reads of its inbox before those slots are freed. It also orders
        // the drawing of tickets, which showed that the receivers' slots are free, before those slots are written.
        arch::sync();
        fence!("free-and-take-slots");
        arch::sync();
        let shard = self.state.worker.shard();
        // SAFETY: the step read this many before the fence, and only the leader gives them back, once.
        if read != 0 && arch::is_leader() { unsafe { shard.give_back(read) } } else { InboxWord(0) }
    }

    /// Draws a ticket for each message among the first `end` postings that does not wait for room. `drawn` is as for
    /// [`Outgoing::draw`]. Returns the key of an overflowing inbox, or 0.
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
            self.state
                .out_of_line(|state| pressure::note_congestion(state, platform, inbox_key, taken));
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

    /// Sends the host its reports. A lane passes `has_others` if one of its postings is still unsent: a report, or a
    /// message that waits for room or an overflow page. If no lane does, there is nothing to do. Sets `worked` if a
    /// report went. Returns how many postings the outbox keeps.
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

/// Finds overflow pages for one group of postings. Each lane that finds no page takes one from the pool and clears it,
/// though only one can be linked. To spare that work, the lanes with each inbox's first and last ticket go ahead of the
/// others.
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

/// Releases the messages that wait for room in a later kernel of a pipeline, in their order, while there is room.
///
/// Other senders can keep an inbox over its size for ever. So if the inbox is not bounded, a message also goes once its
/// *turn* has come: the receiver has read all that was there when the message began to wait. Each sender then adds at
/// most one outbox of messages each time that the inbox is read through, so memory stays bounded.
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

/// A waiting message's turn: it waits at most until the receiver has read up to this ticket. 0 if it has not begun to
/// wait. The turn is the upper half of `details[0]`, above the receiver's index.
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

/// Moves about `FRONT` of the waiting postings that `report` deferred to the front of the outbox, if no others are
/// `left`. Returns the new count of postings.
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
