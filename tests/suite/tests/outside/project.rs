//! A copy of `bank/`, as a member of a workspace that gets Warpring from the packaged crates.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::home::{self, CHECKOUT, PACKAGED};

const LIBRARIES: [&str; 6] = [
    "warpring",
    "warpring-build",
    "warpring-core",
    "warpring-device",
    "warpring-macros",
    "warpring-ptx",
];

static WORKSPACE: LazyLock<PathBuf> = LazyLock::new(|| {
    let workspace = home::vacant("workspace");
    fs::create_dir(&workspace).unwrap();
    home::pin_versions(&workspace);
    let mut manifest =
        String::from("[workspace]\nmembers = [\"bank\"]\nresolver = \"3\"\n[patch.crates-io]\n");
    let stem = PACKAGED.file_name().unwrap().to_str().unwrap();
    for name in LIBRARIES {
        let folder = PACKAGED.with_file_name(stem.replace("warpring-cli", name));
        manifest += &format!("{name} = {{ path = {folder:?} }}\n");
    }
    fs::write(workspace.join("Cargo.toml"), manifest).unwrap();
    workspace
});

/// Leaves equal files alone, so that cargo builds only what differs.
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

/// The project, held by one test at a time.
pub struct Project {
    _turn: File,
}

impl Project {
    /// Makes `source` the actors' crate.
    pub fn with_actors(source: &str) -> Self {
        let turn = home::turn();
        copy(&CHECKOUT.join("tests/suite/tests/outside/bank"), &WORKSPACE.join("bank"));
        fs::write(WORKSPACE.join("bank/bank-actors/src/lib.rs"), source).unwrap();
        Self { _turn: turn }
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
