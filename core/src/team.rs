//! Parallel work inside one handler.

use core::cell::RefCell;
use core::fmt;
use core::marker::PhantomData;
use core::ops::{Deref, Range};
use core::ptr::with_exposed_provenance_mut;

use crate::raw::arch::{LANES, Lanes, check_closure};
use crate::raw::{BufferEntry, Outlet, RawAddr, zeroed};
use crate::{Buffer, BufferError, Data};

/// A reduction works through blocks of this many rows and columns. They fix its order, and so its
/// result, on every back end.
const ROWS: usize = 128;
const WIDTH: usize = 32;

/// The lanes that work on a message together, and their way to the kernel's [`Buffer`]s.
///
/// If the handler sets [`TEAM`](crate::Handler::TEAM), on the GPU they are a whole warp, and with
/// [`TEAM_WHEN_FEW`](crate::Handler::TEAM_WHEN_FEW) they may be. Otherwise,
/// and on the CPU, there is one. No result depends on which, and a handler cannot tell. Each parallel
/// call is also a barrier: it starts after all that came before it, and is over when it returns.
///
/// The closures run at the same time, and each lane has its own locals. So use [`reduce`](Self::reduce)
/// to learn something from them: the device build refuses one that captures an atomic. After a
/// panic in a closure, it is unspecified which elements were written.
///
/// An actor that has a team handler cannot use a `static` that can change, in any of its handlers,
/// since its lanes could read different values, and the device build refuses it.
///
/// ```
/// use warpring_core::prelude::*;
///
/// #[data]
/// pub struct Vector { values: Buffer<f32> }
///
/// /// Scales the vector, and replies with its sum.
/// impl Handler<f32> for Vector {
///     type Reply = f32;
///     const TEAM: bool = true;
///
///     #[inline(always)]
///     fn handle(&mut self, factor: f32, context: &mut Context<'_>) -> Result<f32, Fault> {
///         let team = context.team();
///         let mut values = team.write(self.values)?;
///         values.for_each(|_, value| *value *= factor);
///         Ok(team.reduce(0..values.len(), 0.0, |index| values[index], |a, b| a + b))
///     }
/// }
/// ```
pub struct Team<'a> {
    pub(crate) lanes: Lanes,
    actor: RawAddr,
    outlet: &'a Outlet<'a>,
    /// The owned buffers in use, and whether each is written.
    in_use: RefCell<heapless::Vec<(u32, bool), 16>>,
    held: HeldBuffers,
}

/// The numbers of the owned buffers that a handler reads until it returns, the latest first.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HeldBuffers([u32; 4]);

impl HeldBuffers {
    const EMPTY: u32 = u32::MAX;
    pub const NONE: Self = Self([Self::EMPTY; 4]);

    #[inline(always)]
    fn has(self, number: u32) -> bool {
        self.0.iter().fold(false, |has, &held| has | (held == number))
    }

    #[inline(always)]
    fn with(self, number: u32) -> Option<Self> {
        match self.0 {
            _ if self.has(number) => Some(self),
            [first, second, third, Self::EMPTY] => Some(Self([number, first, second, third])),
            _ => None,
        }
    }
}

impl<'a> Team<'a> {
    #[inline(always)]
    pub(crate) fn new(actor: RawAddr, outlet: &'a Outlet<'a>, held: HeldBuffers) -> Self {
        Self { lanes: outlet.lanes(), actor, outlet, in_use: RefCell::default(), held }
    }

    /// The elements of a buffer to read, and the handler's held buffers with it, if it is an owned one.
    #[inline(always)]
    pub(crate) fn hold<T: Data>(
        self,
        buffer: Buffer<T>,
    ) -> Result<(*mut [T], HeldBuffers), BufferError> {
        let elements = self.find(buffer, false)?;
        let held = match self.in_use.into_inner().first() {
            Some(&(number, _)) => self.held.with(number).ok_or(BufferError::InUse)?,
            None => self.held,
        };
        Ok((elements, held))
    }

