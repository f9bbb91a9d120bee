//! A report as text.

use super::{Report, Row, Timing};

/// How to print a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Aligned columns, then the devices, the problems and the non-claims.
    Table,
    /// The same, as Markdown.
    Markdown,
    /// A header and a line for each row, with every field.
    Csv,
    /// Every field. A [`Baseline`](super::Baseline) reads it back.
    Json,
}

const HEADINGS: [&str; 13] = [
    "workload", "backend", "tier", "scale", "status", "mean", "stddev", "p50", "p99", "cv",
    "ops/s", "bytes/s", "figures",
];

/// The columns of the CSV format, as paths into a row's JSON. The last part is the heading.
const CSV_COLUMNS: &str = "workload backend tier scale status oracle_matches timing/iterations \
    timing/samples timing/mean_ns timing/stddev_ns timing/p50_ns timing/p99_ns timing/cv \
    timing/unstable timing/operations_per_second timing/bytes_per_second timing_scope \
    fallback_reason launch_shape/actors launch_shape/workers launch_shape/threads_per_worker \
    bytes_moved fingerprints/device fingerprints/driver fingerprints/compiler fingerprints/ptx \
    fingerprints/warpring figures problems";

impl Report {
    /// The whole report, with a line break at the end.
    pub fn render(&self, format: Format) -> String {
        let lines = match format {
            Format::Table => [aligned(&self.cells()), self.notes("", "  ")].concat(),
            Format::Markdown => [markdown(&self.cells()), self.notes("### ", "- ")].concat(),
            Format::Csv => self.csv(),
            Format::Json => vec![serde_json::to_string_pretty(self).expect("keys are strings")],
        };
        lines.join("\n") + "\n"
    }

    fn cells(&self) -> Vec<Vec<String>> {
        let headings = HEADINGS.map(String::from).into();
        [headings].into_iter().chain(self.rows.iter().map(cells)).collect()
    }

    fn notes(&self, heading_mark: &str, item_mark: &str) -> Vec<String> {
        let (mut setting, mut problems) = (Vec::new(), Vec::new());
        for row in &self.rows {
            let Row { backend, fingerprints: prints, .. } = row;
            let notes = [
                Some(prints.compiler.clone()),
                (prints.device.as_ref()).map(|device| {
                    format!("{backend}: {device}; {}", prints.driver.as_deref().unwrap_or("?"))
                }),
                row.fallback_reason.as_ref().map(|reason| format!("cuda is unavailable: {reason}")),
                (row.timing.filter(|timing| timing.unstable))
                    .map(|_| "! marks a coefficient of variation above 5%".into()),
            ];
            for note in notes.into_iter().flatten() {
                if !setting.contains(&note) {
                    setting.push(note);
                }
            }
            problems.extend(row.problems.iter().map(|text| format!("{}: {text}", row.label())));
        }
        let mut lines = Vec::new();
        for (heading, items) in
            [("Notes", &setting), ("Problems", &problems), ("Not claimed", &self.non_claims)]
        {
            if !items.is_empty() {
                lines.extend([String::new(), format!("{heading_mark}{heading}")]);
                lines.extend(items.iter().map(|item| format!("{item_mark}{item}")));
            }
        }
        lines
    }

    fn csv(&self) -> Vec<String> {
        let paths = || CSV_COLUMNS.split(' ');
        let headings: Vec<_> = paths().filter_map(|path| path.rsplit('/').next()).collect();
        let line = |row| {
            let row = serde_json::to_value(row).expect("keys are strings");
            let field = |path| match row.pointer(&format!("/{path}")) {
                None | Some(serde_json::Value::Null) => String::new(),
                Some(serde_json::Value::String(text)) => quoted(text),
                Some(value) => quoted(&value.to_string()),
            };
            paths().map(field).collect::<Vec<_>>().join(",")
        };
        [headings.join(",")].into_iter().chain(self.rows.iter().map(line)).collect()
    }
}

fn quoted(field: &str) -> String {
    match field.contains([',', '"', '\n', '\r']) {
        true => format!("\"{}\"", field.replace('"', "\"\"")),
        false => field.into(),
    }
}

/// Three digits and a unit. Each unit is a thousand times the one before.
fn scaled(mut value: f64, units: [&str; 4]) -> String {
    let mut unit = 0;
    while value.abs() >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / 1000.0, unit + 1);
    }
    let decimals = [99.95, 9.995, 0.9995].iter().filter(|&&limit| value.abs() < limit).count();
    format!("{value:.decimals$}{}", units[unit])
}

fn cells(row: &Row) -> Vec<String> {
    let time = |nanoseconds| scaled(nanoseconds, [" ns", " µs", " ms", " s"]);
    let count = |value| scaled(value, ["", " k", " M", " G"]);
    let timed = |timing: Timing| {
        [
            time(timing.mean_ns),
            time(timing.stddev_ns),
            time(timing.p50_ns),
            time(timing.p99_ns),
            format!("{}{:.1}%", if timing.unstable { "! " } else { "" }, 100.0 * timing.cv),
            count(timing.operations_per_second),
            timing.bytes_per_second.map_or("-".into(), count),
        ]
    };
    let figures = row.figures.iter().map(|(name, &value)| format!("{name} {}", count(value)));
    let mut cells = vec![row.workload.clone(), row.backend.to_string(), row.tier.to_string()];
    cells.extend([row.scale.to_string(), row.status.to_string()]);
    cells.extend(row.timing.map_or(["-"; 7].map(String::from), timed));
    cells.push(figures.collect::<Vec<_>>().join(", "));
    cells
}

fn is_number(column: usize) -> bool {
    matches!(column, 3 | 5..=11)
}

fn aligned(table: &[Vec<String>]) -> Vec<String> {
    let width = |column: usize| table.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..HEADINGS.len()).filter_map(width).collect();
    let pad = |(column, (cell, &width)): (usize, (&String, &usize))| match is_number(column) {
        true => format!("{cell:>width$}  "),
        false => format!("{cell:<width$}  "),
    };
    let line = |row: &Vec<_>| row.iter().zip(&widths).enumerate().map(pad).collect::<String>();
    table.iter().map(|row| line(row).trim_end().into()).collect()
}

fn markdown(table: &[Vec<String>]) -> Vec<String> {
    let line = |row: &Vec<String>| {
        let cells: Vec<_> = row.iter().map(|cell| cell.replace('|', "\\|")).collect();
        format!("| {} |", cells.join(" | "))
    };
    let rule = (0..HEADINGS.len()).map(|column| if is_number(column) { "---:" } else { "---" });
    let mut lines: Vec<_> = table.iter().map(line).collect();
    lines.insert(1, line(&rule.map(String::from).collect()));
    lines
}
