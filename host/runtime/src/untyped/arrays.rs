//! Bulk calls and reads of states on other code's arrays, which are on the GPU if the runtime is.

use std::ops::Range;
use std::sync::Arc;

use warpring_core::Data;
use warpring_core::raw::{self, Form, Layout};

use super::launch::no_such_message;
use super::messages::Ending;
use super::{AnyKernel, BulkError, ForeignMemory};
use crate::kernel::Slot;
use crate::model::Error;
use crate::port::Region;

/// An array that has one part of each value of a call: a field, or the whole.
#[derive(Debug)]
#[must_use]
pub struct Column {
    memory: ForeignMemory<u8>,
    part: Range<usize>,
    stride: usize,
}

impl Column {
    /// A column in which each element holds the bytes `part` of a value, and begins `stride` bytes after the one
    /// before.
    pub fn new(memory: ForeignMemory<u8>, part: Range<usize>, stride: usize) -> Self {
        Self { memory, part, stride }
    }

    /// An array of whole values.
    pub fn whole<T>(memory: ForeignMemory<T>) -> Self {
        Self::new(memory.into_bytes(), 0..size_of::<T>(), size_of::<T>())
    }

    /// Fails unless the column has `count` elements, its part lies within a value of `size` bytes, and it is writable
    /// if `is_output` is set.
    fn check(&self, count: usize, size: usize, is_output: bool) -> Result<(), Error> {
        let Self { memory, part, stride } = self;
        let needed = count
            .checked_sub(1)
            .map_or(0, |last| last.saturating_mul(*stride).saturating_add(part.len()));
        let problem = if part.start > part.end || part.end > size {
            format!("a column has the bytes {part:?} of a value that has {size}")
        } else if needed > memory.size {
            format!("an array of {} bytes is too short for {count} elements", memory.size)
        } else if is_output && memory.is_read_only {
            "an array for results is read-only".into()
        } else if u32::try_from(*stride).is_err() || is_output && *stride < part.len() {
            format!("a column's elements cannot be {stride} bytes apart")
        } else {
            return Ok(());
        };
        Err(Error::Invalid(problem))
    }
}

/// A column that has been checked, and whose producer's work is over.
struct Ready {
    region: Arc<dyn Region>,
    /// Where the first element begins.
    start: usize,
    part: Range<usize>,
    stride: usize,
}

impl Ready {
    fn element(&self, item: usize) -> Range<usize> {
        self.start + item * self.stride..self.start + item * self.stride + self.part.len()
    }

    /// Copies the column's elements, from `first` on, into their part of each of the consecutive `values`, which have
    /// `size` bytes each. The column must be in the host's memory.
    fn read(&self, first: usize, values: &mut [u8], size: usize) {
        for (item, value) in (first..).zip(values.chunks_mut(size.max(1))) {
            // SAFETY: `ForeignMemory::new` asks that other code leaves the array alone during the call.
            value[self.part.clone()]
                .copy_from_slice(unsafe { self.region.read(self.element(item)) });
        }
    }

    /// The inverse of [`read`](Self::read).
    fn write(&self, first: usize, values: &[u8], size: usize) {
        for (item, value) in (first..).zip(values.chunks(size.max(1))) {
            // SAFETY: other code leaves the array alone during the call, and it is not read-only.
            unsafe {
                self.region
                    .edit(self.element(item), |to| to.copy_from_slice(&value[self.part.clone()]))
            };
        }
    }

    #[cfg(feature = "cuda")]
    fn on_device(&self) -> raw::Column {
        let address = self.region.executor_address() + self.start as u64;
        raw::Column::new(
            address,
            self.stride as u32,
            self.part.start as u32,
            self.part.len() as u32,
        )
    }
}

/// The receivers, the messages, and the replies or states.
type Groups = [Vec<Ready>; 3];

/// The arrays of a call, as the router sees them.
#[cfg(feature = "cuda")]
pub(super) struct Arrays {
    pub receivers: raw::Column,
    pub inputs: Vec<raw::Column>,
    pub outputs: Vec<raw::Column>,
    _owners: Groups,
}

