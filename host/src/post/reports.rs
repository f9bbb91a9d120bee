//! Reads what a worker's handlers have left for the host, and acts on it.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Release, SeqCst};
use std::sync::atomic::fence;
use std::time::{Duration, SystemTime};

use warpring_core::raw::{Action, Entry, Frame, Kind, Layout, Outcome, Quota, Site, Ticket, Word};
use warpring_core::{Fault, Timer};

use super::{Alarm, Content, Credit, Desk, Post};
use crate::engine::KernelCore;
use crate::feed::decode;
use crate::{DeadLetter, DeadReason, FaultEvent, Location, Policy, Trace, telemetry};

/// The workers whose cells have got a reply.
type Answered = Vec<(Arc<KernelCore>, u32)>;

struct Report<'a> {
    core: &'a KernelCore,
    worker: u32,
    entry: &'a Entry,
    payload: &'a [u8],
}

impl Post {
    /// Deals with a worker's reports, and fills the room that it has made.
    pub fn serve(self: &Arc<Self>, core: &KernelCore, worker: u32) {
        let mut desk = self.lock();
        desk.read_logs(core, worker);
        let answered = self.read_reports(&mut desk, core, worker);
        desk.backlog.deliver(core, worker);
        drop(desk);
        fence(SeqCst);
        answered.iter().for_each(|(core, worker)| core.wake(*worker));
    }

    fn read_reports(self: &Arc<Self>, desk: &mut Desk, core: &KernelCore, worker: u32) -> Answered {
        let (port, mut answered) = (core.port(worker), Answered::new());
        let head = port.read(Word::REPORT_HEAD);
        for number in port.read(Word::REPORT_TAIL)..head {
            let entry = port.worker().report(number);
            // SAFETY: the reports before the head are the host's until the tail passes them, and
            // this thread's by the lock. A worker writes no length beyond the entry.
            let (entry, payload) = unsafe {
                (
                    &*entry,
                    std::slice::from_raw_parts(Entry::payload(entry), (*entry).length as usize),
                )
            };
            self.clock.observe(entry.frame.stamp);
            let report = Report { core, worker, entry, payload };
            // A fault's dead letter follows it, and only that may answer.
            if entry.kind != Kind::FAULT
                && entry.frame.ticket != Ticket::NONE
                && let Some(home) = report.answer(desk)
                && !answered.iter().any(|(core, worker)| (core.id, *worker) == (home.0.id, home.1))
            {
                answered.push(home);
            }
            self.act(desk, &report);
        }
        port.worker().word(Word::REPORT_TAIL).store(head, Release);
        answered
    }

    fn act(self: &Arc<Self>, desk: &mut Desk, report: &Report<'_>) {
        let Report { core, worker, entry, payload } = *report;
        match entry.kind {
            Kind::EVENT => core.events.push(report.content(desk, Quota::Events)),
            Kind::PUBLISH => {
                desk.publish(
                    (entry.first, entry.second),
                    report.content(desk, Quota::Publications),
                );
            }
            Kind::TIMER => {
                let (serial, stamp) = (entry.worker as u16, entry.frame.stamp.0);
                let timer = Timer { kernel: core.id, worker: worker as u16, serial, stamp };
                let content = report.content(desk, Quota::Timers);
                let [delay, period] = [entry.first, entry.second].map(Duration::from_micros);
                let (tag, period) =
                    (entry.frame.tag() as u16, Some(period).filter(|period| !period.is_zero()));
                if !desk.was_cancelled(timer) {
                    self.arm(desk, timer, Alarm::new(entry.actor(), tag, content, delay, period));
                }
            }
            Kind::CANCEL => desk.cancel(decode(payload)),
            Kind::DEAD => {
                if entry.verdict().0 == Outcome::STOPPED {
                    desk.timers.forget_actor(entry.actor());
                    desk.topics.forget_actor(core, entry.actor());
                }
                telemetry::dead_letter(|| self.dead_letter(report));
                desk.dead_letters.tell(|| self.dead_letter(report));
            }
            Kind::FAULT => {
                telemetry::fault(|| report.fault());
                desk.faults.tell(|| report.fault());
            }
            Kind::TRACE => self.timeline.note(|| report.trace()),
            _ => {}
        }
    }

