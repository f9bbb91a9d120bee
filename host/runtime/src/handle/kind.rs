//! The kinds of kernel, as the second parameter of [`Kernel`](crate::Kernel) and of
//! [`LaunchOptions`](crate::LaunchOptions). A call or an option exists only for the kinds that can serve it.
//!
//! | kind | handle | launched by | only this kind has |
//! | --- | --- | --- | --- |
//! | [`Indexed`] | `Kernel<A>` | `launch_actors`, `launch_from` | `spawn`, `room_to_spawn`, `grow` |
//! | [`Keyed<K>`] | `KeyedKernel<A, K>` | `launch_keyed`, `launch_keyed_from` | `key`, `keyed_address`, `expire_after` |
//! | [`InRounds`] | `RoundKernel<A>` | `launch_rounds` | `run`, `start`, `pause`, `resume`, `cancel`, `lend_views` |
//!
//! A function that takes a kernel of any kind needs no bound: `fn report<A: Actor, K>(kernel: &Kernel<A, K>)`.

use std::marker::PhantomData;

pub use crate::untyped::naming::{ByAddress, ByKey};

/// Actors that have the indices from 0 on, and those that are spawned beside them.
#[derive(Debug)]
pub enum Indexed {}

/// One actor for each key of type `K` that has been sent a message.
#[derive(Debug)]
pub struct Keyed<K>(PhantomData<fn(K)>);

/// Actors that have indices, and move in [rounds](warpring_core::rounds).
#[derive(Debug)]
pub enum InRounds {}

/// The kinds whose actors are launched at indices.
#[diagnostic::on_unimplemented(
    message = "a `{Self}` kernel's actors have no indices",
    note = "reach a keyed actor by `kernel.key(k)`"
)]
pub trait HasIndices: sealed::Sealed {}

impl HasIndices for Indexed {}
impl HasIndices for InRounds {}

/// The kinds whose actors run only on messages. Any number of workers can share them, and they can start from one
/// initial state.
#[diagnostic::on_unimplemented(
    message = "a kernel in rounds has one worker, and a state of its own for each actor"
)]
pub trait MessageDriven: sealed::Sealed {}

impl MessageDriven for Indexed {}
impl<K> MessageDriven for Keyed<K> {}

mod sealed {
    pub trait Sealed {}

    impl Sealed for super::Indexed {}
    impl<K> Sealed for super::Keyed<K> {}
    impl Sealed for super::InRounds {}
}
