//! `--state` with signals and closed pipes.

use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, ChildStdin, Stdio};
use std::thread;

use crate::state::State;
use crate::support::{file, run};
use crate::{SHORT, monitor};

const HISTORY: &str = "k,v\na,1\na,3\na,5\na,99\n";

/// Starts `monitor -`, and waits for the first alert of `input`. The pipe stays open.
fn start(state: &State, input: &str) -> (Child, ChildStdin) {
    let mut command = state.command(&format!("- {SHORT}"));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let (mut pipe, mut alert) = (child.stdin.take().unwrap(), String::new());
    pipe.write_all(input.as_bytes()).unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut alert).unwrap();
    assert!(alert.starts_with("{\"row\":4,"), "{alert}");
    (child, pipe)
}

fn send(child: &Child, signal: i32) {
    // SAFETY: the child has not been waited for, so the id is still its own.
    assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
}

/// Returns how many rows were used.
fn finish(child: Child, signal: i32) -> usize {
    let output = child.wait_with_output().unwrap();
    let summary = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(128 + signal), "{summary}");
    assert!(summary.contains("interrupted, and saved 1 to"), "{summary}");
    summary.split(' ').next().unwrap().parse().unwrap()
}

/// The mean and deviation in an alert show which values the key has had.
fn assert_holds(state: &State, rows: &str) {
    let expected = monitor(format!("{rows}a,1e9\n"), &format!("{SHORT} --format jsonl")).ok();
    let found = state.feed("k,v\na,1e9\n", SHORT).ok().alerts(rows.lines().count() as u64 - 1);
    assert_eq!(found, [expected.alerts(0).pop().unwrap()]);
}

#[test]
fn a_signal_saves_while_the_pipe_is_silent_and_leaves_a_part_of_a_row_out() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let state = State::new();
        let (child, _pipe) = start(&state, &format!("{HISTORY}a,12"));
        send(&child, signal);
        // `timeout` and some launchers send it twice.
        send(&child, signal);
        assert_eq!(finish(child, signal), 4);
        assert_holds(&state, HISTORY);
    }
}

#[test]
fn a_signal_saves_exactly_the_counted_rows_of_an_endless_input() {
    let state = State::new();
    let (child, mut pipe) = start(&state, HISTORY);
    let rows = "a,20\n".repeat(1000);
    (0..100).for_each(|_| pipe.write_all(rows.as_bytes()).unwrap());
    let writer = thread::spawn(move || while pipe.write_all(rows.as_bytes()).is_ok() {});
    send(&child, libc::SIGINT);
    let used = finish(child, libc::SIGINT);
    writer.join().unwrap();
    assert_holds(&state, &(HISTORY.to_owned() + &"a,20\n".repeat(used - 4)));
}

#[test]
fn ctrl_c_saves_when_it_ends_the_whole_pipeline() {
    let state = State::new();
    let (mut child, pipe) = start(&state, &format!("{HISTORY}a,12"));
    send(&child, libc::SIGINT);
    drop((pipe, child.stdout.take()));
    assert_eq!(finish(child, libc::SIGINT), 4);
    assert_holds(&state, HISTORY);
}

#[test]
fn a_closed_output_is_an_error_that_leaves_the_state_as_it_was() {
    let (state, input) = (State::short(), file("k,v\na,99\n"));
    let (before, (closed, _)) = (state.bytes(), UnixStream::pair().unwrap());
    closed.shutdown(Shutdown::Write).unwrap();
    run(state.command(SHORT).arg(input.path()).stdout(OwnedFd::from(closed)))
        .fails_with(&["Broken pipe", "nothing of this input was saved"]);
    assert_eq!(state.bytes(), before);
}
