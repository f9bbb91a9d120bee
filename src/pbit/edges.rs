//! Reads an edge list: a line `vertices edges`, and then `i j weight` for each edge.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use warpring_pbit::Model;

use crate::monitor::source;
use crate::monitor::text::excerpt;

const LONGEST_LINE: usize = 1 << 16;

pub fn read(path: &Path) -> Result<Model> {
    let (text, _progress) = source::open(path)?;
    parse(BufReader::new(text)).with_context(|| path.display().to_string())
}

/// The graph so far.
struct Listing {
    model: Model,
    /// The header's line.
    line: u64,
    promised: usize,
    found: usize,
}

fn parse(mut text: impl BufRead) -> Result<Model> {
    let (mut listing, mut bytes, mut number) = (None::<Listing>, Vec::new(), 0);
    while next_line(&mut text, &mut bytes)? {
        number += 1;
        ensure!(bytes.len() <= LONGEST_LINE, "line {number} is over {LONGEST_LINE} bytes long");
        let line = String::from_utf8_lossy(&bytes);
        let words = words(&line);
        match &mut listing {
            _ if words.is_empty() => Ok(()),
            Some(listing) => listing.add(&words),
            None => Listing::start(&words, number).map(|started| listing = Some(started)),
        }
        .with_context(|| format!("line {number}"))?;
    }
    let Listing { model, line, promised, found } =
        listing.context("there is no line `vertices edges`: the file is empty")?;
    ensure!(
        found == promised,
        "line {line}: the header promises {promised} edges, but the file ends at line {number} with {found}"
    );
    Ok(model)
}

/// Reads up to LF, CRLF or CR, or to just past the longest line. Returns `false` at the end.
fn next_line(text: &mut impl BufRead, line: &mut Vec<u8>) -> Result<bool> {
    line.clear();
    for byte in text.by_ref().take(LONGEST_LINE as u64 + 1).bytes() {
        match byte? {
            b'\n' => return Ok(true),
            b'\r' => {
                let is_crlf = text.fill_buf()?.starts_with(b"\n");
                text.consume(is_crlf.into());
                return Ok(true);
            }
            other => line.push(other),
        }
    }
    Ok(!line.is_empty())
}

/// A line's words, up to any comment.
fn words(line: &str) -> Vec<&str> {
    let content = line.split(['#', '%']).next().and_then(|rest| rest.split("//").next());
    // Some editors leave a byte-order mark inside a file, or an end-of-file mark after it.
    let is_gap = |letter: char| letter.is_whitespace() || matches!(letter, '\u{feff}' | '\x1a');
    let words: Vec<_> =
        content.unwrap_or("").split(is_gap).filter(|word| !word.is_empty()).collect();
    if words.first() == Some(&"c") { Vec::new() } else { words }
}

fn whole(word: &str, what: &str, least: usize, most: usize) -> Result<usize> {
    let number = word.parse().ok().filter(|number| (least..=most).contains(number));
    number.ok_or_else(|| {
        anyhow!(
            "{what} must be a whole number from {least} to {most}, not {}",
            excerpt(word.as_bytes())
        )
    })
}

fn unexpected(form: &str, words: &[&str]) -> anyhow::Error {
    let found = excerpt(words.join(" ").as_bytes());
    anyhow!(
        "expected `{form}` with spaces or tabs between, or a comment after #, but found {found}"
    )
}

impl Listing {
    /// Some published files have a third word in their header.
    fn start(words: &[&str], line: u64) -> Result<Self> {
        let ([vertices, edges] | [vertices, edges, _]) = words else {
            bail!(unexpected("vertices edges", words));
        };
        let vertices = whole(vertices, "the header's number of vertices", 1, Model::MAX_SPINS)?;
        let promised = whole(edges, "the header's number of edges", 0, Model::MAX_COUPLINGS)?;
        Ok(Self { model: Model::new(vertices)?, line, promised, found: 0 })
    }

    fn add(&mut self, words: &[&str]) -> Result<()> {
        let [first, second, weight] = words else {
            bail!(unexpected("i j weight", words));
        };
        let Self { line, promised, .. } = *self;
        ensure!(
            self.found < promised,
            "there are more edges than the {promised} that line {line} promises"
        );
        let vertex = |word| whole(word, "a vertex", 1, self.model.spins());
        let (first, second) = (vertex(first)?, vertex(second)?);
        ensure!(first != second, "the edge joins vertex {first} to itself");
        let Ok(weight) = weight.replace('\u{2212}', "-").parse() else {
            bail!(
                "a weight must be a number such as -1.5 or 2e-3, not {}",
                excerpt(weight.as_bytes())
            );
        };
        self.found += 1;
        Ok(self.model.couple(first - 1, second - 1, weight)?)
    }
}
