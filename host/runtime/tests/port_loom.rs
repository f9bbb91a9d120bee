//! The doorbell and the count of waiters under `loom`, where a lost wake-up shows as a deadlock.
//!
//! All work is published with relaxed stores, so all ordering is theirs. Each `sync` module is what
//! its neighbours import in place of the real types.

#[path = "../src/util"]
mod util {
    pub mod bell;

    mod sync {
        pub use loom::sync::atomic::{AtomicBool, fence};
        pub use loom::sync::{Condvar, Mutex};
    }
}

#[path = "../src/port"]
mod port {
    #[expect(dead_code, reason = "`delays` is a statistic")]
    pub mod doorbell;
    mod waiters;

    mod sync {
        pub use loom::sync::atomic::{AtomicBool, AtomicUsize, fence};

        pub(crate) use crate::util::bell::Bell;

        /// As in `util::lock`, locking cannot fail.
        #[derive(Default)]
        pub struct Mutex<T>(loom::sync::Mutex<T>);

        impl<T> Mutex<T> {
            pub fn new(value: T) -> Self {
                Self(loom::sync::Mutex::new(value))
            }

            pub fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
                self.0.lock().unwrap()
            }
        }
    }

    /// The future's side is `Ports::park_on`, and the executor's is `Ports::wake`.
    #[test]
    fn a_future_that_parks_during_a_step_is_woken() {
        use std::sync::atomic::Ordering::Relaxed;

        loom::model(|| {
            let shared = std::rc::Rc::new((
                waiters::Waiters::default(),
                sync::AtomicBool::new(false),
                sync::Mutex::<Option<loom::thread::Thread>>::default(),
            ));
            let other = std::rc::Rc::clone(&shared);
            loom::thread::spawn(move || {
                let (waiters, is_answered, waker) = &*other;
                is_answered.store(true, Relaxed);
                if waiters.must_be_woken() {
                    let waker = waker.lock().take();
                    waker.inspect(|thread| thread.unpark());
                }
            });
            let (waiters, is_answered, waker) = &*shared;
            let waiting = waiters.enter();
            *waker.lock() = Some(loom::thread::current());
            while !waiting.look_again(|| is_answered.load(Relaxed)) {
                loom::thread::park();
            }
            drop(waiting);
            assert!(!waiters.any());
        });
    }
}

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use loom::sync::Mutex;
use loom::sync::atomic::AtomicBool;
use port::doorbell::{Doorbell, ExecutorBell};

const NAME: (u32, u32) = (1, 0);

struct Worker {
    doorbell: Doorbell,
    channel: Mutex<()>,
    /// One for each sender.
    jobs: Vec<AtomicBool>,
}

/// As an executor does after a step that sent to the worker.
fn from_handler(worker: &Worker, job: &AtomicBool) {
    job.store(true, Relaxed);
    worker.doorbell.ring();
}

/// As `SendBatch` does when it is dropped, with no fence.
fn from_host(worker: &Worker, job: &AtomicBool) {
    let _channel = worker.channel.lock().unwrap();
    job.store(true, Relaxed);
    if worker.doorbell.is_parked() {
        worker.doorbell.unpark();
    }
}

/// As `Ports::command` does.
fn command(worker: &Worker, job: &AtomicBool) {
    job.store(true, Relaxed);
    worker.doorbell.interrupt();
}

/// The executor parks its worker at every chance, and polls it only when it was rung. It must come to
/// see every sender's job.
fn check(senders: &'static [fn(&Worker, &AtomicBool)]) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = model.preemption_bound.or((senders.len() > 1).then_some(2));
    model.check(move || {
        let executor = Arc::new(ExecutorBell::default());
        let worker = Rc::new(Worker {
            doorbell: Doorbell::new(Arc::clone(&executor), Some(NAME)),
            channel: Mutex::new(()),
            jobs: senders.iter().map(|_| AtomicBool::new(false)).collect(),
        });
        worker.doorbell.unpark();
        for (number, send) in senders.iter().enumerate() {
            let worker = Rc::clone(&worker);
            loom::thread::spawn(move || send(&worker, &worker.jobs[number]));
        }
        let mut waiting: Vec<_> = worker.jobs.iter().collect();
        while !waiting.is_empty() {
            let (mut rung, mut is_called) = (Vec::new(), false);
            executor.bell.sleep_unless(None, || {
                is_called = executor.is_called();
                is_called
            });
            if is_called {
                executor.answer(&mut rung);
            }
            if rung.contains(&NAME) {
                worker.doorbell.park(|| drop(worker.channel.lock()));
                waiting.retain(|job| !job.load(Relaxed));
            }
        }
    });
}

#[test]
fn a_handlers_message_that_races_parking_is_seen() {
    check(&[from_handler]);
}

#[test]
fn a_hosts_message_that_races_parking_is_seen() {
    check(&[from_host]);
}

#[test]
fn a_command_that_races_parking_is_seen() {
    check(&[command]);
}

#[test]
fn a_sender_that_leaves_the_call_to_another_is_seen() {
    check(&[from_handler, from_host]);
}
