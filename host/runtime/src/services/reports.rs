//! Acts on what a worker's handlers have left for the host.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use warpring_core::raw::{Action, Entry, Kind, Layout, Outcome, Quota, Site, Verdict};
use warpring_core::{Fault, Timer};

use super::KernelServices;
use super::backlog::{PendingMessage, Recipients};
use super::content::{Content, Origin};
use super::timers::Alarm;
use crate::model::{DeadLetter, DeadReason, FaultEvent, Location, Policy, Trace};
use crate::port::Report;
use crate::util::decode;
use crate::util::lock::Mutex;

impl KernelServices {
    /// Deals with a worker's log lines and reports, and moves its backlog into any free room in its mailbox.
    pub fn serve(&self, worker: u32) {
        let (ports, notices) = (&self.ports, &self.all.notices);
        if let dropped @ 1.. = ports.read_logs(worker, |line| notices.log(&ports.spec, line)) {
            notices.logs_dropped(&ports.spec, dropped);
        }
        // `answered` lists the workers whose reply cells have been filled here, so that their askers can be woken.
        let (mut answered, mut has_events): (Vec<(Arc<Self>, u32)>, _) = (Vec::new(), false);
        let moving = self.all.standstill.read();
        ports.read_reports(worker, |mut report| {
            // Act before answering, so that an asker who sees a failure also finds its dead letter and the actor's end.
            self.act(&report);
            has_events |= report.entry.kind == Kind::EVENT;
            if let Some(home) = report.home()
                && let Some(kernel) = self.all.kernel(home.kernel)
            {
                report.answer(&kernel.ports);
                if !answered
                    .iter()
                    .any(|(other, worker)| (other.ports.id, *worker) == (home.kernel, home.worker))
                {
                    answered.push((kernel, home.worker));
                }
            }
        });
        if let mut backlog = self.backlogs[worker as usize].lock()
            && !backlog.is_empty()
        {
            self.deliver(worker, &mut backlog);
        }
        drop(moving);
        self.runs.iter().for_each(|runs| _ = runs.changed.notify(usize::MAX));
        if has_events {
            self.events.announce();
        }
        answered.iter().for_each(|(kernel, worker)| kernel.ports.wake(*worker));
    }

    fn act(&self, report: &Report<'_>) {
        let (all, &Report { worker, entry, payload, .. }) = (&self.all, report);
        if self.export(report) {
            return;
        }
        match entry.kind {
            Kind::EVENT => self.events.push(Some(worker), payload),
            Kind::PUBLISH => {
                self.publications.add();
                let content = Content::new(
                    payload,
                    &all.budget,
                    Origin::Worker(Arc::clone(&self.publications), worker),
                );
                all.hand_out(&all.topics.lock(), (entry.topic(), entry.fingerprint()), &content);
            }
            Kind::TIMER => {
                self.timers.add();
                let timer = Timer {
                    kernel: self.ports.id,
                    worker: worker as u16,
                    serial: entry.serial(),
                    stamp: entry.frame.stamp.0,
                };
                let content = Content::new(
                    payload,
                    &all.budget,
                    Origin::Worker(Arc::clone(&self.timers), worker),
                );
                let [delay, period] = entry.schedule().map(Duration::from_micros);
                let (tag, period) = (
                    entry.frame.flag.tag() as u16,
                    Some(period).filter(|period| !period.is_zero()),
                );
                self.arm_reported(timer, Alarm::new(entry.actor(), tag, content, delay, period));
            }
            Kind::EXPIRY => {
                let content = Content::new(payload, &all.budget, Origin::Runtime);
                let recipients = Recipients::One(entry.frame.actor, entry.frame.generation);
                // The flag's low 16 bits hold the tag, and the bit that marks an expiring actor's last message.
                self.send(
                    worker,
                    PendingMessage { content, tag: entry.frame.flag.0 as u16, recipients },
                );
            }
            Kind::CANCEL => all.cancel(decode(payload)),
            Kind::STOPPED => self.forget(entry.actor()),
            Kind::DEAD => {
                // This ends a timer or a subscription that was set after its actor had stopped.
                if entry.verdict() == Verdict::of(Outcome::STOPPED) {
                    self.forget(entry.actor());
                }
                let is_heard = all.notices.dead_letter(|| self.dead_letter(entry, payload));
                if entry.verdict() == Verdict::POISONED && !is_heard {
                    self.print_poisoned(entry, payload);
                }
            }
            Kind::FAULT => {
                self.supervise(entry);
                if !all.notices.fault(|| self.fault(entry, payload)) {
                    self.print_unheard(entry, payload);
                }
            }
            Kind::ROUND => self.runs.iter().for_each(|runs| runs.note_round(payload)),
            Kind::REST => {
                self.runs.iter().for_each(|runs| runs.note_rest(entry, || locate(payload)))
            }
            Kind::TRACE => all.timeline.note(|| self.trace(entry, worker)),
            _ => {}
        }
    }

    /// In a partition, moves an event or a send by key into `exports`, and returns whether the report was one. It also
    /// records there any dead letter that is not an `ask`.
    fn export(&self, &Report { worker, entry, payload, .. }: &Report<'_>) -> bool {
        let Some(mut exports) = self.exports.as_ref().map(Mutex::lock) else {
            return false;
        };
        let is_taken = exports.take(entry, payload, self.ports.spec.actor.event.size);
        if entry.kind == Kind::EVENT {
            self.ports.free(worker, Quota::Events);
        } else if entry.kind == Kind::DEAD && !is_taken && !entry.frame.flag.ticket().is_ask() {
            exports.keep(&self.dead_letter(entry, payload));
        }
        is_taken
    }

