//! The worker step, which both back ends run.
//!
//! A step polls, runs batches of one message a lane, empties the outbox, and publishes once. It
//! never blocks, and all that it keeps is in memory, so an executor can leave after any step.

mod batch;
mod deliver;
mod flush;
mod observe;

use core::marker::PhantomData;

use portable_atomic::Ordering::{Acquire, Relaxed, Release};
use portable_atomic::fence;

use super::worker::element;
use super::{Command, Directory, Mode, Platform, RawAddr, Reader, Shard, Word, Worker};
use crate::{Actor, ControlBlock, data};

/// What a step did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Idle,
    /// Nothing, and it waits for another worker's step.
    Blocked,
    /// It took a few tells from the host, which led to nothing that anybody could be waiting for.
    Trickled,
    /// It published something else.
    Worked,
    /// A panic ended a lane. The other lanes must leave; a whole team's next step finishes the batch.
    Broken,
}

/// What a worker remembers beside its control block. Each count has a [`Word`] of the same name.
#[data]
#[derive(Clone, Copy, Debug)]
pub struct Ledger {
    arrived: u64,
    pub inbox_tail: u64,
    delivered: u64,
    report_head: u64,
    served: u64,
    beat: u64,
    /// How many of the mailbox's first messages come from a checkpoint. The inbox waits for them.
    pub restored: u32,
    /// The entries that may be in use. No handler runs until there are none.
    pub outbox_start: u32,
    pub outbox_end: u32,
    /// The length of a batch that was begun and not finished, else 0.
    unfinished: u32,
    /// How many steps in a row have served the inbox: 0 while a step serves the mailbox.
    streak: u32,
    /// 1 once the inbox is sealed, and 2 once it is also spent.
    sealed: u32,
}

/// When both have messages, the mailbox gets one step after this many for the inbox. Work that is
/// under way thus goes first, and a flood from the host is held back before handlers are refused.
const MAX_STREAK: u32 = 4;

/// What the leader saw.
#[derive(Clone, Copy)]
struct News {
    command: Command,
    requested: u64,
    head: u64,
    arrived: u64,
    /// Whether the inbox's next slot is filled.
    inbox_ready: bool,
}

impl News {
    #[inline]
    fn poll(worker: Worker<'_>, shard: Shard<'_>, control: &ControlBlock, ledger: &Ledger) -> Self {
        let command = Command(worker.word(Word::COMMAND).load(Relaxed));
        if command.0 != control.command {
            // Pairs with the host's store: it is done with whatever it touched while this was frozen.
            fence(Acquire);
        }
        let requested = worker.word(Word::REQUESTED).load(Relaxed);
        let mut mailbox = mailbox(control);
        mailbox.refresh(worker.word(Word::HEAD));
        // Senders are busy with the count of tickets, so it is left alone until a message is there.
        let inbox_ready = shard.is_filled(ledger.inbox_tail);
        let arrived = if inbox_ready { shard.drawn() } else { ledger.arrived };
        Self { command, requested, head: mailbox.head, arrived, inbox_ready }
    }

    /// Whether there is something to do, beyond waiting for other workers.
    #[inline]
    fn is_work(&self, control: &ControlBlock, ledger: &Ledger) -> bool {
        let has_mail = self.head != control.input_tail || self.inbox_ready;
        self.command.0 != control.command
            || !self.command.freezes()
                && (self.requested != ledger.served || self.arrived != ledger.arrived)
            || self.command.mode() != Mode::Hold && has_mail && ledger.outbox_end == 0
    }
}

#[inline]
fn mailbox(control: &ControlBlock) -> Reader {
    Reader {
        head: control.input_head,
        tail: control.input_tail,
        slot: control.input_slot,
        capacity: control.input_capacity,
    }
}

