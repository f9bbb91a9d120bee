//! Actors that move about, and see those within a radius.

use super::sealed::IsSpace;
use super::stages::nearby;
use super::stages::neighbours::{NearbyPlace, Sighting};
use super::stages::{Helper, Items, Scene, Tally};
use super::{Round, Rounds, Space};
use crate::raw::rounds::{SpaceKind, SpaceTypes};

/// The space of actors that have a position in `D` dimensions, 2 or 3. They implement [`Located`].
///
/// A handler finds its neighbours with [`Round::nearby`].
#[derive(Clone, Copy, Debug)]
pub enum Nearby<const D: usize> {}

/// Where an actor of a [`Nearby`] space is.
pub trait Located<const D: usize>: Rounds<Space = Nearby<D>> {
    /// The position of this state. Others see it as it was when the phase began.
    fn position(&self) -> [f32; D];
}

/// An actor that is within the radius of another.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Neighbour<V, const D: usize> {
    /// Its index, to push to.
    pub index: u32,
    /// Its position less the other's. In a space that wraps round, that is the shorter way.
    pub offset: [f32; D],
    /// The square of that offset's length.
    pub distance_squared: f32,
    /// What it shows.
    pub view: V,
}

impl<A: Located<D>, const D: usize> IsSpace<A> for Nearby<D> {}

impl<A: Located<D>, const D: usize> Space<A> for Nearby<D> {
    const TYPES: SpaceTypes = {
        assert!(D == 2 || D == 3, "a `Nearby` space has 2 or 3 dimensions");
        SpaceTypes {
            dimensions: D as u32,
            sighting: size_of::<Sighting<A::View, D>>(),
            ..SpaceTypes::of(SpaceKind::NEARBY)
        }
    };
    type Place<'a> = NearbyPlace<'a, A::View, D>;

    #[inline(always)]
    unsafe fn place<'a>(scene: &Scene<'a, A, impl Helper>, index: u32, _: &A) -> Self::Place<'a> {
        nearby::place(scene, index)
    }

    #[inline(always)]
    fn run(scene: &Scene<'_, A, impl Helper>, span: u32, tally: &mut Tally) {
        nearby::run(scene, span, tally);
    }

    #[inline(always)]
    fn work(items: Items<'_, A, impl Helper>, tally: &mut Tally) {
        nearby::work(items, tally);
    }
}

impl<'a, A: Located<D>, const D: usize> Round<'a, A>
where
    A: Rounds<Space = Nearby<D>>,
{
    /// The other actors that were at most the kernel's radius away when this phase began, asleep or not.
    ///
    /// They come by their [cells](super::Cells): from the one before this actor's own to the one after it along each
    /// axis, with the first axis changing fastest. Those of one cell come in the order of their indices.
    #[inline(always)]
    pub fn nearby(&self) -> impl Iterator<Item = Neighbour<A::View, D>> + use<'a, A, D> {
        self.place.neighbours(self.index)
    }
}
