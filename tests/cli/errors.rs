//! Input that cannot be used gets a message that names the cause.

use crate::files::gzip;
use crate::support::{run, warpring};
use crate::{SHORT, monitor};

#[test]
fn an_unknown_column_lists_the_columns() {
    for content in ["when,who,v\n1,a,2\n", "Report\n\nwhen;who;v\n1;a;2\n", "when\twho\tv"] {
        let message = r#"no column "k"; the columns are "when", "who", "v""#;
        assert_eq!(monitor(content, SHORT).fails_with(&[message]).stdout, "");
    }
    monitor("Report\na;b\n1,5;2,5\n", SHORT).fails_with(&[r#"no column "k""#]);
    monitor("Report\na,b\n1,2\n", SHORT).fails_with(&[r#"the columns are "a", "b""#]);
}

#[test]
fn a_column_must_be_unique_but_an_exact_name_wins() {
    monitor("k,v,v\n", SHORT).fails_with(&[r#"more than one column "v""#]);
    monitor("k,Ab,AB\n", "--key k --value ab").fails_with(&[r#""Ab", "AB""#]);
    assert!(monitor("k,V,v\na,text,1\n", SHORT).ok().counts().starts_with("1 rows used"));
}

#[test]
fn a_value_that_is_no_finite_number_names_its_row() {
    for value in ["abc", "inf", "-Infinity", "1e999", "12 kg", "#DIV/0!"] {
        let message = format!(r#"row 3: "{value}" in column "v" is not a finite number"#);
        monitor(format!("k,v\na,1\na,NA\n\na,{value}\n"), SHORT).fails_with(&[&message]);
    }
}

#[test]
fn a_message_quotes_a_field_short_and_harmless() {
    let outcome = monitor(format!("k,v\na,\x1b[2J{}\n", "x".repeat(5000)), SHORT);
    assert!(outcome.fails_with(&[r"\u{1b}[2Jxxx"]).stderr.len() < 200);
}

#[test]
fn the_alerts_before_an_error_are_printed_and_none_after_it() {
    for (bad, cause) in [("oops", "not a finite number"), ("1e200", "too far")] {
        let content = format!("k,v\na,1\na,3\na,5\na,99\na,{bad}\na,99999\n");
        let outcome = monitor(content, &format!("{SHORT} --format jsonl"));
        let alerts = outcome.fails_with(&["row 5: ", cause]).stdout;
        assert!(alerts.starts_with(r#"{"row":4,"#) && alerts.lines().count() == 1, "{alerts}");
    }
}

#[test]
fn an_ambiguous_number_asks_for_the_decimal_mark() {
    let content = "k;v\na;1.000\na;3.000\na;5.000\na;99.000\n";
    monitor(content, SHORT).fails_with(&[r#"row 1: "1.000""#, "--decimal"]);
    for (mark, alert) in [("point", "4,a,99,"), ("comma", "4,a,99000,")] {
        let outcome = monitor(content, &format!("{SHORT} --format csv --decimal {mark}"));
        assert!(outcome.ok().stdout.contains(alert));
    }
    monitor("k;v\na;1,5\na;2.5\n", SHORT).fails_with(&["row 2", "has a decimal point"]);
}

#[test]
fn a_malformed_row_is_named() {
    for (content, message) in [
        ("k,v\na,1\nb\n", "row 2: it has 1 field, and the header has 2"),
        ("k,v\na,1,5\n", "row 1: it has 3 fields, and the header has 2"),
        ("k,v,note\na,1,\na,1,5,\n", "row 2: it has 4 fields, and the header has 3"),
        ("k,v,note\na,1,5,\na,1,\n", "row 2: it has 3 fields, and row 1 has 4"),
        ("k,v\na,1\nk,v\n", "row 2: it repeats the header"),
        ("k,v\na,1\n\"b,2\nc,3\n", "row 2: a quote is left open"),
        ("k,v\n\"a,1\n\"b,2\n", "row 1: a quote is left open"),
        ("k,v\n\"a,1\n\"b\",2\n", "row 1: a quote is left open"),
    ] {
        monitor(content, SHORT).fails_with(&[message]);
    }
}

#[test]
fn what_is_no_csv_file_is_named() {
    let cut_short = gzip(b"k,v\na,1\n");
    for (content, message) in [
        (&b""[..], "empty"),
        (b"\n \r\n", "empty"),
        (b"PK\x03\x04\x14\0", "workbook"),
        (b"\x28\xb5\x2f\xfd\0", "zstd"),
        (b"k\0,\0v\0\n\0", "UTF-16"),
        (&cut_short[..cut_short.len() - 4], "cannot read"),
    ] {
        monitor(content, SHORT).fails_with(&[message]);
    }
    let folder = tempfile::tempdir().unwrap();
    for path in [folder.path(), &folder.path().join("absent.csv")] {
        run(warpring(&format!("monitor --backend cpu {SHORT}")).arg(path))
            .fails_with(&["cannot ", path.to_str().unwrap()]);
    }
}

#[test]
fn each_limit_is_reached_and_not_passed() {
    let line = |size: usize| format!("k,v,note\na,1,{}\n", "x".repeat(size - 4));
    monitor(line(1 << 20), SHORT).ok();
    monitor(line((1 << 20) + 1), SHORT).fails_with(&["row 1", "1 MiB"]);
    monitor("x".repeat(2 << 20), SHORT).fails_with(&["the header", "1 MiB"]);

    let key = |size| format!("k,v\n{},1\n", "x".repeat(size));
    monitor(key(1024), SHORT).ok();
    monitor(key(1025), SHORT).fails_with(&["row 1", "1024 bytes"]);

    let titles = |count| format!("{}k,v\n", "title\n".repeat(count));
    monitor(titles(99), SHORT).ok();
    monitor(titles(100), SHORT).fails_with(&["no column"]);

    let keys = "k,v\na,1\nb,1\na,1\nc,1\n";
    monitor(keys, &format!("{SHORT} --max-keys 3")).ok();
    monitor(keys, &format!("{SHORT} --max-keys 2")).fails_with(&["row 4", "--max-keys"]);
}

#[test]
fn sigma_must_be_finite_and_not_negative() {
    for sigma in ["-1", "nan", "inf"] {
        monitor("k,v\n", &format!("{SHORT} --sigma {sigma}")).fails_with(&["--sigma", "finite"]);
    }
}
