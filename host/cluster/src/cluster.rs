//! The connection to a cluster, and its settings.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_nats::{Client, ConnectOptions, ServerAddr};
use percent_encoding::percent_decode_str;
use warpring::protocol::{AnyPartitionedKernel, EventQueue, Exchange};
use warpring::{Kernels, Migrations, PartitionedKernel, Runtime};
use warpring_core::raw::{ActorType, Keys, Layout};
use warpring_core::{Actor, Data};

use crate::client::Link;
use crate::format::{MAX_PARTITIONS, Manifest};
use crate::shared::Shared;
use crate::streams::{Streams, patiently};
use crate::{
    Error, Node, SetAside, Status, agreement, aside, manifest, notices, quiescence, resend, setup,
    witness,
};

/// A connection to a cluster. With it a process can be a client, a [node](Self::serve), or both.
#[derive(Clone)]
pub struct Cluster {
    streams: Streams,
    partitions: Option<u32>,
    replicas: Option<usize>,
    migrations: Arc<Migrations>,
    link: Arc<OnceLock<Link>>,
}

/// The settings of a [`Cluster`].
#[must_use]
pub struct ClusterBuilder {
    name: String,
    partitions: Option<u32>,
    replicas: Option<usize>,
    migrations: Migrations,
    options: ConnectOptions,
}

impl ClusterBuilder {
    /// Names the cluster, so that several can share a server. Its streams and subjects start with the name, which
    /// has letters, digits and `_`. The default is `warpring`.
    pub fn name(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Sets how many partitions a new cluster has, from 1 to 4,096. That cannot change, and no more nodes than that
    /// get work. The default is 16, or the number that the cluster has.
    pub fn partitions(self, count: u32) -> Self {
        Self { partitions: Some(count), ..self }
    }

    /// Sets on how many servers a new cluster's streams are kept. The default is 3, or 1 if the server is alone.
    pub fn replicas(self, count: usize) -> Self {
        Self { replicas: Some(count), ..self }
    }

    /// Converts what an older program has stored: on a node its states and queued messages, and on a client its events.
    pub fn migrations(self, migrations: Migrations) -> Self {
        Self { migrations, ..self }
    }

    /// Sets the credentials, TLS and other options with which [`connect`](Self::connect) reaches the server.
    pub fn nats(self, options: ConnectOptions) -> Self {
        Self { options, ..self }
    }

    /// Connects to one of the servers in a comma-separated list of URLs, such as `nats://host:4222`. A URL may have a
    /// token, or a user and a password, before an `@`. The connection is made again whenever it breaks.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, no server takes the connection, or it is older than 2.10 or has no JetStream.
    pub async fn connect(mut self, urls: &str) -> Result<Cluster, Error> {
        self.check()?;
        let (mut servers, mut options) = (Vec::new(), std::mem::take(&mut self.options));
        for url in urls.split(',') {
            // The text of a bad URL may have a secret anywhere.
            let bad = || Error::Connect("a URL is not of the form nats://host:port".into());
            let mut url = url.trim().parse::<ServerAddr>().map_err(|_| bad())?.into_inner();
            let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
            options = match (url.username(), url.password()) {
                ("", None) => options,
                (token, None) => options.token(decoded(token)),
                (user, Some(password)) => {
                    options.user_and_password(decoded(user), decoded(password))
                }
            };
            url.set_username("").and(url.set_password(None)).map_err(|()| bad())?;
            servers.push(ServerAddr::from_url(url).map_err(|_| bad())?);
        }
        let places =
            Vec::from_iter(servers.iter().map(|it| format!("{}:{}", it.host(), it.port())))
                .join(", ");
        // A server that has frozen is noticed only by its silence.
        let client = options.ping_interval(Duration::from_secs(2)).connect(servers).await;
        self.with_client(client.map_err(|error| Error::Connect(format!("{places}: {error}")))?)
    }

    /// Uses a connection that the application has made.
    ///
    /// # Errors
    ///
    /// As for [`connect`](Self::connect).
    pub fn with_client(self, client: Client) -> Result<Cluster, Error> {
        self.check()?;
        let Self { name, partitions, replicas, migrations, .. } = self;
        let streams = Streams::new(client, name);
        streams.check_server()?;
        Ok(Cluster {
            streams,
            partitions,
            replicas,
            migrations: Arc::new(migrations),
            link: Arc::default(),
        })
    }

    fn check(&self) -> Result<(), Error> {
        let is_word = self.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        Err(Error::invalid(if !is_word || !(1..=64).contains(&self.name.len()) {
            "a cluster's name has from 1 to 64 letters, digits and `_`"
        } else if self.partitions.is_some_and(|count| !(1..=MAX_PARTITIONS).contains(&count)) {
            "a cluster has from 1 to 4,096 partitions"
        } else if self.replicas.is_some_and(|count| !(1..=5).contains(&count)) {
            "a stream has from 1 to 5 replicas"
        } else {
            return Ok(());
        }))
    }
}

impl Cluster {
    /// Starts to configure a connection.
    pub fn builder() -> ClusterBuilder {
        let (migrations, options) = Default::default();
        ClusterBuilder {
            name: "warpring".into(),
            partitions: None,
            replicas: None,
            migrations,
            options,
        }
    }

