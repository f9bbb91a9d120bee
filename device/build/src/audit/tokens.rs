//! Splits PTX text into tokens.

/// Why the audit cannot follow its input.
#[derive(Debug)]
pub(super) struct Unreadable {
    pub line: usize,
    pub function: Option<String>,
    pub reason: String,
}

impl Unreadable {
    pub fn new(line: usize, reason: impl Into<String>) -> Self {
        Self { line, function: None, reason: reason.into() }
    }
}

/// A cursor over words, strings and single punctuation marks. A word includes its dots, so
/// `ld.param.b64` is one token.
pub(super) struct Tokens<'a> {
    tokens: Vec<(usize, &'a str)>,
    position: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(ptx: &'a str) -> Result<Self, Unreadable> {
        let mut tokens = Vec::new();
        let mut line = 1;
        let mut rest = ptx;
        while let Some(first) = rest.chars().next() {
            let unclosed = |what| Unreadable::new(line, format!("{what} is not closed"));
            let (length, keep) = if first.is_whitespace() {
                (first.len_utf8(), false)
            } else if rest.starts_with("//") {
                (rest.find('\n').unwrap_or(rest.len()), false)
            } else if let Some(comment) = rest.strip_prefix("/*") {
                (comment.find("*/").ok_or_else(|| unclosed("a comment"))? + 4, false)
            } else if let Some(string) = rest.strip_prefix('"') {
                (string.find('"').ok_or_else(|| unclosed("a string"))? + 2, true)
            } else if is_word(rest) {
                (word_length(rest), true)
            } else if "{}[]()<>,;:@!=+-*|".contains(first) {
                (1, true)
            } else {
                return Err(Unreadable::new(line, format!("unexpected `{first}`")));
            };
            let (text, tail) = rest.split_at(length);
            if keep {
                tokens.push((line, text));
            }
            line += text.matches('\n').count();
            rest = tail;
        }
        Ok(Self { tokens, position: 0 })
    }

    /// The line of the next token, or of the last one at the end of the input.
    pub fn line(&self) -> usize {
        let token = self.tokens.get(self.position).or(self.tokens.last());
        token.map_or(1, |&(line, _)| line)
    }

    pub fn peek(&self) -> Option<&'a str> {
        self.tokens.get(self.position).map(|&(_, text)| text)
    }

    pub fn take(&mut self) -> Result<&'a str, Unreadable> {
        let text = self.peek().ok_or_else(|| Unreadable::new(self.line(), "the PTX ends early"))?;
        self.position += 1;
        Ok(text)
    }

    /// Takes the next token if it is `expected`.
    pub fn eat(&mut self, expected: &str) -> bool {
        let found = self.peek() == Some(expected);
        self.position += usize::from(found);
        found
    }

    /// Takes everything through the next `end`, and returns what came before it.
    pub fn until(&mut self, end: &str) -> Result<Vec<&'a str>, Unreadable> {
        let mut taken = Vec::new();
        while !self.eat(end) {
            taken.push(self.take()?);
        }
        Ok(taken)
    }

    /// Skips a directive that ends with its line instead of a semicolon.
    pub fn skip_line(&mut self, line: usize) {
        while self.peek().is_some() && self.line() == line {
            self.position += 1;
        }
    }
}

/// Splits a list at the commas outside any brackets.
pub(super) fn split_list<'a>(tokens: &[&'a str]) -> Vec<Vec<&'a str>> {
    if tokens.is_empty() {
        return Vec::new();
    }
    let mut depth = 0;
    tokens
        .split(|&token| {
            match token {
                "(" | "[" | "{" => depth += 1,
                ")" | "]" | "}" => depth -= 1,
                _ => {}
            }
            token == "," && depth == 0
        })
        .map(<[_]>::to_vec)
        .collect()
}

/// Whether a token names a register, label, variable or function.
pub(super) fn is_name(token: &str) -> bool {
    is_word(token) && !token.starts_with(|c: char| c == '.' || c.is_ascii_digit())
}

fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric() || "_$%.".contains(c))
}

fn word_length(text: &str) -> usize {
    let mut length = 0;
    loop {
        if is_word(&text[length..]) {
            length += 1;
        } else if text[length..].starts_with("::") {
            // As in `.shared::cta`.
            length += 2;
        } else {
            return length;
        }
    }
}
