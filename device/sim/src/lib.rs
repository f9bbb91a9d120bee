//! A stand-in for `libcuda.so.1` that interprets PTX on the CPU.
//!
//! It lets unchanged host code and the PTX that ships with it run where there is no GPU. It is a
//! test tool: a pass is evidence about logic, never about speed or hardware. `docs/simulator.md`
//! lists what it checks, its settings and the faults that it can inject.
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
