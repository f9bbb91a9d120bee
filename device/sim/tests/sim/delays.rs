//! Stores that reach the host late and out of order.

use std::sync::atomic::Ordering::Release;

use warpring_sim::driver::*;

use crate::harness::*;

const DELAY: (&str, &str) = ("WARPRING_SIM_DELAY", "1");
const ROUNDS: u64 = 60;

/// In each round, lane 0 stores the round's number in word 0, and both lanes run `publish`, which
/// stores it in word 1. Returns in how many rounds the host found word 0 behind word 1.
fn stale_rounds(publish: &str) -> usize {
    let body = format!(
        "setp.gt.u32 %p7, %lane, 1; @%p7 ret; setp.eq.u32 %p7, %lane, 0; mov.u64 %d0, 0;
         round: add.u64 %d0, %d0, 1; @%p7 st.u64 [%arg], %d0; {publish}
         wait: ld.relaxed.sys.u64 %d1, [%arg+16]; setp.lt.u64 %p0, %d1, %d0; @%p0 bra wait;
         setp.ne.u64 %p0, %d0, {ROUNDS}; @%p0 bra round;"
    );
    let (kernel, pinned) = (kernel("", &body), Pinned::new());
    pinned.words.iter().for_each(|word| word.store(0, Release));
    ok(cooperate(kernel, 1, stream(), pinned.device));
    let is_stale = |&round: &u64| {
        eventually(|| pinned.read(1) == round);
        let is_stale = pinned.read(0) != round;
        // The store lands in the end, though the grid never fences.
        eventually(|| pinned.read(0) == round);
        if round != ROUNDS {
            pinned.words[2].store(round, Release);
        }
        is_stale
    };
    let stale = (1..=ROUNDS).filter(is_stale).count();
    pinned.words[2].store(ROUNDS, Release);
    ok(cuCtxSynchronize());
    stale
}

#[test]
fn only_a_release_at_system_scope_that_comes_after_a_store_flushes_it() {
    let (own, other) =
        ("@%p7 st.relaxed.sys.u64 [%arg+8], %d0;", "@!%p7 st.release.sys.u64 [%arg+8], %d0;");
    for (is_ordered, publish) in [
        (false, own.into()),
        (false, format!("fence.acq_rel.gpu; {own}")),
        (true, format!("fence.acq_rel.sys; {own}")),
        (true, own.replace("relaxed", "release")),
        (true, format!("bar.warp.sync 3; {other}")),
        (false, format!("vote.sync.all.pred %p1, %p7, 3; {other}")),
    ] {
        alone(&[DELAY, ("SIM_TEST_BODY", &publish)], &[], || match is_ordered {
            true => assert_eq!(stale_rounds(&publish), 0, "{publish}"),
            // The host must look while the store is on its way, which a busy machine can put off.
            false => eventually(|| stale_rounds(&publish) != 0),
        });
    }
    alone(&[], &[], || assert_eq!(stale_rounds(own), 0));
}

#[test]
fn stores_to_one_place_keep_their_order_and_land_when_the_grid_ends() {
    alone(&[DELAY, ("WARPRING_SIM_RACES", "1")], &[], || {
        let body = "mov.u64 %d0, 0;
            again: add.u64 %d0, %d0, 1; st.u64 [%arg], %d0; st.u8 [%arg+7], 1;
            st.u64 [%arg+8], %d0; setp.ne.u64 %p0, %d0, 500; @%p0 bra again;
            ld.u64 %d1, [%arg+8]; st.u64 [%arg+16], %d1;";
        let (kernel, pinned) = (kernel("", body), Pinned::new());
        ok(launch(kernel, 1, 1, pinned.device));
        assert_eq!([0, 1, 2].map(|word| pinned.read(word)), [1 << 56 | 500, 500, 500]);
    });
}
