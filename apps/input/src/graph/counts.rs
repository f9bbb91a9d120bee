//! The line that gives the numbers of vertices and edges, in each format that has one.

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::lines::Line;
use super::{Edge, MAX_EDGES, MAX_VERTICES};
use crate::text::excerpt;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// `vertices edges`, as in the G-set.
    Counted,
    /// `p edge vertices edges`.
    Dimacs,
    /// `rows columns entries`, after a banner.
    MatrixMarket,
}

#[derive(Clone, Copy)]
pub struct Counts {
    pub format: Format,
    pub line: u64,
    pub vertices: usize,
    edges: usize,
}

impl Counts {
    fn new(format: Format, line: &Line, vertices: &str, edges: &str) -> Result<Self> {
        let at_line = || format!("line {}", line.number);
        let vertices = whole(vertices, "the header's number of vertices", 1, MAX_VERTICES);
        let edges = whole(edges, "the header's number of edges", 0, MAX_EDGES);
        let (vertices, edges) = (vertices.with_context(at_line)?, edges.with_context(at_line)?);
        Ok(Self { format, line: line.number, vertices, edges })
    }

    /// Reads the line `vertices edges`. A third word is ignored, since some published files have one.
    pub fn plain(line: &Line) -> Result<Self> {
        let ([vertices, edges] | [vertices, edges, _]) = &line.fields[..] else {
            bail!(unexpected("vertices edges", line));
        };
        Self::new(Format::Counted, line, vertices, edges)
    }

    pub fn dimacs(line: &Line) -> Result<Self> {
        match &line.fields[..] {
            [_, kind, vertices, edges] if matches!(&**kind, "edge" | "edges" | "col" | "sp") => {
                Self::new(Format::Dimacs, line, vertices, edges)
            }
            _ => bail!(unexpected("p edge vertices edges", line)),
        }
    }

    /// `is_weighted` says whether the entries have values, if there are any entries.
    pub fn matrix_market(
        line: &Line,
        banner: &[String],
        is_weighted: Option<bool>,
    ) -> Result<Self> {
        let has_values = check_banner(banner)?;
        let [rows, columns, entries] = &line.fields[..] else {
            bail!(unexpected("rows columns entries", line));
        };
        let number = line.number;
        ensure!(
            rows == columns,
            "line {number}: a graph's matrix is square, but found {}",
            line.quoted()
        );
        ensure!(
            is_weighted.is_none_or(|is_weighted| is_weighted == has_values),
            "the banner says `{}`, but the entries after line {number} have {}",
            banner[2],
            if has_values { "no values" } else { "values" }
        );
        Self::new(Format::MatrixMarket, line, rows, entries)
    }

    /// Checks that the file, which has `lines` lines, has as many edges as it promised.
    pub fn check(&self, edges: &[Edge], lines: u64) -> Result<()> {
        let (line, promised, found) = (self.line, self.edges, edges.len());
        // Some DIMACS files list each edge in both directions, and count it once.
        let rising = || edges.iter().filter(|edge| edge.ends[0] < edge.ends[1]).count();
        if self.format == Format::Dimacs && found == 2 * promised && rising() == promised {
            return Ok(());
        }
        if let Some(Edge { line: extra, .. }) = edges.get(promised) {
            bail!(
                "line {extra}: there are more edges than the {promised} that line {line} promises"
            );
        }
        ensure!(
            found == promised,
            "line {line}: the header promises {promised} edges, but the file ends at line {lines} with {found}"
        );
        Ok(())
    }
}

/// Whether a first line that could be an edge looks like the counts of a damaged file. It does if no
/// vertex is above its first number, or if its second is the number of edges and few vertices are
/// above its first.
pub fn resembles_counts(line: &Line, edges: &[Edge]) -> bool {
    let [Ok(vertices), Ok(promised)] = [0, 1].map(|field| line.fields[field].parse::<u64>()) else {
        return false;
    };
    let above = edges.iter().flat_map(|edge| edge.ends).filter(|&end| end > vertices).count();
    let found = edges.len() as u64;
    // A third word is more often a weight, so such a line only counts if edges seem to be missing.
    let is_plausible = line.fields.len() == 2 || promised >= found;
    vertices > 0 && (above == 0 && is_plausible || promised == found && 2 * above <= edges.len())
}

/// Checks that a Matrix Market banner is that of a graph. Returns whether the entries have values.
pub fn check_banner(banner: &[String]) -> Result<bool> {
    match Vec::from_iter(banner.iter().map(|word| &**word))[..] {
        [
            "matrix",
            "coordinate",
            field @ ("pattern" | "integer" | "real" | "double"),
            "general" | "symmetric",
        ] => Ok(field != "pattern"),
        _ => bail!(
            "line 1: a graph is a Matrix Market `matrix coordinate` that is `pattern`, `integer` or \
             `real`, and `general` or `symmetric`, not {}",
            excerpt(banner.join(" ").as_bytes())
        ),
    }
}

pub fn whole(word: &str, what: &str, least: usize, most: usize) -> Result<usize> {
    let number = word.parse().ok().filter(|number| (least..=most).contains(number));
    number.ok_or_else(|| {
        anyhow!(
            "{what} must be a whole number from {least} to {most}, not {}",
            excerpt(word.as_bytes())
        )
    })
}

fn unexpected(form: &str, line: &Line) -> anyhow::Error {
    anyhow!("line {}: expected `{form}`, but found {}", line.number, line.quoted())
}
