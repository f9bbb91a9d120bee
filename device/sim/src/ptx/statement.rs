//! What all statements have in common: an opcode with modifiers, then operands.

use super::Result;
use super::module::{Parser, Symbol};
use super::program::{Op, Operand, Space, Special, register};
use crate::device::DEVICE;
use crate::math::outcome::{EQUAL, GREATER, LESS};
use crate::math::{Mode, Type};

/// An opcode, split at its dots. Decoding removes the modifiers that it understands.
pub struct Opcode<'a> {
    pub name: &'a str,
    text: &'a str,
    line: u32,
    modifiers: Vec<&'a str>,
}

impl Opcode<'_> {
    /// Removes the first modifier that `parse` accepts.
    pub fn take<T>(&mut self, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let mut modifiers = self.modifiers.iter().enumerate();
        let (index, value) = modifiers.find_map(|(index, text)| Some((index, parse(text)?)))?;
        self.modifiers.remove(index);
        Some(value)
    }

    /// Removes the first modifier that is in `table`.
    pub fn choose<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        self.take(|text| table.iter().find(|row| row.0 == text).map(|row| row.1))
    }

    /// Removes one of `names`, and says whether there was one.
    pub fn flag(&mut self, names: &[&str]) -> bool {
        self.take(|text| names.contains(&text).then_some(())).is_some()
    }

    pub fn ty(&mut self) -> Result<Type> {
        let ty = self.take(Type::parse);
        self.require(ty)
    }

    pub fn require<T>(&self, modifier: Option<T>) -> Result<T> {
        modifier.map_or_else(|| self.unknown(), Ok)
    }

    pub fn unknown<T>(&self) -> Result<T> {
        Err(super::Error {
            line: self.line,
            message: format!("unknown instruction `{}`", self.text),
        })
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
    /// Reads a statement, from after its opcode to its semicolon.
    pub fn statement(&mut self, text: &'a str) -> Result<()> {
        let mut parts = text.split('.');
        let opcode = &mut Opcode {
            name: parts.next().unwrap_or_default(),
            text,
            line: self.tokens.line(),
            modifiers: parts.collect(),
        };
        match opcode.name {
            "mov" => self.mov(opcode)?,
            "ld" | "ldu" | "st" => self.load_or_store(opcode)?,
            "atom" | "red" => self.atomic(opcode)?,
            "cvta" | "isspacep" => self.address_space(opcode)?,
            "fence" | "membar" => self.fence(opcode)?,
            "bra" | "brx" => self.branch(opcode)?,
            "call" => self.call(opcode)?,
            "ret" | "exit" | "trap" | "nanosleep" | "activemask" | "pmevent" => {
                self.lane_control(opcode)?
            }
            "bar" | "barrier" => self.barrier(opcode)?,
            "shfl" | "vote" | "match" => self.meeting(opcode)?,
            _ => self.arithmetic(opcode)?,
        }
        if !opcode.modifiers.is_empty() {
            return opcode.unknown();
        }
        self.tokens.expect(";")
    }

    pub fn destination(&mut self) -> Result<u32> {
        let name = self.tokens.name()?;
        match self.look_up(name) {
            Some(Symbol::Register { index, .. }) => Ok(index),
            _ if name == "_" => Ok(register::SINK),
            _ => self.tokens.unexpected(name, "a declared register"),
        }
    }

    /// The `|p` that may follow a destination.
    pub fn second_destination(&mut self) -> Result<Option<u32>> {
        self.tokens.eat("|").then(|| self.destination()).transpose()
    }

    /// A predicate register, perhaps negated.
    pub fn predicate(&mut self) -> Result<Operand> {
        let negated = self.tokens.eat("!");
        let name = self.tokens.name()?;
        match self.look_up(name) {
            Some(Symbol::Register { index, bits: 1 }) => {
                Ok(Operand::register(index).plus(negated.into()))
            }
            _ => self.tokens.unexpected(name, "a predicate register"),
        }
    }

    /// A register, a number, a special register or the address of a symbol.
    pub fn source(&mut self, ty: Type) -> Result<Operand> {
        if self.tokens.at_literal() {
            return Ok(Operand::constant(self.tokens.literal()?.bits(ty)));
        }
        if self.tokens.peek() == "!" {
            return self.predicate();
        }
        let name = self.tokens.name()?;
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
        Ok(operand.plus(self.tokens.offset()?))
    }

    /// A comma and then a source.
    pub fn next_source(&mut self, ty: Type) -> Result<Operand> {
        self.tokens.expect(",")?;
        self.source(ty)
    }

    /// A bracketed address in `space`.
    pub fn address(&mut self, space: Space) -> Result<Operand> {
        self.tokens.expect("[")?;
        let symbol = self.look_up(self.tokens.peek());
        let mut address = self.source(Type::B64)?;
        match symbol {
            Some(Symbol::Variable { space: home, .. }) if space == Space::Generic => {
                address = address.plus(home.window());
            }
            Some(Symbol::Variable { space: home, .. }) if home != space => {
                return self.tokens.error("the variable is in another state space");
            }
            Some(Symbol::Register { bits: ..64, .. }) => {
                let narrow = self.new_register();
                let operands = [address, Operand::constant(u32::MAX.into())];
                self.emit(Op::And, Mode::default(), narrow, &operands);
                address = Operand::register(narrow);
            }
            _ => {}
        }
        self.tokens.expect("]")?;
        Ok(address)
    }

    /// A list in braces, or one item without them.
    pub fn vector<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let braced = self.tokens.eat("{");
        let mut items = vec![item(self)?];
        while braced && !self.tokens.eat("}") {
            self.tokens.expect(",")?;
            items.push(item(self)?);
        }
        Ok(items)
    }
}
