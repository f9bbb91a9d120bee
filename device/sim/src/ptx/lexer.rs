//! Splits PTX text into tokens, and reads them in order.

use super::{Error, Result};
use crate::math::{Kind, Type};

/// A number in the source.
#[derive(Clone, Copy)]
pub enum Literal {
    Integer(u64),
    Single(f32),
    Double(f64),
}

impl Literal {
    fn parse(text: &str) -> Option<Self> {
        let digits = |digits, radix| u64::from_str_radix(digits, radix).ok();
        let text = text.strip_suffix('U').unwrap_or(text);
        Some(match text.split_at_checked(2) {
            Some(("0x" | "0X", hex)) => Self::Integer(digits(hex, 16)?),
            Some(("0b" | "0B", binary)) => Self::Integer(digits(binary, 2)?),
            Some(("0f" | "0F", hex)) if hex.len() == 8 => {
                Self::Single(f32::from_bits(digits(hex, 16)? as u32))
            }
            Some(("0d" | "0D", hex)) if hex.len() == 16 => {
                Self::Double(f64::from_bits(digits(hex, 16)?))
            }
            _ if text.contains(['.', 'e', 'E']) => Self::Double(text.parse().ok()?),
            _ if text.starts_with('0') => Self::Integer(digits(text, 8)?),
            _ => Self::Integer(digits(text, 10)?),
        })
    }

    /// The bits of this number as an operand of type `ty`.
    pub fn bits(self, ty: Type) -> u64 {
        match (self, ty.kind, ty.bits) {
            (Self::Integer(value), Kind::Predicate, _) => (value != 0).into(),
            (Self::Integer(value), ..) => value,
            (Self::Single(value), Kind::Float, 64) => f64::from(value).to_bits(),
            (Self::Single(value), ..) => value.to_bits().into(),
            (Self::Double(value), Kind::Float, 32) => (value as f32).to_bits().into(),
            (Self::Double(value), ..) => value.to_bits(),
        }
    }
}

/// A cursor over a module's tokens. Past the last one it reads empty tokens.
pub struct Tokens<'a> {
    tokens: Vec<(&'a str, u32)>,
    next: usize,
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '$')
}

/// The length of the token at the start of `text`.
fn token_len(text: &str, first: char) -> Option<usize> {
    let run = |from: usize, more: fn(char) -> bool| {
        let len = text[from..].find(|c| !more(c));
        len.map_or(text.len(), |len| from + len)
    };
    let dotted = |c| is_word(c) || c == '.';
    match first {
        '"' => text[1..].find('"').map(|len| len + 2),
        '.' => Some(run(1, is_word)),
        '0'..='9' => {
            let len = run(1, dotted);
            let exponent = text[..len].contains('.') && text[..len].ends_with(['e', 'E']);
            match exponent && text[len..].starts_with(['+', '-']) {
                true => Some(run(len + 1, is_word)),
                false => Some(len),
            }
        }
        _ if is_word(first) || first == '%' => {
            let mut len = run(1, dotted);
            while text[len..].starts_with("::") {
                len = run(len + 2, dotted);
            }
            Some(len)
        }
        _ => first.is_ascii_punctuation().then_some(1),
    }
}

impl<'a> Tokens<'a> {
    pub fn new(mut text: &'a str) -> Result<Self> {
        let (mut tokens, mut line) = (Vec::new(), 1);
        while let Some(first) = text.chars().next() {
            let (len, keep) = if first.is_ascii_whitespace() {
                (Some(1), false)
            } else if text.starts_with("//") {
                (Some(text.find('\n').unwrap_or(text.len())), false)
            } else if let Some(comment) = text.strip_prefix("/*") {
                (comment.find("*/").map(|len| len + 4), false)
            } else {
                (token_len(text, first), true)
            };
            let Some((token, rest)) = len.map(|len| text.split_at(len)) else {
                let message = format!("stray or unterminated `{first}`");
                return Err(Error { line, message });
            };
            if keep {
                tokens.push((token, line));
            }
            line += token.bytes().filter(|&byte| byte == b'\n').count() as u32;
            text = rest;
        }
        Ok(Self { tokens, next: 0 })
    }

    pub fn peek(&self) -> &'a str {
        self.tokens.get(self.next).map_or("", |token| token.0)
    }

    pub fn take(&mut self) -> &'a str {
        let token = self.peek();
        self.next += 1;
        token
    }

    /// The line of the token taken last.
    pub fn line(&self) -> u32 {
        let taken = &self.tokens[..self.next.min(self.tokens.len())];
        taken.last().map_or(1, |token| token.1)
    }

    pub fn error<T>(&self, message: impl Into<String>) -> Result<T> {
        Err(Error { line: self.line(), message: message.into() })
    }

    /// Complains about the token that was just taken.
    pub fn unexpected<T>(&self, found: &str, wanted: &str) -> Result<T> {
        match found {
            "" => self.error(format!("expected {wanted}, but the text ends")),
            _ => self.error(format!("expected {wanted}, found `{found}`")),
        }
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

    pub fn at_literal(&self) -> bool {
        let starts = |c: char| c.is_ascii_digit() || c == '-';
        self.peek().starts_with(starts)
    }

    pub fn name(&mut self) -> Result<&'a str> {
        let name = self.take();
        match name.starts_with(|c: char| (is_word(c) || c == '%') && !c.is_ascii_digit()) {
            true => Ok(name),
            false => self.unexpected(name, "a name"),
        }
    }

    pub fn literal(&mut self) -> Result<Literal> {
        let negative = self.eat("-");
        let text = self.take();
        match Literal::parse(text) {
            None => self.unexpected(text, "a number"),
            Some(literal) if !negative => Ok(literal),
            Some(Literal::Integer(value)) => Ok(Literal::Integer(value.wrapping_neg())),
            Some(Literal::Single(value)) => Ok(Literal::Single(-value)),
            Some(Literal::Double(value)) => Ok(Literal::Double(-value)),
        }
    }

    pub fn integer(&mut self) -> Result<u64> {
        match self.literal()? {
            Literal::Integer(value) => Ok(value),
            _ => self.error("expected an integer"),
        }
    }

    /// Reads the `+ 8` or `- 8` that may follow a name.
    pub fn offset(&mut self) -> Result<u64> {
        let mut offset = 0_u64;
        while self.eat("+") || self.peek() == "-" {
            offset = offset.wrapping_add(self.integer()?);
        }
        Ok(offset)
    }

    /// Skips up to and including `token`.
    pub fn skip_past(&mut self, token: &str) -> Result<()> {
        while !self.peek().is_empty() && self.peek() != token {
            self.next += 1;
        }
        self.expect(token)
    }

    /// Skips what is left of the current line.
    pub fn skip_line(&mut self) {
        let line = self.line();
        while self.tokens.get(self.next).is_some_and(|it| it.1 == line) {
            self.next += 1;
        }
    }
}
