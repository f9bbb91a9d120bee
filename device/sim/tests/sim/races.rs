//! The race checker, with litmus programs that have each rule's ordering and that lack it.

use std::sync::atomic::Ordering::Release;

use warpring_sim::Code;
use warpring_sim::driver::*;

use crate::harness::*;

const RACES: (&str, &str) = ("WARPRING_SIM_RACES", "1");
const WRITE: &str = "st.u64 [%arg], 7;";
const READ: &str = "ld.u64 %d0, [%arg];";
const FENCE: &str = "fence.acq_rel.gpu;";

/// Where the threads of a litmus program are.
#[derive(Clone, Copy, Debug)]
enum Spread {
    Blocks,
    Lanes,
    Warps,
}
use Spread::*;

/// Loads a flag with `load` until it has this value.
fn poll(load: &str, offset: u32, value: u32) -> String {
    format!(
        "{{ again: {load}.u32 %r0, [%arg+{offset}]; setp.ne.u32 %p0, %r0, {value}; @%p0 bra again; }}"
    )
}

fn signal(store: &str) -> String {
    format!("{store}.u32 [%arg+8], 1;")
}

/// Runs each body in a thread of its own, from line 6 on, over zeroed device memory.
fn litmus(spread: Spread, bodies: &[&str]) -> Code {
    let count = bodies.len() as u32;
    let (id, step, blocks, threads) = match spread {
        Blocks => ("%ctaid.x", 1, count, 1),
        Lanes => ("%tid.x", 1, 1, count),
        Warps => ("%tid.x", 32, 1, 32 * count),
    };
    let mut text = format!("mov.u32 %r7, {id};");
    for (n, body) in (0..).zip(bodies) {
        let own = n * step;
        text += &format!("\nsetp.ne.u32 %p7, %r7, {own}; @%p7 bra next{n}; {body} next{n}:");
    }
    let (kernel, buffer) = (kernel(".shared .u64 box;", &text), get(|out| cuMemAlloc_v2(out, 64)));
    ok(cuMemsetD8_v2(buffer, 0, 64));
    launch(kernel, blocks, threads, buffer)
}

/// Checks whether a litmus program races.
#[track_caller]
fn check(races: bool, spread: Spread, bodies: &[&str]) {
    let case = format!("{spread:?} {bodies:?}");
    let (code, expected) = match races {
        true => (Code::LAUNCH_FAILED, &["data race"][..]),
        false => (Code::SUCCESS, &[][..]),
    };
    alone(&[RACES, ("SIM_TEST_BODY", &case)], expected, || {
        assert_eq!(litmus(spread, bodies), code, "{case}");
    });
}

/// One thread writes and then runs `send`. Another runs `receive` and then reads.
#[track_caller]
fn pass_message(races: bool, spread: Spread, send: &str, receive: &str) {
    check(races, spread, &[&format!("{WRITE} {send}"), &format!("{receive} {READ}")]);
}

#[test]
fn a_race_names_both_lines_and_is_a_fault_only_on_request() {
    let expected = ["data race", "PTX line 6: `", "PTX line 7: `"];
    alone(&[RACES], &expected, || assert_eq!(litmus(Blocks, &[WRITE, READ]), Code::LAUNCH_FAILED));
    alone(&[], &[], || ok(litmus(Blocks, &[WRITE, READ])));
}

#[test]
fn accesses_conflict_if_they_overlap_and_one_writes() {
    check(false, Lanes, &[READ, READ]);
    check(true, Lanes, &[WRITE, WRITE]);
    check(false, Lanes, &["st.u8 [%arg], 1;", "st.u8 [%arg+1], 1;"]);
    check(true, Lanes, &["st.u16 [%arg], 1;", "ld.u8 %h0, [%arg+1];"]);
    check(true, Lanes, &["st.v2.u64 [%arg], {1, 2};", "ld.u32 %r0, [%arg+12];"]);
    check(true, Lanes, &["st.shared.u64 [box], 1;", "ld.u64 %d0, [box];"]);
    check(false, Blocks, &["st.shared.u64 [box], 1;", "ld.u64 %d0, [box];"]);
    // The read is sure to come first.
    let (first, then) = (signal("st.relaxed.gpu"), poll("ld.relaxed.gpu", 8, 1));
    check(true, Blocks, &[&format!("{READ} {first}"), &format!("{then} {WRITE}")]);
}

