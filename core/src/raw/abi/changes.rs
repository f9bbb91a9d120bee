//! The bits and totals that let the status gateway, and then the host, look only at the workers that have changed.

use core::mem::offset_of;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Status;
use crate::data;

/// Which worker warps may have a status that the gateway has yet to read: see `mem::activity`.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct ActivityWords {
    /// Atomic words, each with two bits for each of 16 warps.
    pub(crate) marks: [u32; 512],
    /// The status gateway's private note of which warps it is reading in its current pass.
    pub(crate) notes: [u32; 512],
}

impl ActivityWords {
    pub(crate) const WARPS_A_WORD: u32 = 16;
    /// The most worker warps that a grid may have.
    pub const MAX_WARPS: u32 = size_of::<Self>() as u32 / 8 * Self::WARPS_A_WORD;
}

/// One counter of the status, summed over all workers of a kernel on the GPU. The status gateway keeps the sum.
///
/// As in a [`Status`], the count of messages begun (`Staged`) is published before the counts of messages ended (the two
/// tails). This order also holds between kernels. The totals of the tails are published after the statuses that they
/// add up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Total {
    Staged,
    MailboxTail,
    InboxTail,
}

impl Total {
    pub(crate) const ALL: [Self; 3] = [Self::Staged, Self::MailboxTail, Self::InboxTail];

    /// The position in a `Status` of the word that this total adds up.
    #[inline(always)]
    pub(crate) const fn word(self) -> u32 {
        let offset = match self {
            Self::Staged => offset_of!(Status, staged),
            Self::MailboxTail => offset_of!(Status, mailbox_tail),
            Self::InboxTail => offset_of!(Status, inbox_tail),
        };
        offset as u32 / 8
    }
}
