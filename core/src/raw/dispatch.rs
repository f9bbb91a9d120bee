//! From a number to a type: the lists that `actor!` and `program!` declare.
//!
//! A list is a nest of pairs, `(A, (B, ()))`. The traits over them are sealed, so the sizes that
//! memory is planned from are the compiler's own, and the macros expand to safe code.

use super::handler::TypedWorker;
use super::mem::StateView;
use super::step::{Batch, Executor, Step, Stepper};
use super::{
    BufferEntry, Entry, Expiry, Field, Findings, GatewayMap, GatewayState, Grid, GridState,
    Journal, LaneNotes, Layout, Line, Parcel, Portion, Posting, Record, Reply, Request,
    RoundControl, RoundTypes, RouterLaunch, ShardHeader, Site, Sizes, Spill, Unit, Worker,
    WorkerMap, WorkerState, arch, read_payload, write_payload,
};
use crate::rounds::stages::{Task, Thread};
use crate::rounds::types::{AnyVisitor, ForType};
use crate::{Actor, Context, Data, Fault, Handler};

pub(super) mod sealed {
    pub trait Sealed {}
    impl Sealed for () {}
    impl<First, Rest> Sealed for (First, Rest) {}
}

const fn max(a: usize, b: usize) -> usize {
    if a > b { a } else { b }
}

/// The messages of actor `A`.
pub trait Messages<A>: sealed::Sealed {
    const LAYOUT: &'static Layout;
    /// The size of the largest message.
    const MESSAGE_SIZE: usize;
    /// The size of the largest reply.
    const REPLY_SIZE: usize;
    /// The most sends that a handler declares.
    const SENDS: u32;
    /// Whether any handler is a team's.
    const TEAM: bool;
    /// Whether any is a team's, at least while there are few messages.
    const MAY_TEAM: bool = Self::TEAM;

    /// The message type at position `tag`, and its reply's.
    fn get(tag: u32) -> Option<[&'static Layout; 2]>;

    /// What the handler of the message type at position `tag` says of its extra sends.
    ///
    /// # Safety
    ///
    /// As for `handle`.
    #[inline(always)]
    unsafe fn extra_sends(_tag: u32, _actor: &A, _message: *const u8) -> u32 {
        0
    }

    /// Runs the handler of the message type at position `tag`.
    ///
    /// # Safety
    ///
    /// `message` is readable for that type, and `reply` is null or writable for its reply, each
    /// aligned and rounded up to 8.
    unsafe fn handle(
        tag: u32,
        actor: &mut A,
        message: *const u8,
        reply: *mut u8,
        context: &mut Context<'_>,
    ) -> Result<(), Fault>;
}

impl<A> Messages<A> for () {
    const LAYOUT: &'static Layout = <() as Data>::LAYOUT;
    const MESSAGE_SIZE: usize = 0;
    const REPLY_SIZE: usize = 0;
    const SENDS: u32 = 0;
    const TEAM: bool = false;

    fn get(_: u32) -> Option<[&'static Layout; 2]> {
        None
    }

    /// No sender can make a tag beyond the list: see `Tag`.
    #[inline(always)]
    unsafe fn handle(
        _: u32,
        _: &mut A,
        _: *const u8,
        _: *mut u8,
        _: &mut Context<'_>,
    ) -> Result<(), Fault> {
        Err(Fault::new(u32::MAX))
    }
}

impl<A: Handler<M>, M: Data, Rest: Messages<A>> Messages<A> for (M, Rest) {
    const LAYOUT: &'static Layout = &Layout::of_builtin::<()>(
        "handler",
        &[
            Field::new("message", 0, M::LAYOUT),
            Field::new("reply", 0, A::Reply::LAYOUT),
            Field::new("rest", 0, Rest::LAYOUT),
        ],
    );
    const MESSAGE_SIZE: usize = max(size_of::<M>(), Rest::MESSAGE_SIZE);
    const REPLY_SIZE: usize = max(size_of::<A::Reply>(), Rest::REPLY_SIZE);
    const SENDS: u32 = max(A::SENDS as usize, Rest::SENDS as usize) as u32;
    const TEAM: bool = A::TEAM || Rest::TEAM;
    const MAY_TEAM: bool = A::TEAM || A::TEAM_WHEN_FEW || Rest::MAY_TEAM;

