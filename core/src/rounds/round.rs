//! What a handler knows and can do in a round, in any space.

use core::cell::Cell;
use core::fmt;

use super::stages::{Inputs, Mail, Marks, News, World};
use super::{Combine, Push, Rounds, Space, random_number};

/// One actor's view of one round, or of one phase of it.
///
/// Nothing that it does can be seen by others before the phase is over. The actor's
/// [space](Rounds::Space) adds calls that find its neighbours.
pub struct Round<'a, A: Rounds> {
    pub(crate) world: World<'a, A>,
    pub(crate) index: u32,
    pub(crate) place: <A::Space as Space<A>>::Place<'a>,
    pub(crate) inputs: Inputs<A>,
    /// What the handler has done so far.
    pub(crate) total: A::Total,
    pub(crate) draws: Cell<u64>,
    pub(crate) marks: Marks,
    pub(crate) news: News,
    pub(crate) mail: Mail,
}

impl<'a, A: Rounds> Round<'a, A> {
    /// This actor's index in its kernel.
    #[inline(always)]
    pub fn index(&self) -> u32 {
        self.index
    }

    /// How many indices the kernel has, whether or not their actors are alive. Births can raise that.
    #[inline(always)]
    pub fn slots(&self) -> u32 {
        self.world.views.len() as u32
    }

    /// How many rounds came before this one.
    #[inline(always)]
    pub fn number(&self) -> u64 {
        self.world.number
    }

    /// The simulated time, in ticks: that of the [letter](Self::letter), or else of the round. Without letters a round
    /// is one tick, and those in which nobody would run are skipped.
    #[inline(always)]
    pub fn time(&self) -> u64 {
        if A::Push::HAS_LETTERS { self.mail.time } else { self.world.now }
    }

    /// Which of the round's [phases](Rounds::PHASES) this is, counted from 0.
    #[inline(always)]
    pub fn phase(&self) -> u32 {
        if A::PHASES == 1 { 0 } else { self.world.phase }
    }

    /// The kernel's settings. They are the same throughout a round.
    #[inline(always)]
    pub fn settings(&self) -> &'a A::Settings {
        self.world.settings
    }

    /// What the actor at `index` showed when this phase began. An empty slot shows zeros.
    ///
    /// # Panics
    ///
    /// If the kernel has no such index.
    #[inline(always)]
    #[track_caller]
    pub fn view(&self, index: u32) -> A::View {
        match self.world.views.get(index as usize) {
            Some(view) => *view,
            None => panic!("the kernel has no actor at that index"),
        }
    }

    /// Adds to this round's total.
    #[inline(always)]
    pub fn add(&mut self, value: A::Total) {
        self.total = self.total.combine(value);
    }

    /// The total of the round before, or in the first round the identity.
    #[inline(always)]
    pub fn last_total(&self) -> &'a A::Total {
        self.world.last_total
    }

    /// Gives `value` to the actor at `index` for the next phase, and wakes it. That actor gets all its
    /// pushes [combined](Self::pushed). A push to an empty slot is dropped.
    ///
    /// # Panics
    ///
    /// If the kernel has no such index.
    #[inline(always)]
    #[track_caller]
    pub fn push(&mut self, index: u32, value: A::Push) {
        assert!(index < self.slots(), "the kernel has no actor at that index");
        self.world.push(index, value, 1, &mut self.news);
    }

    /// Like [`push`](Self::push), for the phase that is `delay` phases on. With one phase in a round, that is `delay`
    /// ticks from now.
    ///
    /// # Panics
    ///
    /// If the kernel has no such index, or the delay is 0 or over the `max_delay` that it was launched with.
    #[inline(always)]
    #[track_caller]
    pub fn push_after(&mut self, delay: u32, index: u32, value: A::Push) {
        assert!(index < self.slots(), "the kernel has no actor at that index");
        self.world.push(index, value, delay, &mut self.news);
    }

    /// All that was pushed to this actor for this phase, or the identity if nothing was.
    #[inline(always)]
    pub fn pushed(&self) -> A::Push {
        self.inputs.pushed
    }

    /// Has the actor at `index` run in the next phase, even if it goes to sleep in this one.
    ///
    /// # Panics
    ///
    /// If the kernel has no such index.
    #[inline(always)]
    #[track_caller]
    pub fn wake(&mut self, index: u32) {
        self.push(index, A::Push::IDENTITY);
    }

    /// Leaves this actor out of the phases to come, until it is woken or gets a push. Others still see it.
    /// A run stops when all actors are asleep, and no letter or push waits.
    #[inline(always)]
    pub fn sleep(&mut self) {
        self.marks.set(Marks::RETIRES);
    }

    /// [Sleeps](Self::sleep), and has this actor woken for the first phase of the next round. So the later phases of a
    /// round, and their repeats, cost only those who take part.
    #[inline(always)]
    pub fn sleep_until_next_round(&mut self) {
        self.marks.set(Marks::RETIRES | Marks::RESTS);
    }

    /// Ends this actor's life with this phase. Its slot is then empty. Timers and subscriptions that its
    /// message handlers have made are not cancelled, and their messages become dead letters.
    #[inline(always)]
    pub fn die(&mut self) {
        self.marks.set(Marks::RETIRES | Marks::DIES);
    }

    /// Adds an actor with this state when the phase is over. The newborn take the lowest empty slots, in
    /// the order of their parents' indices. If there are too few, the kernel grows. A grid cannot, and its run then
    /// ends with an error.
    ///
    /// # Panics
    ///
    /// If the actor has used up its [`BIRTHS`](Rounds::BIRTHS).
    #[inline(always)]
    #[track_caller]
    pub fn give_birth(&mut self, state: A) {
        self.world.note_birth(self.index, state);
        self.news.set(News::BIRTHS);
    }

    /// A random number. It is a [hash](random_number) of the kernel's seed, this actor's index, the round, the phase and the
    /// number of earlier draws in this call. It is not for cryptography.
    #[inline(always)]
    pub fn random(&self) -> u64 {
        let draw = self.draws.replace(self.draws.get() + 1);
        let (round, phase) = if A::Push::HAS_LETTERS {
            (self.mail.calls, 0)
        } else {
            (self.number(), self.world.step)
        };
        random_number(self.world.seed, round, phase, self.index, draw)
    }

    /// A [random](Self::random) number below `bound`, or 0 if that is 0.
    #[inline(always)]
    pub fn random_below(&self, bound: u32) -> u32 {
        ((u128::from(self.random()) * u128::from(bound)) >> 64) as u32
    }

    /// A [random](Self::random) number that is at least 0 and less than 1.
    #[inline(always)]
    pub fn random_fraction(&self) -> f32 {
        (self.random() >> 40) as u32 as f32 / (1 << 24) as f32
    }
}

impl<A: Rounds> fmt::Debug for Round<'_, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Round").field("number", &self.number()).field("index", &self.index))
            .finish_non_exhaustive()
    }
}
