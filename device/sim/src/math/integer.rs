//! Integer and bit instructions.

use super::{Kind, Mode};

pub fn add_saturating(m: Mode, a: u64, b: u64, _: u64) -> u64 {
    m.ty.saturate(m.ty.integer(a) + m.ty.integer(b))
}

pub fn sub_saturating(m: Mode, a: u64, b: u64, _: u64) -> u64 {
    m.ty.saturate(m.ty.integer(a) - m.ty.integer(b))
}

pub fn add_with_carry(_: Mode, a: u64, b: u64, carry: u64) -> u64 {
    a.wrapping_add(b).wrapping_add(carry & 1)
}

pub fn carry_out(m: Mode, a: u64, b: u64, carry: u64) -> u64 {
    let sum = u128::from(m.ty.truncate(a)) + u128::from(m.ty.truncate(b)) + u128::from(carry & 1);
    (sum >> m.ty.bits) as u64
}

pub fn sub_with_borrow(_: Mode, a: u64, b: u64, borrow: u64) -> u64 {
    a.wrapping_sub(b).wrapping_sub(borrow & 1)
}

pub fn borrow_out(m: Mode, a: u64, b: u64, borrow: u64) -> u64 {
    let taken = u128::from(m.ty.truncate(b)) + u128::from(borrow & 1);
    (u128::from(m.ty.truncate(a)) < taken).into()
}

pub fn mad_low(_: Mode, a: u64, b: u64, c: u64) -> u64 {
    a.wrapping_mul(b).wrapping_add(c)
}

pub fn mad_high(m: Mode, a: u64, b: u64, c: u64) -> u64 {
    let product = m.ty.integer(a).wrapping_mul(m.ty.integer(b));
    ((product >> m.ty.bits) as u64).wrapping_add(c)
}

pub fn mad_wide(m: Mode, a: u64, b: u64, c: u64) -> u64 {
    mad_low(m, m.ty.extend(a), m.ty.extend(b), c)
}

/// The ISA leaves the result of dividing by zero unspecified, and raises no fault.
pub fn div(m: Mode, a: u64, b: u64, _: u64) -> u64 {
    let quotient = m.ty.integer(a).checked_div(m.ty.integer(b));
    quotient.map_or(crate::POISON_WORD, |it| it as u64)
}

pub fn rem(m: Mode, a: u64, b: u64, _: u64) -> u64 {
    let remainder = m.ty.integer(a).checked_rem(m.ty.integer(b));
    remainder.map_or(crate::POISON_WORD, |it| it as u64)
}

pub fn abs(m: Mode, a: u64, _: u64, _: u64) -> u64 {
    m.ty.integer(a).unsigned_abs() as u64
}

pub fn sum_of_difference(m: Mode, a: u64, b: u64, c: u64) -> u64 {
    (m.ty.integer(a).abs_diff(m.ty.integer(b)) as u64).wrapping_add(c)
}

pub fn min(m: Mode, a: u64, b: u64, _: u64) -> u64 {
    m.ty.integer(a).min(m.ty.integer(b)) as u64
}

pub fn max(m: Mode, a: u64, b: u64, _: u64) -> u64 {
    m.ty.integer(a).max(m.ty.integer(b)) as u64
}

pub fn compare(m: Mode, a: u64, b: u64, _: u64) -> u64 {
    // Flipping the sign bit orders signed values as unsigned ones.
    let sign = u64::from(m.ty.kind == Kind::Signed) << 63;
    let key = |value: u64| value << (64 - m.ty.bits) ^ sign;
    u64::from(m.choice >> (key(a).cmp(&key(b)) as i8 + 1) & 1)
}

pub fn convert(m: Mode, a: u64, _: u64, _: u64) -> u64 {
    m.ty.extend(m.from.extend(a))
}

pub fn convert_saturating(m: Mode, a: u64, _: u64, _: u64) -> u64 {
    m.ty.saturate(m.from.integer(a))
}

/// Shift amounts are clamped to the width, not wrapped.
pub fn shift_left(_: Mode, a: u64, amount: u64, _: u64) -> u64 {
    a.unbounded_shl(amount as u32)
}

pub fn shift_right(m: Mode, a: u64, amount: u64, _: u64) -> u64 {
    (m.ty.integer(a) >> (amount as u32).min(64)) as u64
}

