//! The actors behind the `warpring` command, written with the public API alone.
//!
//! They are no API of their own: the crates that use them pin this one's exact version.

#![no_std]
#![forbid(unsafe_code)]

#[doc(hidden)]
pub mod bench;
#[doc(hidden)]
pub mod conformance;
#[doc(hidden)]
pub mod monitor;
#[doc(hidden)]
pub mod pbit;
#[doc(hidden)]
pub mod rounds;
#[doc(hidden)]
pub mod scoring;
#[doc(hidden)]
pub mod tills;

warpring_core::program!(
    #[doc(hidden)]
    /// The light actors, for which messaging is most of the work.
    pub Messaging: monitor::Series
);

warpring_core::program!(
    #[doc(hidden)]
    /// The actors of the messaging benchmarks.
    pub Benchmarks: bench::Mixer, bench::Node, bench::Source, bench::KeyedNode
);

warpring_core::program!(
    #[doc(hidden)]
    /// The actor of the benchmarks of a service.
    pub Tills: tills::Till
);

warpring_core::program!(
    #[doc(hidden)]
    /// The actors that run a network for each key.
    pub Scoring: scoring::Scorer, scoring::WideScorer
);

warpring_core::program!(
    #[doc(hidden)]
    /// The samplers of probabilistic bits.
    pub Pbit: pbit::Replicas, pbit::Enumerator
);

warpring_core::program!(
    #[doc(hidden)]
    /// Small team actors with plain answers.
    pub Conformance: conformance::Adder, conformance::Valuer, conformance::Gluer
);

warpring_core::program!(
    #[doc(hidden)]
    /// The actors of the benchmarks in rounds.
    pub InRounds: rounds::life::Cell, rounds::graph::Hops, rounds::graph::Page, rounds::circles::Agent,
        rounds::spiking::Neuron, rounds::phold::Process, rounds::queues::Server, rounds::schelling::Home,
        rounds::boids::Bird, rounds::circles::SinfAgent
);

warpring_core::program!(
    #[doc(hidden)]
    /// The actors of the Python package.
    pub Bundled: monitor::Series, bench::Mixer, rounds::life::Cell, rounds::graph::Hops, rounds::graph::Page,
        rounds::circles::Agent, rounds::spiking::Neuron, rounds::phold::Process, rounds::schelling::Home,
        rounds::boids::Bird, rounds::queues::Server, scoring::Scorer, scoring::WideScorer, conformance::Adder
);
