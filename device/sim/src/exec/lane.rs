//! One thread of a grid: its registers, its stack and the loop that runs its instructions.

use std::ops::Range;
use std::sync::atomic::{Ordering, fence};

use super::access::{Port, Private, misaligned};
use super::{Launch, WARP_SIZE};
use crate::clock::Clock;
use crate::code::Fault;
use crate::device::DEVICE;
use crate::math::outcome;
use crate::ptx::Program;
use crate::ptx::program::{FUNCTION_BASE, Function, MAX_STACK, Meeting, Op, Special, register};
use crate::weak::{Access, Kind};
use crate::{Code, POISON, POISON_WORD};

const MAX_CALL_DEPTH: usize = 256;

/// What a lane can see beyond itself.
pub struct Surroundings<'a, 'p> {
    pub launch: &'a Launch,
    pub clock: &'a Clock,
    pub port: &'a mut Port<'p>,
    pub shared: &'a mut [u8],
    /// The block's position in the grid, counted along x first.
    pub block: u64,
    /// The block's place among the resident ones.
    pub slot: usize,
}

/// What a lane brings to a warp operation.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub meeting: Meeting,
    pub mask: u32,
    pub value: u64,
    pub selector: u64,
    pub destination: u32,
}

/// Why a lane stopped running.
pub enum Pause {
    Preempted,
    Exited,
    /// It asked to sleep for this many nanoseconds.
    Sleep(u32),
    Meet(Arrival),
    Barrier {
        id: u32,
        threads: u32,
    },
}

/// One active call.
#[derive(Clone, Copy, Default)]
struct Frame {
    function: usize,
    /// Where its registers start and end.
    registers: (usize, usize),
    /// Where its local memory starts and ends.
    stack: (usize, usize),
}

/// A frame that is waiting for a call to return.
struct Caller {
    frame: Frame,
    call: usize,
    resume_at: usize,
}

#[derive(Default)]
pub struct Lane {
    /// The thread's position in its block, counted along x first.
    thread: u32,
    next: usize,
    frame: Frame,
    callers: Vec<Caller>,
    /// Never shrinks or is cleared, which keeps calls and launches cheap.
    registers: Vec<u64>,
    stack: Vec<u8>,
}

impl Lane {
    /// Puts the lane at the start of a kernel.
    pub fn start(&mut self, launch: &Launch, thread: u32) {
        let kernel = &launch.program.functions[launch.kernel];
        self.thread = thread;
        self.frame = Frame::default();
        self.callers.clear();
        self.stack.clear();
        self.enter(launch.kernel, kernel);
        for (place, bytes) in kernel.signature.parameters.iter().zip(&launch.arguments) {
            self.stack[place.clone()].copy_from_slice(bytes);
        }
    }

    /// The instruction that ran last.
    pub fn position(&self) -> usize {
        self.next.saturating_sub(1)
    }

    /// How many calls deep the lane is, and the instruction that it runs next.
    pub fn next_instruction(&self) -> (usize, usize) {
        (self.callers.len(), self.next)
    }

    /// The value of an operand of the instruction that runs next.
    pub fn next_operand(&self, program: &Program, index: usize) -> u64 {
        let operand = program.code[self.next].operands[index];
        let register = self.registers[self.frame.registers.0 + operand.register as usize];
        register.wrapping_add(operand.constant)
    }

    /// Sets a register of the current frame.
    pub fn set(&mut self, register: u32, value: u64) {
        self.registers[self.frame.registers.0 + register as usize] = value;
    }

    /// Opens a frame above the current one.
    fn enter(&mut self, index: usize, function: &Function) {
        let registers = self.frame.registers.1;
        let stack = self.frame.stack.1.next_multiple_of(function.frame_align);
        self.frame = Frame {
            function: index,
            registers: (registers, registers + function.registers),
            stack: (stack, stack + function.frame_size),
        };
        if self.registers.len() < self.frame.registers.1 {
            self.registers.resize(self.frame.registers.1, POISON_WORD);
        }
        self.stack.resize(self.frame.stack.1, POISON);
        self.set(register::ZERO, 0);
        self.set(register::FRAME, stack as u64);
        self.next = function.start.unwrap_or_default();
    }

