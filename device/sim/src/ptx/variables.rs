//! Declarations of variables, their places in memory and their initial values.

use std::ops::Range;

use super::Result;
use super::module::{Parser, Symbol};
use super::program::{MAX_SHARED, MAX_STACK, Operand, Space, register};
use crate::math::{Kind, Type};

/// The most that a module's variables may take together.
const MAX_IMAGE: usize = 256 << 20;

/// What a declaration says before its first name.
#[derive(Clone, Copy)]
pub struct Element {
    ty: Type,
    align: usize,
}

impl<'a> Parser<'a> {
    pub fn ty(&mut self) -> Result<Type> {
        let text = self.tokens.take();
        match text.strip_prefix('.').and_then(Type::parse) {
            Some(ty) => Ok(ty),
            None => self.tokens.unexpected(text, "a supported type"),
        }
    }

    fn alignment(&mut self) -> Result<Option<usize>> {
        if !self.tokens.eat(".align") {
            return Ok(None);
        }
        match self.tokens.integer()? {
            align if align.is_power_of_two() && align <= 1 << 16 => Ok(Some(align as usize)),
            _ => self.tokens.error("bad alignment"),
        }
    }

    pub fn element(&mut self) -> Result<Element> {
        let align = self.alignment()?;
        let ty = self.ty()?;
        if ty.kind == Kind::Predicate {
            return self.tokens.error("only a register can be a predicate");
        }
        if self.tokens.eat(".ptr") {
            // These describe what the parameter points to, not the parameter.
            for space in [".global", ".const", ".local", ".shared"] {
                self.tokens.eat(space);
            }
            self.alignment()?;
        }
        let align = align.unwrap_or(ty.size() as usize);
        Ok(Element { ty, align })
    }

    /// Reads a declaration, from after its state space to its semicolon.
    pub fn variables(&mut self, space: Space) -> Result<()> {
        let element = self.element()?;
        self.variable(space, element)?;
        while self.tokens.eat(",") {
            self.variable(space, element)?;
        }
        self.tokens.expect(";")
    }

    pub fn external_variable(&mut self) -> Result<()> {
        self.tokens.take();
        self.element()?;
        let name = self.tokens.name()?;
        self.declare(name, Symbol::External)?;
        self.tokens.skip_past(";")
    }

    /// Reads one name with its dimensions and initializer, and returns its place in its space.
    pub fn variable(&mut self, space: Space, element: Element) -> Result<Range<usize>> {
        let name = self.tokens.name()?;
        let mut size = element.ty.size() as usize;
        while self.tokens.eat("[") {
            size = size.saturating_mul(self.tokens.integer()? as usize);
            self.tokens.expect("]")?;
        }
        let (used, limit) = match space {
            Space::Local => (self.frame_used, MAX_STACK),
            Space::Shared => (self.program.shared_size, MAX_SHARED),
            Space::Global | Space::Generic => (self.program.image.len(), MAX_IMAGE),
        };
        let start = used.next_multiple_of(element.align);
        let end = start.saturating_add(size);
        if end > limit {
            let message = format!("`{name}` does not fit in its state space of {limit} bytes");
            return self.tokens.error(message);
        }
        let origin = match space {
            Space::Local => {
                self.frame_used = end;
                self.function.frame_size = self.function.frame_size.max(end);
                self.function.frame_align = self.function.frame_align.max(element.align);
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
        if space == Space::Global && self.tokens.eat("=") {
            self.initializer(element.ty, start..end)?;
        }
        Ok(start..end)
    }

    fn initializer(&mut self, ty: Type, mut place: Range<usize>) -> Result<()> {
        let size = ty.size() as usize;
        let list = self.tokens.eat("{");
        loop {
            let value = self.initial_value(ty)?.to_le_bytes();
            if place.len() < size {
                return self.tokens.error("too many initial values");
            }
            self.program.image[place.start..][..size].copy_from_slice(&value[..size]);
            place.start += size;
            if !list {
                return Ok(());
            }
            if !self.tokens.eat(",") {
                return self.tokens.expect("}");
            }
        }
    }

    /// A number, an address, or one byte of either as in `0xFF00(generic(name) + 4)`.
    fn initial_value(&mut self, ty: Type) -> Result<u64> {
        if !self.tokens.at_literal() {
            return self.initial_address();
        }
        let value = self.tokens.literal()?.bits(ty);
        if !self.tokens.eat("(") {
            return Ok(value);
        }
        let whole = match self.tokens.at_literal() {
            true => self.tokens.integer()?,
            false => self.initial_address()?,
        };
        self.tokens.expect(")")?;
        Ok((whole & value).unbounded_shr(value.trailing_zeros()))
    }

    fn initial_address(&mut self) -> Result<u64> {
        let mut name = self.tokens.name()?;
        let generic = name == "generic" && self.tokens.eat("(");
        if generic {
            name = self.tokens.name()?;
            self.tokens.expect(")")?;
        }
        let (space, address) = self.address_of(name)?;
        if space == Space::Local {
            return self.tokens.error("a local address is not a constant");
        }
        let window = if generic { space.window() } else { 0 };
        Ok(address.plus(window).plus(self.tokens.offset()?).constant)
    }
}
