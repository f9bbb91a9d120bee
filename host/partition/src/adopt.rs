//! Moves each state that was stored under an *odd* key, one with -0.0 or an unusual NaN, to the canonical key.
//!
//! The partition that stored it keeps it parked, so it does not change. The canonical key's partition takes a copy
//! before its first wave, and then tells the other to drop it.

use foldhash::HashSet;

use super::batch::{Changes, Run, partition_of};
use super::kernels::Kernels;
use super::output::Output;
use super::restore::{alone, latest};

/// The calls for a [carrier](crate::protocol) of partitions.
impl Kernels {
    /// Whether a key can be odd.
    pub fn have_float_keys(&self) -> bool {
        self.list.iter().any(|kernel| kernel.key.has_floats)
    }

    /// Each actor of any partition's history whose key is odd, and whose canonical key is this partition's.
    pub fn odd_actors(
        &self,
        history: &[Changes],
        (partition, partitions): (u32, u32),
    ) -> Vec<Changes> {
        let mut odd = Vec::new();
        for kernel in self.list.iter().filter(|kernel| kernel.key.has_floats) {
            for (key, (kind, actor)) in latest(kernel, history) {
                if kernel.is_odd(key) {
                    let mut key = key.to_vec();
                    kernel.canonicalize_key(&mut key);
                    if partition_of(&key, partitions) == partition {
                        odd.push(alone(kernel, kind, actor));
                    }
                }
            }
        }
        odd
    }

    /// Adds each of these [odd actors](Self::odd_actors) to a history, under its canonical key, if that has no actor.
    /// The output has the messages that drop the originals.
    pub fn adopt(
        &self,
        mut odd: Vec<Changes>,
        history: &mut Vec<Changes>,
        partitions: u32,
    ) -> Output {
        let mut output = Output::default();
        odd.sort_by(|a, b| a.keys.cmp(&b.keys));
        for kernel in &self.list {
            let actors = Vec::from_iter(odd.extract_if(.., |actor| actor.kernel == kernel.number));
            if actors.is_empty() {
                continue;
            }
            let mut taken = HashSet::from_iter(latest(kernel, history).into_keys().map(Vec::from));
            for mut actor in actors {
                let keys = actor.keys.clone();
                kernel.canonicalize_key(&mut actor.keys);
                if taken.insert(actor.keys.clone()) {
                    if !actor.poisoned.is_empty() {
                        actor.poisoned.clone_from(&actor.keys);
                    }
                    history.push(actor);
                    let runs = output.sends.entry(partition_of(&keys, partitions)).or_default();
                    runs.push(Run { keys, ..Run::new(kernel.number, Run::DROP, None) });
                }
            }
        }
        output
    }
}
