//! Reads a graph's file as an Ising model.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
pub use warpring_input::graph::Options;
use warpring_input::graph::{self, Edge, Vertices};
use warpring_pbit::Model;

const _: () =
    assert!(graph::MAX_VERTICES == Model::MAX_SPINS && graph::MAX_EDGES == Model::MAX_COUPLINGS);

pub struct Graph {
    pub model: Model,
    pub vertices: Vertices,
}

/// Reads the file, and prints the reader's notes.
pub fn read(path: &Path, options: &Options) -> Result<Graph> {
    let graph::Graph { vertices, edges, notes } = graph::read(path, options)?;
    let mut model = Model::new(vertices.count())?;
    for Edge { ends: [first, second], weight, line } in edges {
        (model.couple(first as usize, second as usize, weight))
            .with_context(|| format!("{}: line {line}", path.display()))?;
    }
    for note in notes {
        writeln!(io::stderr(), "note: {note}")?;
    }
    Ok(Graph { model, vertices })
}
