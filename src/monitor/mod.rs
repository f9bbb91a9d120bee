//! `warpring monitor`: one actor for each key flags the values that stand out.

mod header;
mod histories;
mod input;
mod keys;
mod number;
mod output;
mod reader;
mod record;
mod source;
mod text;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use warpring::{Runtime, block_on};

use self::histories::Histories;
use self::input::{Input, Row};
use self::keys::Keys;
use self::number::Mark;
use self::output::{Format, Output};
use crate::{BackendChoice, PROGRAM};

#[derive(clap::Args)]
pub struct Options {
    /// A CSV file with a header row, plain or gzipped, or - for standard input
    file: PathBuf,
    /// The column that says whose value it is
    #[arg(long, value_name = "COL")]
    key: String,
    /// The column of numbers to watch
    #[arg(long, value_name = "COL")]
    value: String,
    /// How many standard deviations from its key's mean a value may lie
    #[arg(long, default_value_t = 4.0, value_parser = parse_sigma, allow_negative_numbers = true)]
    sigma: f64,
    /// How many earlier values a key needs before it can raise an alert
    #[arg(long, default_value_t = 30, value_name = "N")]
    min_history: u64,
    /// Where the actors run
    #[arg(long, value_enum, default_value = "auto")]
    backend: BackendChoice,
    /// How to print the alerts
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// The values' decimal mark [default: as the values show]
    #[arg(long, value_enum, value_name = "MARK")]
    decimal: Option<Mark>,
    /// How many distinct keys there may be
    #[arg(long, default_value_t = 10_000_000, value_name = "N")]
    max_keys: u32,
}

fn parse_sigma(text: &str) -> Result<f64> {
    let sigma: f64 = text.parse()?;
    ensure!(sigma.is_finite() && sigma >= 0.0, "it must be a finite number, 0 or more");
    Ok(sigma)
}

pub fn run(options: &Options) -> Result<()> {
    // One thread keeps up with the one that parses.
    let runtime = Runtime::builder(PROGRAM).backend(options.backend.into()).threads(1).build()?;
    let summary = block_on(watch(&runtime, options));
    // A lost device is the cause of whatever else went wrong, so its error comes first.
    block_on(runtime.shutdown())?;
    let (summary, backend, device) = (summary?, runtime.backend(), runtime.device_name());
    let reason =
        (runtime.fallback_reason()).map_or(String::new(), |reason| format!(", since {reason}"));
    Ok(writeln!(io::stderr(), "{summary}\nback end: {backend} ({device}){reason}")?)
}

/// Prints the alerts of the whole input, and returns its counts as a line of text.
async fn watch(runtime: &Runtime, options: &Options) -> Result<String> {
    let mut keys = Keys::new(options.max_keys);
    let mut histories = Histories::launch(runtime, keys.count(), Vec::new()).await?;
    let (source, progress) = source::open(&options.file)?;
    let mut input = Input::open(source, options)?;
    let mut output = Output::start(options.format, progress)?;
    let mut rows = Vec::new();
    loop {
        rows.clear();
        let read = input.take_buffered(&mut keys, &mut rows);
        histories.make_room(keys.count()).await?;
        let alert = |row: &Row, verdict: &_| Ok(output.alert(row, keys.text(row.key), verdict)?);
        let judged = histories.judge(&rows, options, alert).await;
        // The next read may block, and an error must come after the alerts that precede it.
        output.flush()?;
        judged.and(read)?;
        if !input.fill()? {
            break;
        }
    }
    let (Input { used, skipped, .. }, keys, alerts) = (input, keys.count(), output.alerts);
    Ok(format!("{used} rows used, {skipped} skipped, {keys} keys, {alerts} alerts"))
}
