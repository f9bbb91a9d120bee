//! What the three output formats print.

use serde_json::Value;

use crate::{CSV_HEADER, SHORT, monitor};

/// The output for a key, as a CSV field, whose fourth value raises an alert.
fn output(key: &[u8], format: &str) -> String {
    let rows = [",1\n", ",3\n", ",5\n", ",-7\n"].map(|rest| [key, rest.as_bytes()].concat());
    monitor([b"k,v\n", &rows.concat()[..]].concat(), &format!("{SHORT} {format}")).ok().stdout
}

#[test]
fn the_default_is_a_table() {
    let expected = [
        "      row  key                     value         mean       stddev     score\n",
        "        4  a                          -7        3.000        2.000    -5.000\n",
    ];
    assert_eq!(output(b"a", ""), expected.concat());
}

#[test]
fn csv_has_a_header_and_nine_decimals() {
    let expected = format!("{CSV_HEADER}4,a,-7,3.000000000,2.000000000,-5.000000000\n");
    assert_eq!(output(b"a", "--format csv"), expected);
}

#[test]
fn json_lines_keep_a_key_of_digits_as_text() {
    let expected = r#"{"row":4,"key":"007","value":-7.0,"mean":3.0,"stddev":2.0,"score":-5.0}"#;
    assert_eq!(output(b"007", "--format jsonl"), format!("{expected}\n"));
}

#[test]
fn small_numbers_keep_their_digits_and_zero_has_no_sign() {
    let table = monitor("k,v\na,-2.0000001e-6\na,0\na,2e-6\na,2e-5\n", SHORT).ok().stdout;
    let cells: Vec<_> = table.split_whitespace().skip(6).collect();
    assert_eq!(cells, ["4", "a", "0.00002", "0.000000000", "0.000002000", "10.000"]);
}

#[test]
fn an_awkward_key_reads_back_from_csv_and_json() {
    let (field, key) = ("\"é,\"\"b\"\"\nc\\\"".as_bytes(), "é,\"b\"\nc\\");
    let text = output(field, "--format csv");
    let record = csv::Reader::from_reader(text.as_bytes()).into_records().next().unwrap();
    assert_eq!(&record.unwrap()[1], key);
    assert_eq!(output(field, "--format jsonl").parse::<Value>().unwrap()["key"], key);
}

#[test]
fn a_key_is_no_formula_in_csv() {
    for key in ["=1+1", "+A1", "-A1", "@SUM(A1)", "\"\t=1+1\""] {
        let expected = format!("\n4,'{},-7,", key.trim_matches(['"', '\t']));
        assert!(output(key.as_bytes(), "--format csv").contains(&expected), "{key}");
    }
}

#[test]
fn a_key_cannot_command_the_terminal_from_a_table() {
    let table = output("\"\x1b[2Ja\nb\u{9b}\u{202e}\"".as_bytes(), "");
    assert!(table.contains(r"\u{1b}[2Ja\nb\u{9b}\u{202e}"), "{table}");
}

#[test]
fn bytes_that_are_not_utf8_are_shown_as_escapes() {
    assert!(output(b"Z\xfcrich", "").contains(r"Z\xfcrich"));
    assert!(output(b"Z\xfcrich", "--format jsonl").contains(r"Z\\xfcrich"));
}
