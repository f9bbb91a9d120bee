//! Which actors of a shard are alive: spawning, stopping, and what a failure does.
//!
//! A slot's generation is even while it has an actor, and odd while it is empty. A slot with an actor belongs to its
//! worker. An empty slot is on the shard's lock-free list, and belongs to whoever takes it off. Under one-for-all
//! supervision, the kernel's *epoch* counts the restarts of all actors, and each slot notes the epoch in which its
//! actor last started.

use super::Shard;
use super::layers::Row;
use super::place::{Place, copy_bytes, pointer};
use crate::raw::arch::{self, Lanes, acquire, fence};
use crate::raw::{Action, Bytes, Need, RawAddr, ShardHeader, Stamp};

impl<'a> Shard<'a> {
    #[inline(always)]
    pub(super) fn generation(self, row: Row) -> u32 {
        // SAFETY: a row is only made for a slot that exists, and a generation is atomic.
        let stored = unsafe { arch::load32(pointer(row.field(self.route.generations, 4))) };
        stored ^ row.flip
    }

    #[inline(always)]
    pub(super) fn set_generation(self, row: Row, generation: u32) {
        let stored = generation ^ row.flip;
        // SAFETY: a row is only made for a slot that exists, and a generation is atomic.
        unsafe { arch::store32(pointer(row.field(self.route.generations, 4)), stored) };
    }

    /// A slot's link in the list of empty slots. It holds `next - (position + 1)`, so zeroed memory lists all slots.
    ///
    /// # Safety
    ///
    /// The shard has a slot at this position.
    #[inline]
    pub(super) unsafe fn link(self, position: u32) -> *mut u32 {
        // SAFETY: the shard has a slot at this position.
        pointer(unsafe { self.row(position) }.field(self.route.links, 4))
    }

    /// Prefetches the state and generation of an actor that is about to get a message.
    #[inline(always)]
    pub fn prefetch_actor<const MAY_GROW: bool>(self, position: u32) {
        let route = self.route;
        // SAFETY: for a prefetch, any position in a fixed kernel will do.
        if let Some(row) = unsafe { self.find_row::<MAY_GROW>(position) } {
            arch::prefetch(pointer(row.field(route.states, route.state_size)), true);
            arch::prefetch(pointer(row.field(route.generations, 4)), false);
        }
    }

    #[inline]
    pub(super) fn current_epoch(self) -> u64 {
        if self.route.epochs == 0 { 0 } else { self.epoch().load() }
    }

    /// Whether one-for-all supervision has stopped every actor, for good.
    #[inline]
    pub fn have_all_stopped(self) -> bool {
        self.current_epoch() & ShardHeader::ALL_STOPPED != 0
    }

    /// The address of the state that an actor restarts from, if the kernel's supervision restarts actors.
    #[inline(always)]
    fn first_state(self, row: Row, generation: u32) -> u64 {
        let route = self.route;
        match route.seeds != 0 && (generation != 0 || route.initial == 0) {
            true => row.field(route.seeds, route.state_size),
            false => self.base + route.initial,
        }
    }

    /// The address of a slot's state. If the actor has yet to apply a one-for-all restart, this gives the state that it
    /// will restart from.
    ///
    /// # Safety
    ///
    /// Nobody writes the slot meanwhile.
    #[inline(always)]
    pub(super) unsafe fn current_state(self, row: Row) -> u64 {
        let route = self.route;
        // SAFETY: a kernel whose route has an offset for epochs has one for each slot.
        let own = || unsafe { Place::<u32>::at(row.field(route.epochs, 4)) }.get();
        match route.epochs != 0 && own() != self.current_epoch() as u32 {
            true => self.first_state(row, self.generation(row)),
            false => row.field(route.states, route.state_size),
        }
    }

    /// Clears a new actor's record of restarts, and sets its epoch.
    ///
    /// # Safety
    ///
    /// The slot is the caller's.
    #[inline(always)]
    pub(super) unsafe fn clear_supervision(self, row: Row, epoch: u64) {
        // SAFETY: nobody else is using the slot, and a field that has an offset is there.
        unsafe {
            if self.route.restarts != 0 {
                Place::at(row.field(self.route.restarts, 8)).set(0u64);
            }
            if self.route.epochs != 0 {
                Place::at(row.field(self.route.epochs, 4)).set(epoch as u32);
            }
        }
    }

    /// Makes `first` the head of the list of empty slots. It fails if the head is no longer `seen`. The head's upper
    /// half counts changes, which prevents the ABA problem.
    #[inline]
    fn relink(self, seen: u64, first: u32) -> Result<(), u64> {
        self.vacant().swap_if(seen, (seen >> 32).wrapping_add(1) << 32 | u64::from(first))
    }

