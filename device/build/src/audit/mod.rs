//! Finds code in compiled PTX that works on the CPU but would misbehave on a GPU.
//!
//! The PTX must be compiled with `-Ztrap-unreachable=no`. Otherwise LLVM emits `trap` for code that
//! cannot run, such as the gaps in the jump table of an exhaustive `match`, and nothing tells
//! those traps from real aborts.

mod atomics;
mod body;
mod failure;
mod finding;
#[cfg(test)]
mod fixtures;
mod floats;
mod flow;
mod graph;
mod parse;
mod program;
mod recursion;
mod stack;
mod symbols;
mod tokens;

pub(crate) use failure::explain_compiler_failure;
pub(crate) use finding::Finding;

use finding::Report;
use graph::CallGraph;

/// Audits all code that a kernel entry can reach.
///
/// Returns at most one finding for each function and kind of fault, in line order. PTX that the
/// audit cannot follow is itself a finding.
pub(crate) fn check(ptx: &str) -> Vec<Finding> {
    let program = match parse::parse(ptx) {
        Ok(program) => program,
        Err(unreadable) => return vec![unreadable.into()],
    };
    let graph = CallGraph::new(&program);
    let mut report = Report::new(&graph);
    atomics::check(&graph, &mut report);
    stack::check(&graph, &mut report);
    symbols::check(&graph, &mut report);
    flow::check(&graph, &mut report);
    recursion::check(&graph, &mut report);
    floats::check(&graph, &mut report);
    report.finish()
}
