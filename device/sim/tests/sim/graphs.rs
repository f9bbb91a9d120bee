//! Graphs that are captured from a stream.

use std::thread;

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
    alone(&[], &[], || {
        enter();
        let (word, stream) = (get(|out| cuMemAlloc_v2(out, 8)), stream());
        assert_eq!(attempt(|out| cuStreamEndCapture(stream, out)), Err(Code::ILLEGAL_STATE));
        assert_eq!(cuStreamBeginCapture_v2(0, 1), Code::STREAM_CAPTURE_UNSUPPORTED);
        ok(cuStreamBeginCapture_v2(stream, 2));
        assert_eq!(cuStreamBeginCapture_v2(stream, 2), Code::ILLEGAL_STATE);
        assert_eq!(get(|out| cuStreamIsCapturing(stream, out)), 1);
        let refused = [
            cuStreamSynchronize(stream),
            cuStreamQuery(stream),
            cuMemsetD8Async(word, 0, 8, stream),
        ];
        assert_eq!(refused, [Code::STREAM_CAPTURE_UNSUPPORTED; 3]);
        assert_eq!(get(|out| cuStreamIsCapturing(stream, out)), 2);
        let ended = attempt(|out| cuStreamEndCapture(stream, out));
        assert_eq!(ended, Err(Code::STREAM_CAPTURE_INVALIDATED));
        ok(cuStreamSynchronize(stream));

        ok(cuStreamBeginCapture_v2(stream, 1));
        let graph = get(|out| cuStreamEndCapture(stream, out));
        assert_eq!(cuGraphLaunch(graph, stream), Code::INVALID_VALUE);
    });
}

#[test]
fn the_modes_decide_which_of_another_threads_calls_spoil_a_capture() {
    const GLOBAL: i32 = 0;
    alone(&[], &[], || {
        enter();
        let (captured, other) = (stream(), stream());
        // Each call, and whether it spoils a capture in any mode.
        let calls: [(&(dyn Fn() -> Code + Sync), bool); 4] = [
            (&|| cuMemAlloc_v2(Some(&mut 0), 8), false),
            (&|| cuStreamQuery(other), false),
            (&|| cuStreamSynchronize(other), false),
            (&|| cuCtxSynchronize(), true),
        ];
        for (call, always_spoils) in calls {
            for (capture_mode, thread_mode) in (0..9).map(|both| (both / 3, both % 3)) {
                ok(cuStreamBeginCapture_v2(captured, capture_mode));
                let elsewhere = || {
                    enter();
                    let mut mode = thread_mode;
                    ok(cuThreadExchangeStreamCaptureMode(Some(&mut mode)));
                    assert_eq!(mode, GLOBAL);
                    call()
                };
                let called = thread::scope(|scope| scope.spawn(elsewhere).join().unwrap());
                let expected = match always_spoils
                    || (capture_mode, thread_mode) == (GLOBAL, GLOBAL)
                {
                    true => (Code::STREAM_CAPTURE_UNSUPPORTED, Code::STREAM_CAPTURE_INVALIDATED),
                    false => (Code::SUCCESS, Code::SUCCESS),
                };
                assert_eq!((called, cuStreamEndCapture(captured, Some(&mut 0))), expected);
            }
        }
    });
}
