//! Finds the actors within the radius of one, in the sorted sightings of a `Nearby` space.
//!
//! Most candidates are too far away. So a search with no branch on that first notes a batch of neighbours, and then the
//! handler goes through those. A thread then mispredicts few branches, and the lanes of a warp stay together in both loops.

use core::mem::MaybeUninit;

use crate::raw::arch;
use crate::raw::rounds::{Array, BLOCK, Part, RoundMemory, each_axis, on_axis};
use crate::rounds::Neighbour;

/// How many neighbours one call of `Search::fill` collects at most.
const BATCH: usize = 64;

/// What the neighbours of an actor in a `Nearby` space can see of it: its position, index and view.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Sighting<V, const D: usize> {
    pub(super) position: [f32; D],
    pub(super) index: u32,
    pub(super) view: V,
    /// Aligns the record to 8 bytes, so that a GPU loads it in fewer instructions.
    pub(super) alignment: [u64; 0],
}

impl<V: Copy, const D: usize> Sighting<V, D> {
    /// Lets a GPU load 16 bytes at a time, if the size allows that.
    ///
    /// # Safety
    ///
    /// It is an element of one of the kernel's parts.
    #[inline(always)]
    unsafe fn load(&self) -> Self {
        let is_aligned = core::ptr::from_ref(self).addr() & 15 == 0;
        // SAFETY: a part begins at a cache line.
        unsafe {
            core::hint::assert_unchecked(is_aligned || !size_of::<Self>().is_multiple_of(16))
        };
        *self
    }
}

/// The bucket of a wrapped position.
#[inline(always)]
pub(super) fn bucket_of<const D: usize>(memory: RoundMemory<'_>, position: [f32; D]) -> u32 {
    memory.shape().buckets.of(memory.shape().cells.locate(position))
}

/// The position of a bucket's first sighting in the sorted array. For the bucket after the last, that is the number of
/// sightings.
#[inline(always)]
pub(super) fn start_of(memory: RoundMemory<'_>, bucket: u32) -> u32 {
    memory.numbers(Part::SightedBefore).get(bucket / BLOCK)
        + memory.numbers(Part::Starts).get(bucket)
}

/// One actor's position in a `Nearby` space, with the memory in which its neighbours are looked up.
#[derive(Debug)]
pub struct NearbyPlace<'a, V, const D: usize> {
    /// The memory of a kernel whose sightings have the types `V` and `D`. The current stage does not write those.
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
        let (place, image) = (Self { ..*self }, self.position);
        let cell = self.memory.shape().cells.locate(image);
        let search = Search { place, own, cell, step: 0, candidates: [0; 2], image };
        // These do not start as zeros, since the compiler would then clear `found` along with them, on a GPU byte by
        // byte.
        Neighbours { search, next: 1, count: 1, found: MaybeUninit::uninit() }
    }

    #[inline(always)]
    fn sightings(&self) -> Array<'a, Sighting<V, D>> {
        // SAFETY: the kernel's sightings have these types.
        unsafe { self.memory.array(Part::Sightings) }
    }
}

#[repr(C)]
pub(crate) struct Neighbours<'a, V, const D: usize> {
    search: Search<'a, V, D>,
    /// The latest search has put `count` sightings' numbers into `found`, and the iterator has returned the first `next`
    /// of them.
    next: u32,
    count: u32,
    found: MaybeUninit<[u32; BATCH]>,
}

/// How far the search through the cells around an actor has come.
struct Search<'a, V, const D: usize> {
    place: NearbyPlace<'a, V, D>,
    own: u32,
    cell: [u32; 3],
    /// Which of the cells around the actor is to be searched next. It has two bits for each axis, which count from 0 to
    /// 2.
    step: u32,
    /// The range of the sightings that are yet to be looked at in the current cells.
    candidates: [u32; 2],
    /// The actor's position, moved by the box's size if the current cells lie across an edge that wraps round.
    image: [f32; D],
}

/// The offset from `image` to `position`, and the square of its length.
#[inline(always)]
fn measure<const D: usize>(position: [f32; D], image: [f32; D]) -> ([f32; D], f32) {
    let offset = each_axis(|axis| on_axis(position, axis) - on_axis(image, axis));
    let square = |axis| on_axis(offset, axis) * on_axis(offset, axis);
    let in_plane = square(0) + square(1);
    (offset, if D == 3 { in_plane + square(2) } else { in_plane })
}

/// One of the three cells around an actor along an axis.
#[derive(Clone, Copy)]
struct Beside {
    cell: u32,
    /// What to subtract from the actor's position if this cell lies across an edge that wraps round, and else 0.
    shift: f32,
    exists: bool,
}

impl Beside {
    /// The cell that is `offset - 1` from `own`. The period is 0 unless the box wraps round.
    #[inline(always)]
    fn new(own: u32, offset: u32, side: u32, period: f32) -> Self {
        match (own + offset).wrapping_sub(1) {
            cell if cell < side => Self { cell, shift: 0.0, exists: true },
            _ if offset == 0 => Self { cell: side - 1, shift: -period, exists: period != 0.0 },
            _ => Self { cell: 0, shift: period, exists: period != 0.0 },
        }
    }
}

