//! Copies of many actors' states at once.

use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::ops::{Bound, RangeBounds};
use std::task::Poll;

use event_listener::{Event, EventListener};
use tempfile::SpooledTempFile;
use warpring_core::raw::{RawAddr, from_bytes};
use warpring_core::{Actor, Addr, Data};
use zerocopy::IntoBytes;

use super::kind::HasIndices;
use super::{Kernel, KeyedKernel};
use crate::kernel::Slot;
use crate::model::feed::Source;
use crate::model::{CheckpointError, Error, Feed};
use crate::util::decode;
use crate::util::fork::Process;
use crate::util::lock::Mutex;

/// `stream_states` keeps a copy of more bytes than this in a temporary file.
const IN_MEMORY: usize = 16 << 20;

/// Each of these calls waits until the kernel has handled what the host sent before, unless it is
/// paused. Then it holds all the actors still between two of their messages, and copies their states.
/// To include what handlers have sent to each other, wait for
/// [`quiescence`](crate::Runtime::quiescence) first.
impl<A: Actor, K: HasIndices> Kernel<A, K> {
    /// The state at each index that the kernel was launched with. An actor that has stopped shows its last state, until
    /// a spawned one takes its slot. [`stream_states`](Self::stream_states) gives just the living, spawned ones included.
    ///
    /// For a kernel in rounds, these are the states of the living actors, in the order of their indices.
    ///
    /// # Errors
    ///
    /// If memory runs out, the kernel has ended or has stalled, or the device was lost.
    pub async fn states(&self) -> Result<Vec<A>, Error> {
        if self.untyped.live().spec().rounds.is_none() {
            return self.states_in(..).await;
        }
        let copy = |states: &mut Gathered<A>, slot: Slot<'_>| {
            if slot.is_alive() {
                gather(states, || Ok(decode(slot.state)));
            }
        };
        self.untyped.read_slots(0..u32::MAX, Ok(Vec::new()), copy).await?.0
    }

    /// The state at each of some indices that the kernel was launched with, whether or not its actor is alive.
    ///
    /// # Errors
    ///
    /// If the range goes beyond the kernel's actors, and as for [`states`](Self::states).
    pub async fn states_in(&self, indices: impl RangeBounds<u32>) -> Result<Vec<A>, Error> {
        let start = match indices.start_bound() {
            Bound::Included(&first) => first,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match indices.end_bound() {
            Bound::Included(&last) => last.checked_add(1).ok_or(Error::NoSuchActor)?,
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.actors(),
        };
        if start > end || end > self.actors() {
            return Err(Error::NoSuchActor);
        }
        let copy =
            |states: &mut Gathered<A>, slot: Slot<'_>| gather(states, || Ok(decode(slot.state)));
        self.untyped.read_slots(start..end, Ok(Vec::new()), copy).await?.0
    }

    /// The address and state of every living actor, in the order of their indices.
    ///
    /// The copy waits in a temporary file if it is large. So it takes little memory, and the actors run
    /// on while it is read.
    ///
    /// # Errors
    ///
    /// If that file cannot be written, and as for [`states`](Self::states).
    pub async fn stream_states(&self) -> Result<Feed<Result<(Addr<A>, A), Error>>, Error> {
        let kernel = self.untyped.number();
        let write = move |slot: Slot<'_>, out: &mut dyn Write| {
            out.write_all(RawAddr::new(kernel, slot.index, slot.generation).as_bytes())
        };
        self.stream(size_of::<RawAddr>(), write, |address| Ok(decode(address))).await
    }
}

impl<A: Actor, K> Kernel<A, K> {
    /// Streams the living actors. `write` stores the name of each in `size` bytes, which `read` decodes.
    async fn stream<N: 'static>(
        &self,
        size: usize,
        write: impl Fn(Slot<'_>, &mut dyn Write) -> io::Result<()> + Send + 'static,
        read: fn(&[u8]) -> Result<N, Error>,
    ) -> Result<Feed<Result<(N, A), Error>>, Error> {
        let spool = Ok((BufWriter::with_capacity(1 << 16, SpooledTempFile::new(IN_MEMORY)), 0));
        let append = move |spool: &mut io::Result<(BufWriter<_>, u64)>, slot: Slot<'_>| {
            if let Ok((out, count)) = spool
                && slot.is_alive()
            {
                *count += 1;
                if let Err(error) = write(slot, out).and_then(|()| out.write_all(slot.state)) {
                    *spool = Err(error);
                }
            }
        };
        let (spool, all_stopped) = self.untyped.read_slots(0..u32::MAX, spool, append).await?;
        let (out, count) = spool.map_err(spool_failed)?;
        let mut file = out.into_inner().map_err(|error| spool_failed(error.into_error()))?;
        file.rewind().map_err(spool_failed)?;
        let reader = SpoolReader {
            file: BufReader::with_capacity(1 << 16, file),
            left: if all_stopped { 0 } else { count },
            item: vec![0; size + size_of::<A>()],
        };
        let item = move |bytes: &[u8]| Ok((read(&bytes[..size])?, decode(&bytes[size..])));
        Ok(Feed::of(Spool(Mutex::new(reader), item), Process::current()))
    }
}

