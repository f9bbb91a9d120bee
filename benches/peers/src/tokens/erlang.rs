//! Erlang/OTP: `erlang/tokens.erl` in a child process, which takes a sample for each line it reads.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use super::route::{HOPS, Route, TOKENS};
use crate::contest::Peer;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/erlang/tokens.erl");

struct Emulator(Child);

impl Emulator {
    /// The reply is one line of numbers: the nanoseconds, and then each process's visits.
    fn sample(&mut self) -> (Duration, Vec<u32>) {
        self.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
        let mut line = String::new();
        BufReader::new(self.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let mut numbers = line.split_whitespace();
        let time = numbers.next().and_then(|time| time.parse().ok());
        let time = time.unwrap_or_else(|| panic!("Erlang gave no sample, but {line:?}"));
        (Duration::from_nanos(time), numbers.map(|visits| visits.parse().unwrap()).collect())
    }
}

impl Drop for Emulator {
    fn drop(&mut self) {
        // This closes the child's input first, which ends it.
        _ = self.0.wait();
    }
}

pub fn peer(route: Route) -> Option<Peer> {
    let name = match route {
        Route::Ring => "ring",
        Route::Random => "random",
    };
    // `-c` compiles the script, which would otherwise be interpreted.
    let child = Command::new("escript")
        .args(["-c", SCRIPT, name])
        .args([route.actors(), TOKENS, HOPS].map(|number| number.to_string()))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn();
    if child.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        eprintln!("Erlang/OTP is skipped: `escript` is missing. Debian has it in `erlang-base`.");
        return None;
    }
    let mut emulator = Emulator(child.unwrap());
    Some(("Erlang/OTP", route.checked(move || emulator.sample())))
}
