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
mod copies;
mod device_build;
mod error;
mod failure;
#[cfg(test)]
mod fixtures;
mod graph;
mod loops;
mod manifest;
mod output;
mod profile;
mod program;
mod script;
mod sysroot;

use std::env;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use audit::{Finding, statics};
use device_build::{DeviceBuild, Target};
use error::Error;
use graph::Graph;
use output::Output;
use profile::Checks;
use program::Program;
use script::{read, variable};

static OUTPUT: Mutex<Output> = Mutex::new(Output::EMPTY);

/// Compiles a program, so that `warpring::include_program!` can embed it.
///
/// `program` is the path of a type that `program!` declared, starting with the name of a direct
/// dependency: `"bank_actors::Bank"`. Call this once for each program. Programs in different modules
/// or crates may have the same name.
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
    let (Some((crate_name, _)), Some((_, name))) =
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

    let out_dir = PathBuf::from(variable("OUT_DIR")?);
    let mut output = OUTPUT.lock().unwrap_or_else(PoisonError::into_inner);
    let graph = Graph::load()?;
    let actors = graph.direct_dependency(crate_name)?;
    let target = Target::lock(&out_dir)?;
    let build = |device_macro| {
        let build =
            DeviceBuild::write(&target, (device_macro, program), (&graph, actors), checks())?;
        build.compile(&graph).map(|()| build)
    };

    let kernel = build("entry")?;
    let ptx = read(kernel.ptx_path())?;
    let parsed = audited(program, &kernel, &ptx, audit::check)?;
    // Few programs have a static that can change, and only those take this second build.
    if !statics::mutable_statics(&read(kernel.ir_path())?).is_empty() {
        let handlers = build("handlers")?;
        let mutable = statics::mutable_statics(&read(handlers.ir_path())?);
        audited(program, &handlers, &read(handlers.ptx_path())?, |it| {
            statics::check(it, &mutable)
        })?;
    }
    let ptx = copies::widen(&ptx, &parsed);
    let parsed = audited(program, &kernel, &ptx, |_| Vec::new())?;
    drop(target);
    let (folder, stem) = (out_dir.join("warpring"), output.unused_stem(name));
    output.add(&folder, &stem, &loops::keep_alive(&ptx, &parsed), &graph.metadata.packages)
}

/// Parses a build's PTX, and fails if that is not possible or if `check` finds anything.
fn audited<'a>(
    program: &str,
    build: &DeviceBuild<'_>,
    ptx: &'a str,
    check: impl FnOnce(&Program) -> Vec<Finding>,
) -> Result<Program<'a>, Error> {
    let refusal = |findings: Vec<Finding>| Error::Audit {
        program: program.into(),
        ptx: build.ptx_path(),
        findings: findings.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"),
    };
    let parsed = Program::parse(ptx).map_err(|error| refusal(vec![error.into()]))?;
    let findings = check(&parsed);
    if findings.is_empty() { Ok(parsed) } else { Err(refusal(findings)) }
}
