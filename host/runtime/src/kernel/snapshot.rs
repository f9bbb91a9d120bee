//! What a frozen kernel holds beside its slots, in a form that does not depend on its workers.

use std::collections::HashMap;

use warpring_core::raw::{BufferEntry, Frame, RawAddr, ShardImage, Stamp};

use super::{BufferBytes, LiveKernel};
use crate::backend::Executor;
use crate::model::Error;

pub(crate) struct Snapshot {
    /// The latest timestamp that a worker has given out.
    pub clock: Stamp,
    pub buffers: Vec<(BufferEntry, Option<BufferBytes>)>,
}

/// A message that has been sent and not yet handled.
pub(crate) struct Queued<'a> {
    pub to: RawAddr,
    pub frame: Frame,
    pub bytes: &'a [u8],
    /// Whether it is still in its sender's outbox, and so comes after all messages in its receiver's queues.
    pub is_waiting: bool,
}

impl LiveKernel {
    /// Takes a snapshot, and passes each queued message to `each`. For each worker, those are the mailbox's messages
    /// before its entry in `heads`, then the inbox's, and then the sends in its outbox. The mailbox comes first, since
    /// it may hold restored messages of handlers. `None` if the kernel has just ended.
    ///
    /// # Safety
    ///
    /// Every kernel of the runtime is frozen. The heads have been published, and if the kernel has a
    /// stream, the gateways have taken all messages before them to the mailboxes or doors.
    pub async unsafe fn snapshot(
        &self,
        executor: &Executor,
        heads: &[u64],
        mut each: impl FnMut(Queued<'_>),
    ) -> Result<Option<Snapshot>, Error> {
        let (plan, Some(memory)) = (&self.spec().plan, self.memory.upgrade()) else {
            return Ok(None);
        };
        let _away = executor.leave_for_copies();
        let shards = Vec::from([0..plan.shape.workers as usize * plan.route().part as usize; 1]);
        let (mirror, mut shards) = executor.gather(memory.private.clone(), shards).await?;
        // SAFETY: frozen workers write neither their shards nor any overflow page. Gateways do write mailboxes, but
        // only on a GPU, where `mirror` is a copy.
        let shards: Vec<_> =
            ShardImage::all(plan, unsafe { mirror.read(shards.remove(0)) }).collect();
        for ((worker, shard), &head) in (0..).zip(&shards).zip(heads) {
            let (mut link, mut pages) = (shard.newest_page(), HashMap::new());
            while link != 0 {
                let (segment, address) = ShardImage::follow(link);
                // SAFETY: every worker is frozen, so none writes an overflow page.
                let page = unsafe { executor.read_page(address) }.await?;
                link = ShardImage::older_page(&page);
                pages.insert(segment, page);
            }
            let mut queued = |frame: Frame, bytes: &[u8]| {
                let to = RawAddr::new(
                    self.id(),
                    self.ports.index(worker, frame.actor),
                    frame.generation,
                );
                each(Queued { to, frame, bytes, is_waiting: false });
            };
            match plan.shape.stream {
                // SAFETY: the worker is frozen, and its head has been published.
                0 => unsafe { self.ports.read_mailbox(worker, head, &mut queued) },
                _ => shard.mail(head, &mut queued),
            }
            shard
                .inbox(|segment| pages.get(&segment).map(Vec::as_slice))
                .for_each(|(frame, bytes)| queued(frame, bytes));
            // SAFETY: every worker is frozen, this shard's among them.
            for (entry, bytes) in shard.waiting(&unsafe { read_spill(executor, shard) }.await?) {
                each(Queued { to: entry.receiver(), frame: entry.frame, bytes, is_waiting: true });
            }
        }
        Ok(Some(Snapshot {
            clock: shards.iter().map(|shard| shard.state().clock).max().unwrap_or_default(),
            buffers: self.buffers.list()?,
        }))
    }
}

/// Copies the pages of entries in the spill of a worker's outbox.
///
/// # Safety
///
/// The worker is frozen.
async unsafe fn read_spill(
    executor: &Executor,
    shard: &ShardImage<'_>,
) -> Result<Vec<Vec<u8>>, Error> {
    let (spill, mut pages) = (shard.spill(), Vec::new());
    for address in spill.directories.into_iter().filter(|&address| address != 0) {
        // SAFETY: only this worker writes its directory pages, and it is frozen.
        let directory = unsafe { executor.read_page(address) }.await?;
        for address in ShardImage::spill_links(&directory).take(spill.pages as usize - pages.len())
        {
            // SAFETY: only this worker writes its pages of entries, and it is frozen.
            pages.push(unsafe { executor.read_page(address) }.await?);
        }
    }
    Ok(pages)
}
