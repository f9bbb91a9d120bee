//! A tiny kernel in real memory, with its host and its executors.

use core::ops::Range;
use std::boxed::Box;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::vec::Vec;

use loom::thread::JoinHandle;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::super::place::{AtomicWord, pointer};
use crate::prelude::*;
use crate::raw::arch::{acquire, fence};
use crate::raw::*;

/// Keeps the numbers that it is sent.
#[data]
#[derive(FromBytes, IntoBytes, Immutable)]
pub struct Node {
    count: u64,
    numbers: [u64; 15],
}

#[data]
#[derive(IntoBytes, Immutable)]
pub struct Keep(pub u64);

/// Has a node send this range of numbers to node 0.
#[data]
pub struct Scatter(pub u32, pub u32);

/// Has a node log this number.
#[data]
pub struct Log(pub u64);

impl Handler<Log> for Node {
    type Reply = ();

    fn handle(&mut self, Log(number): Log, context: &mut Context<'_>) -> Result<(), Fault> {
        context.log("{}", &[number.into()]);
        Ok(())
    }
}

impl Handler<Keep> for Node {
    type Reply = u64;

    fn handle(&mut self, Keep(number): Keep, _: &mut Context<'_>) -> Result<u64, Fault> {
        self.numbers[self.count as usize] = number;
        self.count += 1;
        Ok(number + 100)
    }
}

impl Handler<Scatter> for Node {
    type Reply = ();
    const SENDS: u32 = 6;

    fn handle(&mut self, range: Scatter, context: &mut Context<'_>) -> Result<(), Fault> {
        let to = context.address::<Self>().sibling(0);
        for number in range.0..range.1 {
            context.send(to, Keep(number.into()))?;
        }
        Ok(())
    }
}

actor!(Node: Keep, Scatter, Log);
program!(Nodes: Node);

/// A kernel with a node on each worker. An inbox's ring and a page have two slots, and a mailbox four.
pub const SHAPE: Shape = Shape {
    slots: 3,
    growth: None,
    rounds: 0,
    has_own_states: false,
    partition_of: None,
    workers: 3,
    capacity: 1,
    headroom: 2,
    inbox: 2,
    is_bounded: false,
    cells: 1,
    stream: 0,
    spawns: false,
    level: Level::PRODUCTION,
    rules: Rules {
        on_fault: Action::RESUME,
        on_panic: Action::STOP,
        for_all: 0,
        max_restarts: 0,
        window_micros: 0,
    },
    feeds: [0; Plan::MAX_FEEDS],
    payload: 8,
    lanes: 1,
    batches: Rig::BATCHES,
};

const PAGES: u64 = 4;

#[derive(FromZeros)]
#[repr(C, align(4096))]
struct Block([u8; PAGE_ALIGN]);

pub struct Rig {
    pub maps: Vec<WorkerMap>,
    pub gateways: Vec<GatewayMap>,
    /// Whether the workers poll their doors. It needs a stream.
    pub has_doors: bool,
    /// How many pages have been charged, and how many refunded. `loom` does not see these.
    charged: AtomicU64,
    refunded: AtomicU64,
    /// The address of a `PagePool`, which the `PageBudget` and an ask line follow. The next pages have the activity and the log.
    globals: u64,
    _memory: Box<[Block]>,
}

