//! The parts of a kernel that moves in rounds, as typed arrays.

use super::{Array, Part, RoundControl, RoundMap, RoundShape, SPAN, Signal};
use crate::raw::mem::{Worker, pointer};

/// The arrays of a kernel that moves in rounds, for whoever has its actors.
///
/// Between rounds they are all the worker's. During a round, a task has the elements of its own items, and may
/// read what no task of its stage writes. Any other access is atomic. `rounds/stages/mod.rs` lists what each stage
/// writes, and `control.rs` has the protocol that orders one stage after another.
#[derive(Clone, Copy, Debug)]
pub struct RoundMemory<'a> {
    pub control: RoundControl<'a>,
    map: &'a RoundMap,
    /// What the map's offsets count from.
    origin: u64,
}

impl<'a> RoundMemory<'a> {
    /// # Safety
    ///
    /// While this is used, the caller is the worker and has the actors, or has a task, or is ending a stage. So the
    /// kernel does not grow.
    #[inline(always)]
    pub(crate) unsafe fn new(control: RoundControl<'a>) -> Self {
        // SAFETY: only growth writes the map.
        let map = unsafe { &*pointer(control.map_address()) };
        Self { control, map, origin: control.address() }
    }

    /// Like `new`, through a copy of the map in which the offsets have been replaced by addresses.
    ///
    /// # Safety
    ///
    /// The copy is of this kernel's map, and the kernel does not grow while this is used.
    #[inline(always)]
    pub unsafe fn with_addresses(control: RoundControl<'a>, map: &'a RoundMap) -> Self {
        Self { control, map, origin: 0 }
    }

    /// The same memory. On the GPU, what is read through it is read anew, and not kept in registers from earlier.
    #[inline(always)]
    pub(crate) fn afresh(self) -> Self {
        crate::raw::arch::forget_loads();
        self
    }

    #[inline(always)]
    pub(crate) fn shape(self) -> &'a RoundShape {
        &self.map.shape
    }

    /// One row of a part. A row that the part lacks must not be asked for.
    ///
    /// # Safety
    ///
    /// The part was laid out for `T`s, and has this row.
    #[inline(always)]
    pub(crate) unsafe fn row<T>(self, part: Part, row: u32) -> Array<'a, T> {
        let (first, last) = (self.origin.wrapping_add(self.map.offset(part)), self.map.last(part));
        let before = u64::from(row) * u64::from(last.wrapping_add(1));
        // SAFETY: each row has `last + 1` elements, and follows the one before.
        unsafe { Array::new(first.wrapping_add(before.wrapping_mul(size_of::<T>() as u64)), last) }
    }

    /// # Safety
    ///
    /// The part was laid out for `T`s.
    #[inline(always)]
    pub(crate) unsafe fn array<T>(self, part: Part) -> Array<'a, T> {
        // SAFETY: the part was laid out for `T`s, and every part has a first row.
        unsafe { self.row(part, 0) }
    }

    /// One of the parts that have a `u32` for each element.
    #[inline(always)]
    pub(crate) fn numbers(self, part: Part) -> Array<'a, u32> {
        assert!(part.has_numbers());
        // SAFETY: the assertion shows that the part's elements are `u32`s.
        unsafe { self.array(part) }
    }

    /// One of the parts that have a `u64` for each element.
    #[inline(always)]
    pub(crate) fn words(self, part: Part) -> Array<'a, u64> {
        assert!(matches!(part, Part::Claims | Part::Earliest | Part::EarliestInWord));
        // SAFETY: the assertion shows that the part's elements are `u64`s.
        unsafe { self.array(part) }
    }

    /// A bit for each actor that was woken for the phase of this row of `Part::Pushes`. A row beyond that ring gives the
    /// actors that are woken for the next round.
    #[inline(always)]
    pub(crate) fn woken(self, row: u32) -> Array<'a, u32> {
        // SAFETY: the part has `u32`s, in one row more than the ring.
        unsafe { self.row(Part::Woken, row.min(self.shape().rows)) }
    }

    /// A flag for each block that has an actor to run, for the same rows as `woken`.
    #[inline(always)]
    pub(crate) fn due(self, row: u32) -> Array<'a, u32> {
        // SAFETY: the part has `u32`s, in one row more than the ring.
        unsafe { self.row(Part::IsDue, row.min(self.shape().rows)) }
    }

    /// The address of the first of the `words` codes that hold what was pushed to an actor, in a row of the ring.
    ///
    /// # Safety
    ///
    /// The actors' pushes have that many words, and the ring has this row.
    #[inline(always)]
    pub(crate) unsafe fn codes(self, row: u32, index: u32, words: usize) -> Array<'a, u64> {
        let (first, last) = (self.map.offset(Part::Pushes), self.map.last(Part::Pushes));
        let before = u64::from(row) * u64::from(last.wrapping_add(1)) + u64::from(index.min(last));
        let address = self.origin.wrapping_add(first).wrapping_add(before * 8 * words as u64);
        // SAFETY: each row has `last + 1` elements of this many words.
        unsafe { Array::new(address, (words as u32).wrapping_sub(1)) }
    }

    /// Notes that a message may have changed or stopped this actor. Several lanes may do so at once.
    #[inline(always)]
    pub(crate) fn touch(self, index: u32) {
        self.numbers(Part::IsTouched).set_flag(index / SPAN, true);
        self.control.signal(Signal::IsTouched).store(1);
    }

    /// Wakes an actor for the next round. The actor's message handlers ask for this.
    #[inline(always)]
    pub(crate) fn wake(self, index: u32) {
        self.numbers(Part::Awake).set_bit(index);
        self.control.signal(Signal::IsWoken).store(1);
    }
}

impl<'a> Worker<'a> {
    /// `None` unless its kernel moves in rounds.
    #[inline(always)]
    pub(crate) fn round_control(self) -> Option<RoundControl<'a>> {
        // SAFETY: a worker's regions are valid for `'a`, and were seeded.
        unsafe { RoundControl::of(self.map) }
    }

    /// The kernel's arrays, if it moves in rounds. Only the code of a step may ask for them.
    #[inline(always)]
    pub(crate) fn rounds(self) -> Option<RoundMemory<'a>> {
        // SAFETY: a worker in rounds steps only while it has the actors.
        self.round_control().map(|control| unsafe { RoundMemory::new(control) })
    }
}
