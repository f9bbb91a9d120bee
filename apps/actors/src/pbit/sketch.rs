//! A model's couplings in 16 bits, for the screen.

use warpring_core::prelude::*;

use super::screen::LANES;

/// Four of a site's links. Spare places have the weight 0.
#[data]
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(8))]
pub struct Quad {
    /// The sites at the other ends, each times [`Quad::STRIDE`].
    pub places: [u32; 4],
    /// Twice each coupling in units, rounded, modulo 2¹⁶. But see [`Sketch::narrow`].
    pub weights: [u16; 4],
}

impl Quad {
    /// How many 16-bit lanes a site's spins take.
    pub const STRIDE: u32 = LANES as u32;
}

/// Where a site's links are in the [`Sketch`], and the bounds on its rounded field.
#[data]
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(16))]
pub struct Outline {
    /// Where its quads start.
    pub start: u32,
    /// Where they end.
    pub end: u32,
    /// The sum of the weights of the neighbours that are up, less this, is `Σ J·sj` in units.
    pub middle: u16,
    /// The largest bias, in units, with which the field still fits an `i16`.
    pub room: u16,
    /// How far the field may be off, in units of [`Outline::GRAIN`].
    pub error: u16,
    /// In a narrow sketch, the magnitudes of the negative weights, added up in each byte. A sum
    /// starts there, so that no byte borrows from the other.
    pub lift: u16,
}

impl Outline {
    /// Into how many parts `error` cuts a unit.
    pub const GRAIN: u16 = 64;
}

/// A model's couplings in 16 bits. With the default, every update takes the exact path.
#[data]
#[derive(Clone, Copy, Debug, Default)]
pub struct Sketch {
    /// One for each site.
    pub outlines: Buffer<Outline>,
    /// The links.
    pub quads: Buffer<Quad>,
    /// The field that 1 stands for.
    pub unit: f64,
    /// The largest [`Outline::error`].
    pub error: u32,
    /// If not 0, a byte holds any site's sum, and a weight of 1 stands for this many units.
    pub narrow: u32,
}
