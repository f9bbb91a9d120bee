//! A save that cannot finish. Each test runs a copy of itself as the process that saves.

use std::io::{BufRead, BufReader, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs, thread};

use warpring::{Checkpoint, CheckpointError, Error, LaunchOptions, block_on};

use crate::actors::{Append, Digits, PROGRAM, Read};
use crate::{restored, runtime, sample};

/// Set in the copy, to the file that it is to save.
const TARGET: &str = "WARPRING_TEST_CHECKPOINT";
const EXTRA_SIZE: usize = 4 << 20;

fn target() -> Option<PathBuf> {
    env::var_os(TARGET).map(PathBuf::from)
}

fn copy_of_this_test(path: &Path) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([thread::current().name().unwrap(), "--exact", "--nocapture"]).env(TARGET, path);
    command
}

/// Each save has one more digit in its actor than the last, and the number's low byte as its extra.
fn save_until_killed(path: &Path) {
    let runtime = runtime(PROGRAM);
    let digits = block_on(runtime.launch_actors::<Digits>("digits", 1, LaunchOptions::default()));
    let actor = digits.unwrap().actor(0).unwrap();
    for round in 1..=u8::MAX {
        block_on(actor.ask(Append(round))).unwrap();
        block_on(runtime.checkpoint(path, &vec![round; EXTRA_SIZE])).unwrap();
        eprintln!("{round}");
    }
}

#[test]
fn a_kill_during_a_save_leaves_the_old_file_or_the_new_one() {
    if let Some(path) = target() {
        return save_until_killed(&path);
    }
    const KILLS: u32 = 16;
    for kill in 0..KILLS {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("state");
        let mut command = copy_of_this_test(&path);
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut saves = BufReader::new(child.stderr.take().unwrap()).lines();
        // The kills are spread over the time that one save takes.
        let [first, second] = [(); 2].map(|()| saves.next().map(|_| Instant::now()).unwrap());
        thread::sleep((second - first) * kill / KILLS);
        child.kill().unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGKILL));
        let finished = 2 + saves.count() as u8;

        let checkpoint = Checkpoint::open(&path, PROGRAM).unwrap();
        let round = checkpoint.extra()[0];
        assert!(round == finished || round == finished + 1, "save {round} after {finished}");
        assert!(checkpoint.extra() == vec![round; EXTRA_SIZE]);
        let runtime = restored(&fs::read(&path).unwrap(), PROGRAM);
        let actor = runtime.kernel::<Digits>("digits").unwrap().actor(0).unwrap();
        let expected =
            (1..=round).fold(0u64, |n, digit| n.wrapping_mul(10).wrapping_add(digit.into()));
        assert_eq!(block_on(actor.ask(Read)), Ok(expected));
    }
}

/// Makes writes fail beyond this offset, as on a full disk. That takes no privilege.
fn limit_file_size(bytes: u64) {
    // SAFETY: the limit outlives the call, and an ignored signal runs no code.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        let limit = libc::rlimit { rlim_cur: bytes, rlim_max: bytes };
        assert_eq!(libc::setrlimit(libc::RLIMIT_FSIZE, &limit), 0);
    }
}

fn save_with_ever_less_room(path: &Path) {
    let old = fs::read(path).unwrap();
    let (runtime, extra) = (restored(&old, PROGRAM), vec![1; EXTRA_SIZE]);
    for room in [EXTRA_SIZE as u64, 100_000, 100, 0] {
        limit_file_size(room);
        let Err(Error::Checkpoint(error)) = block_on(runtime.checkpoint(path, &extra)) else {
            panic!("the save must fail");
        };
        assert!(matches!(error, CheckpointError::Io { kind: ErrorKind::FileTooLarge, .. }));
        assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
        assert_eq!(fs::read(path).unwrap(), old);
        let actor = runtime.kernel::<Digits>("slots").unwrap().actor(1).unwrap();
        assert_eq!(block_on(actor.ask(Read)), Ok(72), "the actors run on");
    }
}

#[test]
fn a_full_disk_is_an_error_that_keeps_the_old_file_and_leaves_no_other() {
    if let Some(path) = target() {
        return save_with_ever_less_room(&path);
    }
    let (folder, old) = (tempfile::tempdir().unwrap(), sample::bytes());
    let path = folder.path().join("state");
    fs::write(&path, &old).unwrap();
    let output = copy_of_this_test(&path).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
    assert_eq!(fs::read(&path).unwrap(), old);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_save_follows_a_link_and_refuses_a_folder() {
    let (folder, runtime) = (tempfile::tempdir().unwrap(), runtime(PROGRAM));
    let [file, link] = ["file", "link"].map(|name| folder.path().join(name));
    fs::write(&file, "old").unwrap();
    std::os::unix::fs::symlink(&file, &link).unwrap();
    block_on(runtime.checkpoint(&link, b"new")).unwrap();
    assert!(link.is_symlink());
    assert_eq!(Checkpoint::open(&file, PROGRAM).unwrap().extra(), b"new");
    let error = block_on(runtime.checkpoint(&folder, &[])).unwrap_err();
    assert!(error.to_string().contains("not a regular file"), "{error}");
}
