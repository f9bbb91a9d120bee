//! Finds code in compiled PTX that works on the CPU but would misbehave on a GPU.
//!
//! The PTX must be compiled with `-Ztrap-unreachable=no`. Otherwise LLVM emits `trap` for code that
//! cannot run, such as the gaps in the jump table of an exhaustive `match`, and nothing tells
//! those traps from real aborts.

mod atomics;
mod failure;
mod finding;
mod floats;
mod flow;
mod graph;
mod recursion;
mod stack;
mod symbols;

pub(crate) use failure::explain_compiler_failure;
pub(crate) use finding::Finding;

use crate::program::Program;
use finding::Report;
use graph::CallGraph;

/// Audits all code that a kernel entry can reach.
///
/// Returns at most one finding for each function and kind of fault, in line order.
pub(crate) fn check(program: &Program) -> Vec<Finding> {
    let graph = CallGraph::new(program);
    let mut report = Report::new(&graph);
    atomics::check(&graph, &mut report);
    stack::check(&graph, &mut report);
    symbols::check(&graph, &mut report);
    flow::check(&graph, &mut report);
    recursion::check(&graph, &mut report);
    floats::check(&graph, &mut report);
    report.finish()
}

/// The findings in a text. PTX that the audit cannot follow is itself a finding.
#[cfg(test)]
fn findings(ptx: &str) -> Vec<Finding> {
    Program::parse(ptx).map_or_else(|error| vec![error.into()], |program| check(&program))
}

/// The kinds of a text's findings, in line order.
#[cfg(test)]
fn kinds(ptx: &str) -> Vec<finding::Kind> {
    findings(ptx).iter().map(|finding| finding.kind).collect()
}

#[cfg(test)]
mod tests {
    use super::finding::Kind;
    use super::*;
    use crate::fixtures::entry;

    #[test]
    fn reads_declarations_comments_and_debug_information() {
        let ptx = r#"
            .version 7.1
            .target sm_75, debug
            .address_size 64
            .func stop
            ()
            .noreturn;
            .visible .global .align 8 .u64 FINGERPRINT = 7;
            .shared .align 4 .b8 scratch[128];
            .visible .entry main(.param .u64 .ptr .align 8 main_param_0) .maxntid 128, 1, 1
            {
                .loc 1 7 0
            $L__func_begin0:
                /* trap; */ // trap;
                .pragma "nounroll";
                ld.shared::cta.v2.b32 {%r1, %r2}, [scratch+8];
                call.uni stop, ();
            $L__func_end0:
            }
            .func stop() .noreturn { exit; }
            .file 1 "src//lib.rs"
            .section .debug_abbrev { .b8 1 .b8 17 }
            $L__sec_end0:
        "#;
        assert_eq!(kinds(ptx), []);
    }

    #[test]
    fn what_cannot_be_followed_is_a_finding() {
        for ptx in [
            String::new(),
            "not PTX".to_owned(),
            ".func only() { ret; }".to_owned(),
            entry("ret;") + ".alias a, b;",
            entry("ret;") + "/* open",
            entry("ret;") + &entry("ret;"),
            entry("ret;") + ".func f(.param .mystery x) { ret; }",
            entry("#include <x>"),
            entry("{ ret;"),
            entry("ret"),
            entry("mov.b32 %r1, 0\ntrap;"),
            entry(".reg .b32 %r<2>\ntrap;"),
            entry(".mystery 1;"),
            entry("bra.uni $L__nowhere;"),
            entry("brx.idx %r1, $L_nowhere;"),
            entry("call %rd1, (param0), no_prototype;"),
            entry("call.uni undeclared, ();"),
        ] {
            assert_eq!(kinds(&ptx), [Kind::Unreadable], "{ptx}");
        }
    }

    #[test]
    fn a_module_cut_short_never_passes() {
        let ptx = entry("{ .param .b32 param0; @!%p1 bra L; } L: st.b32 [%rd1+-4], 1; ret;");
        let whole = ptx.trim_end();
        assert_eq!(kinds(whole), []);
        for length in 0..whole.len() {
            assert!(!findings(&whole[..length]).is_empty(), "{length}");
        }
    }
}
