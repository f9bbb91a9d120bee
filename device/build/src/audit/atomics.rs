//! Reports read-modify-write operations that LLVM lowers wrongly.

use super::finding::{Kind, Report};
use super::graph::CallGraph;
use crate::program::{Function, Instruction};

pub(super) const ORDERINGS: &[&str] = &["relaxed", "acquire", "release", "acq_rel"];
const SCOPES: &[&str] = &["cta", "cluster", "gpu", "sys"];

pub(super) fn check(graph: &CallGraph, report: &mut Report) {
    for (id, instruction) in graph.instructions() {
        if !matches!(instruction.opcode, "atom" | "red") {
            continue;
        }
        let missing = match (instruction.has_any(ORDERINGS), instruction.has_any(SCOPES)) {
            (true, true) => None,
            (true, false) => Some("scope"),
            (false, true) => Some("ordering"),
            (false, false) => Some("ordering or scope"),
        };
        if let Some(missing) = missing {
            let fault = format!("`{}` has no {missing}", instruction.mnemonic());
            report.add(id, instruction, Kind::UnorderedAtomic, fault);
        }
        if is_widened(graph.function(id), instruction) {
            let fault =
                format!("`{}` stands in for an 8-bit or 16-bit atomic", instruction.mnemonic());
            report.add(id, instruction, Kind::NarrowAtomic, fault);
        }
    }
}

/// LLVM updates a narrow atomic through the 32-bit word around it, found by masking the address.
fn is_widened(function: &Function, atomic: &Instruction) -> bool {
    atomic.has("b32")
        && atomic.address().is_some_and(|address| {
            function
                .definitions(address.base)
                .any(|mask| mask.opcode == "and" && mask.integer(2) == Some(-4))
        })
}

#[cfg(test)]
mod tests {
    use super::super::kinds;
    use super::*;
    use crate::fixtures::entry;

    #[test]
    fn an_atomic_needs_both_ordering_and_scope() {
        for body in [
            "atom.global.add.u32 %r1, [%rd2], 1;",
            "atom.exch.b64 %rd5, [%rd2], 1;",
            "atom.acq_rel.cas.b32 %r1, [%rd2], 1, 2;",
            "atom.sys.add.u32 %r1, [%rd2], 1;",
            "@%p1 red.global.add.u32 [%rd2], 1;",
        ] {
            assert_eq!(kinds(&entry(body)), [Kind::UnorderedAtomic], "{body}");
        }
    }

    #[test]
    fn spelled_out_atomics_are_accepted() {
        let body = "atom.acq_rel.sys.global.cas.b32 %r1, [%rd2], 1, 2;
                    atom .relaxed .gpu .add.u64 %rd3, [%rd2+8], 1;
                    red.release.gpu.add.u32 [%rd2], 1;
                    bar.red.popc.u32 %r2, 0, %p1;";
        assert_eq!(kinds(&entry(body)), []);
    }

    #[test]
    fn a_narrow_atomic_is_refused() {
        let masked = |mask| {
            entry(&format!(
                "and.b64 %rd2, %rd4, {mask}; atom.acq_rel.sys.global.cas.b32 %r5, [%rd2], %r15, %r13;"
            ))
        };
        assert_eq!(kinds(&masked(-4)), [Kind::NarrowAtomic]);
        assert_eq!(kinds(&masked(-128)), []);
    }
}
