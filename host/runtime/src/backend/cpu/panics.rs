//! Finds out where a handler panicked.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use warpring_core::raw::Site;
use zerocopy::FromZeros;

thread_local! {
    /// Where this thread last panicked.
    static PANIC_SITE: Cell<Option<Site>> = const { Cell::new(None) };
}

/// Installs a panic hook, since only a hook learns where a panic happened. It passes each panic on to the previous hook.
pub(super) fn record_panic_sites() {
    static INSTALLED: Once = Once::new();
    // A thread that is panicking cannot set a hook.
    if std::thread::panicking() {
        return;
    }
    INSTALLED.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            PANIC_SITE.set(info.location().map(|location| {
                let mut site = Site::new_zeroed();
                site.record(location.file(), location.line());
                site
            }));
            previous(info);
        }));
    });
}

/// The site of the panic that this thread has just caught.
#[cold]
pub(super) fn after_panic(payload: Box<dyn std::any::Any + Send>) -> Site {
    let site = PANIC_SITE.take().unwrap_or_else(Site::new_zeroed);
    // Dropping a payload can panic too.
    std::mem::forget(panic::catch_unwind(AssertUnwindSafe(|| drop(payload))));
    site
}
