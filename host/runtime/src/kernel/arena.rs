//! The memory of a kernel's buffers. Small ones share regions, since a process can have only so many
//! mappings, and each takes a page or more.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use warpring_core::raw::Plan;

use crate::backend::Executor;
use crate::model::Error;
use crate::port::Region;
use crate::util::lock::Mutex;

/// A buffer of up to this many bytes takes the next power of two from a shared region.
const LARGEST_SHARED: usize = 256 << 10;
/// For each size of block, a new region is twice as large as the last, up to this many bytes.
const LARGEST_REGION: usize = 16 << 20;

type Place = (Arc<dyn Region>, usize);

/// The blocks of one size.
#[derive(Default)]
struct Class {
    free: Vec<Place>,
    /// The latest region, and the offset of its first block that has never been used.
    fresh: Option<Place>,
}

/// One class of blocks for each power of two. Freed blocks are kept for later buffers until the arena is cleared.
#[derive(Default)]
pub(super) struct Arena([OnceLock<Arc<Mutex<Class>>>; LARGEST_SHARED.ilog2() as usize + 1]);

/// The memory of one buffer. Dropping it frees that memory for reuse.
pub(super) struct Block {
    pub region: Arc<dyn Region>,
    pub range: Range<usize>,
    class: Option<Arc<Mutex<Class>>>,
    /// Counts the loans of this block to other code: each holds a clone of the `Arc`.
    pub loans: Arc<()>,
}

impl Block {
    /// A block of the first `size` bytes of a region, which no other block uses.
    pub fn alone(region: Arc<dyn Region>, size: usize) -> Self {
        Self { region, range: 0..size, class: None, loans: Arc::default() }
    }

    /// Fails while the block is lent to other code.
    pub fn check_not_lent(&self) -> Result<(), Error> {
        match Arc::strong_count(&self.loans) {
            1 => Ok(()),
            _ => Err(Error::Invalid("a buffer is lent to other code: give it back first".into())),
        }
    }

    pub fn check_writable(&self) -> Result<(), Error> {
        match self.region.is_read_only() {
            true => {
                Err(Error::Invalid("a read-only buffer can be neither written nor lent".into()))
            }
            false => Ok(()),
        }
    }

    pub fn address(&self) -> u64 {
        self.region.executor_address() + self.range.start as u64
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.class
            .take()
            .inspect(|class| class.lock().free.push((Arc::clone(&self.region), self.range.start)));
    }
}

impl Arena {
    pub async fn allocate(&self, executor: &Executor, size: usize) -> Result<Block, Error> {
        if size > LARGEST_SHARED {
            return Ok(Block::alone(executor.region(size).await?, size));
        }
        let rounded = size.max(Plan::ALIGN).next_power_of_two();
        let class = self.0[rounded.ilog2() as usize].get_or_init(Arc::default);
        let (region, start) = loop {
            let last_size = {
                let class = &mut *class.lock();
                let fresh = class.fresh.as_mut().filter(|(region, next)| *next < region.size());
                let take = |(region, next): &mut Place| {
                    (Arc::clone(region), std::mem::replace(next, *next + rounded))
                };
                if let Some(place) = class.free.pop().or_else(|| fresh.map(take)) {
                    break place;
                }
                class.fresh.as_ref().map_or(0, |(region, _)| region.size())
            };
            let region =
                executor.region((2 * last_size).clamp(rounded.max(4096), LARGEST_REGION)).await?;
            class.lock().fresh = Some((region, 0));
        };
        Ok(Block {
            region,
            range: start..start + size,
            class: Some(Arc::clone(class)),
            loans: Arc::default(),
        })
    }

    pub fn clear(&self) {
        self.0
            .iter()
            .filter_map(OnceLock::get)
            .for_each(|class| drop(std::mem::take(&mut *class.lock())));
    }
}
