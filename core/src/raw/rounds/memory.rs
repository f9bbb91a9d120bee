//! The memory of a kernel that moves in rounds, as typed arrays.

use core::marker::PhantomData;
use core::mem::offset_of;
use core::ops::Range;

use crate::Data;
use crate::raw::mem::{
    AtomicWord, HostWord, Payload, Place, SharedPart, Worker, element, pointer, write_payload,
};
use crate::raw::{
    BLOCK, BlockFlag, Part, RoundMap, RoundOrders, RoundRecord, RoundShape, RoundState, Signal,
    Word, WorkerMap, arch,
};

/// An array whose elements the holder may read and write with plain accesses, while they are its own by the
/// rules of [`RoundMemory`]. An index beyond its end stands for the last element.
#[derive(Debug)]
pub(crate) struct Array<'a, T> {
    address: u64,
    last: u32,
    elements: PhantomData<&'a mut [T]>,
}

impl<T> Clone for Array<'_, T> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Array<'_, T> {}

impl<'a, T> Array<'a, T> {
    #[inline(always)]
    fn at(self, index: u32) -> *mut T {
        pointer(element(self.address, index.min(self.last), size_of::<T>() as u32))
    }

    #[inline(always)]
    pub fn get(self, index: u32) -> T {
        // SAFETY: the element is in the array, holds a `T`, and nobody writes it meanwhile.
        unsafe { arch::read(self.at(index)) }
    }

    #[inline(always)]
    pub fn set(self, index: u32, value: T) {
        // SAFETY: the element is in the array, and nobody else uses it meanwhile.
        unsafe { arch::write(self.at(index), value) };
    }

    #[inline(always)]
    pub fn prefetch(self, index: u32) {
        arch::prefetch(self.at(index).cast(), true);
    }

    /// The part of `range` that is in the array.
    #[inline(always)]
    fn range(self, range: Range<u32>) -> *mut [T] {
        let end = range.end.min(self.last + 1);
        let start = range.start.min(end);
        let first = pointer(element(self.address, start, size_of::<T>() as u32));
        core::ptr::slice_from_raw_parts_mut(first, (end - start) as usize)
    }

    /// # Safety
    ///
    /// Nobody writes these elements while the slice is used.
    #[inline(always)]
    pub unsafe fn slice(self, range: Range<u32>) -> &'a [T] {
        // SAFETY: the range is cut to the array, and nobody writes its elements while the slice is used.
        unsafe { &*self.range(range) }
    }

    /// # Safety
    ///
    /// Nobody else uses these elements while the slice is used.
    #[inline(always)]
    pub unsafe fn slice_mut(self, range: Range<u32>) -> &'a mut [T] {
        // SAFETY: the range is cut to the array, and nobody else uses its elements while the slice is used.
        unsafe { &mut *self.range(range) }
    }

    /// # Safety
    ///
    /// As for `slice`.
    #[inline(always)]
    pub unsafe fn lend(self, index: u32) -> &'a T {
        // SAFETY: the index is cut to the array, and nobody writes the element while it is lent.
        unsafe { &*self.at(index) }
    }

    /// # Safety
    ///
    /// As for `slice`, and the index is in the array.
    #[inline(always)]
    pub unsafe fn lend_unchecked(self, index: u32) -> &'a T {
        // SAFETY: the index is in the array, and nobody writes the element while it is lent.
        unsafe { &*pointer(element(self.address, index, size_of::<T>() as u32)) }
    }

    /// # Safety
    ///
    /// As for `slice_mut`.
    #[inline(always)]
    pub unsafe fn lend_mut(self, index: u32) -> &'a mut T {
        // SAFETY: the index is cut to the array, and nobody else uses the element while it is lent.
        unsafe { &mut *self.at(index) }
    }
}

/// The same array as atomic words, for a stage in which several helpers use one element.
impl Array<'_, u32> {
    #[inline(always)]
    pub fn load(self, index: u32) -> u32 {
        // SAFETY: the word is in the array.
        unsafe { arch::load32(self.at(index)) }
    }

    #[inline(always)]
    pub fn store(self, index: u32, value: u32) {
        // SAFETY: the index is cut to the array, and helpers that share a word in a stage only access it atomically.
        unsafe { arch::store32(self.at(index), value) };
    }

    #[inline(always)]
    pub fn fetch_add(self, index: u32, value: u32) -> u32 {
        // SAFETY: the index is cut to the array, and helpers that share a word in a stage only access it atomically.
        unsafe { arch::add32(self.at(index), value) }
    }

    /// This method, `set_bit` and `clear_bit` treat the array as a set of bits, 32 in each word.
    #[inline(always)]
    pub fn has_bit(self, number: u32) -> bool {
        self.load(number / 32) >> (number % 32) & 1 != 0
    }

    #[inline(always)]
    pub fn set_bit(self, number: u32) {
        // SAFETY: the index is cut to the array, and helpers that share a word in a stage only access it atomically.
        unsafe { arch::or32(self.at(number / 32), 1 << (number % 32)) };
    }

    #[inline(always)]
    pub fn clear_bit(self, number: u32) {
        // SAFETY: the index is cut to the array, and helpers that share a word in a stage only access it atomically.
        unsafe { arch::and32(self.at(number / 32), !(1 << (number % 32))) };
    }
}

