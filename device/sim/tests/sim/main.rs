//! Tests the simulator through its C entry points, with hand-written PTX.

mod arithmetic;
mod costs;
mod delays;
mod events;
mod faults;
mod graphs;
mod harness;
mod language;
mod planted;
mod races;
mod rules;
mod warps;
