//! Actors in rows and columns.

use super::sealed::IsSpace;
use super::stages::grid::{self, GridPlace};
use super::stages::{Helper, Scene, Tally};
use super::{Round, Rounds, Space};
use crate::raw::rounds::{SpaceKind, SpaceTypes};

/// The space of actors that lie row by row in a rectangle, whose edges wrap round.
///
/// A handler finds its neighbours with [`Round::around`] and [`Round::at`].
#[derive(Clone, Copy, Debug)]
pub enum Grid {}

impl<A: Rounds<Space = Self>> IsSpace<A> for Grid {}

impl<A: Rounds<Space = Self>> Space<A> for Grid {
    const TYPES: SpaceTypes = SpaceTypes::of(SpaceKind::GRID);
    type Place<'a> = GridPlace<'a, A::View>;

    #[inline(always)]
    unsafe fn place<'a>(scene: &Scene<'a, A, impl Helper>, index: u32, _: &A) -> Self::Place<'a> {
        // SAFETY: the index is that of an actor.
        unsafe { grid::place(scene, index) }
    }

    #[inline(always)]
    fn run(scene: &Scene<'_, A, impl Helper>, span: u32, tally: &mut Tally) {
        grid::run(scene, span, tally);
    }
}

impl<A: Rounds<Space = Grid>> Round<'_, A> {
    /// This actor's column and row, counted from 0.
    #[inline(always)]
    pub fn coordinates(&self) -> [u32; 2] {
        self.place.coordinates
    }

    /// The views of the eight actors around this one, row by row. So those beside it are at 1, 3, 4 and 6.
    #[inline(always)]
    pub fn around(&self) -> [A::View; 8] {
        self.place.around()
    }

    /// The indices of those eight.
    #[inline(always)]
    pub fn indices_around(&self) -> [u32; 8] {
        self.place.steps().map(|step| self.index.wrapping_add(step as u32))
    }

    /// The index of the actor that is this many columns and rows further on.
    #[inline(always)]
    pub fn index_at(&self, columns: i32, rows: i32) -> u32 {
        let ([column, row], [width, height]) = (self.place.coordinates, self.place.sides);
        // A side is at least 1 and below 2^30.
        let wrap = |own: u32, step: i32, side: u32| {
            let moved = own + step.checked_rem_euclid(side as i32).unwrap_or(0) as u32;
            if moved < side { moved } else { moved - side }
        };
        wrap(row, rows, height) * width + wrap(column, columns, width)
    }

    /// The view of the actor that is this many columns and rows further on.
    #[inline(always)]
    pub fn at(&self, columns: i32, rows: i32) -> A::View {
        self.view(self.index_at(columns, rows))
    }
}
