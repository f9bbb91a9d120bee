//! A parsed PTX module with its labels resolved, as the audit and the loop pass look at it.

mod labels;

use std::collections::{HashMap, HashSet};
use std::ops::Deref;

use warpring_ptx::{self as syntax, Error, Initial, Item, Number, Operand};

#[derive(Default)]
pub(crate) struct Program<'a> {
    /// The functions that have a body.
    pub functions: Vec<Function<'a>>,
    /// Each function's place in `functions`.
    pub by_name: HashMap<&'a str, usize>,
    /// The variables that the module defines, each with the elements of its initializer.
    pub variables: HashMap<&'a str, Vec<Initial<'a>>>,
    /// Functions and variables that are declared but not defined.
    pub unresolved: HashSet<&'a str>,
}

impl<'a> Program<'a> {
    pub fn parse(ptx: &'a str) -> Result<Self, Error> {
        let mut program = Self::default();
        for item in syntax::parse(ptx)?.items {
            match item {
                Item::Variable(variable) => {
                    program.variables.insert(variable.name, variable.initializer);
                }
                Item::External(syntax::Variable { name, .. })
                | Item::Function(syntax::Function { name, body: None, .. }) => {
                    program.unresolved.insert(name);
                }
                Item::Function(function) => {
                    let (line, name) = (function.line, function.name);
                    if program.by_name.insert(name, program.functions.len()).is_some() {
                        return Err(Error::new(line, format!("`{name}` is defined twice")));
                    }
                    program.functions.push(Function::new(function)?);
                }
            }
        }
        program.unresolved.retain(|name| {
            !program.by_name.contains_key(name) && !program.variables.contains_key(name)
        });
        if !program.functions.iter().any(|function| function.is_entry) {
            return Err(Error::new(1, "there is no kernel entry"));
        }
        Ok(program)
    }

    /// Those of `names`, and of all that their initializers name in turn, that are new to `seen`.
    pub fn follow(
        &self,
        names: impl Iterator<Item = &'a str>,
        seen: &mut HashSet<&'a str>,
    ) -> Vec<&'a str> {
        let mut found: Vec<_> = names.filter(|name| seen.insert(name)).collect();
        let mut next = 0;
        while let Some(name) = found.get(next) {
            let initializer = self.variables.get(name).into_iter().flatten();
            found.extend(initializer.filter_map(address_in).filter(|name| seen.insert(name)));
            next += 1;
        }
        found
    }
}

/// The variable or function that an element of an initializer points to.
pub(crate) fn address_in<'a>(element: &Initial<'a>) -> Option<&'a str> {
    match *element {
        Initial::Address { name, .. } => Some(name),
        Initial::Number(_) => None,
    }
}

pub(crate) struct Function<'a> {
    pub name: &'a str,
    pub is_entry: bool,
    pub parameters: Vec<&'a str>,
    pub signature: Signature,
    pub body: Vec<Instruction<'a>>,
    /// For each register, the places in `body` that write it.
    pub writers: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Function<'a> {
    fn new(function: syntax::Function<'a>) -> Result<Self, Error> {
        let body = labels::resolve(function.body.unwrap_or_default())?;
        let mut writers = HashMap::<_, Vec<_>>::new();
        for (place, instruction) in body.iter().enumerate() {
            for register in instruction.destinations() {
                writers.entry(register).or_default().push(place);
            }
        }
        Ok(Self {
            name: function.name,
            is_entry: function.is_entry,
            parameters: function.signature.parameters.iter().map(|it| it.name).collect(),
            signature: Signature::new(&function.signature)?,
            body,
            writers,
        })
    }

    /// The instructions that write `register`. LLVM gives each value a register of its own, so
    /// there are several only where control flow joins.
    pub fn definitions(&self, register: &str) -> impl Iterator<Item = &Instruction<'a>> {
        let places = self.writers.get(register).into_iter().flatten();
        places.map(|&place| &self.body[place])
    }
}

/// The sizes in bytes of a function's results and parameters.
#[derive(Clone, PartialEq)]
pub(crate) struct Signature {
    results: Vec<u64>,
    parameters: Vec<u64>,
}

impl Signature {
    fn new(signature: &syntax::Signature) -> Result<Self, Error> {
        let size = |variable: &syntax::Variable| {
            let bits = variable.ty.strip_prefix(['b', 'u', 's', 'f']);
            (bits.and_then(|bits| variable.length.checked_mul(bits.parse::<u64>().ok()? / 8)))
                .ok_or_else(|| Error::new(variable.line, "a parameter has no known size"))
        };
        Ok(Self {
            results: signature.results.iter().map(size).collect::<Result<_, _>>()?,
            parameters: signature.parameters.iter().map(size).collect::<Result<_, _>>()?,
        })
    }
}

pub(crate) struct Instruction<'a> {
    syntax: syntax::Instruction<'a>,
    pub flow: Flow<'a>,
}

impl<'a> Deref for Instruction<'a> {
    type Target = syntax::Instruction<'a>;

    fn deref(&self) -> &Self::Target {
        &self.syntax
    }
}

/// Where control goes after an instruction.
pub(crate) enum Flow<'a> {
    Next,
    /// To one of these places in the body.
    Jump(Vec<usize>),
    Call(Call<'a>),
    Return,
    /// Nowhere: the thread ends.
    Stop,
}

pub(crate) struct Call<'a> {
    /// A function's name, or a register if there is a prototype.
    pub target: &'a str,
    pub arguments: Vec<&'a str>,
    pub prototype: Option<Prototype>,
}

#[derive(Clone)]
pub(crate) struct Prototype {
    pub signature: Signature,
    pub returns: bool,
}

/// A memory operand, `[base+offset]`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Address<'a> {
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

    /// The operand at `index`, if it is a plain name.
    pub fn name(&self, index: usize) -> Option<&'a str> {
        self.operands.get(index)?.name()
    }

    /// The operand at `index`, if it is an integer.
    pub fn integer(&self, index: usize) -> Option<i64> {
        match *self.operands.get(index)? {
            Operand::Number(Number::Integer(value)) => Some(value as i64),
            _ => None,
        }
    }

    pub fn address(&self) -> Option<Address<'a>> {
        self.operands.iter().find_map(|operand| match operand {
            Operand::Address(inner) if let Operand::Name(base, offset) = **inner => {
                Some(Address { base, offset })
            }
            _ => None,
        })
    }

    /// Every register, label, variable and function that the operands name.
    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.operands.iter().flat_map(Operand::names)
    }

    /// The registers that it writes.
    pub fn destinations(&self) -> Vec<&'a str> {
        let computes = matches!(self.flow, Flow::Next)
            && (!matches!(self.opcode, "bar" | "barrier" | "nanosleep") || self.has("red"));
        match self.operands.first() {
            Some(first) if computes && !matches!(first, Operand::Address(_)) => first.names(),
            _ => Vec::new(),
        }
    }
}
