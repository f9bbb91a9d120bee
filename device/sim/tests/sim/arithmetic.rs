//! The results that the PTX ISA states for single instructions.

use crate::harness::run;

/// Each row ends with a statement whose destination should get the row's value.
#[track_caller]
fn check(rows: &[(&str, u64)]) {
    for &(code, expected) in rows {
        let last = code.rsplit(';').next().unwrap();
        let destination = last.split_whitespace().nth(1).unwrap();
        let widen = match &destination[..3] {
            "%p0" => "selp.u64 %d0, 1, 0, %p0;",
            "%h0" => "cvt.u64.u16 %d0, %h0;",
            "%r0" => "cvt.u64.u32 %d0, %r0;",
            _ => "",
        };
        let found = run(1, "", &format!("{code}; {widen}"))[0];
        assert_eq!(found, expected, "`{code}` gave {found:#x}");
    }
}

fn single(value: f32) -> u64 {
    value.to_bits().into()
}

#[test]
fn integers_wrap_or_saturate_at_their_width() {
    check(&[
        ("add.u16 %h0, 0xffff, 2", 1),
        ("add.sat.s32 %r0, 0x7fffffff, 1", 0x7fff_ffff),
        ("sub.sat.s32 %r0, 0x80000000, 1", 0x8000_0000),
        ("mul.hi.u64 %d0, -1, -1", u64::MAX - 1),
        ("mul.hi.s64 %d0, -1, -1", 0),
        ("mul.hi.s16 %h0, 0x8000, 2", 0xffff),
        ("mul.wide.s32 %d0, 0xffffffff, 2", -2_i64 as u64),
        ("mad.wide.u32 %d0, 0xffffffff, 2, 3", 0x2_0000_0001),
        ("div.s32 %r0, -7, 2", 0xffff_fffd),
        ("rem.s32 %r0, -7, 2", 0xffff_ffff),
        ("div.s64 %d0, 0x8000000000000000, -1", 1 << 63),
        ("abs.s16 %h0, -5", 5),
        ("min.s32 %r0, -1, 1", 0xffff_ffff),
        ("min.u32 %r0, -1, 1", 1),
        ("sad.u32 %r0, 3, 10, 100", 107),
        ("add.u32 %r1, -1, 1; setp.eq.u32 %p0, %r1, 0", 1),
    ]);
}

#[test]
fn carries_chain() {
    check(&[
        ("add.cc.u64 %d1, -1, 1; addc.u64 %d0, 5, 5", 11),
        ("add.cc.u32 %r1, -1, 1; addc.cc.u32 %r1, -1, 0; addc.u32 %r0, 0, 0", 1),
        ("add.cc.u32 %r1, -1, 1; add.u32 %r1, 0, 0; addc.u32 %r0, 0, 0", 1),
        ("add.cc.u32 %r1, -1, 1; add.cc.u32 %r1, 0, 0; addc.u32 %r0, 0, 0", 0),
        ("sub.cc.u64 %d1, 0, 1; subc.u64 %d0, 5, 1", 3),
        ("sub.cc.s32 %r1, 0, 1; subc.cc.s32 %r1, 5, -1; subc.s32 %r0, 9, 0", 8),
        ("mad.lo.cc.u32 %r1, -1, -1, -1; madc.hi.u32 %r0, -1, -1, 0", 0xffff_ffff),
    ]);
}

#[test]
fn shifts_clamp_and_fields_stop_at_the_top_bit() {
    check(&[
        ("shl.b32 %r0, 1, 32", 0),
        ("shr.u64 %d0, -1, 64", 0),
        ("shr.s16 %h0, 0x8000, 99", 0xffff),
        ("shr.b32 %r0, -1, 28", 15),
        ("shf.l.wrap.b32 %r0, 0xf0000000, 1, 36", 0x1f),
        ("shf.l.clamp.b32 %r0, 7, 1, 36", 7),
        ("shf.r.wrap.b32 %r0, 0x10, 3, 4", 0x3000_0001),
        ("bfe.u32 %r0, 0xabcd, 4, 8", 0xbc),
        ("bfe.s32 %r0, 0xabcd, 4, 8", 0xffff_ffbc),
        ("bfe.s32 %r0, 0x80000000, 40, 1", 0xffff_ffff),
        ("bfe.u32 %r0, -1, 28, 8", 15),
        ("bfe.s64 %d0, -1, 3, 0", 0),
        ("bfi.b32 %r0, 0xff5, 0xabcd, 4, 4", 0xab5d),
        ("bfi.b64 %d0, -1, 0, 60, 200", 15 << 60),
        ("bfi.b32 %r0, -1, 6, 32, 4", 6),
    ]);
}

