//! A checkpoint's bytes: the header, the checksum, and replacing a file atomically.

use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;

use atomic_write_file::AtomicWriteFile;
use borsh::{BorshDeserialize, BorshSerialize};
use warpring_core::raw::Action;

use super::format::{Body, Header, MAGIC, Manifest, VERSION};
use crate::model::CheckpointError;

/// Sums up what is written through it.
struct Summing<W> {
    inner: W,
    checksum: crc32fast::Hasher,
    length: u64,
}

impl<W> Summing<W> {
    fn new(inner: W) -> Self {
        Self { inner, checksum: crc32fast::Hasher::new(), length: 0 }
    }

    fn header(&self) -> Header {
        let checksum = self.checksum.clone().finalize();
        Header { magic: MAGIC, version: VERSION, checksum, length: self.length }
    }
}

impl<W: Write> Write for Summing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.checksum.update(&bytes[..written]);
        self.length += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

pub(super) fn write(path: &Path, manifest: &Manifest, body: &Body) -> io::Result<()> {
    // Replacing a link would leave the file that it names behind.
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    if path.metadata().is_ok_and(|old| !old.is_file()) {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"));
    }
    let mut file = AtomicWriteFile::open(path)?;
    file.seek(SeekFrom::Start(Header::SIZE))?;
    let mut out = BufWriter::with_capacity(1 << 16, Summing::new(&mut file));
    (manifest, body).serialize(&mut out)?;
    body.kernels.iter().try_for_each(|kernel| kernel.additions.serialize(&mut out))?;
    body.kernels.iter().try_for_each(|kernel| kernel.growth.serialize(&mut out))?;
    body.kernels.iter().try_for_each(|kernel| kernel.rounds.serialize(&mut out))?;
    for kernel in &body.kernels {
        for (at, block) in kernel.blocks.iter().enumerate().filter(|it| !it.1.poisoned.is_empty()) {
            (1u8, kernel.number, at as u32, &block.poisoned).serialize(&mut out)?;
        }
    }
    0u8.serialize(&mut out)?;
    let header = out.into_inner().map_err(io::IntoInnerError::into_error)?.header();
    file.rewind()?;
    header.serialize(&mut file)?;
    // This syncs the file, renames it, and syncs its folder.
    file.commit()
}

/// The part after the header, of a file that is whole.
pub(super) struct Verified<R> {
    rest: BufReader<R>,
    version: u32,
}

/// Reads the file through once, in constant memory.
pub(super) fn verify<R: Read + Seek>(
    mut file: R,
    failed: impl Fn(io::Error) -> CheckpointError,
) -> Result<Verified<R>, CheckpointError> {
    let mut start = Vec::new();
    (&mut file).take(Header::SIZE).read_to_end(&mut start).map_err(&failed)?;
    if !MAGIC.starts_with(&start[..start.len().min(MAGIC.len())]) {
        return Err(CheckpointError::NotACheckpoint);
    }
    let found = file.seek(SeekFrom::End(0)).map_err(&failed)?;
    let header = (Header::try_from_slice(&start))
        .map_err(|_| CheckpointError::Truncated { needed: Header::SIZE, found })?;
    if !(1..=VERSION).contains(&header.version) {
        return Err(CheckpointError::Version(header.version));
    }
    let needed = Header::SIZE.saturating_add(header.length);
    if found < needed {
        return Err(CheckpointError::Truncated { needed, found });
    } else if found > needed {
        return Err(CheckpointError::Corrupt(format!("{} stray bytes follow it", found - needed)));
    }

    let (mut file, mut sum) = (BufReader::with_capacity(1 << 16, file), Summing::new(io::sink()));
    file.seek(SeekFrom::Start(Header::SIZE)).map_err(&failed)?;
    io::copy(&mut file, &mut sum).map_err(&failed)?;
    if sum.header().checksum != header.checksum {
        return Err(CheckpointError::Corrupt("its checksum does not match".into()));
    }
    file.seek(SeekFrom::Start(Header::SIZE)).map_err(&failed)?;
    Ok(Verified { rest: file, version: header.version })
}

impl<R: Read> Verified<R> {
    /// Borsh allocates for what it has read, never for a length that the file merely claims.
    pub fn read<T: BorshDeserialize>(&mut self) -> Result<T, CheckpointError> {
        T::deserialize_reader(&mut self.rest)
            .map_err(|error| CheckpointError::Corrupt(error.to_string()))
    }

    /// Reads all that follows the manifest.
    pub fn body(mut self) -> Result<Body, CheckpointError> {
        let mut body: Body = self.read()?;
        if self.version >= 2 {
            for kernel in &mut body.kernels {
                kernel.additions = self.read()?;
            }
        }
        if self.version >= 3 {
            for kernel in &mut body.kernels {
                kernel.growth = self.read()?;
            }
        }
        if self.version >= 4 {
            for kernel in &mut body.kernels {
                kernel.rounds = self.read()?;
            }
        }
        while self.version >= 5 && self.read::<u8>()? == 1 {
            let (number, at, poisoned): (u32, u32, Vec<u32>) = self.read()?;
            let kernel = body.kernels.iter_mut().find(|kernel| kernel.number == number);
            let block = kernel.and_then(|kernel| kernel.blocks.get_mut(at as usize));
            block.ok_or_else(|| CheckpointError::Corrupt("no such block".into()))?.poisoned =
                poisoned;
        }
        for kernel in body.kernels.iter_mut().filter(|_| self.version < 5) {
            // The default was to stop, which freed the key.
            if u32::from(kernel.options.on_panic) == Action::STOP.0 {
                kernel.options.on_panic = Action::POISON.0 as u8;
            }
        }
        match self.read::<u8>() {
            Ok(_) => Err(CheckpointError::Corrupt("stray bytes follow its body".into())),
            Err(_) => Ok(body),
        }
    }
}
