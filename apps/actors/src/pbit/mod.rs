//! Probabilistic bits: spins of ±1 with the energy `E = −Σ J·si·sj − Σ b·si`.
//!
//! The `warpring-pbit` crate lays a model out in buffers and drives these actors.

mod enumerator;
mod gillespie;
mod graph;
mod maths;
mod replicas;
mod screen;
mod sketch;
mod sweep;
mod verdict;

pub use self::enumerator::{Enumerate, Enumerator, INNER, LogSum, Row, Tabulate, Terms};
pub use self::gillespie::Cell;
pub use self::graph::{Graph, Link, Site, Spins, WIDTH};
pub use self::replicas::{Attach, Collect, Energies, Replicas, Rule, Run, SetBeta, SetBias};
pub use self::sketch::{Outline, Quad, Sketch};
