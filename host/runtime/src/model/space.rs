//! The spaces of kernels that move in rounds: their checks, and the sizes that follow from them.

use warpring_core::raw::{Buckets, Piece, RoundShape, RoundTypes, SpaceKind};
use warpring_core::rounds::Cells;

use super::Error;

/// Who the neighbours of an actor in rounds are.
#[derive(Clone, Debug, Default)]
pub enum Space {
    /// Actors know each other only by index.
    #[default]
    None,
    /// A grid with this width and height.
    Grid([u32; 2]),
    /// A graph with these edges.
    Graph(Edges),
    /// A box in which actors see those that are near.
    Nearby {
        /// How far they see.
        radius: f32,
        /// The least corner and the greatest, with zeros for an axis that the space lacks.
        corners: [[f32; 3]; 2],
        /// Whether its opposite sides are joined.
        wraps: bool,
    },
}

/// A graph's edges, sorted by their sources.
#[derive(Clone, Debug, Default)]
pub struct Edges {
    /// Where each vertex's edges begin, and last where they end. Later vertices have no edges.
    pub(crate) offsets: Vec<u32>,
    pub(crate) targets: Vec<u32>,
    /// The bytes of their values.
    pub(crate) values: Vec<u8>,
}

impl Edges {
    /// Sorts edges by their sources, and keeps the order of each source's own. Each is a
    /// `(source, target, value)`, and `write` turns its value into `size` bytes.
    ///
    /// # Errors
    ///
    /// If there are too many vertices or edges.
    pub fn new<E>(
        edges: &[(u32, u32, E)],
        size: usize,
        write: impl Fn(&E, &mut [u8]),
    ) -> Result<Self, Error> {
        let vertices = edges.iter().map(|(source, ..)| *source as usize + 1).max().unwrap_or(0);
        if u32::try_from(edges.len()).is_err() || vertices > RoundShape::MAX_SLOTS as usize {
            return Err(Error::Invalid(format!(
                "a graph has at most {} vertices and {} edges",
                RoundShape::MAX_SLOTS,
                u32::MAX
            )));
        }
        // A counting sort. Vertex `v` is counted at `v + 2`, so the running sum leaves its start at
        // `v + 1`. Placing its edges moves that on to its end, which is the start of the next vertex.
        let mut offsets = vec![0u32; vertices + 2];
        edges.iter().for_each(|(source, ..)| offsets[*source as usize + 2] += 1);
        (1..offsets.len()).for_each(|at| offsets[at] += offsets[at - 1]);
        let (mut targets, mut values) = (vec![0; edges.len()], vec![0; edges.len() * size]);
        for (source, target, value) in edges {
            let next = &mut offsets[*source as usize + 1];
            targets[*next as usize] = *target;
            write(value, &mut values[*next as usize * size..][..size]);
            *next += 1;
        }
        offsets.pop();
        Ok(Self { offsets, targets, values })
    }

    /// Cuts the edges of each vertex that has more than `Piece::HEAVY` into pieces of at most `Piece::SIZE`.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = Piece> {
        let vertices = (0..).zip(self.offsets.windows(2));
        vertices.filter(|(_, ends)| ends[1] - ends[0] > Piece::HEAVY).flat_map(|(vertex, ends)| {
            (ends[0]..ends[1])
                .step_by(Piece::SIZE as usize)
                .map(move |first| Piece { vertex, first })
        })
    }

    /// Checks that the edges are well formed and name only existing slots, since workers follow them with no check.
    fn check(&self, slots: u32, value_size: usize) -> Result<(), String> {
        let Self { offsets, targets, values } = self;
        let count = offsets.last().map_or(0, |&end| end as usize);
        if !offsets.is_sorted() || count != targets.len() || values.len() != count * value_size {
            return Err("the edges are malformed".into());
        }
        let sources = offsets.len().checked_sub(2).map(|last| last as u64);
        match sources.into_iter().chain(targets.iter().max().map(|&last| last.into())).max() {
            Some(vertex) if vertex >= slots.into() => {
                Err(format!("an edge has vertex {vertex}, and there are only {slots} actors"))
            }
            _ => Ok(()),
        }
    }
}

impl Space {
    /// The sizes of a kernel with this many slots, as far as they follow from the space.
    pub(crate) fn shape(&self, types: &RoundTypes, slots: u32) -> Result<RoundShape, Error> {
        let shape = RoundShape { slots, ..RoundShape::default() };
        let shape = match (self, types.space.kind) {
            _ if slots > RoundShape::MAX_SLOTS => Err(format!(
                "a kernel that moves in rounds has room for at most {} actors",
                RoundShape::MAX_SLOTS
            )),
            (Self::None, SpaceKind::NONE) => Ok(shape),
            (&Self::Grid([width, height]), SpaceKind::GRID) => {
                match u64::from(width) * u64::from(height) {
                    places if places == u64::from(slots) => {
                        Ok(RoundShape { sides: [width, height], ..shape })
                    }
                    places => Err(format!(
                        "a grid of {width} by {height} needs {places} actors, not {slots}"
                    )),
                }
            }
            (Self::Graph(edges), SpaceKind::GRAPH) => {
                edges.check(slots, types.space.edge.size).map(|()| RoundShape {
                    vertices: edges.offsets.len().saturating_sub(1) as u32,
                    edges: edges.targets.len() as u32,
                    pieces: edges.pieces().count() as u32,
                    ..shape
                })
            }
            (&Self::Nearby { radius, corners: [least, greatest], wraps }, SpaceKind::NEARBY) => {
                let axes = types.space.dimensions as usize;
                match Cells::new(radius, &least[..axes], &greatest[..axes], wraps) {
                    _ if least[axes..] != greatest[axes..] => {
                        Err("the space has other dimensions than its actors".into())
                    }
                    Ok(cells) => {
                        Ok(RoundShape { cells, buckets: Buckets::new(&cells, slots), ..shape })
                    }
                    Err(problem) => Err(problem.into()),
                }
            }
            _ => Err("the actors are in another kind of space".into()),
        };
        shape.map_err(Error::Invalid)
    }
}
