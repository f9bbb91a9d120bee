//! The state file: a checkpoint of the histories, with the columns and the keys as its extra bytes.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use atomic_write_file::AtomicWriteFile;
use borsh::{BorshDeserialize, BorshSerialize};
use warpring::{Checkpoint, CheckpointError, Runtime};

use super::Options;
use super::header::fold;
use super::histories::Histories;
use super::keys::Keys;
use crate::PROGRAM;

const FORMAT: &str = "monitor 1";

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
    /// Fails now if saving would, while no input has been used up.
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

    /// The stored histories, whose keys it adds to the empty `keys`. With no file, new ones.
    pub async fn resume<'r>(&self, runtime: &'r Runtime, keys: &mut Keys) -> Result<Histories<'r>> {
        let opened = Checkpoint::open(self.path, PROGRAM);
        if let Err(CheckpointError::Io { kind: ErrorKind::NotFound, .. }) = opened {
            return Histories::launch(runtime, 0, Vec::new()).await;
        }
        let restore = async {
            let checkpoint = opened?;
            self.read_keys(checkpoint.extra(), keys)?;
            runtime.restore(checkpoint).await?;
            Histories::find(runtime, keys.count())
        };
        restore.await.with_context(|| format!("cannot resume from {}", self.path.display()))
    }

    fn read_keys(&self, mut extra: &[u8], keys: &mut Keys) -> Result<()> {
        let Preface { key, value, keys: count, .. } = (Preface::deserialize(&mut extra).ok())
            .filter(|preface| preface.format == FORMAT)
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
        Ok(())
    }

    pub async fn save(&self, runtime: &Runtime, keys: &Keys) -> Result<()> {
        let (key, value) = (self.options.key.clone(), self.options.value.clone());
        let preface = Preface { format: FORMAT.into(), key, value, keys: keys.count() };
        let mut extra = borsh::to_vec(&preface)?;
        (0..keys.count()).try_for_each(|number| keys.text(number).serialize(&mut extra))?;
        runtime.checkpoint(self.path, &extra).await.context("the state was not saved")
    }
}
