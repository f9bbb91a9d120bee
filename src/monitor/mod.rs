//! `warpring monitor`: one actor for each key flags the values that stand out.

mod input;
mod output;
mod records;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use warpring::{AskError, Kernel, LaunchOptions, Runtime, block_on};
use warpring_actors::monitor::{Export, Observe, Series, Verdict};

use self::input::{Input, Row};
use self::output::{Format, Output};
use crate::{BackendChoice, PROGRAM};

/// How many actors there are at first. When the keys outgrow them, there are four times as many.
const FIRST_ACTORS: u32 = 1 << 14;

#[derive(clap::Args)]
pub struct Options {
    /// A CSV file with a header row, or - for standard input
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
}

fn parse_sigma(text: &str) -> Result<f64> {
    let sigma: f64 = text.parse()?;
    ensure!(sigma.is_finite() && sigma >= 0.0, "it must be a finite number, 0 or more");
    Ok(sigma)
}

pub fn run(options: &Options) -> Result<()> {
    let source: Box<dyn Read> = if options.file.as_os_str() == "-" {
        Box::new(io::stdin().lock())
    } else {
        let file = File::open(&options.file);
        Box::new(file.with_context(|| format!("cannot open {}", options.file.display()))?)
    };
    // One thread keeps up with the one that parses.
    let runtime = Runtime::builder(PROGRAM).backend(options.backend.into()).threads(1).build()?;
    let input = Input::open(source, &options.key, &options.value)?;
    let mut monitor = Monitor {
        options,
        input: RefCell::new(input),
        output: Output::start(options.format, io::stdout().lock())?,
        alerts: 0,
    };
    let outcome = block_on(monitor.run(&runtime));
    // A lost device is the cause of whatever else went wrong, so its error comes first.
    block_on(runtime.shutdown())?;
    outcome?;

    let input = monitor.input.into_inner();
    let reason =
        (runtime.fallback_reason()).map_or(String::new(), |reason| format!(", since {reason}"));
    eprintln!(
        "{} rows used, {} skipped, {} keys, {} alerts\nback end: {} ({}){reason}",
        input.used,
        input.skipped,
        input.key_count(),
        monitor.alerts,
        runtime.backend(),
        runtime.device_name(),
    );
    Ok(())
}

struct Monitor<'a, W: io::Write> {
    options: &'a Options,
    /// Both the iterator of messages and the callback for replies need it, in turns.
    input: RefCell<Input>,
    output: Output<W>,
    alerts: u64,
}

impl<W: io::Write> Monitor<'_, W> {
    async fn run(&mut self, runtime: &Runtime) -> Result<()> {
        let mut series = launch(runtime, FIRST_ACTORS).await?;
        loop {
            let judged = self.judge_buffered(&series).await;
            // The next read may block, and an error must come after the alerts that precede it.
            self.output.flush()?;
            judged?;
            let input = self.input.get_mut();
            if input.key_count() > series.actors() as usize {
                series = grow(runtime, &series).await?;
            } else if !input.fill()? {
                return Ok(());
            }
        }
    }

    /// Judges the rows that can be had without blocking, and for which there are actors.
    async fn judge_buffered(&mut self, series: &Kernel<Series>) -> Result<()> {
        let unanswered = RefCell::new(VecDeque::<Row>::new());
        let (mut read, mut reported) = (Ok(()), Ok(()));
        let messages = std::iter::from_fn(|| {
            let row = self.input.borrow_mut().next_row(series.actors());
            let row = row.unwrap_or_else(|error| {
                read = Err(error);
                None
            })?;
            unanswered.borrow_mut().push_back(row);
            let observe = Observe {
                value: row.value,
                sigma: self.options.sigma,
                min_history: self.options.min_history,
            };
            Some((row.key, observe))
        });
        let on_reply = |reply: Result<Verdict, AskError<Observe>>| {
            let row = unanswered.borrow_mut().pop_front().expect("one reply for each row");
            match reply {
                Ok(verdict) if !verdict.is_alert() => {}
                _ if reported.is_err() => {}
                Ok(verdict) => {
                    self.alerts += 1;
                    let input = self.input.borrow();
                    reported =
                        self.output.alert(&row, input.key(row.key), &verdict).map_err(Into::into);
                }
                Err(AskError::Fault(Series::OVERFLOW)) => {
                    reported = Err(anyhow!(
                        "row {}: {:e} is too far from its key's other values to compute with",
                        row.number,
                        row.value,
                    ));
                }
                Err(error) => reported = Err(anyhow!("row {}: {error}", row.number)),
            }
        };
        let sent = series.ask_all(messages, on_reply).await;
        reported.and(sent.map_err(Into::into)).and(read)
    }
}

async fn launch(runtime: &Runtime, actors: u32) -> Result<Kernel<Series>> {
    let name = format!("series-{actors}");
    Ok(runtime.launch_actors(&name, actors, LaunchOptions::default()).await?)
}

/// A kernel's size is fixed at launch, so this moves the histories to a larger one.
async fn grow(runtime: &Runtime, old: &Kernel<Series>) -> Result<Kernel<Series>> {
    let actors = old.actors().checked_mul(4).context("there are too many keys")?;
    let new = launch(runtime, actors).await?;
    let mut histories = Vec::with_capacity(old.actors() as usize);
    let exports = (0..old.actors()).map(|index| (index, Export));
    old.ask_all(exports, |history| histories.push(history)).await?;
    let histories = histories.into_iter().collect::<Result<Vec<_>, _>>()?;
    new.tell_all((0..).zip(histories)).await?;
    Ok(new)
}
