//! Tells which instructions have a side effect that `ptxas` must keep.

use std::collections::{HashMap, HashSet};

use super::cycles::Places;
use crate::program::{Function, Instruction};

/// The places of the instructions that may have no side effect.
pub(super) fn places_without(function: &Function) -> Places {
    let stack = stack_addresses(function);
    (0..function.body.len()).filter(|&place| !has_effect(&function.body[place], &stack)).collect()
}

/// Shuffles, votes and relaxed loads have none: `ptxas` drops them if their result is unused. A call
/// does not count either, since `ptxas` may inline a function that has none.
fn has_effect(instruction: &Instruction, stack: &HashSet<&str>) -> bool {
    // `ptxas` can keep a stack variable in a register, and then no access remains. The audit has
    // refused atomics on the stack.
    let is_off_stack = !instruction.has_any(&["local", "param"])
        && instruction.address().is_some_and(|address| !stack.contains(address.base));
    instruction.guard.is_none()
        && match instruction.opcode {
            "pmevent" | "nanosleep" | "bar" | "barrier" | "fence" | "membar" | "atom" | "red" => {
                true
            }
            "st" => instruction.has_any(&["relaxed", "release"]) || is_off_stack,
            "ld" => instruction.has("acquire") || instruction.has("volatile") && is_off_stack,
            _ => false,
        }
}

/// The registers that may hold the generic address of a stack variable, of this function or of a
/// caller: the 64-bit values that come from such an address, from the stack or from a parameter.
fn stack_addresses<'a>(function: &Function<'a>) -> HashSet<&'a str> {
    let mut pending = Vec::new();
    let mut users = HashMap::<_, Vec<_>>::new();
    let is_wide = |it: &&Instruction| it.opcode != "setp" && it.has_any(&["b64", "s64", "u64"]);
    for instruction in function.body.iter().filter(is_wide) {
        let is_from_host = function.is_entry
            && instruction.address().is_some_and(|it| function.parameters.contains(&it.base));
        if instruction.has_any(&["local", "param"]) && !is_from_host {
            pending.extend(instruction.destinations());
        }
        instruction.names().for_each(|name| users.entry(name).or_default().push(instruction));
    }
    let mut found = HashSet::new();
    while let Some(register) = pending.pop() {
        if found.insert(register) {
            pending.extend(users[register].iter().flat_map(|user| user.destinations()));
        }
    }
    found
}
