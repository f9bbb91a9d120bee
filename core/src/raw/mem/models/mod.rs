//! Runs the protocols under `loom`, with the orderings that a GPU has: see `arch/model.rs`.
//!
//! A model's threads do a fixed amount of work and never wait. Once they have ended, the workers
//! finish what is left, and the model checks the result. `loom` itself reports any data race.

mod direct;
mod gateways;
mod host;
mod inbox;
mod lists;
mod parcels;
mod rig;
mod rings;
mod status;
mod tasks;

use std::panic::catch_unwind;
use std::vec::Vec;

use loom::thread::{Builder, JoinHandle};

use crate::raw::arch;

/// Checks a model in every schedule with up to this many preemptions. Then it checks that the model
/// fails without each of the fences and acquiring loads that it `needs`.
fn check(preemptions: usize, needs: &[&'static str], model: fn()) {
    let explore = |weakened: Option<&'static str>| {
        let mut builder = loom::model::Builder::new();
        builder.preemption_bound = builder.preemption_bound.or(Some(preemptions));
        builder.max_branches = 10_000;
        builder.check(move || {
            arch::reset_memory(weakened);
            spawn(model).join().unwrap();
        });
    };
    explore(None);
    let unneeded: Vec<_> =
        needs.iter().filter(|&&name| catch_unwind(|| explore(Some(name))).is_ok()).collect();
    assert!(unneeded.is_empty(), "the model passes without {unneeded:?}");
}

/// An unoptimized step needs more stack than `loom` gives a thread.
fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    Builder::new().stack_size(1 << 15).spawn(work).unwrap()
}
