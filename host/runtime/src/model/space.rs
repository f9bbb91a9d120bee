//! The spaces of kernels that move in rounds: their checks, and the sizes that follow from them.

use warpring_core::raw::{Piece, RoundShape, RoundTypes, SpaceKind};

use super::Error;

/// The most cells along one axis of a `Nearby` space.
const MAX_SIDE: f64 = 65_536.0;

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
        // Each vertex's count goes two places on. Placing its edges then moves its start one place back.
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

    /// The pieces of the heavy vertices.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = Piece> {
        let vertices = (0..).zip(self.offsets.windows(2));
        vertices.filter(|(_, ends)| ends[1] - ends[0] > Piece::HEAVY).flat_map(|(vertex, ends)| {
            (ends[0]..ends[1])
                .step_by(Piece::SIZE as usize)
                .map(move |first| Piece { vertex, first })
        })
    }

    /// The workers follow edges with no check of their own.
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
    /// The sizes of a kernel with this many slots, but for its seed and its shares.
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
                        Ok(RoundShape { sides: [width, height, 1], ..shape })
                    }
                    places => Err(format!(
                        "a grid of {width} by {height} needs {places} actors, not {slots}"
                    )),
                }
            }
            (Self::Graph(edges), SpaceKind::GRAPH) => {
                edges.check(slots, types.space.edge.size).map(|()| RoundShape {
                    edges: edges.targets.len() as u32,
                    pieces: edges.pieces().count() as u32,
                    ..shape
                })
            }
            (&Self::Nearby { radius, corners }, SpaceKind::NEARBY) => {
                cut_into_cells(shape, radius, corners, types.space.dimensions as usize)
            }
            _ => Err("the actors are in another kind of space".into()),
        };
        shape.map_err(Error::Invalid)
    }
}

/// Chooses cells that are at least as wide as the radius, and not many more than there are slots.
fn cut_into_cells(
    shape: RoundShape,
    radius: f32,
    [least, greatest]: [[f32; 3]; 2],
    dimensions: usize,
) -> Result<RoundShape, String> {
    if !(radius > 0.0 && (radius * radius).is_normal()) {
        return Err(format!("the radius must be from about 1e-18 to 1e18, not {radius}"));
    }
    let extents: [f64; 3] = std::array::from_fn(|axis| f64::from(greatest[axis] - least[axis]));
    if !extents.iter().all(|extent| (0.0..=f32::MAX.into()).contains(extent)) {
        return Err("the space's corners must be finite, and the least must come first".into());
    } else if extents[dimensions..].iter().any(|&extent| extent != 0.0) {
        return Err("the space has other dimensions than its actors".into());
    }
    let longest = extents.into_iter().fold(0.0, f64::max);
    let mut width = f64::from(radius).max(longest / MAX_SIDE);
    let sides = |width: f64| extents.map(|extent| (extent / width).ceil().max(1.0));
    while sides(width).iter().product::<f64>() > f64::from(shape.slots.max(64)) {
        width *= 1.25;
    }
    // The rounding of a position's cell grows with the number of cells. With this margin, it cannot put two
    // neighbours more than one cell apart.
    width *= 1.0 + (longest / width + 4.0) * 4.0 * f64::from(f32::EPSILON);
    let sides = sides(width).map(|side| side as u32);
    Ok(RoundShape { sides, origin: least, scale: width.recip() as f32, radius, ..shape })
}
