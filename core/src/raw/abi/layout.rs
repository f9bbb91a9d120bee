//! Descriptions of shared types, and the compile-time check that host and device agree on them.

// These functions run at compile time, where a bad index fails the build.
#![allow(clippy::indexing_slicing)]

/// A type's name, size, alignment and fields.
#[derive(Debug)]
pub struct Layout {
    pub name: &'static str,
    /// Whether the type is declared by name, and not built in. An error about a mismatch names only such a type.
    pub declared: bool,
    pub version: u32,
    pub size: usize,
    pub align: usize,
    pub form: Form,
    pub fields: &'static [Field],
    /// A hash of everything above, nested types included. It does not depend on the compiler.
    pub fingerprint: u64,
    /// Whether every bit pattern is a value, so that there is nothing to validate.
    pub accepts_any_bytes: bool,
    /// Whether the type accepts any bytes and has no padding. Then any bytes are *canonical*: see `raw::bytes`.
    pub is_plain: bool,
    /// Whether the type has an `f32` or an `f64`, so that two equal keys can have different canonical bytes.
    pub has_floats: bool,
}

/// What a layout's fields mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// A number or a handle, of which every bit pattern is a value. A field is a type that it refers to,
    /// such as a buffer's element, and is not part of its bytes.
    Opaque,
    Bool,
    /// Its fields, in the order of their offsets.
    Struct,
    /// One field, the element, which repeats to fill the size.
    Array,
    /// An integer `tag`, and then a field for each variant, under its name. All are at offset 0.
    Enum,
    /// The fields that follow the enum's tag when it has this value. Offsets count from the tag.
    Variant {
        tag: i128,
    },
    /// A `u32` `len`, and an array `items` of which the first `len` are in use.
    Vec {
        capacity: usize,
    },
    /// Like a vector, with a `u32` `start` after `len`: the slot where the items begin. They wrap.
    Ring {
        capacity: usize,
    },
    /// A vector of bytes that are UTF-8.
    String {
        capacity: usize,
    },
}

impl Form {
    /// The tag or the capacity, if it has one.
    pub const fn number(self) -> Option<i128> {
        match self {
            Self::Variant { tag } => Some(tag),
            Self::Vec { capacity } | Self::Ring { capacity } | Self::String { capacity } => {
                Some(capacity as i128)
            }
            Self::Opaque | Self::Bool | Self::Struct | Self::Array | Self::Enum => None,
        }
    }
}

#[derive(Debug)]
pub struct Field {
    pub name: &'static str,
    pub offset: usize,
    pub layout: &'static Layout,
}

impl Field {
    pub const fn new(name: &'static str, offset: usize, layout: &'static Layout) -> Self {
        Self { name, offset, layout }
    }

    /// Gives a variant's fields their offsets: those of a `repr(C)` struct that starts with a `Tag`.
    pub const fn after_tag<Tag, const N: usize>(mut fields: [Self; N]) -> [Self; N] {
        let (mut end, mut at) = (size_of::<Tag>(), 0);
        while at < N {
            fields[at].offset = end.next_multiple_of(fields[at].layout.align);
            end = fields[at].offset + fields[at].layout.size;
            at += 1;
        }
        fields
    }
}

impl Layout {
    pub const fn of_struct<T>(name: &'static str, version: u32, fields: &'static [Field]) -> Self {
        Self::new::<T>(Form::Struct, name, true, version, fields)
    }

    pub const fn of_enum<T>(
        name: &'static str,
        declared: bool,
        version: u32,
        fields: &'static [Field],
    ) -> Self {
        Self::new::<T>(Form::Enum, name, declared, version, fields)
    }

    pub const fn of_variant<Enum>(tag: i128, fields: &'static [Field]) -> Self {
        Self::of_form::<Enum>(Form::Variant { tag }, "variant", fields)
    }

    /// A type of the form [`Opaque`](Form::Opaque).
    pub const fn of_builtin<T>(name: &'static str, fields: &'static [Field]) -> Self {
        Self::of_form::<T>(Form::Opaque, name, fields)
    }

    pub(crate) const fn of_float<T>(name: &'static str) -> Self {
        Self { has_floats: true, ..Self::of_builtin::<T>(name, &[]) }
    }

    pub const fn of_form<T>(form: Form, name: &'static str, fields: &'static [Field]) -> Self {
        Self::new::<T>(form, name, false, 0, fields)
    }

