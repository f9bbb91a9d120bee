//! Reads a pattern of Life in the run-length encoded format.

use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use warpring_input::source;
use warpring_input::text::excerpt;

/// Refuses a header such as `x = 3, y = 3, rule = B36/S23` if it has another rule than Conway's.
fn check_header(line: &str) -> Result<()> {
    let line = line.to_ascii_lowercase().replace(char::is_whitespace, "");
    // A colon starts the size of a bounded board.
    let rule = line.split_once("rule=").and_then(|(_, rule)| rule.split([':', ',']).next());
    match rule {
        None | Some("b3/s23" | "s23/b3" | "23/3" | "life") => Ok(()),
        Some(rule) => {
            bail!("the rule is {}, and only Conway's B3/S23 is known", excerpt(rule.as_bytes()))
        }
    }
}

/// Returns the column and row of each living cell. One beyond a board of this `side` is an error.
pub fn read(path: &Path, side: u32) -> Result<Vec<[u32; 2]>> {
    let (mut cells, [mut column, mut row], mut count, mut has_ended) =
        (Vec::new(), [0u32; 2], None::<u32>, false);
    let mut is_first = true;
    let mut read_line = |line: &str| {
        if std::mem::take(&mut is_first) && line.contains('=') {
            return check_header(line);
        }
        for symbol in line.chars().filter(|symbol| !symbol.is_whitespace()) {
            if has_ended {
                break;
            } else if let Some(digit) = symbol.to_digit(10) {
                let longer =
                    count.unwrap_or(0).checked_mul(10).and_then(|count| count.checked_add(digit));
                count = Some(longer.context("a run is too long")?);
                continue;
            }
            let run = count.take().unwrap_or(1);
            match symbol.to_ascii_lowercase() {
                'b' | '.' => column = column.saturating_add(run),
                'o' | 'a' => {
                    let end = column.saturating_add(run);
                    ensure!(
                        end <= side && row < side,
                        "the pattern does not fit a side of {side}: raise --side"
                    );
                    cells.extend((column..end).map(|column| [column, row]));
                    column = end;
                }
                '$' => (column, row) = (0, row.saturating_add(run)),
                '!' => has_ended = true,
                _ => bail!("{symbol:?} is not one of `b`, `o`, `$`, `!` and the digits"),
            }
        }
        Ok(())
    };
    for (number, line) in (1u64..).zip(BufReader::new(source::open(path)?.0).split(b'\n')) {
        let line = line.with_context(|| format!("cannot read {}", path.display()))?;
        let line = String::from_utf8_lossy(&line);
        let line = line.trim_start_matches('\u{feff}').trim();
        if !line.is_empty() && !line.starts_with(['#', '%']) {
            read_line(line).with_context(|| format!("{}, line {number}", path.display()))?;
        }
    }
    ensure!(
        has_ended,
        "{} has no `!` after its last line, so it may have been cut short",
        path.display()
    );
    Ok(cells)
}
