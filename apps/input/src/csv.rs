//! Splits a CSV record into its fields, with `csv-core`.

use anyhow::{Result, ensure};
use csv_core::{ReadFieldResult, ReadRecordResult, Reader, ReaderBuilder};

/// How quotes are read where RFC 4180 does not allow them.
#[derive(Clone, Copy, PartialEq)]
pub enum Quoting {
    /// A quote after a space is text, and any text may follow a closing quote.
    Plain,
    /// A quote after spaces opens a field. Text after the closing quote of a field with a line break
    /// is an error: most likely, two stray quotes have swallowed the rows between them.
    Padded,
}

/// The fields of the record that was split last.
pub struct Record {
    parser: Reader,
    separator: u8,
    quoting: Quoting,
    /// The fields without their quotes, one after another, and then unused room.
    text: Vec<u8>,
    /// Where each of the `width` fields ends in `text`, and then unused room.
    ends: Vec<usize>,
    width: usize,
}

impl Record {
    /// A record with no fields yet.
    pub fn new(separator: u8, quoting: Quoting) -> Self {
        let parser = ReaderBuilder::new().delimiter(separator).build();
        Self { parser, separator, quoting, text: Vec::new(), ends: Vec::new(), width: 0 }
    }

    /// Splits the record that `input` starts with. Returns its length with the line end, or `None`
    /// if that end is not in `input`. CR and LF each end a record, so CRLF leaves a blank one.
    pub fn split(&mut self, input: &[u8]) -> Result<Option<usize>> {
        self.text.resize(self.text.len().max(input.len()), 0);
        self.restart();
        let (result, taken, _, width) =
            self.parser.read_record(input, &mut self.text, &mut self.ends);
        let is_whole = result == ReadRecordResult::Record && taken != 0;
        if is_whole && (self.quoting == Quoting::Plain || !may_have_loose_quotes(&input[..taken])) {
            self.width = width;
            return Ok(Some(taken));
        }
        self.restart();
        let taken = self.split_by_fields(input);
        self.width = self.ends.len();
        taken
    }

    /// Starting the parser after a separator keeps it from skipping blank lines and a leading byte-order mark.
    fn restart(&mut self) {
        self.parser.reset();
        self.parser.read_field(&[self.separator], &mut [0]);
    }

    /// The slower way to split, which skips each field's padding and makes room in `ends`.
    #[cold]
    fn split_by_fields(&mut self, input: &[u8]) -> Result<Option<usize>> {
        let Self { parser, separator, quoting, text, ends, .. } = self;
        ends.clear();
        let is_padding = |byte: &&u8| matches!(byte, b' ' | b'\t') && *byte != separator;
        let (mut rest, mut written) = (input, 0);
        loop {
            if *quoting == Quoting::Padded {
                rest = &rest[rest.iter().take_while(is_padding).count()..];
            }
            // The parser would take an empty slice for the end of the file.
            if rest.is_empty() {
                return Ok(None);
            }
            let (result, taken, given) = parser.read_field(rest, &mut text[written..]);
            let ReadFieldResult::Field { record_end } = result else { return Ok(None) };
            if *quoting == Quoting::Padded && rest[0] == b'"' {
                ensure!(!has_stray_quotes(&rest[..taken - 1]), "a quote is left open");
            }
            (rest, written) = (&rest[taken..], written + given);
            ends.push(written);
            if record_end {
                return Ok(Some(input.len() - rest.len()));
            }
        }
    }

    /// How many fields the record has.
    pub fn width(&self) -> usize {
        self.width
    }

    /// A field, without the spaces around it.
    #[inline]
    pub fn field(&self, position: usize) -> &[u8] {
        let start = position.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.text[start..self.ends[position]].trim_ascii()
    }

    /// All fields, without the spaces around them.
    pub fn fields(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.width()).map(|position| self.field(position))
    }

    /// Whether every field is empty.
    pub fn is_blank(&self) -> bool {
        self.fields().all(<[u8]>::is_empty)
    }
}

/// Whether a record has a quote after a space, or a quoted line break. Only then do the two kinds of quoting differ.
fn may_have_loose_quotes(record: &[u8]) -> bool {
    let is_loose = |pair: &[u8]| matches!(pair, [b' ' | b'\t', b'"'] | [b'\n' | b'\r', _]);
    record.contains(&b'"') && record.windows(2).any(is_loose)
}

/// Whether a field, as the file has it, has both a line break and text outside its quotes.
fn has_stray_quotes(field: &[u8]) -> bool {
    let mut outside = field.trim_ascii_end().split(|&byte| byte == b'"').step_by(2);
    field.iter().any(|byte| matches!(byte, b'\n' | b'\r')) && outside.any(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_what_the_csv_crate_writes_and_waits_for_the_line_end() {
        const BYTES: &[u8] = b"ab1\xac\0 ,;\t\"\r\n";
        let mut random = fastrand::Rng::with_seed(1);
        let mut records = b",;\t".map(|separator| Record::new(separator, Quoting::Padded));
        for _ in 0..5_000 {
            let (record, choices) =
                (&mut records[random.usize(..3)], random.usize(3..=BYTES.len()));
            let fields: Vec<Vec<u8>> = (0..random.usize(1..8))
                .map(|_| (0..random.usize(..12)).map(|_| BYTES[random.usize(..choices)]).collect())
                .collect();
            let style = [csv::QuoteStyle::Necessary, csv::QuoteStyle::Always][random.usize(..2)];
            let mut writer = csv::WriterBuilder::new()
                .delimiter(record.separator)
                .quote_style(style)
                .from_writer(vec![]);
            writer.write_record(&fields).unwrap();
            let line = writer.into_inner().unwrap();

            let cut = &line[..random.usize(..line.len())];
            assert_eq!(record.split(cut).unwrap(), None, "{cut:?}");
            for input in [&line.repeat(40), &line] {
                assert_eq!(record.split(input).unwrap(), Some(line.len()));
                let expected = fields.iter().map(|field| field.trim_ascii());
                assert!(record.fields().eq(expected), "{input:?}");
            }
        }
    }

    #[test]
    fn a_quote_after_spaces_opens_only_a_padded_field_and_is_text_inside_one() {
        let split = |quoting| {
            let mut record = Record::new(b',', quoting);
            // The first record makes room for the fields of the second.
            record.split(b",,,,\n").unwrap();
            record.split(b"a, \"b,c\" ,12\" pipe\n").unwrap();
            Vec::from_iter(record.fields().map(<[u8]>::to_vec))
        };
        assert_eq!(split(Quoting::Padded), [&b"a"[..], b"b,c", b"12\" pipe"]);
        assert_eq!(split(Quoting::Plain), [&b"a"[..], b"\"b", b"c\"", b"12\" pipe"]);
    }
}
