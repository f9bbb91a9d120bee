//! The buffers of a kernel in rounds, which all its actors read and add to.

use core::mem::{offset_of, transmute_copy};

use super::{Code, Push, Round, Rounds};
use crate::raw::rounds::Part;
use crate::raw::{AtomicWord, BufferEntry, RawAddr, ShardHeader, arch, pointer};
use crate::{Buffer, BufferError, Data};

/// In one phase, a buffer is either read or added to. So nobody sees what was added before the next phase, and the order
/// in which actors run changes nothing.
impl<'a, A: Rounds> Round<'a, A> {
    /// The elements of a shared buffer, or of one that this actor owns. Keep its handle in the settings.
    ///
    /// # Errors
    ///
    /// See [`BufferError`].
    ///
    /// # Panics
    ///
    /// If an actor adds to the buffer in this phase.
    #[inline(always)]
    #[track_caller]
    pub fn read<T: Data>(&self, buffer: Buffer<T>) -> Result<&'a [T], BufferError> {
        // SAFETY: `find` has made sure that nobody adds to it in this phase, which `'a` ends before. The host and the
        // handlers of messages write buffers only between rounds.
        self.find(buffer, false).map(|elements| unsafe { &*elements })
    }

    /// Combines `value` into one element of such a buffer. The elements are each a [`Sum`](super::Sum), a
    /// [`Min`](super::Min) or a [`Max`](super::Max) that could be pushed.
    ///
    /// # Errors
    ///
    /// See [`BufferError`].
    ///
    /// # Panics
    ///
    /// If the buffer has no such element, or an actor reads it in this phase.
    #[inline(always)]
    #[track_caller]
    pub fn add_to<T: Push>(
        &self,
        buffer: Buffer<T>,
        at: usize,
        value: T,
    ) -> Result<(), BufferError> {
        let elements = self.find(buffer, true)?;
        assert!(at < elements.len(), "the buffer has no such element");
        // SAFETY: the element is in the buffer, and `find` has made sure that this phase only accesses it in this way.
        unsafe { combine_into(elements.cast::<T>().add(at), value) };
        Ok(())
    }

    #[inline(always)]
    #[track_caller]
    fn find<T: Data>(&self, buffer: Buffer<T>, adds: bool) -> Result<*mut [T], BufferError> {
        let (name, memory) = (buffer.raw(), self.world.memory);
        let worker = memory.control.worker;
        // SAFETY: the worker's shard begins with its header. The host changes these two words only between rounds.
        let [table, length]: [u64; 2] =
            unsafe { *pointer(worker.shard + offset_of!(ShardHeader, buffers) as u64) };
        let kernel = worker.route.kernel;
        if !BufferEntry::may_belong(name, kernel) || u64::from(name.index) >= length {
            return Err(BufferError::Unknown);
        }
        // SAFETY: the table has this place. During a round only its `usage` is written, which is an atomic word.
        let ([address, size, element, generation], owner, usage) = unsafe {
            let entry = pointer::<BufferEntry>(table).add(name.index as usize);
            let usage = AtomicWord::at((&raw mut (*entry).usage).expose_provenance() as u64);
            (
                [(*entry).address, (*entry).size, (*entry).element, (*entry).generation],
                (*entry).owner,
                usage,
            )
        };
        let own =
            || RawAddr::new(kernel, self.index, memory.numbers(Part::Generations).load(self.index));
        if address == 0 || generation != name.generation.into() || element != T::LAYOUT.fingerprint
        {
            return Err(BufferError::Unknown);
        } else if owner.kernel != 0 && owner != own() {
            return Err(BufferError::NotOwner);
        }
        // The phase's first use of the buffer decides for all.
        let (mode, mut seen) = (self.world.state.phases << 1 | u64::from(adds), usage.load());
        if seen >> 1 != mode >> 1 {
            seen = usage.swap_if(seen, mode).err().unwrap_or(mode);
        }
        assert!(seen == mode, "a buffer cannot be both read and added to in one phase");
        Ok(core::ptr::slice_from_raw_parts_mut(pointer(address), size as usize / size_of::<T>()))
    }
}

/// # Safety
///
/// The place is valid, and meanwhile is only accessed by this function.
#[inline(always)]
unsafe fn combine_into<T: Push>(place: *mut T, value: T) {
    const {
        let is_word = matches!(size_of::<T>(), 4 | 8) && align_of::<T>() == size_of::<T>();
        assert!(
            T::WORDS == 1 && is_word && T::LAYOUT.is_plain,
            "an element that rounds add to is one `Sum`, `Min` or `Max`"
        );
    }
    let mut addend = None;
    value.encode(&mut |code| addend = if let Code::Add(code) = code { Some(code) } else { None });
    // SAFETY: a `T` is one aligned word, of which any bits are a value, and all accesses to it are atomic.
    unsafe {
        match (size_of::<T>(), addend) {
            (4, Some(addend)) => _ = arch::add32(place.cast(), addend as u32),
            (_, Some(addend)) => _ = arch::add(place.cast(), addend),
            (4, None) => {
                let mut seen = arch::load32(place.cast());
                while let new = transmute_copy(&value.combine(transmute_copy(&seen)))
                    && new != seen
                    && let old = arch::swap32_if(place.cast(), seen, new)
                    && old != seen
                {
                    seen = old;
                }
            }
            (_, None) => {
                let next = |seen: u64| transmute_copy(&value.combine(transmute_copy(&seen)));
                let word = AtomicWord::at(place.expose_provenance() as u64);
                word.update(|seen| Some(next(seen)).filter(|&new| new != seen));
            }
        }
    }
}
