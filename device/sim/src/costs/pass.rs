//! One pass of a warp, from the mark that begins it to the next such mark: its counts and its kind.

use std::ops::{Index, IndexMut};

use crate::ptx::notes::{MessageType, Role};

macro_rules! counters {
    ($($variant:ident = $name:literal,)*) => {
        /// `docs/simulator.md` says what each counts.
        #[derive(Clone, Copy)]
        pub enum Counter { $($variant),* }

        pub const COUNTER_NAMES: &[&str] = &[$($name),*];
    };
}

counters! {
    Instructions = "instructions",
    LaneInstructions = "lane-instructions",
    Loads = "loads",
    SharedLoads = "shared-loads",
    Atomics = "atomics",
    StackAccesses = "stack-accesses",
    SectorsLoaded = "sectors-loaded",
    SectorsStored = "sectors-stored",
    AtomicSectors = "atomic-sectors",
    HostReads = "host-reads",
    SerialHostReads = "serial-host-reads",
    HostBytesRead = "host-bytes-read",
    PollersALine = "pollers-a-line",
    HostStores = "host-stores",
    HostBytesWritten = "host-bytes-written",
    BlockFences = "block-fences",
    DeviceFences = "device-fences",
    SystemFences = "system-fences",
    SplitBarriers = "split-barriers",
    HandlerCalls = "handler-calls",
    InstructionsToReply = "instructions-to-reply",
    SerialHostReadsToReply = "serial-host-reads-to-reply",
    FencesToReply = "fences-to-reply",
}

#[derive(Clone, Copy, Default)]
pub struct Counts(pub [u64; COUNTER_NAMES.len()]);

impl Index<Counter> for Counts {
    type Output = u64;

    fn index(&self, counter: Counter) -> &u64 {
        &self.0[counter as usize]
    }
}

impl IndexMut<Counter> for Counts {
    fn index_mut(&mut self, counter: Counter) -> &mut u64 {
        &mut self.0[counter as usize]
    }
}

/// What the passes that are added up together have in common.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub kind: &'static str,
    pub message_type: MessageType,
    /// How many lanes ran a handler for that type.
    pub calls: u64,
}

/// One executed statement.
#[derive(Clone, Copy)]
pub struct Step {
    pub line: u32,
    pub lanes: u8,
    /// For an access to global memory, how many sectors it moved, and whether they are the host's.
    pub sectors: u8,
    pub is_host: bool,
    /// The serial reads of host memory so far.
    pub serial: u8,
}

#[derive(Default)]
pub struct Pass {
    pub role: Role,
    pub has_replied: bool,
    /// Whether it ended with the warp, and so includes the way out of the kernel.
    pub is_last: bool,
    /// How many lanes ran a handler for each type.
    pub calls: Vec<(MessageType, u64)>,
    pub counts: Counts,
    /// The lines of host memory that it has read.
    pub host_lines: Vec<u64>,
    /// Kept only under `WARPRING_SIM_TRACES`.
    pub steps: Vec<Step>,
}

impl Pass {
    pub fn is_idle(&self) -> bool {
        !self.wrote_device_memory()
            && self.counts[Counter::HostStores] == 0
            && self.calls.is_empty()
    }

    fn wrote_device_memory(&self) -> bool {
        self.counts[Counter::SectorsStored] + self.counts[Counter::AtomicSectors] != 0
    }

    /// A pass that handled several types of message has a key for each.
    pub fn keys(&self) -> Vec<Key> {
        let kind = match (self.calls.len(), self.role) {
            (2.., _) => "mixed",
            (1, _) => "message",
            (0, Role::Worker) if self.is_idle() && !self.is_last => "idle",
            (0, Role::Worker) => "other",
            (0, Role::Stage) => "stage",
            (0, _) if self.is_idle() && !self.is_last => "gateway-idle",
            (0, Role::Gateway) if self.has_replied => "line",
            (0, Role::Gateway) if self.wrote_device_memory() => "gateway",
            (0, Role::Status) if self.counts[Counter::SystemFences] != 0 => "status",
            (0, _) => "gateway-other",
        };
        let none = self.calls.is_empty().then(Default::default);
        let calls = self.calls.iter().cloned().chain(none);
        calls
            .map(|(message_type, calls)| Key { kind, message_type, calls: bucket(calls) })
            .collect()
    }
}

/// Rounds up to 12 significant bits, which bounds the number of distinct values.
pub fn bucket(value: u64) -> u64 {
    value.next_multiple_of(1 << value.checked_ilog2().unwrap_or(0).saturating_sub(11))
}
