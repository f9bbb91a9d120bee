//! How askers wait for a GPU. The tests play the device's part, and never publish a status.

use std::cell::Cell;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker};

use memmap2::MmapRaw;
use warpring_core::prelude::{Fault, Handler, actor, data, program};
use warpring_core::raw::{Direct, LineTicket, Outcome, ReplyTicket, SharedPart, Stamp, Verdict};
use warpring_core::{Context as HandlerContext, HlcClock};

use super::Seen;
use crate::backend::{Observer, memory};
use crate::model::{
    AskError, Catalog, Error, ExecutorLimits, KernelSpec, Kind, Options, Request, Spawning,
};
use crate::port::{AskLines, Claim, DirectWay, Doorbell, Ports, RawMessage, Region};
use crate::util::Deadline;

type Reply = Result<u8, AskError<()>>;

#[data]
struct Oracle;

#[data]
struct Question;

impl Handler<Question> for Oracle {
    type Reply = u8;

    fn handle(&mut self, _: Question, _: &mut HandlerContext<'_>) -> Result<u8, Fault> {
        Ok(7)
    }
}

actor!(Oracle: Question);
program!(Oracles: Oracle);

/// The host's end of a GPU's kernel of one worker, whose runtime has this many ask lines.
fn kernel(lines: u32) -> Arc<Ports> {
    let catalog = Catalog::of::<Oracles>();
    let (position, actor) = catalog.actors().last().unwrap();
    let gpu = ExecutorLimits {
        lanes: 32,
        batches: 1,
        has_streams: true,
        executors: 1,
        queue_bytes: usize::MAX,
        budget: 0,
    };
    let kind = Kind::Indexed { spawning: Spawning::default(), has_own_states: false };
    let options = Options { mailbox: Some(32), ..Options::default() };
    let request = Request { actor, position, actors: 1, kind, options };
    let spec = KernelSpec::new("asked", catalog, request, None, gpu, |_| Ok(()));
    let spec = Arc::new(spec.unwrap());
    // The lines follow the shared region, so that the ports keep them.
    let first_line = spec.plan.shared_size();
    let size = first_line + (lines * Direct::ASK_LINE_SIZE) as usize;
    let shared: Arc<dyn Region> = Arc::new(MmapRaw::from(memory::map(size).unwrap()));
    let (doorbells, clock) = (vec![Doorbell::new(Arc::default(), None)], HlcClock::new(0));
    // SAFETY: a new mapping is zeroed, and no other ports have it. No gateway runs, so no door is written.
    unsafe {
        let lines = Arc::new(AskLines::new(shared.host_address() + first_line as u64, lines));
        let direct = Some(DirectWay::new(lines, 0, &actor));
        Ports::new(1, spec, shared, (doorbells, direct), (clock.into(), Arc::default()))
    }
}

fn ask(ports: &Ports) -> Claim {
    ports.try_ask(RawMessage::of_bytes((0, 0), 0, 0, &[])).unwrap()
}

/// Sends an `ask`, and polls for its reply until the asker has parked.
fn park<'a>(ports: &'a Ports, waker: &Waker) -> Pin<Box<impl Future<Output = Reply> + use<'a>>> {
    let mut asker = Box::pin(async move {
        let mut never = Deadline::NEVER;
        ports.collect(ask(ports), &mut never).await
    });
    assert!(asker.as_mut().poll(&mut Context::from_waker(waker)).is_pending());
    asker
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

struct NoSteps;

impl Observer for NoSteps {
    fn stepped(&self, _: u32) {
        panic!("no status was published");
    }

    fn lost(&self, error: &Error) {
        panic!("{error}");
    }
}

/// Parks an asker, and checks that it is woken once `reply` has answered it with 7, and no sooner.
fn assert_woken_by(lines: u32, reply: impl FnOnce(&Ports)) {
    let (ports, woken) = (kernel(lines), Arc::new(Woken::default()));
    let (mut seen, waker) = (Seen::new(&ports), Waker::from(Arc::clone(&woken)));
    let mut asker = park(&ports, &waker);
    seen.update(&ports, &NoSteps);
    assert!(!woken.0.load(Relaxed));

    reply(&ports);
    seen.update(&ports, &NoSteps);
    assert!(woken.0.load(Relaxed));
    assert_eq!(asker.as_mut().poll(&mut Context::from_waker(&waker)), Poll::Ready(Ok(7)));
}

#[test]
fn a_reply_in_a_cell_wakes_its_asker() {
    // SAFETY: the ports keep the map's region. The first `ask` has the first cell, and no worker runs.
    assert_woken_by(0, |ports| unsafe {
        let cell = SharedPart::new(ports.map(0)).cells().cell(ReplyTicket::first(0));
        cell.answer_with(Verdict::of(Outcome::HANDLED), Stamp::ZERO, &[7]);
    });
}

#[test]
fn a_reply_on_a_reply_line_wakes_its_asker() {
    assert_woken_by(1, |ports| {
        // SAFETY: the ports keep the map's region.
        let line = unsafe { SharedPart::new(ports.map(0)) }.reply_line(LineTicket::first(0));
        // The verdict, the timestamp, the count and the reply.
        let values = [zerocopy::transmute!(Verdict::HANDLED), 0, 1, 7];
        (0..).zip(values).for_each(|(position, value)| line.write(position, value));
    });
}

#[test]
fn an_ask_takes_the_stream_only_once_the_lines_are_busy() {
    let ports = kernel(2);
    let heads = [(); 3].map(|()| (ask(&ports), ports.stream_position().unwrap()[0]).1);
    assert!(heads[1] == 0 && heads[2] != 0, "{heads:?}");
}

/// The reply is there at the tenth look, which is before a spin first reads the clock.
#[test]
fn an_asker_spins_until_a_crowd_has_parked() {
    let ports = kernel(0);
    let spins = || {
        let (looks, mut never) = (Cell::new(0), Deadline::NEVER);
        let read = |_: &Claim| (looks.replace(looks.get() + 1) == 9).then_some(Reply::Ok(7));
        let asker = pin!(ports.collect_with(ask(&ports), &mut never, read));
        asker.poll(&mut Context::from_waker(Waker::noop())).is_ready()
    };
    let mut parked = Vec::from_iter((0..15).map(|_| park(&ports, Waker::noop())));
    assert!(spins());
    parked.push(park(&ports, Waker::noop()));
    assert!(!spins());
}
