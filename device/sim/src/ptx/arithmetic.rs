//! Decodes the statements that compute a value from registers.

use super::Result;
use super::module::Parser;
use super::program::{Op, Operand, register};
use super::statement::Opcode;
use crate::math::outcome::{EQUAL, GREATER, LESS, UNORDERED};
use crate::math::{Function, Kind, Mode, Round, Type, class, float, integer};

const ROUNDINGS: &[(&str, Round)] =
    &[("rn", Round::Nearest), ("rz", Round::Zero), ("rm", Round::Down), ("rp", Round::Up)];

const WHOLE_ROUNDINGS: &[(&str, Round)] =
    &[("rni", Round::Nearest), ("rzi", Round::Zero), ("rmi", Round::Down), ("rpi", Round::Up)];

const CLASSES: &[(&str, u8)] = &[
    ("finite", class::NORMAL | class::SUBNORMAL),
    ("infinite", class::INFINITE),
    ("number", !class::NAN),
    ("notanumber", class::NAN),
    ("normal", class::NORMAL),
    ("subnormal", class::SUBNORMAL),
];

const HALVES: &[(&str, Function)] = &[("lo", integer::mad_low), ("hi", integer::mad_high)];
const LOGIC: &[(&str, Op)] = &[("and", Op::And), ("or", Op::Or), ("xor", Op::Xor)];

/// The outcomes for which a comparison holds.
fn comparison(name: &str, kind: Kind) -> Option<u8> {
    let ordered = |name| match name {
        "eq" => Some(EQUAL),
        "ne" => Some(LESS | GREATER),
        _ if kind == Kind::Bits => None,
        "lt" => Some(LESS),
        "le" => Some(LESS | EQUAL),
        "gt" => Some(GREATER),
        "ge" => Some(GREATER | EQUAL),
        _ => None,
    };
    match (name, kind) {
        ("lo", Kind::Unsigned) => ordered("lt"),
        ("ls", Kind::Unsigned) => ordered("le"),
        ("hi", Kind::Unsigned) => ordered("gt"),
        ("hs", Kind::Unsigned) => ordered("ge"),
        ("num", Kind::Float) => Some(!UNORDERED),
        ("nan", Kind::Float) => Some(UNORDERED),
        (_, Kind::Float) if name.ends_with('u') => {
            Some(ordered(name.strip_suffix('u')?)? | UNORDERED)
        }
        _ => ordered(name),
    }
}

/// The function and operand count of a floating-point instruction.
fn float_function(opcode: &mut Opcode, mode: &mut Mode) -> Option<(Function, usize)> {
    let name = opcode.name;
    mode.flush = opcode.flag(&["ftz"]);
    if matches!(name, "add" | "sub" | "mul" | "fma" | "mad") && mode.ty.bits == 32 {
        mode.saturate = opcode.flag(&["sat"]);
    }
    let approximate = opcode.flag(if name == "div" { &["approx", "full"] } else { &["approx"] });
    let rounding = opcode.choose(ROUNDINGS);
    mode.round = rounding.unwrap_or_default();
    Some(match (name, rounding.is_some(), approximate) {
        ("add", _, false) => (float::add, 2),
        ("sub", _, false) => (float::sub, 2),
        ("mul", _, false) => (float::mul, 2),
        ("fma" | "mad", true, false) => (float::fma, 3),
        (_, true, true) => return None,
        ("div", true, _) | ("div", _, true) => (float::div, 2),
        ("rcp", true, _) | ("rcp", _, true) => (float::reciprocal, 1),
        ("sqrt", true, _) | ("sqrt", _, true) => (float::sqrt, 1),
        ("rsqrt", _, true) => (|m, a, _, _| float::map(m, a, |a| a.sqrt().recip()), 1),
        ("sin", _, true) => (|m, a, _, _| float::map(m, a, f64::sin), 1),
        ("cos", _, true) => (|m, a, _, _| float::map(m, a, f64::cos), 1),
        ("tanh", _, true) => (|m, a, _, _| float::map(m, a, f64::tanh), 1),
        ("lg2", _, true) => (|m, a, _, _| float::map(m, a, f64::log2), 1),
        ("ex2", _, true) => (|m, a, _, _| float::map(m, a, f64::exp2), 1),
        (_, true, _) | (_, _, true) => return None,
        ("abs", ..) => (|m, a, _, _| float::map(m, a, f64::abs), 1),
        ("neg", ..) => (|m, a, _, _| float::map(m, a, |a| -a), 1),
        ("min", ..) => (float::min, 2),
        ("max", ..) => (float::max, 2),
        ("copysign", ..) => (float::copy_sign, 2),
        ("testp", ..) => {
            mode.choice = opcode.choose(CLASSES)?;
            (float::test, 1)
        }
        _ => return None,
    })
}

