//! Splits PTX text into tokens, and reads them in order.

use crate::{Error, Number, Result};

#[derive(Clone, Copy)]
struct Token<'a> {
    text: &'a str,
    line: u32,
    start: usize,
}

/// A cursor over words, directives, numbers, strings and single punctuation marks. A word includes
/// its dots, so `ld.param.b64` is one token. Past the last token it reads empty ones.
pub struct Tokens<'a> {
    tokens: Vec<Token<'a>>,
    next: usize,
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '$')
}

/// Whether a token can name a register, label, variable or function.
pub fn is_name(token: &str) -> bool {
    token.starts_with(|c: char| (is_word(c) || c == '%') && !c.is_ascii_digit())
}

/// The length of the token at the start of `text`.
fn token_length(text: &str, first: char) -> Option<usize> {
    let run = |from: usize, more: fn(char) -> bool| {
        text[from..].find(|c| !more(c)).map_or(text.len(), |length| from + length)
    };
    let dotted = |c| is_word(c) || c == '.';
    // `::` is part of a word, as in `.shared::cta`.
    let word = |more| {
        let mut length = run(1, more);
        while text[length..].starts_with("::") {
            length = run(length + 2, more);
        }
        length
    };
    match first {
        '"' => text[1..].find('"').map(|length| length + 2),
        '.' => Some(word(is_word)),
        '0'..='9' => {
            let length = run(1, dotted);
            let exponent = text[..length].contains('.') && text[..length].ends_with(['e', 'E']);
            let signed = exponent && text[length..].starts_with(['+', '-']);
            Some(if signed { run(length + 1, is_word) } else { length })
        }
        _ if is_name(text) => Some(word(dotted)),
        _ => "{}[]()<>,;:@!=+-*/|&^~?".contains(first).then_some(1),
    }
}

/// Reads a number's token, which may have had a minus sign before it.
pub fn number(text: &str, negative: bool) -> Option<Number> {
    if !text.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let digits = |digits, radix| u64::from_str_radix(digits, radix).ok();
    let text = text.strip_suffix('U').unwrap_or(text);
    let number = match text.split_at_checked(2) {
        Some(("0x" | "0X", hex)) => Number::Integer(digits(hex, 16)?),
        Some(("0b" | "0B", binary)) => Number::Integer(digits(binary, 2)?),
        Some(("0f" | "0F", hex)) if hex.len() == 8 => {
            Number::Single(f32::from_bits(digits(hex, 16)? as u32))
        }
        Some(("0d" | "0D", hex)) if hex.len() == 16 => {
            Number::Double(f64::from_bits(digits(hex, 16)?))
        }
        _ if text.contains(['.', 'e', 'E']) => Number::Double(text.parse().ok()?),
        _ if text.starts_with('0') => Number::Integer(digits(text, 8)?),
        _ => Number::Integer(digits(text, 10)?),
    };
    Some(match number {
        _ if !negative => number,
        Number::Integer(value) => Number::Integer(value.wrapping_neg()),
        Number::Single(value) => Number::Single(-value),
        Number::Double(value) => Number::Double(-value),
    })
}

impl<'a> Tokens<'a> {
    pub fn new(source: &'a str) -> Result<Self> {
        let (mut tokens, mut line, mut start) = (Vec::new(), 1, 0);
        while let Some(first) = source[start..].chars().next() {
            let rest = &source[start..];
            let (length, keep) = if first.is_ascii_whitespace() {
                (Some(1), false)
            } else if rest.starts_with("//") {
                (Some(rest.find('\n').unwrap_or(rest.len())), false)
            } else if let Some(comment) = rest.strip_prefix("/*") {
                (comment.find("*/").map(|length| length + 4), false)
            } else {
                (token_length(rest, first), true)
            };
            let Some(text) = length.map(|length| &rest[..length]) else {
                return Err(Error::new(line, format!("stray or unterminated `{first}`")));
            };
            if keep {
                tokens.push(Token { text, line, start });
            }
            line += text.bytes().filter(|&byte| byte == b'\n').count() as u32;
            start += text.len();
        }
        Ok(Self { tokens, next: 0 })
    }

    pub fn peek(&self) -> &'a str {
        self.tokens.get(self.next).map_or("", |token| token.text)
    }

    pub fn take(&mut self) -> &'a str {
        let token = self.peek();
        self.next += 1;
        token
    }

    fn taken_last(&self) -> Option<&Token<'a>> {
        self.tokens[..self.next.min(self.tokens.len())].last()
    }

    /// The line of the token taken last.
    pub fn line(&self) -> u32 {
        self.taken_last().map_or(1, |token| token.line)
    }

    /// Where the token taken last starts in the source.
    pub fn start(&self) -> usize {
        self.taken_last().map_or(0, |token| token.start)
    }

    /// An error about the token that was just taken.
    pub fn unexpected<T>(&self, found: &str, wanted: &str) -> Result<T> {
        let message = match found {
            "" => format!("expected {wanted}, but the text ends"),
            _ => format!("expected {wanted}, found `{found}`"),
        };
        Err(Error::new(self.line(), message))
    }

    /// Takes the next token if it is `token`.
    pub fn eat(&mut self, token: &str) -> bool {
        let found = self.peek() == token;
        self.next += usize::from(found);
        found
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        match self.take() {
            found if found == token => Ok(()),
            found => self.unexpected(found, &format!("`{token}`")),
        }
    }

    /// Takes the next token if it starts with a dot, and returns it without that.
    pub fn directive(&mut self) -> Option<&'a str> {
        self.peek().strip_prefix('.').inspect(|_| self.next += 1)
    }

    pub fn name(&mut self) -> Result<&'a str> {
        let name = self.take();
        if is_name(name) { Ok(name) } else { self.unexpected(name, "a name") }
    }

    pub fn number(&mut self) -> Result<Number> {
        let negative = self.eat("-");
        let text = self.take();
        number(text, negative).map_or_else(|| self.unexpected(text, "a number"), Ok)
    }

    pub fn integer(&mut self) -> Result<u64> {
        match self.number()? {
            Number::Integer(value) => Ok(value),
            _ => Err(Error::new(self.line(), "expected an integer")),
        }
    }

    /// Reads one or more items with commas between them.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Takes everything through the next `end`, and returns what came before it.
    pub fn until(&mut self, end: &str) -> Result<Vec<&'a str>> {
        let mut taken = Vec::new();
        while !self.peek().is_empty() && self.peek() != end {
            taken.push(self.take());
        }
        self.expect(end).map(|()| taken)
    }

    /// Skips the rest of a directive that ends with its line instead of a semicolon.
    pub fn skip_line(&mut self) {
        let line = self.line();
        while self.tokens.get(self.next).is_some_and(|token| token.line == line) {
            self.next += 1;
        }
    }
}
