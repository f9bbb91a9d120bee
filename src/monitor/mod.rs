//! `warpring monitor`: one actor for each key flags the values that stand out.

mod histories;
mod interrupt;
mod output;
#[cfg(feature = "cluster")]
mod remote;
mod state;

use std::io::{self, Write};
use std::iter;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use warpring::{Runtime, block_on};
use warpring_input::rows::{Input, Keys, Mark};
use warpring_input::source;

use self::histories::Histories;
use self::interrupt::Interrupt;
use self::output::{Format, Output};
use self::state::State;
use crate::{BackendChoice, PROGRAM, backend_line};

#[derive(clap::Args)]
#[cfg_attr(feature = "cluster", command(mut_arg("cluster", |it| it.conflicts_with_all(["state", "backend"]))))]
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
    /// Resume from this file if it exists, and save to it at the end of the input or on Ctrl-C
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    #[cfg(feature = "cluster")]
    #[command(flatten)]
    connection: crate::cluster::Connection,
}

fn parse_sigma(text: &str) -> Result<f64> {
    let sigma: f64 = text.parse()?;
    ensure!(sigma.is_finite() && sigma >= 0.0, "it must be a finite number, 0 or more");
    Ok(sigma)
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let interrupt = Interrupt::default();
    let summary = match options {
        #[cfg(feature = "cluster")]
        Options { connection, .. } if connection.cluster.is_some() => {
            remote::run(options, &interrupt)?
        }
        _ => run_here(options, &interrupt)?,
    };
    let written = writeln!(io::stderr(), "{summary}");
    match interrupt.signal() {
        Some(signal) => Ok(ExitCode::from(128 + signal)),
        None => Ok(written.map(|()| ExitCode::SUCCESS)?),
    }
}

/// Watches the input with actors in this process, and returns the summary.
fn run_here(options: &Options, interrupt: &Interrupt) -> Result<String> {
    let runtime = Runtime::builder(PROGRAM)
        .backend(options.backend.into())
        // One worker thread is enough to keep up with the thread that parses.
        .threads(1)
        .memory_budget(histories::memory_budget(options.max_keys))
        .build()?;
    let summary = block_on(resume_and_watch(&runtime, options, interrupt));
    // A lost device is the cause of whatever else went wrong, so its error comes first.
    block_on(runtime.shutdown())?;
    Ok(format!("{}\n{}", summary?, backend_line(&runtime, None)))
}

/// Watches the input between loading and saving the state, if there is one. Returns the summary.
async fn resume_and_watch(
    runtime: &Runtime,
    options: &Options,
    interrupt: &Interrupt,
) -> Result<String> {
    let mut keys = Keys::new(options.max_keys);
    let Some(path) = &options.state else {
        let histories = histories::launch(runtime, Vec::new()).await?;
        return watch(options, &mut keys, &histories, None).await;
    };
    let state = State::new(path, options)?;
    let histories = state.resume(runtime, &mut keys).await?;
    let (resumed, path) = (keys.count(), path.display());
    // `main` ends quietly on the error of a closed pipe. Here the user must learn that the state
    // was not saved, so this replaces the error with one of plain text.
    let counts = (watch(options, &mut keys, &histories, Some(interrupt)).await)
        .map_err(|error| anyhow!("{error:#}\nnothing of this input was saved to {path}"))?;
    state.save(runtime, &keys).await?;
    let when = if interrupt.signal().is_some() { "interrupted, and " } else { "" };
    Ok(format!("{counts}\nstate: resumed {resumed} keys, {when}saved {} to {path}", keys.count()))
}

/// Prints the alerts of the input, up to its end or an interrupt, and returns its counts as a line
/// of text. Every row that it counts is in the histories.
async fn watch(
    options: &Options,
    keys: &mut Keys,
    histories: &impl Histories,
    interrupt: Option<&Interrupt>,
) -> Result<String> {
    let (mut source, progress) = source::open(&options.file)?;
    if let Some(interrupt) = interrupt {
        source = interrupt.watch(source)?;
    }
    let mut input = Input::open(source, [&options.key, &options.value], options.decimal)?;
    // Until the header has arrived there is nothing to save, so signals are only caught from here.
    interrupt.map(Interrupt::catch).transpose()?;
    let is_interrupted = || interrupt.and_then(Interrupt::signal).is_some();
    let mut output = Output::start(options.format, progress)?;
    loop {
        let (mut read, mut alerts) = (Ok(()), Vec::new());
        let rows = iter::from_fn(|| {
            input.next_buffered(keys).map_err(|error| read = Err(error)).ok().flatten()
        });
        let judged = histories.judge(rows.fuse(), options, &mut alerts).await;
        let printed = (alerts.iter())
            .try_for_each(|(row, verdict)| output.alert(row, keys.text(row.key), verdict));
        // The next read may block, and an error must come after the alerts that precede it.
        match output.flush() {
            // Ctrl-C also ends the process that reads the alerts, which must not prevent the save.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe && is_interrupted() => {}
            flushed => flushed?,
        }
        printed?;
        judged.and(read)?;
        match input.fill() {
            Ok(true) => {}
            Err(error) if !is_interrupted() => return Err(error),
            Ok(false) | Err(_) => break,
        }
    }
    let (Input { used, skipped, .. }, keys, alerts) = (input, keys.count(), output.alerts);
    Ok(format!("{used} rows used, {skipped} skipped, {keys} keys, {alerts} alerts"))
}
