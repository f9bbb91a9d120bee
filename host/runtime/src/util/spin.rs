//! Bounded busy-waiting.

use std::cell::Cell;
use std::hint::spin_loop;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

/// The nanoseconds of the shortest yield so far, which is what the system call alone costs here.
static SHORTEST_YIELD: AtomicU64 = AtomicU64::new(u64::MAX);

/// Whether a yield that took this long seems to have let the awaited thread run. A yield is shorter if no
/// thread wants the core, and longer if another thread keeps the core for a whole time slice.
fn is_handover(took: Duration) -> bool {
    let (nanos, shortest) = (took.as_nanos() as u64, SHORTEST_YIELD.load(Relaxed));
    if nanos < shortest {
        SHORTEST_YIELD.fetch_min(nanos, Relaxed);
    }
    (shortest.saturating_mul(4).max(1000)..20_000).contains(&nanos)
}

thread_local! {
    /// Whether this thread's last yield was a handover.
    static SHARES_CORE: Cell<bool> = const { Cell::new(false) };
}

/// Paces a polling loop. The first iterations only pause the core, and read no clock. Later ones yield now
/// and then, since the awaited thread may need this very core. If this thread's last yield was a handover,
/// the first iteration yields too.
pub(crate) struct Spin {
    budget: Duration,
    turns: u32,
    start: Option<Instant>,
}

impl Spin {
    const TURNS_BETWEEN_YIELDS: u32 = 128;

    #[inline]
    pub const fn new(budget: Duration) -> Self {
        Self { budget, turns: 0, start: None }
    }

    /// Waits a moment. Returns `false` once the budget is spent.
    #[inline]
    pub fn again(&mut self) -> bool {
        self.turns = self.turns.wrapping_add(1);
        let yields_at_once = self.turns == 1 && SHARES_CORE.get();
        if !yields_at_once && !self.turns.is_multiple_of(Self::TURNS_BETWEEN_YIELDS) {
            spin_loop();
            return true;
        }
        let before = Instant::now();
        thread::yield_now();
        let after = Instant::now();
        SHARES_CORE.set(is_handover(after - before));
        after - *self.start.get_or_insert(before) < self.budget
    }
}
