//! A copy of `bank/` that is a workspace of its own, and gets Warpring from the packaged crates.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

const PUBLISHED: [&str; 5] =
    ["warpring", "warpring-build", "warpring-core", "warpring-device", "warpring-macros"];

/// All tests share one project, so that they share its target folder.
static HOME: LazyLock<PathBuf> = LazyLock::new(|| {
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("outside");
    fs::create_dir_all(&home).unwrap();
    home
});

static PREPARED: LazyLock<()> = LazyLock::new(|| {
    let suite = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (workspace, bank) = (suite.parent().unwrap(), HOME.join("bank"));
    copy(&suite.join("tests/outside/bank"), &bank);
    // The workspace's versions are already fetched, so the build can be offline.
    fs::copy(workspace.join("Cargo.lock"), bank.join("Cargo.lock")).unwrap();

    let mut manifest = fs::read_to_string(bank.join("Cargo.toml")).unwrap();
    manifest += "\n[patch.crates-io]\n";
    for (name, folder) in PUBLISHED.iter().zip(unpack(workspace)) {
        manifest += &format!("{name} = {{ path = {folder:?} }}\n");
    }
    fs::write(bank.join("Cargo.toml"), manifest).unwrap();
});

/// Packages the published crates, and returns the folders that they are unpacked in.
fn unpack(workspace: &Path) -> [PathBuf; PUBLISHED.len()] {
    let crates = HOME.join("crates");
    if crates.exists() {
        fs::remove_dir_all(&crates).unwrap();
    }
    succeed(
        Command::new(env!("CARGO"))
            .current_dir(workspace)
            .args(["package", "--offline", "--no-verify", "--allow-dirty", "--exclude-lockfile"])
            .args(PUBLISHED.map(|name| format!("--package={name}")))
            .env("CARGO_TARGET_DIR", &crates),
    );
    // All published crates have the workspace's version.
    let manifest = fs::read_to_string(workspace.join("Cargo.toml")).unwrap();
    let version = manifest.lines().find_map(|line| line.strip_prefix("version = ")).unwrap();
    PUBLISHED.map(|name| {
        let stem = format!("{name}-{}", version.trim_matches('"'));
        // An archive's time stamps are constant, so without `-m` cargo would keep a stale build.
        let archive = format!("package/{stem}.crate");
        succeed(Command::new("tar").current_dir(&crates).args(["-xzmf", &archive]));
        crates.join(stem)
    })
}

fn copy(from: &Path, to: &Path) {
    if from.is_file() {
        return fs::write(to, fs::read(from).unwrap()).unwrap();
    }
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap() {
        let name = entry.unwrap().file_name();
        copy(&from.join(&name), &to.join(&name));
    }
}

#[track_caller]
fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
    output
}

/// The project, held by one test at a time.
pub struct Project {
    _turn: File,
}

impl Project {
    /// Makes `source` the actors' crate.
    pub fn with_actors(source: &str) -> Self {
        let turn = File::create(HOME.join("lock")).unwrap();
        turn.lock().unwrap();
        LazyLock::force(&PREPARED);
        fs::write(HOME.join("bank/bank-actors/src/lib.rs"), source).unwrap();
        Self { _turn: turn }
    }

    fn cargo(&self, arguments: &str) -> Command {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .current_dir(HOME.join("bank"))
            .args(arguments.split(' '))
            .args(["--offline", "--color=never"])
            .env("CARGO_TARGET_DIR", HOME.join("target"))
            // A user has neither the link stub nor the workspace's folder for device builds.
            .env("CUDA_LIBRARY_PATH", HOME.join("absent"))
            .env("WARPRING_TARGET_DIR", "");
        cargo
    }

    /// Runs cargo, which must succeed, and returns its stdout and stderr.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> (String, String) {
        let Output { stdout, stderr, .. } = succeed(&mut self.cargo(arguments));
        (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
    }

    /// The build with device code must fail, and say each of `phrases`.
    #[track_caller]
    pub fn assert_refused(&self, phrases: &[&str]) {
        let output = self.cargo("build --features ptx").output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success(), "the build passed:\n{log}");
        for phrase in phrases {
            assert!(log.contains(phrase), "the build did not say {phrase:?}:\n{log}");
        }
    }
}
