//! The examples in rounds: known answers, the same bytes wherever they run, and bad files.
//!
//! The simulator needs the feature `cuda` and `WARPRING_SIM_DIR`. Without them it is ignored.

use std::ffi::OsString;
use std::fmt::Write;
use std::process::{Command, ExitCode, Output};
use std::{env, fs};

use libtest_mimic::{Arguments, Trial};
use tempfile::TempDir;

const GRAPH: &str = "--vertices v --edges e";
const SPIKING: &str = "spiking --neurons n --synapses s --steps 40";

/// A folder with the R-pentomino, a graph of 1,500 vertices of which one has 1,499 edges, and a network of neurons.
fn files() -> TempDir {
    let (folder, mut random) = (TempDir::new().unwrap(), fastrand::Rng::with_seed(1));
    let names = Vec::from_iter((0..1500).map(|_| random.u64(..)));
    let (mut vertices, mut edges) = (String::new(), String::new());
    for name in &names {
        writeln!(vertices, "{name}").unwrap();
        writeln!(edges, "{} {name} 9", names[0]).unwrap();
        writeln!(edges, "{name} {} {}", names[random.usize(..names.len())], random.f64()).unwrap();
    }
    let pattern = "#N R-pentomino\nx = 3, y = 3, rule = B3/S23\nb2o$2o$bo!\n";
    let (mut neurons, mut synapses) =
        ("potential\n".to_owned(), "source,target,weight,delay\n".to_owned());
    for source in 0..100 {
        writeln!(neurons, "{}", -50.3 + 0.3 * random.f64()).unwrap();
        for _ in 0..20 {
            let (target, weight) = (random.u32(..100), random.f64() - 0.4);
            writeln!(synapses, "{source},{target},{weight},{}", random.u32(1..9)).unwrap();
        }
    }
    let texts =
        [("v", &*vertices), ("e", &edges), ("rle", pattern), ("n", &neurons), ("s", &synapses)];
    for (name, text) in texts {
        fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

fn run(folder: &TempDir, arguments: &str, simulator: Option<&OsString>) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpring-examples"));
    command.current_dir(folder).args(arguments.split_whitespace());
    command.args(["--backend", if simulator.is_some() { "cuda" } else { "cpu" }]);
    command.envs(simulator.map(|folder| ("LD_LIBRARY_PATH", folder))).output().unwrap()
}

/// What an example prints, once its plain program has agreed.
fn printed(folder: &TempDir, arguments: &str, simulator: Option<&OsString>) -> String {
    let Output { status, stdout, stderr } = run(folder, arguments, simulator);
    let stderr = String::from_utf8_lossy(&stderr);
    assert!(status.success() && stderr.ends_with("all checks passed\n"), "{arguments}: {stderr}");
    assert_eq!(stderr.contains("simulator"), simulator.is_some());
    assert_eq!(stderr.contains("restored"), arguments.contains("--checkpoint-after"));
    String::from_utf8(stdout).unwrap()
}

fn gives_the_same_bytes(arguments: &str, simulator: Option<&OsString>) {
    let folder = files();
    let expected = printed(&folder, &format!("{arguments} --threads 1"), None);
    let variants: &[&str] = match simulator {
        Some(_) => &["--checkpoint-after 1"],
        None => &["--threads 2", "--threads 7", "--threads 3 --checkpoint-after 1"],
    };
    for variant in variants {
        assert!(
            printed(&folder, &format!("{arguments} {variant}"), simulator) == expected,
            "{variant}"
        );
    }
}

fn known_answers() {
    let folder = files();
    let life = printed(&folder, "life --rle rle --side 128 --rounds 100 --gif out.gif", None);
    assert_eq!(life, "population 121\n");
    printed(&folder, "circles --agents 100 --rounds 1 --png out.png", None);
    let starts = |file, start| fs::read(folder.path().join(file)).unwrap().starts_with(start);
    assert!(starts("out.gif", b"GIF8") && starts("out.png", b"\x89PNG"));
    printed(&folder, "schelling --side 20 --gif town.gif", None);
    printed(&folder, "boids --birds 100 --rounds 3 --gif sky.gif", None);
    assert!(starts("town.gif", b"GIF8") && starts("sky.gif", b"GIF8"));

    // By Jackson's formula, a job stays 1 / (service - arrivals) at each server.
    let queues = printed(
        &folder,
        "queues --arrivals 0.5 --services 1,2,0.75 --lines 20 --until 40000",
        None,
    );
    let stay: f64 = queues.split_once("mean stay ").unwrap().1.trim().parse().unwrap();
    assert!((stay / (2.0 + 1.0 / 1.5 + 4.0) - 1.0).abs() < 0.02, "{stay}");

    let data = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/spiking/");
    for file in ["neurons.csv", "synapses.csv.gz"] {
        fs::copy(format!("{data}{file}"), folder.path().join(file)).unwrap();
    }
    let spiking =
        "spiking --neurons neurons.csv --synapses synapses.csv.gz --steps 5000 --png spikes.png";
    let spikes = printed(&folder, spiking, None);
    assert!(spikes == fs::read_to_string(format!("{data}spikes.txt")).unwrap());
    assert!(spikes.lines().count() == 4726 && starts("spikes.png", b"\x89PNG"));

    fs::write(folder.path().join("v"), "18446744073709551615\n5\n7\n0\n").unwrap();
    fs::write(
        folder.path().join("e"),
        "5 7 0.5\n7 18446744073709551615 1\n5 18446744073709551615 2\n",
    )
    .unwrap();
    for (algorithm, values) in [
        ("bfs", "9223372036854775807 0 1 1"),
        ("sssp", "Infinity 0.000000000000000e0 5.000000000000000e-1 1.500000000000000e0"),
        ("wcc", "0 5 5 5"),
        ("cdlp", "0 7 5 5"),
    ] {
        let arguments = format!("graph {algorithm} {GRAPH} --directed --source 5 --iterations 1");
        let lines = [0, 5, 7, u64::MAX].into_iter().zip(values.split(' '));
        let expected: String = lines.map(|(vertex, value)| format!("{vertex} {value}\n")).collect();
        assert_eq!(printed(&folder, &arguments, None), expected);
    }
}

/// Unlike `warpring pbit`, the examples take spaces and commas in one file, and optional weights.
fn loose_graph_files() {
    let folder = files();
    let long_comment = format!("%{}\n", "-".repeat(100_000));
    fs::write(folder.path().join("v"), format!("{long_comment}3,\r\n02\r\n1")).unwrap();
    fs::write(folder.path().join("e"), "\u{feff}1, 2 0.5\n2\r\t3\r\n3,3\n").unwrap();
    assert_eq!(printed(&folder, &format!("graph bfs {GRAPH}"), None), "1 0\n2 1\n3 2\n");
}

fn bad_files() {
    let sssp = format!("graph sssp {GRAPH}");
    for (file, text, arguments, words) in [
        ("v", "1\n\n-2\n", &*sssp, ["v, line 3", "is no vertex"]),
        ("v", "1\n1\n", &sssp, ["v, line 2", "listed twice"]),
        ("v", "1\n", &sssp, ["e, line 1", "is not in v"]),
        ("e", "# a comment\n1\n", &sssp, ["e, line 2", "a source, a target"]),
        ("rle", "x = 1, y = 1, rule = B36/S23\no!", "life --rle rle", ["rle, line 1", "B3/S23"]),
        ("rle", "2o$\n3z!", "life --rle rle", ["rle, line 2", "'z'"]),
        ("rle", "9o!", "life --rle rle --side 8", ["rle, line 1", "raise --side"]),
        ("rle", "2o$2o", "life --rle rle", ["rle has no `!`", "cut short"]),
        ("n", "potential\n-55\nhigh\n", SPIKING, ["n, line 3", "not a number"]),
        ("n", "potential\n", SPIKING, ["n has", "no neurons"]),
        ("s", "source,target,weight\n", SPIKING, ["s, line 1", "\"delay\""]),
        ("s", "source,target,weight,delay\n0,100,1,1\n", SPIKING, ["s, line 2", "target 100"]),
        ("s", "source,target,weight,delay\n\n0,1,1,0\n", SPIKING, ["s, line 3", "delay 0"]),
        ("s", "source;target;weight;delay\n;;;\n0;1;1;0\n", SPIKING, ["s, line 3", "delay 0"]),
        ("s", "source,target,weight,delay\n0,1,1\n", SPIKING, ["s, line 2", "3 fields"]),
    ] {
        let folder = files();
        fs::write(folder.path().join(file), text).unwrap();
        let Output { status, stdout, stderr } = run(&folder, arguments, None);
        let stderr = String::from_utf8_lossy(&stderr);
        assert!(status.code() == Some(1) && stdout.is_empty(), "{stderr}");
        assert!(words.iter().all(|words| stderr.contains(words)), "{stderr}");
    }
}

fn trial(name: impl Into<String>, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, move || {
        test();
        Ok(())
    })
}

