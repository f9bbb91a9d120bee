//! The control block.

use zerocopy::FromZeros;

use crate::data;
use crate::raw::{Outcome, Stamp};

/// What a worker remembers from one step to the next. It lives in the executor's own memory; the
/// cursors that the host reads and writes are on cache lines of their own.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(align(128))]
pub struct ControlBlock {
    /// 1 while the worker runs handlers, else 0.
    pub is_active: u32,
    /// How many messages the mailbox holds.
    pub input_capacity: u32,
    /// How many replies can await collection.
    pub output_capacity: u32,
    /// The slot that `input_tail` falls on.
    pub(crate) input_slot: u32,
    /// How many messages were handled without a fault.
    pub messages_processed: u64,
    /// How many messages had been put into the mailbox when the worker last looked.
    pub input_head: u64,
    /// How many messages have been taken from the mailbox.
    pub input_tail: u64,
    #[doc(hidden)]
    pub clock: Stamp,
    /// The host's latest command that took effect.
    pub(crate) command: u64,
    /// The latest command that the host was told of.
    pub(crate) obeyed: u64,
    pub(crate) dead: [u64; Outcome::DEAD.len()],
    pub(crate) reserved: [u64; 3],
}

assert_layout!(
    ControlBlock: 128, align 128, is_active @ 0, input_capacity @ 4, output_capacity @ 8,
    messages_processed @ 16, input_head @ 24, input_tail @ 32,
);

impl ControlBlock {
    /// The block of an inactive worker that has seen no message.
    pub fn with_capacities(input_capacity: u32, output_capacity: u32) -> Self {
        Self { input_capacity, output_capacity, ..Self::new_zeroed() }
    }
}
