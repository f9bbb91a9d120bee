//! The barrier of rounds: a worker hands its actors to two helpers, and gets them back.

use std::boxed::Box;
use std::sync::Arc;

use zerocopy::FromZeros;

use super::super::place::pointer;
use super::{check, spawn};
use crate::prelude::*;
use crate::raw::RoundMemory;
use crate::raw::arch::fence;
use crate::raw::rounds::worker::take_order;
use crate::raw::{Command, Part, RoundMap, RoundShape, RoundsOf, Signal, Word, WorkerMap};
use crate::rounds::{Round, Rounds};

#[data]
struct Idler(u64);

impl Rounds for Idler {
    type Space = ();
    type View = u64;
    type Push = ();
    type Total = ();
    type Settings = ();

    fn view(&self) -> u64 {
        self.0
    }

    fn round(&mut self, _: &mut Round<'_, Self>) -> Result<(), Fault> {
        Ok(())
    }
}

actor!(Idler; rounds);

#[derive(FromZeros)]
#[repr(C, align(128))]
struct Kernel {
    rounds: [u8; 40 << 10],
    words: [u8; Word::SPAN],
    worker: WorkerMap,
}

fn kernel() -> Box<Kernel> {
    let shape = RoundShape { slots: 4, shares: 2, ..RoundShape::default() };
    let map = RoundMap::new(&RoundsOf::<Idler>::NEW.0, shape).unwrap();
    let mut kernel = Box::new(Kernel::new_zeroed());
    assert!(map.size as usize <= kernel.rounds.len());
    kernel.worker.rounds = kernel.rounds.as_mut_ptr().expose_provenance() as u64;
    kernel.worker.words = kernel.words.as_mut_ptr().expose_provenance() as u64;
    // SAFETY: the memory is aligned, and has room for the map and its parts.
    unsafe { pointer::<RoundMap>(kernel.worker.rounds).write(map) };
    kernel
}

/// Each task adds its number to view 2, and keeps the sum. The last puts the total of those into view 3.
fn help(memory: RoundMemory<'_>, share: u32) {
    // SAFETY: the views are `u64`s.
    let views = unsafe { memory.array::<u64>(Part::Views) };
    while let Some(task) = memory.claim_task(share) {
        views.set(task, views.get(2) + u64::from(task));
        if let Some(ran) = memory.finish_task(2, 1) {
            assert_eq!(ran, 2);
            views.set(3, views.get(0) + views.get(1));
            memory.hand_back();
        }
    }
}

#[test]
fn each_task_runs_once_and_sees_the_stage_before() {
    let needs =
        ["open-stage", "claim-task", "finish-task", "finish-stage", "hand-back", "take-actors"];
    check(2, &needs, || {
        let kernel = Arc::new(kernel());
        // SAFETY: `kernel` has laid that memory out.
        let (memory, views) = unsafe {
            let memory = RoundMemory::of(&kernel.worker).unwrap();
            (memory, memory.array::<u64>(Part::Views))
        };
        let helpers = [0, 1].map(|share| {
            let kernel = Arc::clone(&kernel);
            // SAFETY: `kernel` has laid that memory out, and this thread's `Arc` keeps it.
            spawn(move || help(unsafe { RoundMemory::of(&kernel.worker) }.unwrap(), share))
        });
        views.set(2, 10);
        memory.signal(Signal::IsRunning).store(1);
        memory.open_stage(2);
        if memory.is_workers(0) {
            assert_eq!(views.get(3), 21);
        }
        helpers.into_iter().for_each(|helper| helper.join().unwrap());
        help(memory, 0);
        assert!(memory.is_workers(0) && views.get(3) == 21);
    });
}

#[test]
fn an_order_s_limit_is_never_read_without_its_run() {
    check(3, &["take-order"], || {
        let kernel = Arc::new(kernel());
        let shared = Arc::clone(&kernel);
        let host = spawn(move || {
            // SAFETY: `kernel` has laid that memory out.
            let memory = unsafe { RoundMemory::of(&shared.worker) }.unwrap();
            for word in [Word::ROUND_RUN, Word::ROUND_AFTER, Word::ROUND_LIMIT, Word::ROUND_ORDER] {
                fence!("host");
                memory.host_word(word).store(1);
            }
        });
        // SAFETY: `kernel` has laid that memory out, and outlives this view.
        let memory = unsafe { RoundMemory::of(&kernel.worker) }.unwrap();
        take_order(memory, Command::default());
        let read = memory.orders().get();
        assert!(read.order <= read.limit && read.limit <= read.run.min(read.after));
        host.join().unwrap();
    });
}
