//! A function's body: its scopes, registers and labels.

use std::collections::HashMap;

use super::module::{Parser, Symbol};
use super::program::{Instruction, Op, Operand, Space, register};
use super::{Error, Result};
use crate::math::Mode;

/// The names that one pair of braces declares.
#[derive(Default)]
pub struct Scope<'a> {
    pub names: HashMap<&'a str, Symbol>,
    /// Declarations such as `%r<9>`: the count and the width for each prefix.
    families: HashMap<&'a str, (u64, u8)>,
    labels: HashMap<&'a str, u32>,
    pub branch_tables: HashMap<&'a str, Vec<&'a str>>,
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
            Some(_) => self.tokens.error(format!("`{name}` is declared twice")),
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
        self.program.lines.push(self.tokens.line());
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

    /// Reads from a function's opening brace to its closing one.
    pub fn body(&mut self) -> Result<()> {
        let outside = self.scopes.len();
        self.tokens.expect("{")?;
        self.open_scope();
        while self.scopes.len() > outside {
            self.item()?;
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

    fn item(&mut self) -> Result<()> {
        match self.tokens.take() {
            "{" => self.open_scope(),
            "}" => self.close_scope(),
            ";" => {}
            ".reg" => self.registers()?,
            ".local" | ".param" => self.variables(Space::Local)?,
            ".shared" => self.variables(Space::Shared)?,
            ".global" | ".const" => self.variables(Space::Global)?,
            ".pragma" => self.tokens.skip_past(";")?,
            ".loc" => self.tokens.skip_line(),
            "@" => self.guarded()?,
            "" => return self.tokens.unexpected("", "`}`"),
            label if self.tokens.eat(":") => self.labelled(label)?,
            opcode => self.statement(opcode)?,
        }
        Ok(())
    }

    fn registers(&mut self) -> Result<()> {
        let bits = self.ty()?.bits;
        loop {
            let name = self.tokens.name()?;
            if self.tokens.eat("<") {
                let count = self.tokens.integer()?;
                self.tokens.expect(">")?;
                self.scope().families.insert(name, (count, bits));
            } else {
                let index = self.new_register();
                self.declare(name, Symbol::Register { index, bits })?;
            }
            if !self.tokens.eat(",") {
                return self.tokens.expect(";");
            }
        }
    }

    fn labelled(&mut self, label: &'a str) -> Result<()> {
        if self.tokens.eat(".callprototype") || self.tokens.eat(".calltargets") {
            // Each call is checked against the function that it reaches instead.
            return self.tokens.skip_past(";");
        }
        if self.tokens.eat(".branchtargets") {
            let mut targets = vec![self.tokens.name()?];
            while self.tokens.eat(",") {
                targets.push(self.tokens.name()?);
            }
            self.scope().branch_tables.insert(label, targets);
            return self.tokens.expect(";");
        }
        let here = self.program.code.len() as u32;
        match self.scope().labels.insert(label, here) {
            None => Ok(()),
            Some(_) => self.tokens.error(format!("`{label}` is defined twice")),
        }
    }

    /// A guard becomes a branch's condition, or a branch around any other statement.
    fn guarded(&mut self) -> Result<()> {
        let guard = self.predicate()?;
        let opcode = self.tokens.name()?;
        if matches!(opcode, "bra" | "bra.uni") {
            let label = self.tokens.name()?;
            self.emit_branch(label, guard);
            return self.tokens.expect(";");
        }
        let skip = self.program.code.len();
        self.emit_effect(Op::Branch(0), &[guard.negated()]);
        self.statement(opcode)?;
        self.program.code[skip].op = Op::Branch(self.program.code.len() as u32);
        Ok(())
    }
}
