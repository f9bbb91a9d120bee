//! Shows bytes from the input as text that is safe to print.

use std::borrow::Cow;

/// The bytes as text. Those that are not UTF-8 read `\xe9`, so that different keys look different.
pub fn readable(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map(Cow::from).unwrap_or_else(|_| {
        let chunks = bytes.utf8_chunks();
        chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
    })
}

/// The text with escapes for control characters, and for those that reorder or break a line.
pub fn inert(bytes: &[u8]) -> String {
    let mut shown = String::with_capacity(bytes.len());
    for letter in readable(bytes).chars() {
        let is_layout = matches!(
            letter,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        );
        if is_layout || letter.is_control() {
            shown.extend(letter.escape_default());
        } else {
            shown.push(letter);
        }
    }
    shown
}

/// The start of a field in quotes, short enough for a message.
pub fn excerpt(field: &[u8]) -> String {
    let text = inert(field);
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("\"{}...\"", &text[..end]),
        None => format!("\"{text}\""),
    }
}
