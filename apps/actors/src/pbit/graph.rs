//! A model as buffers, and the local fields of 32 replicas at once.

use warpring_core::prelude::*;
use warpring_core::{BufferError, Team};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// How many replicas one actor holds.
pub const WIDTH: usize = 4 * WORDS;
pub(super) const WORDS: usize = 8;
/// The lowest bit of each byte.
pub(super) const ONES: u32 = 0x0101_0101;

/// One site's spin in each replica, as a byte: 1 for up, and 0 for down.
#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(align(32))]
pub struct Spins {
    /// Replica `8 * byte + word` is that byte of that word.
    pub(super) words: [u32; WORDS],
}

impl Spins {
    /// Whether the spin is +1 in a replica below [`WIDTH`].
    #[inline(always)]
    pub fn is_up(&self, replica: usize) -> bool {
        self.words[replica % WORDS] >> (replica / WORDS * 8) & 1 != 0
    }

    /// Sets the spin in a replica below [`WIDTH`].
    pub fn set(&mut self, replica: usize, is_up: bool) {
        let (word, shift) = (&mut self.words[replica % WORDS], replica / WORDS * 8);
        *word = *word & !(1 << shift) | u32::from(is_up) << shift;
    }

    /// +1 or −1, as that factor times `value`.
    #[inline(always)]
    pub(super) fn times(&self, byte: usize, word: usize, value: f32) -> f32 {
        f32::from_bits(value.to_bits() ^ (!self.words[word] << (31 - 8 * byte) & 1 << 31))
    }
}

/// One end of an edge.
#[data]
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(8))]
pub struct Link {
    /// The site at the other end.
    pub site: u32,
    /// The coupling, in units of [`Graph::quantum`].
    pub weight: i32,
}

/// A spin's place in the graph.
#[data]
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(16))]
pub struct Site {
    /// Where its links start.
    pub start: u32,
    /// Where they end.
    pub end: u32,
    /// The sum of their weights' magnitudes, below 2³¹.
    pub reach: u32,
    /// The same sum over the negative weights alone.
    pub negative: u32,
}

/// A model's couplings, in shared buffers. The sites are numbered colour by colour, and no link
/// joins two of one colour.
#[data]
#[derive(Clone, Copy, Debug, Default)]
pub struct Graph {
    /// One for each spin.
    pub sites: Buffer<Site>,
    /// Two for each edge.
    pub links: Buffer<Link>,
    /// Where each colour's sites end.
    pub colours: Buffer<u32>,
    /// The coupling that a weight of 1 stands for.
    pub quantum: f32,
    /// The largest [`Site::reach`].
    pub reach: u32,
}

/// A [`Graph`] and its biases, during one handler.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub sites: &'a [Site],
    pub links: &'a [Link],
    pub colours: &'a [u32],
    pub biases: &'a [f32],
    pub quantum: f32,
    /// Whether a byte holds any site's sum of weights.
    pub is_narrow: bool,
}

impl<'a> View<'a> {
    #[inline(always)]
    pub fn new(
        team: &'a Team<'_>,
        graph: &Graph,
        biases: Buffer<f32>,
    ) -> Result<Self, BufferError> {
        Ok(Self {
            sites: team.read(graph.sites)?,
            links: team.read(graph.links)?,
            colours: team.read(graph.colours)?,
            biases: team.read(biases)?,
            quantum: graph.quantum,
            is_narrow: graph.reach <= u8::MAX.into(),
        })
    }

    #[inline(always)]
    pub fn links_of(&self, site: usize) -> &'a [Link] {
        let Site { start, end, .. } = self.sites[site];
        &self.links[start as usize..end as usize]
    }

    /// `Σ J·sj` over a site's neighbours, for each byte of each word.
    #[inline(always)]
    pub fn pulls(&self, site: usize, spins: &[Spins]) -> [[f32; WORDS]; 4] {
        if self.is_narrow {
            self.add_up::<true>(site, spins)
        } else {
            self.add_up::<false>(site, spins)
        }
    }

    /// One product of a word and a weight serves four replicas. If `NARROW`, each byte of the total
    /// is one replica's sum. Otherwise the sums overlap, and there is a total for the word shifted
    /// by each number of bytes: a replica's sum is its total less 256 times the next, modulo 2³².
    #[inline(always)]
    fn add_up<const NARROW: bool>(&self, site: usize, spins: &[Spins]) -> [[f32; WORDS]; 4] {
        let Site { reach, negative, .. } = self.sites[site];
        let (mut totals, links) = ([[0u32; WORDS]; 4], self.links_of(site));
        // In fours, which pays only where a link takes few instructions.
        let (fours, rest) = if NARROW { links.as_chunks::<4>() } else { (&[][..], links) };
        for four in fours {
            for link in four {
                add::<NARROW>(&mut totals, link, spins);
            }
        }
        for link in rest {
            add::<NARROW>(&mut totals, link, spins);
        }

        // A narrow sum is lifted by the negative weights, so that no byte borrows from the next.
        let mut sums = totals;
        for (byte, sums) in sums.iter_mut().enumerate().take(if NARROW { 4 } else { 3 }) {
            for (word, sum) in sums.iter_mut().enumerate() {
                *sum = if NARROW {
                    totals[0][word].wrapping_add(negative.wrapping_mul(ONES)) >> (8 * byte) & 0xFF
                } else {
                    totals[byte][word].wrapping_sub(totals[byte + 1][word] << 8)
                };
            }
        }
        let middle = if NARROW { reach } else { reach.wrapping_sub(negative << 1) };
        let mut pulls = [[0.0; WORDS]; 4];
        for (pulls, sums) in pulls.iter_mut().zip(&sums) {
            for (pull, sum) in pulls.iter_mut().zip(sums) {
                *pull = (sum << 1).wrapping_sub(middle) as i32 as f32 * self.quantum;
            }
        }
        pulls
    }
}

#[inline(always)]
fn add<const NARROW: bool>(totals: &mut [[u32; WORDS]; 4], link: &Link, spins: &[Spins]) {
    let words = spins[link.site as usize].words;
    for (byte, totals) in totals.iter_mut().enumerate().take(if NARROW { 1 } else { 4 }) {
        for (total, word) in totals.iter_mut().zip(&words) {
            *total = total.wrapping_add((word >> (8 * byte)).wrapping_mul(link.weight as u32));
        }
    }
}
