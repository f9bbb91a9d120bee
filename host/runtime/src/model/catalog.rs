//! The types of a program.

use std::collections::BTreeMap;

use warpring_core::Fault;
use warpring_core::raw::{ActorType, Actors, Form, Layout, Program, Verdict};

use super::Error;

#[derive(Clone, Copy)]
pub(crate) struct Catalog {
    pub name: &'static str,
    types: fn(u32) -> Option<ActorType>,
}

impl Catalog {
    pub const fn of<P: Program>() -> Self {
        Self { name: P::NAME, types: P::Actors::get }
    }

    /// The actor types and their positions in the program. The first is the built-in `Echo`.
    pub fn actors(&self) -> impl Iterator<Item = (u32, ActorType)> + use<> {
        let types = self.types;
        (0..).map_while(move |position| Some((position, types(position)?)))
    }

    /// The layout of the message type with this fingerprint, if any actor accepts it.
    pub fn message(&self, fingerprint: u64) -> Option<&'static Layout> {
        (self.actors().flat_map(|(_, actor)| actor.messages()))
            .find(|layout| layout.fingerprint == fingerprint)
    }

    /// Every state, message, reply, event, letter, edge and type of settings, and every type inside those, with repeats.
    pub fn layouts(&self) -> impl Iterator<Item = &'static Layout> + use<> {
        let types = |(_, actor): (u32, ActorType)| {
            let letter = actor.rounds.and_then(|types| Some(types.letters?.value));
            let in_rounds = actor.rounds.map(|types| [types.settings, types.space.edge]);
            (0..)
                .map_while(actor.handler)
                .chain([[actor.state, actor.event]])
                .chain(in_rounds)
                .flatten()
                .chain(letter)
                .chain(actor.settings)
        };
        with_inner_types(self.actors().flat_map(types).collect())
    }

    /// Each `T` for which a `Buffer<T>` occurs among `layouts`.
    pub fn elements(&self) -> Vec<&'static Layout> {
        elements_among(self.layouts())
    }

    /// Fails unless the element type is plain, or the program has a `Buffer` of it. A checkpoint looks up
    /// the layout of any element that is not plain in the program, to zero its padding and to validate it.
    pub fn check_element(&self, element: &Layout) -> Result<(), Error> {
        let is_own = |own: &&Layout| own.fingerprint == element.fingerprint;
        if element.is_plain || self.elements().iter().any(is_own) {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "no handler could use this buffer: no state or message has a `Buffer<{}>`",
            element.name
        )))
    }

    /// The size of the largest thing that a handler can send.
    pub fn largest_payload(&self) -> usize {
        let largest =
            |actor: ActorType| actor.sizes.message.max(actor.sizes.reply).max(actor.event.size);
        self.actors().skip(1).map(|(_, actor)| largest(actor)).max().unwrap_or(0)
    }

    /// The most sends that a handler declares.
    pub fn most_sends(&self) -> u32 {
        self.actors().map(|(_, actor)| actor.sizes.sends).max().unwrap_or(0)
    }

    /// If a handler's fault comes from a refused send, describes what was refused and the setting to raise.
    #[cold]
    pub fn explain(&self, verdict: Verdict) -> Option<String> {
        let cause = verdict.cause();
        let limit =
            cause.limit().filter(|limit| Fault::from(limit.refusal()).code() == verdict.code())?;
        let mut types =
            self.actors().flat_map(|(_, actor)| actor.messages().chain([actor.event, actor.state]));
        Some(match types.find(|layout| cause.names(layout.fingerprint)) {
            Some(refused) => format!("its `{}` was refused: {limit}", refused.name),
            None => format!("its send was refused: {limit}"),
        })
    }
}

/// Each `T` for which a `Buffer<T>` occurs in or inside `types`, with no repeats.
pub(crate) fn buffer_elements(
    types: impl Iterator<Item = &'static Layout>,
) -> Vec<&'static Layout> {
    elements_among(with_inner_types(types.collect()))
}

fn with_inner_types(mut unseen: Vec<&'static Layout>) -> impl Iterator<Item = &'static Layout> {
    std::iter::from_fn(move || {
        let layout = unseen.pop()?;
        unseen.extend(layout.fields.iter().map(|field| field.layout));
        Some(layout)
    })
}

fn elements_among(types: impl Iterator<Item = &'static Layout>) -> Vec<&'static Layout> {
    let mut elements = BTreeMap::new();
    for layout in types {
        if let (Form::Opaque, "Buffer", [element]) = (layout.form, layout.name, layout.fields) {
            elements.insert(element.layout.fingerprint, element.layout);
        }
    }
    elements.into_values().collect()
}
