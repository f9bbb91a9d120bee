//! Text of fixed capacity.

use core::borrow::Borrow;
use core::fmt;
use core::hash::{Hash, Hasher};
use core::ops::Deref;
use core::str::FromStr;

use super::{CapacityError, FixedVec};
use crate::Data;
use crate::raw::{Bytes, Form, Layout};

/// Up to `N` bytes of UTF-8, stored in place. It is used as a `str`. Zeros are an empty one.
///
/// ```
/// # use warpring_core::prelude::*;
/// let mut name = FixedString::<8>::try_from("Zoë")?;
/// name.push_str(" B.")?;
/// assert!(name.push('é').is_err());
/// assert_eq!(name, "Zoë B.");
/// # Ok::<(), Fault>(())
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct FixedString<const N: usize>(FixedVec<u8, N>);

impl<const N: usize> FixedString<N> {
    /// An empty string.
    #[inline]
    pub const fn new() -> Self {
        Self(FixedVec::new())
    }

    /// As much of `text` as fits, in whole characters.
    #[inline]
    pub fn truncated(text: &str) -> Self {
        // Indexing a `str` could panic by way of a recursion, which the device build refuses.
        let front = text.get(..text.floor_char_boundary(N));
        front.and_then(|front| front.try_into().ok()).unwrap_or_default()
    }

    /// `N`.
    #[inline]
    pub const fn capacity(&self) -> usize {
        N
    }

    /// The text.
    #[inline]
    pub fn as_str(&self) -> &str {
        // SAFETY: only whole characters are added or removed, and bytes from outside are validated.
        unsafe { str::from_utf8_unchecked(&self.0) }
    }

    /// Adds text at the end.
    ///
    /// # Errors
    ///
    /// If it does not all fit. None of it is added then.
    #[inline]
    pub fn push_str(&mut self, text: &str) -> Result<(), CapacityError> {
        self.0.extend_from_slice(text.as_bytes())
    }

    /// Adds a character at the end.
    ///
    /// # Errors
    ///
    /// If it does not fit.
    #[inline]
    pub fn push(&mut self, character: char) -> Result<(), CapacityError> {
        self.push_str(character.encode_utf8(&mut [0; 4]))
    }

    /// Removes the last character.
    #[inline]
    pub fn pop(&mut self) -> Option<char> {
        let (start, character) = self.char_indices().next_back()?;
        self.0.truncate(start);
        Some(character)
    }

    /// Keeps only the whole characters in the first `len` bytes.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.0.truncate(self.floor_char_boundary(len));
    }

    /// Removes all of the text.
    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }
}

// SAFETY: it is a vector of bytes, whose form has them checked for UTF-8. Zeros are an empty string.
unsafe impl<const N: usize> Bytes for FixedString<N> {
    #[inline]
    unsafe fn copy_live<const IS_KEY: bool>(from: *const u8, to: *mut u8) {
        // SAFETY: the type is `repr(transparent)`, so `from` points to a vector of bytes, and `to`
        // to zeros of its size.
        unsafe { FixedVec::<u8, N>::copy_live::<IS_KEY>(from, to) };
    }

    #[inline]
    unsafe fn is_value(bytes: *const u8) -> bool {
        // SAFETY: `bytes` is as large as the string. The text follows its length, which is checked against `N` first.
        unsafe {
            let len = bytes.cast::<u32>().read_unaligned() as usize;
            len <= N
                && str::from_utf8(core::slice::from_raw_parts(bytes.add(size_of::<u32>()), len))
                    .is_ok()
        }
    }
}

impl<const N: usize> Data for FixedString<N> {
    const LAYOUT: &'static Layout = &Layout::of_form::<Self>(
        Form::String { capacity: N },
        "FixedString",
        FixedVec::<u8, N>::LAYOUT.fields,
    );
}

impl<const N: usize> Deref for FixedString<N> {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl<const N: usize> AsRef<str> for FixedString<N> {
    #[inline]
    fn as_ref(&self) -> &str {
        self
    }
}

impl<const N: usize> Borrow<str> for FixedString<N> {
    #[inline]
    fn borrow(&self) -> &str {
        self
    }
}

impl<const N: usize> TryFrom<&str> for FixedString<N> {
    type Error = CapacityError;

    #[inline]
    fn try_from(text: &str) -> Result<Self, CapacityError> {
        text.as_bytes().try_into().map(Self)
    }
}

impl<const N: usize> FromStr for FixedString<N> {
    type Err = CapacityError;

    #[inline]
    fn from_str(text: &str) -> Result<Self, CapacityError> {
        text.try_into()
    }
}

impl<const N: usize> PartialEq<str> for FixedString<N> {
    #[inline]
    fn eq(&self, other: &str) -> bool {
        self.as_str() == other
    }
}

impl<const N: usize> PartialEq<&str> for FixedString<N> {
    #[inline]
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

/// As a `str` hashes, which `Borrow` requires.
impl<const N: usize> Hash for FixedString<N> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

/// A piece that does not fit is an error. The pieces before it stay.
impl<const N: usize> fmt::Write for FixedString<N> {
    #[inline]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push_str(text).or(Err(fmt::Error))
    }
}

impl<const N: usize> fmt::Display for FixedString<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self.as_str(), f)
    }
}

impl<const N: usize> fmt::Debug for FixedString<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}
