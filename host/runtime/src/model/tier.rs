//! How closely a kernel is watched, and what that shows.

use std::fmt;

use warpring_core::raw::Level;

/// How much instrumentation a kernel runs with. The actors' source is the same for all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Tier {
    /// Only the counters of [`Stats`](crate::Stats).
    #[default]
    Production,
    /// Adds an [`Observation`], and sampled messages in [`Runtime::traces`](crate::Runtime::traces).
    Observable,
    /// Adds a [`Verification`] too: the host checks every frame and clock step, and runs each
    /// handler a second time.
    Checked,
}

impl Tier {
    pub(crate) fn level(self) -> Level {
        match self {
            Self::Production => Level::PRODUCTION,
            Self::Observable => Level::OBSERVABLE,
            Self::Checked => Level::CHECKED,
        }
    }

    pub(crate) fn of(level: Level) -> Option<Self> {
        [Self::Production, Self::Observable, Self::Checked]
            .into_iter()
            .find(|tier| tier.level() == level)
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Production => "production",
            Self::Observable => "observable",
            Self::Checked => "checked",
        })
    }
}

/// Counts of values, in buckets whose bounds are powers of two.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Histogram(pub(crate) [u64; Level::BUCKETS as usize]);

impl Histogram {
    /// How many values there are.
    pub fn count(&self) -> u64 {
        self.0.iter().sum()
    }

    /// Each bucket's greatest value, and how many values it has, from the lowest up.
    pub fn buckets(&self) -> impl Iterator<Item = (u64, u64)> + '_ {
        let bound = |bucket: u32| {
            if bucket + 1 == Level::BUCKETS { u64::MAX } else { (1u64 << bucket) - 1 }
        };
        (0..).map(bound).take(self.0.len()).zip(self.0.iter().copied())
    }

    /// A bound that this fraction of the values do not exceed. `None` if there are none.
    pub fn quantile(&self, fraction: f64) -> Option<u64> {
        let count = self.count();
        let (wanted, mut seen) = (((fraction * count as f64).ceil() as u64).min(count).max(1), 0);
        self.buckets().find_map(|(bound, count)| {
            seen += count;
            (seen >= wanted).then_some(bound)
        })
    }
}

/// A kernel's queues and latencies. Each step of a worker measures one of its messages, picked at random,
/// and counts that measurement once for every message of the step.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Observation {
    /// How many messages each worker has queued now.
    pub depths: Vec<u64>,
    /// How many were queued at a message's worker when its step began, since the launch.
    pub depth: Histogram,
    /// The microseconds from a message's timestamp to the end of its handler, since the launch.
    pub latency: Histogram,
}

/// What the Checked tier has found so far.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verification {
    /// How many messages have had their frame and clock step checked.
    pub checked: u64,
    /// How many were also replayed: all that were handled, but for those whose handler used a
    /// buffer, which may have changed since.
    pub replayed: u64,
    /// How many differed or were malformed.
    pub mismatches: u64,
    /// The first of those.
    pub first_mismatch: Option<Mismatch>,
}

/// A message whose frame, timestamp or replay was wrong.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("actor {index} of {kernel:?}, on `{message_type}` (its worker's message {number}): {what}")]
#[non_exhaustive]
pub struct Mismatch {
    /// The kernel's name.
    pub kernel: String,
    /// The actor's index.
    pub index: u32,
    /// The name of the message's type.
    pub message_type: &'static str,
    /// How many messages its worker had taken before it.
    pub number: u64,
    /// What was wrong, down to the field.
    pub what: String,
}
