//! What `actor!` records of a type that moves in rounds.

use core::marker::PhantomData;
use core::mem::offset_of;

use super::stages::Letter;
use super::{Combine, Push, Rounds, Space};
use crate::Data;
use crate::raw::rounds::{
    LetterTypes, RoundLaunch, RoundMap, RoundOrders, RoundRecord, RoundState, RoundTypes, Seat,
};
use crate::raw::{Field, LINE, Layout};

/// The value of an `A`'s letters.
pub(crate) type LetterOf<A> = <<A as Rounds>::Push as Push>::Letter;

/// The `RoundTypes` of `A`. Safe code cannot make one that has another type's.
#[derive(Debug)]
pub struct RoundsOf<A>(pub(crate) RoundTypes, PhantomData<fn(A)>);

#[allow(missing_docs)]
impl<A: Rounds> RoundsOf<A> {
    pub const TYPES: RoundTypes = Self::NEW.0;

    pub const NEW: Self = {
        assert!(A::PHASES != 0, "a round needs at least one phase");
        assert!(size_of::<A::Total>() <= RoundRecord::MAX_TOTAL, "a total has at most 128 bytes");
        assert!(A::Push::WORDS <= 64, "a push has at most 64 numbers");
        assert!(A::LETTERS <= super::letters::MAX_LETTERS, "`LETTERS` is at most 65,536");
        assert!(
            Self::LAYOUT.greatest_alignment() <= LINE,
            "data may be aligned to at most 128 bytes"
        );
        let letters = LetterTypes {
            value: LetterOf::<A>::LAYOUT,
            size: size_of::<Letter<LetterOf<A>>>(),
            offset: offset_of!(Letter<LetterOf<A>>, value),
            most: A::LETTERS,
        };
        let types = RoundTypes {
            space: <A::Space as Space<A>>::TYPES,
            state: A::LAYOUT,
            view: A::View::LAYOUT,
            push: A::Push::LAYOUT,
            push_words: A::Push::WORDS,
            total: A::Total::LAYOUT,
            settings: A::Settings::LAYOUT,
            letters: if A::Push::HAS_LETTERS { Some(letters) } else { None },
            births: A::BIRTHS,
            has_contests: A::CONTESTS,
            identity: |bytes| _ = crate::raw::to_bytes(&A::Total::IDENTITY, bytes),
            layout: Self::LAYOUT,
        };
        Self(types, PhantomData)
    };

    /// The constants go in place of offsets, so that the fingerprint covers them.
    const LAYOUT: &'static Layout = &Layout::of_struct::<()>(
        A::LAYOUT.name,
        <A::Space as Space<A>>::TYPES.kind.0,
        &[
            Field::new("view", A::PHASES as usize, A::View::LAYOUT),
            Field::new("push", A::BIRTHS as usize, A::Push::LAYOUT),
            Field::new("total", <A::Space as Space<A>>::TYPES.sighting, A::Total::LAYOUT),
            Field::new("settings", A::CONTESTS as usize, A::Settings::LAYOUT),
            Field::new("letter", A::LETTERS as usize, LetterOf::<A>::LAYOUT),
            Field::new("edge", A::Push::WORDS, <A::Space as Space<A>>::TYPES.edge),
            Field::new("gathered", 0, <A::Space as Space<A>>::TYPES.gathered),
            Field::new("launch", 0, RoundLaunch::LAYOUT),
            Field::new("seat", 0, Seat::LAYOUT),
            Field::new("map", 0, RoundMap::LAYOUT),
            Field::new("state", 0, RoundState::LAYOUT),
            Field::new("orders", 0, RoundOrders::LAYOUT),
            Field::new("record", 0, RoundRecord::LAYOUT),
        ],
    );
}

/// Lets `actor!` hand its type to code that needs it to move in rounds.
pub trait Visitor<A> {
    /// Runs that code.
    fn visit(self)
    where
        A: Rounds;
}

/// Code that can take any type that moves in rounds.
pub trait AnyVisitor {
    /// Runs it for `A`.
    fn visit<A: Rounds>(self);
}

/// Lets an actor type give a visitor itself, and no other type.
pub(crate) struct ForType<V>(pub V);

impl<A, V: AnyVisitor> Visitor<A> for ForType<V> {
    #[inline(always)]
    fn visit(self)
    where
        A: Rounds,
    {
        self.0.visit::<A>();
    }
}
