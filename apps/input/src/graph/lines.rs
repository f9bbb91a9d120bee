//! Splits a graph's text into lines of fields, and leaves out the comments.

use std::io::{BufRead, BufReader};

use anyhow::{Result, bail, ensure};
use memchr::memchr2;

use crate::csv::{Quoting, Record};
use crate::source::Source;
use crate::text::excerpt;

const LONGEST_LINE: usize = 1 << 16;

/// A line that is neither blank nor a comment.
pub struct Line {
    pub number: u64,
    pub fields: Vec<String>,
}

impl Line {
    /// The fields, for a message.
    pub fn quoted(&self) -> String {
        excerpt(self.fields.join(" ").as_bytes())
    }
}

/// How fields are separated, and comments marked.
#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    /// Spaces or tabs between numbers. A comment may start anywhere, or be a line with the first
    /// word `c`.
    Numbers,
    /// Spaces or tabs between names, such as `c`, `C#` or a URL. A comment starts a word.
    Names,
    /// CSV with this delimiter.
    Delimited(u8),
    /// Spaces, tabs or commas between numbers. A comment is a line that starts with `#` or `%`.
    /// Lines have any length, and a CR is only a space.
    Graphalytics,
}

pub struct Lines {
    text: BufReader<Source>,
    /// The current line, and its number.
    pub bytes: Vec<u8>,
    pub number: u64,
    pub syntax: Syntax,
    csv: Record,
    /// How many fields the first line has.
    width: usize,
    /// The words of a Matrix Market banner, after the first and in lower case.
    pub banner: Option<Vec<String>>,
    /// Whether SNAP's comment `# Nodes: … Edges: …` came before the first line.
    pub is_snap: bool,
}

impl Lines {
    pub fn new(text: Source, syntax: Syntax) -> Self {
        let text = BufReader::with_capacity(LONGEST_LINE, text);
        let (bytes, csv) = (Vec::new(), Record::new(b',', Quoting::Plain));
        Self { text, bytes, number: 0, syntax, csv, width: 0, banner: None, is_snap: false }
    }

    /// Reads the first line, and sets the syntax to fit it. With `has_names`, any text may be a vertex.
    pub fn first(&mut self, has_names: bool) -> Result<Option<Line>> {
        // A line `c …` is a DIMACS comment, or an edge of the vertex `c`.
        let mut c_line = None;
        while self.advance()? {
            let text = String::from_utf8_lossy(&self.bytes).into_owned();
            self.read_preamble(&text);
            let words = words(before_comment(&text));
            let syntax = match words[..] {
                [] => continue,
                // Excel's way to name the delimiter.
                [word] if word.starts_with("sep=") => continue,
                ["c", ..] if !has_names => {
                    c_line = c_line.or(Some(self.number));
                    continue;
                }
                ["p", _, count, _, ..] if is_whole(count) => Syntax::Numbers,
                [first, second, ..] if is_whole(first) && is_whole(second) && !has_names => {
                    Syntax::Numbers
                }
                _ => delimiter(&text).map_or(Syntax::Names, Syntax::Delimited),
            };
            if let (Some(number), Syntax::Names | Syntax::Delimited(b'\t')) = (c_line, syntax) {
                bail!(
                    "line {number} starts with `c`. If that is a vertex, pass `--vertices names`. \
                     If the line is a comment, start it with #"
                );
            }
            if let Syntax::Delimited(delimiter) = syntax {
                self.csv = Record::new(delimiter, Quoting::Plain);
                // A byte-order mark would hide the quote that opens the first field.
                if text.starts_with('\u{feff}') {
                    self.bytes.drain(..'\u{feff}'.len_utf8());
                }
            }
            self.syntax = syntax;
            if let Some(line) = self.split()? {
                self.width = line.fields.len();
                return Ok(Some(line));
            }
        }
        Ok(None)
    }

    fn read_preamble(&mut self, text: &str) {
        let text = text.to_lowercase();
        match &words(&text)[..] {
            // Some collections write the banner with one %.
            ["%%matrixmarket" | "%matrixmarket", rest @ ..] => {
                self.banner = Some(rest.iter().map(|&word| word.into()).collect());
            }
            ["#", "nodes:", _, "edges:", ..] => self.is_snap = true,
            _ => {}
        }
    }

    pub fn next(&mut self) -> Result<Option<Line>> {
        while self.advance()? {
            if let Some(line) = self.split()? {
                return Ok(Some(line));
            }
        }
        Ok(None)
    }

