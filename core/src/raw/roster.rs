//! Which actors of a shard are alive: spawning, stopping, and what a failure does.
//!
//! A slot's generation is even while it has an actor, and odd while it is empty. An actor's slot is
//! its worker's. An empty one is on the shard's lock-free list, and belongs to whoever takes it off.

use super::{Hub, RawAddr, Route, Shard, Stamp, atomic};
use crate::data;

/// What happens to an actor whose handler failed.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Action(pub u32);

impl Action {
    pub const RESUME: Self = Self(0);
    pub const RESTART: Self = Self(1);
    pub const STOP: Self = Self(2);
}

/// A kernel's supervision.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub on_fault: Action,
    pub on_panic: Action,
    /// 1 if an action falls on every actor of the kernel.
    pub for_all: u32,
    /// How many restarts a window may have. A further one is a stop.
    pub max_restarts: u32,
    pub window_micros: u64,
}

impl Rules {
    /// A record of restarts is a `Stamp`: when its window began, and how many there were since.
    pub const MAX_RESTARTS: u32 = 4095;
    pub const UNLIMITED: u32 = u32::MAX;

    pub fn restarts(&self) -> bool {
        self.on_fault == Action::RESTART || self.on_panic == Action::RESTART
    }

    /// The record after one more restart, unless that is over the limit.
    #[inline]
    fn after_restart(&self, record: u64, now: Stamp) -> Option<u64> {
        let (start, count) = (Stamp(record).micros(), record as u32 & Self::MAX_RESTARTS);
        if self.max_restarts == Self::UNLIMITED {
            Some(record)
        } else if count == 0 || now.micros().saturating_sub(start) >= self.window_micros {
            (self.max_restarts != 0).then(|| Stamp::from_micros(now.micros()).after(1).0)
        } else {
            (count < self.max_restarts).then(|| record + 1)
        }
    }
}

impl Route {
    /// Takes an empty slot, trying worker `first` before the others, and writes a state into it.
    /// `Shard::admit` or `Shard::vacate` follows.
    ///
    /// # Safety
    ///
    /// As for `shard`, and `state` is readable for `size` bytes.
    #[inline]
    pub(super) unsafe fn spawn(
        &self,
        first: u32,
        state: *const u8,
        size: usize,
    ) -> Option<RawAddr> {
        if self.links == 0 || size != self.state_size as usize {
            return None;
        }
        let mut number = self.locate(first).0;
        for _ in 0..self.workers {
            // SAFETY: `number` is a worker's, and a slot off its list is the caller's to write.
            unsafe {
                let shard = self.shard(number);
                let epoch = shard.epoch();
                if epoch & Hub::ALL_STOPPED != 0 {
                    return None;
                }
                if let Some(position) = shard.pop_vacant() {
                    return Some(shard.prepare(position, state, size, epoch));
                }
            }
            number = if number + 1 == self.workers { 0 } else { number + 1 };
        }
        None
    }
}

