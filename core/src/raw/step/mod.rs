//! The worker step, which both back ends run.
//!
//! A step polls, runs batches of one message for each lane, empties the outbox, and publishes its status once. It never
//! blocks, and all that it keeps is in memory, so an executor can leave after any step.
//!
//! This file has the skeleton. What a thread and a warp do differently is behind [`Method`]: how a step takes its
//! batches, and how its sends go out.
//!
//! What every message needs is inlined into one lean path. All else is in functions that are not inlined, and are
//! shared by all actor types. On the GPU a few are only `#[inline]`, so that LLVM optimises them on their own before it
//! inlines them. Otherwise it keeps their locals in registers around the whole loop.
//!
//! | file | job |
//! | --- | --- |
//! | `thread.rs`, `warp.rs` | The two implementations of `Method`. Both are made of the parts below. |
//! | `attend.rs` | Commands, requests, and whatever else makes a step more than routine. |
//! | `queue.rs` | The next messages of the mailbox or the inbox. |
//! | `batch.rs` | The clock, counts and replies of a batch. |
//! | `keyed.rs`, `expiry.rs` | From a key to its actor, and the stopping of idle actors. |
//! | `undo.rs` | Copies of actors' slots, so that the host can read a kernel while its handlers run. |
//! | `extra_sends.rs` | A larger outbox, for a handler that sends to many. |
//! | `deliver.rs` | One message, from its turn at its actor to its end. |
//! | `settle.rs` | What follows when a handler fails, spawns or stops. |
//! | `flush.rs` | From the outbox to other inboxes and to the host. |
//! | `pressure.rs` | Slows the host's messages down when queues grow, and holds handlers back when memory is spent. |
//! | `observe.rs` | What the instrumented tiers add. |

mod attend;
mod batch;
mod deliver;
mod expiry;
mod extra_sends;
mod flush;
mod keyed;
mod observe;
mod pressure;
mod queue;
mod settle;
mod thread;
mod undo;
mod warp;

use self::attend::Attention;
use self::flush::{Reads, Sent};
use self::queue::Queue;
pub use self::thread::ByThread;
pub use self::warp::ByWarp;
use super::arch;
use super::handler::TypedWorker;
use super::mem::{Message, StateView};
use super::rounds::worker as rounds;
use super::{Level, Platform, Source, Stamp, Worker};
use crate::Actor;

/// A platform that steps workers.
pub trait Executor: Platform {
    /// [`ByThread`] or [`ByWarp`].
    type Method: Method;
}

/// What a thread and a warp do differently in a step. Every lane makes each call.
pub trait Method {
    /// How many actors' slots each lane checks in one step, while the worker searches for idle actors to expire.
    const SWEEP_LENGTH: u32;

    /// Runs the handlers of `batch`, and of any further batches that the step takes. Returns `false` if one is left
    /// unfinished.
    fn run<'a, A: Actor, P: Executor>(
        stepper: &mut Stepper<'a, P>,
        actors: TypedWorker<'a, A>,
        batch: Batch<'a>,
    ) -> bool;

    /// Ends a step that has left a batch unfinished.
    fn after_unfinished<P: Executor>(stepper: &mut Stepper<'_, P>) -> Step;

    /// Sends the outbox's first `end` postings on their way, and frees the inbox's slots that the step has read. It
    /// sets `worked` if a report has gone to the host.
    fn send<P: Executor>(
        stepper: &mut Stepper<'_, P>,
        end: u32,
        reads: Reads,
        worked: &mut bool,
    ) -> Sent;

    /// Estimates when the message at `position` began and ended, in microseconds from the step's start. The step
    /// handled `taken` messages in `took` microseconds.
    fn span(took: u64, position: u32, taken: u32) -> [u64; 2];
}

/// What a step did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Idle,
    /// No progress: the worker has something to do, and waits for another worker or for the host.
    Blocked,
    /// It handled only a few tells from the host and sent nothing, so nobody is waiting for a result.
    Trickled,
    /// It made any other progress, or was asked to yield.
    Worked,
    /// A panic ended a lane, or a handler needs memory that only the host can add. The lanes must leave, and the next
    /// step, with all lanes alive, finishes the batch.
    Broken,
}

