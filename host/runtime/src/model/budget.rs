//! The memory budget: how much a runtime's kernels and queues may grow by.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use crossbeam_utils::CachePadded;
use warpring_core::raw::{Need, PAGE_SIZE, PageBudget};

/// With no budget set, the most bytes for overflow pages, and separately for the services' events,
/// publications and timers. A runaway sender then has to wait before it uses much memory.
const USUAL_QUEUES: u64 = 1 << 30;
/// With a budget set, the most bytes for each of those two kinds of queue. An inbox counts its messages in
/// 31 bits, and each takes at least 32 bytes.
const LARGEST_QUEUES: u64 = 32 << 30;
/// Workers that only pass messages on may exceed the limit on overflow pages by a margin of at least this many pages.
const LEAST_MARGIN: u64 = 64;

/// The bytes of `Account::States` in the host's memory, over all runtimes of this process. Runtimes with no
/// budget set count this sum, and so share one budget.
static ALL_STATES: AtomicU64 = AtomicU64::new(0);

/// How much of its [memory budget](crate::RuntimeBuilder::memory_budget) a runtime uses, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUse {
    /// The budget. On a GPU it is that of the card's memory.
    pub budget: u64,
    /// What keyed and growing kernels have grown by.
    pub states: u64,
    /// Messages that overflow, unread events, waiting publications and timers.
    pub queues: u64,
}

/// What memory is used for. Each has a limit of its own, so none can use up the others' room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Account {
    /// Layers of slots.
    States,
    /// Unread events, waiting publications and timers.
    Services,
    /// Overflow pages.
    Pages,
}

/// The budget of one memory, the host's or a GPU's, and how much of it is in use.
///
/// It refuses nothing itself. A caller that finds an account spent waits only after its current work, so
/// the use can exceed a limit by the work that was under way.
#[derive(Debug)]
pub(crate) struct Budget {
    setting: AtomicU64,
    is_default: AtomicBool,
    is_host: bool,
    /// The bytes in use for `Account::States` and `Account::Services`.
    used: [AtomicU64; 2],
    /// For each account: what was in use when the system refused more, or else `u64::MAX`.
    ceilings: [AtomicU64; 3],
    /// The words of a `PageBudget`, which workers on the CPU read.
    pages: CachePadded<[AtomicU64; 4]>,
}

impl Budget {
    pub fn of_host(setting: Option<u64>) -> Self {
        Self::new(setting, host_memory(), true)
    }

    /// With no `setting`, the budget is three quarters of `memory`.
    pub fn new(setting: Option<u64>, memory: u64, is_host: bool) -> Self {
        let budget = Self {
            setting: setting.unwrap_or(memory / 4 * 3).into(),
            is_default: setting.is_none().into(),
            is_host,
            used: Default::default(),
            ceilings: [u64::MAX; 3].map(AtomicU64::new),
            pages: CachePadded::default(),
        };
        budget.show_limits();
        budget
    }

    pub fn setting(&self) -> u64 {
        self.setting.load(SeqCst)
    }

    pub fn set(&self, bytes: u64) {
        self.setting.store(bytes, SeqCst);
        self.is_default.store(false, SeqCst);
        self.ceilings.iter().for_each(|ceiling| ceiling.store(u64::MAX, SeqCst));
        self.show_limits();
    }

    pub fn used(&self, account: Account) -> u64 {
        match account {
            Account::Pages => self.pages[0].load(SeqCst) * PAGE_SIZE as u64,
            _ => self.used[account as usize].load(SeqCst),
        }
    }

    /// Counts bytes as in use. For `Account::Pages` they must be whole pages.
    pub fn charge(&self, account: Account, bytes: usize) {
        self.add(account, bytes as i64);
    }

    pub fn refund(&self, account: Account, bytes: usize) {
        self.add(account, -(bytes as i64));
        // Lift the ceiling once the use has halved, since the system may then have memory again.
        let ceiling = &self.ceilings[account as usize];
        if let refused = ceiling.load(SeqCst)
            && refused != u64::MAX
            && self.used(account) <= refused / 2
        {
            ceiling.store(u64::MAX, SeqCst);
            self.show_limits();
        }
    }

