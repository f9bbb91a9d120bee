//! The actors of the examples. Each module has its host side in `examples/src`.

#![no_std]
#![forbid(unsafe_code)]
#![allow(missing_docs, missing_debug_implementations)]

use warpring_actors::rounds::{boids, circles, graph, life, phold, queues, schelling, spiking};
use warpring_core::prelude::*;

/// Has an actor begin its work.
#[data]
#[derive(Clone, Copy)]
pub struct Start;

pub mod animals;
pub mod banking;
pub mod bfs;
pub mod big;
pub mod counting;
pub mod features;
pub mod fibonacci;
pub mod life_by_messages;
pub mod ping_pong;
mod random;
pub mod ring;
pub mod scaling;
pub mod sieve;
pub mod soak;

pub use random::Random;

program!(pub Examples:
    banking::Account, banking::Teller, bfs::Vertex, big::Peer, counting::Counter,
    counting::Producer, features::Customer, features::Terminal,
    fibonacci::Call, life_by_messages::Cell, ping_pong::Player, ring::Link, scaling::Cell,
    sieve::Filter, soak::Place,
);

// All but the first are in `apps/actors`, where `warpring bench` finds them too.
program!(pub InRounds:
    animals::Animal,
    boids::Bird,
    circles::Agent,
    graph::Component, graph::Distance, graph::Hops, graph::Label, graph::Page,
    life::Cell,
    phold::Process,
    queues::Server,
    schelling::Home,
    spiking::Neuron,
);