impl<A: Actor, K: Data> KeyedKernel<A, K> {
    /// Every key that has an actor, with that actor's state, in no particular order. They are copied
    /// at one moment, as for [`Kernel::states`].
    ///
    /// # Errors
    ///
    /// If memory runs out, the kernel has ended or has stalled, or the device was lost.
    pub async fn states(&self) -> Result<Vec<(K, A)>, Error> {
        self.states_of(|slot| slot.is_alive()).await
    }

    /// Those of the [`states`](Self::states) whose actors are [poisoned](crate::Policy::Poison).
    ///
    /// # Errors
    ///
    /// As for that call.
    pub async fn poisoned(&self) -> Result<Vec<(K, A)>, Error> {
        self.states_of(|slot| slot.is_poisoned).await
    }

    async fn states_of(
        &self,
        is_wanted: impl Fn(&Slot<'_>) -> bool + Send + 'static,
    ) -> Result<Vec<(K, A)>, Error> {
        let copy = move |states: &mut Gathered<(K, A)>, slot: Slot<'_>| {
            if is_wanted(&slot) {
                gather(states, || Ok((decode_key(slot.key)?, decode(slot.state))));
            }
        };
        let (states, all_stopped) =
            self.untyped.read_slots(0..u32::MAX, Ok(Vec::new()), copy).await?;
        if all_stopped { Ok(Vec::new()) } else { states }
    }

    /// The [`states`](Self::states) as a stream, which takes little memory: see [`Kernel::stream_states`].
    ///
    /// # Errors
    ///
    /// As for that call.
    pub async fn stream_states(&self) -> Result<Feed<Result<(K, A), Error>>, Error> {
        self.stream(size_of::<K>(), |slot, out| out.write_all(slot.key), decode_key).await
    }
}

/// Decodes and checks a key. A checkpoint does not hold its keys' full type, so restored keys can only be checked here.
fn decode_key<K: Data>(bytes: &[u8]) -> Result<K, Error> {
    from_bytes(bytes)
        .ok_or_else(|| CheckpointError::Corrupt("a stored key is invalid".into()).into())
}

type Gathered<T> = Result<Vec<T>, Error>;

fn gather<T>(gathered: &mut Gathered<T>, item: impl FnOnce() -> Result<T, Error>) {
    if let Ok(items) = gathered {
        let room = items.try_reserve(1);
        let room = room
            .map_err(|_| Error::Exhausted("the states do not fit in memory: stream them".into()));
        if let Err(error) = room.and_then(|()| item().map(|item| items.push(item))) {
            *gathered = Err(error);
        }
    }
}

fn spool_failed(error: io::Error) -> Error {
    Error::Exhausted(format!("cannot keep the states in a temporary file: {error}"))
}

struct SpoolReader {
    file: BufReader<SpooledTempFile>,
    /// How many items are unread, and the bytes of the latest.
    left: u64,
    item: Vec<u8>,
}

/// A feed's source, with the function that decodes an item.
struct Spool<F>(Mutex<SpoolReader>, F);

impl<T, F: Fn(&[u8]) -> Result<T, Error> + Send + Sync> Source<Result<T, Error>> for Spool<F> {
    fn take(&self) -> Poll<Option<Result<T, Error>>> {
        let SpoolReader { file, left, item } = &mut *self.0.lock();
        let Some(rest) = left.checked_sub(1) else {
            return Poll::Ready(None);
        };
        let read = file.read_exact(item).map_err(spool_failed);
        *left = if read.is_ok() { rest } else { 0 };
        Poll::Ready(Some(read.and_then(|()| self.1(item))))
    }

    /// No reader waits, since every item is there already.
    fn listen(&self) -> EventListener {
        Event::new().listen()
    }
}
