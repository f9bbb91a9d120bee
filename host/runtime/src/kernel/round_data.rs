//! All that a kernel's rounds need beside its states, in a form that does not depend on its memory.

use std::ops::Range;
use std::sync::Arc;

use warpring_core::raw::{
    BLOCK, BlockFlag, Failure, Part, RoundMap, RoundOrders, RoundRecord, RoundState, Signal,
    SpaceKind,
};
use zerocopy::{FromZeros, Immutable, IntoBytes};

use super::LiveKernel;
use crate::backend::{Executor, Fill, SlotMemory};
use crate::model::{Edges, Error, KernelSpec, RoundPlan, Space};
use crate::util::decode;

/// About how many bytes of a graph's array are copied at once.
const PIECE_SIZE: usize = 1 << 20;

/// A kernel's rounds, at its launch or between two of them.
#[derive(Clone)]
pub(crate) struct RoundData {
    pub seed: u64,
    pub space: Space,
    pub settings: Vec<u8>,
    /// The latest round.
    pub last: RoundRecord,
    /// A bit for each slot, or `None` if all are awake.
    pub awake: Option<Vec<u32>>,
    /// The index of each actor that was woken, in order, and the code of what was pushed to it.
    pub woken: Vec<(u32, u64)>,
}

impl RoundData {
    /// Plans the memory of a kernel with this many slots, for as many executors as will help.
    pub fn plan(
        &self,
        actor: &warpring_core::raw::ActorType,
        slots: u32,
        shares: u32,
    ) -> Result<Box<RoundPlan>, Error> {
        let name = actor.state.name;
        let types = actor.rounds.ok_or_else(|| {
            Error::Invalid(format!(
                "`{name}` is not declared to move in rounds: end its `actor!` with `; rounds`"
            ))
        })?;
        let mut shape = self.space.shape(&types, slots)?;
        (shape.seed, shape.shares) = (self.seed, shares);
        let map = RoundMap::new(&types, shape)
            .ok_or_else(|| Error::Invalid("the kernel does not fit in the address space".into()))?;
        let space = if types.space.kind == SpaceKind::GRAPH {
            Space::Graph(Edges::default())
        } else {
            self.space.clone()
        };
        Ok(Box::new(RoundPlan { map, space, last: self.last }))
    }

    /// The first contents of the rounds' memory. Every block counts as touched, so the first round makes the views.
    pub fn into_seed(self, spec: &KernelSpec) -> Vec<Fill> {
        let Some(RoundPlan { map, .. }) = spec.rounds.as_deref() else {
            return Vec::new();
        };
        let (start, words) = (spec.plan.rounds_offset(), map.length(Part::Awake) as usize);
        let mut fills = vec![Fill { offset: start, bytes: map.as_bytes().into(), count: 1 }];
        let mut fill = |part: Part, offset: usize, bytes: Vec<u8>, count: usize| {
            let offset = start + map.offset(part) as usize + offset;
            fills.extend((!bytes.is_empty() && count != 0).then_some(Fill {
                offset,
                bytes,
                count,
            }));
        };
        let (mut state, mut orders) = (RoundState::new_zeroed(), RoundOrders::new_zeroed());
        (state.number, orders.reported) = (self.last.number, self.last.number);
        let mut flags = [0u32; BlockFlag::COUNT as usize];
        flags[BlockFlag::IsTouched as usize] = 1;
        let total_size = spec.actor.rounds.map_or(0, |types| types.total.size);
        fill(Part::State, 0, state.as_bytes().into(), 1);
        fill(Part::Orders, 0, orders.as_bytes().into(), 1);
        for signal in [Signal::IsTouched, Signal::IsWoken] {
            fill(Part::Signals, signal_offset(signal), 1u64.as_bytes().into(), 1);
        }
        fill(Part::Flags, 0, flags.as_bytes().into(), map.shape.blocks() as usize);
        fill(Part::Settings, 0, self.settings, 1);
        fill(Part::Totals, 0, self.last.total.as_bytes()[..total_size].into(), 1);
        match self.awake {
            None => fill(Part::Awake, 0, u32::MAX.as_bytes().into(), words),
            Some(awake) => {
                fill(Part::Awake, 0, awake[..words.min(awake.len())].as_bytes().into(), 1)
            }
        }
        if !self.woken.is_empty() {
            let (mut woken, mut pushes) =
                (vec![0u32; words], vec![0u64; map.length(Part::Pushes) as usize]);
            for (index, code) in self.woken {
                woken[index as usize / 32] |= 1 << (index % 32);
                pushes.get_mut(index as usize).into_iter().for_each(|place| *place = code);
            }
            fill(Part::Woken, 0, woken.as_bytes().into(), 1);
            fill(Part::Pushes, 0, pushes.as_bytes().into(), 1);
        }
        if let Space::Graph(edges) = self.space {
            let pieces: Vec<_> = edges.pieces().collect();
            let (given, end) = (edges.offsets.len(), map.shape.edges);
            fill(Part::Pieces, 0, pieces.as_bytes().into(), 1);
            in_pieces(edges.offsets).for_each(|(at, bytes)| fill(Part::Offsets, at, bytes, 1));
            fill(
                Part::Offsets,
                4 * given,
                end.as_bytes().into(),
                map.length(Part::Offsets) as usize - given,
            );
            in_pieces(edges.targets).for_each(|(at, bytes)| fill(Part::Targets, at, bytes, 1));
            in_pieces(edges.values).for_each(|(at, bytes)| fill(Part::Edges, at, bytes, 1));
        }
        fills
    }
}

