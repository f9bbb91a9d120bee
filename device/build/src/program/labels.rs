//! Resolves the labels in a function's body, to find where control goes after each instruction.

use std::collections::HashMap;

use warpring_ptx::{self as syntax, Error, Operand, Statement, Target};

use super::{Call, Flow, Instruction, Prototype, Signature};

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

pub(super) fn resolve(statements: Vec<Statement<'_>>) -> Result<Vec<Instruction<'_>>, Error> {
    let (mut scopes, mut scope) = (vec![Scope::default()], 0);
    let mut body = Vec::new();
    for statement in statements {
        match statement {
            Statement::Open => {
                scopes.push(Scope { parent: Some(scope), ..Scope::default() });
                scope = scopes.len() - 1;
            }
            Statement::Close { .. } => scope = scopes[scope].parent.unwrap_or_default(),
            Statement::Variable(_) => {}
            Statement::Label { line, name, target } => {
                let label = match target {
                    Target::NextInstruction => Label::Place(body.len()),
                    Target::BranchTable(names) | Target::CallTable(names) => Label::Table(names),
                    Target::Prototype(signature) => Label::Prototype(Prototype {
                        signature: Signature::new(&signature)?,
                        returns: !signature.no_return,
                    }),
                };
                if scopes[scope].labels.insert(name, label).is_some() {
                    return Err(Error::new(line, format!("`{name}` is defined twice")));
                }
            }
            Statement::Instruction(instruction) => body.push((scope, instruction)),
        }
    }
    body.into_iter()
        .map(|(scope, syntax)| match flow(&syntax, &scopes, scope) {
            Some(flow) => Ok(Instruction { syntax, flow }),
            None => {
                let message = format!("the target of `{}` is unknown", syntax.mnemonic());
                Err(Error::new(syntax.line, message))
            }
        })
        .collect()
}

fn flow<'a>(
    instruction: &syntax::Instruction<'a>,
    scopes: &[Scope<'a>],
    scope: usize,
) -> Option<Flow<'a>> {
    let find = |name: &str| {
        std::iter::successors(Some(scope), |&inner| scopes[inner].parent)
            .find_map(|scope| scopes[scope].labels.get(name))
    };
    let place = |name: &str| match find(name)? {
        Label::Place(place) => Some(*place),
        _ => None,
    };
    let mut operands = instruction.operands.iter().peekable();
    Some(match instruction.opcode {
        "ret" => Flow::Return,
        "exit" | "trap" => Flow::Stop,
        "bra" => Flow::Jump(vec![place(operands.next()?.name()?)?]),
        "brx" => match find(operands.nth(1)?.name()?)? {
            Label::Table(names) => {
                Flow::Jump(names.iter().map(|name| place(name)).collect::<Option<_>>()?)
            }
            _ => return None,
        },
        "call" => {
            // `call (results), target, (arguments), prototype`, where only the target is required.
            let is_list = |operand: &&Operand| matches!(operand, Operand::List(_));
            operands.next_if(is_list);
            let target = operands.next()?.name()?;
            let arguments = operands.next_if(is_list).map(Operand::names).unwrap_or_default();
            let prototype = match operands.next() {
                Some(operand) => match find(operand.name()?)? {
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
