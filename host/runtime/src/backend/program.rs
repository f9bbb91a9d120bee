//! A program's code, for both back ends.

use std::fmt;

use warpring_core::raw;

use super::cpu::Steps;
use crate::model::Catalog;

/// The code of the actor types that one `program!` lists. Get it from [`include_program!`].
///
/// [`include_program!`]: crate::include_program!
#[derive(Clone, Copy)]
pub struct Program {
    pub(crate) catalog: Catalog,
    pub(super) steps: Steps,
    pub(super) ptx: Option<&'static str>,
}

impl Program {
    /// The program without device code. It needs no build script, and runs on the CPU alone.
    pub const fn cpu_only<P: raw::Program>() -> Self {
        Self { catalog: Catalog::of::<P>(), steps: Steps::of::<P>(), ptx: None }
    }

    /// The program's device code, if it has any.
    pub const fn ptx(&self) -> Option<&'static str> {
        self.ptx
    }

    /// The name that its `program!` has.
    pub const fn name(&self) -> &'static str {
        self.catalog.name
    }

    /// The actor types that its `program!` lists, for the [untyped](crate::untyped) calls.
    pub fn actor_types(&self) -> Vec<raw::ActorType> {
        self.catalog.actors().skip(1).map(|(_, actor)| actor).collect()
    }

    /// The program with its device code. For each program, `compiled` has the start of its id, its PTX and
    /// its layouts. Panics with `missing` if this program is not there, and also if the device's layouts
    /// are not the host's. In a constant, the panic fails the build.
    ///
    /// # Safety
    ///
    /// `compiled` is what `warpring-build` wrote.
    #[doc(hidden)]
    pub const unsafe fn with_device<P: raw::Program>(
        mut compiled: &[(&str, &'static str, &[u64])],
        missing: &str,
    ) -> Self {
        while let [(id, ptx, layouts), rest @ ..] = compiled {
            // `starts_with` is not `const`.
            if let Some((start, _)) = P::ID.split_at_checked(id.len())
                && raw::hash_name(start) == raw::hash_name(id)
            {
                P::LAYOUT.assert_matches(layouts);
                return Self { ptx: Some(ptx), ..Self::cpu_only::<P>() };
            }
            compiled = rest;
        }
        panic!("{}", missing)
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Program").field(&self.catalog.name).finish()
    }
}

/// The [`Program`] that a `program!` declared: `include_program!(Bank)`.
///
/// With the feature `ptx` or `cuda`, this embeds the device code that `warpring_build::compile`
/// made in this package's `build.rs`, and fails the build if a shared type differs between the
/// host and the device. Without them it is [`Program::cpu_only`].
#[macro_export]
macro_rules! include_program {
    ($program:ty) => {
        $crate::__include_program!($program)
    };
}

#[cfg(feature = "ptx")]
#[doc(hidden)]
#[macro_export]
macro_rules! __include_program {
    ($program:ty) => {{
        // SAFETY: `warpring-build` wrote the file.
        const PROGRAM: $crate::Program = unsafe {
            $crate::Program::with_device::<$program>(
                include!(concat!(
                    env!("OUT_DIR", "call `warpring_build::compile` from this package's build.rs"),
                    "/warpring/programs.rs"
                )),
                concat!(
                    "`",
                    stringify!($program),
                    "` was not compiled for the GPU: give its path to `warpring_build::compile` \
                     in this package's build.rs"
                ),
            )
        };
        PROGRAM
    }};
}

#[cfg(not(feature = "ptx"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __include_program {
    ($program:ty) => {
        $crate::Program::cpu_only::<$program>()
    };
}
