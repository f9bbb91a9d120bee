//! The messages that wait between the partitions of a group, and their limits.
//!
//! None is ever dropped. As they pile up, the group first takes no more from the host's queues, then makes the host's
//! senders wait, and at last runs no more waves.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use warpring_runtime::Error;

use super::batch::{Record, Run};

/// What waits behind a wave that has lasted this long holds no other partition back.
const SLOW_WAVE: Duration = Duration::from_secs(1);

/// A runtime that has lacked memory for this long is not about to find any.
const LASTING_SHORTAGE: Duration = Duration::from_secs(1);

/// How many bytes may wait in a group.
pub(crate) struct Limits {
    /// Of the handlers' messages for partitions that are getting on, before the host's messages wait. It is also the
    /// most that one wave takes.
    pub moving: usize,
    /// Of one kernel's unread events, before the host's messages for that kernel wait.
    pub events: usize,
    /// Of all messages and events, before the host's senders wait. At twice this the waves do too.
    all: usize,
}

impl Limits {
    /// The limits for a runtime's memory budget.
    pub fn of(budget: u64) -> Self {
        let all = usize::try_from(budget / 16).unwrap_or(usize::MAX).clamp(4 << 20, usize::MAX / 2);
        Self { moving: (all / 4).min(16 << 20), events: (all / 4).min(256 << 20), all }
    }

    pub fn is_full(&self, bytes: usize) -> bool {
        bytes > self.all
    }

    /// The host adds nothing once the group is full, so only messages that multiply get so far.
    pub fn is_flooded(&self, bytes: usize) -> bool {
        bytes > 2 * self.all
    }

    pub fn error(&self) -> Error {
        Error::Exhausted(format!(
            "over {} MiB of the handlers' messages and events are waiting: raise `RuntimeBuilder::memory_budget`",
            self.all >> 20
        ))
    }

    pub fn events_error(&self, kernel: &str) -> Error {
        Error::Exhausted(format!(
            "kernel {kernel:?} has over {} MiB of unread events: read them from `PartitionedKernel::events`",
            self.events >> 20
        ))
    }
}

/// What handlers have sent to one partition.
#[derive(Default)]
struct Backlog {
    runs: VecDeque<Run>,
    bytes: usize,
    /// When the partition's wave began, if one is under way.
    wave: Option<Instant>,
    /// Since when its runtime has been seen to lack memory, and with which budget.
    shortage: Option<(Instant, u64)>,
}

pub(crate) struct Traffic {
    backlogs: Vec<Backlog>,
    pub is_closed: bool,
}

impl Traffic {
    pub fn new(partitions: u32) -> Self {
        Self { backlogs: (0..partitions).map(|_| Backlog::default()).collect(), is_closed: false }
    }

    pub fn bytes(&self) -> usize {
        self.backlogs.iter().map(|backlog| backlog.bytes).sum()
    }

    /// The bytes that wait for partitions that are getting on.
    pub fn moving_bytes(&self) -> usize {
        let is_moving =
            |it: &&Backlog| it.bytes != 0 && it.wave.is_none_or(|it| it.elapsed() < SLOW_WAVE);
        self.backlogs.iter().filter(is_moving).map(|backlog| backlog.bytes).sum()
    }

    pub fn has_waves(&self) -> bool {
        self.backlogs.iter().any(|backlog| backlog.wave.is_some())
    }

    /// Notes with which budget a partition's runtime lacks memory now, if it does. Returns whether it has for some time.
    pub fn note_shortage(&mut self, partition: u32, budget: Option<u64>) -> bool {
        let noted = &mut self.backlogs[partition as usize].shortage;
        let same = noted.filter(|&(_, before)| Some(before) == budget);
        *noted = same.or_else(|| budget.map(|budget| (Instant::now(), budget)));
        same.is_some_and(|(since, _)| since.elapsed() >= LASTING_SHORTAGE)
    }

    /// Whether a partition's wave has been under way for longer than one that only passes through a full runtime.
    pub fn has_slow_wave(&self, partition: u32) -> bool {
        self.backlogs[partition as usize].wave.is_some_and(|it| it.elapsed() >= SLOW_WAVE)
    }

    pub fn is_quiet(&self) -> bool {
        !self.has_waves() && self.bytes() == 0
    }

    /// The oldest runs for a partition, until they have this many bytes.
    pub fn take(&mut self, partition: u32, most: usize) -> Vec<Run> {
        let (backlog, mut runs) = (&mut self.backlogs[partition as usize], Vec::new());
        let least_left = backlog.bytes.saturating_sub(most);
        while backlog.bytes > least_left
            && let Some(run) = backlog.runs.pop_front()
        {
            backlog.bytes -= run.bytes();
            runs.push(run);
        }
        runs
    }

    pub fn begin_wave(&mut self, partition: u32) {
        self.backlogs[partition as usize].wave = Some(Instant::now());
    }

    pub fn end_wave(&mut self, partition: u32, sends: BTreeMap<u32, Vec<Run>>) {
        self.backlogs[partition as usize].wave = None;
        for (to, runs) in sends {
            let backlog = &mut self.backlogs[to as usize];
            backlog.bytes += runs.iter().map(Record::bytes).sum::<usize>();
            backlog.runs.extend(runs);
        }
    }
}
