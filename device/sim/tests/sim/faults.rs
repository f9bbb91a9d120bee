//! Each injected fault, and settings that cannot be read.

use std::ffi::{CStr, c_char};
use std::time::{Duration, Instant};

use warpring_sim::Code;
use warpring_sim::driver::*;

use crate::harness::*;

fn timer() -> u64 {
    run(1, "", "mov.u64 %d0, %globaltimer;")[0]
}

#[test]
fn no_device() {
    alone(&[("WARPRING_SIM_FAULTS", "no-device")], &[], || {
        assert_eq!(cuInit(0), Code::NO_DEVICE);
        assert!(inject("clear"));
        ok(cuInit(0));
        assert!(inject("no-device"));
        assert_eq!(get(|out| cuDeviceGetCount(out)), 0);
        assert_eq!(attempt(|out| cuDeviceGet(out, 0)), Err(Code::INVALID_DEVICE));
    });
}

#[test]
fn old_driver() {
    alone(&[], &[], || {
        assert!(inject("old-driver"));
        assert_eq!(get(|out| cuDriverGetVersion(out)), 9000);
        let (code, log) = load(&HEADER.replace("7.1", "6.3")).unwrap_err();
        assert_eq!(code, Code::UNSUPPORTED_PTX_VERSION);
        assert!(log.contains("6.3"), "{log}");
    });
}

#[test]
fn out_of_memory() {
    alone(&[], &[], || {
        enter();
        let device = || attempt(|out| cuMemAlloc_v2(out, 8)).err();
        let pinned = || attempt(|out| cuMemHostAlloc(out, 8, 0)).err();
        let full = Some(Code::OUT_OF_MEMORY);
        assert!(inject("out-of-memory=2"));
        assert_eq!([device(), pinned(), device(), pinned()], [None, None, full, full]);
        assert!(inject("clear"));
        assert_eq!(device(), None);
        assert!(inject("out-of-memory"));
        assert_eq!((pinned(), count("allocations")), (full, 3));
    });
}

#[test]
fn launch_failure() {
    alone(&[], &[], || {
        let kernel = kernel("", "");
        assert!(inject("launch-failure"));
        assert_eq!(cooperate(kernel, 1, stream(), 0), Code::LAUNCH_FAILED);
        assert_eq!(count("launches"), 0);
        assert!(inject("clear"));
        ok(launch(kernel, 1, 1, 0));
    });
}

#[test]
fn launch_out_of_memory() {
    alone(&[("WARPRING_SIM_FAULTS", "launch-out-of-memory")], &[], || {
        let kernel = kernel("", "");
        assert_eq!(cooperate(kernel, 1, stream(), 0), Code::OUT_OF_MEMORY);
        assert_eq!(count("launches"), 0);
        assert!(inject("clear"));
        ok(launch(kernel, 1, 1, 0));
    });
}

#[test]
fn queue_delay() {
    alone(&[("WARPRING_SIM_FAULTS", "queue-delay=3600000")], &[], || {
        let (kernel, stream) = (kernel("", ""), stream());
        ok(cooperate(kernel, 1, stream, 0));
        std::thread::sleep(Duration::from_millis(20));
        assert_eq!((cuStreamQuery(stream), count("running")), (Code::NOT_READY, 0));
        assert!(inject("queue-delay=30"));
        ok(cuStreamSynchronize(stream));
    });
}

#[test]
fn contexts_counts_creations_and_not_references() {
    alone(&[], &[], || {
        enter();
        enter();
        assert_eq!(count("contexts"), 1);
        ok(cuDevicePrimaryCtxRelease_v2(0));
        ok(cuDevicePrimaryCtxRelease_v2(0));
        enter();
        assert_eq!(count("contexts"), 2);
    });
}

