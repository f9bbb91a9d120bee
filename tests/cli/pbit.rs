//! `warpring pbit`: its input, its fields and its picture.

use std::fs::File;
use std::io::BufReader;

use serde_json::{Value, json};

use crate::support::{Outcome, file, run, warpring};

/// The best cut parts 1 and 3 from 2 and 4.
const SQUARE: &str = "4 5\n1 2 1.5\n2 3 2\n3 4 1\n4 1 1\n1 3 -0.25\n";

fn maxcut(content: impl AsRef<[u8]>, format: &str) -> Outcome {
    run(warpring(&format!("pbit maxcut --sweeps 50 --format {format}")).arg(file(content).path()))
}

fn parsed(outcome: Outcome) -> Value {
    serde_json::from_str(&outcome.ok().stdout).unwrap()
}

#[test]
fn maxcut_gives_the_cut_and_the_spins() {
    let found = parsed(maxcut(SQUARE, "json"));
    let sides = [[1, -1, 1, -1], [-1, 1, -1, 1]];
    assert!(sides.map(|spins| json!({ "cut": 5.5, "spins": spins })).contains(&found), "{found}");
    let table = maxcut(SQUARE, "table").ok();
    let spins = if found["spins"][0] == 1 { "+-+-" } else { "-+-+" };
    assert_eq!(table.stdout, format!("cut    5.5\nspins  {spins}\n"));
    assert!(table.stderr.starts_with("back end: cpu") && table.stderr.contains("too small"));
    assert_eq!(parsed(maxcut("3 0", "json"))["cut"], 0);
}

#[test]
fn an_edge_list_is_read_as_people_save_it() {
    let expected = maxcut(SQUARE, "json").ok();
    for content in [
        SQUARE.replace('\n', "\r\n"),
        SQUARE.replace('\n', "\r"),
        SQUARE.replace(' ', "\t").replace('\n', " \n\n  "),
        SQUARE
            .replace("4 5", "\u{feff}# a\n% b\nc c\n// d\n4 5 stray")
            .replace("2\n", "+2e0 # e\n"),
        SQUARE.trim_end().replace('-', "\u{2212}"),
    ] {
        assert_eq!(maxcut(&content, "json"), expected, "{content:?}");
    }
}

#[test]
fn a_bad_edge_list_is_an_error_with_its_line() {
    for (content, parts) in [
        ("# a\r\n2 1\r\n\r\n1 3 1\r\n", ["line 4", "from 1 to 2"]),
        ("2 1\n0 1 1\n", ["line 2", "from 1 to 2"]),
        ("2 1\n2 2 1\n", ["line 2", "vertex 2 to itself"]),
        ("2 2\n1 2 1\n", ["line 1", "promises 2 edges"]),
        ("2 1\n1 2 1\n2 1 1\n", ["line 3", "more edges"]),
        ("99999999999999 1\n", ["line 1", "number of vertices"]),
        ("2 99999999999999\n", ["line 1", "number of edges"]),
        ("2 1\n1 2\n", ["line 2", "i j weight"]),
        ("2 1\n1 2 1,5\n", ["line 2", "\"1,5\""]),
        ("2 1\n1 2 nan\n", ["line 2", "NaN"]),
        (&"1".repeat(100_000), ["line 1", "bytes long"]),
        ("\n", ["vertices edges", "empty"]),
    ] {
        assert_eq!(maxcut(content, "json").fails_with(&parts).stdout, "");
    }
}

#[test]
fn bad_options_are_errors() {
    for (arguments, part) in [
        ("logz --beta 1", "FILE"),
        ("logz file --torus 4 --beta 1", "cannot be used"),
        ("logz --torus 100000 --beta 1", "from 2 to 2048"),
        ("logz --torus 4 --beta -1", "from 0"),
        ("sample --torus 4 --beta 1 --replicas 1", "2 or more replicas"),
        ("sample --torus 4 --beta 1 --replicas 9999999999", "replicas"),
        ("sample --torus 4 --beta 1 --png no/such/folder.png", "cannot write"),
    ] {
        run(&mut warpring(&format!("pbit {arguments}"))).fails_with(&[part]);
    }
}

#[test]
fn logz_is_exact_for_few_spins_and_annealed_for_more() {
    let logz = |content| {
        parsed(run(
            warpring("pbit logz --beta 0.5 --sweeps 100 --format json").arg(file(content).path())
        ))
    };
    for (content, spins, method) in [("2 1\n1 2 2", 2.0, "exact"), ("31 1\n1 2 2", 31.0, "ais")] {
        let (found, exact) = (logz(content), spins * 2f64.ln() + 1f64.cosh().ln());
        let [ln_z, stderr] = ["ln_z", "stderr"].map(|name| found[name].as_f64().unwrap());
        assert!((ln_z - exact).abs() < 1e-9 + 4.0 * stderr && stderr < 0.05, "{found}");
        assert_eq!((&found["method"], stderr == 0.0), (&json!(method), method == "exact"));
    }
}

/// A cold antiferromagnetic chain, folded into rows of 3, is a chessboard.
#[test]
fn sample_gives_the_energy_and_a_picture() {
    let chain = file((1..8).fold("8 7\n".into(), |text, i| format!("{text}{i} {} -1\n", i + 1)));
    for method in ["metropolis", "gibbs", "gillespie"] {
        let (picture, options) = (file(""), "--beta 20 --sweeps 10 --burn-in 1000 --format json");
        let mut command = warpring(&format!("pbit sample {options} --method {method} --png"));
        let found = parsed(run(command.args([picture.path(), chain.path()])));
        assert!((found["energy_per_spin"].as_f64().unwrap() + 0.875).abs() < 1e-9, "{found}");
        assert!(found["stderr"].as_f64().unwrap() < 1e-9);

        let bytes = BufReader::new(File::open(picture.path()).unwrap());
        let (mut reader, mut pixels) =
            (png::Decoder::new(bytes).read_info().unwrap(), vec![0; 513 * 513]);
        assert_eq!(reader.next_frame(&mut pixels).unwrap().width, 513);
        let shades =
            Vec::from_iter((0..9).map(|spin| pixels[spin / 3 * 171 * 513 + spin % 3 * 171]));
        let first = shades[0];
        assert_eq!(shades, [&[first, 255 - first].repeat(4)[..], &[128]].concat());
    }
}
