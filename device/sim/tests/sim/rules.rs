//! The rules of memory, residency and waiting that a persistent kernel must keep.

use std::thread;
use std::time::Duration;

use warpring_sim::Code;
use warpring_sim::driver::*;

use crate::harness::*;

#[test]
fn fresh_memory_is_poisoned() {
    let shared = ".shared .u64 cell;";
    assert_eq!(run(1, shared, "ld.shared.u64 %d0, [cell];"), [POISON_WORD]);
    assert_eq!(download(get(|out| cuMemAlloc_v2(out, 8)), 1), [POISON_WORD]);
    assert_eq!(Pinned::new().read(7), POISON_WORD);
    let dirty = ".func (.param .b64 old) dirty() { .local .u64 cell; .reg .b64 t;
                 ld.local.u64 t, [cell]; st.local.u64 [cell], 0; st.param.b64 [old], t; ret; }";
    let twice = ".param .b64 r; call (r), dirty; call (r), dirty; ld.param.b64 %d0, [r];";
    assert_eq!(run(1, dirty, twice), [POISON_WORD]);
}

#[test]
fn bad_addresses_fail_with_their_line() {
    let (illegal, misaligned) = (Code::ILLEGAL_ADDRESS, Code::MISALIGNED_ADDRESS);
    for (body, code, why) in [
        ("ld.u8 %h0, [%arg+64];", illegal, "past the end"),
        ("st.u8 [%arg+-1], 0;", illegal, "before the start"),
        ("ld.u8 %h0, [0x7f0000001000];", illegal, "not a device address"),
        ("ld.u64 %d0, [0];", illegal, "null"),
        ("ld.local.u64 %d0, [%arg];", illegal, "outside the lane's stack"),
        ("ld.shared.u32 %r0, [0];", illegal, "outside the block's shared"),
        ("ld.u64 %d0, [%arg+4];", misaligned, "8 bytes"),
        ("st.v2.u64 [%arg+8], {1, 2};", misaligned, "16 bytes"),
    ] {
        fails("", body, code, &[&format!("PTX line 5: `{body}`"), why]);
    }
}

#[test]
fn freed_memory_stays_invalid() {
    alone(&[], &["has been freed"], || {
        let kernel = kernel("", "st.u8 [%arg], 0;");
        let stale = get(|out| cuMemAlloc_v2(out, 8));
        ok(launch(kernel, 1, 1, stale));
        ok(cuMemFree_v2(stale));
        assert_eq!(cuMemFree_v2(stale), Code::INVALID_VALUE);
        assert!((0..100).all(|_| get(|out| cuMemAlloc_v2(out, 8)) != stale));
        assert_eq!(launch(kernel, 1, 1, stale), Code::ILLEGAL_ADDRESS);
    });
}

#[test]
fn read_modify_write_fails_on_host_memory_and_on_the_stack() {
    alone(&[], &["PTX line 5", "mapped host memory"], || {
        let kernel = kernel("", "red.release.sys.add.u64 [%arg], 1;");
        assert_eq!(launch(kernel, 1, 1, Pinned::new().device), Code::INVALID_ADDRESS_SPACE);
    });
    let body = ".local .u32 cell; atom.add.u32 %r0, [cell], 1;";
    fails("", body, Code::INVALID_ADDRESS_SPACE, &["stack variable"]);
}

#[test]
fn write_combined_memory_is_refused() {
    enter();
    assert_eq!(attempt(|out| cuMemHostAlloc(out, 8, 6)), Err(Code::NOT_SUPPORTED));
}

#[test]
fn bad_calls_fail() {
    let prelude = ".func forever() { call forever; ret; }";
    fails(prelude, "call forever;", Code::HARDWARE_STACK_ERROR, &["stack overflow"]);
    fails(prelude, "call %arg;", Code::INVALID_PC, &["device function"]);
    fails(prelude, "call main;", Code::INVALID_PC, &["device function"]);
    let extra = ".param .b32 p; call forever, (p);";
    fails(prelude, extra, Code::ILLEGAL_INSTRUCTION, &["signature of `forever`"]);
}

