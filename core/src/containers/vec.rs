//! A vector of fixed capacity.

use core::cmp::Ordering;
use core::hash::{Hash, Hasher};
use core::mem::{offset_of, replace};
use core::ops::{Deref, DerefMut};
use core::{array, fmt, iter, slice};

use super::{CapacityError, checked_capacity};
use crate::Data;
use crate::raw::{Bytes, Field, Form, Layout, are_valid, copy_live_elements, zeroed};

/// Up to `N` values, stored in place. It is used as a slice. Zeros are an empty one.
///
/// ```
/// # use warpring_core::prelude::*;
/// let mut primes = FixedVec::<u32, 3>::try_from([5, 2])?;
/// primes.push(3)?;
/// assert!(primes.push(7).is_err());
/// primes.swap(0, 1);
/// assert_eq!(primes, [2, 5, 3]);
/// # Ok::<(), Fault>(())
/// ```
#[derive(Clone, Copy)]
#[repr(C)]
pub struct FixedVec<T, const N: usize> {
    /// At most `N`.
    len: u32,
    items: [T; N],
}

impl<T: Data, const N: usize> FixedVec<T, N> {
    /// An empty vector.
    #[inline]
    pub const fn new() -> Self {
        const { checked_capacity(N) };
        zeroed()
    }

    /// `N`.
    #[inline]
    pub const fn capacity(&self) -> usize {
        N
    }

    /// Whether it has `N` values.
    #[inline]
    pub const fn is_full(&self) -> bool {
        self.len as usize == N
    }

    /// Adds a value at the end.
    ///
    /// # Errors
    ///
    /// Hands the value back if the vector is full.
    #[inline]
    pub fn push(&mut self, value: T) -> Result<(), CapacityError<T>> {
        let Some(slot) = self.items.get_mut(self.len as usize) else {
            return Err(CapacityError(value));
        };
        *slot = value;
        self.len += 1;
        Ok(())
    }

    /// Removes the last value.
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        let value = replace(self.last_mut()?, zeroed());
        self.len -= 1;
        Some(value)
    }

    /// Adds a value at `index`, and moves those after it up.
    ///
    /// # Errors
    ///
    /// Hands the value back if the vector is full.
    ///
    /// # Panics
    ///
    /// If `index` is greater than the length.
    #[inline]
    #[track_caller]
    pub fn insert(&mut self, index: usize, value: T) -> Result<(), CapacityError<T>> {
        assert!(index <= self.len(), "the index is out of bounds");
        self.push(value)?;
        (index + 1..self.len()).rev().for_each(|at| self.swap(at - 1, at));
        Ok(())
    }

    /// Removes the value at `index`, and moves those after it down.
    ///
    /// # Panics
    ///
    /// If `index` is out of bounds.
    #[inline]
    #[track_caller]
    pub fn remove(&mut self, index: usize) -> T {
        assert!(index < self.len(), "the index is out of bounds");
        (index + 1..self.len()).for_each(|at| self.swap(at - 1, at));
        self.swap_remove(self.len() - 1)
    }

    /// Removes the value at `index`, and puts the last one in its place.
    ///
    /// # Panics
    ///
    /// If `index` is out of bounds.
    #[inline]
    #[track_caller]
    pub fn swap_remove(&mut self, index: usize) -> T {
        assert!(index < self.len(), "the index is out of bounds");
        let last = self.len() - 1;
        self.swap(index, last);
        self.pop().unwrap_or_else(zeroed)
    }

    /// Keeps only the values for which `keep` is true, in their order.
    #[inline]
    pub fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        let mut kept = 0;
        for index in 0..self.len() {
            if self.get(index).is_some_and(&mut keep) {
                self.swap(kept, index);
                kept += 1;
            }
        }
        self.truncate(kept);
    }

    /// Keeps only the first `len` values.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len().min(len) as u32;
    }

    /// Removes every value.
    #[inline]
    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// Adds all of `values` at the end.
    ///
    /// # Errors
    ///
    /// If they do not all fit. None is added then.
    #[inline]
    pub fn extend_from_slice(&mut self, values: &[T]) -> Result<(), CapacityError>
    where
        T: Clone,
    {
        let (start, end) = (self.len(), self.len().saturating_add(values.len()));
        self.items.get_mut(start..end).ok_or(CapacityError(()))?.clone_from_slice(values);
        self.len = end as u32;
        Ok(())
    }
}

impl<T, const N: usize> FixedVec<T, N> {
    /// The values.
    #[inline]
    pub fn as_slice(&self) -> &[T] {
        self.items.get(..self.len as usize).unwrap_or_default()
    }

