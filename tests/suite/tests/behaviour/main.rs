//! The behaviour suite. Each test is written once, and runs on the CPU, on the simulator and on a
//! GPU, in a process of its own with a time limit. A target that is absent is reported as ignored.
//!
//! The simulator needs the feature `cuda` and `WARPRING_SIM_DIR`, which `scripts/test` provides.

mod arrays;
mod bulk;
mod checkpoints;
mod context;
mod cuts;
mod driver;
mod fairness;
mod fan_out;
mod faults;
mod grid;
mod groups;
mod growth;
mod harness;
mod keyed;
mod keyed_model;
mod lifecycle;
mod loans;
mod loss;
mod memory;
mod messages;
mod migration;
mod networks;
mod ordinary;
mod overflow;
mod ownership;
mod parcels;
mod peers;
mod poison;
mod post;
mod random;
mod resources;
mod round_failures;
mod round_spaces;
mod rounds;
mod runs;
mod settings;
mod simulations;
mod small_asks;
mod spawning;
mod states;
mod supervision;
mod teams;
mod tiers;

use warpring::{Program, include_program};
use warpring_suite_actors::Suite;

const PROGRAM: Program = include_program!(Suite);

fn main() {
    harness::main(&[
        messages::CASES,
        small_asks::CASES,
        bulk::CASES,
        parcels::CASES,
        parcels::TIMEOUTS,
        parcels::SIMULATED,
        arrays::CASES,
        ordinary::CASES,
        migration::CASES,
        lifecycle::CASES,
        faults::CASES,
        supervision::CASES,
        peers::CASES,
        overflow::CASES,
        loss::CASES,
        memory::CASES,
        memory::DEFAULT,
        fairness::CASES,
        fairness::GRID,
        fairness::SLOW_HANDLERS,
        ownership::CASES,
        ownership::FORK,
        spawning::CASES,
        growth::CASES,
        keyed::CASES,
        keyed::MEMORY,
        keyed_model::CASES,
        poison::CASES,
        groups::CASES,
        groups::DEVICES,
        states::CASES,
        cuts::CASES,
        fan_out::CASES,
        rounds::CASES,
        round_spaces::CASES,
        runs::CASES,
        simulations::CASES,
        round_failures::CASES,
        round_failures::HUNG,
        post::CASES,
        checkpoints::CASES,
        random::CASES,
        loans::CASES,
        loans::CAPTURES,
        teams::CASES,
        settings::CASES,
        networks::CASES,
        tiers::CASES,
        resources::CASES,
        grid::CASES,
        grid::INJECTED,
        context::CASES,
    ]);
}
