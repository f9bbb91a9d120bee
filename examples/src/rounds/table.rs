//! Reads the named columns of a CSV file of numbers. Its heading says whether it has commas, semicolons or tabs.

use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use warpring_input::csv::{Quoting, Record};
use warpring_input::source;

/// Calls `each` with those columns of each row, in the order of `names`. Any error names the file and the line.
pub fn read<const N: usize>(
    path: &Path,
    names: [&str; N],
    mut each: impl FnMut([f64; N]) -> Result<()>,
) -> Result<()> {
    let (text, progress) = source::open(path)?;
    let (mut text, mut record, mut line) =
        (BufReader::new(text), Record::new(b',', Quoting::Plain), Vec::new());
    let mut heading: Option<([usize; N], usize)> = None;
    let mut read_line = || {
        line.clear();
        if text.read_until(b'\n', &mut line)? == 0 {
            return Ok(false);
        } else if line.trim_ascii().is_empty() {
            return Ok(true);
        }
        line.extend((!line.ends_with(b"\n")).then_some(b'\n'));
        if heading.is_none() {
            let separator = b"\t;".iter().find(|separator| line.contains(separator));
            record = Record::new(*separator.unwrap_or(&b','), Quoting::Plain);
        }
        let taken = record.split(&line)?.context("a quote is not closed")?;
        ensure!(
            line[taken..].trim_ascii().is_empty(),
            "a carriage return is in the midst of the line"
        );
        if record.is_blank() {
            return Ok(true);
        }
        let Some((columns, width)) = heading else {
            let mut columns = [0; N];
            for (column, name) in columns.iter_mut().zip(names) {
                let found =
                    record.fields().position(|field| field.eq_ignore_ascii_case(name.as_bytes()));
                *column = found.with_context(|| format!("the heading has no column {name:?}"))?;
            }
            heading = Some((columns, record.width()));
            return Ok(true);
        };
        ensure!(
            record.width() == width,
            "it has {} fields, and the heading has {width}",
            record.width()
        );
        let mut row = [0.0f64; N];
        for ((value, column), name) in row.iter_mut().zip(columns).zip(names) {
            let field = String::from_utf8_lossy(record.field(column));
            *value = match field.parse() {
                Ok(number) if f64::is_finite(number) => number,
                _ => bail!("the {name} {field:?} is not a number"),
            };
        }
        each(row).map(|()| true)
    };
    for number in 1u64.. {
        if !read_line().with_context(|| format!("{}, line {number}", path.display()))? {
            break;
        }
    }
    progress.finish_and_clear();
    ensure!(
        heading.is_some(),
        "{} is empty: it needs the heading {}",
        path.display(),
        names.join(",")
    );
    Ok(())
}
