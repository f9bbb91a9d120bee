//! The keyed kernels that are cut into partitions.

use std::any::type_name;
use std::fmt;

use foldhash::HashSet;
use warpring_core::raw::{ActorType, Keys, Layout};
use warpring_core::{Actor, Data};
use warpring_runtime::kind::Keyed;
use warpring_runtime::untyped::{Expiry, Options, Population};
use warpring_runtime::{Error, LaunchOptions, Migrations, Runtime};

use super::batch::Changes;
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
            let empty = kernel.population(Changes::default());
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
}

impl Declared {
    /// One partition of this kernel, with these first actors.
    pub fn population(&self, Changes { keys, states, poisoned, .. }: Changes) -> Population {
        let (key, expiry, partition_of) = (self.key, self.expiry.clone(), Some(self.number));
        let poisoned = HashSet::from_iter(poisoned.chunks_exact(key.size));
        let positions = (0..).zip(keys.chunks_exact(key.size));
        let poisoned = positions.filter(|(_, key)| poisoned.contains(key)).map(|it| it.0).collect();
        Population::Keyed { key, keys, states, poisoned, expiry, partition_of }
    }

    pub fn no_changes(&self) -> Changes {
        Changes { kernel: self.number, state: self.actor.state.fingerprint, ..Changes::default() }
    }

    /// Makes sure that these are valid keys, clears their padding, and counts them.
    pub fn check_keys(&self, keys: &mut Vec<u8>) -> Result<usize, String> {
        let count = keys.len() / self.key.size;
        (Migrations::new().admit((self.key.fingerprint, count), keys, &[self.key]))
            .map_err(|problem| format!("keys of kernel {:?}: {problem}", self.name))?;
        Ok(count)
    }

    /// Whether these bytes are a valid key, and not its canonical form.
    pub fn is_odd(&self, key: &[u8]) -> bool {
        self.key.has_floats
            && self.key.validate(key).is_ok()
            && self.canonicalize_key(&mut key.to_vec())
    }

    /// Gives a valid key the bytes that all equal keys share, and returns whether that has changed it.
    pub fn canonicalize_key(&self, key: &mut [u8]) -> bool {
        self.key.has_floats && {
            let before = key.to_vec();
            self.key.canonicalize_key(key);
            before != key
        }
    }
}

impl fmt::Debug for Kernels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.list.iter().map(|kernel| &kernel.name)).finish()
    }
}
