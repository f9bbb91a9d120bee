//! What all statements have in common: an opcode with modifiers, then operands.

use warpring_ptx::Instruction;

use super::Result;
use super::module::Parser;
use super::program::register;
use crate::math::Type;

/// An opcode, split at its dots. Decoding removes the modifiers that it understands.
pub struct Opcode<'a> {
    pub name: &'a str,
    instruction: &'a Instruction<'a>,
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
            line: self.instruction.line,
            message: format!("unknown instruction `{}`", self.instruction.mnemonic()),
        })
    }
}

impl<'a> Parser<'a> {
    /// Decodes an instruction, but for its guard.
    pub fn statement(&mut self, instruction: &'a Instruction<'a>) -> Result<()> {
        let modifiers = instruction.modifiers.clone();
        let opcode = &mut Opcode { name: instruction.opcode, instruction, modifiers };
        self.operands.extend(instruction.operands.iter().rev());
        match opcode.name {
            "mov" => self.mov(opcode)?,
            "ld" | "ldu" | "st" => self.load_or_store(opcode)?,
            "atom" | "red" => self.atomic(opcode)?,
            "cvta" | "isspacep" => self.address_space(opcode)?,
            "fence" | "membar" => self.fence(opcode)?,
            "bra" | "brx" => self.branch(opcode)?,
            "call" => self.call(opcode)?,
            "ret" | "exit" | "trap" | "nanosleep" | "activemask" => self.lane_control(opcode)?,
            "bar" | "barrier" => self.barrier(opcode)?,
            "shfl" | "vote" | "match" => self.meeting(opcode)?,
            // It signals a performance counter. `warpring-build` adds it to keep loops alive.
            "pmevent" => {
                let event = self.next_source(Type::B64)?;
                self.emit_move(register::SINK, event);
            }
            _ => self.arithmetic(opcode)?,
        }
        if !opcode.modifiers.is_empty() {
            return opcode.unknown();
        }
        if !self.operands.is_empty() || self.paired.is_some() {
            return self.error("too many operands");
        }
        Ok(())
    }
}
