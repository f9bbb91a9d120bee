//! Declarations, state spaces, calls and scopes, and the modules that are refused.

use warpring_sim::Code;
use warpring_sim::driver::*;

use crate::harness::*;

#[test]
fn initializers_hold_numbers_pointers_and_bytes_of_pointers() {
    let bytes = (0..8).map(|byte| format!("0xFF{}(generic(text)+1)", "00".repeat(byte)));
    let prelude = format!(
        ".global .align 1 .b8 text[4] = {{10, 20, 30}};
         .const .align 8 .u64 pointers[2] = {{7, generic(text)+2}};
         .global .align 8 .u8 packed[8] = {{{}}};",
        bytes.collect::<Vec<_>>().join(", ")
    );
    let body = "ld.const.u64 %d1, [pointers+8]; ld.u8 %h0, [%d1]; ld.u8 %h1, [%d1+1];
                ld.global.nc.u64 %d2, [packed]; ld.u8 %h2, [%d2]; ld.u8 %h3, [%d2+-1];
                mov.b64 %d0, {%h0, %h1, %h2, %h3};";
    assert_eq!(run(1, &prelude, body), [0x000a_0014_0000_001e]);
}

#[test]
fn the_host_finds_a_global_by_name() {
    let module = load(&module(".visible .global .u64 answer = 42;", "")).unwrap();
    let mut size = 0;
    let mut find = |name: &std::ffi::CStr| {
        // SAFETY: the name is a C string.
        attempt(|out| unsafe { cuModuleGetGlobal_v2(out, Some(&mut size), module, name.as_ptr()) })
    };
    assert_eq!(find(c"question"), Err(Code::NOT_FOUND));
    assert_eq!(download(find(c"answer").unwrap(), 1), [42]);
    assert_eq!(size, 8);
}

#[test]
fn local_memory_is_private_and_has_generic_addresses() {
    let body = ".local .align 16 .b8 depot[16];
                mov.u64 %d1, depot; cvta.local.u64 %d2, %d1;
                st.v4.u32 [%d2], {1, 2, %lane, 4}; bar.warp.sync -1;
                ld.local.v2.u64 {%d0, %d1}, [%d1]; sub.u64 %d0, %d1, %d0;";
    let expected: Vec<_> = (0..32).map(|lane| (2 << 32) + lane - 1).collect();
    assert_eq!(run(32, "", body), expected);
}

#[test]
fn loads_extend_by_their_type() {
    let load = |ty| run(1, "", &format!("st.u8 [%arg], 0x180; ld.{ty} %d0, [%arg];"))[0];
    assert_eq!([load("s8"), load("b8"), load("s16")], [-128_i64 as u64, 128, 128]);
}

#[test]
fn calls_pass_aggregates_by_value_directly_and_through_tables() {
    let prelude = "
        .func (.param .align 8 .b8 out[16]) swap(.param .align 8 .b8 pair[16]);
        .global .u64 table[1] = {swap};
        .func (.param .align 8 .b8 out[16]) swap(.param .align 8 .b8 pair[16]) {
            .reg .b64 %d<2>;
            ld.param.v2.b64 {%d0, %d1}, [pair]; add.u64 %d0, %d0, 100;
            st.param.v2.b64 [out], {%d1, %d0}; ret;
        }";
    let body = "mov.u64 %d1, 1000; ld.global.u64 %d2, [table];
        { .param .align 16 .b8 a[16]; .param .align 16 .b8 b[16];
          st.param.v2.b64 [a], {1, 20};
          call.uni (b), swap, (a);
          shape: .callprototype (.param .align 8 .b8 _[16]) _ (.param .align 8 .b8 _[16]);
          call (a), %d2, (b), shape;
          ld.param.v2.b64 {%d3, %d4}, [a]; }
        mad.lo.u64 %d0, %d3, %d1, %d4;";
    assert_eq!(run(1, prelude, body), [101_120]);
}

#[test]
fn inner_scopes_have_their_own_registers_and_labels() {
    let twice = "{ .reg.b64 %d1; .reg .pred more; mov.u64 %d1, 0;
                   again: add.u64 %d1, %d1, 1; add.u64 %d0, %d0, 1;
                   setp.lt.u64 more, %d1, 3; @more bra again; }";
    let body = format!("mov.u64 %d0, 0; mov.u64 %d1, 50; {twice} {twice} add.u64 %d0, %d0, %d1;");
    assert_eq!(run(1, "", &body), [56]);
}

