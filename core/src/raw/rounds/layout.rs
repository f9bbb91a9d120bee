//! The arrays of a kernel that moves in rounds, and their sizes.
//!
//! Such a kernel has one worker. After its shard comes a [`RoundHeader`], whose [`RoundMap`] says where each
//! [`Part`] lies. When the kernel grows, the parts whose size changes move to a new region.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

pub use super::cells::Buckets;
use super::{Cells, RoundHeader};
use crate::raw::{LINE, Layout};
use crate::{Data, data};

/// How many actors a *block* has. Its totals combine in a fixed order, 32 wide, so that float sums repeat.
pub const BLOCK: u32 = 1024;

#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
pub struct SpaceKind(pub u32);

impl SpaceKind {
    pub const NONE: Self = Self(0);
    pub const GRID: Self = Self(1);
    pub const GRAPH: Self = Self(2);
    pub const NEARBY: Self = Self(3);
}

/// What a plan needs to know of an actor type's space.
#[derive(Clone, Copy, Debug)]
pub struct SpaceTypes {
    pub kind: SpaceKind,
    pub edge: &'static Layout,
    pub gathered: &'static Layout,
    /// For a `Nearby` space: its dimensions, and the size of a `Sighting`.
    pub dimensions: u32,
    pub sighting: usize,
}

impl SpaceTypes {
    pub const fn of(kind: SpaceKind) -> Self {
        Self { kind, edge: <()>::LAYOUT, gathered: <()>::LAYOUT, dimensions: 0, sighting: 0 }
    }
}

/// What a plan needs to know of an actor type that moves in rounds.
#[derive(Clone, Copy, Debug)]
pub struct RoundTypes {
    pub space: SpaceTypes,
    pub state: &'static Layout,
    pub view: &'static Layout,
    pub push: &'static Layout,
    /// How many words hold what was pushed to one actor.
    pub push_words: usize,
    pub total: &'static Layout,
    pub settings: &'static Layout,
    pub letters: Option<LetterTypes>,
    pub births: u32,
    pub has_contests: bool,
    /// Writes the bytes of the total's identity.
    pub identity: fn(&mut [u8]),
    /// One layout that covers all these types, by which the build compares the host's with the device's.
    pub(crate) layout: &'static Layout,
}

/// What a plan needs to know of an actor type's letters.
#[derive(Clone, Copy, Debug)]
pub struct LetterTypes {
    pub value: &'static Layout,
    /// The size of an [`Envelope`] with its value, and the value's offset.
    pub size: usize,
    pub offset: usize,
    /// The most that one call sends.
    pub most: u32,
}

/// The seed and the dimensions of one kernel that moves in rounds.
#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq, FromBytes, IntoBytes, Immutable)]
pub struct RoundShape {
    pub seed: u64,
    /// How many ticks a round covers.
    pub lookahead: u64,
    pub slots: u32,
    /// How many lanes an executor has.
    pub lanes: u32,
    /// Into how many shares a stage's tasks are cut, so that each helper keeps to the same actors.
    pub shares: u32,
    /// How many rows the ring of pushes has: one for this phase, and one for each delay.
    pub rows: u32,
    /// How many letters there is room for.
    pub letters: u32,
    /// How many things beside the actors can be claimed.
    pub resources: u32,
    /// For a graph: how many vertices can have edges, how many edges there are, and how many [`Piece`]s.
    pub vertices: u32,
    pub edges: u32,
    pub pieces: u32,
    /// A grid's width and height.
    pub sides: [u32; 2],
    pub cells: Cells,
    pub buckets: Buckets,
    pub reserved: u32,
}

impl RoundShape {
    pub const MAX_SLOTS: u32 = (1 << 30) - BLOCK;
    pub const MAX_LETTERS: u32 = 1 << 31;
    pub const MAX_DELAY: u32 = 1 << 16;
    pub const MAX_SHARES: u32 = 64;

    #[inline(always)]
    pub fn blocks(&self) -> u32 {
        self.slots.div_ceil(BLOCK)
    }

    /// How many blocks the buckets take. They include one extra bucket, whose start is the count of all sightings.
    #[inline(always)]
    pub fn bucket_blocks(&self) -> u32 {
        self.buckets.count / BLOCK + 1
    }

    /// The same kernel with room for at least this many slots and letters.
    pub fn grown(mut self, [slots, letters]: [u32; 2]) -> Self {
        (self.slots, self.letters) = (self.slots.max(slots), self.letters.max(letters));
        if self.buckets.count != 0 {
            self.buckets = Buckets::new(&self.cells, self.slots);
        }
        self
    }
}

