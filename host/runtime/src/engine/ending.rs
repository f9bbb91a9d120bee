//! How kernels and runtimes end.
//!
//! A kernel is *closed* to the host, *settles* while handlers still send to it, is *sealed* against
//! them too, and is removed once it is *drained*. Terminating leaves out the settling.

use std::sync::Arc;

use futures_lite::future;
use warpring_core::raw::Mode;

use super::Engine;
use crate::kernel::LiveKernel;
use crate::model::{Error, Gate, telemetry};
use crate::port::Ports;
use crate::util::{Deadline, background, sleep};

/// With up to this many kernels, an ending kernel checks whether the whole runtime is quiet, and if so skips the
/// settling. With more, that check would make ending them all take quadratic time.
const FEW_KERNELS: usize = 8;

impl Engine {
    /// Lowers a kernel's reference count, and drains the kernel if that reaches zero.
    pub(super) fn unpin(self: &Arc<Self>, id: u32) {
        let Ok(mut registry) = self.registry() else {
            return;
        };
        let Some(record) = registry.records.get_mut(&id) else {
            return;
        };
        record.pins -= 1;
        let kernel = Arc::clone(&record.kernel);
        if record.pins == 0 && !registry.is_closed && registry.retire(&kernel) {
            drop(registry);
            self.end(&kernel, Mode::Run);
        }
    }

    pub fn drain(self: &Arc<Self>, kernel: &Arc<LiveKernel>) -> Result<(), Error> {
        let mut registry = self.registry()?;
        if registry.records.get(&kernel.id()).is_some_and(|record| record.feeders != 0) {
            let name = &kernel.spec().name;
            return Err(Error::Invalid(format!(
                "a running kernel feeds {name:?}: drain that one first"
            )));
        }
        registry.retire(kernel);
        drop(registry);
        self.end(kernel, Mode::Run);
        Ok(())
    }

    pub fn terminate(self: &Arc<Self>, kernel: &Arc<LiveKernel>) -> Result<(), Error> {
        self.registry()?.retire(kernel);
        self.end(kernel, Mode::Discard);
        Ok(())
    }

    /// Closes a kernel whose name has been freed, and starts a task that removes it once its queued messages have been
    /// handled or discarded, as `mode` says.
    fn end(self: &Arc<Self>, kernel: &Arc<LiveKernel>, mode: Mode) {
        kernel.life.close(mode);
        let all_are_quiet = || {
            let registry = self.registry.lock();
            registry.records.len() <= FEW_KERNELS && self.is_quiet(&registry) != Ok(false)
        };
        if mode == Mode::Discard || all_are_quiet() {
            kernel.life.seal();
        }
        let (engine, kernel) = (Arc::clone(self), Arc::clone(kernel));
        background::spawn(async move {
            engine.settle(&kernel).await;
            engine.remove_when_drained(&kernel).await;
        });
    }

    /// Waits until a closed kernel's handlers have stopped sending to each other, or the drain's grace period is over.
    async fn settle(&self, LiveKernel { ports, life, .. }: &LiveKernel) {
        let holds = |test: fn(&Ports) -> bool| life.is_sealed() || test(ports);
        let (mut never, mut grace) = (Deadline::NEVER, Deadline::after(self.drain_grace));
        never.poll(|| holds(Ports::has_no_mail)).await;
        while grace.poll(|| holds(Ports::seems_quiet)).await && !life.is_sealed() {
            // A message that was on its way shows once every worker has polled again.
            let (before, probe) = (ports.ends(), life.probe());
            let obeyed = ports.until(&mut grace, || life.has_obeyed(probe).then_some(())).await;
            if obeyed.is_none() || holds(Ports::seems_quiet) && ports.ends() == before {
                return;
            }
            if grace.limit(future::yield_now()).await.is_none() {
                return;
            }
        }
    }

    async fn remove_when_drained(self: &Arc<Self>, kernel: &LiveKernel) {
        kernel.life.seal();
        kernel.life.drained().await;
        // The last step's log lines may still be unread.
        (0..kernel.ports.workers()).for_each(|worker| kernel.services.serve(worker));
        #[cfg(feature = "metrics")]
        super::metrics::publish(self, kernel.id());
        let removed = self.registry.lock().remove(kernel.id());
        if removed.is_some() {
            telemetry::ended(kernel.spec(), || kernel.ports.stats());
            self.executor.detach(kernel.id());
            // A handler that was given up on may still be using its buffers.
            if kernel.ports.check().is_ok() {
                kernel.settings.clear();
                kernel.buffers.clear();
            }
            kernel.spec().options.feeds.iter().for_each(|&fed| self.unpin(fed));
        }
        // Finish the kernel even if another task removed it, since that task may not have finished it yet.
        kernel.life.finish();
    }

