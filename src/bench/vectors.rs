//! Wrapping addition of `i32` vectors that stay with their actors.

use std::hint::black_box;
use std::time::Instant;

use warpring::bench::{Sample, Scale, Setup, Workload};
use warpring::{Backend, Error, Kernel, LaunchOptions, Program, Runtime, include_program};
use warpring_actors::Conformance;
use warpring_actors::conformance::{Add, Adder};

pub const PROGRAM: Program = include_program!(Conformance);

/// How many elements an actor has.
const SHARD: usize = 1 << 14;

pub fn workloads() -> Vec<Workload> {
    let fixed = |length| Scale { full: length, quick: length, simulated: length };
    let large = Scale { full: 1 << 24, quick: 1 << 20, simulated: 20_000 };
    vec![add("add-8", fixed(8)), add("add-1k", fixed(1024)), add("add-16m", large)]
}

/// On the GPU, a warp for each actor. So many workers take little memory only with small mailboxes.
pub fn teams<A: warpring_core::Actor>(setup: &Setup<'_>) -> LaunchOptions<A> {
    match setup.runtime().backend() {
        Backend::Cuda => LaunchOptions::default().workers(1024).mailbox(64),
        _ => LaunchOptions::default(),
    }
}

/// Numbers that differ in all their bits.
pub fn scrambled(number: u64) -> u64 {
    let product = number.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (product ^ product >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93).rotate_left(32)
}

struct Vectors {
    kernel: Kernel<Adder>,
    shards: Vec<Add>,
    expected: Vec<i32>,
    /// Where a plain copy goes.
    copy: Vec<i32>,
}

impl Vectors {
    async fn launch(setup: &mut Setup<'_>) -> Result<Self, Error> {
        let length = setup.scale() as usize;
        let vector =
            |salt| Vec::from_iter((0..length as u64).map(|i| scrambled(2 * i + salt) as i32));
        let (left, right) = (vector(0), vector(1));
        let expected: Vec<_> = left.iter().zip(&right).map(|(a, b)| a.wrapping_add(*b)).collect();
        let kernel = setup.launch("adders", length.div_ceil(SHARD) as u32, teams(setup)).await?;
        let (left, right) =
            (kernel.shared_buffer(&left).await?, kernel.shared_buffer(&right).await?);
        let mut shards = Vec::new();
        for (index, shard) in (0..).zip(expected.chunks(SHARD)) {
            let sum = kernel.actor(index)?.owned_buffer(&vec![0; shard.len()]).await?;
            shards.push(Add { left, right, sum, offset: index * SHARD as u32, start: 0 });
        }
        Ok(Self { kernel, shards, copy: expected.clone(), expected })
    }

    async fn iterate(&mut self, runtime: &Runtime, sample: &mut Sample) -> Result<(), Error> {
        let (mut failure, start) = (Ok(()), Instant::now());
        let asks = (0..).zip(self.shards.iter().copied());
        self.kernel.ask_all(asks, |reply| failure = failure.and(reply)).await?;
        let adding = start.elapsed();
        failure?;
        sample.record(1, adding);
        sample.moved(12 * self.expected.len() as u64);
        if runtime.backend() == Backend::Cpu && self.shards.len() > 1 {
            let start = Instant::now();
            black_box(&mut self.copy).copy_from_slice(&self.expected);
            // A copy moves 8 bytes for each element, and a sum 12.
            sample.figure("fraction_of_copy", 1.5 * start.elapsed().div_duration_f64(adding));
        }
        if sample.is_last() {
            for (shard, expected) in self.shards.iter().zip(self.expected.chunks(SHARD)) {
                sample.check(&self.kernel.read_buffer(shard.sum).await?[..], expected);
            }
        }
        Ok(())
    }
}

fn add(name: &str, scale: Scale) -> Workload {
    Workload::new(name, PROGRAM, Vectors::launch, Vectors::iterate)
        .scale(scale)
        .runtime(|builder| builder.threads(1))
        .timing_scope(
            "one sum of resident vectors, from the asks to the last reply; one CPU thread",
        )
}
