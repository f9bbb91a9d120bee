//! `warpring bench`. No test here depends on how fast anything is.

mod baselines;

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Outcome, file, run, warpring};

const MESSAGING: [&str; 9] = [
    "ask",
    "tell",
    "bulk-tell",
    "bulk-ask",
    "launch",
    "k2k-long",
    "k2k-relay-long",
    "keyed-bulk-ask",
    "keyed-relay",
];

/// A short run, on which a GPU is hidden.
fn bench(arguments: &str) -> Command {
    let mut command = warpring(&format!("bench --quick --warmup 1 --iterations 2 {arguments}"));
    command.env("CUDA_VISIBLE_DEVICES", "");
    command
}

fn report(outcome: &Outcome) -> Value {
    serde_json::from_str(&outcome.stdout).unwrap()
}

fn rows(outcome: &Outcome) -> Vec<Value> {
    report(outcome)["rows"].as_array().unwrap().clone()
}

#[test]
fn every_messaging_workload_matches_its_oracle_and_is_described() {
    let filter = format!("--filter ^({})$", MESSAGING.join("|"));
    let outcome = run(&mut bench(&format!("--backend cpu --format json {filter}"))).ok();
    let rows = rows(&outcome);
    assert_eq!(rows.iter().map(|row| &row["workload"]).collect::<Vec<_>>(), MESSAGING);
    for row in &rows {
        let facts = ["backend", "tier", "status", "oracle_matches", "fallback_reason", "problems"];
        let expected = json!(["cpu", "production", "passed", true, null, []]);
        assert_eq!(json!(facts.map(|name| &row[name])), expected, "{row}");
        let time = |name| row["timing"][name].as_f64().unwrap();
        assert!(0.0 < time("p50_ns") && time("p50_ns") <= time("p99_ns"), "{row}");
        assert_eq!(row["timing"]["iterations"], 2);
        assert_eq!(row["timing"]["unstable"], time("cv") > 0.05);
        assert!(row["timing_scope"].as_str().unwrap().starts_with("host clock"));
        assert!(row["launch_shape"]["workers"].as_u64() >= Some(1));
        let prints = &row["fingerprints"];
        assert!(prints["compiler"].as_str().unwrap().starts_with("rustc "));
        assert!(prints["device"].is_string() && prints["ptx"].is_null());
    }
    let (ask, bulk_tell) = (&rows[0], &rows[2]);
    assert_eq!(ask["timing"]["samples"], 2 * ask["scale"].as_u64().unwrap());
    assert_eq!(bulk_tell["launch_shape"]["actors"], bulk_tell["scale"]);
    assert_eq!(bulk_tell["bytes_moved"], 8 * bulk_tell["scale"].as_u64().unwrap());

    // A row keeps its work for as long as it keeps its name, so that baselines compare.
    let messages = rows[5..7].iter().map(|row| row["bytes_moved"].as_u64().unwrap() / 8);
    assert_eq!(Vec::from_iter(messages), [200_192, 199_992]);

    let report = report(&outcome);
    let keys: Vec<_> = report.as_object().unwrap().keys().collect();
    assert_eq!(keys, ["non_claims", "rows", "version"]);
    assert_eq!(report["version"], 1);
    assert!(report["non_claims"].to_string().contains("ROCm"));
}

#[test]
fn every_heavy_workload_matches_its_oracle() {
    let filter = "--filter ^(add-|p-adic|sheaf-|pbit-)";
    let rows = rows(&run(&mut bench(&format!("--backend cpu --format json {filter}"))).ok());
    assert_eq!(rows.len(), 12);
    for row in &rows {
        assert_eq!(json!([row["status"], row["oracle_matches"]]), json!(["passed", true]), "{row}");
    }
    let named = |name| rows.iter().find(|row| row["workload"] == name).unwrap();
    assert!(named("add-16m")["figures"]["fraction_of_copy"].is_number());
    assert!(named("sheaf-missing")["launch_shape"].is_null());
}

