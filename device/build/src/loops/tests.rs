//! Which loops get a side effect, and what `ptxas` makes of them.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::*;

/// One round of a loop that need not end: it goes on while `%p1` holds. The constant marks it.
const ROUND: &str = "mad.lo.s32 %r1, %r1, 5, 0x12fd1; and.b32 %r3, %r1, 7; or.b32 %r3, %r3, %r2;
                     setp.ne.u32 %p1, %r3, 0;";
const REGISTERS: &str = ".reg .b32 %r<9>; .reg .b64 %rd<9>; .reg .pred %p<9>;";

/// A kernel that runs `body`, and then stores. `%rd1` points to global memory, and `%rd3` to the stack.
fn kernel(functions: &str, body: &str) -> String {
    format!(
        ".version 6.3\n.target sm_75\n.address_size 64\n{functions}
         .visible .entry main(.param .u64 data) {{
             .local .align 8 .b8 depot[16]; {REGISTERS}
             ld.param.u64 %rd1, [data]; ld.v2.u32 {{%r1, %r2}}, [%rd1]; ld.u32 %r4, [%rd1+8];
             mov.b64 %rd2, depot; cvta.local.u64 %rd3, %rd2; setp.eq.u32 %p2, %r4, 0;
             {body}
             DONE: st.u32 [%rd1+12], 7; ret;
         }}"
    )
}

/// A kernel with one loop, which has `extra` in it.
fn looping(extra: &str) -> String {
    kernel(".func pure() { ret; }", &format!("L: {extra} {ROUND} @%p1 bra L;"))
}

fn kept(ptx: &str) -> String {
    keep_alive(ptx, &Program::parse(ptx).unwrap())
}

fn added(ptx: &str) -> usize {
    (kept(ptx).len() - ptx.len()) / SIDE_EFFECT.len()
}

