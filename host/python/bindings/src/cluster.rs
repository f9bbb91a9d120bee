//! A cluster's client, for `cluster.py`.

use std::sync::Arc;
use std::time::Duration;

use pyo3::prelude::*;
use warpring_cluster::{Cluster, Error};

use crate::errors::{exception, raise};
use crate::sender::{Sender, Target};
use crate::task::{Task, wait};
use crate::types::{Actor, Catalog, Type};

fn raise_any(error: Error) -> PyErr {
    match error {
        Error::Runtime(error) => raise(error),
        other => exception("ClusterError", other.to_string(), None, None),
    }
}

/// The thread on which the connection's tasks run.
struct Carrier {
    threads: Option<tokio::runtime::Runtime>,
    process: u32,
}

impl Carrier {
    fn run<T, F>(&self, work: F) -> impl Future<Output = Result<T, Error>> + Send + use<T, F>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        // A child of `fork` does not have the thread.
        let threads = self.threads.as_ref().filter(|_| self.process == std::process::id());
        let task = threads.map(|threads| threads.spawn(work));
        let stopped = || Error::from(warpring::Error::Stopped);
        async move { task.ok_or_else(stopped)?.await.map_err(|_| stopped())? }
    }
}

impl Drop for Carrier {
    /// It does not wait for the thread, which a child of `fork` does not have.
    fn drop(&mut self) {
        self.threads.take().into_iter().for_each(tokio::runtime::Runtime::shutdown_background);
    }
}

#[pyclass(frozen)]
pub(crate) struct Client {
    cluster: Cluster,
    carrier: Arc<Carrier>,
}

#[pymethods]
impl Client {
    #[new]
    fn new(py: Python<'_>, catalog: &Catalog, urls: String, name: &str) -> PyResult<Self> {
        let mut threads = tokio::runtime::Builder::new_multi_thread();
        threads.worker_threads(1).thread_name("warpring-client").enable_all();
        let carrier =
            Arc::new(Carrier { threads: Some(threads.build()?), process: std::process::id() });
        let migrations = catalog.migrations.map(|make| make()).unwrap_or_default();
        let builder = Cluster::builder().name(name).migrations(migrations);
        let cluster = wait(py, carrier.run(async move { builder.connect(&urls).await }))?;
        Ok(Self { cluster: cluster.map_err(raise_any)?, carrier })
    }

    fn kernel(&self, py: Python<'_>, name: String, actor: Actor, key: Type) -> PyResult<Sender> {
        let cluster = self.cluster.clone();
        let find = async move { cluster.untyped_kernel(&name, &actor.0, key.0).await };
        let kernel = wait(py, self.carrier.run(find))?.map_err(raise_any)?;
        Ok(Sender::new(Target::Partitioned(kernel), self.carrier.clone()))
    }

    fn wait_until_quiet(&self, timeout: Duration) -> Task {
        let cluster = self.cluster.clone();
        let quiet = self.carrier.run(async move { cluster.quiescence(timeout).await });
        Task::with(quiet, |result| result.map_err(raise_any))
    }
}
