//! The traits and macros that turn a struct into an actor.

use crate::raw::{Layout, Messages, RoundsOf, Tag, Visitor};
use crate::{Context, Data, Fault};

/// How an actor handles messages of type `M`.
pub trait Handler<M: Data>: Data {
    /// What an `ask` gets back. Use `()` for nothing.
    type Reply: Data;

    /// How many times one call of [`handle`](Self::handle) may send, spawn, emit, publish, or set or
    /// cancel a timer: at most 1,024. The handler runs only once there is room for that many.
    const SENDS: u32 = 4;

    /// Whether the handler is heavy enough for a whole warp: see [`Team`](crate::Team). If any of an
    /// actor's handlers is, its workers take one message at a time, and each lane holds a copy of the
    /// state. So keep large data in [`Buffer`](crate::Buffer)s.
    const TEAM: bool = false;

    /// Like [`TEAM`](Self::TEAM), but only while few messages wait, or most are for a few actors. In a fuller batch each
    /// message gets one lane, as usual. This suits work of a few thousand operations, such as a small
    /// [network](crate::nn): a lone message is answered sooner, and a stream loses nothing.
    const TEAM_WHEN_FEW: bool = false;

    /// How many messages this call of [`handle`](Self::handle) may send beside its `SENDS`: any
    /// number, such as one for each of a vertex's edges. It is asked just before, and perhaps twice.
    ///
    /// Each takes at least 336 bytes of the runtime's memory budget until the handler's sends have
    /// left. If they alone exceed the budget, the message fails with [`Refusal::Full`](crate::Refusal::Full).
    #[inline(always)]
    fn extra_sends(&self, message: &M) -> u32 {
        let _ = message;
        0
    }

    /// Handles one message. Keep it short: it holds up the other actors of its worker. Cut long
    /// work into pieces, each of which [forwards](Context::forward) the rest to its own actor.
    ///
    /// Mark a handler and what it calls `#[inline(always)]` to have it compiled for AVX2 as well.
    ///
    /// # Errors
    ///
    /// A [`Fault`] discards the handler's sends, makes the message a dead letter, and is what its
    /// `ask` gets.
    fn handle(&mut self, message: M, context: &mut Context<'_>) -> Result<Self::Reply, Fault>;
}

/// A state type with a list of accepted messages. Implemented by [`actor!`](crate::actor!).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an actor",
    note = "list its messages with `actor!({Self}: Message, ...)`"
)]
pub trait Actor: Data {
    /// What the actor [emits](Context::emit) to the host, or `()`.
    type Event: Data;

    #[doc(hidden)]
    type Messages: Messages<Self>;

    #[doc(hidden)]
    const SETTINGS: Option<SettingsType> = None;

    #[doc(hidden)]
    const ROUNDS: Option<RoundsOf<Self>> = None;

    #[doc(hidden)]
    #[inline(always)]
    fn visit_rounds(_: impl Visitor<Self>) {}
}

/// An actor whose kernel has settings: one value that all its handlers [read](Context::settings), and that the host
/// replaces while it runs. Implemented by [`actor!`](crate::actor!).
#[diagnostic::on_unimplemented(
    message = "the actor `{Self}` has no settings",
    note = "name their type in its `actor!`: `actor!({Self}: Message; settings Type)`"
)]
pub trait HasSettings: Actor {
    /// The type of the settings. It may hold the handles of [`Buffer`](crate::Buffer)s.
    type Settings: Data;
}

/// The layout of an actor's settings. Only the compiler's own can be put in.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct SettingsType(pub(crate) &'static Layout);

impl SettingsType {
    pub const fn of<S: Data>() -> Option<Self> {
        assert!(
            align_of::<S>() <= crate::raw::Plan::ALIGN,
            "settings may be aligned to at most 128 bytes"
        );
        Some(Self(S::LAYOUT))
    }
}

/// Says that an actor's [`actor!`](crate::actor!) line lists `M`.
#[diagnostic::on_unimplemented(
    message = "the actor `{Self}` does not accept `{M}`",
    note = "implement `Handler<{M}>` for `{Self}`, and list the message in its `actor!`"
)]
pub trait Accepts<M: Data>: Actor + Handler<M> {
    /// The message's position in the list.
    #[doc(hidden)]
    const TAG: Tag<Self, M>;
}

