//! What is counted in lockstep, on programs whose counts can be worked out by hand.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Release;
use std::{env, fs, thread};

use warpring_sim::Code;
use warpring_sim::driver::*;

use crate::harness::*;

const PASS: &str = "\n// warpring-mark pass\n";
/// The actor `A` and the message `Bc`.
const MESSAGE: &str = "\n// warpring-mark message 65 0 0 25410 0 0\n";

/// The folder of one test's counts and traces.
struct Counts(PathBuf);

impl Counts {
    fn new() -> Self {
        let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR"));
        let folder = folder.join(thread::current().name().unwrap().replace(':', "-"));
        if env::var_os("WARPRING_SIM_COSTS").is_none() {
            drop(fs::remove_dir_all(&folder));
            fs::create_dir_all(&folder).unwrap();
        }
        Self(folder)
    }

    /// Runs `test` in a process that counts.
    fn add(&self, test: impl FnOnce()) {
        let (file, folder) = (self.0.join("costs"), self.0.to_str().unwrap());
        let env = [("WARPRING_SIM_COSTS", file.to_str().unwrap()), ("WARPRING_SIM_TRACES", folder)];
        alone(&env, &[], test);
    }

    /// Counts one warp's run of `body`. `%arg` is host memory, and `%d7` is device memory.
    fn of(body: &str) -> Self {
        let counts = Self::new();
        counts.add(|| {
            let prelude = ".global .align 32 .b8 data[4096]; .shared .u64 box;
                .func stop() { exit; }";
            let kernel = kernel(prelude, &format!("mov.u64 %d7, data; {body}"));
            let pinned = Pinned::new();
            pinned.words.iter().for_each(|word| word.store(0, Release));
            ok(launch(kernel, 1, 32, pinned.device));
        });
        counts
    }

    /// The passes, total, median and most of a counter, for "KIND ACTOR MESSAGE CALLS".
    #[track_caller]
    fn row(&self, key: &str, counter: &str) -> [u64; 4] {
        let text = fs::read_to_string(self.0.join("costs")).unwrap();
        let label = format!("{}\t{counter}\t", key.replace(' ', "\t"));
        let row = text.lines().find_map(|line| line.strip_prefix(&label));
        let mut columns = row.unwrap_or_else(|| panic!("no {label} in {text}")).split('\t');
        [(); 4].map(|()| columns.next().unwrap().parse().unwrap())
    }
}

/// Checks the counts of passes that each run one of the bodies.
#[track_caller]
fn check(counters: &[&str], cases: &[(&str, &[u64])]) {
    // The number of the case is the name of its message type.
    let pass = |(n, (body, _)): (u8, &(&str, _))| {
        format!("{PASS}// warpring-mark message 65 0 0 {n} 0 0\n{body}")
    };
    let counts = Counts::of(&((b'a'..).zip(cases).map(pass).collect::<String>() + PASS));
    for (name, (body, expected)) in ('a'..).zip(cases) {
        let total = |counter: &&str| counts.row(&format!("message A {name} 32"), counter)[1];
        assert_eq!(counters.iter().map(total).collect::<Vec<_>>(), *expected, "{body}");
    }
}

#[test]
fn lanes_reconverge_and_an_instruction_counts_once_for_a_warp() {
    let odd = "and.b32 %r0, %lane, 1;\nsetp.eq.u32 %p0, %r0, 1;\n";
    let arms = "@%p0 bra b;\nadd.u32 %r1, %r1, 1;\nbra c;\nb: add.u32 %r1, %r1, 2;\nc: pmevent 0;";
    let repeat = "mov.u32 %r0, %lane;\nl: shr.u32 %r0, %r0, 4;\nsetp.ne.u32 %p0, %r0, 0;\n@%p0 bra l;\npmevent 0;";
    let panic = "@%p0 bra d;\nsetp.eq.u32 %p1, %lane, 99;\n@!%p1 bra d;\ncall stop;\nd: pmevent 0;";
    check(
        &["instructions", "lane-instructions"],
        &[
            (&format!("{odd}{arms}"), &[7, 4 * 32 + 3 * 16]),
            (repeat, &[8, 5 * 32 + 3 * 16]),
            (&format!("{odd}{panic}"), &[6, 4 * 32 + 2 * 16]),
            ("{ .reg .pred p; setp.eq.u32 p, %laneid, 0; @p st.v2.u64 [%d7], {1, 2}; }", &[2, 64]),
        ],
    );
}

