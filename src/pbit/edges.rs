//! Reads an edge list: a line `vertices edges`, and then `i j weight` for each edge.

use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use memchr::memchr2;
use warpring_pbit::Model;

use crate::monitor::source;
use crate::monitor::text::excerpt;

const LONGEST_LINE: usize = 1 << 16;

pub fn read(path: &Path) -> Result<Model> {
    let (text, _progress) = source::open(path)?;
    parse(BufReader::with_capacity(LONGEST_LINE, text)).with_context(|| path.display().to_string())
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
        if listing.as_mut().is_some_and(|listing| listing.add_plain(&bytes).is_some()) {
            continue;
        }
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
    while line.len() <= LONGEST_LINE {
        let ready = text.fill_buf()?;
        if ready.is_empty() {
            break;
        }
        let end = memchr2(b'\n', b'\r', ready);
        let (length, is_cr) =
            (end.unwrap_or(ready.len()), end.is_some_and(|end| ready[end] == b'\r'));
        line.extend_from_slice(&ready[..length]);
        text.consume(length + usize::from(end.is_some()));
        if is_cr && text.fill_buf()?.starts_with(b"\n") {
            text.consume(1);
        }
        if end.is_some() {
            return Ok(true);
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

/// The vertex that the text starts with, counted from 0, and what follows the gap after it.
fn plain_vertex(text: &[u8]) -> Option<(usize, &[u8])> {
    let mut vertex = 0usize;
    for (length, &byte) in text.iter().enumerate().take(9) {
        match byte {
            b'0'..=b'9' => vertex = 10 * vertex + usize::from(byte - b'0'),
            b' ' | b'\t' => return Some((vertex.checked_sub(1)?, &text[length + 1..])),
            _ => break,
        }
    }
    None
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

    /// Takes a line that is a valid edge and nothing else, several times faster than `add`, which
    /// gets all other lines.
    fn add_plain(&mut self, line: &[u8]) -> Option<()> {
        let (first, rest) = plain_vertex(line)?;
        let (second, rest) = plain_vertex(rest)?;
        let weight = fast_float2::parse(rest.trim_ascii()).ok()?;
        (self.found < self.promised).then_some(())?;
        self.model.couple(first, second, weight).ok()?;
        self.found += 1;
        Some(())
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
