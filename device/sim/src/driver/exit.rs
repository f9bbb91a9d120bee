//! The process's exit. The real driver tears itself down then, and any later call is undefined.

use std::ffi::c_int;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{process, thread};

use crate::device::DEVICE;
use crate::{costs, report};

/// How long the handler waits, so that a thread which still polls the driver is caught.
const LINGER: Duration = Duration::from_millis(20);

static TORN_DOWN: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> c_int;
}

pub fn register_handler() {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| _ = atexit(tear_down));
}

extern "C" fn tear_down() {
    costs::flush();
    if DEVICE.settings.strict_exit {
        TORN_DOWN.store(true, Relaxed);
        thread::sleep(LINGER);
    }
}

pub fn forbid_late_call() {
    if TORN_DOWN.load(Relaxed) {
        report("the driver was called while the process exits, which is undefined behaviour");
        process::abort();
    }
}
