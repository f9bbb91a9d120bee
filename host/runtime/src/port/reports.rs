//! Reads what a worker leaves for the host, and tells it how far the host has come.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

use warpring_core::raw::{Entry, Frame, Kind, Line, Quota, TicketOwner, Word};

use super::Ports;

/// An entry that a worker has reported.
pub(crate) struct Report<'a> {
    pub worker: u32,
    pub entry: &'a Entry,
    pub payload: &'a [u8],
    /// Whether it ends a forwarded `ask` that has not been answered.
    owes_reply: bool,
}

impl Report<'_> {
    /// The kernel and worker that have the cell of the forwarded `ask` which this report ends, if there is one.
    pub fn home(&self) -> Option<TicketOwner> {
        self.owes_reply.then_some(self.entry.home)
    }

    /// Answers the forwarded `ask` that this report ends, if `ports` belong to the kernel that has its cell.
    pub fn answer(&mut self, ports: &Ports) {
        let Some(home) = self.home().filter(|home| home.kernel == ports.id) else {
            return;
        };
        self.owes_reply = false;
        let (frame, cells) = (self.entry.frame, ports.port(home.worker).shared().cells());
        let reply = if self.entry.kind == Kind::REPLY { self.payload } else { &[] };
        #[cfg(feature = "cuda")]
        if let Some((number, item)) = frame.flag.ticket().in_parcel() {
            let front = warpring_core::raw::Reply::of_parcel(self.entry.verdict(), frame.stamp);
            let answer = super::parcels::LateAnswer { item, front, reply: reply.into() };
            return ports.parcels.keep(number, answer);
        }
        // SAFETY: a ticket travels with one message at a time, under the kernel and worker that gave it
        // out. That message has ended, and this is the one answer to it.
        unsafe {
            cells.cell(frame.flag.ticket()).answer_with(self.entry.verdict(), frame.stamp, reply)
        };
        // Pairs with the load in `CellPool::reclaim`.
        ports.port(home.worker).late_answers.fetch_add(1, Release);
    }
}

impl Ports {
    /// Whether the services have something to do for this worker.
    #[inline]
    pub fn needs_service(&self, worker: u32) -> bool {
        let port = self.port(worker);
        port.read(Word::REPORT_HEAD) != port.read(Word::REPORT_TAIL)
            || port.sum(&[Word::LOG_HEAD, Word::LOGS_DROPPED])
                != port.sum(&[Word::LOG_TAIL, Word::DROPS_SEEN])
            || port.has_backlog.load(Relaxed)
    }

    /// Says whether the services have messages that wait for room in this worker's mailbox.
    pub fn set_backlog(&self, worker: u32, has_backlog: bool) {
        let had_backlog = self.port(worker).has_backlog.swap(has_backlog, Release);
        if let Some(totals) = self.totals.as_ref().filter(|_| had_backlog != has_backlog) {
            totals.note_backlog(has_backlog);
        }
    }

    /// Passes each new report to `each`, and then frees them all.
    pub fn read_reports(&self, worker: u32, mut each: impl FnMut(Report<'_>)) {
        let port = self.port(worker);
        let _reading = port.reading.lock();
        let (head, tail) = (port.read(Word::REPORT_HEAD), port.read(Word::REPORT_TAIL));
        for number in tail..head {
            // SAFETY: the number is between the two counts, and the lock keeps the tail where it is.
            let (entry, payload) = unsafe { port.shared().report(number) };
            self.clock.observe(entry.frame.stamp);
            // A fault's report is followed by a dead letter for the same message, and only the dead letter may answer.
            let owes_reply =
                entry.frame.flag.is_forwarded() && [Kind::REPLY, Kind::DEAD].contains(&entry.kind);
            each(Report { worker, entry, payload, owes_reply });
        }
        port.shared().word(Word::REPORT_TAIL).store(head);
        self.totals.iter().for_each(|totals| totals.add_reports(head - tail));
    }

    /// Passes each new log line to `each`, and returns how many more the worker has dropped.
    pub fn read_logs(&self, worker: u32, mut each: impl FnMut(&Line)) -> u64 {
        let port = self.port(worker);
        let _reading = port.reading.lock();
        let (head, dropped) = (port.read(Word::LOG_HEAD), port.read(Word::LOGS_DROPPED));
        // SAFETY: each number is between the two counts, and the lock keeps the tail where it is.
        (port.read(Word::LOG_TAIL)..head)
            .for_each(|number| each(unsafe { port.shared().line(number) }));
        let missed = dropped - port.read(Word::DROPS_SEEN);
        port.shared().word(Word::DROPS_SEEN).store(dropped);
        port.shared().word(Word::LOG_TAIL).store(head);
        missed
    }

    /// Passes each new record of a message, which a worker leaves in the Checked tier, to `each`, with its number.
    pub fn read_records(&self, worker: u32, mut each: impl FnMut(u64, &[u128])) {
        let port = self.port(worker);
        let _checking = port.checking.lock();
        let taken = port.sum(&[Word::TAIL, Word::INBOX_TAIL]);
        // SAFETY: each number is from `CHECKED` up to the count of messages taken, and the lock
        // keeps `CHECKED` where it is.
        (port.read(Word::CHECKED)..taken)
            .for_each(|number| each(number, unsafe { port.shared().record(number) }));
        port.shared().word(Word::CHECKED).store(taken);
    }

    /// Visits the messages before `head` in a mailbox that is in shared memory.
    ///
    /// # Safety
    ///
    /// The worker is frozen, and `head` has been published.
    pub unsafe fn read_mailbox(&self, worker: u32, head: u64, mut each: impl FnMut(Frame, &[u8])) {
        let port = self.port(worker);
        for number in port.read(Word::TAIL)..head {
            // SAFETY: the slot is filled, and nobody writes it until the frozen worker frees it.
            if let Some((frame, bytes)) = unsafe { port.shared().mail(number as u32) } {
                each(frame, bytes);
            }
        }
    }

    /// Tells a worker that the host is done with one of its events, publications or timers. Returns how
    /// many of that kind the host has freed in all.
    pub fn free(&self, worker: u32, quota: Quota) -> u64 {
        let word = self.port(worker).shared().word(Word::freed(quota));
        // SAFETY: the word is atomic. Only the host writes it, so adding works even in mapped memory.
        unsafe { AtomicU64::from_ptr(word.as_ptr()) }.fetch_add(1, Relaxed) + 1
    }

    /// Sets how many events, publications or timers may wait at the host before a worker pauses, or 0 for any number.
    pub fn set_window(&self, quota: Quota, window: u64) {
        self.ports.iter().for_each(|port| port.shared().word(Word::window(quota)).store(window));
        (0..self.channels() as u32).for_each(|worker| self.doorbell(worker).ring());
    }
}