    fn get(tag: u32) -> Option<[&'static Layout; 2]> {
        tag.checked_sub(1).map_or(Some([M::LAYOUT, A::Reply::LAYOUT]), Rest::get)
    }

    #[inline(always)]
    unsafe fn extra_sends(tag: u32, actor: &A, message: *const u8) -> u32 {
        // SAFETY: `message` is aligned and readable for the type at `tag`: `M` for 0, and else that
        // at `tag - 1` in `Rest`.
        unsafe {
            match tag.checked_sub(1) {
                Some(tag) => Rest::extra_sends(tag, actor, message),
                None => <A as Handler<M>>::extra_sends(actor, &read_payload::<M>(message)),
            }
        }
    }

    #[inline(always)]
    unsafe fn handle(
        tag: u32,
        actor: &mut A,
        message: *const u8,
        reply: *mut u8,
        context: &mut Context<'_>,
    ) -> Result<(), Fault> {
        if let Some(tag) = tag.checked_sub(1) {
            // SAFETY: `message` and `reply` suit the type that the tag names, which is one position earlier in `Rest`.
            return unsafe { Rest::handle(tag, actor, message, reply, context) };
        }
        context.outlet.allow(A::SENDS);
        arch::mark_message::<A, M>();
        // SAFETY: the tag is 0, so `message` holds an `M`, aligned to 8 and readable up to a multiple of 8.
        let value = actor.handle(unsafe { read_payload::<M>(message) }, context)?;
        if !reply.is_null() {
            // SAFETY: the tag is 0 and `reply` is not null, so it is aligned to 8 and writable for the reply to an `M`.
            unsafe { write_payload(reply, value) };
        }
        Ok(())
    }
}

/// What the host needs to know of an actor type to plan its memory.
#[derive(Clone, Copy, Debug)]
pub struct ActorType {
    pub id: core::any::TypeId,
    pub sizes: Sizes,
    pub state: &'static Layout,
    pub event: &'static Layout,
    /// The type after `settings` in its `actor!`.
    pub settings: Option<&'static Layout>,
    pub rounds: Option<RoundTypes>,
    /// The message type that has a tag, and its reply's.
    pub handler: fn(u32) -> Option<[&'static Layout; 2]>,
    #[cfg(not(target_arch = "nvptx64"))]
    pub replay: fn(&mut super::Replay<'_>) -> Option<Result<(), Fault>>,
}

impl ActorType {
    /// The message type that has a tag.
    pub fn message(&self, tag: u32) -> Option<&'static Layout> {
        (self.handler)(tag).map(|[message, _]| message)
    }

    /// The message types, in the order of their tags.
    pub fn messages(&self) -> impl Iterator<Item = &'static Layout> + use<> {
        (0..).map_while(self.handler).map(|[message, _]| message)
    }

    pub const fn of<A: Actor>() -> Self {
        Self {
            id: core::any::TypeId::of::<A>(),
            sizes: Sizes {
                fingerprint: Described::<A>::FINGERPRINT,
                state: size_of::<A>(),
                state_align: align_of::<A>(),
                message: A::Messages::MESSAGE_SIZE,
                reply: A::Messages::REPLY_SIZE,
                sends: A::Messages::SENDS,
            },
            state: A::LAYOUT,
            event: A::Event::LAYOUT,
            settings: Described::<A>::SETTINGS,
            rounds: Described::<A>::ROUNDS,
            handler: A::Messages::get,
            #[cfg(not(target_arch = "nvptx64"))]
            replay: super::handler::replay::<A>,
        }
    }
}

pub(crate) struct Described<A>(A);

impl<A: Actor> Described<A> {
    pub const FINGERPRINT: u64 = Self::LAYOUT.fingerprint;

