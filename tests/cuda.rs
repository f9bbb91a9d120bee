//! The command with the feature `cuda`: on the simulator, and with no driver.
//!
//! Each test puts its own `libcuda.so.1` first on the library path, so a real GPU changes nothing.
//! Those on the simulator are ignored unless `WARPRING_SIM_DIR` is what `scripts/build-sim` printed.

mod support;

use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, fs, io};

use flate2::read::GzDecoder;
use libtest_mimic::{Arguments, Trial};
use serde_json::{Value, json};
use support::{FLIGHT_COLUMNS, FLIGHTS, Outcome, file, generated, halves, run, warpring};

const SIM_DIR: &str = "WARPRING_SIM_DIR";

fn simulated(command: &mut Command, faults: &str) -> Outcome {
    let folder = env::var_os(SIM_DIR).expect("the simulator's folder");
    run(command.env("LD_LIBRARY_PATH", folder).env("WARPRING_SIM_FAULTS", faults))
}

/// The loader stops at a library that it cannot load, and so never finds an installed driver. A
/// binary that was linked against the driver would not even start.
fn driverless(command: &mut Command) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("libcuda.so.1"), "no library").unwrap();
    run(command.env("LD_LIBRARY_PATH", folder.path()))
}

/// JSON lines have every digit, so equal text means equal bits.
fn monitor(arguments: &str, backend: &str) -> Command {
    warpring(&format!("monitor {arguments} --format jsonl --backend {backend}"))
}

fn assert_same_as_cpu(content: &[u8], arguments: &str) -> Outcome {
    let input = file(content);
    let cpu = run(monitor(arguments, "cpu").arg(input.path())).ok();
    let gpu = simulated(monitor(arguments, "cuda").arg(input.path()), "").ok();
    assert!(gpu.stderr.contains("back end: cuda (Warpring PTX simulator"), "{}", gpu.stderr);
    assert!(cpu.stdout.lines().count() > 20);
    assert_eq!((gpu.counts(), &gpu.stdout), (cpu.counts(), &cpu.stdout));
    gpu
}

fn the_flights_give_the_same_bytes_as_on_the_cpu() {
    assert_same_as_cpu(FLIGHTS, FLIGHT_COLUMNS);
}

fn growth_gives_the_same_bytes_as_on_the_cpu() {
    let rows = generated(17_000, 3);
    let gpu = assert_same_as_cpu(rows.as_bytes(), "--key k --value v --min-history 2 --sigma 1");
    assert!(gpu.counts().contains(" 17000 keys"));
}

fn a_state_moves_between_the_simulator_and_the_cpu() {
    let whole = run(monitor(FLIGHT_COLUMNS, "cpu").arg(file(FLIGHTS).path())).ok();
    let (first, second) = halves(str::from_utf8(FLIGHTS).unwrap(), 900);
    for backends in [["cuda", "cpu"], ["cpu", "cuda"]] {
        let (folder, mut found) = (tempfile::tempdir().unwrap(), Vec::new());
        for ((half, above), backend) in [(&first, 0), (&second, 900)].into_iter().zip(backends) {
            let (mut command, input) = (monitor(FLIGHT_COLUMNS, backend), file(half));
            command.arg(input.path()).arg("--state").arg(folder.path().join("state"));
            found.extend(simulated(&mut command, "").ok().alerts(above));
        }
        assert_eq!(found, whole.alerts(0));
    }
}

fn a_state_of_the_first_release_resumes_on_the_device() {
    let mut expected = run(monitor(FLIGHT_COLUMNS, "cpu").arg(file(FLIGHTS).path())).ok().alerts(0);
    expected.retain(|(row, _)| *row > 900);
    let (state, rest) = (file(""), file(halves(str::from_utf8(FLIGHTS).unwrap(), 900).1));
    let mut stored = GzDecoder::new(&include_bytes!("cli/flights-900.state.gz")[..]);
    io::copy(&mut stored, &mut fs::File::create(state.path()).unwrap()).unwrap();
    let mut command = monitor(FLIGHT_COLUMNS, "cuda");
    command.arg(rest.path()).arg("--state").arg(state.path());
    assert_eq!(simulated(&mut command, "").ok().alerts(900), expected);
}

fn an_overflow_on_the_device_names_its_row() {
    let input = file("k,v\na,1\na,1e200\n");
    simulated(monitor("--key k --value v", "cuda").arg(input.path()), "")
        .fails_with(&["row 2", "too far"]);
}