    fn copy(&mut self, from: (usize, &[Range<usize>]), to: (usize, &[Range<usize>])) {
        for (source, target) in from.1.iter().zip(to.1) {
            let source = from.0 + source.start..from.0 + source.end;
            self.stack.copy_within(source, to.0 + target.start);
        }
    }

    fn call(&mut self, program: &Program, call: usize, address: u64) -> Result<(), Box<Fault>> {
        let index = address.wrapping_sub(FUNCTION_BASE) as usize;
        let callee = program.functions.get(index);
        let Some(callee) = callee.filter(|it| it.start.is_some() && !it.is_kernel) else {
            let message = format!("{address:#x} is not the address of a device function");
            return Err(Fault::new(Code::INVALID_PC, message));
        };
        let (ours, theirs) = (&program.calls[call], &callee.signature);
        let alike = |a: &[Range<usize>], b: &[Range<usize>]| {
            a.iter().map(Range::len).eq(b.iter().map(Range::len))
        };
        if !alike(&ours.parameters, &theirs.parameters)
            || !(ours.results.is_empty() || alike(&ours.results, &theirs.results))
        {
            let message = format!("the call does not match the signature of `{}`", callee.name);
            return Err(Fault::new(Code::ILLEGAL_INSTRUCTION, message));
        }
        let frame = self.frame;
        if self.callers.len() == MAX_CALL_DEPTH || frame.stack.1 + callee.frame_size > MAX_STACK {
            return Err(Fault::new(Code::HARDWARE_STACK_ERROR, "stack overflow"));
        }
        self.callers.push(Caller { frame, call, resume_at: self.next });
        self.enter(index, callee);
        let target = (self.frame.stack.0, &theirs.parameters[..]);
        self.copy((frame.stack.0, &ours.parameters), target);
        Ok(())
    }

    fn return_to(&mut self, program: &Program, caller: &Caller) {
        let results = &program.functions[self.frame.function].signature.results;
        let target = (caller.frame.stack.0, &program.calls[caller.call].results[..]);
        self.copy((self.frame.stack.0, results), target);
        self.frame = caller.frame;
        self.stack.truncate(self.frame.stack.1);
        self.next = caller.resume_at;
    }

