//! Launching and finding a kernel.

use std::any::TypeId;
use std::sync::Arc;

use warpring_core::raw::{ActorType, Layout};

use super::AnyKernel;
use super::values::check;
use crate::engine::{Engine, Population, RoundSetup};
use crate::model::{Error, KeyType, Options, Space};

impl AnyKernel {
    /// Checks every value, and launches a kernel.
    pub(crate) async fn launch(
        engine: &Arc<Engine>,
        (name, actor): (&str, &ActorType),
        mut population: Population,
        mut options: Options,
    ) -> Result<Self, Error> {
        // Anybody can make an `ActorType`, so only the program's own copy is trusted. The engine refuses a type that
        // the program lacks.
        let own = engine.program.catalog.actors().find(|(_, own)| own.id == actor.id);
        if let Some((_, own)) = &own {
            options.initial.iter_mut().try_for_each(|state| check(own.state, state, 1))?;
            if let Some((layout, settings)) = own.settings.zip(options.settings.as_mut()) {
                check(layout, settings, 1)?;
            }
            check_population(&mut population, own)?;
        }
        Self::launch_valid(engine, name, (actor.id, actor.state.name), population, options).await
    }

    /// Launches actors of the type with this id and name, from values that are known to be valid and canonical.
    pub(crate) async fn launch_valid(
        engine: &Arc<Engine>,
        name: &str,
        actor: (TypeId, &str),
        population: Population,
        options: Options,
    ) -> Result<Self, Error> {
        let key = if let Population::Keyed { key, .. } = population { Some(key) } else { None };
        Ok(Self::new(engine.launch(name, actor, population, options).await?, key))
    }

    /// The running kernel of this name. If it is keyed, its key must be one of `keys`.
    pub(crate) fn find(
        engine: &Arc<Engine>,
        name: &str,
        keys: &[&'static Layout],
    ) -> Result<Self, Error> {
        let pin = engine.find(name)?;
        let Some(key) = pin.kernel.spec().kind.key() else {
            return Ok(Self::new(pin, None));
        };
        let problem = match (keys.iter().find(|layout| KeyType::new(layout) == *key), keys) {
            (Some(layout), _) => return Ok(Self::new(pin, Some(layout))),
            _ if keys.iter().any(|layout| layout.name == key.name) => {
                " of another layout or version".into()
            }
            (None, []) => ": find it with `Runtime::keyed_kernel`".into(),
            (None, [wanted]) => format!(", not `{}`", wanted.name),
            (None, _) => ", which the caller does not know".into(),
        };
        Err(Error::Invalid(format!("kernel {name:?} has `{}` keys{problem}", key.name)))
    }
}

fn check_population(population: &mut Population, actor: &ActorType) -> Result<(), Error> {
    match population {
        Population::Indexed { count, states, .. } => {
            states.iter_mut().try_for_each(|states| check(actor.state, states, *count))
        }
        Population::Keyed { key, keys, states, expiry, .. } => {
            if let Some(expiry) = expiry {
                let message = actor.message(expiry.tag.into()).ok_or_else(no_such_message)?;
                check(message, &mut expiry.message, 1)?;
            }
            let count = keys.len().checked_div(key.size).unwrap_or(0);
            check(key, keys, count).and(check(actor.state, states, count))
        }
        Population::InRounds { count, states, setup: RoundSetup { space, settings, .. } } => {
            // The engine refuses an actor type that has no rounds.
            if let Some(types) = &actor.rounds {
                check(types.settings, settings, 1)?;
                if let Space::Graph(edges) = space {
                    check(types.space.edge, &mut edges.values, edges.targets.len())?;
                }
            }
            check(actor.state, states, *count)
        }
    }
}

pub(super) fn no_such_message() -> Error {
    Error::Invalid("the actor has no such message".into())
}