macro_rules! parts {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// An array in the memory of rounds. Some have several rows of one length.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Part { $($(#[$doc])* $name,)* }

        impl Part {
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

parts! {
    /// The actors' states, and below their generations. Both lie in the worker's shard, until the kernel grows.
    States,
    Generations,
    Settings,
    /// The last round's total, this round's so far, this phase's, and then one for each block.
    Totals,
    /// What each actor has added to the total, and a bit for each one that has. Only the stage `Fold` needs them.
    Added,
    HasAdded,
    /// Two rows, which swap their roles after each phase.
    Views,
    /// A bit for each slot.
    Alive,
    Awake,
    /// The actors that have just stopped running, and so show an old view in the other row.
    Stale,
    /// A bit for each actor that was woken. It has a row for each row of `Pushes`, and one more for the next round's
    /// first phase.
    Woken,
    /// For each row of `Woken`, whether each block has an actor to run then. Only threads use this part and the next.
    IsDue,
    HasStale,
    /// For each span, whether one of its actors has handled a message since the last round.
    IsTouched,
    /// A ring with a row for each coming phase. A row has the encoded value of what was pushed to each actor for that
    /// phase.
    Pushes,
    /// For each row of the ring, whether a delayed push waits in it.
    IsPending,
    /// For each actor, how many children it has had in this phase, and below, room for their states.
    Litters,
    Newborn,
    /// For each word of actors, how many children the earlier words of its block have. Below, the same for the earlier
    /// blocks.
    BornInBlock,
    BornBefore,
    /// A bit for each free actor or empty slot. The next two count those bits: in the earlier words of a block, and in
    /// the earlier blocks.
    Marked,
    MarkedInBlock,
    MarkedBefore,
    /// The best claim to each resource, and then to each actor.
    Claims,
    /// For each actor, the position in `Claims` that it has claimed, and below, the index of the actor that has won it.
    /// Both are stored plus 1, so 0 stands for none.
    Wanted,
    Claimants,
    /// The pool of letters. The next two have the numbers of its spare ones, and the `Posted` ones.
    Letters,
    Spare,
    Posted,
    /// Each actor's [`Letterbox`].
    Letterboxes,
    /// The time of the first letter of each actor, and of each 32 actors. Its bits are flipped, so 0 stands for none.
    Earliest,
    EarliestInWord,
    /// Where each vertex's edges begin, and their targets and values.
    Offsets,
    Targets,
    Edges,
    /// The [`Piece`]s, with what each has gathered and whether it is to scatter.
    Pieces,
    Gathered,
    Scatters,
    /// How many actors each bucket has. The next two say where a bucket's actors begin within its block, and how many the
    /// earlier blocks have.
    Counts,
    Starts,
    SightedBefore,
    /// Each actor's position, and its rank in its bucket.
    Positions,
    /// A `Sighting` of each living actor, grouped by bucket. The next part has the same, sorted by index within each
    /// bucket.
    Unsorted,
    Sightings,
}

/// The size of a part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub rows: u32,
    pub length: u32,
    pub element: usize,
}

impl Extent {
    pub fn row_size(self) -> usize {
        self.length as usize * self.element
    }

    pub fn size(self) -> Option<usize> {
        (self.length as usize).checked_mul(self.element)?.checked_mul(self.rows as usize)
    }
}

impl Part {
    const COUNT: usize = Self::ALL.len();

    /// Whether its elements are `u32`s.
    #[inline(always)]
    pub(crate) const fn has_numbers(self) -> bool {
        use Part::*;
        matches!(self, Generations | HasAdded | Alive | Awake | Stale | Woken | IsDue | HasStale)
            || matches!(self, IsTouched | IsPending | Litters | BornInBlock | BornBefore | Marked)
            || matches!(self, MarkedInBlock | MarkedBefore | Wanted | Claimants | Spare | Offsets)
            || matches!(self, Targets | Scatters | Counts | Starts | SightedBefore)
    }

    /// `None` if it has too many elements.
    pub fn extent(self, types: &RoundTypes, shape: &RoundShape) -> Option<Extent> {
        use Part::*;
        let (space, slots, blocks) = (types.space, shape.slots, shape.blocks());
        let (words, is_nearby) = (blocks * (BLOCK / 32), space.kind == SpaceKind::NEARBY);
        let (has_births, has_letters) = (types.births != 0, types.letters.is_some());
        let folds = types.total.size != 0 && (shape.lanes > 1 || has_letters);
        let marks = has_births || types.has_contests;
        let (is_needed, length, element) = match self {
            States => (true, slots, types.state.size),
            Generations => (true, slots, 4),
            Settings => (true, 1, types.settings.size),
            Totals => (true, 3 + blocks, types.total.size),
            Added => (folds, slots, types.total.size),
            HasAdded => (folds, words, 4),
            Views => (true, blocks * BLOCK, types.view.size),
            Alive | Awake | Stale | Woken | IsTouched => (true, words, 4),
            IsDue | HasStale => (true, blocks, 4),
            Pushes => (types.push_words != 0, slots, 8 * types.push_words),
            IsPending => (true, shape.rows, 4),
            Litters => (has_births, slots, 4),
            Newborn => (has_births, slots.checked_mul(types.births)?, types.state.size),
            BornInBlock => (has_births, words, 4),
            BornBefore => (has_births, blocks, 4),
            Marked | MarkedInBlock => (marks, words, 4),
            MarkedBefore => (marks, blocks, 4),
            Claims => (types.has_contests, shape.resources.checked_add(slots)?, 8),
            Wanted | Claimants => (types.has_contests, slots, 4),
            Letters => (has_letters, shape.letters + 1, types.letters.map_or(0, |it| it.size)),
            Spare => (has_letters, shape.letters, 4),
            Posted => (has_letters, shape.letters, size_of::<self::Posted>()),
            Letterboxes => (has_letters, slots, size_of::<Letterbox>()),
            Earliest => (has_letters, blocks * BLOCK, 8),
            EarliestInWord => (has_letters, words, 8),
            Offsets => (true, shape.vertices + 1, 4),
            Targets => (true, shape.edges, 4),
            Edges => (true, shape.edges, space.edge.size),
            Pieces => (true, shape.pieces, size_of::<Piece>()),
            Gathered => (true, shape.pieces, space.gathered.size),
            Scatters => (true, shape.pieces, 4),
            Counts | Starts => (is_nearby, shape.bucket_blocks() * BLOCK, 4),
            SightedBefore => (is_nearby, shape.bucket_blocks(), 4),
            Positions => (is_nearby, slots, 4 * (space.dimensions as usize + 1)),
            Unsorted | Sightings => (is_nearby, slots, space.sighting),
        };
        let rows = match self {
            // A `Nearby` space makes its views anew in each phase.
            Views if !is_nearby => 2,
            Pushes => shape.rows,
            Woken | IsDue => shape.rows + 1,
            _ => 1,
        };
        // Even an array that is not needed has one element, so that any index can be clamped to its last element.
        Some(Extent { rows, length: if is_needed { length.max(1) } else { 1 }, element })
    }
}

/// Where a kernel's parts are, counted from its header, and the last index in a row of each.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct RoundMap {
    pub shape: RoundShape,
    offsets: [u64; Part::COUNT],
    lasts: [u32; Part::COUNT.next_multiple_of(2)],
}

