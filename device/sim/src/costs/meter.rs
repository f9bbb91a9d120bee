//! Counts the instructions of one warp as it runs them in lockstep.

use std::collections::HashMap;

use super::pass::{Counter, Counts, Pass, Step};
use super::pollers::{LINE, PolledLines, Pollers};
use super::table;
use crate::device::DEVICE;
use crate::ptx::Program;
use crate::ptx::notes::Mark;
use crate::ptx::order::{Order, Scope};
use crate::ptx::program::Op;

const SECTOR: u64 = 32;
/// A longer pass's trace is cut off.
const MAX_STEPS: usize = 1 << 18;

/// The memory that one lane's access goes to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Stack,
    Shared,
    Device(u64),
    Host(u64),
}

/// A *level* is the length of the longest chain of host reads that something has had to wait for.
/// Levels only grow, so a pass's serial reads are the difference between its first and its last.
#[derive(Default)]
pub struct Meter {
    pass: Pass,
    /// The lanes that have come to the mark at which this pass began. None before the first mark.
    entered: u32,
    /// The level of each virtual register's value.
    levels: Vec<u32>,
    /// The level that everything from here on waits for, because of a branch, a store or an acquire.
    floor: u32,
    highest: u32,
    highest_before_pass: u32,
    /// The level of the latest load, which the other elements of its vector share.
    latest_load: u32,
    /// The sectors of host memory that a weak load finds in L1, and their levels.
    cached: HashMap<u64, u32>,
    polled: PolledLines,
}

impl Meter {
    pub fn start(&mut self, program: &Program) {
        self.levels.resize(program.virtual_registers, 0);
        (self.pass, self.entered, self.polled) = (Pass::default(), 0, PolledLines::default());
    }

    /// Notes that `lanes` have come to a mark. If that ends a pass, says whether the pass was idle.
    pub fn mark(
        &mut self,
        program: &Program,
        mark: &Mark,
        lanes: u32,
        pollers: &mut Pollers,
    ) -> Option<bool> {
        let pass = &mut self.pass;
        match mark {
            &Mark::Pass(role) => {
                // The compiler may copy a mark into both arms of a branch.
                if self.entered != 0 && self.entered & lanes == 0 {
                    self.entered |= lanes;
                    return None;
                }
                let was_idle = self.end_pass(program, pollers);
                (self.entered, self.pass.role) = (lanes, role);
                return was_idle;
            }
            Mark::Message(message_type) => {
                let calls = u64::from(lanes.count_ones());
                pass.counts[Counter::HandlerCalls] += calls;
                match pass.calls.iter_mut().find(|it| it.0 == **message_type) {
                    Some(entry) => entry.1 += calls,
                    None => pass.calls.push(((**message_type).clone(), calls)),
                }
            }
            Mark::Replied => {
                pass.has_replied = true;
                count_up_to_reply(&mut pass.counts);
            }
        }
        None
    }

    /// Notes that the warp's last lane has exited.
    pub fn finish(&mut self, program: &Program, pollers: &mut Pollers) {
        self.pass.is_last = true;
        self.end_pass(program, pollers);
    }

    fn end_pass(&mut self, program: &Program, pollers: &mut Pollers) -> Option<bool> {
        let mut pass = std::mem::take(&mut self.pass);
        (self.floor, self.highest_before_pass) = (self.highest, self.highest);
        self.cached.clear();
        if !pass.has_replied {
            count_up_to_reply(&mut pass.counts);
        }
        (self.entered != 0 || pass.is_last).then(|| {
            if pass.is_idle() && !pass.is_last {
                pass.counts[Counter::PollersALine] =
                    pollers.add(&mut self.polled, &pass.host_lines);
            }
            table::record(&pass, program);
            pass.is_idle()
        })
    }

    /// Notes that a warp operation's lanes came to it at different instructions.
    pub fn split_barrier(&mut self) {
        self.pass.counts[Counter::SplitBarriers] += 1;
    }