    const SETTINGS: Option<&'static Layout> = match A::SETTINGS {
        Some(settings) => Some(settings.0),
        None => None,
    };
    const SETTINGS_LAYOUT: &'static Layout = match Self::SETTINGS {
        Some(layout) => layout,
        None => <() as Data>::LAYOUT,
    };

    const ROUNDS: Option<RoundTypes> = match &A::ROUNDS {
        Some(rounds) => Some(rounds.0),
        None => None,
    };
    const ROUNDS_LAYOUT: &'static Layout = match Self::ROUNDS {
        Some(rounds) => rounds.layout,
        None => <() as Data>::LAYOUT,
    };

    /// The state, the messages and the event, under the actor's name. `SENDS` goes in the version
    /// field, so that the fingerprint covers it.
    const LAYOUT: &'static Layout = &Layout::of_struct::<A>(
        A::LAYOUT.name,
        A::Messages::SENDS,
        &[
            Field::new("state", 0, A::LAYOUT),
            Field::new("messages", 0, A::Messages::LAYOUT),
            Field::new("event", 0, A::Event::LAYOUT),
        ],
    );
}

/// The actor types of a program.
pub trait Actors: sealed::Sealed {
    const LAYOUT: &'static Layout;

    /// How many of them move in rounds.
    const IN_ROUNDS: u32 = 0;

    /// Visits the type at `position`, if it moves in rounds.
    #[doc(hidden)]
    #[inline(always)]
    fn visit(_position: u32, _visitor: impl AnyVisitor) {}

    /// Visits the type in rounds that has `LATER` such types after it. No other type's code is compiled for this.
    #[doc(hidden)]
    #[inline(always)]
    fn visit_only<const LATER: u32>(_visitor: impl AnyVisitor) {}

    /// The type at `position`.
    fn get(position: u32) -> Option<ActorType>;

    /// Runs a batch, and any that follow it in this step, for the type at `position`.
    ///
    /// # Safety
    ///
    /// The worker's actors are of that type.
    #[doc(hidden)]
    unsafe fn run<'a, P: Executor>(
        position: u32,
        stepper: &mut Stepper<'a, P>,
        batch: Batch<'a>,
    ) -> bool;
}

/// Runs one step of a worker of program `G`.
///
/// # Safety
///
/// The worker was planned for the program's type at its `actor_type`, and for `P`. Every lane of the
/// executor makes this call.
#[inline(always)]
pub unsafe fn step<'a, G: Program, P: Executor>(worker: Worker<'a>, platform: &'a P) -> Step {
    // SAFETY: every lane makes this one view of the state, and then runs the same step. The map's `actor_type` is the
    // position of the type that the worker was planned for.
    unsafe {
        let mut stepper = Stepper::new(StateView::new(worker, platform), platform);
        let position = || worker.map.actor_type;
        match const { G::Actors::IN_ROUNDS != 0 } {
            true => stepper.step_between_rounds(
                #[inline(always)]
                |stepper, batch| G::Actors::run(position(), stepper, batch),
            ),
            false => stepper.step(
                #[inline(always)]
                |stepper, batch| G::Actors::run(position(), stepper, batch),
            ),
        }
    }
}

/// Has a thread do one task of a kernel's rounds, and returns whether there was one.
///
/// # Safety
///
/// The kernel was planned for threads, and for the type of program `G` at its `actor_type`. The helper is one for this kernel.
#[inline(always)]
pub unsafe fn help<G: Program>(control: RoundControl<'_>, helper: &impl Thread) -> bool {
    // SAFETY: the task goes only to the type at `actor_type`, which the kernel was planned for.
    let claim = || unsafe { Task::claim(control, helper) };
    let Some(task) = const { G::Actors::IN_ROUNDS != 0 }.then(claim).flatten() else {
        return false;
    };
    G::Actors::visit(control.worker.actor_type, task);
    true
}

impl Actors for () {
    const LAYOUT: &'static Layout = <() as Data>::LAYOUT;

    fn get(_: u32) -> Option<ActorType> {
        None
    }

    #[inline(always)]
    unsafe fn run<'a, P: Executor>(_: u32, _: &mut Stepper<'a, P>, _: Batch<'a>) -> bool {
        true
    }
}

