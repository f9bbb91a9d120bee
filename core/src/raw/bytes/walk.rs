//! Checks, cleans and visits bytes by their layout, where their type is not known at compile time.
//!
//! These functions recurse, so they are for the host. None of them reads padding.

#![expect(clippy::indexing_slicing, reason = "a layout's fields lie within its size")]

use core::fmt;
use core::ops::Range;

use super::{Plain, canonical_key};
use crate::Data;
use crate::raw::{Field, Form, Layout};

/// Why some bytes are not a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Invalid {
    /// The innermost type that is wrong, and where it starts in the bytes.
    pub name: &'static str,
    pub offset: usize,
    pub problem: &'static str,
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the `{}` at byte {} {}", self.name, self.offset, self.problem)
    }
}

impl Field {
    fn range(&self) -> Range<usize> {
        self.offset..self.offset + self.layout.size
    }

    /// The value of a container's `len` or `start`.
    fn count(&self, bytes: &[u8]) -> usize {
        let mut word = [0; 4];
        word.copy_from_slice(&bytes[self.range()]);
        u32::from_le_bytes(word) as usize
    }
}

/// The elements of an array or a container.
struct Elements {
    layout: &'static Layout,
    /// Where the slots are in the container, and how many there are.
    offset: usize,
    capacity: usize,
    /// The slot of the first element, and the number of elements.
    start: usize,
    len: usize,
}

impl Elements {
    /// The bytes of some consecutive slots.
    fn slots(&self, slots: Range<usize>) -> Range<usize> {
        self.offset + slots.start * self.layout.size..self.offset + slots.end * self.layout.size
    }

    /// The bytes of each element, in order.
    fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        let slots = (self.start..self.start + self.len).map(|slot| slot % self.capacity);
        slots.map(|slot| self.slots(slot..slot + 1))
    }
}

