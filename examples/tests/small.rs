//! Runs each example at a small size, on the CPU and on the simulator.
//!
//! The simulator needs the feature `cuda` and `WARPRING_SIM_DIR`. Without them it is ignored.

use std::env;
use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Failed, Trial};

const EXAMPLES: [(&str, &str); 14] = [
    ("ping-pong", "--size 300"),
    ("ring", "--size 130 --actors 50 --tokens 7"),
    ("counting", "--size 10000"),
    ("big", "--size 20 --actors 70"),
    ("banking", "--size 20 --actors 40 --tellers 50"),
    ("fibonacci", "--size 12"),
    ("sieve", "--size 1000"),
    ("life-by-messages", "--size 12 --generations 4"),
    ("bfs", "--size 1000"),
    ("features", "--size 3000 --customers 40 --terminals 30"),
    ("keys", "--size 1000"),
    ("saves", "--size 1000"),
    ("soak", "--size 10000 --actors 500"),
    ("scaling", "--size 1000"),
];

/// These also run on 1, 2 and 8 threads, with far more messages under way than an inbox holds.
const BURSTS: [(&str, &str); 5] = [
    ("fibonacci", "--size 23"),
    ("sieve", "--size 50000"),
    ("life-by-messages", "--size 100 --generations 4"),
    ("bfs", "--size 50000"),
    ("features", "--size 100000 --customers 2000 --terminals 3"),
];

fn command(name: &str, size: &str, backend: &str, threads: u32) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpring-examples"));
    command.args([name, "--backend", backend, "--threads", &threads.to_string()]);
    command.args(size.split(' '));
    command
}

fn run(mut command: Command, device: &str) -> Result<(), Failed> {
    let output = command.output()?;
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    match output.status.success() && stdout.contains(device) && stdout.ends_with("passed\n") {
        true => Ok(()),
        false => Err(format!("{stdout}{stderr}{}", output.status).into()),
    }
}

fn main() -> ExitCode {
    let simulator = env::var_os("WARPRING_SIM_DIR").filter(|_| cfg!(feature = "cuda"));
    let trials = EXAMPLES.into_iter().flat_map(|(name, size)| {
        let [cpu, mut sim] = ["cpu", "cuda"].map(|backend| command(name, size, backend, 2));
        sim.envs(simulator.iter().map(|folder| ("LD_LIBRARY_PATH", folder)));
        [
            Trial::test(format!("cpu::{name}"), || run(cpu, "cpu (2 threads)")),
            Trial::test(format!("sim::{name}"), || run(sim, "simulator"))
                .with_ignored_flag(simulator.is_none()),
        ]
    });
    let bursts = BURSTS.into_iter().flat_map(|(name, size)| {
        [1, 2, 8].map(|threads| {
            Trial::test(format!("cpu::{name}::{threads}-threads"), move || {
                run(command(name, size, "cpu", threads), &format!("cpu ({threads} thread"))
            })
        })
    });
    libtest_mimic::run(&Arguments::from_args(), trials.chain(bursts).collect()).exit_code()
}
