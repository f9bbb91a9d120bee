//! Keeps `ptxas` from deleting a loop that might never end.
//!
//! `ptxas` assumes that a loop with no side effect ends, and deletes it if nothing uses its results.
//! Rust makes no such promise, and LLVM drops a bounds check that a loop's exit condition implies.
//! Together they would let safe code write out of bounds. So this pass adds a side effect to each
//! cycle of the control-flow graph that has none, unless a counter proves that the cycle ends.

mod counter;
mod cycles;
mod effects;
#[cfg(test)]
mod tests;

use cycles::Graph;

use crate::program::{Function, Program};

/// Signals a performance counter: one machine instruction, which touches no register or memory.
const SIDE_EFFECT: &str = "pmevent 0;\n\t";

/// Adds the side effects to `ptx`, which `program` was parsed from. All else stays, comments too.
pub(crate) fn keep_alive(ptx: &str, program: &Program) -> String {
    let mut starts: Vec<_> = (program.functions.iter())
        .flat_map(|function| places(function).into_iter().map(|place| function.body[place].start))
        .collect();
    starts.sort_unstable();
    let (mut kept, mut copied) = (String::new(), 0);
    for start in starts {
        kept.extend([&ptx[copied..start], SIDE_EFFECT]);
        copied = start;
    }
    kept + &ptx[copied..]
}

/// The instructions that need a side effect before them.
///
/// A run that never ends and has no more side effects stays in one strongly connected component of
/// the instructions that have none. Each round takes an instruction out of a component, because such
/// a run cannot keep passing it, and then looks at the cycles that remain.
fn places(function: &Function) -> Vec<usize> {
    let graph = Graph::new(function);
    let mut pending = graph.components(&effects::places_without(function));
    let mut places = Vec::new();
    while let Some(mut component) = pending.pop() {
        let cut = counter::bounded_place(function, &graph, &component).unwrap_or_else(|| {
            let header = graph.header(&component);
            places.push(header);
            header
        });
        component.remove(&cut);
        pending.extend(graph.components(&component));
    }
    places
}
