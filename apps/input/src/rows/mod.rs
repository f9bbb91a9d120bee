//! Reads a column of keys and a column of numbers from a stream of CSV, and skips or refuses what cannot be used.

mod header;
mod keys;
mod number;
mod reader;

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};

use self::header::Header;
pub use self::header::fold;
pub use self::keys::Keys;
use self::keys::canonical;
pub use self::number::Mark;
use self::number::Numbers;
use self::reader::Reader;
use crate::csv::{Quoting, Record};
use crate::text::excerpt;

/// The words for a missing field. A value matches them in any letter case, but a key only exactly,
/// since `Na` could be a real key.
const MISSING: [&str; 15] = [
    "", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "NaN", "nan", "\\N", "-", ".",
    "?",
];

/// A row that has both a key and a value.
#[derive(Clone, Copy)]
pub struct Row {
    /// Counts data rows from 1, skipped ones too.
    pub number: u64,
    /// The key's number in [`Keys`].
    pub key: u32,
    /// It is finite.
    pub value: f64,
}

/// The rows of one input.
pub struct Input {
    reader: Reader,
    header: Header,
    record: Record,
    /// How many fields each row has, once the first has been read.
    width: Option<usize>,
    numbers: Numbers,
    /// How many rows it has returned.
    pub used: u64,
    /// How many had no key or no value.
    pub skipped: u64,
}

impl Input {
    /// Waits for the header, which names the two columns.
    pub fn open(
        source: Box<dyn Read>,
        [key, value]: [&str; 2],
        decimal: Option<Mark>,
    ) -> Result<Self> {
        let mut reader = Reader::new(source);
        let header = Header::find(&mut reader, key, value)?;
        let numbers = Numbers::new(decimal, header.separator);
        let record = Record::new(header.separator, Quoting::Padded);
        Ok(Self { reader, header, record, width: None, numbers, used: 0, skipped: 0 })
    }

    /// Waits for more input, after `next_buffered` has found none. Returns `false` if there is no more.
    pub fn fill(&mut self) -> Result<bool> {
        self.reader.fill().with_context(|| self.place())
    }

    /// The next row, if it has arrived. It does not block.
    #[inline]
    pub fn next_buffered(&mut self, keys: &mut Keys) -> Result<Option<Row>> {
        let mut next = || -> Result<Option<Row>> {
            while let Some(length) = self.reader.peek(&mut self.record)? {
                self.reader.consume(length);
                if let Some(row) = self.row(keys)? {
                    return Ok(Some(row));
                }
            }
            Ok(None)
        };
        next().with_context(|| self.place())
    }

    fn place(&self) -> String {
        format!("row {}", self.used + self.skipped + 1)
    }

    /// Counts the current record, and returns it unless it is blank or skipped.
    #[inline]
    fn row(&mut self, keys: &mut Keys) -> Result<Option<Row>> {
        if self.width != Some(self.header.names.len()) || self.width != Some(self.record.width()) {
            if self.record.is_blank() {
                return Ok(None);
            }
            self.check_width()?;
        }
        let (key, text) =
            (self.record.field(self.header.key), self.record.field(self.header.value));
        let known = keys.get(key);
        let key = if known.is_some() { key.into() } else { canonical(key) };
        if known.is_none() && MISSING.iter().any(|word| *word.as_bytes() == *key) {
            self.skipped += u64::from(!self.record.is_blank());
            return Ok(None);
        }
        let value = match self.numbers.parse(text) {
            Ok(value) => value,
            Err(_) if MISSING.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(text)) => {
                self.skipped += 1;
                return Ok(None);
            }
            Err(problem) => {
                let column = &self.header.names[self.header.value];
                ensure!(text != column.as_bytes(), "it repeats the header");
                bail!("{} in column {} {problem}", excerpt(text), excerpt(column.as_bytes()));
            }
        };
        let key = known.map_or_else(|| keys.add(&key), Ok)?;
        self.used += 1;
        Ok(Some(Row { number: self.used + self.skipped, key, value }))
    }

    /// Checks the number of fields. The header, or else all rows, may end in spare separators. Any
    /// other difference is an error, since a separator inside a field would shift the columns.
    fn check_width(&mut self) -> Result<()> {
        let Header { names, key, value, .. } = &self.header;
        let found = self.record.width();
        let fits = found > *key.max(value)
            && names.iter().skip(found).all(String::is_empty)
            && self.record.fields().skip(names.len()).all(<[u8]>::is_empty);
        let (other, expected) = match self.width {
            Some(width) if width != names.len() => ("row 1", width),
            _ => ("the header", names.len()),
        };
        if !fits || *self.width.get_or_insert(found) != found {
            let hint = if found > expected { ": is a separator in a field unquoted?" } else { "" };
            let plural = if found == 1 { "" } else { "s" };
            bail!("it has {found} field{plural}, and {other} has {expected}{hint}");
        }
        Ok(())
    }
}
