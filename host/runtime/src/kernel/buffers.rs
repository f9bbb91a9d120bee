//! A kernel's buffers. The host reads, writes and frees them while the workers are frozen, so no
//! handler can be holding one.

use std::mem::offset_of;
use std::ops::Range;
use std::sync::{Arc, Weak};

use warpring_core::raw::{BufferEntry, RawAddr, ShardHeader};
use zerocopy::IntoBytes;

use super::LiveKernel;
use super::arena::{Arena, Block};
use super::lifecycle::{Thaw, freeze};
use crate::backend::{Executor, SlotMemory};
use crate::model::{Error, FirstBuffer};
use crate::port::Region;
use crate::util::Releaser;
use crate::util::lock::Mutex;

pub(crate) struct Buffers {
    kernel: u32,
    memory: Weak<SlotMemory>,
    arena: Arena,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    /// The host's copy of the table of buffers. Each *place* is an entry, with its buffer's memory if it is in use.
    places: Vec<(BufferEntry, Option<Arc<Block>>)>,
    empty: Vec<u32>,
    /// The copy of the table that handlers read, in the executor's memory.
    region: Option<Arc<dyn Region>>,
}

/// A buffer that has been filled, and has no place in the table yet.
pub(crate) struct NewBuffer(pub(super) Block);

impl NewBuffer {
    /// A buffer that covers the whole of a region which other code has allocated.
    pub fn foreign(region: Arc<dyn Region>) -> Self {
        let size = region.size();
        Self(Block::alone(region, size))
    }
}

/// A place of the table as a checkpoint holds it. The entry's address means nothing.
pub(crate) struct SavedBuffer<Chunk = Vec<u8>> {
    pub entry: BufferEntry,
    /// `None` if the place is empty.
    pub chunks: Option<Vec<Chunk>>,
}

impl From<FirstBuffer> for SavedBuffer<Arc<[u8]>> {
    fn from(FirstBuffer { element, generation, bytes }: FirstBuffer) -> Self {
        let (element, generation) = (element.fingerprint, generation.into());
        Self {
            entry: BufferEntry { element, generation, ..BufferEntry::default() },
            chunks: Some(vec![bytes]),
        }
    }
}

/// Where a buffer lies in the executor's memory.
pub(crate) type BufferBytes = (Arc<dyn Region>, Range<usize>);

/// A buffer's handle, and the fingerprint of its element.
pub(super) type Name = (RawAddr, u64);

impl Buffers {
    pub(super) fn new(kernel: u32, memory: Weak<SlotMemory>) -> Self {
        Self { kernel, memory, arena: Arena::default(), table: Mutex::default() }
    }

    /// Copies bytes into the executor's memory. Each chunk is dropped once it is there.
    pub async fn fill(
        &self,
        executor: &Executor,
        chunks: Vec<impl AsRef<[u8]>>,
    ) -> Result<NewBuffer, Error> {
        let block = self
            .arena
            .allocate(executor, chunks.iter().map(|chunk| chunk.as_ref().len()).sum())
            .await?;
        let (mut offset, mut releaser) = (block.range.start, Releaser::default());
        for chunk in chunks {
            // SAFETY: the chunks add up to the block, which nobody else has yet.
            unsafe { executor.upload(&block.region, offset, chunk.as_ref()) }.await?;
            offset += chunk.as_ref().len();
            releaser.note(chunk.as_ref().len());
        }
        Ok(NewBuffer(block))
    }

    pub(super) fn find(&self, (name, element): Name) -> Result<Arc<Block>, Error> {
        match self
            .table
            .lock()
            .places
            .get(name.index as usize)
            .filter(|_| BufferEntry::may_belong(name, self.kernel))
        {
            Some((entry, Some(block)))
                if (entry.generation, entry.element) == (name.generation.into(), element) =>
            {
                Ok(Arc::clone(block))
            }
            _ => Err(Error::NoSuchBuffer),
        }
    }

    /// Makes sure that the handlers' copy of the table has room for this many places.
    ///
    /// # Safety
    ///
    /// No handler of the kernel is running, and the caller holds the engine's freeze lock.
    async unsafe fn reserve(
        &self,
        executor: &Executor,
        places: usize,
    ) -> Result<Arc<dyn Region>, Error> {
        let (size, old) = (places * size_of::<BufferEntry>(), self.table.lock().region.clone());
        if let Some(region) = old.filter(|region| region.size() >= size) {
            return Ok(region);
        }
        let places = (2 * places).max(64);
        let region = executor.region(places * size_of::<BufferEntry>()).await?;
        let entries: Vec<_> = self.table.lock().places.iter().map(|(entry, _)| *entry).collect();
        let (private, header) = (
            self.memory.upgrade().ok_or(Error::Stopped)?.private.clone(),
            [region.executor_address(), places as u64],
        );
        // SAFETY: only handlers read the table, and its address and length in the shard's header.
        unsafe {
            executor.upload(&region, 0, entries.as_bytes()).await?;
            executor.upload(&private, offset_of!(ShardHeader, buffers), header.as_bytes()).await?;
        }
        Ok(Arc::clone(self.table.lock().region.insert(region)))
    }

