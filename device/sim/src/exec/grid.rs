//! Shares one thread among a grid's blocks, and keeps its time limits.

use std::thread;
use std::time::Duration;

use super::Launch;
use super::access::Port;
use super::block::Block;
use super::random::Random;
use super::warp::Warp;
use crate::code::Fault;
use crate::device::Device;
use crate::weak::Model;
use crate::{Code, costs};

/// While some lanes are busy, sleepers are looked at after `2^WAKE_BITS` instructions at most.
/// Waking them sooner would spend the one thread on polling rather than on work.
const WAKE_BITS: u32 = 16;
/// The shortest sleep of the thread when the grid is only polling.
const IDLE_SLEEP_NS: u64 = 20_000;
/// How often the watchdog and the patience are checked.
const CHECK_INTERVAL_NS: u64 = 500_000;
/// How often the costs are saved while a grid runs, in case the process is killed.
const SAVE_INTERVAL_NS: u64 = 1_000_000_000;

/// Runs grids one after another, and keeps their lanes' storage so that a launch is cheap.
#[derive(Default)]
pub struct Interpreter {
    blocks: Vec<Block>,
}

impl Interpreter {
    /// Runs a grid until its last lane exits, it faults or the device fails.
    pub fn run(&mut self, device: &Device, launch: &Launch) -> Result<(), Box<Fault>> {
        let resident = launch.resident_blocks() as usize;
        if self.blocks.len() < resident {
            self.blocks.resize_with(resident, Block::default);
        }
        let blocks = &mut self.blocks[..resident];
        let mut unstarted = 0..launch.blocks();
        let port = &mut Port::new(&device.memory, Model::new(device, launch));
        for (block, index) in blocks.iter_mut().zip(&mut unstarted) {
            block.start(launch, index, index as usize, port);
        }

        let clock = &device.clock;
        let random = &mut Random(launch.seed);
        let started = clock.now();
        let (mut checked, mut saved) = (started, started);
        while blocks.iter().any(Block::is_live) && device.failure().is_none() {
            let mut fuel = random.length(WAKE_BITS);
            while fuel > 0 && warps(blocks).any(Warp::is_ready) {
                let first = random.below(resident as u32) as usize;
                for turn in first..first + resident {
                    let block = &mut blocks[turn % resident];
                    fuel = fuel.saturating_sub(block.run(launch, clock, port, random)?);
                    if !block.is_live()
                        && let Some(index) = unstarted.next()
                    {
                        block.start(launch, index, turn % resident, port);
                    }
                }
            }

            if !warps(blocks).any(Warp::is_ready)
                && let Some(alarm) = warps(blocks).filter_map(Warp::alarm).min()
            {
                // In lockstep a change in memory wakes a warp, so the thread must keep looking.
                let nanos = if launch.is_counted() { 0 } else { alarm.saturating_sub(clock.now()) };
                rest(nanos, std::mem::take(&mut port.wrote));
            }
            let now = clock.now();
            for warp in blocks.iter_mut().flat_map(|block| &mut block.warps) {
                warp.wake_if_signalled(port);
                warp.wake(now);
            }
            if now - saved >= SAVE_INTERVAL_NS {
                saved = now;
                costs::flush();
            }
            if now - checked >= CHECK_INTERVAL_NS {
                checked = now;
                check_limits(device, launch, blocks, started, now)?;
            }
        }
        costs::flush();
        Ok(())
    }
}

fn warps(blocks: &[Block]) -> impl Iterator<Item = &Warp> {
    blocks.iter().flat_map(|block| &block.warps)
}

/// Gives up the core while every lane sleeps. A grid that is making progress gets it back at once.
fn rest(nanos: u64, progressed: bool) {
    if progressed && nanos < IDLE_SLEEP_NS {
        thread::yield_now();
    } else {
        thread::sleep(Duration::from_nanos(nanos.max(IDLE_SLEEP_NS)));
    }
}

fn check_limits(
    device: &Device,
    launch: &Launch,
    blocks: &[Block],
    started: u64,
    now: u64,
) -> Result<(), Box<Fault>> {
    let watchdog = device.state().faults.watchdog;
    if let Some(limit) = watchdog.filter(|&limit| Duration::from_nanos(now - started) > limit) {
        let message = format!("the watchdog ended the grid after {limit:?}");
        return Err(Fault::new(Code::LAUNCH_TIMEOUT, message));
    }
    let deadline = u128::from(now).saturating_sub(device.settings.patience.as_nanos()) as u64;
    let why = "has waited longer than WARPRING_SIM_PATIENCE_MS";
    for block in blocks {
        for warp in &block.warps {
            warp.check_waits(deadline, why, launch, block.index)?;
        }
    }
    Ok(())
}