/// Cuts an array into pieces, each with its offset. It shrinks meanwhile, so there is never a second copy of it all.
fn in_pieces<T: IntoBytes + Immutable>(
    mut values: Vec<T>,
) -> impl Iterator<Item = (usize, Vec<u8>)> {
    std::iter::from_fn(move || {
        let kept = values.len().saturating_sub(8 * PIECE_SIZE / size_of::<T>());
        let piece = values[kept..].as_bytes().to_vec();
        values.truncate(kept);
        values.shrink_to_fit();
        (!piece.is_empty()).then_some((kept * size_of::<T>(), piece))
    })
}

fn signal_offset(signal: Signal) -> usize {
    8 * (signal as u32 * Signal::STRIDE) as usize
}

fn words<T: warpring_core::Data>(bytes: &[u8]) -> Vec<T> {
    bytes.chunks_exact(size_of::<T>()).map(decode).collect()
}

/// Copies a graph's edges in pieces.
pub(crate) struct EdgeReader {
    memory: Arc<SlotMemory>,
    /// What is left of the offsets, the targets and the values, in the private region.
    parts: [Range<usize>; 3],
    value_size: usize,
}

impl EdgeReader {
    /// `None` unless the kernel is running, and has a graph.
    pub fn of(kernel: &LiveKernel) -> Option<Self> {
        let spec = kernel.spec();
        let RoundPlan { map, space: Space::Graph(_), .. } = spec.rounds.as_deref()? else {
            return None;
        };
        let (count, value_size) = (map.shape.edges as usize, spec.actor.rounds?.space.edge.size);
        let sizes = [
            (Part::Offsets, 4 * (map.shape.slots as usize + 1)),
            (Part::Targets, 4 * count),
            (Part::Edges, count * value_size),
        ];
        let parts = sizes.map(|(part, size)| {
            let start = spec.plan.rounds_offset() + map.offset(part) as usize;
            start..start + size
        });
        Some(Self { memory: kernel.memory.upgrade()?, parts, value_size })
    }

    /// Some more of the edges' values. `None` if all have been read.
    ///
    /// # Safety
    ///
    /// The kernel is frozen, since handlers can change them.
    pub async unsafe fn next_values(
        &mut self,
        executor: &Executor,
    ) -> Result<Option<Vec<u8>>, Error> {
        // SAFETY: a frozen worker has its actors, so no helper writes the values.
        let values = unsafe { self.take(executor, 2, self.value_size) }.await?;
        Ok(Some(values).filter(|values| !values.is_empty()))
    }

