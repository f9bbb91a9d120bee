//! Stores to host memory that are still on their way.

use super::{Access, WordMap};
use crate::exec::Random;
use crate::memory::AddressSpace;

/// A store lands within about `2^DELAY_BITS` of the grid's instructions.
const DELAY_BITS: u32 = 18;

pub struct Store {
    pub access: Access,
    /// The epoch of its thread.
    pub epoch: u32,
    value: u64,
    due: u64,
}

pub struct Delay<'a> {
    memory: &'a AddressSpace,
    random: Random,
    /// The instructions that the grid has run.
    now: u64,
    /// For each word, oldest first.
    stores: WordMap<Vec<Store>>,
}

impl<'a> Delay<'a> {
    pub fn new(memory: &'a AddressSpace, seed: u64) -> Self {
        Self { memory, random: Random(!seed), now: 0, stores: WordMap::default() }
    }

    pub fn store(&mut self, access: Access, epoch: u32, value: u64) {
        let due = self.now + u64::from(self.random.length(DELAY_BITS));
        self.stores.entry(access.word()).or_default().push(Store { access, epoch, value, due });
    }

    pub fn is_pending(&self, word: u64) -> bool {
        self.stores.contains_key(&word)
    }

    pub fn advance(&mut self, instructions: u32) {
        self.now += u64::from(instructions);
        let now = self.now;
        self.land(|store| store.due <= now);
    }

    /// Lands the stores that `pick` picks, each after the older ones to the same bytes.
    pub fn land(&mut self, pick: impl Fn(&Store) -> bool) {
        self.stores.retain(|_, stores| {
            while let Some(last) = stores.iter().rposition(&pick) {
                land_with_predecessors(self.memory, stores, last);
            }
            !stores.is_empty()
        });
    }

    /// Lands the stores to one word, which the device is about to read.
    pub fn land_word(&mut self, word: u64) {
        self.stores.remove(&word).iter().flatten().for_each(|store| write(self.memory, store));
    }
}

fn land_with_predecessors(memory: &AddressSpace, stores: &mut Vec<Store>, last: usize) {
    let (mut bytes, mut landing) = (stores[last].access.bytes(), Vec::new());
    for index in (0..=last).rev() {
        if stores[index].access.bytes() & bytes != 0 {
            bytes |= stores[index].access.bytes();
            landing.push(stores.remove(index));
        }
    }
    landing.iter().rev().for_each(|store| write(memory, store));
}

fn write(memory: &AddressSpace, &Store { access, value, .. }: &Store) {
    if let Some(region) = memory.find(access.address, access.size as usize) {
        region.store(access.address, access.size, value);
    }
}

impl Drop for Delay<'_> {
    /// The end of a grid makes all its stores visible.
    fn drop(&mut self) {
        self.land(|_| true);
    }
}
