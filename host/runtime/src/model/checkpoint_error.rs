//! The ways in which a checkpoint fails.

use std::io;
use std::path::Path;

use super::difference;

const ADVICE: &str = "`Checkpoint::open_with` can migrate it";

/// Why a checkpoint cannot be written or used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CheckpointError {
    /// The operating system gave an I/O error.
    #[error("{message}")]
    #[non_exhaustive]
    Io {
        /// The kind of I/O error.
        kind: io::ErrorKind,
        /// The file, and the system's own words.
        message: String,
    },
    /// The file does not start as a checkpoint does.
    #[error("the file is not a Warpring checkpoint")]
    NotACheckpoint,
    /// The file has this version of the format, which a later release wrote.
    #[error("the checkpoint has format version {0}, which only a later release reads")]
    Version(u32),
    /// The file ends early.
    #[error("the checkpoint is truncated: it has {found} of {needed} bytes")]
    Truncated {
        /// How many bytes there should be.
        needed: u64,
        /// How many there are.
        found: u64,
    },
    /// The file is not what was written, for this reason.
    #[error("the checkpoint is corrupt: {0}")]
    Corrupt(String),
    /// Another `program!` wrote the file.
    #[error(
        "the checkpoint is of the program {stored:?}, not {current:?}. If that was its name, use `Migrations::renamed_from`"
    )]
    OtherProgram {
        /// That program's name.
        stored: String,
        /// The current program's name.
        current: String,
    },
    /// The file holds an actor, message or event that the program no longer has.
    #[error("the checkpoint holds a {name:?}, which this program does not have there. {ADVICE}")]
    MissingType {
        /// The type's name.
        name: String,
    },
    /// A stored type has declared another version since.
    #[error(
        "{name:?} has version {stored} in the checkpoint, and {current} in this program. {ADVICE}"
    )]
    TypeVersion {
        /// The type's name.
        name: String,
        /// Its version in the file.
        stored: u32,
        /// Its version in the program.
        current: u32,
    },
    /// A stored type, or a type inside it, has changed.
    #[error("the layout of {name:?} has changed: {}. {ADVICE}", change(stored, current))]
    TypeLayout {
        /// The type's name.
        name: String,
        /// Its layout in the file.
        stored: String,
        /// Its layout in the program.
        current: String,
    },
    /// Two actors, or two messages of one actor, have the same name and layout.
    #[error("two types are called {name:?}: tell them apart with `#[data(name = \"...\")]`")]
    AmbiguousType {
        /// Their name.
        name: String,
    },
    /// The [`Migrations`](crate::Migrations) do not lead from a stored type to one of the program's.
    #[error("{name:?} version {version} has no migration: {difference}")]
    #[non_exhaustive]
    MissingMigration {
        /// The name of the type at which the migrations end. It is the stored type, if no migration takes that.
        name: String,
        /// Its version.
        version: u32,
        /// How the next type of that name differs, in words.
        difference: String,
    },
    /// Two [`Migrations`](crate::Migrations) take the same type, or some form a cycle.
    #[error("the migrations are invalid: {0}")]
    InvalidMigrations(String),
}

fn change(stored: &str, current: &str) -> String {
    difference(stored, current).unwrap_or_else(|| {
        format!("it is {stored:?} in the checkpoint, and {current:?} in this program")
    })
}

impl CheckpointError {
    pub(crate) fn io(verb: &str, path: &Path, error: &io::Error) -> Self {
        Self::Io {
            kind: error.kind(),
            message: format!("cannot {verb} {}: {error}", path.display()),
        }
    }
}
