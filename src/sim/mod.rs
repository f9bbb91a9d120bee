//! `warpring sim`: runs a program with the simulator in place of the NVIDIA driver.
//!
//! The simulator is a shared library, which `cargo install` cannot deliver. So this command carries
//! its source and that of the PTX parser, its one dependency, and compiles them on first use.

mod costs;
mod registers;
mod table;

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::Args;

/// Each file's path and text, from `build.rs`.
const SOURCE: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/simulator.rs"));
const LIBRARY: &str = "libcuda.so.1";
/// The arguments of `rustc` for the parser, and then for the simulator. With `nodelete` that stays
/// mapped after `dlclose`, since its threads may still be running.
const FLAGS: [&str; 2] = [
    "ptx/lib.rs --crate-name=warpring_ptx --crate-type=rlib",
    "sim/lib.rs --crate-name=warpring_sim --crate-type=cdylib -Clink-arg=-Wl,-z,nodelete \
     --extern=warpring_ptx=libwarpring_ptx.rlib -o built",
];

#[derive(Args)]
pub struct Options {
    /// Run warps in lockstep, and then print what each type of message costs on a GPU, in counts
    #[arg(long)]
    costs: bool,
    /// The program and its arguments, such as `cargo run --features cuda`
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    ensure!(cfg!(target_os = "linux"), "the simulator runs on Linux only");
    let inherited = env::var_os("LD_LIBRARY_PATH").filter(|folders| !folders.is_empty());
    let folders =
        [library_folder()?].into_iter().chain(inherited.iter().flat_map(env::split_paths));

    let mut command = Command::new(&options.command[0]);
    command.args(&options.command[1..]).env("LD_LIBRARY_PATH", env::join_paths(folders)?);
    if options.costs {
        return costs::run(command);
    }
    #[cfg(unix)]
    let error = std::os::unix::process::CommandExt::exec(&mut command);
    #[cfg(not(unix))]
    let error = io::Error::from(io::ErrorKind::Unsupported);
    Err(error).with_context(|| format!("cannot run `{}`", options.command[0].display()))
}

/// A folder in the user's cache that holds this version of the simulator.
fn library_folder() -> Result<PathBuf> {
    let cache = (env::var_os("XDG_CACHE_HOME").map(PathBuf::from))
        .filter(|cache| cache.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("there is no folder to keep the simulator in: set XDG_CACHE_HOME")?;
    let mut version = DefaultHasher::new();
    (SOURCE, FLAGS, env::consts::ARCH).hash(&mut version);
    let folder = cache.join(format!("warpring/sim-{:016x}", version.finish()));
    if !folder.join(LIBRARY).is_file() {
        build(&folder)
            .with_context(|| format!("cannot build the simulator in {}", folder.display()))?;
    }
    Ok(folder)
}

fn build(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let lock = fs::File::create(folder.join("lock"))?;
    lock.lock()?;
    if folder.join(LIBRARY).is_file() {
        return Ok(());
    }
    drop(writeln!(io::stderr(), "compiling the simulator, once, into {}", folder.display()));
    let sources = folder.join("src");
    for (path, text) in SOURCE {
        let path = sources.join(path);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, text)?;
    }
    for flags in FLAGS {
        let status = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
            .current_dir(&sources)
            .args(["--edition=2024", "--cap-lints=allow", "-Copt-level=3"])
            .args(flags.split_whitespace())
            .status()
            .context("cannot run `rustc`")?;
        let oldest = env!("CARGO_PKG_RUST_VERSION");
        ensure!(status.success(), "`rustc` failed: is it {oldest} or later?");
    }
    // Only a whole library ever has this name.
    Ok(fs::rename(sources.join("built"), folder.join(LIBRARY))?)
}
