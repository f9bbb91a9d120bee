//! The records of an outbox's spill, which holds the sends that `Handler::extra_sends` asks for: see `mem::spill`.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{PAGE_HEADER, PAGE_SIZE, Posting, WorkerMap};
use crate::data;

/// The pages that a worker's outbox has taken.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct Spill {
    /// How many pages of entries there are.
    pub pages: u64,
    /// The addresses of the *directory* pages, which list the pages of entries. Unused ones are zero.
    pub directories: [u64; Spill::DIRECTORIES],
}

impl Spill {
    /// Enough for the largest memory budget.
    pub const DIRECTORIES: usize = 143;
    /// How many addresses follow a directory page's header.
    pub const LINKS: u32 = ((PAGE_SIZE - PAGE_HEADER) / 8) as u32;
}

/// The entries in the spill that one message was given for its extra sends. They replace its lane's usual entries.
#[data]
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
pub struct Grant {
    /// Identifies the message: its `Source` in the upper half, and its number in that queue in the lower.
    pub(crate) message: u64,
    pub(crate) first: u32,
    pub(crate) extra_sends: u32,
}

impl WorkerMap {
    /// For an entry beyond the fixed outbox: its page in the spill, and its offset in that page. Its posting follows
    /// it.
    #[inline]
    pub fn spill_place(&self, number: u32) -> Option<(u32, usize)> {
        let size = self.entry_size as usize + size_of::<Posting>();
        let (number, each) =
            (number.checked_sub(self.entry_count)?, ((PAGE_SIZE - PAGE_HEADER) / size) as u32);
        let page = number.checked_div(each)?;
        (page < Spill::LINKS * Spill::DIRECTORIES as u32)
            .then(|| (page, PAGE_HEADER + (number - page * each) as usize * size))
    }
}