impl<'a> Array<'a, u64> {
    #[inline(always)]
    pub fn word(self, index: u32) -> AtomicWord<'a> {
        // SAFETY: the word is in the array.
        unsafe { AtomicWord::at(self.at(index).addr() as u64) }
    }
}

/// The memory of a kernel that moves in rounds.
///
/// Between rounds it is all the worker's. During a round, a task has the elements of its own items, and may
/// read what no task of its stage writes. Any other access is atomic. `raw::rounds` lists what each stage
/// writes, and `tasks.rs` has the protocol that orders one stage after another.
#[derive(Clone, Copy, Debug)]
pub struct RoundMemory<'a> {
    worker: &'a WorkerMap,
    map: &'a RoundMap,
}

impl<'a> RoundMemory<'a> {
    /// `None` unless the worker's kernel moves in rounds.
    ///
    /// # Safety
    ///
    /// The map's regions are valid for `'a`, and were seeded.
    #[inline(always)]
    pub unsafe fn of(worker: &'a WorkerMap) -> Option<Self> {
        // SAFETY: a `rounds` that is not 0 is a `RoundMap` in a region that is valid for `'a`. Only the seed writes it.
        (worker.rounds != 0).then(|| Self { worker, map: unsafe { &*pointer(worker.rounds) } })
    }

    #[inline(always)]
    pub(crate) fn actor_type(self) -> u32 {
        self.worker.actor_type
    }

    #[inline(always)]
    pub(crate) fn shape(self) -> &'a RoundShape {
        &self.map.shape
    }

    #[inline(always)]
    pub(super) fn address(self, part: Part) -> u64 {
        self.worker.rounds.wrapping_add(self.map.offset(part))
    }

    /// # Safety
    ///
    /// The part was laid out for `T`s.
    #[inline(always)]
    pub(crate) unsafe fn array<T>(self, part: Part) -> Array<'a, T> {
        let address = self.address(part);
        Array { address, last: self.map.length(part).wrapping_sub(1), elements: PhantomData }
    }

    /// # Safety
    ///
    /// The kernel's actors are `A`s.
    #[inline(always)]
    pub(crate) unsafe fn states<A>(self) -> Array<'a, A> {
        let address = self.worker.shard + self.worker.route.states;
        Array { address, last: self.shape().slots - 1, elements: PhantomData }
    }

    #[inline(always)]
    pub(crate) fn generations(self) -> Array<'a, u32> {
        let address = self.worker.shard.wrapping_add(self.worker.route.generations);
        Array { address, last: self.shape().slots.wrapping_sub(1), elements: PhantomData }
    }

    /// One of the parts that have a `u32` for each element.
    #[inline(always)]
    pub(crate) fn numbers(self, part: Part) -> Array<'a, u32> {
        assert!(part.has_numbers());
        // SAFETY: the assertion shows that the part's elements are `u32`s.
        unsafe { self.array(part) }
    }

    /// The bits of the actors that were woken for the phase of this parity.
    #[inline(always)]
    pub(crate) fn woken(self, parity: u32) -> Array<'a, u32> {
        if parity & 1 == 0 { self.numbers(Part::Woken) } else { self.numbers(Part::OtherWoken) }
    }

    /// The codes of the pushes for the phase of this parity.
    #[inline(always)]
    pub(crate) fn pushes(self, parity: u32) -> Array<'a, u64> {
        // SAFETY: both parts were laid out as arrays of `u64`.
        unsafe {
            if parity & 1 == 0 { self.array(Part::Pushes) } else { self.array(Part::OtherPushes) }
        }
    }

    #[inline(always)]
    pub(crate) fn flags(self, flag: BlockFlag) -> Flags<'a> {
        Flags(self.numbers(Part::Flags), flag as u32)
    }

    /// Whether each block has an actor to run in the phase of this parity.
    #[inline(always)]
    pub(crate) fn due(self, parity: u32) -> Flags<'a> {
        Flags(self.numbers(Part::Flags), BlockFlag::IsDue as u32 + (parity & 1))
    }

    #[inline(always)]
    pub(crate) fn signal(self, signal: Signal) -> AtomicWord<'a> {
        self.signal_line(signal as u32)
    }

    #[inline(always)]
    pub(super) fn signal_line(self, number: u32) -> AtomicWord<'a> {
        // SAFETY: the signals were laid out as an array of `u64`.
        unsafe { self.array(Part::Signals) }.word(number.wrapping_mul(Signal::STRIDE))
    }

    #[inline(always)]
    pub(crate) fn state(self) -> Place<'a, RoundState> {
        // SAFETY: the part holds a `RoundState`. Only the leader of whoever has the actors writes it, between stages.
        unsafe { Place::at(self.address(Part::State)) }
    }

    #[inline(always)]
    pub(crate) fn orders(self) -> Place<'a, RoundOrders> {
        // SAFETY: the part holds a `RoundOrders`, which only the worker uses.
        unsafe { Place::at(self.address(Part::Orders)) }
    }

    #[inline(always)]
    fn record_address(self, number: u64) -> u64 {
        let history = self.address(Part::History);
        element(history, number as u32 % RoundRecord::COUNT, size_of::<RoundRecord>() as u32)
    }

    /// The bytes of the record of round `number`, where the first round is 1.
    #[inline(always)]
    pub(crate) fn record(self, number: u64) -> Payload<'a> {
        // SAFETY: the record is in its part, and is the worker's while that has the actors.
        unsafe { Payload::at(self.record_address(number), size_of::<RoundRecord>() as u32) }
    }

    /// Writes the record of the round that has just ended.
    #[inline(always)]
    pub(crate) fn set_record<T: Data>(self, state: &RoundState, total: T) {
        const { assert!(size_of::<T>() <= RoundRecord::MAX_TOTAL) };
        let address = self.record_address(state.number);
        let flags = u64::from(state.is_due == 0) << 32 | u64::from(state.is_finished) << 48;
        // SAFETY: the record is in its part, these are its first fields, and the total fits.
        unsafe {
            Place::at(address).set([state.number, state.ran, flags | u64::from(state.alive)]);
            write_payload(pointer(address + offset_of!(RoundRecord, total) as u64), total);
        }
    }

    #[inline(always)]
    pub(crate) fn host_word(self, word: Word) -> HostWord<'a> {
        SharedPart(self.worker).word(word)
    }

    /// Notes that a message may have changed or stopped this actor. Several lanes may do so at once.
    #[inline(always)]
    pub(crate) fn touch(self, index: u32) {
        self.flags(BlockFlag::IsTouched).set(index / BLOCK, true);
        self.signal(Signal::IsTouched).store(1);
    }

    /// Wakes an actor for the next round. The actor's message handlers ask for this.
    #[inline(always)]
    pub(crate) fn wake(self, index: u32) {
        self.numbers(Part::Awake).set_bit(index);
        self.signal(Signal::IsWoken).store(1);
    }
}

