//! One array in the memory of rounds.

use core::marker::PhantomData;
use core::ops::Range;

use crate::raw::arch;
use crate::raw::mem::{AtomicWord, element, pointer};

/// An array whose elements the holder may read and write with plain accesses, while they are its own by the
/// rules of `RoundMemory`. An index beyond its end stands for the last element.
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
    /// # Safety
    ///
    /// The address is that of `last + 1` valid `T`s, which last for `'a`.
    #[inline(always)]
    pub(super) unsafe fn new(address: u64, last: u32) -> Self {
        Self { address, last, elements: PhantomData }
    }

    #[inline(always)]
    pub fn at(self, index: u32) -> *mut T {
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
    /// Nobody writes the element while it is lent.
    #[inline(always)]
    pub unsafe fn lend(self, index: u32) -> &'a T {
        // SAFETY: the index is cut to the array, and nobody writes the element while it is lent.
        unsafe { &*self.at(index) }
    }

    /// # Safety
    ///
    /// The index is in the array, and nobody writes the element while it is lent.
    #[inline(always)]
    pub unsafe fn lend_unchecked(self, index: u32) -> &'a T {
        // SAFETY: the index is in the array, and nobody writes the element while it is lent.
        unsafe { &*pointer(element(self.address, index, size_of::<T>() as u32)) }
    }

    /// # Safety
    ///
    /// The index is in the array, and nobody else uses the element while it is lent.
    #[inline(always)]
    pub unsafe fn lend_mut_unchecked(self, index: u32) -> &'a mut T {
        // SAFETY: the index is in the array, and nobody else uses the element while it is lent.
        unsafe { &mut *pointer(element(self.address, index, size_of::<T>() as u32)) }
    }

    /// # Safety
    ///
    /// Nobody else uses the element while it is lent.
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

    /// Sets a word that is 0 or 1. It writes only if that changes it, so that helpers do not fight over its cache line.
    #[inline(always)]
    pub fn set_flag(self, index: u32, value: bool) {
        if self.load(index) != u32::from(value) {
            self.store(index, value.into());
        }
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
