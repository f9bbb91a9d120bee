//! The PTX parser that `warpring-build` and Warpring's simulator share.
//!
//! It turns text into a syntax tree, and knows nothing of what an instruction means. It has no
//! public API: any release may change it, and the Warpring crates pin each other's exact versions.

#![forbid(unsafe_code)]
#![allow(missing_docs)]

mod body;
mod lexer;
mod module;
mod operand;
mod syntax;
mod variable;

#[doc(hidden)]
pub use {module::parse, syntax::*};
