//! The actors behind the `warpring` command, written with the public API alone.

#![no_std]
#![forbid(unsafe_code)]

pub mod bench;
pub mod conformance;
pub mod monitor;
pub mod pbit;

warpring_core::program!(
    /// The light actors, for which messaging is most of the work.
    pub Messaging: monitor::Series
);

warpring_core::program!(
    /// The actors of the messaging benchmarks.
    pub Benchmarks: bench::Mixer, bench::Node, bench::Source
);

warpring_core::program!(
    /// The samplers of probabilistic bits.
    pub Pbit: pbit::Replicas, pbit::Enumerator
);

warpring_core::program!(
    /// Small team actors with plain answers.
    pub Conformance: conformance::Adder, conformance::Valuer, conformance::Gluer
);