#[test]
fn strong_accesses_need_one_size_and_a_scope_that_holds_both() {
    let store = "st.relaxed.gpu.u64 [%arg], 1;";
    check(false, Blocks, &[store, "ld.volatile.u64 %d0, [%arg];", "red.add.u64 [%arg], 1;"]);
    check(true, Blocks, &[store, "ld.relaxed.gpu.u32 %r0, [%arg];"]);
    check(true, Blocks, &[store, "ld.relaxed.cta.u64 %d0, [%arg];"]);
    check(false, Warps, &[store, "ld.relaxed.cta.u64 %d0, [%arg];"]);
    check(true, Blocks, &[store, READ]);
    // A strong write precedes what follows the read that has seen it.
    let seen = poll("ld.relaxed.gpu", 8, 1) + "st.u32 [%arg+8], 0;";
    check(false, Blocks, &[&signal("st.relaxed.gpu"), &seen]);
}

#[test]
fn a_message_needs_a_release_and_an_acquire() {
    let (release, relaxed) = (signal("st.release.gpu"), signal("st.relaxed.gpu"));
    let (acquire, wait) = (poll("ld.acquire.gpu", 8, 1), poll("ld.relaxed.gpu", 8, 1));
    pass_message(false, Blocks, &release, &acquire);
    pass_message(true, Blocks, &relaxed, &acquire);
    pass_message(true, Blocks, &release, &wait);
    pass_message(false, Blocks, &format!("{FENCE} {relaxed}"), &format!("{wait} {FENCE}"));
    pass_message(true, Blocks, &format!("{relaxed} {FENCE}"), &acquire);
    pass_message(true, Blocks, &release, &format!("{FENCE} {wait}"));
    // A release store vouches only for its own word, and only for what came before it.
    pass_message(true, Blocks, &format!("st.release.gpu.u32 [%arg+16], 1; {relaxed}"), &acquire);
    check(true, Blocks, &[&format!("{release} {WRITE}"), &format!("{acquire} {READ}")]);
}

#[test]
fn a_block_s_scope_orders_only_that_block() {
    let narrow_release = format!("fence.acq_rel.cta; {}", signal("st.relaxed.gpu"));
    let narrow_acquire = poll("ld.relaxed.gpu", 8, 1) + "fence.acq_rel.cta;";
    pass_message(false, Warps, &narrow_release, &narrow_acquire);
    pass_message(true, Blocks, &narrow_release, &poll("ld.acquire.gpu", 8, 1));
    pass_message(true, Blocks, &signal("st.release.gpu"), &narrow_acquire);
}

#[test]
fn a_release_lasts_through_atomics_and_not_through_stores() {
    let sender = format!("{WRITE} {}", signal("st.release.gpu"));
    let receiver = poll("ld.acquire.gpu", 8, 2) + READ;
    let wait = poll("ld.relaxed.gpu", 8, 1);
    check(false, Blocks, &[&sender, &format!("{wait} red.add.u32 [%arg+8], 1;"), &receiver]);
    check(true, Blocks, &[&sender, &format!("{wait} st.relaxed.gpu.u32 [%arg+8], 2;"), &receiver]);
}

