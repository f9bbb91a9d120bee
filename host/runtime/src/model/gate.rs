//! Keeps the host's new messages out of a kernel that is short of memory.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use std::sync::{Arc, OnceLock};

use event_listener::Event;
use warpring_core::raw::Flag;

/// Calls for a *review*, in which the engine looks for memory, and opens or closes each kernel's gate.
#[derive(Default)]
pub(crate) struct Alarm {
    /// Starts the task that reviews.
    start: OnceLock<Box<dyn Fn() + Send + Sync>>,
    is_raised: AtomicBool,
    has_task: AtomicBool,
    reviews: AtomicU64,
    reviewed: Event,
}

impl Alarm {
    pub fn connect(&self, start: impl Fn() + Send + Sync + 'static) {
        self.start.get_or_init(|| Box::new(start));
    }

    pub fn raise(&self) {
        self.is_raised.store(true, SeqCst);
        if !self.has_task.swap(true, SeqCst) {
            self.start.get().inspect(|start| start());
        }
    }

    pub fn begin_review(&self) {
        self.is_raised.store(false, SeqCst);
    }

    /// Returns whether the task is to make another review.
    pub fn end_review(&self, is_calm: bool) -> bool {
        self.reviews.fetch_add(1, SeqCst);
        self.reviewed.notify(usize::MAX);
        if !is_calm {
            return true;
        }
        self.has_task.store(false, SeqCst);
        self.is_raised.load(SeqCst) && !self.has_task.swap(true, SeqCst)
    }

    /// How many reviews must have finished for one of them to be sure to have begun after this call.
    pub fn fresh_review(&self) -> u64 {
        self.reviews.load(SeqCst) + 2
    }

    pub fn has_reached(&self, review: u64) -> bool {
        self.reviews.load(SeqCst) >= review
    }

    /// Waits for a review that begins after this call, so that a caller who has just freed memory is not
    /// refused for the old shortage.
    pub async fn review(&self) {
        let review = self.fresh_review();
        while let reviewed = self.reviewed.listen()
            && !self.has_reached(review)
        {
            self.raise();
            reviewed.await;
        }
    }
}

/// Why one kernel takes no more messages for now.
#[derive(Default)]
pub(crate) struct Gate {
    pub alarm: Arc<Alarm>,
    reasons: AtomicU8,
}

impl Gate {
    /// The kernel has needed more slots for keys than the budget allows. Asks are still accepted, since an
    /// ask for a new key can be answered with an error.
    pub const FULL: u8 = 1;
    /// The kernel's inboxes, or its mailboxes, wait for memory that nothing is freeing.
    pub const INBOX_STUCK: u8 = 2;
    pub const MAILBOX_STUCK: u8 = 4;
    pub const STUCK: u8 = Self::INBOX_STUCK | Self::MAILBOX_STUCK;
    pub const ANY: u8 = Self::FULL | Self::STUCK;

    pub fn new(alarm: Arc<Alarm>) -> Self {
        Self { alarm, reasons: AtomicU8::new(0) }
    }

    #[inline]
    pub fn has(&self, reasons: u8) -> bool {
        self.reasons.load(Relaxed) & reasons != 0
    }

    /// The reasons that keep out a message with this tag. Tags from `Flag::READ` up include `stop`, which
    /// may be what frees memory. So those enter unless the mailboxes themselves are stuck.
    #[inline]
    pub fn reasons_against(tag: u16, is_ask: bool) -> u8 {
        match u32::from(tag) {
            Flag::READ.. => Self::MAILBOX_STUCK,
            _ if is_ask => Self::STUCK,
            _ => Self::ANY,
        }
    }

    pub fn set(&self, reason: u8, holds: bool) {
        match holds {
            true => self.reasons.fetch_or(reason, SeqCst),
            false => self.reasons.fetch_and(!reason, SeqCst),
        };
    }
}