#[test]
fn every_everyday_call_matches_its_oracle() {
    let rows = rows(&run(&mut bench("--backend cpu --format json --filter ^everyday-")).ok());
    assert_eq!(rows.len(), 21);
    for row in &rows {
        assert_eq!(json!([row["status"], row["oracle_matches"]]), json!(["passed", true]), "{row}");
    }
}

#[test]
fn every_workload_in_rounds_matches_its_plain_loop() {
    let rows = rows(&run(&mut bench("--backend cpu --format json --filter ^(rounds|model)-")).ok());
    assert_eq!(rows.len(), 14);
    for row in &rows {
        assert_eq!(json!([row["status"], row["oracle_matches"]]), json!(["passed", true]), "{row}");
    }
    // The empty round has no plain loop, and the three long runs of Circles check a sample of their agents.
    let is_compared = |row: &&Value| row["figures"]["over_plain_on_two_threads"].is_number();
    assert_eq!(rows.iter().filter(is_compared).count(), 10);
}

#[test]
fn an_absent_back_end_has_unavailable_rows_that_say_why() {
    let rows = rows(&run(&mut bench("--backend cuda --format json")).ok());
    assert!(rows.iter().any(|row| row["workload"] == "bare-flag"));
    for row in rows {
        let facts = ["backend", "status", "timing", "oracle_matches"].map(|name| &row[name]);
        assert_eq!(json!(facts), json!(["cuda", "unavailable", null, null]));
        assert!(row["fallback_reason"].is_string());
    }
}

#[test]
fn the_default_is_both_back_ends_and_auto_is_one_with_its_reason() {
    let brief = |arguments| {
        let rows = rows(&run(&mut bench(&format!("--filter ^ask --format json {arguments}"))).ok());
        let brief = |row: &Value| json!([row["backend"], row["fallback_reason"].is_string()]);
        rows.iter().map(brief).collect::<Value>()
    };
    assert_eq!(brief(""), json!([["cpu", false], ["cuda", true]]));
    assert_eq!(brief("--backend cuda,cpu"), json!([["cuda", true], ["cpu", false]]));
    assert_eq!(brief("--backend auto"), json!([["cpu", true]]));
}

#[test]
fn the_saved_report_is_the_printed_one() {
    let saved = file("");
    let outcome = run(bench("--filter ^ask --format json --save").arg(saved.path())).ok();
    assert_eq!(std::fs::read_to_string(saved.path()).unwrap(), outcome.stdout);
}

