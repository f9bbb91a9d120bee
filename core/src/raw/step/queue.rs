//! One of a worker's two sources of messages, as it stands at the start of a step.

use super::Batch;
use crate::raw::mem::{Message, Ring, StateView};
use crate::raw::{Source, arch};

#[derive(Clone, Copy, Debug)]
pub(super) struct Queue<'a> {
    ring: Ring<'a>,
    /// The number of its next message.
    pub tail: u32,
    is_inbox: bool,
}

impl<'a> Queue<'a> {
    #[inline(always)]
    pub fn of(state: &StateView<'a>, source: Source) -> Self {
        let (worker, is_inbox) = (state.worker, source == Source::INBOX);
        match is_inbox {
            true => Self {
                ring: worker.shard().inbox(),
                tail: state.status.inbox_tail as u32,
                is_inbox,
            },
            false => {
                Self { ring: worker.mailbox(), tail: state.status.mailbox_tail as u32, is_inbox }
            }
        }
    }

    /// The message that is `ahead` places after the queue's next one, if it has arrived.
    #[inline(always)]
    pub fn peek(self, state: &StateView<'a>, ahead: u32) -> Message<'a> {
        // A slot that is a whole ring ahead of the tail may still have its flag from two laps before, which would look
        // new.
        if !self.ring.has_slot_for(ahead) {
            return Message::NONE;
        }
        let number = self.tail.wrapping_add(ahead);
        let message = self.ring.peek(number).unwrap_or(Message::NONE);
        if !message.is_some()
            && self.is_inbox
            && let Some(page) = state.page()
            && ahead < state.worker.shard().rest_of_segment(self.tail)
        {
            return page.peek(number).unwrap_or(Message::NONE);
        }
        message
    }

    /// The messages after the first `taken` that have come, up to one for each lane. It may be empty.
    #[inline(always)]
    pub fn batch(self, state: &StateView<'a>, taken: u32) -> Batch<'a> {
        let message = self.peek(state, taken + arch::lane());
        Batch { length: arch::ballot(message.is_some()).trailing_ones(), message }
    }
}
