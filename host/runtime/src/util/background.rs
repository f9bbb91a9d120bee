//! The two threads that let futures work on any executor: one runs the runtime's own tasks, and one
//! wakes futures at their deadlines. A process has one of each, and a child of `fork` gets its own.
//!
//! The timer is written here because no crate suits. `async-io` and `futures-timer` each keep one thread in a global,
//! which a child of `fork` lacks and cannot start again, and `tokio` rounds every deadline to a millisecond.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::{Condvar, PoisonError};
use std::task::Waker;
use std::time::Instant;
use std::{io, thread};

use async_executor::Executor;
use futures_channel::oneshot;
use futures_lite::future;

use super::fork::Process;
use super::lock::Mutex;

struct Background {
    process: Process,
    /// Whether each of the two threads runs.
    started: Mutex<[bool; 2]>,
    tasks: Executor<'static>,
    alarms: Mutex<Alarms>,
    earlier: Condvar,
}

#[derive(Default)]
struct Alarms {
    wakers: BTreeMap<(Instant, u64), Waker>,
    serial: u64,
    /// When the timer thread will next wake. It is woken early only for an earlier alarm, so a series of
    /// asks with the same timeout costs no system calls.
    next_look: Option<Instant>,
}

/// This process's `Background`. A child of `fork` makes a new one with no lock, since another thread may
/// have held a lock at the fork.
fn background() -> &'static Background {
    static CURRENT: AtomicPtr<Background> = AtomicPtr::new(std::ptr::null_mut());
    loop {
        let old = CURRENT.load(Acquire);
        // SAFETY: every pointer that is stored there comes from `Box::leak`.
        let stored = unsafe { old.as_ref() };
        if let Some(current) = stored.filter(|current| current.process.is_current()) {
            return current;
        }
        let new = Box::leak(Box::new(Background {
            process: Process::current(),
            started: Mutex::default(),
            tasks: Executor::new(),
            alarms: Mutex::default(),
            earlier: Condvar::new(),
        }));
        _ = CURRENT.compare_exchange(old, new, AcqRel, Acquire);
    }
}

/// Starts the threads unless they run. A runtime does this first, so nothing else here can fail.
pub(crate) fn start() -> io::Result<()> {
    let threads: [(_, fn()); 2] = [
        ("warpring-tasks", || future::block_on(background().tasks.run(pending()))),
        ("warpring-timer", ring_alarms),
    ];
    for (is_started, (name, body)) in background().started.lock().iter_mut().zip(threads) {
        if !*is_started {
            thread::Builder::new().name(name.into()).spawn(body)?;
            *is_started = true;
        }
    }
    Ok(())
}

/// Runs a task that must finish even if its caller stops waiting.
pub(crate) fn spawn(task: impl Future<Output = ()> + Send + 'static) {
    background().tasks.spawn(task).detach();
}

/// Runs work that holds a lock or a freeze across its waits. It starts on this thread, and moves to
/// the background at its first wait. So it blocks nobody if this future is kept and not polled.
///
/// Gives `None` if the work panicked in the background, or if a child of `fork` polls this future.
pub(crate) async fn finish<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> Option<T> {
    let mut work = Box::pin(work);
    if let Some(result) = future::poll_once(&mut work).await {
        super::cooperate(4).await;
        return Some(result);
    }
    let (done, result) = oneshot::channel();
    spawn(async move { drop(done.send(work.await)) });
    Process::current().unless_forked(result).await?.ok()
}

/// Runs work that blocks on a thread of its own, which sees it through even if the future is dropped.
/// The future gives `None` as [`finish`] does.
pub(crate) fn on_own_thread<T: Send + 'static>(
    name: &str,
    work: impl AsyncFnOnce() -> T + Send + 'static,
) -> std::io::Result<impl Future<Output = Option<T>>> {
    let (done, result) = oneshot::channel();
    thread::Builder::new()
        .name(name.into())
        .spawn(move || done.send(future::block_on(work())).is_ok())?;
    let result = Process::current().unless_forked(result);
    Ok(async { result.await?.ok() })
}

fn ring_alarms() {
    let Background { alarms, earlier, .. } = background();
    let mut alarms = alarms.lock();
    loop {
        alarms.next_look = alarms.wakers.first_key_value().map(|((due, _), _)| *due);
        match alarms.next_look {
            None => alarms = earlier.wait(alarms).unwrap_or_else(PoisonError::into_inner),
            Some(due) if due > Instant::now() => {
                let pause = due.saturating_duration_since(Instant::now());
                alarms =
                    earlier.wait_timeout(alarms, pause).unwrap_or_else(PoisonError::into_inner).0;
            }
            Some(_) => {
                let waker = alarms.wakers.pop_first().map(|(_, waker)| waker);
                drop(alarms);
                waker.into_iter().for_each(Waker::wake);
                alarms = background().alarms.lock();
            }
        }
    }
}

/// A waker that the timer thread holds, until its time comes or this is dropped.
#[derive(Default)]
pub(super) struct Alarm(Option<(Instant, u64)>);

impl Alarm {
    pub fn set(&mut self, due: Instant, waker: &Waker) {
        let Background { alarms, earlier, .. } = background();
        let mut alarms = alarms.lock();
        alarms.serial += 1;
        let key = *self.0.get_or_insert((due, alarms.serial));
        // A waker may run any code when dropped, so the old one is dropped after the lock is released.
        let old = alarms.wakers.insert(key, waker.clone());
        if alarms.next_look.is_none_or(|look| due < look) {
            alarms.next_look = Some(due);
            earlier.notify_one();
        }
        drop((alarms, old));
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        if let Some(key) = self.0 {
            let waker = background().alarms.lock().wakers.remove(&key);
            drop(waker);
        }
    }
}
