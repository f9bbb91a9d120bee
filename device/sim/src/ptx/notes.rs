//! What running in lockstep and counting need to know of each instruction, marks included.

use super::program::{Op, Program};
use super::{Error, Result, flow, parse, registers};

const MARK: &str = "// warpring-mark ";

/// A comment by which the device code says what a warp is doing. `docs/simulator.md` lists them.
#[derive(Clone)]
pub enum Mark {
    /// A pass begins.
    Pass(Role),
    Message(Box<MessageType>),
    Replied,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Worker,
    Gateway,
    /// A gateway that moves no messages.
    Status,
    /// A warp at work on a stage of a round.
    Stage,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct MessageType {
    pub actor: String,
    pub message: String,
}

#[derive(Clone, Default)]
pub struct Note {
    pub mark: Option<Mark>,
    /// How many PTX instructions begin here: 0 for a mark, and for the rest of a statement.
    pub statements: u32,
    /// See [`flow::post_dominator_depths`].
    pub depth: u32,
    /// How many instructions from here on only compute, with no label or mark between them.
    pub straight: u32,
    /// The bytes that an access moves. A vector's first element has them all, and the others 0.
    pub width: u64,
    /// Whether it accesses a parameter, which a GPU keeps in registers.
    pub is_parameter: bool,
    /// Its operands and destination, under numbers that no other virtual register has.
    pub reads: [u32; 3],
    pub writes: u32,
}

/// Decodes a module as [`parse`] does, and fills in [`Program::notes`].
pub fn parse_with_notes(source: &str, base: u64) -> Result<Program> {
    // Each mark is parsed as an instruction, so that a branch to a label after it goes past it.
    let lines: Vec<_> = source.lines().map(str::trim).collect();
    let marked = lines.iter().map(|&it| if it.starts_with(MARK) { "pmevent 0;" } else { it });
    let mut program = parse(&marked.collect::<Vec<_>>().join("\n"), base)?;
    program.source = source.into();

    let (starts, depths) = (flow::block_starts(&program), flow::post_dominator_depths(&program));
    let mut notes = vec![Note::default(); program.code.len()];
    for at in (0..notes.len()).rev() {
        let line = program.lines[at];
        let text = lines[line as usize - 1];
        let follows = notes.get(at + 1).filter(|_| !starts[at + 1]).map_or(0, |it| it.straight);
        let note = &mut notes[at];
        note.depth = depths[at];
        note.is_parameter = text.contains(".param");
        note.width = width(&program, at);
        if let Some(words) = text.strip_prefix(MARK) {
            let unknown = || Error { line, message: "this mark cannot be read".into() };
            note.mark = Some(mark(words).ok_or_else(unknown)?);
            continue;
        }
        if at == 0 || program.lines[at - 1] != line {
            note.statements = statements(text);
        }
        if only_computes(program.code[at].op) {
            note.straight = 1 + follows;
        }
    }

    for (index, body) in registers::bodies(&program) {
        let first = program.virtual_registers as u32;
        for (note, instruction) in notes[body.clone()].iter_mut().zip(&program.code[body]) {
            note.reads = instruction.operands.map(|it| first + it.register);
            note.writes = first + instruction.destination;
        }
        program.virtual_registers += program.functions[index].registers;
    }
    registers::compact(&mut program, &starts);
    program.notes = notes;
    Ok(program)
}

fn only_computes(op: Op) -> bool {
    use Op::*;
    matches!(op, Add | And | Or | Xor | Select | Compute(_) | Special(_) | Aligned)
}

/// How many instructions a line holds. Inline assembly can put several on one.
fn statements(line: &str) -> u32 {
    let code = line.split("//").next().unwrap_or_default();
    let parts = code.split(';').map(|it| it.trim_start_matches(['{', '}', ' ', '\t']));
    parts.filter(|it| !it.is_empty() && !it.starts_with('.')).count().max(1) as u32
}

fn width(program: &Program, at: usize) -> u64 {
    // A vector access is a check of its alignment, and then an instruction for each element.
    let size = program.code[at].mode.ty.size();
    let before = program.code[..at].iter().rev().take(4);
    for (distance, instruction) in (1..).zip(before) {
        let whole = instruction.operands[1].constant;
        if matches!(instruction.op, Op::Aligned) && distance * size <= whole {
            return if distance == 1 { whole } else { 0 };
        }
    }
    size
}

fn mark(text: &str) -> Option<Mark> {
    Some(match text.split_whitespace().collect::<Vec<_>>()[..] {
        ["pass"] => Mark::Pass(Role::Worker),
        ["gateway"] => Mark::Pass(Role::Gateway),
        ["status"] => Mark::Pass(Role::Status),
        ["stage"] => Mark::Pass(Role::Stage),
        ["replied"] => Mark::Replied,
        ["message", ref words @ ..] if words.len() == 6 => {
            let (actor, message) = (name(&words[..3])?, name(&words[3..])?);
            Mark::Message(Box::new(MessageType { actor, message }))
        }
        _ => return None,
    })
}

/// A name whose bytes are in little-endian words, padded with zeros.
fn name(words: &[&str]) -> Option<String> {
    let mut bytes = Vec::new();
    for word in words {
        // LLVM prints an immediate operand with a sign.
        bytes.extend((word.parse::<i128>().ok()? as u64).to_le_bytes());
    }
    Some(String::from_utf8_lossy(&bytes).replace(char::is_control, ""))
}
