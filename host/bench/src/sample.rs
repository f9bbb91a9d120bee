//! What one iteration records.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::time::{Duration, Instant};

/// The timings and the checked results of one iteration.
#[derive(Debug, Default)]
pub struct Sample {
    pub(crate) is_last: bool,
    /// The nanoseconds for one operation, in each timed span.
    pub(crate) spans: Vec<f64>,
    pub(crate) nanoseconds: f64,
    pub(crate) operations: u64,
    pub(crate) bytes: u64,
    pub(crate) figures: BTreeMap<String, f64>,
    pub(crate) checks: u64,
    pub(crate) mismatch: Option<String>,
}

impl Sample {
    /// Times `work`, which does this many operations. The percentiles are taken over these calls, so
    /// for a latency make one call for each message.
    pub async fn time<T>(&mut self, operations: u64, work: impl Future<Output = T>) -> T {
        let start = Instant::now();
        let output = work.await;
        self.record(operations, start.elapsed());
        output
    }

    /// Like [`time`](Self::time), for a span that another clock has measured.
    pub fn record(&mut self, operations: u64, elapsed: Duration) {
        let nanoseconds = elapsed.as_nanos() as f64;
        self.spans.push(nanoseconds / operations.max(1) as f64);
        self.nanoseconds += nanoseconds;
        self.operations += operations.max(1);
    }

    /// Compares a result with the oracle's. A row fails if any differs, or if it has checked none.
    pub fn check<T: PartialEq + Debug>(&mut self, found: T, expected: T) {
        self.checks += 1;
        if found != expected && self.mismatch.is_none() {
            let brief = |value: &T| format!("{value:?}").chars().take(200).collect::<String>();
            let (number, found, expected) = (self.checks, brief(&found), brief(&expected));
            self.mismatch = Some(format!("check {number} found {found}, and not {expected}"));
        }
    }

    /// Whether no iteration follows. A costly check of cumulative state can wait for this one.
    pub fn is_last(&self) -> bool {
        self.is_last
    }

    /// Adds to the bytes that the timed work has moved.
    pub fn moved(&mut self, bytes: u64) {
        self.bytes += bytes;
    }

    /// Reports a further figure. A timed row has its median over the iterations.
    pub fn figure(&mut self, name: &str, value: f64) {
        self.figures.insert(name.into(), value);
    }

    /// The mean nanoseconds for one operation.
    pub(crate) fn mean(&self) -> f64 {
        self.nanoseconds / self.operations as f64
    }
}
