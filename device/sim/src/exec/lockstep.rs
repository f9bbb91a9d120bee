//! Runs a warp as a GPU does, one instruction for all its converged lanes, and counts the cost.

use std::collections::HashMap;

use super::access::Port;
use super::lane::{Pause, Surroundings};
use super::random::Random;
use super::warp::{Warp, lanes};
use crate::code::Fault;
use crate::costs::Target;
use crate::ptx::Program;
use crate::ptx::program::Op;

/// A turn lasts for one pass, or until the lanes have run this many instructions between them.
const TURN: u32 = 1 << 18;
/// An idle warp's longest sleep, for each block of the grid. Polling thus takes a small share of the
/// one thread, however many warps poll.
const SLEEP_NS_FOR_EACH_BLOCK: u64 = 400_000;

/// Lets a warp whose passes are idle sleep until a word that it polls changes.
#[derive(Default)]
pub struct Idleness {
    /// The words that its strong loads have read, and what they held.
    polled: HashMap<u64, u64>,
    passes: u32,
}

impl Idleness {
    pub fn reset(&mut self) {
        self.polled.clear();
        self.passes = 0;
    }

    /// How long to sleep after a pass. The sleep is bounded, since the warp may watch the timer.
    fn sleep_after(&mut self, was_idle: bool, blocks: u32) -> Option<u64> {
        if !was_idle {
            self.reset();
            return None;
        }
        self.passes = self.passes.saturating_add(1);
        let longest = SLEEP_NS_FOR_EACH_BLOCK * u64::from(blocks);
        (self.passes > 1).then(|| longest >> 5_u32.saturating_sub(self.passes))
    }
}

impl Warp {
    /// Runs one turn, and returns how many instructions the lanes ran between them.
    pub fn run_in_lockstep(
        &mut self,
        around: &mut Surroundings,
        random: &mut Random,
    ) -> Result<u32, Box<Fault>> {
        let (launch, now) = (around.launch, around.clock.now());
        let program = &*launch.program;
        let (mut used, mut ended, mut targets) = (0, None, Vec::new());
        while self.ready != 0 && used < TURN && ended.is_none() {
            let (group, at) = self.next_group(program);
            let note = &program.notes[at];
            targets.clear();
            match program.code[at].op {
                Op::Load(..) | Op::Store(..) | Op::Atomic(..) => {
                    self.find_targets(around.port, program, (group, at), &mut targets);
                }
                Op::Meet(_) if self.joins_from_elsewhere(program, group, at) => {
                    self.meter.split_barrier();
                }
                _ => {}
            }
            if let Some(mark) = &note.mark {
                ended = self.meter.mark(program, mark, group, &mut around.port.pollers);
            }
            let length = note.straight.max(1);
            for at in at..at + length as usize {
                self.meter.count(program, at, group, self.live, &targets);
            }
            for lane in lanes(group) {
                let paused = match self.lanes[lane].run(around, &mut { length }) {
                    // A sleep may be of no length. Sleeps of different lengths would split the warp.
                    Ok(Pause::Preempted | Pause::Sleep(_)) => Ok(()),
                    pause => pause.and_then(|pause| self.pause(lane, pause, now, around, random)),
                };
                paused.map_err(|fault| self.locate(&fault, lane, launch, around.block))?;
            }
            used += length * group.count_ones();
            if self.live == 0 {
                self.meter.finish(program, &mut around.port.pollers);
            }
        }
        let sleep = |was_idle| self.idleness.sleep_after(was_idle, launch.resident_blocks());
        if let Some(nanos) = ended.and_then(sleep) {
            self.put_to_sleep(now + nanos);
        }
        self.check_for_deadlock(around).map(|()| used)
    }

    /// Wakes a sleeping warp if a word that it polls has changed.
    pub fn wake_if_signalled(&mut self, port: &mut Port) {
        let mut polled = self.idleness.polled.iter();
        if self.asleep != 0 && polled.any(|(&address, &value)| port.peek(address) != Some(value)) {
            self.idleness.reset();
            self.wake(u64::MAX);
        }
    }

    /// The ready lanes that are furthest from reconverging, and their instruction.
    fn next_group(&self, program: &Program) -> (u32, usize) {
        let (mut group, mut best) = (0, (0, 0, 0));
        for lane in lanes(self.ready) {
            let (calls, at) = self.lanes[lane].next_instruction();
            let key = (calls, program.notes[at].depth, !at);
            if group == 0 || key > best {
                (group, best) = (1 << lane, key);
            } else if key == best {
                group |= 1 << lane;
            }
        }
        (group, !best.2)
    }

    fn find_targets(
        &mut self,
        port: &mut Port,
        program: &Program,
        (group, at): (u32, usize),
        targets: &mut Vec<Target>,
    ) {
        let op = program.code[at].op;
        let (Op::Load(space, _) | Op::Store(space, _) | Op::Atomic(space, ..)) = op else { return };
        let polls = matches!(op, Op::Load(_, order) if order.scope.is_some());
        let mut previous = None;
        for lane in lanes(group) {
            let address = self.lanes[lane].next_operand(program, 0);
            if previous.replace(address) == Some(address) {
                continue;
            }
            targets.push(port.target(space, address));
            // This comes before the load, so a change between the two wakes the warp.
            if polls
                && matches!(targets.last(), Some(Target::Device(_) | Target::Host(_)))
                && let Some(value) = port.peek(address & !7)
            {
                self.idleness.polled.insert(address & !7, value);
            }
        }
    }

    /// Whether lanes wait for `group` at another instruction than `at`, to which it has come.
    fn joins_from_elsewhere(&self, program: &Program, group: u32, at: usize) -> bool {
        let mask = self.lanes[group.trailing_zeros() as usize].next_operand(program, 2) as u32;
        lanes(self.meeting & mask).any(|lane| self.lanes[lane].position() != at)
    }
}
