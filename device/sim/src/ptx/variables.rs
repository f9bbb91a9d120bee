//! Declarations of variables, their places in memory and their initial values.

use std::ops::Range;

use warpring_ptx::{Initial, Variable};

use super::Result;
use super::module::{Parser, Symbol};
use super::operands::bits;
use super::program::{MAX_SHARED, MAX_STACK, Operand, Space, register};
use crate::math::{Kind, Type};

/// The most that a module's variables may take together.
const MAX_IMAGE: usize = 256 << 20;

impl<'a> Parser<'a> {
    pub fn ty(&self, name: &str) -> Result<Type> {
        Type::parse(name).map_or_else(|| self.unexpected(name, "a supported type"), Ok)
    }

    /// Declares a variable, and returns its place in its state space.
    pub fn variable(&mut self, variable: &Variable<'a>) -> Result<Range<usize>> {
        self.line = variable.line;
        let (name, ty) = (variable.name, self.ty(variable.ty)?);
        let Some(space) = Space::parse(variable.space) else {
            return self.unexpected(variable.space, "a state space in memory");
        };
        if ty.kind == Kind::Predicate || variable.family.is_some() {
            return self.error("only a register can be a predicate, or be numbered with `<>`");
        }
        if space != Space::Global && !variable.initializer.is_empty() {
            return self.error("only a global variable or a constant can have an initializer");
        }
        let align = match variable.align.unwrap_or(ty.size()) {
            align if align.is_power_of_two() && align <= 1 << 16 => align as usize,
            _ => return self.error("bad alignment"),
        };
        let size = ty.size().saturating_mul(variable.length) as usize;
        let (used, limit) = match space {
            Space::Local => (self.frame_used, MAX_STACK),
            Space::Shared => (self.program.shared_size, MAX_SHARED),
            Space::Global | Space::Generic => (self.program.image.len(), MAX_IMAGE),
        };
        let start = used.next_multiple_of(align);
        let end = start.saturating_add(size);
        if end > limit {
            let message = format!("`{name}` does not fit in its state space of {limit} bytes");
            return self.error(message);
        }
        let origin = match space {
            Space::Local => {
                self.frame_used = end;
                self.function.frame_size = self.function.frame_size.max(end);
                self.function.frame_align = self.function.frame_align.max(align);
                Operand::register(register::FRAME)
            }
            Space::Shared => {
                self.program.shared_size = end;
                Operand::ZERO
            }
            Space::Global | Space::Generic => {
                self.program.image.resize(end, 0);
                if self.scopes.len() == 1 {
                    let place = (self.base + start as u64, size);
                    self.program.globals.insert(name.into(), place);
                }
                Operand::constant(self.base)
            }
        };
        let address = origin.plus(start as u64);
        self.declare(name, Symbol::Variable { space, address, size })?;
        if variable.initializer.len() as u64 > variable.length {
            return self.error("too many initial values");
        }
        let step = ty.size() as usize;
        for (place, &initial) in (start..).step_by(step).zip(&variable.initializer) {
            let value = self.initial_value(initial, ty)?.to_le_bytes();
            self.program.image[place..][..step].copy_from_slice(&value[..step]);
        }
        Ok(start..end)
    }

    fn initial_value(&mut self, initial: Initial<'a>, ty: Type) -> Result<u64> {
        match initial {
            Initial::Number(number) => Ok(bits(number, ty)),
            Initial::Address { name, generic, offset, mask } => {
                let (space, address) = self.address_of(name)?;
                if space == Space::Local {
                    return self.error("a local address is not a constant");
                }
                let window = if generic { space.window() } else { 0 };
                let whole = address.plus(window).plus(offset as u64).constant;
                Ok((whole & mask).unbounded_shr(mask.trailing_zeros()))
            }
        }
    }
}
