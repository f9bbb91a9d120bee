//! The alerts and the summary, against a calculation in exact integers.

use std::collections::HashMap;

use serde_json::Value;

use crate::monitor;
use crate::support::{FLIGHT_COLUMNS, FLIGHTS, generated};

/// Checks every alert for a file of whole numbers, and returns how many there are.
fn check(content: &[u8], columns: &str, sigma: i128, min_history: i128, flags: &str) -> usize {
    let outcome = monitor(content, &format!("{columns} {flags} --format jsonl")).ok();
    let mut printed = outcome.stdout.lines().map(|line| line.parse::<Value>().unwrap());

    let names: Vec<_> = columns.split(' ').collect();
    let mut sums = HashMap::<String, (i128, i128, i128)>::new();
    let (mut used, mut skipped, mut alerts) = (0, 0, 0);
    for row in csv::Reader::from_reader(content).deserialize::<HashMap<String, String>>() {
        let row = row.unwrap();
        let (key, value) = (&row[names[1]], &row[names[3]]);
        if key == "NA" || value == "NA" {
            skipped += 1;
            continue;
        }
        used += 1;
        let (value, history) =
            (value.parse::<i128>().unwrap(), sums.entry(key.clone()).or_default());
        let (n, sum, squares) = *history;
        *history = (n + 1, sum + value, squares + value * value);
        // The variance times n(n - 1), and the distance from the mean times n.
        let (spread, distance) = (n * squares - sum * sum, n * value - sum);
        if n >= min_history && spread > 0 && distance.pow(2) * (n - 1) > sigma.pow(2) * spread * n {
            alerts += 1;
            let alert = printed.next().expect("another alert");
            assert!(alert["row"] == used + skipped && alert["key"] == **key, "{alert}");
            let mean = sum as f64 / n as f64;
            let stddev = (spread as f64 / (n * (n - 1)) as f64).sqrt();
            let score = (value as f64 - mean) / stddev;
            let fields = ["value", "mean", "stddev", "score"];
            for (field, exact) in fields.into_iter().zip([value as f64, mean, stddev, score]) {
                assert!((alert[field].as_f64().unwrap() - exact).abs() < 1e-9, "{field}: {alert}");
            }
        }
    }
    assert_eq!(printed.next(), None);
    let keys = sums.len();
    let summary = format!("{used} rows used, {skipped} skipped, {keys} keys, {alerts} alerts");
    assert_eq!(outcome.stderr, format!("{summary}\nback end: cpu (1 thread)\n"));
    alerts
}

#[test]
fn the_flights_at_the_defaults() {
    assert!(check(FLIGHTS, FLIGHT_COLUMNS, 4, 30, "") > 20);
}

#[test]
fn the_flights_with_other_settings() {
    assert!(check(FLIGHTS, FLIGHT_COLUMNS, 2, 5, "--sigma 2 --min-history 5") > 50);
}

#[test]
fn histories_survive_while_the_kernel_grows() {
    let rows = generated(70_000, 3);
    assert!(
        check(rows.as_bytes(), "--key k --value v", 1, 2, "--sigma 1 --min-history 2") > 10_000
    );
}

#[test]
fn a_header_alone_is_no_error() {
    assert_eq!(check(b"k,v", "--key k --value v", 4, 30, ""), 0);
}
