//! Log lines from a handler. The GPU formats nothing: a line is some text and a few numbers.

use core::fmt;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::data;

/// An integer or a float for [`Context::log`](crate::Context::log). Make one with `into()`.
#[data]
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
pub struct Number {
    kind: u64,
    bits: u64,
}

const UNSIGNED: u64 = 0;
const SIGNED: u64 = 1;
const SINGLE: u64 = 2;
const DOUBLE: u64 = 3;

macro_rules! numbers {
    ($($kind:ident: $($type:ty),+ => $bits:expr;)*) => {$($(
        impl From<$type> for Number {
            #[inline]
            fn from(value: $type) -> Self {
                let bits: fn($type) -> u64 = $bits;
                Self { kind: $kind, bits: bits(value) }
            }
        }
    )+)*};
}

numbers! {
    UNSIGNED: u8, u16, u32, u64, usize => |value| value as _;
    SIGNED: i8, i16, i32, i64, isize => |value| value as _;
    SINGLE: f32 => |value| value.to_bits().into();
    DOUBLE: f64 => f64::to_bits;
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            SIGNED => self.bits.cast_signed().fmt(f),
            SINGLE => f32::from_bits(self.bits as u32).fmt(f),
            DOUBLE => f64::from_bits(self.bits).fmt(f),
            _ => self.bits.fmt(f),
        }
    }
}

impl fmt::Debug for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A line in a worker's ring of logs.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct Line {
    /// The actor's index.
    pub index: u32,
    text_length: u16,
    number_count: u16,
    numbers: [Number; 4],
    text: [u8; 184],
}

assert_layout!(Line: 256, align 8);

impl Line {
    /// How many lines the ring has.
    pub const COUNT: u32 = 64;

    /// Keeps as much of the text and the numbers as fits.
    #[inline]
    pub(crate) fn write(&mut self, index: u32, text: &str, numbers: &[Number]) {
        self.index = index;
        self.text_length = text.len().min(self.text.len()) as u16;
        self.number_count = numbers.len().min(self.numbers.len()) as u16;
        self.text.iter_mut().zip(text.bytes()).for_each(|(to, from)| *to = from);
        self.numbers.iter_mut().zip(numbers).for_each(|(to, from)| *to = *from);
    }

    /// It may end in the middle of a character.
    pub fn text(&self) -> &[u8] {
        self.text.get(..self.text_length.into()).unwrap_or_default()
    }

    /// The numbers that go with the text.
    pub fn numbers(&self) -> &[Number] {
        self.numbers.get(..self.number_count.into()).unwrap_or_default()
    }
}
