//! Reads and writes the memory of a frozen kernel's rounds.

use std::mem::offset_of;
use std::sync::Arc;

use warpring_core::Data;
use warpring_core::raw::{
    Envelope, Failure, LetterTypes, Letterbox, Part, RoundHeader, RoundRecord, RoundState,
    RoundTypes, Signal,
};
use zerocopy::IntoBytes;

use super::{Delayed, RoundData, Waiting, all_slots};
use crate::backend::{Executor, RoundStore, SlotMemory};
use crate::kernel::LiveKernel;
use crate::model::{Error, RoundError};
use crate::util::decode;

pub(super) fn words<T: Data>(bytes: &[u8]) -> Vec<T> {
    bytes.chunks_exact(size_of::<T>()).map(decode).collect()
}

fn signal_offset(signal: Signal) -> usize {
    offset_of!(RoundHeader, signals) + 8 * signal as usize
}

/// Access to the memory of a frozen kernel's rounds. The worker has taken its actors back from the helpers, so no round
/// is running.
pub(crate) struct FrozenRounds<'a> {
    kernel: &'a LiveKernel,
    executor: &'a Executor,
    memory: Arc<SlotMemory>,
    pub types: RoundTypes,
}

impl<'a> FrozenRounds<'a> {
    /// `None` unless the kernel is running, and moves in rounds.
    ///
    /// # Safety
    ///
    /// The kernel is frozen while this is used, and the caller holds the engine's freeze lock.
    pub unsafe fn of(kernel: &'a LiveKernel, executor: &'a Executor) -> Option<Self> {
        let memory = kernel.memory.upgrade().filter(|memory| memory.rounds.is_some())?;
        Some(Self { kernel, executor, memory, types: kernel.spec().actor.rounds? })
    }

    pub fn store(&self) -> &RoundStore {
        self.memory.rounds.as_ref().expect("`of` has found it")
    }

