//! The outer build's run-time checks, which the device build repeats so that a handler panics on
//! both back ends or on neither.

use std::hint::black_box;
use std::ops::Add;
use std::{env, panic};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Checks {
    pub overflow: bool,
    pub debug_assertions: bool,
}

impl Checks {
    /// Cargo does not tell a build script about `overflow-checks`, but it compiles the script with
    /// them, so this tries an overflow. `Add::add` takes the setting of the crate that it is
    /// instantiated in, and the type parameter makes that the application's build script.
    #[expect(clippy::extra_unused_type_parameters)]
    pub fn of<Caller>() -> Self {
        let hook = panic::take_hook();
        panic::set_hook(Box::new(|_| {}));
        let overflow = panic::catch_unwind(|| black_box(u8::MAX).add(1)).is_err();
        panic::set_hook(hook);
        Self { overflow, debug_assertions: env::var_os("CARGO_CFG_DEBUG_ASSERTIONS").is_some() }
    }
}
