//! Reads the directives at module scope.

use crate::body::body;
use crate::lexer::{Tokens, is_name};
use crate::variable::{declaration, signature};
use crate::{Function, Item, Module, Result};

/// Reads a module. This checks the syntax alone: a name need not be declared.
pub fn parse(source: &str) -> Result<Module<'_>> {
    let tokens = &mut Tokens::new(source)?;
    let mut module = Module::default();
    while !tokens.peek().is_empty() {
        let external = tokens.eat(".extern");
        while tokens.eat(".visible") || tokens.eat(".weak") || tokens.eat(".common") {}
        match tokens.take() {
            ".version" => module.version = Some(version(tokens)?),
            ".target" => module.target = Some((tokens.line(), tokens.list(Tokens::name)?[0])),
            ".address_size" => module.address_size = Some(tokens.integer()?),
            space @ (".global" | ".const" | ".shared") => {
                let item = if external { Item::External } else { Item::Variable };
                module.items.extend(declaration(tokens, &space[1..])?.into_iter().map(item));
            }
            ".func" => module.items.push(function(tokens, false)?),
            ".entry" => module.items.push(function(tokens, true)?),
            ".pragma" => drop(tokens.until(";")?),
            ".section" => drop(tokens.until("}")?),
            ".file" => tokens.skip_line(),
            // Debug information puts labels between its sections.
            label if is_name(label) && tokens.eat(":") => {}
            found => return tokens.unexpected(found, "a directive"),
        }
    }
    Ok(module)
}

fn version(tokens: &mut Tokens) -> Result<(u32, u32)> {
    let text = tokens.take();
    let parts = text.split_once('.');
    let version = parts.and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()));
    version.map_or_else(|| tokens.unexpected(text, "a version"), Ok)
}

fn function<'a>(tokens: &mut Tokens<'a>, is_entry: bool) -> Result<Item<'a>> {
    let line = tokens.line();
    let (name, signature) = signature(tokens)?;
    let body = if tokens.eat(";") { None } else { Some(body(tokens)?) };
    Ok(Item::Function(Function { line, name, is_entry, signature, body }))
}