    /// Counts instruction `at`, which `lanes` of the `live` ones run. An access has their `targets`.
    pub fn count(
        &mut self,
        program: &Program,
        at: usize,
        lanes: u32,
        live: u32,
        targets: &[Target],
    ) {
        let (note, op) = (&program.notes[at], program.code[at].op);
        let statements = u64::from(note.statements);
        self.pass.counts[Counter::Instructions] += statements;
        self.pass.counts[Counter::LaneInstructions] += statements * u64::from(lanes.count_ones());
        let is_listed = statements != 0 || note.mark.is_some();
        if is_listed && DEVICE.settings.traces.is_some() && self.pass.steps.len() < MAX_STEPS {
            let (line, lanes) = (program.lines[at], lanes.count_ones() as u8);
            self.pass.steps.push(Step { line, lanes, sectors: 0, is_host: false, serial: 0 });
        }

        let operands = note.reads.iter().map(|&it| self.levels[it as usize]);
        let mut level = operands.fold(self.floor, u32::max);
        match op {
            Op::Load(..) | Op::Store(..) | Op::Atomic(..) if note.is_parameter => {
                self.floor = level
            }
            Op::Load(_, order) => {
                if note.width != 0 {
                    self.latest_load = self.load(order, targets, level);
                }
                level = self.latest_load;
            }
            Op::Store(_, order) | Op::Atomic(_, order, _) => {
                // The warp waits for the operands, and later loads do not move above a store.
                self.floor = level;
                if note.width != 0 {
                    self.write(order, targets, matches!(op, Op::Atomic(..)));
                }
            }
            Op::Fence(order) => self.fence(order),
            Op::Branch(_) | Op::BranchTable(_) | Op::Call(_) => self.floor = level,
            _ => {}
        }
        let written = &mut self.levels[note.writes as usize];
        *written = if lanes == live { level } else { level.max(*written) };
    }

    /// Returns the level of the loaded value.
    fn load(&mut self, order: Order, targets: &[Target], issued: u32) -> u32 {
        let (device, host) = sectors(targets);
        let (mut level, mut fetched) = (issued, 0);
        for sector in host {
            let hit = self.cached.get(&sector).copied().filter(|_| order.scope.is_none());
            if hit.is_none() {
                fetched += 1;
                self.cached.insert(sector, issued + 1);
                self.pass.host_lines.push(sector * SECTOR / LINE);
            }
            level = level.max(hit.unwrap_or(issued + 1));
        }
        self.highest = self.highest.max(level);
        let counts = &mut self.pass.counts;
        counts[Counter::Loads] += 1;
        counts[Counter::SharedLoads] += u64::from(targets.contains(&Target::Shared));
        counts[Counter::StackAccesses] += u64::from(targets.contains(&Target::Stack));
        counts[Counter::SectorsLoaded] += device;
        counts[Counter::HostReads] += u64::from(fetched != 0);
        counts[Counter::HostBytesRead] += fetched * SECTOR;
        counts[Counter::SerialHostReads] = (self.highest - self.highest_before_pass).into();
        self.trace_access(device, fetched);
        if order.acquires {
            self.floor = level;
            self.cached.clear();
        }
        level
    }

    fn write(&mut self, order: Order, targets: &[Target], is_atomic: bool) {
        if order.releases {
            self.fence(order);
        } else if order.acquires {
            self.cached.clear();
        }
        let (device, host) = sectors(targets);
        let counts = &mut self.pass.counts;
        counts[Counter::StackAccesses] += u64::from(targets.contains(&Target::Stack));
        counts[Counter::Atomics] += u64::from(is_atomic);
        counts[if is_atomic { Counter::AtomicSectors } else { Counter::SectorsStored }] += device;
        counts[Counter::HostStores] += u64::from(!host.is_empty());
        counts[Counter::HostBytesWritten] += host.len() as u64 * SECTOR;
        self.trace_access(device, host.len() as u64);
    }

    fn fence(&mut self, order: Order) {
        let counter = match order.scope {
            None => return,
            Some(Scope::Block) => Counter::BlockFences,
            Some(Scope::Device) => Counter::DeviceFences,
            Some(Scope::System) => Counter::SystemFences,
        };
        self.pass.counts[counter] += 1;
        self.floor = self.highest;
        self.cached.clear();
    }

    fn trace_access(&mut self, device: u64, host: u64) {
        if let Some(step) = self.pass.steps.last_mut() {
            (step.sectors, step.is_host) = ((device + host) as u8, host != 0);
            step.serial = self.pass.counts[Counter::SerialHostReads].min(255) as u8;
        }
    }
}

fn count_up_to_reply(counts: &mut Counts) {
    counts[Counter::InstructionsToReply] = counts[Counter::Instructions];
    counts[Counter::SerialHostReadsToReply] = counts[Counter::SerialHostReads];
    let fences = [Counter::BlockFences, Counter::DeviceFences, Counter::SystemFences];
    counts[Counter::FencesToReply] = fences.iter().map(|&scope| counts[scope]).sum();
}

/// How many sectors of device memory an access touches, and which of host memory. No lane's access
/// spans two, since it is aligned.
fn sectors(targets: &[Target]) -> (u64, Vec<u64>) {
    let (mut device, mut host) = (Vec::new(), Vec::new());
    for &target in targets {
        let (list, sector) = match target {
            Target::Device(address) => (&mut device, address / SECTOR),
            Target::Host(address) => (&mut host, address / SECTOR),
            Target::Stack | Target::Shared => continue,
        };
        if !list.contains(&sector) {
            list.push(sector);
        }
    }
    (device.len() as u64, host)
}