impl Rig {
    /// The workers are paused.
    pub fn paused(shape: Shape) -> Self {
        let plan = Plan::new(&ActorType::of::<Node>().sizes, shape).unwrap();
        let globals = 2 * PAGE_ALIGN + 8 * Grid::LOG_LENGTH as usize;
        let sizes = [globals, PAGES as usize * PAGE_ALIGN, plan.shared_size(), plan.private_size()]
            .map(|size| size.next_multiple_of(PAGE_ALIGN));
        let mut memory = (0..sizes.iter().sum::<usize>() / PAGE_ALIGN)
            .map(|_| Block::new_zeroed())
            .collect::<Box<[_]>>();
        let globals = memory.as_mut_ptr().expose_provenance() as u64;
        let start = |part: usize| globals + sizes[..part].iter().sum::<usize>() as u64;
        let bases = [start(2), start(3)];
        // SAFETY: these are the two ends of the pool's fresh pages.
        let [fresh, end] = unsafe { [AtomicWord::at(globals), AtomicWord::at(globals + 8)] };
        fresh.store(start(1));
        end.store(start(2));
        for limit in 1..4 {
            // SAFETY: these are the limits of the `PageBudget`.
            unsafe { AtomicWord::at(globals + 64 + 8 * limit) }.store(u64::MAX);
        }
        // A program's first type is the echo.
        let map = |number| WorkerMap { page_budget: globals + 64, ..plan.map(1, 1, number, bases) };
        Self {
            maps: (0..shape.workers).map(map).collect(),
            gateways: plan.gateways(bases).collect(),
            has_doors: false,
            charged: AtomicU64::new(0),
            refunded: AtomicU64::new(0),
            globals,
            _memory: memory,
        }
    }

    /// Has every worker obey a command to run, with no help from a gateway.
    pub fn start(self) -> Arc<Self> {
        for worker in 0..self.maps.len() {
            let command = Command::default().then(Mode::Run, false, false);
            self.with(worker, |worker| worker.command().store(command.0));
            // The second step finds that nothing is left to acknowledge.
            self.steps(worker, 2);
        }
        Arc::new(self)
    }

    pub fn running(shape: Shape) -> Arc<Self> {
        Self::paused(shape).start()
    }

    pub fn with<T>(&self, worker: usize, work: impl FnOnce(Worker<'_>) -> T) -> T {
        let routes = [Route::new_zeroed()];
        // SAFETY: the table is an empty one, the memory is as planned, and each model gives a worker
        // to one thread at a time.
        unsafe {
            let directory = Directory::new(routes.as_ptr().expose_provenance() as u64, 1);
            work(Worker::new(&self.maps[worker], &directory))
        }
    }

    pub fn step(&self, worker: usize) -> Step {
        // SAFETY: the plan was made for nodes, and for this platform.
        self.with(worker, |worker| unsafe { step::<Nodes, _>(worker, self) })
    }

    pub fn steps(&self, worker: usize, count: usize) {
        (0..count).for_each(|_| _ = self.step(worker));
    }

    pub fn spawn<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> JoinHandle<T> {
        let rig = Arc::clone(self);
        super::spawn(move || work(&rig))
    }

    /// Waits for the threads, and then steps the workers until they are all idle.
    pub fn finish(&self, threads: impl IntoIterator<Item = JoinHandle<()>>) {
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        while (0..self.maps.len()).map(|worker| self.step(worker)).max() != Some(Step::Idle) {}
    }

    /// The numbers that node 0 has kept. No step is running.
    pub fn kept(&self) -> Vec<u64> {
        let map = &self.maps[0];
        // SAFETY: that is the first state of the first shard.
        let node = unsafe { &*pointer::<Node>(map.shard + map.route.states) };
        node.numbers[..node.count as usize].to_vec()
    }

    /// An ask line, and its gateway's count.
    pub fn line(&self) -> (AskLine<'_>, AtomicWord<'_>) {
        // SAFETY: the globals have a page of zeros, and nothing else uses these parts of it.
        unsafe { (AskLine::at(self.globals + 256), AtomicWord::at(self.globals + 128)) }
    }

    pub fn activity(&self) -> Activity<'_> {
        // SAFETY: nothing else uses this page of zeros, and each model has one status gateway at a time.
        unsafe { Activity::at(self.globals + PAGE_ALIGN as u64) }
    }

