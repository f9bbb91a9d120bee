//! The `warpring` command.

mod bench;
#[cfg(feature = "cluster")]
mod cluster;
mod devices;
mod monitor;
mod new;
mod pbit;
mod sim;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use warpring::{Backend, Program, Runtime, include_program};
use warpring_actors::Messaging;

const PROGRAM: Program = include_program!(Messaging);

/// Persistent actors on CPU threads or in one resident GPU kernel.
#[derive(Parser)]
#[command(name = "warpring", version)]
#[cfg_attr(
    not(feature = "cluster"),
    command(after_help = "`node` and `cluster` need a build with `--features cluster`.")
)]
enum Command {
    /// Write a small project: a crate of actors, and an application that runs them
    New(new::Options),
    /// Run a program with a simulated GPU in place of the NVIDIA driver
    Sim(sim::Options),
    /// Flag the rows of a CSV file whose value is far from their key's earlier values
    Monitor(monitor::Options),
    /// Sample Ising models, find their partition functions, and cut graphs
    #[command(subcommand)]
    Pbit(pbit::Command),
    /// Measure the runtime, and check every result against a sequential implementation
    Bench(bench::Options),
    /// List the back ends and devices, and say what is missing
    Devices,
    /// Serve the bundled actors as a node of a cluster, until Ctrl-C
    #[cfg(feature = "cluster")]
    Node(cluster::node::Options),
    /// Look at a cluster, and deal with what it has set aside or lost
    #[cfg(feature = "cluster")]
    #[command(subcommand)]
    Cluster(cluster::command::Command),
}

#[derive(Clone, Copy, ValueEnum)]
enum BackendChoice {
    /// A usable GPU, else the CPU
    Auto,
    /// CPU threads
    Cpu,
    /// An NVIDIA GPU, or an error
    Cuda,
}

impl From<BackendChoice> for Backend {
    fn from(choice: BackendChoice) -> Self {
        match choice {
            BackendChoice::Auto => Self::Auto,
            BackendChoice::Cpu => Self::Cpu,
            BackendChoice::Cuda => Self::Cuda,
        }
    }
}

/// Says where the actors ran, and why if that is not the GPU.
fn backend_line(runtime: &Runtime, reason: Option<&str>) -> String {
    let reason = reason.or(runtime.fallback_reason());
    let reason = reason.map_or(String::new(), |reason| format!(", since {reason}"));
    format!("back end: {} ({}){reason}", runtime.backend(), runtime.device_name())
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::New(options) => new::run(options).map(|()| ExitCode::SUCCESS),
        Command::Sim(options) => sim::run(&options),
        Command::Monitor(options) => monitor::run(&options),
        Command::Bench(options) => bench::run(&options).map(|()| ExitCode::SUCCESS),
        Command::Pbit(command) => pbit::run(command).map(|()| ExitCode::SUCCESS),
        Command::Devices => devices::run().map(|()| ExitCode::SUCCESS),
        #[cfg(feature = "cluster")]
        Command::Node(options) => cluster::node::run(&options).map(|()| ExitCode::SUCCESS),
        #[cfg(feature = "cluster")]
        Command::Cluster(command) => cluster::command::run(&command).map(|()| ExitCode::SUCCESS),
    };
    let is_closed_pipe = |error: &anyhow::Error| {
        (error.downcast_ref::<io::Error>())
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    };
    match result {
        Err(error) if !is_closed_pipe(&error) => {
            // `eprintln!` would panic if standard error is closed too.
            drop(writeln!(io::stderr(), "error: {error:#}"));
            ExitCode::FAILURE
        }
        Err(_) => ExitCode::SUCCESS,
        Ok(code) => code,
    }
}
