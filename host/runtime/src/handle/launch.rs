//! Launching and finding kernels of each kind.

use std::any::{TypeId, type_name};

use warpring_core::raw::{ActorType, Layout, canonical_bytes};
use warpring_core::rounds::Rounds;
use warpring_core::{Actor, Data};

use super::kind::Keyed;
use super::{Kernel, KeyedKernel, LaunchOptions, RoundKernel, RoundOptions, Runtime};
use crate::engine::Population;
use crate::model::{Error, Kind, Options};
use crate::untyped::AnyKernel;

impl Runtime {
    /// Launches a kernel of `count` actors, under a name that no running kernel has.
    ///
    /// # Errors
    ///
    /// If the name is taken, the program does not list `A`, an option is out of range, memory runs
    /// out, or the runtime has stopped.
    pub async fn launch_actors<A: Actor>(
        &self,
        name: &str,
        count: u32,
        options: LaunchOptions<A>,
    ) -> Result<Kernel<A>, Error> {
        let LaunchOptions { common, spawning, .. } = options;
        let population = Population::Indexed { count: count as usize, states: None, spawning };
        self.launch_kernel(name, population, common).await
    }

    /// Launches a kernel with one actor for each of `states`, at its index. A restart gives an actor
    /// that state again.
    ///
    /// # Errors
    ///
    /// If the options have an [initial](LaunchOptions::initial) state, and as for
    /// [`launch_actors`](Self::launch_actors).
    pub async fn launch_from<A: Actor>(
        &self,
        name: &str,
        states: impl IntoIterator<Item = A>,
        options: LaunchOptions<A>,
    ) -> Result<Kernel<A>, Error> {
        let (count, states, _) = given(states.into_iter().map(|state| ((), state)))?;
        let LaunchOptions { common, spawning, .. } = options;
        let population = Population::Indexed { count, states: Some(states), spawning };
        self.launch_kernel(name, population, common).await
    }

    /// Launches a kernel that has no actors yet, and gets one for each key of type `K` that is sent a
    /// message. A key is any plain data of up to 128 bytes, and is compared by its bytes.
    ///
    /// # Errors
    ///
    /// As for [`launch_actors`](Self::launch_actors).
    pub async fn launch_keyed<A: Actor, K: Data>(
        &self,
        name: &str,
        options: LaunchOptions<A, Keyed<K>>,
    ) -> Result<KeyedKernel<A, K>, Error> {
        self.launch_keyed_from(name, [], options).await
    }

    /// Like [`launch_keyed`](Self::launch_keyed), with an actor for each `(key, state)` from the start.
    /// A restart gives an actor the state of a new key.
    ///
    /// # Errors
    ///
    /// If a key comes twice, and as for [`launch_actors`](Self::launch_actors).
    pub async fn launch_keyed_from<A: Actor, K: Data>(
        &self,
        name: &str,
        states: impl IntoIterator<Item = (K, A)>,
        options: LaunchOptions<A, Keyed<K>>,
    ) -> Result<KeyedKernel<A, K>, Error> {
        let ((_, states, keys), (options, expiry)) = (given(states)?, options.into_untyped());
        let population = Population::Keyed {
            key: K::LAYOUT,
            keys,
            states,
            poisoned: Vec::new(),
            expiry,
            partition_of: None,
        };
        self.launch_kernel(name, population, options).await
    }

    /// Launches a kernel whose actors move in [rounds](warpring_core::rounds), with one for each of `states`, at
    /// its index. All are awake, and no round runs until it is [asked for](RoundKernel::run).
    ///
    /// # Errors
    ///
    /// If the space does not fit the states, and as for [`launch_actors`](Self::launch_actors).
    pub async fn launch_rounds<A: Rounds>(
        &self,
        name: &str,
        states: impl IntoIterator<Item = A>,
        options: RoundOptions<A>,
    ) -> Result<RoundKernel<A>, Error> {
        let (count, states, _) = given(states.into_iter().map(|state| ((), state)))?;
        let (setup, options) = options.into_untyped()?;
        self.launch_kernel(name, Population::InRounds { count, states, setup }, options).await
    }

