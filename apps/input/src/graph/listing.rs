//! Reads a file's edges as they are listed, and decides what its first line is.

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::columns::{self, Columns};
use super::counts::{self, Counts};
use super::lines::{Line, Lines, Syntax, is_whole};
use super::options::{Header, Numbering, Options};
use super::vertices::{Names, plain_number};
use super::{Edge, MAX_EDGES};

#[derive(Default)]
pub struct Listing {
    pub edges: Vec<Edge>,
    pub names: Names,
    pub counts: Option<Counts>,
    pub is_weighted: bool,
    pub notes: Vec<String>,
}

impl Listing {
    pub fn read(mut lines: Lines, options: &Options) -> Result<Self> {
        let mut listing = Self::default();
        let has_names = options.vertices == Some(Numbering::Names);
        let first = (lines.first(has_names)?)
            .context("there is no edge and no line `vertices edges`: the file is empty")?;
        let starts_with_numbers = matches!(
            &first.fields[..],
            [first, second] | [first, second, _] if is_whole(first) && is_whole(second)
        );
        if lines.syntax == Syntax::Numbers && first.fields[0] == "p" {
            listing.read_dimacs(&first, &mut lines)?;
        } else if lines.banner.is_some() {
            listing.read_matrix_market(&first, &mut lines, options)?;
        } else if options.header == Some(Header::Counts) {
            listing.counts = Some(Counts::plain(&first)?);
            listing.read_edges(lines.next()?, None, &mut lines, options)?;
        } else if options.header.is_none() && starts_with_numbers && !has_names {
            listing.read_after_numbers(&first, &mut lines, options)?;
        } else {
            listing.read_table(first, &mut lines, options)?;
        }
        if let Some(counts) = &listing.counts {
            counts.check(&listing.edges, lines.number)?;
        }
        Ok(listing)
    }

    fn read_dimacs(&mut self, first: &Line, lines: &mut Lines) -> Result<()> {
        self.counts = Some(Counts::dimacs(first)?);
        let (mut columns, mut has_vertex_weights) = (None, false);
        while let Some(line) = lines.next()? {
            match &*line.fields[0] {
                "e" | "a" => {
                    let columns = columns.get_or_insert(Columns::plain(1, line.fields.len() > 3));
                    self.add(&line, columns, lines.syntax)?;
                }
                "n" => has_vertex_weights = true,
                _ => bail!("line {}: expected `e i j`, but found {}", line.number, line.quoted()),
            }
        }
        if has_vertex_weights {
            self.notes.push("the vertices' weights, in the lines `n`, are left out".into());
        }
        Ok(())
    }

    fn read_matrix_market(
        &mut self,
        first: &Line,
        lines: &mut Lines,
        options: &Options,
    ) -> Result<()> {
        let banner = lines.banner.take().unwrap_or_default();
        if let Err(error) = self.read_edges(lines.next()?, None, lines, options) {
            // A dense or a complex matrix fails here, and its banner says why.
            return counts::check_banner(&banner).and(Err(error));
        }
        // A file that is a valid counted list is read as one, and its banner as a comment. The two
        // readings differ only in what they do with repeated edges.
        let is_valid = self.edges.iter().all(|edge| self.is_weighted && !edge.is_loop());
        self.counts = self.fitting_counts(first, options).filter(|_| is_valid);
        let may_repeat = !banner.iter().any(|word| word == "symmetric");
        if self.counts.is_some() && may_repeat && options.repeats.is_none() {
            self.notes.push(format!(
                "line {} also fits `vertices edges`, so repeated edges add up, unless you pass \
                 `--repeats once`",
                first.number
            ));
        } else if self.counts.is_none() {
            let is_weighted = (!self.edges.is_empty()).then_some(self.is_weighted);
            self.counts = Some(Counts::matrix_market(first, &banner, is_weighted)?);
        }
        Ok(())
    }

    /// Reads a file whose first line starts with two whole numbers: the counts, or an edge.
    fn read_after_numbers(
        &mut self,
        first: &Line,
        lines: &mut Lines,
        options: &Options,
    ) -> Result<()> {
        let (number, second) = (first.number, lines.next()?);
        let is_like_the_rest =
            second.as_ref().is_none_or(|second| second.fields.len() == first.fields.len());
        let columns = match self.read_edges(second, None, lines, options)? {
            Some(columns) => columns,
            None => edge_columns(first, options)?,
        };
        let as_edge = self.edge(first, &columns, lines.syntax).ok().filter(|_| is_like_the_rest);
        let Some(edge) = as_edge else {
            self.counts = Some(Counts::plain(first)?);
            return Ok(());
        };
        let is_snap = lines.is_snap && !self.is_weighted && !self.edges.is_empty();
        self.counts = self.fitting_counts(first, options).filter(|_| !is_snap);
        if self.counts.is_some() {
            if !self.edges.is_empty() {
                self.notes.push(format!(
                    "line {number} is read as `vertices edges`. If it is an edge, pass `--header none`"
                ));
            }
        } else if !is_snap && counts::resembles_counts(first, &self.edges) {
            let misfit = Counts::plain(first).and_then(|counts| {
                counts.check(&self.edges, lines.number)?;
                self.names.check_range(&self.edges, &counts, options.vertices)
            });
            misfit.map_err(|error| {
                anyhow!("{error:#}. If line {number} is an edge, pass `--header none`")
            })?;
        } else {
            self.is_weighted = columns.weight.is_some();
            self.edges.insert(0, edge);
        }
        Ok(())
    }

