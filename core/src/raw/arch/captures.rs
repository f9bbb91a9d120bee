//! Refuses, when the device code is built, a team's closure that could write to a shared local.
//!
//! Each lane has its own copy of the locals, so the lanes would disagree afterwards, and go separate
//! ways through the barriers. Only unstable Rust can look through a closure's captures. The device
//! build has it, and a specialization keeps the check out of the public signatures.

use core::cell::UnsafeCell;

auto trait HoldsNoCell {}
impl<T: ?Sized> !HoldsNoCell for UnsafeCell<T> {}

trait Captures {
    const MAY_CHANGE: bool;
}

impl<F> Captures for F {
    default const MAY_CHANGE: bool = true;
}

impl<F: HoldsNoCell> Captures for F {
    const MAY_CHANGE: bool = false;
}

#[inline(always)]
pub(crate) fn check<F>(_: &F) {
    const {
        assert!(
            !F::MAY_CHANGE,
            "a team's closure captures an atomic, a lock, or a `dyn` that may hold one. Each lane of \
             a warp would change a copy of its own, so no handler may: use `Team::reduce` instead"
        );
    }
}