    const fn new<T>(
        form: Form,
        name: &'static str,
        declared: bool,
        version: u32,
        fields: &'static [Field],
    ) -> Self {
        let (size, align) = (size_of::<T>(), align_of::<T>());
        let mut hash =
            (Fnv::START.text(name).number(version as u64)).number(size as u64).number(align as u64);
        let (mut accepts_any_bytes, mut is_plain, mut filled, mut at) = (true, true, 0, 0);
        let mut has_floats = false;
        while at < fields.len() {
            let field = &fields[at];
            has_floats |= field.layout.has_floats && !matches!(form, Form::Opaque);
            accepts_any_bytes &= field.layout.accepts_any_bytes;
            is_plain &= field.layout.is_plain;
            filled += field.layout.size;
            hash = (hash.text(field.name).number(field.offset as u64))
                .number(field.layout.fingerprint);
            at += 1;
        }
        (accepts_any_bytes, is_plain) = match form {
            Form::Opaque => (true, true),
            Form::Array => (accepts_any_bytes, is_plain),
            Form::Struct => (accepts_any_bytes, is_plain && filled == size),
            _ => (false, false),
        };
        // Two types with one fingerprint must have the same valid values. The types that accept any
        // bytes add nothing here, since older checkpoints hold their fingerprints.
        if !accepts_any_bytes {
            hash = hash.number(matches!(form, Form::Struct) as u64);
            if let Some(number) = form.number() {
                hash = hash.number(number as u64);
            }
        }
        let fingerprint = hash.0;
        Self {
            name,
            declared,
            version,
            size,
            align,
            form,
            fields,
            fingerprint,
            accepts_any_bytes,
            is_plain,
            has_floats,
        }
    }

    /// The greatest alignment of any of its fields' types.
    pub const fn greatest_alignment(&self) -> usize {
        let (mut greatest, mut at) = (self.align, 0);
        while at < self.fields.len() {
            if self.fields[at].layout.align > greatest {
                greatest = self.fields[at].layout.align;
            }
            at += 1;
        }
        greatest
    }

    /// How many declared types there are in this tree, repeats included.
    pub const fn count(&self) -> usize {
        self.collect(&mut [], 0)
    }

    /// The fingerprints of the first `N` declared types. The device build exports them.
    pub const fn fingerprints<const N: usize>(&self) -> [u64; N] {
        let mut table = [0; N];
        self.collect(&mut table, 0);
        table
    }

    const fn collect(&self, table: &mut [u64], mut length: usize) -> usize {
        let mut at = 0;
        while at < self.fields.len() {
            length = self.fields[at].layout.collect(table, length);
            at += 1;
        }
        if self.declared && length < table.len() {
            table[length] = self.fingerprint;
        }
        length + self.declared as usize
    }

    /// The innermost declared type whose fingerprint is not in `table`.
    const fn first_missing(&self, table: &[u64]) -> Option<&'static str> {
        let mut at = 0;
        while at < table.len() {
            if table[at] == self.fingerprint {
                return None;
            }
            at += 1;
        }
        at = 0;
        while at < self.fields.len() {
            if let Some(name) = self.fields[at].layout.first_missing(table) {
                return Some(name);
            }
            at += 1;
        }
        if self.declared { Some(self.name) } else { None }
    }

    /// Panics, naming the type that differs, unless `device` has the `fingerprints` of this same layout.
    pub const fn assert_matches(&self, device: &[u64]) {
        let Some(name) = self.first_missing(device) else {
            return;
        };
        let parts = [
            "`",
            name,
            "` differs between the host and the device: look for a `cfg` or a feature that \
             changes its fields, messages or replies",
        ];
        let (mut text, mut length, mut part) = ([0; 1024], 0, 0);
        while part < parts.len() {
            let bytes = parts[part].as_bytes();
            let rest = text.split_at_mut(length).1;
            rest.split_at_mut(bytes.len()).0.copy_from_slice(bytes);
            length += bytes.len();
            part += 1;
        }
        match str::from_utf8(text.split_at(length).0) {
            Ok(message) => panic!("{}", message),
            Err(_) => panic!("{}", name),
        }
    }
}

/// The number that stands for a topic's name. Checkpoints store it.
pub const fn hash_name(name: &str) -> u64 {
    Fnv::START.text(name).0
}

/// 64-bit FNV-1a, which is simple enough to run at compile time.
struct Fnv(u64);