/// The absent GPU's row ends at once, and the CPU's row would take years.
#[test]
fn a_killed_run_has_saved_the_rows_that_ended() {
    let saved = file("");
    let mut command = warpring("bench --backend cuda,cpu --filter ^ask --warmup 4000000000 --save");
    let mut child = command.arg(saved.path()).env("CUDA_VISIBLE_DEVICES", "").spawn().unwrap();
    let read = || std::fs::read(saved.path()).unwrap();
    let patience = Instant::now() + Duration::from_secs(60);
    while read().is_empty() && Instant::now() < patience {
        std::thread::sleep(Duration::from_millis(10));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    let report: Value = serde_json::from_slice(&read()).unwrap();
    let rows = report["rows"].as_array().unwrap();
    assert_eq!(json!([rows.len(), rows[0]["backend"]]), json!([1, "cuda"]));
}

/// A latency has no limit, so this passes at any speed.
#[test]
fn tiers_gives_three_rows_and_their_ratios() {
    let rows = rows(&run(&mut bench("--backend cpu --filter ^ask --tiers --format json")).ok());
    let brief =
        |row: &Value| json!([row["tier"], row["status"], row["figures"]["tier_ratio"].is_number()]);
    assert_eq!(
        rows.iter().map(brief).collect::<Value>(),
        json!([
            ["production", "passed", false],
            ["observable", "passed", true],
            ["checked", "passed", true]
        ])
    );
}

#[test]
fn the_other_formats_have_the_same_rows() {
    let printed = |format| run(&mut bench(&format!("--filter ^ask --format {format}"))).ok().stdout;
    let table = printed("table");
    let starts = |line: &str| line.split_whitespace().take(5).collect::<Vec<_>>().join(" ");
    assert_eq!(
        table.lines().take(3).map(starts).collect::<Vec<_>>(),
        [
            "workload backend tier scale status",
            "ask cpu production 500 passed",
            "ask cuda production 500 unavailable"
        ]
    );
    assert!(table.contains("cuda is unavailable: ") && table.contains("ROCm"), "{table}");

    let markdown = printed("markdown");
    let lines: Vec<_> = markdown.lines().take_while(|line| !line.is_empty()).collect();
    assert!(lines.len() == 4 && lines.iter().all(|line| line.matches('|').count() == 14));
    assert!(lines[2].starts_with("| ask | cpu | production | 500 | passed |"), "{markdown}");

    let text = printed("csv");
    let mut csv = csv::Reader::from_reader(text.as_bytes());
    let header = csv.headers().unwrap().clone();
    let records: Vec<_> = csv.records().map(Result::unwrap).collect();
    let field = |row: usize, name| &records[row][header.iter().position(|it| it == name).unwrap()];
    assert_eq!((records.len(), field(0, "oracle_matches"), field(1, "p50_ns")), (2, "true", ""));
    assert!(field(0, "p50_ns").parse::<f64>().unwrap() > 0.0);
    assert!(field(0, "timing_scope").contains("one ask, from"));
}

#[test]
fn a_trace_has_an_arrow_from_each_send_to_its_handler() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.json");
    run(bench("--backend cpu --filter ^(ask|k2k-long)$ --trace").arg(&path)).ok();
    let trace: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let of = |phase: &'static str| events.iter().filter(move |event| event["ph"] == phase);
    let slice_at = |end: &Value| {
        let is_it = |slice: &&Value| ["pid", "tid", "ts"].iter().all(|key| slice[key] == end[key]);
        of("X").find(is_it).unwrap()["name"].as_str().unwrap()
    };

    let mut messages = std::collections::BTreeSet::new();
    for start in of("s") {
        let finish = of("f").find(|finish| finish["id"] == start["id"]).unwrap();
        let message = start["name"].as_str().unwrap();
        assert_eq!(slice_at(start), format!("send {message}"));
        assert_eq!(slice_at(finish), format!("handle {message}"));
        assert!(start["ts"].as_f64() <= finish["ts"].as_f64());
        messages.insert(message);
    }
    assert_eq!(Vec::from_iter(messages), ["Mix", "Scatter", "Token"]);
    assert_eq!(of("X").filter(|slice| slice["name"] == "launch kernels").count(), 2);
}

#[test]
fn bad_options_are_explained_before_anything_runs() {
    for (arguments, parts) in [
        ("--filter (", &["--filter"][..]),
        ("--filter nothing-at-all", &["matches no workload", "bulk-tell"]),
        ("--filter ^bare --backend cpu", &["CUDA back end alone"]),
        ("--backend cpu,cpu", &["one back end"]),
        ("--backend auto,cuda", &["one back end"]),
        ("--save no/such/folder", &["cannot save the report to no/such/folder"]),
        ("--save .", &["not a regular file"]),
        ("--iterations 0", &["--iterations"]),
        ("--tolerance -1", &["--tolerance", "0 or more"]),
        ("--tolerance NaN", &["--tolerance", "finite"]),
        ("--format xml", &["markdown"]),
        ("--trace no/such/folder", &["cannot write the trace to no/such/folder"]),
        ("--baseline no-such-file", &["cannot use the baseline no-such-file"]),
    ] {
        assert_eq!(run(&mut warpring(&format!("bench {arguments}"))).fails_with(parts).stdout, "");
    }
}

#[test]
fn a_row_that_is_out_of_time_ends_with_one_measured_iteration() {
    let options = "--backend cpu --format json --filter ^ask$ --row-seconds 0";
    let mut command = warpring(&format!("bench --quick --warmup 5 --iterations 9 {options}"));
    let rows = rows(&run(&mut command).ok());
    assert_eq!(rows[0]["timing"]["samples"], rows[0]["scale"]);
}
