//! The stored states that a program cannot take. They stay with their partition as they were stored, and their keys
//! take no message, so that none starts from zero.

use std::borrow::Cow;
use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};
use warpring_runtime::untyped::Request;

use super::batch::Changes;
use super::check::{Checked, Task};
use super::kernels::Kernels;

/// The most keys that a description has.
const KEYS_SHOWN: usize = 16;
const ODD_KEYS_SHOWN: usize = 256;

/// Describes the states of one kernel that a partition has parked.
#[derive(BorshSerialize, BorshDeserialize, Clone, Debug, PartialEq, Eq)]
pub struct ParkedStates {
    /// The kernel's name.
    pub kernel: String,
    /// How many there are.
    pub count: u64,
    /// The first few keys.
    pub keys: Vec<Vec<u8>>,
    /// Why the first is parked.
    pub reason: String,
    /// The first keys that are not canonical, and that only [`Run::DROP`](super::batch::Run::DROP) reaches.
    pub odd_keys: Vec<Vec<u8>>,
}

#[derive(Debug, Default)]
pub(crate) struct Parked {
    /// By the position of the kernel and the key: that one actor as it was stored, and the reason.
    states: BTreeMap<usize, BTreeMap<Vec<u8>, (Changes, String)>>,
    /// The history of the kernels that this program lacks, and that no message can therefore reach.
    pub foreign: Vec<Changes>,
}

impl Parked {
    /// `actor` has one key.
    pub fn add(&mut self, kernel: usize, actor: Changes, reason: String) {
        self.states.entry(kernel).or_default().insert(actor.keys.clone(), (actor, reason));
    }

    pub fn states(&self) -> Vec<Changes> {
        let actors = self.states.values().flat_map(BTreeMap::values).map(|(actor, _)| actor);
        actors.chain(&self.foreign).cloned().collect()
    }

    pub fn describe(&self, kernels: &Kernels) -> Vec<ParkedStates> {
        let describe = |(&kernel, states): (&usize, &BTreeMap<Vec<u8>, (Changes, String)>)| {
            let odd_keys = states.keys().filter(|key| kernels.list[kernel].is_odd(key));
            Some(ParkedStates {
                odd_keys: odd_keys.take(ODD_KEYS_SHOWN).cloned().collect(),
                reason: states.values().next()?.1.clone(),
                kernel: kernels.list[kernel].name.clone(),
                count: states.len() as u64,
                keys: states.keys().take(KEYS_SHOWN).cloned().collect(),
            })
        };
        self.states.iter().filter_map(describe).collect()
    }

    /// Cuts the messages for parked keys out of a run. A stop discards such a state, and adds that to `changes`.
    pub fn screen<'a>(
        &mut self,
        whole: &'a Checked,
        kernels: &Kernels,
        changes: &mut Vec<Changes>,
    ) -> Vec<Cow<'a, Checked>> {
        match (self.states.get_mut(&whole.kernel).filter(|it| !it.is_empty()), &whole.task) {
            (Some(states), Task::Handle(Request::Stop | Request::StopAndReply) | Task::Drop) => {
                let keys = (0..whole.count()).map(|at| whole.key(at));
                let stopped = keys.filter(|&key| states.remove(key).is_some());
                changes.extend(stopped.map(|key| Changes {
                    stopped: key.into(),
                    ..kernels.list[whole.kernel].no_changes()
                }));
                vec![Cow::Borrowed(whole)]
            }
            (Some(states), Task::Handle(_)) => {
                let task_of = |at| states.contains_key(whole.key(at)).then_some(Task::Poisoned);
                whole.divide(task_of).into_iter().map(Cow::Owned).collect()
            }
            _ => vec![Cow::Borrowed(whole)],
        }
    }
}