#[test]
fn reads_of_host_memory_are_serial_if_one_waits_for_another() {
    let (first, second) = ("ld.relaxed.sys.u64 %d0, [%arg];\n", "ld.u64 %d1, [%arg+32];\n");
    check(
        &["serial-host-reads", "host-reads", "host-bytes-read"],
        &[
            (&format!("{first}add.u64 %d2, %d0, 1;\n{second}"), &[1, 2, 64]),
            (&format!("{first}add.u64 %d2, %d0, %arg;\nld.u64 %d1, [%d2+32];"), &[2, 2, 64]),
            (&format!("{first}setp.eq.u64 %p0, %d0, 0;\n@%p0 {second}"), &[2, 2, 64]),
            (&(first.replace("relaxed", "acquire") + second), &[2, 2, 64]),
            (&format!("{first}fence.acq_rel.gpu;\n{second}"), &[2, 2, 64]),
            ("ld.acquire.sys.v2.u64 {%d0, %d1}, [%arg];", &[1, 1, 32]),
            ("ld.volatile.v4.u32 {%r0, %r1, %r2, %r3}, [%arg];", &[1, 1, 32]),
            (
                "cvt.u64.u32 %d0, %lane;\nmad.lo.u64 %d0, %d0, 2, %arg;\nld.u16 %h0, [%d0];",
                &[1, 1, 64],
            ),
            // L1 serves a weak load, until an acquire empties it.
            (&second.repeat(2), &[1, 1, 32]),
            (&first.repeat(2), &[1, 2, 64]),
            (&format!("{second}ld.acquire.gpu.u64 %d0, [%d7];\n{second}"), &[1, 2, 64]),
        ],
    );
}

#[test]
fn a_release_implies_a_fence_and_an_acquire_does_not() {
    check(
        &["device-fences", "system-fences", "host-stores"],
        &[
            ("fence.acq_rel.gpu;\nmembar.sys;\nfence.acq_rel.cta;", &[1, 1, 0]),
            ("st.release.sys.v2.u64 [%arg], {1, 2};\nst.release.gpu.u64 [%d7], 1;", &[1, 1, 1]),
            (
                "atom.acq_rel.gpu.add.u32 %r0, [%d7], 1;\nred.release.gpu.add.u32 [%d7], 1;",
                &[2, 0, 0],
            ),
            (
                "atom.acquire.gpu.add.u32 %r0, [%d7], 1;\nld.acquire.sys.u32 %r0, [%arg];",
                &[0, 0, 0],
            ),
        ],
    );
}

#[test]
fn sectors_and_the_stack_are_counted() {
    let stride = |bytes: u32| format!("mad.wide.u32 %d0, %lane, {bytes}, %d7;\n");
    let private = "{ .local .u64 slot;\nst.u64 [slot], 1;\nld.local.u64 %d0, [slot]; }
        ld.shared.u64 %d0, [box];\nld.param.u64 %d0, [arg];";
    check(
        &["loads", "sectors-loaded", "sectors-stored", "atomic-sectors", "stack-accesses"],
        &[
            ("ld.u64 %d0, [%d7];\nst.u8 [%d7], 1;", &[1, 1, 1, 0, 0]),
            (&(stride(4) + "ld.global.u32 %r0, [%d0];\nred.add.u32 [%d0], 1;"), &[1, 4, 0, 4, 0]),
            (
                &(stride(64) + "st.v2.u64 [%d0], {1, 2};\nld.v2.u64 {%d1, %d2}, [%d0];"),
                &[1, 32, 32, 0, 0],
            ),
            (private, &[2, 0, 0, 0, 2]),
        ],
    );
}

#[test]
fn a_barrier_is_split_if_lanes_meet_at_different_instructions() {
    let branch = "setp.eq.u32 %p0, %lane, 0;\n@%p0 bra";
    let split =
        format!("{branch} a;\nbar.warp.sync -1;\nbra b;\na: bar.warp.sync -1;\nb: pmevent 0;");
    let whole = format!("{branch} c;\npmevent 0;\nc: bar.warp.sync -1;");
    check(&["split-barriers"], &[(&split, &[1]), (&whole, &[0])]);
}