    /// Writes a place in both the host's and the handlers' table. `number` is an existing place, or the one after the
    /// last.
    ///
    /// # Safety
    ///
    /// As for `reserve`.
    async unsafe fn set(
        &self,
        executor: &Executor,
        number: usize,
        entry: BufferEntry,
        block: Option<Block>,
    ) -> Result<(), Error> {
        let entry = BufferEntry { address: block.as_ref().map_or(0, Block::address), ..entry };
        // SAFETY: no handler of the kernel is running to read the table, and the freeze lock keeps other writers away.
        unsafe {
            let region = self.reserve(executor, number + 1).await?;
            executor.upload(&region, number * size_of::<BufferEntry>(), entry.as_bytes()).await?;
        }
        let table = &mut *self.table.lock();
        table.empty.pop_if(|empty| *empty as usize == number);
        // A place whose generations are used up is retired, so that no handle is ever reused.
        if block.is_none() && u32::try_from(entry.generation).is_ok() {
            table.empty.push(number as u32);
        }
        table.places.resize_with(table.places.len().max(number + 1), Default::default);
        table.places[number] = (entry, block.map(Arc::new));
        Ok(())
    }

    /// Each place of the table, and where its buffer's bytes are.
    pub(super) fn list(&self) -> Result<Vec<(BufferEntry, Option<BufferBytes>)>, Error> {
        let place = |(entry, block): &(BufferEntry, Option<Arc<Block>>)| {
            block.iter().try_for_each(|block| block.check_not_lent())?;
            Ok((
                *entry,
                block.as_ref().map(|block| (Arc::clone(&block.region), block.range.clone())),
            ))
        };
        self.table.lock().places.iter().map(place).collect()
    }

    /// # Safety
    ///
    /// The kernel has no buffers, and has never been told to run. The caller holds the engine's freeze lock.
    pub async unsafe fn restore(
        &self,
        executor: &Executor,
        saved: Vec<SavedBuffer<impl AsRef<[u8]>>>,
    ) -> Result<(), Error> {
        for (number, SavedBuffer { entry, chunks }) in saved.into_iter().enumerate() {
            let mut block = None;
            if let Some(chunks) = chunks {
                block = Some(self.fill(executor, chunks).await?.0);
            }
            let size = block.as_ref().map_or(0, |block| block.range.len() as u64);
            // SAFETY: a kernel that has never been told to run has no handler running, and the
            // caller holds the freeze lock.
            unsafe { self.set(executor, number, BufferEntry { size, ..entry }, block) }.await?;
        }
        Ok(())
    }

    /// Frees all the buffers, once no handler of the kernel will run again.
    pub fn clear(&self) {
        drop(std::mem::take(&mut *self.table.lock()));
        self.arena.clear();
    }
}

/// The host's calls on buffers. For each, the caller holds the engine's freeze lock.
impl LiveKernel {
    pub async fn freeze_running(self: &Arc<Self>) -> Result<Thaw, Error> {
        let thaw = freeze(std::slice::from_ref(self)).await?;
        if self.life.has_ended() { Err(Error::Stopped) } else { Ok(thaw) }
    }

    pub async fn add_buffer(
        self: &Arc<Self>,
        executor: &Executor,
        NewBuffer(block): NewBuffer,
        (owner, element): Name,
    ) -> Result<RawAddr, Error> {
        let _thaw = self.freeze_running().await?;
        let (number, generation) = {
            let table = self.buffers.table.lock();
            let reused =
                |&number: &u32| (number as usize, table.places[number as usize].0.generation);
            table.empty.last().map_or((table.places.len(), 0), reused)
        };
        let entry = BufferEntry {
            address: 0,
            size: block.range.len() as u64,
            element,
            generation,
            owner,
            usage: 0,
        };
        // SAFETY: the kernel is frozen.
        unsafe { self.buffers.set(executor, number, entry, Some(block)) }.await?;
        Ok(RawAddr::new(self.id(), number as u32, generation as u32))
    }

    pub async fn read_buffer<T>(
        self: &Arc<Self>,
        executor: &Executor,
        name: Name,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<T, Error> {
        let _thaw = self.freeze_running().await?;
        let block = self.buffers.find(name)?;
        block.check_not_lent()?;
        // SAFETY: the kernel is frozen.
        unsafe { executor.inspect(Arc::clone(&block.region), block.range.clone(), read) }.await
    }

    pub async fn write_buffer(
        self: &Arc<Self>,
        executor: &Executor,
        name: Name,
        offset: usize,
        bytes: &[u8],
    ) -> Result<(), Error> {
        let _thaw = self.freeze_running().await?;
        let block = self.buffers.find(name)?;
        block.check_not_lent().and(block.check_writable())?;
        if offset.checked_add(bytes.len()).is_none_or(|end| end > block.range.len()) {
            return Err(Error::Invalid("the elements do not fit in the buffer from there".into()));
        }
        // SAFETY: the kernel is frozen.
        unsafe { executor.upload(&block.region, block.range.start + offset, bytes) }.await
    }

    pub async fn free_buffer(
        self: &Arc<Self>,
        executor: &Executor,
        name: Name,
    ) -> Result<(), Error> {
        let _thaw = self.freeze_running().await?;
        self.buffers.find(name)?.check_not_lent()?;
        let entry =
            BufferEntry { generation: u64::from(name.0.generation) + 1, ..BufferEntry::default() };
        // SAFETY: the kernel is frozen.
        unsafe { self.buffers.set(executor, name.0.index as usize, entry, None) }.await
    }
}
