//! Graphs that are captured from a stream.

use warpring_sim::Code;
use warpring_sim::driver::*;

use crate::harness::*;

#[test]
fn a_graph_runs_its_launches_in_order_each_time_and_not_during_the_capture() {
    alone(&[], &[], || {
        let update = |step| {
            let first_lane = "setp.ne.u32 %p0, %lane, 0; @%p0 ret;";
            kernel("", &format!("{first_lane} ld.u64 %d0, [%arg]; {step} st.u64 [%arg], %d0;"))
        };
        let (add, triple) = (update("add.u64 %d0, %d0, 1;"), update("mul.lo.u64 %d0, %d0, 3;"));
        let (word, stream) = (get(|out| cuMemAlloc_v2(out, 8)), stream());
        ok(cuMemsetD8_v2(word, 0, 8));

        ok(cuStreamBeginCapture_v2(stream, 1));
        ok(cooperate(add, 1, stream, word));
        ok(cooperate(triple, 1, stream, word));
        let graph = get(|out| cuStreamEndCapture(stream, out));
        let executable = get(|out| cuGraphInstantiateWithFlags(out, graph, 0));
        ok(cuGraphDestroy(graph));
        assert_eq!((download(word, 1)[0], count("launches")), (0, 0));

        for expected in [3, 12] {
            ok(cuGraphLaunch(executable, stream));
            assert_eq!(download(word, 1), [expected]);
        }
        assert_eq!(count("launches"), 4);
        ok(cuGraphExecDestroy(executable));
        assert_eq!(cuGraphLaunch(executable, stream), Code::INVALID_VALUE);
    });
}

#[test]
fn a_capture_refuses_what_it_cannot_hold() {
    enter();
    let (word, stream) = (get(|out| cuMemAlloc_v2(out, 8)), stream());
    assert_eq!(attempt(|out| cuStreamEndCapture(stream, out)), Err(Code::ILLEGAL_STATE));
    assert_eq!(cuStreamBeginCapture_v2(0, 1), Code::STREAM_CAPTURE_UNSUPPORTED);
    ok(cuStreamBeginCapture_v2(stream, 1));
    assert_eq!(cuStreamBeginCapture_v2(stream, 1), Code::ILLEGAL_STATE);
    let refused =
        [cuStreamSynchronize(stream), cuStreamQuery(stream), cuMemsetD8Async(word, 0, 8, stream)];
    assert_eq!(refused, [Code::STREAM_CAPTURE_UNSUPPORTED; 3]);
    let graph = get(|out| cuStreamEndCapture(stream, out));
    assert_eq!(cuGraphLaunch(graph, stream), Code::INVALID_VALUE);
    ok(cuStreamSynchronize(stream));
}