    #[inline]
    fn pop_vacant(self) -> Option<u32> {
        // Pairs with the swap in `vacate`, which follows the store of the link.
        let mut seen = acquire!(self.vacant(), "take-empty-slot");
        while self.has_slot(seen as u32) {
            let position = seen as u32;
            // SAFETY: the position is in the shard.
            let link = unsafe { arch::load32(self.link(position)) };
            match self.relink(seen, link.wrapping_add(position + 1)) {
                Ok(()) => return Some(position),
                Err(now) => seen = now,
            }
        }
        None
    }

    /// Takes an empty slot of the kernel, trying this shard before the others, and writes a state into it. Returns the
    /// address that the actor will have once `admit` has brought it to life.
    #[inline]
    pub fn spawn(mut self, state: &[u8]) -> Option<RawAddr> {
        let (route, epoch) = (self.route, self.current_epoch());
        let is_possible =
            route.links != 0 && route.keys.is_keyed == 0 && epoch & ShardHeader::ALL_STOPPED == 0;
        if !is_possible || state.len() != route.state_size as usize {
            return None;
        }
        let position = (0..route.workers).find_map(|_| {
            self.pop_vacant().or_else(|| {
                self = self.sibling(self.number + 1);
                None
            })
        });
        let Some(position) = position else {
            // Ask for a layer again: the memory budget may have refused the last request, but have room by now.
            if route.layers.grows() {
                self.ask_for_slot(self.vacant().load() as u32, Need::Refusable);
            }
            return None;
        };
        // A handler cannot wait for a layer, so the kernel grows while it still has empty slots.
        if let ahead = position + route.layers.reserve + 1
            && route.layers.grows()
            && !self.has_slot(ahead)
        {
            self.ask_for_slot(ahead, Need::Refusable);
        }
        // SAFETY: a slot that is off the list is the caller's, it has each field that has an offset,
        // and the state has the right size.
        unsafe {
            let row = self.row(position);
            for field in [route.states, route.seeds].into_iter().filter(|&field| field != 0) {
                let to = pointer(row.field(field, route.state_size));
                copy_bytes(state.as_ptr(), to, route.state_size);
            }
            self.clear_supervision(row, epoch);
            let generation = self.generation(row).wrapping_add(1);
            Some(RawAddr::new(route.kernel, self.index(position), generation))
        }
    }

    /// The slot of an actor whose address `spawn` returned. It may be in any shard of this kernel.
    ///
    /// # Safety
    ///
    /// The caller spawned it, and has neither admitted it nor vacated its slot.
    #[inline]
    pub(super) unsafe fn spawned(self, actor: RawAddr) -> Slot<'a> {
        let (number, position) = self.route.locate(actor.index);
        // SAFETY: `spawn` took this slot off its shard's list, and it is the caller's until it is admitted or vacated.
        unsafe { self.sibling(number).found(position, actor.generation) }
    }

    /// The slot of an actor, if it is alive. It first applies any one-for-all restart that the actor has missed.
    ///
    /// # Safety
    ///
    /// As for `find_row`. The caller is the shard's worker, and no other lane has that position.
    #[inline(always)]
    pub(super) unsafe fn living<const MAY_GROW: bool>(
        self,
        position: u32,
        generation: u32,
    ) -> Option<Slot<'a>> {
        // SAFETY: the position is below the map's `slots`, and `MAY_GROW` is only false for a fixed kernel.
        let row = unsafe { self.find_row::<MAY_GROW>(position) }?;
        let slot = Slot { shard: self, row, position, generation };
        if self.generation(slot.row) != generation || generation & 1 != 0 {
            return None;
        }
        if generation != 0 && self.route.keys.is_keyed == 0 {
            // Pairs with the fence in `admit`. Only a guessed address needs this fence. Any other address came in a
            // message, which already orders the spawn before this point.
            fence!("find-spawned");
        }
        (self.route.epochs == 0 || slot.follow_epoch()).then_some(slot)
    }

    /// The slot at a position, without checking its generation.
    ///
    /// # Safety
    ///
    /// The shard has this slot. The caller only touches its state and generation while no other lane does.
    #[inline(always)]
    pub(super) unsafe fn found(self, position: u32, generation: u32) -> Slot<'a> {
        // SAFETY: the caller has found a slot at this position, and a shard loses slots only while its worker is frozen.
        Slot { shard: self, row: unsafe { self.row(position) }, position, generation }
    }
}

/// An actor's slot, which the holder of this value has to itself.
#[derive(Debug)]
pub(crate) struct Slot<'a> {
    pub(super) shard: Shard<'a>,
    pub(super) row: Row,
    position: u32,
    pub(super) generation: u32,
}

