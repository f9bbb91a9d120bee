//! Splits one CSV record into its fields.
//!
//! This is not `csv-core`, because that makes `monitor` take a fifth to a quarter more CPU time
//! (see `docs/commands.md`). It also reads a quote that follows a space as text.

use anyhow::{Result, bail, ensure};
use memchr::{memchr, memchr2};
use wide::u8x32;

#[derive(Default)]
pub struct Record {
    /// The fields without their quotes, each followed by one byte.
    text: Vec<u8>,
    /// Where each field ends in `text`.
    ends: Vec<usize>,
}

impl Record {
    /// Takes the record that `input` starts with, and returns its length with the line end, or
    /// `None` if it needs more input. CR and LF each end a record, so CRLF leaves a blank one.
    #[inline(always)]
    pub fn split(&mut self, input: &[u8], separator: u8, at_end: bool) -> Result<Option<usize>> {
        match self.split_simple(input, separator) {
            None if !input.is_empty() => self.split_any(input, separator, at_end),
            length => Ok(length),
        }
    }

    /// Splits a line at every separator, a block at a time. Gives up if its quotes could make that
    /// wrong, and close to the end of `input`.
    #[inline(always)]
    fn split_simple(&mut self, input: &[u8], separator: u8) -> Option<usize> {
        self.clear();
        let mut quotes = 0;
        for block in input.as_chunks().0 {
            let start = self.text.len();
            self.text.extend_from_slice(block);
            let is = |byte| u8x32::from_array(*block).simd_eq(u8x32::splat(byte));
            let line_ends = (is(b'\n') | is(b'\r')).to_bitmask();
            let this_line = line_ends ^ line_ends.wrapping_sub(1);
            let mut ends = (is(separator).to_bitmask() | line_ends) & this_line;
            while ends != 0 {
                self.ends.push(start + ends.trailing_zeros() as usize);
                ends &= ends - 1;
            }
            match is(b'"').to_bitmask() & this_line {
                0 => {}
                found => quotes += found.count_ones() as usize,
            }
            if line_ends != 0 {
                let length = start + line_ends.trailing_zeros() as usize + 1;
                return (quotes == 0 || self.strip_quotes(quotes)).then_some(length);
            }
        }
        None
    }

    /// Turns the quotes around whole fields into spaces, and says whether those were all of them.
    fn strip_quotes(&mut self, mut quotes: usize) -> bool {
        let mut start = 0;
        for &end in &self.ends {
            if let [open @ b'"', .., close @ b'"'] = &mut self.text[start..end] {
                (*open, *close) = (b' ', b' ');
                quotes -= 2;
            }
            start = end + 1;
        }
        quotes == 0
    }

    fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
    }

    #[inline(never)]
    fn split_any(&mut self, input: &[u8], separator: u8, at_end: bool) -> Result<Option<usize>> {
        let is_padding = |byte: &&u8| matches!(byte, b' ' | b'\t') && **byte != separator;
        let is_text = |byte: &&u8| !matches!(byte, b'\n' | b'\r') && **byte != separator;
        self.clear();
        let mut rest = input;
        loop {
            rest = &rest[rest.iter().take_while(is_padding).count()..];
            let start = self.text.len();
            if let [b'"', inside @ ..] = rest {
                match self.unquote(inside) {
                    Some(after) => rest = after,
                    None if at_end => bail!("a quote is left open"),
                    None => return Ok(None),
                }
            }
            let tail;
            (tail, rest) = rest.split_at(rest.iter().take_while(is_text).count());
            if !tail.is_empty() {
                // This is how two stray quotes look that have swallowed the rows between them.
                let spans_lines = memchr2(b'\n', b'\r', &self.text[start..]).is_some();
                ensure!(!spans_lines || tail.trim_ascii().is_empty(), "a quote is left open");
                self.text.extend_from_slice(tail);
            }
            self.ends.push(self.text.len());
            self.text.push(separator);
            match rest {
                [] => return Ok(at_end.then_some(input.len())),
                [byte, after @ ..] if *byte == separator => rest = after,
                [_, after @ ..] => return Ok(Some(input.len() - after.len())),
            }
        }
    }

    /// Copies the text up to the closing quote, and returns what follows that.
    fn unquote<'a>(&mut self, mut rest: &'a [u8]) -> Option<&'a [u8]> {
        loop {
            let quote = memchr(b'"', rest)?;
            self.text.extend_from_slice(&rest[..quote]);
            match &rest[quote + 1..] {
                [b'"', after @ ..] => rest = after,
                after => return Some(after),
            }
            self.text.push(b'"');
        }
    }

    /// How many fields the record has.
    pub fn width(&self) -> usize {
        self.ends.len()
    }

    /// A field, without the spaces around it.
    #[inline]
    pub fn field(&self, position: usize) -> &[u8] {
        let start = position.checked_sub(1).map_or(0, |before| self.ends[before] + 1);
        self.text[start..self.ends[position]].trim_ascii()
    }

    pub fn fields(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.width()).map(|position| self.field(position))
    }

    pub fn is_blank(&self) -> bool {
        self.fields().all(<[u8]>::is_empty)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_what_the_csv_crate_writes_and_waits_for_the_line_end() {
        const BYTES: &[u8] = b"ab1\xac\0 ,;\t\"\r\n";
        let mut random = fastrand::Rng::with_seed(1);
        let mut record = Record::default();
        for _ in 0..5_000 {
            let (separator, choices) = (b",;\t"[random.usize(..3)], random.usize(3..=BYTES.len()));
            let fields: Vec<Vec<u8>> = (0..random.usize(1..8))
                .map(|_| (0..random.usize(..12)).map(|_| BYTES[random.usize(..choices)]).collect())
                .collect();
            let style = [csv::QuoteStyle::Necessary, csv::QuoteStyle::Always][random.usize(..2)];
            let mut writer = csv::WriterBuilder::new()
                .delimiter(separator)
                .quote_style(style)
                .from_writer(vec![]);
            writer.write_record(&fields).unwrap();
            let line = writer.into_inner().unwrap();

            let cut = &line[..random.usize(..line.len())];
            assert_eq!(record.split(cut, separator, false).unwrap(), None, "{cut:?}");
            let (many, unended) = (line.repeat(40), &line[..line.len() - 1]);
            for (input, at_end) in [(&many[..], false), (&line, false), (unended, true)] {
                let length = line.len().min(input.len());
                assert_eq!(record.split(input, separator, at_end).unwrap(), Some(length));
                let expected = fields.iter().map(|field| field.trim_ascii());
                assert!(record.fields().eq(expected), "{input:?}");
            }
        }
    }

    #[test]
    fn a_quote_opens_a_field_after_spaces_and_is_text_inside_one() {
        let mut record = Record::default();
        record.split(b"a, \"b,c\" ,12\" pipe\n", b',', false).unwrap();
        assert!(record.fields().eq([&b"a"[..], b"b,c", b"12\" pipe"]));
    }
}
