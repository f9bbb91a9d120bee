//! The barrier of rounds: a worker hands its actors to two helpers, and gets them back.

use std::sync::Arc;

use zerocopy::FromZeros;

use super::super::place::Place;
use super::{check, spawn};
use crate::raw::arch::fence;
use crate::raw::rounds::worker::take_order;
use crate::raw::{Command, RoundControl, RoundHeader, Turn, Word, WorkerMap};

#[derive(FromZeros)]
#[repr(C, align(128))]
struct Kernel {
    rounds: RoundHeader,
    words: [u8; Word::SPAN],
    worker: WorkerMap,
    /// These stand for the actors.
    values: [u64; 4],
}

impl Kernel {
    fn new() -> Arc<Self> {
        // It is too large for the stack of one of `loom`'s threads.
        // SAFETY: zeros are a value of a `FromZeros` type.
        let mut shared = unsafe { Arc::<Self>::new_zeroed().assume_init() };
        let kernel = Arc::get_mut(&mut shared).unwrap();
        kernel.rounds.shares = 2;
        kernel.worker.rounds = (&raw mut kernel.rounds).expose_provenance() as u64;
        kernel.worker.words = kernel.words.as_mut_ptr().expose_provenance() as u64;
        kernel.worker.shard = kernel.values.as_mut_ptr().expose_provenance() as u64;
        shared
    }

    fn control(&self) -> RoundControl<'_> {
        // SAFETY: `new` has laid the memory out.
        unsafe { RoundControl::of(&self.worker) }.unwrap()
    }

    fn value(&self, number: u32) -> Place<'_, u64> {
        // SAFETY: there are four values, and `loom` reports any race on them.
        unsafe { Place::at(self.worker.shard + 8 * u64::from(number % 4)) }
    }

    /// Each task adds its number to value 2, and keeps the sum. The last puts the total of those into value 3.
    fn do_task(&self, task: u32) -> bool {
        self.value(task).set(self.value(2).get() + u64::from(task));
        let is_last = self.control().finish_task(2);
        if is_last {
            self.value(3).set(self.value(0).get() + self.value(1).get());
        }
        is_last
    }

    fn help(&self, share: u32) {
        while let Some(task) = self.control().claim_task(share) {
            if self.do_task(task) {
                self.control().pass_to(Turn::Worker);
            }
        }
    }
}

#[test]
fn each_task_runs_once_and_sees_the_stage_before() {
    let needs =
        ["open-stage", "claim-task", "finish-task", "finish-stage", "pass-actors", "take-actors"];
    check(2, &needs, || {
        let kernel = Kernel::new();
        let helpers = [0, 1].map(|share| {
            let kernel = Arc::clone(&kernel);
            spawn(move || kernel.help(share))
        });
        let control = kernel.control();
        control.pass_to(Turn::Helpers);
        kernel.value(2).set(10);
        control.open_stage(2);
        if control.is_turn_of(Turn::Worker) {
            assert_eq!(kernel.value(3).get(), 21);
        }
        helpers.into_iter().for_each(|helper| helper.join().unwrap());
        kernel.help(0);
        assert!(control.is_turn_of(Turn::Worker) && kernel.value(3).get() == 21);
    });
}

#[test]
fn a_block_that_passes_the_barrier_sees_the_end_of_the_stage() {
    check(2, &["release-blocks", "await-stage"], || {
        let kernel = Kernel::new();
        let blocks = [0, 1].map(|block| {
            let kernel = Arc::clone(&kernel);
            spawn(move || {
                let (control, opened) = (kernel.control(), kernel.control().opened());
                if kernel.do_task(block) {
                    control.release_blocks(opened, false);
                }
                if let Some(next) = control.poll_stage(opened) {
                    assert_eq!((next, kernel.value(3).get()), (2, 1));
                }
            })
        });
        blocks.into_iter().for_each(|block| block.join().unwrap());
        assert_eq!(kernel.control().poll_stage(0), Some(2));
    });
}

#[test]
fn an_order_s_limit_is_never_read_without_its_run() {
    check(3, &["take-order"], || {
        let kernel = Kernel::new();
        let shared = Arc::clone(&kernel);
        let host = spawn(move || {
            for word in [Word::ROUND_RUN, Word::ROUND_UNTIL, Word::ROUND_LIMIT, Word::ROUND_ORDER] {
                fence!("host");
                shared.control().host_word(word).store(1);
            }
        });
        take_order(kernel.control(), Command::default());
        let read = kernel.control().orders().get();
        assert!(read.order <= read.limit && read.limit <= read.run.min(read.until));
        host.join().unwrap();
    });
}
