//! One worker's memory, as its executor sees it.

use super::place::{AtomicWord, HostWord, Payload, Place, element, pointer};
use super::{Cell, Directory, Message, Ring, Shard, SharedPart, Slot};
use crate::Number;
use crate::raw::arch::{self, host_acquire};
use crate::raw::{Journal, Line, PageBudget, RawAddr, Site, Word, WorkerMap};

/// A worker that the calling executor is stepping.
///
/// The lanes share this view, but each uses only its own part. A lane has its journal, its record of a panic's `Site`,
/// and the entries of its message. Between two barriers of a pass over the outbox, it also has one posting and that
/// posting's entry.
#[derive(Clone, Copy, Debug)]
pub struct Worker<'a> {
    pub(crate) map: &'a WorkerMap,
    directory: &'a Directory<'a>,
}

impl<'a> Worker<'a> {
    /// # Safety
    ///
    /// `map` meets the requirements of `SharedPart::new`, was planned for this executor, and has a valid `page_budget`.
    /// Its private region is valid for `'a`, and was initialised by the host. No other executor steps the worker
    /// meanwhile. Each reply ticket in its mailbox is one of its own, and is in no other message.
    #[inline(always)]
    pub unsafe fn new(map: &'a WorkerMap, directory: &'a Directory<'a>) -> Self {
        Self { map, directory }
    }

