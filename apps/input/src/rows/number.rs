//! Reads a column of numbers, whichever decimal mark and thousands separator it has.

use std::fmt;

/// A column's decimal mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Mark {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

impl Mark {
    /// The decimal mark, and the other one.
    fn letters(self) -> (char, char) {
        match self {
            Self::Point => ('.', ','),
            Self::Comma => (',', '.'),
        }
    }
}

/// Why a field has no value. It displays as the end of a sentence about the field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreadable {
    NotFinite,
    Ambiguous,
    /// The column has this mark, and the field the other one.
    OtherMark(Mark),
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotFinite => "is not a finite number",
            Self::Ambiguous => {
                "could have decimals or thousands: pass `--decimal point` or `--decimal comma`"
            }
            Self::OtherMark(Mark::Point) => {
                "has a decimal comma, but the column was read with a point: see `--decimal`"
            }
            Self::OtherMark(Mark::Comma) => {
                "has a decimal point, but the column was read with a comma: see `--decimal`"
            }
        })
    }
}

pub struct Numbers {
    /// The mark that was given, or that the first value with one had.
    mark: Option<Mark>,
    /// The mark that files with this field separator have as a rule.
    customary: Mark,
    /// The latest value, rewritten for the parser.
    plain: String,
}

impl Numbers {
    pub fn new(mark: Option<Mark>, separator: u8) -> Self {
        let customary = if separator == b';' { Mark::Comma } else { Mark::Point };
        Self { mark, customary, plain: String::new() }
    }

    #[inline]
    pub fn parse(&mut self, field: &[u8]) -> Result<f64, Unreadable> {
        if let Some(value) = small_integer(field) {
            return Ok(value);
        }
        match finite(field) {
            Some(value) if self.mark == Some(Mark::Point) || !field.contains(&b'.') => Ok(value),
            _ => {
                self.parse_marked(str::from_utf8(field).map_err(|_| Unreadable::NotFinite)?.trim())
            }
        }
    }

    fn parse_marked(&mut self, text: &str) -> Result<f64, Unreadable> {
        if let Some(mark) = self.mark {
            return self.read(text, mark).ok_or_else(|| {
                let either = self.read(text, Mark::Point).or(self.read(text, Mark::Comma));
                either.map_or(Unreadable::NotFinite, |_| Unreadable::OtherMark(mark))
            });
        }
        let (value, mark) = match (self.read(text, Mark::Point), self.read(text, Mark::Comma)) {
            (None, None) => return Err(Unreadable::NotFinite),
            (Some(value), None) => (value, Mark::Point),
            (None, Some(value)) => (value, Mark::Comma),
            (Some(value), Some(_)) if !text.contains(['.', ',']) => return Ok(value),
            // What is left looks like 1.234 or 1,234.
            _ if !text.contains(self.customary.letters().0) => return Err(Unreadable::Ambiguous),
            (Some(value), _) if self.customary == Mark::Point => (value, Mark::Point),
            (_, Some(value)) => (value, Mark::Comma),
        };
        self.mark = Some(mark);
        Ok(value)
    }

    /// The number, if `text` is one with this decimal mark.
    fn read(&mut self, text: &str, mark: Mark) -> Option<f64> {
        const MINUS: [char; 2] = ['-', '\u{2212}'];
        let (decimal, other) = mark.letters();
        let digits = text.strip_prefix(MINUS).or(text.strip_prefix('+')).unwrap_or(text);
        let (whole, fraction) = digits.split_once(decimal).unwrap_or((digits, ""));

        let mut groups = whole.split([other, ' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}']);
        let first = groups.next()?;
        let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
        self.plain.clear();
        self.plain.push(if text.starts_with(MINUS) { '-' } else { '+' });
        self.plain.push_str(first);
        for group in groups {
            let leads = (1..=3).contains(&first.len()) && !first.starts_with('0');
            if !(leads && is_digits(first) && group.len() == 3 && is_digits(group)) {
                return None;
            }
            self.plain.push_str(group);
        }
        if whole.len() < digits.len() {
            self.plain.push('.');
            self.plain.push_str(fraction);
        }
        finite(self.plain.as_bytes())
    }
}

/// A fast path for the commonest kind of value, with a third of the general parser's work.
#[inline]
fn small_integer(text: &[u8]) -> Option<f64> {
    let (sign, digits) = text.strip_prefix(b"-").map_or((1.0, text), |digits| (-1.0, digits));
    if !(1..=9).contains(&digits.len()) {
        return None;
    }
    let append = |number: u32, digit: &u8| Some(10 * number + char::from(*digit).to_digit(10)?);
    Some(sign * f64::from(digits.iter().try_fold(0, append)?))
}

#[inline]
fn finite(text: &[u8]) -> Option<f64> {
    fast_float2::parse(text).ok().filter(|value: &f64| value.is_finite())
}

#[cfg(test)]
mod tests {
    use super::Unreadable::{Ambiguous, NotFinite, OtherMark};
    use super::*;

    /// The last of `fields`, in a file with this separator.
    fn last(separator: u8, fields: &[&str]) -> Result<f64, Unreadable> {
        let mut numbers = Numbers::new(None, separator);
        fields.iter().try_fold(0.0, |_, field| numbers.parse(field.as_bytes()))
    }

    #[test]
    fn a_number_with_one_reading_is_read_in_any_file() {
        for (field, value) in [
            ("-999999999", -999_999_999.0),
            ("9999999999", 9_999_999_999.0),
            ("-1,5", -1.5),
            ("+1.5", 1.5),
            ("0,125", 0.125),
            ("1234.125", 1234.125),
            ("1,5e3", 1500.0),
            ("\u{2212}7", -7.0),
            ("1,234.5", 1234.5),
            ("1.234,5", 1234.5),
            ("1.234.567", 1_234_567.0),
            ("1\u{a0}234", 1234.0),
            ("1'234.5", 1234.5),
        ] {
            assert_eq!((last(b',', &[field]), last(b';', &[field])), (Ok(value), Ok(value)));
        }
    }

    #[test]
    fn three_decimals_are_read_by_the_earlier_values_or_by_custom_or_not_at_all() {
        assert_eq!(last(b',', &["1.250"]), Ok(1.25));
        assert_eq!(last(b';', &["1,250"]), Ok(1.25));
        assert_eq!(last(b',', &["7", "1,250"]), Err(Ambiguous));
        assert_eq!(last(b';', &["7", "1.250"]), Err(Ambiguous));
        assert_eq!(last(b';', &["0.5", "1.250"]), Ok(1.25));
        assert_eq!(last(b';', &["0,5", "1.250"]), Ok(1250.0));
    }

    #[test]
    fn a_column_has_one_mark() {
        assert_eq!(last(b'\t', &["1.250", "2,5"]), Err(OtherMark(Mark::Point)));
        assert_eq!(last(b';', &["1,250", "2.5"]), Err(OtherMark(Mark::Comma)));
    }

    #[test]
    fn other_text_is_no_number() {
        for field in ["inf", "1e999", "--1", "+-1", "1,2,3", "12 34", "1.2.2013", "5%", ",", "0x1"]
        {
            assert_eq!(last(b';', &[field]), Err(NotFinite), "{field}");
        }
    }
}
