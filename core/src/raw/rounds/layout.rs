//! The memory of a kernel that moves in rounds, and the records in it.
//!
//! Such a kernel has one worker, whose states are one array. The rest of what rounds need follows its
//! shard: a [`RoundMap`], and the [`Part`]s that it lists.

use core::marker::PhantomData;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::raw::{Command, Field, LINE, Layout, Site, Stamp};
use crate::rounds::{Combine, Rounds, Space};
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
    pub total: &'static Layout,
    pub settings: &'static Layout,
    pub births: u32,
    /// Writes the bytes of the total's identity.
    pub identity: fn(&mut [u8]),
    /// One layout that covers all these types, by which the build compares the host's with the device's.
    pub(crate) layout: &'static Layout,
}

/// The [`RoundTypes`] of `A`. Safe code cannot make one that has another type's.
#[derive(Debug)]
pub struct RoundsOf<A>(pub(crate) RoundTypes, PhantomData<fn(A)>);

impl<A: Rounds> RoundsOf<A> {
    pub const TYPES: RoundTypes = Self::NEW.0;

    pub const NEW: Self = {
        let space = <A::Space as Space<A>>::TYPES;
        assert!(A::PHASES != 0, "a round needs at least one phase");
        assert!(size_of::<A::Total>() <= RoundRecord::MAX_TOTAL, "a total has at most 128 bytes");
        assert!(
            Self::LAYOUT.greatest_alignment() <= LINE,
            "data may be aligned to at most 128 bytes"
        );
        let types = RoundTypes {
            space,
            state: A::LAYOUT,
            view: A::View::LAYOUT,
            push: A::Push::LAYOUT,
            total: A::Total::LAYOUT,
            settings: A::Settings::LAYOUT,
            births: A::BIRTHS,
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
            Field::new("settings", 0, A::Settings::LAYOUT),
            Field::new("edge", 0, <A::Space as Space<A>>::TYPES.edge),
            Field::new("gathered", 0, <A::Space as Space<A>>::TYPES.gathered),
            Field::new("map", 0, RoundMap::LAYOUT),
            Field::new("state", 0, RoundState::LAYOUT),
            Field::new("orders", 0, RoundOrders::LAYOUT),
            Field::new("record", 0, RoundRecord::LAYOUT),
        ],
    );
}

/// The seed and the dimensions of one kernel that moves in rounds.
#[data]
#[derive(Clone, Copy, Debug, Default, PartialEq, FromBytes, IntoBytes, Immutable)]
pub struct RoundShape {
    pub seed: u64,
    pub slots: u32,
    /// Into how many shares a stage's tasks are cut, so that each helper keeps to the same actors.
    pub shares: u32,
    /// How many edges a graph has, and how many [`Piece`]s.
    pub edges: u32,
    pub pieces: u32,
    /// A grid's width and height, or the number of cells along each axis of a `Nearby` space.
    pub sides: [u32; 3],
    /// For a `Nearby` space: its lowest corner, the inverse of a cell's side, and the radius of a neighbourhood.
    pub origin: [f32; 3],
    pub scale: f32,
    pub radius: f32,
}

impl RoundShape {
    pub const MAX_SLOTS: u32 = (1 << 30) - BLOCK;
    pub const MAX_SHARES: u32 = 64;

    #[inline(always)]
    pub fn blocks(&self) -> u32 {
        self.slots.div_ceil(BLOCK)
    }

    /// How many blocks the cells take. They include one extra cell, whose start is the count of all sightings.
    #[inline(always)]
    pub fn cell_blocks(&self) -> u32 {
        self.sides[0].wrapping_mul(self.sides[1]).wrapping_mul(self.sides[2]) / BLOCK + 1
    }
}

/// An array in the memory of rounds. Those that come in twos swap their roles after each phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    State,
    Orders,
    /// Atomic words: the [`Signal`]s, and then a cursor for each share. Each has its own cache line.
    Signals,
    /// The latest [`RoundRecord`]s.
    History,
    Panics,
    Settings,
    /// The last round's total, this round's so far, and then one for each block.
    Totals,
    Views,
    OtherViews,
    /// A bit for each slot.
    Alive,
    Awake,
    Woken,
    OtherWoken,
    /// The actors that have just stopped running, and so show an old view in the other array.
    Stale,
    /// The [`BlockFlag`]s of each block.
    Flags,
    /// For each actor, what was pushed to it, combined and encoded in one word.
    Pushes,
    OtherPushes,
    /// A count for each block, which the end of the stage replaces by the sum of the earlier blocks' counts.
    Sums,
    BirthSums,
    /// For each actor, how many it has given birth to, and room for their states.
    Litters,
    Newborn,
    /// The lowest empty slots.
    Vacancies,
    /// Where each vertex's edges begin, and their targets and values.
    Offsets,
    Targets,
    Edges,
    /// The [`Piece`]s, with what each has gathered and whether it is to scatter.
    Pieces,
    Gathered,
    Scatters,
    /// How many actors each cell has, and where they begin in its block.
    Counts,
    Starts,
    /// Each actor's position, and its rank in its cell.
    Positions,
    /// A `Sighting` of each living actor, by cell, and then within each cell by index.
    Unsorted,
    Sightings,
}

