//! CSV records from a stream, in a way that lets the caller act before each blocking read.

use std::io::{ErrorKind, Read};

use anyhow::{Context, Result, ensure};
use csv_core::ReadRecordResult;

const READ_SIZE: usize = 256 << 10;
/// Without a limit, one stray quote would draw the rest of the input into memory.
const MAX_RECORD_SIZE: usize = 1 << 20;

pub struct Records {
    source: Box<dyn Read>,
    parser: csv_core::Reader,
    buffer: Box<[u8]>,
    /// The part of `buffer` that is not yet parsed.
    unread: std::ops::Range<usize>,
    at_end: bool,
    /// The current record's fields, one after another, and where each ends.
    text: Vec<u8>,
    ends: Vec<usize>,
    /// How much of each the record has filled, while it is incomplete.
    filled: (usize, usize),
    width: usize,
}

impl Records {
    pub fn new(source: Box<dyn Read>) -> Self {
        Self {
            source,
            parser: csv_core::Reader::new(),
            buffer: vec![0; READ_SIZE].into(),
            unread: 0..0,
            at_end: false,
            text: vec![0; 1024],
            ends: vec![0; 64],
            filled: (0, 0),
            width: 0,
        }
    }

    /// Waits for more input, once `advance` has run dry. Returns `false` if it has all been parsed.
    pub fn fill(&mut self) -> Result<bool> {
        if self.at_end {
            return Ok(false);
        }
        while self.unread.is_empty() && !self.at_end {
            match self.source.read(&mut self.buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                read => {
                    self.unread = 0..read.context("cannot read the input")?;
                    self.at_end = self.unread.is_empty();
                }
            }
        }
        Ok(true)
    }

    /// The input that is buffered and not yet parsed.
    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.unread.clone()]
    }

    /// Moves to the next record, if it is all there. Blank lines are no records.
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        // To the parser, empty input means the end.
        while !self.unread.is_empty() || self.at_end {
            let (result, read, text, ends) = self.parser.read_record(
                &self.buffer[self.unread.clone()],
                &mut self.text[self.filled.0..],
                &mut self.ends[self.filled.1..],
            );
            self.unread.start += read;
            self.filled = (self.filled.0 + text, self.filled.1 + ends);
            match result {
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::End => break,
                ReadRecordResult::OutputFull => enlarge(&mut self.text)?,
                ReadRecordResult::OutputEndsFull => enlarge(&mut self.ends)?,
                ReadRecordResult::Record => {
                    self.width = std::mem::take(&mut self.filled).1;
                    if self.width > 1 || !self.field(0).is_empty() {
                        return Ok(true);
                    }
                }
            }
        }
        Ok(false)
    }

    /// How many fields the record has.
    pub fn width(&self) -> usize {
        self.width
    }

    /// A field of the record, without the spaces around it.
    #[inline]
    pub fn field(&self, position: usize) -> &[u8] {
        let start = position.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.text[start..self.ends[position]].trim_ascii()
    }
}

#[cold]
fn enlarge<T: Default + Clone>(buffer: &mut Vec<T>) -> Result<()> {
    ensure!(buffer.len() < MAX_RECORD_SIZE, "it is longer than 1 MiB: is a quote left open?");
    buffer.resize(2 * buffer.len(), T::default());
    Ok(())
}