/// Puts `high` above the low `m.ty.bits` bits of `low`.
pub fn join(m: Mode, low: u64, high: u64, _: u64) -> u64 {
    m.ty.truncate(low) | high << m.ty.bits
}

fn funnel_amount(m: Mode, amount: u64) -> u32 {
    match m.saturate {
        true => (amount as u32).min(32),
        false => amount as u32 % 32,
    }
}

pub fn funnel_left(m: Mode, low: u64, high: u64, amount: u64) -> u64 {
    join(m, low, high, 0) << funnel_amount(m, amount) >> 32
}

pub fn funnel_right(m: Mode, low: u64, high: u64, amount: u64) -> u64 {
    join(m, low, high, 0) >> funnel_amount(m, amount)
}

pub fn count_ones(m: Mode, a: u64, _: u64, _: u64) -> u64 {
    m.ty.truncate(a).count_ones().into()
}

pub fn leading_zeros(m: Mode, a: u64, _: u64, _: u64) -> u64 {
    u64::from(m.ty.truncate(a).leading_zeros()) - u64::from(64 - m.ty.bits)
}

pub fn reverse_bits(m: Mode, a: u64, _: u64, _: u64) -> u64 {
    a.reverse_bits() >> (64 - m.ty.bits)
}

/// `bfind`; a non-zero choice is `.shiftamt`.
pub fn highest_bit(m: Mode, a: u64, _: u64, _: u64) -> u64 {
    let value = m.ty.integer(a);
    match value.max(!value).checked_ilog2() {
        None => u64::MAX,
        Some(bit) if m.choice == 0 => bit.into(),
        Some(bit) => u64::from(m.ty.bits) - 1 - u64::from(bit),
    }
}

pub fn extract_field(m: Mode, a: u64, start: u64, len: u64) -> u64 {
    let (start, len) = ((start as u8).min(64), (len as u8).min(64));
    let field = super::Type { bits: len, ..m.ty };
    match len {
        0 => 0,
        _ => field.extend((m.ty.integer(a) >> start) as u64),
    }
}

/// `place` holds the field's start in its low byte and its length in the next.
pub fn insert_field(_: Mode, field: u64, into: u64, place: u64) -> u64 {
    let (start, len) = (place as u32 & 0xff, place as u32 >> 8 & 0xff);
    let mask = (!u64::MAX.unbounded_shl(len)).unbounded_shl(start);
    into & !mask | field.unbounded_shl(start) & mask
}

/// Each `prmt` mode, as the general selector for each value of the low two bits of its operand.
pub const PERMUTE_MODES: [(&str, [u16; 4]); 6] = [
    ("f4e", [0x3210, 0x4321, 0x5432, 0x6543]),
    ("b4e", [0x5670, 0x6701, 0x7012, 0x0123]),
    ("rc8", [0x0000, 0x1111, 0x2222, 0x3333]),
    ("ecl", [0x3210, 0x3211, 0x3222, 0x3333]),
    ("ecr", [0x0000, 0x1110, 0x2210, 0x3210]),
    ("rc16", [0x1010, 0x3232, 0x1010, 0x3232]),
];

/// `prmt`; a choice outside [`PERMUTE_MODES`] is the general form.
pub fn permute(m: Mode, a: u64, b: u64, c: u64) -> u64 {
    let selector = match PERMUTE_MODES.get(usize::from(m.choice)) {
        Some((_, selectors)) => selectors[c as usize & 3],
        None => c as u16,
    };
    let source = join(m, a, b, 0).to_le_bytes();
    let bytes = [0, 4, 8, 12].map(|shift| {
        let byte = source[usize::from(selector >> shift & 7)];
        match selector >> shift & 8 {
            0 => byte,
            _ => (byte as i8 >> 7) as u8,
        }
    });
    u32::from_le_bytes(bytes).into()
}

pub fn compare_and_swap(m: Mode, old: u64, expected: u64, new: u64) -> u64 {
    match m.ty.truncate(old ^ expected) {
        0 => new,
        _ => old,
    }
}

pub fn increment(m: Mode, old: u64, limit: u64, _: u64) -> u64 {
    if old >= m.ty.truncate(limit) { 0 } else { old + 1 }
}

pub fn decrement(m: Mode, old: u64, limit: u64, _: u64) -> u64 {
    match old == 0 || old > m.ty.truncate(limit) {
        true => limit,
        false => old - 1,
    }
}
