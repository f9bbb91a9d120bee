//! The work that the bundled rows of rounds share with their plain CUDA rivals.

use warpring_core::rounds::random_number;

use super::Scale;

/// The side of Life's torus.
pub const SIDE: Scale = Scale { full: 1024, quick: 256, simulated: 40 };
/// The size of the graph.
pub const VERTICES: Scale = Scale { full: 1 << 20, quick: 1 << 14, simulated: 1 << 8 };
/// How many agents Circles has.
pub const AGENTS: Scale = Scale { full: 1_000_000, quick: 10_000, simulated: 200 };
/// Its smallest size.
pub const FEW_AGENTS: Scale = Scale { full: 80_000, quick: 2000, simulated: 80 };
/// Its largest size.
pub const MANY_AGENTS: Scale = Scale { full: 10_000_000, quick: 12_000, simulated: 400 };
const EDGES_PER_VERTEX: u32 = 16;
/// How many iterations of PageRank are timed together.
pub const ITERATIONS: u64 = 2;

/// The same number in every run.
pub fn random(draw: u64) -> u64 {
    random_number(1, 0, 0, 0, draw)
}

/// How many generations of Life are timed together.
pub fn generations(side: u32) -> u64 {
    if side < 100 { 2 } else { 100 }
}

/// A byte for each cell, which is 1 for about half of them and else 0.
pub fn board(side: u32) -> Vec<u8> {
    (0..side * side).map(|index| (random(index.into()) & 1) as u8).collect()
}

/// The positions of Circles' agents, and the side of the cube that has one in each unit of its volume.
pub fn agents(count: u32) -> (Vec<[f32; 3]>, f32) {
    let side = (count as f32).cbrt();
    let along = |draw| (random(draw) >> 40) as f32 / (1 << 24) as f32 * side;
    ((0..u64::from(count)).map(|at| [0, 1, 2].map(|axis| along(3 * at + axis))).collect(), side)
}

/// How many rounds of Circles make one long run.
pub fn long_run(agents: u32) -> u64 {
    if agents < 1000 { 2 } else { 200 }
}

/// An R-MAT graph with Graph500's probabilities. The number of vertices is a power of two, and they are shuffled.
pub fn skewed_graph(vertices: u32) -> Vec<(u32, u32)> {
    let mut names = Vec::from_iter(0..vertices);
    names.sort_by_cached_key(|&vertex| random(vertex.into()));
    let edge = |number: u32| {
        let (mut from, mut to, mut bits) = (0, 0, 0);
        for level in 0..vertices.ilog2() {
            bits = if level % 8 == 0 { random_number(2, 0, level, number, 0) } else { bits >> 8 };
            // Of 256: 146 for the first quadrant, 49 for each of the next two, and 12 for the last.
            let (down, right) = (bits as u8 >= 195, matches!(bits as u8, 146..195 | 244..));
            (from, to) = (2 * from + usize::from(down), 2 * to + usize::from(right));
        }
        (names[from], names[to])
    };
    (0..vertices * EDGES_PER_VERTEX).map(edge).collect()
}
