//! What a handler knows and can do, beside its state and its message.

use core::fmt;
use core::marker::PhantomData;
use core::ptr::NonNull;
use core::time::Duration;

use crate::raw::arch::LANES;
use crate::raw::{
    Described, Draft, Kind, Label, Limit, Operation, Outlet, RawAddr, Sending, Stamp,
    canonical_bytes, zeroed,
};
use crate::team::HeldBuffers;
use crate::{
    Accepts, Actor, Addr, Buffer, BufferError, Data, HlcTimestamp, Number, Refusal, Refused, Team,
    Timer, Topic,
};

/// A handler's view of the runtime, for one message.
///
/// Whatever a handler sends, spawns, emits, publishes or sets takes effect when it returns `Ok`,
/// and is discarded if it faults or panics. Each such call uses one of its
/// [`SENDS`](crate::Handler::SENDS), and never blocks.
///
/// Queues grow as needed, so at the default settings no send is refused for want of room. When the runtime's memory
/// budget is spent, the next handler waits before it starts. A kernel that was launched with an explicit `mailbox(n)` is *bounded* instead, and
/// refuses what does not fit. `?` turns a refusal into a fault.
///
/// ```
/// use warpring_core::prelude::*;
///
/// #[data]
/// pub struct Account { cents: u64 }
///
/// #[data]
/// pub struct Transfer { cents: u64, to: Addr<Account> }
///
/// impl Handler<Transfer> for Account {
///     type Reply = ();
///
///     fn handle(&mut self, transfer: Transfer, context: &mut Context<'_>) -> Result<(), Fault> {
///         let left = self.cents.checked_sub(transfer.cents).ok_or(Fault::new(1))?;
///         context.send(transfer.to, transfer.cents)?;
///         self.cents = left;
///         Ok(())
///     }
/// }
///
/// impl Handler<u64> for Account {
///     type Reply = ();
///
///     fn handle(&mut self, cents: u64, _: &mut Context<'_>) -> Result<(), Fault> {
///         self.cents += cents;
///         Ok(())
///     }
/// }
///
/// actor!(Account: Transfer, u64);
///
/// let mut account = Account { cents: 50 };
/// account.handle(Transfer { cents: 20, to: Addr::default() }, &mut Context::detached())?;
/// assert_eq!(account.cents, 30);
/// # Ok::<(), Fault>(())
/// ```
pub struct Context<'a> {
    pub(crate) address: RawAddr,
    pub(crate) worker: u32,
    pub(crate) now: Stamp,
    pub(crate) sent: Stamp,
    /// The fingerprint of the actor's event type, or 0 for any.
    pub(crate) event: u64,
    /// The fingerprint of the settings that the outlet leads to.
    pub(crate) settings: u64,
    pub(crate) held_buffers: HeldBuffers,
    pub(crate) outlet: Outlet<'a>,
}

/// Room for one message to an actor, from [`Context::reserve`]. Unused, it is given back.
#[must_use]
pub struct Permit<'a, A> {
    draft: Draft<'a>,
    actor: PhantomData<fn(A)>,
}

// These leave out the pointers, which differ between the lanes of a team.

impl fmt::Debug for Context<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("index", &self.index()).finish_non_exhaustive()
    }
}

impl<A> fmt::Debug for Permit<'_, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit").finish_non_exhaustive()
    }
}

impl<A> Permit<'_, A> {
    /// Sends the message, in the order of the reservation.
    #[inline(always)]
    pub fn send<M: Data>(self, message: M)
    where
        A: Accepts<M>,
    {
        self.draft.label(Label::of::<M>(A::TAG.into()));
        self.draft.fill(message);
    }
}

/// Goes on with what a call gave, or returns `message` with the refusal.
macro_rules! or_hand_back {
    ($message:ident, $result:expr) => {
        match $result {
            Ok(value) => value,
            Err(limit) => return Err(Refused::new($message, limit)),
        }
    };
}

/// Rounds up, so that a timer is never early.
#[inline]
fn micros(duration: Duration) -> u64 {
    let fraction = duration.subsec_nanos().div_ceil(1000);
    duration.as_secs().saturating_mul(1_000_000).saturating_add(fraction.into())
}

