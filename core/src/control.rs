//! The control block of `ringkernel`.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::data;

/// A worker's capacities and counts, in the 128 bytes that code written for `ringkernel` expects. The
/// runtime does not use it.
#[data]
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout,
)]
#[repr(align(128))]
pub struct ControlBlock {
    /// 1 while the worker runs handlers, else 0.
    pub is_active: u32,
    /// How many messages the mailbox holds.
    pub input_capacity: u32,
    /// How many replies can await collection.
    pub output_capacity: u32,
    gap: u32,
    /// How many messages were handled without a fault.
    pub messages_processed: u64,
    /// How many messages have been put into the mailbox.
    pub input_head: u64,
    reserved: [u64; 12],
}

assert_layout!(ControlBlock: 128, align 128);

impl ControlBlock {
    /// The block of an inactive worker that has seen no message.
    pub fn with_capacities(input_capacity: u32, output_capacity: u32) -> Self {
        Self { input_capacity, output_capacity, ..Self::default() }
    }
}