/// Declares an actor and the messages that it accepts: `actor!(Account: Deposit, Withdraw)`.
///
/// Each message needs a [`Handler`] implementation. An actor that [emits](Context::emit) events
/// names their type next: `actor!(Account: Deposit, Withdraw; emits Overdrawn)`. The type of its
/// [settings](Context::settings) comes last: `actor!(Account: Deposit; settings Fees)`.
///
/// One that moves in [rounds](crate::rounds) says so at the end, and needs no message: `actor!(Cell: Get; rounds)`,
/// or `actor!(Cell; rounds)`.
#[macro_export]
macro_rules! actor {
    ($actor:ty: $($message:ty),+ $(,)?) => {
        $crate::actor!($actor: $($message),+; emits ());
    };
    ($actor:ty: $($message:ty),+ $(,)?; emits $event:ty) => {
        $crate::__actor!($actor, [$($message),+], $event, {});
    };
    ($actor:ty: $($message:ty),+ $(,)?; settings $settings:ty) => {
        $crate::actor!($actor: $($message),+; emits (); settings $settings);
    };
    ($actor:ty: $($message:ty),+ $(,)?; emits $event:ty; settings $settings:ty) => {
        $crate::__actor!($actor, [$($message),+], $event, {
            const SETTINGS: ::core::option::Option<$crate::SettingsType> =
                $crate::SettingsType::of::<$settings>();
        });
        impl $crate::HasSettings for $actor {
            type Settings = $settings;
        }
    };
    ($actor:ty $(: $($message:ty),+ $(,)?)?; rounds) => {
        $crate::actor!($actor $(: $($message),+)?; emits (); rounds);
    };
    ($actor:ty $(: $($message:ty),+ $(,)?)?; emits $event:ty; rounds) => {
        $crate::__actor!($actor, [$($($message),+)?], $event, {
            const ROUNDS: ::core::option::Option<$crate::raw::RoundsOf<Self>> =
                ::core::option::Option::Some($crate::raw::RoundsOf::NEW);

            #[inline(always)]
            fn visit_rounds(visitor: impl $crate::raw::Visitor<Self>) {
                visitor.visit();
            }
        });
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __actor {
    ($actor:ty, [$($message:ty),*], $event:ty, { $($rounds:tt)* }) => {
        const _: () = assert!(
            size_of::<$event>() <= $crate::MAX_MESSAGE_SIZE,
            concat!("`", stringify!($event), "` is over 8,192 bytes: emit it in pieces"),
        );
        impl $crate::Actor for $actor {
            type Event = $event;
            type Messages = $crate::__list!($($message),*);
            $($rounds)*
        }
        $crate::__accepts!($actor, 0, $($message),*);
    };
}

/// Declares the actor types that go into one PTX module: `program!(pub Bank: Account, Teller)`.
///
/// The heaviest handler sets the register count of the whole program on the GPU, so put heavy and
/// light actors into separate programs.
#[macro_export]
macro_rules! program {
    ($(#[$attribute:meta])* $visibility:vis $name:ident: $($actor:ty),+ $(,)?) => {
        $(#[$attribute])*
        #[allow(missing_docs)]
        #[derive(Clone, Copy, Debug)]
        $visibility enum $name {}

        impl $crate::raw::Program for $name {
            const NAME: &'static str = stringify!($name);
            const ID: &'static str = concat!(
                env!("CARGO_PKG_NAME"), " ", env!("CARGO_PKG_VERSION"), "\n",
                module_path!(), "::", stringify!($name), "\n",
                env!("CARGO_MANIFEST_DIR"), "\n",
            );
            type Actors = $crate::__list!($crate::raw::Echo, $($actor),+);
        }
    };
}

/// `A, B` as the type `(A, (B, ()))`.
#[doc(hidden)]
#[macro_export]
macro_rules! __list {
    () => { () };
    ($first:ty $(, $rest:ty)*) => { ($first, $crate::__list!($($rest),*)) };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __accepts {
    ($actor:ty, $tag:expr,) => {};
    ($actor:ty, $tag:expr, $message:ty $(, $rest:ty)*) => {
        impl $crate::Accepts<$message> for $actor {
            const TAG: $crate::raw::Tag<Self, $message> = $crate::raw::Tag::new($tag);
        }
        const _: () = assert!(
            size_of::<$message>() <= $crate::MAX_MESSAGE_SIZE
                && size_of::<<$actor as $crate::Handler<$message>>::Reply>()
                    <= $crate::MAX_MESSAGE_SIZE,
            concat!(
                "`", stringify!($message), "` or its reply is over 8,192 bytes: send it in pieces"
            ),
        );
        const _: () = assert!(
            <$actor as $crate::Handler<$message>>::SENDS <= $crate::raw::Plan::MAX_SENDS,
            concat!("`SENDS` for `", stringify!($message), "` is over 1,024: send in steps"),
        );
        $crate::__accepts!($actor, $tag + 1, $($rest),*);
    };
}
