//! Leads cargo to the standard library's source, where the toolchain has no `rust-src`.
//!
//! Cargo looks for it in the host's sysroot alone. So this makes a second sysroot out of two links,
//! one to the toolchain's libraries and one to the source.

use std::hash::{DefaultHasher, Hash, Hasher};
#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(windows)]
use std::os::windows::fs::symlink_dir as symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io, path};

use crate::Error;
use crate::script::{run, setting, variable};

/// Where a sysroot has the standard library's source.
const SOURCE: &str = "lib/rustlib/src/rust/library";

/// The options that cargo needs to find the source. Any sysroot that this makes is in `folder`.
pub(crate) fn cargo_options(folder: &Path) -> Result<Vec<String>, Error> {
    let rustc = PathBuf::from(variable("RUSTC")?);
    let holds_core = |library: &PathBuf| library.join("core/Cargo.toml").is_file();
    if holds_core(&print(&rustc, "sysroot")?.join(SOURCE)) {
        return Ok(Vec::new());
    }
    let source = setting("WARPRING_RUST_SRC").filter(holds_core).ok_or(Error::NoRustSrc)?;
    overlay(&rustc, &source, folder)
}

fn print(rustc: &Path, what: &str) -> Result<PathBuf, Error> {
    let output = run(Command::new(rustc).args(["--print", what]))?;
    Ok(String::from_utf8_lossy(&output.stdout).trim_end().into())
}

fn overlay(rustc: &Path, source: &Path, folder: &Path) -> Result<Vec<String>, Error> {
    // This is `SYSROOT/lib/rustlib/HOST`, which has the host's linker too.
    let mut libraries = print(rustc, "target-libdir")?;
    libraries.pop();
    let depth = libraries.iter().count().saturating_sub(3);
    let libraries_place: PathBuf = libraries.iter().skip(depth).collect();

    let mut hasher = DefaultHasher::new();
    (&libraries, source).hash(&mut hasher);
    let sysroot = folder.join(format!("sysroot-{:016x}", hasher.finish()));
    let sysroot = link(&sysroot.join(libraries_place), &libraries)
        .and_then(|()| link(&sysroot.join(SOURCE), source))
        .and_then(|()| path::absolute(&sysroot))
        .map_err(|source| Error::File { path: sysroot, source })?;

    let flags = toml::Value::from(vec!["--sysroot", &*sysroot.to_string_lossy()]);
    let options = ["-Zhost-config", "-Ztarget-applies-to-host", "--config"].map(String::from);
    Ok(options.into_iter().chain([format!("host.rustflags={flags}")]).collect())
}

/// Makes a link, unless an earlier build or one that runs beside this has.
fn link(place: &Path, to: &Path) -> io::Result<()> {
    place.parent().map_or(Ok(()), fs::create_dir_all)?;
    match symlink(path::absolute(to)?, place) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        result => result,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cargo_takes_the_standard_library_from_the_overlay() {
        let (rustc, temporary) = (Path::new("rustc"), tempfile::tempdir().unwrap());
        let folder = temporary.path().join("a folder");
        let source = Some(print(rustc, "sysroot").unwrap().join(SOURCE)).filter(|it| it.is_dir());
        let source = source.or(setting("WARPRING_RUST_SRC")).unwrap();
        let options = overlay(rustc, &source, &folder).unwrap();
        assert_eq!(overlay(rustc, &source, &folder).unwrap(), options);

        let manifest =
            "package = { name = 'empty', edition = '2024' }\nlib.path = 'lib.rs'\n[workspace]";
        fs::write(folder.join("Cargo.toml"), manifest).unwrap();
        fs::write(folder.join("lib.rs"), "").unwrap();
        // This lists what cargo would compile.
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["check", "-Zbuild-std=core", "-Zunstable-options", "--unit-graph"]);
        cargo.arg("--target=nvptx64-nvidia-cuda").args(options).env("RUSTC_BOOTSTRAP", "1");
        let output = run(cargo.current_dir(&folder)).unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let units = String::from_utf8(output.stdout).unwrap();
        let core = units.split('"').find(|text| text.ends_with("/core/src/lib.rs")).unwrap();
        assert!(Path::new(core).starts_with(&folder), "{core}");
    }
}
