//! Descriptions of shared types, and the compile-time check that host and device agree on them.

// These functions run at compile time, where a bad index fails the build.
#![allow(clippy::indexing_slicing)]

/// A type's name, size, alignment and fields.
#[derive(Debug)]
pub struct Layout {
    pub name: &'static str,
    /// Whether a user named this, so that an error can point at it.
    pub declared: bool,
    pub version: u32,
    pub size: usize,
    pub align: usize,
    pub fields: &'static [Field],
    /// A hash of everything above, nested types included. It does not depend on the compiler.
    pub fingerprint: u64,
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
}

impl Layout {
    pub const fn of_struct<T>(name: &'static str, version: u32, fields: &'static [Field]) -> Self {
        Self::new::<T>(name, true, version, fields)
    }

    pub const fn of_builtin<T>(name: &'static str, fields: &'static [Field]) -> Self {
        Self::new::<T>(name, false, 0, fields)
    }

    const fn new<T>(
        name: &'static str,
        declared: bool,
        version: u32,
        fields: &'static [Field],
    ) -> Self {
        let (size, align) = (size_of::<T>(), align_of::<T>());
        let mut hash =
            (Fnv::START.text(name).number(version as u64)).number(size as u64).number(align as u64);
        let mut at = 0;
        while at < fields.len() {
            let field = &fields[at];
            hash = (hash.text(field.name).number(field.offset as u64))
                .number(field.layout.fingerprint);
            at += 1;
        }
        Self { name, declared, version, size, align, fields, fingerprint: hash.0 }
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

    /// Panics, naming the type, unless `device` is the table of this same tree.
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
