//! `--save`: the report and the GPU targets as far as they have got, in case the run is killed.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use atomic_write_file::AtomicWriteFile;
use warpring::bench::{Format, Report};

use super::targets;

pub struct Progress<'a> {
    path: Option<&'a Path>,
    printed_targets: HashSet<String>,
}

impl<'a> Progress<'a> {
    /// Fails now if saving would, before any time is spent.
    pub fn new(path: Option<&'a Path>) -> Result<Self> {
        if let Some(path) = path {
            replace(path, |file| file.discard())?;
        }
        Ok(Self { path, printed_targets: HashSet::new() })
    }

    /// Does nothing without `--save`.
    pub fn update(&mut self, report: &Report) {
        if self.path.is_some() {
            // The run goes on after a failed write, and `finish` reports one that lasts.
            drop(self.write(report));
        }
    }

    pub fn finish(mut self, report: &Report) -> Result<()> {
        self.write(report)
    }

    fn write(&mut self, report: &Report) -> Result<()> {
        for line in targets::table(report).lines() {
            if self.printed_targets.insert(line.into()) {
                // A closed standard error must not change the exit status.
                drop(writeln!(io::stderr(), "{line}"));
            }
        }
        let Some(path) = self.path else { return Ok(()) };
        replace(path, |mut file| {
            file.write_all(report.render(Format::Json).as_bytes())?;
            file.commit()
        })
    }
}

/// Gives `write` a new file that takes the old one's place only when it is committed.
fn replace(path: &Path, write: impl FnOnce(AtomicWriteFile) -> io::Result<()>) -> Result<()> {
    let attempt = || {
        ensure!(fs::metadata(path).map_or(true, |old| old.is_file()), "it is not a regular file");
        let target = path.canonicalize().unwrap_or_else(|_| path.into());
        Ok(write(AtomicWriteFile::open(target)?)?)
    };
    attempt().with_context(|| format!("cannot save the report to {}", path.display()))
}
