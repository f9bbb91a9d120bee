//! The actors of the examples. Each module has its host side, of the same name, in `examples/src`.

#![no_std]
#![forbid(unsafe_code)]
#![allow(missing_docs, missing_debug_implementations)]

use warpring_core::prelude::*;

/// Asks an actor for its whole state.
#[data]
#[derive(Clone, Copy)]
pub struct Get;

/// Has an actor begin its work.
#[data]
#[derive(Clone, Copy)]
pub struct Start;

/// Lets an actor answer [`Get`].
macro_rules! answers_get {
    ($actor:ty) => {
        impl Handler<crate::Get> for $actor {
            type Reply = Self;
            const SENDS: u32 = 0;

            fn handle(&mut self, _: crate::Get, _: &mut Context<'_>) -> Result<Self, Fault> {
                Ok(*self)
            }
        }
    };
}

pub mod banking;
pub mod bfs;
pub mod big;
pub mod counting;
pub mod fibonacci;
pub mod life;
pub mod ping_pong;
mod random;
pub mod ring;
pub mod scaling;
pub mod sieve;
pub mod soak;

pub use random::Random;

program!(pub Examples:
    banking::Account, banking::Teller, bfs::Vertex, big::Peer, counting::Counter,
    counting::Producer, fibonacci::Call, life::Cell, ping_pong::Player, ring::Link, scaling::Cell,
    sieve::Filter, soak::Place,
);
