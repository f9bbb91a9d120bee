//! Matches stored types to a program's, by their stable names and layouts. Those depend neither on the compiler nor on
//! the order of the types in the program.

use warpring_core::raw::{ActorType, Layout};

use super::format::{ActorTypes, Manifest, Type};
use crate::model::{Catalog, CheckpointError, difference};

/// A layout as text, such as `Account#0:16{cents@0=u64:8,owner@8=array:8{element@0=u8:1}}`.
fn spell(layout: &Layout) -> String {
    let Layout { name, version, size, .. } = layout;
    let fields = (layout.fields.iter())
        .map(|field| format!("{}@{}={}", field.name, field.offset, spell(field.layout)));
    let fields = fields.collect::<Vec<_>>().join(",");
    // A variant's tag, or a container's capacity.
    let name = layout.form.number().map_or(name.to_string(), |number| format!("{name}({number})"));
    match layout.declared {
        true => format!("{name}#{version}:{size}{{{fields}}}"),
        false if fields.is_empty() => format!("{name}:{size}"),
        false => format!("{name}:{size}{{{fields}}}"),
    }
}

impl Type {
    /// The stored form of one of this program's types.
    pub fn of(layout: &Layout) -> Self {
        Self { name: layout.name.into(), version: layout.version, layout: spell(layout) }
    }

    /// How the layout of `newer` differs from this one, in words, if that can be told.
    pub fn difference(&self, newer: &Self) -> Option<String> {
        difference(&self.layout, &newer.layout)
    }
}

/// The position of the one candidate that is the stored type.
pub(super) fn find(
    stored: &Type,
    candidates: impl Iterator<Item = &'static Layout>,
) -> Result<usize, CheckpointError> {
    let namesakes: Vec<_> = (candidates.enumerate())
        .filter(|(_, layout)| layout.name == stored.name)
        .map(|(position, layout)| (position, Type::of(layout)))
        .collect();
    let mut twins = namesakes.iter().filter(|(_, current)| current == stored);
    let name = stored.name.clone();
    match (twins.next(), twins.next(), namesakes.first()) {
        (Some((position, _)), None, _) => Ok(*position),
        (Some(_), Some(_), _) => Err(CheckpointError::AmbiguousType { name }),
        (None, _, None) => Err(CheckpointError::MissingType { name }),
        (None, _, Some((_, current))) if current.version != stored.version => {
            Err(CheckpointError::TypeVersion {
                name,
                stored: stored.version,
                current: current.version,
            })
        }
        (None, _, Some((_, current))) => Err(CheckpointError::TypeLayout {
            name,
            stored: stored.layout.clone(),
            current: current.layout.clone(),
        }),
    }
}

/// A manifest's entry, matched to the program's actor type and message types.
pub(super) struct Resolved {
    pub position: u32,
    pub actor: ActorType,
    /// The tag and the type of each stored message type.
    pub messages: Vec<(u16, &'static Layout)>,
    pub has_event: bool,
}

pub(super) fn resolve(
    manifest: &Manifest,
    program: &Catalog,
) -> Result<Vec<Resolved>, CheckpointError> {
    if manifest.program != program.name {
        let (stored, current) = (manifest.program.clone(), program.name.into());
        return Err(CheckpointError::OtherProgram { stored, current });
    }
    let actors: Vec<_> = program.actors().collect();
    let resolve = |stored: &ActorTypes| {
        let (position, actor) =
            actors[find(&stored.state, actors.iter().map(|(_, actor)| actor.state))?];
        let accepted: Vec<_> = actor.messages().collect();
        let messages = (stored.messages.iter())
            .map(|message| {
                find(message, accepted.iter().copied()).map(|tag| (tag as u16, accepted[tag]))
            })
            .collect::<Result<_, _>>()?;
        let event = stored.event.as_ref().map(|event| find(event, [actor.event].into_iter()));
        Ok(Resolved { position, actor, messages, has_event: event.transpose()?.is_some() })
    };
    manifest.actors.iter().map(resolve).collect()
}