    /// Moves to the next line of any kind. Returns `false` at the end.
    pub fn advance(&mut self) -> Result<bool> {
        self.bytes.clear();
        self.append_line()
    }

    /// Appends the next line to `bytes`, without its LF, CRLF or CR. Returns `false` at the end.
    fn append_line(&mut self) -> Result<bool> {
        let start = self.bytes.len();
        let (other_end, longest) = match self.syntax {
            Syntax::Graphalytics => (b'\n', usize::MAX),
            _ => (b'\r', LONGEST_LINE),
        };
        loop {
            let ready = self.text.fill_buf()?;
            if ready.is_empty() && self.bytes.len() == start {
                return Ok(false);
            }
            let end = memchr2(b'\n', other_end, ready);
            let (length, is_cr) =
                (end.unwrap_or(ready.len()), end.is_some_and(|end| ready[end] == b'\r'));
            self.bytes.extend_from_slice(&ready[..length]);
            self.text.consume(length + usize::from(end.is_some()));
            if is_cr && self.text.fill_buf()?.starts_with(b"\n") {
                self.text.consume(1);
            }
            let number = self.number + 1;
            ensure!(self.bytes.len() <= longest, "line {number} is over {longest} bytes long");
            if end.is_some() || length == 0 {
                self.number = number;
                return Ok(true);
            }
        }
    }

    /// The current line's fields, unless it is blank or a comment.
    pub fn split(&mut self) -> Result<Option<Line>> {
        let (number, text) = (self.number, String::from_utf8_lossy(&self.bytes));
        let starts_comment = |word: &str| word.starts_with(['#', '%']) || word.starts_with("//");
        let fields: Vec<String> = match self.syntax {
            Syntax::Numbers => match &words(before_comment(&text))[..] {
                ["c", ..] => Vec::new(),
                words => words.iter().map(|&word| word.into()).collect(),
            },
            Syntax::Names => words(&text)
                .into_iter()
                .take_while(|word| !starts_comment(word))
                .map(From::from)
                .collect(),
            Syntax::Graphalytics if text.trim_start_matches(is_gap).starts_with(['#', '%']) => {
                Vec::new()
            }
            Syntax::Graphalytics => {
                words(&text.replace(',', " ")).into_iter().map(From::from).collect()
            }
            Syntax::Delimited(delimiter) => {
                // A line with enough fields is a row, even if it starts with a name like `#rust`.
                let is_row = text.split(char::from(delimiter)).count() >= self.width
                    && !text.starts_with("# ");
                if starts_comment(text.trim_start()) && !is_row {
                    Vec::new()
                } else {
                    self.record()?
                }
            }
        };
        Ok((!fields.is_empty()).then_some(Line { number, fields }))
    }

    /// The CSV record that starts at the current line, less any empty fields at its end.
    fn record(&mut self) -> Result<Vec<String>> {
        let (number, mut last_line) = (self.number, 0);
        loop {
            self.bytes.push(b'\n');
            // Inside quotes, only a line with another quote can end the record.
            let may_end = last_line == 0 || self.bytes[last_line..].contains(&b'"');
            if may_end && self.csv.split(&self.bytes)?.is_some() {
                break;
            }
            last_line = self.bytes.len();
            let continues = self.append_line().unwrap_or(false);
            ensure!(continues, "line {number}: a quote is opened and never closed");
        }
        let trimmed = |field| String::from(String::from_utf8_lossy(field).trim_matches(is_gap));
        let mut fields = Vec::from_iter(self.csv.fields().map(trimmed));
        while fields.pop_if(|field| field.is_empty()).is_some() {}
        Ok(fields)
    }
}

pub fn is_whole(word: &str) -> bool {
    let digits = word.strip_prefix('+').unwrap_or(word);
    !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
}

/// White space, or a byte-order mark or end-of-file mark that an editor has left in the text.
fn is_gap(letter: char) -> bool {
    letter.is_whitespace() || matches!(letter, '\u{feff}' | '\x1a')
}

fn words(text: &str) -> Vec<&str> {
    text.split(is_gap).filter(|word| !word.is_empty()).collect()
}

fn before_comment(text: &str) -> &str {
    text.split(['#', '%']).next().and_then(|rest| rest.split("//").next()).unwrap_or("")
}

/// The delimiter that a line has outside quotes. The comma is tried last, because a line with
/// another delimiter may have commas in its numbers or names.
fn delimiter(text: &str) -> Option<u8> {
    let bare = String::from_iter(text.trim_matches(is_gap).split('"').step_by(2));
    b"\t;|,".iter().copied().find(|&delimiter| bare.contains(char::from(delimiter)))
}
