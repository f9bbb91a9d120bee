//! The two threads that let futures work on any executor: one runs the runtime's own tasks, and one
//! wakes futures at their deadlines. A process has at most one of each, started at first use.

use std::collections::BTreeMap;
use std::future::{pending, poll_fn};
use std::sync::Once;
use std::task::{Poll, Waker};
use std::thread;
use std::time::{Duration, Instant};

use async_executor::Executor;
use futures_lite::future;
use parking_lot::{Condvar, Mutex, MutexGuard};

fn start(once: &Once, name: &str, body: fn()) {
    once.call_once(|| {
        let thread = thread::Builder::new().name(name.into());
        thread.spawn(body).expect("cannot start a background thread");
    });
}

/// Runs a task that must finish even if its caller stops waiting.
pub(crate) fn spawn(task: impl Future<Output = ()> + Send + 'static) {
    static TASKS: Executor<'_> = Executor::new();
    static STARTED: Once = Once::new();
    TASKS.spawn(task).detach();
    start(&STARTED, "warpring-tasks", || future::block_on(TASKS.run(pending())));
}

struct Alarms {
    wakers: BTreeMap<(Instant, u64), Waker>,
    serial: u64,
    /// When the thread will look next. It is disturbed only for an earlier alarm, so a stream of
    /// asks with one timeout costs no system calls.
    next_look: Option<Instant>,
}

static ALARMS: Mutex<Alarms> =
    Mutex::new(Alarms { wakers: BTreeMap::new(), serial: 0, next_look: None });
static EARLIER: Condvar = Condvar::new();

fn ring_alarms() {
    let mut alarms = ALARMS.lock();
    loop {
        alarms.next_look = alarms.wakers.first_key_value().map(|((due, _), _)| *due);
        match alarms.next_look {
            None => EARLIER.wait(&mut alarms),
            Some(due) if due > Instant::now() => drop(EARLIER.wait_until(&mut alarms, due)),
            Some(_) => {
                let waker = alarms.wakers.pop_first().map(|(_, waker)| waker);
                MutexGuard::unlocked(&mut alarms, || waker.map(Waker::wake));
            }
        }
    }
}

/// An entry in `ALARMS`, which goes when this does.
struct Alarm(Option<(Instant, u64)>);

impl Alarm {
    fn set(&mut self, due: Instant, waker: &Waker) {
        static STARTED: Once = Once::new();
        start(&STARTED, "warpring-timer", ring_alarms);
        let mut alarms = ALARMS.lock();
        alarms.serial += 1;
        let key = *self.0.get_or_insert((due, alarms.serial));
        // A waker may run any code when dropped, so the old one outlives the lock.
        let old = alarms.wakers.insert(key, waker.clone());
        if alarms.next_look.is_none_or(|look| due < look) {
            alarms.next_look = Some(due);
            EARLIER.notify_one();
        }
        drop((alarms, old));
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        if let Some(key) = self.0 {
            let waker = ALARMS.lock().wakers.remove(&key);
            drop(waker);
        }
    }
}

/// A timeout that starts at its first use, so that a call that never waits reads no clock.
pub(crate) struct Deadline {
    timeout: Duration,
    start: Option<Instant>,
}

impl Deadline {
    pub const NEVER: Self = Self::after(Duration::MAX);

    pub const fn after(timeout: Duration) -> Self {
        Self { timeout, start: None }
    }

    /// The future's output, or `None` if the deadline comes first.
    pub async fn limit<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let start = *self.start.get_or_insert_with(Instant::now);
        let Some(due) = start.checked_add(self.timeout) else {
            return Some(work.await);
        };
        // Checked before the work too, which could otherwise be ready for ever and never succeed.
        if Instant::now() >= due {
            return None;
        }
        let mut alarm = Alarm(None);
        let expiry = poll_fn(|context| {
            if Instant::now() >= due {
                return Poll::Ready(None);
            }
            alarm.set(due, context.waker());
            Poll::Pending
        });
        future::or(async { Some(work.await) }, expiry).await
    }

    /// Repeats `done`, at growing intervals, until it holds or the deadline passes. This is for
    /// long waits on busy workers, which would be slowed if each step had to wake somebody.
    pub async fn poll(&mut self, mut done: impl FnMut() -> bool) -> bool {
        let mut pause = Duration::from_micros(20);
        while !done() {
            if self.limit(sleep(pause)).await.is_none() {
                return done();
            }
            pause = (pause + pause / 2).min(Duration::from_millis(1));
        }
        true
    }
}

pub(crate) async fn sleep(pause: Duration) {
    Deadline::after(pause).limit(pending::<()>()).await;
}
