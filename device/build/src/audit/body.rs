//! Reads a function's body and resolves its labels.

use std::collections::HashMap;

use super::parse::header;
use super::program::{Call, Flow, Instruction, Prototype};
use super::tokens::{Tokens, Unreadable, is_name, split_list};

enum Label<'a> {
    Place(usize),
    Table(Vec<&'a str>),
    Prototype(Prototype),
}

/// A pair of braces. Inline assembly may use the same label in several of them.
#[derive(Default)]
struct Scope<'a> {
    parent: Option<usize>,
    labels: HashMap<&'a str, Label<'a>>,
}

/// Reads from just after a function's opening brace through its closing one.
pub(super) fn parse<'a>(tokens: &mut Tokens<'a>) -> Result<Vec<Instruction<'a>>, Unreadable> {
    let mut scopes = vec![Scope::default()];
    let mut open = Some(0);
    let mut body = Vec::new();
    while let Some(scope) = open {
        let line = tokens.line();
        match tokens.take()? {
            "{" => {
                open = Some(scopes.len());
                scopes.push(Scope { parent: Some(scope), ..Scope::default() });
            }
            "}" => open = scopes[scope].parent,
            ";" => {}
            ".loc" => tokens.skip_line(line),
            first if is_declaration(first) => {
                let rest = tokens.until(";")?;
                let names = |item: &Vec<&str>| item.iter().filter(|token| is_name(token)).count();
                if split_list(&rest).iter().any(|item| names(item) > 1) {
                    return Err(Unreadable::new(line, "a declaration is malformed"));
                }
            }
            name if is_name(name) && tokens.eat(":") => {
                let label = label(tokens, body.len())?;
                if scopes[scope].labels.insert(name, label).is_some() {
                    return Err(Unreadable::new(line, format!("`{name}` is defined twice")));
                }
            }
            first => body.push((scope, instruction(line, first, tokens)?)),
        }
    }
    body.into_iter()
        .map(|(scope, instruction)| match flow(&instruction, &scopes, scope) {
            Some(flow) => Ok(Instruction { flow, ..instruction }),
            None => Err(Unreadable::new(
                instruction.line,
                format!("the target of `{}` is unknown", instruction.mnemonic()),
            )),
        })
        .collect()
}

fn is_declaration(token: &str) -> bool {
    let directive = token.strip_prefix('.').and_then(|rest| rest.split('.').next());
    matches!(directive, Some("reg" | "param" | "local" | "shared" | "pragma"))
}

fn label<'a>(tokens: &mut Tokens<'a>, place: usize) -> Result<Label<'a>, Unreadable> {
    Ok(if tokens.eat(".branchtargets") {
        Label::Table(split_list(&tokens.until(";")?).concat())
    } else if tokens.eat(".callprototype") {
        let signature = header(tokens)?.signature;
        let returns = !tokens.until(";")?.contains(&".noreturn");
        Label::Prototype(Prototype { signature, returns })
    } else {
        Label::Place(place)
    })
}

fn instruction<'a>(
    line: usize,
    mut first: &'a str,
    tokens: &mut Tokens<'a>,
) -> Result<Instruction<'a>, Unreadable> {
    let guarded = first == "@";
    if guarded {
        tokens.eat("!");
        tokens.take()?;
        first = tokens.take()?;
    }
    if !first.starts_with(|c: char| c.is_ascii_lowercase()) {
        return Err(Unreadable::new(line, format!("unexpected `{first}`")));
    }
    let rest = tokens.until(";")?;
    // Modifiers may be set apart by spaces, as in `ld.global .b32`.
    let spaced = rest.iter().take_while(|token| token.starts_with('.')).count();
    let (opcode, attached) = first.split_once('.').unwrap_or((first, ""));
    let modifiers = [attached]
        .iter()
        .chain(&rest[..spaced])
        .flat_map(|word| word.split('.'))
        .filter(|part| !part.is_empty())
        .collect();
    let operands = split_list(&rest[spaced..]);
    if !operands.iter().all(|operand| is_operand(operand)) {
        return Err(Unreadable::new(line, format!("the operands of `{first}` are malformed")));
    }
    Ok(Instruction { line, guarded, opcode, modifiers, operands, flow: Flow::Next })
}

/// Refuses the shapes that a lost semicolon leaves, so that it cannot hide the next statement.
fn is_operand(tokens: &[&str]) -> bool {
    let count = |mark| tokens.iter().filter(|&&token| token == mark).count();
    let runs_on = tokens.windows(2).any(|pair| {
        is_name(pair[1]) && !matches!(pair[0], "(" | "[" | "{" | "," | "|" | "!" | "+" | "-")
    });
    !tokens.is_empty() && !runs_on && count("{") == count("}") && count(":") + count("@") == 0
}

fn flow<'a>(instruction: &Instruction<'a>, scopes: &[Scope<'a>], scope: usize) -> Option<Flow<'a>> {
    let find = |name: &str| {
        std::iter::successors(Some(scope), |&inner| scopes[inner].parent)
            .find_map(|scope| scopes[scope].labels.get(name))
    };
    let place = |name: &str| match find(name)? {
        Label::Place(place) => Some(*place),
        _ => None,
    };
    Some(match instruction.opcode {
        "ret" => Flow::Return,
        "exit" | "trap" => Flow::Stop,
        "bra" => Flow::Jump(vec![place(instruction.word(0)?)?]),
        "brx" => match find(instruction.word(1)?)? {
            Label::Table(names) => {
                Flow::Jump(names.iter().map(|name| place(name)).collect::<Option<_>>()?)
            }
            _ => return None,
        },
        "call" => {
            // `call (results), target, (arguments), prototype`, where only the target is required.
            let mut operands = instruction.operands.iter().peekable();
            let is_list = |operand: &&Vec<&str>| operand.first() == Some(&"(");
            operands.next_if(is_list);
            let [target] = operands.next()?[..] else {
                return None;
            };
            let arguments = match operands.next_if(is_list).map(Vec::as_slice) {
                Some(["(", arguments @ .., ")"]) => split_list(arguments).concat(),
                Some(_) => return None,
                None => Vec::new(),
            };
            let prototype = match operands.next() {
                Some(name) => match find(&name.concat())? {
                    Label::Prototype(prototype) => Some(prototype.clone()),
                    _ => return None,
                },
                None => None,
            };
            Flow::Call(Call { target, arguments, prototype })
        }
        _ => Flow::Next,
    })
}
