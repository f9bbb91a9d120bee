//! Reads declarations: of variables and registers, and the signatures of functions.

use crate::lexer::{Tokens, is_name};
use crate::{Initial, Number, Result, Signature, Variable};

/// Reads a declaration, from after its state space through its semicolon.
pub fn declaration<'a>(tokens: &mut Tokens<'a>, space: &'a str) -> Result<Vec<Variable<'a>>> {
    let element = element(tokens, space)?;
    let variables = tokens.list(|tokens| declarator(tokens, element.clone()))?;
    tokens.expect(";").map(|()| variables)
}

/// Reads what a declaration says before its first name.
fn element<'a>(tokens: &mut Tokens<'a>, space: &'a str) -> Result<Variable<'a>> {
    let mut element = Variable { space, length: 1, ..Variable::default() };
    let mut is_pointer = false;
    while let Some(attribute) = tokens.directive() {
        match attribute {
            // What follows `.ptr` describes the memory that a parameter points to.
            "ptr" => is_pointer = true,
            "align" if is_pointer => drop(tokens.integer()?),
            _ if is_pointer => {}
            "align" => element.align = Some(tokens.integer()?),
            "v2" => element.length = 2,
            "v4" => element.length = 4,
            ty if element.ty.is_empty() => element.ty = ty,
            other => return tokens.unexpected(other, "a name"),
        }
    }
    if element.ty.is_empty() {
        let found = tokens.take();
        return tokens.unexpected(found, "a type");
    }
    Ok(element)
}

/// Reads one name with its dimensions and its initializer.
fn declarator<'a>(tokens: &mut Tokens<'a>, mut variable: Variable<'a>) -> Result<Variable<'a>> {
    variable.name = tokens.name()?;
    variable.line = tokens.line();
    if tokens.eat("<") {
        variable.family = Some(tokens.integer()?);
        tokens.expect(">")?;
    }
    let mut has_open_length = false;
    while tokens.eat("[") {
        if tokens.eat("]") {
            has_open_length = true;
        } else {
            variable.length = variable.length.saturating_mul(tokens.integer()?);
            tokens.expect("]")?;
        }
    }
    if tokens.eat("=") {
        if tokens.eat("{") {
            variable.initializer = tokens.list(initial)?;
            tokens.expect("}")?;
        } else {
            variable.initializer = vec![initial(tokens)?];
        }
    }
    if has_open_length {
        variable.length = variable.initializer.len() as u64;
    }
    Ok(variable)
}

fn initial<'a>(tokens: &mut Tokens<'a>) -> Result<Initial<'a>> {
    if is_name(tokens.peek()) {
        return address(tokens, u64::MAX);
    }
    match tokens.number()? {
        Number::Integer(mask) if tokens.eat("(") => {
            let value = if is_name(tokens.peek()) {
                address(tokens, mask)?
            } else {
                let bits = (tokens.integer()? & mask).unbounded_shr(mask.trailing_zeros());
                Initial::Number(Number::Integer(bits))
            };
            tokens.expect(")").map(|()| value)
        }
        number => Ok(Initial::Number(number)),
    }
}

fn address<'a>(tokens: &mut Tokens<'a>, mask: u64) -> Result<Initial<'a>> {
    let mut name = tokens.name()?;
    let generic = name == "generic" && tokens.eat("(");
    if generic {
        name = tokens.name()?;
        tokens.expect(")")?;
    }
    let mut offset = 0_i64;
    while tokens.eat("+") || tokens.peek() == "-" {
        offset = offset.wrapping_add(tokens.integer()? as i64);
    }
    Ok(Initial::Address { name, generic, offset, mask })
}

/// Reads `(results) name (parameters) attributes`, which starts a function or a call prototype.
pub fn signature<'a>(tokens: &mut Tokens<'a>) -> Result<(&'a str, Signature<'a>)> {
    let results = parameters(tokens)?;
    let name = tokens.name()?;
    let mut signature =
        Signature { results, parameters: parameters(tokens)?, ..Default::default() };
    while let Some(attribute) = tokens.directive() {
        match attribute {
            "noreturn" => signature.no_return = true,
            "maxntid" | "reqntid" => {
                let sizes = tokens.list(Tokens::integer)?;
                signature.max_threads = sizes.into_iter().reduce(u64::saturating_mul);
            }
            "minnctapersm" | "maxnctapersm" | "maxnreg" => drop(tokens.integer()?),
            "pragma" => drop(tokens.until(";")?),
            other => return tokens.unexpected(other, "a function's attribute"),
        }
    }
    Ok((name, signature))
}

/// Reads a list in parentheses, which may be left out when it is empty.
fn parameters<'a>(tokens: &mut Tokens<'a>) -> Result<Vec<Variable<'a>>> {
    if !tokens.eat("(") || tokens.eat(")") {
        return Ok(Vec::new());
    }
    let parameters = tokens.list(|tokens| match tokens.take() {
        space @ (".param" | ".reg") => {
            let element = element(tokens, &space[1..])?;
            declarator(tokens, element)
        }
        found => tokens.unexpected(found, "`.param`"),
    })?;
    tokens.expect(")").map(|()| parameters)
}
