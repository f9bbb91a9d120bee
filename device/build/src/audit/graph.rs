//! Finds the functions that a kernel entry can reach, and the calls between them.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};

use warpring_ptx::{Initial, Number};

use super::flow;
use crate::program::{Call, Flow, Function, Instruction, Program, address_in};

/// The bytes in a vtable entry.
const POINTER_SIZE: i64 = 8;

pub(super) struct CallGraph<'a> {
    pub program: &'a Program<'a>,
    /// The reachable functions, by their places in `program.functions`.
    pub nodes: BTreeMap<usize, Node<'a>>,
    live: Vec<Vec<usize>>,
}

pub(super) struct Node<'a> {
    /// The function before this one on a shortest path from an entry.
    pub caller: Option<usize>,
    pub edges: Vec<Edge<'a>>,
}

/// A call and one function that it may run.
pub(super) struct Edge<'a> {
    pub instruction: &'a Instruction<'a>,
    pub call: &'a Call<'a>,
    pub callee: usize,
}

/// A function whose address reachable code can get.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Pointer {
    function: usize,
    /// Its offset in the vtable that holds it, if that is where the address is.
    slot: Option<i64>,
}

impl<'a> CallGraph<'a> {
    pub fn new(program: &'a Program<'a>) -> Self {
        let mut graph = Self { program, nodes: BTreeMap::new(), live: flow::live_places(program) };
        // Newly reached code can take more addresses, which gives indirect calls more targets.
        let mut pointers = BTreeSet::new();
        loop {
            graph.nodes = graph.explore(&pointers);
            let found = graph.pointers();
            if found == pointers {
                return graph;
            }
            pointers = found;
        }
    }

    pub fn function(&self, id: usize) -> &'a Function<'a> {
        &self.program.functions[id]
    }

    /// The instructions of one function that can run, in order.
    pub fn body(&self, id: usize) -> impl Iterator<Item = &'a Instruction<'a>> {
        let body = &self.function(id).body;
        self.live[id].iter().map(move |&place| &body[place])
    }

    /// Every instruction that can run, with its function.
    pub fn instructions(&self) -> impl Iterator<Item = (usize, &'a Instruction<'a>)> {
        self.nodes.keys().flat_map(|&id| self.body(id).map(move |instruction| (id, instruction)))
    }

    fn explore(&self, pointers: &BTreeSet<Pointer>) -> BTreeMap<usize, Node<'a>> {
        let entries = (0..self.program.functions.len()).filter(|&id| self.function(id).is_entry);
        let mut pending: VecDeque<_> = entries.map(|id| (id, None)).collect();
        let mut nodes = BTreeMap::new();
        while let Some((id, caller)) = pending.pop_front() {
            nodes.entry(id).or_insert_with(|| {
                let edges = self.edges(id, pointers);
                pending.extend(edges.iter().map(|edge| (edge.callee, Some(id))));
                Node { caller, edges }
            });
        }
        nodes
    }

    fn edges(&self, id: usize, pointers: &BTreeSet<Pointer>) -> Vec<Edge<'a>> {
        let mut edges = Vec::new();
        for instruction in self.body(id) {
            let Flow::Call(call) = &instruction.flow else {
                continue;
            };
            let edge = |callee| Edge { instruction, call, callee };
            let Some(prototype) = &call.prototype else {
                edges.extend(self.program.by_name.get(call.target).copied().map(edge));
                continue;
            };
            let offsets = load_offsets(self.function(id), call.target);
            let fits = |pointer: &&Pointer| {
                let slot_fits = pointer
                    .slot
                    .zip(offsets.as_ref())
                    .is_none_or(|(slot, offsets)| offsets.contains(&slot));
                slot_fits && self.function(pointer.function).signature == prototype.signature
            };
            edges.extend(pointers.iter().filter(fits).map(|pointer| edge(pointer.function)));
        }
        edges
    }

    fn pointers(&self) -> BTreeSet<Pointer> {
        let named: Vec<_> = self
            .instructions()
            .filter(|(_, instruction)| !matches!(instruction.flow, Flow::Call(_)))
            .flat_map(|(_, instruction)| instruction.names())
            .collect();
        let pointer =
            |name: &str, slot| Some(Pointer { function: *self.program.by_name.get(name)?, slot });
        let mut pointers: BTreeSet<_> =
            named.iter().filter_map(|name| pointer(name, None)).collect();
        for name in self.program.follow(named.into_iter(), &mut HashSet::new()) {
            let Some(elements) = self.program.variables.get(name) else {
                continue;
            };
            let vtable = is_vtable(name, elements);
            for (index, element) in (0..).zip(elements) {
                let slot = vtable.then_some(index * POINTER_SIZE);
                pointers.extend(address_in(element).and_then(|name| pointer(name, slot)));
            }
        }
        pointers
    }
}

