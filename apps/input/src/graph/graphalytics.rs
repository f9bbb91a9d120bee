//! The format of LDBC Graphalytics: a file that lists the vertices, and one of edges.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use foldhash::HashMap;

use super::columns::Columns;
use super::lines::{Line, Lines, Syntax};
use crate::source;
use crate::text::excerpt;

/// The positions of an edge's source and target among the vertices, and its weight.
pub type Edge = (u32, u32, f64);

/// Returns the vertices in ascending order, and every edge as it is listed. If `needs_weights`,
/// each edge must have a finite weight of 0 or more. Otherwise the weights are returned as 0.
pub fn read(
    vertex_file: &Path,
    edge_file: &Path,
    needs_weights: bool,
) -> Result<(Vec<u64>, Vec<Edge>)> {
    let mut positions = HashMap::default();
    for_each_line(vertex_file, |line| {
        ensure!(line.fields.len() == 1, "expected one vertex, but found {}", line.quoted());
        let vertex = parse_vertex(&line.fields[0])?;
        ensure!(positions.insert(vertex, 0).is_none(), "vertex {vertex} is listed twice");
        Ok(())
    })?;
    ensure!(!positions.is_empty(), "{} has no vertex", vertex_file.display());
    let mut vertices = Vec::from_iter(positions.keys().copied());
    vertices.sort_unstable();
    positions.extend(vertices.iter().copied().zip(0u32..));

    let position = |vertex: &str| {
        let found = positions.get(&parse_vertex(vertex)?).copied();
        found.with_context(|| format!("vertex {vertex} is not in {}", vertex_file.display()))
    };
    let mut edges = Vec::new();
    for_each_line(edge_file, |line| {
        let columns = Columns::plain(0, line.fields.len() > 2);
        let ([source, target], weight) = (columns.read(line, Syntax::Graphalytics))
            .context("an edge has a source, a target and perhaps a weight")?;
        let (source, target) = (position(source)?, position(target)?);
        let weight = match weight {
            _ if !needs_weights => 0.0,
            Some(weight) if (0.0..f64::INFINITY).contains(&weight) => weight,
            Some(weight) => bail!("a weight must be finite and not negative, and this is {weight}"),
            None => bail!("this edge has no weight, which shortest paths need"),
        };
        edges.push((source, target, weight));
        Ok(())
    })?;
    Ok((vertices, edges))
}

fn for_each_line(path: &Path, mut each: impl FnMut(&Line) -> Result<()>) -> Result<()> {
    let (text, _progress) = source::open(path)?;
    let mut lines = Lines::new(text, Syntax::Graphalytics);
    while let Some(line) = lines.next().with_context(|| path.display().to_string())? {
        each(&line).with_context(|| format!("{}, line {}", path.display(), line.number))?;
    }
    Ok(())
}

fn parse_vertex(field: &str) -> Result<u64> {
    field.parse().ok().with_context(|| {
        format!("{} is no vertex: use whole numbers from 0 to 2^64 - 1", excerpt(field.as_bytes()))
    })
}
