//! Reads a function's body.

use crate::lexer::{Tokens, is_name};
use crate::operand::operands;
use crate::variable::{declaration, signature};
use crate::{Error, Instruction, Operand, Result, Statement, Target};

/// Reads from a function's opening brace through its closing one.
pub fn body<'a>(tokens: &mut Tokens<'a>) -> Result<Vec<Statement<'a>>> {
    tokens.expect("{")?;
    let (mut body, mut depth) = (vec![Statement::Open], 1);
    while depth > 0 {
        match tokens.take() {
            "{" => {
                depth += 1;
                body.push(Statement::Open);
            }
            "}" => {
                depth -= 1;
                body.push(Statement::Close { line: tokens.line() });
            }
            ";" => {}
            ".loc" => tokens.skip_line(),
            ".pragma" => drop(tokens.until(";")?),
            space @ (".reg" | ".param" | ".local" | ".shared" | ".global" | ".const") => {
                body.extend(declaration(tokens, &space[1..])?.into_iter().map(Statement::Variable));
            }
            "" => return tokens.unexpected("", "`}`"),
            name if is_name(name) && tokens.eat(":") => {
                body.push(Statement::Label { line: tokens.line(), name, target: target(tokens)? });
            }
            first => body.push(Statement::Instruction(instruction(tokens, first)?)),
        }
    }
    Ok(body)
}

fn target<'a>(tokens: &mut Tokens<'a>) -> Result<Target<'a>> {
    let target = if tokens.eat(".branchtargets") {
        Target::BranchTable(tokens.list(Tokens::name)?)
    } else if tokens.eat(".calltargets") {
        Target::CallTable(tokens.list(Tokens::name)?)
    } else if tokens.eat(".callprototype") {
        Target::Prototype(signature(tokens)?.1)
    } else {
        return Ok(Target::NextInstruction);
    };
    tokens.expect(";").map(|()| target)
}

/// Reads from after an instruction's first token through its semicolon.
fn instruction<'a>(tokens: &mut Tokens<'a>, first: &'a str) -> Result<Instruction<'a>> {
    let (line, start) = (tokens.line(), tokens.start());
    let guard = match first {
        "@" if tokens.eat("!") => Some(Operand::Not(tokens.name()?)),
        "@" => Some(Operand::Name(tokens.name()?, 0)),
        _ => None,
    };
    let mnemonic = if guard.is_some() { tokens.take() } else { first };
    if !mnemonic.starts_with(|c: char| c.is_ascii_lowercase()) {
        return tokens.unexpected(mnemonic, "an instruction");
    }
    let mut parts = mnemonic.split('.');
    let opcode = parts.next().unwrap_or_default();
    // Modifiers may be set apart by spaces, as in `ld.global .b32`.
    let modifiers = parts.chain(std::iter::from_fn(|| tokens.directive())).collect();
    let operands = operands(&tokens.until(";")?)
        .ok_or_else(|| Error::new(line, format!("the operands of `{mnemonic}` are malformed")))?;
    Ok(Instruction { line, start, guard, opcode, modifiers, operands })
}
