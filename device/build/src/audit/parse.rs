//! Reads the declarations of a PTX module.

use std::collections::HashMap;

use super::body;
use super::program::{Function, Program, Signature};
use super::tokens::{Tokens, Unreadable, is_name, split_list};

pub(super) fn parse(ptx: &str) -> Result<Program<'_>, Unreadable> {
    let mut tokens = Tokens::new(ptx)?;
    let mut program = Program::default();
    let mut external = false;
    while tokens.peek().is_some() {
        let line = tokens.line();
        let directive = tokens.take()?;
        match directive {
            ".version" | ".target" | ".address_size" | ".file" => tokens.skip_line(line),
            ".section" => drop(tokens.until("}")?),
            ".pragma" => drop(tokens.until(";")?),
            ".extern" | ".visible" | ".weak" | ".common" => {}
            ".func" | ".entry" => function(&mut tokens, directive == ".entry", &mut program)?,
            ".global" | ".const" | ".shared" => variable(&mut tokens, external, &mut program)?,
            label if is_name(label) && tokens.eat(":") => {}
            _ => return Err(Unreadable::new(line, format!("unexpected `{directive}`"))),
        }
        external = directive == ".extern";
    }
    program.unresolved.retain(|name| {
        !program.by_name.contains_key(name) && !program.variables.contains_key(name)
    });
    if !program.functions.iter().any(|function| function.is_entry) {
        return Err(Unreadable::new(tokens.line(), "there is no kernel entry"));
    }
    Ok(program)
}

fn variable<'a>(
    tokens: &mut Tokens<'a>,
    external: bool,
    program: &mut Program<'a>,
) -> Result<(), Unreadable> {
    let line = tokens.line();
    for declarator in split_list(&tokens.until(";")?) {
        let name = declarator.iter().copied().find(|token| is_name(token));
        let name = name.ok_or_else(|| Unreadable::new(line, "a variable has no name"))?;
        let initializer = declarator.splitn(2, |&token| token == "=").nth(1);
        let elements = match initializer.unwrap_or_default() {
            ["{", elements @ .., "}"] | elements => split_list(elements),
        };
        if external {
            program.unresolved.insert(name);
        } else {
            program.variables.insert(name, elements);
        }
    }
    Ok(())
}

fn function<'a>(
    tokens: &mut Tokens<'a>,
    is_entry: bool,
    program: &mut Program<'a>,
) -> Result<(), Unreadable> {
    let line = tokens.line();
    let Header { name, parameters, signature } = header(tokens)?;
    // Attributes such as `.noreturn` and `.maxntid` come before the body.
    loop {
        match tokens.take()? {
            "{" => break,
            ";" => {
                program.unresolved.insert(name);
                return Ok(());
            }
            ".pragma" => drop(tokens.until(";")?),
            token if is_name(token) => {
                return Err(Unreadable::new(line, format!("unexpected `{token}`")));
            }
            _ => {}
        }
    }
    let body = body::parse(tokens)
        .map_err(|error| Unreadable { function: Some(name.to_owned()), ..error })?;
    let mut writers = HashMap::<_, Vec<_>>::new();
    for (place, instruction) in body.iter().enumerate() {
        for register in instruction.destinations() {
            writers.entry(register).or_default().push(place);
        }
    }
    if program.by_name.insert(name, program.functions.len()).is_some() {
        return Err(Unreadable::new(line, format!("`{name}` is defined twice")));
    }
    program.functions.push(Function { name, is_entry, parameters, signature, body, writers });
    Ok(())
}

/// `(results) name (parameters)`, which starts both a function and a call prototype.
pub(super) struct Header<'a> {
    name: &'a str,
    parameters: Vec<&'a str>,
    pub signature: Signature,
}

