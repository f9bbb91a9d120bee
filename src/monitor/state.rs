//! The state file: a checkpoint of the histories, with the columns and the keys as its extra bytes.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use atomic_write_file::AtomicWriteFile;
use borsh::{BorshDeserialize, BorshSerialize};
use warpring::{Checkpoint, CheckpointError, Runtime};
use warpring_actors::monitor::Series;
use warpring_input::rows::{Keys, fold};

use super::Options;
use super::histories::{self, Local};
use crate::PROGRAM;

const FORMAT: &str = "monitor 2";
/// The older format, whose kernel has an actor at the index of each key's number. It is only read.
const INDEXED_FORMAT: &str = "monitor 1";

/// The front of the extra bytes. The keys follow it.
#[derive(BorshSerialize, BorshDeserialize)]
struct Preface {
    format: String,
    key: String,
    value: String,
    keys: u32,
}

pub struct State<'a> {
    path: &'a Path,
    options: &'a Options,
}

impl<'a> State<'a> {
    /// Checks that the file can be written, so that this failure comes before any input is read.
    pub fn new(path: &'a Path, options: &'a Options) -> Result<Self> {
        let rehearse = || {
            let is_special = fs::metadata(path).is_ok_and(|old| !old.is_file());
            let is_folder = path.to_string_lossy().ends_with(std::path::is_separator);
            ensure!(!is_special && !is_folder, "it is not a regular file");
            let target = path.canonicalize().unwrap_or_else(|_| path.into());
            Ok(AtomicWriteFile::open(target)?.discard()?)
        };
        rehearse().with_context(|| format!("cannot save the state to {}", path.display()))?;
        Ok(Self { path, options })
    }

    /// Restores the stored histories, and adds their keys to the empty `keys`. If there is no file,
    /// it starts with no history.
    pub async fn resume(&self, runtime: &Runtime, keys: &mut Keys) -> Result<Local> {
        let opened = Checkpoint::open(self.path, PROGRAM);
        if let Err(CheckpointError::Io { kind: ErrorKind::NotFound, .. }) = opened {
            return histories::launch(runtime, Vec::new()).await;
        }
        let restore = async {
            let checkpoint = opened?;
            let format = self.read_keys(checkpoint.extra(), keys)?;
            runtime.restore(checkpoint).await?;
            match &*format {
                INDEXED_FORMAT => convert_indexed(runtime, keys.count()).await,
                _ => Ok(runtime.keyed_kernel(histories::KERNEL)?),
            }
        };
        restore.await.with_context(|| format!("cannot resume from {}", self.path.display()))
    }

    /// Checks the preface against the options, adds the keys to `keys`, and returns the format.
    fn read_keys(&self, mut extra: &[u8], keys: &mut Keys) -> Result<String> {
        let Preface { format, key, value, keys: count } = (Preface::deserialize(&mut extra).ok())
            .filter(|preface| [FORMAT, INDEXED_FORMAT].contains(&&*preface.format))
            .context("it is no state of this release's `warpring monitor`")?;
        ensure!(
            [&key, &value].map(|name| fold(name))
                == [&self.options.key, &self.options.value].map(|name| fold(name)),
            "it was made with --key {key:?} --value {value:?}: use those columns, or another file"
        );
        ensure!(count <= self.options.max_keys, "it has {count} keys: raise `--max-keys`");
        for number in 0..count {
            let key = Vec::<u8>::deserialize(&mut extra).context("its keys are corrupt")?;
            ensure!(keys.add(&key)? == number, "it has a key twice");
        }
        Ok(format)
    }

    pub async fn save(&self, runtime: &Runtime, keys: &Keys) -> Result<()> {
        let (key, value) = (self.options.key.clone(), self.options.value.clone());
        let preface = Preface { format: FORMAT.into(), key, value, keys: keys.count() };
        let mut extra = borsh::to_vec(&preface)?;
        (0..keys.count()).try_for_each(|number| keys.text(number).serialize(&mut extra))?;
        runtime.checkpoint(self.path, &extra).await.context("the state was not saved")
    }
}

/// Moves the histories from the restored kernel of an [`INDEXED_FORMAT`] file to a keyed kernel.
async fn convert_indexed(runtime: &Runtime, keys: u32) -> Result<Local> {
    // The kernel is named after its size: the least of 16,384, 65,536 and so on that holds the keys.
    let mut size = 16_384u32;
    while size < keys {
        size = size.saturating_mul(4);
    }
    let indexed = runtime.kernel::<Series>(&format!("series-{size}"))?;
    let stored = indexed.states_in(..keys).await?;
    // A restored kernel runs until it is drained, and would otherwise be saved again.
    indexed.drain().await?;
    histories::launch(runtime, stored).await
}
