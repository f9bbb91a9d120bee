//! What lets the status gateway, and then the host, look only at the workers that have changed.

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
    /// The status gateway's own bits for the same warps, which it keeps during one pass.
    pub(crate) notes: [u32; 512],
}

impl ActivityWords {
    pub(crate) const WARPS_A_WORD: u32 = 16;
    /// The most worker warps that a grid may have.
    pub const MAX_WARPS: u32 = size_of::<Self>() as u32 / 8 * Self::WARPS_A_WORD;
}

/// A sum of one count of the status over all workers of a kernel on the GPU. The status gateway keeps it.
///
/// The totals have the order of a [`Status`]'s groups, also between kernels. Those of the ends come after the statuses that
/// they add up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Total {
    Staged,
    MailboxTail,
    InboxTail,
}

impl Total {
    pub(crate) const ALL: [Self; 3] = [Self::Staged, Self::MailboxTail, Self::InboxTail];

    /// The word of the status that it adds up.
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
