//! Thirty-two lanes that run independently and meet only at warp operations.

use super::lane::{Arrival, Lane, Pause, Surroundings};
use super::lockstep::Idleness;
use super::random::Random;
use super::{Launch, WARP_SIZE};
use crate::code::Fault;
use crate::costs::Meter;
use crate::ptx::program::{Meeting, register};
use crate::{Code, POISON_WORD};

const LANES: usize = WARP_SIZE as usize;
/// A lane runs for at most `2^BURST_BITS` instructions before another is picked.
const BURST_BITS: u32 = 9;
const MAX_SLEEP_NS: u32 = 1_000_000;

/// The numbers of the lanes in a mask.
pub fn lanes(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// Each lane that has not exited is in exactly one of `ready`, `asleep`, `meeting` and `parked`.
pub struct Warp {
    /// The warp's position in its block.
    index: u32,
    pub(super) lanes: [Lane; LANES],
    pub(super) live: u32,
    pub(super) ready: u32,
    pub(super) asleep: u32,
    /// Waiting at a warp operation.
    pub(super) meeting: u32,
    /// Waiting at one of the block's barriers.
    parked: u32,
    arrivals: [Arrival; LANES],
    /// The id and thread count of the barrier at which each parked lane waits.
    barriers: [(u32, u32); LANES],
    /// When each sleeping lane is due, and when each waiting lane began to wait.
    times: [u64; LANES],
    /// These two are used only in lockstep.
    pub(super) meter: Meter,
    pub(super) idleness: Idleness,
}

impl Warp {
    pub fn new() -> Self {
        let nobody = Arrival {
            meeting: Meeting::Barrier,
            mask: 0,
            value: 0,
            selector: 0,
            destination: register::SINK,
        };
        Self {
            index: 0,
            lanes: Default::default(),
            live: 0,
            ready: 0,
            asleep: 0,
            meeting: 0,
            parked: 0,
            arrivals: [nobody; LANES],
            barriers: [(0, 0); LANES],
            times: [0; LANES],
            meter: Meter::default(),
            idleness: Idleness::default(),
        }
    }

    /// Makes this warp number `index` of a new block.
    pub fn start(&mut self, launch: &Launch, index: u32) {
        let first = index * WARP_SIZE;
        let count = (launch.threads_per_block() - first).min(WARP_SIZE);
        self.index = index;
        self.meter.start(&launch.program);
        self.idleness.reset();
        self.live = u32::MAX >> (WARP_SIZE - count);
        (self.ready, self.asleep, self.meeting, self.parked) = (self.live, 0, 0, 0);
        for lane in lanes(self.live) {
            self.lanes[lane].start(launch, first + lane as u32);
        }
    }

    pub fn is_live(&self) -> bool {
        self.live != 0
    }

    pub fn is_ready(&self) -> bool {
        self.ready != 0
    }

    /// Whether a lane can go on without help from another.
    pub fn can_move(&self) -> bool {
        self.ready | self.asleep != 0
    }

    /// When the first sleeping lane is due.
    pub fn alarm(&self) -> Option<u64> {
        lanes(self.asleep).map(|lane| self.times[lane]).min()
    }

    /// Has every ready lane sleep until `alarm`.
    pub(super) fn put_to_sleep(&mut self, alarm: u64) {
        lanes(self.ready).for_each(|lane| self.times[lane] = alarm);
        self.asleep |= std::mem::take(&mut self.ready);
    }

    pub fn wake(&mut self, now: u64) {
        for lane in lanes(self.asleep).filter(|&lane| self.times[lane] <= now) {
            self.asleep &= !(1 << lane);
            self.ready |= 1 << lane;
        }
    }

    /// The barrier at which all live lanes wait, if there is one.
    pub fn barrier(&self) -> Option<(u32, u32)> {
        let first = self.barriers[lanes(self.parked).next()?];
        let agreed = lanes(self.parked).all(|lane| self.barriers[lane] == first);
        (self.parked == self.live && agreed).then_some(first)
    }

    /// Returns the threads that leave.
    pub fn leave_barrier(&mut self) -> impl Iterator<Item = usize> + use<> {
        let parked = std::mem::take(&mut self.parked);
        self.ready |= parked;
        self.threads(parked)
    }

    /// The positions in the block of the lanes in a mask.
    fn threads(&self, mask: u32) -> impl Iterator<Item = usize> + use<> {
        let first = self.index as usize * LANES;
        lanes(mask).map(move |lane| first + lane)
    }

    /// Runs lanes in random bursts until none is ready or about `fuel` instructions have run.
    /// Returns how many did.
    pub fn run(
        &mut self,
        around: &mut Surroundings,
        random: &mut Random,
        fuel: u32,
    ) -> Result<u32, Box<Fault>> {
        let now = around.clock.now();
        let mut used = 0;
        while self.ready != 0 && used < fuel {
            let lane = random.lane(self.ready);
            let burst = random.length(BURST_BITS);
            let mut left = burst;
            let pause = self.lanes[lane].run(around, &mut left);
            used += burst - left;
            let paused = pause.and_then(|pause| self.pause(lane, pause, now, around, random));
            paused.map_err(|fault| self.locate(&fault, lane, around.launch, around.block))?;
        }
        self.check_for_deadlock(around).map(|()| used)
    }

    pub(super) fn check_for_deadlock(&self, around: &Surroundings) -> Result<(), Box<Fault>> {
        match self.meeting != 0 && !self.can_move() {
            true => {
                Err(self.deadlock(self.meeting, "can never complete", around.launch, around.block))
            }
            false => Ok(()),
        }
    }

    pub(super) fn pause(
        &mut self,
        lane: usize,
        pause: Pause,
        now: u64,
        around: &mut Surroundings,
        random: &mut Random,
    ) -> Result<(), Box<Fault>> {
        if matches!(pause, Pause::Preempted) {
            return Ok(());
        }
        let bit = 1 << lane;
        self.ready &= !bit;
        self.times[lane] = now;
        match pause {
            Pause::Preempted => {}
            Pause::Exited => {
                self.live &= !bit;
                for waiter in lanes(self.meeting) {
                    self.try_to_meet(waiter, around);
                }
            }
            Pause::Sleep(nanos) => {
                let longest = nanos.saturating_mul(2).min(MAX_SLEEP_NS);
                self.times[lane] += u64::from(random.below(longest + 1));
                self.asleep |= bit;
            }
            Pause::Meet(Arrival { mask, .. }) if mask & bit == 0 => {
                let message = format!("the lane is not in its own mask {mask:#010x}");
                return Err(Fault::new(Code::ILLEGAL_INSTRUCTION, message));
            }
            Pause::Meet(arrival) => {
                self.arrivals[lane] = arrival;
                self.meeting |= bit;
                self.try_to_meet(lane, around);
            }
            Pause::Barrier { id, threads } if id >= 16 || threads % WARP_SIZE != 0 => {
                let message = format!("there is no barrier {id} for {threads} threads");
                return Err(Fault::new(Code::ILLEGAL_INSTRUCTION, message));
            }
            Pause::Barrier { id, threads } => {
                self.barriers[lane] = (id, threads);
                self.parked |= bit;
            }
        }
        Ok(())
    }

    /// The waiting lanes that have the same operation and mask as `lane`. As on sm_70 and later,
    /// they need not be at the same instruction.
    fn company(&self, lane: usize) -> u32 {
        let Arrival { meeting, mask, .. } = self.arrivals[lane];
        self.those(self.meeting & mask, |it| it.meeting == meeting && it.mask == mask)
    }

    fn those(&self, among: u32, test: impl Fn(&Arrival) -> bool) -> u32 {
        let passes = |lane: usize| u32::from(test(&self.arrivals[lane])) << lane;
        lanes(among).fold(0, |mask, lane| mask | passes(lane))
    }

    /// Completes the operation at which `lane` waits, if every live lane in its mask is there.
    fn try_to_meet(&mut self, lane: usize, around: &mut Surroundings) {
        let group = self.arrivals[lane].mask & self.live;
        if group & !self.meeting != 0 || self.company(lane) != group {
            return;
        }
        // Shuffles, votes and matches order no memory accesses.
        if self.arrivals[lane].meeting == Meeting::Barrier {
            around.synchronize(self.threads(group));
        }
        let ayes = self.those(group, |it| it.value & 1 == 1);
        for member in lanes(group) {
            let (first, second) = self.result(member, group, ayes);
            self.lanes[member].set(self.arrivals[member].destination, first);
            self.lanes[member].set(register::SCRATCH[0], second.into());
        }
        self.meeting &= !group;
        self.ready |= group;
    }

    fn result(&self, lane: usize, group: u32, ayes: u32) -> (u64, bool) {
        let own = &self.arrivals[lane];
        let equals = || self.those(group, |it| it.value == own.value);
        match own.meeting {
            Meeting::Barrier => (0, false),
            Meeting::All => ((ayes == group).into(), false),
            Meeting::Any => ((ayes != 0).into(), false),
            Meeting::Uniform => ((ayes == 0 || ayes == group).into(), false),
            Meeting::Ballot => (ayes.into(), false),
            Meeting::MatchAny(_) => (equals().into(), false),
            Meeting::MatchAll(_) if equals() == group => (group.into(), true),
            Meeting::MatchAll(_) => (0, false),
            Meeting::ShuffleUp
            | Meeting::ShuffleDown
            | Meeting::ShuffleButterfly
            | Meeting::ShuffleIndex => match shuffle_source(own, lane as i32) {
                None => (own.value, false),
                Some(source) if group >> source & 1 == 0 => (POISON_WORD, true),
                Some(source) => (self.arrivals[source].value, true),
            },
        }
    }

    /// Fails if a lane has been waiting for others since before `deadline`.
    pub fn check_waits(
        &self,
        deadline: u64,
        why: &str,
        launch: &Launch,
        block: u64,
    ) -> Result<(), Box<Fault>> {
        match lanes(self.meeting | self.parked).find(|&lane| self.times[lane] < deadline) {
            Some(lane) => Err(self.deadlock(1 << lane, why, launch, block)),
            None => Ok(()),
        }
    }

    /// Reports the first lane of `stuck`, and where a lane that it waits for is.
    #[cold]
    fn deadlock(&self, stuck: u32, why: &str, launch: &Launch, block: u64) -> Box<Fault> {
        let lane = stuck.trailing_zeros() as usize;
        let (what, missing) = match self.meeting >> lane & 1 {
            1 => ("warp operation", self.arrivals[lane].mask & !self.company(lane)),
            _ => ("barrier", !self.parked),
        };
        let missing = missing & self.live;
        let mut message = format!("deadlock: a {what} {why}");
        if let Some(absent) = lanes(missing).next() {
            let place = launch.program.quote(self.lanes[absent].position());
            message +=
                &format!("; it lacks lanes {missing:#010x}, and lane {absent} is at {place}");
        }
        self.locate(&Fault::new(Code::TIMEOUT, message), lane, launch, block)
    }

    /// Adds to a fault which lane met it, and where.
    #[cold]
    pub(super) fn locate(
        &self,
        fault: &Fault,
        lane: usize,
        launch: &Launch,
        block: u64,
    ) -> Box<Fault> {
        let place = launch.program.quote(self.lanes[lane].position());
        let thread = self.index * WARP_SIZE + lane as u32;
        let message = format!("block {block}, thread {thread}, {place}: {}", fault.message);
        Fault::new(fault.code, message)
    }
}

/// The lane from which a shuffle reads, or `None` if that is out of range.
fn shuffle_source(arrival: &Arrival, lane: i32) -> Option<usize> {
    let field = |shift: u32| (arrival.selector >> shift & 31) as i32;
    let (operand, clamp, segment) = (field(0), field(32), field(40));
    let bound = lane & segment | clamp & !segment;
    let source = match arrival.meeting {
        Meeting::ShuffleUp => return (lane - operand >= bound).then(|| (lane - operand) as usize),
        Meeting::ShuffleDown => lane + operand,
        Meeting::ShuffleButterfly => lane ^ operand,
        _ => lane & segment | operand & !segment,
    };
    (source <= bound).then_some(source as usize)
}