#[test]
fn an_atomic_acquires_and_a_reduction_does_not() {
    let send = signal("st.release.gpu") + "st.relaxed.gpu.u32 [%arg+16], 1;";
    let wait = poll("ld.relaxed.gpu", 16, 1);
    for (races, receive) in [
        (false, "atom.acquire.gpu.add.u32 %r1, [%arg+8], 1;"),
        (true, "atom.relaxed.gpu.add.u32 %r1, [%arg+8], 1;"),
        (false, "atom.relaxed.gpu.add.u32 %r1, [%arg+8], 1; fence.acq_rel.gpu;"),
        (true, "red.relaxed.gpu.add.u32 [%arg+8], 1; fence.acq_rel.gpu;"),
    ] {
        pass_message(races, Blocks, &send, &format!("{wait} {receive}"));
    }
}

#[test]
fn order_is_cumulative() {
    let sender = format!("{WRITE} {}", signal("st.release.gpu"));
    let receiver = poll("ld.acquire.gpu", 16, 1) + READ;
    for (races, load) in [(false, "ld.acquire.gpu"), (true, "ld.relaxed.gpu")] {
        let relay = poll(load, 8, 1) + "st.release.gpu.u32 [%arg+16], 1;";
        check(races, Blocks, &[&sender, &relay, &receiver]);
    }
    // One lane may release for another, but only with a fence of its own.
    let (sync, flag) = ("bar.warp.sync 3;", "st.relaxed.gpu.u32 [%arg+16], 1;");
    check(
        false,
        Lanes,
        &[&format!("{WRITE} {sync}"), &format!("{sync} {FENCE} {flag}"), &receiver],
    );
    check(true, Lanes, &[&format!("{WRITE} {FENCE} {sync}"), &format!("{sync} {flag}"), &receiver]);
}

#[test]
fn sequential_fences_order_each_other() {
    // The flag is set before the second fence and after the first, and no fence releases it.
    let wait = poll("ld.relaxed.gpu", 8, 1);
    for (races, fence) in [(false, "fence.sc.gpu;"), (true, FENCE)] {
        let sender = format!("{WRITE} {fence} bar.warp.sync 3;");
        let signaller = format!("bar.warp.sync 3; {}", signal("st.relaxed.gpu"));
        check(races, Lanes, &[&sender, &signaller, &format!("{wait} {fence} {READ}")]);
    }
}

#[test]
fn barriers_create_order_and_other_warp_operations_do_not() {
    pass_message(false, Lanes, "bar.warp.sync 3;", "bar.warp.sync 3;");
    pass_message(true, Lanes, "bar.warp.sync 1;", "bar.warp.sync 2;");
    pass_message(false, Warps, "bar.sync 0;", "bar.sync 0;");
    for meeting in [
        "shfl.sync.idx.b32 %r0, %lane, 0, 31, 3;",
        "vote.sync.ballot.b32 %r0, %p7, 3;",
        "match.any.sync.b32 %r0, %lane, 3;",
    ] {
        pass_message(true, Lanes, meeting, meeting);
    }
}

#[test]
fn a_launch_comes_after_the_one_before() {
    alone(&[RACES], &[], || {
        let writer = kernel("", &format!("setp.eq.u32 %p0, %lane, 5; @%p0 {WRITE}"));
        let (reader, buffer) = (kernel("", READ), get(|out| cuMemAlloc_v2(out, 8)));
        ok(launch(writer, 1, 32, buffer));
        ok(launch(reader, 40, 32, buffer));
    });
}

/// Runs `first`, has the host change word 0 and then set the flag in word 1, and runs `then`.
#[track_caller]
fn with_host(race: Option<&str>, first: &str, then: &str) {
    let body = format!("{first} st.relaxed.sys.u64 [%arg+16], 1; {then}");
    alone(&[RACES, ("SIM_TEST_BODY", &body)], race.as_slice(), || {
        let kernel = kernel("", &format!("setp.ne.u32 %p7, %lane, 0; @%p7 ret; {body}"));
        let (pinned, stream) = (Pinned::new(), stream());
        pinned.words.iter().for_each(|word| word.store(0, Release));
        ok(cooperate(kernel, 1, stream, pinned.device));
        eventually(|| pinned.read(2) == 1);
        pinned.words[0].store(7, Release);
        pinned.words[1].store(1, Release);
        let code = if race.is_some() { Code::LAUNCH_FAILED } else { Code::SUCCESS };
        assert_eq!(cuStreamSynchronize(stream), code);
    });
}

