//! The memory of letters, and each actor's heap of them.
//!
//! All letters lie in one pool, and each belongs to one list at a time: an actor's box, a lane's stock, or the posted or
//! spare ones. Whoever has a list has its letters. A box is a list of pairing heaps, so a letter is added in one step, and the
//! first is found in logarithmic time on average.

use crate::raw::arch::LANES;
use crate::raw::rounds::{Array, Envelope, Part, Posted, RoundMemory, RoundState, Signal};
use crate::rounds::Rounds;
use crate::rounds::letters::MAX_LETTERS;
use crate::rounds::types::LetterOf;

/// How many spare letters a lane takes from the pool at once, and how many sent ones it collects before it lists them for
/// delivery. On a thread that saves atomic operations. A GPU has so many lanes that they would empty the pool.
const BATCH: u32 = if LANES == 1 { 128 } else { 1 };

#[repr(C)]
pub(crate) struct Letter<T> {
    pub envelope: Envelope,
    pub value: T,
}

/// The array that holds all of a kernel's letters, both spare and in use. A caller only passes the numbers of letters
/// that it owns.
pub(super) struct Pool<'a, A: Rounds>(pub Array<'a, Letter<LetterOf<A>>>);

impl<'a, A: Rounds> Pool<'a, A> {
    /// The memory is that of a scene of `A`s.
    #[inline(always)]
    pub fn of(memory: RoundMemory<'a>) -> Self {
        // SAFETY: the part was laid out for the letters of `A`s.
        Self(unsafe { memory.array(Part::Letters) })
    }

    #[inline(always)]
    pub fn with<T>(&self, letter: u32, work: impl FnOnce(&mut Letter<LetterOf<A>>) -> T) -> T {
        // SAFETY: the letter is the caller's, and `work` never reaches the pool.
        work(unsafe { self.0.lend_mut(letter) })
    }

    #[inline(always)]
    pub fn next(&self, letter: u32) -> u32 {
        self.with(letter, |letter| letter.envelope.next)
    }

    /// Puts a letter at the front of a list.
    #[inline(always)]
    pub fn prepend(&self, list: &mut u32, letter: u32) {
        let next = core::mem::replace(list, letter);
        self.with(letter, |letter| letter.envelope.next = next);
    }

    /// Joins two pairing heaps of letters, and returns the new root, which is the earlier of the two roots.
    #[inline(always)]
    fn link(&self, a: u32, b: u32) -> u32 {
        let key = |letter| {
            self.with(letter, |Letter { envelope: it, .. }| (it.time, it.sender, it.sequence))
        };
        let (root, child) = if key(a) < key(b) { (a, b) } else { (b, a) };
        let sibling = self.with(root, |root| core::mem::replace(&mut root.envelope.child, child));
        self.with(child, |child| child.envelope.next = sibling);
        root
    }

    /// Joins a list of heaps into one, whose root is the first letter: by pairs, and then all pairs from the last back.
    #[inline(always)]
    pub fn merge(&self, mut list: u32) -> u32 {
        if list == 0 || self.next(list) == 0 {
            return list;
        }
        let mut pairs = 0;
        while list != 0 {
            let (first, second) = (list, self.next(list));
            list = if second == 0 { 0 } else { self.next(second) };
            self.prepend(&mut pairs, if second == 0 { first } else { self.link(first, second) });
        }
        let (mut root, mut rest) = (pairs, self.next(pairs));
        while rest != 0 {
            let pair = rest;
            rest = self.next(pair);
            root = self.link(root, pair);
        }
        self.with(root, |root| root.envelope.next = 0);
        root
    }
}

/// The letters that one lane owns during a task: a list of spare ones and a list of sent ones, each with its length.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Stock {
    spare: u32,
    spare_count: u32,
    /// The letters that have been sent to other actors, and are not yet listed for delivery.
    sent: u32,
    sent_count: u32,
}

impl Stock {
    #[inline(always)]
    pub(super) fn keep<A: Rounds>(&mut self, pool: &Pool<'_, A>, letter: u32) {
        pool.prepend(&mut self.spare, letter);
        self.spare_count += 1;
    }

    /// Keeps all the letters of a list of heaps as spare ones.
    #[inline(always)]
    pub(super) fn keep_all<A: Rounds>(&mut self, pool: &Pool<'_, A>, mut list: u32) {
        while list != 0 {
            let letter = list;
            list = pool.next(letter);
            let mut children = pool.with(letter, |letter| letter.envelope.child);
            while children != 0 {
                let child = children;
                children = pool.next(child);
                pool.prepend(&mut list, child);
            }
            self.keep(pool, letter);
        }
    }