impl Part {
    /// Whether its elements are `u32`s.
    #[inline(always)]
    pub(crate) const fn has_numbers(self) -> bool {
        use Part::*;
        matches!(
            self,
            Alive | Awake | Woken | OtherWoken | Stale | Flags | Sums | BirthSums | Litters
        ) || matches!(self, Vacancies | Offsets | Targets | Scatters | Counts | Starts)
    }
}

/// Where a kernel's parts are, counted from this map, and how many elements each has.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct RoundMap {
    pub shape: RoundShape,
    pub size: u64,
    pub(crate) offsets: [u64; RoundMap::PARTS],
    pub(crate) lengths: [u32; RoundMap::PARTS + 1],
}

impl RoundMap {
    const PARTS: usize = Part::Sightings as usize + 1;

    /// `None` if the sizes overflow.
    pub fn new(types: &RoundTypes, shape: RoundShape) -> Option<Self> {
        let (blocks, space) = (shape.blocks(), types.space);
        let only = |is_needed: bool, count: u32| if is_needed { count } else { 0 };
        let (slots, words) = (shape.slots, blocks * (BLOCK / 32));
        let (pushes, parents) = (only(types.push.size != 0, slots), only(types.births != 0, slots));
        let (cell_blocks, located) = match space.kind {
            SpaceKind::NEARBY => (shape.cell_blocks(), slots),
            _ => (0, 0),
        };
        let parts: [(Part, u32, usize); Self::PARTS] = [
            (Part::State, 1, size_of::<RoundState>()),
            (Part::Orders, 1, size_of::<RoundOrders>()),
            (Part::Signals, (Signal::COUNT + shape.shares) * Signal::STRIDE, 8),
            (Part::History, RoundRecord::COUNT, size_of::<RoundRecord>()),
            (Part::Panics, PanicRecord::COUNT, size_of::<PanicRecord>()),
            (Part::Settings, 1, types.settings.size),
            (Part::Totals, 2 + blocks, types.total.size),
            (Part::Views, slots, types.view.size),
            (Part::OtherViews, only(located == 0, slots), types.view.size),
            (Part::Alive, words, 4),
            (Part::Awake, words, 4),
            (Part::Woken, words, 4),
            (Part::OtherWoken, words, 4),
            (Part::Stale, words, 4),
            (Part::Flags, blocks * BlockFlag::COUNT, 4),
            (Part::Pushes, pushes, 8),
            (Part::OtherPushes, pushes, 8),
            (Part::Sums, blocks.max(cell_blocks), 4),
            (Part::BirthSums, blocks, 4),
            (Part::Litters, parents, 4),
            (Part::Newborn, slots.checked_mul(types.births)?, types.state.size),
            (Part::Vacancies, parents, 4),
            (Part::Offsets, only(space.kind == SpaceKind::GRAPH, slots + 1), 4),
            (Part::Targets, shape.edges, 4),
            (Part::Edges, shape.edges, space.edge.size),
            (Part::Pieces, shape.pieces, size_of::<Piece>()),
            (Part::Gathered, shape.pieces, space.gathered.size),
            (Part::Scatters, shape.pieces, 4),
            (Part::Counts, cell_blocks.checked_mul(BLOCK)?, 4),
            (Part::Starts, cell_blocks * BLOCK, 4),
            (Part::Positions, located, 4 * (space.dimensions as usize + 1)),
            (Part::Unsorted, located, space.sighting),
            (Part::Sightings, located, space.sighting),
        ];
        let mut map =
            Self { shape, size: size_of::<Self>() as u64, offsets: [0; _], lengths: [0; _] };
        for (part, count, size) in parts {
            // Even an array that is not needed has one element, so that any index can be cut to it.
            let (start, count) = (map.size.checked_next_multiple_of(LINE as u64)?, count.max(1));
            *map.offsets.get_mut(part as usize)? = start;
            *map.lengths.get_mut(part as usize)? = count;
            map.size = start.checked_add(u64::from(count).checked_mul(size as u64)?)?;
        }
        Some(map)
    }

    #[inline(always)]
    pub fn offset(&self, part: Part) -> u64 {
        self.offsets.get(part as usize).copied().unwrap_or(0)
    }

    #[inline(always)]
    pub fn length(&self, part: Part) -> u32 {
        self.lengths.get(part as usize).copied().unwrap_or(0)
    }
}

