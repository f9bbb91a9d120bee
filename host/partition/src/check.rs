//! The check of a batch against the kernels, which decides what becomes of each message.

use std::any::TypeId;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use warpring_runtime::Migrations;
use warpring_runtime::untyped::Request;

use super::batch::{Run, partition_of};
use super::kernels::{Declared, Kernels};

/// A run whose values are valid and canonical, for the kernel at this position.
#[derive(Clone, Debug)]
pub struct Checked {
    pub(crate) kernel: usize,
    pub(crate) task: Task,
    /// The type of that kernel's actors, and the fingerprint of its keys.
    types: (TypeId, u64),
    count: usize,
    pub(crate) run: Run,
}

/// What a wave does with some messages.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Task {
    Handle(Request),
    /// They were sent to a key that is not canonical, and the canonical one is another partition's.
    PassOn,
    /// They are kept, for this reason.
    SetAside(String),
    /// The state of their key is parked.
    Poisoned,
    /// They drop the parked states of keys that are not canonical.
    Drop,
}

impl Checked {
    /// How many messages it has.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Some of its messages, which must be at least one.
    pub fn slice(&self, range: Range<usize>) -> Self {
        let (task, count) = (self.task.clone(), range.len());
        Self { task, count, run: self.run.slice(range, self.count), ..*self }
    }

    /// Makes a wave keep these messages for this reason, and not handle them.
    #[must_use]
    pub fn set_aside(self, reason: &str) -> Self {
        Self { task: Task::SetAside(reason.into()), ..self }
    }

    pub(crate) fn is_of(&self, kernels: &Kernels) -> bool {
        let kernel = kernels.list.get(self.kernel);
        kernel.is_some_and(|it| self.types == (it.actor.id, it.key.fingerprint))
    }

    pub(crate) fn key(&self, at: usize) -> &[u8] {
        let size = self.run.keys.len() / self.count;
        &self.run.keys[at * size..][..size]
    }

    /// Cuts it into pieces, in order. `task_of` gives the task of the message at a position, unless it keeps its own.
    pub(crate) fn divide(&self, task_of: impl FnMut(usize) -> Option<Task>) -> Vec<Self> {
        let (tasks, mut start) = (Vec::from_iter((0..self.count).map(task_of)), 0);
        let piece = |alike: &[Option<Task>]| {
            let piece = self.slice(start..start + alike.len());
            start += alike.len();
            Self { task: alike[0].clone().unwrap_or(piece.task), ..piece }
        };
        tasks.chunk_by(PartialEq::eq).map(piece).collect()
    }
}

/// Calls a migration, and gives the words of its panic as the outer error.
pub(crate) fn guarded<T>(migrate: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(migrate)).map_err(|panic| {
        let words = panic.downcast_ref::<String>().map(String::as_str);
        let words = words.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        format!("its migration panicked: {}", String::from_iter(words.chars().take(200)))
    })
}

impl Kernels {
    /// For a [carrier](crate::protocol): checks a batch that is said to be for this partition, of so many, and converts
    /// its old messages. A wave sets aside each message whose migration has panicked, and handles the others.
    pub fn check(
        &self,
        batch: Vec<Run>,
        (partition, partitions): (u32, u32),
        migrations: &Migrations,
    ) -> Result<Vec<Checked>, String> {
        let mut all = Vec::new();
        for mut run in batch {
            let position = self.position(run.kernel)?;
            let kernel = &self.list[position];
            let count = kernel.check_keys(&mut run.keys)?;
            if run.numbers.len() != if run.asker.is_some() { count } else { 0 } {
                return Err(format!("{count} messages have {} numbers", run.numbers.len()));
            }
            let (is_own, mut has_strays) =
                (|key: &[u8]| partition_of(key, partitions) == partition, false);
            let types = (kernel.actor.id, kernel.key.fingerprint);
            if run.message == Run::DROP
                && run.keys.chunks_exact(kernel.key.size).all(|key| kernel.is_odd(key))
            {
                let whole = Checked { kernel: position, task: Task::Drop, types, count, run };
                all.extend((count != 0).then_some(whole));
                continue;
            }
            for key in run.keys.chunks_exact_mut(kernel.key.size) {
                if !is_own(key) {
                    return Err(format!(
                        "a key of kernel {:?} is another partition's",
                        kernel.name
                    ));
                }
                has_strays |= kernel.canonicalize_key(key) && !is_own(key);
            }
            for (task, run, count) in convert(kernel, run, count, migrations)? {
                let whole = Checked { kernel: position, task, types, count, run };
                match has_strays {
                    true => all.extend(
                        whole.divide(|at| (!is_own(whole.key(at))).then_some(Task::PassOn)),
                    ),
                    false => all.extend((count != 0).then_some(whole)),
                }
            }
        }
        Ok(all)
    }
}

/// Converts a run of `count` messages to the kernel's types. If a migration panics, each message becomes a run.
fn convert(
    kernel: &Declared,
    mut run: Run,
    count: usize,
    migrations: &Migrations,
) -> Result<Vec<(Task, Run, usize)>, String> {
    let is_ask = run.asker.is_some();
    let without_handler = match run.message {
        Run::STOP => Some(if is_ask { Request::StopAndReply } else { Request::Stop }),
        Run::CLEAR => Some(if is_ask { Request::ClearAndReply } else { Request::Clear }),
        _ => None,
    };
    if let Some(request) = without_handler.filter(|_| run.messages.is_empty()) {
        return Ok(vec![(Task::Handle(request), run, count)]);
    }
    let task = match guarded(|| admit(kernel, &mut run, count, migrations)) {
        Ok(Ok(tag)) => {
            run.message = kernel.messages[tag].fingerprint;
            Task::Handle(if is_ask { Request::Ask(tag as u16) } else { Request::Tell(tag as u16) })
        }
        Ok(Err(problem)) => {
            return Err(format!("messages for kernel {:?}: {problem}", kernel.name));
        }
        Err(reason) if count == 1 => Task::SetAside(reason),
        Err(_) => {
            let one = |at| convert(kernel, run.slice(at..at + 1, count), 1, migrations);
            return Ok((0..count).map(one).collect::<Result<Vec<_>, _>>()?.concat());
        }
    };
    Ok(vec![(task, run, count)])
}

/// Converts a run's messages, and returns their tag.
///
/// A send that no kernel took was kept with padding up to a multiple of 8 bytes, since its sender did not know its type.
/// Migrations admit only the type's own size, so each possible one is tried.
fn admit(
    kernel: &Declared,
    run: &mut Run,
    count: usize,
    migrations: &Migrations,
) -> Result<usize, String> {
    let kind = (run.message, count);
    let admit = |messages: &mut Vec<u8>| migrations.admit(kind, messages, &kernel.messages);
    let stride = run.messages.len().checked_div(count).unwrap_or(0);
    let may_be_padded =
        stride != 0 && stride.is_multiple_of(8) && stride * count == run.messages.len();
    admit(&mut run.messages).or_else(|problem| {
        for size in if may_be_padded { stride - 7..stride } else { 0..0 } {
            let cut = run.messages.chunks_exact(stride).flat_map(|message| &message[..size]);
            let mut messages = cut.copied().collect();
            if let Ok(tag) = admit(&mut messages) {
                run.messages = messages;
                return Ok(tag);
            }
        }
        Err(problem)
    })
}
