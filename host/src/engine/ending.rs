//! Falling quiet, and how kernels and runtimes end.
//!
//! A kernel is *closed* to the host, *settles* while handlers still send to it, is *sealed* against
//! them too, and is removed once it is *spent*. Terminating leaves out the settling.

use std::sync::Arc;
use std::time::Duration;

use futures_lite::future;
use warpring_core::raw::Mode;

use super::background::{self, sleep};
use super::{Deadline, Engine, KernelCore, Port, Registry};
use crate::{Error, telemetry};

impl Engine {
    /// Whether, at some moment during this call, nothing was under way.
    fn is_quiet(&self) -> Result<bool, Error> {
        let registry = self.registry.lock();
        registry.cores().try_for_each(|core| core.check())?;
        let ports = || registry.cores().flat_map(|core| &core.ports);
        Ok(self.post.is_idle_and(|| {
            let ends: u64 = ports().map(Port::ends).sum();
            ports().map(Port::starts).fold(registry.balance, u64::wrapping_add) == ends
        }))
    }

    pub async fn quiescence(&self, timeout: Duration) -> Result<(), Error> {
        let mut quiet = Ok(false);
        let is_over = || {
            quiet = self.is_quiet();
            quiet != Ok(false)
        };
        Deadline::after(timeout).poll(is_over).await;
        if quiet? { Ok(()) } else { Err(Error::TimedOut) }
    }

    /// Takes one pin away. The last one's going drains the kernel.
    pub fn unpin(self: &Arc<Self>, id: u32) {
        let mut registry = self.registry.lock();
        let Some(record) = registry.kernels.get_mut(&id) else {
            return;
        };
        record.pins -= 1;
        let core = Arc::clone(&record.core);
        if record.pins == 0 && !registry.closed && registry.retire(&core) {
            drop(registry);
            self.end(&core, Mode::Run);
        }
    }

    pub fn drain(self: &Arc<Self>, core: &Arc<KernelCore>) -> Result<(), Error> {
        let mut registry = self.registry.lock();
        if registry.kernels.get(&core.id).is_some_and(|record| record.feeders != 0) {
            let name = &core.charter.name;
            return Err(Error::Invalid(format!(
                "a running kernel feeds {name:?}: drain that one first"
            )));
        }
        registry.retire(core);
        drop(registry);
        self.end(core, Mode::Run);
        Ok(())
    }

    /// Closes a kernel, and sees to it that it ends once `mode` has emptied its mailboxes.
    pub fn end(self: &Arc<Self>, core: &Arc<KernelCore>, mode: Mode) {
        self.registry.lock().retire(core);
        core.close(mode);
        if mode == Mode::Discard || self.is_quiet() != Ok(false) {
            core.seal();
        }
        let (engine, core) = (Arc::clone(self), Arc::clone(core));
        background::spawn(async move {
            engine.settle(&core).await;
            engine.remove_when_spent(&core).await;
        });
    }

    /// Waits until a closed kernel's handlers have nothing more to say to each other.
    async fn settle(&self, core: &KernelCore) {
        let all = |holds: fn(&Port) -> bool| core.is_sealed() || core.ports.iter().all(holds);
        let (mut never, mut grace) = (Deadline::NEVER, Deadline::after(self.drain_grace));
        never.poll(|| all(Port::has_no_mail)).await;
        let ends = || core.ports.iter().map(Port::ends).sum::<u64>();
        while grace.poll(|| all(Port::seems_quiet)).await && !core.is_sealed() {
            // A message that was on its way shows once every worker has polled again.
            let (before, probe) = (ends(), core.probe());
            let obeyed = core.until(&mut grace, || core.has_obeyed(probe).then_some(())).await;
            if obeyed.is_none() || all(Port::seems_quiet) && ends() == before {
                return;
            }
            if grace.limit(future::yield_now()).await.is_none() {
                return;
            }
        }
    }

