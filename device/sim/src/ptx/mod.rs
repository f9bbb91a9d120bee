//! Decodes the syntax tree from `warpring-ptx` into a [`Program`], in one pass.
//!
//! Names are resolved and modifiers decoded here, so that running an instruction needs no look-up.
//! Anything unknown is refused with its line, as the driver's own compiler would refuse it.

mod arithmetic;
mod body;
mod control;
mod flow;
mod module;
pub mod notes;
mod operands;
pub mod order;
pub mod program;
mod registers;
mod statement;
mod transfer;
mod variables;
pub mod weaken;

pub use module::parse;
pub use program::Program;
use warpring_ptx::{Error, Result};

/// Names a line of `source` and quotes it, for a diagnostic.
pub fn quote(source: &str, line: u32) -> String {
    let text = source.lines().nth(line as usize - 1).unwrap_or_default();
    let words: Vec<_> = text.split_whitespace().collect();
    format!("PTX line {line}: `{:.160}`", words.join(" "))
}
