//! From records to rows: finds the two columns, numbers the keys and parses the values.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexSet;

use super::records::Records;

#[derive(Clone, Copy)]
pub struct Row {
    /// Counts data rows from 1, skipped ones too.
    pub number: u64,
    /// Counts distinct keys from 0, in order of appearance.
    pub key: u32,
    pub value: f64,
}

pub struct Input {
    records: Records,
    columns: Vec<String>,
    key_column: usize,
    value_column: usize,
    keys: IndexSet<Box<[u8]>, foldhash::fast::RandomState>,
    /// A row whose key has no actor yet.
    held: Option<Row>,
    pub used: u64,
    pub skipped: u64,
}

impl Input {
    /// Waits for the header.
    pub fn open(source: Box<dyn Read>, key: &str, value: &str) -> Result<Self> {
        let mut records = Records::new(source);
        records.fill()?;
        match records.unread() {
            [0x1f, 0x8b, ..] => bail!("the input is compressed: pipe it through `gunzip`"),
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => bail!("the input is UTF-16: save it as UTF-8"),
            _ => {}
        }
        while !records.advance().context("the header")? {
            ensure!(records.fill()?, "the input is empty: it needs a header row");
        }
        let name = |position| String::from_utf8_lossy(records.field(position)).into_owned();
        let columns: Vec<_> = (0..records.width()).map(name).collect();
        Ok(Self {
            key_column: find(&columns, key)?,
            value_column: find(&columns, value)?,
            records,
            columns,
            keys: IndexSet::default(),
            held: None,
            used: 0,
            skipped: 0,
        })
    }

    /// Waits for more input. Returns `false` at its end.
    pub fn fill(&mut self) -> Result<bool> {
        self.records.fill()
    }

    pub fn key_count(&self) -> usize {
        self.keys.len()
    }

    pub fn key(&self, number: u32) -> &[u8] {
        &self.keys[number as usize]
    }

    /// The next row, unless that needs a `fill` first, or a key number of `key_limit` or more.
    #[inline]
    pub fn next_row(&mut self, key_limit: u32) -> Result<Option<Row>> {
        if self.held.is_none() {
            self.held =
                self.parse().with_context(|| format!("row {}", self.used + self.skipped + 1))?;
        }
        Ok(self.held.take_if(|row| row.key < key_limit))
    }

    #[inline]
    fn parse(&mut self) -> Result<Option<Row>> {
        while self.records.advance()? {
            let (found, expected) = (self.records.width(), self.columns.len());
            ensure!(found == expected, "it has {found} fields, and the header has {expected}");
            let key = self.records.field(self.key_column);
            let text = self.records.field(self.value_column);
            if is_missing(key) || is_missing(text) {
                self.skipped += 1;
                continue;
            }
            let Some(value) = fast_float2::parse(text).ok().filter(|value: &f64| value.is_finite())
            else {
                let column = &self.columns[self.value_column];
                bail!("{:?} in column {column:?} is not a finite number", excerpt(text));
            };
            let key = match self.keys.get_index_of(key) {
                Some(known) => known,
                None => self.keys.insert_full(key.into()).0,
            };
            self.used += 1;
            return Ok(Some(Row { number: self.used + self.skipped, key: key as u32, value }));
        }
        Ok(None)
    }
}

fn is_missing(field: &[u8]) -> bool {
    matches!(field, b"" | b"NA")
}

/// The start of a field, short enough for a message.
fn excerpt(field: &[u8]) -> String {
    let text = String::from_utf8_lossy(field);
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}

fn find(columns: &[String], name: &str) -> Result<usize> {
    let mut matches = (0..columns.len()).filter(|&position| columns[position] == name.trim());
    match (matches.next(), matches.next()) {
        (Some(position), None) => Ok(position),
        (Some(_), Some(_)) => bail!("the header has more than one column {name:?}"),
        (None, _) => {
            let names: Vec<_> =
                columns.iter().map(|name| format!("{:?}", excerpt(name.as_bytes()))).collect();
            let hint = match columns {
                [only] if only.contains([';', '\t', '|']) => "; fields must be separated by commas",
                _ => "",
            };
            bail!("there is no column {name:?}; the columns are {}{hint}", names.join(", "))
        }
    }
}