#[test]
fn bits_are_counted_and_moved() {
    check(&[
        ("popc.b32 %r0, -1", 32),
        ("clz.b32 %r0, 0", 32),
        ("clz.b64 %r0, 1", 63),
        ("brev.b32 %r0, 3", 0xc000_0000),
        ("bfind.s32 %r0, -9", 3),
        ("bfind.u32 %r0, 0", 0xffff_ffff),
        ("bfind.shiftamt.u64 %r0, 1", 63),
        ("cnot.b32 %r0, 0", 1),
        ("prmt.b32 %r0, 0x33221180, 0x77665544, 0x7841U", 0x77ff_4411),
        ("prmt.b32.f4e %r0, 0x33221100, 0x77665544, 1", 0x4433_2211),
        ("prmt.b32.b4e %r0, 0x33221100, 0x77665544, 0", 0x5566_7700),
        ("prmt.b32.rc8 %r0, 0x33221100, 0x77665544, 6", 0x2222_2222),
        ("prmt.b32.ecl %r0, 0x33221100, 0x77665544, 1", 0x3322_1111),
        ("prmt.b32.ecr %r0, 0x33221100, 0x77665544, 2", 0x2222_1100),
        ("prmt.b32.rc16 %r0, 0x33221100, 0x77665544, 3", 0x3322_3322),
        ("mov.b64 %d0, {1, 2, 3, 4}", 0x4_0003_0002_0001),
        ("mov.b64 {_, %r1}, 0x500000006; mov.b32 %r0, %r1", 5),
    ]);
}

#[test]
fn comparisons_know_signs_and_nans() {
    check(&[
        ("setp.lt.s32 %p0, -1, 0", 1),
        ("setp.lo.u32 %p0, -1, 0", 0),
        ("setp.ne.f32 %p0, 0f7FC00000, 1.0", 0),
        ("setp.neu.f32 %p0, 0f7FC00000, 1.0", 1),
        ("setp.num.f64 %p0, 1.0, 2.0", 1),
        ("setp.eq.f64 %p0, -0.0, 0.0", 1),
        ("setp.eq.ftz.f32 %p0, 0f00000001, 0.0", 1),
        ("mov.pred %p1, -1; setp.eq.and.u32 %p0, 1, 1, !%p1", 0),
        ("mov.pred %p1, 1; setp.eq.and.u32 %p1|%p2, 1, 2, %p1; mov.pred %p0, %p2", 1),
        ("testp.normal.f32 %p0, 0.0", 1),
        ("testp.subnormal.f32 %p0, 0f00000001", 1),
        ("testp.finite.f64 %p0, 0d7FF0000000000000", 0),
    ]);
}

#[test]
fn floats_follow_their_special_cases() {
    check(&[
        ("copysign.f32 %r0, -1.0, 2.0", single(-2.0)),
        ("min.f32 %r0, 0f7FC00000, 3.0", single(3.0)),
        ("min.f32 %r0, 0.0, -0.0", single(-0.0)),
        ("max.f64 %d0, -0.0, 0.0", 0),
        ("div.rn.f32 %r0, 0.0, 0.0", 0x7fff_ffff),
        ("add.sat.f32 %r0, 0.75, 7.5e-1", single(1.0)),
        ("mul.ftz.f32 %r0, 0f80800000, 0.5", single(-0.0)),
        ("fma.rn.f32 %r0, 0f3F800001, 0f3F800001, 0fBF800002", 0x2880_0000),
        ("ex2.approx.f32 %r0, 3.0", single(8.0)),
    ]);
}

