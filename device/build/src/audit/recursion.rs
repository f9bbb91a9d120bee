//! Reports functions that can call themselves.

use std::collections::{HashMap, VecDeque};

use super::finding::{Kind, Report, demangle};
use super::graph::{CallGraph, Edge};

pub(super) fn check(graph: &CallGraph, report: &mut Report) {
    for &id in graph.nodes.keys() {
        let (cycle, kind, verb) =
            if let Some(cycle) = cycle(graph, id, |edge| edge.call.prototype.is_none()) {
                (cycle, Kind::Recursion, "calls itself")
            } else if let Some(cycle) = cycle(graph, id, |_| true) {
                (cycle, Kind::IndirectRecursion, "may call itself")
            } else {
                continue;
            };
        let between: Vec<_> = cycle
            .iter()
            .filter(|edge| edge.callee != id)
            .map(|edge| format!("`{}`", demangle(graph.function(edge.callee).name)))
            .collect();
        let fault = if between.is_empty() {
            format!("it {verb}")
        } else {
            format!("it {verb} by way of {}", between.join(", then "))
        };
        report.add(id, cycle[0].instruction, kind, fault);
    }
}

/// A shortest chain of allowed calls from `start` back to itself.
fn cycle<'g, 'a>(
    graph: &'g CallGraph<'a>,
    start: usize,
    allowed: impl Fn(&Edge) -> bool,
) -> Option<Vec<&'g Edge<'a>>> {
    let mut arrivals = HashMap::new();
    let mut pending = VecDeque::from([start]);
    while !arrivals.contains_key(&start) {
        let caller = pending.pop_front()?;
        for edge in graph.nodes[&caller].edges.iter().filter(|edge| allowed(edge)) {
            arrivals.entry(edge.callee).or_insert_with(|| {
                pending.push_back(edge.callee);
                (caller, edge)
            });
        }
    }
    let backwards = std::iter::successors(Some(arrivals[&start]), |(caller, _)| {
        (*caller != start).then(|| arrivals[caller])
    });
    let mut cycle: Vec<_> = backwards.map(|(_, edge)| edge).collect();
    cycle.reverse();
    Some(cycle)
}

#[cfg(test)]
mod tests {
    use super::super::findings;
    use super::super::kinds;
    use super::*;
    use crate::fixtures::{INDIRECT_CALL, entry, func};

    #[test]
    fn direct_recursion_is_refused() {
        let ptx = entry("call.uni a, ();") + &func("a", "@%p1 ret; call.uni a, (); ret;");
        assert_eq!(kinds(&ptx), [Kind::Recursion]);
    }

    #[test]
    fn mutual_recursion_names_the_cycle() {
        let ptx = entry("call.uni a, ();")
            + &func("a", "call.uni b, ();")
            + &func("b", "call.uni c, ();")
            + &func("c", "@%p1 call.uni a, ();");
        assert_eq!(kinds(&ptx), [Kind::Recursion; 3]);
        let text = findings(&ptx)[0].to_string();
        assert!(text.contains("calls itself by way of `b`, then `c`"), "{text}");
    }

    #[test]
    fn a_shared_callee_is_not_recursion() {
        let ptx = entry("call.uni a, (); call.uni b, ();")
            + &func("a", "call.uni b, (); call.uni b, ();")
            + &func("b", "ret;");
        assert_eq!(kinds(&ptx), []);
    }

    #[test]
    fn an_indirect_call_recurses_only_if_its_prototype_fits() {
        let main = entry(&format!("mov.b64 %rd1, a; {INDIRECT_CALL}"));
        assert_eq!(kinds(&(main.clone() + &func("a", INDIRECT_CALL))), [Kind::IndirectRecursion]);
        let other = "p: .callprototype (.param .b32 _) _ (); call (retval0), %rd1, (), p;";
        assert_eq!(kinds(&(main + &func("a", other))), []);
    }
}
