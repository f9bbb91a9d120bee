//! The events that have come for a client's feed.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Poll;

use event_listener::{Event, EventListener};
use warpring_core::raw::Layout;
use warpring_runtime::support::{Mutex, Source, feed};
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

    /// All feeds of one queue have one type, of which `read` gets valid values.
    pub(crate) fn feed<E: 'static>(
        self: Arc<Self>,
        migrations: Arc<Migrations>,
        event: &'static Layout,
        read: fn(&[u8]) -> E,
    ) -> Feed<Result<E, Error>> {
        feed(Reader { queue: self, migrations, event, read })
    }
}

struct Reader<E> {
    queue: Arc<EventQueue>,
    migrations: Arc<Migrations>,
    event: &'static Layout,
    read: fn(&[u8]) -> E,
}

impl<E> Reader<E> {
    fn check(&self, record: &mut Events) -> Result<(), Error> {
        let count = record.count as usize;
        let checked = match count {
            1..=RECORD_BYTES => {
                self.migrations.admit((record.event, count), &mut record.events, &[self.event])
            }
            _ => Err("their number is out of range".into()),
        };
        checked
            .map(drop)
            .map_err(|problem| Error::Invalid(format!("{count} events cannot be read: {problem}")))
    }
}

impl<E> Source<Result<E, Error>> for Reader<E> {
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
            Ok((self.read)(&record.events[*read * self.event.size..][..self.event.size]))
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
