//! Alerts as a table, CSV or JSON lines.

use std::io::{self, BufWriter, Write};

use serde_json::json;
use warpring_actors::monitor::Verdict;

use super::input::Row;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// Aligned columns, rounded for reading
    Table,
    /// A header, then nine decimals
    Csv,
    /// One object a line, with every digit
    Jsonl,
}

pub struct Output<W: Write> {
    format: Format,
    out: BufWriter<W>,
}

impl<W: Write> Output<W> {
    pub fn start(format: Format, out: W) -> io::Result<Self> {
        let mut out = BufWriter::with_capacity(64 << 10, out);
        match format {
            Format::Table => {
                table_line(&mut out, ["row", "key", "value", "mean", "stddev", "score"])?
            }
            Format::Csv => writeln!(out, "row,key,value,mean,stddev,score")?,
            Format::Jsonl => {}
        }
        Ok(Self { format, out })
    }

    pub fn alert(&mut self, row: &Row, key: &[u8], verdict: &Verdict) -> io::Result<()> {
        let (Row { number, value, .. }, out) = (row, &mut self.out);
        let Verdict { mean, stddev, score } = *verdict;
        let rounded = |decimals| {
            // Small data gets more decimals, so that the deviation keeps its leading digits.
            let scaled = decimals + (-stddev.log10().floor()).max(0.0) as usize;
            [fixed(mean, scaled), fixed(stddev, scaled), fixed(score, decimals)]
        };
        match self.format {
            Format::Table => {
                let key = String::from_utf8_lossy(key);
                let key = key.chars().fold(String::new(), |mut shown, letter| {
                    match letter.is_control() {
                        true => shown.extend(letter.escape_default()),
                        false => shown.push(letter),
                    }
                    shown
                });
                let [mean, stddev, score] = rounded(3);
                table_line(
                    out,
                    [&number.to_string(), &key, &value.to_string(), &mean, &stddev, &score],
                )
            }
            Format::Csv => {
                let [mean, stddev, score] = rounded(9);
                write!(out, "{number},")?;
                csv_field(out, key)?;
                writeln!(out, ",{value},{mean},{stddev},{score}")
            }
            Format::Jsonl => {
                let key = json!(String::from_utf8_lossy(key));
                let [value, mean, stddev, score] = [*value, mean, stddev, score].map(|x| json!(x));
                writeln!(
                    out,
                    r#"{{"row":{number},"key":{key},"value":{value},"mean":{mean},"stddev":{stddev},"score":{score}}}"#
                )
            }
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// The widths are fixed, since a stream cannot be measured first.
fn table_line(
    out: &mut impl Write,
    [row, key, value, mean, stddev, score]: [&str; 6],
) -> io::Result<()> {
    writeln!(out, "{row:>9}  {key:<16} {value:>12} {mean:>12} {stddev:>12} {score:>9}")
}

/// A number with this many decimals, and no sign if they are all zero.
fn fixed(number: f64, decimals: usize) -> String {
    let text = format!("{number:.decimals$}");
    match text.strip_prefix('-') {
        Some(digits) if digits.bytes().all(|byte| matches!(byte, b'0' | b'.')) => digits.into(),
        _ => text,
    }
}

fn csv_field(out: &mut impl Write, field: &[u8]) -> io::Result<()> {
    if !field.iter().any(|byte| b",\"\r\n".contains(byte)) {
        return out.write_all(field);
    }
    let mut quoted = vec![0; 2 * field.len()];
    let (_, _, length) = csv_core::quote(field, &mut quoted, b'"', b'\\', true);
    out.write_all(&[b"\"", &quoted[..length], b"\""].concat())
}
