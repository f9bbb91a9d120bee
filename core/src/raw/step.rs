//! The worker step, which both back ends run.
//!
//! A step polls, runs batches of one message a lane, and publishes once. It never blocks, and all
//! that it keeps is in the control block and the journal, so an executor can leave after any step.

use core::marker::PhantomData;

use portable_atomic::{Ordering, fence};

use super::worker::element;
use super::{
    Command, Frame, Messages, Mode, Outcome, Platform, Reader, Stamp, Ticket, Word, Worker,
};
use crate::{Actor, Context, ControlBlock, data};

/// What a step did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Idle,
    /// It published something.
    Worked,
    /// A panic ended a lane. The other lanes must leave; a whole team's next step finishes the batch.
    Broken,
}

/// One lane's progress through the current batch.
#[data]
#[derive(Clone, Copy, Debug)]
pub(super) struct Journal {
    /// `PANICKED` while the handler runs, so that a lane that never returns leaves the truth.
    outcome: Outcome,
    code: u32,
}

assert_layout!(Journal: 8, align 4);

impl Journal {
    const fn of(outcome: Outcome) -> Self {
        Self { outcome, code: 0 }
    }
}

/// Runs one step of `worker`.
///
/// # Safety
///
/// `worker` was planned for `A`, and its private region is valid and was seeded. Every lane of the
/// team makes this call, and no other team steps the worker meanwhile. The frames in the mailbox
/// hold only tickets that the host gave out for this worker, each once.
#[inline]
pub unsafe fn step<A: Actor, P: Platform>(worker: Worker<'_>, platform: &mut P) -> Step {
    let block = element::<ControlBlock>(worker.0.control, 0, 0);
    // SAFETY: the block is this team's. Only the leader writes it, between two calls of `sync`.
    let control = unsafe { block.read() };
    let mut run = Run::<A, P> {
        worker,
        platform,
        block,
        mailbox: Reader {
            head: control.input_head,
            tail: control.input_tail,
            slot: control.input_slot,
            capacity: control.input_capacity,
        },
        control,
        actor: PhantomData,
    };

    // A broken batch is finished first, under the command that it began with.
    let mut batches = P::BATCHES;
    if control.unfinished != 0 {
        batches = 1;
    } else if !run.poll() {
        return Step::Idle;
    }
    if run.mode() != Mode::Hold && run.mailbox.available() != 0 {
        let wall = Stamp(run.platform.broadcast(run.platform.wall().0, 0));
        run.control.clock = run.control.clock.max(wall);
        while batches != 0 && run.mailbox.available() != 0 {
            if !run.batch() {
                return Step::Broken;
            }
            batches -= 1;
        }
    }
    run.publish();
    Step::Worked
}

/// A step in progress. Every lane has its own copy, and they all hold the same values.
///
/// Only `step` makes one, so its methods may rely on the promises of that function's caller.
struct Run<'a, A, P> {
    worker: Worker<'a>,
    platform: &'a mut P,
    block: *mut ControlBlock,
    control: ControlBlock,
    mailbox: Reader,
    actor: PhantomData<A>,
}

