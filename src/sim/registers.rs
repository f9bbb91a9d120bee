//! How many registers each entry of a program takes, by `ptxas`, and how many of its warps a GPU then holds.

use std::path::Path;
use std::process::Command;
use std::{fs, io};

use warpring_core::raw::{Grid, RoundLaunch, RouterLaunch};

use super::table::align;

/// An H100's or H200's architecture. Each quarter of a multiprocessor has registers of its own, for up to 16 warps.
const ARCHITECTURE: &str = "sm_90";
const REGISTERS_IN_A_QUARTER: u32 = 16_384;

/// An entry for rounds that takes no more registers than this is one of those that a program leaves empty.
const EMPTY: u32 = 8;

/// How many warps of an entry fit on a multiprocessor. A lane's registers are rounded up to a multiple of 8.
fn resident_warps(registers: u32) -> u32 {
    4 * (REGISTERS_IN_A_QUARTER / (32 * registers.max(1).next_multiple_of(8))).min(16)
}

/// A row for each entry in a report of `ptxas --verbose`.
fn rows(report: &str) -> impl Iterator<Item = Vec<String>> {
    report.split("Compiling entry function '").skip(1).filter_map(|entry| {
        let number_before =
            |words| entry.split_once(words)?.0.rsplit(' ').next()?.parse::<u32>().ok();
        let (registers, spilled) =
            (number_before(" registers")?, number_before(" bytes spill stores")?);
        let name = match entry.split_once('\'')?.0 {
            Grid::ENTRY => "messages, of all types".into(),
            RouterLaunch::ENTRY => "the router".into(),
            name => format!(
                "rounds, of type {}",
                name.strip_prefix(RoundLaunch::ENTRY).filter(|_| registers > EMPTY)?
            ),
        };
        Some(
            [name]
                .into_iter()
                .chain([registers, spilled, resident_warps(registers)].map(|it| it.to_string()))
                .collect(),
        )
    })
}

/// A table for each module that the simulator has left in a folder, or why there is none.
pub fn tables(folder: &Path) -> io::Result<String> {
    let mut text = String::new();
    for module in fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()? {
        let mut ptxas = Command::new("ptxas");
        ptxas
            .args(["--verbose", "--gpu-name", ARCHITECTURE, "--output-file", "/dev/null"])
            .arg(module.path());
        let output = ptxas.output().map_err(|error| {
            io::Error::other(format!("cannot run `ptxas`, which is in the CUDA toolkit: {error}"))
        })?;
        let report = String::from_utf8_lossy(&output.stderr);
        if !output.status.success() {
            return Err(io::Error::other(format!("`ptxas` has failed: {report}")));
        }
        let mut rows = Vec::from_iter(rows(&report));
        if !rows.is_empty() {
            rows.sort();
            rows.insert(
                0,
                ["entry", "registers", "bytes spilled", "warps a multiprocessor"]
                    .map(Into::into)
                    .into(),
            );
            text += &format!(
                "\n\nBy `ptxas`, for {ARCHITECTURE}. Types in rounds count from 0, in the program's order.\n{}",
                align(&rows)
            );
        }
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    #[test]
    fn warps_are_limited_by_each_quarter_s_registers() {
        assert_eq!(
            [16, 32, 33, 128, 168, 169, 255].map(super::resident_warps),
            [64, 64, 48, 16, 12, 8, 8]
        );
    }
}