    /// Ends the timers and subscriptions of actors that supervision has stopped. On a restart it cancels their earlier
    /// timers, if the policy says so.
    fn supervise(&self, fault: &Entry) {
        let (supervision, actor) = (&self.ports.spec.options.supervision, fault.actor());
        let was_set_before = |timer: &Timer| timer.stamp <= fault.frame.stamp.0;
        match (fault.action(), supervision.for_all) {
            (Action::STOP, true) => self.forget_all(),
            (Action::STOP, false) => self.forget(actor),
            (Action::RESTART, true) if supervision.cancels_timers => {
                self.all.timers.lock().cancel_for_kernel(actor.kernel, was_set_before)
            }
            (Action::RESTART, false) if supervision.cancels_timers => {
                self.all.timers.lock().cancel_for_actor(actor, was_set_before)
            }
            _ => {}
        }
    }

    /// Prints the first failure for each type of message, unless it is reported in another way. An `ask` returns its
    /// own error, though that does not say which limit caused a refusal. On the CPU, the panic hook prints a panic.
    fn print_unheard(&self, entry: &Entry, payload: &[u8]) {
        let is_hooked =
            entry.verdict().outcome() == Outcome::PANICKED && self.ports.spec.plan.shape.lanes == 1;
        let is_answered =
            entry.frame.flag.ticket().is_ask() && entry.verdict().cause().limit().is_none();
        if !is_answered && !is_hooked && self.printed.lock().insert(entry.frame.flag.tag()) {
            let advice =
                "Further faults for this type are not printed: `Runtime::faults` gives them all.";
            drop(writeln!(io::stderr(), "warpring: {}. {advice}", self.fault(entry, payload)));
        }
    }

    /// Prints the first `tell` that found its actor poisoned.
    fn print_poisoned(&self, entry: &Entry, payload: &[u8]) {
        // `u32::MAX` stands for this warning in `printed`, since no message type has that tag.
        if !entry.frame.flag.ticket().is_ask() && self.printed.lock().insert(u32::MAX) {
            let advice = "Further ones are not printed: `Runtime::dead_letters` gives them all.";
            let letter = self.dead_letter(entry, payload).describe();
            drop(writeln!(io::stderr(), "warpring: {letter}. {advice}"));
        }
    }

    /// The type of a message to one of this kernel's own actors.
    fn layout(&self, entry: &Entry) -> Option<&'static Layout> {
        self.ports.spec.actor.message(entry.frame.flag.tag())
    }

    fn message_type(&self, entry: &Entry) -> &'static str {
        self.layout(entry).map_or("", |layout| layout.name)
    }

    fn dead_letter(&self, entry: &Entry, payload: &[u8]) -> DeadLetter {
        let spec = &self.ports.spec;
        let reason = match entry.verdict().outcome() {
            Outcome::FAULTED => DeadReason::Faulted(Fault::new(entry.verdict().code())),
            Outcome::PANICKED => DeadReason::Panicked,
            Outcome::STOPPED if entry.verdict() == Verdict::NO_ROOM => DeadReason::NoRoom,
            Outcome::STOPPED if entry.verdict() == Verdict::POISONED => DeadReason::Poisoned,
            Outcome::STOPPED => DeadReason::Stopped,
            Outcome::TERMINATED => DeadReason::Terminated,
            _ => DeadReason::Undeliverable,
        };
        let layout = match reason {
            DeadReason::Undeliverable => spec.catalog.message(entry.fingerprint()),
            _ => self.layout(entry),
        };
        let refusal = spec.catalog.explain(entry.verdict());
        let length = layout.map_or(0, |layout| layout.size).min(payload.len());
        let keys = &spec.plan.route().keys;
        let key =
            keys.offset(entry.sent_generation()).filter(|_| reason != DeadReason::Undeliverable);
        let key = key.and_then(|offset| payload.get(offset as usize..)?.get(..keys.size as usize));
        DeadLetter {
            key: key.map(|key| (keys.fingerprint, key.into())),
            kernel: Arc::clone(&spec.name),
            to: entry.actor(),
            reason,
            refusal,
            layout,
            bytes: payload[..length].into(),
        }
    }

    fn trace(&self, entry: &Entry, worker: u32) -> Trace {
        // The device's timer is set from the host's clock at each launch, and may be a little behind.
        let sent = entry.frame.stamp.micros();
        let time = |micros: u64| SystemTime::UNIX_EPOCH + Duration::from_micros(micros.max(sent));
        let [start, end] = entry.span().map(time);
        Trace::Message {
            kernel: self.ports.spec.name.to_string(),
            worker,
            index: entry.actor().index,
            message_type: self.message_type(entry),
            from_host: entry.is_from_host(),
            sent: time(sent),
            span: start..end,
        }
    }

    fn fault(&self, entry: &Entry, payload: &[u8]) -> FaultEvent {
        let (spec, message_type) = (&self.ports.spec, self.message_type(entry));
        let (kernel, index) = (spec.name.to_string(), entry.actor().index);
        let outcome = Policy::of(entry.action()).unwrap_or(Policy::Stop);
        if entry.verdict().outcome() == Outcome::FAULTED {
            let (fault, refusal) =
                (Fault::new(entry.verdict().code()), spec.catalog.explain(entry.verdict()));
            return FaultEvent::Faulted { kernel, index, message_type, fault, refusal, outcome };
        }
        FaultEvent::Panicked { kernel, index, message_type, location: locate(payload), outcome }
    }
}

/// The place of a panic, from the bytes of its `Site`.
fn locate(payload: &[u8]) -> Option<Location> {
    let site: Site = decode(payload);
    (site.line != 0)
        .then(|| Location { file: String::from_utf8_lossy(site.file()).into(), line: site.line })
}