    #[inline(always)]
    pub(crate) fn shared(self) -> SharedPart<'a> {
        SharedPart(self.map)
    }

    #[inline(always)]
    pub(crate) fn shard(self) -> Shard<'a> {
        // SAFETY: the map gives this worker's own shard, in a private region that the host initialised and that is
        // valid for `'a`.
        unsafe { Shard::new(&self.map.route, self.map.number, self.map.shard) }
    }

    /// Any one shard of a running kernel. Most sends stay in the sender's kernel, which needs no search of the directory.
    #[inline(always)]
    pub(crate) fn find(self, kernel: u32) -> Option<Shard<'a>> {
        if kernel == self.map.route.kernel {
            Some(self.shard())
        } else {
            self.directory.find(kernel)
        }
    }

    /// The shard for an *inbox key*, which has the kernel's number in its upper half and the shard's in its lower.
    #[inline(always)]
    pub(crate) fn find_shard(self, key: u64) -> Option<Shard<'a>> {
        Some(self.find((key >> 32) as u32)?.sibling(key as u32))
    }

    #[inline(always)]
    pub(crate) fn mailbox(self) -> Ring<'a> {
        let (map, mask) = (self.map, self.map.mailbox_mask);
        // SAFETY: the plan laid this ring out.
        unsafe { Ring::new(map.mailbox, mask, map.mailbox_slot_size, mask) }
    }

    /// The host's latest command, or a gateway's copy of it.
    #[inline(always)]
    pub(crate) fn command(self) -> AtomicWord<'a> {
        // SAFETY: the plan laid this word out.
        unsafe { AtomicWord::at(self.map.command) }
    }

    #[inline(always)]
    pub(crate) fn is_keyed(self) -> bool {
        self.map.route.keys.is_keyed != 0
    }

    /// The current memory budget for overflow pages. Lanes may read different values.
    #[inline]
    pub(crate) fn page_budget(self) -> PageBudget {
        // SAFETY: a worker's map has a valid `page_budget`, whose words are atomic.
        let word =
            |number| unsafe { AtomicWord::at(element(self.map.page_budget, number, 8)) }.load();
        PageBudget { charged: word(0), allowed: word(1), most: word(2), for_one_handler: word(3) }
    }

    /// Charges the budget for some pages, unless it would then count more than `most`.
    #[inline]
    pub(super) fn charge_pages(self, count: u32, most: u64) -> bool {
        let add = |charged: u64| Some(charged + u64::from(count)).filter(|&sum| sum <= most);
        // SAFETY: a worker's map has a valid `page_budget`, whose first word is the atomic count.
        unsafe { AtomicWord::at(self.map.page_budget) }.update(add).is_some()
    }

    /// The bytes of a message in one of this worker's slots.
    #[inline]
    pub(crate) fn bytes_of(self, message: Message<'a>) -> Payload<'a> {
        // SAFETY: every slot has room for the largest message.
        unsafe { message.payload(self.map.route.message_size) }
    }

    /// This lane's journal.
    #[inline(always)]
    pub(crate) fn journal(self) -> Place<'a, Journal> {
        // SAFETY: there is one for each lane.
        unsafe { Place::at(element(self.map.journals, arch::lane(), size_of::<Journal>() as u32)) }
    }

    /// Where a panic in a lane's handler is recorded.
    #[inline(always)]
    fn site(self, lane: u32) -> *mut Site {
        pointer(element(
            self.map.sites,
            if lane < arch::LANES { lane } else { 0 },
            size_of::<Site>() as u32,
        ))
    }

    /// Records where this lane's handler has panicked.
    #[inline]
    pub(crate) fn record_panic(self, site: Site) {
        // SAFETY: each lane has a site of its own, which only `take_site` reads, when no handler runs.
        unsafe { self.site(arch::lane()).write(site) };
    }

    /// Gives `work` the cell for the reply to one of this worker's messages, if it is an `ask` that was not forwarded.
    /// The reply to a forwarded `ask` is a report instead. This takes a closure because returning an `Option` would
    /// cost a GPU registers throughout its step loop.
    #[inline(always)]
    pub(crate) fn with_cell(self, message: Message<'a>, work: impl FnOnce(Cell<'a>)) {
        if message.flag.has_cell() {
            // SAFETY: a ticket that was not forwarded is this worker's own, and is in no other message.
            work(unsafe { self.cell(message.flag.ticket()) });
        }
    }

    /// If a lane has panicked, moves the panic's file and line into `to`, and returns `true`. No handler may be running.
    #[inline]
    pub(crate) fn take_site(self, lane: u32, to: Payload<'_>) -> bool {
        let (address, size) = (self.site(lane).addr() as u64, size_of::<Site>() as u32);
        // SAFETY: the site is in the array, and begins with its line number.
        let (line, site) = unsafe { (Place::<u32>::at(address), Payload::at(address, size)) };
        let has_panicked = line.get() != 0;
        if has_panicked {
            to.copy_from(site, size);
            line.set(0);
        }
        has_panicked
    }

    /// The slot of an actor of this worker's, if the actor is alive.
    ///
    /// # Safety
    ///
    /// No other lane has a slot at this position while this one does.
    #[inline(always)]
    pub(crate) unsafe fn living(self, position: u32, generation: u32) -> Option<Slot<'a>> {
        // SAFETY: no other lane has a slot at this position, and `MAY_GROW` suits any kernel.
        unsafe { self.living_in::<true>(position, generation) }
    }

    /// # Safety
    ///
    /// As for `living`. Without `MAY_GROW`, the kernel is a fixed one.
    #[inline(always)]
    pub(crate) unsafe fn living_in<const MAY_GROW: bool>(
        self,
        position: u32,
        generation: u32,
    ) -> Option<Slot<'a>> {
        if position >= self.map.slots {
            return None;
        }
        // SAFETY: the position is checked, and no other lane has it. `MAY_GROW` is only false for a fixed kernel.
        unsafe { self.shard().living::<MAY_GROW>(position, generation) }
    }

    /// The slot of an actor that `living` found.
    ///
    /// # Safety
    ///
    /// As for `living`, and the slot has not been vacated since.
    #[inline(always)]
    pub(crate) unsafe fn found(self, position: u32, generation: u32) -> Slot<'a> {
        // SAFETY: `living` found this actor, its slot has not been vacated since, and no other lane has it.
        unsafe { self.shard().found(position, generation) }
    }

    /// The key of the actor at `index`, whose handler is running on this lane.
    ///
    /// # Safety
    ///
    /// The handler of the actor at `index` is running on this lane.
    #[inline]
    pub(crate) unsafe fn key_of(self, index: u32) -> Payload<'a> {
        // SAFETY: the actor's handler is running on this lane, so its slot is alive and held. The
        // generation is not used.
        unsafe { self.found(self.map.route.locate(index).1, 0) }.key()
    }

    /// Spawns or stops the actor of the host's request, and writes the result back into the request.
    ///
    /// # Safety
    ///
    /// The worker has acquired a command with a new request, and no other lane is using a slot.
    #[inline]
    pub(crate) unsafe fn serve_request(self) {
        let (map, shard) = (self.map, self.shard());
        // SAFETY: the request is the worker's until it shows the command as obeyed, and is followed by
        // `request_size` bytes. A spawned actor's slot is the caller's until it is admitted.
        unsafe {
            let request = Place::<RawAddr>::at(map.request);
            let actor = request.get();
            let done = if actor.kernel == 0 {
                let state = pointer(map.request + size_of::<RawAddr>() as u64);
                let state = core::slice::from_raw_parts(state, map.request_size as usize);
                shard.spawn(state).inspect(|&child| shard.spawned(child).admit())
            } else {
                let slot = self.living(map.route.locate(actor.index).1, actor.generation);
                self.rounds()
                    .filter(|_| slot.is_some())
                    .inspect(|rounds| rounds.touch(actor.index));
                slot.map(Slot::vacate).map(|()| actor)
            };
            request.set(done.unwrap_or_default());
        }
    }

    /// Adds a line to the log, or counts it as dropped.
    #[inline]
    pub(crate) fn log(self, index: u32, text: &str, numbers: &[Number]) {
        let (shared, shard) = (self.shared(), self.shard());
        // Pairs with the host's store: it is done with the lines before this count.
        let end = host_acquire!(shared.word(Word::LOG_TAIL), "log-room") + u64::from(Line::COUNT);
        match shard.logged().update(|head| (head < end).then(|| head + 1)) {
            // SAFETY: this lane has reserved the log line with this number, so no other uses it until the step is over.
            Some(number) => unsafe {
                (*pointer::<Line>(shared.line_address(number))).write(index, text, numbers);
            },
            None => _ = shard.dropped().fetch_add(1),
        }
    }

    /// Adds to a bucket of the latency or queue-depth histogram, and shows the bucket's total to the host. Only the
    /// leader calls this.
    #[inline]
    pub(crate) fn add_to_histogram(self, bucket: u32, weight: u32) {
        let word: HostWord<'_> = self.shared().word(Word::bucket(bucket));
        let bucket = bucket % (2 * crate::raw::Level::BUCKETS);
        // SAFETY: the bucket is in the array, which only the leader uses.
        let total = unsafe { Place::<u64>::at(element(self.map.histograms, bucket, 8)) };
        total.set(total.get() + u64::from(weight));
        word.store(total.get());
    }
}