/// The function and operand count of an instruction on signed or unsigned integers.
fn integer_function(opcode: &mut Opcode, mode: &mut Mode) -> Option<(Function, usize)> {
    let (signed, bits) = (mode.ty.kind == Kind::Signed, mode.ty.bits);
    let name = opcode.name;
    Some(match name {
        "add" if signed && bits == 32 && opcode.flag(&["sat"]) => (integer::add_saturating, 2),
        "sub" if signed && bits == 32 && opcode.flag(&["sat"]) => (integer::sub_saturating, 2),
        "sub" => (integer::sub_with_borrow, 2),
        "mul" | "mad" => {
            let function = match bits < 64 && opcode.flag(&["wide"]) {
                true => integer::mad_wide,
                false => opcode.choose(HALVES)?,
            };
            (function, if name == "mul" { 2 } else { 3 })
        }
        "div" => (integer::div, 2),
        "rem" => (integer::rem, 2),
        "sad" => (integer::sum_of_difference, 3),
        "abs" if signed => (integer::abs, 1),
        "neg" if signed => (|_, a, _, _| a.wrapping_neg(), 1),
        "min" => (integer::min, 2),
        "max" => (integer::max, 2),
        "shr" => (integer::shift_right, 2),
        "bfe" if bits >= 32 => (integer::extract_field, 3),
        "bfind" if bits >= 32 => {
            mode.choice = opcode.flag(&["shiftamt"]).into();
            (integer::highest_bit, 1)
        }
        _ => return None,
    })
}

/// The function and operand count of an instruction on untyped bits or predicates.
fn bit_function(opcode: &mut Opcode, mode: &mut Mode) -> Option<(Function, usize)> {
    Some(match (opcode.name, mode.ty.bits) {
        ("not", _) => (|_, a, _, _| !a, 1),
        ("cnot", 16..) => (|m, a, _, _| (m.ty.truncate(a) == 0).into(), 1),
        ("shl", 16..) => (integer::shift_left, 2),
        ("shr", 16..) => (integer::shift_right, 2),
        ("popc", 32..) => (integer::count_ones, 1),
        ("clz", 32..) => (integer::leading_zeros, 1),
        ("brev", 32..) => (integer::reverse_bits, 1),
        ("shf", 32) => {
            mode.saturate = opcode.choose(&[("clamp", true), ("wrap", false)])?;
            let directions =
                [("l", integer::funnel_left as Function), ("r", integer::funnel_right)];
            (opcode.choose(&directions)?, 3)
        }
        ("prmt", 32) => {
            let find = |name: &str| integer::PERMUTE_MODES.iter().position(|it| it.0 == name);
            mode.choice = opcode.take(find).map_or(u8::MAX, |index| index as u8);
            (integer::permute, 3)
        }
        _ => return None,
    })
}

fn conversion(opcode: &mut Opcode, mode: &mut Mode) -> Option<Function> {
    mode.from = opcode.take(Type::parse)?;
    mode.flush = opcode.flag(&["ftz"]);
    mode.saturate = opcode.flag(&["sat"]);
    let (whole, rounding) = (opcode.choose(WHOLE_ROUNDINGS), opcode.choose(ROUNDINGS));
    mode.round = whole.or(rounding).unwrap_or_default();
    let floats = (mode.ty.kind == Kind::Float, mode.from.kind == Kind::Float);
    Some(match (floats, whole.is_some(), rounding.is_some()) {
        ((false, false), false, false) if mode.saturate => integer::convert_saturating,
        ((false, false), false, false) => integer::convert,
        ((false, true), true, false) => float::to_integer,
        ((true, false), false, true) => float::from_integer,
        ((true, true), true, false) if mode.ty == mode.from => float::round_to_whole,
        ((true, true), false, rounds) if rounds == (mode.ty.bits < mode.from.bits) => float::resize,
        _ => return None,
    })
}