/// When both sources have messages, the mailbox gets one step after this many for the inbox. So work that is
/// under way goes first.
const MAX_STREAK: u32 = 4;

/// Consecutive messages of one source, one for each of the first `length` lanes.
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    length: u32,
    /// The message that this lane handles.
    message: Message<'a>,
}

impl Batch<'_> {
    const NONE: Self = Self { length: 0, message: Message::NONE };
}

/// A step in progress. Every lane has its own copy, and they all hold the same values.
#[derive(Debug)]
pub struct Stepper<'a, P> {
    state: StateView<'a>,
    platform: &'a P,
    source: Source,
    /// The number of the step's first message in its source.
    first: u32,
    /// How many batches the step may run.
    allowed: u32,
    /// The messages taken, those handled with success, the postings made and the clock, so far in this step. `commit`
    /// adds these to the state.
    taken: u32,
    handled: u32,
    postings: u32,
    clock: Stamp,
    /// Whether any of the step's messages was an `ask`. Only a thread keeps track of that.
    has_ask: bool,
    /// Whether a thread has skipped writing its postings. Posting `n` would just name entry `n`.
    is_unlisted: bool,
}

impl<'a, P: Executor> Stepper<'a, P> {
    #[inline(always)]
    pub(super) fn new(state: StateView<'a>, platform: &'a P) -> Self {
        Self {
            state,
            platform,
            source: Source::NONE,
            first: 0,
            allowed: P::BATCHES,
            taken: 0,
            handled: 0,
            postings: 0,
            clock: Stamp::ZERO,
            has_ask: false,
            is_unlisted: false,
        }
    }