#[test]
fn marks_sort_the_passes() {
    let (gateway, load) = ("\n// warpring-mark gateway\n", "ld.acquire.sys.u64 %d0, [%arg];\n");
    let fence = "fence.acq_rel.gpu;\n";
    let counts = Counts::of(&format!(
        "setp.lt.u32 %p0, %lane, 29;
         {PASS} bra past; {MESSAGE} past:
         {PASS} @%p0 bra few; {MESSAGE} few:
         {PASS}{MESSAGE}{load}{fence}// warpring-mark replied\n{load}{fence}
         {PASS}{MESSAGE}// warpring-mark message 65 0 0 -1 0 0
         {PASS} @%p0 bra arm; {gateway} bra both; arm: {gateway} both:
         {gateway} st.u64 [%d7], 1; {gateway} st.u64 [%arg], 1;
         {gateway} st.u64 [%d7], 1;\n// warpring-mark replied
         // warpring-mark status
 st.u64 [%d7], 1;
         // warpring-mark status
 st.u64 [%arg], 1; fence.acq_rel.sys; {PASS}"
    ));
    assert_eq!(counts.row("message A Bc 3", "handler-calls"), [1, 3, 3, 3]);
    assert_eq!(counts.row("message A Bc 32", "serial-host-reads")[1], 2);
    assert_eq!(counts.row("message A Bc 32", "serial-host-reads-to-reply")[1], 1);
    assert_eq!(counts.row("message A Bc 32", "device-fences")[1], 2);
    assert_eq!(counts.row("message A Bc 32", "fences-to-reply")[1], 1);
    assert_eq!(counts.row("mixed A Bc 32", "handler-calls")[1], 64);
    for (kind, passes) in [
        ("idle", 2),
        ("gateway-idle", 1),
        ("gateway", 1),
        ("line", 1),
        ("status", 1),
        ("gateway-other", 2),
        ("other", 1),
    ] {
        assert_eq!(counts.row(&format!("{kind}   0"), "instructions")[0], passes, "{kind}");
    }
    let trace = fs::read_to_string(counts.0.join("message-A-Bc-32.txt")).unwrap();
    assert_eq!(trace.matches("32  ld.acquire.sys.u64 %d0, [%arg];  # HOST").count(), 2, "{trace}");
}

#[test]
fn the_warps_that_read_one_line_of_host_memory_in_idle_passes_are_counted() {
    // Six warps make each pass twice, in each of two launches. `%d0` is the warp's place in the memory.
    let poll = |mark: &str, stride: u32, rest: &str| {
        let place = format!("mov.u32 %r0, %ctaid.x;\nmad.wide.u32 %d0, %r0, {stride}, %arg;");
        format!("\n// warpring-mark {mark}\n{place}\nld.relaxed.sys.u64 %d1, [%d0];\n{rest}")
            .repeat(2)
    };
    // A line holds the places of four warps, then of one. The last passes are not idle.
    let body = poll("pass", 32, "")
        + "\nadd.u64 %arg, %arg, 256;"
        + &poll("gateway", 128, "")
        + &poll("gateway", 0, "st.u64 [data], 1;")
        + PASS;
    let counts = Counts::new();
    counts.add(|| {
        let kernel = kernel(".global .u64 data;", &body);
        let host = get(|out| cuMemHostAlloc(out, 1024, 2));
        let memory = get(|out| cuMemHostGetDevicePointer_v2(out, host, 0));
        (0..2).for_each(|_| ok(launch(kernel, 6, 32, memory)));
    });
    for (kind, most) in [("idle", 4), ("gateway-idle", 1), ("gateway", 0)] {
        assert_eq!(counts.row(&format!("{kind}   0"), "pollers-a-line")[3], most, "{kind}");
    }
}

#[test]
fn processes_add_to_one_file_even_if_they_exit_under_a_full_grid() {
    let counts = Counts::new();
    let body = format!(
        "poll: {PASS} ld.acquire.sys.u64 %d0, [%arg];\nsetp.ne.u64 %p0, %d0, 1;\n@%p0 bra poll;
         {PASS}{MESSAGE} atom.add.u32 %r0, [arrived], 1;\nsetp.eq.u32 %p0, %r0, {};
         {PASS} @%p0 st.release.sys.u64 [%arg+8], 1;
         stay: {PASS} bra stay;",
        2112 * 32 - 1
    );
    let run = || {
        let (kernel, pinned) = (kernel(".global .u32 arrived;", &body), Pinned::new());
        assert_eq!(cooperate(kernel, 2113, stream(), 0), Code::COOPERATIVE_LAUNCH_TOO_LARGE);
        ok(cooperate(kernel, 2112, stream(), pinned.device));
        pinned.dismiss();
        eventually(|| pinned.read(1) == 1);
    };
    counts.add(run);
    counts.add(run);
    assert_eq!(counts.row("message A Bc 32", "instructions"), [2 * 2112, 4 * 2112, 2, 2]);
}

#[test]
fn a_file_that_holds_something_else_is_left_alone() {
    let counts = Counts::new();
    fs::write(counts.0.join("costs"), "notes\n").unwrap();
    counts.add(|| assert_eq!(cuInit(0), Code::INVALID_VALUE));
    assert_eq!(fs::read_to_string(counts.0.join("costs")).unwrap(), "notes\n");
}
