//! A ring of fixed capacity.

use core::hash::{Hash, Hasher};
use core::iter::Chain;
use core::mem::{offset_of, replace};
use core::ops::{Index, IndexMut};
use core::{fmt, slice};

use super::checked_capacity;
use crate::Data;
use crate::raw::{Bytes, Field, Form, Layout, are_valid, copy_live_elements, zeroed};

/// The last `N` values that were pushed, stored in place: a sliding window, or a queue. Index 0 is the
/// oldest. Zeros are an empty one.
///
/// ```
/// # use warpring_core::prelude::*;
/// let mut window: FixedRing<u32, 3> = (1..=3).collect();
/// assert_eq!(window.push(4), Some(1));
/// assert_eq!(window.iter().sum::<u32>(), 2 + 3 + 4);
/// assert_eq!(window.pop_front(), Some(2));
/// ```
#[derive(Clone, Copy)]
#[repr(C)]
pub struct FixedRing<T, const N: usize> {
    /// At most `N`.
    len: u32,
    /// The slot of the oldest value: less than `N`, or 0.
    start: u32,
    items: [T; N],
}

impl<T: Data, const N: usize> FixedRing<T, N> {
    /// An empty ring.
    #[inline]
    pub const fn new() -> Self {
        const { checked_capacity(N) };
        zeroed()
    }

    /// Adds a value as the newest. If the ring was full, this removes the oldest and returns it.
    #[inline]
    pub fn push(&mut self, value: T) -> Option<T> {
        let slot = self.slot(self.len());
        let Some(place) = self.items.get_mut(slot) else {
            // The capacity is 0.
            return Some(value);
        };
        let old = replace(place, value);
        if self.is_full() {
            self.start = self.slot(1) as u32;
            return Some(old);
        }
        self.len += 1;
        None
    }

    /// Removes the oldest value.
    #[inline]
    pub fn pop_front(&mut self) -> Option<T> {
        let value = replace(self.get_mut(0)?, zeroed());
        (self.start, self.len) = (self.slot(1) as u32, self.len - 1);
        Some(value)
    }

    /// Removes the newest value.
    #[inline]
    pub fn pop_back(&mut self) -> Option<T> {
        let value = replace(self.back_mut()?, zeroed());
        self.len -= 1;
        Some(value)
    }
}

impl<T, const N: usize> FixedRing<T, N> {
    /// The slot of the value at `index`, which is at most `N`.
    #[inline]
    const fn slot(&self, index: usize) -> usize {
        let slot = self.start as usize + index;
        if slot < N { slot } else { slot - N }
    }

    /// `N`.
    #[inline]
    pub const fn capacity(&self) -> usize {
        N
    }

    /// How many values it has.
    #[inline]
    pub const fn len(&self) -> usize {
        self.len as usize
    }

    /// Whether it has no value.
    #[inline]
    pub const fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether it has `N` values, so that a push removes one.
    #[inline]
    pub const fn is_full(&self) -> bool {
        self.len() == N
    }

    /// Removes every value.
    #[inline]
    pub const fn clear(&mut self) {
        (self.start, self.len) = (0, 0);
    }

    /// The value at `index`, counted from the oldest.
    #[inline]
    pub fn get(&self, index: usize) -> Option<&T> {
        if index < self.len() { self.items.get(self.slot(index)) } else { None }
    }

    /// The value at `index`, mutably.
    #[inline]
    pub fn get_mut(&mut self, index: usize) -> Option<&mut T> {
        let slot = (index < self.len()).then(|| self.slot(index))?;
        self.items.get_mut(slot)
    }

    /// The oldest value.
    #[inline]
    pub fn front(&self) -> Option<&T> {
        self.get(0)
    }

    /// The newest value.
    #[inline]
    pub fn back(&self) -> Option<&T> {
        self.get(self.len().checked_sub(1)?)
    }

    /// The newest value, mutably.
    #[inline]
    pub fn back_mut(&mut self) -> Option<&mut T> {
        self.get_mut(self.len().checked_sub(1)?)
    }

    /// The values from the oldest on, in two parts.
    #[inline]
    pub fn as_slices(&self) -> (&[T], &[T]) {
        let (wrapped, first) = self.items.split_at(N.min(self.start as usize));
        let count = first.len().min(self.len());
        (first.split_at(count).0, wrapped.get(..self.len() - count).unwrap_or_default())
    }

    /// The values from the oldest on.
    #[inline]
    pub fn iter(&self) -> Chain<slice::Iter<'_, T>, slice::Iter<'_, T>> {
        let (first, wrapped) = self.as_slices();
        first.iter().chain(wrapped)
    }

