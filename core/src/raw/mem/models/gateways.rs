//! The stream gateways, between the host and a worker.

use std::sync::Arc;

use zerocopy::{FromZeros, IntoBytes};

use super::super::Gateway;
use super::check;
use super::rig::{Node, Rig, SHAPE};
use crate::raw::*;

const ONE: Shape = Shape { workers: 1, slots: 1, stream: 1, ..SHAPE };

fn stream(rig: &Rig) -> Stream<'_> {
    // SAFETY: the memory is as planned.
    unsafe { Stream::new(&rig.gateways[0]) }
}

fn serve(rig: &Rig) {
    // SAFETY: each model has one thread that serves the stream.
    unsafe { serve_streams(&rig.gateways, 0, 1) };
}

/// A kernel of two workers, with a gateway for each. A plan gives a second gateway only to a kernel that
/// is too large for a model.
fn with_two_gateways() -> Arc<Rig> {
    let mut rig = Rig::paused(Shape { workers: 2, slots: 2, ..ONE });
    let poller = GatewayMap { count: 2, ..rig.gateways[0] };
    // The plan gives the states a whole line, which has room for a second.
    let state = poller.state + size_of::<GatewayState>() as u64;
    rig.gateways = [poller, GatewayMap { number: 1, state, ..poller }].into();
    Arc::new(rig)
}

/// Makes one pass of one of those two gateways.
fn serve_one<const NUMBER: u32>(rig: &Rig) {
    // SAFETY: each model gives a gateway to one thread at a time.
    unsafe { serve_streams(&rig.gateways, NUMBER, 2) };
}

/// Gives a worker a new command, as the host does, and returns it.
fn command(rig: &Rig, worker: usize) -> u64 {
    let command = Command::default().then(Mode::Run, false, false).0;
    rig.write(worker, Word::COMMAND, command);
    stream(rig).signal();
    command
}

/// The command that a gateway has passed on to a worker.
fn passed_command(rig: &Rig, worker: usize) -> u64 {
    rig.with(worker, |worker| worker.command().load())
}

fn header() -> Unit {
    Unit::header(Run { tag: 0, generation: 0, stamp: Stamp::ZERO, words: 0 })
}

/// A lone lane copies one unit of a block, which is its header. So this covers the head and the
/// progress.
#[test]
fn a_unit_is_written_again_only_once_the_gateway_has_read_it() {
    check(3, &["stream-head", "take-stream", "stream-progress", "stream-room"], || {
        let rig = Rig::running(ONE);
        arch::across_the_bus();
        let gateway = rig.spawn(|rig| (0..2).for_each(|_| serve(rig)));
        let stream = stream(&rig);
        // SAFETY: this is the one writer, and it keeps within a ring of the tail.
        unsafe {
            stream.write(0, header());
            stream.publish(1);
            if stream.tail() == 1 {
                stream.write(rig.gateways[0].units(), header());
            }
        }
        gateway.join().unwrap();
        (0..2).for_each(|_| serve(&rig));
        assert_eq!(stream.tail(), 1);
    });
}

/// The second block is the second gateway's.
#[test]
fn a_gateway_finds_the_units_before_a_relayed_head() {
    check(3, &["stream-head", "relay-news", "take-relayed-head"], || {
        let (rig, block) = (with_two_gateways(), u64::from(Unit::BLOCK));
        let gateways = [serve_one::<0>, serve_one::<1>].map(|work| rig.spawn(work));
        // SAFETY: this is the one writer, and the stream is empty. A lone lane reads only the first unit
        // of a block.
        unsafe {
            stream(&rig).write(0, header());
            stream(&rig).write(block, header());
            stream(&rig).publish(block + 1);
        }
        gateways.into_iter().for_each(|thread| thread.join().unwrap());
        serve_one::<0>(&rig);
        (0..2).for_each(|_| serve_one::<1>(&rig));
        // SAFETY: the map is the plan's but for its state, and no other thread is left to serve it.
        let second = unsafe { Gateway::new(&rig.gateways[1]) };
        assert_eq!(second.word(GatewayMap::PROGRESS + 1).load(), 1);
    });
}

