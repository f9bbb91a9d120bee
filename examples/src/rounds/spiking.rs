//! A spiking network. Its actor is in `apps/actors/src/rounds/spiking.rs`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use warpring::RoundOptions;
use warpring_actors::rounds::plain::Network;
use warpring_actors::rounds::spiking::{Neuron, Raster, Synapse};
use warpring_core::rounds::{Fixed, Sum};

use super::pictures::Picture;
use super::simulation::{Checks, Simulation};
use super::table;
use crate::setup::Setup;

/// About how many words the raster on the device has.
const RASTER_WORDS: usize = 1 << 17;

#[derive(clap::Args)]
pub struct Options {
    /// A CSV file with the column `potential`, and a row for each neuron
    #[arg(long, value_name = "FILE")]
    neurons: PathBuf,
    /// A CSV file with the columns `source`, `target`, `weight` and `delay`. Neurons count from 0, and delays are in steps
    #[arg(long, value_name = "FILE")]
    synapses: PathBuf,
    /// How many steps
    #[arg(long, value_name = "N")]
    steps: u64,
    /// Also draw the spikes, with time running to the right
    #[arg(long, value_name = "FILE")]
    png: Option<PathBuf>,
    #[command(flatten)]
    checks: Checks,
}

type Synapses = Vec<(u32, u32, Synapse)>;

fn read(options: &Options) -> Result<(Vec<Neuron>, Synapses)> {
    let (mut neurons, mut synapses) = (Vec::new(), Vec::new());
    table::read(&options.neurons, ["potential"], |[potential]| {
        neurons.push(Neuron { potential, ready_at: 0 });
        Ok(())
    })?;
    ensure!(!neurons.is_empty(), "{} has no neurons", options.neurons.display());
    let whole = |name: &str, value: f64, least: usize, most: usize| {
        let is_valid = value.fract() == 0.0 && (least as f64..=most as f64).contains(&value);
        ensure!(is_valid, "the {name} {value} is not a whole number from {least} to {most}");
        Ok(value as u32)
    };
    table::read(
        &options.synapses,
        ["source", "target", "weight", "delay"],
        |[source, target, weight, delay]| {
            ensure!(weight.abs() < 1e6, "the weight {weight} is not between -1e6 and 1e6");
            let synapse = Synapse {
                weight: Fixed::from_f64(weight),
                delay: whole("delay", delay, 1, 1 << 16)?,
            };
            let last = neurons.len() - 1;
            synapses.push((
                whole("source", source, 0, last)?,
                whole("target", target, 0, last)?,
                synapse,
            ));
            Ok(())
        },
    )?;
    Ok((neurons, synapses))
}

pub async fn run(setup: &Setup, options: Options) -> Result<()> {
    let ((neurons, synapses), steps) = (read(&options)?, options.steps);
    let picture = options.png.as_deref().map(Picture::create).transpose()?;
    let longest = synapses.iter().map(|(.., synapse)| synapse.delay).max().unwrap_or(1);
    let graph = RoundOptions::graph(synapses.iter().copied()).max_delay(longest);
    let mut simulation =
        Simulation::launch((setup, options.checks), neurons.iter().copied(), graph, Some(steps))
            .await?;

    let row = neurons.len().div_ceil(64);
    let (window, mut spikes) = (RASTER_WORDS.div_ceil(row) as u64, Vec::new());
    let blank = vec![Sum(0); row * window as usize];
    let bits = simulation.kernel.shared_buffer(&blank).await?;
    simulation.kernel.set_settings(Raster { bits, steps: window }).await?;
    for first in (0..steps).step_by(window as usize) {
        simulation.run_to(steps.min(first + window), |_| Ok(())).await?;
        for (at, Sum(mut word)) in
            simulation.kernel.read_buffer(bits).await?.into_iter().enumerate()
        {
            while word != 0 {
                spikes.push((
                    first + (at / row) as u64,
                    (at % row * 64) as u32 + word.trailing_zeros(),
                ));
                word &= word - 1;
            }
        }
        simulation.kernel.write_buffer(bits, 0, &blank).await?;
    }
    let count = neurons.len();
    let mut network = simulation.is_checked().then(|| Network::new(neurons, &synapses));
    simulation
        .finish(
            || network.as_mut().map(|it| it.run(steps)),
            |plain| plain.as_ref() == Some(&spikes),
        )
        .await?;

    if let Some(picture) = picture {
        let place = |&(step, neuron): &(u64, u32)| {
            [step as f32 / steps as f32, neuron as f32 / count as f32]
        };
        picture.write_dots(spikes.iter().map(place), 1000)?;
    }
    let mut out = BufWriter::new(io::stdout().lock());
    spikes.iter().try_for_each(|(step, neuron)| writeln!(out, "{step} {neuron}"))?;
    Ok(out.flush()?)
}
