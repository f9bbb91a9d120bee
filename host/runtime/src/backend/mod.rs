//! The executors that step a runtime's workers, and the choice between them.
//!
//! A new back end is a module beside `cpu` and `cuda`, and a variant of [`Executor`].

mod cpu;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
mod devices;
mod fill;
mod layers;
mod memory;
mod program;
mod rounds;

use std::ops::Range;
use std::sync::{Arc, Weak};

use futures_lite::future;
use warpring_core::raw::{Directory, Plan, Route, WorkerMap};
use zerocopy::{FromZeros, IntoBytes};

pub use self::devices::{cpu_device, devices};
pub(crate) use self::fill::{Contents, Fill};
pub(crate) use self::layers::SlotMemory;
pub use self::program::Program;
pub(crate) use self::rounds::RoundStore;
use crate::model::{
    Alarm, Backend, Budget, Config, Error, ExecutorLimits, Gate, KernelSpec, Timeline,
};
use crate::port::{Ports, Region};
use crate::util::Releaser;

/// What an executor tells the rest of the runtime about one kernel.
pub(crate) trait Observer: Send + Sync {
    /// A worker has published a step. This fences before it reads anything.
    fn stepped(&self, worker: u32);

    /// The workers will never step again.
    #[cfg_attr(not(feature = "cuda"), expect(dead_code))]
    fn lost(&self, error: &Error);
}

/// A kernel's regions, ready for its first step.
pub(crate) struct Memory {
    shared: Arc<dyn Region>,
    private: Arc<dyn Region>,
    layers: Vec<layers::Added>,
}

/// A kernel as its executor holds it. The actors' states are freed with it.
#[derive(Clone)]
struct Job {
    ports: Arc<Ports>,
    observer: Arc<dyn Observer>,
    /// One for each worker, with the executor's addresses.
    maps: Vec<WorkerMap>,
    /// The executor's addresses of the shared and the private region.
    #[cfg_attr(not(feature = "cuda"), expect(dead_code))]
    bases: [u64; 2],
    memory: Arc<SlotMemory>,
}

/// The hash table of these jobs' routes, as a `Directory` reads it.
fn routes<'a>(jobs: impl ExactSizeIterator<Item = &'a Job>) -> Vec<Route> {
    let mut table = vec![Route::new_zeroed(); Directory::places(jobs.len())];
    jobs.for_each(|job| Directory::insert(&mut table, job.maps[0].route));
    table
}

pub(crate) enum Executor {
    Cpu(cpu::Pool),
    #[cfg(feature = "cuda")]
    Cuda(cuda::Gpu),
}

/// Evaluates one expression for whichever executor this is.
macro_rules! each {
    ($self:ident, $executor:ident => $body:expr) => {
        match $self {
            Self::Cpu($executor) => $body,
            #[cfg(feature = "cuda")]
            Self::Cuda($executor) => $body,
        }
    };
}

impl Executor {
    /// Starts the back end. If `Backend::Auto` falls back to the CPU, this also returns why.
    pub fn start(
        backend: Backend,
        program: Program,
        config: &Config,
        budget: &Arc<Budget>,
        #[cfg_attr(not(feature = "cuda"), expect(unused_variables))] timeline: &Arc<Timeline>,
    ) -> Result<(Self, Option<String>), Error> {
        let cpu = || Self::Cpu(cpu::Pool::new(program, config, Arc::clone(budget)));
        if backend == Backend::Cpu {
            return Ok((cpu(), None));
        }
        #[cfg(feature = "cuda")]
        let gpu = cuda::Gpu::start(program, config, Arc::clone(timeline)).map(Self::Cuda);
        #[cfg(not(feature = "cuda"))]
        let gpu = devices::no_cuda();
        match gpu {
            Ok(gpu) => Ok((gpu, None)),
            Err(reason) if backend == Backend::Auto => Ok((cpu(), Some(reason))),
            Err(reason) => Err(Error::Unavailable(reason)),
        }
    }

    pub fn backend(&self) -> Backend {
        match self {
            Self::Cpu(_) => Backend::Cpu,
            #[cfg(feature = "cuda")]
            Self::Cuda(_) => Backend::Cuda,
        }
    }

    pub fn name(&self) -> &str {
        each!(self, executor => &executor.name)
    }

    /// The ordinal of its GPU.
    pub fn gpu(&self) -> Option<u32> {
        match self {
            Self::Cpu(_) => None,
            #[cfg(feature = "cuda")]
            Self::Cuda(gpu) => Some(gpu.card.ordinal),
        }
    }

