//! The PTX lines that one pass ran, for whoever tunes the code.

use std::fmt::Write;
use std::path::Path;
use std::{fs, io};

use super::pass::{COUNTER_NAMES, Counter, Key, Pass};
use crate::ptx::Program;

pub struct Trace {
    /// The pass's instructions.
    pub length: u64,
    unsaved: Option<String>,
}

impl Trace {
    pub fn new(pass: &Pass, program: &Program) -> Self {
        let mut text = String::new();
        for (name, count) in COUNTER_NAMES.iter().zip(pass.counts.0) {
            _ = writeln!(text, "# {name} {count}");
        }
        text += "#  line lanes\n";
        let lines: Vec<_> = program.source.lines().collect();
        for step in &pass.steps {
            let words: Vec<_> = lines[step.line as usize - 1].split_whitespace().collect();
            let (sectors, serial) = (step.sectors, step.serial);
            let access = match step.is_host {
                true => format!("  # HOST sectors: {sectors}, serial reads so far: {serial}"),
                false if sectors != 0 => format!("  # sectors: {sectors}"),
                false => String::new(),
            };
            _ = writeln!(text, "{:7} {:5}  {}{access}", step.line, step.lanes, words.join(" "));
        }
        Self { length: pass.counts[Counter::Instructions], unsaved: Some(text) }
    }

    /// Writes a file such as `idle.txt` or `message-Node-Token-32.txt`.
    pub fn save(&mut self, folder: &Path, key: &Key) -> io::Result<()> {
        let names = &key.message_type;
        let name = match key.calls {
            0 => key.kind.to_owned(),
            calls => format!("{}-{}-{}-{calls}", key.kind, names.actor, names.message),
        };
        let name = name.replace(|c: char| !c.is_alphanumeric() && c != '-', "_") + ".txt";
        self.unsaved.take().map_or(Ok(()), |text| fs::write(folder.join(name), text))
    }
}