    #[inline(always)]
    pub(super) fn worker(&self) -> Worker<'a> {
        self.state.worker
    }

    /// Runs the step's handlers, from `batch` on. Returns `false` if a batch is left unfinished.
    #[inline(always)]
    pub(super) fn run<A: Actor>(&mut self, actors: TypedWorker<'a, A>, batch: Batch<'a>) -> bool {
        self.clock = self.state.clock;
        P::Method::run(self, actors, batch)
    }

    /// Like [`step`](Self::step), in a program that has actors in rounds.
    #[inline(always)]
    pub(super) fn step_between_rounds(
        mut self,
        run: impl FnOnce(&mut Self, Batch<'a>) -> bool,
    ) -> Step {
        let (worker, platform) = (self.state.worker, self.platform);
        if let Some(control) = worker.round_control() {
            // SAFETY: the kernel of a worker that has doors has a stream.
            let has_ask = platform.has_doors() && unsafe { self.state.read_door() }.has_begun();
            let has_news = has_ask
                || self.ready() != Source::NONE
                || worker.command().load() != self.state.command.0
                || worker.shard().has_pages();
            if !rounds::has_actors(control, has_news) {
                return Step::Idle;
            }
        }
        let step = self.step(run);
        let (memory, was_idle) =
            (worker.rounds().filter(|_| step != Step::Broken), step <= Step::Blocked);
        let worked = memory.is_some_and(|memory| {
            self.state.out_of_line(|state| rounds::after_step(state, memory, platform, was_idle))
        });
        if worked { Step::Worked } else { step }
    }

    /// One step: polls, runs batches, flushes and publishes. The closure calls [`run`](Self::run) with the worker's
    /// actor type.
    #[inline(always)]
    pub(super) fn step(&mut self, run: impl FnOnce(&mut Self, Batch<'a>) -> bool) -> Step {
        const ATTENTION: u32 = 4;
        let (worker, platform) = (self.state.worker, self.platform);
        // These loads do not wait for each other. Lanes may see different values, so all take the leader's.
        // SAFETY: the kernel of a worker that has doors has a stream.
        let door = platform.has_doors().then(|| unsafe { self.state.read_door() });
        let needs_attention = (worker.command().load() != self.state.command.0)
            | worker.shard().has_pages()
            | (self.state.is_routine == 0)
            | (self.state.unfinished != 0);
        let mut news =
            arch::shuffle(self.ready().0 | if needs_attention { ATTENTION } else { 0 }, 0);
        if door.is_some_and(|door| self.state.take_door(door)) {
            news |= Source::MAILBOX.0;
        }
        let (mut ready, mut attention) = (Source(news), Attention::None);
        if news >= ATTENTION {
            attention = self.state.out_of_line(|state| attend::attend(state, platform));
            if attention == Attention::Frozen {
                return Step::Idle;
            }
            ready = self.state.out_of_line(|state| attend::open_sources(state));
        }

        let batch = self.first_batch(ready);
        if batch.length != 0 {
            platform.announce_change();
            let began =
                if self.level() == Level::PRODUCTION { Stamp::ZERO } else { platform.wall() };
            if !platform.is_called() && platform.goes_on(0).is_some() && !run(self, batch) {
                return P::Method::after_unfinished(self);
            }
            if self.level() != Level::PRODUCTION {
                let (source, taken, postings) = (self.source, self.taken, self.postings);
                let sampled =
                    |state| observe::observe(state, platform, source, (taken, postings), began);
                self.postings += self.state.out_of_line(sampled);
            }
            self.commit();
        } else if attention == Attention::None {
            return if ready == Source::NONE { Step::Idle } else { Step::Blocked };
        } else if attention != Attention::Changed && self.state.postings == 0 {
            return if attention == Attention::Waiting || ready != Source::NONE {
                Step::Blocked
            } else {
                Step::Idle
            };
        } else {
            platform.announce_change();
        }

        let has_sent = self.state.postings != 0;
        let mut worked =
            self.publish(self.source != Source::NONE || attention == Attention::Changed);
        if attention != Attention::None {
            worked |= self.state.out_of_line(|state| attend::acknowledge(state));
        }
        let is_few = self.source == Source::MAILBOX && self.taken < P::BATCHES / 2;
        match worked {
            false => Step::Blocked,
            true if is_few && !self.has_ask && !has_sent => Step::Trickled,
            true => Step::Worked,
        }
    }

    #[inline(always)]
    fn level(&self) -> Level {
        Level(self.state.worker.map.level.0.min(P::LEVEL.0))
    }

    /// The sources whose next message has arrived in the ring. This only polls the flags, and orders nothing.
    #[inline(always)]
    fn ready(&self) -> Source {
        let (worker, status) = (self.state.worker, &self.state.status);
        let has_mail = worker.mailbox().is_filled(status.mailbox_tail as u32);
        let has_inbox = worker.shard().inbox().is_filled(status.inbox_tail as u32);
        Source(u32::from(has_mail) * Source::MAILBOX.0 + u32::from(has_inbox) * Source::INBOX.0)
    }

    /// Picks this step's source, and takes its first batch. With no batch it returns an empty one, since an `Option`
    /// would cost a GPU registers.
    #[cfg_attr(target_arch = "nvptx64", inline)]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(always))]
    fn first_batch(&mut self, ready: Source) -> Batch<'a> {
        if ready == Source::NONE {
            return Batch::NONE;
        }
        if self.level() == Level::CHECKED {
            self.allowed =
                self.allowed.min(self.state.out_of_line(|state| observe::room_to_record(state)));
        }
        let state = &self.state;
        let takes_inbox =
            ready == Source::INBOX || ready == Source::BOTH && state.streak < MAX_STREAK;
        let source = if takes_inbox { Source::INBOX } else { Source::MAILBOX };
        let queue = Queue::of(state, source);
        let batch = queue.batch(state, 0);
        if batch.length == 0 || self.allowed == 0 {
            return Batch::NONE;
        }
        (self.source, self.first) = (source, queue.tail);
        batch
    }

    /// Adds the step's counts and clock to the worker's state.
    #[inline(always)]
    fn commit(&mut self) {
        let Self { source, taken, handled, postings, clock, .. } = *self;
        self.state.update(|state| {
            let status = &mut state.status;
            status.staged += u64::from(postings);
            status.outcomes[0] += u64::from(handled);
            if source == Source::INBOX {
                status.inbox_tail += u64::from(taken);
                state.streak = (state.streak + 1).min(MAX_STREAK);
            } else {
                status.mailbox_tail += u64::from(taken);
                state.streak = 0;
            }
            (state.postings, state.source, state.unfinished) = (postings, source, 0);
            state.clock = state.clock.max(clock);
        });
    }
}