fn pbit_gives_the_same_bytes_as_on_the_cpu() {
    // A frustrated graph whose colours have more spins than a warp has lanes.
    let graph = |spins: u32, weight: fn(u32) -> f64| {
        let edge = |n| format!("{} {} {}\n", n / 2 + 1, (n / 2 + 1 + n % 2) % spins + 1, weight(n));
        file(format!("{spins} {}\n{}", 2 * spins, String::from_iter((0..2 * spins).map(edge))))
    };
    let (whole, real) = (graph(102, |n| f64::from(n % 3) - 1.0), graph(35, |n| f64::from(n).sin()));
    let small = graph(16, |n| f64::from(n).cos());
    // Its heavy edges make max-cut take a second pass.
    let wide = graph(16, |n| if n % 9 == 0 { 1e10 } else { f64::from(n).cos() });
    let sample = "sample --beta 0.4 --sweeps 2 --burn-in 1 --replicas 33 --method";
    for (arguments, input) in [
        ("maxcut --sweeps 3 --replicas 32", &whole),
        ("maxcut --sweeps 2 --replicas 32", &wide),
        (&format!("{sample} metropolis"), &real),
        (&format!("{sample} gibbs"), &whole),
        (&format!("{sample} gillespie"), &real),
        ("logz --beta 0.4 --sweeps 3 --replicas 32", &real),
        ("logz --beta 0.4", &small),
    ] {
        let on = |backend| warpring(&format!("pbit {arguments} --format json --backend {backend}"));
        let cpu = run(on("cpu").arg(input.path())).ok();
        let gpu = simulated(on("cuda").arg(input.path()), "").ok();
        assert!(gpu.stderr.contains("back end: cuda (Warpring PTX simulator"), "{}", gpu.stderr);
        assert_eq!(gpu.stdout, cpu.stdout, "{arguments}");
    }
}

fn auto_takes_a_usable_device() {
    let outcome = simulated(monitor(FLIGHT_COLUMNS, "auto").arg(file(FLIGHTS).path()), "").ok();
    assert!(outcome.stderr.contains("back end: cuda") && !outcome.stderr.contains("since"));
}

fn assert_cuda_is_unavailable(run: impl Fn(&mut Command) -> Outcome, reason: &str) {
    let input = file(FLIGHTS);
    let on = |backend| run(monitor(FLIGHT_COLUMNS, backend).arg(input.path()));
    let auto = on("auto").ok();
    assert!(auto.stderr.contains(&format!("back end: cpu (1 thread), since {reason}")), "{auto:?}");
    assert_eq!(auto.stdout, on("cpu").ok().stdout);
    assert_eq!(on("cuda").fails_with(&["CUDA is unavailable", reason]).stdout, "");

    let devices = run(&mut warpring("devices")).ok().stdout;
    assert!(devices.starts_with("cpu     ready "), "{devices}");
    assert!(devices.contains(&format!("\ncuda    unavailable  {reason}")), "{devices}");
}

fn with_no_driver_auto_falls_back_and_cuda_fails_and_all_say_why() {
    assert_cuda_is_unavailable(driverless, "no NVIDIA driver was found");
}

fn with_no_device_auto_falls_back_and_cuda_fails_and_all_say_why() {
    let reason = "the NVIDIA driver finds no GPU";
    assert_cuda_is_unavailable(|command| simulated(command, "no-device"), reason);
}

fn with_an_old_driver_auto_falls_back_and_cuda_fails_and_all_say_why() {
    let reason = "the NVIDIA driver is too old";
    assert_cuda_is_unavailable(|command| simulated(command, "old-driver"), reason);
}

fn a_failed_launch_is_an_error_with_its_cause() {
    simulated(monitor(FLIGHT_COLUMNS, "cuda").arg(file(FLIGHTS).path()), "launch-failure")
        .fails_with(&["CUDA error 719"]);
}

fn devices_lists_a_usable_device() {
    let devices = simulated(&mut warpring("devices"), "").ok().stdout;
    assert!(devices.contains("\ncuda:0  ready        Warpring PTX simulator"), "{devices}");
}

fn bench_rows(outcome: &Outcome) -> Vec<Value> {
    serde_json::from_str::<Value>(&outcome.stdout).unwrap()["rows"].as_array().unwrap().clone()
}