impl Slot<'_> {
    #[inline(always)]
    pub fn state(&self) -> *mut u8 {
        pointer(self.row.field(self.shard.route.states, self.shard.route.state_size))
    }

    /// Lends the state to a handler. Each lane of a team gets a copy, and the leader's is kept.
    ///
    /// # Safety
    ///
    /// The state is an `A`. If the lanes are many, they all make this call.
    #[inline(always)]
    pub unsafe fn with_state<A: Bytes, T>(
        &self,
        lanes: Lanes,
        handler: impl FnOnce(&mut A) -> T,
    ) -> T {
        let state = pointer::<A>(self.row.field(self.shard.route.states, size_of::<A>() as u32));
        // This is compiled only for the GPU. On the CPU, even an unused copy of the state would take stack in a debug
        // build.
        #[cfg(target_arch = "nvptx64")]
        if lanes.are_many() {
            // SAFETY: every lane takes its copy before the barrier in `meet`, and the leader writes after it.
            let mut copy = unsafe { state.read() };
            let result = handler(&mut copy);
            lanes.meet();
            if lanes.own() == 0 {
                // SAFETY: the state is an `A`. Every lane has taken its copy before they met, and
                // only the leader writes.
                unsafe { state.write(copy) };
            }
            return result;
        }
        debug_assert!(!lanes.are_many());
        // SAFETY: the slot is the holder's, and the caller says that it holds an `A`.
        handler(unsafe { &mut *state })
    }

    /// Brings a spawned actor to life, and hands its slot to the shard's worker.
    #[inline]
    pub fn admit(self) {
        fence!("admit-spawned");
        self.shard.set_generation(self.row, self.generation);
    }

    /// Empties the slot of an actor that is alive, or that was spawned but not admitted.
    #[inline]
    pub fn vacate(self) {
        let Self { shard, row, position, generation } = self;
        shard.set_generation(row, generation | 1);
        if shard.route.keys.is_keyed != 0 {
            // SAFETY: the slot is the holder's.
            return unsafe { shard.push_stopped(position) };
        }
        // A slot whose generations are used up is retired, so that no address is ever reused.
        if shard.route.links == 0 || generation | 1 == u32::MAX {
            return;
        }
        let mut seen = shard.vacant().load();
        loop {
            // SAFETY: the slot exists, and a kernel that spawns has links.
            unsafe {
                arch::store32(shard.link(position), (seen as u32).wrapping_sub(position + 1))
            };
            match shard.relink(seen, position) {
                Ok(()) => return,
                Err(now) => seen = now,
            }
        }
    }

    /// Under one-for-all supervision, restarts the actor if the kernel has restarted since its last
    /// message. Returns `false` if all actors have stopped.
    #[inline]
    fn follow_epoch(&self) -> bool {
        let (shard, epoch) = (self.shard, self.shard.current_epoch());
        if epoch & ShardHeader::ALL_STOPPED != 0 {
            return false;
        }
        // SAFETY: the slot is the holder's, and a kernel with one-for-all supervision has the array of epochs.
        let own = unsafe { Place::at(self.row.field(shard.route.epochs, 4)) };
        if epoch as u32 != own.get() {
            own.set(epoch as u32);
            self.reset();
        }
        true
    }

    /// Gives the actor its first state again. It is only called if the kernel's supervision restarts actors.
    #[inline(always)]
    fn reset(&self) {
        let first = self.shard.first_state(self.row, self.generation);
        // SAFETY: the slot is the holder's, and a kernel that restarts actors keeps their first state.
        unsafe { copy_bytes(pointer(first), self.state(), self.shard.route.state_size) };
    }

    /// Applies the kernel's supervision rules to an actor whose handler failed, and returns the action that was taken.
    #[cold]
    #[inline(never)]
    pub fn supervise(self, panicked: bool, now: Stamp) -> Action {
        let (shard, rules) = (self.shard, &self.shard.route.rules);
        let action = if panicked { rules.on_panic } else { rules.on_fault };
        // After a panic the state may be half written, so the actor never resumes.
        if action == Action::RESUME && !panicked {
            return action;
        }
        let restart = |record: u64| rules.after_restart(record, now);
        if shard.route.epochs != 0 {
            // The kernel's epoch moves on, and each actor follows when its next message comes.
            if action == Action::RESTART && shard.restarts().update(restart).is_some() {
                shard.epoch().fetch_add(1);
                return action;
            }
            shard.epoch().update(|old| Some(old | ShardHeader::ALL_STOPPED));
            return Action::STOP;
        }
        if action == Action::RESTART {
            let address = self.row.field(shard.route.restarts, 8);
            // SAFETY: the slot is the holder's, and a kernel that restarts single actors has a record of restarts for
            // each.
            let record = unsafe { Place::at(address) };
            if let Some(next) = restart(record.get()) {
                record.set(next);
                self.reset();
                return action;
            }
        }
        if action == Action::POISON && shard.route.keys.is_keyed != 0 {
            self.set_poisoned(true);
            return action;
        }
        self.vacate();
        Action::STOP
    }
}