    /// The values, mutably.
    #[inline]
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        self.items.get_mut(..self.len as usize).unwrap_or_default()
    }
}

// SAFETY: zeros are an empty vector, and the layout lists both fields.
unsafe impl<T: Data, const N: usize> Bytes for FixedVec<T, N> {
    #[inline]
    unsafe fn copy_live<const IS_KEY: bool>(from: *const u8, to: *mut u8) {
        let items = offset_of!(Self, items);
        // SAFETY: `from` is a vector, whose length comes first and is at most `N`. `to` is as large, and lies apart.
        unsafe {
            let len = from.cast::<u32>().read_unaligned();
            to.cast::<u32>().write_unaligned(len);
            copy_live_elements::<T, IS_KEY>(from.add(items), to.add(items), len as usize);
        }
    }

    #[inline]
    unsafe fn is_value(bytes: *const u8) -> bool {
        // SAFETY: `bytes` is as large as a vector, which begins with its length. Even the unused slots are `T`s.
        unsafe {
            bytes.cast::<u32>().read_unaligned() as usize <= N
                && are_valid::<T>(bytes.add(offset_of!(Self, items)), N)
        }
    }
}

impl<T: Data, const N: usize> Data for FixedVec<T, N> {
    const LAYOUT: &'static Layout = &Layout::of_form::<Self>(
        Form::Vec { capacity: checked_capacity(N) },
        "FixedVec",
        &[
            Field::new("len", 0, u32::LAYOUT),
            Field::new("items", offset_of!(Self, items), <[T; N]>::LAYOUT),
        ],
    );
}

impl<T: Data, const N: usize> Default for FixedVec<T, N> {
    #[inline]
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const N: usize> Deref for FixedVec<T, N> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        self.as_slice()
    }
}

impl<T, const N: usize> DerefMut for FixedVec<T, N> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        self.as_mut_slice()
    }
}

impl<T, const N: usize> AsRef<[T]> for FixedVec<T, N> {
    #[inline]
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T: Data + Clone, const N: usize> TryFrom<&[T]> for FixedVec<T, N> {
    type Error = CapacityError;

    #[inline]
    fn try_from(values: &[T]) -> Result<Self, CapacityError> {
        let mut vector = Self::new();
        vector.extend_from_slice(values).map(|()| vector)
    }
}

impl<T: Data, const N: usize, const M: usize> TryFrom<[T; M]> for FixedVec<T, N> {
    type Error = CapacityError;

    #[inline]
    fn try_from(values: [T; M]) -> Result<Self, CapacityError> {
        let mut vector = Self::new();
        values.into_iter().try_for_each(|value| vector.push(value)).or(Err(CapacityError(())))?;
        Ok(vector)
    }
}

impl<T, const N: usize> IntoIterator for FixedVec<T, N> {
    type Item = T;
    type IntoIter = iter::Take<array::IntoIter<T, N>>;

    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        self.items.into_iter().take(self.len as usize)
    }
}

impl<'a, T, const N: usize> IntoIterator for &'a FixedVec<T, N> {
    type Item = &'a T;
    type IntoIter = slice::Iter<'a, T>;

    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, T, const N: usize> IntoIterator for &'a mut FixedVec<T, N> {
    type Item = &'a mut T;
    type IntoIter = slice::IterMut<'a, T>;

    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}

impl<T: PartialEq, const N: usize> PartialEq for FixedVec<T, N> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: PartialEq, const N: usize> PartialEq<[T]> for FixedVec<T, N> {
    #[inline]
    fn eq(&self, other: &[T]) -> bool {
        **self == *other
    }
}

impl<T: PartialEq, const N: usize, const M: usize> PartialEq<[T; M]> for FixedVec<T, N> {
    #[inline]
    fn eq(&self, other: &[T; M]) -> bool {
        **self == *other
    }
}

impl<T: Eq, const N: usize> Eq for FixedVec<T, N> {}

impl<T: PartialOrd, const N: usize> PartialOrd for FixedVec<T, N> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.as_slice().partial_cmp(other)
    }
}

impl<T: Ord, const N: usize> Ord for FixedVec<T, N> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_slice().cmp(other)
    }
}

impl<T: Hash, const N: usize> Hash for FixedVec<T, N> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_slice().hash(state);
    }
}

impl<T: fmt::Debug, const N: usize> fmt::Debug for FixedVec<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_slice().fmt(f)
    }
}