#[cfg(feature = "cuda")]
impl From<Groups> for Arrays {
    fn from(groups: Groups) -> Self {
        let [receivers, inputs, outputs] =
            groups.each_ref().map(|group| Vec::from_iter(group.iter().map(Ready::on_device)));
        let receivers = receivers.first().copied().unwrap_or(raw::Column::new(0, 0, 0, 0));
        Self { receivers, inputs, outputs, _owners: groups }
    }
}

/// Adds the ranges of a value's bytes that are not padding. The type must be one for which all bit patterns are valid.
fn add_used_bytes(layout: &Layout, start: usize, used: &mut Vec<Range<usize>>) {
    match (layout.is_plain, layout.form, layout.fields) {
        (true, ..) => match used.last_mut() {
            Some(last) if last.end == start => last.end += layout.size,
            _ => used.push(start..start + layout.size),
        },
        (false, Form::Array, [element]) => (start..start + layout.size)
            .step_by(element.layout.size.max(1))
            .for_each(|start| add_used_bytes(element.layout, start, used)),
        (false, _, fields) => {
            fields.iter().for_each(|it| add_used_bytes(it.layout, start + it.offset, used))
        }
    }
}

/// Cuts the padding out of the columns of a message, and checks that they then cover each of its other bytes exactly
/// once.
fn without_padding(layout: &Layout, columns: &[Ready]) -> Result<Vec<Ready>, Error> {
    let (mut used, mut pieces) = (Vec::new(), Vec::new());
    add_used_bytes(layout, 0, &mut used);
    for (Ready { region, start, part, stride }, used) in
        columns.iter().flat_map(|it| used.iter().map(move |used| (it, used)))
    {
        let common = part.start.max(used.start)..part.end.min(used.end);
        if !common.is_empty() {
            let (region, start) = (Arc::clone(region), start + common.start - part.start);
            pieces.push(Ready { region, start, part: common, stride: *stride });
        }
    }
    check_count(&pieces)?;
    pieces.sort_by_key(|piece| piece.part.start);
    let is_whole =
        pieces.iter().flat_map(|piece| piece.part.clone()).eq(used.into_iter().flatten());
    let text = || format!("the columns do not have each field of `{}` exactly once", layout.name);
    is_whole.then_some(pieces).ok_or_else(|| Error::Invalid(text()))
}

fn check_count(columns: &[Ready]) -> Result<(), Error> {
    let (count, most) = (columns.len(), raw::Column::MAX_COUNT);
    let text =
        || format!("a value has {count} columns or runs between padding, and may have {most}");
    if count <= most { Ok(()) } else { Err(Error::Invalid(text())) }
}

/// About how many bytes the CPU back end copies out of the arrays at a time.
const ROWS_BYTES: usize = 1 << 20;

/// The arrays are [`ForeignMemory`], and none passes through the host if it is on a GPU. Each call first waits for the
/// GPU work that produces them. When the call has ended, its results are visible on every CUDA stream.
///
/// A receiver is a key, or else an index of 4 or 8 bytes. Nothing on the device checks a value, so every bit pattern
/// must be valid for the message's type, and a key must have neither floats nor padding.
impl AnyKernel {
    /// Like [`tell_all`](Self::tell_all), for the first `count` elements of the columns.
    pub async fn tell_array(
        &self,
        tag: u16,
        count: usize,
        receivers: Column,
        messages: Vec<Column>,
    ) -> Result<(), Error> {
        self.send_array(tag, count, [vec![receivers], messages], None)
            .await
            .map_err(|(error, _)| error)
    }

    /// Like [`ask_all`](Self::ask_all), for the first `count` elements of the columns. After an error, every message
    /// before its position has its reply.
    pub async fn ask_array(
        &self,
        tag: u16,
        count: usize,
        receivers: Column,
        messages: Vec<Column>,
        replies: Vec<Column>,
    ) -> Result<(), BulkError> {
        self.send_array(tag, count, [vec![receivers], messages], Some(replies)).await
    }

