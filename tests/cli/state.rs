//! `--state`: resuming, and what is left after an error.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::process::Command;

use flate2::read::GzDecoder;
use tempfile::TempDir;

use crate::support::{FLIGHT_COLUMNS, FLIGHTS, Outcome, file, generated, halves, run, warpring};
use crate::{SHORT, monitor};

/// A state file in a folder of its own.
pub struct State {
    folder: TempDir,
    pub path: PathBuf,
}

impl State {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { path: folder.path().join("state"), folder }
    }

    /// One whose key `a` has had 1, 3 and 5.
    pub fn short() -> Self {
        let state = Self::new();
        state.feed("k,v\na,1\na,3\na,5\n", SHORT).ok();
        state
    }

    fn stored(gzipped: &[u8]) -> Self {
        let state = Self::new();
        io::copy(&mut GzDecoder::new(gzipped), &mut File::create(&state.path).unwrap()).unwrap();
        state
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = warpring(&format!("monitor --backend cpu --format jsonl {arguments}"));
        command.arg("--state").arg(&self.path);
        command
    }

    pub fn feed(&self, content: impl AsRef<[u8]>, arguments: &str) -> Outcome {
        run(self.command(arguments).arg(file(content).path()))
    }

    /// The file, which must be alone in its folder.
    pub fn bytes(&self) -> Vec<u8> {
        assert_eq!(fs::read_dir(&self.folder).unwrap().count(), 1);
        fs::read(&self.path).unwrap()
    }
}

fn flights() -> &'static str {
    str::from_utf8(FLIGHTS).unwrap()
}

/// Returns the state after both halves.
fn assert_halves_are_the_whole(text: &str, rows: usize, arguments: &str) -> State {
    let whole = monitor(text, &format!("{arguments} --format jsonl")).ok().alerts(0);
    let (state, (first, second)) = (State::new(), halves(text, rows));
    let first = state.feed(first, arguments).ok().alerts(0);
    let second = state.feed(second, arguments).ok().alerts(rows as u64);
    assert!(!whole.is_empty());
    assert_eq!([first, second].concat(), whole);
    state
}

#[test]
fn the_flights_in_two_halves_give_the_alerts_of_the_whole() {
    for rows in [0, 1, 103, 900, 1832] {
        assert_halves_are_the_whole(flights(), rows, FLIGHT_COLUMNS);
    }
}

#[test]
fn a_resumed_kernel_takes_new_keys_and_saves_each_once() {
    let (text, arguments) = (generated(17_000, 3), "--key k --value v --min-history 2 --sigma 1");
    let grown_before = assert_halves_are_the_whole(&text, 50_000, arguments);
    let grown_after = assert_halves_are_the_whole(&text, 20_000, arguments);
    assert_eq!(grown_after.bytes().len(), grown_before.bytes().len());
}

#[test]
fn keys_of_any_bytes_survive_and_the_summary_tells_of_the_state() {
    let (state, keys) = (State::new(), [&b"\xfc"[..], b"\"a\nb\"", b"a\0", "e\u{301}".as_bytes()]);
    let rows = |value: &str| keys.map(|key| [key, b",", value.as_bytes(), b"\n"].concat()).concat();
    state.feed([b"k,v\n".to_vec(), rows("1"), rows("3"), rows("5")].concat(), SHORT).ok();
    let second = state.feed([b"k,v\nnew,1\n".to_vec(), rows("99")].concat(), SHORT).ok();
    let summary = "5 rows used, 0 skipped, 5 keys, 4 alerts\nstate: resumed 4 keys, saved 5 to ";
    assert!(second.stderr.starts_with(summary), "{}", second.stderr);
}

