//! The feeds of dead letters, faults and log lines.

use std::sync::Arc;

use warpring_core::raw::Line;

use crate::model::feed::{Audience, Queue};
use crate::model::{DeadLetter, FaultEvent, KernelSpec, LogLine, telemetry};
use crate::util::lock::Mutex;

#[derive(Default)]
pub(crate) struct Notices {
    /// The feeds of dead letters, and a description of the first one since the last `take_first_death`.
    dead_letters: Mutex<(Audience<DeadLetter>, Option<String>)>,
    /// The feeds of faults, and whether a task watches for handlers that hang.
    pub(super) faults: Mutex<(Audience<FaultEvent>, bool)>,
    logs: Mutex<Audience<LogLine>>,
}

impl Notices {
    pub fn dead_letters(&self, capacity: usize) -> Arc<Queue<DeadLetter>> {
        self.dead_letters.lock().0.join(capacity)
    }

    pub fn logs(&self, capacity: usize) -> Arc<Queue<LogLine>> {
        self.logs.lock().join(capacity)
    }

    /// Takes the description of the first dead letter since the last call.
    pub fn take_first_death(&self) -> Option<String> {
        self.dead_letters.lock().1.take()
    }

    /// Passes a dead letter to telemetry and the feeds. Returns whether any feed listens.
    pub(super) fn dead_letter(&self, letter: impl Fn() -> DeadLetter) -> bool {
        telemetry::dead_letter(&letter);
        let (audience, first) = &mut *self.dead_letters.lock();
        first.get_or_insert_with(|| letter().describe());
        audience.tell(letter);
        !audience.is_empty()
    }

    /// Passes a fault to telemetry and the feeds. Returns whether anybody listens, for faults or for their dead
    /// letters.
    pub(super) fn fault(&self, event: impl Fn() -> FaultEvent) -> bool {
        telemetry::fault(&event);
        let faults = self.faults.lock();
        faults.0.tell(event);
        !faults.0.is_empty() || telemetry::hears_faults() || !self.dead_letters.lock().0.is_empty()
    }

    pub(super) fn log(&self, spec: &KernelSpec, line: &Line) {
        let audience = self.logs.lock();
        if !audience.is_empty() || telemetry::hears_logs() {
            let line =
                LogLine { kernel: spec.name.to_string(), index: line.index, text: format(line) };
            telemetry::logged(&line);
            audience.tell(|| line.clone());
        }
    }

    pub(super) fn logs_dropped(&self, spec: &KernelSpec, count: u64) {
        telemetry::logs_dropped(spec, count);
        self.logs.lock().miss(count);
    }

    pub(super) fn close(&self) {
        self.dead_letters.lock().0.close();
        self.faults.lock().0.close();
        self.logs.lock().close();
    }
}

/// Formats a log line: each `{}` becomes the next number, and any further numbers are appended.
fn format(line: &Line) -> String {
    let (template, mut numbers) = (String::from_utf8_lossy(line.text()), line.numbers().iter());
    let mut pieces = template.split("{}");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        text += &numbers.next().map_or("{}".into(), ToString::to_string);
        text += piece;
    }
    text.extend(numbers.map(|number| format!(" {number}")));
    text
}
