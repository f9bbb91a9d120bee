//! Finds the header: the first line that, split at one of the separators, names both columns.

use anyhow::{Context, Result, bail, ensure};
use unicode_normalization::UnicodeNormalization;

use super::reader::Reader;
use crate::csv::{Quoting, Record};
use crate::text::{excerpt, readable};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many lines are tried, not counting blank ones.
const MAX_LINES: usize = 100;
/// How many column names a message lists.
const MAX_LISTED: usize = 200;

pub struct Header {
    pub separator: u8,
    pub names: Vec<String>,
    pub key: usize,
    pub value: usize,
}

/// One line, split at one separator.
#[derive(Default)]
struct Candidate {
    separator: u8,
    names: Vec<String>,
    /// How many of the two columns it has.
    hits: usize,
}

impl Header {
    /// Consumes the header and the lines above it.
    pub fn find(reader: &mut Reader, key: &str, value: &str) -> Result<Self> {
        let mut records = SEPARATORS.map(|separator| Record::new(separator, Quoting::Padded));
        let mut best = Candidate::default();
        let mut lines = 0;
        while lines < MAX_LINES && best.hits < 2 {
            match next_line(reader, &mut records, [key, value]).context("the header")? {
                Some(line) if line.rank() == (0, 0) => {}
                Some(line) => {
                    lines += 1;
                    if line.rank() > best.rank() {
                        best = line;
                    }
                }
                // If a line has one of the two columns, the other is probably mistyped. Reporting
                // that now is better than waiting on a pipe for a header that will not come.
                None if best.hits == 1 && best.names.len() > 1 => break,
                None if reader.fill().context("the header")? => {}
                None => break,
            }
        }
        let Candidate { separator, names, hits } = best;
        ensure!(!names.is_empty(), "the input is empty: it needs a header row");
        ensure!(
            hits > 0 || !names.iter().any(|name| name.contains('\0')),
            "the input is binary, or UTF-16 with no byte-order mark: save it as CSV in UTF-8"
        );
        Ok(Self { separator, key: locate(&names, key)?, value: locate(&names, value)?, names })
    }
}

impl Candidate {
    /// Where no line has both columns, the one that ranks highest is reported as the header.
    fn rank(&self) -> (usize, usize) {
        (self.hits, self.names.iter().filter(|name| !name.is_empty()).count())
    }
}

/// Consumes the next line, split at the separator that fits best, if the whole line has arrived.
/// `records` has one record for each of the [`SEPARATORS`].
fn next_line(
    reader: &mut Reader,
    records: &mut [Record],
    wanted: [&str; 2],
) -> Result<Option<Candidate>> {
    let wanted = wanted.map(fold);
    let (mut best, mut failure) = (None::<(Candidate, usize)>, None);
    let mut is_incomplete = false;
    for (separator, record) in SEPARATORS.into_iter().zip(records) {
        match reader.peek(record) {
            Ok(None) => is_incomplete = true,
            Ok(Some(length)) if record.is_blank() => {
                reader.consume(length);
                return Ok(Some(Candidate::default()));
            }
            Ok(Some(length)) => {
                let names: Vec<String> =
                    record.fields().map(|name| readable(name).into()).collect();
                let folded: Vec<_> = names.iter().map(|name| fold(name)).collect();
                let hits = wanted.iter().filter(|name| folded.contains(name)).count();
                let line = Candidate { separator, names, hits };
                if best.as_ref().is_none_or(|(best, _)| line.rank() > best.rank()) {
                    best = Some((line, length));
                }
            }
            // With the wrong separator, quotes can seem misplaced.
            Err(error) => failure = Some(error),
        }
    }
    match (best, failure) {
        (Some((line, length)), _) if line.hits == 2 || !is_incomplete => {
            reader.consume(length);
            Ok(Some(line))
        }
        (_, Some(error)) if !is_incomplete => Err(error),
        _ => Ok(None),
    }
}

/// The form in which `Dep Delay` and `dep_delay` are equal.
pub fn fold(name: &str) -> String {
    let letters = name.nfc().filter(|&letter| letter != '_' && !letter.is_whitespace());
    letters.flat_map(char::to_lowercase).collect()
}

/// The column with exactly this name, or else the one whose name is equal after `fold`.
fn locate(names: &[String], wanted: &str) -> Result<usize> {
    let matching = |form: fn(&str) -> String| -> Vec<usize> {
        let wanted = form(wanted);
        (0..names.len()).filter(|&position| form(&names[position]) == wanted).collect()
    };
    let exact = matching(|name| name.trim().into());
    let found = if exact.is_empty() { matching(fold) } else { exact };
    match found[..] {
        [position] => Ok(position),
        [] => bail!("there is no column {wanted:?}; the columns are {}", list(names.iter())),
        _ => {
            let names = list(found.iter().map(|&position| &names[position]));
            bail!("the header has more than one column {wanted:?}: {names}")
        }
    }
}

fn list<'a>(names: impl ExactSizeIterator<Item = &'a String>) -> String {
    let more = (names.len() > MAX_LISTED).then(|| format!("and {} more", names.len() - MAX_LISTED));
    let listed = names.take(MAX_LISTED).map(|name| excerpt(name.as_bytes()));
    listed.chain(more).collect::<Vec<_>>().join(", ")
}