#[test]
fn long_keys_that_differ_in_their_last_byte_keep_their_own_histories() {
    let (state, stem) = (State::new(), "x".repeat(1023));
    let rows = |a, b| format!("{stem}a,{a}\n{stem}b,{b}\n");
    state.feed(["k,v\n", &rows(1, 97), &rows(3, 99), &rows(5, 101)].concat(), SHORT).ok();
    let second = state.feed(["k,v\n", &rows(99, 99)].concat(), SHORT).ok();
    assert_eq!(second.counts(), "2 rows used, 0 skipped, 2 keys, 1 alerts");
    assert!(second.stdout.contains(r#"xa","value":99.0,"mean":3.0"#), "{second:?}");
}

#[test]
fn a_bad_input_leaves_the_state_as_it_was() {
    let state = State::short();
    let before = state.bytes();
    for (input, cause) in
        [("k,v\na,7\nb,1\na,x\n", "row 3"), ("k,v\na,7\na,1e200\n", "row 2"), ("k,w\n", "column")]
    {
        state.feed(input, SHORT).fails_with(&[cause, "nothing of this input was saved"]);
        assert_eq!(state.bytes(), before);
        let new = State::new();
        new.feed(input, SHORT).fails_with(&[cause]);
        assert!(!new.path.exists());
    }
}

#[test]
fn other_columns_are_refused_and_other_spellings_and_thresholds_are_not() {
    let state = State::short();
    let before = state.bytes();
    for columns in ["--key k --value w", "--key w --value v", "--key v --value k"] {
        let refusal = state.feed("k,v,w\n1,2,3\n", columns);
        assert_eq!(refusal.fails_with(&[r#"made with --key "k" --value "v""#]).stdout, "");
    }
    state.feed("k,v\n", &format!("{SHORT} --max-keys 0")).fails_with(&["1 keys", "--max-keys"]);
    assert_eq!(state.bytes(), before);
    let outcome = state.feed("V;K\n6;a\n", "--key K --value V --min-history 2 --sigma 1").ok();
    assert!(outcome.stdout.contains(r#""mean":3.0,"stddev":2.0,"score":1.5"#), "{outcome:?}");
}

#[test]
fn a_damaged_or_foreign_file_is_refused_and_kept() {
    let state = State::short();
    let whole = state.bytes();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for (content, cause) in [
        (&whole[..whole.len() - 1], "truncated"),
        (&[], "truncated"),
        (&flipped, "checksum"),
        (FLIGHTS, "not a Warpring checkpoint"),
    ] {
        fs::write(&state.path, content).unwrap();
        state.feed("k,v\na,1\n", SHORT).fails_with(&["cannot resume from", cause]);
        assert_eq!(state.bytes(), content);
    }
}

#[test]
fn a_checkpoint_that_monitor_did_not_write_is_refused() {
    let program = warpring::Program::cpu_only::<warpring_actors::Messaging>();
    let (state, runtime) = (State::new(), warpring::Runtime::builder(program).build().unwrap());
    warpring::block_on(runtime.checkpoint(&state.path, b"other")).unwrap();
    state.feed("k,v\n", SHORT).fails_with(&["no state of"]);
}

#[test]
fn a_path_that_cannot_be_written_is_found_before_the_input_is_opened() {
    let (mut state, blocker) = (State::new(), file(""));
    let folder = state.folder.path().to_owned();
    let long = folder.join("x".repeat(300));
    for path in
        [folder.join("no/state"), folder.join("new/"), blocker.path().join("x"), folder, long]
    {
        state.path = path;
        let refusal = run(state.command(SHORT).arg("absent.csv")).fails_with(&["cannot"]);
        assert!(!refusal.stderr.contains("absent.csv"), "{refusal:?}");
    }
}

/// The first release saved it after 900 rows of the flights. It must never be written again.
#[test]
fn a_state_of_the_first_release_resumes() {
    let state = State::stored(include_bytes!("flights-900.state.gz"));
    let mut expected = monitor(FLIGHTS, &format!("{FLIGHT_COLUMNS} --format jsonl")).ok().alerts(0);
    expected.retain(|(row, _)| *row > 900);
    assert!(expected.len() > 10);
    assert_eq!(state.feed(halves(flights(), 900).1, FLIGHT_COLUMNS).ok().alerts(900), expected);
}

/// The first release saved it after the rows of `earlier`, in a kernel of 65,536 actors.
#[test]
fn a_grown_state_of_the_first_release_resumes() {
    let rows = |value| String::from_iter((0..16_500).map(|k| format!("{k},{}\n", value + k % 7)));
    let (earlier, later) = ([1, 3, 5].map(rows).concat(), rows(99));
    let whole = State::new().feed(format!("k,v\n{earlier}{later}"), SHORT).ok().alerts(0);
    assert_eq!(whole.len(), 16_500);
    let state = State::stored(include_bytes!("many-keys.state.gz"));
    assert_eq!(state.feed(format!("k,v\n{later}"), SHORT).ok().alerts(3 * 16_500), whole);

    // Saved in today's format, it has the same histories, and no longer the old kernel.
    let state = State::stored(include_bytes!("many-keys.state.gz"));
    let has_old_kernel = || state.bytes().windows(12).any(|name| name == b"series-65536");
    assert!(has_old_kernel());
    state.feed("k,v\n", SHORT).ok();
    assert!(!has_old_kernel());
    assert_eq!(state.feed(format!("k,v\n{later}"), SHORT).ok().alerts(3 * 16_500), whole);
}
