//! Compares Warpring's CPU back end with other libraries, on the same checked work.
//!
//! | row | peers | work |
//! | --- | --- | --- |
//! | ring | rtrb | 64-byte items through 1,024 slots to another thread, singly or in batches of up to 256. |
//! | envelope | ringkernel | Enqueue and dequeue on one thread, with no allocation. |
//! | `ask` | actix, kameo, ractor | The median of 300 asks of a counter on another thread. The floor is two bare rtrb rings, with both threads spinning. |
//! | `tell` and `quiescence` | Warpring's `ask` | The median of 300 such pairs of calls. |
//! | single `tell` | actix, kameo, ractor | 50,000 tells to that counter, and an ask of its total. |
//! | bulk `tell` | the same | Four messages to each of 100,000 counters, until all are handled. |
//! | bulk `ask` by key | the same, behind a `HashMap` | An `ask` of each of 100,000 counters. |
//! | spawn | actix, kameo, ractor | Starting 10,000 counters, until the last replies. |
//! | ring of actors, random relays | the same, and Erlang/OTP | 1,000 tokens each make 1,000 hops, round a ring of 1,000 actors or at random among 1 M. |
//! | models | plain loops, krABMaga | PHOLD, Schelling and Boids on two threads, with only the runs timed. |
//! | launch | ringkernel | `CpuRuntime::launch`, on a runtime that has launched before. |
//!
//! Warpring and Erlang have their default settings. The other actor libraries have unbounded mailboxes and no tracing.
//! kameo and ractor run on tokio's default pool, and actix on one arbiter for each core but the caller's. Where a row needs
//! no second thread, actix also runs on the caller's. In the token rows it has an arbiter on every core, with neighbours on
//! the same one. Those rows take up to 8 GB, and skip Erlang where `escript` is missing.

mod actors;
mod contest;
mod floor;
mod kernels;
mod keyed;
mod models;
mod ours;
mod rings;
mod tokens;
mod work;

use std::env;
use std::process::{Command, ExitCode, Stdio};

use serde_json::json;

use crate::contest::{Contest, Outcome};

const USAGE: &str = "\
Usage: warpring-peers [--json] [--ours] [--filter TEXT]...

  --json         Print a list of {name, peer, speedup, target} in place of the table
  --ours         Time Warpring alone, to compare two of its versions. The JSON is {name, ns}
  --filter TEXT  Run only the rows whose name has this text. May be given several times";