    async fn inspect<T>(
        &self,
        part: Part,
        row: u32,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<T, Error> {
        let (region, range) = self.store().row(part, row);
        // SAFETY: no round runs while the kernel is frozen, so nobody writes any part.
        unsafe { self.executor.inspect(region, range, read) }.await
    }

    async fn read<T: Data>(&self, part: Part, row: u32) -> Result<Vec<T>, Error> {
        self.inspect(part, row, words).await
    }

    async fn write(&self, part: Part, bytes: &[u8]) -> Result<(), Error> {
        let (region, range) = self.store().row(part, 0);
        // SAFETY: no round runs while the kernel is frozen, so nobody uses any part.
        unsafe { self.executor.upload(&region, range.start, &bytes[..range.len()]) }.await
    }

    async fn header<T: Data>(&self, offset: usize) -> Result<T, Error> {
        let (region, start) = self.store().header.clone();
        // SAFETY: only the worker and its helpers write the records and signals that are read here.
        unsafe {
            self.executor.inspect(region, start + offset..start + offset + size_of::<T>(), decode)
        }
        .await
    }

    pub async fn state(&self) -> Result<RoundState, Error> {
        self.header(offset_of!(RoundHeader, state)).await
    }

    pub async fn settings(&self) -> Result<Vec<u8>, Error> {
        self.inspect(Part::Settings, 0, <[u8]>::to_vec).await
    }

    /// Replaces the settings. The bytes must be a valid value of their type.
    pub async fn set_settings(&self, bytes: &[u8]) -> Result<(), Error> {
        self.write(Part::Settings, bytes).await
    }

    /// Does for every actor what a message's handler does with `Context::wake`.
    pub async fn wake_all(&self) -> Result<(), Error> {
        let (words, (region, start)) =
            (self.store().row(Part::Awake, 0).1.len() / 4, &self.store().header);
        let awake = all_slots(self.store().shape().slots).chain(std::iter::repeat(0)).take(words);
        self.write(Part::Awake, Vec::from_iter(awake).as_bytes()).await?;
        self.write(Part::IsTouched, vec![1u32; words].as_bytes()).await?;
        for signal in [Signal::IsTouched, Signal::IsWoken] {
            // SAFETY: a frozen worker uses neither signal, and nobody else does between rounds.
            unsafe { self.executor.upload(region, start + signal_offset(signal), 1u64.as_bytes()) }
                .await?;
        }
        Ok(())
    }

    /// Reads all of the rounds' data except a graph's edges. The kernel's reports must have been read. Fails if a round
    /// has failed, since the actors are then not all at the same round.
    pub async fn data(&self) -> Result<RoundData, Error> {
        let (spec, shape, state) = (self.kernel.spec(), self.store().shape(), self.state().await?);
        let (runs, plan) =
            self.kernel.services.runs.as_ref().zip(spec.rounds.as_ref()).ok_or(Error::Stopped)?;
        if let failure @ Failure(1..) = self.header(signal_offset(Signal::Failure)).await? {
            runs.check()?;
            return Err(Error::Round(Box::new(RoundError::new(
                &spec.name,
                state.number,
                failure,
                None,
            ))));
        }
        // The worker may not have reported the latest rounds yet.
        let mut last = runs.last();
        if last.number != state.number {
            let place = (state.number % u64::from(RoundRecord::COUNT)) as usize;
            last = self
                .header(offset_of!(RoundHeader, history) + place * size_of::<RoundRecord>())
                .await?;
        }
        let mut waiting = Waiting {
            later: Some(state.later).filter(|&time| time != u64::MAX),
            ..Waiting::default()
        };
        let pending: Vec<u32> = self.read(Part::IsPending, 0).await?;
        for delay in 0..shape.rows {
            let row = (state.row + delay) % shape.rows;
            if let is_pending = pending[row as usize] != 0
                && (is_pending || delay == 0)
            {
                waiting.pushes.push(Delayed {
                    delay,
                    is_pending,
                    ..self.pushes(row, delay == 0).await?
                });
            }
        }
        if self.types.has_contests {
            let (wanted, claimants) =
                (self.read(Part::Wanted, 0).await?, self.read(Part::Claimants, 0).await?);
            let all = (0..)
                .zip(wanted)
                .zip(claimants)
                .map(|((index, wanted), claimant)| [index, wanted, claimant]);
            waiting.contests = all.filter(|[_, wanted, claimant]| wanted | claimant != 0).collect();
        }
        if let Some(types) = self.types.letters {
            self.letters(types, &mut waiting).await?;
        }
        Ok(RoundData {
            seed: shape.seed,
            space: plan.space.clone(),
            lookahead: shape.lookahead,
            max_delay: shape.rows - 1,
            resources: shape.resources,
            settings: self.settings().await?,
            last: RoundRecord { time: state.now, ..last },
            awake: Some(self.read(Part::Awake, 0).await?),
            waiting,
        })
    }

    /// Reads one row of the ring of pushes. The row for the next phase (`is_next`) also lists the actors that sleep until
    /// the next round as woken.
    async fn pushes(&self, row: u32, is_next: bool) -> Result<Delayed, Error> {
        let (shape, words) = (self.store().shape(), self.types.push_words);
        let mut bits: Vec<u32> = self.read(Part::Woken, row).await?;
        if is_next {
            bits.iter_mut()
                .zip(self.read::<u32>(Part::Woken, shape.rows).await?)
                .for_each(|(bits, more)| *bits |= more);
        }
        let woken =
            (0..shape.slots).filter(|index| bits[*index as usize / 32] >> (index % 32) & 1 != 0);
        let mut found = Delayed { woken: woken.collect(), ..Delayed::default() };
        let collect = |bytes: &[u8]| {
            for (index, codes) in (0..).zip(bytes.chunks_exact(8 * words.max(1))) {
                if codes.iter().any(|&byte| byte != 0) {
                    found.indices.push(index);
                    found.codes.extend(codes.chunks_exact(8).map(decode::<u64>));
                }
            }
        };
        self.inspect(Part::Pushes, row, collect).await?;
        Ok(found)
    }

    /// Collects the letters that wait in the letterboxes of the living actors.
    async fn letters(&self, types: LetterTypes, waiting: &mut Waiting) -> Result<(), Error> {
        let boxes: Vec<Letterbox> = self.read(Part::Letterboxes, 0).await?;
        let generations: Vec<u32> = self.read(Part::Generations, 0).await?;
        waiting.calls = boxes.iter().map(|letterbox| letterbox.calls).collect();
        let collect = |pool: &[u8]| {
            let living =
                boxes.iter().zip(generations).filter(|(_, generation)| generation % 2 == 0);
            let mut unseen = Vec::from_iter(
                living.map(|(letterbox, _)| letterbox.first).filter(|&first| first != 0),
            );
            while let Some(number) = unseen.pop() {
                let letter = &pool[number as usize * types.size..][..types.size];
                let Envelope { time, sequence, sender, receiver, child, next } = decode(letter);
                waiting.envelopes.push(([time, sequence], [sender, receiver]));
                waiting.letters.extend(&letter[types.offset..][..types.value.size]);
                unseen.extend([child, next].into_iter().filter(|&number| number != 0));
            }
        };
        self.inspect(Part::Letters, 0, collect).await
    }
}
