//! The actors of the behaviour suite.

#![no_std]
#![forbid(unsafe_code)]
#![allow(missing_docs, missing_debug_implementations)]

mod counter;
mod crew;
mod gossip;
mod judge;
pub mod ledger;
mod maths;
pub mod mover;
mod node;
pub mod ordinary;
pub mod rounds;
pub mod simulations;
mod visitor;

pub use counter::*;
pub use crew::*;
pub use gossip::*;
pub use judge::*;
pub use maths::*;
pub use node::*;
pub use visitor::*;

warpring_core::program!(pub Suite: Counter, Maths, Node, Gossip, Crew, Loner, Fickle, Visitor, Judge);