    pub fn log(&self) -> ChangeLog<'_> {
        // SAFETY: nothing else uses these pages.
        unsafe { ChangeLog::at(self.globals + 2 * PAGE_ALIGN as u64) }
    }

    /// Makes one pass of a status gateway, in a grid that has a warp for each worker. The pass begins the log anew.
    pub fn publish(&self) {
        let warps = self.maps.len() as u32;
        // SAFETY: the kernel has a stream, and each model has one thread at a time that publishes.
        unsafe { StatusGateway::new(&self.maps, warps, self.activity(), self.log()) }.publish();
    }

    pub fn pages(&self) -> Pages<'_> {
        // SAFETY: `paused` made the pool.
        unsafe { Pages::at(self.globals) }
    }

    /// How many pages have been charged to the budget, and how many refunded.
    pub fn charges(&self) -> [u64; 2] {
        [self.charged.load(Relaxed), self.refunded.load(Relaxed)]
    }

    pub fn shared(&self, worker: usize) -> SharedPart<'_> {
        // SAFETY: the memory is as planned.
        unsafe { SharedPart::new(&self.maps[worker]) }
    }

    /// The host's loads all acquire.
    pub fn read(&self, worker: usize, word: Word) -> u64 {
        acquire!(self.shared(worker).word(word), "host")
    }

    /// The host's stores all release.
    pub fn write(&self, worker: usize, word: Word, value: u64) {
        fence!("host");
        self.shared(worker).word(word).store(value);
    }

    /// Puts message `number` into a worker's mailbox, whose slot is free.
    pub fn mail<M: crate::Data>(&self, worker: usize, number: u32, ticket: ReplyTicket, message: M)
    where
        Node: crate::Accepts<M>,
    {
        let mut message = message;
        let parts = [crate::raw::canonical_bytes(&mut message), &[]];
        // SAFETY: each model has one host thread, which keeps to the credit and to its tickets.
        unsafe { self.shared(worker).fill_mailbox(number, frame::<M>(ticket), parts) }.publish();
    }

    pub fn scatter(&self, worker: usize, number: u32, range: Range<u32>) {
        self.mail(worker, number, ReplyTicket::NONE, Scatter(range.start, range.end));
    }
}

pub fn frame<M: crate::Data>(ticket: ReplyTicket) -> Frame
where
    Node: crate::Accepts<M>,
{
    let flag = Flag::new(<Node as crate::Accepts<M>>::TAG.into(), ticket);
    Frame { actor: 0, generation: 0, stamp: Stamp::ZERO, flag }
}

/// The number in a reply.
pub fn number(bytes: &[u8]) -> u64 {
    // SAFETY: a cell is aligned, and holds a node's reply.
    unsafe { read_payload(bytes.as_ptr()) }
}

/// Writes all of a page, as another owner would. If anybody else may be using it, `loom` finds a race.
fn overwrite(page: u64) {
    // SAFETY: it is one of the pool's pages, and `loom` runs one thread at a time.
    unsafe { arch::write(pointer(page), [u8::MAX; PAGE_SIZE]) };
}

// SAFETY: the pages are the pool's, and only models with a stream have doors.
unsafe impl Platform for Rig {
    const BATCHES: u32 = 4;
    const LEVEL: Level = Level::CHECKED;
    const HAS_GATEWAYS: bool = true;

    fn wall(&self) -> Stamp {
        Stamp::ZERO
    }

    fn take_page(&self) -> Option<u64> {
        self.pages().take().inspect(|&page| overwrite(page))
    }

    unsafe fn give_page(&self, page: u64) {
        overwrite(page);
        // SAFETY: the page came from this pool through `take_page`, and nobody uses it any more.
        unsafe { self.pages().give(page) };
    }

    fn charge_page(&self) {
        self.charged.fetch_add(1, Relaxed);
    }

    fn refund_page(&self) {
        let refunded = self.refunded.fetch_add(1, Relaxed);
        assert!(refunded < self.charged.load(Relaxed), "a page was refunded before it was charged");
    }

    fn has_doors(&self) -> bool {
        self.has_doors
    }
}

impl Executor for Rig {
    type Method = ByThread;
}
