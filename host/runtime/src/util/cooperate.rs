//! Makes a loop of calls that are always ready yield to its executor now and then.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::{Context, Poll};

/// How much work a thread does between two yields. One message counts as 1.
const BUDGET: u32 = 256;

thread_local! {
    static SPENT: Cell<u32> = const { Cell::new(0) };
}

/// Runs `attempt`, unless it is time to let others run, and counts the work if it succeeds. Returns whether it did.
#[inline(always)]
pub(crate) fn try_spend(work: u32, attempt: impl FnOnce() -> bool) -> bool {
    let spent = SPENT.get();
    let has_worked = spent < BUDGET && attempt();
    if has_worked {
        SPENT.set(spent + work);
    }
    has_worked
}

/// `Pending`, with the task woken, if it is time to let others run.
#[inline]
pub(crate) fn poll_cooperate(work: u32, context: &Context<'_>) -> Poll<()> {
    if try_spend(work, || true) {
        return Poll::Ready(());
    }
    SPENT.set(0);
    context.waker().wake_by_ref();
    Poll::Pending
}

/// Counts the work of this many messages, and yields to the executor once if it is time to let others run.
#[inline]
pub fn cooperate(work: u32) -> impl Future<Output = ()> {
    let mut has_yielded = false;
    poll_fn(move |context| match std::mem::replace(&mut has_yielded, true) {
        true => Poll::Ready(()),
        false => poll_cooperate(work, context),
    })
}
