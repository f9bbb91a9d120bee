//! The two lock-free stacks: a shard's empty slots, and the pool of pages.

use std::vec::Vec;

use zerocopy::{FromZeros, IntoBytes};

use super::super::place::pointer;
use super::check;
use super::rig::{Node, Rig, SHAPE};
use crate::raw::{RawAddr, Shape, arch};

/// Writes to memory that the caller believes its own. If it is not, `loom` finds a race.
fn claim(address: u64) {
    // SAFETY: each caller passes a page or a state, and `loom` runs one thread at a time.
    unsafe { arch::write(pointer(address), 0u64) };
}

#[test]
fn a_page_has_one_owner_at_a_time() {
    check(3, &["take-page", "compare-and-swap"], || {
        let rig = Rig::running(Shape { workers: 1, ..SHAPE });
        let take = |rig: &Rig| rig.pages().take().inspect(|page| claim(page + 64)).unwrap();
        // SAFETY: each page is given back once, by its owner.
        let give = |rig: &Rig, page| unsafe { rig.pages().give(page) };
        [take(&rig), take(&rig)].into_iter().for_each(|page| give(&rig, page));
        // This puts the same page back on top with another below it, while the other thread takes.
        let other = rig.spawn(take);
        let [first, second] = [take(&rig), take(&rig)];
        give(&rig, first);
        let mut owned = Vec::from([second, other.join().unwrap()]);
        owned.extend(core::iter::from_fn(|| rig.pages().take()));
        owned.sort();
        assert!(owned.len() == 4 && owned.is_sorted_by(|a, b| a < b), "{owned:?}");
        assert_eq!(rig.pages().used(), 4);
    });
}

/// A kernel of one worker, all of whose slots are empty.
fn empty(slots: u32) -> std::sync::Arc<Rig> {
    let rig = Rig::running(Shape { workers: 1, slots, spawns: true, ..SHAPE });
    rig.with(0, |worker| worker.shard().vacant().store(slots.into()));
    (0..slots).for_each(|index| assert!(stop(&rig, RawAddr::new(1, index, 0))));
    rig
}

fn spawn(rig: &Rig) -> Option<RawAddr> {
    rig.with(0, |worker| {
        let actor = worker.shard().spawn(Node::new_zeroed().as_bytes())?;
        // SAFETY: it was just spawned.
        let slot = unsafe { worker.shard().spawned(actor) };
        claim(slot.state().addr() as u64);
        slot.admit();
        Some(actor)
    })
}

fn stop(rig: &Rig, actor: RawAddr) -> bool {
    rig.with(0, |worker| {
        // SAFETY: only one of a model's threads stops actors.
        let slot = unsafe { worker.living(actor.index, actor.generation) };
        slot.inspect(|slot| claim(slot.state().addr() as u64)).map(|slot| slot.vacate()).is_some()
    })
}

#[test]
fn an_empty_slot_goes_to_one_spawner() {
    check(3, &["take-empty-slot", "compare-and-swap"], || {
        let rig = empty(3);
        let spawner = rig.spawn(spawn);
        let [first, second] = [spawn(&rig), spawn(&rig)].map(Option::unwrap);
        assert!(stop(&rig, first));
        let mut alive = Vec::from([second, spawner.join().unwrap().unwrap()]);
        alive.extend(core::iter::from_fn(|| spawn(&rig)));
        assert!(!alive.contains(&first));
        alive.sort_by_key(|actor| actor.index);
        assert!(alive.iter().map(|actor| actor.index).eq(0..3), "{alive:?}");
    });
}

#[test]
fn a_guessed_address_finds_a_whole_actor_or_none() {
    check(3, &["admit-spawned", "find-spawned"], || {
        let (rig, guess) = (empty(1), RawAddr::new(1, 0, 2));
        let worker = rig.spawn(move |rig| stop(rig, guess));
        assert_eq!(spawn(&rig), Some(guess));
        assert!(worker.join().unwrap() != stop(&rig, guess));
    });
}
