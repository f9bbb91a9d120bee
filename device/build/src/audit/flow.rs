//! Works out which instructions can run, and reports the traps among them.

use super::finding::{Kind, Report};
use super::graph::CallGraph;
use crate::program::{Flow, Function, Program};

pub(super) fn check(graph: &CallGraph, report: &mut Report) {
    for (id, instruction) in graph.instructions() {
        if instruction.opcode == "trap" {
            report.add(id, instruction, Kind::Trap, "a `trap` can be reached");
        }
    }
}

/// For each function, the places in its body that can run once it is called, in order.
pub(super) fn live_places(program: &Program) -> Vec<Vec<usize>> {
    // A function never returns until a path to its end is found, which may open paths in its callers.
    let mut returns = vec![false; program.functions.len()];
    loop {
        let mut changed = false;
        let mut live = Vec::new();
        for (id, function) in program.functions.iter().enumerate() {
            let reached = walk(program, function, &returns);
            let end = function.body.len();
            changed |= returns[id] != reached[end];
            returns[id] = reached[end];
            live.push((0..end).filter(|&place| reached[place]).collect());
        }
        if !changed {
            return live;
        }
    }
}

/// Marks each place that control reaches. The place after the last instruction stands for returning.
fn walk(program: &Program, function: &Function, returns: &[bool]) -> Vec<bool> {
    let end = function.body.len();
    let mut reached = vec![false; end + 1];
    let mut pending = vec![0];
    while let Some(place) = pending.pop() {
        if std::mem::replace(&mut reached[place], true) || place == end {
            continue;
        }
        let instruction = &function.body[place];
        let continues = match &instruction.flow {
            Flow::Next => true,
            Flow::Stop => false,
            Flow::Return => {
                pending.push(end);
                false
            }
            Flow::Jump(targets) => {
                pending.extend(targets);
                false
            }
            Flow::Call(call) => match &call.prototype {
                Some(prototype) => prototype.returns,
                None => program.by_name.get(call.target).is_none_or(|&callee| returns[callee]),
            },
        };
        if continues || instruction.guard.is_some() {
            pending.push(place + 1);
        }
    }
    reached
}

#[cfg(test)]
mod tests {
    use super::super::kinds;
    use super::*;
    use crate::fixtures::{entry, func};

    #[test]
    fn a_reachable_trap_is_refused() {
        for body in [
            "trap; exit;",
            "@%p1 bra $L__BB0_2; trap; $L__BB0_2: ret;",
            "@%p1 bra $L__BB0_2; ret; $L__BB0_2: trap; exit;",
            "@!%p1 exit; trap;",
            "$L_brx_0: .branchtargets $L__BB0_1, $L__BB0_2; brx.idx %r1, $L_brx_0;
             $L__BB0_1: ret;
             $L__BB0_2: trap; exit;",
        ] {
            assert_eq!(kinds(&entry(body)), [Kind::Trap], "{body}");
        }
    }

    #[test]
    fn a_dead_trap_is_accepted() {
        for body in [
            "exit; trap; exit;",
            "$L__BB0_1: bra.uni $L__BB0_1; trap;",
            "$L_brx_0: .branchtargets $L__BB0_1; brx.idx %r1, $L_brx_0; trap; $L__BB0_1: ret;",
            "prototype_0 : .callprototype ()_ () .noreturn; call %rd1, (), prototype_0; trap;",
        ] {
            assert_eq!(kinds(&entry(body)), [], "{body}");
        }
    }

    #[test]
    fn a_trap_after_a_call_counts_only_if_the_callee_returns() {
        let callers = entry("call.uni unwrap_failed, (); trap; exit;")
            + &func("unwrap_failed", "call.uni panic, (); ret;");
        assert_eq!(kinds(&(callers.clone() + &func("panic", "exit;"))), []);
        for returning in ["@%p1 exit; ret;", "mov.b32 %r1, 0;"] {
            assert_eq!(kinds(&(callers.clone() + &func("panic", returning))), [Kind::Trap]);
        }
    }

    #[test]
    fn a_label_belongs_to_its_braces() {
        let skip = "{ bra DONE; trap; DONE: }";
        assert_eq!(kinds(&entry(&format!("{skip} {skip} ret;"))), []);
        assert_eq!(
            kinds(&entry(&format!("{skip} {{ bra DONE; ret; DONE: trap; }}"))),
            [Kind::Trap]
        );
    }
}
