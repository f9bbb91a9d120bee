//! A keyed kernel's types, as one process stores them and another compares its own.

use borsh::{BorshDeserialize, BorshSerialize};
use warpring_core::Data;
use warpring_core::raw::{ActorType, Layout};
use warpring_runtime::untyped::StoredType;
use warpring_runtime::{CheckpointError, Error, Migrations};

/// A keyed kernel's name and types, in the form in which they are stored.
#[derive(BorshSerialize, BorshDeserialize, Clone, Debug, PartialEq, Eq)]
pub struct KernelTypes {
    /// The kernel's name.
    pub name: String,
    key: StoredType,
    state: StoredType,
    event: StoredType,
    /// Each message and its reply, in the order of the messages' layouts.
    handlers: Vec<(StoredType, StoredType)>,
}

impl KernelTypes {
    pub(crate) fn new(name: &str, actor: &ActorType, key: &Layout) -> Self {
        let handlers = (0..).map_while(actor.handler).map(|types| types.map(StoredType::of).into());
        let mut handlers: Vec<(StoredType, StoredType)> = handlers.collect();
        handlers.sort_by(|a, b| a.0.layout.cmp(&b.0.layout));
        let [key, state, event] = [key, actor.state, actor.event].map(StoredType::of);
        Self { name: name.into(), key, state, event, handlers }
    }

    /// Fails unless a client with these types can use the kernel. It need not know every message.
    pub fn admit_client(&self, actor: &ActorType, key: &Layout) -> Result<(), Error> {
        let own = Self::new(&self.name, actor, key);
        self.compare("key", &self.key, &own.key)?;
        self.compare("actor", &self.state, &own.state)?;
        self.compare("event", &self.event, &own.event)?;
        for (message, reply) in &own.handlers {
            let namesakes = self.handlers.iter().filter(|(other, _)| other.name == message.name);
            let Some(stored) = namesakes.max_by_key(|(other, _)| other == message) else {
                let (kernel, name) = (&self.name, &message.name);
                return Err(Error::Invalid(format!("kernel {kernel:?} accepts no `{name}`")));
            };
            self.compare("message", &stored.0, message)?;
            self.compare("reply", &stored.1, reply)?;
        }
        Ok(())
    }

    /// Fails unless all that is stored with these types can be converted for this actor.
    pub(crate) fn admit_successor(
        &self,
        (actor, key): (&ActorType, &'static Layout),
        migrations: &Migrations,
    ) -> Result<(), Error> {
        self.compare("key", &self.key, &StoredType::of(key))?;
        let accepted = Vec::from_iter(actor.messages());
        let check = || -> Result<(), CheckpointError> {
            migrations.reach(&self.state, &[actor.state])?;
            self.handlers
                .iter()
                .try_for_each(|(message, _)| migrations.reach(message, &accepted))?;
            // An actor that had no events has left none.
            if self.event == StoredType::of(<()>::LAYOUT) {
                Ok(())
            } else {
                migrations.reach(&self.event, &[actor.event])
            }
        };
        check().map_err(|error| {
            Error::Invalid(format!("kernel {:?} has other types: {error}", self.name))
        })
    }

    fn compare(&self, role: &str, stored: &StoredType, own: &StoredType) -> Result<(), Error> {
        if stored == own {
            return Ok(());
        }
        let words = match stored.name == own.name && stored.version == own.version {
            true => stored.difference(own).unwrap_or_else(|| own.layout.clone()),
            false => format!("it is `{}` version {}", own.name, own.version),
        };
        Err(Error::Invalid(format!(
            "kernel {:?} has the {role} `{}` version {}, and in this program {words}",
            self.name, stored.name, stored.version
        )))
    }
}