    #[cfg(feature = "cuda")]
    pub fn cuda(&self) -> Option<&cuda::Gpu> {
        match self {
            Self::Cpu(_) => None,
            Self::Cuda(gpu) => Some(gpu),
        }
    }

    /// Drops `guard` once the work that other code has queued on a CUDA stream is over, or on all streams
    /// if `stream` is `None`. That happens even if the future is dropped.
    ///
    /// # Safety
    ///
    /// The stream belongs to the GPU's primary context, and lasts until that work is over.
    pub unsafe fn after_others<G: Send + 'static>(
        &self,
        #[cfg_attr(not(feature = "cuda"), expect(unused_variables))] stream: Option<usize>,
        guard: G,
    ) -> future::Boxed<Result<(), Error>> {
        match self {
            Self::Cpu(_) => {
                drop(guard);
                Box::pin(future::ready(Ok(())))
            }
            #[cfg(feature = "cuda")]
            Self::Cuda(gpu) => {
                // If the thread cannot start, nobody learns when the other code's work is over, so the guard leaks.
                let (card, guard) = (gpu.card.clone(), std::mem::ManuallyDrop::new(guard));
                let waited =
                    crate::util::background::on_own_thread("warpring-wait", async move || {
                        // SAFETY: the stream is one of the primary context of this GPU, and lasts
                        // until the wait is over.
                        unsafe {
                            cuda::others::wait(
                                &card,
                                stream,
                                std::mem::ManuallyDrop::into_inner(guard),
                            )
                        }
                    });
                Box::pin(async {
                    waited.map_err(Error::no_thread)?.await.unwrap_or(Err(Error::Stopped))
                })
            }
        }
    }

    /// A function that one of the runtime's threads must call before it drops the owner of other code's
    /// memory, whose destructor may call the CUDA driver.
    pub fn before_foreign_destructors(&self) -> fn() {
        match self {
            Self::Cpu(_) => || (),
            #[cfg(feature = "cuda")]
            Self::Cuda(_) => cuda::others::prepare_for_destructors,
        }
    }

    pub fn capacity(&self) -> ExecutorLimits {
        let budget = self.budget().setting();
        ExecutorLimits { budget, ..each!(self, executor => executor.capacity()) }
    }

    /// The budget of the executor's own memory. On the CPU it is the host's.
    pub fn budget(&self) -> &Arc<Budget> {
        each!(self, executor => &executor.budget)
    }

    /// Makes a kernel's regions. `contents` are freed as they are copied.
    pub async fn allocate(&self, plan: &Plan, contents: Contents) -> Result<Memory, Error> {
        let (Contents { fills, layers }, mut releaser) = (contents, Releaser::default());
        let mut memory = each!(self, executor => executor.allocate(plan, fills).await)?;
        let (size, table) = (plan.layer_size(), plan.route().layers.table as usize);
        let (mut layers, mut first) = (layers.into_iter(), 1);
        while layers.len() != 0 {
            // The regions have the sizes that growth would give them, so that they can be given back in the same steps.
            let count = first.min((layers::DOUBLING / size).max(first / 8)).clamp(1, layers.len());
            let region = self.region(count * size).await?;
            for (at, bytes) in layers.by_ref().take(count).enumerate().filter(|it| !it.1.is_empty())
            {
                // SAFETY: the region is nobody else's yet.
                unsafe { self.upload(&region, at * size, &bytes) }.await?;
                releaser.free(bytes);
            }
            let places = layers::places(&*memory.private, &*region, count, size);
            // SAFETY: the kernel is not attached yet.
            unsafe { self.upload(&memory.private, table + 8 * first, places.as_bytes()) }.await?;
            memory.layers.push((first as u32, region));
            first += count;
        }
        Ok(memory)
    }

    /// Says that a kernel is about to be planned. A sleeping thread takes longer to wake than a small
    /// kernel takes to launch, so this wakes the thread that will get the first worker now.
    pub fn expect_launch(&self) {
        match self {
            Self::Cpu(pool) => pool.wake_for(1),
            #[cfg(feature = "cuda")]
            Self::Cuda(_) => {}
        }
    }

    /// Zeroed memory of the executor's own.
    pub async fn region(&self, size: usize) -> Result<Arc<dyn Region>, Error> {
        each!(self, executor => executor.region(size).await)
    }

    /// Copies bytes into one of the executor's regions.
    ///
    /// # Safety
    ///
    /// No step that could touch that part of the region is running.
    pub async unsafe fn upload(
        &self,
        region: &Arc<dyn Region>,
        offset: usize,
        bytes: &[u8],
    ) -> Result<(), Error> {
        // SAFETY: no step that could touch this part of the region is running.
        each!(self, executor => unsafe { executor.upload(region, offset, bytes) }.await)
    }

    /// Makes a GPU's grid leave for every copy, until the result is dropped. Use it to copy memory that warps keep their
    /// own copies of, such as a worker's state, or that gateways write even while a kernel is frozen.
    pub fn leave_for_copies(&self) -> Option<Arc<()>> {
        match self {
            Self::Cpu(_) => None,
            #[cfg(feature = "cuda")]
            Self::Cuda(gpu) => Some(gpu.leave_for_copies()),
        }
    }

    /// Makes ranges of an executor's region readable by the host. Returns the region itself on the CPU or
    /// a copy on the GPU, and where the ranges lie in it.
    pub async fn gather(
        &self,
        region: Arc<dyn Region>,
        ranges: Vec<Range<usize>>,
    ) -> Result<(Arc<dyn Region>, Vec<Range<usize>>), Error> {
        each!(self, executor => executor.gather(region, ranges).await)
    }

    /// Passes a part of one of the executor's regions, or a copy of it, to `read`.
    ///
    /// # Safety
    ///
    /// Nothing writes that part meanwhile.
    pub async unsafe fn inspect<T>(
        &self,
        region: Arc<dyn Region>,
        range: Range<usize>,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<T, Error> {
        let (mirror, mut ranges) = self.gather(region, Vec::from([range; 1])).await?;
        // SAFETY: nothing writes this part of the region meanwhile, and a copy of it is this call's own.
        Ok(read(unsafe { mirror.read(ranges.remove(0)) }))
    }

    /// A copy of the overflow page at this address.
    ///
    /// # Safety
    ///
    /// Nothing writes it meanwhile.
    pub async unsafe fn read_page(&self, page: u64) -> Result<Vec<u8>, Error> {
        // SAFETY: nothing writes the page while it is copied.
        each!(self, executor => unsafe { executor.read_page(page) }.await)
    }

    /// Starts to step a kernel. `observe` makes its observer from its ports and its memory.
    pub fn attach<O: Observer + 'static>(
        &self,
        (id, spec): (u32, Arc<KernelSpec>),
        memory: Memory,
        (clock, alarm): (&Arc<warpring_core::HlcClock>, &Arc<Alarm>),
        observe: impl FnOnce(Arc<Ports>, Weak<SlotMemory>) -> Arc<O>,
    ) -> Result<Arc<O>, Error> {
        let (plan, position, mut made) = (&spec.plan, spec.position, None);
        let bases = [memory.shared.executor_address(), memory.private.executor_address()];
        let map = |number| {
            let mut map = plan.map(id, position, number, bases);
            map.page_budget = each!(self, executor => executor.page_budget());
            map
        };
        let (budget, gate) = (Arc::clone(self.budget()), Arc::new(Gate::new(Arc::clone(alarm))));
        let slots = Arc::new(SlotMemory::new(
            &spec,
            (memory.private, memory.layers),
            (budget, Arc::clone(&gate)),
        ));
        let direct = match self {
            Self::Cpu(_) => None,
            // SAFETY: the job keeps the private region, and the service thread calls `leave_lines` before
            // it drops the job.
            #[cfg(feature = "cuda")]
            Self::Cuda(gpu) => Some(unsafe {
                crate::port::DirectWay::new(Arc::clone(&gpu.lines), bases[1], &spec.actor)
            }),
        };
        let job = |doorbells| {
            // SAFETY: `allocate` made the region, which nothing has used since.
            let ports = unsafe {
                Ports::new(
                    id,
                    Arc::clone(&spec),
                    memory.shared,
                    (doorbells, direct),
                    (Arc::clone(clock), gate),
                )
            };
            let observer =
                Arc::clone(made.insert(observe(Arc::clone(&ports), Arc::downgrade(&slots))));
            Job {
                ports,
                observer,
                maps: (0..plan.shape.workers).map(map).collect(),
                bases,
                memory: slots,
            }
        };
        each!(self, executor => executor.attach(id, &plan.shape, job))?;
        made.ok_or(Error::Stopped)
    }

    /// Waits until every later step has the attached kernels in its directory, and knows how the budget stands.
    pub async fn catch_up(&self) {
        each!(self, executor => executor.flush().await);
    }

    pub fn detach(&self, kernel: u32) {
        each!(self, executor => executor.detach(kernel));
    }

    /// Tells the executor to end. It does not wait.
    pub fn stop(&self) {
        each!(self, executor => executor.stop());
    }

    pub async fn stopped(&self) -> Result<(), Error> {
        each!(self, executor => executor.stopped().await)
    }
}
