//! The actor-to-actor rows: tokens hop from actor to actor, and each actor counts its visits.

mod actix;
mod erlang;
mod kameo;
mod node;
mod ours;
mod ractor;
mod route;

use self::actix::Actix;
use self::kameo::Kameo;
use self::node::peer;
use self::ractor::Ractor;
use self::route::Route;
use crate::contest::Contest;

pub fn ring() -> Contest {
    contest(11, Route::Ring)
}

pub fn relay() -> Contest {
    contest(5, Route::Random)
}

/// The peers are set up one at a time, because a million of their actors take gigabytes.
fn contest(rounds: usize, route: Route) -> Contest {
    Contest::new(rounds, ours::sampler(route), move || erlang::peer(route).into_iter().collect())
        .then(move || vec![peer::<Actix<true>>(route)])
        .then(move || vec![peer::<Actix<false>>(route)])
        .then(move || vec![peer::<Kameo>(route)])
        .then(move || vec![peer::<Ractor>(route)])
}
