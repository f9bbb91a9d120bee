//! Discrete events: values that actors send to each other with a delay.

use core::marker::PhantomData;

use super::{Code, Combine, Push, Round, Rounds};
use crate::Data;
use crate::raw::{Bytes, Field, Layout};

/// A letter's sequence number is its sender's count of calls times this, plus its place among that call's letters.
pub(crate) const MAX_LETTERS: u32 = 1 << 16;

/// The [`Push`](Rounds::Push) type of actors that [send](Round::send) each other letters with a value of type `T`.
///
/// A round is then a window of simulated time, from the first letter that waits to the kernel's *lookahead* later. The
/// handler is called once if the actor is awake, and then once for each of its [letters](Round::letter) in the window. They come in
/// the order of their times, then of their senders' indices, and then as they were sent.
///
/// ```
/// use warpring_core::prelude::*;
/// use warpring_core::rounds::{Letters, Round, Rounds};
///
/// /// Passes a token on round a ring, ten ticks after it came.
/// #[data]
/// pub struct Station { hops: u32 }
///
/// impl Rounds for Station {
///     type Space = ();
///     type View = ();
///     type Push = Letters<u32>;
///     type Total = ();
///     type Settings = ();
///
///     fn view(&self) {}
///
///     fn round(&mut self, round: &mut Round<'_, Self>) -> Result<(), Fault> {
///         if let Some(hops) = round.letter().or((round.index() == 0).then_some(0)) {
///             self.hops = hops;
///             round.send(10, (round.index() + 1) % round.slots(), hops + 1);
///         }
///         round.sleep();
///         Ok(())
///     }
/// }
/// actor!(Station; rounds);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Letters<T>(PhantomData<fn() -> T>);

// SAFETY: it has no bytes.
unsafe impl<T: Data> Bytes for Letters<T> {}

impl<T: Data> Data for Letters<T> {
    const LAYOUT: &'static Layout = &Layout::of_builtin::<Self>("Letters", &[] as &[Field]);
}

impl<T: Data + Copy> Combine for Letters<T> {
    const IDENTITY: Self = Self(PhantomData);
    const IS_EXACT: bool = true;

    #[inline(always)]
    fn combine(self, _: Self) -> Self {
        self
    }
}

impl<T: Data + Copy> Push for Letters<T> {
    type Letter = T;
    const HAS_LETTERS: bool = true;
    const WORDS: usize = 0;

    #[inline(always)]
    fn encode(self, _: &mut impl FnMut(Code)) {}

    #[inline(always)]
    fn decode(_: &mut impl FnMut() -> u64) -> Self {
        Self::IDENTITY
    }
}

impl<A: Rounds<Push = Letters<T>>, T: Data + Copy> Round<'_, A> {
    /// The letter that this call is for, or `None` if it is because the actor is awake. A letter does not wake its actor.
    #[inline(always)]
    pub fn letter(&self) -> Option<T> {
        self.sender().map(|_| self.inputs.letter)
    }

    /// The index of the actor that sent the letter.
    #[inline(always)]
    pub fn sender(&self) -> Option<u32> {
        self.mail.sender.checked_sub(1)
    }

    /// The least delay of a letter to another actor.
    #[inline(always)]
    pub fn lookahead(&self) -> u64 {
        self.world.memory.shape().lookahead
    }

    /// Sends a letter to the actor at `index`, which gets it `delay` ticks from [now](Self::time). An actor's letter to
    /// itself may have any delay, even 0. A letter is dropped if its slot is empty, or its receiver dies first.
    ///
    /// # Panics
    ///
    /// If the kernel has no such index, a letter to another actor has less delay than the [lookahead](Self::lookahead), the
    /// time would overflow, or this call has used up its [`LETTERS`](Rounds::LETTERS).
    #[inline(always)]
    #[track_caller]
    pub fn send(&mut self, delay: u64, index: u32, value: T) {
        assert!(index < self.slots(), "the kernel has no actor at that index");
        assert!(
            index == self.index || delay >= self.lookahead(),
            "the delay is below the lookahead"
        );
        assert!(self.mail.sends < A::LETTERS, "the handler has used up its `LETTERS`");
        let time = self.mail.time.saturating_add(delay);
        assert!(time != u64::MAX, "the letter's time is out of range");
        self.mail.send::<A>(self.world.memory, [self.index, index], time, value);
    }
}