/// Runs one step of `worker`.
///
/// # Safety
///
/// `worker` was planned for `A` and `P`, and its private region is valid and was seeded. Every lane
/// of the team makes this call, and no other team steps the worker meanwhile. The frames in the
/// mailbox hold only tickets that the host gave out for this worker, each once.
#[inline(always)]
pub unsafe fn step<A: Actor, P: Platform>(worker: Worker<'_>, platform: &mut P) -> Step {
    let map = worker.0;
    // SAFETY: the caller vouches for the region. The two records are this team's, and only its
    // leader writes them, between two calls of `sync` that come after these references' last use.
    let (shard, control, ledger) = unsafe {
        (
            map.route.shard(map.number),
            &*element::<ControlBlock>(map.control, 0, 0),
            &*element::<Ledger>(map.ledger, 0, 0),
        )
    };
    let mut news = News {
        command: Command(control.command),
        requested: ledger.served,
        head: control.input_head,
        arrived: ledger.arrived,
        inbox_ready: false,
    };
    // A broken batch is finished first, under the command that it began with.
    let mut worked = ledger.unfinished != 0;
    if !worked {
        let leads = platform.lane() == 0;
        if leads {
            news = News::poll(worker, shard, control, ledger);
        }
        platform.sync();
        worked = platform.ballot(leads && news.is_work(control, ledger)) != 0;
        let is_frozen = Command(control.obeyed).freezes();
        if !worked && (is_frozen || ledger.outbox_end == 0 && ledger.sealed != 1) {
            return Step::Idle;
        }
        news = News {
            command: Command(platform.broadcast(news.command.0, 0)),
            requested: platform.broadcast(news.requested, 0),
            head: platform.broadcast(news.head, 0),
            arrived: platform.broadcast(news.arrived, 0),
            inbox_ready: platform.ballot(news.inbox_ready) != 0,
        };
    }
    let run = Run::<A, P> {
        worker,
        shard,
        directory: platform.directory(),
        platform,
        mailbox: Reader { head: news.head, ..mailbox(control) },
        control: ControlBlock { command: news.command.0, ..*control },
        ledger: *ledger,
        has_replied: false,
        actor: PhantomData,
    };
    run.finish(news, worked)
}

/// A step in progress. Every lane has its own copy, and they all hold the same values.
///
/// Only `step` makes one, so its methods may rely on the promises of that function's caller.
struct Run<'a, A, P> {
    worker: Worker<'a>,
    shard: Shard<'a>,
    directory: Directory,
    platform: &'a mut P,
    control: ControlBlock,
    ledger: Ledger,
    mailbox: Reader,
    has_replied: bool,
    actor: PhantomData<A>,
}

