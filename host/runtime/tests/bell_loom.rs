//! The bell under `loom`, where a lost wake-up shows as a deadlock.

#[path = "../src/util/bell.rs"]
mod bell;

use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use bell::Bell;
use loom::sync::atomic::AtomicBool;
use loom::thread;

/// What `bell` imports in place of the standard library's types.
mod sync {
    pub use loom::sync::atomic::{AtomicBool, fence};
    pub use loom::sync::{Condvar, Mutex};
}

/// Each sender publishes its jobs one by one, and the sleeper must come to see them all. The jobs
/// are relaxed, so all ordering is the bell's own.
fn check(senders: usize, jobs_each: usize) {
    let mut model = loom::model::Builder::new();
    // With three threads, an exhaustive search takes minutes.
    model.preemption_bound = model.preemption_bound.or((senders > 1).then_some(3));
    model.check(move || {
        let bell = Rc::new(Bell::default());
        let jobs: Rc<[_]> = (0..senders * jobs_each).map(|_| AtomicBool::new(false)).collect();
        for sender in 0..senders {
            let (bell, jobs) = (Rc::clone(&bell), Rc::clone(&jobs));
            thread::spawn(move || {
                for job in &jobs[sender * jobs_each..][..jobs_each] {
                    job.store(true, Relaxed);
                    bell.ring();
                }
            });
        }
        let mut waiting: Vec<_> = jobs.iter().collect();
        while !waiting.is_empty() {
            bell.sleep_unless(None, || {
                let before = waiting.len();
                waiting.retain(|job| !job.load(Relaxed));
                waiting.len() < before
            });
        }
    });
}

#[test]
fn a_ring_that_races_the_sleep_is_heard() {
    check(1, 1);
}

#[test]
fn a_second_sleep_hears_a_second_ring() {
    check(1, 2);
}

#[test]
fn two_senders_are_both_heard() {
    check(2, 1);
}