fn main() -> ExitCode {
    let simulator = env::var_os("WARPRING_SIM_DIR").filter(|_| cfg!(feature = "cuda"));
    let graphs = ["bfs", "sssp", "pagerank", "wcc", "cdlp"]
        .map(|name| (name, format!("graph {name} {GRAPH} --iterations 2")));
    let others = [
        ("life", "life --rle rle --side 50 --rounds 4"),
        ("circles", "circles --agents 1100 --rounds 2"),
        ("predators", "predators --prey 150 --predators 20 --rounds 4"),
        ("spiking", SPIKING),
        ("queues", "queues --arrivals 1 --services 2,3 --lines 3 --until 600"),
        ("phold", "phold --processes 1100 --until 1000"),
        ("schelling", "schelling --side 35 --rounds 3 --members 3"),
        ("boids", "boids --birds 300 --rounds 3"),
    ];
    let mut trials = vec![
        trial("known_answers", known_answers),
        trial("loose_graph_files", loose_graph_files),
        trial("bad_files", bad_files),
    ];
    for (name, arguments) in graphs.into_iter().chain(others.map(|(name, it)| (name, it.into()))) {
        for (target, simulator) in [("cpu", None), ("sim", simulator.clone())] {
            let (arguments, is_absent) =
                (arguments.clone(), target == "sim" && simulator.is_none());
            let test = move || gives_the_same_bytes(&arguments, simulator.as_ref());
            trials.push(trial(format!("{target}::{name}"), test).with_ignored_flag(is_absent));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
