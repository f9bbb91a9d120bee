//! The inbox and its overflow pages, driven by whole steps. Worker 0 receives.

use std::vec::Vec;

use super::super::place::pointer;
use super::check;
use super::rig::{Rig, SHAPE};
use crate::raw::{Command, Mode, Shape, Word, WorkerState};

const PAIR: Shape = Shape { workers: 2, ..SHAPE };

/// Each sender's numbers came once, and in order, and every page is back and refunded.
fn assert_delivered(rig: &Rig, senders: &[core::ops::Range<u64>]) {
    let kept = rig.kept();
    for sent in senders {
        let own = kept.iter().copied().filter(|number| sent.contains(number));
        assert!(own.eq(sent.clone()), "{kept:?}");
    }
    assert_eq!(kept.len(), senders.iter().cloned().flatten().count(), "{kept:?}");
    let [charged, refunded] = rig.charges();
    assert_eq!((rig.pages().used(), refunded), (0, charged));
}

#[test]
fn a_ring_slot_is_reused_only_once_it_has_been_read() {
    check(3, &["take-slot", "fill-slot", "free-and-take-slots"], || {
        let rig = Rig::running(PAIR);
        rig.scatter(1, 0, 0..2);
        rig.step(1);
        rig.scatter(1, 1, 2..3);
        let sender = rig.spawn(|rig| rig.steps(1, 1));
        rig.steps(0, 2);
        rig.finish([sender]);
        assert_eq!(rig.kept(), [0, 1, 2]);
    });
}

#[test]
fn a_step_does_not_take_an_old_lap_for_a_new_message() {
    check(0, &[], || {
        let rig = Rig::running(PAIR);
        rig.scatter(1, 0, 0..4);
        rig.finish([]);
        assert_eq!(rig.kept(), [0, 1, 2, 3]);
    });
}

#[test]
fn two_senders_add_pages_while_the_worker_frees_them() {
    check(1, &["compare-and-swap"], || {
        let rig = Rig::running(SHAPE);
        rig.scatter(1, 0, 0..3);
        rig.scatter(2, 0, 10..12);
        let senders = [1, 2].map(|worker| rig.spawn(move |rig| rig.steps(worker, 1)));
        rig.steps(0, 2);
        rig.finish(senders);
        assert_delivered(&rig, &[0..3, 10..12]);
    });
}

#[test]
fn two_senders_share_a_page_or_insert_theirs_in_order() {
    check(3, &["follow-page", "compare-and-swap"], || {
        let rig = Rig::running(SHAPE);
        rig.scatter(1, 0, 0..2);
        rig.step(1);
        rig.scatter(1, 1, 2..3);
        rig.scatter(2, 0, 10..12);
        let sender = rig.spawn(|rig| rig.steps(2, 1));
        rig.step(1);
        rig.finish([sender]);
        assert_delivered(&rig, &[0..3, 10..12]);
    });
}

#[test]
fn two_senders_that_race_for_one_page_are_charged_for_one() {
    check(2, &[], || {
        let rig = Rig::running(SHAPE);
        rig.scatter(1, 0, 0..2);
        rig.step(1);
        rig.scatter(1, 1, 2..3);
        rig.scatter(2, 0, 10..11);
        let sender = rig.spawn(|rig| rig.steps(2, 1));
        rig.step(1);
        rig.finish([sender]);
        assert_delivered(&rig, &[0..3, 10..11]);
        assert_eq!(rig.charges(), [1, 1]);
    });
}

#[test]
fn tickets_wrap_while_pages_come_and_go() {
    check(1, &[], || {
        let (rig, first) = (Rig::paused(SHAPE), u32::MAX - 3);
        rig.with(0, |worker| worker.shard().queue().store(u64::from(first) << 32));
        // SAFETY: no step is running.
        let status = unsafe { &mut (*pointer::<WorkerState>(rig.maps[0].state)).status };
        (status.inbox_tail, status.arrived) = (first.into(), first.into());
        let rig = rig.start();
        rig.scatter(1, 0, 0..3);
        rig.step(1);
        rig.scatter(2, 0, 10..12);
        let sender = rig.spawn(|rig| rig.steps(2, 1));
        rig.steps(0, 2);
        rig.finish([sender]);
        assert_delivered(&rig, &[0..3, 10..12]);
        assert_eq!(rig.read(0, Word::ARRIVED), u64::from(first) + 5);
    });
}

#[test]
fn a_message_that_gets_no_page_takes_the_ring_once_that_has_room() {
    check(3, &["late-ring-slot"], || {
        let rig = Rig::running(PAIR);
        while rig.pages().take().is_some() {}
        rig.scatter(1, 0, 0..3);
        rig.step(1);
        let sender = rig.spawn(|rig| rig.steps(1, 1));
        rig.step(0);
        rig.finish([sender]);
        assert_eq!(rig.kept(), [0, 1, 2]);
    });
}

#[test]
fn a_bounded_inbox_delivers_all_that_it_accepts() {
    check(2, &["free-and-take-slots"], || {
        let rig = Rig::running(Shape { is_bounded: true, inbox: 1, ..SHAPE });
        rig.scatter(1, 0, 1..2);
        rig.scatter(2, 0, 2..3);
        let senders = [1, 2].map(|worker| rig.spawn(move |rig| rig.steps(worker, 1)));
        rig.step(0);
        rig.finish(senders);
        let was_accepted = |&worker: &u64| rig.read(worker as usize, Word::DELIVERED) == 1;
        let (accepted, mut kept): (Vec<_>, _) = ((1..3).filter(was_accepted).collect(), rig.kept());
        kept.sort();
        assert!(!kept.is_empty() && kept == accepted, "{kept:?} of {accepted:?}");
        assert_eq!(rig.with(0, |worker| worker.shard().look().depth()), 0);
    });
}

#[test]
fn a_message_that_races_the_seal_is_handled_or_reported() {
    check(3, &[], || {
        let rig = Rig::running(PAIR);
        rig.scatter(1, 0, 0..3);
        rig.write(0, Word::COMMAND, Command(32).then(Mode::Run, true, false).0);
        let sender = rig.spawn(|rig| rig.steps(1, 1));
        rig.steps(0, 2);
        let when_sealed = (rig.read(0, Word::CONDITION) == 1).then(|| rig.kept());
        rig.finish([sender]);
        assert!(when_sealed.is_none_or(|kept| kept == rig.kept()));
        assert_eq!(rig.kept().len() as u64 + rig.read(1, Word::REPORT_HEAD), 3);
        assert_eq!((rig.read(0, Word::CONDITION), rig.pages().used()), (1, 0));
    });
}
