//! How often a prime divides numbers, modulo a power of it.

use warpring::bench::{Scale, Workload};
use warpring_actors::conformance::{Valuate, Valuer};

use super::vectors::{PROGRAM, scrambled, teams};

const PRIME: u32 = 5;
const PRECISION: u32 = 3;
/// The first values of every run.
const KNOWN: [u64; 12] = [0, 1, 5, 25, 50, 75, 124, 125, 250, 625, 3125, 7];
/// How many values an actor has.
const SHARD: usize = 4096;

fn oracle(value: u64) -> u32 {
    let residue = value % u64::from(PRIME.pow(PRECISION));
    let divides = |&power: &u32| residue.is_multiple_of(PRIME.pow(power).into());
    (1..=PRECISION).take_while(divides).count() as u32
}

pub fn workloads() -> Vec<Workload> {
    let workload = Workload::new(
        "p-adic",
        PROGRAM,
        async |setup| {
            let values = KNOWN.into_iter().chain((0..).map(scrambled));
            let values = Vec::from_iter(values.take(setup.scale() as usize));
            let count = values.len().div_ceil(SHARD) as u32;
            let kernel = setup.launch::<Valuer>("valuers", count, teams(setup)).await?;
            let mut shards = Vec::new();
            for (index, shard) in (0..).zip(values.chunks(SHARD)) {
                let blank = vec![u32::MAX; shard.len()];
                shards.push(Valuate {
                    values: kernel.shared_buffer(shard).await?,
                    valuations: kernel.actor(index)?.owned_buffer(&blank).await?,
                    prime: PRIME,
                    precision: PRECISION,
                });
            }
            Ok((kernel, shards, values))
        },
        async |(kernel, shards, values), _, sample| {
            let (asks, mut failure) = ((0..).zip(shards.iter().copied()), Ok(()));
            let asking = kernel.ask_all(asks, |reply| failure = failure.and(reply));
            sample.time(values.len() as u64, asking).await?;
            failure?;
            if sample.is_last() {
                for (shard, values) in shards.iter().zip(values.chunks(SHARD)) {
                    let expected = values.iter().copied().map(oracle).collect();
                    sample.check(kernel.read_buffer(shard.valuations).await?, expected);
                }
            }
            Ok(())
        },
    );
    let scale = Scale { full: 1 << 20, quick: 1 << 16, simulated: 200 };
    vec![workload.scale(scale).timing_scope("one valuation of a resident value, in bulk")]
}

#[test]
fn the_oracle_gives_the_known_valuations() {
    assert_eq!(KNOWN.map(oracle), [3, 0, 1, 2, 2, 2, 0, 3, 3, 3, 3, 0]);
}