    async fn remove_when_spent(self: &Arc<Self>, core: &KernelCore) {
        core.seal();
        core.spent().await;
        // The last step's log lines may still be unread.
        (0..core.workers()).for_each(|worker| self.post.serve(core, worker));
        #[cfg(feature = "metrics")]
        telemetry::metrics::publish(core);
        let mut registry = self.registry.lock();
        let Some(record) = registry.kernels.remove(&core.id) else {
            drop(registry);
            // Whoever removed it may not have got this far.
            return core.finish();
        };
        for port in &core.ports {
            registry.balance =
                registry.balance.wrapping_add(port.starts()).wrapping_sub(port.ends());
        }
        let feeds = &core.charter.settings.feeds;
        for fed in feeds {
            if let Some(record) = registry.kernels.get_mut(fed) {
                record.feeders -= 1;
            }
        }
        drop((registry, record));
        telemetry::ended(core);
        self.executor.detach(core.id);
        self.post.prune();
        // A handler that was given up on may still be using its buffers.
        if core.check().is_ok() {
            drop(std::mem::take(&mut *core.buffers.lock()));
        }
        feeds.iter().for_each(|&fed| self.unpin(fed));
        core.finish();
    }

    /// Closes the runtime, and returns the kernels that have not ended, each before those it feeds.
    fn close(&self) -> Vec<Arc<KernelCore>> {
        let mut registry = self.registry.lock();
        registry.closed = true;
        registry.names.clear();
        let kernels: Vec<_> = registry.cores().rev().cloned().collect();
        drop(registry);
        self.post.refuse_publications();
        kernels.iter().for_each(|core| core.close(Mode::Run));
        kernels
    }

    async fn wind_down(self: &Arc<Self>, kernels: &[Arc<KernelCore>]) -> Result<(), Error> {
        let has_no_mail = |core: &Arc<KernelCore>| {
            core.check().is_err() || core.ports.iter().all(Port::has_no_mail)
        };
        let mut never = Deadline::NEVER;
        never.poll(|| kernels.iter().all(has_no_mail)).await;
        _ = self.quiescence(self.drain_grace).await;
        // Sealing the unfed ones together saves a round trip for each.
        for record in self.registry.lock().kernels.values().filter(|record| record.feeders == 0) {
            record.core.seal();
        }
        for core in kernels {
            self.remove_when_spent(core).await;
        }
        kernels.iter().try_for_each(|core| core.check())
    }

    /// Returns once no kernel has made progress for the stall timeout.
    async fn stall(&self, kernels: &[Arc<KernelCore>]) -> Result<(), Error> {
        let progress = || kernels.iter().map(|core| core.progress_made()).sum::<u64>();
        loop {
            let before = progress();
            sleep(self.post.stall_timeout).await;
            let is_stuck = |core: &&Arc<KernelCore>| {
                core.ports.iter().any(|port| port.running_beat().is_some())
            };
            let culprit =
                (kernels.iter().find(is_stuck)).or(kernels.iter().find(|core| !core.has_ended()));
            if let Some(core) = culprit.filter(|_| progress() == before) {
                return Err(core.stalled(self.post.stall_timeout));
            }
        }
    }

    pub async fn shutdown(self: &Arc<Self>) -> Result<(), Error> {
        let kernels = self.close();
        let result = future::or(self.wind_down(&kernels), self.stall(&kernels)).await;
        if let Err(error) = &result {
            // The executor may never come back, so whoever waits on it must be told now.
            kernels.iter().for_each(|core| core.abandon(error));
            let records = std::mem::take(&mut self.registry.lock().kernels);
            records.keys().for_each(|&id| self.executor.detach(id));
        }
        self.executor.stop();
        let result = if result.is_ok() { self.executor.stopped().await } else { result };
        self.post.shut_down();
        telemetry::shut_down(result.as_ref().err());
        result
    }

    pub fn shutdown_in_background(self: &Arc<Self>) {
        if self.close().is_empty() {
            self.post.shut_down();
            self.executor.stop();
        } else {
            let engine = Arc::clone(self);
            // Nobody is left to hear of an error, but for the pending asks, which get their own.
            background::spawn(async move { drop(engine.shutdown().await) });
        }
    }
}

impl Registry {
    /// Frees a kernel's name, and marks it as ending, so that nothing can find or feed it. Returns
    /// `true` to the first caller.
    fn retire(&mut self, core: &KernelCore) -> bool {
        if self.names.get(&core.charter.name) == Some(&core.id) {
            self.names.remove(&core.charter.name);
        }
        !std::mem::replace(&mut core.life.lock().ending, true)
    }
}
