//! Lets the registers that live within one basic block share storage.
//!
//! A kernel has thousands of virtual registers, so a full H100's lanes would take gigabytes.

use std::ops::Range;

use super::program::{Instruction, Program, register};

#[derive(Clone, Copy)]
struct Lifetime {
    /// The one block that names the register, if that block writes it before it reads it.
    block: Option<usize>,
    last_use: usize,
}

/// Each defined function's index and instructions.
pub fn bodies(program: &Program) -> Vec<(usize, Range<usize>)> {
    let functions = program.functions.iter().enumerate();
    let mut starts: Vec<_> = functions.filter_map(|(index, it)| Some((it.start?, index))).collect();
    starts.sort_unstable();
    let ends = starts.iter().skip(1).map(|&(start, _)| start).chain([program.code.len()]);
    starts.iter().zip(ends).map(|(&(start, index), end)| (index, start..end)).collect()
}

pub fn compact(program: &mut Program, block_starts: &[bool]) {
    for (index, body) in bodies(program) {
        let (function, code) = (&mut program.functions[index], &mut program.code[body.clone()]);
        let lifetimes = lifetimes(code, &block_starts[body], function.registers);
        let mut places: Vec<_> = (0..register::FIRST_FREE).map(Some).collect();
        places.resize(function.registers, None);
        let (mut count, mut free) = (register::FIRST_FREE, Vec::new());
        for (at, instruction) in code.iter_mut().enumerate() {
            let mut ended = Vec::new();
            let mut rename = |old: u32| {
                let local = lifetimes[old as usize].filter(|it| it.block.is_some());
                let new = *places[old as usize].get_or_insert_with(|| {
                    local.and_then(|_| free.pop()).unwrap_or_else(|| {
                        count += 1;
                        count - 1
                    })
                });
                let ends = local.is_some_and(|it| it.last_use == at);
                if ends && old >= register::FIRST_FREE && !ended.contains(&new) {
                    ended.push(new);
                }
                new
            };
            instruction.operands.iter_mut().for_each(|it| it.register = rename(it.register));
            instruction.destination = rename(instruction.destination);
            free.append(&mut ended);
        }
        function.registers = count as usize;
    }
}

fn lifetimes(code: &[Instruction], block_starts: &[bool], count: usize) -> Vec<Option<Lifetime>> {
    let (mut lifetimes, mut block) = (vec![None::<Lifetime>; count], 0);
    for (at, instruction) in code.iter().enumerate() {
        if block_starts[at] {
            block = at;
        }
        let reads = instruction.operands.map(|it| (it.register, false));
        for (register, writes) in reads.into_iter().chain([(instruction.destination, true)]) {
            let lifetime = &mut lifetimes[register as usize];
            let is_local = lifetime.map_or(writes, |it| it.block == Some(block));
            *lifetime = Some(Lifetime { block: is_local.then_some(block), last_use: at });
        }
    }
    lifetimes
}
