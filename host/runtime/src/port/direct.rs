//! The host's end of a kernel's direct asks on the GPU: see [`Direct`].

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crossbeam_utils::CachePadded;
use warpring_core::raw::{ActorType, Direct, DirectAsk, Frame, LineTicket, ReplyTicket, Word};

use super::{AskLines, Ports};
use crate::util::lock::Mutex;

const COUNT: usize = Direct::COUNT as usize;

/// What a kernel needs for direct asks.
pub(crate) struct DirectWay {
    lines: Arc<AskLines>,
    /// The device's address of the kernel's private region, which has the doors.
    base: u64,
    /// For each message type, whether its reply fits on a reply line.
    has_small_reply: Box<[bool]>,
    reply_lines: [CachePadded<Mutex<ReplyLineUse>>; COUNT],
    /// For each reply line, 1 more than the cell of the `ask` that holds it, or 0 if it is free. Other asks read this in
    /// place of taking each line's lock.
    cells: CachePadded<[AtomicU32; COUNT]>,
}

struct ReplyLineUse {
    /// The ticket of the line's next reply.
    ticket: LineTicket,
    /// The worker and the cell of the `ask` that holds the line.
    holder: Option<(u32, ReplyTicket)>,
}

impl DirectWay {
    /// # Safety
    ///
    /// `base` is the device's address of the private region of the kernel that gets this value. The region is valid until
    /// `Ports::leave_lines`, or no gateway runs once it is freed.
    #[cfg_attr(not(feature = "cuda"), expect(dead_code))]
    pub unsafe fn new(lines: Arc<AskLines>, base: u64, actor: &ActorType) -> Self {
        let replies = (0..).map_while(actor.handler).map(|[_, reply]| reply.size);
        let unused = |line| ReplyLineUse { ticket: LineTicket::first(line as u32), holder: None };
        Self {
            lines,
            base,
            has_small_reply: replies.map(|size| size <= Direct::MAX_REPLY).collect(),
            reply_lines: std::array::from_fn(|line| Mutex::new(unused(line)).into()),
            cells: CachePadded::default(),
        }
    }

    /// Whether a message and its reply are small enough.
    #[inline]
    fn fits(&self, tag: u16, [first, second]: [&[u8]; 2]) -> bool {
        first.len().next_multiple_of(8) + second.len() <= Direct::MAX_MESSAGE
            && self.has_small_reply.get(usize::from(tag)) == Some(&true)
    }
}

impl Ports {
    /// Sends a direct `ask`, if it is small enough and an ask line and a reply line are free. Returns
    /// whether it was sent. `earlier` is how many direct asks the worker has been sent before.
    ///
    /// # Safety
    ///
    /// The caller has the channel's lock, and `leave_lines` has not been called. The mailbox slot of
    /// message `number` is free: the worker has read its previous message, and it gets no other if this
    /// returns `true`. The frame has `tag`, and a ticket of this kernel's that is in no other message.
    #[inline]
    pub(super) unsafe fn ask_directly(
        &self,
        worker: u32,
        (number, earlier): (u64, u32),
        (tag, frame): (u16, Frame),
        parts: [&[u8]; 2],
    ) -> bool {
        let Some(way) = self.direct.as_ref().filter(|way| way.fits(tag, parts)) else {
            return false;
        };
        // A line whose asker has given up still holds its reply, and looks busy. So if none is free, try to free the busy
        // ones.
        let free = (0..COUNT).find(|&line| way.cells[line].load(Acquire) == 0);
        let Some(line) = free.or_else(|| (0..COUNT).find(|&line| self.settle(way, line))) else {
            return false;
        };
        let Some(ask_line) = way.lines.take() else {
            return false;
        };
        let (port, ticket, mut used) =
            (self.port(worker), frame.flag.ticket(), way.reply_lines[line].lock());
        let frame = Frame { flag: frame.flag.direct(used.ticket), ..frame };
        let ask = DirectAsk::new((&port.map, way.base), (number as u32, earlier), frame, parts);
        used.holder = Some((worker, ticket));
        way.cells[line].store(ticket.cell() + 1, Release);
        // The head is stored first, so that the host never counts the message's end before its start.
        port.shared().word(Word::HEAD).store(number + 1);
        self.totals.iter().for_each(|totals| totals.add_sent(1));
        // SAFETY: the caller vouches for the slot and the cell, and `fits` for the reply's size. The reply line was free,
        // and only the holder of the channel's lock takes one. So the worker's next door is free too.
        unsafe { ask_line.post(self.id, &ask) };
        true
    }

    /// Frees a reply line if its `ask` has been answered. A reply that came on the line is moved into the cell, where all
    /// others are. Returns whether the line is free.
    fn settle(&self, way: &DirectWay, line: usize) -> bool {
        let mut used = way.reply_lines[line].lock();
        let Some((worker, ticket)) = used.holder else {
            return true;
        };
        let port = self.port(worker);
        // SAFETY: a cell is not reused before `answer` has found its reply, which first frees the line.
        let cell = unsafe { port.shared().cells().cell(ticket) };
        if let Some(reply) = port.shared().reply_line(used.ticket).read() {
            port.direct_counts[reply.verdict.outcome().counter()].fetch_max(reply.count, Relaxed);
            // SAFETY: the worker has replied on the line, so it leaves the cell alone, and the lock keeps other threads
            // away.
            unsafe { cell.answer_with(reply.verdict, reply.stamp, &reply.bytes) };
            used.ticket = used.ticket.next();
        } else if cell.answer().is_none() {
            // Only a forwarded `ask` is answered in its cell.
            return false;
        }
        used.holder = None;
        way.cells[line].store(0, Release);
        true
    }

    /// Whether an `ask` holds a reply line, and has no reply yet. If not, any reply is in its cell.
    #[inline(never)]
    pub(super) fn awaits_reply_line(&self, way: &DirectWay, ticket: ReplyTicket) -> bool {
        let holds = |line: usize| way.cells[line].load(Acquire) == ticket.cell() + 1;
        // Another thread may have freed the line meanwhile, and a later `ask` may hold it now.
        (0..COUNT)
            .find(|&line| holds(line))
            .is_some_and(|line| !self.settle(way, line) && holds(line))
    }

    /// Returns a closure that tells whether all that was sent before this call has reached the workers'
    /// mailboxes or doors.
    pub fn watch_gateways(&self) -> impl Fn() -> bool {
        let head = self.stream().map(|stream| (stream, stream.head()));
        let lines = self.direct.as_ref().map(|way| way.lines.watch());
        move || {
            head.is_none_or(|(stream, head)| stream.tail() >= head)
                && lines.as_ref().is_none_or(|have_passed| have_passed())
        }
    }
}

#[cfg(feature = "cuda")]
impl Ports {
    /// Whether any ask line holds an `ask` that its gateway has yet to pass on, for this kernel or another.
    pub(super) fn has_busy_line(&self) -> bool {
        self.direct.as_ref().is_some_and(|way| way.lines.has_work())
    }

    /// Sees to it that no gateway writes to the kernel's doors any more.
    ///
    /// # Safety
    ///
    /// No gateway is running.
    pub unsafe fn leave_lines(&self) {
        if let Some(way) = &self.direct {
            self.lock(0).has_left_lines = true;
            // SAFETY: no gateway is running.
            unsafe { way.lines.withdraw(self.id) };
        }
    }
}
