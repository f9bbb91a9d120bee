//! `warpring sim --costs`: runs the program, and prints the simulator's counts for each message type.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::{self, Write};
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::Arc;

use anyhow::{Context, Result};
use signal_hook::consts::SIGINT;

use super::registers;
use super::table::align;

/// The table's columns after the first four: a heading, and the simulator's counter.
const COLUMNS: [(&str, &str); 9] = [
    ("instructions", "instructions"),
    ("host reads", "serial-host-reads"),
    ("host stores", "host-stores"),
    ("system fences", "system-fences"),
    ("device fences", "device-fences"),
    ("sectors loaded", "sectors-loaded"),
    ("sectors stored", "sectors-stored"),
    ("stack accesses", "stack-accesses"),
    ("split barriers", "split-barriers"),
];

/// The passes that handled one type of message.
#[derive(Default)]
struct Passes<'a> {
    count: u64,
    /// How many lanes ran a handler for that type.
    calls: u64,
    totals: HashMap<&'a str, u64>,
}

pub fn run(mut command: Command) -> Result<ExitCode> {
    let file = tempfile::NamedTempFile::new().context("cannot create a file for the counts")?;
    let modules = tempfile::tempdir().context("cannot create a folder for the modules")?;
    command.env("WARPRING_SIM_MODULES", modules.path());
    // Ctrl-C ends the program alone, so that the counts so far are still printed.
    signal_hook::flag::register(SIGINT, Arc::default())?;
    let status = (command.env("WARPRING_SIM_COSTS", file.path()).status())
        .with_context(|| format!("cannot run `{}`", command.get_program().display()))?;
    let counts = fs::read_to_string(file.path()).ok();
    let table = counts.as_deref().and_then(table);
    // The exit status is the program's, whatever becomes of the table.
    drop(write!(io::stderr(), "{}", table.as_deref().unwrap_or("the counts cannot be read")));
    let registers = registers::tables(modules.path());
    drop(writeln!(
        io::stderr(),
        "{}",
        registers.unwrap_or_else(|it| format!("\nNo registers are counted: {it}"))
    ));
    Ok(exit_code(status))
}

/// A program that a signal ended has the status that a shell would give it.
fn exit_code(status: ExitStatus) -> ExitCode {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return ExitCode::from(128 + signal as u8);
    }
    ExitCode::from(status.code().unwrap_or(1) as u8)
}

/// Adds up the rows of the simulator's file by actor and message type.
fn by_message_type(counts: &str) -> Option<BTreeMap<String, Passes<'_>>> {
    let mut types = BTreeMap::<_, Passes>::new();
    for line in counts.lines().skip(1) {
        let columns: Vec<_> = line.split('\t').collect();
        let [_, actor, message, calls, counter, passes, total, ..] = columns[..] else {
            return None;
        };
        let (calls, passes): (u64, u64) = (calls.parse().ok()?, passes.parse().ok()?);
        if calls == 0 {
            continue;
        }
        let entry = types.entry(format!("{actor}: {message}")).or_default();
        *entry.totals.entry(counter).or_default() += total.parse::<u64>().ok()?;
        if counter == "instructions" {
            entry.count += passes;
            entry.calls += calls * passes;
        }
    }
    Some(types)
}

fn table(counts: &str) -> Option<String> {
    let types = by_message_type(counts)?;
    if types.is_empty() {
        let advice = "does the program use the CUDA back end, with the feature `cuda`?";
        return Some(format!("no handler ran on the simulator: {advice}"));
    }
    let headings = ["actor: message", "passes", "handler calls", "lane use"];
    let headings = headings.into_iter().chain(COLUMNS.map(|(heading, _)| heading));
    let split = |heading: &'static str| heading.split_once(' ').unwrap_or(("", heading));
    let (upper, lower): (Vec<_>, Vec<_>) = headings.map(split).unzip();
    let mut rows =
        Vec::from([upper, lower].map(|row| Vec::from_iter(row.into_iter().map(Into::into))));
    for (name, passes) in types {
        let total = |counter| passes.totals.get(counter).map(|&total| total as f64);
        let mean = |total: f64| format!("{:.1}", total / passes.count as f64);
        let lane_use = total("lane-instructions")? / (32.0 * total("instructions")?);
        let mut row = vec![name, passes.count.to_string(), mean(passes.calls as f64)];
        row.push(format!("{:.0}%", 100.0 * lane_use));
        for (_, counter) in COLUMNS {
            row.push(mean(total(counter)?));
        }
        rows.push(row);
    }
    let title = "The mean cost of a warp's pass, counted on the simulator. These are not times.";
    Some(format!("{title}\n{}", align(&rows)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_has_the_means_over_all_passes_of_its_message_type() {
        let mut counts = String::from("heading\nidle\t\t\t0\tinstructions\t9\t900\n");
        for (label, passes, total) in
            [("mixed\tBank\tPay\t1", 1, 10), ("message\tBank\tPay\t9", 3, 90)]
        {
            counts += &format!("{label}\tlane-instructions\t{passes}\t{}\n", 8 * total);
            for (_, counter) in COLUMNS {
                counts += &format!("{label}\t{counter}\t{passes}\t{total}\n");
            }
        }
        let table = table(&counts).unwrap();
        let row: Vec<_> = table.lines().skip(3).flat_map(str::split_whitespace).collect();
        assert_eq!(row[..5], ["Bank:", "Pay", "4", "7.0", "25%"]);
        assert_eq!(row[5..], ["25.0"; 9]);
    }
}