    /// Launches a kernel of any kind, whose types are known only at run time. See [`untyped`](crate::untyped).
    ///
    /// # Errors
    ///
    /// If a value is not valid for its type, and as for the typed call that launches that kind.
    pub async fn launch_untyped(
        &self,
        name: &str,
        actor: &ActorType,
        population: Population,
        options: Options,
    ) -> Result<AnyKernel, Error> {
        AnyKernel::launch(&self.engine, (name, actor), population, options).await
    }

    /// Launches a typed kernel. The population must be of the kind `K`, and made from values of the right types.
    async fn launch_kernel<A: Actor, K>(
        &self,
        name: &str,
        population: Population,
        options: Options,
    ) -> Result<Kernel<A, K>, Error> {
        let actor = (TypeId::of::<A>(), type_name::<A>());
        AnyKernel::launch_valid(&self.engine, name, actor, population, options)
            .await
            .map(Kernel::new)
    }

    /// A new handle to the running indexed kernel of this name.
    ///
    /// # Errors
    ///
    /// If there is none, its actors are not `A`s, or it is of another kind.
    pub fn kernel<A: Actor>(&self, name: &str) -> Result<Kernel<A>, Error> {
        self.find(name, &[], |kind| matches!(kind, Kind::Indexed { .. }))
    }

    /// A new handle to the running keyed kernel of this name.
    ///
    /// # Errors
    ///
    /// If there is none, its actors are not `A`s, or its keys are not `K`s.
    pub fn keyed_kernel<A: Actor, K: Data>(&self, name: &str) -> Result<KeyedKernel<A, K>, Error> {
        self.find(name, &[K::LAYOUT], |kind| matches!(kind, Kind::Keyed { .. }))
    }

    /// A new handle to the running kernel of this name, whose actors move in rounds.
    ///
    /// # Errors
    ///
    /// If there is none, its actors are not `A`s, or it is of another kind.
    pub fn round_kernel<A: Rounds>(&self, name: &str) -> Result<RoundKernel<A>, Error> {
        self.find(name, &[], |kind| matches!(kind, Kind::InRounds { .. }))
    }

    /// A new handle to the running kernel of this name, whatever its kind and its actors. A checkpoint does not hold
    /// the whole type of a key, so `keys` lists those that the kernel may have.
    ///
    /// # Errors
    ///
    /// If there is none, or its key is none of `keys`.
    pub fn untyped_kernel(&self, name: &str, keys: &[&'static Layout]) -> Result<AnyKernel, Error> {
        AnyKernel::find(&self.engine, name, keys)
    }

    /// Finds a running kernel, and checks its actor type and its kind. `is_wanted` says whether a kind is `K`.
    fn find<A: Actor, K>(
        &self,
        name: &str,
        keys: &[&'static Layout],
        is_wanted: fn(&Kind) -> bool,
    ) -> Result<Kernel<A, K>, Error> {
        let kernel = self.untyped_kernel(name, keys)?;
        let (actor, kind) = (kernel.actor_type(), &kernel.live().spec().kind);
        let problem = match kind {
            _ if actor.id != TypeId::of::<A>() => {
                format!("has `{}` actors, not `{}`", actor.state.name, A::LAYOUT.name)
            }
            _ if is_wanted(kind) => return Ok(Kernel::new(kernel)),
            Kind::Indexed { .. } => {
                "has no keys and no rounds: find it with `Runtime::kernel`".into()
            }
            Kind::Keyed { .. } => "has keys: find it with `Runtime::keyed_kernel`".into(),
            Kind::InRounds { .. } => "moves in rounds: find it with `Runtime::round_kernel`".into(),
        };
        Err(Error::Invalid(format!("kernel {name:?} {problem}")))
    }
}

/// How many actors there are, and the bytes of their states and of their keys.
fn given<A: Actor, K: Data>(
    actors: impl IntoIterator<Item = (K, A)>,
) -> Result<(usize, Vec<u8>, Vec<u8>), Error> {
    let (mut count, mut states, mut keys) = (0, Vec::new(), Vec::new());
    for (mut key, mut state) in actors {
        (states.try_reserve(size_of::<A>()).and(keys.try_reserve(size_of::<K>())))
            .map_err(|_| Error::Exhausted("the states do not fit in memory".into()))?;
        states.extend_from_slice(canonical_bytes(&mut state));
        keys.extend_from_slice(canonical_bytes(&mut key));
        count += 1;
    }
    Ok((count, states, keys))
}
