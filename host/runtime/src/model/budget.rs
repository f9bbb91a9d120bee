//! The memory budget: how much a runtime's queues and growing kernels may grow by.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crossbeam_utils::CachePadded;

/// Counts the host memory of layers of slots, overflow pages, unread events, waiting publications and timers.
///
/// It refuses nothing itself. Handlers read the flag when they send, and a send that was accepted
/// gets its memory, so the use can pass the limit by what the running steps have sent.
#[derive(Debug)]
pub(crate) struct Budget {
    setting: u64,
    /// The setting, or less for a while after the system has refused memory.
    limit: AtomicU64,
    used: AtomicU64,
    /// 1 while the use is at the limit or above.
    spent: CachePadded<AtomicU64>,
}

impl Budget {
    /// The default for a memory of this size.
    pub fn default_for(memory: u64) -> u64 {
        (memory / 4).min(1 << 30)
    }

    /// The default limit fits what this process may use.
    pub fn new(limit: Option<u64>) -> Self {
        let limit = limit.unwrap_or_else(|| Self::default_for(host_memory()));
        Self {
            setting: limit,
            limit: limit.into(),
            used: 0.into(),
            spent: AtomicU64::from(u64::from(limit == 0)).into(),
        }
    }

    pub fn charge(&self, bytes: usize) {
        self.used.fetch_add(bytes as u64, SeqCst);
        self.update();
    }

    pub fn refund(&self, bytes: usize) {
        let used = self.used.fetch_sub(bytes as u64, SeqCst) - bytes as u64;
        if let limit = self.limit.load(SeqCst)
            && limit != self.setting
            && used <= limit / 2
        {
            self.limit.store(self.setting, SeqCst);
        }
        self.update();
    }

    /// The system has refused memory, so the limit is what is in use, until half of that is free again.
    pub fn exhaust(&self) {
        self.limit.fetch_min(self.used.load(SeqCst).max(1), SeqCst);
        self.update();
    }

    /// Whoever stores the flag last checks it again, so it ends up right.
    fn update(&self) {
        while let is_spent = u64::from(self.used.load(SeqCst) >= self.limit.load(SeqCst))
            && self.spent.load(SeqCst) != is_spent
        {
            self.spent.store(is_spent, SeqCst);
        }
    }

    pub fn setting(&self) -> u64 {
        self.setting
    }

    /// How many more bytes growing kernels may take. They leave a sixteenth to the queues, since they
    /// give nothing back.
    pub fn room_for_actors(&self) -> usize {
        let limit = self.limit.load(Relaxed);
        (limit - limit / 16).saturating_sub(self.used.load(Relaxed)) as usize
    }

    #[cfg(feature = "cuda")]
    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    pub fn is_spent(&self) -> bool {
        self.spent.load(Relaxed) != 0
    }

    pub fn is_half_spent(&self) -> bool {
        self.used.load(Relaxed) >= self.limit.load(Relaxed) / 2
    }

    /// The address of the flag, for workers on the CPU.
    pub fn flag_address(&self) -> u64 {
        self.spent.as_ptr().expose_provenance() as u64
    }
}

/// The least of the machine's memory, the container's limit and the process's own limits.
#[cfg(target_os = "linux")]
fn host_memory() -> u64 {
    use std::sync::LazyLock;

    use rustix::process::{Resource, getrlimit};

    static MACHINE: LazyLock<u64> = LazyLock::new(|| {
        let system = rustix::system::sysinfo();
        let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let own = groups.lines().find_map(|line| line.strip_prefix("0::")).unwrap_or_default();
        let folders = std::path::Path::new(own).ancestors();
        (folders.map(|folder| format!("/sys/fs/cgroup{}/memory.max", folder.display())))
            .chain(["/sys/fs/cgroup/memory/memory.limit_in_bytes".into()])
            .filter_map(|path| std::fs::read_to_string(path).ok()?.trim().parse().ok())
            .fold(system.totalram * u64::from(system.mem_unit), u64::min)
    });
    [Resource::As, Resource::Data]
        .into_iter()
        .filter_map(|limit| getrlimit(limit).current)
        .fold(*MACHINE, u64::min)
}

#[cfg(not(target_os = "linux"))]
fn host_memory() -> u64 {
    u64::MAX
}
