//! The decoded form of a module.
//!
//! One PTX statement becomes one or more [`Instruction`]s, each with one destination and no guard.

use std::collections::HashMap;
use std::ops::Range;

use super::notes::Note;
use super::order::Order;
use crate::math::{self, Mode};

/// Where a lane's stack appears among generic addresses.
pub const LOCAL_WINDOW: u64 = 0x0a00_0000_0000;
/// Where a block's shared memory appears among generic addresses.
pub const SHARED_WINDOW: u64 = 0x0b00_0000_0000;
/// The size of each window.
pub const WINDOW_SIZE: u64 = 1 << 32;
/// The address of function 0. The others follow one byte apart.
pub const FUNCTION_BASE: u64 = 0x0c00_0000_0000;
/// The most local memory that a lane may use.
pub const MAX_STACK: usize = 512 << 10;
/// The most shared memory that a block may use.
pub const MAX_SHARED: usize = 48 << 10;

/// The registers with which every frame starts.
pub mod register {
    /// Always zero.
    pub const ZERO: u32 = 0;
    /// Takes results that nothing wants.
    pub const SINK: u32 = 1;
    /// The local address of the frame's variables and parameters.
    pub const FRAME: u32 = 2;
    pub const CARRY: u32 = 3;
    /// Two registers that carry values between the instructions of one statement.
    pub const SCRATCH: [u32; 2] = [4, 5];
    pub const FIRST_FREE: u32 = 6;
}

/// A register plus a constant, which covers immediates, addresses and negated predicates alike.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
pub struct Operand {
    pub register: u32,
    pub constant: u64,
}

impl Operand {
    pub const ZERO: Self = Self::constant(0);

    pub const fn constant(constant: u64) -> Self {
        Self { register: register::ZERO, constant }
    }

    pub const fn register(register: u32) -> Self {
        Self { register, constant: 0 }
    }

    pub fn plus(self, offset: u64) -> Self {
        Self { register: self.register, constant: self.constant.wrapping_add(offset) }
    }

    /// A predicate is a register's lowest bit, which adding one flips.
    pub fn negated(self) -> Self {
        self.plus(1)
    }
}

/// A state space. Parameters live in local memory, and constants in global memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Space {
    Generic,
    Global,
    Local,
    Shared,
}

impl Space {
    pub fn parse(name: &str) -> Option<Self> {
        match name {
            "global" | "const" => Some(Self::Global),
            "local" | "param" => Some(Self::Local),
            "shared" | "shared::cta" => Some(Self::Shared),
            _ => None,
        }
    }

    /// What turns an address in this space into a generic one.
    pub fn window(self) -> u64 {
        match self {
            Self::Generic | Self::Global => 0,
            Self::Local => LOCAL_WINDOW,
            Self::Shared => SHARED_WINDOW,
        }
    }
}

/// A special register. The index of a vector picks x, y or z.
#[derive(Clone, Copy)]
pub enum Special {
    Thread(u8),
    BlockSize(u8),
    Block(u8),
    GridSize(u8),
    Lane,
    Warp,
    /// The lanes whose number compares with this lane's in one of these [`math::outcome`]s.
    LaneMask(u8),
    Multiprocessor,
    Clock,
    /// `%globaltimer`, shifted right by this much.
    Timer(u8),
}

/// An operation at which the lanes in a mask meet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Meeting {
    Barrier,
    ShuffleUp,
    ShuffleDown,
    ShuffleButterfly,
    ShuffleIndex,
    All,
    Any,
    Uniform,
    Ballot,
    /// Compares values of this many bits.
    MatchAny(u8),
    MatchAll(u8),
}

/// What an instruction does with its operands `a`, `b` and `c`.
#[derive(Clone, Copy)]
pub enum Op {
    Add,
    And,
    Or,
    Xor,
    /// `a` if the predicate `c` holds, else `b`.
    Select,
    Compute(math::Function),
    Special(Special),
    /// Yields the address `a`, which must be a multiple of `b`.
    Aligned,
    Load(Space, Order),
    /// Stores `b` at `a`.
    Store(Space, Order),
    /// Replaces the value at `a` with a function of it, `b` and `c`, and yields the old value.
    Atomic(Space, Order, math::Function),
    Fence(Order),
    /// Jumps if the predicate `a` holds.
    Branch(u32),
    /// Skips `a` of the branches that follow, of which there are this many.
    BranchTable(u32),
    /// Calls the function at address `a` as this entry of [`Program::calls`] describes.
    Call(u32),
    Return,
    Exit,
    Trap,
    Sleep,
    /// Meets the lanes in mask `c`. A second result goes to the first scratch register.
    Meet(Meeting),
    /// Waits at the block's barrier `a` for `b` threads, or for all if `b` is zero.
    Barrier,
}

#[derive(Clone, Copy)]
pub struct Instruction {
    pub op: Op,
    pub mode: Mode,
    pub destination: u32,
    pub operands: [Operand; 3],
}

/// The places of parameters and results within a frame's local memory.
#[derive(Clone, Default)]
pub struct Signature {
    pub parameters: Vec<Range<usize>>,
    pub results: Vec<Range<usize>>,
}

/// A function or kernel.
#[derive(Clone, Default)]
pub struct Function {
    pub name: String,
    pub is_kernel: bool,
    /// Its first instruction, or `None` if it is only declared.
    pub start: Option<usize>,
    pub signature: Signature,
    pub registers: usize,
    pub frame_size: usize,
    pub frame_align: usize,
    /// The limit that `.maxntid` or `.reqntid` puts on a kernel's block.
    pub max_threads: Option<u64>,
}

/// A module, ready to run.
#[derive(Default)]
pub struct Program {
    pub source: String,
    /// The PTX version, as major and minor.
    pub version: (u32, u32),
    /// The target, such as 75 for `sm_75`.
    pub target: u32,
    pub code: Vec<Instruction>,
    /// The source line of each instruction.
    pub lines: Vec<u32>,
    pub functions: Vec<Function>,
    /// The caller's side of each call.
    pub calls: Vec<Signature>,
    /// The initial contents of the module's global and constant variables.
    pub image: Vec<u8>,
    /// The address and size of each such variable at module scope.
    pub globals: HashMap<String, (u64, usize)>,
    pub shared_size: usize,
    /// One for each instruction if costs are counted, else none.
    pub notes: Vec<Note>,
    /// How many registers the notes name.
    pub virtual_registers: usize,
}

impl Program {
    /// Quotes the statement that an instruction came from.
    pub fn quote(&self, instruction: usize) -> String {
        super::quote(&self.source, self.lines[instruction])
    }
}
