//! The rings in which a worker leaves reports, log lines and records for the host.
//!
//! Each model writes the ring's first place, and then moves the worker's count on, as if it had filled
//! the others too. The host reads that place and frees it, while the worker has one more to write.

use core::ptr::from_ref;
use std::sync::Arc;

use super::super::place::pointer;
use super::check;
use super::rig::{Keep, Log, Rig, SHAPE};
use crate::raw::{Level, Line, ReplyTicket, Shape, Status, Word, WorkerState, arch};

const ONE: Shape = Shape { workers: 1, slots: 1, ..SHAPE };

/// No step is running.
fn change_status(rig: &Rig, change: impl FnOnce(&mut Status)) {
    // SAFETY: the state is nobody's between steps.
    change(unsafe { &mut (*pointer::<WorkerState>(rig.maps[0].state)).status });
}

/// Races one step against the host, which reads the first words of a place and then frees it. Returns
/// whether those have been written again once the worker is idle.
///
/// # Safety
///
/// The place is in the rig's memory, and has three words.
unsafe fn race(rig: &Arc<Rig>, place: *const u64, tail: Word) -> bool {
    let (words, worker) =
        ([0, 1, 2].map(|word| place.wrapping_add(word)), rig.spawn(|rig| rig.steps(0, 1)));
    // SAFETY: the three words are in the rig's memory, which lasts as long as the model.
    let old = words.map(|word| unsafe { arch::read_and_watch(word) });
    rig.write(0, tail, 1);
    rig.finish([worker]);
    // SAFETY: the three words are in the rig's memory, and the worker's thread has ended.
    old != words.map(|word| unsafe { arch::read(word) })
}

#[test]
fn a_report_is_written_over_only_once_the_host_has_read_it() {
    check(2, &["report-room"], || {
        let rig = Rig::running(Shape { spawns: true, ..ONE });
        // SAFETY: no step is running.
        rig.with(0, |worker| unsafe { worker.living(0, 0) }.unwrap().vacate());
        rig.mail(0, 0, ReplyTicket::NONE, Keep(1));
        rig.step(0);
        change_status(&rig, |status| status.report_head = rig.maps[0].report_count.into());
        rig.mail(0, 1, ReplyTicket::NONE, Keep(2));
        // SAFETY: the first dead letter is there. Its payload, the number, has a place of many words.
        assert!(unsafe {
            race(&rig, rig.shared(0).report(0).1.as_ptr().cast(), Word::REPORT_TAIL)
        });
    });
}

#[test]
fn a_log_line_is_written_over_only_once_the_host_has_read_it() {
    check(2, &["log-room"], || {
        let rig = Rig::running(ONE);
        rig.mail(0, 0, ReplyTicket::NONE, Log(1));
        rig.step(0);
        rig.with(0, |worker| worker.shard().logged().store(Line::COUNT.into()));
        rig.mail(0, 1, ReplyTicket::NONE, Log(2));
        // SAFETY: the first line is there.
        let is_written =
            unsafe { race(&rig, from_ref(rig.shared(0).line(0)).cast(), Word::LOG_TAIL) };
        assert_eq!(rig.read(0, Word::LOGS_DROPPED), u64::from(!is_written));
    });
}

#[test]
fn a_record_is_written_over_only_once_the_host_has_checked_it() {
    check(2, &["record-room"], || {
        let rig = Rig::running(Shape { level: Level::CHECKED, ..ONE });
        rig.mail(0, 0, ReplyTicket::NONE, Keep(1));
        rig.step(0);
        let others = u64::from(rig.maps[0].parts.count - 1);
        rig.with(0, |worker| worker.shard().queue().store(others << 32));
        change_status(&rig, |status| (status.inbox_tail, status.arrived) = (others, others));
        rig.mail(0, 1, ReplyTicket::NONE, Keep(2));
        // SAFETY: the first record is there.
        assert!(unsafe { race(&rig, rig.shared(0).record(0).as_ptr().cast(), Word::CHECKED) });
        assert_eq!(rig.kept(), [1, 2]);
    });
}
