//! One pass of a warp, from the mark that begins it to the next such mark: its counts and its kind.
//!
//! | counter | what one pass is charged for |
//! | --- | --- |
//! | `instructions`, `lane-instructions` | PTX instructions of the warp, and the same times their active lanes |
//! | `loads`, `shared-loads` | load instructions other than `ld.param`, and those of them from shared memory |
//! | `atomics` | `atom` and `red` instructions |
//! | `stack-accesses` | loads and stores of local memory, without the spills that `ptxas` adds |
//! | `sectors-loaded`, `sectors-stored`, `atomic-sectors` | the 32-byte sectors of device memory that each instruction touches |
//! | `host-reads`, `host-bytes-read` | load instructions that cross to host memory, and 32 bytes for each sector. A weak load does not cross if the pass has read that sector since its last acquire or fence. |
//! | `serial-host-reads` | the longest chain of those in which each waits for the one before: for its address, a branch, a store, an acquire or a fence. |
//! | `pollers-a-line` | the most warps that have read, while idle, one 128-byte line of host memory that this idle pass reads. Use its maximum. |
//! | `host-stores`, `host-bytes-written` | store instructions to host memory, and 32 bytes for each sector |
//! | `block-fences`, `device-fences`, `system-fences` | fences by scope. A store or atomic that releases implies one, and a load or atomic that acquires does not. |
//! | `split-barriers` | warp operations to which lanes came at different instructions |
//! | `handler-calls` | lanes that ran a handler |
//! | `instructions-to-reply`, `serial-host-reads-to-reply`, `fences-to-reply` | the counts up to the `replied` mark, or else of the whole pass. Fences of all scopes count. |
//!
//! # Marks
//!
//! Device code names its passes with PTX comments, `// warpring-mark NAME`, each on a line of its own. A warp that
//! meets none makes one pass.
//!
//! | name | meaning |
//! | --- | --- |
//! | `pass`, `gateway`, `status` | A worker warp, a stream gateway or the status gateway begins a pass. |
//! | `stage` | A warp begins its part in a stage of a round. Its looks at the barrier are passes of their own. |
//! | `message A0 A1 A2 M0 M1 M2` | The active lanes are about to run a handler. The numbers are the actor type's name and the message type's, each as three little-endian 64-bit words, padded with zeros. |
//! | `replied` | This pass has just stored its reply, or passed a direct `ask` on. |

use std::ops::{Index, IndexMut};

use crate::ptx::notes::{MessageType, Role};

macro_rules! counters {
    ($($variant:ident = $name:literal,)*) => {
        /// This module's table says what each counts.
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