    /// Closes the runtime, and returns the kernels that have not ended, each before those it feeds.
    fn close(&self) -> Result<Vec<Arc<LiveKernel>>, Error> {
        let mut registry = self.registry()?;
        registry.is_closed = true;
        registry.names.clear();
        let kernels: Vec<_> = registry.kernels().rev().cloned().collect();
        drop(registry);
        self.services.refuse_publications();
        kernels.iter().for_each(|kernel| kernel.life.close(Mode::Run));
        Ok(kernels)
    }

    async fn wind_down(self: &Arc<Self>, kernels: &[Arc<LiveKernel>]) -> Result<(), Error> {
        let has_no_mail =
            |kernel: &Arc<LiveKernel>| kernel.ports.check().is_err() || kernel.ports.has_no_mail();
        let mut never = Deadline::NEVER;
        never.poll(|| kernels.iter().all(has_no_mail)).await;
        let mut grace = Deadline::after(self.drain_grace);
        let shortage = self
            .quiescence(self.drain_grace)
            .await
            .err()
            .filter(|error| matches!(error, Error::Exhausted(_)));
        if shortage.is_some() {
            // The kernels that are not short of memory still get the grace period to finish.
            let is_done = |kernel: &Arc<LiveKernel>| {
                kernel.ports.gate.has(Gate::STUCK) || kernel.ports.seems_quiet()
            };
            grace.poll(|| kernels.iter().all(is_done)).await;
        }
        // Kernels that no other feeds are sealed together, which saves a round trip for each.
        for record in self.registry.lock().records.values().filter(|record| record.feeders == 0) {
            record.kernel.life.seal();
        }
        for kernel in kernels {
            self.remove_when_drained(kernel).await;
        }
        kernels.iter().try_for_each(|kernel| kernel.ports.check()).and(shortage.map_or(Ok(()), Err))
    }

    /// Returns once no kernel has made progress for the stall timeout.
    async fn stall(&self, kernels: &[Arc<LiveKernel>]) -> Result<(), Error> {
        let progress = || {
            kernels
                .iter()
                .map(|kernel| kernel.ports.progress() + u64::from(kernel.life.has_ended()))
                .sum::<u64>()
        };
        let is_stuck = |kernel: &&Arc<LiveKernel>| {
            (0..kernel.ports.workers()).any(|worker| kernel.ports.heartbeat(worker).is_some())
        };
        loop {
            let before = progress();
            sleep(self.services.stall_timeout).await;
            let culprit = (kernels.iter().find(is_stuck))
                .or(kernels.iter().find(|kernel| kernel.ports.gate.has(Gate::STUCK)))
                .or(kernels.iter().find(|kernel| !kernel.life.has_ended()));
            if let Some(kernel) = culprit.filter(|_| progress() == before) {
                return Err(kernel.life.stalled());
            }
        }
    }

    async fn shut_down(self: Arc<Self>, kernels: Vec<Arc<LiveKernel>>) -> Result<(), Error> {
        let result = future::or(self.wind_down(&kernels), self.stall(&kernels)).await;
        if let Err(error) = &result {
            // The executor may never come back, so whoever waits on it must be told now.
            kernels.iter().for_each(|kernel| kernel.life.abandon(error));
            let records = std::mem::take(&mut self.registry.lock().records);
            records.keys().for_each(|&id| self.executor.detach(id));
        }
        self.executor.stop();
        let result = if result.is_ok() { self.executor.stopped().await } else { result };
        self.services.shut_down();
        telemetry::shut_down(result.as_ref().err());
        result
    }

    pub async fn shutdown(self: &Arc<Self>) -> Result<(), Error> {
        Arc::clone(self).shut_down(self.close()?).await
    }

    pub fn shutdown_in_background(self: &Arc<Self>) {
        match self.close() {
            Ok(kernels) if kernels.is_empty() => {
                self.services.shut_down();
                self.executor.stop();
            }
            Ok(kernels) => {
                let shutdown = Arc::clone(self).shut_down(kernels);
                // No caller is left to receive an error. Pending asks get their own.
                background::spawn(async move { drop(shutdown.await) });
            }
            // In a child of `fork` the runtime is leaked, since freeing it takes locks that the parent may have held.
            Err(_) => std::mem::forget(Arc::clone(self)),
        }
    }
}
