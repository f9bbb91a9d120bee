//! How askers wait for a GPU. The tests play the device's part, and never publish a status.

use std::cell::Cell;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker};

use memmap2::MmapRaw;
use warpring_core::HlcClock;
use warpring_core::raw::{EchoOnly, Outcome, ReplyTicket, SharedPart, Stamp, Verdict};

use super::Seen;
use crate::backend::{Observer, memory};
use crate::model::{
    AskError, Catalog, Error, ExecutorLimits, KernelSpec, Kind, Options, Request, Spawning,
};
use crate::port::{Claim, Doorbell, Ports, RawMessage, Region};
use crate::util::Deadline;

type Reply = Result<u8, AskError<()>>;

/// The host's end of a GPU's kernel of one worker, and the region that it shares.
fn kernel() -> (Arc<Ports>, Arc<dyn Region>) {
    let catalog = Catalog::of::<EchoOnly>();
    let (position, actor) = catalog.actors().next().unwrap();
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
    let shared: Arc<dyn Region> =
        Arc::new(MmapRaw::from(memory::map(spec.plan.shared_size()).unwrap()));
    let (doorbells, clock) = (vec![Doorbell::new(Arc::default(), None)], HlcClock::new(0));
    // SAFETY: a new mapping is zeroed, and no other ports have it.
    (
        unsafe {
            Ports::new(1, spec, Arc::clone(&shared), doorbells, (clock.into(), Arc::default()))
        },
        shared,
    )
}

/// Sends an `ask`. A small one also takes the express line.
fn ask(ports: &Ports, is_small: bool) -> Claim {
    ports.try_ask(RawMessage { is_small, ..RawMessage::of_bytes((0, 0), 0, 0, &[]) }).unwrap()
}

/// Sends an `ask`, and polls for its reply until the asker has parked.
fn park<'a>(
    ports: &'a Ports,
    is_small: bool,
    waker: &Waker,
) -> Pin<Box<impl Future<Output = Reply> + use<'a>>> {
    let mut asker = Box::pin(async move {
        let mut never = Deadline::NEVER;
        ports.collect(ask(ports, is_small), &mut never).await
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
fn assert_woken_by(is_small: bool, reply: impl FnOnce(&Ports, &(dyn Region + 'static))) {
    let ((ports, shared), woken) = (kernel(), Arc::new(Woken::default()));
    let (mut seen, waker) = (Seen::new(&ports), Waker::from(Arc::clone(&woken)));
    let mut asker = park(&ports, is_small, &waker);
    seen.update(&ports, &NoSteps);
    assert!(!woken.0.load(Relaxed));

    reply(&ports, &*shared);
    seen.update(&ports, &NoSteps);
    assert!(woken.0.load(Relaxed));
    assert_eq!(asker.as_mut().poll(&mut Context::from_waker(&waker)), Poll::Ready(Ok(7)));
}

#[test]
fn a_reply_in_a_cell_wakes_its_asker() {
    // SAFETY: the ports keep the map's region. The first `ask` has the first cell, and no worker runs.
    assert_woken_by(false, |ports, _| unsafe {
        let cell = SharedPart::new(ports.map(0)).cells().cell(ReplyTicket::first(0));
        cell.answer_with(Verdict::of(Outcome::HANDLED), Stamp::ZERO, &[7]);
    });
}

#[test]
fn a_reply_on_the_express_line_wakes_its_asker() {
    /// The offset of the first worker's line for replies, and the upper half of its words for message 0.
    const LINE: usize = 7 * 128;
    const SEQUENCE: u64 = 1 << 63;
    assert_woken_by(true, |_, shared| {
        let verdict: u64 = zerocopy::transmute!(Verdict::of(Outcome::HANDLED));
        // The verdict, timestamp and count, a gap, and the reply.
        let halves: [u32; 16] = zerocopy::transmute!([verdict, 0, 1, 0, 7, 0, 0, 0]);
        for (word, half) in halves.into_iter().enumerate() {
            // SAFETY: each word of an express line is an atomic one.
            unsafe { shared.word(LINE + 8 * word) }.store(SEQUENCE | u64::from(half));
        }
    });
}

/// The reply is there at the tenth look, which is before a spin first reads the clock.
#[test]
fn an_asker_spins_until_a_crowd_has_parked() {
    let (ports, _) = kernel();
    let spins = || {
        let (looks, mut never) = (Cell::new(0), Deadline::NEVER);
        let read = |_: &Claim| (looks.replace(looks.get() + 1) == 9).then_some(Reply::Ok(7));
        let asker = pin!(ports.collect_with(ask(&ports, false), &mut never, read));
        asker.poll(&mut Context::from_waker(Waker::noop())).is_ready()
    };
    let mut parked = Vec::from_iter((0..15).map(|_| park(&ports, false, Waker::noop())));
    assert!(spins());
    parked.push(park(&ports, false, Waker::noop()));
    assert!(!spins());
}
