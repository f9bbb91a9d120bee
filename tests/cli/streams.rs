//! Pipes and terminals.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{ptr, thread};

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::support::{FLIGHT_COLUMNS, FLIGHTS, file, run, warpring};
use crate::{SHORT, monitor};

/// Only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(120);

/// `monitor -`, with its input held open.
struct Piped {
    child: Child,
    lines: Receiver<String>,
}

impl Piped {
    fn start() -> Self {
        let mut command = warpring(&format!("monitor - --backend cpu --format jsonl {SHORT}"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let (stdout, (sender, lines)) = (child.stdout.take().unwrap(), mpsc::channel());
        thread::spawn(move || {
            BufReader::new(stdout).lines().try_for_each(|line| sender.send(line.unwrap()))
        });
        Self { child, lines }
    }

    fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.child.stdin.as_ref().unwrap().write_all(bytes.as_ref()).unwrap();
    }

    #[track_caller]
    fn expect_alert(&self, row: usize) {
        let line = self.lines.recv_timeout(PATIENCE).unwrap();
        assert!(line.starts_with(&format!("{{\"row\":{row},")), "{line}");
    }

    /// Closes the input, and returns what went to standard error.
    fn finish(self) -> String {
        String::from_utf8(self.child.wait_with_output().unwrap().stderr).unwrap()
    }

    fn peak_memory_in_kib(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM:")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }
}

/// Each piece ends a row that raises an alert, and the first also begins the next row.
fn assert_streams(mut encode: impl FnMut(&str) -> Vec<u8>) -> Piped {
    let mut piped = Piped::start();
    for (piece, row) in [("k,v\r\na,1\r\na,3\r\na,5\r\na,99\r\n\"a\",99", 4), ("99\r", 5)] {
        piped.send(encode(piece));
        piped.expect_alert(row);
    }
    piped
}

#[test]
fn a_row_on_a_slow_pipe_gets_its_alert_at_once() {
    let piped = assert_streams(|piece| piece.into());
    assert!(piped.finish().starts_with("5 rows used, 0 skipped, 1 keys, 2 alerts"));
}

#[test]
fn gzip_and_utf16_stream_too() {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    assert_streams(|piece| {
        encoder.write_all(piece.as_bytes()).and_then(|()| encoder.flush()).unwrap();
        std::mem::take(encoder.get_mut())
    })
    .finish();
    let mut mark = Some(0xfeff);
    assert_streams(|piece| {
        mark.take().into_iter().chain(piece.encode_utf16()).flat_map(u16::to_le_bytes).collect()
    })
    .finish();
}

#[test]
fn bad_input_is_refused_while_the_pipe_is_still_open() {
    let endless = format!("k,v\n\"{}", "x".repeat(1 << 20));
    for (input, cause) in [("k,w\n", "no column"), ("k,v\na,x\n", "row 1"), (&endless, "1 MiB")] {
        let mut piped = Piped::start();
        piped.send(input);
        assert_eq!(piped.lines.recv_timeout(PATIENCE), Err(RecvTimeoutError::Disconnected));
        assert!(piped.finish().contains(cause));
    }
}

#[test]
fn memory_does_not_grow_with_rows() {
    const ROWS: usize = 100_000;
    let filler: String = (0..ROWS - 4).map(|row| format!("{},{}\n", row % 101, row % 2)).collect();
    let mut piped = Piped::start();
    piped.send("k,v\n");
    let peaks: Vec<_> = (1..=7)
        .map(|round| {
            piped.send(format!("{filler}r{round},1\nr{round},3\nr{round},5\nr{round},99\n"));
            piped.expect_alert(round * ROWS);
            piped.peak_memory_in_kib()
        })
        .collect();
    // Four bytes for each row would be more than this.
    assert!(peaks[6] < peaks[1] + 1536, "{peaks:?}");
    piped.finish();
}

#[test]
fn a_closed_pipe_ends_quietly() {
    // A real pipe would be open for as long as a process that another test is starting has a copy.
    let closed = || {
        let (end, _) = UnixStream::pair().unwrap();
        end.shutdown(Shutdown::Write).unwrap();
        OwnedFd::from(end)
    };
    let input = file(FLIGHTS);
    let mut monitor = warpring(&format!("monitor --backend cpu {FLIGHT_COLUMNS}"));
    for command in [monitor.arg(input.path()), &mut warpring("devices")] {
        assert_eq!(run(command.stdout(closed())).ok().stderr, "");
    }
    run(monitor.stdout(Stdio::null()).stderr(closed())).ok();
}

#[test]
fn a_full_disk_is_an_error() {
    let mut command = warpring(&format!("monitor --backend cpu {FLIGHT_COLUMNS}"));
    command.stdout(File::options().write(true).open("/dev/full").unwrap());
    run(command.arg(file(FLIGHTS).path())).fails_with(&["No space left"]);
}

/// What `monitor` shows on a terminal that is its standard error.
fn on_terminal(content: &str) -> String {
    let (mut screen, mut terminal) = (0, 0);
    // SAFETY: `openpty` takes null for its last three arguments, and nothing else owns its results.
    let (mut screen, terminal) = unsafe {
        let status =
            libc::openpty(&mut screen, &mut terminal, ptr::null_mut(), ptr::null(), ptr::null());
        assert_eq!(status, 0);
        (File::from_raw_fd(screen), File::from_raw_fd(terminal))
    };
    let reader = thread::spawn(move || {
        let mut shown = Vec::new();
        // A terminal's end is an error, once no process has it open.
        screen.read_to_end(&mut shown).unwrap_err();
        String::from_utf8(shown).unwrap()
    });
    let mut command = warpring(&format!("monitor --backend cpu {SHORT}"));
    run(command.arg(file(content).path()).env("TERM", "xterm").stderr(terminal)).ok();
    drop(command);
    reader.join().unwrap()
}

#[test]
fn only_a_long_file_shows_progress_and_only_on_a_terminal() {
    let long = format!("k,v,note\n{}", format!("a,1,{}\n", "x".repeat(1019)).repeat(5 << 10));
    let shown = on_terminal(&long);
    assert!(shown.contains(" of 5.00 MiB"), "{shown:?}");
    assert!(shown.contains("\x1b[2K5120 rows used"), "the bar is erased: {shown:?}");
    assert!(on_terminal("k,v\na,1\n").starts_with("1 rows used"));
    assert!(monitor(long, SHORT).ok().stderr.starts_with("5120 rows used"));
}
