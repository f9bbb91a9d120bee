//! Reports atomic operations on a thread's stack, which PTX leaves undefined.
//!
//! Such an operation may name `.local`, but more often it has a generic address. So stack addresses
//! are followed through arithmetic, into callees, and through a store that is loaded straight back.

use std::collections::HashSet;

use super::atomics::ORDERINGS;
use super::finding::{Kind, Report};
use super::graph::CallGraph;
use crate::program::{Address, Flow, Instruction};

pub(super) fn check(graph: &CallGraph, report: &mut Report) {
    let mut stack = StackAddresses::default();
    loop {
        let known = stack.len();
        for &id in graph.nodes.keys() {
            stack.propagate(graph, id);
        }
        if stack.len() == known {
            break;
        }
    }
    for (id, instruction) in graph.instructions() {
        let is_atomic = match instruction.opcode {
            "atom" | "red" => true,
            "ld" | "st" => instruction.has_any(ORDERINGS),
            _ => false,
        };
        let base = instruction.address().map(|address| address.base);
        if is_atomic && (instruction.has("local") || stack.holds(id, base)) {
            let fault = format!("`{}` acts on a stack variable", instruction.mnemonic());
            report.add(id, instruction, Kind::StackAtomic, fault);
        }
    }
}

/// The places that may hold the address of a stack variable.
#[derive(Default)]
struct StackAddresses<'a> {
    /// A function and one of its registers.
    registers: HashSet<(usize, &'a str)>,
    /// A function, one of its parameters, and an offset in that.
    parameters: HashSet<(usize, &'a str, i64)>,
}

impl<'a> StackAddresses<'a> {
    fn len(&self) -> usize {
        self.registers.len() + self.parameters.len()
    }

    fn holds(&self, id: usize, register: Option<&str>) -> bool {
        register.is_some_and(|register| self.registers.contains(&(id, register)))
    }

    fn propagate(&mut self, graph: &CallGraph<'a>, id: usize) {
        // Where stack addresses were stored since the last branch or call.
        let mut stored: Vec<Address> = Vec::new();
        for instruction in graph.body(id) {
            if let Flow::Call(call) = &instruction.flow {
                let edges = graph.nodes[&id].edges.iter();
                for edge in edges.filter(|edge| std::ptr::eq(edge.call, call)) {
                    for (argument, parameter) in
                        call.arguments.iter().zip(&graph.function(edge.callee).parameters)
                    {
                        let passed = stored.iter().filter(|address| address.base == *argument);
                        self.parameters.extend(
                            passed.map(|address| (edge.callee, *parameter, address.offset)),
                        );
                    }
                }
            }
            if !matches!(instruction.flow, Flow::Next) {
                stored.clear();
            } else if let ("st", Some(address)) = (instruction.opcode, instruction.address()) {
                stored.retain(|earlier| *earlier != address);
                if self.holds(id, instruction.name(1)) {
                    stored.push(address);
                }
            } else if self.yields(id, instruction, &stored) {
                self.registers.extend(instruction.name(0).map(|register| (id, register)));
            }
        }
    }

    /// Whether an instruction's result may be a stack address.
    fn yields(&self, id: usize, instruction: &Instruction, stored: &[Address]) -> bool {
        let from = |index| self.holds(id, instruction.name(index));
        match instruction.opcode {
            "cvta" => instruction.has("local"),
            "mov" => from(1),
            "add" | "or" | "selp" => from(1) || from(2),
            // Rounding down keeps an address. Any other mask leaves a number.
            "and" => from(1) && instruction.integer(2).is_some_and(i64::is_negative),
            "ld" => instruction.address().is_some_and(|address| {
                stored.contains(&address)
                    || self.parameters.contains(&(id, address.base, address.offset))
            }),
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::kinds;
    use super::*;
    use crate::fixtures::entry;

    /// Leaves the address of a stack variable in `%rd5`.
    const FRAME: &str = ".local .align 8 .b8 __local_depot0[16];
                         mov.b64 %SPL, __local_depot0;
                         cvta.local.u64 %SP, %SPL;
                         add.u64 %rd4, %SPL, 0;
                         add.u64 %rd5, %SP, 8;";
    const CAS: &str = "atom.acq_rel.sys.cas.b32 %r2, [%rd7], 1, 2;";

    #[test]
    fn an_atomic_on_the_stack_is_refused() {
        for body in [
            "atom.acq_rel.sys.local.cas.b32 %r2, [%rd4], 1, 2;".to_owned(),
            "ld.acquire.sys.b32 %r1, [%rd5+4];".to_owned(),
            format!("selp.b64 %rd7, %rd1, %rd5, %p1; {CAS}"),
            format!("st.local.b64 [%rd4], %rd5; ld.local.b64 %rd7, [%rd4]; {CAS}"),
        ] {
            assert_eq!(kinds(&entry(&format!("{FRAME} {body}"))), [Kind::StackAtomic], "{body}");
        }
    }

    #[test]
    fn other_uses_of_the_stack_are_accepted() {
        for body in [
            "st.b32 [%rd5], 1;".to_owned(),
            format!("ld.b64 %rd7, [%rd5]; {CAS}"),
            format!("and.b64 %rd6, %rd5, 56; add.s64 %rd7, %rd1, %rd6; {CAS}"),
            format!(
                "st.local.b64 [%rd4], %rd5; st.local.b64 [%rd4], %rd1; ld.local.b64 %rd7, [%rd4]; {CAS}"
            ),
        ] {
            assert_eq!(kinds(&entry(&format!("{FRAME} {body}"))), [], "{body}");
        }
    }

    #[test]
    fn a_stack_address_is_followed_into_the_parameter_that_gets_it() {
        let passing = |first, second| {
            let call = format!(
                "{FRAME} st.param.b64 [param0], {first}; st.param.b64 [param1], {second}; call.uni f, (param0, param1);"
            );
            let callee = format!(
                ".func f(.param .b64 f_0, .param .b64 f_1) {{ ld.param.b64 %rd7, [f_1]; {CAS} }}"
            );
            kinds(&(callee + &entry(&call)))
        };
        assert_eq!(passing("%rd1", "%rd5"), [Kind::StackAtomic]);
        assert_eq!(passing("%rd5", "%rd1"), []);
    }
}