/// Whether a variable has the shape of rustc's vtables: anonymous, and holding drop glue or null,
/// a size, an alignment, and then only pointers.
fn is_vtable(name: &str, elements: &[Initial]) -> bool {
    let number = |element: &Initial| match *element {
        Initial::Number(Number::Integer(value)) => Some(value),
        _ => None,
    };
    let is_pointer = |element: &Initial| {
        number(element) == Some(0) || matches!(element, Initial::Address { mask: u64::MAX, .. })
    };
    let [glue, size, alignment, methods @ ..] = elements else {
        return false;
    };
    let layout = number(size).zip(number(alignment));
    (name.starts_with("anon_") || name.starts_with("vtable"))
        && layout
            .is_some_and(|(size, alignment)| alignment.is_power_of_two() && size % alignment == 0)
        && is_pointer(glue)
        && methods.iter().all(is_pointer)
}

/// The offsets at which `register` is loaded, or `None` if it may get its value some other way.
///
/// Rust cannot copy a method's address out of a vtable, so a load at one offset never yields the
/// method at another. That tells apart methods with one signature, such as those of `fmt::Write`.
fn load_offsets(function: &Function, register: &str) -> Option<Vec<i64>> {
    let mut offsets = Vec::new();
    let mut seen = HashSet::from([register]);
    let mut pending = vec![register];
    while let Some(register) = pending.pop() {
        function.writers.get(register)?;
        for definition in function.definitions(register) {
            definition.name(0)?;
            match definition.opcode {
                "mov" => {
                    pending.extend(Some(definition.name(1)?).filter(|source| seen.insert(source)))
                }
                "ld" if !definition.has_any(&["param", "local"]) => {
                    let address = definition.address()?;
                    if function
                        .definitions(address.base)
                        .any(|base| matches!(base.opcode, "add" | "or"))
                    {
                        return None;
                    }
                    offsets.push(address.offset);
                }
                _ => return None,
            }
        }
    }
    Some(offsets)
}

#[cfg(test)]
mod tests {
    use super::super::finding::Kind;
    use super::super::kinds;
    use crate::fixtures::{INDIRECT_CALL, entry, func};

    /// Whether `main`, with this body and these variables, is taken to reach `target`.
    fn reaches(variables: &str, body: &str) -> bool {
        let found = kinds(&(variables.to_owned() + &entry(body) + &func("target", "trap;")));
        assert!(found.iter().all(|&kind| kind == Kind::Trap), "{found:?}");
        !found.is_empty()
    }

    #[test]
    fn only_live_calls_reach_a_function() {
        assert!(reaches("", "call.uni target, ();"));
        assert!(!reaches("", "ret;"));
        assert!(!reaches("", "exit; call.uni target, ();"));
    }

    #[test]
    fn an_indirect_call_needs_the_address_and_the_prototype() {
        assert!(reaches("", &format!("mov.b64 %rd1, target; {INDIRECT_CALL}")));
        assert!(!reaches("", INDIRECT_CALL));
        assert!(!reaches("", "mov.b64 %rd1, target; ret;"));
        let other = "p: .callprototype ()_ (.param .align 8 .b8 _[16]); call %rd1, (param0), p;";
        assert!(!reaches("", &format!("mov.b64 %rd1, target; {other}")));
    }

    #[test]
    fn addresses_are_followed_through_initializers() {
        let tables = ".global .align 1 .u8 PACKED[9] = {1, 0xFF(target), 0xFF00(target)};
                      .global .align 8 .u64 OUTER = generic(PACKED);";
        assert!(reaches(tables, &format!("mov.b64 %rd2, OUTER; {INDIRECT_CALL}")));
        assert!(!reaches(tables, INDIRECT_CALL));
    }

    #[test]
    fn a_method_is_reached_only_through_its_vtable_slot() {
        let vtable = ".global .align 8 .u64 anon_$_1[5] = {0, 4, 4, 0, target};";
        let call = |load| format!("mov.b64 %rd2, anon_$_1; {load} {INDIRECT_CALL}");
        assert!(reaches(vtable, &call("ld.b64 %rd1, [%rd2+32];")));
        assert!(!reaches(vtable, &call("ld.b64 %rd1, [%rd2+24];")));
        assert!(!reaches(vtable, &call("ld.b64 %rd3, [%rd2+24]; mov.b64 %rd1, %rd3;")));
        assert!(reaches(vtable, &call("add.s64 %rd3, %rd2, 8; ld.b64 %rd1, [%rd3+24];")));
        assert!(reaches(vtable, &call("ld.param.b64 %rd1, [main_param_0];")));

        let array = ".global .align 8 .u64 anon_$_1[2] = {0, target};";
        assert!(reaches(array, &call("ld.b64 %rd1, [%rd4];")));
    }
}
