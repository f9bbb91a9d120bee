//! Finds the actors within the radius of one, in the sorted sightings of a `Nearby` space.

use crate::raw::rounds::{BLOCK, Part, RoundMemory};
use crate::rounds::Neighbour;

/// An actor as its neighbours find it.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Sighting<V, const D: usize> {
    pub(super) position: [f32; D],
    pub(super) index: u32,
    pub(super) view: V,
    /// Lets a GPU load it in fewer instructions.
    pub(super) alignment: [u64; 0],
}

/// The bucket of a wrapped position.
#[inline(always)]
pub(super) fn bucket_of<const D: usize>(memory: RoundMemory<'_>, position: [f32; D]) -> u32 {
    memory.shape().buckets.of(memory.shape().cells.locate(position))
}

/// Where a bucket's sightings begin. The one after the last gives how many there are.
#[inline(always)]
pub(super) fn start_of(memory: RoundMemory<'_>, bucket: u32) -> u32 {
    memory.numbers(Part::SightedBefore).get(bucket / BLOCK)
        + memory.numbers(Part::Starts).get(bucket)
}

/// Where an actor is, among all others.
#[derive(Debug)]
pub struct NearbyPlace<'a, V, const D: usize> {
    /// That of a kernel whose sightings have these types, in a stage that does not write them.
    memory: RoundMemory<'a>,
    position: [f32; D],
    views: core::marker::PhantomData<&'a V>,
}

impl<'a, V: Copy, const D: usize> NearbyPlace<'a, V, D> {
    /// # Safety
    ///
    /// The kernel's sightings have these types, and nobody writes them while this is used.
    #[inline(always)]
    pub(super) unsafe fn new(memory: RoundMemory<'a>, position: [f32; D]) -> Self {
        Self { memory, position, views: core::marker::PhantomData }
    }

    #[inline(always)]
    pub(crate) fn neighbours(&self, own: u32) -> Neighbours<'a, V, D> {
        let (place, cells) = (Self { ..*self }, &self.memory.shape().cells);
        let (cell, reach, image) =
            (cells.locate(self.position), cells.radius * cells.radius, self.position);
        Neighbours { place, own, cell, reach, step: 0, image, candidates: [].iter() }
    }
}

pub(crate) struct Neighbours<'a, V, const D: usize> {
    place: NearbyPlace<'a, V, D>,
    own: u32,
    cell: [u32; 3],
    /// The square of the radius.
    reach: f32,
    /// The next of the cells around. It has two bits for each axis, which count from 0 to 2.
    step: u32,
    /// The rest of the current cells' sightings, and the actor's position as they see it across the box's edges.
    candidates: core::slice::Iter<'a, Sighting<V, D>>,
    image: [f32; D],
}

impl<V: Copy, const D: usize> Neighbours<'_, V, D> {
    /// Goes on to the next cell, or to a whole row of three if their buckets follow each other. `None` after the last.
    #[inline(always)]
    fn next_cells(&mut self) -> Option<()> {
        let (step, memory) = (self.step, self.place.memory.afresh());
        if step >> (2 * D - 2) == 3 {
            return None;
        }
        let (shape, mut cell, mut exists) = (memory.shape(), [0; 3], true);
        let (sides, is_row_start) = (shape.cells.sides(), step & 3 == 0);
        let axes = cell.iter_mut().zip(self.cell).zip(sides).zip(shape.cells.period);
        let images = self.image.iter_mut().zip(self.place.position);
        for (shift, ((((cell, own), side), period), (image, position))) in
            (0..).step_by(2).zip(axes.zip(images))
        {
            let offset = step >> shift & 3;
            (*cell, *image) = ((own + offset).wrapping_sub(1), position);
            if *cell >= side {
                exists &= period != 0.0;
                (*cell, *image) = if offset == 0 {
                    (side - 1, position + period)
                } else {
                    (0, position - period)
                };
            }
        }
        let bucket = shape.buckets.of(cell);
        let is_inner = self.cell[0] != 0 && self.cell[0] + 1 < sides[0];
        let count =
            if is_row_start && is_inner && bucket + 2 <= shape.buckets.mask { 3 } else { 1 };
        // A digit that has reached 3 carries over, but for the last.
        self.step += count;
        for shift in (0..D as u32 - 1).map(|axis| 2 * axis) {
            self.step += u32::from(self.step >> shift & 3 == 3) << shift;
        }
        let range =
            if exists { start_of(memory, bucket)..start_of(memory, bucket + count) } else { 0..0 };
        // SAFETY: the place's sightings have these types, and nobody writes them meanwhile.
        self.candidates = unsafe { memory.array(Part::Sightings).slice(range) }.iter();
        Some(())
    }
}

impl<V: Copy, const D: usize> Iterator for Neighbours<'_, V, D> {
    type Item = Neighbour<V, D>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            for other in self.candidates.by_ref() {
                let Sighting { position: mut offset, index, .. } = *other;
                offset.iter_mut().zip(self.image).for_each(|(other, own)| *other -= own);
                let squares = offset.into_iter().map(|along| along * along);
                let distance_squared = squares.reduce(|a, b| a + b).unwrap_or(0.0);
                if distance_squared <= self.reach && index != self.own {
                    return Some(Neighbour { index, offset, distance_squared, view: other.view });
                }
            }
            self.next_cells()?;
        }
    }
}