    /// [Connects](ClusterBuilder::connect) with the default settings.
    ///
    /// # Errors
    ///
    /// As for that call.
    pub async fn connect(urls: &str) -> Result<Self, Error> {
        Self::builder().connect(urls).await
    }

    /// Joins the cluster as a node, and creates the cluster if there is none. The node spreads its share of the
    /// partitions over its runtimes, such as one for each GPU.
    ///
    /// All nodes have the same kernels and types. To change those, stop all nodes, and start the new ones with
    /// [migrations](ClusterBuilder::migrations) for each type that has changed. For as long as a state cannot be
    /// converted, the old program can come back with no migrations.
    ///
    /// # Errors
    ///
    /// If a type differs from the cluster's and cannot be migrated now, a setting differs, a kernel's options do not
    /// suit partitions, or the streams cannot be created. [`Error::Lost`] if the server has lost the cluster's log.
    pub async fn serve(
        &self,
        runtimes: impl IntoIterator<Item = Runtime>,
        kernels: Kernels,
    ) -> Result<Node, Error> {
        let runtimes = Vec::from_iter(runtimes);
        if runtimes.is_empty() {
            return Err(Error::invalid("a node needs at least one runtime"));
        }
        kernels.types()?;
        runtimes.iter().try_for_each(|runtime| kernels.fit(runtime))?;
        let created = setup::create(&self.streams, self.replicas).await?;
        let manifest = patiently(|| {
            agreement::for_node(&self.streams, self.partitions, &kernels, &self.migrations)
        })
        .await?;
        let shared =
            Shared::new(self.streams.clone(), manifest, kernels, Arc::clone(&self.migrations));
        setup::warn_if_lost(&self.streams, &created);
        Node::start(shared, runtimes).await
    }

    /// A handle to the cluster's kernel of this name. It needs no runtime, and no node has to be running: messages
    /// wait for one, as far as there is room.
    ///
    /// # Errors
    ///
    /// If there is no such cluster or kernel, or one of `A`'s types or `K` differs from the cluster's.
    pub async fn keyed_kernel<A: Actor, K: Data>(
        &self,
        name: &str,
    ) -> Result<PartitionedKernel<A, K>, Error> {
        let (exchange, open_events) = self.reach(name, &ActorType::of::<A>(), K::LAYOUT).await?;
        Ok(PartitionedKernel::new(name, exchange, Arc::clone(&self.migrations), open_events))
    }

    /// Like [`keyed_kernel`](Self::keyed_kernel), for types that are known only at run time.
    ///
    /// # Errors
    ///
    /// As for that call.
    pub async fn untyped_kernel(
        &self,
        name: &str,
        actor: &ActorType,
        key: &'static Layout,
    ) -> Result<AnyPartitionedKernel, Error> {
        let (exchange, open_events) = self.reach(name, actor, key).await?;
        let migrations = Arc::clone(&self.migrations);
        Ok(AnyPartitionedKernel::new(name, (*actor, key), exchange, migrations, open_events))
    }

