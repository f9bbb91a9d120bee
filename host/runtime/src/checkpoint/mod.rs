//! Saving a live runtime to a file, and bringing it back.

mod capture;
mod check;
mod file;
mod floats;
mod format;
mod keyed;
mod migrate;
mod migrations;
mod restore;
mod rounds;
mod save;
mod settings;
mod slots;
mod types;
mod values;

use std::fmt;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::Path;

use warpring_core::Data;

pub use self::format::Type;
use self::format::{Body, Manifest};
pub use self::migrations::Migrations;
pub(crate) use self::restore::restore;
pub(crate) use self::save::save;
pub(crate) use self::values::scrub;
use crate::backend::Program;
use crate::model::CheckpointError;

/// What [`Runtime::checkpoint`](crate::Runtime::checkpoint) saved, read and checked, and ready for
/// [`Runtime::restore`](crate::Runtime::restore).
///
/// ```
/// # use warpring_core::prelude::*;
/// # #[data] pub struct Total(u64);
/// # impl Handler<u64> for Total {
/// #     type Reply = u64;
/// #     fn handle(&mut self, more: u64, _: &mut Context<'_>) -> Result<u64, Fault> {
/// #         self.0 += more;
/// #         Ok(self.0)
/// #     }
/// # }
/// # actor!(Total: u64);
/// # program!(Sums: Total);
/// # let (folder, program) = (tempfile::tempdir().unwrap(), warpring::Program::cpu_only::<Sums>());
/// # let path = folder.path().join("sums");
/// use warpring::{Checkpoint, LaunchOptions, Runtime, block_on};
///
/// block_on(async {
///     let first = Runtime::builder(program).build()?;
///     let totals = first.launch_actors::<Total>("totals", 10, LaunchOptions::default()).await?;
///     totals.actor(3)?.tell(40).await?;
///     first.checkpoint(&path, &[]).await?;
///
///     let second = Runtime::builder(program).build()?;
///     second.restore(Checkpoint::open(&path, program)?).await?;
///     assert_eq!(second.kernel::<Total>("totals")?.actor(3)?.ask(2).await?, 42);
///     second.shutdown().await
/// })?;
/// # Ok::<(), warpring::Error>(())
/// ```
#[derive(Clone)]
pub struct Checkpoint {
    manifest: Manifest,
    body: Body,
    workers: Option<u32>,
}

impl Checkpoint {
    /// Reads a file into memory. This blocks.
    ///
    /// # Errors
    ///
    /// If the file is unreadable, damaged or another program's, or one of its types has changed. These errors are found
    /// before the actors are read.
    pub fn open(path: impl AsRef<Path>, program: Program) -> Result<Self, CheckpointError> {
        Self::read_file(path.as_ref(), &program, None)
    }

    /// Like [`open`](Self::open), and converts what an older program stored. That happens in memory: the
    /// file is only read.
    ///
    /// # Errors
    ///
    /// As for [`open`](Self::open), but a changed type is an error only if no chain of migrations leads
    /// from it to one of the program's. Also if two migrations take one type, or some form a cycle.
    pub fn open_with(
        path: impl AsRef<Path>,
        program: Program,
        migrations: &Migrations,
    ) -> Result<Self, CheckpointError> {
        Self::read_file(path.as_ref(), &program, Some(migrations))
    }

    /// Like [`open`](Self::open), for a file's contents.
    ///
    /// # Errors
    ///
    /// As for [`open`](Self::open).
    pub fn from_bytes(bytes: &[u8], program: Program) -> Result<Self, CheckpointError> {
        Self::read_bytes(bytes, &program, None)
    }

    /// Like [`open_with`](Self::open_with), for a file's contents.
    ///
    /// # Errors
    ///
    /// As for [`open_with`](Self::open_with).
    pub fn from_bytes_with(
        bytes: &[u8],
        program: Program,
        migrations: &Migrations,
    ) -> Result<Self, CheckpointError> {
        Self::read_bytes(bytes, &program, Some(migrations))
    }

    fn read_file(
        path: &Path,
        program: &Program,
        migrations: Option<&Migrations>,
    ) -> Result<Self, CheckpointError> {
        let failed = |error| CheckpointError::io("read", path, &error);
        Self::read(File::open(path).map_err(failed)?, program, migrations, failed)
    }

    fn read_bytes(
        bytes: &[u8],
        program: &Program,
        migrations: Option<&Migrations>,
    ) -> Result<Self, CheckpointError> {
        let failed = |error: io::Error| CheckpointError::Corrupt(error.to_string());
        Self::read(Cursor::new(bytes), program, migrations, failed)
    }

    fn read(
        source: impl Read + Seek,
        program: &Program,
        migrations: Option<&Migrations>,
        failed: impl Fn(io::Error) -> CheckpointError,
    ) -> Result<Self, CheckpointError> {
        let mut file = file::verify(source, failed)?;
        let mut manifest = file.read()?;
        let plan = migrations.map(|all| migrate::manifest(&mut manifest, all, &program.catalog));
        let plan = plan.transpose()?;
        let types = types::resolve(&manifest, &program.catalog)?;
        let mut body = file.body()?;
        if let Some(plan) = plan {
            plan.body(&mut body, &types)?;
        }
        check::body(&body, &types).map_err(CheckpointError::Corrupt)?;
        values::validate_and_scrub(&mut body, &types, &program.catalog.elements())?;
        for kernel in &mut body.kernels {
            let actor = &types[kernel.actor as usize].actor;
            settings::check(kernel, actor, migrations)?;
            rounds::check(kernel, actor, migrations)?;
            if kernel.growth.grows {
                slots::trim(kernel, actor.sizes.state);
            }
        }
        floats::unify_keys(&mut body, program.catalog.layouts().chain([f32::LAYOUT, f64::LAYOUT]));
        Ok(Self { manifest, body, workers: None })
    }

    /// The `extra` bytes that the application passed to `Runtime::checkpoint`.
    pub fn extra(&self) -> &[u8] {
        &self.body.extra
    }

    /// Declares a key type that contains floats, and is not part of any state, message, reply or event. Only a file of
    /// version 4 or earlier needs this. It can hold a key with -0.0 or an unusual NaN, which no message would reach
    /// until the key is made canonical.
    #[must_use]
    pub fn with_key_type<K: Data>(mut self) -> Self {
        floats::unify_keys(&mut self.body, [K::LAYOUT].into_iter());
        self
    }

    /// Restores every kernel with this many workers. By default each has the
    /// [number](crate::LaunchOptions::workers) that it was launched with, if one was set, and else
    /// the default of the back end that restores it.
    #[must_use]
    pub fn workers(self, count: u32) -> Self {
        Self { workers: Some(count), ..self }
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kernels: Vec<_> = self.body.kernels.iter().map(|kernel| &kernel.name).collect();
        (f.debug_struct("Checkpoint"))
            .field("program", &self.manifest.program)
            .field("kernels", &kernels)
            .finish_non_exhaustive()
    }
}
