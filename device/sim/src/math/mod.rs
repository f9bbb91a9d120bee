//! The ISA's arithmetic, as pure functions on register contents.
//!
//! A register is 64 bits whatever its declared type, and the bits above that type are unspecified.
//! So each function narrows its own operands.

pub mod float;
pub mod integer;
mod rounding;

/// An instruction's result, from its modifiers and up to three operands.
pub type Function = fn(Mode, u64, u64, u64) -> u64;

/// How a type's bits are read.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Bits,
    Unsigned,
    Signed,
    Float,
    Predicate,
}

/// A fundamental PTX type such as `.s32`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Type {
    pub kind: Kind,
    pub bits: u8,
}

impl Type {
    pub const B64: Self = Self { kind: Kind::Bits, bits: 64 };

    /// Parses a type's name without its dot.
    pub fn parse(name: &str) -> Option<Self> {
        let (kind, bits) = match name.split_at_checked(1)? {
            ("p", "red") => (Kind::Predicate, "1"),
            ("f", bits @ ("32" | "64")) => (Kind::Float, bits),
            ("b", bits @ ("8" | "16" | "32" | "64")) => (Kind::Bits, bits),
            ("u", bits @ ("8" | "16" | "32" | "64")) => (Kind::Unsigned, bits),
            ("s", bits @ ("8" | "16" | "32" | "64")) => (Kind::Signed, bits),
            _ => return None,
        };
        let bits = bits.parse().ok()?;
        Some(Self { kind, bits })
    }

    #[inline]
    pub fn size(self) -> u64 {
        u64::from(self.bits / 8)
    }

    /// The low bits of `value`, zero-extended.
    #[inline]
    pub fn truncate(self, value: u64) -> u64 {
        value & u64::MAX >> (64 - self.bits)
    }

    /// The low bits of `value`, sign-extended if the type is signed.
    #[inline]
    pub fn extend(self, value: u64) -> u64 {
        let spare = 64 - self.bits;
        match self.kind {
            Kind::Signed => ((value << spare) as i64 >> spare) as u64,
            _ => self.truncate(value),
        }
    }

    /// The integer that `value` stands for.
    #[inline]
    pub fn integer(self, value: u64) -> i128 {
        match self.kind {
            Kind::Signed => (self.extend(value) as i64).into(),
            _ => self.truncate(value).into(),
        }
    }

    /// The nearest value that this integer type can hold.
    pub fn saturate(self, value: i128) -> u64 {
        let span = 1 << self.bits;
        let least = if self.kind == Kind::Signed { -span / 2 } else { 0 };
        value.clamp(least, least + span - 1) as u64
    }
}

/// A rounding direction.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Round {
    #[default]
    Nearest,
    Zero,
    Down,
    Up,
}

/// An instruction's modifiers.
#[derive(Clone, Copy, Default)]
#[repr(align(8))]
pub struct Mode {
    pub ty: Type,
    /// The source type of a conversion.
    pub from: Type,
    pub round: Round,
    /// Subnormal `f32` operands and results become zero.
    pub flush: bool,
    pub saturate: bool,
    /// Picks a variant: a set of [`outcome`]s, a set of [`class`]es, or a `prmt` mode.
    pub choice: u8,
}

/// The ways in which a comparison can come out.
pub mod outcome {
    pub const LESS: u8 = 1;
    pub const EQUAL: u8 = 2;
    pub const GREATER: u8 = 4;
    pub const UNORDERED: u8 = 8;
}

/// The classes of floating-point value. Zero counts as normal, as it does for `testp`.
pub mod class {
    pub const NORMAL: u8 = 1;
    pub const SUBNORMAL: u8 = 2;
    pub const INFINITE: u8 = 4;
    pub const NAN: u8 = 8;
}