#[test]
fn a_strict_exit_aborts_on_a_late_call_alone() {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
    }
    extern "C" fn call_the_driver() {
        ok(cuStreamQuery(0));
    }
    // Exit handlers run in the reverse order of their registration.
    let before_the_driver_s = || {
        enter();
        atexit(call_the_driver);
    };
    let after_the_driver_s = || {
        atexit(call_the_driver);
        enter();
    };
    let strict = ("WARPRING_SIM_STRICT_EXIT", "1");
    alone(&[strict], &[], before_the_driver_s);
    alone(&[], &[], after_the_driver_s);
    if let Some(output) = in_child(&[strict, ("SIM_TEST_LATE", "1")], after_the_driver_s) {
        assert_eq!(output.status.code(), None, "a signal should have ended it");
        assert!(String::from_utf8_lossy(&output.stderr).contains("while the process exits"));
    }
}

#[test]
fn device_lost() {
    alone(&[], &["the device was lost"], || {
        let (kernel, pinned, stream) = (resident_kernel(), Pinned::new(), stream());
        pinned.occupy(kernel, 2, stream);
        assert!(inject("device-lost, clear"));
        assert_eq!((count("running"), cuStreamQuery(stream)), (0, Code::UNKNOWN));
        assert_eq!(cooperate(kernel, 1, stream, 0), Code::UNKNOWN);
        assert_eq!((cuMemFreeHost(pinned.host()), count("allocations")), (Code::UNKNOWN, 0));
    });
}

#[test]
fn watchdog() {
    alone(&[("WARPRING_SIM_FAULTS", "watchdog=200")], &["watchdog"], || {
        let (spin, stream) = (kernel("", "spin: bra spin;"), stream());
        assert_eq!(get(|out| cuDeviceGetAttribute(out, 17, 0)), 1);
        ok(launch(kernel("", ""), 1, 1, 0));
        let start = Instant::now();
        ok(cooperate(spin, 1, stream, 0));
        assert_eq!(cuStreamSynchronize(stream), Code::LAUNCH_TIMEOUT);
        assert!(start.elapsed() >= Duration::from_millis(200));
        assert!(inject("clear"));
        assert_eq!(cuCtxSynchronize(), Code::LAUNCH_TIMEOUT);
    });
}

#[test]
fn the_timer_follows_real_time_and_can_be_coarse_or_offset() {
    alone(&[], &[], || {
        let (start, before) = (Instant::now(), timer());
        std::thread::sleep(Duration::from_millis(5));
        let passed = Duration::from_nanos(timer() - before);
        assert!((Duration::from_millis(5)..start.elapsed()).contains(&passed));

        assert!(inject("timer-step=1000000"));
        assert_eq!([timer() % 1_000_000, timer() % 1_000_000], [0, 0]);
        assert!(inject(&format!("timer-offset={}", u64::MAX)));
        let wrapped = timer();
        assert!(wrapped % 1_000_000 == 999_999 && wrapped < 1 << 40);
    });
}

#[test]
fn unknown_code() {
    alone(&[("WARPRING_SIM_FAULTS", "unknown-code")], &[], || {
        enter();
        let name = |code| attempt::<*const c_char>(|out| cuGetErrorName(code, out));
        assert_eq!(cuStreamQuery(0), Code::FROM_THE_FUTURE);
        assert_eq!(name(Code::FROM_THE_FUTURE), Err(Code::INVALID_VALUE));
        // SAFETY: a name is a static C string.
        let known = unsafe { CStr::from_ptr(name(Code::NOT_READY).unwrap()) };
        assert_eq!(known, c"CUDA_ERROR_NOT_READY");
        assert!(inject("clear"));
        ok(cuStreamQuery(0));
    });
}

#[test]
fn a_bad_list_is_explained_and_changes_nothing() {
    let expected = ["unknown fault `gremlins`", "not `soon`", "unknown counter"];
    alone(&[], &expected, || {
        for list in ["no-device,gremlins", "watchdog=soon", "watchdog", "timer-step=0"] {
            assert!(!inject(list));
        }
        ok(cuInit(0));
        assert_eq!(count("sheep"), u64::MAX);
    });
}

#[test]
fn a_bad_variable_fails_initialization() {
    for name in ["FAULTS", "SEED", "PATIENCE_MS", "STRICT_EXIT", "RACES", "DELAY", "TRACES"] {
        let name = &format!("WARPRING_SIM_{name}");
        alone(&[(name, "-1")], &[name], || assert_eq!(cuInit(0), Code::INVALID_VALUE));
    }
}
