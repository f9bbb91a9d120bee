//! Safe wrappers around the entry points, and a way to give a test a device of its own.

use std::ffi::{CString, c_void};
use std::process::{Command, Output};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{env, ptr, thread};

use warpring_sim::driver::*;
use warpring_sim::{Code, POISON};

pub const POISON_WORD: u64 = u64::from_ne_bytes([POISON; 8]);
pub const HEADER: &str = ".version 7.1\n.target sm_75\n.address_size 64\n";

/// Runs `test` in a process of its own, since faults are sticky and settings are read once. That
/// process exits with 42 after the test. Only the parent gets an output.
///
/// The child runs the calling test again, so each call within one test needs a different `env`.
pub fn in_child(env: &[(&str, &str)], test: impl FnOnce()) -> Option<Output> {
    const CHILD: &str = "SIM_TEST_CHILD";
    let identity = format!("{env:?}");
    if let Ok(wanted) = env::var(CHILD) {
        if wanted == identity {
            test();
            std::process::exit(42);
        }
        return None;
    }
    let output = Command::new(env::current_exe().unwrap())
        .args([thread::current().name().unwrap(), "--exact", "--nocapture"])
        .env_remove("WARPRING_SIM_FAULTS")
        .env(CHILD, identity)
        .envs(env.iter().copied())
        .output();
    Some(output.unwrap())
}

/// Checks that `test` passes [`in_child`], and that its stderr holds each of `expected`. Returns
/// that stderr.
pub fn alone(env: &[(&str, &str)], expected: &[&str], test: impl FnOnce()) -> String {
    let Some(output) = in_child(env, test) else {
        return String::new();
    };
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(42), "{stderr}");
    assert!(!String::from_utf8_lossy(&output.stdout).contains("warpring-sim"));
    for text in expected {
        assert!(stderr.contains(text), "`{text}` is not in: {stderr}");
    }
    stderr
}

#[track_caller]
pub fn ok(code: Code) {
    assert_eq!(code, Code::SUCCESS);
}

/// Makes a call that gives one result.
pub fn attempt<T: Default>(call: impl FnOnce(Option<&mut T>) -> Code) -> Result<T, Code> {
    let mut value = T::default();
    match call(Some(&mut value)) {
        Code::SUCCESS => Ok(value),
        code => Err(code),
    }
}

#[track_caller]
pub fn get<T: Default>(call: impl FnOnce(Option<&mut T>) -> Code) -> T {
    attempt(call).unwrap()
}

/// Makes the primary context current on this thread.
pub fn enter() {
    ok(cuInit(0));
    ok(cuCtxSetCurrent(get(|out| cuDevicePrimaryCtxRetain(out, 0))));
}

pub fn inject(list: &str) -> bool {
    let list = CString::new(list).unwrap();
    // SAFETY: the list is a C string.
    unsafe { warpring_sim_inject(list.as_ptr()) == 0 }
}

pub fn count(name: &str) -> u64 {
    let name = CString::new(name).unwrap();
    // SAFETY: the name is a C string.
    unsafe { warpring_sim_count(name.as_ptr()) }
}

#[track_caller]
pub fn eventually(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(20), "timed out");
        thread::sleep(Duration::from_micros(200));
    }
}

/// Loads a module, or returns the code and the error log.
pub fn load(source: &str) -> Result<Handle, (Code, String)> {
    enter();
    let source = CString::new(source).unwrap();
    let mut log = vec![0_u8; 512];
    let mut values = [log.as_mut_ptr().cast(), ptr::without_provenance_mut(log.len())];
    let (image, options) = (source.as_ptr().cast(), [5, 6]);
    // SAFETY: the image is a C string, and the two options give the log and its true size.
    let loaded = attempt(|out| unsafe {
        cuModuleLoadDataEx(out, image, 2, options.as_ptr(), values.as_mut_ptr())
    });
    log.truncate(values[1].addr());
    loaded.map_err(|code| (code, String::from_utf8(log).unwrap()))
}

/// A module whose kernel runs `body`, which starts on line 5 if `prelude` is one line.
///
/// The body has `%arg`, `%lane`, and registers `%p`, `%h`, `%r` and `%d` of 1, 16, 32 and 64 bits.
pub fn module(prelude: &str, body: &str) -> String {
    format!(
        "{HEADER}{prelude} .visible .entry main(.param .u64 .ptr .align 1 arg) {{ \
         .reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<8>, %lane; .reg .b64 %d<8>, %arg; \
         ld.param.u64 %arg, [arg]; mov.u32 %lane, %laneid;\n{body}\nret; }}"
    )
}

