//! Keeps the service threads out of the driver while the process exits, when a call is undefined
//! behaviour and mapped memory may be gone.
//!
//! Exit handlers run in the reverse order of their registration. This one is registered after the driver
//! has started, so it runs before the driver's own, and waits until every service thread has stopped.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

use crate::util::fork::Process;

/// How long the exit waits for the service threads. One may be stuck in the driver, behind a hung grid.
const PATIENCE: Duration = Duration::from_secs(2);

static IS_EXITING: AtomicBool = AtomicBool::new(false);
/// How many threads are awake, and may call the driver.
static AWAKE: AtomicUsize = AtomicUsize::new(0);
static REGISTERED: OnceLock<Process> = OnceLock::new();

extern "C" fn at_exit() {
    IS_EXITING.store(true, SeqCst);
    let (start, has_threads) =
        (Instant::now(), REGISTERED.get().is_some_and(|process| process.is_current()));
    while has_threads && AWAKE.load(SeqCst) != 0 && start.elapsed() < PATIENCE {
        thread::sleep(Duration::from_micros(100));
    }
}

pub(super) fn is_exiting() -> bool {
    IS_EXITING.load(SeqCst)
}

/// A service thread's right to call the driver.
pub(super) struct Awake(());

impl Awake {
    /// Counts this thread as awake. Call this only after the driver has started. It never returns if the
    /// process is exiting.
    pub fn new() -> Self {
        REGISTERED.get_or_init(|| {
            unsafe extern "C" {
                safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
            }
            atexit(at_exit);
            Process::current()
        });
        AWAKE.fetch_add(1, SeqCst);
        let awake = Self(());
        awake.check();
        awake
    }

    /// Never returns if the process is exiting.
    pub fn check(&self) {
        if is_exiting() {
            AWAKE.fetch_sub(1, SeqCst);
            loop {
                thread::park();
            }
        }
    }

    /// Runs a wait that makes no driver call, and that the exit need not wait for.
    pub fn during<T>(&self, wait: impl FnOnce() -> T) -> T {
        AWAKE.fetch_sub(1, SeqCst);
        let result = wait();
        AWAKE.fetch_add(1, SeqCst);
        self.check();
        result
    }
}

impl Drop for Awake {
    fn drop(&mut self) {
        AWAKE.fetch_sub(1, SeqCst);
    }
}
