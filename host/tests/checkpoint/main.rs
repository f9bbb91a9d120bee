//! Checkpoint files: damage, changed programs, crashes, and the stored files of each version.
//!
//! The file is the same for both back ends, so these run on the CPU alone.

mod actors;
mod allocation;
#[cfg(target_os = "linux")]
mod crashes;
mod damage;
mod migration;
mod mutation;
mod repair;
mod sample;
mod settings;
mod timing;
mod types;
mod values;
mod version2;
mod versions3to5;

use std::fs;
use std::time::Duration;

use warpring::{Backend, Checkpoint, CheckpointError, Program, Runtime, block_on};

fn runtime(program: Program) -> Runtime {
    let builder = Runtime::builder(program).backend(Backend::Cpu).threads(1);
    builder.drain_grace(Duration::from_millis(50)).build().unwrap()
}

/// The contents of a checkpoint of `runtime`.
fn saved(runtime: &Runtime, extra: &[u8]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state");
    block_on(runtime.checkpoint(&path, extra)).unwrap();
    fs::read(path).unwrap()
}

fn restored(bytes: &[u8], program: Program) -> Runtime {
    let runtime = runtime(program);
    block_on(runtime.restore(Checkpoint::from_bytes(bytes, program).unwrap())).unwrap();
    runtime
}

#[track_caller]
fn refusal(bytes: &[u8], program: Program) -> CheckpointError {
    Checkpoint::from_bytes(bytes, program).unwrap_err()
}
