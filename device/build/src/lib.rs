//! Compiles a crate of Warpring actors to PTX. Call it from the application's `build.rs`:
//!
//! ```no_run
//! warpring_build::compile("bank_actors::Bank");
//! ```
//!
//! It does nothing unless `warpring`'s feature `ptx` or `cuda` is on. It needs stable Rust with the
//! `rust-src` component, and no CUDA toolkit.
//!
//! | environment variable | meaning |
//! | --- | --- |
//! | `WARPRING_RUST_SRC` | The standard library's `library` folder, where the toolchain has no `rust-src`. |
//! | `WARPRING_TARGET_DIR` | The target folder of device builds. By default it is `warpring-device` in the folder of the outer profile, such as `target/debug`. |

mod audit;
mod device_build;
mod error;
#[cfg(test)]
mod fixtures;
mod graph;
mod manifest;
mod output;
mod profile;
mod program;

use std::path::PathBuf;
use std::{env, fs};

use device_build::DeviceBuild;
use error::Error;
use graph::Graph;
use profile::Checks;
use program::Program;

/// Compiles a program, so that `warpring::include_program!` can embed it.
///
/// `program` is the path of a type that `program!` declared, starting with the name of a direct
/// dependency: `"bank_actors::Bank"`. Call this once for each program.
///
/// If the actors cannot run on a GPU, this fails the build and says what to change.
pub fn compile<P: AsRef<str>>(program: P) {
    if let Err(error) = try_compile(program.as_ref(), Checks::of::<P>) {
        for line in error.to_string().lines() {
            println!("cargo::error={line}");
        }
    }
}

fn try_compile(program: &str, checks: fn() -> Checks) -> Result<(), Error> {
    println!("cargo::rerun-if-changed=build.rs");
    let (Some((crate_name, path)), Some((_, name))) =
        (program.split_once("::"), program.rsplit_once("::"))
    else {
        return Err(Error::ProgramPath(program.into()));
    };
    // The build script of `warpring` sets this, whatever the application calls its own features.
    match env::var("DEP_WARPRING_PTX").as_deref() {
        Ok("on") => {}
        Ok(_) => return Ok(()),
        Err(_) => return Err(Error::NotADependency("warpring".into())),
    }

    let out = PathBuf::from(variable("OUT_DIR")?).join("warpring");
    let graph = Graph::load()?;
    let actors = graph.direct_dependency(crate_name)?;
    let build = DeviceBuild::new(out.join(name), name);
    build.write(&graph, actors, path, checks())?;
    let ptx = build.run(&graph)?;

    let findings =
        Program::parse(&ptx).map_or_else(|error| vec![error.into()], |it| audit::check(&it));
    let findings: Vec<_> = findings.iter().map(ToString::to_string).collect();
    if !findings.is_empty() {
        return Err(Error::Audit {
            program: program.into(),
            ptx: build.ptx_path(),
            findings: findings.join("\n"),
        });
    }
    write(out.join(format!("{name}.ptx")), &ptx)?;
    write(out.join(format!("{name}.rs")), output::embedding(name, &ptx)?)
}

fn variable(name: &'static str) -> Result<std::ffi::OsString, Error> {
    env::var_os(name).ok_or(Error::NotInBuildScript(name))
}

/// Writes a file unless it already has these contents, since a new time stamp causes a rebuild.
fn write(path: PathBuf, contents: impl AsRef<[u8]>) -> Result<(), Error> {
    if fs::read(&path).is_ok_and(|old| old == contents.as_ref()) {
        return Ok(());
    }
    (path.parent().map_or(Ok(()), fs::create_dir_all))
        .and_then(|()| fs::write(&path, contents))
        .map_err(|source| Error::File { path, source })
}

fn read(path: PathBuf) -> Result<String, Error> {
    fs::read_to_string(&path).map_err(|source| Error::File { path, source })
}