    /// The values from the oldest on, mutably.
    #[inline]
    pub fn iter_mut(&mut self) -> Chain<slice::IterMut<'_, T>, slice::IterMut<'_, T>> {
        let len = self.len();
        let (wrapped, first) = self.items.split_at_mut(N.min(self.start as usize));
        let count = first.len().min(len);
        let wrapped = wrapped.get_mut(..len - count).unwrap_or_default();
        first.split_at_mut(count).0.iter_mut().chain(wrapped)
    }
}

// SAFETY: zeros are an empty ring, and the layout lists all three fields.
unsafe impl<T: Data, const N: usize> Bytes for FixedRing<T, N> {
    #[inline]
    unsafe fn copy_live<const IS_KEY: bool>(from: *const u8, to: *mut u8) {
        let slot = |number: usize| offset_of!(Self, items) + number * size_of::<T>();
        // SAFETY: `from` is a ring, whose length and start come first and are at most `N`. `to` is
        // as large, and lies apart.
        unsafe {
            let [len, start] = from.cast::<[u32; 2]>().read_unaligned().map(|word| word as usize);
            let count = len.min(N - start);
            to.cast::<u32>().write_unaligned(len as u32);
            copy_live_elements::<T, IS_KEY>(from.add(slot(start)), to.add(slot(0)), count);
            copy_live_elements::<T, IS_KEY>(from.add(slot(0)), to.add(slot(count)), len - count);
        }
    }

    #[inline]
    unsafe fn is_value(bytes: *const u8) -> bool {
        // SAFETY: `bytes` is as large as a ring, which begins with its length and start. Even the
        // unused slots are `T`s.
        unsafe {
            let [len, start] = bytes.cast::<[u32; 2]>().read_unaligned().map(|word| word as usize);
            len <= N && start < N.max(1) && are_valid::<T>(bytes.add(offset_of!(Self, items)), N)
        }
    }
}

impl<T: Data, const N: usize> Data for FixedRing<T, N> {
    const LAYOUT: &'static Layout = &Layout::of_form::<Self>(
        Form::Ring { capacity: checked_capacity(N) },
        "FixedRing",
        &[
            Field::new("len", 0, u32::LAYOUT),
            Field::new("start", offset_of!(Self, start), u32::LAYOUT),
            Field::new("items", offset_of!(Self, items), <[T; N]>::LAYOUT),
        ],
    );
}

impl<T: Data, const N: usize> Default for FixedRing<T, N> {
    #[inline]
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const N: usize> Index<usize> for FixedRing<T, N> {
    type Output = T;

    #[inline]
    #[track_caller]
    fn index(&self, index: usize) -> &T {
        let Some(value) = self.get(index) else { panic!("the index is out of bounds") };
        value
    }
}

impl<T, const N: usize> IndexMut<usize> for FixedRing<T, N> {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, index: usize) -> &mut T {
        let Some(value) = self.get_mut(index) else { panic!("the index is out of bounds") };
        value
    }
}

/// Pushes each value, so only the last `N` stay.
impl<T: Data, const N: usize> Extend<T> for FixedRing<T, N> {
    #[inline]
    fn extend<I: IntoIterator<Item = T>>(&mut self, values: I) {
        values.into_iter().for_each(|value| drop(self.push(value)));
    }
}

/// Keeps the last `N` values.
impl<T: Data, const N: usize> FromIterator<T> for FixedRing<T, N> {
    #[inline]
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        let mut ring = Self::new();
        ring.extend(values);
        ring
    }
}

impl<'a, T, const N: usize> IntoIterator for &'a FixedRing<T, N> {
    type Item = &'a T;
    type IntoIter = Chain<slice::Iter<'a, T>, slice::Iter<'a, T>>;

    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, T, const N: usize> IntoIterator for &'a mut FixedRing<T, N> {
    type Item = &'a mut T;
    type IntoIter = Chain<slice::IterMut<'a, T>, slice::IterMut<'a, T>>;

    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}

impl<T: PartialEq, const N: usize> PartialEq for FixedRing<T, N> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other)
    }
}

impl<T: Eq, const N: usize> Eq for FixedRing<T, N> {}

impl<T: Hash, const N: usize> Hash for FixedRing<T, N> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.len.hash(state);
        self.iter().for_each(|value| value.hash(state));
    }
}

impl<T: fmt::Debug, const N: usize> fmt::Debug for FixedRing<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self).finish()
    }
}
