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
    /// Its place among the resident blocks.
    slot: usize,
    pub warps: Vec<Warp>,
    shared: Vec<u8>,
}

impl Block {
    /// Makes this block number `index` of a grid.
    pub fn start(&mut self, launch: &Launch, index: u64, slot: usize, port: &mut Port) {
        (self.index, self.slot) = (index, slot);
        // The model cannot tell this block from the slot's previous one, so it must not race with it.
        if let Some(model) = &mut port.model {
            model.barrier(launch.first_thread(slot)..launch.first_thread(slot + 1));
        }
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
        let around = &mut Surroundings {
            launch,
            clock,
            port,
            shared: &mut self.shared,
            block: self.index,
            slot: self.slot,
        };
        let (count, mut used) = (self.warps.len(), 0);
        let first = random.below(count as u32) as usize;
        for turn in first..first + count {
            let (warp, fuel) = (&mut self.warps[turn % count], random.length(TURN_BITS));
            used += match launch.is_counted() {
                true => warp.run_in_lockstep(around, random)?,
                false => warp.run(around, random, fuel)?,
            };
        }
        open_barriers(&mut self.warps, around);
        if let Some(model) = &mut port.model {
            model.advance(used);
        }
        if !self.warps.iter().any(Warp::can_move) {
            for warp in &self.warps {
                warp.check_waits(u64::MAX, "can never complete", launch, self.index)?;
            }
        }
        Ok(used)
    }
}

/// Releases each barrier at which enough warps wait. Exited warps are not waited for.
fn open_barriers(warps: &mut [Warp], around: &mut Surroundings) {
    for index in 0..warps.len() {
        let Some(barrier @ (_, threads)) = warps[index].barrier() else {
            continue;
        };
        let needed = match threads {
            0 => warps.iter().filter(|warp| warp.is_live()).count(),
            _ => (threads / WARP_SIZE) as usize,
        };
        let waits = |warp: &Warp| warp.barrier() == Some(barrier);
        if warps.iter().filter(|warp| waits(warp)).count() >= needed {
            let waiting = warps.iter_mut().filter(|warp| waits(warp));
            let threads: Vec<_> = waiting.take(needed).flat_map(Warp::leave_barrier).collect();
            around.synchronize(threads.into_iter());
        }
    }
}
