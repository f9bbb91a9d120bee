//! `warpring devices`.

use std::io::{self, Write};

pub fn run() -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    for device in warpring::devices() {
        let name = match device.ordinal {
            Some(ordinal) => format!("{}:{ordinal}", device.backend),
            None => device.backend.to_string(),
        };
        let (status, detail) = match (device.problem, device.description) {
            (None, description) => ("ready", description),
            (Some(problem), description) if description.is_empty() => ("unavailable", problem),
            (Some(problem), description) => ("unavailable", format!("{description}; {problem}")),
        };
        writeln!(out, "{name:<8}{status:<13}{detail}")?;
    }
    Ok(())
}
