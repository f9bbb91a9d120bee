//! Runs the real binary, and makes input for it.

use std::fmt::Write as _;
use std::io::Write as _;
use std::process::Command;

use tempfile::NamedTempFile;

pub const FLIGHTS: &[u8] = include_bytes!("../../data/flights-sample.csv");
pub const FLIGHT_COLUMNS: &str = "--key tailnum --value dep_delay";

#[derive(Debug, PartialEq)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self
    }

    /// Asserts a failure whose message has all of `parts`.
    #[track_caller]
    pub fn fails_with(self, parts: &[&str]) -> Self {
        assert!(matches!(self.code, Some(1 | 2)) && self.stderr.starts_with("error: "), "{self:?}");
        assert!(parts.iter().all(|part| self.stderr.contains(part)), "{parts:?}: {}", self.stderr);
        self
    }

    /// The alerts in JSON lines, numbered as if the input had had `above` more rows at its start.
    pub fn alerts(&self, above: u64) -> Vec<(u64, String)> {
        let alert = |line: &str| {
            let (row, rest) = line.strip_prefix("{\"row\":").unwrap().split_once(',').unwrap();
            (above + row.parse::<u64>().unwrap(), rest.into())
        };
        self.stdout.lines().map(alert).collect()
    }

    /// The summary's first line.
    pub fn counts(&self) -> &str {
        self.stderr.lines().next().unwrap_or_default()
    }
}

/// The command, with `arguments` split at spaces.
pub fn warpring(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpring"));
    command.args(arguments.split_whitespace());
    command
}

pub fn run(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    Outcome { code: output.status.code(), stdout, stderr }
}

pub fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(content.as_ref()).unwrap();
    file
}

/// The first `rows` rows and the rest, each under the header.
pub fn halves(text: &str, rows: usize) -> (String, String) {
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    (lines[..=rows].concat(), lines[0].to_owned() + &lines[rows + 1..].concat())
}

/// A `k,v` file of `rounds` whole numbers for each of `keys` keys. New keys keep arriving until late
/// in the file, so that there are histories to carry over whenever the kernel grows.
pub fn generated(keys: u32, rounds: u32) -> String {
    let mut random = fastrand::Rng::with_seed(7);
    let mut text = String::from("k,v\n");
    for step in 0..keys + 1000 * rounds {
        for key in (0..rounds).filter_map(|round| step.checked_sub(1000 * round)) {
            if key < keys {
                writeln!(text, "key{key},{}", random.i32(-10_000..10_000)).unwrap();
            }
        }
    }
    text
}
