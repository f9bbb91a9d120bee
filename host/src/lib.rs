//! Persistent actors that run on CPU threads or inside one resident CUDA kernel.
//!
//! Write the actors in a `no_std` crate against [`warpring_core`], and run them from here:
//!
//! ```
//! # mod bank_actors {
//! #     use warpring_core::prelude::*;
//! #     #[data] pub struct Account { cents: u64 }
//! #     #[data] pub struct Deposit(pub u64);
//! #     impl Handler<Deposit> for Account {
//! #         type Reply = u64;
//! #         fn handle(&mut self, deposit: Deposit, _: &mut Context<'_>) -> Result<u64, Fault> {
//! #             self.cents += deposit.0;
//! #             Ok(self.cents)
//! #         }
//! #     }
//! #     actor!(Account: Deposit);
//! #     program!(pub Bank: Account);
//! # }
//! use bank_actors::{Account, Bank, Deposit};
//! use warpring::{LaunchOptions, Program, Runtime, block_on};
//!
//! block_on(async {
//!     // `include_program!(Bank)` also brings the program's device code.
//!     let runtime = Runtime::builder(Program::cpu_only::<Bank>()).build()?;
//!     let options = LaunchOptions::default();
//!     let accounts = runtime.launch_actors::<Account>("accounts", 1_000_000, options).await?;
//!     assert_eq!(accounts.actor(42)?.ask(Deposit(100)).await?, 100);
//!     runtime.shutdown().await
//! })?;
//! # Ok::<(), warpring::Error>(())
//! ```
//!
//! The futures work on any executor. Code with no executor wraps them in [`block_on`].
//!
//! | feature | effect |
//! | --- | --- |
//! | `ptx` | Builds the device code and checks the shared layouts. Needs no CUDA library. |
//! | `cuda` | Adds the CUDA back end. Implies `ptx`. |
//! | `tracing` | Emits events for lifecycle, faults, dead letters and the handlers' logs. |
//! | `metrics` | Publishes counters, depths and latencies to the installed recorder. |
//! | `bench` | Adds the module `bench`, the harness behind `warpring bench`. |

#[cfg(feature = "bench")]
#[doc(inline)]
pub use warpring_bench as bench;
pub use warpring_core::{Addr, Buffer, Fault, KeyedAddr, Timer, Topic};
#[doc(inline)]
pub use warpring_partition::{Kernels, PartitionedKernel, PartitionedKey, RuntimeGroup, protocol};
#[doc(inline)]
pub use warpring_runtime::{
    ActorRef, ArrayError, AskError, Backend, Checkpoint, CheckpointError, DeadLetter, DeadReason,
    Device, Ensemble, Error, FaultEvent, Feed, ForeignMemory, Histogram, Kernel, KernelState,
    KeyRef, KeyedKernel, LaunchOptions, Loan, Location, LogLine, MemoryUse, Migrations, Mismatch,
    Missed, Observation, Policy, Program, RoundError, RoundFailure, RoundKernel, RoundOptions,
    RoundReport, Runtime, RuntimeBuilder, SendError, Stats, Supervision, Tier, Trace, Verification,
    block_on, compat, devices, include_program, kind, ring, untyped,
};
