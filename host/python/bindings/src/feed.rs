//! Feeds of any kind of item, for `waiting.py`.

use std::pin::Pin;
use std::sync::Arc;

use async_lock::Mutex;
use pyo3::prelude::*;
use warpring::{DeadLetter, DeadReason, Error, Missed};

use crate::errors::raise;
use crate::reports::Fields;
use crate::task::Task;
use crate::types::Type;

/// What a feed gives to Python.
#[derive(IntoPyObject)]
pub(crate) enum Item {
    Value(Vec<u8>),
    Report(Fields),
    DeadLetter(Letter),
    Text(String),
}

/// The fields of Python's `DeadLetter`. A key is the fingerprint of its type, and its bytes.
#[derive(IntoPyObject)]
pub(crate) struct Letter {
    kernel: String,
    index: u32,
    key: Option<(u64, Vec<u8>)>,
    message: Option<(Type, Vec<u8>)>,
    reason: &'static str,
    code: Option<u32>,
    text: String,
}

impl From<Vec<u8>> for Item {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Value(bytes)
    }
}

impl From<Fields> for Item {
    fn from(fields: Fields) -> Self {
        Self::Report(fields)
    }
}

impl From<String> for Item {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<DeadLetter> for Item {
    fn from(letter: DeadLetter) -> Self {
        let (reason, code) = match letter.reason() {
            DeadReason::Faulted(fault) => ("faulted", Some(fault.code())),
            DeadReason::Panicked => ("panicked", None),
            DeadReason::Terminated => ("terminated", None),
            DeadReason::Undeliverable => ("undeliverable", None),
            DeadReason::NoRoom => ("no_room", None),
            DeadReason::Poisoned => ("poisoned", None),
            _ => ("stopped", None),
        };
        Self::DeadLetter(Letter {
            kernel: letter.kernel().into(),
            index: letter.index(),
            key: letter.untyped_key().map(|(kind, bytes)| (kind, bytes.into())),
            message: letter.untyped_message().map(|(kind, bytes)| (Type(kind), bytes.into())),
            reason,
            code,
            text: letter.describe(),
        })
    }
}

/// The error that stands for the items that a full feed has dropped.
pub(crate) fn missed(Missed(count): Missed) -> Error {
    Error::Exhausted(format!(
        "{count} items were missed, since the feed was full: raise its `capacity`"
    ))
}

type Next = Option<Result<Item, Error>>;

trait Source: Send {
    fn next(&mut self) -> Pin<Box<dyn Future<Output = Next> + Send + '_>>;
    fn try_next(&mut self) -> Next;
}

impl<T: 'static, U: Into<Item>> Source for (warpring::Feed<T>, fn(T) -> Result<U, Error>) {
    fn next(&mut self) -> Pin<Box<dyn Future<Output = Next> + Send + '_>> {
        Box::pin(async { Some(self.1(self.0.next().await?).map(U::into)) })
    }

    fn try_next(&mut self) -> Next {
        Some(self.1(self.0.try_next()?).map(U::into))
    }
}

struct Reader {
    source: Box<dyn Source>,
    /// An error that came after some items of a `take`, and is given by the next call.
    error: Option<Error>,
}

#[pyclass(frozen)]
pub(crate) struct Feed(Arc<Mutex<Reader>>);

impl Feed {
    pub fn new<T: 'static, U: Into<Item> + 'static>(
        feed: warpring::Feed<T>,
        convert: fn(T) -> Result<U, Error>,
    ) -> Self {
        Self(Arc::new(Mutex::new(Reader { source: Box::new((feed, convert)), error: None })))
    }

    /// Passes on the items that are there, up to the first error. A reader that is waiting comes first.
    fn take_each(&self, mut each: impl FnMut(Item)) -> PyResult<()> {
        let Some(mut reader) = self.0.try_lock() else { return Ok(()) };
        let mut has_taken = false;
        while reader.error.is_none()
            && let Some(item) = reader.source.try_next()
        {
            has_taken |= item.is_ok();
            reader.error = item.map(&mut each).err();
        }
        reader.error.take_if(|_| !has_taken).map_or(Ok(()), |error| Err(raise(error)))
    }
}

#[pymethods]
impl Feed {
    /// Its result is `None` at the end.
    fn next(&self) -> Task {
        let reader = Arc::clone(&self.0);
        Task::new(async move {
            let mut reader = reader.lock().await;
            match reader.error.take() {
                Some(error) => Err(error),
                None => reader.source.next().await.transpose(),
            }
        })
    }

    /// The items that are there.
    fn ready(&self) -> PyResult<Vec<Item>> {
        let mut items = Vec::new();
        self.take_each(|item| items.push(item)).map(|()| items)
    }

    /// The bytes of the values that are there.
    fn take(&self) -> PyResult<Vec<u8>> {
        let mut bytes = Vec::new();
        let add = |item| {
            if let Item::Value(value) = item {
                bytes.extend(value);
            }
        };
        self.take_each(add).map(|()| bytes)
    }
}