#[test]
fn each_rounding_mode_goes_its_way() {
    let (one, third) = (1.0_f64.to_bits(), (1.0_f64 / 3.0).to_bits());
    check(&[
        ("add.rp.f64 %d0, 1.0, 0d0000000000000001", one + 1),
        ("add.rm.f64 %d0, 1.0, 0d0000000000000001", one),
        ("sub.rz.f32 %r0, 1.0, 0f00000001", single(1.0) - 1),
        ("sub.rm.f32 %r0, 1.0, 1.0", single(-0.0)),
        ("add.rm.f32 %r0, 0.0, 0.0", 0),
        ("mul.rz.f32 %r0, 0f7F7FFFFF, 2.0", single(f32::MAX)),
        ("mul.rp.f64 %d0, 1.0e-300, 1.0e-300", 1),
        ("div.rz.f64 %d0, 1.0, 3.0", third),
        ("div.rm.f64 %d0, 1.0, -3.0", (third + 1) | (1 << 63)),
        ("div.rz.f32 %r0, 1.0, 0.0", single(f32::INFINITY)),
        ("rcp.rz.f32 %r0, 3.0", 0x3eaa_aaaa),
        ("sqrt.rp.f32 %r0, 2.0", 0x3fb5_04f4),
        ("sqrt.rp.f32 %r0, 4.0", single(2.0)),
        ("fma.rp.f64 %d0, 1.0e-200, 1.0e-200, 1.0", one + 1),
    ]);
}

#[test]
fn conversions_round_saturate_and_extend() {
    check(&[
        ("cvt.s32.s8 %r0, 0x180", 0xffff_ff80),
        ("cvt.s8.u32 %h0, 0x180", 0xff80),
        ("cvt.u64.s32 %d0, -1", u64::MAX),
        ("cvt.sat.u8.s32 %r0, -4", 0),
        ("cvt.sat.s16.u32 %h0, 70000", 0x7fff),
        ("cvt.rni.s32.f32 %r0, 2.5", 2),
        ("cvt.rmi.s32.f32 %r0, -2.5", 0xffff_fffd),
        ("cvt.rzi.u16.f64 %h0, 1.0e9", 0xffff),
        ("cvt.rzi.s32.f32 %r0, 0f7FC00000", 0),
        ("cvt.rzi.s32.f64 %r0, 0d7FF8000000000000", 0x8000_0000),
        ("cvt.rzi.u16.f64 %h0, 0d7FF8000000000000", 0x8000),
        ("cvt.rzi.u64.f32 %d0, 0f7FC00000", 1 << 63),
        ("cvt.rpi.f32.f32 %r0, -0.5", single(-0.0)),
        ("cvt.rn.f32.u32 %r0, 16777217", single(16_777_216.0)),
        ("cvt.rp.f32.u32 %r0, 16777217", single(16_777_218.0)),
        ("cvt.rz.f64.u64 %d0, -1", (u64::MAX as f64).to_bits() - 1),
        ("cvt.rz.f32.f64 %r0, 0.1", single(0.1) - 1),
        ("cvt.f64.f32 %d0, 0f3FC00000", 1.5_f64.to_bits()),
    ]);
}

#[test]
fn atomics_return_the_old_value_and_store_the_new() {
    for (operation, new) in [
        ("add.u32 %r0, [%arg], -1", 4),
        ("min.s32 %r0, [%arg], -1", 0xffff_ffff),
        ("max.u32 %r0, [%arg], 9", 9),
        ("inc.u32 %r0, [%arg], 5", 0),
        ("dec.u32 %r0, [%arg], 3", 3),
        ("xor.b32 %r0, [%arg], 6", 3),
        ("exch.b32 %r0, [%arg], 8", 8),
        ("cas.b32 %r0, [%arg], 5, 7", 7),
        ("cas.b32 %r0, [%arg], 4, 7", 5),
    ] {
        let code = format!(
            "st.u32 [%arg], 5; atom.acq_rel.gpu.{operation}; fence.sc.sys;
             ld.relaxed.gpu.u32 %r1, [%arg]; mov.b64 %d0, {{%r1, %r0}}"
        );
        check(&[(&code, (5 << 32) | new)]);
    }
}
