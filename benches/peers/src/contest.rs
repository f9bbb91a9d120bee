//! The method: short samples in turn, and the median of their ratios.
//!
//! On a virtual machine the latency between two cores jumps between modes that last for a while.
//! Samples that are close in time mostly share a mode, so their ratio is steadier than either.

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

/// Lets the threads of the previous contender stop spinning.
const SETTLE: Duration = Duration::from_millis(3);

/// Keeps one contender's tear-down out of the next one's time. glibc puts off sorting freed blocks
/// until later allocations, each of which sorts up to 10,000 of them.
fn settle() {
    let blocks: Vec<_> =
        (0..200).map(|step| black_box(Vec::<u8>::with_capacity(2048 + 16 * step))).collect();
    drop(blocks);
    thread::sleep(SETTLE);
}

/// Does some work, checks it, and returns the nanoseconds that one operation took.
pub type Sampler = Box<dyn FnMut() -> f64>;

/// A library's name and its sampler.
pub type Peer = (&'static str, Sampler);

pub struct Contest {
    rounds: usize,
    ours: Sampler,
    /// Each sets up a group of peers, which is dropped before the next group is set up.
    groups: Vec<Box<dyn FnOnce() -> Vec<Peer>>>,
}

/// Against the best peer. Times are medians, in nanoseconds.
pub struct Outcome {
    pub peer: String,
    pub ours: f64,
    pub theirs: f64,
    pub speedup: f64,
}

impl Contest {
    pub fn new(rounds: usize, ours: Sampler, peers: impl FnOnce() -> Vec<Peer> + 'static) -> Self {
        Self { rounds, ours, groups: Vec::new() }.then(peers)
    }

    /// Adds peers that run after the earlier ones are gone.
    pub fn then(mut self, peers: impl FnOnce() -> Vec<Peer> + 'static) -> Self {
        self.groups.push(Box::new(peers));
        self
    }

    pub fn run(mut self) -> Outcome {
        let mut outcomes = Vec::new();
        for set_up in self.groups {
            let (names, mut peers): (Vec<_>, Vec<_>) = set_up().into_iter().unzip();
            let samplers = peers.iter_mut().chain([&mut self.ours]).collect();
            let mut times = sample_in_turn(self.rounds, samplers);
            let ours = times.pop().expect("ours is the last");
            for (peer, theirs) in names.into_iter().zip(times) {
                let ratios = theirs.iter().zip(&ours).map(|(theirs, ours)| theirs / ours);
                outcomes.push(Outcome {
                    peer: peer.into(),
                    speedup: median(ratios.collect()),
                    ours: median(ours.clone()),
                    theirs: median(theirs),
                });
            }
        }
        (outcomes.into_iter().min_by(|left, right| left.speedup.total_cmp(&right.speedup)))
            .expect("a contest has a peer")
    }

    /// The median of Warpring's times, with no peer set up.
    pub fn run_ours(mut self) -> f64 {
        median(sample_in_turn(self.rounds, vec![&mut self.ours]).remove(0))
    }
}

/// Returns each sampler's times.
fn sample_in_turn(rounds: usize, mut samplers: Vec<&mut Sampler>) -> Vec<Vec<f64>> {
    let mut times = vec![Vec::new(); samplers.len()];
    // Round 0 is the warm-up. Each round starts with another contender.
    for round in 0..=rounds {
        for turn in 0..samplers.len() {
            let contender = (round + turn) % samplers.len();
            settle();
            let time = samplers[contender]();
            times[contender].extend((round != 0).then_some(time));
        }
    }
    times
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The nanoseconds since `start`, for each of `count` operations.
pub fn each(start: Instant, count: u64) -> f64 {
    start.elapsed().as_nanos() as f64 / count as f64
}