/// An atomic word through which a kernel's worker and its helpers work together: see `tasks.rs`.
#[derive(Clone, Copy, Debug)]
pub enum Signal {
    /// 1 while the helpers have the actors, and 0 while the worker has.
    IsRunning,
    /// 1 if the worker wants the actors back after this round.
    IsWanted,
    /// 1 if a message has been handled since the last round.
    IsTouched,
    /// 1 if a message's handler has woken its actor since the last round.
    IsWoken,
    /// The upper half counts the stage's finished tasks, and the lower half the handlers that they ran.
    Done,
    /// What has happened in this phase, as the bits of `Tally`.
    News,
    /// By how much the number of living actors has changed in this stage. It wraps.
    Growth,
    /// The first [`Failure`], or 0.
    Failure,
    /// How many [`PanicRecord`]s have been taken.
    Panics,
    /// On the GPU, the number of the launch in which a panic has left a task unfinished, or 0.
    Broken,
    /// When the helpers last showed the host that they are making progress.
    Shown,
}

impl Signal {
    pub(crate) const COUNT: u32 = Self::Shown as u32 + 1;
    /// How many words apart they are.
    pub const STRIDE: u32 = (LINE / 8) as u32;
}

/// An atomic word of each block, which is 0 or 1.
#[derive(Clone, Copy, Debug)]
pub enum BlockFlag {
    /// The block has an actor that is awake or woken. This flag and `OtherIsDue` swap their roles after each phase.
    IsDue,
    OtherIsDue,
    HasStale,
    /// One of its actors has handled a message since the last round.
    IsTouched,
}

impl BlockFlag {
    pub const COUNT: u32 = 4;
}

/// Where a run stands. Whoever ends a stage writes it, or the worker while it has the actors.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct RoundState {
    /// How many rounds are complete, and the count of rounds at which the helpers stop.
    pub number: u64,
    pub(crate) limit: u64,
    /// How many handlers have run in this round.
    pub ran: u64,
    /// When the helpers got the actors, or once they are back, until when the worker may keep them.
    pub(crate) time: Stamp,
    pub(crate) phase: u32,
    /// 0 or 1. It flips after each phase, and picks from each pair of parts, such as `Views` and `OtherViews`.
    pub parity: u32,
    pub(crate) stage: u32,
    /// How many items the stage has, how many make a task, and how many tasks that gives.
    pub(crate) items: u32,
    pub(crate) task_size: u32,
    pub(crate) tasks: u32,
    pub alive: u32,
    /// How many are born in this phase.
    pub(crate) births: u32,
    /// Whether any actor is awake or woken, and whether the last total said to stop.
    pub is_due: u32,
    pub(crate) is_finished: u32,
}

/// The worker's own notes: its copy of the host's order, and what it has reported.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct RoundOrders {
    /// The worker's command at the time when it last read the order.
    pub(crate) command: Command,
    /// See `Word::ROUND_ORDER` and the three words after it.
    pub(crate) order: u64,
    pub(crate) run: u64,
    pub(crate) limit: u64,
    pub(crate) after: u64,
    /// The last order under which it has said that no further round will start.
    pub(crate) rested: u64,
    /// How many rounds it has reported.
    pub reported: u64,
}

/// What one round came to. It is also the payload of a `ROUND` report.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct RoundRecord {
    /// How many rounds are complete with this one.
    pub number: u64,
    pub ran: u64,
    pub alive: u32,
    pub is_asleep: u16,
    pub is_finished: u16,
    /// The total's canonical bytes.
    pub total: [u64; RoundRecord::MAX_TOTAL / 8],
}

impl RoundRecord {
    pub const MAX_TOTAL: usize = 128;
    /// How many records the history holds. The helpers hand the actors back this often, so the worker reports them all.
    pub(crate) const COUNT: u32 = 32;
}

/// Why a round failed. A lower index gives a greater number, so an atomic maximum keeps the lowest actor's failure.
#[data]
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
pub struct Failure(pub u64);

impl Failure {
    pub const FAULT: u32 = 1;
    pub const PANIC: u32 = 2;
    pub const NO_ROOM: u32 = 3;
    /// In place of an index, for a panic while totals were combined.
    pub const NOBODY: u32 = (1 << 30) - 1;

    #[inline(always)]
    pub const fn new(index: u32, kind: u32, code: u32) -> Self {
        Self((((!index & Self::NOBODY) << 2 | kind) as u64) << 32 | code as u64)
    }

    #[inline(always)]
    pub const fn index(self) -> u32 {
        !(self.0 >> 34) as u32 & Self::NOBODY
    }

    pub const fn kind(self) -> u32 {
        (self.0 >> 32) as u32 & 3
    }

    pub const fn code(self) -> u32 {
        self.0 as u32
    }
}

/// Where a panic happened.
#[data]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
pub struct PanicRecord {
    pub(crate) failure: Failure,
    pub(crate) site: Site,
}

impl PanicRecord {
    pub(crate) const COUNT: u32 = 64;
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
