//! The newcomer's path: install the command, write a project, and run it on both back ends.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::home::{
    CHECKOUT, HOME, PACKAGED, cargo, command, fresh_path, lock_builds, pin_versions, succeed,
};

const ON_THE_SIMULATOR: &str = "running on cuda (Warpring PTX simulator";

/// An installed `warpring`, and a project that it wrote.
struct Newcomer {
    warpring: PathBuf,
    project: PathBuf,
}

impl Newcomer {
    fn after(install: &mut Command, name: &str) -> Self {
        let root = fresh_path(&format!("{name} tools"));
        succeed(install.args(["--debug", "--root"]).arg(&root));
        let (warpring, project) = (root.join("bin/warpring"), fresh_path(name).join("bank"));
        succeed(command(&warpring, &HOME).arg("new").arg(&project));
        pin_versions(&project);
        Self { warpring, project }
    }

    /// Runs a command line in the project, as typed, and returns its stdout.
    #[track_caller]
    fn types(&self, line: &str) -> String {
        let mut command = match line.split_once(' ').unwrap() {
            ("cargo", arguments) => cargo(&self.project, arguments),
            ("warpring", arguments) => {
                let mut warpring = command(&self.warpring, &self.project);
                warpring.args(arguments.split(' '));
                warpring
            }
            (other, _) => panic!("a newcomer does not have `{other}`"),
        };
        // The project's `.cargo/config.toml` must set this variable itself.
        succeed(command.env_remove("CUDA_LIBRARY_PATH")).0
    }

    fn manifest(&self) -> String {
        fs::read_to_string(self.project.join("Cargo.toml")).unwrap()
    }
}

/// Commits the working tree to a repository of its own, and returns its URL and the commit. The
/// same files give the same commit, so cargo does not fetch and build it twice.
fn repository() -> (String, String) {
    let repository = fresh_path("repository");
    succeed(command("git", &HOME).args(["init", "--quiet", "--bare"]).arg(&repository));
    let git = |arguments: &str| {
        let mut git = command("git", &CHECKOUT);
        git.env("GIT_DIR", &repository).env("GIT_WORK_TREE", *CHECKOUT);
        git.env("GIT_INDEX_FILE", repository.join("index")).env("GIT_CONFIG_GLOBAL", "/dev/null");
        for role in ["AUTHOR", "COMMITTER"] {
            git.env(format!("GIT_{role}_NAME"), "test");
            git.env(format!("GIT_{role}_EMAIL"), "test@example.com");
            git.env(format!("GIT_{role}_DATE"), "2000-01-01T00:00:00Z");
        }
        succeed(git.args(arguments.split(' '))).0
    };
    git("add --all");
    git("commit --quiet --message=snapshot");
    let url = format!("file://{}", repository.display()).replace(' ', "%20");
    (url, git("rev-parse HEAD").trim_end().into())
}

/// Removes what an earlier run built from another commit. `cargo install` assumes that a Git source
/// never changes, and would use those crates again.
fn forget_other_commits(commit: &str) {
    let stamp = HOME.join("installed commit");
    if fs::read_to_string(&stamp).is_ok_and(|installed| installed != commit) {
        let units =
            fs::read_dir(HOME.join("target/debug/.fingerprint")).into_iter().flatten().flatten();
        for unit in units.filter(|unit| unit.file_name().to_string_lossy().starts_with("warpring"))
        {
            fs::remove_dir_all(unit.path()).unwrap();
        }
    }
    fs::write(stamp, commit).unwrap();
}

#[test]
fn from_git_to_a_project_that_passes_its_tests_and_runs_on_the_simulator() {
    let _lock = lock_builds();
    let (url, commit) = repository();
    forget_other_commits(&commit);
    let no_cuda = HOME.join("no cuda");
    fs::create_dir_all(no_cuda.join("lib64")).unwrap();
    let mut install = cargo(&HOME, "install --locked warpring-cli --features cuda --git");
    install.arg(&url).env("CUDA_LIBRARY_PATH", no_cuda);
    // The checkout optimizes this package for its own tests. That takes long, and without overflow
    // checks its device code would need a second build of `core`.
    for setting in ["opt-level=0", "overflow-checks=true"] {
        install.arg(format!("--config=profile.dev.package.warpring-pbit.{setting}"));
    }
    let user = Newcomer::after(&mut install, "git");

    let mut simulated = command(&user.warpring, &HOME);
    let (devices, _) = succeed(simulated.arg("sim").arg(&user.warpring).arg("devices"));
    assert!(devices.contains("Warpring PTX simulator"), "{devices}");
    let source = format!("warpring = {{ git = {url:?}, rev = {commit:?} }}");
    assert!(user.manifest().contains(&source), "{}", user.manifest());

    let output = user.types("cargo run");
    assert!(output.starts_with("running on cpu") && output.ends_with("balance: 100\n"), "{output}");
    assert!(user.types("cargo test").contains("overflow ... ok"));
    assert!(user.types("cargo test --features ptx").contains("every_layout ... ok"));
    let output = user.types("warpring sim cargo run --features cuda");
    assert!(output.starts_with(ON_THE_SIMULATOR) && output.ends_with("balance: 100\n"), "{output}");
    // This folder is inside the checkout, so undo the setting of the checkout's `rustfmt.toml`.
    assert_eq!(user.types("cargo fmt --check -- --config use_small_heuristics=Default"), "");
}

#[test]
fn from_the_packages_through_the_tutorial() {
    let _lock = lock_builds();
    let user =
        Newcomer::after(cargo(&HOME, "install --offline --path").arg(&*PACKAGED), "packages");
    assert!(user.manifest().contains("[patch.crates-io]"), "{}", user.manifest());

    let transcript = follow(&user, &CHECKOUT.join("docs/tutorial.md"));
    assert!(transcript.contains("running on cpu") && transcript.contains(ON_THE_SIMULATOR));
}

/// Does what a page says, and returns all that its commands printed.
///
/// A `rust` block that starts with `// PATH` replaces that file, and one that starts with
/// `// PATH, at the end` is added to it. A `console` block is one command, and lines that its
/// output must have. There, `...` stands for the rest of a line.
fn follow(user: &Newcomer, page: &Path) -> String {
    let mut transcript = String::new();
    for block in fs::read_to_string(page).unwrap().split("```").skip(1).step_by(2) {
        let (language, block) = block.split_once('\n').unwrap();
        let (first, rest) = block.split_once('\n').unwrap();
        if language == "rust" {
            let place = first.strip_prefix("// ").expect("every block of code names its file");
            let (path, old) = match place.strip_suffix(", at the end") {
                Some(path) => (path, fs::read_to_string(user.project.join(path)).unwrap()),
                None => (place, String::new()),
            };
            fs::write(user.project.join(path), old + rest).unwrap();
        } else if language == "console" {
            let output = user.types(first.strip_prefix("$ ").unwrap());
            let mut printed = output.lines();
            for wanted in rest.lines() {
                let start = wanted.strip_suffix("...");
                let found = printed
                    .any(|line| start.map_or(line == wanted, |start| line.starts_with(start)));
                assert!(found, "`{first}` did not print {wanted:?}:\n{output}");
            }
            transcript += &output;
        }
    }
    transcript
}
