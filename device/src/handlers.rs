//! A program's handlers without the worker step, for the audit in `warpring-build`.
//!
//! In the grid, all handlers are inlined into one entry point. Here the team handlers have an entry point of their own,
//! so that the audit can see which statics they use. This code is never shipped, and never runs.

use core::hint::black_box;
use core::ptr::null_mut;

use warpring_core::Actor;
use warpring_core::raw::Messages;

/// A list of actor types, as `program!` makes it.
pub trait Handlers {
    /// If `TEAM`, calls each handler of the actors that have a team handler. Otherwise, calls each handler of the other
    /// actors.
    ///
    /// # Safety
    ///
    /// It must not run: its arguments are only opaque values.
    unsafe fn call<const TEAM: bool>() {}
}

impl Handlers for () {}

impl<A: Actor, Rest: Handlers> Handlers for (A, Rest) {
    unsafe fn call<const TEAM: bool>() {
        fn opaque<T>() -> *mut T {
            black_box(null_mut())
        }
        // SAFETY: this code is only compiled, and never runs, so the null pointers are never followed.
        unsafe {
            if const { A::Messages::MAY_TEAM == TEAM } {
                let (tag, state, context) = (black_box(0), &mut *opaque(), &mut *opaque());
                black_box(&A::Messages::handle(tag, state, opaque(), opaque(), context));
            }
            Rest::call::<TEAM>();
        }
    }
}

/// Defines an entry point for the team handlers, and one for all other handlers. Without the second, the compiler would
/// treat a static that only the other handlers write as a constant.
#[doc(hidden)]
#[macro_export]
macro_rules! handlers {
    ($program:ty) => {
        type Actors = <$program as $crate::raw::Program>::Actors;

        #[unsafe(no_mangle)]
        unsafe extern "ptx-kernel" fn warpring_team_handlers() {
            // SAFETY: nothing launches this entry.
            unsafe { <Actors as $crate::Handlers>::call::<true>() }
        }

        #[unsafe(no_mangle)]
        unsafe extern "ptx-kernel" fn warpring_other_handlers() {
            // SAFETY: nothing launches this entry.
            unsafe { <Actors as $crate::Handlers>::call::<false>() }
        }
    };
}
