//! Events, and the copy that they time.

use std::thread;
use std::time::Duration;

use warpring_sim::Code;
use warpring_sim::driver::*;

use crate::harness::*;

fn event(flags: u32) -> Handle {
    get(|out| cuEventCreate(out, flags))
}

fn elapsed(start: Handle, end: Handle) -> Result<f32, Code> {
    attempt(|out| cuEventElapsedTime(out, start, end))
}

#[test]
fn an_event_happens_in_its_streams_turn() {
    alone(&[], &[], || {
        let (kernel, pinned, stream) = (resident_kernel(), Pinned::new(), stream());
        let (start, end) = (event(0), event(0));
        ok(cuEventRecord(start, stream));
        pinned.occupy(kernel, 1, stream);
        ok(cuEventRecord(end, stream));
        thread::sleep(Duration::from_millis(20));
        assert_eq!(elapsed(start, end), Err(Code::NOT_READY));
        pinned.dismiss();
        ok(cuEventSynchronize(end));
        let milliseconds = elapsed(start, end).unwrap();
        assert!(milliseconds >= 20.0, "{milliseconds}");
        assert_eq!(elapsed(end, start), Ok(-milliseconds));
    });
}

#[test]
fn only_a_recorded_live_event_with_timing_has_a_time() {
    enter();
    let (stream, timed, untimed, unrecorded) = (stream(), event(0), event(2), event(0));
    for event in [timed, untimed] {
        ok(cuEventRecord(event, stream));
    }
    for event in [timed, untimed, unrecorded] {
        ok(cuEventSynchronize(event));
    }
    assert_eq!(elapsed(timed, timed), Ok(0.0));
    assert_eq!(elapsed(timed, untimed), Err(Code::INVALID_HANDLE));
    assert_eq!(elapsed(unrecorded, timed), Err(Code::INVALID_HANDLE));
    ok(cuEventDestroy_v2(timed));
    assert_eq!(elapsed(timed, timed), Err(Code::INVALID_HANDLE));
    assert_eq!(cuEventRecord(timed, stream), Code::INVALID_HANDLE);
}

#[test]
fn a_copy_within_the_device_moves_its_range_and_no_more() {
    enter();
    let ([from, to], stream) = ([(); 2].map(|()| get(|out| cuMemAlloc_v2(out, 24))), stream());
    ok(cuMemsetD8Async(from, 1, 24, stream));
    ok(cuMemcpyDtoDAsync_v2(to + 8, from, 8, stream));
    assert_eq!(download(to, 3), [POISON_WORD, 0x0101_0101_0101_0101, POISON_WORD]);
    assert_eq!(cuMemcpyDtoDAsync_v2(to + 8, from, 24, stream), Code::INVALID_VALUE);
}