impl<'a> Context<'a> {
    /// A context with no runtime behind it, to call a handler in a unit test. Every send succeeds and
    /// goes nowhere, spawns and timers get all-zero names, and there are no buffers.
    pub fn detached() -> Self {
        Self {
            address: RawAddr::default(),
            worker: 0,
            now: Stamp::ZERO.after(1),
            sent: Stamp::ZERO,
            event: 0,
            settings: 0,
            held_buffers: HeldBuffers::NONE,
            outlet: Outlet::Detached { settings: None },
        }
    }

    /// Like [`detached`](Self::detached), for a handler that reads its [settings](Self::settings).
    pub fn detached_with<S: Data>(settings: &'a S) -> Self {
        let outlet = Outlet::Detached { settings: Some(NonNull::from(settings).cast()) };
        Self { settings: S::LAYOUT.fingerprint, outlet, ..Self::detached() }
    }

    /// The kernel's settings. They start as zeros, unless the launch gives others.
    ///
    /// The host replaces them only while no handler runs. So a handler sees the old value or the new, whole, and so
    /// it is with the buffers that they name.
    ///
    /// ```
    /// use warpring_core::prelude::*;
    ///
    /// #[data]
    /// pub struct Account { cents: u64 }
    ///
    /// #[data]
    /// pub struct Fees { per_deposit: u64 }
    ///
    /// impl Handler<u64> for Account {
    ///     type Reply = u64;
    ///
    ///     fn handle(&mut self, cents: u64, context: &mut Context<'_>) -> Result<u64, Fault> {
    ///         let fees: &Fees = context.settings();
    ///         self.cents += cents.saturating_sub(fees.per_deposit);
    ///         Ok(self.cents)
    ///     }
    /// }
    ///
    /// actor!(Account: u64; settings Fees);
    ///
    /// let mut context = Context::detached_with(&Fees { per_deposit: 3 });
    /// assert_eq!(Account { cents: 0 }.handle(10, &mut context), Ok(7));
    /// ```
    ///
    /// # Panics
    ///
    /// Unless `S` is the type after `settings` in this actor's [`actor!`](crate::actor!).
    #[inline(always)]
    #[track_caller]
    pub fn settings<S: Data>(&self) -> &'a S {
        match self.outlet.settings().filter(|_| self.settings == S::LAYOUT.fingerprint) {
            // SAFETY: the fingerprint says that they are an `S`. The host writes them only between steps, which `'a`
            // ends before, and `detached_with` has borrowed them for `'a`.
            Some(settings) => unsafe { settings.cast().as_ref() },
            None => panic!("`actor!` does not say that its settings have this type"),
        }
    }

    /// This actor's index in its kernel.
    #[inline]
    pub fn index(&self) -> u32 {
        self.address.index
    }

    /// This actor's address. `A` is `Self`: as any other type, it is nobody's.
    #[inline]
    pub fn address<A: Actor>(&self) -> Addr<A> {
        Addr::from_raw(self.address)
    }

    /// This handler's timestamp: later than [`sent`](Self::sent), and than that of every message
    /// that this actor handled before.
    #[inline]
    pub fn now(&self) -> HlcTimestamp {
        self.now.unpack(u64::from(self.address.kernel) << 32 | u64::from(self.worker))
    }

    /// The message's timestamp. Its `node_id` is 0, since a message does not carry its sender. Those
    /// of the host's first messages after a burst may be a few milliseconds early.
    #[inline]
    pub fn sent(&self) -> HlcTimestamp {
        self.sent.unpack(0)
    }

    /// Logs a line, on the GPU too: `context.log("{} is over the limit", &[amount.into()])`.
    ///
    /// The host puts the numbers in for each `{}`. A line keeps 184 bytes of text and 4 numbers. It
    /// is no send, and stays even if the handler then fails. When a worker has 64 lines that the host
    /// has not read, further ones are dropped and counted.
    #[inline]
    pub fn log(&mut self, text: &str, numbers: &[Number]) {
        if let Outlet::Live(writer) = &mut self.outlet {
            writer.log(self.address.index, text, numbers);
        }
    }

    /// The lanes that work on this message, for buffers, parallel loops and reductions.
    #[inline(always)]
    pub fn team(&mut self) -> Team<'_> {
        Team::new(self.address, &self.outlet, self.held_buffers)
    }

    /// A shared buffer, or one that this actor owns, for the rest of the handler. Unlike
    /// [`Team::read`] it does not borrow the context, so the handler can send as it reads.
    ///
    /// # Errors
    ///
    /// See [`BufferError`]. A handler can read four of its own buffers in this way, and cannot write
    /// those afterwards.
    #[inline(always)]
    pub fn read<T: Data>(&mut self, buffer: Buffer<T>) -> Result<&'a [T], BufferError> {
        let (elements, held) = self.team().hold(buffer)?;
        self.held_buffers = held;
        // SAFETY: the host changes and frees buffers only between steps, which `'a` ends before. No
        // team is writing it, since one would borrow this context, and no later one can.
        Ok(unsafe { &*elements })
    }

    #[inline(always)]
    fn hold<A: Actor>(
        &mut self,
        to: Addr<A>,
        how: Sending,
        label: Label,
    ) -> Result<Draft<'a>, Limit> {
        let op = Operation::Send { to: to.raw(), actor: Described::<A>::FINGERPRINT, how };
        Ok(self.outlet.perform(op, label)?.0)
    }

    #[inline]
    fn report<M: Data>(&mut self, kind: Kind, topic: u64) -> Result<Draft<'a>, Limit> {
        Ok(self.outlet.perform(Operation::Report { kind, topic }, Label::of::<M>(0))?.0)
    }

    /// Sends a message to an actor of any kernel, with no trip through the host.
    ///
    /// # Errors
    ///
    /// If the actor's mailbox is full and bounded, unless this kernel
    /// was launched to feed that one. A stale or forged address is no error: the message becomes a dead
    /// letter.
    #[inline(always)]
    pub fn send<A: Accepts<M>, M: Data>(
        &mut self,
        to: Addr<A>,
        message: M,
    ) -> Result<(), Refused<M>> {
        // A thread seldom inlines a handler, and one that has only the usual send in it needs few registers.
        if LANES == 1
            && let Outlet::Live(writer) = &mut self.outlet
            && let label = Label::of::<M>(A::TAG.into())
            && let Some(draft) = writer.send_usual(to.raw(), Described::<A>::FINGERPRINT, label)
        {
            draft.fill(message);
            return Ok(());
        }
        self.send_any(to, message)
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
    fn send_any<A: Accepts<M>, M: Data>(
        &mut self,
        to: Addr<A>,
        message: M,
    ) -> Result<(), Refused<M>> {
        or_hand_back!(message, self.hold(to, Sending::Plain, Label::of::<M>(A::TAG.into())))
            .fill(message);
        Ok(())
    }

    /// Holds room for one message, so that a handler can make sure of it before it changes its state.
    ///
    /// # Errors
    ///
    /// As for [`send`](Self::send).
    #[inline]
    pub fn reserve<A: Actor>(&mut self, to: Addr<A>) -> Result<Permit<'a, A>, Refusal> {
        let draft = self.hold(to, Sending::Reserved, Label::UNUSED).map_err(Limit::refusal)?;
        Ok(Permit { draft, actor: PhantomData })
    }

    /// Like [`send`](Self::send), and leaves the reply to that actor: the `ask` that this handler
    /// is serving gets its reply, or its failure.
    ///
    /// Return the value that this gives, `Ok(context.forward(to, message)?)`. It is a stand-in that
    /// reaches nobody, and lets the compiler check that the two replies have one type.
    ///
    /// # Errors
    ///
    /// As for [`send`](Self::send).
    #[inline]
    pub fn forward<A: Accepts<M>, M: Data>(
        &mut self,
        to: Addr<A>,
        message: M,
    ) -> Result<A::Reply, Refused<M>> {
        or_hand_back!(message, self.hold(to, Sending::Forwarded, Label::of::<M>(A::TAG.into())))
            .fill(message);
        Ok(zeroed())
    }

    /// Starts an actor with this state, in the kernel of `beside`.
    ///
    /// # Errors
    ///
    /// If that kernel has no empty slot, was not launched with room to spawn, or has ended.
    #[inline]
    pub fn spawn<A: Actor>(
        &mut self,
        beside: Addr<A>,
        mut state: A,
    ) -> Result<Addr<A>, Refused<A>> {
        let (kernel, actor) = (beside.raw().kernel, Described::<A>::FINGERPRINT);
        let done = self.outlet.perform(
            Operation::Spawn { kernel, actor, state: canonical_bytes(&mut state) },
            Label::of::<A>(0),
        );
        Ok(Addr::from_raw(zerocopy::transmute!(or_hand_back!(state, done).1)))
    }

    /// Has this actor run in the next [round](crate::rounds), if it is asleep. A message alone does not wake it,
    /// so that a question changes no result. This is no send, and stays even if the handler then fails.
    #[inline]
    pub fn wake(&mut self) {
        if let Outlet::Live(writer) = &self.outlet
            && let Some(rounds) = writer.worker.rounds()
        {
            rounds.wake(self.address.index);
        }
    }

    /// Stops this actor when the handler returns `Ok`. Its queued messages become dead letters.
    #[inline]
    pub fn stop_self(&mut self) {
        self.outlet.stop();
    }

    /// Stops an actor, after the messages that this one has sent to it.
    ///
    /// # Errors
    ///
    /// As for [`send`](Self::send).
    #[inline]
    pub fn stop<A: Actor>(&mut self, actor: Addr<A>) -> Result<(), Refusal> {
        self.hold(actor, Sending::Plain, Label::STOP).map_err(Limit::refusal)?;
        Ok(())
    }

    /// Adds an event to the kernel's stream on the host.
    ///
    /// # Errors
    ///
    /// If this worker has as many unread events as its mailbox holds messages, and its kernel is bounded.
    ///
    /// # Panics
    ///
    /// Unless `E` is the type after `emits` in this actor's [`actor!`](crate::actor!).
    #[inline]
    #[track_caller]
    pub fn emit<E: Data>(&mut self, event: E) -> Result<(), Refused<E>> {
        assert!(
            [0, E::LAYOUT.fingerprint].contains(&self.event),
            "`actor!` does not say that it emits this"
        );
        or_hand_back!(event, self.report::<E>(Kind::EVENT, 0)).fill(event);
        Ok(())
    }

    /// Sends a message to every actor and host stream that subscribes to `topic`. The host hands
    /// it out, so it may be overtaken by a later [`send`](Self::send).
    ///
    /// # Errors
    ///
    /// If this worker has as many publications waiting for room in a subscriber's mailbox as its
    /// own mailbox holds messages, and its kernel is bounded.
    #[inline]
    pub fn publish<M: Data>(&mut self, topic: Topic<M>, message: M) -> Result<(), Refused<M>> {
        let draft = self.report::<M>(Kind::PUBLISH, topic.raw());
        or_hand_back!(message, draft).fill(message);
        Ok(())
    }

    /// Sends a message once `delay` has passed.
    ///
    /// # Errors
    ///
    /// If this worker has a timer for each actor and as many more as its mailbox holds messages, and its
    /// kernel is bounded.
    #[inline]
    pub fn send_after<A: Accepts<M>, M: Data>(
        &mut self,
        delay: Duration,
        to: Addr<A>,
        message: M,
    ) -> Result<Timer, Refused<M>> {
        self.set_timer([micros(delay), 0], to, message)
    }

    /// Sends a message each `period`, until the timer is cancelled or the actor stops. A tick that
    /// comes while the last one still waits for room is left out.
    ///
    /// # Errors
    ///
    /// As for [`send_after`](Self::send_after).
    #[inline]
    pub fn send_every<A: Accepts<M>, M: Data>(
        &mut self,
        period: Duration,
        to: Addr<A>,
        message: M,
    ) -> Result<Timer, Refused<M>> {
        self.set_timer([micros(period).max(1); 2], to, message)
    }

    #[inline]
    fn set_timer<A: Accepts<M>, M: Data>(
        &mut self,
        times: [u64; 2],
        to: Addr<A>,
        message: M,
    ) -> Result<Timer, Refused<M>> {
        let op = Operation::Timer { to: to.raw(), actor: Described::<A>::FINGERPRINT, times };
        let (draft, name) =
            or_hand_back!(message, self.outlet.perform(op, Label::of::<M>(A::TAG.into())));
        draft.fill(message);
        Ok(zerocopy::transmute!(name))
    }

    /// Cancels a timer. A message that it has already sent still arrives.
    ///
    /// # Errors
    ///
    /// If the handler has used up its sends.
    #[inline]
    pub fn cancel(&mut self, timer: Timer) -> Result<(), Refusal> {
        self.report::<Timer>(Kind::CANCEL, 0).map_err(Limit::refusal)?.fill(timer);
        Ok(())
    }
}
