//! A timeline in the Trace Event Format, which Perfetto opens.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use warpring_runtime::{Error, Missed, Tier, Trace, block_on};

use super::measure::{Instance, PATIENCE, Target};
use super::workload::Body;
use super::{Sample, Settings, Workload};

/// The most traces to keep of one workload.
const CAPACITY: usize = 1 << 16;

/// Runs one iteration of each workload at the Observable tier, on each back end that is available,
/// and returns the timeline as JSON for Perfetto. It is a run of its own, so it disturbs no figure.
pub fn trace(workloads: &[Workload], settings: &Settings) -> String {
    let mut timeline =
        Timeline { origin: SystemTime::now(), events: Vec::new(), process: 0, tracks: Vec::new() };
    for target in Target::all(settings).filter(|target| target.is_available) {
        for workload in workloads.iter().filter(|it| matches!(it.body, Body::Actors(..))) {
            timeline.begin_process(&format!("{} ({})", workload.name, target.backend));
            let start = SystemTime::now();
            if let Err(error) = record(workload, &target, settings, &mut timeline) {
                timeline.slice(
                    "harness",
                    "failed",
                    &since(start),
                    json!({ "error": error.to_string() }),
                );
            }
        }
    }
    json!({ "displayTimeUnit": "ns", "traceEvents": timeline.events }).to_string() + "\n"
}

fn since(start: SystemTime) -> Range<SystemTime> {
    start..SystemTime::now()
}

fn record(
    workload: &Workload,
    target: &Target,
    settings: &Settings,
    timeline: &mut Timeline,
) -> Result<(), Error> {
    let runtime = target.runtime(workload)?.expect("actors have a runtime");
    let (mut feed, scale) = (runtime.traces(CAPACITY), target.scale(workload, settings));

    let start = SystemTime::now();
    let mut instance = Instance::new(workload, Some(&runtime), Tier::Observable, scale)?;
    let actors = json!({ "launch_shape": instance.shape });
    timeline.slice("harness", "launch kernels", &since(start), actors);
    let start = SystemTime::now();
    (instance.iterate)(&mut Sample::default())?;
    block_on(runtime.quiescence(PATIENCE))?;
    timeline.slice("harness", "iteration", &since(start), json!({ "scale": scale }));
    let start = SystemTime::now();
    drop(instance);
    block_on(runtime.shutdown())?;
    timeline.slice("harness", "shut down", &since(start), json!({}));

    while let Some(item) = feed.try_next() {
        match item {
            Ok(trace) => timeline.add(trace),
            Err(Missed(count)) => {
                let now = since(SystemTime::now());
                timeline.slice("harness", "traces left out", &now, json!({ "count": count }));
            }
        }
    }
    Ok(())
}

/// In Perfetto's terms, each row of the benchmark is a process, and each of its tracks a thread.
struct Timeline {
    origin: SystemTime,
    events: Vec<Value>,
    process: u32,
    /// Each track's name, and when its latest slice ends.
    tracks: Vec<(String, f64)>,
}

impl Timeline {
    fn begin_process(&mut self, name: &str) {
        self.process += 1;
        self.tracks.clear();
        let (pid, args) = (self.process, json!({ "name": name }));
        self.events.push(json!({ "ph": "M", "name": "process_name", "pid": pid, "args": args }));
    }

    fn microseconds(&self, time: SystemTime) -> f64 {
        time.duration_since(self.origin).unwrap_or_default().as_nanos() as f64 / 1000.0
    }

    /// Returns the slice's thread and start. Slices of one thread may not overlap, so a slice that
    /// would goes to a further track of the same name.
    fn slice(
        &mut self,
        track: &str,
        name: &str,
        span: &Range<SystemTime>,
        args: Value,
    ) -> (u64, f64) {
        let (pid, ts) = (self.process, self.microseconds(span.start));
        let dur = (self.microseconds(span.end) - ts).max(0.01);
        let free = self.tracks.iter().position(|(name, end)| name == track && *end <= ts);
        let position = free.unwrap_or(self.tracks.len());
        // Perfetto takes a thread's number to be unique among all processes.
        let tid = u64::from(pid) * 1_000_000 + position as u64;
        if free.is_none() {
            self.tracks.push((track.into(), 0.0));
            let args = json!({ "name": track });
            self.events.push(
                json!({ "ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": args }),
            );
        }
        self.tracks[position].1 = ts + dur;
        self.events.push(json!({
            "ph": "X", "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": args,
        }));
        (tid, ts)
    }

    fn add(&mut self, trace: Trace) {
        match trace {
            Trace::Message {
                kernel, worker, index, message_type, from_host, sent, span, ..
            } => {
                let senders = if from_host { "sends by the host" } else { "sends by handlers" };
                let args = json!({ "kernel": kernel, "actor": index });
                // The two clocks tick coarsely, and an arrow may not point backwards.
                let sent = sent.min(span.start - Duration::from_nanos(20));
                let name = format!("send {message_type}");
                let from = self.slice(senders, &name, &(sent..sent), args.clone());
                let name = format!("handle {message_type}");
                let to = self.slice(&format!("{kernel}, worker {worker}"), &name, &span, args);
                let (pid, id) = (self.process, self.events.len());
                for (phase, (tid, ts)) in [("s", from), ("f", to)] {
                    self.events.push(json!({
                        "ph": phase, "bp": "e", "cat": "message", "name": message_type, "id": id,
                        "pid": pid, "tid": tid, "ts": ts,
                    }));
                }
            }
            Trace::Launch { warps, span, .. } => {
                self.slice("grid", "launch", &span, json!({ "warps": warps }));
            }
            Trace::Transfer { to_device, bytes, span, .. } => {
                let name = if to_device { "transfer to device" } else { "transfer to host" };
                self.slice("driver", name, &span, json!({ "bytes": bytes }));
            }
            Trace::ModuleLoad { span, .. } => {
                _ = self.slice("driver", "module load", &span, json!({}))
            }
            _ => {}
        }
    }
}
