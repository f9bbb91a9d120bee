//! The `Run` stage on a grid.

use super::blocks::Block;
use super::{GridPlace, Helper, Scene, Tally};
use crate::raw::BLOCK;
use crate::rounds::{Combine, Grid, Rounds};

#[inline(always)]
pub(crate) fn run_on_grid<A: Rounds<Space = Grid>>(
    scene: &Scene<'_, A, impl Helper>,
    number: u32,
    tally: &mut Tally,
) {
    let Some(mut block) = Block::open(scene, number) else {
        return;
    };
    let ([width, height, _], views) = (scene.memory.shape().sides, scene.world.views);
    let (width, sides) = (width.max(1), [width, height]);
    let locate = |index: u32| [(index % width) as usize, (index / width) as usize];
    // SAFETY: a grid has a slot for each of its places, and each caller passes the index of a slot.
    let place = |index: u32| unsafe { GridPlace::new::<false>(views, sides, locate(index)) };
    let Some(first) = block.is_dense() else {
        return block.run_due(
            tally,
            #[inline(always)]
            |actor, pushed, tally| {
                let place = place(actor.0);
                scene.call(actor, place, pushed, tally)
            },
        );
    };
    // The first and the last column wrap round, so each runs alone. The rest of a row runs as one loop.
    let (mut index, nothing) = (first, A::Push::IDENTITY);
    while index < first + BLOCK {
        let [column, row] = locate(index);
        let inner = (width - 1 - column as u32).min(first + BLOCK - index);
        if column == 0 || inner == 0 {
            block.run_all(
                (index, 1),
                #[inline(always)]
                |actor, _| scene.call(actor, place(index), nothing, tally),
            );
            index += 1;
        } else {
            block.run_all(
                (index, inner),
                #[inline(always)]
                |actor, at| {
                    // SAFETY: a grid has a view for each place, and these `inner` columns lie
                    // between the first and the last.
                    let place = unsafe { GridPlace::new::<true>(views, sides, [column + at, row]) };
                    scene.call(actor, place, nothing, tally)
                },
            );
            index += inner;
        }
    }
    block.close_dense(tally);
}
