//! Reads the operands of an instruction.

use crate::lexer::{is_name, number};
use crate::{Number, Operand};

/// Reads operands with commas between them. `None` if any is malformed.
pub fn operands<'a>(tokens: &[&'a str]) -> Option<Vec<Operand<'a>>> {
    if tokens.is_empty() {
        return Some(Vec::new());
    }
    let mut depth = 0;
    let is_outer_comma = |token: &&str| {
        depth += nesting(token);
        *token == "," && depth == 0
    };
    tokens.split(is_outer_comma).map(operand).collect()
}

fn nesting(token: &str) -> i32 {
    match token {
        "(" | "[" | "{" => 1,
        ")" | "]" | "}" => -1,
        _ => 0,
    }
}

fn operand<'a>(tokens: &[&'a str]) -> Option<Operand<'a>> {
    common_operand(tokens).or_else(|| {
        let names = tokens.iter().copied().filter(|token| is_name(token));
        is_expression(tokens).then(|| Operand::Other(names.collect()))
    })
}

/// The forms that a compiler writes.
fn common_operand<'a>(tokens: &[&'a str]) -> Option<Operand<'a>> {
    // Nothing nests deeper, and so no input can make this recurse far.
    let items = |inner: &[&'a str]| {
        if inner.iter().all(|token| nesting(token) == 0) { operands(inner) } else { None }
    };
    Some(match *tokens {
        ["[", ref inner @ .., "]"] => {
            let [address] = items(inner)?.try_into().ok()?;
            Operand::Address(Box::new(address))
        }
        ["{", ref inner @ .., "}"] if !inner.is_empty() => Operand::Vector(items(inner)?),
        ["(", ref inner @ .., ")"] => Operand::List(items(inner)?),
        ["!", name] if is_name(name) => Operand::Not(name),
        [first, "|", second] if is_name(first) && is_name(second) => Operand::Pair(first, second),
        [name] if is_name(name) => Operand::Name(name, 0),
        [name, "+", ref offset @ ..] if is_name(name) => Operand::Name(name, integer(offset)?),
        [name, "-", _] if is_name(name) => Operand::Name(name, integer(&tokens[1..])?),
        _ => Operand::Number(signed(tokens)?),
    })
}

fn signed(tokens: &[&str]) -> Option<Number> {
    match tokens {
        [text] => number(text, false),
        ["-", text] => number(text, true),
        _ => None,
    }
}

fn integer(tokens: &[&str]) -> Option<i64> {
    match signed(tokens)? {
        Number::Integer(value) => Some(value as i64),
        _ => None,
    }
}

/// Refuses the shapes that a lost semicolon leaves, so that it cannot hide the next statement.
fn is_expression(tokens: &[&str]) -> bool {
    let runs_on = tokens.windows(2).any(|pair| {
        is_name(pair[1]) && !matches!(pair[0], "(" | "[" | "{" | "," | "|" | "!" | "+" | "-")
    });
    let is_balanced = tokens.iter().map(|token| nesting(token)).sum::<i32>() == 0;
    let has_label_or_guard = tokens.contains(&":") || tokens.contains(&"@");
    !tokens.is_empty() && !runs_on && is_balanced && !has_label_or_guard
}