    #[inline]
    fn find<T: Data>(&self, buffer: Buffer<T>, writes: bool) -> Result<*mut [T], BufferError> {
        let name = buffer.raw();
        let entry = match self.outlet {
            Outlet::Live(writer) if BufferEntry::may_belong(name, self.actor.kernel) => {
                writer.buffer(name.index)
            }
            _ => None,
        };
        let entry = entry.ok_or(BufferError::Unknown)?;
        if entry.address == 0
            || entry.generation != name.generation.into()
            || entry.element != T::LAYOUT.fingerprint
        {
            return Err(BufferError::Unknown);
        } else if entry.owner.kernel == 0 && writes {
            return Err(BufferError::Shared);
        } else if entry.owner.kernel != 0 {
            if entry.owner != self.actor {
                return Err(BufferError::NotOwner);
            } else if writes && self.held.has(name.index) {
                return Err(BufferError::InUse);
            }
            let mut in_use = self.in_use.try_borrow_mut().map_err(|_| BufferError::InUse)?;
            match in_use.iter().find(|(index, _)| *index == name.index) {
                Some((_, false)) if !writes => {}
                Some(_) => return Err(BufferError::InUse),
                None => in_use.push((name.index, writes)).map_err(|_| BufferError::InUse)?,
            }
        }
        let start = with_exposed_provenance_mut(entry.address as usize);
        Ok(core::ptr::slice_from_raw_parts_mut(start, entry.size as usize / size_of::<T>()))
    }

    /// A shared buffer, or one that this actor owns.
    ///
    /// # Errors
    ///
    /// See [`BufferError`].
    #[inline]
    pub fn read<T: Data>(&self, buffer: Buffer<T>) -> Result<&[T], BufferError> {
        // SAFETY: the host changes and frees buffers only between steps, and this one holds `T`s.
        // Only the owner can write one, through a team, and it has no other: this borrows its context.
        self.find(buffer, false).map(|elements| unsafe { &*elements })
    }

    /// A buffer that this actor owns. What is written stays, even if the handler then fails.
    ///
    /// # Errors
    ///
    /// See [`BufferError`].
    #[inline]
    pub fn write<T: Data>(&self, buffer: Buffer<T>) -> Result<Elements<'_, T>, BufferError> {
        Ok(Elements { all: self.find(buffer, true)?, lanes: self.lanes, team: PhantomData })
    }

    /// Computes a local array, with `element(index)` for each index, in parallel. It needs no buffer, so a keyed actor
    /// can use it too.
    ///
    /// ```
    /// # let mut context = warpring_core::Context::detached();
    /// assert_eq!(context.team().array(|index| (index * index) as u32), [0, 1, 4, 9]);
    /// ```
    #[inline(always)]
    pub fn array<T: Data + Copy, const N: usize>(
        &self,
        element: impl Fn(usize) -> T + Sync,
    ) -> [T; N] {
        check_closure(&element);
        let (lanes, mut all) = (self.lanes, zeroed::<[T; N]>());
        if !lanes.are_many() {
            all.iter_mut().enumerate().for_each(|(index, to)| *to = element(index));
            return all;
        }
        for (number, chunk) in all.chunks_mut(lanes.count()).enumerate() {
            let has_one = lanes.own() < chunk.len();
            let own =
                if has_one { element(number * lanes.count() + lanes.own()) } else { zeroed() };
            lanes.meet();
            chunk.iter_mut().enumerate().for_each(|(lane, to)| *to = lanes.fetch(own, lane));
        }
        all
    }

    /// Combines `map(index)` for each index, in parallel.
    ///
    /// `combine` should be associative and commutative, with `identity` as its neutral value. The
    /// order depends on the indices alone, so even a sum of floats has the same bits everywhere. In
    /// each block of 4,096, every 32nd element is folded in turn, and the 32 results are halved down
    /// to one. The blocks are then folded in turn.
    #[inline(always)]
    pub fn reduce<T: Data + Copy>(
        &self,
        indices: Range<usize>,
        identity: T,
        map: impl Fn(usize) -> T + Sync,
        combine: impl Fn(T, T) -> T + Sync,
    ) -> T {
        check_closure(&map);
        check_closure(&combine);
        let (lanes, mut total, mut start) = (self.lanes, identity, indices.start);
        while start < indices.end {
            let length = (indices.end - start).min(ROWS * WIDTH);
            let block = if lanes.are_many() && LANES as usize == WIDTH {
                let (lane, mut own) = (lanes.own(), identity);
                let mut offset = lane;
                while offset < length {
                    own = combine(own, map(start + offset));
                    offset += WIDTH;
                }
                for half in [16, 8, 4, 2, 1] {
                    lanes.meet();
                    let other = lanes.fetch(own, lane ^ half);
                    own = if lane < half { combine(own, other) } else { own };
                }
                lanes.meet();
                lanes.fetch(own, 0)
            } else {
                let mut columns = [identity; WIDTH];
                for row in (start..).step_by(WIDTH).take(length / WIDTH) {
                    for (offset, own) in columns.iter_mut().enumerate() {
                        *own = combine(*own, map(row + offset));
                    }
                }
                for (index, own) in
                    (start + length / WIDTH * WIDTH..start + length).zip(&mut columns)
                {
                    *own = combine(*own, map(index));
                }
                for half in [16, 8, 4, 2, 1] {
                    let (low, high) = columns.split_at_mut(half);
                    low.iter_mut().zip(high).for_each(|(own, other)| *own = combine(*own, *other));
                }
                columns[0]
            };
            total = combine(total, block);
            start += length;
        }
        total
    }
}

