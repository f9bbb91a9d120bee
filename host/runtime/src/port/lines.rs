//! The ask lines, which all kernels of a runtime on the GPU share. A caller takes whichever is free.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use crossbeam_utils::CachePadded;
use warpring_core::raw::{AskLine, Direct, DirectAsk};

use crate::util::lock::{Mutex, MutexGuard};

pub(crate) struct AskLines(Box<[CachePadded<Line>]>);

struct Line {
    address: u64,
    /// How many records, one for each `ask`, the host has written to the line. It changes under the lock of `last`.
    posted: AtomicU64,
    last: Mutex<LastRecord>,
}

#[derive(Default)]
struct LastRecord {
    kernel: u32,
    length: u32,
}

impl Line {
    #[inline]
    fn view(&self) -> AskLine<'_> {
        // SAFETY: `AskLines::new` was promised this line's memory.
        unsafe { AskLine::at(self.address) }
    }

    #[inline]
    fn is_free(&self) -> bool {
        self.view().passed() >= self.posted.load(Acquire)
    }
}

/// A locked line whose gateway has passed on every record, so that the holder may write the next.
pub(super) struct FreeLine<'a>(&'a Line, MutexGuard<'a, LastRecord>);

impl FreeLine<'_> {
    /// # Safety
    ///
    /// The `ask` meets the requirements of `AskLine::post`. Its door is valid until `kernel` is withdrawn.
    #[inline]
    pub unsafe fn post(self, kernel: u32, ask: &DirectAsk) {
        let Self(line, mut last) = self;
        let earlier = line.posted.load(Acquire);
        line.posted.store(earlier + 1, Release);
        // SAFETY: the lock makes this the one writer, and the line was free when the lock was taken.
        unsafe { line.view().post(earlier, ask, last.length) };
        *last = LastRecord { kernel, length: ask.length() };
    }
}

#[cfg_attr(not(feature = "cuda"), expect(dead_code))]
impl AskLines {
    /// # Safety
    ///
    /// `first` is the host's address of `count` zeroed lines, each served by one gateway. They stay valid
    /// while any `Ports` that was given this value exists.
    pub unsafe fn new(first: u64, count: u32) -> Self {
        let line = |number: u32| Line {
            address: first + u64::from(number * Direct::ASK_LINE_SIZE),
            posted: AtomicU64::new(0),
            last: Mutex::default(),
        };
        Self((0..count).map(|number| line(number).into()).collect())
    }

    /// Takes a line that no other caller is writing, and whose last record has been passed on.
    #[inline]
    pub(super) fn take(&self) -> Option<FreeLine<'_>> {
        self.0.iter().find_map(|line| {
            let last = line.last.try_lock()?;
            line.is_free().then_some(FreeLine(line, last))
        })
    }

    /// Whether a gateway has a record to pass on.
    pub(super) fn has_work(&self) -> bool {
        self.0.iter().any(|line| !line.is_free())
    }

    /// Returns a closure that tells whether all records that were on the lines at this call have reached their doors.
    pub(super) fn watch(&self) -> impl Fn() -> bool {
        let posted = Vec::from_iter(self.0.iter().map(|line| line.posted.load(Acquire)));
        move || self.0.iter().zip(&posted).all(|(line, &posted)| line.view().passed() >= posted)
    }

    /// Empties the records that are still on their way to a kernel, whose memory may then be freed.
    ///
    /// # Safety
    ///
    /// No gateway is running.
    pub(super) unsafe fn withdraw(&self, kernel: u32) {
        for line in &self.0 {
            let mut last = line.last.lock();
            if last.kernel == kernel && !line.is_free() {
                let (earlier, nothing) = (line.posted.load(Acquire) - 1, DirectAsk::NOTHING);
                // SAFETY: the lock makes this the one writer, no gateway is running, and the record names no door.
                unsafe { line.view().post(earlier, &nothing, last.length) };
                last.length = nothing.length();
            }
        }
    }
}