#[test]
fn a_trap_is_sticky_and_prints_one_line() {
    let stderr = alone(&[], &["PTX line 5: `trap;`"], || {
        let (trap, resident) = (kernel("", "trap;"), resident_kernel());
        let (pinned, other) = (Pinned::new(), stream());
        pinned.occupy(resident, 1, other);
        ok(cooperate(trap, 4, stream(), 0));
        assert_eq!(cuStreamSynchronize(other), Code::LAUNCH_FAILED);
        assert!(inject("clear"));
        assert_eq!(cuStreamQuery(other), Code::LAUNCH_FAILED);
        assert_eq!(attempt(|out| cuMemAlloc_v2(out, 8)), Err(Code::LAUNCH_FAILED));
        ok(cuDevicePrimaryCtxRelease_v2(0));
        let retained = attempt(|out| cuDevicePrimaryCtxRetain(out, 0));
        assert_eq!(retained, Err(Code::LAUNCH_FAILED));
    });
    assert_eq!(stderr.lines().count(), 1);
}

#[test]
fn calls_need_initialization_and_a_live_current_context() {
    alone(&[], &[], || {
        assert_eq!(attempt(|out| cuDeviceGetCount(out)), Err(Code::NOT_INITIALIZED));
        enter();
        let elsewhere = thread::spawn(|| cuCtxSynchronize()).join().unwrap();
        assert_eq!(elsewhere, Code::INVALID_CONTEXT);
        let stream = stream();
        ok(cuStreamDestroy_v2(stream));
        assert_eq!(cuStreamQuery(stream), Code::INVALID_HANDLE);
        ok(cuDevicePrimaryCtxRelease_v2(0));
        assert_eq!(cuCtxSynchronize(), Code::CONTEXT_IS_DESTROYED);
    });
}

#[test]
fn the_device_is_small_and_says_what_it_is() {
    enter();
    let mut name = [0_u8; 64];
    // SAFETY: the buffer has 64 bytes.
    ok(unsafe { cuDeviceGetName(name.as_mut_ptr().cast(), 64, 0) });
    assert!(String::from_utf8_lossy(&name).contains("simulator"));
    let values =
        [75, 76, 16, 95, 19, 41, 17, 10].map(|it| get(|out| cuDeviceGetAttribute(out, it, 0)));
    assert_eq!(values, [7, 5, 4, 1, 1, 1, 0, 32]);
    assert_eq!(attempt(|out| cuMemAlloc_v2(out, 2 << 30)), Err(Code::OUT_OF_MEMORY));
}

#[test]
fn a_cooperative_grid_must_fit_and_then_all_of_it_runs() {
    alone(&[], &["17 blocks"], || {
        let body = "red.add.u32 [%arg], 1;
                    wait: ld.acquire.gpu.u32 %r0, [%arg]; setp.lt.u32 %p0, %r0, 512; @%p0 bra wait;";
        let kernel = kernel("", body);
        let occupancy = get(|out| cuOccupancyMaxActiveBlocksPerMultiprocessor(out, kernel, 32, 0));
        assert_eq!(occupancy, 4);
        let (counter, stream) = (get(|out| cuMemAlloc_v2(out, 8)), stream());
        ok(cuMemsetD8Async(counter, 0, 8, stream));
        assert_eq!(cooperate(kernel, 17, stream, counter), Code::COOPERATIVE_LAUNCH_TOO_LARGE);
        ok(cooperate(kernel, 16, stream, counter));
        assert_eq!(download(counter, 1), [512]);
        assert_eq!([count("launches"), count("blocks"), count("running")], [1, 16, 0]);
    });
}

