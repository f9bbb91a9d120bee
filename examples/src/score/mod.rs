//! Scores each row of a CSV file: one actor for each key keeps its last values, and runs the model on them.

mod model;

use std::io::{self, BufWriter, ErrorKind, Write};
use std::iter;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use warpring::{KeyedKernel, Program, block_on, include_program};
use warpring_actors::Scoring;
use warpring_actors::scoring::{Score, Scorer};
use warpring_input::rows::{Input, Keys, Mark, Row};
use warpring_input::source;

use crate::setup::Setup;

const PROGRAM: Program = include_program!(Scoring);

#[derive(clap::Args)]
pub struct Options {
    /// A CSV file with a header row, plain or gzipped, or - for standard input
    file: PathBuf,
    /// A safetensors file of a `Sequential` of `Linear` layers with `ReLU` between them, from 8 inputs to 1 output
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
    /// The column that says whose value it is
    #[arg(long, value_name = "COLUMN")]
    key: String,
    /// The column of numbers that the model reads
    #[arg(long, value_name = "COLUMN")]
    value: String,
    /// The values' decimal mark [default: as the values show]
    #[arg(long, value_enum, value_name = "MARK")]
    decimal: Option<Mark>,
    /// How many distinct keys there may be
    #[arg(long, default_value_t = 10_000_000, value_name = "N")]
    max_keys: u32,
}

pub fn run(options: &Options, setup: &Setup) -> Result<()> {
    let weights = model::read(&options.model, Scorer::INPUTS)
        .with_context(|| format!("cannot use the model {}", options.model.display()))?;
    let (source, progress) = source::open(&options.file)?;
    // The bar would be drawn among the scores.
    progress.finish_and_clear();
    let mut input = Input::open(source, [&options.key, &options.value], options.decimal)?;

    let (runtime, mut launch) = (setup.runtime_of(PROGRAM)?, setup.options());
    let network = weights.network(launch.shared_buffer(weights.rows()));
    let scorers = block_on(runtime.launch_keyed("scorers", launch.settings(network)))?;
    let mut keys = Keys::new(options.max_keys);
    let scored = block_on(score(&scorers, &mut input, &mut keys));
    block_on(runtime.shutdown())?;
    match scored {
        // The reader has all that it wants, as with `| head`.
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|it| it.kind() == ErrorKind::BrokenPipe) =>
        {
            return Ok(());
        }
        scored => scored?,
    }
    eprintln!("{} rows scored, {} skipped, {} keys", input.used, input.skipped, keys.count());
    eprintln!("back end: {} ({})", runtime.backend(), runtime.device_name());
    Ok(())
}

/// Prints the scores of the rows that have arrived before it waits for more. An error comes after the scores before it.
async fn score(
    scorers: &KeyedKernel<Scorer, u32>,
    input: &mut Input,
    keys: &mut Keys,
) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    loop {
        let (mut read, mut replies) = (Ok(()), Vec::new());
        let mut next = || input.next_buffered(keys)?.map(message).transpose();
        let messages = iter::from_fn(|| next().map_err(|error| read = Err(error)).ok().flatten());
        let sent = scorers.ask_all(messages.fuse(), |reply| replies.push(reply)).await;
        for reply in replies {
            writeln!(out, "{}", reply?)?;
        }
        out.flush()?;
        sent.map_err(Into::into).and(read)?;
        if !input.fill()? {
            return Ok(());
        }
    }
}

fn message(Row { number, key, value }: Row) -> Result<(u32, Score)> {
    ensure!(
        (value as f32).is_finite(),
        "row {number}: {value:e} is too large for the model's 32-bit floats"
    );
    Ok((key, Score(value as f32)))
}