    fn add(&self, account: Account, bytes: i64) {
        if account == Account::Pages {
            self.pages[0].fetch_add((bytes / PAGE_SIZE as i64).cast_unsigned(), SeqCst);
            return;
        } else if account == Account::States && self.is_host {
            ALL_STATES.fetch_add(bytes.cast_unsigned(), SeqCst);
        }
        let before = self.used[account as usize].fetch_add(bytes.cast_unsigned(), SeqCst);
        if before / PAGE_SIZE as u64 != before.wrapping_add_signed(bytes) / PAGE_SIZE as u64 {
            self.show_limits();
        }
    }

    /// The system has refused memory, so this account's limit is what it has now.
    pub fn exhaust(&self, account: Account) {
        self.ceilings[account as usize].fetch_min(self.used(account).max(1), SeqCst);
        self.show_limits();
    }

    /// The bytes of states that count against this budget.
    fn states(&self) -> u64 {
        let is_shared = self.is_host && self.is_default.load(SeqCst);
        if is_shared { ALL_STATES.load(SeqCst) } else { self.used(Account::States) }
    }

    /// How many more bytes a kernel may grow by, if `spare` bytes of states were given back. What the
    /// queues use does not reduce this.
    pub fn room_for_states(&self, need: Need, spare: u64) -> u64 {
        let limit = match need {
            Need::Refusable => self.setting() - self.setting() / 16,
            Need::Sent => self.setting(),
            Need::Told => u64::MAX,
        };
        limit.saturating_sub(self.states().saturating_sub(spare))
    }

    /// The most bytes that one kind of queue, overflow pages or the services', can ever get.
    fn largest_queue(&self) -> u64 {
        match self.is_default.load(SeqCst) {
            true => USUAL_QUEUES.min(self.setting() / 8),
            false => LARGEST_QUEUES.min(self.setting()),
        }
    }

    /// The limit of one kind of queue: what the states and the `other` kind leave, but at least a sixteenth
    /// of the budget. `largest_queue` caps both.
    fn queue_limit(&self, other: Account) -> u64 {
        let left = self.setting().saturating_sub(self.states() + self.used(other));
        left.max(self.setting() / 16).min(self.largest_queue())
    }

    pub fn are_services_spent(&self) -> bool {
        let ceiling = self.ceilings[Account::Services as usize].load(SeqCst);
        self.used(Account::Services) >= self.queue_limit(Account::Pages).min(ceiling)
    }

    pub fn pages(&self) -> PageBudget {
        let [charged, allowed, most, for_one_handler] =
            self.pages.each_ref().map(|word| word.load(Relaxed));
        PageBudget { charged, allowed, most, for_one_handler }
    }

    /// The address of the `PageBudget`, for workers on the CPU.
    pub fn pages_address(&self) -> u64 {
        self.pages.as_ptr().expose_provenance() as u64
    }

    fn page_limits(&self) -> [u64; 3] {
        let pages = |bytes| bytes / PAGE_SIZE as u64;
        let allowed = pages(self.queue_limit(Account::Services));
        let ceiling = pages(self.ceilings[Account::Pages as usize].load(SeqCst));
        let most = allowed + LEAST_MARGIN.max(allowed / 4);
        [allowed.min(ceiling), most.min(ceiling), pages(self.largest_queue())]
    }

    /// Stores the page limits in the `PageBudget`. Threads may race here, so each checks the limits again
    /// after storing them, and the last leaves them right.
    fn show_limits(&self) {
        let words = || self.pages[1..].iter();
        while let limits = self.page_limits()
            && !words().map(|word| word.load(SeqCst)).eq(limits)
        {
            words().zip(limits).for_each(|(word, limit)| word.store(limit, SeqCst));
        }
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
    // Other systems do not tell, so this is a guess.
    8 << 30
}
