//! How much room one mailbox has, for the host's senders and for the services.
//!
//! Senders may have `capacity` messages in the mailbox. Timers and topics may have half of `capacity`, or `headroom` if
//! that is more. The mailbox holds `capacity + headroom` in all, so neither side shuts the other out.

use std::collections::VecDeque;

use warpring_core::raw::Shape;

use super::queue::WaitQueue;

/// The two counts that every send to a mailbox uses.
#[derive(Clone, Copy, Default)]
pub(super) struct Credit {
    /// How many messages have been sent.
    pub head: u64,
    /// `head` may go this far before the worker's tail must be read again. 0 forces that read.
    pub limit: u64,
}

/// The host's accounts of a mailbox, apart from its `Credit`.
#[derive(Default)]
pub(super) struct MailboxAccount {
    /// The services' messages that were in the mailbox when `room` was last called, as ranges of their numbers.
    services: VecDeque<(u64, u64)>,
    services_total: u64,
    /// How many asks have gone to the worker's doors. The count wraps.
    pub direct_asks: u32,
    pub queue: WaitQueue,
}

impl MailboxAccount {
    /// Notes that the messages from `start` up to `end` are the services'.
    pub fn note_services(&mut self, start: u64, end: u64) {
        self.services_total += end - start;
        match self.services.back_mut() {
            Some((_, last)) if *last == start => *last = end,
            _ if start != end => self.services.push_back((start, end)),
            _ => {}
        }
    }

    /// The room for senders and for the services, when the worker has taken `tail` of `head` messages.
    pub fn room(&mut self, head: u64, tail: u64, shape: &Shape) -> [u64; 2] {
        while let Some((start, end)) = self.services.front_mut().filter(|(start, _)| *start < tail)
        {
            let taken = tail.min(*end) - *start;
            (*start, self.services_total) = (*start + taken, self.services_total - taken);
            if start == end {
                self.services.pop_front();
            }
        }
        let (capacity, headroom, queued) =
            (u64::from(shape.capacity), u64::from(shape.headroom), head - tail);
        let in_all = (capacity + headroom).saturating_sub(queued);
        let for_senders = (capacity + self.services_total).saturating_sub(queued);
        let for_services = (capacity / 2).max(headroom).saturating_sub(self.services_total);
        [for_senders.min(in_all), for_services.min(in_all)]
    }
}