#[test]
fn debug_information_is_skipped() {
    let prelude = ".file 1 \"src/lib.rs\"\n.section .debug_info { .b8 2 }\n$L__sec_end0:";
    assert_eq!(run(1, prelude, ".loc 1 7 3\nmov.u64 %d0, 4;"), [4]);
}

#[test]
fn comments_and_performance_events_do_nothing() {
    let body = "// warpring-mark step\nmov.u64 %d0, /* 5 */ 4; // order: NAME\npmevent 0;";
    assert_eq!(run(1, "", body), [4]);
}

#[test]
fn a_shared_variable_may_be_declared_in_a_module_or_in_a_function() {
    let body = "{ .shared .align 8 .b8 inner[8];
                  st.shared.u64 [inner], 30; st.shared.u64 [outer+8], 4;
                  ld.shared.u64 %d0, [inner]; }
                mov.u64 %d1, outer; cvta.shared.u64 %d1, %d1; ld.u64 %d2, [%d1+8];
                add.u64 %d0, %d0, %d2;";
    assert_eq!(run(1, ".shared .align 8 .u64 outer[2];", body), [34]);
}

#[test]
fn a_branch_table_picks_by_index() {
    let body = "mov.u64 %d0, 0; cases: .branchtargets two, none, one; brx.idx %lane, cases;
                two: add.u64 %d0, %d0, 1; one: add.u64 %d0, %d0, 1; none:";
    assert_eq!(run(3, "", body), [2, 0, 1]);
    fails_with(4, "", body, Code::INVALID_PC, &["thread 3", "brx.idx"]);
}

#[test]
fn a_plain_launch_runs_more_blocks_than_fit() {
    let body = "mad.lo.u32 %r0, %ctaid.x, %ntid.x, %tid.x; cvt.u64.u32 %d0, %r0;
                red.global.add.u64 [%arg], %d0;";
    let kernel = kernel("", body);
    let sum = get(|out| cuMemAlloc_v2(out, 8));
    ok(cuMemsetD8_v2(sum, 0, 8));
    ok(launch(kernel, 50, 40, sum));
    assert_eq!(download(sum, 1), [(0..2000).sum()]);
}

#[test]
fn bad_modules_are_refused_with_their_line() {
    for (prelude, body, complaint) in [
        ("", "frob.u32 %r0, 1;", "unknown instruction `frob.u32`"),
        ("", "add.fast.u32 %r0, 1, 2;", "unknown instruction"),
        ("", "ld.acquire.u32 %r0, [%arg];", "unknown instruction"),
        ("", "cvt.f32.u32 %r0, 1;", "unknown instruction"),
        ("", "shfl.idx.b32 %r0, 1, 0, 31;", "unknown instruction"),
        ("", "mov.u32 %r8, 1;", "a declared register"),
        ("", "add.u32 %r0, 1;", "too few operands"),
        ("", "add.u32 %r0, 1, 2, 3;", "too many operands"),
        ("", "add.u32 %r0|%p0, 1, 2;", "too many operands"),
        ("", "bra nowhere;", "no label `nowhere`"),
        (".extern .func memcmp();", "call memcmp;", "unresolved symbol `memcmp`"),
        (".extern .global .u8 far;", "mov.u64 %d0, far;", "unresolved symbol `far`"),
    ] {
        let (code, log) = load(&module(prelude, body)).unwrap_err();
        assert_eq!(code, Code::INVALID_PTX);
        assert!(log.starts_with(&format!("PTX line 5: `{body}`")), "{log}");
        assert!(log.contains(complaint), "{log}");
    }
}

#[test]
fn a_kernel_cut_short_anywhere_is_refused() {
    alone(&[], &["but the text ends"], || {
        let source = module("", "{ @!%p0 st.v2.u32 [%arg+8], {1, %r1}; } /* end */");
        for len in HEADER.len() + ".visible .entry".len()..source.len() {
            assert_eq!(load(&source[..len]).unwrap_err().0, Code::INVALID_PTX);
        }
    });
}