#[test]
fn grids_run_together_only_if_they_fit() {
    alone(&[], &[], || {
        let kernel = resident_kernel();
        let [first, second, third] = [(); 3].map(|()| Pinned::new());
        first.occupy(kernel, 10, stream());
        second.occupy(kernel, 6, stream());
        let last = stream();
        ok(cooperate(kernel, 7, last, third.device));
        second.dismiss();
        eventually(|| count("running") == 1);
        thread::sleep(Duration::from_millis(30));
        assert_eq!((third.read(1), cuStreamQuery(last)), (POISON_WORD, Code::NOT_READY));
        first.dismiss();
        eventually(|| third.read(1) == 1);
        third.dismiss();
        eventually(|| cuStreamQuery(last) == Code::SUCCESS);
    });
}

#[test]
fn some_calls_wait_for_a_resident_grid() {
    alone(&[], &[], || {
        let (resident, empty, pinned) = (resident_kernel(), kernel("", ""), Pinned::new());
        let (unused, spare) = (load(&module("", "")).unwrap(), Pinned::new());
        let (buffer, busy, idle) = (get(|out| cuMemAlloc_v2(out, 8)), stream(), stream());
        let pageable = [0_u8; 8];
        // SAFETY: the array has 8 bytes.
        let copy =
            || ok(unsafe { cuMemcpyHtoDAsync_v2(buffer, pageable.as_ptr().cast(), 8, idle) });
        let calls: [&(dyn Fn() + Sync); 12] = [
            &|| assert!(attempt(|out| cuMemAlloc_v2(out, 8)).is_ok()),
            &|| assert!(attempt(|out| cuMemHostAlloc(out, 8, 0)).is_ok()),
            &|| assert!(load(HEADER).is_ok()),
            &|| assert_ne!(find_kernel(unused), 0),
            &|| ok(cuModuleUnload(unused)),
            &copy,
            &|| ok(cuMemsetD8_v2(buffer, 0, 8)),
            &|| ok(launch(empty, 1, 1, 0)),
            &|| ok(cuStreamSynchronize(busy)),
            &|| ok(cuCtxSynchronize()),
            &|| ok(cuMemFree_v2(buffer)),
            &|| ok(cuMemFreeHost(spare.host())),
        ];
        for (index, call) in calls.into_iter().enumerate() {
            pinned.occupy(resident, 1, busy);
            thread::scope(|scope| {
                let caller = scope.spawn(|| {
                    enter();
                    call();
                });
                thread::sleep(Duration::from_millis(15));
                let waited = !caller.is_finished();
                pinned.dismiss();
                assert!(waited, "call {index} did not wait");
            });
            ok(cuCtxSynchronize());
        }
    });
}

#[test]
fn a_call_does_not_wait_for_grids_launched_after_it() {
    alone(&[], &[], || {
        let (kernel, first, second) = (resident_kernel(), Pinned::new(), Pinned::new());
        first.occupy(kernel, 1, stream());
        // The caller cannot say when it has begun to wait, so it is given ample time.
        let caller = thread::spawn(|| {
            enter();
            cuCtxSynchronize()
        });
        thread::sleep(Duration::from_millis(300));
        second.occupy(kernel, 1, stream());
        first.dismiss();
        ok(caller.join().unwrap());
        assert_eq!(count("running"), 1);
    });
}

#[test]
fn pinned_copies_on_another_stream_pass_a_resident_grid() {
    alone(&[], &[], || {
        let (kernel, pinned, data) = (resident_kernel(), Pinned::new(), Pinned::new());
        let (buffer, side) = (get(|out| cuMemAlloc_v2(out, 16)), stream());
        pinned.occupy(kernel, 16, stream());
        ok(cuMemsetD8Async(buffer + 1, 7, 9, side));
        // SAFETY: the pinned memory has 64 bytes.
        ok(unsafe { cuMemcpyDtoHAsync_v2(data.host(), buffer, 16, side) });
        ok(cuStreamSynchronize(side));
        assert_eq!([data.read(0), data.read(1)], [0x0707_0707_0707_07a5, 0xa5a5_a5a5_a5a5_0707]);
        assert_eq!([count("running"), count("allocations")], [1, 3]);
    });
}
