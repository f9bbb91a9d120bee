//! Recognizes the loops that a counter brings to an end: over a range, or over a slice.

use std::collections::HashMap;

use warpring_ptx::Operand;

use super::cycles::{Graph, Places};
use crate::program::{Flow, Function, Instruction};

const INTEGERS: &[&str] = &["b16", "b32", "b64", "s16", "s32", "s64", "u16", "u32", "u64"];

/// A place that control cannot pass for ever while it stays in `component`.
pub(super) fn bounded_place(
    function: &Function,
    graph: &Graph,
    component: &Places,
) -> Option<usize> {
    let mut remaining = component.clone();
    while let Some(place) = remaining.pop_first() {
        let places = graph.straight_path(component, place);
        for covered in &places {
            remaining.remove(covered);
        }
        if (Path { function, component, places }).is_bounded() {
            return Some(place);
        }
    }
    None
}

/// A [straight path](Graph::straight_path) in a component.
struct Path<'f, 'a> {
    function: &'f Function<'a>,
    component: &'f Places,
    places: Vec<usize>,
}

/// What a register holds, somewhere on a path.
#[derive(Clone, Copy)]
enum Value<'a> {
    /// What this register held at the path's start, plus an amount that is the same on each pass.
    /// The amount is known if it is a constant.
    Sum(&'a str, Option<i64>),
    /// A predicate that has this value whenever a [`Sum`](Self::Sum) on this register equals a bound.
    AtBound(&'a str, bool),
    Unknown,
}

#[derive(Default)]
struct Registers<'a>(HashMap<&'a str, Value<'a>>);

impl<'a> Registers<'a> {
    fn get(&self, register: &'a str) -> Value<'a> {
        self.0.get(register).copied().unwrap_or(Value::Sum(register, Some(0)))
    }
}

impl<'a> Path<'_, 'a> {
    /// Whether each pass adds the same step to a counter, and one of these holds:
    ///
    /// - The step is odd, so the counter takes every value in turn, even if it wraps. And a branch
    ///   leaves the component when the counter equals a bound.
    /// - The counter is an address that each pass accesses. No valid program walks through all of
    ///   the address space, since most of it is not mapped.
    fn is_bounded(&self) -> bool {
        let mut registers = Registers::default();
        let (mut tested, mut accessed) = (Vec::new(), Vec::new());
        for &place in &self.places {
            let instruction = &self.function.body[place];
            if let Some((predicate, leaves_if)) = self.exit(place)
                && let Value::AtBound(counter, holds) = registers.get(predicate)
                && holds == leaves_if
            {
                tested.push(counter);
            }
            if let ("ld" | "st", None, Some(address)) =
                (instruction.opcode, &instruction.guard, instruction.address())
                && let Value::Sum(counter, _) = registers.get(address.base)
            {
                accessed.push(counter);
            }
            let value = self.result(instruction, &registers).unwrap_or(Value::Unknown);
            registers.0.extend(instruction.destinations().into_iter().map(|name| (name, value)));
        }
        let step = |counter| match registers.get(counter) {
            Value::Sum(from, step) if from == counter => {
                step.filter(|_| self.writers(counter).all(|place| self.places.contains(place)))
            }
            _ => None,
        };
        tested.into_iter().filter_map(step).any(|step| step % 2 != 0)
            || accessed
                .into_iter()
                .filter_map(step)
                .any(|step| step != 0 && step.unsigned_abs() < 1 << 24)
    }

    /// If a branch can leave the component: its predicate, and the value at which it does.
    fn exit(&self, place: usize) -> Option<(&'a str, bool)> {
        let branch = &self.function.body[place];
        let (predicate, jumps_if) = match *branch.guard.as_ref()? {
            Operand::Not(name) => (name, false),
            ref plain => (plain.name()?, true),
        };
        let is_outside = |place: &usize| !self.component.contains(place);
        match &branch.flow {
            Flow::Jump(_) if is_outside(&(place + 1)) => Some((predicate, !jumps_if)),
            Flow::Jump(targets) if targets.iter().all(is_outside) => Some((predicate, jumps_if)),
            _ => None,
        }
    }

    fn result(
        &self,
        instruction: &Instruction<'a>,
        registers: &Registers<'a>,
    ) -> Option<Value<'a>> {
        let (ty, modifiers) = instruction.modifiers.split_last()?;
        if instruction.guard.is_some() || instruction.name(0).is_none() || !INTEGERS.contains(ty) {
            return None;
        }
        // Of two sources, one must be fixed.
        let (varying, fixed) = if self.is_fixed(instruction, 1) { (2, 1) } else { (1, 2) };
        let Value::Sum(counter, sum) = registers.get(instruction.name(varying)?) else {
            return None;
        };
        match (instruction.opcode, modifiers) {
            ("mov", []) => Some(Value::Sum(counter, sum)),
            _ if !self.is_fixed(instruction, fixed) => None,
            ("add", []) => {
                let added = instruction.integer(fixed);
                Some(Value::Sum(counter, sum.zip(added).map(|(a, b)| a.wrapping_add(b))))
            }
            ("setp", [relation]) => {
                Some(Value::AtBound(counter, matches!(*relation, "eq" | "le" | "ge" | "ls" | "hs")))
            }
            _ => None,
        }
    }

    /// Whether an operand is the same on each pass. A register that nothing writes may be a clock.
    fn is_fixed(&self, instruction: &Instruction<'a>, operand: usize) -> bool {
        instruction.integer(operand).is_some()
            || instruction.name(operand).is_some_and(|register| {
                self.function.writers.contains_key(register)
                    && self.writers(register).next().is_none()
            })
    }

    /// The places in the component that write a register.
    fn writers(&self, register: &str) -> impl Iterator<Item = &usize> {
        let all = self.function.writers.get(register).into_iter().flatten();
        all.filter(|place| self.component.contains(place))
    }
}