    /// The first line as `vertices edges`, if the edges agree with it.
    fn fitting_counts(&self, first: &Line, options: &Options) -> Option<Counts> {
        let counts = Counts::plain(first).ok()?;
        counts.check(&self.edges, 0).ok()?;
        self.names.check_range(&self.edges, &counts, options.vertices).ok()?;
        Some(counts)
    }

    /// Reads a file whose first line is the columns' names, or an edge.
    fn read_table(&mut self, first: Line, lines: &mut Lines, options: &Options) -> Result<()> {
        let second = lines.next()?;
        let chooses_by_name = options.columns.iter().flatten().any(|column| !is_whole(column));
        let is_header = match options.header {
            Some(header) => header == Header::Names,
            None => chooses_by_name || columns::is_header(&first, second.as_ref())?,
        };
        if !is_header {
            let columns = edge_columns(&first, options)?;
            self.add(&first, &columns, lines.syntax)?;
            return self.read_edges(second, Some(columns), lines, options).map(drop);
        }
        let columns = match &options.columns {
            Some(chosen) => Columns::chosen(chosen, Some(&first))?,
            None => Columns::of_header(&first)?,
        };
        if options.header.is_none()
            && options.columns.is_none()
            && !columns::has_usual_names(&first)
        {
            let (number, names) = (first.number, first.quoted());
            self.notes.push(format!("line {number}, {names}, is read as the columns' names"));
        }
        ensure!(second.is_some(), "there is no edge after the header in line {}", first.number);
        self.read_edges(second, Some(columns), lines, options)?;
        let mut titles = columns.ends.iter().filter_map(|&column| first.fields.get(column));
        let line = titles.find_map(|title| self.names.first_line(title, &self.edges));
        match line {
            Some(line) if options.header.is_none() => bail!(
                "line {line} has a vertex with a column's name from line {}. If the header is \
                 repeated, remove it. Otherwise pass `--header none` or `--header names`",
                first.number
            ),
            _ => Ok(()),
        }
    }

    /// Reads `edge` and the rest of the file. Without `columns`, they are found from `edge`.
    fn read_edges(
        &mut self,
        edge: Option<Line>,
        columns: Option<Columns>,
        lines: &mut Lines,
        options: &Options,
    ) -> Result<Option<Columns>> {
        let Some(edge) = edge else { return Ok(columns) };
        let columns = columns.map_or_else(|| edge_columns(&edge, options), Ok)?;
        self.add(&edge, &columns, lines.syntax)?;
        let is_plain =
            lines.syntax == Syntax::Numbers && columns == Columns::plain(0, self.is_weighted);
        while lines.advance()? {
            if is_plain && let Some(edge) = plain_edge(&lines.bytes, lines.number, self.is_weighted)
            {
                self.push(edge)?;
            } else if let Some(line) = lines.split()? {
                self.add(&line, &columns, lines.syntax)?;
            }
        }
        Ok(Some(columns))
    }

    fn add(&mut self, line: &Line, columns: &Columns, syntax: Syntax) -> Result<()> {
        self.is_weighted = columns.weight.is_some();
        let edge =
            self.edge(line, columns, syntax).with_context(|| format!("line {}", line.number))?;
        self.push(edge)
    }

    fn push(&mut self, edge: Edge) -> Result<()> {
        let line = edge.line;
        ensure!(self.edges.len() < MAX_EDGES, "line {line}: there are more than {MAX_EDGES} edges");
        self.edges.push(edge);
        Ok(())
    }

    fn edge(&mut self, line: &Line, columns: &Columns, syntax: Syntax) -> Result<Edge> {
        let ([first, second], weight) = columns.read(line, syntax)?;
        let ends = [self.names.key(first)?, self.names.key(second)?];
        Ok(Edge { ends, weight: weight.unwrap_or(1.0), line: line.number })
    }
}

fn edge_columns(edge: &Line, options: &Options) -> Result<Columns> {
    match &options.columns {
        Some(chosen) => Columns::chosen(chosen, None),
        None => Columns::of_edge(edge),
    }
}

/// Reads a line that is an edge between two numbers and nothing else, several times faster than
/// splitting it into fields does.
fn plain_edge(bytes: &[u8], line: u64, is_weighted: bool) -> Option<Edge> {
    let mut words =
        bytes.split(|byte| matches!(byte, b' ' | b'\t')).filter(|word| !word.is_empty());
    let ends = [plain_number(words.next()?)?, plain_number(words.next()?)?];
    let weight = if is_weighted { fast_float2::parse(words.next()?).ok()? } else { 1.0 };
    words.next().is_none().then_some(Edge { ends, weight, line })
}