    /// Runs until the lane has to wait or `fuel` instructions are used up.
    pub fn run(&mut self, around: &mut Surroundings, fuel: &mut u32) -> Result<Pause, Box<Fault>> {
        let program = &*around.launch.program;
        let code = &program.code[..];
        let thread = around.launch.first_thread(around.slot) + self.thread as usize;
        let mut left = *fuel;
        let mut next = self.next;
        let mut registers = &mut self.registers[self.frame.registers.0..];
        macro_rules! private {
            () => {
                Private { stack: &mut self.stack, shared: around.shared, slot: around.slot }
            };
        }
        let outcome = loop {
            if left == 0 {
                break Ok(Pause::Preempted);
            }
            left -= 1;
            let instruction = &code[next];
            next += 1;
            let operand = |index: usize| {
                let operand = &instruction.operands[index];
                registers[operand.register as usize].wrapping_add(operand.constant)
            };
            let (a, mode) = (operand(0), instruction.mode);
            let access = |order| Access {
                thread,
                instruction: next as u32 - 1,
                order,
                address: a,
                size: mode.ty.size(),
            };
            let value = match instruction.op {
                Op::Add => a.wrapping_add(operand(1)),
                Op::And => a & operand(1),
                Op::Or => a | operand(1),
                Op::Xor => a ^ operand(1),
                Op::Select if operand(2) & 1 == 1 => a,
                Op::Select => operand(1),
                Op::Compute(function) => function(mode, a, operand(1), operand(2)),
                Op::Special(special) => around.special(special, self.thread),
                Op::Aligned if a & (operand(1) - 1) == 0 => a,
                Op::Aligned => break Err(misaligned(a, operand(1))),
                Op::Load(space, order) => {
                    match around.port.load(private!(), space, access(order)) {
                        Ok(value) => mode.ty.extend(value),
                        Err(fault) => break Err(fault),
                    }
                }
                Op::Store(space, order) => {
                    match around.port.store(private!(), space, access(order), operand(1)) {
                        Ok(()) => continue,
                        Err(fault) => break Err(fault),
                    }
                }
                Op::Atomic(space, order, function) => {
                    let (b, c) = (operand(1), operand(2));
                    let change = move |old| function(mode, old, b, c);
                    let reads = order.acquires || instruction.destination != register::SINK;
                    let kind = if reads { Kind::Atomic } else { Kind::Reduction };
                    match around.port.update(private!(), space, access(order), kind, change) {
                        Ok(old) => old,
                        Err(fault) => break Err(fault),
                    }
                }
                Op::Fence(order) => {
                    if let Some(model) = &mut around.port.model {
                        model.fence(thread, order);
                    }
                    fence(Ordering::SeqCst);
                    continue;
                }
                Op::Branch(target) => {
                    if a & 1 == 1 {
                        next = target as usize;
                    }
                    continue;
                }
                Op::BranchTable(len) if (a as u32) < len => {
                    next += a as u32 as usize;
                    continue;
                }
                Op::BranchTable(_) => {
                    break Err(Fault::new(Code::INVALID_PC, "the index is outside the table"));
                }
                Op::Call(call) => {
                    self.next = next;
                    if let Err(fault) = self.call(program, call as usize, a) {
                        break Err(fault);
                    }
                    (next, registers) = (self.next, &mut self.registers[self.frame.registers.0..]);
                    continue;
                }
                Op::Return => {
                    let Some(caller) = self.callers.pop() else {
                        break Ok(Pause::Exited);
                    };
                    self.return_to(program, &caller);
                    (next, registers) = (self.next, &mut self.registers[self.frame.registers.0..]);
                    continue;
                }
                Op::Exit => break Ok(Pause::Exited),
                Op::Trap => break Err(Fault::new(Code::LAUNCH_FAILED, "trap")),
                Op::Sleep => break Ok(Pause::Sleep(a as u32)),
                Op::Meet(meeting) => {
                    break Ok(Pause::Meet(Arrival {
                        meeting,
                        mask: operand(2) as u32,
                        value: mode.ty.truncate(a),
                        selector: operand(1),
                        destination: instruction.destination,
                    }));
                }
                Op::Barrier => {
                    let (id, threads) = (a as u32, operand(1) as u32);
                    break Ok(Pause::Barrier { id, threads });
                }
            };
            registers[instruction.destination as usize] = value;
        };
        (self.next, *fuel) = (next, left);
        outcome
    }
}

impl Surroundings<'_, '_> {
    /// Tells the memory model that these threads of the block have met at a barrier.
    pub fn synchronize(&mut self, threads: impl Iterator<Item = usize>) {
        if let Some(model) = &mut self.port.model {
            let first = self.launch.first_thread(self.slot);
            model.barrier(threads.map(|thread| first + thread));
        }
    }

    fn special(&self, special: Special, thread: u32) -> u64 {
        let coordinate = |position: u64, sizes: [u32; 3], axis: u8| {
            let (lower, size) = (&sizes[..axis.into()], sizes[usize::from(axis)]);
            lower.iter().fold(position, |it, &n| it / u64::from(n)) % u64::from(size)
        };
        let lane = thread % WARP_SIZE;
        match special {
            Special::Thread(axis) => coordinate(thread.into(), self.launch.block, axis),
            Special::BlockSize(axis) => self.launch.block[usize::from(axis)].into(),
            Special::Block(axis) => coordinate(self.block, self.launch.grid, axis),
            Special::GridSize(axis) => self.launch.grid[usize::from(axis)].into(),
            Special::Lane => lane.into(),
            Special::Warp => (thread / WARP_SIZE).into(),
            Special::LaneMask(outcomes) => {
                let own = 1_u64 << lane;
                let pick = |outcome, lanes| if outcomes & outcome == 0 { 0 } else { lanes };
                pick(outcome::LESS, own - 1)
                    | pick(outcome::EQUAL, own)
                    | pick(outcome::GREATER, !(2 * own - 1))
            }
            Special::Multiprocessor => self.block % u64::from(DEVICE.shape.multiprocessors),
            Special::Clock => self.clock.now(),
            Special::Timer(shift) => self.clock.global_timer() >> shift,
        }
    }
}
