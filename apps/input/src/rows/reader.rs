//! Buffers a stream of CSV records. Only `fill` blocks, so the caller can print its results first.

use std::io::{ErrorKind, Read};
use std::ops::Range;

use anyhow::{Context, Result, ensure};

use crate::csv::Record;

const READ_SIZE: usize = 128 << 10;
/// Without a limit, one stray quote would draw the rest of the input into memory.
const MAX_RECORD_SIZE: usize = 1 << 20;

pub struct Reader {
    source: Box<dyn Read>,
    buffer: Box<[u8]>,
    /// The part of `buffer` that is not yet consumed.
    unread: Range<usize>,
    at_end: bool,
}

impl Reader {
    pub fn new(source: Box<dyn Read>) -> Self {
        // The longest record and its line end just fit.
        Self { source, buffer: vec![0; MAX_RECORD_SIZE + 1].into(), unread: 0..0, at_end: false }
    }

    /// Waits for more input, after `peek` has returned `None`. Returns `false` if there is no more.
    pub fn fill(&mut self) -> Result<bool> {
        if self.at_end {
            return Ok(false);
        }
        let kept = self.unread.len();
        ensure!(kept <= MAX_RECORD_SIZE, "it is over the limit of 1 MiB: is a quote left open?");
        self.buffer.copy_within(self.unread.clone(), 0);
        let room = kept..self.buffer.len().min(kept + READ_SIZE);
        let count = loop {
            match self.source.read(&mut self.buffer[room.clone()]) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                count => break count.context("cannot read the input")?,
            }
        };
        self.at_end = count == 0;
        if self.at_end {
            // The last record may have no line end of its own.
            self.buffer[kept] = b'\n';
        }
        self.unread = 0..kept + count.max(1);
        Ok(true)
    }

    /// Splits the next record into `record` and returns its length, if it is all there.
    pub fn peek(&self, record: &mut Record) -> Result<Option<usize>> {
        let length = record.split(&self.buffer[self.unread.clone()])?;
        ensure!(length.is_some() || !self.at_end || self.unread.is_empty(), "a quote is left open");
        Ok(length)
    }

    pub fn consume(&mut self, length: usize) {
        self.unread.start += length;
    }
}