/// Runs a tool from `scripts/setup`, or else from the path, and returns what it printed.
fn run(tool: &str, arguments: &[&str], folder: &Path) -> String {
    let installed = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.tools/bin").join(tool);
    let program = if installed.exists() { &installed } else { Path::new(tool) };
    let output = (Command::new(program).args(arguments).current_dir(folder).output())
        .unwrap_or_else(|error| panic!("cannot run `{tool}`: {error}. Run scripts/setup"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Whether the machine code still has the loop's arithmetic, for the oldest GPU and for an H100.
fn survives(ptx: &str) -> [bool; 2] {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.ptx"), ptx).unwrap();
    ["sm_75", "sm_90"].map(|gpu| {
        run("ptxas", &["--gpu-name", gpu, "a.ptx", "--output-file", "a.cubin"], folder.path());
        run("nvdisasm", &["a.cubin"], folder.path()).contains("0x12fd1")
    })
}

#[test]
fn ptxas_deletes_these_loops_unless_they_are_kept_alive() {
    let in_a_function = format!(
        ".func spin(.param .b32 seed) {{
             {REGISTERS} ld.param.b32 %r1, [seed]; shr.u32 %r2, %r1, 9; L: {ROUND} @%p1 bra L; ret;
         }}"
    );
    for ptx in [
        looping(""),
        looping("ld.relaxed.sys.u32 %r5, [%rd1];"),
        looping("shfl.sync.idx.b32 %r5, %r1, 0, 31, -1;"),
        looping("vote.sync.ballot.b32 %r5, %p2, -1;"),
        looping("setp.eq.u32 %p3, 1, 2; @%p3 st.u32 [%rd1], 1;"),
        kernel(&in_a_function, "{ .param .b32 a; st.param.b32 [a], %r1; call.uni spin, (a); }"),
    ] {
        assert_eq!(survives(&ptx), [false; 2], "{ptx}");
        assert_eq!(survives(&kept(&ptx)), [true; 2], "{ptx}");
    }
}

#[test]
fn a_loop_with_a_side_effect_is_left_alone_and_survives_ptxas() {
    for effect in [
        "st.u32 [%rd1+12], 1;",
        "atom.relaxed.gpu.add.u32 %r5, [%rd1], 0;",
        "red.relaxed.gpu.add.u32 [%rd1], 0;",
        "st.relaxed.gpu.u32 [%rd1], 1;",
        "ld.acquire.gpu.u32 %r5, [%rd1];",
        "ld.volatile.u32 %r5, [%rd1];",
        "fence.acq_rel.gpu;",
        "bar.warp.sync -1;",
        "nanosleep.u32 5;",
    ] {
        let ptx = looping(effect);
        assert_eq!((added(&ptx), survives(&ptx)), (0, [true; 2]), "{effect}");
    }
}

#[test]
fn what_ptxas_could_remove_is_no_side_effect() {
    for extra in [
        "call.uni pure, ();",
        "st.local.u32 [%rd2], %r1;",
        "st.u32 [%rd3+4], %r1;",
        "st.u64 [%rd3], %rd3; ld.u64 %rd4, [%rd3]; st.u32 [%rd4+8], 1;",
        "selp.b64 %rd4, %rd1, %rd3, %p2; st.u32 [%rd4], 1;",
        "@%p2 bra SKIP; st.u32 [%rd1], 1; SKIP:",
    ] {
        assert_eq!(added(&looping(extra)), 1, "{extra}");
    }
    let through_a_parameter =
        ".func f(.param .b64 to) { ld.param.b64 %rd1, [to]; L: st.u32 [%rd1], 1; @%p1 bra L; }";
    assert_eq!(added(&kernel(through_a_parameter, "")), 1);
}

#[test]
fn every_cycle_gets_a_side_effect() {
    for (body, expected) in [
        ("@%p1 bra DONE; bra.uni DONE;", 0),
        ("L: bra.uni L;", 1),
        ("T: .branchtargets L, DONE; L: brx.idx %r1, T;", 1),
        ("A: mov.b32 %r1, 0; B: @%p1 bra B; @%p2 bra A;", 2),
        ("A: st.u32 [%rd1], 1; B: @%p1 bra B; @%p2 bra A;", 1),
        // Two ways in, and so no natural loop.
        ("@%p2 bra B; A: @%p1 bra DONE; B: @%p3 bra A;", 1),
        ("@%p2 bra C; A: @%p1 bra C; B: @%p3 bra A; C: @%p4 bra B;", 2),
    ] {
        let ptx = kernel("", body);
        assert_eq!((added(&ptx), added(&kept(&ptx))), (expected, 0), "{body}");
    }
}

#[test]
fn a_counted_loop_is_left_alone() {
    for body in [
        "L: add.s32 %r1, %r1, 1; setp.ne.b32 %p1, %r1, %r2; @%p1 bra L;",
        "L: add.s32 %r1, %r1, -1; setp.eq.b32 %p1, %r1, 0; @!%p1 bra L;",
        "L: add.s32 %r5, %r1, 1; setp.gt.u32 %p1, %r2, %r5; mov.b32 %r1, %r5; @%p1 bra L;",
        "L: setp.ge.u32 %p1, %r1, %r2; @%p1 bra DONE; add.s32 %r1, %r1, 3; bra.uni L;",
        "L: ld.u32 %r5, [%rd1]; add.s64 %rd1, %rd1, 4; setp.ne.b32 %p1, %r5, 0; @%p1 bra L;",
        "L: add.s64 %rd5, %rd2, %rd4; st.local.u32 [%rd5], 0; add.s64 %rd4, %rd4, -4; @%p1 bra L;",
        "A: mov.b32 %r5, 0;
         B: @%p2 bra C; xor.b32 %r6, %r6, 1;
         C: add.s32 %r5, %r5, 1; setp.lt.u32 %p3, %r5, 9; @%p3 bra B;
         add.s32 %r1, %r1, 1; setp.lt.u32 %p1, %r1, %r2; @%p1 bra A;",
    ] {
        assert_eq!(added(&kernel("", body)), 0, "{body}");
    }
}

#[test]
fn a_counter_that_can_miss_its_bound_proves_nothing() {
    for round in [
        "add.s32 %r1, %r1, 2; setp.ne.b32 %p1, %r1, %r2;",
        "add.s32 %r1, %r1, 1; setp.le.u32 %p1, %r1, %r2;",
        "add.s32 %r1, %r1, 1; add.s32 %r2, %r2, 1; setp.ne.b32 %p1, %r1, %r2;",
        "add.s32 %r1, %r1, 1; add.s32 %r1, %r1, 1; setp.ne.b32 %p1, %r1, %r2;",
        "add.s32 %r1, %r1, 1; and.b32 %r1, %r1, 7; setp.ne.b32 %p1, %r1, %r2;",
        "add.sat.s32 %r1, %r1, 1; setp.ne.b32 %p1, %r1, %r2;",
        "add.s32 %r5, %r1, 1; setp.ne.b32 %p1, %r5, %r2;",
        "@%p2 add.s32 %r1, %r1, 1; setp.ne.b32 %p1, %r1, %r2;",
        "@%p2 bra S; add.s32 %r1, %r1, 1; S: setp.ne.b32 %p1, %r1, %r2;",
        "@%p2 bra S; mov.b32 %r1, 0; S: add.s32 %r1, %r1, 1; setp.ne.b32 %p1, %r1, %r2;",
        "add.s32 %r1, %r1, 1; @%p2 bra L; setp.ne.b32 %p1, %r1, %r2;",
        "add.s32 %r1, %r1, 1; setp.ne.or.b32 %p1, %r1, %r2, %p2;",
        "add.s32 %r1, %r1, 1; setp.ne.b32 %p1, %r1, %clock;",
        "add.s32 %r1, %r1, %r4; setp.ne.b32 %p1, %r1, %r2;",
        "add.s64 %rd1, %rd1, 4;",
        "add.s64 %rd1, %rd1, 4; @%p2 ld.u32 %r5, [%rd1];",
        "add.s64 %rd1, %rd1, 4; ld.u32 %r5, [%rd1]; add.s64 %rd1, %rd1, -4;",
        "add.s64 %rd4, %rd4, 4; and.b64 %rd5, %rd4, 60; add.s64 %rd6, %rd1, %rd5; ld.u8 %r5, [%rd6];",
    ] {
        assert_eq!(added(&kernel("", &format!("L: {round} @%p1 bra L;"))), 1, "{round}");
    }
}

#[test]
fn comments_stay_on_their_lines() {
    let ptx = kernel("", "L:\n// warpring-mark poll\n@%p1 bra L; // order: NAME\n");
    assert!(
        kept(&ptx)
            .contains("L:\n// warpring-mark poll\npmevent 0;\n\t@%p1 bra L; // order: NAME\n")
    );
}
