//! The status gateway, between the workers and the host.
//!
//! A real step stores every word of its status, which gives `loom` too many values to try. So these workers show one word of
//! a group, in the order that the models in `host.rs` check.

use core::ops::Range;
use std::sync::Arc;

use super::super::StatusView;
use super::check;
use super::rig::{Rig, SHAPE};
use crate::raw::arch::acquire;
use crate::raw::*;

fn rig(workers: u32) -> Arc<Rig> {
    Arc::new(Rig::paused(Shape { workers, slots: workers, stream: 1, ..SHAPE }))
}

/// Sets the first word of a group to 1.
fn show(rig: &Rig, worker: usize, group: Range<u32>) {
    // SAFETY: the kernel has a stream, and this only uses the words that the worker shows.
    unsafe { StatusView::new(&rig.maps[worker]) }.shown(group.start).store(1);
}

fn total(rig: &Rig, total: Total) -> u64 {
    acquire!(rig.shared(0).total(total), "host")
}

#[test]
fn the_status_gateway_keeps_the_order_of_the_groups() {
    check(3, &["read-acknowledgements", "read-ends", "write-starts", "write-ends"], || {
        let rig = rig(1);
        rig.activity().begin(0);
        let host = rig.spawn(|rig| {
            let seen = [Word::CONDITION, Word::TAIL, Word::STAGED].map(|word| rig.read(0, word));
            assert!(seen.is_sorted(), "{seen:?}");
        });
        let gateway = rig.spawn(Rig::publish);
        for group in [Status::STARTS, Status::ENDS, Status::ACKNOWLEDGEMENTS] {
            arch::fence!("worker");
            show(&rig, 0, group);
        }
        [host, gateway].into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn the_log_and_the_totals_of_the_ends_come_after_the_status() {
    check(3, &["write-statuses", "take-change"], || {
        let rig = rig(1);
        rig.activity().begin(0);
        show(&rig, 0, Status::ENDS);
        let gateway = rig.spawn(Rig::publish);
        if let Some(change) = rig.log().read(&mut 0) {
            assert_eq!((change, rig.read(0, Word::TAIL)), (Change::Of { kernel: 1, worker: 0 }, 1));
        }
        assert!(total(&rig, Total::MailboxTail) <= rig.read(0, Word::TAIL));
        gateway.join().unwrap();
        assert_eq!(total(&rig, Total::MailboxTail), 1);
    });
}

#[test]
fn a_warp_that_settles_has_its_last_status_published() {
    check(3, &["settle", "take-settled"], || {
        let rig = rig(1);
        let gateway = rig.spawn(Rig::publish);
        rig.activity().begin(0);
        show(&rig, 0, Status::ENDS);
        rig.activity().settle(0);
        gateway.join().unwrap();
        rig.publish();
        assert_eq!((rig.read(0, Word::TAIL), total(&rig, Total::MailboxTail)), (1, 1));
    });
}

/// Worker 1 is active from the start, and ends a message that worker 0 begins during the gateway's pass.
#[test]
fn an_end_is_never_published_before_the_start_of_a_warp_that_has_just_become_active() {
    check(3, &["read-ends"], || {
        let rig = rig(2);
        rig.activity().begin(1);
        let gateway = rig.spawn(Rig::publish);
        rig.activity().begin(0);
        show(&rig, 0, Status::STARTS);
        arch::fence!("worker");
        show(&rig, 1, Status::ENDS);
        gateway.join().unwrap();
        assert!(total(&rig, Total::MailboxTail) <= total(&rig, Total::Staged));
        assert!(rig.read(1, Word::TAIL) <= rig.read(0, Word::STAGED));
    });
}

#[test]
fn the_host_learns_that_the_log_has_overtaken_it() {
    check(0, &[], || {
        let (rig, length, mut position) = (rig(1), Grid::LOG_LENGTH, 0);
        let log = rig.log();
        assert_eq!(log.read(&mut position), None);
        log.write(0, 7, 65_535);
        assert_eq!(log.read(&mut position), Some(Change::Of { kernel: 7, worker: 65_535 }));
        log.write(3 * length + 1, 7, 1);
        log.write(2 * length + 2, 7, 2);
        assert_eq!((log.read(&mut position), position), (Some(Change::Unknown), 3 * length + 2));
        assert_eq!(log.read(&mut position), None);
        log.write(3 * length + 2, 8, 3);
        assert_eq!(log.read(&mut position), Some(Change::Of { kernel: 8, worker: 3 }));
    });
}

#[test]
fn the_status_gateway_s_last_pass_finds_what_a_worker_showed_before_it_left() {
    check(3, &["leave", "begin-last-pass"], || {
        let (rig, mut count) = (rig(1), 0u64);
        let address = (&raw mut count).expose_provenance() as u64;
        // SAFETY: the count outlives both threads, which only use it through this.
        let left = move || unsafe { AtomicWord::at(address) };
        left().store(0);
        let gateway = rig.spawn(move |rig| {
            if have_all_left(left(), 1) {
                rig.publish();
                assert_eq!(rig.read(0, Word::TAIL), 1);
            }
        });
        rig.activity().begin(0);
        show(&rig, 0, Status::ENDS);
        count_as_left(left());
        gateway.join().unwrap();
    });
}
