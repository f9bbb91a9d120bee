//! Passes small asks on from their callers' lines to their workers' doors: see [`Direct`](crate::raw::Direct).

use crate::raw::arch::{self, host_fence};
use crate::raw::{AskLine, AtomicWord};

/// Polls an ask line once, and passes any `ask` on to its worker's door. Returns whether there was one.
///
/// # Safety
///
/// Every lane of a warp makes this call, and no other warp serves the line. `passed` began as zero with the line, and
/// only these calls write it.
#[inline(always)]
pub unsafe fn serve_line(line: AskLine<'_>, passed: AtomicWord<'_>) -> bool {
    let count = passed.load();
    // SAFETY: this warp alone serves the line, and counts each record that it passes on.
    if !unsafe { line.pass_on(count as u32) } {
        return false;
    }
    arch::mark_replied();
    arch::sync();
    // Pairs with the load in `AskLine::passed`, so that a checkpoint finds the `ask` in its door. The worker does not wait
    // for this fence.
    host_fence!("pass-ask");
    if arch::is_leader() {
        passed.store(count + 1);
        line.passed_word().store(count + 1);
    }
    arch::sync();
    true
}
