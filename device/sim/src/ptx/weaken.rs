//! Weakens one ordering of a module, so that a test can show that it notices.

use super::Program;
use super::order::Order;
use super::program::Op;

/// Orderings whose lines end in the same such comment are copies of one, and are weakened together.
const LABEL: &str = "// order:";

/// One ordering: its name, or else its number, and its instructions.
type Mutant = (String, Vec<usize>);

fn order(op: &mut Op) -> Option<&mut Order> {
    match op {
        Op::Load(_, order) | Op::Store(_, order) | Op::Atomic(_, order, _) | Op::Fence(order) => {
            Some(order).filter(|it| it.acquires || it.releases)
        }
        _ => None,
    }
}

fn mutants(program: &Program) -> Vec<Mutant> {
    let lines: Vec<_> = program.source.lines().collect();
    let mut mutants = Vec::<Mutant>::new();
    for at in (0..program.code.len()).filter(|&at| order(&mut { program.code[at].op }).is_some()) {
        let line = program.lines[at];
        let label = lines[line as usize - 1].split_once(LABEL).map(|(_, name)| name.trim());
        let is_same = |it: &&mut Mutant| label == Some(&it.0) || program.lines[it.1[0]] == line;
        match mutants.iter_mut().find(is_same) {
            Some((_, instructions)) => instructions.push(at),
            None => {
                let name = label.map_or((mutants.len() + 1).to_string(), Into::into);
                mutants.push((name, vec![at]));
            }
        }
    }
    mutants
}

/// A line for each ordering: its name, how many instructions it has, and the first of them.
pub fn list(program: &Program) -> String {
    let mut list = String::from("the module's orderings are:");
    for (name, instructions) in mutants(program) {
        let (copies, first) = (instructions.len(), program.quote(instructions[0]));
        list += &format!("\nordering\t{name}\t{copies}\t{first}");
    }
    list
}

/// Makes the ordering with this name or number relaxed, if the module has it. To refuse any other module
/// would fail a test that does not need the ordering.
pub fn weaken(program: &mut Program, wanted: &str) {
    let mutants = mutants(program);
    let numbered = wanted.parse::<usize>().ok().and_then(|it| mutants.get(it.checked_sub(1)?));
    let Some((_, instructions)) = numbered.or(mutants.iter().find(|it| it.0 == wanted)) else {
        return;
    };
    for &at in instructions {
        if let Some(order) = order(&mut program.code[at].op) {
            *order = Order { scope: order.scope, ..Order::default() };
        }
    }
}
