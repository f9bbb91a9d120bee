//! The folder that all outside builds share, with their target folder. Its name has a space in it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

pub static CHECKOUT: LazyLock<&Path> =
    LazyLock::new(|| Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap());

pub static HOME: LazyLock<PathBuf> = LazyLock::new(|| {
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("outside projects");
    fs::create_dir_all(&home).unwrap();
    home
});

/// The folder of the unpacked `warpring-cli`, beside those of the other published crates.
pub static PACKAGED: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut package = command(CHECKOUT.join("scripts/package"), &HOME);
    let (folder, _) = succeed(package.arg(fresh_path("crates")));
    folder.trim_end().into()
});

/// Keeps other tests from building until the returned file is dropped.
pub fn lock_builds() -> File {
    let lock = File::create(HOME.join("lock")).unwrap();
    lock.lock().unwrap();
    lock
}

/// A path in the home folder. Whatever an earlier run left there is removed.
pub fn fresh_path(name: &str) -> PathBuf {
    let path = HOME.join(name);
    if path.exists() {
        fs::remove_dir_all(&path).unwrap();
    }
    path
}

/// A command with a user's environment, and settings that keep builds short.
pub fn command(program: impl AsRef<Path>, folder: &Path) -> Command {
    let mut command = Command::new(program.as_ref());
    command
        .current_dir(folder)
        .env("CARGO_TARGET_DIR", HOME.join("target"))
        .env("CARGO_PROFILE_DEV_DEBUG", "false")
        .env("CARGO_INCREMENTAL", "0")
        .env("CARGO_TERM_COLOR", "never")
        .env("XDG_CACHE_HOME", HOME.join("cache"))
        // The checkout's own cargo settings reach this folder, and a user has none of them.
        .env("CUDA_LIBRARY_PATH", HOME.join("absent"))
        .env("WARPRING_TARGET_DIR", "");
    command
}

/// Cargo, with `arguments` split at spaces.
pub fn cargo(folder: &Path, arguments: &str) -> Command {
    let mut cargo = command(env!("CARGO"), folder);
    cargo.args(arguments.split(' '));
    cargo
}

/// Gives a project the checkout's versions, which are fetched and may be built already.
pub fn pin_versions(project: &Path) {
    fs::copy(CHECKOUT.join("Cargo.lock"), project.join("Cargo.lock")).unwrap();
}

/// Runs a command that must succeed, and returns its stdout and stderr.
#[track_caller]
pub fn succeed(command: &mut Command) -> (String, String) {
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(output.status.success(), "{command:?}\n{stdout}{stderr}");
    (stdout, stderr)
}

/// Runs a build that must fail, and say each of `phrases`.
#[track_caller]
pub fn assert_fails(build: &mut Command, phrases: &[&str]) {
    let output = build.output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success(), "the build passed:\n{log}");
    for phrase in phrases {
        assert!(log.contains(phrase), "the build did not say {phrase:?}:\n{log}");
    }
}