fn every_benchmark_is_right_on_the_simulator_and_none_has_a_time() {
    let outcome = simulated(&mut warpring("bench --backend cuda --tiers --format json"), "").ok();
    let rows = bench_rows(&outcome);
    for row in &rows {
        let facts = ["status", "oracle_matches", "timing", "figures"].map(|name| &row[name]);
        assert_eq!(json!(facts), json!(["simulated", true, null, {}]), "{row}");
        let prints = &row["fingerprints"];
        assert_eq!(prints["driver"].as_str().map(|it| it.ends_with("CUDA 13.0")), Some(true));
        assert!(prints["ptx"].as_str().unwrap().starts_with("crc32:"));
    }
    let count = |prefix| {
        rows.iter().filter(|row| row["workload"].as_str().unwrap().starts_with(prefix)).count()
    };
    assert_eq!((count("bare-"), count("k2k")), (14, 6));
    assert_eq!(outcome.stderr.matches("not measured").count(), 43, "{}", outcome.stderr);
    assert!(outcome.stdout.contains("nothing was timed on a GPU"));
}

fn the_costs_of_a_program_include_its_registers() {
    let (program, cache) = (env!("CARGO_BIN_EXE_warpring"), Path::new(env!("CARGO_TARGET_TMPDIR")));
    let mut command = warpring("sim --costs");
    command.arg(program).args("bench --backend cuda --filter ^ask$".split(' '));
    let outcome = run(command.env("XDG_CACHE_HOME", cache)).ok();
    let row = |name: &str| {
        let numbers =
            outcome.stderr.lines().find_map(|line| line.strip_prefix(name)).expect(&outcome.stderr);
        Vec::from_iter(
            numbers.split_whitespace().map(|number| number.parse::<f64>().unwrap_or(0.0)),
        )
    };
    let (grid, router) = (row("messages, of all types"), row("the router"));
    assert!(row("Mixer: Mix")[0] > 0.0 && grid[0] > router[0] && grid[2] < router[2]);
    assert!(!outcome.stderr.contains("rounds, of type"), "{}", outcome.stderr);
}

fn a_benchmark_whose_device_fails_is_a_failed_row() {
    for (fault, cause) in [("launch-failure", "CUDA error 719"), ("out-of-memory", "CUDA error 2)")]
    {
        let command =
            "bench --backend cuda --format json --filter ^(ask|bare-(flag|graph|batch-1k))$";
        let outcome = simulated(&mut warpring(command), fault);
        assert!(outcome.stderr.contains(cause), "{}", outcome.stderr);
        let rows = bench_rows(&outcome);
        assert_eq!((outcome.code, rows.len()), (Some(1), 4));
        assert!(rows.iter().all(|row| row["status"] == "failed" && row["timing"].is_null()));
    }
}

fn a_trace_of_the_device_has_its_module_launches_transfers_and_arrows() {
    let trace = file("");
    simulated(warpring("bench --backend cuda --filter ^k2k-long$ --trace").arg(trace.path()), "")
        .ok();
    let trace: Value = serde_json::from_slice(&fs::read(trace.path()).unwrap()).unwrap();
    let has = |phase: &str, name: &str| {
        let mut events = trace["traceEvents"].as_array().unwrap().iter();
        events.any(|event| event["ph"] == phase && event["name"] == name)
    };
    for name in ["module load", "launch", "transfer to device", "handle Token"] {
        assert!(has("X", name), "{name}");
    }
    assert!(has("s", "Token") && has("f", "Token"));
}

macro_rules! trials {
    ($($test:ident),* $(,)?) => {
        [$(Trial::test(stringify!($test), || {
            $test();
            Ok(())
        })),*]
    };
}

fn main() -> ExitCode {
    let always = trials![with_no_driver_auto_falls_back_and_cuda_fails_and_all_say_why];
    let on_simulator = trials![
        the_flights_give_the_same_bytes_as_on_the_cpu,
        growth_gives_the_same_bytes_as_on_the_cpu,
        a_state_moves_between_the_simulator_and_the_cpu,
        a_state_of_the_first_release_resumes_on_the_device,
        an_overflow_on_the_device_names_its_row,
        pbit_gives_the_same_bytes_as_on_the_cpu,
        auto_takes_a_usable_device,
        with_no_device_auto_falls_back_and_cuda_fails_and_all_say_why,
        with_an_old_driver_auto_falls_back_and_cuda_fails_and_all_say_why,
        a_failed_launch_is_an_error_with_its_cause,
        devices_lists_a_usable_device,
        every_benchmark_is_right_on_the_simulator_and_none_has_a_time,
        the_costs_of_a_program_include_its_registers,
        a_benchmark_whose_device_fails_is_a_failed_row,
        a_trace_of_the_device_has_its_module_launches_transfers_and_arrows,
    ]
    .map(|trial| trial.with_ignored_flag(env::var_os(SIM_DIR).is_none()));
    let trials = always.into_iter().chain(on_simulator).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
