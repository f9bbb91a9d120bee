//! `--baseline`. The stored times are replaced by absurd ones, so that the verdict is certain.

use serde_json::{Value, json};

use super::{bench, report, rows};
use crate::support::{Outcome, file, run};

/// Written by version 0.1.0. Every later version must read it.
const STORED: &str = include_str!("baseline-v1.json");
const SLOW: f64 = 1e12;
const FAST: f64 = 1e-3;

fn stored(change: impl FnOnce(&mut Value)) -> String {
    let mut baseline = serde_json::from_str(STORED).unwrap();
    change(&mut baseline);
    format!("{baseline:#}")
}

fn with_ask_at(nanoseconds: f64) -> String {
    stored(|baseline| baseline["rows"][0]["timing"]["p50_ns"] = json!(nanoseconds))
}

fn against(baseline: impl AsRef<[u8]>, arguments: &str) -> Outcome {
    let arguments = format!("--backend cpu --filter ^ask --format json {arguments} --baseline");
    run(bench(&arguments).arg(file(baseline).path()))
}

#[test]
fn the_stored_baseline_is_compared_by_its_medians() {
    let row = &rows(&against(STORED, "--tolerance 1e15").ok())[0];
    let old = serde_json::from_str::<Value>(STORED).unwrap()["rows"][0]["timing"]["p50_ns"].clone();
    let [now, ratio, then] = [&row["timing"]["p50_ns"], &row["figures"]["baseline_ratio"], &old]
        .map(|number| number.as_f64().unwrap());
    assert!((ratio * then / now - 1.0).abs() < 1e-9, "{row}");
}

/// Version 0.1.0 wrote it with `--quick`. A row may do other work only under another name.
#[test]
fn each_row_of_a_stored_report_that_still_exists_is_compared_and_has_the_same_fields() {
    let stored = include_str!("report-v1.json");
    let arguments = "--backend cpu --format json --tolerance 1e15 --baseline";
    let new_rows = rows(&run(bench(arguments).arg(file(stored).path())).ok());
    let old_rows = serde_json::from_str::<Value>(stored).unwrap()["rows"].take();
    assert_eq!(old_rows.as_array().unwrap().len(), 19);
    let is_gone = |old: &Value| old["workload"] == "k2k" || old["workload"] == "k2k-relay";
    for old in old_rows.as_array().unwrap().iter().filter(|old| !is_gone(old)) {
        let new = new_rows.iter().find(|new| new["workload"] == old["workload"]).unwrap();
        assert!(new["figures"]["baseline_ratio"].is_number(), "{new}");
        for field in ["scale", "bytes_moved", "timing_scope"] {
            assert_eq!(new[field], old[field], "{new}");
        }
        assert_has_fields(new, old);
    }
}

fn assert_has_fields(new: &Value, old: &Value) {
    for (name, old) in old.as_object().into_iter().flatten() {
        assert_has_fields(new.get(name).unwrap_or_else(|| panic!("{new} lacks {name}")), old);
    }
}

#[test]
fn a_report_of_this_version_is_a_baseline() {
    let first = run(&mut bench("--filter ^ask --format json")).ok().stdout;
    let second = against(first, "--tolerance 1e15%").ok();
    assert!(rows(&second)[0]["figures"]["baseline_ratio"].is_number());
    assert!(!second.stdout.contains("the baseline's device"));
}

#[test]
fn a_regression_gives_status_1_and_still_the_whole_report() {
    against(with_ask_at(SLOW), "--tolerance 0").ok();
    let outcome = against(with_ask_at(FAST), "").fails_with(&["ask (cpu, production): regression"]);
    let row = &rows(&outcome)[0];
    assert_eq!((outcome.code, &row["oracle_matches"]), (Some(1), &json!(true)));
    assert!(row["problems"][0].as_str().unwrap().starts_with("regression"));
    against(with_ask_at(FAST), "--tolerance 1e18").ok();
}

#[test]
fn another_device_and_rows_that_were_not_compared_are_named() {
    let baseline = stored(|baseline| {
        baseline["rows"][0]["fingerprints"]["device"] = json!("an abacus");
        baseline["rows"][0]["timing"]["p50_ns"] = json!(SLOW);
    });
    let non_claims = report(&against(baseline, "--tiers").ok())["non_claims"].to_string();
    assert!(non_claims.contains("an abacus") && non_claims.contains("ask (cpu, checked)"));
}

#[test]
fn a_baseline_with_nothing_in_common_does_not_pass() {
    let baseline = stored(|baseline| baseline["rows"][0]["scale"] = json!(123));
    against(baseline, "").fails_with(&["cannot use the baseline", "no timed row", "scale"]);
}

#[test]
fn a_baseline_may_be_saved_as_windows_does() {
    let text = format!("\u{feff}{}", with_ask_at(SLOW).replace('\n', "\r\n"));
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    against(text, "").ok();
    against(utf16, "").ok();
}

#[test]
fn a_bad_baseline_is_explained_before_anything_runs() {
    for (baseline, parts) in [
        (String::new(), &["not the JSON of a benchmark report"][..]),
        ("workload,backend\n".into(), &["line 1"]),
        (STORED[..STORED.len() / 2].into(), &["EOF", "line"]),
        ("{}".into(), &["missing field `version`"]),
        (r#"{"version": 1}"#.into(), &["missing field `rows`"]),
        (r#"{"version": 2, "rows": "new"}"#.into(), &["has version 2", "reads version 1"]),
        (stored(|it| it["rows"][1]["timing"]["p50_ns"] = json!("soon")), &["\"soon\"", "line"]),
        (with_ask_at(0.0), &["row 1 (\"ask\")", "not positive"]),
        (stored(|it| it["rows"][1] = it["rows"][0].clone()), &["row 2", "repeats"]),
    ] {
        assert_eq!(against(baseline, "").fails_with(parts).stdout, "");
    }
}