#[test]
fn what_the_host_writes_needs_an_acquire_at_system_scope() {
    let (race, wait) = (Some("the host has changed it"), poll("ld.relaxed.sys", 8, 1));
    with_host(None, "", &(poll("ld.acquire.sys", 8, 1) + READ));
    with_host(None, "", &format!("{wait} fence.acq_rel.sys; {READ}"));
    with_host(None, "", &format!("{wait} ld.relaxed.sys.u64 %d0, [%arg];"));
    with_host(None, "", &format!("{wait} ld.u64 %d0, [%arg+24];"));
    with_host(race, "", &format!("{wait} {READ}"));
    with_host(race, "", &format!("{wait} {WRITE}"));
    with_host(race, "", &format!("{wait} {FENCE} {READ}"));
    with_host(race, "ld.acquire.sys.u32 %r0, [%arg+8];", &format!("{wait} {READ}"));
    with_host(Some("the host has"), "", &poll("ld.acquire.gpu", 8, 1));
}

#[test]
fn what_the_host_overwrites_needs_a_release_at_system_scope() {
    let then = poll("ld.acquire.sys", 8, 1) + READ;
    with_host(None, &format!("{READ} fence.acq_rel.sys;"), &then);
    with_host(Some("the host has overwritten it"), &format!("{READ} {FENCE}"), &then);
}

#[test]
fn the_host_passes_order_on_from_one_block_to_another() {
    for (code, store) in [(Code::SUCCESS, "release"), (Code::LAUNCH_FAILED, "relaxed")] {
        alone(&[RACES, ("SIM_TEST_BODY", store)], &[], || {
            let body = format!(
                "setp.ne.u32 %p7, %lane, 0; @%p7 ret; setp.eq.u32 %p7, %ctaid.x, 1; @%p7 bra second;
                 st.global.u64 [data], 7; st.{store}.sys.u64 [%arg+16], 1; ret;
                 second: {} ld.global.u64 %d0, [data];",
                poll("ld.acquire.sys", 8, 1)
            );
            let (kernel, pinned) = (kernel(".global .u64 data;", &body), Pinned::new());
            ok(cooperate(kernel, 2, stream(), pinned.device));
            eventually(|| pinned.read(2) == 1);
            pinned.words[1].store(1, Release);
            assert_eq!(cuCtxSynchronize(), code);
        });
    }
}

#[test]
fn an_ordering_is_weakened_by_its_number_or_with_all_of_its_name() {
    let sender = format!(
        "{WRITE} {FENCE} // order: publish\n{FENCE} // order: publish\n{}\n{FENCE}",
        signal("st.relaxed.gpu")
    );
    let receiver = poll("ld.acquire.gpu", 8, 1) + READ;
    for (ordering, code) in
        [("publish", Code::LAUNCH_FAILED), ("2", Code::SUCCESS), ("3", Code::LAUNCH_FAILED)]
    {
        alone(&[RACES, ("WARPRING_SIM_WEAKEN", ordering)], &[], || {
            assert_eq!(litmus(Blocks, &[&sender, &receiver]), code);
        });
    }
    let list = ["ordering\tpublish\t2\tPTX line 5", "ordering\t2\t1\tPTX line 8"];
    for (other, printed) in [("list", &list[..]), ("elsewhere", &[]), ("4", &[])] {
        let stderr = alone(&[RACES, ("WARPRING_SIM_WEAKEN", other)], printed, || {
            assert!(load(&module("", &sender)).is_ok());
            assert_eq!(litmus(Blocks, &[&sender, &receiver]), Code::SUCCESS);
        });
        assert!(other == "list" || stderr.is_empty(), "{stderr}");
    }
}
