//! Stream captures, and the calls that spoil them.

use std::cell::Cell;
use std::ffi::c_int;
use std::thread::{self, ThreadId};

use crate::Code;
use crate::exec::Launch;
use crate::queue::Queue;

/// A `CUstreamCaptureMode`. A capture has one, and so does each thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Global,
    ThreadLocal,
    Relaxed,
}

impl Mode {
    pub fn of(number: c_int) -> Option<Self> {
        [Self::Global, Self::ThreadLocal, Self::Relaxed].get(usize::try_from(number).ok()?).copied()
    }
}

thread_local! {
    pub static THREAD_MODE: Cell<Mode> = const { Cell::new(Mode::Global) };
}

/// What a capturing stream has been given so far.
pub struct Capture {
    pub launches: Vec<Launch>,
    /// Whether a forbidden call has come. The capture then gives no graph.
    pub is_spoiled: bool,
    mode: Mode,
    thread: ThreadId,
}

impl Capture {
    pub fn begin(mode: Mode) -> Self {
        Self { launches: Vec::new(), is_spoiled: false, mode, thread: thread::current().id() }
    }

    /// Whether it keeps the calling thread from allocating, freeing and waiting.
    fn restricts_this_thread(&self) -> bool {
        match (THREAD_MODE.get(), self.mode) {
            (Mode::Relaxed, _) | (_, Mode::Relaxed) => false,
            (Mode::Global, Mode::Global) => true,
            _ => self.thread == thread::current().id(),
        }
    }
}

impl Queue {
    /// Spoils the captures that forbid a call, and fails if there are any.
    fn spoil(&mut self, forbids: impl Fn(usize, &Capture) -> bool) -> Result<(), Code> {
        let mut outcome = Ok(());
        for (_, capture) in self.captures.iter_mut().filter(|(stream, it)| forbids(**stream, it)) {
            capture.is_spoiled = true;
            outcome = Err(Code::STREAM_CAPTURE_UNSUPPORTED);
        }
        outcome
    }

    /// For a call that allocates, frees or waits. No mode lets it wait for a `stream` that is itself capturing.
    pub fn admit_unsafe_call(&mut self, stream: Option<usize>) -> Result<(), Code> {
        self.spoil(|own, capture| stream == Some(own) || capture.restricts_this_thread())
    }

    /// For `cuCtxSynchronize`, which no capture allows, in any mode.
    pub fn admit_context_wait(&mut self) -> Result<(), Code> {
        self.spoil(|_, _| true)
    }
}
