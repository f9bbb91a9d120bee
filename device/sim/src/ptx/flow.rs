//! Control flow: where basic blocks begin, and where lanes that have diverged meet again.

use super::program::{FUNCTION_BASE, Op, Program, register};

/// The instructions that can run after instruction `at`, within its function.
pub fn successors(program: &Program, at: usize) -> Vec<usize> {
    let instruction = &program.code[at];
    match instruction.op {
        Op::Branch(target) if instruction.operands[0].register == register::ZERO => {
            vec![target as usize]
        }
        Op::Branch(target) => vec![target as usize, at + 1],
        Op::BranchTable(len) => (at + 1..=at + len as usize).collect(),
        Op::Return | Op::Exit | Op::Trap => vec![],
        _ => vec![at + 1],
    }
}

/// For each instruction, whether a lane can come to it other than from the one before.
pub fn block_starts(program: &Program) -> Vec<bool> {
    let mut starts = vec![false; program.code.len()];
    for start in program.functions.iter().filter_map(|function| function.start) {
        starts[start] = true;
    }
    for (at, instruction) in program.code.iter().enumerate() {
        if let Op::Branch(_) | Op::BranchTable(_) = instruction.op {
            successors(program, at).into_iter().for_each(|next| starts[next] = true);
        }
    }
    starts
}

/// Each instruction's depth in the post-dominator tree. If the deepest lanes always run first, the
/// others wait for them at the first instruction that all paths share.
///
/// A path that never returns, such as a panic, does not count, and has the greatest depth.
pub fn post_dominator_depths(program: &Program) -> Vec<u32> {
    const NONE: usize = usize::MAX;
    let end = program.code.len();
    let mut next: Vec<_> = (0..end).map(|at| successors(program, at)).collect();
    for (at, instruction) in program.code.iter().enumerate() {
        match instruction.op {
            Op::Return => next[at] = vec![end],
            Op::Call(_) if never_returns(program, at) => next[at].clear(),
            _ => {}
        }
    }

    // The algorithm of Cooper, Harvey and Kennedy, on the reversed graph.
    let order = postorder_from_the_end(&next);
    let (mut rank, mut parent) = (vec![NONE; end + 1], vec![NONE; end + 1]);
    for (position, &at) in order.iter().enumerate() {
        rank[at] = position;
    }
    parent[end] = end;
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &at in order.iter().rev().skip(1) {
            let common_ancestor = |mut a: usize, mut b: usize| {
                while a != b {
                    if rank[a] < rank[b] { a = parent[a] } else { b = parent[b] }
                }
                a
            };
            let placed = next[at].iter().copied().filter(|&it| parent[it] != NONE);
            let found = placed.reduce(common_ancestor).unwrap_or(NONE);
            changed |= std::mem::replace(&mut parent[at], found) != found;
        }
    }

    let mut depths = vec![u32::MAX; end + 1];
    depths[end] = 0;
    for &at in order.iter().rev().skip(1) {
        depths[at] = depths[parent[at]] + 1;
    }
    depths
}

/// Whether the call at `at` is to a function that can reach no `ret`.
fn never_returns(program: &Program, at: usize) -> bool {
    let index = program.code[at].operands[0].constant.wrapping_sub(FUNCTION_BASE) as usize;
    let Some(start) = program.functions.get(index).and_then(|callee| callee.start) else {
        return false;
    };
    let (mut seen, mut open) = (std::collections::HashSet::new(), vec![start]);
    while let Some(at) = open.pop() {
        if let Op::Return = program.code[at].op {
            return false;
        }
        open.extend(successors(program, at).into_iter().filter(|&next| seen.insert(next)));
    }
    true
}

/// The nodes that reach the one after the last, in the postorder of a search backwards from it.
fn postorder_from_the_end(next: &[Vec<usize>]) -> Vec<usize> {
    let end = next.len();
    let mut unvisited = vec![Vec::new(); end + 1];
    for (at, successors) in next.iter().enumerate() {
        successors.iter().for_each(|&successor| unvisited[successor].push(at));
    }
    let (mut order, mut path, mut seen) = (Vec::new(), vec![end], vec![false; end]);
    while let Some(&at) = path.last() {
        match unvisited[at].pop() {
            Some(previous) if !std::mem::replace(&mut seen[previous], true) => path.push(previous),
            Some(_) => {}
            None => order.extend(path.pop()),
        }
    }
    order
}
