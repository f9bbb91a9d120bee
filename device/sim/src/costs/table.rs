//! Adds up the passes of the process, and merges them into the file that processes share.
//!
//! The file of counts has tab-separated columns under a heading. There is a row for each kind of pass, actor type, message
//! type, number of handler calls and counter, with its total, median, maximum and histogram. All but the total are rounded up
//! to 12 significant bits.
//!
//! | kind | the pass |
//! | --- | --- |
//! | `message`, `mixed` | ran handlers: for one type, or for several types, each of which counts it |
//! | `idle`, `gateway-idle` | wrote no global memory, and was not its warp's last |
//! | `line`, `gateway` | began at a `gateway` mark, and passed a direct `ask` on, or else wrote device memory |
//! | `stage` | began at a `stage` mark, and ran no handler |
//! | `status` | began at a `status` mark, and fenced for the host |
//! | `copy` | is a copy by the driver between the host and the device, and has only its bytes |
//! | `other`, `gateway-other` | did anything else |

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::pass::{COUNTER_NAMES, Counter, Counts, Key, Pass, bucket};
use super::traces::Trace;
use crate::device::DEVICE;
use crate::ptx::Program;
use crate::report;
use crate::settings::Settings;

const HEADER: &str = "kind\tactor\tmessage\tcalls\tcounter\tpasses\ttotal\tmedian\tmost\thistogram";

static TABLE: Mutex<BTreeMap<Key, Entry>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct Entry {
    /// For each counter, the passes that are not in the file yet.
    unsaved: [Histogram; COUNTER_NAMES.len()],
    /// The instructions of all passes so far, from which a typical one is picked for its trace.
    lengths: Histogram,
    trace: Option<Trace>,
}

#[derive(Default)]
struct Histogram {
    passes: u64,
    total: u64,
    /// How many passes had each value.
    values: BTreeMap<u64, u64>,
}

impl Histogram {
    fn add(&mut self, value: u64) {
        self.passes += 1;
        self.total += value;
        *self.values.entry(bucket(value)).or_default() += 1;
    }

    fn merge(&mut self, other: &Self) {
        self.passes += other.passes;
        self.total += other.total;
        for (&value, passes) in &other.values {
            *self.values.entry(value).or_default() += passes;
        }
    }

    /// Of two middle values, the greater.
    fn median(&self) -> u64 {
        let mut seen = 0;
        let middle = self.values.iter().find(|&(_, passes)| {
            seen += passes;
            2 * seen > self.passes
        });
        middle.map_or(0, |(&value, _)| value)
    }

    /// The last five columns of a row.
    fn columns(&self) -> String {
        let most = self.values.keys().next_back().unwrap_or(&0);
        let values: Vec<_> = self.values.iter().map(|(value, n)| format!("{value}:{n}")).collect();
        format!("{}\t{}\t{}\t{most}\t{}", self.passes, self.total, self.median(), values.join(" "))
    }

    fn parse(columns: &[&str]) -> Option<Self> {
        let [passes, total, _, _, values] = columns else { return None };
        let pair = |text: &str| {
            let (value, passes) = text.split_once(':')?;
            value.parse().ok().zip(passes.parse().ok())
        };
        let values = values.split(' ').map(pair).collect::<Option<_>>()?;
        Some(Self { passes: passes.parse().ok()?, total: total.parse().ok()?, values })
    }
}

fn table() -> MutexGuard<'static, BTreeMap<Key, Entry>> {
    TABLE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn record(pass: &Pass, program: &Program) {
    let mut table = table();
    for key in pass.keys() {
        let entry = table.entry(key).or_default();
        for (histogram, value) in entry.unsaved.iter_mut().zip(pass.counts.0) {
            histogram.add(value);
        }
        if DEVICE.settings.traces.is_some() {
            let length = pass.counts[Counter::Instructions];
            entry.lengths.add(length);
            let median = entry.lengths.median();
            let is_better = |old: &Trace| length.abs_diff(median) < old.length.abs_diff(median);
            if entry.trace.as_ref().is_none_or(is_better) {
                entry.trace = Some(Trace::new(pass, program));
            }
        }
    }
}

/// Counts a copy between the host and the device as a pass of its own.
pub fn record_copy(bytes: usize, is_to_host: bool) {
    if DEVICE.settings.costs.is_some() {
        let mut counts = Counts::default();
        counts[if is_to_host { Counter::HostBytesWritten } else { Counter::HostBytesRead }] =
            bytes as u64;
        let (mut table, key) =
            (table(), Key { kind: "copy", message_type: Default::default(), calls: 0 });
        let histograms = table.entry(key).or_default().unsaved.iter_mut();
        histograms.zip(counts.0).for_each(|(histogram, value)| histogram.add(value));
    }
}

/// Checks that the counts can be saved, before anything runs.
pub fn prepare(settings: &Settings) -> Result<(), String> {
    if let Some(path) = &settings.costs {
        let merged = merge_into(path, BTreeMap::new());
        merged.map_err(|error| format!("WARPRING_SIM_COSTS: {}: {error}", path.display()))?;
    }
    if let Some(folder) = &settings.traces {
        let created = fs::create_dir_all(folder);
        created.map_err(|error| format!("WARPRING_SIM_TRACES: {}: {error}", folder.display()))?;
    }
    Ok(())
}

/// Saves what has been counted since the last call.
pub fn flush() {
    let Some(path) = &DEVICE.settings.costs else { return };
    // The lock is held to the end, so the exit handler's call waits for one that is writing.
    let mut table = table();
    let mut rows = BTreeMap::new();
    for (key, entry) in table.iter_mut().filter(|(_, entry)| entry.unsaved[0].passes != 0) {
        let (kind, names, calls) = (key.kind, &key.message_type, key.calls);
        for (counter, histogram) in COUNTER_NAMES.iter().zip(std::mem::take(&mut entry.unsaved)) {
            let label = format!("{kind}\t{}\t{}\t{calls}\t{counter}", names.actor, names.message);
            rows.insert(label, histogram);
        }
        if let Some((trace, folder)) = entry.trace.as_mut().zip(DEVICE.settings.traces.as_ref())
            && let Err(error) = trace.save(folder, key)
        {
            report(format_args!("cannot save a trace in {}: {error}", folder.display()));
        }
    }
    if !rows.is_empty()
        && let Err(error) = merge_into(path, rows)
    {
        report(format_args!("cannot save the costs in {}: {error}", path.display()));
    }
}

/// Adds rows, each under its first five columns, to those in the file.
fn merge_into(path: &Path, mut rows: BTreeMap<String, Histogram>) -> io::Result<()> {
    let mut file =
        File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    file.lock()?;
    let mut old = String::new();
    file.read_to_string(&mut old)?;
    for line in old.lines().filter(|&line| line != HEADER) {
        let columns: Vec<_> = line.split('\t').collect();
        let histogram = columns.get(5..).and_then(Histogram::parse);
        let histogram = histogram.ok_or_else(|| io::Error::other("it is not a file of costs"))?;
        rows.entry(columns[..5].join("\t")).or_default().merge(&histogram);
    }
    let mut new = format!("{HEADER}\n");
    for (label, histogram) in rows {
        _ = writeln!(new, "{label}\t{}", histogram.columns());
    }
    file.rewind()?;
    file.write_all(new.as_bytes())?;
    file.set_len(new.len() as u64)
}
