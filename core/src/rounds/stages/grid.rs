//! The places of a grid, and its loops over a dense span.

use core::marker::PhantomData;

use super::scene::{Helper, Scene};
use super::span::run_with;
use super::tally::Tally;
use crate::rounds::{Grid, Rounds};

/// The views around one place of a grid.
#[derive(Debug)]
pub struct GridPlace<'a, V> {
    pub coordinates: [u32; 2],
    pub sides: [u32; 2],
    own: *const V,
    /// The offsets, in views, from this place to its neighbours: left, right, above and below.
    steps: [isize; 4],
    views: PhantomData<&'a [V]>,
}

impl<'a, V: Copy> GridPlace<'a, V> {
    /// `IS_INNER` lets the compiler see that the neighbours in a row lie side by side.
    ///
    /// # Safety
    ///
    /// There is a view for each place, and the index and the coordinates are those of one. With `IS_INNER`, the column
    /// is neither the first nor the last.
    #[inline(always)]
    unsafe fn new<const IS_INNER: bool>(
        views: &'a [V],
        sides: [u32; 2],
        index: usize,
        [column, row]: [u32; 2],
    ) -> Self {
        let ([width, height], all) = (sides, views.len() as isize);
        let across = width as isize;
        let steps = [
            if IS_INNER || column != 0 { -1 } else { across - 1 },
            if IS_INNER || column != width - 1 { 1 } else { 1 - across },
            if row != 0 { -across } else { all - across },
            if row != height - 1 { across } else { across - all },
        ];
        // SAFETY: `views` has an element for each place.
        let own = unsafe { views.as_ptr().add(index) };
        Self { coordinates: [column, row], sides, own, steps, views: PhantomData }
    }

    /// The offsets of the eight neighbours, row by row.
    #[inline(always)]
    pub(crate) fn steps(&self) -> [isize; 8] {
        let [left, right, up, down] = self.steps;
        [up + left, up, up + right, left, right, down + left, down, down + right]
    }

    #[inline(always)]
    pub(crate) fn around(&self) -> [V; 8] {
        let [left, right, up, down] = self.steps;
        // SAFETY: a step along each axis leads to another place of the grid.
        let at = |across: isize, along: isize| unsafe { *self.own.offset(along).offset(across) };
        [
            at(left, up),
            at(0, up),
            at(right, up),
            at(left, 0),
            at(right, 0),
            at(left, down),
            at(0, down),
            at(right, down),
        ]
    }
}

/// # Safety
///
/// The index is that of a slot.
#[inline(always)]
pub(crate) unsafe fn place<'a, A: Rounds<Space = Grid>>(
    scene: &Scene<'a, A, impl Helper>,
    index: u32,
) -> GridPlace<'a, A::View> {
    let sides @ [width, _] = scene.sides;
    let row = index / width.max(1);
    // SAFETY: a grid has a slot for each of its places.
    unsafe {
        GridPlace::new::<false>(
            scene.world.views,
            sides,
            index as usize,
            [index - row * width, row],
        )
    }
}

#[inline(always)]
pub(crate) fn run<A: Rounds<Space = Grid>>(
    scene: &Scene<'_, A, impl Helper>,
    span: u32,
    tally: &mut Tally,
) {
    run_with(
        scene,
        span,
        tally,
        #[inline(always)]
        |dense| {
            let (scene, core::ops::Range { start: mut index, end }) =
                (dense.scene, dense.indices.clone());
            let (sides @ [width, _], views) = (scene.sides, scene.world.views);
            // The first and the last column wrap round, so each runs alone. The rest of a row runs as one loop.
            while index < end {
                let [column, row] = [index % width.max(1), index / width.max(1)];
                let inner = if column == 0 { 0 } else { (width - 1 - column).min(end - index) };
                if inner == 0 {
                    // SAFETY: the index is that of a slot.
                    dense.run(
                        (index, 1),
                        #[inline(always)]
                        |_, _| unsafe { place(scene, index) },
                    );
                } else {
                    dense.run(
                        (index, inner),
                        // SAFETY: a grid has a view for each place, and these columns lie between the first and the last.
                        #[inline(always)]
                        |at, _| unsafe {
                            GridPlace::new::<true>(
                                views,
                                sides,
                                index as usize + at,
                                [column + at as u32, row],
                            )
                        },
                    );
                }
                index += inner.max(1);
            }
        },
    );
}
