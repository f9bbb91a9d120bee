//! Works out a partition's actors from the history of its changes, and converts those of old types.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};
use foldhash::{HashMap, HashSet};
use warpring_runtime::Migrations;

use super::batch::{Changes, RECORD_BYTES, partition_of};
use super::check::guarded;
use super::kernels::{Declared, Kernels};
use super::parked::Parked;

/// Some states before and after a migration. With it, the old program can take back each that has not changed since.
#[derive(BorshSerialize, BorshDeserialize, Clone, Debug)]
pub struct Conversion {
    old: Changes,
    /// The fingerprint of the new type, and a value of it for each key of `old`.
    state: u64,
    states: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct Restored {
    /// The actors of each kernel.
    pub living: Vec<Changes>,
    pub parked: Parked,
    pub conversions: Vec<Conversion>,
}

/// One actor of a [`Changes`].
#[derive(Clone, Copy)]
pub(crate) struct Stored<'a> {
    key: &'a [u8],
    state: &'a [u8],
    is_poisoned: bool,
}

impl Changes {
    /// Its actors. Their type need not be known.
    fn actors(&self, key_size: usize) -> impl Iterator<Item = Stored<'_>> {
        let size = self.states.len().checked_div(self.keys.len() / key_size).unwrap_or(0);
        let poisoned = HashSet::from_iter(self.poisoned.chunks_exact(key_size));
        self.keys.chunks_exact(key_size).enumerate().map(move |(at, key)| Stored {
            key,
            state: &self.states[at * size..][..size],
            is_poisoned: poisoned.contains(key),
        })
    }

    fn push(&mut self, Stored { key, state, is_poisoned }: Stored<'_>) {
        self.keys.extend_from_slice(key);
        self.states.extend_from_slice(state);
        self.poisoned.extend(if is_poisoned { key } else { &[] });
    }

    /// No actors yet, of this kernel and type.
    fn of(kernel: &Declared, state: u64) -> Self {
        Self { state, ..kernel.no_changes() }
    }
}

impl Kernels {
    /// For a [carrier](crate::protocol): gives back its old state to each actor of a history that has not changed
    /// since its conversion, where that old type is this program's. Returns whether there was any.
    pub fn undo(&self, conversions: &[Conversion], history: &mut Vec<Changes>) -> bool {
        let length = history.len();
        for kernel in &self.list {
            let (size, mut originals) = (kernel.key.size, HashMap::default());
            for Conversion { old, state, states } in conversions {
                if (old.kernel, old.state) == (kernel.number, kernel.actor.state.fingerprint) {
                    let new_size = states.len().checked_div(old.keys.len() / size).unwrap_or(0);
                    originals.extend(old.actors(size).enumerate().map(|(at, actor)| {
                        ((*state, actor.key, &states[at * new_size..][..new_size]), actor.state)
                    }));
                }
            }
            if originals.is_empty() {
                continue;
            }
            let mut undone = kernel.no_changes();
            for (kind, actor) in latest(kernel, history).into_values() {
                if let Some(&state) = originals.get(&(kind, actor.key, actor.state)) {
                    undone.push(Stored { state, ..actor });
                }
            }
            history.extend(Some(undone).filter(|undone| !undone.keys.is_empty()));
        }
        history.len() != length
    }
}

/// Each actor of one kernel that is left after a history, with the fingerprint of its type.
pub(crate) fn latest<'a>(
    kernel: &Declared,
    history: &'a [Changes],
) -> HashMap<&'a [u8], (u64, Stored<'a>)> {
    let mut latest = HashMap::default();
    for changes in history.iter().filter(|changes| changes.kernel == kernel.number) {
        latest.extend(changes.actors(kernel.key.size).map(|it| (it.key, (changes.state, it))));
        changes.stopped.chunks_exact(kernel.key.size).for_each(|key| _ = latest.remove(key));
    }
    latest
}

pub(crate) fn restore(
    kernels: &Kernels,
    mut history: Vec<Changes>,
    (partition, partitions): (u32, u32),
    migrations: &Migrations,
) -> Result<Restored, String> {
    let mut restored = Restored::default();
    restored.parked.foreign =
        history.extract_if(.., |changes| kernels.position(changes.kernel).is_err()).collect();
    for changes in &mut history {
        let kernel = &kernels.list[kernels.position(changes.kernel)?];
        let count = kernel.check_keys(&mut changes.keys)?;
        let mut keys = changes.keys.chunks_exact(kernel.key.size);
        if keys.any(|key| partition_of(key, partitions) != partition) {
            return Err(format!("a key of kernel {:?} is another partition's", kernel.name));
        } else if !changes.states.len().is_multiple_of(count) {
            return Err(format!("{} bytes are not {count} states", changes.states.len()));
        }
    }
    for (position, kernel) in kernels.list.iter().enumerate() {
        restored.living.push(kernel.no_changes());
        // The actors of each type are converted in pieces, so that one panic costs little.
        let (mut pieces, mut key) = (BTreeMap::<(u64, usize), Changes>::new(), Vec::new());
        for (kind, actor) in latest(kernel, &history).into_values() {
            actor.key.clone_into(&mut key);
            if kernel.canonicalize_key(&mut key) {
                let reason =
                    "its key is equal to one with other bytes, which now gets its messages";
                restored.parked.add(position, alone(kernel, kind, actor), reason.into());
                continue;
            }
            let piece = pieces
                .entry((kind, actor.state.len()))
                .or_insert_with(|| Changes::of(kernel, kind));
            piece.push(actor);
            // A `Conversion` has each state in both types, and must fit one message.
            let converted = piece.keys.len() / kernel.key.size * kernel.actor.state.size;
            if piece.keys.len() + piece.states.len() >= RECORD_BYTES / 8
                || converted >= RECORD_BYTES
            {
                let full = std::mem::replace(piece, Changes::of(kernel, kind));
                restored.add((position, kernel), full, migrations);
            }
        }
        for piece in pieces.into_values().filter(|piece| !piece.keys.is_empty()) {
            restored.add((position, kernel), piece, migrations);
        }
    }
    Ok(restored)
}

pub(crate) fn alone(kernel: &Declared, kind: u64, actor: Stored<'_>) -> Changes {
    let mut alone = Changes::of(kernel, kind);
    alone.push(actor);
    alone
}

impl Restored {
    /// Converts some actors, and parks each that cannot be.
    fn add(
        &mut self,
        (position, kernel): (usize, &Declared),
        old: Changes,
        migrations: &Migrations,
    ) {
        let (count, mut states) = (old.keys.len() / kernel.key.size, old.states.clone());
        let admit = || migrations.admit((old.state, count), &mut states, &[kernel.actor.state]);
        match guarded(admit).flatten() {
            Ok(_) => {
                let living = &mut self.living[position];
                living.keys.extend(&old.keys);
                living.states.extend(&states);
                living.poisoned.extend(&old.poisoned);
                if old.state != living.state {
                    self.conversions.push(Conversion { old, state: living.state, states });
                }
            }
            Err(reason) if count == 1 => self.parked.add(position, old, reason),
            Err(_) => old.actors(kernel.key.size).for_each(|actor| {
                self.add((position, kernel), alone(kernel, old.state, actor), migrations);
            }),
        }
    }
}