pub(super) fn header<'a>(tokens: &mut Tokens<'a>) -> Result<Header<'a>, Unreadable> {
    let line = tokens.line();
    let (_, results) = parameter_list(tokens)?;
    let name = tokens.take()?;
    if !is_name(name) {
        return Err(Unreadable::new(line, "a function has no name"));
    }
    let (parameters, sizes) = parameter_list(tokens)?;
    Ok(Header { name, parameters, signature: Signature { results, parameters: sizes } })
}

/// The names and sizes in a parenthesized list, which may be left out when it is empty.
fn parameter_list<'a>(tokens: &mut Tokens<'a>) -> Result<(Vec<&'a str>, Vec<usize>), Unreadable> {
    let line = tokens.line();
    if !tokens.eat("(") {
        return Ok(Default::default());
    }
    split_list(&tokens.until(")")?)
        .iter()
        .map(|declaration| parameter(declaration))
        .collect::<Option<_>>()
        .ok_or_else(|| Unreadable::new(line, "a parameter has no name or no known size"))
}

fn parameter<'a>(declaration: &[&'a str]) -> Option<(&'a str, usize)> {
    let (attributes, name, count) = match declaration {
        [attributes @ .., name, "[", count, "]"] => (attributes, name, count.parse().ok()?),
        [attributes @ .., name] => (attributes, name, 1),
        [] => return None,
    };
    let bits: usize = attributes
        .iter()
        .flat_map(|attribute| attribute.split('.'))
        .find_map(|part| part.strip_prefix(['b', 'u', 's', 'f'])?.parse().ok())?;
    is_name(name).then_some((name, (bits / 8).checked_mul(count)?))
}

#[cfg(test)]
mod tests {
    use super::super::check;
    use super::super::finding::Kind;
    use super::super::fixtures::{entry, kinds};

    #[test]
    fn reads_declarations_comments_and_debug_information() {
        let ptx = r#"
            .version 7.1
            .target sm_75, debug
            .address_size 64
            .func stop
            ()
            .noreturn;
            .visible .global .align 8 .u64 FINGERPRINT = 7;
            .shared .align 4 .b8 scratch[128];
            .visible .entry main(.param .u64 .ptr .align 8 main_param_0) .maxntid 128, 1, 1
            {
                .loc 1 7 0
            $L__func_begin0:
                /* trap; */ // trap;
                .pragma "nounroll";
                ld.shared::cta.v2.b32 {%r1, %r2}, [scratch+8];
                call.uni stop, ();
            $L__func_end0:
            }
            .func stop() .noreturn { exit; }
            .file 1 "src//lib.rs"
            .section .debug_abbrev { .b8 1 .b8 17 }
            $L__sec_end0:
        "#;
        assert_eq!(kinds(ptx), []);
    }

    #[test]
    fn what_cannot_be_followed_is_a_finding() {
        for ptx in [
            String::new(),
            "not PTX".to_owned(),
            ".func only() { ret; }".to_owned(),
            entry("ret;") + ".alias a, b;",
            entry("ret;") + "/* open",
            entry("ret;") + &entry("ret;"),
            entry("ret;") + ".func f(.param .mystery x) { ret; }",
            entry("#include <x>"),
            entry("{ ret;"),
            entry("ret"),
            entry("mov.b32 %r1, 0\ntrap;"),
            entry(".reg .b32 %r<2>\ntrap;"),
            entry(".mystery 1;"),
            entry("bra.uni $L__nowhere;"),
            entry("brx.idx %r1, $L_nowhere;"),
            entry("call %rd1, (param0), no_prototype;"),
            entry("call.uni undeclared, ();"),
        ] {
            assert_eq!(kinds(&ptx), [Kind::Unreadable], "{ptx}");
        }
    }

    #[test]
    fn a_module_cut_short_never_passes() {
        let ptx = entry("{ .param .b32 param0; @!%p1 bra L; } L: st.b32 [%rd1+-4], 1; ret;");
        let whole = ptx.trim_end();
        assert_eq!(kinds(whole), []);
        for length in 0..whole.len() {
            assert!(!check(&whole[..length]).is_empty(), "{length}");
        }
    }
}