impl Parser<'_> {
    pub fn arithmetic(&mut self, opcode: &mut Opcode) -> Result<()> {
        let ty = opcode.ty()?;
        let mut mode = Mode { ty, ..Mode::default() };
        let number = matches!(ty.kind, Kind::Signed | Kind::Unsigned);
        let logical = matches!(ty.kind, Kind::Bits | Kind::Predicate);
        let chains = number && ty.bits >= 32;
        let writes_carry = chains && opcode.flag(&["cc"]);
        let (op, count) = match opcode.name {
            "addc" | "subc" | "madc" if chains => return self.carry(opcode, mode, writes_carry),
            "add" | "sub" | "mad" if writes_carry => return self.carry(opcode, mode, true),
            _ if writes_carry => return opcode.unknown(),
            "cvt" => {
                let function = conversion(opcode, &mut mode);
                (Op::Compute(opcode.require(function)?), 1)
            }
            _ if ty.bits == 8 => return opcode.unknown(),
            "setp" => return self.set_predicate(opcode, mode),
            "bfi" if logical && ty.bits >= 32 => return self.insert_field(mode),
            "selp" => (Op::Select, 3),
            "and" if logical => (Op::And, 2),
            "or" if logical => (Op::Or, 2),
            "xor" if logical => (Op::Xor, 2),
            name => {
                let function = match ty.kind {
                    Kind::Float => float_function(opcode, &mut mode),
                    Kind::Signed | Kind::Unsigned => integer_function(opcode, &mut mode),
                    Kind::Bits | Kind::Predicate => bit_function(opcode, &mut mode),
                };
                match function {
                    Some((function, count)) => (Op::Compute(function), count),
                    None if name == "add" && number => (Op::Add, 2),
                    None => return opcode.unknown(),
                }
            }
        };
        let destination = self.destination()?;
        let operands = self.sources(if opcode.name == "cvt" { mode.from } else { ty }, count)?;
        self.emit(op, mode, destination, &operands);
        Ok(())
    }

    fn sources(&mut self, ty: Type, count: usize) -> Result<Vec<Operand>> {
        (0..count).map(|_| self.next_source(ty)).collect()
    }

    /// A link of an extended-precision sum, difference or product.
    fn carry(&mut self, opcode: &mut Opcode, mode: Mode, writes_carry: bool) -> Result<()> {
        let [result, product] = register::SCRATCH;
        let destination = self.destination()?;
        let mut operands = self.sources(mode.ty, 2)?;
        if opcode.name.starts_with("mad") {
            let half = opcode.choose(HALVES);
            self.emit(Op::Compute(opcode.require(half)?), mode, product, &operands);
            operands = vec![Operand::register(product), self.next_source(mode.ty)?];
        }
        if opcode.name.ends_with('c') {
            operands.push(Operand::register(register::CARRY));
        }
        let (value, carry): (Function, Function) = match opcode.name.starts_with("sub") {
            true => (integer::sub_with_borrow, integer::borrow_out),
            false => (integer::add_with_carry, integer::carry_out),
        };
        self.emit(Op::Compute(value), mode, result, &operands);
        if writes_carry {
            self.emit(Op::Compute(carry), mode, register::CARRY, &operands);
        }
        self.emit_move(destination, Operand::register(result));
        Ok(())
    }

    fn set_predicate(&mut self, opcode: &mut Opcode, mut mode: Mode) -> Result<()> {
        let outcomes = opcode.take(|name| comparison(name, mode.ty.kind));
        mode.choice = opcode.require(outcomes)?;
        let mut compare = Op::Compute(integer::compare);
        if mode.ty.kind == Kind::Float {
            mode.flush = opcode.flag(&["ftz"]);
            compare = Op::Compute(float::compare);
        }
        let logic = opcode.choose(LOGIC);
        let (first, second) = (self.destination()?, self.second_destination()?);
        let operands = self.sources(mode.ty, 2)?;
        if logic.is_none() && second.is_none() {
            self.emit(compare, mode, first, &operands);
            return Ok(());
        }
        // The third operand is copied, since it may also be a destination.
        let [holds, other] = register::SCRATCH;
        let third = match logic {
            Some(_) => self.next_source(Type::B64)?,
            None => Operand::ZERO,
        };
        self.emit(compare, mode, holds, &operands);
        self.emit_move(other, third);
        let (logic, [holds, other]) =
            (logic.unwrap_or(Op::Or), [holds, other].map(Operand::register));
        self.emit(logic, mode, first, &[holds, other]);
        if let Some(second) = second {
            self.emit(logic, mode, second, &[holds.negated(), other]);
        }
        Ok(())
    }

    fn insert_field(&mut self, mode: Mode) -> Result<()> {
        let destination = self.destination()?;
        let operands = self.sources(mode.ty, 4)?;
        let place = register::SCRATCH[0];
        let pack = Op::Compute(|_, start, len, _| start & 0xff | len << 8);
        self.emit(pack, mode, place, &operands[2..]);
        let operands = [operands[0], operands[1], Operand::register(place)];
        self.emit(Op::Compute(integer::insert_field), mode, destination, &operands);
        Ok(())
    }
}
