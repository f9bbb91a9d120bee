//! Several runtimes in one process, each with one partition and a thread that runs its waves.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use warpring_core::raw::ActorType;
use warpring_core::{Actor, Data};
use warpring_runtime::support::{decode, spawn_thread};
use warpring_runtime::{Error, Migrations, Runtime};

use super::carrier::Carrier;
use super::handle::PartitionedKernel;
use super::kernels::Kernels;
use super::wave::Partition;

/// Keyed kernels whose actors are spread by key over several runtimes, such as one for each GPU.
///
/// A slow handler delays its own partition. If a device is lost, the calls for its keys fail, and all others go on. Dropping the group ends its runtimes.
///
/// ```
/// # use warpring_core::prelude::*;
/// # #[data] pub struct Customer { cents: u64 }
/// # #[data] pub struct Spend(u64);
/// # impl Handler<Spend> for Customer {
/// #     type Reply = u64;
/// #     fn handle(&mut self, spend: Spend, _: &mut Context<'_>) -> Result<u64, Fault> {
/// #         self.cents += spend.0;
/// #         Ok(self.cents)
/// #     }
/// # }
/// # actor!(Customer: Spend);
/// # program!(Shop: Customer);
/// use warpring::{Kernels, LaunchOptions, Program, Runtime, RuntimeGroup};
///
/// # warpring::block_on(async {
/// let runtime = |gpu| Runtime::builder(Program::cpu_only::<Shop>()).device(gpu).build();
/// let kernels = Kernels::new().keyed::<Customer, u64>("customers", LaunchOptions::default());
/// let group = RuntimeGroup::start([runtime(0)?, runtime(1)?], kernels).await?;
/// let customers = group.keyed_kernel::<Customer, u64>("customers")?;
/// assert_eq!(customers.key(4_000_000_017).ask(Spend(250)).await?, 250);
/// # group.shutdown().await })?;
/// # Ok::<(), warpring::Error>(())
/// ```
pub struct RuntimeGroup {
    runtimes: Arc<[Runtime]>,
    carrier: Arc<Carrier>,
}

impl RuntimeGroup {
    /// Launches one partition of the kernels in each runtime. Their programs must list the kernels' actors.
    ///
    /// # Errors
    ///
    /// If there is no runtime or no kernel, a kernel's options do not suit partitions, or as for
    /// [`Runtime::launch_keyed`].
    pub async fn start(
        runtimes: impl IntoIterator<Item = Runtime>,
        kernels: Kernels,
    ) -> Result<Self, Error> {
        let (runtimes, kernels, mut partitions) =
            (Arc::<[Runtime]>::from_iter(runtimes), Arc::new(kernels), Vec::new());
        let count = runtimes.len() as u32;
        if count == 0 {
            return Err(Error::Invalid("a group needs at least one runtime".into()));
        }
        for (number, runtime) in (0..).zip(&*runtimes) {
            let launch = Partition::launch(
                (runtime, 1),
                &kernels,
                (number, count),
                (Vec::new(), &Migrations::new()),
            )
            .await;
            partitions.push(launch?);
        }
        let group = Self { carrier: Carrier::new(kernels, partitions, &runtimes), runtimes };
        for number in 0..count {
            let carrier = Arc::clone(&group.carrier);
            let serve = async move || carrier.serve(number).await;
            spawn_thread("warpring-waves", serve)?;
        }
        Ok(group)
    }

    /// The runtimes, for their feeds of faults and logs, and their memory budgets.
    pub fn runtimes(&self) -> &[Runtime] {
        &self.runtimes
    }

    fn find<A: Actor, K: Data>(&self, name: &str) -> Result<usize, Error> {
        let types = self.carrier.kernels.types()?;
        let position = types.iter().position(|kernel| kernel.name == name);
        let position = position.ok_or_else(|| Error::NoSuchKernel(name.into()))?;
        types[position].admit_client(&ActorType::of::<A>(), K::LAYOUT).map(|()| position)
    }

    /// A handle to the kernel of this name.
    ///
    /// # Errors
    ///
    /// If there is none, its actors are not `A`s, or its keys are not `K`s.
    pub fn keyed_kernel<A: Actor, K: Data>(
        &self,
        name: &str,
    ) -> Result<PartitionedKernel<A, K>, Error> {
        let events = Arc::clone(&self.carrier.events[self.find::<A, K>(name)?]);
        let exchange = Arc::clone(&self.carrier.exchange);
        Ok(PartitionedKernel::new(
            name,
            exchange,
            Arc::default(),
            Box::new(move || Arc::clone(&events)),
        ))
    }

    /// Every key of that kernel that has an actor, with its state, in no particular order. Each runtime is read at
    /// a moment of its own, so wait for [`quiescence`](Self::quiescence) first.
    ///
    /// # Errors
    ///
    /// If a device was lost, and as for [`keyed_kernel`](Self::keyed_kernel).
    pub async fn states<A: Actor, K: Data>(&self, name: &str) -> Result<Vec<(K, A)>, Error> {
        let (number, mut all) =
            (self.carrier.kernels.list[self.find::<A, K>(name)?].number, Vec::new());
        for partition in &self.carrier.partitions {
            for piece in partition.states().await?.iter().filter(|piece| piece.kernel == number) {
                let keys = piece.keys.chunks_exact(size_of::<K>()).enumerate();
                all.extend(
                    keys.map(|(at, key)| {
                        (decode(key), decode(&piece.states[at * size_of::<A>()..]))
                    }),
                );
            }
        }
        Ok(all)
    }

    /// Waits for a moment at which no message is queued, being handled or on its way.
    ///
    /// # Errors
    ///
    /// If there is no such moment within `timeout`, and [`Error::Exhausted`] if there can be none for want of memory.
    pub async fn quiescence(&self, timeout: Duration) -> Result<(), Error> {
        self.carrier.quiescence(timeout).await
    }

    /// Like [`quiescence`](Self::quiescence), for a program in which every message must be handled.
    ///
    /// # Errors
    ///
    /// [`Error::DeadLetters`] if any message but an `ask` has become a dead letter since the last call, or was lost with its
    /// device. And as for `quiescence`.
    pub async fn quiescence_without_loss(&self, timeout: Duration) -> Result<(), Error> {
        self.quiescence(timeout).await?;
        self.carrier.take_dead_letters().into_result()
    }

    /// Refuses the host's messages, lets the handlers fall quiet for up to 10 s, and ends every runtime.
    ///
    /// # Errors
    ///
    /// If they did not fall quiet, and as for [`Runtime::shutdown`]. All have stopped all the same.
    pub async fn shutdown(&self) -> Result<(), Error> {
        self.carrier.refuse();
        let quiet = self.quiescence(Duration::from_secs(10)).await;
        self.carrier.close();
        let mut result = Ok(());
        for runtime in &*self.runtimes {
            result = result.and(runtime.shutdown().await);
        }
        result.and(quiet)
    }
}

impl Drop for RuntimeGroup {
    fn drop(&mut self) {
        self.carrier.refuse();
        self.carrier.close();
    }
}

impl fmt::Debug for RuntimeGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RuntimeGroup").field(&self.runtimes).finish()
    }
}
