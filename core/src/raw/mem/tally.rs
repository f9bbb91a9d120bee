//! How a lone lane draws all its tickets for one inbox with one atomic, as a warp's lanes do together.

use super::outbox::Outgoing;
use super::{Draw, Ring, Worker};
use crate::raw::Platform;
use crate::raw::arch::LANES;

/// How many inboxes it can count for. Each has one place, by its key. If two want the same, the
/// second's tickets are drawn one at a time.
const PLACES: usize = if LANES == 1 { 16 } else { 0 };

#[derive(Debug, Default)]
pub(crate) struct Tally<'a> {
    bundles: [Bundle<'a>; PLACES],
    /// A bit for each place that is in use.
    used: u32,
    /// Whether some message needs more than its bundle's next slot.
    has_exception: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Bundle<'a> {
    /// The inbox's key, or 0.
    inbox: u64,
    count: u32,
    /// What the next message would have read, had it drawn its own ticket.
    next: u64,
    /// If all its tickets are in the ring: that, and how long a message it takes.
    ring: Option<(Ring<'a>, u32)>,
}

impl<'a> Tally<'a> {
    #[inline(always)]
    fn place(inbox: u64) -> usize {
        ((inbox >> 32) as u32).wrapping_mul(7).wrapping_add(inbox as u32) as usize % 16
    }

    /// The first pass: counts a message.
    #[inline(always)]
    pub fn count(&mut self, message: &Outgoing<'_>) {
        if !message.kind().is_ready() {
            return;
        }
        let inbox = message.inbox_key();
        match self.bundles.get_mut(Self::place(inbox)) {
            Some(bundle) if bundle.inbox == inbox => bundle.count += 1,
            Some(bundle) if bundle.inbox == 0 => {
                (bundle.inbox, bundle.count) = (inbox, 1);
                self.used |= 1 << Self::place(inbox);
            }
            _ => self.has_exception = true,
        }
    }

    /// Draws the tickets of all that was counted. Returns what [`Outgoing::draw`] does.
    #[inline(always)]
    pub fn draw(&mut self, worker: Worker<'a>, platform: &impl Platform) -> u64 {
        let (mut used, mut congestion) = (self.used, 0);
        while let Some(bundle) = self.bundles.get_mut(used.trailing_zeros() as usize) {
            used &= used - 1;
            if let Some(inbox) = worker.find_shard(bundle.inbox) {
                let first;
                (first, congestion) = inbox.draw_and_wake(bundle.count, platform, congestion);
                let last = first.after(bundle.count - 1);
                let is_plain =
                    !first.is_sealed() && inbox.is_in_ring(last) && !inbox.is_congested(last);
                (bundle.next, bundle.ring) =
                    (first.0, is_plain.then(|| (inbox.inbox(), inbox.route.message_size)));
            }
            self.has_exception |= bundle.ring.is_none();
        }
        congestion
    }

    /// Whether each message can get its slot from [`assign`](Self::assign), with no pass of its own.
    #[inline(always)]
    pub fn is_complete(&self) -> bool {
        self.used != 0 && !self.has_exception
    }

    /// The next of the tickets that were drawn for this inbox, if any were.
    #[inline(always)]
    pub(super) fn take(&mut self, inbox: u64) -> Option<Draw> {
        let bundle =
            self.bundles.get_mut(Self::place(inbox)).filter(|bundle| bundle.inbox == inbox)?;
        let next = Draw(bundle.next);
        bundle.next = next.after(1).0;
        Some(next)
    }

    /// Gives a message that was counted its slot. The tally is complete.
    #[inline(always)]
    pub fn assign(&mut self, message: &mut Outgoing<'_>) {
        if message.kind().is_ready()
            && let inbox = message.inbox_key()
            && let Some(&Bundle { ring: Some((ring, room)), .. }) =
                self.bundles.get(Self::place(inbox))
            && let Some(draw) = self.take(inbox)
        {
            message.assign(ring, room, draw.ticket());
        }
    }
}
