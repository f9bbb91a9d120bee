//! A function's body: its scopes, registers and labels.

use std::collections::HashMap;

use warpring_ptx::{self as syntax, Statement, Target};

use super::module::{Parser, Symbol};
use super::program::{Instruction, Op, Operand, register};
use super::{Error, Result};
use crate::math::Mode;

/// The names that one pair of braces declares.
#[derive(Default)]
pub struct Scope<'a> {
    pub names: HashMap<&'a str, Symbol>,
    /// Declarations such as `%r<9>`: the count and the width for each prefix.
    families: HashMap<&'a str, (u64, u8)>,
    labels: HashMap<&'a str, u32>,
    pub branch_tables: HashMap<&'a str, &'a [&'a str]>,
    /// Branch instructions that still lack their target.
    branches: Vec<(usize, &'a str)>,
    frame_used_outside: usize,
}

impl<'a> Parser<'a> {
    fn scope(&mut self) -> &mut Scope<'a> {
        let innermost = self.scopes.len() - 1;
        &mut self.scopes[innermost]
    }

    pub fn declare(&mut self, name: &'a str, symbol: Symbol) -> Result<()> {
        match self.scope().names.insert(name, symbol) {
            None | Some(Symbol::External) => Ok(()),
            Some(_) => self.error(format!("`{name}` is declared twice")),
        }
    }

    pub fn new_register(&mut self) -> u32 {
        self.function.registers += 1;
        self.function.registers as u32 - 1
    }

    /// Finds a name. A family's registers are numbered on first use, which keeps frames dense.
    pub fn look_up(&mut self, name: &'a str) -> Option<Symbol> {
        let prefix = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let number = name[prefix.len()..].parse::<u64>().ok();
        for depth in (0..self.scopes.len()).rev() {
            let scope = &self.scopes[depth];
            if let Some(&symbol) = scope.names.get(name) {
                return Some(symbol);
            }
            if let Some(&(count, bits)) = scope.families.get(prefix)
                && number.is_some_and(|number| number < count)
            {
                let index = self.new_register();
                let symbol = Symbol::Register { index, bits };
                self.scopes[depth].names.insert(name, symbol);
                return Some(symbol);
            }
        }
        None
    }

    /// Appends an instruction. Missing operands are zero.
    pub fn emit(&mut self, op: Op, mode: Mode, destination: u32, operands: &[Operand]) {
        self.program.lines.push(self.line);
        self.program.code.push(Instruction {
            op,
            mode,
            destination,
            operands: std::array::from_fn(|i| operands.get(i).copied().unwrap_or_default()),
        });
    }

    /// Appends an instruction that has no modifiers and no result.
    pub fn emit_effect(&mut self, op: Op, operands: &[Operand]) {
        self.emit(op, Mode::default(), register::SINK, operands);
    }

    pub fn emit_move(&mut self, destination: u32, value: Operand) {
        self.emit(Op::Add, Mode::default(), destination, &[value]);
    }

    pub fn emit_branch(&mut self, label: &'a str, condition: Operand) {
        let branch = self.program.code.len();
        self.scope().branches.push((branch, label));
        self.emit_effect(Op::Branch(0), &[condition]);
    }

    pub fn body(&mut self, body: &'a [Statement<'a>]) -> Result<()> {
        for statement in body {
            match statement {
                Statement::Open => self.open_scope(),
                Statement::Close { line } => {
                    self.line = *line;
                    self.close_scope();
                }
                Statement::Variable(register) if register.space == "reg" => {
                    self.register(register)?;
                }
                Statement::Variable(variable) => drop(self.variable(variable)?),
                Statement::Label { line, name, target } => {
                    self.line = *line;
                    self.label(name, target)?;
                }
                Statement::Instruction(instruction) => self.guarded(instruction)?,
            }
        }
        if let Some(&(branch, label)) = self.scope().branches.first() {
            return Err(Error {
                line: self.program.lines[branch],
                message: format!("there is no label `{label}`"),
            });
        }
        self.emit_effect(Op::Return, &[]);
        Ok(())
    }

    fn open_scope(&mut self) {
        self.scopes.push(Scope { frame_used_outside: self.frame_used, ..Scope::default() });
    }

    /// Aims the scope's branches at its labels, and leaves the rest to the enclosing scope.
    fn close_scope(&mut self) {
        let scope = self.scopes.pop().unwrap_or_default();
        self.frame_used = scope.frame_used_outside;
        for (branch, label) in scope.branches {
            match scope.labels.get(label) {
                Some(&target) => self.program.code[branch].op = Op::Branch(target),
                None => self.scope().branches.push((branch, label)),
            }
        }
    }

    fn register(&mut self, register: &syntax::Variable<'a>) -> Result<()> {
        self.line = register.line;
        let bits = self.ty(register.ty)?.bits;
        if register.length != 1 {
            return self.error("a register cannot be a vector");
        }
        if let Some(count) = register.family {
            self.scope().families.insert(register.name, (count, bits));
            return Ok(());
        }
        let index = self.new_register();
        self.declare(register.name, Symbol::Register { index, bits })
    }

    fn label(&mut self, name: &'a str, target: &'a Target<'a>) -> Result<()> {
        let here = self.program.code.len() as u32;
        let is_new = match target {
            Target::NextInstruction => self.scope().labels.insert(name, here).is_none(),
            Target::BranchTable(labels) => {
                self.scope().branch_tables.insert(name, labels).is_none()
            }
            // Each call is checked against the function that it reaches instead.
            Target::CallTable(_) | Target::Prototype(_) => true,
        };
        if is_new { Ok(()) } else { self.error(format!("`{name}` is defined twice")) }
    }

    /// A guard becomes a branch's condition, or a branch around any other statement.
    fn guarded(&mut self, instruction: &'a syntax::Instruction<'a>) -> Result<()> {
        self.line = instruction.line;
        let Some(guard) = &instruction.guard else {
            return self.statement(instruction);
        };
        let guard = self.predicate(guard)?;
        if let ("bra", [] | ["uni"], [syntax::Operand::Name(label, 0)]) =
            (instruction.opcode, &instruction.modifiers[..], &instruction.operands[..])
        {
            self.emit_branch(label, guard);
            return Ok(());
        }
        let skip = self.program.code.len();
        self.emit_effect(Op::Branch(0), &[guard.negated()]);
        self.statement(instruction)?;
        self.program.code[skip].op = Op::Branch(self.program.code.len() as u32);
        Ok(())
    }
}