    /// Some more offsets and targets. `None` if all have been read. The kernel can run meanwhile.
    pub async fn next_links(
        &mut self,
        executor: &Executor,
    ) -> Result<Option<[Vec<u32>; 2]>, Error> {
        // SAFETY: only the kernel's launch writes these two.
        let links = unsafe { [self.take(executor, 0, 4).await?, self.take(executor, 1, 4).await?] };
        Ok(links.iter().any(|part| !part.is_empty()).then(|| links.map(|part| words(&part))))
    }

    /// The next piece of one of the parts, whose elements have this size.
    ///
    /// # Safety
    ///
    /// Nothing writes that part meanwhile.
    async unsafe fn take(
        &mut self,
        executor: &Executor,
        number: usize,
        size: usize,
    ) -> Result<Vec<u8>, Error> {
        let part = &mut self.parts[number];
        let piece = part.start..part.end.min(part.start + PIECE_SIZE.next_multiple_of(size.max(1)));
        part.start = piece.end;
        // SAFETY: nothing writes it meanwhile.
        unsafe { executor.inspect(self.memory.private.clone(), piece, <[u8]>::to_vec) }.await
    }
}

impl LiveKernel {
    /// Reads the data of the kernel's rounds, without a graph's edges, or `None` if it has no rounds. Fails if a round has failed, since
    /// the actors are then not all at the same round.
    ///
    /// # Safety
    ///
    /// The kernel is frozen, and its reports have been read.
    pub async unsafe fn round_data(&self, executor: &Executor) -> Result<Option<RoundData>, Error> {
        let spec = self.spec();
        let (Some(plan), Some(types), Some(runs), Some(memory)) =
            (&spec.rounds, spec.actor.rounds, &self.services.runs, self.memory.upgrade())
        else {
            return Ok(None);
        };
        let map = &plan.map;
        let read = async |part: Part, size: usize| {
            let start = spec.plan.rounds_offset() + map.offset(part) as usize;
            // SAFETY: a frozen worker has its actors, so no helper writes any of this.
            unsafe {
                executor
                    .inspect(memory.private.clone(), start..start + size, |bytes| Vec::from(bytes))
            }
            .await
        };
        let state: RoundState = decode(&read(Part::State, size_of::<RoundState>()).await?);
        let signals = read(Part::Signals, signal_offset(Signal::Failure) + 8).await?;
        if let failure @ Failure(1..) = decode(&signals[signal_offset(Signal::Failure)..]) {
            runs.check()?;
            return Err(Error::Round(Box::new(crate::model::RoundError::new(
                &spec.name,
                state.number,
                failure,
                None,
            ))));
        }
        // The worker may not have reported the latest rounds yet.
        let mut last = runs.last();
        if last.number != state.number {
            let history =
                read(Part::History, map.length(Part::History) as usize * size_of::<RoundRecord>())
                    .await?;
            last = words(&history)
                .into_iter()
                .find(|it: &RoundRecord| it.number == state.number)
                .unwrap_or(last);
        }
        let (slots, bits) = (map.shape.slots, (map.shape.blocks() * BLOCK / 8) as usize);
        let [woken, pushes] = match state.parity & 1 {
            0 => [Part::Woken, Part::Pushes],
            _ => [Part::OtherWoken, Part::OtherPushes],
        };
        let woken: Vec<u32> = words(&read(woken, bits).await?);
        let has_pushes = types.push.size != 0 && woken.iter().any(|&word| word != 0);
        let pushes: Vec<u64> =
            words(&read(pushes, if has_pushes { 8 * slots as usize } else { 0 }).await?);
        let woken = (0..slots).filter(|index| woken[*index as usize / 32] >> (index % 32) & 1 != 0);
        Ok(Some(RoundData {
            seed: map.shape.seed,
            space: plan.space.clone(),
            settings: read(Part::Settings, types.settings.size).await?,
            last,
            awake: Some(words(&read(Part::Awake, bits).await?)),
            woken: woken
                .map(|index| (index, pushes.get(index as usize).copied().unwrap_or(0)))
                .collect(),
        }))
    }
}
