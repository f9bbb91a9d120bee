//! Reads what a worker's handlers have logged.

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use warpring_core::raw::{Line, Word};

use super::{Desk, Post};
use crate::engine::KernelCore;
use crate::feed::Queue;
use crate::{LogLine, telemetry};

impl Post {
    pub fn logs(&self, capacity: usize) -> Arc<Queue<LogLine>> {
        let mut desk = self.lock();
        let queue = desk.logs.join(capacity);
        desk.closed_if_shut(queue)
    }
}

impl Desk {
    pub(super) fn read_logs(&self, core: &KernelCore, worker: u32) {
        let port = core.port(worker);
        let (tail, head) = (port.read(Word::LOG_TAIL), port.read(Word::LOG_HEAD));
        for number in tail..head {
            // SAFETY: the lines before the head are the host's until the tail passes them, and this
            // thread's by the lock.
            let line = LogLine::new(core, unsafe { &*port.worker().line(number) });
            telemetry::logged(&line);
            self.logs.tell(|| line.clone());
        }
        let dropped = port.read(Word::LOGS_DROPPED);
        if let missed @ 1.. = dropped - port.read(Word::DROPS_SEEN) {
            telemetry::logs_dropped(core, missed);
            self.logs.miss(missed);
        }
        port.worker().word(Word::DROPS_SEEN).store(dropped, Release);
        // Pairs with the load in the handler's `log`.
        port.worker().word(Word::LOG_TAIL).store(head, Release);
    }
}

impl LogLine {
    fn new(core: &KernelCore, line: &Line) -> Self {
        let (template, mut numbers) = (String::from_utf8_lossy(line.text()), line.numbers().iter());
        let mut pieces = template.split("{}");
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            text += &numbers.next().map_or("{}".into(), ToString::to_string);
            text += piece;
        }
        text.extend(numbers.map(|number| format!(" {number}")));
        Self { kernel: core.charter.name.to_string(), index: line.index, text }
    }
}
