//! Alerts as a table, CSV or JSON lines.

use std::fmt::{self, Display};
use std::io::{self, Write};

use indicatif::ProgressBar;
use serde_json::json;
use warpring_actors::monitor::Verdict;
use warpring_input::rows::Row;
use warpring_input::text::{inert, readable};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// Aligned columns, rounded for reading
    Table,
    /// A header, then nine decimals
    Csv,
    /// One object a line, with every digit
    Jsonl,
}

pub struct Output {
    format: Format,
    /// The lines since the last `flush`.
    pending: Vec<u8>,
    progress: ProgressBar,
    pub alerts: u64,
}

impl Output {
    pub fn start(format: Format, progress: ProgressBar) -> io::Result<Self> {
        let mut pending = Vec::new();
        match format {
            Format::Table => {
                table_line(&mut pending, [&"row", &"key", &"value", &"mean", &"stddev", &"score"])?
            }
            Format::Csv => writeln!(pending, "row,key,value,mean,stddev,score")?,
            Format::Jsonl => {}
        }
        Ok(Self { format, pending, progress, alerts: 0 })
    }

    pub fn alert(&mut self, row: &Row, key: &[u8], verdict: &Verdict) -> io::Result<()> {
        self.alerts += 1;
        let (Row { number, value, .. }, out) = (row, &mut self.pending);
        let Verdict { mean, stddev, score } = *verdict;
        let rounded = |decimals| {
            // Small data gets more decimals, so that the deviation keeps its leading digits.
            let scaled = decimals + (-stddev.log10().floor()).max(0.0) as usize;
            [Fixed(mean, scaled), Fixed(stddev, scaled), Fixed(score, decimals)]
        };
        match self.format {
            Format::Table => {
                let [mean, stddev, score] = rounded(3);
                table_line(out, [number, &inert(key), value, &mean, &stddev, &score])
            }
            Format::Csv => {
                let [mean, stddev, score] = rounded(9);
                write!(out, "{number},")?;
                csv_field(out, key);
                writeln!(out, ",{value},{mean},{stddev},{score}")
            }
            Format::Jsonl => {
                let key = json!(readable(key));
                let [value, mean, stddev, score] = [*value, mean, stddev, score].map(|x| json!(x));
                writeln!(
                    out,
                    r#"{{"row":{number},"key":{key},"value":{value},"mean":{mean},"stddev":{stddev},"score":{score}}}"#
                )
            }
        }
    }

    /// Prints the pending lines, above the progress bar if there is one.
    pub fn flush(&mut self) -> io::Result<()> {
        if !self.pending.is_empty() {
            let mut out = io::stdout().lock();
            self.progress.suspend(|| out.write_all(&self.pending).and_then(|()| out.flush()))?;
            self.pending.clear();
        }
        Ok(())
    }
}

impl Drop for Output {
    /// Clears the progress bar, which would stay while the thread that reads ahead holds a copy.
    fn drop(&mut self) {
        self.progress.finish_and_clear();
    }
}

/// Writes one line of the table. The columns have fixed widths, since later rows are not yet known.
fn table_line(
    out: &mut Vec<u8>,
    [row, key, value, mean, stddev, score]: [&dyn Display; 6],
) -> io::Result<()> {
    writeln!(out, "{row:>9}  {key:<16} {value:>12} {mean:>12} {stddev:>12} {score:>9}")
}

/// A number with this many decimals, and no sign if they are all zero.
struct Fixed(f64, usize);

impl Display for Fixed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (&Self(number, decimals), width) = (self, f.width().unwrap_or(0));
        let is_zero = number.abs() * 10f64.powi(decimals as i32) < 0.5;
        write!(f, "{:>width$.decimals$}", if is_zero { 0.0 } else { number })
    }
}

/// Writes a key so that a spreadsheet takes it as one cell of text, never as a formula.
fn csv_field(out: &mut Vec<u8>, key: &[u8]) {
    let needs_quotes = key.iter().any(|byte| b",;\t\"\r\n".contains(byte));
    out.extend(needs_quotes.then_some(b'"'));
    out.extend(matches!(key, [b'=' | b'+' | b'-' | b'@', ..]).then_some(b'\''));
    for &byte in key {
        out.extend((byte == b'"').then_some(b'"'));
        out.push(byte);
    }
    out.extend(needs_quotes.then_some(b'"'));
}
