//! The generated crate, and the nested cargo run that turns it into PTX.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use cargo_metadata::{Message, Package};

use crate::{Checks, Error, Graph, audit, manifest, read, variable, write};

/// The oldest architecture that CUDA 13 still assembles. The driver compiles for newer ones.
const TARGET_CPU: &str = "sm_75";

pub(crate) struct DeviceBuild {
    folder: PathBuf,
    name: String,
}

impl DeviceBuild {
    pub fn new(folder: PathBuf, program: &str) -> Self {
        let name = format!("warpring_program_{}", program.to_lowercase());
        Self { folder, name }
    }

    pub fn ptx_path(&self) -> PathBuf {
        self.folder.join("device.ptx")
    }

    /// Writes the crate. It holds the unstable features, so that the actors' crate needs none.
    pub fn write(
        &self,
        graph: &Graph,
        actors: &Package,
        path: &str,
        checks: Checks,
    ) -> Result<(), Error> {
        let manifest = manifest::manifest(&self.name, graph, actors, checks)?;
        write(self.folder.join("Cargo.toml"), manifest)?;
        let source =
            format!("#![no_std]\n#![feature(abi_ptx)]\nwarpring_device::entry!(actors::{path});\n");
        write(self.folder.join("lib.rs"), source)?;

        // Cargo keeps the versions in this file, and drops the entries that it does not need.
        let root = graph.metadata.workspace_root.as_std_path();
        write(self.folder.join("Cargo.lock"), read(root.join("Cargo.lock"))?)?;
        watch(&root.join("Cargo.lock"));
        watch(&root.join("Cargo.toml"));
        watch(&graph.home.join("Cargo.toml"));
        for package in graph.closure([actors]) {
            if package.source.is_none() {
                watch(package.manifest_path.as_std_path());
            }
        }
        Ok(())
    }

    /// Compiles the crate, and returns its PTX.
    pub fn run(&self, graph: &Graph) -> Result<String, Error> {
        // Only the standard library's own dependencies can be missing, and only the first time.
        let mut output = run(self.cargo(graph)?.arg("--offline").args(self.emit()))?;
        if !output.status.success() && String::from_utf8_lossy(&output.stderr).contains("offline") {
            output = run(self.cargo(graph)?.args(self.emit()))?;
        }
        if !output.status.success() {
            let log = String::from_utf8_lossy(&output.stderr).trim().to_owned();
            let advice = audit::explain_compiler_failure(&log);
            return Err(Error::Compiler { log, advice });
        }
        for message in Message::parse_stream(output.stdout.as_slice()).flatten() {
            if let Message::CompilerArtifact(artifact) = message
                && artifact.target.name == self.name
                && let Some(library) = artifact.filenames.first()
            {
                // The generated source is newer than this run's start, so it must not be watched.
                (sources(&read(library.with_extension("d").into())?).iter())
                    .filter(|source| !source.starts_with(&self.folder))
                    .for_each(|source| watch(source));
            }
        }
        read(self.ptx_path())
    }

    fn emit(&self) -> [OsString; 3] {
        let mut emit = OsString::from("--emit=asm=");
        emit.push(self.ptx_path());
        // Without this, the impossible arm of a `match` looks like an abort to the audit.
        ["--".into(), "-Ztrap-unreachable=no".into(), emit]
    }

