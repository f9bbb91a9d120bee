//! A checkpoint's bytes: the header, the checksum, and replacing a file atomically.

use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;

use atomic_write_file::AtomicWriteFile;
use borsh::{BorshDeserialize, BorshSerialize};
use warpring_core::raw::Action;

use super::format::{Block, Body, Header, Kernel, MAGIC, Piece, Space, VERSION};
use crate::model::CheckpointError;
use crate::util::Releaser;

/// A writer that keeps the checksum and the length of all that passes through it.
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

/// A file that replaces the one at its path once it is finished.
pub(super) struct Writer(BufWriter<Summing<AtomicWriteFile>>);

impl Writer {
    /// A small runtime's file fits in the buffer, so its kernels never wait for the disk.
    const BUFFER_SIZE: usize = 8 << 20;

    pub fn open(path: &Path) -> io::Result<Self> {
        // Follows a symbolic link, so that its target is replaced and not the link itself.
        let path = path.canonicalize().unwrap_or_else(|_| path.into());
        if path.metadata().is_ok_and(|old| !old.is_file()) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"));
        }
        let mut file = AtomicWriteFile::open(path)?;
        file.seek(SeekFrom::Start(Header::SIZE))?;
        Ok(Self(BufWriter::with_capacity(Self::BUFFER_SIZE, Summing::new(file))))
    }

    /// Appends one record. Call it with the manifest first, and then with each piece.
    pub fn add(&mut self, record: &impl BorshSerialize) -> io::Result<()> {
        record.serialize(&mut self.0)
    }

    pub fn finish(mut self, body: &Body) -> io::Result<()> {
        self.add(&(Piece::End, body))?;
        body.kernels.iter().try_for_each(|kernel| self.add(&kernel.additions))?;
        body.kernels.iter().try_for_each(|kernel| self.add(&kernel.growth))?;
        body.kernels.iter().try_for_each(|kernel| self.add(&kernel.rounds))?;
        body.kernels
            .iter()
            .flat_map(|kernel| &kernel.rounds)
            .try_for_each(|rounds| self.add(&rounds.timing))?;
        body.kernels.iter().try_for_each(|kernel| self.add(&kernel.settings))?;
        let out = self.0.into_inner().map_err(io::IntoInnerError::into_error)?;
        let (header, mut file) = (out.header(), out.inner);
        file.rewind()?;
        header.serialize(&mut file)?;
        // This syncs the file, renames it, and syncs its folder.
        file.commit()
    }
}

/// A reader of what follows the header, in a file whose length and checksum are right.
pub(super) struct Verified<R> {
    rest: BufReader<R>,
    version: u32,
}

/// Checks the header, the length and the checksum. It reads the file through once, in constant memory.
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
    /// Reads the next record. Borsh allocates for what it has read, never for a length that the file merely claims.
    pub fn read<T: BorshDeserialize>(&mut self) -> Result<T, CheckpointError> {
        T::deserialize_reader(&mut self.rest)
            .map_err(|error| CheckpointError::Corrupt(error.to_string()))
    }

    /// Reads all that follows the manifest.
    pub fn body(mut self) -> Result<Body, CheckpointError> {
        let mut pieces = Vec::new();
        while self.version >= 5
            && let piece @ (Piece::Slots(..) | Piece::Edges(..) | Piece::Chunk(..)) = self.read()?
        {
            pieces.push(piece);
        }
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
        for rounds in body.kernels.iter_mut().flat_map(|kernel| &mut kernel.rounds) {
            rounds.timing =
                if self.version >= 6 { self.read()? } else { super::rounds::timing_of_old(rounds) };
        }
        if self.version >= 6 {
            for kernel in &mut body.kernels {
                kernel.settings = self.read()?;
            }
        }
        let mut releaser = Releaser::default();
        for piece in pieces {
            let stray = || CheckpointError::Corrupt("a piece belongs to no kernel".into());
            add_piece(&mut body.kernels, piece, &mut releaser).ok_or_else(stray)?;
        }
        for kernel in body.kernels.iter_mut().filter(|_| self.version < 5) {
            // Before version 5, the default on a panic was to stop. A keyed kernel gets the current default, which is
            // to poison. In any other kernel the two policies act alike.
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

/// Adds a piece to its kernel. `None` if there is no such kernel, or the piece does not suit it.
fn add_piece(kernels: &mut [Kernel], piece: Piece, releaser: &mut Releaser) -> Option<()> {
    let (Piece::Slots(number, ..) | Piece::Edges(number, ..) | Piece::Chunk(number, ..)) = piece
    else {
        return Some(());
    };
    let kernel =
        &mut kernels[kernels.binary_search_by_key(&number, |kernel| kernel.number).ok()?];
    match (piece, kernel.rounds.as_mut().map(|rounds| &mut rounds.space)) {
        (Piece::Slots(_, block, keys, poisoned), _) => {
            kernel.blocks.push(Block { poisoned, ..block });
            if let Some(keys) = keys {
                kernel.growth.keyed.as_mut()?.blocks.push(keys);
            }
        }
        (
            Piece::Edges(_, offsets, targets, values),
            Some(Space::Graph(all_offsets, all_targets, all_values)),
        ) => {
            releaser.note(4 * (offsets.len() + targets.len()));
            all_offsets.extend(offsets);
            all_targets.extend(targets);
            all_values.chunks.push(values);
        }
        (Piece::Chunk(_, place, chunk), _) => {
            kernel.buffers.get_mut(place as usize)?.buffer.as_mut()?.chunks.push(chunk);
        }
        _ => return None,
    }
    Some(())
}
