//! What passes between the host and a worker: mail, replies, requests and the status.

use zerocopy::{FromZeros, IntoBytes};

use super::check;
use super::rig::{Keep, Node, Rig, SHAPE, number};
use crate::raw::{Command, Mode, Outcome, RawAddr, ReplyTicket, Shape, Verdict, Word};

const ONE: Shape = Shape { workers: 1, slots: 1, ..SHAPE };

#[test]
fn a_mailbox_slot_is_reused_once_the_status_frees_it() {
    check(3, &["fill-slot", "take-slot", "free-and-take-slots"], || {
        let rig = Rig::running(ONE);
        let tell = |number: u32| rig.mail(0, number, ReplyTicket::NONE, Keep(number.into()));
        (0..2).for_each(tell);
        let worker = rig.spawn(|rig| rig.steps(0, 2));
        let end = rig.read(0, Word::TAIL).min(2) as u32 + 3;
        (2..end).for_each(tell);
        rig.finish([worker]);
        assert!(rig.kept().into_iter().eq(0..end.into()));
    });
}

#[test]
fn a_reply_is_whole_and_counted_and_its_cell_can_be_reused() {
    check(3, &["reply", "take-reply"], || {
        let (rig, mut ticket) = (Rig::running(ONE), ReplyTicket::first(0));
        let worker = rig.spawn(|rig| rig.steps(0, 2));
        for sent in 0..2 {
            rig.mail(0, sent as u32, ticket, Keep(sent));
            // SAFETY: this is the host, and it only reads.
            let answer = unsafe { rig.shared(0).cells().cell(ticket) }.answer();
            let Some((verdict, _, reply)) = answer else { break };
            assert_eq!((verdict, number(reply)), (Verdict::HANDLED, sent + 100));
            assert_eq!(rig.read(0, Word::early_count(verdict.outcome())), sent + 1);
            ticket = ticket.next();
        }
        worker.join().unwrap();
    });
}

#[test]
fn an_acknowledgement_vouches_for_its_request_and_for_the_status() {
    check(3, &["take-command", "acknowledge"], || {
        let rig = Rig::running(Shape { spawns: true, ..ONE });
        // SAFETY: no step is running.
        rig.with(0, |worker| unsafe { worker.living(0, 0) }.unwrap().vacate());
        let (beat, worker) = (rig.read(0, Word::BEAT), rig.spawn(|rig| rig.steps(0, 1)));
        let command = Command::default().then(Mode::Run, false, false).with_new_request();
        // SAFETY: the request is the host's until the command, and again once that is obeyed.
        unsafe {
            rig.shared(0).set_request(RawAddr::default(), Node::new_zeroed().as_bytes());
            rig.write(0, Word::COMMAND, command.0);
            if rig.read(0, Word::OBEYED) == command.0 {
                assert_eq!(rig.shared(0).request().actor, RawAddr::new(1, 0, 2));
                assert!(rig.read(0, Word::BEAT) > beat);
            }
        }
        worker.join().unwrap();
    });
}

/// Reads the ends and then the starts, as the host does to tell whether all is quiet. The host sent
/// one message, to worker 1, which sends one to worker 0.
fn assert_no_early_quiet(rig: &Rig) {
    let ends = rig.read(0, Word::INBOX_TAIL) + rig.read(1, Word::TAIL);
    let starts = 1 + rig.read(1, Word::STAGED);
    let handled = [0, 1].map(|worker| rig.read(worker, Word::count(Outcome::HANDLED)));
    assert!(handled[0] + handled[1] >= ends);
    assert!(ends < starts || ends == 2 && starts == 2, "{ends} ends of {starts} starts");
}

#[test]
fn the_status_never_shows_an_end_before_the_starts_that_it_caused() {
    check(2, &["free-and-take-slots"], || {
        let rig = Rig::running(Shape { workers: 2, ..SHAPE });
        rig.scatter(1, 0, 0..1);
        let host = rig.spawn(assert_no_early_quiet);
        let receiver = rig.spawn(|rig| rig.steps(0, 1));
        rig.step(1);
        [host, receiver].into_iter().for_each(|thread| thread.join().unwrap());
    });
}