    /// Makes sure that there are spare letters for one call of a handler. Returns `false` if the pool has too few.
    #[inline(always)]
    pub(super) fn fill<A: Rounds>(&mut self, memory: RoundMemory<'_>, state: &RoundState) -> bool {
        if self.spare_count >= A::LETTERS {
            return true;
        }
        let (pool, taken) = (Pool::<A>::of(memory), memory.control.signal(Signal::Taken));
        let available = u64::from(state.spare) + u64::from(memory.shape().letters - state.used);
        if taken.load() >= available {
            return false;
        }
        let count = (A::LETTERS - self.spare_count).max(BATCH).into();
        let first = taken.fetch_add(count);
        // Letters are taken first from the top of the stack of spare ones, and then from the part of the pool that was
        // never used.
        for number in (first..available.min(first + count)).map(|number| number as u32) {
            let letter = match state.spare.checked_sub(number + 1) {
                Some(place) => memory.numbers(Part::Spare).get(place),
                None => state.used + (number - state.spare) + 1,
            };
            self.keep(&pool, letter);
        }
        self.spare_count >= A::LETTERS
    }

    /// Lists the sent letters for delivery once there are many, while they are still in the cache.
    #[inline(always)]
    pub(super) fn post_some<A: Rounds>(&mut self, memory: RoundMemory<'_>) {
        if LANES == 1 && self.sent_count >= BATCH {
            let mut sent = Self { sent: self.sent, sent_count: self.sent_count, ..Self::default() };
            (self.sent, self.sent_count) = (0, 0);
            sent.post::<A>(memory);
        }
    }

    /// Lists all of this stock's letters for the stage `DELIVER`. That includes the spare ones: they cannot go back on
    /// their stack sooner, since other tasks are still taking from it.
    #[inline(always)]
    pub(super) fn post<A: Rounds>(&mut self, memory: RoundMemory<'_>) {
        let (Self { spare, spare_count, sent, sent_count }, pool) =
            (core::mem::take(self), Pool::<A>::of(memory));
        if spare_count + sent_count == 0 {
            return;
        }
        let mut place =
            memory.control.signal(Signal::Listed).fetch_add((spare_count + sent_count).into())
                as u32;
        for (mut letter, is_sent) in [(sent, true), (spare, false)] {
            while letter != 0 {
                let Envelope { time, receiver, next, .. } =
                    pool.with(letter, |letter| letter.envelope);
                posted(memory).set(
                    place,
                    Posted { time, receiver: if is_sent { receiver } else { u32::MAX }, letter },
                );
                (letter, place) = (next, place + 1);
            }
        }
    }

    /// In the stage `DELIVER`, puts its spare letters back on their stack.
    #[inline(always)]
    pub(super) fn give_back<A: Rounds>(&mut self, memory: RoundMemory<'_>, state: &RoundState) {
        let (Self { mut spare, spare_count, .. }, pool) =
            (core::mem::take(self), Pool::<A>::of(memory));
        if spare_count != 0 {
            let first = state.spare
                + memory.control.signal(Signal::Listed).fetch_add(spare_count.into()) as u32;
            for place in first..first + spare_count {
                memory.numbers(Part::Spare).set(place, spare);
                spare = pool.next(spare);
            }
        }
    }
}

#[inline(always)]
pub(super) fn posted(memory: RoundMemory<'_>) -> Array<'_, Posted> {
    // SAFETY: the part was laid out for these.
    unsafe { memory.array(Part::Posted) }
}

/// The letter that one call of a handler is for, and what the call needs to send letters of its own.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mail {
    pub time: u64,
    /// How often the actor has been called before, and how many letters this call has sent.
    pub calls: u64,
    pub sends: u32,
    /// 1 more than the index of the sender of this call's letter, or 0 if it has none.
    pub sender: u32,
    /// The first of the letters in the actor's own `Letterbox`.
    pub own: u32,
    pub stock: Stock,
}

impl Mail {
    pub const NONE: Self = Self {
        time: 0,
        calls: 0,
        sends: 0,
        sender: 0,
        own: 0,
        stock: Stock { spare: 0, spare_count: 0, sent: 0, sent_count: 0 },
    };

    /// The call has sent fewer than `A::LETTERS`, for which `Stock::fill` has made room.
    #[inline(always)]
    pub fn send<A: Rounds>(
        &mut self,
        memory: RoundMemory<'_>,
        [sender, receiver]: [u32; 2],
        time: u64,
        value: LetterOf<A>,
    ) {
        let (pool, stock) = (Pool::<A>::of(memory), &mut self.stock);
        let letter = stock.spare;
        (stock.spare, stock.spare_count) = (pool.next(letter), stock.spare_count - 1);
        let list = if receiver == sender { &mut self.own } else { &mut stock.sent };
        let next = core::mem::replace(list, letter);
        stock.sent_count += u32::from(receiver != sender);
        let sequence = self.calls.wrapping_mul(MAX_LETTERS.into()) + u64::from(self.sends);
        self.sends += 1;
        let envelope = Envelope { time, sequence, sender, receiver, child: 0, next };
        pool.with(letter, |letter| *letter = Letter { envelope, value });
    }
}
