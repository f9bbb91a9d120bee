//! Reports uses of symbols that device code must not use: undefined ones, and kernel entries.

use std::collections::{BTreeMap, HashSet};

use super::finding::{Kind, Report, demangle};
use super::graph::CallGraph;
use super::program::Flow;

pub(super) fn check(graph: &CallGraph, report: &mut Report) {
    let program = graph.program;
    for &id in graph.nodes.keys() {
        let mut seen = HashSet::new();
        let mut unresolved = BTreeMap::new();
        for instruction in graph.body(id) {
            for name in graph.follow(instruction.names(), &mut seen) {
                if program.unresolved.contains(name) {
                    unresolved.insert(format!("`{}`", demangle(name)), instruction);
                } else if program
                    .by_name
                    .get(name)
                    .is_some_and(|&named| graph.function(named).is_entry)
                {
                    let fault = format!(
                        "it uses the kernel entry `{}` as a function",
                        demangle(name)
                    );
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
        if let Some(first) = unresolved
            .values()
            .min_by_key(|instruction| instruction.line)
        {
            let names: Vec<_> = unresolved.keys().map(String::as_str).collect();
            let fault = format!("nothing on the device defines {}", names.join(" or "));
            report.add(id, first, Kind::Unresolved, fault);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::check;
    use super::super::fixtures::{entry, func, kinds};
    use super::*;

    const EXTERNS: &str = "
        .extern .func (.param .b32 func_retval0) memcmp (.param .b64 memcmp_param_0);
        .extern .global .align 4 .u32 GONE;
        .global .align 8 .u64 TABLE[1] = {generic(GONE)};
    ";
    const CALL: &str = "call.uni (retval0), memcmp, (param0);";

    #[test]
    fn an_unresolved_symbol_is_refused_where_it_is_used() {
        for body in [CALL, "ld.global.b32 %r1, [GONE];", "mov.b64 %rd1, TABLE;"] {
            assert_eq!(
                kinds(&(EXTERNS.to_owned() + &entry(body))),
                [Kind::Unresolved],
                "{body}"
            );
        }
        assert_eq!(kinds(&(EXTERNS.to_owned() + &entry("ret;"))), []);
    }

    #[test]
    fn one_finding_names_every_unresolved_symbol() {
        let findings =
            check(&(EXTERNS.to_owned() + &entry(&format!("{CALL} ld.global.b32 %r1, [GONE];"))));
        assert_eq!(findings.len(), 1);
        assert!(findings[0].to_string().contains("`GONE` or `memcmp`"));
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
        assert_eq!(
            kinds(&with_other("mov.b64 %rd1, other;")),
            [Kind::EntryCall]
        );
        assert_eq!(kinds(&with_other("ret;")), []);
    }
}
