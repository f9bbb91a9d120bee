//! Exact continuous-time dynamics, with a lane for each replica.
//!
//! A spin flips at the rate `1 / (1 + exp(β·ΔE))`. The rates of `n` spins are nodes `n..2n` of a
//! binary tree of sums, whose root is node 1. Time passes in units, each of which starts afresh from
//! the spins. That is exact, since a waiting time has no memory.

use warpring_core::Elements;
use warpring_core::prelude::*;

use super::graph::{Spins, View, WIDTH, WORDS};
use super::maths::{STEEPEST, draw, exp2, fraction};

/// Working memory of the Gillespie dynamics. Each replica needs one more than there are sites.
#[data]
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(16))]
pub struct Cell {
    /// In cell `k`, nodes `2k` and `2k + 1`.
    rates: [f32; 2],
    /// Site `k`'s `Σ J·sj`, in quanta.
    pull: i32,
    spin: i32,
}

/// How far a replica is into its unit of time. It is kept in the replica's last cell.
#[derive(Clone, Copy, Default)]
struct Clock {
    time: f64,
    /// The unit's time-weighted mean energy, less the energy at its start.
    drift: f32,
}

impl Clock {
    #[inline(always)]
    fn load(cell: &Cell) -> Self {
        let bits = u64::from(cell.pull as u32) << 32 | u64::from(cell.spin as u32);
        Self { time: f64::from_bits(bits), drift: cell.rates[0] }
    }

    #[inline(always)]
    fn store(self) -> Cell {
        let bits = self.time.to_bits();
        Cell { rates: [self.drift, 0.0], pull: (bits >> 32) as i32, spin: bits as i32 }
    }
}

/// One replica.
struct Walker<'a> {
    view: &'a View<'a>,
    cells: &'a mut [Cell],
    steepness: f32,
}

impl Walker<'_> {
    /// Half of what a flip adds to the energy.
    #[inline(always)]
    fn cost(&self, site: usize) -> f32 {
        let Cell { pull, spin, .. } = self.cells[site];
        (pull as f32 * self.view.quantum + self.view.biases[site]) * spin as f32
    }

    #[inline(always)]
    fn rate(&self, site: usize) -> f32 {
        1.0 / (1.0 + exp2(self.cost(site) * self.steepness, -STEEPEST))
    }

    #[inline(always)]
    fn start(&mut self, spins: &[Spins], replica: usize) {
        let (count, spin) =
            (self.cells.len(), |site: usize| 2 * i32::from(spins[site].is_up(replica)) - 1);
        for site in 0..count {
            let links = self.view.links_of(site).iter();
            self.cells[site].pull = links.map(|link| link.weight * spin(link.site as usize)).sum();
            self.cells[site].spin = spin(site);
            self.cells[(count + site) / 2].rates[(count + site) % 2] = self.rate(site);
        }
        for node in (1..count).rev() {
            let [left, right] = self.cells[node].rates;
            self.cells[node / 2].rates[node % 2] = left + right;
        }
    }

    /// Each sum is made anew from its two parts, so rounding errors do not pile up.
    #[inline(always)]
    fn refresh(&mut self, site: usize) {
        let (mut node, mut sum) = (self.cells.len() + site, self.rate(site));
        while node > 1 {
            let rates = &mut self.cells[node / 2].rates;
            rates[node % 2] = sum;
            sum += rates[1 - node % 2];
            node /= 2;
        }
        self.cells[0].rates[1] = sum;
    }

    /// The site at which the running sum of the rates passes `mark`.
    #[inline(always)]
    fn choose(&self, mut mark: f64) -> usize {
        let mut node = 1;
        while let Some(cell) = self.cells.get(node) {
            let left = f64::from(cell.rates[0]);
            let goes_right = u8::from(mark >= left);
            mark -= left * f64::from(goes_right);
            node = 2 * node + usize::from(goes_right);
        }
        node - self.cells.len()
    }

    /// Flips spins until the unit ends, or `budget` rates have been refreshed.
    #[inline(always)]
    fn walk(&mut self, clock: &mut Clock, key: u64, budget: u64) {
        let mut work = 0;
        while work < budget {
            let total = f64::from(self.cells[0].rates[1]);
            clock.time -= libm::log(fraction(draw(key, 2 * work))) / total;
            if clock.time >= 1.0 {
                break;
            }
            let site = self.choose(total * fraction(draw(key, 2 * work + 1)));
            clock.drift += 2.0 * self.cost(site) * (1.0 - clock.time) as f32;
            let (spin, links) = (-self.cells[site].spin, self.view.links_of(site));
            self.cells[site].spin = spin;
            self.refresh(site);
            for link in links {
                let pull = &mut self.cells[link.site as usize].pull;
                *pull = pull.wrapping_add(link.weight.wrapping_mul(2 * spin));
                self.refresh(link.site as usize);
            }
            work += 1 + links.len() as u64;
        }
    }
}

/// Works on a unit of time, from its start unless `resumes`. Returns whether it is over in every
/// replica. `spins` stay as they were at its start.
#[cfg_attr(target_arch = "nvptx64", inline(never))]
#[cfg_attr(not(target_arch = "nvptx64"), inline(always))]
pub(super) fn advance(
    view: &View<'_>,
    spins: &[Spins],
    cells: &mut Elements<'_, Cell>,
    resumes: bool,
    steepness: f32,
    key: u64,
) -> bool {
    /// This budget takes a few milliseconds for 32 replicas on the CPU.
    const BUDGET: u64 = 4096;
    let count = view.sites.len();
    cells.for_each_chunk(
        count + 1,
        #[inline(always)]
        |replica, cells| {
            let (cells, last) = cells.split_at_mut(count);
            let (mut walker, mut clock) = (Walker { view, cells, steepness }, Clock::default());
            if resumes {
                clock = Clock::load(&last[0]);
            } else {
                walker.start(spins, replica);
            }
            walker.walk(&mut clock, draw(key, replica as u64), BUDGET);
            last[0] = clock.store();
        },
    );
    (0..WIDTH).all(|replica| Clock::load(&cells[replica * (count + 1) + count]).time >= 1.0)
}

/// A replica's time-weighted mean energy over the unit, less the energy at its start.
#[inline(always)]
pub(super) fn drift(cells: &[Cell], count: usize, replica: usize) -> f32 {
    Clock::load(&cells[replica * (count + 1) + count]).drift
}

/// Copies the spins that a unit ended with.
#[inline(always)]
pub(super) fn finish(cells: &[Cell], count: usize, spins: &mut Elements<'_, Spins>) {
    spins.focus(0..count).1.for_each(|site, spins| {
        *spins = Spins::default();
        for replica in 0..WIDTH {
            let is_up = cells[replica * (count + 1) + site].spin > 0;
            spins.words[replica % WORDS] |= u32::from(is_up) << (replica / WORDS * 8);
        }
    });
}
