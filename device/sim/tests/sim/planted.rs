//! Bugs that pass on a CPU and hang or corrupt a GPU program.

use warpring_sim::Code;
use warpring_sim::driver::*;

use crate::harness::*;

const IMPATIENT: &[(&str, &str)] = &[("WARPRING_SIM_PATIENCE_MS", "200")];

#[test]
fn a_host_pointer_passed_as_a_device_pointer() {
    alone(&[], &["PTX line 5", "a host pointer to pinned memory"], || {
        let (kernel, pinned) = (kernel("", "st.u64 [%arg], 3;"), Pinned::new());
        ok(launch(kernel, 1, 1, pinned.device));
        assert_eq!(pinned.read(0), 3);
        assert_eq!(launch(kernel, 1, 1, pinned.host() as u64), Code::ILLEGAL_ADDRESS);
    });
}

#[test]
fn a_lane_that_skips_a_warp_operation() {
    let body = "setp.eq.u32 %p0, %lane, 9; @%p0 bra skip;
                shfl.sync.idx.b32 %r0, %lane, 0, 31, -1;
                skip: bar.warp.sync -1;";
    let expected = ["PTX line 6: `shfl", "can never complete", "lane 9 is at PTX line 7"];
    fails_with(32, "", body, Code::TIMEOUT, &expected);
}

#[test]
fn a_lane_that_skips_a_warp_operation_and_keeps_polling() {
    alone(IMPATIENT, &["PTX line 6: `vote", "lane 9 is at PTX line 7"], || {
        let body = "setp.eq.u32 %p0, %lane, 9; @%p0 bra poll;
                    vote.sync.any.pred %p1, %p0, -1;
                    poll: nanosleep.u32 1000; bra poll;";
        let (kernel, stream) = (kernel("", body), stream());
        ok(cooperate(kernel, 1, stream, 0));
        eventually(|| cuStreamQuery(stream) == Code::TIMEOUT);
    });
}

#[test]
fn a_free_while_a_grid_with_no_lease_is_resident() {
    alone(IMPATIENT, &["deadlock: cuMemFree waited 200ms"], || {
        let (kernel, pinned) = (resident_kernel(), Pinned::new());
        let buffer = get(|out| cuMemAlloc_v2(out, 8));
        pinned.occupy(kernel, 2, stream());
        assert_eq!(cuMemFree_v2(buffer), Code::TIMEOUT);
        eventually(|| count("running") == 0);
    });
}
