//! How a thread draws all its tickets for one inbox with one atomic, as a warp's lanes do together.

use super::outbox::Outgoing;
use super::{InboxWord, Ring, Worker};
use crate::raw::Platform;

/// The size of the hash table of inboxes, which has no probing. If two inboxes' keys collide, the second inbox's
/// tickets are drawn one at a time.
const PLACES: usize = 16;

#[derive(Debug, Default)]
pub(crate) struct TicketCounts<'a> {
    inboxes: [InboxCount<'a>; PLACES],
    /// A bit for each place that is in use.
    used: u32,
    /// Whether some message needs the general path: it was not counted, or its inbox is missing, sealed or overflowing.
    has_exception: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct InboxCount<'a> {
    /// The inbox's key, or 0.
    inbox: u64,
    count: u32,
    /// The inbox's queue word as the next message would have seen it, had it drawn its own ticket.
    next: u64,
    /// The ring and the size of its largest message, if all the tickets have their slots there.
    ring: Option<(Ring<'a>, u32)>,
}

impl<'a> TicketCounts<'a> {
    #[inline(always)]
    fn place(inbox: u64) -> usize {
        ((inbox >> 32) as u32).wrapping_mul(7).wrapping_add(inbox as u32) as usize % PLACES
    }

    /// Counts, for each inbox, the messages that can draw their tickets among the outbox's first `end` postings.
    #[inline(never)]
    pub fn count(&mut self, worker: Worker<'_>, end: u32) {
        for position in 0..end {
            let message = worker.outgoing(position, end);
            if !message.kind().is_ready() {
                continue;
            }
            let inbox = message.inbox_key();
            match self.inboxes.get_mut(Self::place(inbox)) {
                Some(counted) if counted.inbox == inbox => counted.count += 1,
                Some(counted) if counted.inbox == 0 => {
                    (counted.inbox, counted.count) = (inbox, 1);
                    self.used |= 1 << Self::place(inbox);
                }
                _ => self.has_exception = true,
            }
        }
    }

    /// Counts the outbox's first `end` entries, which have no postings, if all are messages for one inbox and can draw
    /// their tickets. Returns whether that is so.
    #[inline(never)]
    pub fn count_run(&mut self, worker: Worker<'_>, end: u32) -> bool {
        let inbox = worker.unlisted(end).next().map_or(0, |first| first.inbox_key());
        let is_run = worker
            .unlisted(end)
            .all(|message| message.kind().is_ready() && message.inbox_key() == inbox);
        if let Some(counted) = self.inboxes.get_mut(Self::place(inbox)).filter(|_| is_run) {
            (counted.inbox, counted.count, self.used) = (inbox, end, 1 << Self::place(inbox));
        }
        is_run
    }

    /// Draws the tickets of all counted messages. Like [`Outgoing::draw`], it returns the key of an overflowing inbox,
    /// or 0.
    #[inline(always)]
    pub fn draw(&mut self, worker: Worker<'a>, platform: &impl Platform) -> u64 {
        let (mut used, mut congestion) = (self.used, 0);
        while let Some(counted) = self.inboxes.get_mut(used.trailing_zeros() as usize) {
            used &= used - 1;
            if let Some(inbox) = worker.find_shard(counted.inbox) {
                let first;
                (first, congestion) = inbox.draw_and_wake(counted.count, platform, congestion);
                let last = first.after(counted.count - 1);
                let is_plain =
                    !first.is_sealed() && inbox.is_in_ring(last) && !inbox.is_congested(last);
                (counted.next, counted.ring) =
                    (first.0, is_plain.then(|| (inbox.inbox(), inbox.route.message_size)));
            }
            self.has_exception |= counted.ring.is_none();
        }
        congestion
    }

    /// Whether each message can get its slot from [`assign`](Self::assign), so that no separate pass has to draw tickets.
    #[inline(always)]
    pub fn is_complete(&self) -> bool {
        self.used != 0 && !self.has_exception
    }

    /// The next of the tickets that were drawn for this inbox, if any were.
    #[inline(always)]
    pub fn take(&mut self, inbox: u64) -> Option<InboxWord> {
        let counted =
            self.inboxes.get_mut(Self::place(inbox)).filter(|counted| counted.inbox == inbox)?;
        let next = InboxWord(counted.next);
        counted.next = next.after(1).0;
        Some(next)
    }

    /// Gives `each` the messages that `count_run` counted, with their slots. `is_complete` must be true.
    #[inline(always)]
    pub fn assign_run(&self, worker: Worker<'a>, each: impl Fn(&Outgoing<'a>)) {
        if let Some(&InboxCount { ring: Some((ring, room)), next, count, .. }) =
            self.inboxes.get(self.used.trailing_zeros() as usize)
        {
            for (rank, mut message) in worker.unlisted(count).enumerate() {
                message.assign(ring, room, InboxWord(next).ticket().wrapping_add(rank as u32));
                each(&message);
            }
        }
    }

    /// Gives a counted message its slot. `is_complete` must be true.
    #[inline(always)]
    pub fn assign<'o>(&mut self, mut message: Outgoing<'o>) -> Outgoing<'o> {
        if message.kind().is_ready()
            && let Some(InboxCount { ring: Some((ring, room)), next, .. }) =
                self.inboxes.get_mut(Self::place(message.inbox_key()))
        {
            message.assign(*ring, *room, InboxWord(*next).ticket());
            *next = InboxWord(*next).after(1).0;
        }
        message
    }
}