impl<V: Copy, const D: usize> Search<'_, V, D> {
    /// Notes the next neighbours, and returns how many. That is 0 only after the last.
    #[inline(always)]
    fn fill(&mut self, found: &mut MaybeUninit<[u32; BATCH]>) -> u32 {
        let (radius, mut count) = (self.place.memory.shape().cells.radius, 0);
        loop {
            let [start, end] = self.candidates;
            let stop = end.min(start + (BATCH as u32 - count));
            // SAFETY: nobody writes the sightings meanwhile.
            let candidates = unsafe { self.place.sightings().slice(start..stop) };
            let (own, image, mut at) = (self.own, self.image, start);
            for other in candidates {
                arch::no_unrolling();
                // SAFETY: there are no more candidates than places after `count`, and they are in a part.
                let other = unsafe {
                    found.as_mut_ptr().cast::<u32>().add(count as usize).write(at);
                    other.load()
                };
                let is_near = measure(other.position, image).1 <= radius * radius;
                (count, at) = (count + u32::from(is_near & (other.index != own)), at + 1);
            }
            self.candidates = [stop, end];
            // Stop once `found` is mostly full, since the loop above would then take only a few candidates at a time.
            if count > BATCH as u32 * 3 / 4 || stop == end && self.next_cells().is_none() {
                return count;
            }
        }
    }

    /// Goes on to the next cells of a row whose buckets follow each other. That is mostly the whole row, also at the
    /// box's edge, so the lanes of a warp stay in the same row. `None` after the last.
    #[inline(always)]
    fn next_cells(&mut self) -> Option<()> {
        let (step, memory) = (self.step, self.place.memory.afresh());
        if step >> (2 * D - 2) == 3 {
            return None;
        }
        let (shape, [x, y, z]) = (memory.shape(), self.cell);
        let ([width, height, depth], periods) = (shape.cells.sides(), shape.cells.period);
        // The offsets along the row, without those beyond a box that does not wrap round.
        let is_bounded = periods[0] == 0.0;
        let first = (step & 3).max(u32::from(is_bounded && x == 0));
        let end = 3 - u32::from(is_bounded && x + 1 == width);
        let column = Beside::new(x, first, width, periods[0]);
        let row = Beside::new(y, step >> 2 & 3, height, periods[1]);
        let layer = Beside::new(z, if D == 3 { step >> 4 } else { 1 }, depth, periods[2]);
        let bucket = shape.buckets.of([column.cell, row.cell, layer.cell]);
        let more = (end - 1 - first).min(width - 1 - column.cell).min(shape.buckets.mask - bucket);
        // `step` counts like a number with a digit for each axis. A digit that reaches 3 carries into the next, except
        // for the last digit.
        self.step =
            if first + more + 1 == end { (step | 3) + 1 } else { step & !3 | (first + more + 1) };
        if D == 3 && self.step >> 2 & 3 == 3 {
            self.step += 4;
        }
        let (position, shifts) = (self.place.position, [column.shift, row.shift, layer.shift]);
        self.image = each_axis(|axis| on_axis(position, axis) - on_axis(shifts, axis));
        self.candidates = match row.exists && layer.exists {
            true => [start_of(memory, bucket), start_of(memory, bucket + more + 1)],
            false => [0; 2],
        };
        Some(())
    }
}

impl<V: Copy, const D: usize> Iterator for Neighbours<'_, V, D> {
    type Item = Neighbour<V, D>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.next == self.count {
            // The search works on a local copy, which can stay in registers. `self` is on the stack, because of `found`.
            let mut search = Search { place: NearbyPlace { ..self.search.place }, ..self.search };
            (self.next, self.count) = (0, search.fill(&mut self.found));
            self.search = search;
            if self.count == 0 {
                return None;
            }
        }
        // SAFETY: the search has written the first `count` numbers.
        let at = unsafe { self.found.as_ptr().cast::<u32>().add(self.next as usize).read() };
        self.next += 1;
        let (place, own) = (&self.search.place, self.search.place.position);
        // SAFETY: the sightings are a part, which nobody writes meanwhile.
        let Sighting { position, index, view, .. } = unsafe { place.sightings().lend(at).load() };
        let periods = place.memory.shape().cells.period;
        // A period is over twice the radius, so a neighbour that seems over half of it away was found across the edge.
        let nearest = |axis| {
            let (own, period) = (on_axis(own, axis), on_axis(periods, axis));
            match 2.0 * (on_axis(position, axis) - own) {
                twice if twice > period => own + period,
                twice if twice < -period => own - period,
                _ => own,
            }
        };
        let image = if periods[0] == 0.0 { own } else { each_axis(nearest) };
        let (offset, distance_squared) = measure(position, image);
        Some(Neighbour { index, offset, distance_squared, view })
    }
}