impl RoundMap {
    /// Lays out the header and all parts but the shard's two, and returns their size too. `None` if that overflows.
    pub fn new(types: &RoundTypes, shape: RoundShape) -> Option<(Self, usize)> {
        let (mut map, mut size) = (Self { shape, ..Self::new_zeroed() }, size_of::<RoundHeader>());
        for &part in Part::ALL {
            let (start, extent) =
                (size.checked_next_multiple_of(LINE)?, part.extent(types, &shape)?);
            map.place(part, start as u64, extent);
            if !matches!(part, Part::States | Part::Generations) {
                size = start.checked_add(extent.size()?)?;
            }
        }
        Some((map, size))
    }

    /// Says where a part lies. The offset wraps, so it can lead to any region.
    pub fn place(&mut self, part: Part, offset: u64, extent: Extent) {
        if let Some(place) = self.offsets.iter_mut().zip(&mut self.lasts).nth(part as usize) {
            (*place.0, *place.1) = (offset, extent.length - 1);
        }
    }

    /// Which of this map's words are offsets.
    pub const OFFSETS: core::ops::Range<usize> = {
        let first = core::mem::offset_of!(Self, offsets) / 8;
        first..first + Part::COUNT
    };

    #[inline(always)]
    pub fn offset(&self, part: Part) -> u64 {
        self.offsets.get(part as usize).copied().unwrap_or(0)
    }

    #[inline(always)]
    pub(crate) fn last(&self, part: Part) -> u32 {
        self.lasts.get(part as usize).copied().unwrap_or(0)
    }
}

/// What is in front of a letter's value. Letters are numbered from 1, so that 0 stands for none.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct Envelope {
    pub time: u64,
    /// A number that rises with each letter of one sender, and so keeps that sender's order.
    pub sequence: u64,
    pub sender: u32,
    pub receiver: u32,
    /// Its links in a pairing heap: its first child, and its next sibling.
    pub child: u32,
    pub next: u32,
}

/// A letter on its way to another actor's box, or back among the spare ones.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct Posted {
    pub time: u64,
    /// `u32::MAX` for a spare one.
    pub receiver: u32,
    pub letter: u32,
}

#[data]
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
pub struct Letterbox {
    /// How often this slot's handlers have been called.
    pub calls: u64,
    /// The first of a list of heaps, which have the actor's letters.
    pub first: u32,
    pub reserved: u32,
}

/// Some edges of a vertex that has many. The pieces are in the order of their vertices.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct Piece {
    pub vertex: u32,
    /// The piece's first edge. A piece has `Piece::SIZE` edges, or fewer if it is its vertex's last.
    pub first: u32,
}

impl Piece {
    /// A vertex with more edges than this is cut into pieces.
    pub const HEAVY: u32 = 256;
    pub const SIZE: u32 = 1024;
}