impl<A: Actor, Rest: Actors> Actors for (A, Rest) {
    const LAYOUT: &'static Layout = &Layout::of_builtin::<()>(
        "actors",
        &[
            Field::new("actor", 0, Described::<A>::LAYOUT),
            Field::new("settings", 0, Described::<A>::SETTINGS_LAYOUT),
            Field::new("rounds", 0, Described::<A>::ROUNDS_LAYOUT),
            Field::new("rest", 0, Rest::LAYOUT),
        ],
    );

    const IN_ROUNDS: u32 = A::ROUNDS.is_some() as u32 + Rest::IN_ROUNDS;

    #[inline(always)]
    fn visit(position: u32, visitor: impl AnyVisitor) {
        match position.checked_sub(1) {
            None => A::visit_rounds(ForType(visitor)),
            Some(position) => Rest::visit(position, visitor),
        }
    }

    #[inline(always)]
    fn visit_only<const LATER: u32>(visitor: impl AnyVisitor) {
        if const { A::ROUNDS.is_some() && Rest::IN_ROUNDS == LATER } {
            A::visit_rounds(ForType(visitor));
        } else {
            Rest::visit_only::<LATER>(visitor);
        }
    }

    fn get(position: u32) -> Option<ActorType> {
        match position.checked_sub(1) {
            None => Some(ActorType::of::<A>()),
            Some(position) => Rest::get(position),
        }
    }

    #[inline(always)]
    unsafe fn run<'a, P: Executor>(
        position: u32,
        stepper: &mut Stepper<'a, P>,
        batch: Batch<'a>,
    ) -> bool {
        // SAFETY: the worker's actors are of the type at `position`: `A` for 0, and else that at
        // `position - 1` in `Rest`.
        unsafe {
            match position.checked_sub(1) {
                None => stepper.run(TypedWorker::<A>::new(stepper.worker()), batch),
                Some(position) => Rest::run(position, stepper, batch),
            }
        }
    }
}

/// A set of actor types. Implemented by `program!`.
#[diagnostic::on_unimplemented(message = "`{Self}` was not declared with `program!`")]
pub trait Program: 'static {
    const NAME: &'static str;
    /// Tells programs of one name apart, so that each gets its own device code. It has three lines:
    /// the package's name and version, the type's path, and the package's folder.
    const ID: &'static str = Self::NAME;
    type Actors: Actors;

    /// Every type that the host and the device share: the runtime's own, and the actors'.
    const LAYOUT: &'static Layout = &Layout::of_struct::<()>(
        Self::NAME,
        0,
        &[
            Field::new("state", 0, WorkerState::LAYOUT),
            Field::new("header", 0, ShardHeader::LAYOUT),
            Field::new("posting", 0, Posting::LAYOUT),
            Field::new("journal", 0, Journal::LAYOUT),
            Field::new("notes", 0, LaneNotes::LAYOUT),
            Field::new("spill", 0, Spill::LAYOUT),
            Field::new("expiry", 0, Expiry::LAYOUT),
            Field::new("entry", 0, Entry::LAYOUT),
            Field::new("request", 0, Request::LAYOUT),
            Field::new("record", 0, Record::LAYOUT),
            Field::new("buffer", 0, BufferEntry::LAYOUT),
            Field::new("line", 0, Line::LAYOUT),
            Field::new("site", 0, Site::LAYOUT),
            Field::new("unit", 0, Unit::LAYOUT),
            Field::new("parcel", 0, Parcel::LAYOUT),
            Field::new("portion", 0, Portion::LAYOUT),
            Field::new("findings", 0, Findings::LAYOUT),
            Field::new("router", 0, RouterLaunch::LAYOUT),
            Field::new("gateway", 0, GatewayMap::LAYOUT),
            Field::new("gateway state", 0, GatewayState::LAYOUT),
            Field::new("grid state", 0, GridState::LAYOUT),
            Field::new("reply", 0, Reply::LAYOUT),
            Field::new("worker", 0, WorkerMap::LAYOUT),
            Field::new("grid", 0, Grid::LAYOUT),
            Field::new("actors", 0, Self::Actors::LAYOUT),
        ],
    );
}
