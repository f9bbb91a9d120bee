//! A program's code, for both back ends.

use std::fmt;

use warpring_core::raw::{self, ActorType, Actors, Layout};

use crate::backend::Steps;

/// The code of the actor types that one `program!` lists. Get it from [`include_program!`].
///
/// [`include_program!`]: crate::include_program!
#[derive(Clone, Copy)]
pub struct Program {
    pub(crate) name: &'static str,
    types: fn(u32) -> Option<ActorType>,
    pub(crate) steps: Steps,
    pub(crate) ptx: Option<&'static str>,
}

impl Program {
    /// The program without device code. It needs no build script, and runs on the CPU alone.
    pub const fn cpu_only<P: raw::Program>() -> Self {
        Self { name: P::NAME, types: P::Actors::get, steps: Steps::of::<P>(), ptx: None }
    }

    /// The program's device code, if it has any.
    pub const fn ptx(&self) -> Option<&'static str> {
        self.ptx
    }

    /// Panics unless the device's layouts are the host's, which in a constant fails the build.
    ///
    /// # Safety
    ///
    /// `device` is what `warpring-build` wrote.
    #[doc(hidden)]
    pub const unsafe fn with_device<P: raw::Program>(device: (&'static str, &[u64])) -> Self {
        P::LAYOUT.assert_matches(device.1);
        Self { ptx: Some(device.0), ..Self::cpu_only::<P>() }
    }

    /// The actor types and their positions. The first is the echo.
    pub(crate) fn actors(&self) -> impl Iterator<Item = (u32, ActorType)> + use<> {
        let types = self.types;
        (0..).map_while(move |position| Some((position, types(position)?)))
    }

    /// The message type of any actor that has this fingerprint.
    pub(crate) fn message(&self, fingerprint: u64) -> Option<&'static Layout> {
        (self.actors().flat_map(|(_, actor)| messages(&actor)))
            .find(|layout| layout.fingerprint == fingerprint)
    }

    /// The size of the largest thing that a handler can send.
    pub(crate) fn largest_payload(&self) -> usize {
        let largest =
            |actor: ActorType| actor.message_size.max(actor.reply_size).max(actor.event_size);
        self.actors().skip(1).map(|(_, actor)| largest(actor)).max().unwrap_or(0)
    }
}

/// An actor type's messages, in the order of their tags.
pub(crate) fn messages(actor: &ActorType) -> impl Iterator<Item = &'static Layout> + use<> {
    let actor = *actor;
    (0..).map_while(move |tag| actor.message(tag))
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Program").field(&self.name).finish()
    }
}

/// The [`Program`] that a `program!` declared: `include_program!(Bank)`.
///
/// With the feature `ptx` or `cuda`, this embeds the device code that `warpring_build::compile`
/// made in this package's `build.rs`, and fails the build if a shared type differs between the
/// host and the device. Without them it is [`Program::cpu_only`].
#[macro_export]
macro_rules! include_program {
    ($name:ident) => {
        $crate::__include_program!($name, $name)
    };
    ($first:ident :: $($rest:ident)::+) => {
        $crate::include_program!(@ $first $(:: $rest)+; $($rest)+)
    };
    (@ $path:ty; $name:ident) => {
        $crate::__include_program!($path, $name)
    };
    (@ $path:ty; $skipped:ident $($rest:ident)+) => {
        $crate::include_program!(@ $path; $($rest)+)
    };
}

#[cfg(feature = "ptx")]
#[doc(hidden)]
#[macro_export]
macro_rules! __include_program {
    ($path:ty, $name:ident) => {{
        // SAFETY: `warpring-build` wrote the file.
        const PROGRAM: $crate::Program = unsafe {
            $crate::Program::with_device::<$path>(include!(concat!(
                env!("OUT_DIR", "call `warpring_build::compile` from this package's build.rs"),
                "/warpring/",
                stringify!($name),
                ".rs"
            )))
        };
        PROGRAM
    }};
}

#[cfg(not(feature = "ptx"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __include_program {
    ($path:ty, $name:ident) => {
        $crate::Program::cpu_only::<$path>()
    };
}
