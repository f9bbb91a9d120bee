//! Times the scoring of a stream of events with a 32-64-64-1 network, beside two loops on one thread with no actors.
//!
//! The plain loop is what the compiler makes of ordinary Rust. The tuned one borrows Warpring's own layers, and so
//! shows what the actors alone cost or gain. The sides take turns, and a ratio is the median of the rounds' ratios.

use std::hint::black_box;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::{Parser, value_parser};
use foldhash::HashMap;
use warpring::{LaunchOptions, Runtime, block_on, include_program};
use warpring_actors::Scoring;
use warpring_actors::scoring::{Score, WideScorer};
use warpring_core::nn::{Activation, Weights};

const ROUNDS: usize = 7;

#[derive(Parser)]
struct Options {
    /// How many keys there are
    #[arg(long, default_value_t = 500_000, value_parser = value_parser!(u32).range(1..))]
    keys: u32,
    /// How many events a round has
    #[arg(long, default_value_t = 2_000_000, value_parser = value_parser!(u32).range(1..))]
    events: u32,
    /// How many threads the CPU back end may use
    #[arg(long, default_value_t = 2)]
    threads: u32,
}

/// A dense layer, with a row of weights for each input, so that the compiler can use vectors across the outputs.
struct Layer<const INPUTS: usize, const OUTPUTS: usize> {
    weights: [[f32; OUTPUTS]; INPUTS],
    biases: [f32; OUTPUTS],
}

impl<const INPUTS: usize, const OUTPUTS: usize> Layer<INPUTS, OUTPUTS> {
    /// Makes a layer of random numbers, and adds the same to `network`.
    fn random(
        random: &mut fastrand::Rng,
        network: &mut Weights,
        activation: Activation,
    ) -> Result<Self> {
        let mut row = || [(); OUTPUTS].map(|()| (random.f32() - 0.5) * 0.4);
        let layer = Self { biases: row(), weights: [(); INPUTS].map(|()| row()) };
        let by_output = (0..OUTPUTS).flat_map(|output| layer.weights.map(|row| row[output]));
        network.dense(&Vec::from_iter(by_output), &layer.biases, activation)?;
        Ok(layer)
    }

    #[inline]
    fn sums(&self, inputs: &[f32; INPUTS]) -> [f32; OUTPUTS] {
        let mut sums = self.biases;
        for (input, row) in inputs.iter().zip(&self.weights) {
            sums.iter_mut().zip(row).for_each(|(sum, weight)| *sum += input * weight);
        }
        sums
    }
}

/// Scores the events in order, with each key's values in a hash map.
fn score_in_a_loop(
    histories: &mut HashMap<u64, [f32; 32]>,
    events: &[(u64, Score)],
    scores: &mut Vec<f32>,
    model: impl Fn(&[f32; 32]) -> f32,
) {
    for &(key, Score(value)) in events {
        let values = histories.entry(key).or_default();
        values.copy_within(..31, 1);
        values[0] = value;
        scores.push(model(values));
    }
}

/// Events whose key of rank `r` has a share in proportion to `r^-exponent`.
fn events(options: &Options, exponent: f64, random: &mut fastrand::Rng) -> Vec<(u64, Score)> {
    let mut total = 0.0;
    let ends = Vec::from_iter((1..=options.keys).map(|rank| {
        total += f64::from(rank).powf(-exponent);
        total
    }));
    let event = |_| {
        let drawn = random.f64() * total;
        (key(ends.partition_point(|&end| end < drawn) as u32), Score(random.f32()))
    };
    (0..options.events).map(event).collect()
}

fn key(rank: u32) -> u64 {
    u64::from(rank).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn median(mut values: [f64; ROUNDS]) -> f64 {
    values.sort_by(f64::total_cmp);
    values[ROUNDS / 2]
}

fn main() -> Result<()> {
    let (options, mut random) = (Options::parse(), fastrand::Rng::with_seed(1));
    let mut weights = Weights::new(32)?;
    let first = black_box(Layer::<32, 64>::random(&mut random, &mut weights, Activation::Relu)?);
    let second = black_box(Layer::<64, 64>::random(&mut random, &mut weights, Activation::Relu)?);
    let third = black_box(Layer::<64, 1>::random(&mut random, &mut weights, Activation::Identity)?);
    let relu = |sums: [f32; 64]| sums.map(|sum| sum.max(0.0));
    let plain = |values: &[f32; 32]| third.sums(&relu(second.sums(&relu(first.sums(values)))))[0];
    let tuned = |values: &[f32; 32]| weights.run(values).map_or(f32::NAN, |[score]| score);

    let runtime = Runtime::builder(include_program!(Scoring)).threads(options.threads).build()?;
    println!("back end: {} ({})", runtime.backend(), runtime.device_name());
    for (name, exponent) in [("even", 0.0), ("Zipf", 1.0)] {
        let events = events(&options, exponent, &mut random);
        let mut launch = LaunchOptions::default();
        let network = weights.network(launch.shared_buffer(weights.rows()));
        let states = (0..options.keys).map(|rank| (key(rank), WideScorer::default()));
        let scorers =
            block_on(runtime.launch_keyed_from(name, states.clone(), launch.settings(network)))?;
        let mut maps =
            [(); 2].map(|()| states.clone().map(|(key, state)| (key, state.values)).collect());
        let (mut scores, mut rates) = ([const { Vec::new() }; 3], [[0.0; 3]; ROUNDS]);
        for rates in &mut rates {
            for (side, (scores, rate)) in scores.iter_mut().zip(rates).enumerate() {
                scores.clear();
                let start = Instant::now();
                match side {
                    0 => block_on(
                        scorers.ask_all(events.iter().copied(), |reply| scores.extend(reply)),
                    )?,
                    1 => score_in_a_loop(&mut maps[0], &events, scores, plain),
                    _ => score_in_a_loop(&mut maps[1], &events, scores, tuned),
                }
                *rate = events.len() as f64 / start.elapsed().as_secs_f64() / 1e6;
            }
            let [ours, plain, tuned] = &scores;
            let is_close = ours.iter().zip(plain).all(|(ours, plain)| (ours - plain).abs() < 1e-4);
            ensure!(ours == tuned && is_close, "the scores differ from the loops'");
        }
        let [ours, plain, tuned] = [0, 1, 2].map(|side| median(rates.map(|it| it[side])));
        let [to_plain, to_tuned] = [1, 2].map(|side| median(rates.map(|it| it[0] / it[side])));
        println!(
            "{name}: {ours:.2} M events/s, {to_plain:.2} times the plain loop's {plain:.2}, \
             and {to_tuned:.2} times the tuned loop's {tuned:.2}"
        );
    }
    Ok(block_on(runtime.shutdown())?)
}
