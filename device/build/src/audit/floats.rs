//! Reports floating-point code whose results can differ from the host's.

use super::finding::{Kind, Report};
use super::graph::CallGraph;
use crate::program::{Function, Instruction};

const FLOAT_TYPES: &[&str] = &["f16", "f16x2", "bf16", "bf16x2", "f32", "f32x2", "f64"];
const ROUNDINGS: &[&str] = &["rn", "rz", "rm", "rp"];

pub(super) fn check(graph: &CallGraph, report: &mut Report) {
    for (id, instruction) in graph.instructions() {
        if is_remainder(graph.function(id), instruction) {
            let fault = "float `%` was compiled to a divide, a truncation and a multiply-add";
            report.add(id, instruction, Kind::FloatRemainder, fault);
        }
        if let Some(reason) = inexactness(instruction) {
            let fault = format!("`{}` {reason}", instruction.mnemonic());
            report.add(id, instruction, Kind::InexactFloat, fault);
        }
    }
}

fn inexactness(instruction: &Instruction) -> Option<&'static str> {
    if !instruction.has_any(FLOAT_TYPES) {
        None
    } else if instruction.has_any(&["approx", "full"]) {
        Some("is approximate")
    } else if instruction.has("ftz") {
        Some("flushes subnormal numbers to zero")
    } else if matches!(instruction.opcode, "add" | "sub" | "mul" | "mad")
        && !instruction.has_any(ROUNDINGS)
    {
        Some("names no rounding, so the assembler may fuse it with its neighbour")
    } else {
        None
    }
}

/// Matches the `fma` that ends `x - trunc(x / y) * y`.
///
/// With a constant operand the division may have become `rcp` (`1.0 % y`), `mul` (`x % 8.0`) or
/// `add` (`x % 0.5`). `x % 1.0` needs no `fma`, and is exact.
fn is_remainder(function: &Function, instruction: &Instruction) -> bool {
    let is_truncated_quotient = |cvt: &Instruction| {
        cvt.opcode == "cvt"
            && matches!(cvt.modifiers[..], ["rzi", .., to, from] if to == from)
            && sources(function, cvt, 1)
                .any(|quotient| matches!(quotient.opcode, "div" | "rcp" | "mul" | "add"))
    };
    instruction.opcode == "fma"
        && (1..=2).any(|factor| sources(function, instruction, factor).any(is_truncated_quotient))
}

/// The instructions that compute an operand, looking through a negation.
fn sources<'f, 'a>(
    function: &'f Function<'a>,
    instruction: &Instruction<'a>,
    operand: usize,
) -> impl Iterator<Item = &'f Instruction<'a>> {
    let definitions = |register: Option<&'a str>| {
        register.into_iter().flat_map(|register| function.definitions(register))
    };
    definitions(instruction.name(operand)).flat_map(move |source| {
        let negated = source.name(1).filter(|_| source.opcode == "neg");
        definitions(negated).chain([source])
    })
}

#[cfg(test)]
mod tests {
    use super::super::kinds;
    use super::*;
    use crate::fixtures::entry;

    #[test]
    fn every_lowering_of_remainder_is_refused() {
        for body in [
            "div.rn.f32 %r3, %r1, %r2; cvt.rzi.f32.f32 %r4, %r3;
             neg.f32 %r5, %r4; fma.rn.f32 %r6, %r5, %r2, %r1;",
            "div.rn.f64 %rd4, %rd1, 0d4076800000000000; cvt.rzi.f64.f64 %rd5, %rd4;
             fma.rn.f64 %rd6, %rd5, 0dC076800000000000, %rd1;",
            "mul.rn.f32 %r2, %r1, 0f3F000000; cvt.rzi.f32.f32 %r3, %r2;
             fma.rn.f32 %r4, %r3, 0fC0000000, %r1;",
            "add.rn.f64 %rd4, %rd3, %rd3; cvt.rzi.f64.f64 %rd5, %rd4;
             fma.rn.f64 %rd6, %rd5, 0dBFE0000000000000, %rd3;",
            "rcp.rn.f64 %rd2, %rd1; cvt.rzi.f64.f64 %rd3, %rd2;
             neg.f64 %rd4, %rd3; fma.rn.f64 %rd5, %rd4, %rd1, 0d3FF0000000000000;",
        ] {
            assert_eq!(kinds(&entry(body)), [Kind::FloatRemainder], "{body}");
        }
    }

    #[test]
    fn explicit_truncation_is_accepted() {
        for body in [
            "div.rn.f32 %r3, %r1, %r2; cvt.rzi.f32.f32 %r4, %r3;
             mul.rn.f32 %r5, %r4, %r2; sub.rn.f32 %r6, %r1, %r5;",
            "cvt.rzi.f64.f64 %rd4, %rd1; sub.rn.f64 %rd5, %rd1, %rd4;",
            "div.rn.f32 %r3, %r1, %r2; cvt.rzi.f32.f32 %r4, %r3; fma.rn.f32 %r5, %r1, %r2, %r4;",
            "div.rn.f32 %r3, %r1, %r2; cvt.rzi.s32.f32 %r4, %r3; fma.rn.f32 %r5, %r4, %r2, %r1;",
        ] {
            assert_eq!(kinds(&entry(body)), [], "{body}");
        }
    }

    #[test]
    fn inexact_instructions_are_refused() {
        for mnemonic in
            ["ex2.approx.f32", "div.full.f32", "add.rn.ftz.f32", "add.f32", "sub.f64", "mul.f64"]
        {
            let ptx = entry(&format!("{mnemonic} %r1, %r2, %r3;"));
            assert_eq!(kinds(&ptx), [Kind::InexactFloat], "{mnemonic}");
        }
    }

    #[test]
    fn exact_instructions_are_accepted() {
        for mnemonic in
            ["add.rn.f32", "mul.rn.f64", "div.rn.f32", "max.f64", "add.s32", "mul.lo.s64"]
        {
            let ptx = entry(&format!("{mnemonic} %r1, %r2, %r3;"));
            assert_eq!(kinds(&ptx), [], "{mnemonic}");
        }
    }
}
