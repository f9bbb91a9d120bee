//! Streams: the order in which work starts, and the calls that wait for it.

use std::collections::{BTreeMap, HashMap};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{MutexGuard, PoisonError};
use std::thread;
use std::time::Instant;

use crate::Code;
use crate::capture::Capture;
use crate::device::{DEVICE, Device, State};
use crate::exec::{Interpreter, Launch};

/// The handle of the null stream.
pub const NULL_STREAM: usize = 0;

/// Something that a stream does in its turn.
pub enum Work {
    Grid(Launch),
    Transfer(Box<dyn FnOnce() + Send>),
}

/// A thread that runs one stream's work in order. It ends when this is dropped and all is done.
struct Stream {
    work: Sender<(u64, Work)>,
    /// Whether its work waits for the null stream's.
    blocking: bool,
}

/// Work that has been submitted and has not finished.
struct Pending {
    stream: usize,
    blocking: bool,
    /// The warp slots that it needs: none for a transfer.
    footprint: u32,
    running: bool,
}

#[derive(Default)]
pub struct Queue {
    streams: HashMap<usize, Stream>,
    /// By the streams that are capturing.
    pub captures: HashMap<usize, Capture>,
    /// By ticket, which is the order of submission.
    pending: BTreeMap<u64, Pending>,
    next_ticket: u64,
}

impl Queue {
    pub fn open(&mut self, handle: usize, blocking: bool) -> Result<(), Code> {
        let (work, receiver) = mpsc::channel();
        let builder = thread::Builder::new().name("warpring-sim".into());
        let device: &Device = &DEVICE;
        let spawned = builder.spawn(move || serve(device, receiver));
        spawned.map_err(|_| Code::OPERATING_SYSTEM)?;
        self.streams.insert(handle, Stream { work, blocking });
        Ok(())
    }

    /// Forgets a stream. The work already on it still runs.
    pub fn close(&mut self, handle: usize) -> Result<(), Code> {
        self.captures.remove(&handle);
        let stream = (handle != NULL_STREAM).then(|| self.streams.remove(&handle));
        stream.flatten().map(drop).ok_or(Code::INVALID_HANDLE)
    }

    pub fn close_all(&mut self) {
        self.streams.clear();
        self.captures.clear();
    }

    /// Checks a caller's handle. The two special handles for default streams mean the null stream.
    pub fn resolve(&self, handle: usize) -> Result<usize, Code> {
        match handle {
            0..=2 => Ok(NULL_STREAM),
            _ if self.streams.contains_key(&handle) => Ok(handle),
            _ => Err(Code::INVALID_HANDLE),
        }
    }

    /// Like [`resolve`](Self::resolve), for a call that a capture does not take.
    pub fn resolve_live(&self, handle: usize) -> Result<usize, Code> {
        match self.captures.contains_key(&handle) {
            true => Err(Code::STREAM_CAPTURE_UNSUPPORTED),
            false => self.resolve(handle),
        }
    }

    pub fn submit(&mut self, handle: usize, work: Work) -> Result<(), Code> {
        let handle = self.resolve_live(handle)?;
        if !self.streams.contains_key(&handle) {
            self.open(NULL_STREAM, true)?;
        }
        let (stream, ticket) = (&self.streams[&handle], self.next_ticket);
        let pending = Pending {
            stream: handle,
            blocking: stream.blocking,
            footprint: match &work {
                Work::Grid(launch) => launch.footprint(),
                Work::Transfer(_) => 0,
            },
            running: false,
        };
        stream.work.send((ticket, work)).map_err(|_| Code::UNKNOWN)?;
        self.pending.insert(ticket, pending);
        self.next_ticket += 1;
        Ok(())
    }

    /// Whether a stream has unfinished work. The null stream answers for all of them.
    pub fn is_busy(&self, stream: usize) -> bool {
        self.is_busy_before(stream, self.next_ticket)
    }

