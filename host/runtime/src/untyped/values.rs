//! Checks of the bytes that a caller gives as values.

use std::borrow::Cow;

use warpring_core::raw::Layout;

use crate::checkpoint::scrub;
use crate::model::Error;

/// The canonical form of `count` values of a type.
///
/// # Errors
///
/// If the bytes are not exactly `count` valid values.
pub fn checked<'a>(layout: &Layout, bytes: &'a [u8], count: usize) -> Result<Cow<'a, [u8]>, Error> {
    check_size(layout, bytes, count)?;
    let mut bytes = Cow::Borrowed(bytes);
    if !layout.is_plain {
        scrub(layout, bytes.to_mut()).map_err(Error::Invalid)?;
    }
    Ok(bytes)
}

/// Like [`checked`], for keys, in which equal floats get the same bytes.
///
/// # Errors
///
/// As for that call.
pub fn checked_keys<'a>(
    layout: &'static Layout,
    bytes: &'a [u8],
    count: usize,
) -> Result<Cow<'a, [u8]>, Error> {
    let mut keys = checked(layout, bytes, count)?;
    if layout.has_floats {
        keys.to_mut().chunks_mut(layout.size).for_each(|key| layout.canonicalize_key(key));
    }
    Ok(keys)
}

/// Like [`checked`], but makes the bytes canonical in place.
pub(super) fn check(layout: &Layout, bytes: &mut [u8], count: usize) -> Result<(), Error> {
    check_size(layout, bytes, count)?;
    scrub(layout, bytes).map_err(Error::Invalid)
}

fn check_size(layout: &Layout, bytes: &[u8], count: usize) -> Result<(), Error> {
    if count.checked_mul(layout.size) == Some(bytes.len()) {
        return Ok(());
    }
    let (size, name) = (bytes.len(), layout.name);
    Err(Error::Invalid(format!("{size} bytes are not {count} values of `{name}`")))
}
