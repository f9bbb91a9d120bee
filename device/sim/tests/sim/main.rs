//! Tests the simulator through its C entry points, with hand-written PTX.

mod arithmetic;
mod faults;
mod harness;
mod language;
mod planted;
mod rules;
mod warps;