    fn is_busy_before(&self, stream: usize, ticket: u64) -> bool {
        let mut earlier = self.pending.range(..ticket);
        earlier.any(|(_, work)| stream == NULL_STREAM || work.stream == stream)
    }

    pub fn running_grids(&self) -> usize {
        let grids = self.pending.values().filter(|work| work.footprint > 0);
        grids.filter(|work| work.running).count()
    }

    /// Whether the order of streams lets this work start.
    fn is_due(&self, ticket: u64, work: &Pending) -> bool {
        let behind_null = |(_, it): (_, &Pending)| work.blocking && it.stream == NULL_STREAM;
        !self.is_busy_before(work.stream, ticket) && !self.pending.range(..ticket).any(behind_null)
    }

    /// Whether this work is due and fits, leaving room for due grids that came before it.
    fn may_start(&self, ticket: u64) -> bool {
        let work = &self.pending[&ticket];
        let claims = self.pending.iter();
        let claims = claims.filter(|&(&at, it)| it.running || at <= ticket && self.is_due(at, it));
        let claimed: u32 = claims.map(|(_, it)| it.footprint).sum();
        let fits = work.footprint == 0 || claimed <= DEVICE.shape.warps();
        fits && self.is_due(ticket, work)
    }
}

fn serve(device: &Device, receiver: Receiver<(u64, Work)>) {
    let mut interpreter = Interpreter::default();
    for (ticket, work) in receiver {
        let held_back = |state: &mut State| !state.queue.may_start(ticket);
        let state = match work {
            Work::Grid(_) => wait_out_queue_delay(device),
            Work::Transfer(_) => device.state(),
        };
        let state = device.progress.wait_while(state, held_back);
        let mut state = state.unwrap_or_else(PoisonError::into_inner);
        let entry = state.queue.pending.entry(ticket);
        entry.and_modify(|work| work.running = true);
        drop(state);

        match work {
            _ if device.failure().is_some() => {}
            Work::Transfer(transfer) => transfer(),
            Work::Grid(launch) => {
                if let Err(fault) = interpreter.run(device, &launch) {
                    let kernel = &launch.program.functions[launch.kernel].name;
                    device.fail(fault.code, format_args!("`{kernel}`: {}", fault.message));
                }
            }
        }
        device.state().queue.pending.remove(&ticket);
        device.progress.notify_all();
    }
}

/// Waits until the injected `queue-delay` has passed or is cleared, or the device fails.
fn wait_out_queue_delay(device: &Device) -> MutexGuard<'_, State> {
    let (start, mut state) = (Instant::now(), device.state());
    loop {
        let left = state.faults.queue_delay.saturating_sub(start.elapsed());
        if left.is_zero() || device.failure().is_some() {
            return state;
        }
        state = device.progress.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0;
    }
}

impl Device {
    /// Waits for the work submitted to `stream` so far; for the null stream, for all work so far.
    ///
    /// A wait that outlasts the patience is reported as a deadlock in `call` and fails the device.
    pub fn wait_for(&self, stream: usize, call: &str) {
        let state = self.state();
        let ticket = state.queue.next_ticket;
        let busy = |state: &mut State| state.queue.is_busy_before(stream, ticket);
        let waited = self.progress.wait_timeout_while(state, self.settings.patience, busy);
        let (state, wait) = waited.unwrap_or_else(PoisonError::into_inner);
        if wait.timed_out() {
            let cause = format_args!(
                "deadlock: {call} waited {:?} for a grid that has not left; give the grid a \
                 lease, or have it leave before this call",
                self.settings.patience
            );
            self.fail(Code::TIMEOUT, cause);
            drop(self.progress.wait_timeout_while(state, self.settings.patience, busy));
        }
    }

    /// Waits for all work so far, unless a capture forbids that. It then returns the sticky error if there is one.
    pub fn synchronize(&self, call: &str) -> Result<(), Code> {
        self.state().queue.admit_unsafe_call(None)?;
        self.wait_for(NULL_STREAM, call);
        self.check()
    }
}
