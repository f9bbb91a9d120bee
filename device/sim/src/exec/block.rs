//! The warps that share memory and barriers.

use super::access::Port;
use super::lane::Surroundings;
use super::random::Random;
use super::warp::Warp;
use super::{Launch, WARP_SIZE};
use crate::POISON;
use crate::clock::Clock;
use crate::code::Fault;

/// A warp runs for about `2^TURN_BITS` instructions at most before another has its turn.
const TURN_BITS: u32 = 12;

#[derive(Default)]
pub struct Block {
    /// The block's position in the grid, counted along x first.
    pub index: u64,
    pub warps: Vec<Warp>,
    shared: Vec<u8>,
}

impl Block {
    /// Makes this block number `index` of a grid.
    pub fn start(&mut self, launch: &Launch, index: u64) {
        self.index = index;
        self.shared.clear();
        self.shared.resize(launch.program.shared_size, POISON);
        let warps = launch.threads_per_block().div_ceil(WARP_SIZE);
        self.warps.resize_with(warps as usize, Warp::new);
        for (index, warp) in (0..).zip(&mut self.warps) {
            warp.start(launch, index);
        }
    }

    pub fn is_live(&self) -> bool {
        self.warps.iter().any(Warp::is_live)
    }

    /// Gives each ready warp a turn, and returns how many instructions ran.
    pub fn run(
        &mut self,
        launch: &Launch,
        clock: &Clock,
        port: &mut Port,
        random: &mut Random,
    ) -> Result<u32, Box<Fault>> {
        if !self.warps.iter().any(Warp::is_ready) {
            return Ok(0);
        }
        let around =
            &mut Surroundings { launch, clock, port, shared: &mut self.shared, block: self.index };
        let (count, mut used) = (self.warps.len(), 0);
        let first = random.below(count as u32) as usize;
        for turn in first..first + count {
            let (warp, fuel) = (&mut self.warps[turn % count], random.length(TURN_BITS));
            used += match launch.is_counted() {
                true => warp.run_in_lockstep(around, random)?,
                false => warp.run(around, random, fuel)?,
            };
        }
        self.open_barriers();
        if !self.warps.iter().any(Warp::can_move) {
            for warp in &self.warps {
                warp.check_waits(u64::MAX, "can never complete", launch, self.index)?;
            }
        }
        Ok(used)
    }

    /// Releases each barrier at which enough warps wait. Exited warps are not waited for.
    fn open_barriers(&mut self) {
        for index in 0..self.warps.len() {
            let Some(barrier @ (_, threads)) = self.warps[index].barrier() else {
                continue;
            };
            let needed = match threads {
                0 => self.warps.iter().filter(|warp| warp.is_live()).count(),
                _ => (threads / WARP_SIZE) as usize,
            };
            let waits = |warp: &Warp| warp.barrier() == Some(barrier);
            if self.warps.iter().filter(|warp| waits(warp)).count() >= needed {
                let waiting = self.warps.iter_mut().filter(|warp| waits(warp));
                waiting.take(needed).for_each(Warp::leave_barrier);
            }
        }
    }
}
