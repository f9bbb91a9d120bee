//! Reads a graph: an edge list, CSV, DIMACS, Matrix Market or LDBC Graphalytics.

mod columns;
mod counts;
pub mod graphalytics;
mod lines;
mod listing;
mod options;
mod repeats;
mod vertices;

use std::path::Path;

use anyhow::{Context, Result, bail};

use self::counts::Format;
use self::lines::{Lines, Syntax};
use self::listing::Listing;
pub use self::options::Options;
use self::options::Repeats;
pub use self::vertices::Vertices;
use crate::source;

/// The most vertices that [`read`] accepts.
pub const MAX_VERTICES: usize = 1 << 22;
/// The most edges that [`read`] accepts.
pub const MAX_EDGES: usize = 1 << 26;

/// An undirected graph with no edge from a vertex to itself.
pub struct Graph {
    /// What the file calls each vertex.
    pub vertices: Vertices,
    /// The edges, in the file's order.
    pub edges: Vec<Edge>,
    /// The choices that the reader made where the file was unclear, for the user to check.
    pub notes: Vec<String>,
}

/// Reads a graph from one file, and finds the format from its content.
pub fn read(path: &Path, options: &Options) -> Result<Graph> {
    let (text, _progress) = source::open(path)?;
    Listing::read(Lines::new(text, Syntax::Numbers), options)
        .and_then(|listing| graph(listing, options))
        .with_context(|| path.display().to_string())
}

/// Numbers the vertices, and deals with loops and repeated edges.
fn graph(listing: Listing, options: &Options) -> Result<Graph> {
    let Listing { mut edges, names, counts, is_weighted, mut notes } = listing;
    let vertices = Vertices::assign(&mut edges, &names, counts.as_ref(), options.vertices)?;
    notes.extend(vertices.lookalikes());
    let format = counts.map(|counts| counts.format);

    if let Some(edge) = edges.iter().find(|edge| edge.is_loop()) {
        let (line, vertex) = (edge.line, vertices.quoted(edge.ends[0] as usize));
        if format == Some(Format::Counted) {
            bail!("line {line}: the edge joins vertex {vertex} to itself");
        }
        let listed = edges.len();
        edges.retain(|edge| !edge.is_loop());
        let loops = listed - edges.len();
        notes.push(format!(
            "edges from a vertex to itself are left out: {loops}, the first at line {line}"
        ));
    }

    let adds_up = format == Some(Format::Counted) && is_weighted;
    let repeats = options.repeats.or(adds_up.then_some(Repeats::Sum));
    notes.extend(repeats::merge(&mut edges, repeats, is_weighted)?);
    Ok(Graph { vertices, edges, notes })
}

/// An edge, as one line of the file lists it.
#[derive(Clone, Copy)]
pub struct Edge {
    /// The indices of its vertices. Until the whole file is read, their keys in `Names`.
    pub ends: [u64; 2],
    /// Its weight, or 1 if the file has none.
    pub weight: f64,
    /// The number of its line.
    pub line: u64,
}

impl Edge {
    fn is_loop(&self) -> bool {
        self.ends[0] == self.ends[1]
    }
}