    fn cargo(&self, graph: &Graph) -> Result<Command, Error> {
        let target = setting("WARPRING_TARGET_DIR").unwrap_or_else(|| target_folder(&self.folder));
        let mut cargo = Command::new(variable("CARGO")?);
        // Cargo reads its configuration, vendored sources included, from the working folder.
        cargo
            .current_dir(&graph.home)
            .args(["rustc", "--quiet", "--profile=device", "-Zbuild-std=core"])
            .args(["--target=nvptx64-nvidia-cuda", "--message-format=json-render-diagnostics"])
            .arg("--manifest-path")
            .arg(self.folder.join("Cargo.toml"))
            .env("CARGO_TARGET_DIR", &target)
            .env("CARGO_BUILD_BUILD_DIR", &target)
            .env("CARGO_ENCODED_RUSTFLAGS", rustflags())
            .env("RUSTC_BOOTSTRAP", "1")
            // An empty value also overrides the configuration. One such wrapper is clippy.
            .env("RUSTC_WRAPPER", "")
            .env("RUSTC_WORKSPACE_WRAPPER", "");
        // What cargo told this build script would mislead the build scripts of the nested build.
        for (name, _) in env::vars_os() {
            let prefixes = ["CARGO_CFG_", "CARGO_FEATURE_", "DEP_"];
            if prefixes.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                cargo.env_remove(name);
            }
        }
        if let Some(library) = outside_rust_src()? {
            cargo.env("__CARGO_TESTS_ONLY_SRC_ROOT", library);
        }
        Ok(cargo)
    }
}

/// A folder beside cargo's `build`. `OUT_DIR` changes with the features and under clippy, and each
/// new one would otherwise compile `core` again.
fn target_folder(own: &Path) -> PathBuf {
    // Below `build` are the package's one or two folders, `out`, `warpring` and the program's.
    match own.ancestors().skip(4).take(2).find(|folder| folder.ends_with("build")) {
        Some(build) => build.with_file_name("warpring-device"),
        None => own.join("target"),
    }
}

fn run(command: &mut Command) -> Result<Output, Error> {
    command.output().map_err(|source| Error::File { path: command.get_program().into(), source })
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}

fn setting(name: &str) -> Option<PathBuf> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var_os(name).filter(|value| !value.is_empty()).map(Into::into)
}

/// Of the outer build's flags, only `--cfg` means anything on the device.
fn rustflags() -> String {
    let outer = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let mut flags = vec![format!("-Ctarget-cpu={TARGET_CPU}")];
    let mut outer = outer.split('\x1f');
    while let Some(flag) = outer.next() {
        if flag == "--cfg" {
            flags.extend(outer.next().map(|value| format!("--cfg={value}")));
        } else if flag.starts_with("--cfg=") {
            flags.push(flag.into());
        }
    }
    flags.join("\x1f")
}

/// Where the standard library's source is, unless the toolchain has it.
fn outside_rust_src() -> Result<Option<PathBuf>, Error> {
    let sysroot = run(Command::new(variable("RUSTC")?).args(["--print", "sysroot"]))?.stdout;
    let sysroot = PathBuf::from(String::from_utf8_lossy(&sysroot).trim_end());
    let holds_core = |library: &PathBuf| library.join("core/Cargo.toml").is_file();
    if holds_core(&sysroot.join("lib/rustlib/src/rust/library")) {
        return Ok(None);
    }
    (setting("WARPRING_RUST_SRC").filter(holds_core).map(Some)).ok_or(Error::NoRustSrc)
}

/// The files in a Makefile rule, where a space inside a path has a backslash before it.
fn sources(rule: &str) -> Vec<PathBuf> {
    let files = rule.split_once(": ").map_or("", |(_, files)| files);
    (files.replace("\\ ", "\0").split_whitespace())
        .map(|file| file.replace('\0', " ").into())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn device_builds_share_a_folder_inside_cargo_s_and_never_outside() {
        let shared = target_folder(Path::new("/t/debug/build/app-1f/out/warpring/Bank"));
        assert_eq!(shared, Path::new("/t/debug/warpring-device"));
        let foreign = Path::new("/build/a/b/c/out/warpring/Bank");
        assert_eq!(target_folder(foreign), foreign.join("target"));
    }

    #[test]
    fn a_rule_may_have_spaces_in_its_paths() {
        assert_eq!(
            sources("/my\\ app/lib.a: /my\\ app/a.rs /b.rs\n"),
            [Path::new("/my app/a.rs"), Path::new("/b.rs")],
        );
    }
}
