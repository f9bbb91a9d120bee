//! Reports uses of symbols that device code must not use: undefined ones, and kernel entries.

use std::collections::HashSet;

use super::finding::{Kind, Report, demangle};
use super::graph::CallGraph;
use crate::program::Flow;

pub(super) fn check(graph: &CallGraph, report: &mut Report) {
    // The assembler refuses an unresolved symbol even in a function that nothing calls.
    for id in 0..graph.program.functions.len() {
        check_resolved(graph, id, report);
    }
    for &id in graph.nodes.keys() {
        check_callees(graph, id, report);
    }
}

fn check_resolved(graph: &CallGraph, id: usize, report: &mut Report) {
    let mut seen = HashSet::new();
    let mut first = None;
    let mut names = Vec::new();
    for instruction in graph.body(id) {
        for name in graph.program.follow(instruction.names(), &mut seen) {
            if graph.program.unresolved.contains(name) {
                first.get_or_insert(instruction);
                names.push(format!("`{}`", demangle(name)));
            }
        }
    }
    if let Some(first) = first {
        let fault = format!("nothing on the device defines {}", names.join(" or "));
        report.add(id, first, Kind::Unresolved, fault);
    }
}

fn check_callees(graph: &CallGraph, id: usize, report: &mut Report) {
    let program = graph.program;
    let mut seen = HashSet::new();
    for instruction in graph.body(id) {
        for name in graph.program.follow(instruction.names(), &mut seen) {
            let function = program.by_name.get(name).map(|&id| graph.function(id));
            if function.is_some_and(|function| function.is_entry) {
                let fault = format!("it uses the kernel entry `{name}` as a function");
                report.add(id, instruction, Kind::EntryCall, fault);
            }
        }
        if let Flow::Call(call) = &instruction.flow
            && call.prototype.is_none()
            && !program.by_name.contains_key(call.target)
            && !program.unresolved.contains(call.target)
        {
            let fault = format!("it calls `{}`, which is not declared", call.target);
            report.add(id, instruction, Kind::Unreadable, fault);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::findings;
    use super::super::kinds;
    use super::*;
    use crate::fixtures::{entry, func};

    const EXTERNS: &str = "
        .extern .func (.param .b32 func_retval0) memcmp (.param .b64 memcmp_param_0);
        .extern .global .align 4 .u32 GONE;
        .global .align 8 .u64 TABLE[1] = {generic(GONE)};
    ";
    const CALL: &str = "call.uni (retval0), memcmp, (param0);";

    #[test]
    fn an_unresolved_symbol_is_refused_where_it_is_used() {
        for body in [CALL, "ld.global.b32 %r1, [GONE];", "mov.b64 %rd1, TABLE;"] {
            assert_eq!(kinds(&(EXTERNS.to_owned() + &entry(body))), [Kind::Unresolved], "{body}");
        }
        assert_eq!(kinds(&(EXTERNS.to_owned() + &entry("ret;"))), []);
    }

    #[test]
    fn an_unresolved_symbol_is_refused_in_an_uncalled_function() {
        let ptx = EXTERNS.to_owned() + &entry("ret;") + &func("uncalled", CALL);
        assert_eq!(kinds(&ptx), [Kind::Unresolved]);
    }

    #[test]
    fn one_finding_names_every_unresolved_symbol() {
        let found =
            findings(&(EXTERNS.to_owned() + &entry(&format!("{CALL} ld.global.b32 %r1, [GONE];"))));
        assert_eq!(found.len(), 1);
        assert!(found[0].to_string().contains("`memcmp` or `GONE`"));
    }

    #[test]
    fn a_forward_declaration_is_resolved_by_its_definition() {
        let ptx = ".func later();".to_owned() + &entry("call.uni later, ();");
        assert_eq!(kinds(&ptx), [Kind::Unresolved]);
        assert_eq!(kinds(&(ptx + &func("later", "ret;"))), []);
    }

    #[test]
    fn a_kernel_entry_is_not_a_function() {
        let with_other = |body| entry(body) + ".visible .entry other() { ret; }";
        assert_eq!(kinds(&with_other("call.uni other, ();")), [Kind::EntryCall]);
        assert_eq!(kinds(&with_other("mov.b64 %rd1, other;")), [Kind::EntryCall]);
        assert_eq!(kinds(&with_other("ret;")), []);
    }
}
