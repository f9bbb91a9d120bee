//! The events that have come for a client's feed.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::Arc;
use std::task::Poll;

use event_listener::{Event, EventListener};
use warpring_core::Data;
use warpring_runtime::support::{Mutex, Source, decode, feed};
use warpring_runtime::{Error, Feed, Migrations};

use super::batch::{Events, RECORD_BYTES, Record};

/// One kernel's events, between their carrier and a client's feeds.
#[derive(Debug, Default)]
pub struct EventQueue {
    state: Mutex<State>,
    changed: Event,
}

#[derive(Debug, Default)]
struct State {
    records: VecDeque<Result<Events, Error>>,
    bytes: usize,
    /// How many of the first record's events have been read.
    read: usize,
    is_closed: bool,
}

impl EventQueue {
    /// Adds some events, or an error that stands for some that could not be read.
    pub fn push(&self, record: Result<Events, Error>) {
        let mut state = self.state.lock();
        state.bytes += record.as_ref().map_or(0, Record::bytes);
        state.records.push_back(record);
        drop(state);
        self.changed.notify(usize::MAX);
    }

    /// How many bytes of events are unread.
    pub fn bytes(&self) -> usize {
        self.state.lock().bytes
    }

    /// Ends the feeds, once they have given all that was added.
    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.changed.notify(usize::MAX);
    }

    /// All feeds of one queue have one type.
    pub(crate) fn feed<E: Data>(
        self: Arc<Self>,
        migrations: Arc<Migrations>,
    ) -> Feed<Result<E, Error>> {
        feed(Reader { queue: self, migrations, event: PhantomData })
    }
}

struct Reader<E> {
    queue: Arc<EventQueue>,
    migrations: Arc<Migrations>,
    event: PhantomData<fn() -> E>,
}

impl<E: Data> Reader<E> {
    fn check(&self, record: &mut Events) -> Result<(), Error> {
        let count = record.count as usize;
        let checked = match count {
            1..=RECORD_BYTES => {
                self.migrations.admit((record.event, count), &mut record.events, &[E::LAYOUT])
            }
            _ => Err("their number is out of range".into()),
        };
        checked
            .map(drop)
            .map_err(|problem| Error::Invalid(format!("{count} events cannot be read: {problem}")))
    }
}

impl<E: Data> Source<Result<E, Error>> for Reader<E> {
    fn take(&self) -> Poll<Option<Result<E, Error>>> {
        let State { records, bytes, read, is_closed } = &mut *self.queue.state.lock();
        let Some(first) = records.front_mut() else {
            return if *is_closed { Poll::Ready(None) } else { Poll::Pending };
        };
        let mut is_last = true;
        let event = first.as_mut().map_err(|error| error.clone()).and_then(|record| {
            if *read == 0 {
                *bytes -= record.bytes();
                self.check(record)?;
            }
            is_last = *read + 1 == record.count as usize;
            Ok(decode(&record.events[*read * size_of::<E>()..]))
        });
        *read = if is_last { 0 } else { *read + 1 };
        if is_last {
            records.pop_front();
        }
        Poll::Ready(Some(event))
    }

    fn listen(&self) -> EventListener {
        self.queue.changed.listen()
    }
}
