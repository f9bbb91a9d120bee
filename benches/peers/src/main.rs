//! Compares Warpring's CPU back end with other libraries, on the same checked work.

mod actors;
mod contest;
mod floor;
mod kernels;
mod ours;
mod rings;
mod work;

use std::env;
use std::process::{Command, ExitCode, Stdio};

use serde_json::json;

use crate::contest::{Contest, Outcome};

const USAGE: &str = "\
Usage: warpring-peers [--json] [--filter TEXT]

  --json         Print a list of {name, peer, speedup, target} in place of the table
  --filter TEXT  Run only the rows whose name has this text";

/// A row's name, the speedup that it aims at, and its set-up.
type Row = (&'static str, f64, fn() -> Contest);

const ROWS: [Row; 9] = [
    ("ring across threads, 64 B, single", 1.0, rings::single),
    ("ring across threads, 64 B, batched", 1.0, rings::batched),
    ("envelope enqueue and dequeue, 256 B", 1.5, kernels::envelopes),
    ("ask across threads, p50", 10.0, || Contest::new(41, ours::ask(), actors::ask())),
    ("ask against a bare ping-pong, p50", 0.33, || Contest::new(201, ours::ask(), floor::ask())),
    ("single tell across threads", 5.0, || Contest::new(31, ours::tell(), actors::tell())),
    ("bulk tell to 100,000 actors", 15.0, || Contest::new(7, ours::bulk(), actors::bulk())),
    ("spawn, for each of 10,000 actors", 50.0, || Contest::new(11, ours::spawn(), actors::spawn())),
    ("launch a kernel", 10.0, kernels::launch),
];

/// Names the one row that a child process is to run.
const CHILD: &str = "WARPRING_PEERS_ROW";

/// Runs a row in a process of its own, so that its result does not depend on which ran before it.
fn run_apart(name: &str) -> Outcome {
    let mut child = Command::new(env::current_exe().unwrap());
    let output = child.env(CHILD, name).stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "the row {name:?} failed");
    let (peer, ours, theirs, speedup) = serde_json::from_slice(&output.stdout).unwrap();
    Outcome { peer, ours, theirs, speedup }
}

fn main() -> ExitCode {
    if let Some((_, _, set_up)) =
        ROWS.iter().find(|(name, ..)| env::var(CHILD).is_ok_and(|row| row == *name))
    {
        let Outcome { peer, ours, theirs, speedup } = set_up().run();
        println!("{}", json!([peer, ours, theirs, speedup]));
        return ExitCode::SUCCESS;
    }
    let mut arguments = pico_args::Arguments::from_env();
    if arguments.contains(["-h", "--help"]) {
        println!("{USAGE}");
        return ExitCode::SUCCESS;
    }
    let as_json = arguments.contains("--json");
    let filter = arguments.opt_value_from_str::<_, String>("--filter");
    let (Ok(filter), []) = (filter.map(Option::unwrap_or_default), &arguments.finish()[..]) else {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    };
    let rows: Vec<_> = ROWS.iter().filter(|(name, ..)| name.contains(&filter)).collect();
    if rows.is_empty() {
        eprintln!("error: no row's name has {filter:?}");
        return ExitCode::from(2);
    }

    let outcomes = rows.into_iter().map(|&(name, target, _)| (name, target, run_apart(name)));
    if as_json {
        let mut list = Vec::new();
        for (name, target, Outcome { peer, speedup, .. }) in outcomes {
            list.push(json!({ "name": name, "peer": peer, "speedup": speedup, "target": target }));
        }
        println!("{:#}", json!(list));
    } else {
        println!(
            "{:<37}{:>12}{:>12}  {:<19}{:>9}{:>8}",
            "", "ours", "peer's", "peer", "speedup", "target"
        );
        for (name, target, Outcome { peer, ours, theirs, speedup }) in outcomes {
            let verdict = if speedup < target { "  missed" } else { "" };
            println!(
                "{name:<37}{ours:>9.1} ns{theirs:>9.1} ns  {peer:<19}{speedup:>8.2}x{target:>7}x{verdict}"
            );
        }
    }
    ExitCode::SUCCESS
}