/// One atomic flag of each block.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Flags<'a>(Array<'a, u32>, u32);

impl Flags<'_> {
    #[inline(always)]
    pub fn get(self, block: u32) -> bool {
        self.0.load(block * BlockFlag::COUNT + self.1) != 0
    }

    /// Writes only if the flag changes, so that helpers which set the same flag do not fight over its cache line.
    #[inline(always)]
    pub fn set(self, block: u32, value: bool) {
        if self.get(block) != value {
            self.0.store(block * BlockFlag::COUNT + self.1, value.into());
        }
    }
}

impl<'a> Worker<'a> {
    /// `None` unless its kernel moves in rounds.
    #[inline(always)]
    pub(crate) fn rounds(self) -> Option<RoundMemory<'a>> {
        // SAFETY: a worker's regions are valid for `'a`, and were seeded.
        unsafe { RoundMemory::of(self.map) }
    }
}

/// The views around one place of a grid.
#[derive(Debug)]
pub struct GridPlace<'a, V> {
    pub coordinates: [u32; 2],
    pub sides: [u32; 2],
    own: *const V,
    /// The offsets, in views, from this place to its neighbours: left, right, above and below.
    steps: [isize; 4],
    views: PhantomData<&'a [V]>,
}

impl<'a, V: Copy> GridPlace<'a, V> {
    /// `IS_INNER` lets the compiler see that the neighbours in a row lie side by side.
    ///
    /// # Safety
    ///
    /// There is a view for each place, and the coordinates are within the sides. With `IS_INNER`, the column
    /// is neither the first nor the last.
    #[inline(always)]
    pub(crate) unsafe fn new<const IS_INNER: bool>(
        views: &'a [V],
        sides: [u32; 2],
        [column, row]: [usize; 2],
    ) -> Self {
        let [width, height] = sides.map(|side| side as isize);
        let [x, y] = [column as isize, row as isize];
        let steps = [
            if IS_INNER || x != 0 { -1 } else { width - 1 },
            if IS_INNER || x != width - 1 { 1 } else { 1 - width },
            if y != 0 { -width } else { (height - 1) * width },
            if y != height - 1 { width } else { (1 - height) * width },
        ];
        // SAFETY: the coordinates are within the sides, and `views` has an element for each place.
        let own = unsafe { views.as_ptr().offset(y * width + x) };
        Self { coordinates: [column as u32, row as u32], sides, own, steps, views: PhantomData }
    }

    #[inline(always)]
    pub fn around(&self) -> [V; 8] {
        let [left, right, up, down] = self.steps;
        // SAFETY: a step along each axis leads to another place of the grid.
        let at = |across: isize, along: isize| unsafe { *self.own.offset(along).offset(across) };
        [
            at(left, up),
            at(0, up),
            at(right, up),
            at(left, 0),
            at(right, 0),
            at(left, down),
            at(0, down),
            at(right, down),
        ]
    }
}
