//! The input as a stream of text: opened, decompressed and decoded, with a progress bar.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::path::Path;

use anyhow::{Context, Result, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// The text of an input. Bytes that are not valid UTF-8 pass through unchanged.
pub type Source = Box<dyn Read + Send>;

/// The least size of a file that gets a progress bar. A smaller one is read too quickly.
const LONG_FILE: u64 = 4 << 20;

/// How other kinds of file begin, and what to do about each.
const NOT_CSV: [(&[u8], &str); 6] = [
    (b"PK\x03\x04", "a workbook or a zip archive: save it as CSV, or unzip it"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook: save it as CSV"),
    (b"PAR1\x15", "a Parquet file: convert it to CSV"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd: pipe it through `zstdcat`"),
    (b"\xfd7zXZ", "compressed with xz: pipe it through `xzcat`"),
    (b"BZh91AY", "compressed with bzip2: pipe it through `bzcat`"),
];

/// Opens a file, or standard input for `-`. The bar follows the reading, and clears itself when it
/// is dropped. It is hidden unless the file is long and standard error is a terminal.
pub fn open(path: &Path) -> Result<(Source, ProgressBar)> {
    if path.as_os_str() == "-" {
        let text = decode(io::stdin()).context("cannot read the standard input")?;
        return Ok((text, ProgressBar::hidden()));
    }
    let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    let progress = progress_bar(file.metadata().map_or(0, |metadata| metadata.len()))?;
    let text = decode(progress.wrap_read(file));
    Ok((text.with_context(|| format!("cannot read {}", path.display()))?, progress))
}

fn progress_bar(length: u64) -> Result<ProgressBar> {
    if length < LONG_FILE || !io::stderr().is_terminal() {
        return Ok(ProgressBar::hidden());
    }
    let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left")?;
    Ok(ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear))
}

fn decode(bytes: impl Read + Send + 'static) -> Result<Source> {
    let mut bytes = BufReader::new(bytes);
    let start = bytes.fill_buf()?;
    if let Some((_, kind)) = NOT_CSV.iter().find(|(magic, _)| start.starts_with(magic)) {
        bail!("it is {kind}");
    }
    // The first byte of gzip is enough: no text begins with it, and a pipe may have no more yet.
    let bytes: Source = match start {
        [0x1f, ..] => Box::new(MultiGzDecoder::new(bytes)),
        _ => Box::new(bytes),
    };
    Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)))
}
