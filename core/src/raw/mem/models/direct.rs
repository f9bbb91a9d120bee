//! A direct `ask`: from its line to a door, from there to the mailbox, and back on a reply line.
//!
//! Each word of a record can be read early or late, which gives `loom` too many values to try. So where a model has a
//! record race its reader, only one of its words does.

use std::sync::Arc;

use zerocopy::IntoBytes;

use super::super::place::{AtomicWord, HostWord};
use super::check;
use super::rig::{Keep, Rig, SHAPE, frame};
use crate::raw::*;

fn rig() -> Arc<Rig> {
    let mut rig = Rig::paused(Shape { workers: 1, slots: 1, stream: 1, ..SHAPE });
    rig.has_doors = true;
    rig.start()
}

/// Posts the line's first record: `Keep(7)` as message `number`, for the first reply line.
fn post(rig: &Rig, number: u32) {
    let frame = frame::<Keep>(ReplyTicket::first(0));
    let frame = Frame { flag: frame.flag.direct(LineTicket::first(0)), ..frame };
    let ask = DirectAsk::new((&rig.maps[0], 0), (number, 0), frame, [Keep(7).as_bytes(), &[]]);
    // SAFETY: nothing has been sent before, and each model has one host thread.
    unsafe { rig.line().0.post(0, &ask, 0) };
}

fn serve(rig: &Rig) -> bool {
    let (line, passed) = rig.line();
    // SAFETY: each model gives the line to one thread at a time.
    unsafe { serve_line(line, passed) }
}

/// The word of the first door that has the lower half of the message.
fn message_in_door(rig: &Rig) -> AtomicWord<'_> {
    // SAFETY: it is one of the door's atomic words.
    unsafe { AtomicWord::at(rig.maps[0].doors + 8 * u64::from(Direct::MESSAGE)) }
}

fn assert_answered(rig: &Rig, count: u64) {
    let reply = rig.shared(0).reply_line(LineTicket::first(0)).read().unwrap();
    assert_eq!((reply.verdict, reply.count), (Verdict::HANDLED, count));
    assert_eq!(reply.bytes[..8], *107u64.as_bytes());
    assert!(rig.shared(0).reply_line(LineTicket::first(0).next()).read().is_none());
}

#[test]
fn a_gateway_passes_a_record_on_once_and_only_when_it_is_whole() {
    check(2, &[], || {
        let rig = rig();
        post(&rig, 0);
        let line = rig.line().0.passed_word().as_ptr().addr() as u64 - u64::from(Direct::SIZE);
        // SAFETY: it is one of the line's atomic words.
        let late = unsafe { HostWord::at(line + 8 * u64::from(Direct::MESSAGE)) };
        let word = late.load();
        late.store(0);
        let gateway = rig.spawn(|rig| u32::from(serve(rig)) + u32::from(serve(rig)));
        late.store(word);
        assert_eq!(gateway.join().unwrap() + u32::from(serve(&rig)), 1);
        rig.finish([]);
        assert_eq!(rig.kept(), [7]);
        assert_answered(&rig, 1);
    });
}

#[test]
fn a_worker_takes_a_door_once_and_only_when_it_is_whole() {
    check(2, &[], || {
        let rig = rig();
        post(&rig, 0);
        assert!(serve(&rig));
        let word = message_in_door(&rig).load();
        message_in_door(&rig).store(0);
        let worker = rig.spawn(|rig| rig.steps(0, 2));
        message_in_door(&rig).store(word);
        rig.finish([worker]);
        assert_eq!(rig.kept(), [7]);
        assert_answered(&rig, 1);
    });
}

#[test]
fn a_direct_ask_waits_for_the_messages_before_it() {
    check(2, &[], || {
        let rig = rig();
        post(&rig, 1);
        assert!(serve(&rig));
        let worker = rig.spawn(|rig| rig.steps(0, 2));
        // The rig's mailbox is in memory that the host can reach, so it can stand in for a stream gateway.
        rig.mail(0, 0, ReplyTicket::NONE, Keep(6));
        rig.finish([worker]);
        assert_eq!(rig.kept(), [6, 7]);
        assert_answered(&rig, 2);
    });
}

/// A checkpoint relies on this, when it reads the doors of a frozen worker.
#[test]
fn an_ask_that_the_host_sees_as_passed_on_is_in_its_door() {
    check(2, &["pass-ask", "take-passed"], || {
        let rig = rig();
        post(&rig, 0);
        arch::across_the_bus();
        let gateway = rig.spawn(serve);
        if rig.line().0.passed() == 1 {
            assert_eq!(message_in_door(&rig).load() as u32, 7);
        }
        assert!(gateway.join().unwrap());
    });
}