impl Fnv {
    const START: Self = Self(0xcbf2_9ce4_8422_2325);

    const fn bytes(mut self, mut bytes: &[u8]) -> Self {
        while let [byte, rest @ ..] = bytes {
            self.0 = (self.0 ^ *byte as u64).wrapping_mul(0x0100_0000_01b3);
            bytes = rest;
        }
        self
    }

    const fn number(self, number: u64) -> Self {
        self.bytes(&number.to_le_bytes())
    }

    const fn text(self, text: &str) -> Self {
        self.number(text.len() as u64).bytes(text.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use crate::{Data, data};

    macro_rules! tree {
        ($module:ident, $(#[$attribute:meta])? { $($field:tt)* }) => {
            mod $module {
                #[super::data]
                $(#[$attribute])?
                pub struct Inner { $($field)* }
                #[super::data]
                pub struct Outer { tag: u64, inner: [Inner; 2] }
            }
        };
    }
    tree!(base, { a: u32, b: u32 });
    tree!(twin, { a: u32, b: u32 });
    tree!(swapped, { b: u32, a: u32 });
    tree!(retyped, { a: u32, b: f32 });
    tree!(longer, { a: u32, b: u32, c: u32 });
    tree!(aligned, #[repr(align(8))] { a: u32, b: u32 });

    macro_rules! enum_tree {
        ($module:ident, $(#[$attribute:meta])? { $($variant:tt)* }) => {
            #[allow(dead_code)]
            mod $module {
                use crate::prelude::*;
                #[data]
                $(#[$attribute])?
                pub enum Inner { $($variant)* }
                #[data]
                pub struct Outer { inner: FixedVec<Optional<Inner>, 2> }
            }
        };
    }
    enum_tree!(variants, { A, B(bool), C(FixedString<3>), D(FixedRing<u8, 3>) });
    enum_tree!(same, #[repr(u8)] { A = 0, B(bool), C(FixedString<3>), D(FixedRing<u8, 3>) });
    enum_tree!(renumbered, #[repr(u8)] { A, B(bool), C(FixedString<3>), D(FixedRing<u8, 3>) = 9 });
    enum_tree!(wider, #[repr(u16)] { A, B(bool), C(FixedString<3>), D(FixedRing<u8, 3>) });
    enum_tree!(renamed, { Z, B(bool), C(FixedString<3>), D(FixedRing<u8, 3>) });
    enum_tree!(extended, { A, B(bool), C(FixedString<3>), D(FixedRing<u8, 3>), E });
    enum_tree!(byte, { A, B(u8), C(FixedString<3>), D(FixedRing<u8, 3>) });
    enum_tree!(bytes, { A, B(bool), C(FixedVec<u8, 3>), D(FixedRing<u8, 3>) });
    enum_tree!(roomier, { A, B(bool), C(FixedString<3>), D(FixedRing<u8, 4>) });
    tree!(optional, { a: crate::Optional<u32> });
    tree!(signed, { a: crate::Optional<i32> });

    #[test]
    fn a_change_to_an_enum_or_a_container_is_found() {
        use variants::Outer;
        let device = Outer::LAYOUT.fingerprints::<{ Outer::LAYOUT.count() }>();
        assert_eq!(same::Outer::LAYOUT.first_missing(&device), None);
        for host in [
            renumbered::Outer::LAYOUT,
            wider::Outer::LAYOUT,
            renamed::Outer::LAYOUT,
            extended::Outer::LAYOUT,
            byte::Outer::LAYOUT,
            bytes::Outer::LAYOUT,
            roomier::Outer::LAYOUT,
        ] {
            assert_eq!(host.first_missing(&device), Some("Inner"));
        }
        let device = optional::Outer::LAYOUT.fingerprints::<2>();
        assert_eq!(signed::Outer::LAYOUT.first_missing(&device), Some("Inner"));
    }

    #[test]
    fn the_innermost_type_that_differs_is_named() {
        let device = base::Outer::LAYOUT.fingerprints::<{ base::Outer::LAYOUT.count() }>();
        assert_eq!(twin::Outer::LAYOUT.first_missing(&device), None);
        for host in [
            swapped::Outer::LAYOUT,
            retyped::Outer::LAYOUT,
            longer::Outer::LAYOUT,
            aligned::Outer::LAYOUT,
        ] {
            assert_eq!(host.first_missing(&device), Some("Inner"));
        }
    }
}