pub fn find_kernel(module: Handle) -> Handle {
    // SAFETY: the name is a C string.
    get(|out| unsafe { cuModuleGetFunction(out, module, c"main".as_ptr()) })
}

pub fn kernel(prelude: &str, body: &str) -> Handle {
    find_kernel(load(&module(prelude, body)).unwrap())
}

/// A kernel with no lease. It sets word 1, and leaves when word 0 is 1.
pub fn resident_kernel() -> Handle {
    kernel(
        "",
        "st.release.sys.u64 [%arg+8], 1;
         poll: nanosleep.u32 1000; ld.acquire.sys.u64 %d0, [%arg];
         setp.ne.u64 %p0, %d0, 1; @%p0 bra poll;",
    )
}

pub fn stream() -> Handle {
    get(|out| cuStreamCreate(out, 1))
}

pub fn cooperate(kernel: Handle, blocks: u32, stream: Handle, argument: u64) -> Code {
    let arguments = [(&raw const argument).cast()];
    // SAFETY: every kernel here takes one 64-bit parameter.
    unsafe {
        cuLaunchCooperativeKernel(kernel, blocks, 1, 1, 32, 1, 1, 0, stream, arguments.as_ptr())
    }
}

/// Runs a grid on the null stream to its end.
pub fn launch(kernel: Handle, blocks: u32, threads: u32, argument: u64) -> Code {
    let arguments = [(&raw const argument).cast()];
    let (list, extra) = (arguments.as_ptr(), ptr::null());
    // SAFETY: every kernel here takes one 64-bit parameter.
    match unsafe { cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, 0, list, extra) } {
        Code::SUCCESS => cuCtxSynchronize(),
        code => code,
    }
}

pub fn download(address: u64, words: usize) -> Vec<u64> {
    let mut values = vec![0; words];
    // SAFETY: the vector has that many bytes.
    ok(unsafe { cuMemcpyDtoH_v2(values.as_mut_ptr().cast(), address, words * 8) });
    values
}

/// Runs one block with a zeroed word at `%arg`, and returns each thread's final `%d0`.
/// A thread that exits early leaves poison.
pub fn run(threads: u32, prelude: &str, body: &str) -> Vec<u64> {
    let save = "mov.u32 %r7, %tid.x; mad.wide.u32 %d7, %r7, 8, %arg; st.global.u64 [%d7+8], %d0;";
    let kernel = kernel(prelude, &format!("{body}\n{save}"));
    let buffer = get(|out| cuMemAlloc_v2(out, 8 + threads as usize * 8));
    ok(cuMemsetD8_v2(buffer, 0, 8));
    ok(launch(kernel, 1, threads, buffer));
    download(buffer + 8, threads as usize)
}

/// Checks that one thread of `body` fails with `code` and prints each of `expected`.
pub fn fails(prelude: &str, body: &str, code: Code, expected: &[&str]) {
    fails_with(1, prelude, body, code, expected);
}

pub fn fails_with(threads: u32, prelude: &str, body: &str, code: Code, expected: &[&str]) {
    alone(&[("SIM_TEST_BODY", body)], expected, || {
        let kernel = kernel(prelude, body);
        let buffer = get(|out| cuMemAlloc_v2(out, 64));
        assert_eq!(launch(kernel, 1, threads, buffer), code);
    });
}

/// Eight words of mapped host memory.
#[derive(Clone, Copy)]
pub struct Pinned {
    pub words: &'static [AtomicU64; 8],
    pub device: u64,
}

impl Pinned {
    pub fn new() -> Self {
        let host = get(|out| cuMemHostAlloc(out, 64, 2));
        Self {
            // SAFETY: the 64 bytes are aligned and initialized, and no test reads them once freed.
            words: unsafe { &*host.cast() },
            device: get(|out| cuMemHostGetDevicePointer_v2(out, host, 0)),
        }
    }

    pub fn host(self) -> *mut c_void {
        ptr::from_ref(self.words).cast_mut().cast()
    }

    pub fn read(self, word: usize) -> u64 {
        self.words[word].load(Ordering::Acquire)
    }

    /// Launches [`resident_kernel`] and waits until it runs.
    pub fn occupy(self, kernel: Handle, blocks: u32, stream: Handle) {
        self.words[0].store(0, Ordering::Release);
        self.words[1].store(0, Ordering::Release);
        ok(cooperate(kernel, blocks, stream, self.device));
        eventually(|| self.read(1) == 1);
    }

    /// Tells [`resident_kernel`] to leave.
    pub fn dismiss(self) {
        self.words[0].store(1, Ordering::Release);
    }
}