/// Elements that a team may write. They can be read as a slice.
pub struct Elements<'a, T> {
    /// Valid, and for this value alone on each lane, for `'a`.
    all: *mut [T],
    lanes: Lanes,
    team: PhantomData<&'a mut [T]>,
}

// SAFETY: a shared reference only reads. The type is not `Send`, so no lock can hand a closure, which
// one lane runs alone, the mutable reference that the calls for the whole team need.
unsafe impl<T: Sync> Sync for Elements<'_, T> {}

impl<T: Data> Elements<'_, T> {
    /// Calls `each` with every element and its index, in parallel.
    #[inline(always)]
    pub fn for_each(&mut self, each: impl Fn(usize, &mut T) + Sync) {
        check_closure(&each);
        self.spread(
            self.all.len(),
            #[inline(always)]
            |start, index| {
                // SAFETY: the index is in bounds, and one lane has it.
                each(index, unsafe { &mut *start.add(index) });
            },
        );
    }

    /// Calls `each` with every chunk of `size` elements and the chunk's number, in parallel. The last
    /// chunk may be shorter.
    ///
    /// # Panics
    ///
    /// If `size` is 0.
    #[inline(always)]
    #[track_caller]
    pub fn for_each_chunk(&mut self, size: usize, each: impl Fn(usize, &mut [T]) + Sync) {
        check_closure(&each);
        assert!(size != 0, "a chunk needs at least one element");
        let length = self.all.len();
        self.spread(
            length.div_ceil(size),
            #[inline(always)]
            |start, number| {
                let first = number * size;
                // SAFETY: the chunk is in bounds and apart from the others, and one lane has it.
                each(number, unsafe {
                    core::slice::from_raw_parts_mut(start.add(first), size.min(length - first))
                });
            },
        );
    }

    /// Gives each number below `count` to one lane.
    #[inline(always)]
    fn spread(&mut self, count: usize, each: impl Fn(*mut T, usize)) {
        let (start, lanes) = (self.all.cast::<T>(), self.lanes);
        // No lane may still be reading.
        lanes.meet();
        let mut number = lanes.own();
        while number < count {
            each(start, number);
            number += lanes.count();
        }
        lanes.meet();
    }

    /// Replaces one element.
    ///
    /// # Panics
    ///
    /// If `index` is out of bounds.
    #[inline(always)]
    #[track_caller]
    pub fn set(&mut self, index: usize, value: T) {
        assert!(index < self.all.len(), "the index is out of bounds");
        self.lanes.meet();
        if self.lanes.own() == 0 {
            // SAFETY: the index is in bounds, and the other lanes wait on both sides of this.
            unsafe { self.all.cast::<T>().add(index).write(value) };
        }
        self.lanes.meet();
    }

    /// The elements in `range`, between those before and those after it. A closure can read those two
    /// while it writes these.
    ///
    /// # Panics
    ///
    /// If the range is out of bounds.
    #[inline(always)]
    #[track_caller]
    pub fn focus(&mut self, range: Range<usize>) -> (&[T], Elements<'_, T>, &[T]) {
        let (start, length) = (self.all.cast::<T>(), self.all.len());
        assert!(range.start <= range.end && range.end <= length, "the range is out of bounds");
        let part = |from: usize, to: usize| {
            core::ptr::slice_from_raw_parts_mut(start.wrapping_add(from), to - from)
        };
        let middle =
            Elements { all: part(range.start, range.end), lanes: self.lanes, team: PhantomData };
        // SAFETY: the three parts are in bounds and apart, and borrow the whole.
        unsafe { (&*part(0, range.start), middle, &*part(range.end, length)) }
    }
}

impl<T> Deref for Elements<'_, T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: a write needs `&mut self` on every lane, and waits for them all.
        unsafe { &*self.all }
    }
}

impl fmt::Debug for Team<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Team").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for Elements<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Elements").field("len", &self.all.len()).finish_non_exhaustive()
    }
}
