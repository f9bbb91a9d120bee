//! A copy of `bank/`, as a member of a workspace that gets Warpring from the packaged crates.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::home::{self, CHECKOUT, PACKAGED};

static WORKSPACE: LazyLock<PathBuf> = LazyLock::new(|| {
    let workspace = home::fresh_path("workspace");
    fs::create_dir(&workspace).unwrap();
    home::pin_versions(&workspace);
    // `scripts/package` wrote a patch for each library, with a path from the folder that holds them.
    let crates = PACKAGED.parent().unwrap();
    let packaged = fs::read_to_string(crates.join("Cargo.toml")).unwrap();
    let (_, patches) = packaged.split_once("[patch.crates-io]").unwrap();
    let patches = patches.replace("path = \"", &format!("path = \"{}/", crates.display()));
    let manifest = "[workspace]\nmembers = [\"bank\"]\nresolver = \"3\"\n[patch.crates-io]";
    fs::write(workspace.join("Cargo.toml"), format!("{manifest}{patches}")).unwrap();
    workspace
});

/// Copies a folder. It leaves equal files alone, so that cargo builds only what differs.
fn copy(from: &Path, to: &Path) {
    if from.is_dir() {
        fs::create_dir_all(to).unwrap();
        for entry in fs::read_dir(from).unwrap() {
            let name = entry.unwrap().file_name();
            copy(&from.join(&name), &to.join(&name));
        }
    } else if fs::read(from).ok() != fs::read(to).ok() {
        fs::write(to, fs::read(from).unwrap()).unwrap();
    }
}

/// The copy of `bank/`. One test has it at a time, so that all share one build of the libraries.
pub struct Project {
    _lock: File,
}

impl Project {
    /// Makes `source` the actors' crate.
    pub fn with_actors(source: &str) -> Self {
        let lock = home::lock_builds();
        copy(&CHECKOUT.join("tests/suite/tests/outside/bank"), &WORKSPACE.join("bank"));
        fs::write(WORKSPACE.join("bank/bank-actors/src/lib.rs"), source).unwrap();
        Self { _lock: lock }
    }

    /// Replaces one of the files of `bank/`.
    pub fn write(&self, file: &str, text: &str) {
        fs::write(WORKSPACE.join("bank").join(file), text).unwrap();
    }

    /// Replaces text in one of the files of `bank/`.
    #[track_caller]
    pub fn edit(&self, file: &str, old: &str, new: &str) {
        let path = WORKSPACE.join("bank").join(file);
        let text = fs::read_to_string(&path).unwrap();
        assert!(text.contains(old), "{file} has no {old:?}");
        fs::write(path, text.replace(old, new)).unwrap();
    }

    pub fn cargo(&self, arguments: &str) -> Command {
        let mut cargo = home::cargo(&WORKSPACE, arguments);
        cargo.env("CARGO_NET_OFFLINE", "true");
        cargo
    }

    /// Runs cargo, which must succeed, and returns its stdout and stderr.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> (String, String) {
        home::succeed(&mut self.cargo(arguments))
    }

    /// The build with device code must fail, and say each of `phrases`.
    #[track_caller]
    pub fn assert_refused(&self, phrases: &[&str]) {
        home::assert_fails(&mut self.cargo("build --features ptx"), phrases);
    }
}