impl Layout {
    /// The variant that an enum's bytes hold. `None` if the tag is unknown, or this is no enum.
    pub fn variant(&self, bytes: &[u8]) -> Option<&'static Field> {
        let (tag, variants) = self.fields.split_first().filter(|_| self.form == Form::Enum)?;
        let found = &bytes[tag.range()];
        variants.iter().find(|variant| {
            matches!(variant.layout.form, Form::Variant { tag } if tag.to_le_bytes().starts_with(found))
        })
    }

    /// The elements of the array or container in `bytes`. `None` for any other type, or if the length or the start is
    /// out of range.
    fn elements(&self, bytes: &[u8]) -> Option<Elements> {
        let (items, capacity, start, len) = match (self.form, self.fields) {
            (Form::Array, &[Field { layout, .. }]) => {
                let len = self.size.checked_div(layout.size).unwrap_or(0);
                return Some(Elements { layout, offset: 0, capacity: len, start: 0, len });
            }
            (Form::Vec { capacity } | Form::String { capacity }, [len, items]) => {
                (items, capacity, 0, len.count(bytes))
            }
            (Form::Ring { capacity }, [len, start, items]) => {
                (items, capacity, start.count(bytes), len.count(bytes))
            }
            _ => return None,
        };
        let (layout, offset) = (items.layout.fields[0].layout, items.offset);
        let is_in_range = len <= capacity && start < capacity.max(1);
        is_in_range.then_some(Elements { layout, offset, capacity, start, len })
    }

    /// Checks that `bytes` start with a value of this type. They need not be canonical, but even a
    /// container's unused slots must hold values, as zeros do.
    ///
    /// # Errors
    ///
    /// The first thing that is wrong.
    pub fn validate(&self, bytes: &[u8]) -> Result<(), Invalid> {
        let invalid = |problem| Err(Invalid { name: self.name, offset: 0, problem });
        let inner = |layout: &Self, offset: usize| {
            (layout.validate(&bytes[offset..]))
                .map_err(|invalid| Invalid { offset: offset + invalid.offset, ..invalid })
        };
        let fields = || self.fields.iter().try_for_each(|field| inner(field.layout, field.offset));
        match self.form {
            _ if bytes.len() < self.size => invalid("is cut short"),
            _ if self.accepts_any_bytes => Ok(()),
            Form::Bool if bytes[0] > 1 => invalid("is neither 0 nor 1"),
            Form::Opaque | Form::Bool => Ok(()),
            Form::Struct | Form::Variant { .. } => fields(),
            Form::Enum => match self.variant(bytes) {
                Some(variant) => variant.layout.validate(bytes),
                None => invalid("has an unknown tag"),
            },
            Form::Array | Form::Vec { .. } | Form::Ring { .. } | Form::String { .. } => {
                let Some(elements) = self.elements(bytes) else {
                    return invalid("reaches beyond its capacity");
                };
                match self.form {
                    Form::Array => {
                        elements.ranges().try_for_each(|it| inner(elements.layout, it.start))
                    }
                    Form::String { .. } => {
                        (str::from_utf8(&bytes[elements.slots(0..elements.len)]))
                            .map_or(invalid("is not UTF-8"), |_| Ok(()))
                    }
                    _ => fields(),
                }
            }
        }
    }

    /// Makes the valid value at the front of `bytes` canonical.
    ///
    /// # Panics
    ///
    /// If the bytes are too few.
    pub fn canonicalize(&self, bytes: &mut [u8]) {
        let bytes = &mut bytes[..self.size];
        if self.is_plain {
            return;
        } else if let Some(variant) = self.variant(bytes) {
            return canonicalize_fields(variant.layout.fields, self.fields[0].layout.size, bytes);
        } else if self.form == Form::Struct {
            return canonicalize_fields(self.fields, 0, bytes);
        }
        let Some(mut elements) = self.elements(bytes) else {
            return;
        };
        let start = core::mem::take(&mut elements.start);
        bytes[elements.slots(0..elements.capacity)].rotate_left(start * elements.layout.size);
        if !elements.layout.is_plain {
            elements.ranges().for_each(|range| elements.layout.canonicalize(&mut bytes[range]));
        }
        // Only the length, which comes first, and the elements stay. An array has no length.
        bytes[elements.offset.min(size_of::<u32>())..elements.offset].fill(0);
        bytes[elements.slots(0..elements.len).end..].fill(0);
    }

    /// Makes the valid key at the front of `bytes` canonical, which also makes equal floats alike.
    ///
    /// # Panics
    ///
    /// If the bytes are too few.
    pub fn canonicalize_key(&'static self, bytes: &mut [u8]) {
        fn unify<F: Data + Plain>(bytes: &mut [u8]) {
            if let Ok(mut float) = F::read_from_bytes(bytes) {
                bytes.copy_from_slice(canonical_key(&mut float));
            }
        }
        self.canonicalize(bytes);
        if self.has_floats {
            self.visit(bytes, &mut |layout, bytes| match (layout.form, layout.size) {
                (Form::Opaque, 4) if layout.has_floats => unify::<f32>(bytes),
                (Form::Opaque, 8) if layout.has_floats => unify::<f64>(bytes),
                _ => {}
            });
        }
    }

    /// Calls `each` with the valid value at the front of `bytes`, and then with every live value inside
    /// it: each field, those of an enum's current variant, and each element in use.
    ///
    /// # Panics
    ///
    /// If the bytes are too few.
    pub fn visit(&'static self, bytes: &mut [u8], each: &mut impl FnMut(&'static Self, &mut [u8])) {
        let bytes = &mut bytes[..self.size];
        each(self, bytes);
        let fields = match self.form {
            Form::Struct | Form::Variant { .. } => self.fields,
            _ => self.variant(bytes).map_or(&[][..], |variant| variant.layout.fields),
        };
        fields.iter().for_each(|field| field.layout.visit(&mut bytes[field.range()], each));
        if let Some(elements) = self.elements(bytes) {
            elements.ranges().for_each(|range| elements.layout.visit(&mut bytes[range], each));
        }
    }
}

/// Makes each field canonical, and zeroes all other bytes from `start` on.
fn canonicalize_fields(fields: &[Field], mut start: usize, bytes: &mut [u8]) {
    for field in fields {
        bytes[start..field.offset].fill(0);
        field.layout.canonicalize(&mut bytes[field.range()]);
        start = field.range().end;
    }
    bytes[start..].fill(0);
}
