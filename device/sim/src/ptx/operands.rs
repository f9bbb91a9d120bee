//! Decodes the operands of the current instruction, one at a time.

use warpring_ptx::{self as syntax, Number};

use super::Result;
use super::module::{Parser, Symbol};
use super::program::{Op, Operand, Space, Special, register};
use crate::device::DEVICE;
use crate::math::outcome::{EQUAL, GREATER, LESS};
use crate::math::{Kind, Mode, Type};

/// The bits of a number as an operand of type `ty`.
pub fn bits(number: Number, ty: Type) -> u64 {
    match (number, ty.kind, ty.bits) {
        (Number::Integer(value), Kind::Predicate, _) => (value != 0).into(),
        (Number::Integer(value), ..) => value,
        (Number::Single(value), Kind::Float, 64) => f64::from(value).to_bits(),
        (Number::Single(value), ..) => value.to_bits().into(),
        (Number::Double(value), Kind::Float, 32) => (value as f32).to_bits().into(),
        (Number::Double(value), ..) => value.to_bits(),
    }
}

fn special_register(name: &str) -> Option<Special> {
    if let Some((vector, axis)) = name.split_once('.') {
        let axis = ["x", "y", "z"].iter().position(|&it| it == axis)? as u8;
        return match vector {
            "%tid" => Some(Special::Thread(axis)),
            "%ntid" => Some(Special::BlockSize(axis)),
            "%ctaid" => Some(Special::Block(axis)),
            "%nctaid" => Some(Special::GridSize(axis)),
            _ => None,
        };
    }
    Some(match name {
        "%laneid" => Special::Lane,
        "%warpid" => Special::Warp,
        "%lanemask_eq" => Special::LaneMask(EQUAL),
        "%lanemask_lt" => Special::LaneMask(LESS),
        "%lanemask_le" => Special::LaneMask(LESS | EQUAL),
        "%lanemask_gt" => Special::LaneMask(GREATER),
        "%lanemask_ge" => Special::LaneMask(GREATER | EQUAL),
        "%smid" => Special::Multiprocessor,
        "%clock" | "%clock64" => Special::Clock,
        "%globaltimer" | "%globaltimer_lo" => Special::Timer(0),
        "%globaltimer_hi" => Special::Timer(32),
        _ => return None,
    })
}

impl<'a> Parser<'a> {
    pub fn next_operand(&mut self) -> Result<&'a syntax::Operand<'a>> {
        self.operands.pop().map_or_else(|| self.error("too few operands"), Ok)
    }

    /// An operand that is a plain name, such as a label.
    pub fn name(&mut self) -> Result<&'a str> {
        self.next_operand()?.name().map_or_else(|| self.error("expected a name"), Ok)
    }

    pub fn destination(&mut self) -> Result<u32> {
        let name = match *self.next_operand()? {
            syntax::Operand::Name(name, 0) => name,
            syntax::Operand::Pair(first, second) => {
                self.paired = Some(second);
                first
            }
            _ => return self.error("expected a register"),
        };
        self.written_register(name)
    }

    /// The `|p` that may follow a destination.
    pub fn second_destination(&mut self) -> Result<Option<u32>> {
        self.paired.take().map(|name| self.written_register(name)).transpose()
    }

    fn written_register(&mut self, name: &'a str) -> Result<u32> {
        match self.look_up(name) {
            Some(Symbol::Register { index, .. }) => Ok(index),
            _ if name == "_" => Ok(register::SINK),
            _ => self.unexpected(name, "a declared register"),
        }
    }

    /// A predicate register, perhaps negated.
    pub fn predicate(&mut self, operand: &syntax::Operand<'a>) -> Result<Operand> {
        let (name, negated) = match *operand {
            syntax::Operand::Name(name, 0) => (name, false),
            syntax::Operand::Not(name) => (name, true),
            _ => return self.error("expected a predicate register"),
        };
        match self.look_up(name) {
            Some(Symbol::Register { index, bits: 1 }) => {
                Ok(Operand::register(index).plus(negated.into()))
            }
            _ => self.unexpected(name, "a predicate register"),
        }
    }

    pub fn next_source(&mut self, ty: Type) -> Result<Operand> {
        let operand = self.next_operand()?;
        self.source(operand, ty)
    }

    /// A register, a number, a special register or the address of a symbol.
    fn source(&mut self, operand: &syntax::Operand<'a>, ty: Type) -> Result<Operand> {
        let (name, offset) = match *operand {
            syntax::Operand::Number(number) => return Ok(Operand::constant(bits(number, ty))),
            syntax::Operand::Not(_) => return self.predicate(operand),
            syntax::Operand::Name(name, offset) => (name, offset),
            _ => return self.error("expected a register, a number or a symbol"),
        };
        let operand = if let Some(Symbol::Register { index, .. }) = self.look_up(name) {
            Operand::register(index)
        } else if let Some(special) = special_register(name) {
            let index = self.new_register();
            self.emit(Op::Special(special), Mode::default(), index, &[]);
            Operand::register(index)
        } else {
            match name {
                "WARP_SZ" => Operand::constant(32),
                "%nsmid" => Operand::constant(DEVICE.shape.multiprocessors.into()),
                "%nwarpid" => Operand::constant(DEVICE.shape.warps_each.into()),
                _ => self.address_of(name)?.1,
            }
        };
        Ok(operand.plus(offset as u64))
    }

    /// A bracketed address in `space`.
    pub fn address(&mut self, space: Space) -> Result<Operand> {
        let syntax::Operand::Address(inner) = self.next_operand()? else {
            return self.error("expected an address in brackets");
        };
        let symbol = inner.names().first().and_then(|name| self.look_up(name));
        let mut address = self.source(inner, Type::B64)?;
        match symbol {
            Some(Symbol::Variable { space: home, .. }) if space == Space::Generic => {
                address = address.plus(home.window());
            }
            Some(Symbol::Variable { space: home, .. }) if home != space => {
                return self.error("the variable is in another state space");
            }
            Some(Symbol::Register { bits: ..64, .. }) => {
                let narrow = self.new_register();
                let operands = [address, Operand::constant(u32::MAX.into())];
                self.emit(Op::And, Mode::default(), narrow, &operands);
                address = Operand::register(narrow);
            }
            _ => {}
        }
        Ok(address)
    }

    /// A list in braces, or one item without them.
    pub fn vector<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let items = match self.next_operand()? {
            syntax::Operand::Vector(items) => items,
            single => std::slice::from_ref(single),
        };
        self.operands.extend(items.iter().rev());
        items.iter().map(|_| item(self)).collect()
    }
}
