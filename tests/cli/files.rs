//! The same table, saved in other ways, gives the same result.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::support::{FLIGHT_COLUMNS, FLIGHTS};
use crate::{SHORT, monitor};

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Asserts that each way to save the flights, with a quarter added to each delay, changes nothing.
fn assert_same<T: AsRef<[u8]>>(ways: &[fn(&str) -> T]) {
    let add_decimals = |line: &str| match line.ends_with(|last: char| last.is_ascii_digit()) {
        true => format!("{line}.25\n"),
        false => format!("{line}\n"),
    };
    let plain: String = str::from_utf8(FLIGHTS).unwrap().lines().map(add_decimals).collect();
    let arguments = format!("{FLIGHT_COLUMNS} --format csv");
    let expected = monitor(&plain, &arguments).ok();
    assert!(expected.stdout.contains(".25,"));
    for (number, save) in ways.iter().enumerate() {
        let saved = save(&plain);
        assert_ne!(saved.as_ref(), plain.as_bytes(), "way {number}");
        assert_eq!(monitor(saved, &arguments), expected, "way {number}");
    }
}

/// Rewrites each field, and joins them with `separator`.
fn fields(text: &str, separator: &str, rewrite: fn(&str) -> String) -> String {
    let line = |line: &str| line.split(',').map(rewrite).collect::<Vec<_>>().join(separator) + "\n";
    text.lines().map(line).collect()
}

/// The key and the value alone, so that whatever clings to a line's ends touches them.
fn two_columns(text: &str) -> String {
    let line = |line: &str| line.split(',').skip(3).step_by(3).collect::<Vec<_>>().join(",") + "\n";
    text.lines().map(line).collect()
}

#[test]
fn line_ends() {
    assert_same(&[
        |text| text.replace('\n', "\r\n"),
        |text| text.replace('\n', "\r"),
        |text| text.trim_end().into(),
        |text| fields(text, ",", |field| format!("\"{field}\"")).trim_end().into(),
    ]);
}

#[test]
fn encodings_and_compression() {
    fn marked(text: &str) -> String {
        format!("\u{feff}{}", two_columns(text))
    }
    assert_same(&[
        |text| marked(text).into_bytes(),
        |text| marked(text).encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| marked(text).encode_utf16().flat_map(u16::to_be_bytes).collect(),
        |text| gzip(marked(text).as_bytes()),
        |text| text.as_bytes().chunks(10_000).flat_map(gzip).collect(),
    ]);
}

#[test]
fn separators_and_decimal_commas() {
    assert_same(&[
        |text| text.replace(',', "\t"),
        |text| text.replace(',', "|"),
        |text| text.replace(',', ";"),
        |text| text.replace(',', ";").replace('.', ","),
        |text| text.replace(',', "\t").replace('.', ","),
        |text| fields(text, ",", |field| format!("\"{}\"", field.replace('.', ","))),
        |text| text.replace('\n', ",\n"),
        |text| text.replacen('\n', ",\n", 1),
        |text| text.replace('\n', ",\n").replacen(",\n", "\n", 1),
    ]);
}

#[test]
fn quotes_and_spaces() {
    assert_same(&[
        |text| fields(text, ",", |field| format!("\"{field}\"")),
        |text| fields(text, ", ", |field| format!("\"{field}\" ")),
        |text| fields(text, ";", |field| format!("  {field} ")),
        |text| text.replace(",JFK,", ",\"New York,\r\n\"\"JFK\"\"\","),
    ]);
}

#[test]
fn headers_titles_and_blank_rows() {
    assert_same(&[
        |text| text.replace("tailnum", "TailNum").replace("dep_delay", "Dep Delay"),
        |text| format!("\"Flights\" of 2013, by aircraft\n\n{text}"),
        |text| format!("Key,tailnum\nRows,1832\n,,,,,,\n{text}"),
        |text| format!("sep=;\n{}", text.replace(',', ";")),
        |text| text.replace('\n', "\n\n  \n,,,,,,\n"),
    ]);
}

#[test]
fn missing_values_and_keys_are_skipped_and_counted() {
    let words =
        ["", " ", "\"\"", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "NaN", "\\N", "-"];
    let rows = words.map(|word| format!("{word},1\nb,{}\n", word.to_uppercase())).concat();
    let outcome = monitor(format!("k,v\n{rows}\u{a0},1\nNa,1\nNa,3\nNa,5\nNa,99\n"), SHORT).ok();
    let skipped = 2 * words.len() + 1;
    assert_eq!(outcome.counts(), format!("4 rows used, {skipped} skipped, 1 keys, 1 alerts"));
    assert!(outcome.stdout.contains(&format!(" {}  Na ", skipped + 4)), "{}", outcome.stdout);
}

#[test]
fn keys_are_equal_however_their_accents_are_encoded_but_not_in_another_case() {
    let outcome =
        monitor("k,v\n\u{e9},1\ne\u{301},3\n\u{c9},0\n\u{e9}\u{a0},5\ne\u{301},99\n", SHORT);
    assert_eq!(outcome.ok().counts(), "5 rows used, 0 skipped, 2 keys, 1 alerts");
}