impl<A: Actor, P: Platform> Run<'_, A, P> {
    const ALL_LANES: u32 = u32::MAX >> (32 - P::LANES);

    #[inline]
    fn leads(&self) -> bool {
        self.platform.lane() == 0
    }

    #[inline]
    fn mode(&self) -> Mode {
        Command(self.control.command).mode()
    }

    /// The leader reads the host's words. Returns whether there is anything to do.
    #[inline]
    fn poll(&mut self) -> bool {
        let mut command = 0;
        if self.leads() {
            // A command stands alone: the host learns of its effect from the counters.
            command = self.worker.word(Word::COMMAND).load(Ordering::Relaxed);
            self.mailbox.refresh(self.worker.word(Word::HEAD));
        }
        self.platform.sync();
        command = self.platform.broadcast(command, 0);
        self.mailbox.head = self.platform.broadcast(self.mailbox.head, 0);
        let commanded = command != self.control.command;
        self.control.command = command;
        commanded || (self.mode() != Mode::Hold && self.mailbox.available() != 0)
    }

    /// Takes one message for each lane. Returns `false` if a lane was lost.
    #[inline]
    fn batch(&mut self) -> bool {
        let length = match self.control.unfinished {
            0 => self.mailbox.available().min(P::LANES),
            unfinished => unfinished as u32,
        };
        let lane = self.platform.lane();
        let busy = lane < length;
        let (frame, message) = self.worker.slot(self.mailbox.slot(lane.min(length - 1)));
        // SAFETY: the slot is among those available, which the host does not touch.
        let frame = unsafe { frame.read() };
        let now = self.tick(frame.stamp, length);

        if P::LANES > 1 {
            self.control.unfinished = u64::from(length);
            self.save();
        }

        // Lanes that hold the same actor take turns, in the order of their messages.
        let turn = (self.platform.peers(frame.actor) & ((1 << lane) - 1)).count_ones();
        let mut result = Journal::of(Outcome::PENDING);
        let mut round = 0;
        loop {
            if busy && turn == round {
                result = self.deliver(&frame, message, now);
            }
            self.platform.sync();
            if self.platform.ballot(true) != Self::ALL_LANES {
                return false;
            }
            if self.platform.ballot(busy && turn > round) == 0 {
                break;
            }
            round += 1;
        }

        // SAFETY: each lane has its own journal.
        unsafe { self.journal().write(Journal::of(Outcome::PENDING)) };
        self.control.unfinished = 0;
        self.mailbox.consume(length);
        self.count(result.outcome, length);
        self.reply(if busy { frame.ticket } else { Ticket::NONE }, result, now);
        true
    }

    /// Moves the clock past every message of the batch, and returns this lane's timestamp.
    #[inline]
    fn tick(&mut self, sent: Stamp, length: u32) -> Stamp {
        let mut clock = self.control.clock;
        // The last lane usually has the latest stamp, so this seldom goes round twice.
        while let Some(ahead) = self.platform.ballot(sent > clock).checked_ilog2() {
            clock = Stamp(self.platform.broadcast(sent.0, ahead));
        }
        self.control.clock = clock.after(u64::from(length));
        clock.after(u64::from(self.platform.lane()) + 1)
    }

    #[inline]
    fn journal(&self) -> *mut Journal {
        let size = size_of::<Journal>() as u32;
        element(self.worker.0.journal, self.platform.lane(), size)
    }

    /// Gives one message to its actor, unless the journal shows that an earlier launch did.
    #[inline]
    fn deliver(&self, frame: &Frame, message: *const u8, now: Stamp) -> Journal {
        let map = self.worker.0;
        let journal = self.journal();
        let generation = element::<u32>(map.generations, frame.actor, 4);
        // SAFETY: the journal is this lane's. It is this lane's turn at the actor, whose generation
        // is touched only after its position is checked.
        unsafe {
            if journal.read().outcome == Outcome::PENDING {
                if self.mode() == Mode::Discard {
                    journal.write(Journal::of(Outcome::TERMINATED));
                } else if frame.actor >= map.actors || generation.read() != frame.generation {
                    journal.write(Journal::of(Outcome::STOPPED));
                } else {
                    journal.write_volatile(Journal::of(Outcome::PANICKED));
                    (self.platform).guard(|| journal.write(self.call(frame, message, now)));
                }
            }
            let result = journal.read();
            if result.outcome == Outcome::PANICKED {
                // The state may be half written, so no message may reach it again.
                generation.write(frame.generation.wrapping_add(1));
            }
            result
        }
    }

    /// # Safety
    ///
    /// The frame's actor is in the shard, and it is this lane's turn at it.
    #[inline]
    unsafe fn call(&self, frame: &Frame, message: *const u8, now: Stamp) -> Journal {
        let map = self.worker.0;
        let mut context = Context {
            index: frame.actor * map.workers + map.number,
            node: u64::from(map.kernel) << 32 | u64::from(map.number),
            now,
            sent: frame.stamp,
            worker: PhantomData,
        };
        let reply = match frame.ticket {
            Ticket::NONE => core::ptr::null_mut(),
            ticket => self.worker.reply_payload(ticket),
        };
        let state = element::<A>(map.states, 0, 0).wrapping_add(frame.actor as usize);
        // SAFETY: the state is this lane's for now, and any bytes are an `A`. The slot and the
        // ticket's cell were sized for `A`.
        match unsafe { A::Messages::handle(frame.tag, &mut *state, message, reply, &mut context) } {
            Ok(()) => Journal::of(Outcome::HANDLED),
            Err(fault) => Journal { outcome: Outcome::FAULTED, code: fault.code() },
        }
    }

    /// Adds the batch to the counters. They go out before its replies, so that whoever has a reply
    /// finds its message counted.
    #[inline]
    fn count(&mut self, outcome: Outcome, length: u32) {
        let (platform, worker, leads) = (&*self.platform, self.worker, self.leads());
        let add = |counter: &mut u64, kind: Outcome| {
            let lanes = platform.ballot(outcome == kind).count_ones();
            *counter = counter.wrapping_add(u64::from(lanes));
            if leads && lanes != 0 {
                (worker.word(Word::count(kind))).store(*counter, Ordering::Relaxed);
            }
            lanes
        };
        if add(&mut self.control.messages_processed, Outcome::HANDLED) != length {
            for (counter, kind) in self.control.dead.iter_mut().zip(Outcome::DEAD) {
                add(counter, kind);
            }
        }
    }

    #[inline]
    fn reply(&self, ticket: Ticket, result: Journal, now: Stamp) {
        if self.platform.ballot(ticket != Ticket::NONE) == 0 {
            return;
        }
        if ticket != Ticket::NONE {
            // SAFETY: this lane handled the ticket's message.
            unsafe { self.worker.stamp_reply(ticket, now) };
        }
        self.platform.sync();
        // Pairs with the load in `Worker::answer`. The lanes are together, so the GPU pays once.
        fence(Ordering::Release);
        if ticket != Ticket::NONE {
            // SAFETY: as above, and the fence has passed.
            unsafe { self.worker.complete(ticket, result.outcome, result.code) };
        }
    }

    #[inline]
    fn save(&mut self) {
        self.control.is_active = u32::from(self.mode() == Mode::Run);
        self.control.input_head = self.mailbox.head;
        self.control.input_tail = self.mailbox.tail;
        self.control.input_slot = self.mailbox.slot;
        self.platform.sync();
        if self.leads() {
            // SAFETY: the other lanes wait on both sides of this write.
            unsafe { self.block.write(self.control) };
        }
        self.platform.sync();
    }

    #[inline]
    fn publish(&mut self) {
        let command = self.control.command;
        let obeyed = core::mem::replace(&mut self.control.obeyed, command);
        self.save();
        if self.leads() {
            self.mailbox.release(self.worker.word(Word::TAIL));
            if obeyed != command {
                // Pairs with the host's load: whoever sees a pause take effect sees final counters.
                self.worker.word(Word::OBEYED).store(command, Ordering::Release);
            }
        }
    }
}
