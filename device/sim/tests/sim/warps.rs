//! Warp operations, barriers and the schedule.

use warpring_sim::Code;

use crate::harness::*;

/// Checks each lane's `%r0` after `body`.
#[track_caller]
fn check(body: &str, expected: impl Fn(u64) -> u64) {
    let found = run(32, "", &format!("{body} cvt.u64.u32 %d0, %r0;"));
    assert_eq!(found, (0..32).map(expected).collect::<Vec<_>>(), "{body}");
}

#[test]
fn shuffles_respect_bounds_and_segments() {
    check("shfl.sync.idx.b32 %r0, %lane, 37, 31, -1;", |_| 5);
    check("shfl.sync.idx.b32 %r0, %lane, 1, 0x181f, -1;", |lane| lane / 8 * 8 + 1);
    check("shfl.sync.bfly.b32 %r0, %lane, 3, 31, -1;", |lane| lane ^ 3);
    check("shfl.sync.up.b32 %r0, %lane, 2, 0, -1;", |lane| lane.checked_sub(2).unwrap_or(lane));
    check(
        "shfl.sync.down.b32 %r0|%p0, %lane, 4, 0x101f, -1; @!%p0 add.u32 %r0, %r0, 100;",
        |lane| lane + if lane % 16 < 12 { 4 } else { 100 },
    );
}

#[test]
fn votes_and_matches_cover_their_mask() {
    let low = "setp.lt.u32 %p0, %lane, 4;";
    check(&format!("{low} vote.sync.ballot.b32 %r0, !%p0, -1;"), |_| 0xffff_fff0);
    for (mode, verdict) in [("all", 0), ("any", 1), ("uni", 0)] {
        let vote = format!("{low} vote.sync.{mode}.pred %p1, %p0, -1; selp.u32 %r0, 1, 0, %p1;");
        check(&vote, |_| verdict);
    }
    check(
        &format!("{low} selp.b32 %r1, 15, -16, %p0; match.all.sync.b32 %r0|%p1, %r1, %r1;"),
        |lane| if lane < 4 { 15 } else { 0xffff_fff0 },
    );
    check("match.all.sync.b32 %r0, %lane, -1;", |_| 0);
    check(
        "and.b32 %r1, %lane, 1; mov.b64 %d1, {7, %r1}; match.any.sync.b64 %r0, %d1, -1;",
        |lane| 0x5555_5555 << (lane % 2),
    );
}

#[test]
fn lanes_know_their_place_and_never_seem_converged() {
    check("mov.u32 %r0, %lanemask_lt;", |lane| (1 << lane) - 1);
    check("mov.u32 %r0, %lanemask_ge;", |lane| (1 << 32) - (1 << lane));
    check("activemask.b32 %r0;", |lane| 1 << lane);
}

#[test]
fn lanes_may_meet_from_different_instructions() {
    let body = "setp.lt.u32 %p0, %lane, 16;
                @%p0 shfl.sync.bfly.b32 %r0, 1, 16, 31, -1;
                @!%p0 shfl.sync.bfly.b32 %r0, 2, 16, 31, -1;";
    check(body, |lane| 2 - lane / 16);
}

#[test]
fn a_lane_that_exits_in_a_call_is_not_waited_for_and_gives_poison() {
    let body = "setp.eq.u32 %p0, %lane, 0; @%p0 nanosleep.u32 500000; @%p0 call panic;
                vote.sync.ballot.b32 %r0, !%p0, -1; shfl.sync.idx.b32 %r1, 7, 0, 31, -1;
                mov.b64 %d0, {%r0, %r1};";
    let found = run(32, ".func panic() .noreturn { exit; }", body);
    assert_eq!(found[0], POISON_WORD);
    assert_eq!(found[1..], [(POISON_WORD << 32) | 0xffff_fffe; 31]);
}

#[test]
fn a_barrier_orders_shared_memory_across_warps() {
    let body = "setp.ge.u32 %p0, %tid.x, 90; @%p0 exit;
                mov.u32 %r1, cells; mad.lo.u32 %r2, %tid.x, 4, %r1; nanosleep.u32 100000;
                st.shared.u32 [%r2], %tid.x; bar.sync 0;
                cvta.shared.u64 %d1, cells; sub.u32 %r3, 89, %tid.x; mad.wide.u32 %d1, %r3, 4, %d1;
                ld.u32 %d0, [%d1];";
    let found = run(128, ".shared .align 4 .b8 cells[360];", body);
    assert_eq!(found[..90], (0..90).rev().collect::<Vec<_>>());
}

#[test]
fn lanes_of_one_warp_can_take_turns_at_a_lock() {
    let body = "lock: atom.acquire.gpu.cas.b32 %r0, [%arg], 0, 1; setp.ne.u32 %p0, %r0, 0;
                @%p0 bra lock;
                ld.u32 %d0, [%arg+4]; add.u64 %d1, %d0, 1; st.u32 [%arg+4], %d1;
                st.release.gpu.u32 [%arg], 0;";
    let mut turns = run(64, "", body);
    turns.sort_unstable();
    assert_eq!(turns, (0..64).collect::<Vec<_>>());
}

#[test]
fn an_unguarded_increment_loses_updates() {
    let body = "mov.u32 %r0, 0;
                again: ld.u64 %d1, [%arg]; add.u64 %d1, %d1, 1; st.u64 [%arg], %d1;
                add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 100; @%p0 bra again;
                bar.warp.sync -1; ld.u64 %d0, [%arg];";
    assert!(run(32, "", body)[0] < 3200);
}

#[test]
fn the_seed_fixes_the_schedule() {
    let order = |seed| {
        alone(&[("WARPRING_SIM_SEED", seed)], &[], || {
            eprintln!("{:?}", run(64, "", "atom.add.u64 %d0, [%arg], 1;"));
        })
    };
    let (first, again, other) = (order("7"), order("7"), order("8"));
    assert_eq!(first, again);
    assert_ne!(first, other);
}

#[test]
fn impossible_meetings_fail() {
    let outside = "bar.warp.sync 2;";
    fails("", outside, Code::ILLEGAL_INSTRUCTION, &["not in its own mask"]);
    let masks = "setp.eq.u32 %p0, %lane, 0; selp.b32 %r0, 3, 7, %p0; bar.warp.sync %r0;";
    fails_with(2, "", masks, Code::TIMEOUT, &["can never complete"]);
    let barriers = "bar.sync %warpid;";
    fails_with(64, "", barriers, Code::TIMEOUT, &["a barrier can never complete"]);
}
