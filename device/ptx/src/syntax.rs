//! The syntax tree. Names borrow from the source, and lines are counted from 1.

/// Why a text is not PTX.
#[derive(Debug)]
pub struct Error {
    pub line: u32,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(line: u32, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }
}

/// A whole text, without its comments, pragmas and debug information.
#[derive(Debug, Default)]
pub struct Module<'a> {
    /// The PTX version, as major and minor.
    pub version: Option<(u32, u32)>,
    /// The line of `.target`, and an architecture such as `sm_75`.
    pub target: Option<(u32, &'a str)>,
    pub address_size: Option<u64>,
    pub items: Vec<Item<'a>>,
}

#[derive(Debug)]
pub enum Item<'a> {
    Variable(Variable<'a>),
    /// A variable that is declared `.extern`.
    External(Variable<'a>),
    Function(Function<'a>),
}

/// A variable, a parameter or a register.
#[derive(Clone, Debug, Default)]
pub struct Variable<'a> {
    pub line: u32,
    /// The state space with no dot, such as `global`, `param` or `reg`.
    pub space: &'a str,
    pub align: Option<u64>,
    /// The type of an element with no dot, such as `b8`.
    pub ty: &'a str,
    pub name: &'a str,
    /// How many elements it has: 1 for a scalar.
    pub length: u64,
    /// The 9 of `%r<9>`, which declares `%r0` to `%r8`.
    pub family: Option<u64>,
    /// The values of the first elements. The others are zero.
    pub initializer: Vec<Initial<'a>>,
}

/// One element of an initializer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Initial<'a> {
    Number(Number),
    /// The bits under `mask` of an address, as in `0xFF00(generic(name) + 4)`.
    Address {
        name: &'a str,
        generic: bool,
        offset: i64,
        mask: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// A negative one is in two's complement.
    Integer(u64),
    Single(f32),
    Double(f64),
}

/// A `.func`, or a kernel's `.entry`.
#[derive(Debug)]
pub struct Function<'a> {
    pub line: u32,
    pub name: &'a str,
    pub is_entry: bool,
    pub signature: Signature<'a>,
    /// Starts with [`Statement::Open`] and ends with its `Close`. A mere declaration has none.
    pub body: Option<Vec<Statement<'a>>>,
}

#[derive(Debug, Default)]
pub struct Signature<'a> {
    pub results: Vec<Variable<'a>>,
    pub parameters: Vec<Variable<'a>>,
    pub no_return: bool,
    /// The limit that `.maxntid` or `.reqntid` puts on a kernel's block.
    pub max_threads: Option<u64>,
}

#[derive(Debug)]
pub enum Statement<'a> {
    /// A `{`, which starts a scope for variables and labels.
    Open,
    Close {
        line: u32,
    },
    Variable(Variable<'a>),
    Label {
        line: u32,
        name: &'a str,
        target: Target<'a>,
    },
    Instruction(Instruction<'a>),
}

/// What a label names.
#[derive(Debug)]
pub enum Target<'a> {
    NextInstruction,
    /// The labels that a `brx.idx` chooses from.
    BranchTable(Vec<&'a str>),
    /// The functions that an indirect call chooses from.
    CallTable(Vec<&'a str>),
    /// The signature of an indirect call.
    Prototype(Signature<'a>),
}

#[derive(Debug)]
pub struct Instruction<'a> {
    pub line: u32,
    /// Where it starts in the source, in bytes.
    pub start: usize,
    /// The predicate after `@`: an [`Operand::Name`] or an [`Operand::Not`].
    pub guard: Option<Operand<'a>>,
    /// The `atom` of `atom.global.add.u32`.
    pub opcode: &'a str,
    /// The `global`, `add` and `u32` of `atom.global.add.u32`.
    pub modifiers: Vec<&'a str>,
    pub operands: Vec<Operand<'a>>,
}

impl Instruction<'_> {
    /// The opcode and modifiers, as the PTX spells them.
    pub fn mnemonic(&self) -> String {
        [&[self.opcode], &self.modifiers[..]].concat().join(".")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Operand<'a> {
    Number(Number),
    /// A register, label, variable or function, and an offset: `name` or `name+8`.
    Name(&'a str, i64),
    /// `!%p`
    Not(&'a str),
    /// Two destinations: `%r|%p`.
    Pair(&'a str, &'a str),
    /// `[%rd+8]`
    Address(Box<Self>),
    /// `{%r1, %r2}`
    Vector(Vec<Self>),
    /// A call's arguments or results: `(param0, param1)`.
    List(Vec<Self>),
    /// What only inline assembly has, such as a constant expression. Just its names are kept.
    Other(Vec<&'a str>),
}

impl<'a> Operand<'a> {
    /// The name, if the operand is nothing more.
    pub fn name(&self) -> Option<&'a str> {
        match *self {
            Self::Name(name, 0) => Some(name),
            _ => None,
        }
    }

    /// Every name in it.
    pub fn names(&self) -> Vec<&'a str> {
        match self {
            Self::Number(_) => Vec::new(),
            Self::Name(name, _) | Self::Not(name) => vec![name],
            Self::Pair(first, second) => vec![first, second],
            Self::Address(inner) => inner.names(),
            Self::Vector(items) | Self::List(items) => items.iter().flat_map(Self::names).collect(),
            Self::Other(names) => names.clone(),
        }
    }
}
