//! The keyed kernels that are cut into partitions, and the check of a batch against them.

use std::any::{TypeId, type_name};
use std::fmt;

use warpring_core::raw::{ActorType, Keys, Layout};
use warpring_core::{Actor, Data};
use warpring_runtime::kind::Keyed;
use warpring_runtime::untyped::{Expiry, Options, Population, Request};
use warpring_runtime::{Error, LaunchOptions, Migrations, Runtime};

use super::batch::{Changes, Run, partition_of};
use super::types::KernelTypes;

/// The keyed kernels that a [`RuntimeGroup`](crate::RuntimeGroup) or the nodes of a cluster serve.
///
/// A handler reaches one through [`KeyedAddr::partitioned`](warpring_core::KeyedAddr::partitioned), and its own also
/// through `Context::keyed_address`.
#[derive(Clone, Default)]
#[must_use]
pub struct Kernels {
    /// In the order of their names.
    pub(crate) list: Vec<Declared>,
}

#[derive(Clone)]
pub(crate) struct Declared {
    pub name: String,
    pub number: u32,
    pub actor: ActorType,
    pub actor_name: &'static str,
    /// By their tags.
    pub messages: Vec<&'static Layout>,
    pub key: &'static Layout,
    pub options: Options,
    pub expiry: Option<Expiry>,
}

/// A run whose values are valid, canonical, and of the types of the kernel at this position.
#[derive(Debug)]
pub struct Checked {
    pub(crate) kernel: usize,
    pub(crate) request: Request,
    /// The type of that kernel's actors, and the fingerprint of its keys.
    pub(crate) types: (TypeId, u64),
    pub(crate) run: Run,
}

impl Kernels {
    /// None yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a kernel with one `A` actor for each key of type `K`. The options hold for each of its partitions.
    pub fn keyed<A: Actor, K: Data>(
        mut self,
        name: &str,
        options: LaunchOptions<A, Keyed<K>>,
    ) -> Self {
        let (number, actor) = (Keys::partitioned_kernel(name), ActorType::of::<A>());
        let (options, expiry) = options.into_untyped();
        let (actor_name, messages) = (type_name::<A>(), actor.messages().collect());
        self.list.push(Declared {
            name: name.into(),
            number,
            actor,
            actor_name,
            messages,
            key: K::LAYOUT,
            options,
            expiry,
        });
        self.list.sort_by(|a, b| a.name.cmp(&b.name));
        self
    }
}

/// The calls for a [carrier](crate::protocol) of partitions.
impl Kernels {
    pub(crate) fn position(&self, number: u32) -> Result<usize, String> {
        let position = self.list.iter().position(|kernel| kernel.number == number);
        position.ok_or_else(|| format!("no partitioned kernel has the number {number:#x}"))
    }

    /// Each kernel's types, to store. It fails if a kernel cannot be cut into partitions.
    pub fn types(&self) -> Result<Vec<KernelTypes>, Error> {
        if self.list.is_empty() {
            return Err(Error::Invalid("add at least one kernel, with `Kernels::keyed`".into()));
        }
        let describe = |(position, kernel): (usize, &Declared)| {
            let Declared { name, number, actor, key, options, .. } = kernel;
            let empty = kernel.population(Vec::new(), Vec::new());
            let problem = match empty.problem(actor, options) {
                Some(problem) => problem,
                None if self.position(*number) != Ok(position) => {
                    "another has the same name, or one with the same hash"
                }
                None => return Ok(KernelTypes::new(name, actor, key)),
            };
            Err(Error::Invalid(format!("kernel {name:?} cannot be cut into partitions: {problem}")))
        };
        self.list.iter().enumerate().map(describe).collect()
    }

    /// Fails unless these kernels can go on from what others have stored.
    pub fn can_follow(&self, stored: &[KernelTypes], migrations: &Migrations) -> Result<(), Error> {
        stored.iter().try_for_each(|stored| {
            let own = self.list.iter().find(|own| own.name == stored.name);
            let own = own.ok_or_else(|| {
                Error::Invalid(format!("this program lacks the stored kernel {:?}", stored.name))
            })?;
            stored.admit_successor((&own.actor, own.key), migrations)
        })
    }

    /// Whether none of these states needs a migration.
    pub fn have_current_states(&self, history: &[Changes]) -> bool {
        let is_current = |it: &Changes| {
            self.position(it.kernel)
                .is_ok_and(|at| self.list[at].actor.state.fingerprint == it.state)
        };
        history.iter().all(is_current)
    }

    /// Fails unless the runtime's program lists every actor.
    pub fn fit(&self, runtime: &Runtime) -> Result<(), Error> {
        let (program, listed) = (runtime.program(), runtime.program().actor_types());
        match self.list.iter().find(|kernel| listed.iter().all(|actor| actor.id != kernel.actor.id))
        {
            Some(kernel) => Err(Error::Invalid(format!(
                "`{}` is not in the `program!` of `{}`",
                kernel.actor_name,
                program.name()
            ))),
            None => Ok(()),
        }
    }

    /// Checks a batch that is said to be for this partition, of so many, and converts its old messages.
    pub fn check(
        &self,
        batch: Vec<Run>,
        place: (u32, u32),
        migrations: &Migrations,
    ) -> Result<Vec<Checked>, String> {
        let check = |mut run: Run| {
            let position = self.position(run.kernel)?;
            let kernel = &self.list[position];
            let count = kernel.check_keys(&mut run.keys, place)?;
            if run.numbers.len() != if run.asker.is_some() { count } else { 0 } {
                return Err(format!("{count} messages have {} numbers", run.numbers.len()));
            }
            let is_ask = run.asker.is_some();
            let request = if run.message == Run::STOP && run.messages.is_empty() {
                if is_ask { Request::StopAndReply } else { Request::Stop }
            } else {
                let tag = migrations
                    .admit((run.message, count), &mut run.messages, &kernel.messages)
                    .map_err(|problem| {
                        format!("messages for kernel {:?}: {problem}", kernel.name)
                    })?;
                if is_ask { Request::Ask(tag as u16) } else { Request::Tell(tag as u16) }
            };
            Ok(Checked {
                kernel: position,
                request,
                types: (kernel.actor.id, kernel.key.fingerprint),
                run,
            })
        };
        batch.into_iter().map(check).collect()
    }
}

impl Declared {
    /// One partition of this kernel, with these first actors.
    pub fn population(&self, keys: Vec<u8>, states: Vec<u8>) -> Population {
        let (key, expiry, partition_of) = (self.key, self.expiry.clone(), Some(self.number));
        Population::Keyed { key, keys, states, poisoned: Vec::new(), expiry, partition_of }
    }

    pub fn no_changes(&self) -> Changes {
        Changes { kernel: self.number, state: self.actor.state.fingerprint, ..Changes::default() }
    }

    /// Makes sure that these are valid keys of this partition, makes them canonical, and counts them.
    pub fn check_keys(
        &self,
        keys: &mut Vec<u8>,
        (partition, partitions): (u32, u32),
    ) -> Result<usize, String> {
        let count = keys.len() / self.key.size;
        (Migrations::new().admit((self.key.fingerprint, count), keys, &[self.key]))
            .map_err(|problem| format!("keys of kernel {:?}: {problem}", self.name))?;
        match keys.chunks_exact(self.key.size).all(|key| partition_of(key, partitions) == partition)
        {
            true => Ok(count),
            false => Err(format!("a key of kernel {:?} is another partition's", self.name)),
        }
    }
}

impl fmt::Debug for Kernels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.list.iter().map(|kernel| &kernel.name)).finish()
    }
}
