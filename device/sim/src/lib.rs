//! A stand-in for `libcuda.so.1` that interprets PTX on the CPU.
//!
//! It lets unchanged host code and the PTX that ships with it run where there is no GPU. It is a
//! test tool: a pass is evidence about logic, never about speed or hardware. `docs/simulator.md`
//! lists what it checks, and its settings.
//!
//! The public items are the C entry points in [`driver`]. Behind them:
//!
//! | module | job |
//! | --- | --- |
//! | `ptx` | decodes parsed PTX into a flat list of simple instructions |
//! | `math` | the ISA's integer and floating-point arithmetic |
//! | `exec` | runs one grid: lanes, warps and their seeded schedule |
//! | `costs` | counts what each pass of a warp costs |
//! | `weak` | the PTX memory model: finds races, and delays stores to the host |
//! | `memory` | the device's address space |
//! | `device`, `queue` | the one simulated device, and the order of work on its streams |
//! | `settings`, `clock` | the environment, injected faults and the timer |
//!
//! Where CUDA promises little, the simulator gives little:
//!
//! - New memory holds bytes of `0xA5`. So does a shuffle from an absent lane, and an integer division by zero.
//! - The device address of mapped memory is never its host address, and freed addresses are not soon used again.
//! - The elements of a vector load or store are separate accesses, made from last to first.
//! - `activemask` names only the calling lane.
//! - During a capture, allocating, freeing, loading and waiting fail and spoil it, unless the capture modes allow them.
//!   `cuCtxSynchronize` does so in any mode.
//! - A grid that does not fit beside the running ones waits until it does.
//! - Allocating, freeing, loading a module, a kernel's first lookup, pageable copies and the null stream wait for all earlier work.

mod capture;
mod clock;
mod code;
mod costs;
mod device;
pub mod driver;
mod exec;
mod math;
mod memory;
mod ptx;
mod queue;
mod settings;
mod weak;

pub use code::Code;

/// The byte that fills memory which nothing has written yet.
pub const POISON: u8 = 0xA5;

/// [`POISON`] in every byte of a register.
const POISON_WORD: u64 = u64::from_ne_bytes([POISON; 8]);

/// Prints one line to stderr, in one write so that other threads cannot split it.
fn report(message: impl std::fmt::Display) {
    use std::io::Write;
    let line = format!("warpring-sim: {message}\n");
    // The result code still tells the caller if stderr is closed.
    let _ = std::io::stderr().write_all(line.as_bytes());
}