/// A gateway that saw the signal and not the command would never look at the command again.
#[test]
fn a_gateway_finds_the_command_behind_a_relayed_signal() {
    check(3, &["stream-head", "relay-news", "take-relayed-signals"], || {
        let rig = with_two_gateways();
        let gateways = [serve_one::<0>, serve_one::<1>].map(|work| rig.spawn(work));
        let command = command(&rig, 1);
        gateways.into_iter().for_each(|thread| thread.join().unwrap());
        serve_one::<0>(&rig);
        serve_one::<1>(&rig);
        assert_eq!(passed_command(&rig, 1), command);
    });
}

/// Across the bus, the poller's device fence cannot stand in for its acquiring load.
#[test]
fn the_poller_finds_the_command_behind_the_hosts_signal() {
    check(3, &["stream-head", "take-signal"], || {
        let rig = Arc::new(Rig::paused(ONE));
        arch::across_the_bus();
        let gateway = rig.spawn(serve);
        let command = command(&rig, 0);
        gateway.join().unwrap();
        serve(&rig);
        assert_eq!(passed_command(&rig, 0), command);
    });
}

#[test]
fn a_poller_with_a_backlog_still_relays_news() {
    check(0, &[], || {
        let (rig, head) = (with_two_gateways(), 3 * u64::from(Unit::BLOCK));
        // SAFETY: the map is the plan's but for its count, and this is the only thread.
        let poller = unsafe { Gateway::new(&rig.gateways[0]) };
        // The poller knows of two blocks of its own, and has just shown its progress.
        poller.state().set(GatewayState { head, ..GatewayState::new_zeroed() });
        // SAFETY: this is the one writer, and the stream is empty. Only the first unit is read.
        unsafe {
            stream(&rig).write(0, header());
            stream(&rig).publish(head + 1);
        }
        serve_one::<0>(&rig);
        assert_eq!(poller.relayed_head().load(), head + 1);
    });
}

/// The lone lane's unit is also taken for its own header. Message 0 of actor 0 then has the tag 0, which
/// is that of `Keep`.
#[test]
fn a_worker_finds_the_whole_of_a_message_that_the_gateway_copied() {
    check(3, &["fill-mailbox", "take-slot"], || {
        let rig = Rig::running(ONE);
        // SAFETY: this is the one writer, and the stream and the mailbox are empty.
        unsafe {
            stream(&rig).write(0, Unit::inline(0, 0, 7));
            stream(&rig).publish(1);
        }
        let gateway = rig.spawn(serve);
        rig.steps(0, 2);
        rig.finish([gateway]);
        assert_eq!(rig.kept(), [7]);
    });
}

#[test]
fn a_request_passes_through_the_gateway_with_its_command() {
    check(2, &["stream-head", "pass-command", "take-command"], || {
        let rig = Rig::running(Shape { spawns: true, ..ONE });
        // SAFETY: no step is running.
        rig.with(0, |worker| unsafe { worker.living(0, 0) }.unwrap().vacate());
        // After an earlier signal, the gateway can find the command before the command's own signal.
        stream(&rig).signal();
        let threads = [serve, |rig: &Rig| rig.steps(0, 1)].map(|work| rig.spawn(work));
        let command = Command::default().then(Mode::Run, false, false).with_new_request();
        // SAFETY: the request is the host's until the command.
        unsafe { rig.shared(0).set_request(RawAddr::default(), Node::new_zeroed().as_bytes()) };
        rig.write(0, Word::COMMAND, command.0);
        stream(&rig).signal();
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        serve(&rig);
        rig.step(0);
        rig.activity().begin(0);
        rig.publish();
        assert_eq!(rig.read(0, Word::OBEYED), command.0);
        // SAFETY: the worker has obeyed.
        assert_eq!(unsafe { rig.shared(0).request() }.actor, RawAddr::new(1, 0, 2));
    });
}