/// A row's name, the speedup that it aims at, and its set-up.
type Row = (&'static str, f64, fn() -> Contest);

const ROWS: [Row; 22] = [
    ("ring across threads, 64 B, single", 1.0, rings::single),
    ("ring across threads, 64 B, batched", 1.0, rings::batched),
    ("envelope enqueue and dequeue, 256 B", 1.5, kernels::envelopes),
    ("ask across threads, p50", 10.0, || Contest::new(41, ours::ask(), actors::ask)),
    ("ask against a bare ping-pong, p50", 0.33, || Contest::new(201, ours::ask(), floor::ask)),
    ("tell and quiescence against ask, p50", 0.05, || {
        Contest::new(41, ours::tell_and_quiescence(), || vec![("Warpring's ask", ours::ask())])
    }),
    ("single tell across threads", 10.0, || Contest::new(31, ours::tell(), actors::tell)),
    ("bulk tell to 100,000 actors", 40.0, || Contest::new(7, ours::bulk(), actors::bulk)),
    ("bulk ask by key, 100,000 actors", 15.0, || {
        Contest::new(7, keyed::by_key(), actors::ask_by_key)
    }),
    ("bulk ask by key against by index", 0.7, || {
        Contest::new(101, keyed::by_key(), keyed::by_index)
    }),
    ("ring of 1,000 actors, 1,000 tokens", 4.0, tokens::ring),
    ("random relays among 1 M actors", 4.0, tokens::relay),
    ("spawn, for each of 10,000 actors", 50.0, || Contest::new(11, ours::spawn(), actors::spawn)),
    ("launch a kernel", 10.0, kernels::launch),
    ("model: PHOLD, 100,000 processes", 4.0, || models::phold(100_000)),
    ("model: PHOLD, 1 M processes", 4.0, || models::phold(1_000_000)),
    ("model: Schelling, side 1,000", 1.5, || models::schelling(1000, 1)),
    ("model: Schelling, 64 of side 100", 1.5, || models::schelling(100, 64)),
    ("model: Schelling, krABMaga's side 100", 2.0, || models::schelling_beside_krabmaga(100)),
    ("model: Schelling, krABMaga's side 400", 2.0, || models::schelling_beside_krabmaga(400)),
    ("model: Boids, 1,000", 2.0, || models::boids(1000)),
    ("model: Boids, 64,000", 2.0, || models::boids(64_000)),
];

/// Names the one row that a child process is to run.
const CHILD: &str = "WARPRING_PEERS_ROW";

/// Runs a row in a process of its own, so that its result does not depend on which ran before it.
/// The child gets the same arguments, and prints JSON.
fn run_apart(name: &str) -> Vec<u8> {
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(env::args_os().skip(1)).env(CHILD, name).stderr(Stdio::inherit());
    let output = child.output().unwrap();
    assert!(output.status.success(), "the row {name:?} failed");
    output.stdout
}

fn print_comparison(rows: &[&Row], as_json: bool) {
    if !as_json {
        println!(
            "{:<39}{:>12}{:>12}  {:<19}{:>9}{:>8}",
            "", "ours", "peer's", "peer", "speedup", "target"
        );
    }
    let mut list = Vec::new();
    for &&(name, target, _) in rows {
        let (peer, ours, theirs, speedup): (String, f64, f64, f64) =
            serde_json::from_slice(&run_apart(name)).unwrap();
        if as_json {
            list.push(json!({ "name": name, "peer": peer, "speedup": speedup, "target": target }));
        } else {
            let verdict = if speedup < target { "  missed" } else { "" };
            println!(
                "{name:<39}{ours:>9.1} ns{theirs:>9.1} ns  {peer:<19}{speedup:>8.2}x{target:>7}x{verdict}"
            );
        }
    }
    if as_json {
        println!("{:#}", json!(list));
    }
}

fn print_ours(rows: &[&Row], as_json: bool) {
    let mut list = Vec::new();
    for (name, ..) in rows {
        let time: f64 = serde_json::from_slice(&run_apart(name)).unwrap();
        if as_json {
            list.push(json!({ "name": name, "ns": time }));
        } else {
            println!("{name:<39}{time:>9.2} ns");
        }
    }
    if as_json {
        println!("{:#}", json!(list));
    }
}

fn main() -> ExitCode {
    let mut arguments = pico_args::Arguments::from_env();
    if arguments.contains(["-h", "--help"]) {
        println!("{USAGE}");
        return ExitCode::SUCCESS;
    }
    let (as_json, only_ours) = (arguments.contains("--json"), arguments.contains("--ours"));
    let filters = arguments.values_from_str::<_, String>("--filter");
    let (Ok(filters), []) = (filters, &arguments.finish()[..]) else {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    };

    if let Some((_, _, set_up)) =
        ROWS.iter().find(|(name, ..)| env::var(CHILD).is_ok_and(|row| row == *name))
    {
        if only_ours {
            println!("{}", json!(set_up().run_ours()));
        } else {
            let Outcome { peer, ours, theirs, speedup } = set_up().run();
            println!("{}", json!([peer, ours, theirs, speedup]));
        }
        return ExitCode::SUCCESS;
    }

    if let Some(text) = filters.iter().find(|text| !ROWS.iter().any(|row| row.0.contains(*text))) {
        eprintln!("error: no row's name has {text:?}");
        return ExitCode::from(2);
    }
    let is_chosen = |name: &str| filters.is_empty() || filters.iter().any(|it| name.contains(it));
    let rows: Vec<_> = ROWS.iter().filter(|(name, ..)| is_chosen(name)).collect();
    if only_ours {
        print_ours(&rows, as_json);
    } else {
        print_comparison(&rows, as_json);
    }
    ExitCode::SUCCESS
}