impl<A: Actor, P: Platform> Run<'_, A, P> {
    #[inline]
    fn leads(&self) -> bool {
        self.platform.lane() == 0
    }

    #[inline]
    fn command(&self) -> Command {
        Command(self.control.command)
    }

    /// Tells the host a count.
    #[inline]
    fn show(&self, word: Word, value: u64) {
        if self.leads() {
            self.worker.word(word).store(value, Relaxed);
        }
    }

    #[inline(always)]
    fn finish(mut self, news: News, mut worked: bool) -> Step {
        let before = (self.ledger, self.mailbox.tail);
        if news.arrived != self.ledger.arrived {
            self.ledger.arrived = news.arrived;
            self.show(Word::ARRIVED, news.arrived);
        }
        if news.requested != self.ledger.served && !self.command().freezes() {
            self.ledger.served = news.requested;
            self.serve();
        }
        if self.command().seals() && self.ledger.sealed == 0 {
            self.ledger.sealed = 1;
            if self.leads() {
                self.shard.seal();
            }
        }
        if (self.ledger.unfinished != 0 || self.choose_source(news.inbox_ready)) && !self.run() {
            return Step::Broken;
        }
        let has_reports = self.ledger.outbox_end != 0 && self.flush();
        if self.ledger.sealed == 1
            && self.platform.ballot(self.leads() && self.shard.is_spent()) != 0
        {
            self.ledger.sealed = 2;
        }

        let moved = |ledger: &Ledger| (ledger.delivered, ledger.report_head, ledger.sealed);
        worked |= moved(&self.ledger) != moved(&before.0);
        if !worked {
            return Step::Blocked;
        }
        self.publish(before, !(has_reports && self.command().freezes()));
        let is_few = (1..u64::from(P::BATCHES / 2)).contains(&(self.mailbox.tail - before.1));
        let is_quiet = !self.has_replied && self.ledger.delivered == before.0.delivered;
        if is_few && is_quiet { Step::Trickled } else { Step::Worked }
    }

    /// Picks the mailbox or the inbox for this step. Returns whether any handler is to run.
    #[inline]
    fn choose_source(&mut self, inbox_ready: bool) -> bool {
        let has_mail = self.mailbox.available() != 0;
        if self.command().mode() == Mode::Hold || self.ledger.outbox_end != 0 {
            return false;
        }
        let is_due =
            self.ledger.streak >= MAX_STREAK || self.mailbox.tail < u64::from(self.ledger.restored);
        self.ledger.streak = match inbox_ready && !(has_mail && is_due) {
            true => (self.ledger.streak + 1).min(MAX_STREAK),
            false => 0,
        };
        has_mail || inbox_ready
    }

    /// The leader spawns or stops an actor for the host. No handler of this worker is running.
    #[inline]
    fn serve(&self) {
        if self.leads() {
            // Pairs with the host's store of `REQUESTED`.
            fence(Acquire);
            let (request, state) = self.worker.request();
            let route = self.shard.route;
            // SAFETY: the request is the worker's until `SERVED` is published, and is followed by a
            // state if the kernel spawns. A slot is touched only after its position is checked.
            unsafe {
                let actor = (*request).actor;
                (*request).actor = if actor.kernel == 0 {
                    route.spawn(self.shard.number, state, size_of::<A>()).inspect(|child| {
                        let (number, position) = route.locate(child.index);
                        route.shard(number).admit(position, child.generation);
                    })
                } else {
                    let position = route.locate(actor.index).1;
                    let is_alive = position < self.worker.0.shard
                        && self.shard.is_alive::<A>(position, actor.generation);
                    is_alive.then(|| self.shard.vacate(position, actor.generation)).map(|()| actor)
                }
                .unwrap_or(RawAddr::new(0, 0, 0));
            }
        }
        self.platform.sync();
    }

    #[inline]
    fn save(&mut self) {
        self.control.is_active = u32::from(self.command().mode() == Mode::Run);
        self.control.input_head = self.mailbox.head;
        self.control.input_tail = self.mailbox.tail;
        self.control.input_slot = self.mailbox.slot;
        self.platform.sync();
        if self.leads() {
            // SAFETY: the other lanes wait on both sides of these writes.
            unsafe {
                element::<ControlBlock>(self.worker.0.control, 0, 0).write(self.control);
                element::<Ledger>(self.worker.0.ledger, 0, 0).write(self.ledger);
            }
        }
        self.platform.sync();
    }

    #[inline]
    fn publish(&mut self, (old, old_tail): (Ledger, u64), obeys: bool) {
        let old_command = self.control.obeyed;
        if obeys {
            self.control.obeyed = self.control.command;
        }
        self.ledger.beat = (self.ledger.beat | 1) + 1;
        self.save();
        if !self.leads() {
            return;
        }
        let new = &self.ledger;
        let hub = self.shard.hub();
        // SAFETY: the hub is valid, and only this team's handlers, which are over, change the count.
        let logged = unsafe { (*hub).logged };
        // Pairs with the host's loads: whoever sees one of these counts sees all that led to it,
        // `STAGED` included. It is one fence for them all, since the GPU pays for each.
        fence(Release);
        if logged != 0 {
            self.worker.word(Word::LOG_HEAD).store(logged, Relaxed);
            // SAFETY: as above.
            self.worker.word(Word::LOGS_DROPPED).store(unsafe { (*hub).dropped }, Relaxed);
        }
        for (word, changed, value) in [
            (Word::TAIL, self.mailbox.tail != old_tail, self.mailbox.tail),
            (Word::INBOX_TAIL, new.inbox_tail != old.inbox_tail, new.inbox_tail),
            (Word::DELIVERED, new.delivered != old.delivered, new.delivered),
            (Word::REPORT_HEAD, new.report_head != old.report_head, new.report_head),
            // A step that broke may have served a request, and published nothing.
            (Word::SERVED, new.served != old.served || old.unfinished != 0, new.served),
            (Word::BEAT, true, new.beat),
        ] {
            if changed {
                self.worker.word(word).store(value, Relaxed);
            }
        }
        // These two vouch for the counts above.
        if new.sealed == 2 && old.sealed != 2 {
            self.worker.word(Word::SEALED).store(1, Release);
        }
        if self.control.obeyed != old_command {
            self.worker.word(Word::OBEYED).store(self.control.obeyed, Release);
        }
    }
}
