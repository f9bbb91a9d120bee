//! Decodes the statements that steer lanes: branches, calls, barriers and warp operations.

use std::ops::Range;

use warpring_ptx as syntax;

use super::Result;
use super::module::{Parser, Symbol};
use super::program::{Meeting, Op, Operand, Signature, Space, Special, register};
use super::statement::Opcode;
use crate::math::{Mode, Type, outcome};

const ALWAYS: Operand = Operand::constant(1);

impl Parser<'_> {
    pub fn branch(&mut self, opcode: &mut Opcode) -> Result<()> {
        opcode.flag(&["uni"]);
        if opcode.name == "bra" {
            let label = self.name()?;
            self.emit_branch(label, ALWAYS);
            return Ok(());
        }
        if !opcode.flag(&["idx"]) {
            return opcode.unknown();
        }
        let index = self.next_source(Type::B64)?;
        let name = self.name()?;
        let mut scopes = self.scopes.iter().rev();
        let Some(labels) = scopes.find_map(|scope| scope.branch_tables.get(name).copied()) else {
            return self.unexpected(name, "a list of branch targets");
        };
        self.emit_effect(Op::BranchTable(labels.len() as u32), &[index]);
        for label in labels {
            self.emit_branch(label, ALWAYS);
        }
        Ok(())
    }

    pub fn call(&mut self, opcode: &mut Opcode) -> Result<()> {
        opcode.flag(&["uni"]);
        let results = self.arguments()?;
        let callee = self.next_source(Type::B64)?;
        let signature = Signature { results, parameters: self.arguments()? };
        if !self.operands.is_empty() {
            // An indirect call names its prototype.
            self.name()?;
        }
        self.emit_effect(Op::Call(self.program.calls.len() as u32), &[callee]);
        self.program.calls.push(signature);
        Ok(())
    }

    /// The places of a call's results or arguments. An empty list may be left out.
    fn arguments(&mut self) -> Result<Vec<Range<usize>>> {
        let Some(syntax::Operand::List(list)) = self.operands.last().copied() else {
            return Ok(Vec::new());
        };
        self.operands.pop();
        self.operands.extend(list.iter().rev());
        let mut places = Vec::new();
        for _ in list {
            let name = self.name()?;
            let Some(Symbol::Variable { space: Space::Local, address, size }) = self.look_up(name)
            else {
                return self.unexpected(name, "a `.param` variable");
            };
            let start = address.constant as usize;
            places.push(start..start + size);
        }
        Ok(places)
    }

    pub fn lane_control(&mut self, opcode: &mut Opcode) -> Result<()> {
        let name = opcode.name;
        match name {
            "ret" => {
                opcode.flag(&["uni"]);
                self.emit_effect(Op::Return, &[]);
            }
            "exit" => self.emit_effect(Op::Exit, &[]),
            "trap" => self.emit_effect(Op::Trap, &[]),
            "nanosleep" if opcode.flag(&["u32"]) => {
                let duration = self.next_source(Type::B64)?;
                self.emit_effect(Op::Sleep, &[duration]);
            }
            "activemask" if opcode.flag(&["b32"]) => {
                // The ISA never promises that lanes have converged, and here none have.
                let alone = Op::Special(Special::LaneMask(outcome::EQUAL));
                let destination = self.destination()?;
                self.emit(alone, Mode::default(), destination, &[]);
            }
            _ => return opcode.unknown(),
        }
        Ok(())
    }

    pub fn barrier(&mut self, opcode: &mut Opcode) -> Result<()> {
        if !opcode.flag(&["sync"]) {
            return opcode.unknown();
        }
        let first = self.next_source(Type::B64)?;
        if opcode.name == "bar" && opcode.flag(&["warp"]) {
            let operands = [Operand::ZERO, Operand::ZERO, first];
            let mode = Mode { ty: Type::B64, ..Mode::default() };
            self.emit(Op::Meet(Meeting::Barrier), mode, register::SINK, &operands);
            return Ok(());
        }
        opcode.flag(&["cta"]);
        opcode.flag(&["aligned"]);
        let threads = match self.operands.is_empty() {
            true => Operand::ZERO,
            false => self.next_source(Type::B64)?,
        };
        self.emit_effect(Op::Barrier, &[first, threads]);
        Ok(())
    }

    pub fn meeting(&mut self, opcode: &mut Opcode) -> Result<()> {
        let (name, ty) = (opcode.name, opcode.ty()?);
        let meeting = opcode.take(|mode| match (name, mode, ty.bits) {
            ("shfl", "up", 32) => Some(Meeting::ShuffleUp),
            ("shfl", "down", 32) => Some(Meeting::ShuffleDown),
            ("shfl", "bfly", 32) => Some(Meeting::ShuffleButterfly),
            ("shfl", "idx", 32) => Some(Meeting::ShuffleIndex),
            ("vote", "all", 1) => Some(Meeting::All),
            ("vote", "any", 1) => Some(Meeting::Any),
            ("vote", "uni", 1) => Some(Meeting::Uniform),
            ("vote", "ballot", 32) => Some(Meeting::Ballot),
            ("match", "any", 32 | 64) => Some(Meeting::MatchAny(ty.bits)),
            ("match", "all", 32 | 64) => Some(Meeting::MatchAll(ty.bits)),
            _ => None,
        });
        let synchronizes = opcode.flag(&["sync"]);
        let meeting = opcode.require(meeting.filter(|_| synchronizes))?;

        let destination = self.destination()?;
        let second = self.second_destination()?;
        let value = self.next_source(ty)?;
        let mode = Mode { ty, ..Mode::default() };
        let mut selector = Operand::ZERO;
        if name == "shfl" {
            // The source lane goes in the low half of one operand, and the bounds in the high half.
            let parts = [self.next_source(ty)?, self.next_source(ty)?];
            let join = Op::Compute(crate::math::integer::join);
            self.emit(join, mode, register::SCRATCH[1], &parts);
            selector = Operand::register(register::SCRATCH[1]);
        }
        let mask = self.next_source(Type::B64)?;
        self.emit(Op::Meet(meeting), mode, destination, &[value, selector, mask]);
        if let Some(second) = second {
            self.emit_move(second, Operand::register(register::SCRATCH[0]));
        }
        Ok(())
    }
}