    /// Copies the [`states`](Self::states), or a keyed kernel's living actors, to the first `room` elements of the
    /// columns. Returns how many actors there are, which may be more.
    pub async fn states_into(
        &self,
        room: usize,
        keys: Option<Column>,
        states: Vec<Column>,
    ) -> Result<usize, Error> {
        if keys.is_some() && self.key.is_none() {
            return Err(Error::Invalid(format!("kernel {:?} has no keys", self.name())));
        }
        let (size, columns) =
            (self.actor_type().state.size, [Vec::from_iter(keys), Vec::new(), states]);
        let groups = self.prepare(room, columns, [0, size], true).await?;
        let only_living = self.key.is_some() || self.is_in_rounds();
        let indices = 0..if only_living { u32::MAX } else { self.actors() };
        #[cfg(feature = "cuda")]
        if self.pin.engine.executor.cuda().is_some() {
            let export = async move |executor: &crate::backend::Executor,
                                     thaw,
                                     reader: crate::kernel::SlotReader| {
                let Some(gpu) =
                    executor.cuda().filter(|_| !(only_living && reader.restarts.all_stopped))
                else {
                    return Ok(0);
                };
                // SAFETY: `thaw` holds the kernel frozen, and `prepare` has checked the room.
                let count = unsafe {
                    super::parcels::export::export(gpu, &reader, only_living, (groups.into(), room))
                }
                .await;
                drop(thaw);
                count
            };
            return self.pin.engine.with_frozen(&self.pin.kernel, indices, export).await;
        }
        let copy = move |count: &mut usize, slot: Slot<'_>| {
            let [keys, _, states] = &groups;
            if (slot.is_alive() || !only_living) && *count < room {
                keys.iter().for_each(|column| column.write(*count, slot.key, slot.key.len()));
                states.iter().for_each(|column| column.write(*count, slot.state, size));
            }
            *count += usize::from(slot.is_alive() || !only_living);
        };
        let (count, all_stopped) = self.read_slots(indices, 0, copy).await?;
        Ok(if all_stopped && only_living { 0 } else { count })
    }

    /// Checks the columns of the receivers, the inputs and the outputs, and waits for the GPU work that produces them.
    async fn prepare(
        &self,
        count: usize,
        columns: [Vec<Column>; 3],
        [input_size, output_size]: [usize; 2],
        writes_receivers: bool,
    ) -> Result<Groups, Error> {
        let receiver_sizes = self.key.map_or([4, 8], |key| [key.size; 2]);
        if let Some(Column { part, .. }) = columns[0]
            .iter()
            .find(|it| it.part.start != 0 || !receiver_sizes.contains(&it.part.end))
        {
            let wanted = self.key.map_or("an index of 4 or 8 bytes", |key| key.name);
            return Err(Error::Invalid(format!(
                "a receiver has the bytes {part:?}, and must be a whole `{wanted}`"
            )));
        }
        let kinds =
            [(receiver_sizes[1], writes_receivers), (input_size, false), (output_size, true)];
        let (mut groups, mut streams) = (Groups::default(), Vec::new());
        for ((columns, group), (size, is_output)) in columns.into_iter().zip(&mut groups).zip(kinds)
        {
            for column in columns {
                column.check(count, size, is_output)?;
                let Column { memory, part, stride } = column;
                if count != 0 && !part.is_empty() {
                    let (region, stream) = memory.into_region(&self.pin.engine, 1)?;
                    streams.push(stream);
                    group.push(Ready { region, start: 0, part, stride });
                }
            }
        }
        check_count(&groups[2])?;
        streams.sort_unstable();
        streams.dedup();
        for stream in streams {
            let owners = Vec::from_iter(groups.iter().flatten().map(|it| Arc::clone(&it.region)));
            // SAFETY: only `ForeignMemory::after` sets a stream, which is one of the GPU's primary context and lasts
            // until the wait is over.
            unsafe { self.pin.engine.executor.after_others(stream, owners) }.await?;
        }
        Ok(groups)
    }

    async fn send_array(
        &self,
        tag: u16,
        count: usize,
        [receivers, messages]: [Vec<Column>; 2],
        replies: Option<Vec<Column>>,
    ) -> Result<(), BulkError> {
        let is_ask = replies.is_some();
        let prepared = async {
            let types @ [message, reply] =
                (self.actor_type().handler)(tag.into()).ok_or_else(no_such_message)?;
            if !message.accepts_any_bytes {
                let text =
                    "has a `bool`, an enum or a container, which an array cannot have: use numbers";
                return Err(Error::Invalid(format!("`{}` {text}", message.name)));
            } else if let Some(key) = self.key.filter(|key| !key.is_plain || key.has_floats) {
                return Err(Error::Invalid(format!(
                    "the key `{}` is not just integers, so an array cannot have it",
                    key.name
                )));
            }
            let columns = [receivers, messages, replies.unwrap_or_default()];
            let mut groups =
                self.prepare(count, columns, [message.size, reply.size], false).await?;
            if count != 0 {
                groups[1] = without_padding(message, &groups[1])?;
            }
            Ok((types, groups))
        };
        let ([message, reply], groups) = prepared.await.map_err(|error| (error, None))?;
        if count == 0 {
            return Ok(());
        }
        #[cfg(feature = "cuda")]
        if self.pin.engine.executor.cuda().is_some() {
            let (items, receiver_size) = (self.items(), groups[0][0].part.len());
            let format = super::parcels::Format {
                tag,
                items,
                receiver_size,
                message,
                reply: is_ask.then_some(reply),
            };
            let pipeline = self.pipeline(format, count, Some(groups.into())).await;
            return pipeline
                .map_err(|error| (error, None))?
                .send_bytes(count, [&[], &[]], &mut [])
                .await
                .into_result();
        }

        self.send_rows(tag, count, &groups, ([message, reply], is_ask)).await
    }

    /// Sends columns that are in the host's memory, by copying them into whole messages, a batch at a time.
    async fn send_rows(
        &self,
        tag: u16,
        count: usize,
        [receivers, messages, replies]: &Groups,
        ([message, reply], is_ask): ([&Layout; 2], bool),
    ) -> Result<(), BulkError> {
        let receiver_size = receivers[0].part.len();
        let rows = (ROWS_BYTES / (receiver_size + message.size + reply.size)).max(1);
        let mut all = Ending { first_failure: None, result: Ok(()) };
        for first in (0..count).step_by(rows) {
            let rows = rows.min(count - first);
            let read = |columns: &[Ready], size: usize| {
                let mut values = vec![0; rows * size];
                columns.iter().for_each(|column| column.read(first, &mut values, size));
                values
            };
            let (mut names, values) =
                (read(receivers, receiver_size), read(messages, message.size));
            if self.key.is_none() && receiver_size != u32::LAYOUT.size {
                let narrow = |&wide| {
                    u32::try_from(u64::from_le_bytes(wide)).unwrap_or(u32::MAX).to_le_bytes()
                };
                names = names.as_chunks().0.iter().flat_map(narrow).collect();
            }
            if !is_ask {
                self.tell_all(tag, &names, &values).await.map_err(|error| (error, None))?;
                continue;
            }
            // A message that fails leaves its reply as it was.
            let mut answers = read(replies, reply.size);
            let ending = self.ask_bytes(tag, &names, &values, &mut answers).await;
            replies.iter().for_each(|column| column.write(first, &answers, reply.size));
            let failure = ending.first_failure.map(|(error, at)| (error, at.map(|at| first + at)));
            all = Ending { first_failure: all.first_failure.or(failure), result: ending.result };
            if all.result.is_err() {
                break;
            }
        }
        all.into_result()
    }
}
