//! The items at module scope, and the state that the whole decoder shares.

use std::collections::HashMap;
use std::ops::Range;

use warpring_ptx::{self as syntax, Item};

use super::body::Scope;
use super::program::{FUNCTION_BASE, Function, Operand, Program, Space, register};
use super::{Error, Result};

/// What a name stands for.
#[derive(Clone, Copy)]
pub enum Symbol {
    Register {
        index: u32,
        bits: u8,
    },
    Variable {
        space: Space,
        address: Operand,
        size: usize,
    },
    Function(usize),
    /// Declared `.extern`, which nothing can satisfy.
    External,
}

pub struct Parser<'a> {
    /// The line that is being decoded.
    pub line: u32,
    /// The operands of the current instruction that are still to be decoded, the next one last.
    pub operands: Vec<&'a syntax::Operand<'a>>,
    /// The `p` of a destination `d|p`, until it is decoded.
    pub paired: Option<&'a str>,
    pub program: Program,
    /// The device address of the module's image.
    pub base: u64,
    /// The module's scope, then each open `{`.
    pub scopes: Vec<Scope<'a>>,
    /// The function being read.
    pub function: Function,
    /// How much of its frame the open scopes use.
    pub frame_used: usize,
    /// The first line that refers to each function.
    references: HashMap<usize, u32>,
}

/// Decodes a module whose variables will be placed at the device address `base`.
pub fn parse(source: &str, base: u64) -> Result<Program> {
    let module = syntax::parse(source)?;
    let mut parser = Parser {
        line: 1,
        operands: Vec::new(),
        paired: None,
        program: Program::default(),
        base,
        scopes: vec![Scope::default()],
        function: Function::default(),
        frame_used: 0,
        references: HashMap::new(),
    };
    parser.header(&module)?;
    for item in &module.items {
        match item {
            Item::Variable(variable) => drop(parser.variable(variable)?),
            Item::External(variable) => {
                parser.line = variable.line;
                parser.declare(variable.name, Symbol::External)?;
            }
            Item::Function(function) => parser.function(function)?,
        }
    }
    let mut program = parser.program;
    let references = parser.references.into_iter();
    let unresolved = references.filter(|&(index, _)| program.functions[index].start.is_none());
    if let Some((index, line)) = unresolved.min_by_key(|&(index, line)| (line, index)) {
        let message = format!("unresolved symbol `{}`", program.functions[index].name);
        return Err(Error { line, message });
    }
    program.source = source.into();
    Ok(program)
}

impl<'a> Parser<'a> {
    /// An error on the current line.
    pub fn error<T>(&self, message: impl Into<String>) -> Result<T> {
        Err(Error::new(self.line, message))
    }

    pub fn unexpected<T>(&self, found: &str, wanted: &str) -> Result<T> {
        self.error(format!("expected {wanted}, found `{found}`"))
    }

    fn header(&mut self, module: &syntax::Module) -> Result<()> {
        let (Some(version), Some((line, target)), Some(64)) =
            (module.version, module.target, module.address_size)
        else {
            return self.error("expected `.version`, `.target` and `.address_size 64`");
        };
        (self.program.version, self.line) = (version, line);
        match target.strip_prefix("sm_").and_then(|it| it.parse().ok()) {
            Some(target @ ..=75) => self.program.target = target,
            _ => return self.unexpected(target, "a target of sm_75 or lower"),
        }
        Ok(())
    }

    fn function(&mut self, function: &'a syntax::Function<'a>) -> Result<()> {
        let name = function.name;
        self.function = Function {
            name: name.into(),
            is_kernel: function.is_entry,
            max_threads: function.signature.max_threads,
            registers: register::FIRST_FREE as usize,
            frame_align: 16,
            ..Function::default()
        };
        self.frame_used = 0;
        self.scopes.push(Scope::default());
        self.function.signature.results = self.parameters(&function.signature.results)?;
        self.function.signature.parameters = self.parameters(&function.signature.parameters)?;
        self.line = function.line;

        let functions = &mut self.program.functions;
        let symbol = self.scopes[0].names.entry(name).or_insert_with(|| {
            functions.push(self.function.clone());
            Symbol::Function(functions.len() - 1)
        });
        let Symbol::Function(index) = *symbol else {
            return self.error(format!("`{name}` is declared twice"));
        };
        if let Some(body) = &function.body {
            if functions[index].start.is_some() {
                return self.error(format!("`{name}` is defined twice"));
            }
            self.function.start = Some(self.program.code.len());
            self.body(body)?;
            self.program.functions[index] = std::mem::take(&mut self.function);
        }
        self.scopes.pop();
        Ok(())
    }

    fn parameters(&mut self, list: &[syntax::Variable<'a>]) -> Result<Vec<Range<usize>>> {
        list.iter().map(|parameter| self.variable(parameter)).collect()
    }

    /// The address of a variable or function, and the space that it is an address in.
    pub fn address_of(&mut self, name: &'a str) -> Result<(Space, Operand)> {
        match self.look_up(name) {
            Some(Symbol::Variable { space, address, .. }) => Ok((space, address)),
            Some(Symbol::Function(index)) => {
                self.references.entry(index).or_insert(self.line);
                let address = Operand::constant(FUNCTION_BASE + index as u64);
                Ok((Space::Generic, address))
            }
            Some(Symbol::Register { .. }) => self.unexpected(name, "a variable"),
            Some(Symbol::External) => self.error(format!("unresolved symbol `{name}`")),
            None => self.error(format!("`{name}` is not declared")),
        }
    }
}
