//! The parts of a PTX module that the checks look at.

use std::collections::{HashMap, HashSet};

use super::tokens::is_name;

#[derive(Default)]
pub(super) struct Program<'a> {
    /// The functions that have a body.
    pub functions: Vec<Function<'a>>,
    /// Each function's place in `functions`.
    pub by_name: HashMap<&'a str, usize>,
    /// The variables that the module defines, each with the elements of its initializer.
    pub variables: HashMap<&'a str, Vec<Vec<&'a str>>>,
    /// Functions and variables that are declared but not defined.
    pub unresolved: HashSet<&'a str>,
}

pub(super) struct Function<'a> {
    pub name: &'a str,
    pub is_entry: bool,
    pub parameters: Vec<&'a str>,
    pub signature: Signature,
    pub body: Vec<Instruction<'a>>,
    /// For each register, the places in `body` that write it.
    pub writers: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Function<'a> {
    /// The instructions that write `register`. LLVM gives each value a register of its own, so
    /// there are several only where control flow joins.
    pub fn definitions(&self, register: &str) -> impl Iterator<Item = &Instruction<'a>> {
        let places = self.writers.get(register).into_iter().flatten();
        places.map(|&place| &self.body[place])
    }
}

/// The sizes in bytes of a function's results and parameters.
#[derive(Clone, PartialEq)]
pub(super) struct Signature {
    pub results: Vec<usize>,
    pub parameters: Vec<usize>,
}

pub(super) struct Instruction<'a> {
    pub line: usize,
    /// Whether a predicate may skip it.
    pub guarded: bool,
    /// The `atom` of `atom.global.add.u32`.
    pub opcode: &'a str,
    /// The `global`, `add` and `u32` of `atom.global.add.u32`.
    pub modifiers: Vec<&'a str>,
    /// The tokens of each operand.
    pub operands: Vec<Vec<&'a str>>,
    pub flow: Flow<'a>,
}

/// Where control goes after an instruction.
pub(super) enum Flow<'a> {
    Next,
    /// To one of these places in the body.
    Jump(Vec<usize>),
    Call(Call<'a>),
    Return,
    /// Nowhere: the thread ends.
    Stop,
}

pub(super) struct Call<'a> {
    /// A function's name, or a register if there is a prototype.
    pub target: &'a str,
    pub arguments: Vec<&'a str>,
    pub prototype: Option<Prototype>,
}

#[derive(Clone)]
pub(super) struct Prototype {
    pub signature: Signature,
    pub returns: bool,
}

/// A memory operand, `[base+offset]`.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Address<'a> {
    pub base: &'a str,
    pub offset: i64,
}

impl<'a> Instruction<'a> {
    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers.contains(&modifier)
    }

    pub fn has_any(&self, modifiers: &[&str]) -> bool {
        modifiers.iter().any(|modifier| self.has(modifier))
    }

    /// The opcode and modifiers, as the PTX spells them.
    pub fn mnemonic(&self) -> String {
        [&[self.opcode], &self.modifiers[..]].concat().join(".")
    }

    /// The operand at `index`, if it is a single token.
    pub fn word(&self, index: usize) -> Option<&'a str> {
        match self.operands.get(index)?[..] {
            [word] => Some(word),
            _ => None,
        }
    }

    /// The operand at `index`, if it is a decimal integer.
    pub fn integer(&self, index: usize) -> Option<i64> {
        self.operands.get(index)?.concat().parse().ok()
    }

    pub fn address(&self) -> Option<Address<'a>> {
        self.operands.iter().find_map(|operand| {
            let (base, offset) = match &operand[..] {
                ["[", base, "]"] => (base, 0),
                ["[", base, "+", offset @ .., "]"] => (base, integer(&offset.concat())?),
                _ => return None,
            };
            Some(Address { base, offset })
        })
    }

    /// Every register, label, variable and function that the operands name.
    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.operands.iter().flatten().copied().filter(|token| is_name(token))
    }

    /// The registers that it writes.
    pub fn destinations(&self) -> impl Iterator<Item = &'a str> {
        let computes = matches!(self.flow, Flow::Next)
            && !matches!(self.opcode, "bar" | "barrier" | "nanosleep");
        let first = self.operands.first().filter(|operand| computes && !operand.contains(&"["));
        first.into_iter().flatten().copied().filter(|token| is_name(token))
    }
}

fn integer(text: &str) -> Option<i64> {
    match text.strip_prefix("0x") {
        Some(digits) => i64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}
