//! The directives at module scope, and the state that the whole parser shares.

use std::collections::HashMap;
use std::ops::Range;

use super::body::Scope;
use super::lexer::Tokens;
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
    pub tokens: Tokens<'a>,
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
    let mut parser = Parser {
        tokens: Tokens::new(source)?,
        program: Program::default(),
        base,
        scopes: vec![Scope::default()],
        function: Function::default(),
        frame_used: 0,
        references: HashMap::new(),
    };
    parser.header()?;
    while !parser.tokens.peek().is_empty() {
        parser.directive()?;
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
    fn header(&mut self) -> Result<()> {
        self.tokens.expect(".version")?;
        let text = self.tokens.take();
        let parts = text.split_once('.');
        match parts.and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok())) {
            Some(version) => self.program.version = version,
            None => return self.tokens.unexpected(text, "a version"),
        }
        self.tokens.expect(".target")?;
        let text = self.tokens.take();
        match text.strip_prefix("sm_").and_then(|it| it.parse().ok()) {
            Some(target @ ..=75) => self.program.target = target,
            _ => return self.tokens.unexpected(text, "a target of sm_75 or lower"),
        }
        while self.tokens.eat(",") {
            self.tokens.name()?;
        }
        self.tokens.expect(".address_size")?;
        self.tokens.expect("64")
    }

    fn directive(&mut self) -> Result<()> {
        match self.tokens.take() {
            ".visible" | ".weak" | ".common" => Ok(()),
            ".extern" if self.tokens.peek() == ".func" => Ok(()),
            ".extern" => self.external_variable(),
            ".global" | ".const" => self.variables(Space::Global),
            ".shared" => self.variables(Space::Shared),
            ".func" => self.function(false),
            ".entry" => self.function(true),
            ".pragma" => self.tokens.skip_past(";"),
            ".section" => self.tokens.skip_past("}"),
            ".file" => {
                self.tokens.skip_line();
                Ok(())
            }
            // Debug information puts labels between its sections.
            _ if self.tokens.eat(":") => Ok(()),
            found => self.tokens.unexpected(found, "a directive"),
        }
    }

    fn function(&mut self, is_kernel: bool) -> Result<()> {
        self.function = Function {
            is_kernel,
            registers: register::FIRST_FREE as usize,
            frame_align: 16,
            ..Function::default()
        };
        self.frame_used = 0;
        self.scopes.push(Scope::default());
        self.function.signature.results = self.parameters()?;
        let name = self.tokens.name()?;
        self.function.name = name.into();
        self.function.signature.parameters = self.parameters()?;
        self.tuning()?;

        let functions = &mut self.program.functions;
        let symbol = self.scopes[0].names.entry(name).or_insert_with(|| {
            functions.push(self.function.clone());
            Symbol::Function(functions.len() - 1)
        });
        let Symbol::Function(index) = *symbol else {
            return self.tokens.error(format!("`{name}` is declared twice"));
        };
        if !self.tokens.eat(";") {
            if functions[index].start.is_some() {
                return self.tokens.error(format!("`{name}` is defined twice"));
            }
            self.function.start = Some(self.program.code.len());
            self.body()?;
            self.program.functions[index] = std::mem::take(&mut self.function);
        }
        self.scopes.pop();
        Ok(())
    }

    /// Reads a parenthesized list of parameters, if there is one.
    fn parameters(&mut self) -> Result<Vec<Range<usize>>> {
        let mut places = Vec::new();
        if self.tokens.eat("(") && !self.tokens.eat(")") {
            loop {
                self.tokens.expect(".param")?;
                let element = self.element()?;
                places.push(self.variable(Space::Local, element)?);
                if !self.tokens.eat(",") {
                    break;
                }
            }
            self.tokens.expect(")")?;
        }
        Ok(places)
    }

    /// Reads the directives between a function's parameters and its body.
    fn tuning(&mut self) -> Result<()> {
        loop {
            if self.tokens.eat(".maxntid") || self.tokens.eat(".reqntid") {
                let mut threads = self.tokens.integer()?;
                while self.tokens.eat(",") {
                    threads = threads.saturating_mul(self.tokens.integer()?);
                }
                self.function.max_threads = Some(threads);
            } else if self.tokens.eat(".minnctapersm") || self.tokens.eat(".maxnreg") {
                self.tokens.integer()?;
            } else if !self.tokens.eat(".noreturn") {
                return Ok(());
            }
        }
    }

    /// The address of a variable or function, and the space that it is an address in.
    pub fn address_of(&mut self, name: &'a str) -> Result<(Space, Operand)> {
        match self.look_up(name) {
            Some(Symbol::Variable { space, address, .. }) => Ok((space, address)),
            Some(Symbol::Function(index)) => {
                self.references.entry(index).or_insert(self.tokens.line());
                let address = Operand::constant(FUNCTION_BASE + index as u64);
                Ok((Space::Generic, address))
            }
            Some(Symbol::Register { .. }) => self.tokens.unexpected(name, "a variable"),
            Some(Symbol::External) => self.tokens.error(format!("unresolved symbol `{name}`")),
            None => self.tokens.error(format!("`{name}` is not declared")),
        }
    }
}