    fn dead_letter(&self, report: &Report<'_>) -> DeadLetter {
        let entry = report.entry;
        let reason = match entry.verdict() {
            (Outcome::FAULTED, code) => DeadReason::Faulted(Fault::new(code)),
            (Outcome::PANICKED, _) => DeadReason::Panicked,
            (Outcome::STOPPED, _) => DeadReason::Stopped,
            (Outcome::TERMINATED, _) => DeadReason::Terminated,
            _ => DeadReason::Undeliverable,
        };
        let layout = match reason {
            DeadReason::Undeliverable => self.program.message(entry.second),
            _ => report.layout(),
        };
        let length = layout.map_or(0, |layout| layout.size).min(report.payload.len());
        DeadLetter {
            kernel: Arc::clone(&report.core.charter.name),
            to: entry.actor(),
            reason,
            layout,
            bytes: report.payload[..length].into(),
        }
    }
}

impl Report<'_> {
    fn content(&self, desk: &Desk, quota: Quota) -> Content {
        let core = desk.kernels.get(&self.core.id).map(|known| known.core.clone());
        Content::new(
            self.payload,
            Credit { core: core.unwrap_or_default(), worker: self.worker, quota },
        )
    }

    /// The type of a message to one of the reporting kernel's own actors.
    fn layout(&self) -> Option<&'static Layout> {
        let tag = Some(self.entry.frame.tag()).filter(|&tag| tag != Frame::STOP)?;
        self.core.charter.actor.message(tag)
    }

    /// Ends the `ask` that was forwarded with the message, unless nobody can be waiting for it.
    fn answer(&self, desk: &Desk) -> Option<(Arc<KernelCore>, u32)> {
        let Entry { kind, home, frame, .. } = *self.entry;
        let (home, (outcome, code)) = (desk.core(home)?, self.entry.verdict());
        let worker = home.port(frame.home_worker()).worker();
        let length = if kind == Kind::REPLY { self.payload.len() } else { 0 };
        // SAFETY: a ticket travels with one message at a time, under the kernel and worker that gave
        // it out, and that message has ended. So the cell is this thread's, and the copy is cut to it.
        unsafe {
            let length = length.min(home.charter.actor.reply_size);
            worker
                .reply_payload(frame.ticket)
                .copy_from_nonoverlapping(self.payload.as_ptr(), length);
            worker.stamp_reply(frame.ticket, frame.stamp);
            fence(Release);
            worker.complete(frame.ticket, outcome, code);
        }
        Some((home, frame.home_worker()))
    }

    fn trace(&self) -> Trace {
        let Entry { index, home, frame, first, second, .. } = *self.entry;
        let time = |micros| SystemTime::UNIX_EPOCH + Duration::from_micros(micros);
        // The device's timer is set from the host's clock at each launch, and may be a little behind.
        let sent = frame.stamp.micros();
        Trace::Message {
            kernel: self.core.charter.name.to_string(),
            worker: self.worker,
            index,
            message_type: self.layout().map_or("", |layout| layout.name),
            from_host: home == 0,
            sent: time(sent),
            span: time(first.max(sent))..time(second.max(sent)),
        }
    }

    fn fault(&self) -> FaultEvent {
        let (kernel, index) = (self.core.charter.name.to_string(), self.entry.index);
        let message_type = self.layout().map_or("", |layout| layout.name);
        let outcome = Policy::of(Action(self.entry.second as u32)).unwrap_or(Policy::Stop);
        if let (Outcome::FAULTED, code) = self.entry.verdict() {
            return FaultEvent::Faulted {
                kernel,
                index,
                message_type,
                fault: Fault::new(code),
                outcome,
            };
        }
        let site: Site = decode(self.payload);
        let location = (site.line != 0).then(|| Location {
            file: String::from_utf8_lossy(site.file()).into(),
            line: site.line,
        });
        FaultEvent::Panicked { kernel, index, message_type, location, outcome }
    }
}