/// Every `unsafe fn` here needs `position` to be in the shard, and its slot to be the caller's.
impl Shard<'_> {
    #[inline]
    pub(super) fn generation(self, position: u32) -> *mut u32 {
        self.at(self.route.generations, position, 4)
    }

    #[inline]
    pub(super) fn state(self, position: u32) -> *mut u8 {
        self.at(self.route.states, position, self.route.state_size)
    }

    /// Holds how far the next empty slot is beyond the following one, so that zeros are a list.
    #[inline]
    fn link(self, position: u32) -> *mut u32 {
        self.at(self.route.links, position, 4)
    }

    #[inline]
    fn epoch(self) -> u64 {
        if self.route.epochs == 0 {
            return 0;
        }
        // SAFETY: the hub is valid.
        unsafe { atomic::load(&raw mut (*self.first_hub()).epoch) }
    }

    /// The count in the upper half of `vacant` makes a swap fail if the list changed meanwhile.
    #[inline]
    fn relink(self, seen: u64, first: u32) -> Result<(), u64> {
        let new = (seen >> 32).wrapping_add(1) << 32 | u64::from(first);
        // SAFETY: the hub is valid.
        let old = unsafe { atomic::swap_if(&raw mut (*self.hub()).vacant, seen, new) };
        if old == seen { Ok(()) } else { Err(old) }
    }

    #[inline]
    fn pop_vacant(self) -> Option<u32> {
        // SAFETY: the hub is valid.
        let mut seen = unsafe { atomic::load(&raw mut (*self.hub()).vacant) };
        let slots = self.route.share(self.route.slots, self.number);
        while (seen as u32) < slots {
            let position = seen as u32;
            // SAFETY: the position is in the shard.
            let link = unsafe { atomic::load32(self.link(position)) };
            match self.relink(seen, link.wrapping_add(position + 1)) {
                Ok(()) => return Some(position),
                Err(now) => seen = now,
            }
        }
        None
    }

    #[inline]
    unsafe fn prepare(self, position: u32, state: *const u8, size: usize, epoch: u64) -> RawAddr {
        let route = self.route;
        // SAFETY: the slot is the caller's, and each array that is there has an element for it.
        unsafe {
            self.state(position).copy_from_nonoverlapping(state, size);
            if route.seeds != 0 {
                let seed = self.at::<u8>(route.seeds, position, route.state_size);
                seed.copy_from_nonoverlapping(state, size);
            }
            if route.restarts != 0 {
                self.at::<u64>(route.restarts, position, 8).write(0);
            }
            if route.epochs != 0 {
                self.at::<u32>(route.epochs, position, 4).write(epoch as u32);
            }
            let generation = atomic::load32(self.generation(position)).wrapping_add(1);
            RawAddr::new(route.kernel, self.index(position), generation)
        }
    }

    /// Brings a spawned actor to life, and hands its slot to the shard's worker.
    #[inline]
    pub(super) unsafe fn admit(self, position: u32, generation: u32) {
        // SAFETY: the position is in the shard. Pairs with the load in `is_alive`.
        unsafe { atomic::store32(self.generation(position), generation) };
    }

    /// Empties the slot of an actor that is alive, or was about to be.
    #[inline]
    pub(super) unsafe fn vacate(self, position: u32, generation: u32) {
        // SAFETY: the position is in the shard, and the hub is valid.
        unsafe {
            atomic::store32(self.generation(position), generation | 1);
            // A slot whose generations are used up is retired, so that no address is ever reused.
            if self.route.links == 0 || generation | 1 == u32::MAX {
                return;
            }
            let mut seen = atomic::load(&raw mut (*self.hub()).vacant);
            loop {
                atomic::store32(self.link(position), (seen as u32).wrapping_sub(position + 1));
                match self.relink(seen, position) {
                    Ok(()) => return,
                    Err(now) => seen = now,
                }
            }
        }
    }

    /// Whether this generation has the slot. If so, a restart of all actors has reached it now.
    ///
    /// The slot need only be the caller's if it has an actor.
    #[inline]
    pub(super) unsafe fn is_alive<A>(self, position: u32, generation: u32) -> bool {
        // SAFETY: the position is in the shard, and the rest is reached only for a living actor.
        unsafe {
            if atomic::load32(self.generation(position)) != generation || generation & 1 != 0 {
                return false;
            }
            if self.route.epochs != 0 {
                let epoch = self.epoch();
                if epoch & Hub::ALL_STOPPED != 0 {
                    return false;
                }
                let own = self.at::<u32>(self.route.epochs, position, 4);
                if own.read() != epoch as u32 {
                    own.write(epoch as u32);
                    self.reset::<A>(position, generation);
                }
            }
        }
        true
    }

    /// The shard's actors are `A`s.
    #[inline]
    unsafe fn reset<A>(self, position: u32, generation: u32) {
        let route = self.route;
        let seed = match generation != 0 && route.seeds != 0 {
            true => self.at::<A>(route.seeds, position, route.state_size),
            false => self.at::<A>(route.initial, 0, 0),
        };
        // SAFETY: the slot is the caller's, and both places are aligned for a state.
        unsafe { self.state(position).cast::<A>().copy_from_nonoverlapping(seed, 1) };
    }

    /// Applies the kernel's rules to an `A` whose handler failed, and returns what they came to.
    #[inline]
    pub(super) unsafe fn supervise<A>(
        self,
        position: u32,
        generation: u32,
        panicked: bool,
        now: Stamp,
    ) -> Action {
        let rules = &self.route.rules;
        let action = if panicked { rules.on_panic } else { rules.on_fault };
        // After a panic the state may be half written, so the actor never resumes.
        if action == Action::RESUME && !panicked {
            return action;
        }
        if self.route.epochs != 0 {
            return self.supervise_all(action, now);
        }
        // SAFETY: the slot is the caller's, and rules that restart have the array of records.
        unsafe {
            let record = self.at::<u64>(self.route.restarts, position, 8);
            if action == Action::RESTART
                && let Some(next) = rules.after_restart(record.read(), now)
            {
                record.write(next);
                self.reset::<A>(position, generation);
                return action;
            }
            self.vacate(position, generation);
        }
        Action::STOP
    }

    /// Moves the kernel's epoch on. Each actor follows when its next message comes.
    #[inline]
    fn supervise_all(self, action: Action, now: Stamp) -> Action {
        let hub = self.first_hub();
        let rules = &self.route.rules;
        // SAFETY: the hub is valid.
        unsafe {
            let (restarts, epoch) = (&raw mut (*hub).restarts, &raw mut (*hub).epoch);
            if action == Action::RESTART
                && atomic::update(restarts, |old| rules.after_restart(old, now)).is_some()
            {
                atomic::add(epoch, 1);
                return action;
            }
            atomic::update(epoch, |old| Some(old | Hub::ALL_STOPPED));
        }
        Action::STOP
    }
}
