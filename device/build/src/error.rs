//! Why a device build failed, in words that say what to do.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(
        "`{0}` is not the path of a program: give its crate and name, as in \"bank_actors::Bank\""
    )]
    ProgramPath(String),
    #[error("`{0}` is not set: call `warpring_build::compile` from a build script")]
    NotInBuildScript(&'static str),
    #[error("`{0}` is not a direct dependency of this package: add it under [dependencies]")]
    NotADependency(String),
    #[error("cannot read this package's dependencies: {0}")]
    Metadata(#[from] cargo_metadata::Error),
    #[error("cannot depend on `{0}` from the device build: its kind of source is unknown")]
    Source(String),
    #[error(
        "the device build needs the standard library's source: run `rustup component add rust-src`, \
         or set WARPRING_RUST_SRC to its `library` folder"
    )]
    NoRustSrc,
    #[error("{}: {source}", path.display())]
    File { path: PathBuf, source: io::Error },
    #[error("{log}\nthe actors do not compile for the GPU{}", advice.map(|text| format!(": {text}")).unwrap_or_default())]
    Compiler { log: String, advice: Option<&'static str> },
    #[error("`{program}` would misbehave on a GPU (see {}):\n{findings}", ptx.display())]
    Audit { program: String, ptx: PathBuf, findings: String },
    #[error(
        "the PTX has no readable program id and layout table: this compiler is not one that \
         Warpring supports"
    )]
    NoExports,
}
