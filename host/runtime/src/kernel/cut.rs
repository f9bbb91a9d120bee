//! Reads the slots of some kernels as they all were at one moment, with only short pauses.

use std::sync::Arc;

use super::lifecycle::Thaw;
use super::undo::UndoLog;
use super::{Slice, SlotReader, freeze};
use crate::backend::Executor;
use crate::model::Error;

/// The undo logs' copies of slots may take the size of the slots being read, divided by this. Beyond that, the kernels
/// stay frozen between slices.
const COPIES_SHARE: usize = 4;

/// A consistent cut: yields the slices of one kernel after another, all as they were at one moment.
///
/// Small kernels are read in the first freeze. So are those that spawn or move in rounds, since their slots are also
/// written outside their own workers' batches, which an undo log would miss. The others then run on, and keep an undo
/// log.
pub(crate) struct Cut<'a> {
    executor: &'a Executor,
    thaw: Option<Thaw>,
    /// The kernels that are read in the first freeze, and below, those that run on. Each list is read from its end.
    frozen: Vec<SlotReader>,
    running: Vec<(SlotReader, UndoLog)>,
    most_copies: usize,
}

impl<'a> Cut<'a> {
    /// # Safety
    ///
    /// `thaw` has held the readers' kernels frozen since the readers were made, and every other kernel too if one of
    /// them spawns. The caller holds the engine's freeze lock until the `Cut` is dropped.
    pub async unsafe fn new(
        executor: &'a Executor,
        thaw: Thaw,
        readers: Vec<SlotReader>,
    ) -> Result<Self, Error> {
        let (mut frozen, mut running, mut size) = (Vec::new(), Vec::new(), 0);
        for reader in readers.into_iter().rev() {
            let (spec, is_small) =
                (reader.kernel.spec(), reader.positions().len() <= reader.step as usize);
            if is_small || spec.plan.shape.spawns || spec.rounds.is_some() {
                frozen.push(reader);
            } else {
                let route = spec.plan.route();
                size += reader.indices.len()
                    * route.layers.record_size.max(route.state_size + 4) as usize;
                // SAFETY: the kernel is frozen.
                let log = unsafe { UndoLog::begin(&reader, executor) }.await?;
                running.push((reader, log));
            }
        }
        Ok(Self { executor, thaw: Some(thaw), frozen, running, most_copies: size / COPIES_SHARE })
    }

    pub async fn next(&mut self) -> Result<Option<Slice>, Error> {
        while let Some(reader) = self.frozen.last_mut() {
            // SAFETY: the first freeze lasts until this list is empty.
            match unsafe { reader.next(self.executor) }.await? {
                None => drop(self.frozen.pop()),
                slice => return Ok(slice),
            }
        }
        if self.thaw.is_none() {
            let kernels = self.running.iter().map(|(reader, _)| Arc::clone(&reader.kernel));
            self.thaw = Some(freeze(&Vec::from_iter(kernels)).await?);
        }
        let Some((reader, _)) = self.running.last_mut() else {
            self.thaw = None;
            return Ok(None);
        };
        // SAFETY: every kernel that is yet to be read is frozen, and none of them spawns.
        let mut slice = unsafe { reader.next(self.executor) }.await?.ok_or(Error::Stopped)?;
        for (reader, log) in &mut self.running {
            // SAFETY: the kernel is frozen.
            unsafe { log.empty(self.executor, reader.positions().start) }.await?;
        }
        let mut finished = self.running.pop_if(|(reader, _)| reader.indices.is_empty());
        if let Some((reader, _)) = &finished {
            reader.kernel.life.keep_undo_log(false);
            *reader.memory.undo_log.lock() = None;
        }
        if self.running.iter().map(|(_, log)| log.size()).sum::<usize>() <= self.most_copies {
            self.thaw = None;
        }
        self.running.iter_mut().chain(&mut finished).for_each(|(_, log)| log.sort());
        finished
            .as_mut()
            .or(self.running.last_mut())
            .into_iter()
            .for_each(|(_, log)| log.roll_back(&mut slice));
        Ok(Some(slice))
    }
}