    /// Checks a client's types. Returns where it sends to, and what opens its queues of events.
    async fn reach(
        &self,
        name: &str,
        actor: &ActorType,
        key: &Layout,
    ) -> Result<(Arc<Exchange>, Box<dyn Fn() -> Arc<EventQueue> + Send + Sync>), Error> {
        let manifest = agreement::for_client(&self.streams).await?;
        let types = manifest.kernels.iter().find(|kernel| kernel.name == name);
        types
            .ok_or_else(|| warpring::Error::NoSuchKernel(name.into()))?
            .admit_client(actor, key)?;
        let link = self.link.get_or_init(|| Link::start(&self.streams, manifest.partitions));
        link.client.look_for_halts().await;
        let exchange = Arc::clone(&link.exchange);
        let (link, number) = (Arc::clone(&self.link), Keys::partitioned_kernel(name));
        Ok((exchange, Box::new(move || link.wait().events(number))))
    }

    /// Waits until every message that was acknowledged before the call has been handled, with all that followed from
    /// it. That needs a moment at which no client's message is waiting.
    ///
    /// # Errors
    ///
    /// [`Error::Lost`] if a partition has halted. If there is no such moment in time, the reason for which no node
    /// serves a partition, or else [`TimedOut`](warpring::Error::TimedOut).
    pub async fn quiescence(&self, limit: Duration) -> Result<(), Error> {
        quiescence::wait(&self.streams, self.link.get().map(|link| &*link.client), limit).await
    }

    /// Its nodes, its partitions and their lag.
    ///
    /// # Errors
    ///
    /// If there is no such cluster, or the server does not answer.
    pub async fn status(&self) -> Result<Status, Error> {
        Status::read(&self.streams, manifest::read(&self.streams).await?.manifest).await
    }

    /// What was not handled and is kept: first the states that could not be converted, and then the oldest dead letters
    /// and other messages. It gives at most `most` entries.
    ///
    /// # Errors
    ///
    /// As for [`status`](Self::status).
    pub async fn set_aside(&self, most: usize) -> Result<Vec<SetAside>, Error> {
        aside::list(&self.streams, &manifest::read(&self.streams).await?.manifest, most).await
    }

    /// Sends the dead letters and the other messages that are set aside again, as tells and in their order. It waits
    /// until their partitions have taken them, and returns how many there were. One that fails again is kept again, and
    /// so is one that has no key or kernel to go to.
    ///
    /// # Errors
    ///
    /// As for [`status`](Self::status), and if a partition takes nothing for 30 s. What was not taken is still kept. Call
    /// it again within a day, and each message still takes effect once.
    pub async fn resend(&self) -> Result<u64, Error> {
        resend::resend(&self.streams, &manifest::read(&self.streams).await?.manifest).await
    }

    /// Deletes the dead letters, messages and batches that are set aside, and returns how many there were. That includes
    /// up to 256 states of each kernel and partition whose float key is equal to another actor's. To delete a state whose
    /// migration has failed, stop its key.
    ///
    /// # Errors
    ///
    /// As for [`status`](Self::status).
    pub async fn discard(&self) -> Result<u64, Error> {
        manifest::read(&self.streams).await?;
        aside::discard(&self.streams).await
    }

    /// Lets each halted partition go on with what the server still has, and returns their numbers. States may then be
    /// older than what clients were told, and messages may be missing or take effect twice.
    ///
    /// # Errors
    ///
    /// If there is no such cluster, or the server does not answer.
    pub async fn accept_loss(&self) -> Result<Vec<u32>, Error> {
        let streams = &self.streams;
        let partitions = match manifest::read(streams).await {
            Ok(_) => {
                let halted =
                    Vec::from_iter(patiently(|| notices::halts(streams)).await?.into_keys());
                notices::accept(streams, &halted).await.map(|()| halted)?
            }
            Err(Error::Lost(_)) => {
                setup::create(streams, self.replicas).await?;
                let witnessed = patiently(|| witness::partitions(streams)).await?;
                let partitions = witnessed.or(self.partitions).unwrap_or(agreement::PARTITIONS);
                let all = Vec::from_iter(0..partitions);
                notices::accept(streams, &all).await?;
                // The next node adds its kernels.
                manifest::write(streams, &Manifest { partitions, kernels: Vec::new() }, 0).await?;
                all
            }
            Err(error) => return Err(error),
        };
        if let Some(link) = self.link.get() {
            link.client.look_for_halts().await;
        }
        Ok(partitions)
    }
}

// These leave out the options and the client, which may have secrets.

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cluster").field(&self.streams.name).finish()
    }
}

impl fmt::Debug for ClusterBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClusterBuilder").field("name", &self.name).finish_non_exhaustive()
    }
}
