//! Decodes the statements that move data: `mov`, loads, stores, atomics and fences.

use super::Result;
use super::module::Parser;
use super::order::{Order, Scope};
use super::program::{Op, Operand, Space, WINDOW_SIZE, register};
use super::statement::Opcode;
use crate::math::{Function, Kind, Mode, Type, float, integer};

const CACHE_HINTS: &[&str] = &["ca", "cg", "cs", "lu", "cv", "wb", "wt"];

impl Parser<'_> {
    pub fn mov(&mut self, opcode: &mut Opcode) -> Result<()> {
        let ty = opcode.ty()?;
        let destinations = self.vector(Self::destination)?;
        let sources = self.vector(|parser| parser.next_source(ty))?;
        let scratch = register::SCRATCH[0];
        let part = |count: usize| Mode {
            ty: Type { bits: ty.bits / count as u8, ..ty },
            ..Mode::default()
        };
        let splits = |count| matches!((count, ty.bits), (2, 16..) | (4, 32..));
        match (&destinations[..], &sources[..]) {
            (&[destination], &[source]) => self.emit_move(destination, source),
            (&[whole], [lower @ .., highest]) if splits(sources.len()) => {
                let (join, mode) = (Op::Compute(integer::join), part(sources.len()));
                let mut high = *highest;
                for (index, &low) in lower.iter().enumerate().rev() {
                    let destination = if index == 0 { whole } else { scratch };
                    self.emit(join, mode, destination, &[low, high]);
                    high = Operand::register(scratch);
                }
            }
            (parts, &[whole]) if splits(parts.len()) => {
                let width = u64::from(part(parts.len()).ty.bits);
                for (index, &destination) in (0..).zip(parts) {
                    let shift = Op::Compute(|_, a, b, _| a >> b);
                    let operands = [whole, Operand::constant(index * width)];
                    self.emit(shift, Mode::default(), destination, &operands);
                }
            }
            _ => {
                return self.error("these operands cannot be packed or unpacked");
            }
        }
        Ok(())
    }

    pub fn load_or_store(&mut self, opcode: &mut Opcode) -> Result<()> {
        let store = opcode.name == "st";
        let semantics = opcode.semantics(&["relaxed", if store { "release" } else { "acquire" }]);
        let scope = opcode.scope();
        if semantics.is_some() != scope.is_some() || store && opcode.flag(&["const", "nc"]) {
            return opcode.unknown();
        }
        let mut order = semantics.zip(scope).map_or(Order::default(), |it| Order::new(it.0, it.1));
        if scope.is_none() {
            if opcode.semantics(&["weak", "volatile"]) == Some("volatile") {
                order = Order::relaxed(Scope::System);
            }
            opcode.flag(CACHE_HINTS);
            opcode.flag(&["nc"]);
        }
        let space = opcode.take(Space::parse).unwrap_or(Space::Generic);
        let count = opcode.choose(&[("v2", 2), ("v4", 4)]).unwrap_or(1);
        let ty = opcode.ty()?;
        if !(1..=16).contains(&(ty.size() * count)) {
            return opcode.unknown();
        }

        let (mut address, elements);
        if store {
            address = self.address(space)?;
            elements = self.vector(|parser| Ok((register::SINK, parser.next_source(ty)?)))?;
        } else {
            elements = self.vector(|parser| Ok((parser.destination()?, Operand::ZERO)))?;
            address = self.address(space)?;
        }
        if elements.len() as u64 != count {
            return self.error(format!("expected {count} elements"));
        }

        let mode = Mode { ty, ..Mode::default() };
        if count > 1 {
            let operands = [address, Operand::constant(ty.size() * count)];
            self.emit(Op::Aligned, mode, register::SCRATCH[0], &operands);
            address = Operand::register(register::SCRATCH[0]);
        }
        // A vector's elements are separate accesses in no promised order. Going backwards on both
        // sides lets a reader see a new flag beside old data, whichever end the flag is at.
        let op = if store { Op::Store(space, order) } else { Op::Load(space, order) };
        for (index, (destination, value)) in elements.into_iter().enumerate().rev() {
            let address = address.plus(index as u64 * ty.size());
            self.emit(op, mode, destination, &[address, value]);
        }
        Ok(())
    }

    pub fn atomic(&mut self, opcode: &mut Opcode) -> Result<()> {
        let returns = opcode.name == "atom";
        let allowed = &["relaxed", "release", "acquire", "acq_rel"][..if returns { 4 } else { 2 }];
        let semantics = opcode.semantics(allowed).unwrap_or("relaxed");
        let order = Order::new(semantics, opcode.scope().unwrap_or(Scope::Device));
        let space = opcode.choose(&[("global", Space::Global), ("shared", Space::Shared)]);
        let space = space.unwrap_or(Space::Generic);
        let ty = opcode.ty()?;
        let swaps = returns && opcode.flag(&["cas"]);
        let function = opcode.take(|name| {
            let function: Function = match (name, ty.kind, ty.bits) {
                (_, _, ..32) => return None,
                ("add", Kind::Float, _) => float::add,
                ("add", Kind::Unsigned, _) | ("add", Kind::Signed, 32) => integer::add_with_carry,
                ("min", Kind::Unsigned | Kind::Signed, _) => integer::min,
                ("max", Kind::Unsigned | Kind::Signed, _) => integer::max,
                ("inc", Kind::Unsigned, 32) => integer::increment,
                ("dec", Kind::Unsigned, 32) => integer::decrement,
                ("and", Kind::Bits, _) => |_, old, b, _| old & b,
                ("or", Kind::Bits, _) => |_, old, b, _| old | b,
                ("xor", Kind::Bits, _) => |_, old, b, _| old ^ b,
                ("exch", Kind::Bits, _) if returns => |_, _, b, _| b,
                _ => return None,
            };
            Some(function)
        });
        let function = match function {
            None if swaps && ty.kind == Kind::Bits && ty.bits >= 16 => integer::compare_and_swap,
            Some(function) if !swaps => function,
            _ => return opcode.unknown(),
        };

        let mut destination = register::SINK;
        if returns {
            destination = self.destination()?;
        }
        let mut operands = vec![self.address(space)?, self.next_source(ty)?];
        if swaps {
            operands.push(self.next_source(ty)?);
        }
        let mode = Mode { ty, flush: space != Space::Shared, ..Mode::default() };
        self.emit(Op::Atomic(space, order, function), mode, destination, &operands);
        Ok(())
    }

    pub fn address_space(&mut self, opcode: &mut Opcode) -> Result<()> {
        let space = opcode.take(Space::parse);
        let space = opcode.require(space)?;
        let destination = self.destination()?;
        let address = self.next_source(Type::B64)?;
        if opcode.name == "isspacep" {
            let inside: Function = match space {
                Space::Global | Space::Generic => |_, address, _, _| {
                    let outside = |it: Space| address.wrapping_sub(it.window()) >= WINDOW_SIZE;
                    (outside(Space::Local) && outside(Space::Shared)).into()
                },
                _ => |_, address, window, _| (address.wrapping_sub(window) < WINDOW_SIZE).into(),
            };
            let operands = [address, Operand::constant(space.window())];
            self.emit(Op::Compute(inside), Mode::default(), destination, &operands);
        } else if !opcode.flag(&["u64"]) {
            return opcode.unknown();
        } else if opcode.flag(&["to"]) {
            self.emit_move(destination, address.plus(space.window().wrapping_neg()));
        } else {
            self.emit_move(destination, address.plus(space.window()));
        }
        Ok(())
    }

    pub fn fence(&mut self, opcode: &mut Opcode) -> Result<()> {
        let semantics = match opcode.name {
            "membar" => "sc",
            _ => opcode.semantics(&["sc", "acq_rel", "acquire", "release"]).unwrap_or("acq_rel"),
        };
        let scope = opcode.scope();
        self.emit_effect(Op::Fence(Order::new(semantics, opcode.require(scope)?)), &[]);
        Ok(())
    }
}
