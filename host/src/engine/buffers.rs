//! A kernel's buffers. The host makes, reads, writes and frees them while the workers are frozen, so
//! no handler can be holding one.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use warpring_core::raw::{BufferEntry, RawAddr, Word};

use super::lifecycle::{Thaw, freeze};
use super::{Engine, KernelCore};
use crate::Error;
use crate::backend::Region;

#[derive(Default)]
pub(crate) struct Buffers {
    /// The host's copy of the table, with the memory of each place that is in use.
    pub places: Vec<(BufferEntry, Option<Arc<dyn Region>>)>,
    empty: Vec<u32>,
    /// The table that handlers read, in shared memory, and how many places it has room for.
    table: Option<(Arc<dyn Region>, usize)>,
}

impl Buffers {
    /// Takes a table with room for `places`, which `show` must follow.
    pub fn restore(
        places: Vec<(BufferEntry, Option<Arc<dyn Region>>)>,
        table: Option<Arc<dyn Region>>,
    ) -> Self {
        let empty = (0..)
            .zip(&places)
            .filter(|(_, (entry, region))| {
                region.is_none() && u32::try_from(entry.generation).is_ok()
            })
            .map(|(number, _)| number);
        Self { empty: empty.collect(), table: table.map(|table| (table, places.len())), places }
    }

    /// Copies some places to the table. No handler of the kernel is running.
    pub fn show(&self, core: &KernelCore, numbers: std::ops::Range<usize>) {
        let Some((table, room)) = &self.table else {
            return;
        };
        assert!(self.places.len() <= *room);
        let start =
            std::ptr::with_exposed_provenance_mut::<BufferEntry>(table.host_address() as usize);
        for number in numbers {
            let (entry, _) = self.places[number];
            // SAFETY: the table has room for every place, and nobody reads it now.
            unsafe { start.add(number).write(entry) };
        }
        for port in &core.ports {
            port.worker().word(Word::BUFFERS).store(table.executor_address(), Relaxed);
            port.worker().word(Word::BUFFER_COUNT).store(self.places.len() as u64, Relaxed);
        }
    }

    fn find(
        &self,
        core: &KernelCore,
        name: RawAddr,
        element: u64,
    ) -> Result<(usize, Arc<dyn Region>), Error> {
        match self.places.get(name.index as usize).filter(|_| name.kernel == core.id) {
            Some((entry, Some(region)))
                if (entry.generation, entry.element) == (name.generation.into(), element) =>
            {
                Ok((entry.size as usize, Arc::clone(region)))
            }
            _ => Err(Error::NoSuchBuffer),
        }
    }
}

/// Freezes one kernel, unless it has ended. The caller holds the gate.
async fn freeze_running(core: &Arc<KernelCore>) -> Result<Thaw<'_>, Error> {
    let thaw = freeze(std::slice::from_ref(core)).await?;
    if core.has_ended() { Err(Error::Stopped) } else { Ok(thaw) }
}

impl Engine {
    /// Memory of the executor's that holds these bytes.
    pub async fn region_of(&self, chunks: &[&[u8]]) -> Result<Arc<dyn Region>, Error> {
        let size: usize = chunks.iter().map(|chunk| chunk.len()).sum();
        let (region, mut offset) = (self.executor.region(size.max(1), false).await?, 0);
        for chunk in chunks {
            // SAFETY: the chunks add up to the region, which nobody else has yet.
            unsafe { self.executor.upload(&region, offset, chunk) }.await?;
            offset += chunk.len();
        }
        Ok(region)
    }

    pub async fn add_buffer(
        &self,
        core: &Arc<KernelCore>,
        owner: RawAddr,
        element: u64,
        bytes: &[u8],
    ) -> Result<RawAddr, Error> {
        core.check()?;
        if core.has_ended() {
            return Err(Error::Stopped);
        }
        let region = self.region_of(&[bytes]).await?;
        let _gate = self.gate.lock().await;
        let room = {
            let buffers = core.buffers.lock();
            let room = buffers.table.as_ref().map_or(0, |(_, room)| *room);
            (buffers.empty.is_empty() && buffers.places.len() == room).then_some((2 * room).max(64))
        };
        let mut larger = None;
        if let Some(room) = room {
            larger =
                Some((self.executor.region(room * size_of::<BufferEntry>(), true).await?, room));
        }

        let _thaw = freeze_running(core).await?;
        let buffers = &mut *core.buffers.lock();
        let is_new = larger.is_some();
        buffers.table = larger.or(buffers.table.take());
        // The kernel may have ended just now, which takes its table away.
        buffers.table.as_ref().ok_or(Error::Stopped)?;
        let number = buffers.empty.pop().map_or(buffers.places.len(), |number| number as usize);
        if number == buffers.places.len() {
            buffers.places.push(Default::default());
        }
        let (address, generation) =
            (region.executor_address(), buffers.places[number].0.generation);
        let entry = BufferEntry { address, size: bytes.len() as u64, element, generation, owner };
        buffers.places[number] = (entry, Some(region));
        buffers.show(core, if is_new { 0 } else { number }..number + 1);
        Ok(RawAddr::new(core.id, number as u32, generation as u32))
    }

    pub async fn read_buffer<T>(
        &self,
        core: &Arc<KernelCore>,
        (name, element): (RawAddr, u64),
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<T, Error> {
        let _gate = self.gate.lock().await;
        let _thaw = freeze_running(core).await?;
        let (size, region) = core.buffers.lock().find(core, name, element)?;
        // SAFETY: the kernel is frozen.
        unsafe { self.inspect(region, size, read) }.await
    }

    /// # Safety
    ///
    /// The region is one of the executor's, has `size` bytes, and is not written meanwhile.
    pub async unsafe fn inspect<T>(
        &self,
        region: Arc<dyn Region>,
        size: usize,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<T, Error> {
        let mirror = self.executor.mirror(region, size.max(1)).await?;
        let start = std::ptr::with_exposed_provenance(mirror.host_address() as usize);
        // SAFETY: the caller's promise. The region began as zeros, so it is initialized.
        Ok(read(unsafe { std::slice::from_raw_parts(start, size) }))
    }

    pub async fn write_buffer(
        &self,
        core: &Arc<KernelCore>,
        (name, element): (RawAddr, u64),
        offset: usize,
        bytes: &[u8],
    ) -> Result<(), Error> {
        let _gate = self.gate.lock().await;
        let _thaw = freeze_running(core).await?;
        let (size, region) = core.buffers.lock().find(core, name, element)?;
        if offset.checked_add(bytes.len()).is_none_or(|end| end > size) {
            return Err(Error::Invalid("the elements do not fit in the buffer from there".into()));
        }
        // SAFETY: the range is in the region, and the kernel is frozen.
        unsafe { self.executor.upload(&region, offset, bytes) }.await
    }

    pub async fn free_buffer(
        &self,
        core: &Arc<KernelCore>,
        (name, element): (RawAddr, u64),
    ) -> Result<(), Error> {
        let _gate = self.gate.lock().await;
        let _thaw = freeze_running(core).await?;
        let (mut buffers, number) = (core.buffers.lock(), name.index as usize);
        buffers.find(core, name, element)?;
        let generation = u64::from(name.generation) + 1;
        buffers.places[number] = (BufferEntry { generation, ..BufferEntry::default() }, None);
        // A place whose generations are used up is retired, so that no handle is ever reused.
        if u32::try_from(generation).is_ok() {
            buffers.empty.push(name.index);
        }
        buffers.show(core, number..number + 1);
        Ok(())
    }
}
