//! Rewrites a manifest and a body that were read, so that they hold the types of the current program.

use std::mem::take;

use warpring_core::raw::Layout;

use super::check;
use super::format::{ActorTypes, Block, Body, Buffer, Kernel, Manifest, Type};
use super::migrations::{Migrations, Step};
use super::types::Resolved;
use super::values::{self, Role};
use crate::model::{Catalog, CheckpointError, Request, buffer_elements};

/// The steps from a stored type to the current one. It is empty if the type has not changed.
type Chain<'a> = Vec<&'a Step>;

/// The chains for the types of one entry of the manifest.
#[derive(Default)]
struct Chains<'a> {
    state: Chain<'a>,
    messages: Vec<Chain<'a>>,
    event: Chain<'a>,
}

/// The conversions that the body needs, once the manifest has been rewritten.
pub(super) struct Plan<'a> {
    migrations: &'a Migrations,
    program: &'a Catalog,
    actors: Vec<Chains<'a>>,
}

/// Puts the current program's name and types into the manifest, and plans the conversion of the body.
pub(super) fn manifest<'a>(
    manifest: &mut Manifest,
    migrations: &'a Migrations,
    program: &'a Catalog,
) -> Result<Plan<'a>, CheckpointError> {
    migrations.check()?;
    if manifest.program != program.name && !migrations.former_names.contains(&manifest.program) {
        let (stored, current) = (take(&mut manifest.program), program.name.into());
        return Err(CheckpointError::OtherProgram { stored, current });
    }
    manifest.program = program.name.into();

    let update = |stored: &mut Type, current: &[&'static Layout]| {
        let chain = migrations.chain(stored, current)?;
        if let Some(last) = chain.last() {
            *stored = Type::of(last.new);
        }
        Ok::<_, CheckpointError>(chain)
    };
    let states: Vec<_> = program.actors().map(|(_, actor)| actor.state).collect();
    let update_all = |stored: &mut ActorTypes| {
        let state = update(&mut stored.state, &states)?;
        let mut owners = program.actors().filter(|(_, it)| Type::of(it.state) == stored.state);
        let (Some((_, actor)), None) = (owners.next(), owners.next()) else {
            return Err(CheckpointError::AmbiguousType { name: stored.state.name.clone() });
        };
        let accepted: Vec<_> = actor.messages().collect();
        let messages = stored.messages.iter_mut().map(|message| update(message, &accepted));
        let event = stored.event.as_mut().map(|event| update(event, &[actor.event]));
        Ok(Chains {
            state,
            messages: messages.collect::<Result<_, _>>()?,
            event: event.transpose()?.unwrap_or_default(),
        })
    };
    let actors = manifest.actors.iter_mut().map(update_all).collect::<Result<_, _>>()?;
    Ok(Plan { migrations, program, actors })
}

impl Plan<'_> {
    /// Converts every value. `types` are those of the rewritten manifest. The whole body is checked as
    /// the types that it was stored with, before any of the application's functions runs.
    pub fn body(&self, body: &mut Body, types: &[Resolved]) -> Result<(), CheckpointError> {
        let stored: Vec<_> =
            self.actors.iter().zip(types).map(|(it, now)| it.stored(now)).collect();
        let current = self.program.elements();
        let mut elements = buffer_elements(self.migrations.old_types());
        elements.extend(self.migrations.old_types().chain(current.iter().copied()));
        check::body(body, &stored).map_err(CheckpointError::Corrupt)?;
        values::validate_and_scrub(body, &stored, &elements)?;

        let request = |kernel: &Kernel| {
            check::request(kernel, &stored[kernel.actor as usize]).expect("it has been checked")
        };
        let requests: Vec<_> = body.kernels.iter().map(request).collect();
        let mut buffers = Vec::new();
        for buffer in body.kernels.iter_mut().flat_map(values::buffers) {
            buffers.push((self.element_chain(buffer, &elements, &current)?, buffer));
        }
        buffers.into_iter().try_for_each(|(chain, buffer)| convert_buffer(buffer, &chain))?;
        for (kernel, request) in body.kernels.iter_mut().zip(requests) {
            let chains = &self.actors[kernel.actor as usize];
            convert_states(kernel, &request, &chains.state)?;
            for (role, bytes) in values::runs(kernel) {
                let chain = match role {
                    Role::State => None,
                    Role::Message(position) => chains.messages.get(position as usize),
                    Role::Event => Some(&chains.event),
                };
                if let Some(chain) = chain.filter(|chain| !chain.is_empty()) {
                    *bytes = convert(chain, bytes, [true])?;
                }
            }
        }
        Ok(())
    }

    /// The migrations for a buffer's elements. A file has only the fingerprint of a buffer's element, so its type must
    /// be among the `known`. A buffer that the program has no use for is kept as it is, since the host may still read
    /// it.
    fn element_chain(
        &self,
        buffer: &Buffer,
        known: &[&'static Layout],
        current: &[&'static Layout],
    ) -> Result<Chain<'_>, CheckpointError> {
        let Some(stored) = known.iter().find(|layout| layout.fingerprint == buffer.element) else {
            return Ok(Chain::new());
        };
        match self.migrations.chain(&Type::of(stored), current) {
            Err(_) if current.iter().all(|layout| layout.name != stored.name) => Ok(Chain::new()),
            chain => chain,
        }
    }
}

impl Chains<'_> {
    /// A copy of `current` in which each type is replaced by the old one that the file's values have.
    fn stored(&self, current: &Resolved) -> Resolved {
        let first = |chain: &Chain<'_>, same| chain.first().map_or(same, |step| step.old);
        let mut actor = current.actor;
        (actor.state, actor.event) =
            (first(&self.state, actor.state), first(&self.event, actor.event));
        actor.sizes.state = actor.state.size;
        let messages = (self.messages.iter().zip(&current.messages))
            .map(|(chain, &(tag, layout))| (tag, first(chain, layout)));
        Resolved { actor, messages: messages.collect(), ..*current }
    }
}

fn convert_states(
    kernel: &mut Kernel,
    Request { kind, options, .. }: &Request,
    chain: &[&Step],
) -> Result<(), CheckpointError> {
    let Some(first) = chain.first() else {
        return Ok(());
    };
    let restarts = options.supervision.rules().is_ok_and(|rules| rules.restarts());
    let has_seeds = restarts && (kind.spawns() || kind.has_own_states());
    for Block { generations, states, seeds, .. } in &mut kernel.blocks {
        let is_alive = |generation: &u32| !kernel.all_stopped && generation.is_multiple_of(2);
        *states = convert(chain, states, generations.iter().map(is_alive))?;
        let spawned = generations.iter().filter(|&&it| has_seeds && kind.has_own_state(it));
        *seeds = convert(chain, seeds, spawned.map(|_| true))?;
    }
    // With no initial state, a restart or a new key began with the old type's zeros. Those zeros are converted and
    // become the initial state, so that old and new actors start alike.
    let needs_initial = restarts && !kind.has_own_states() || kind.key().is_some();
    let initial =
        kernel.options.initial.take().or_else(|| needs_initial.then(|| vec![0; first.old.size]));
    kernel.options.initial = initial.map(|state| convert(chain, &state, [true])).transpose()?;
    Ok(())
}

fn convert_buffer(buffer: &mut Buffer, chain: &[&Step]) -> Result<(), CheckpointError> {
    let (Some(first), Some(last)) = (chain.first(), chain.last()) else {
        return Ok(());
    };
    values::cut_between_elements(&mut buffer.chunks, first.old.size)
        .map_err(CheckpointError::Corrupt)?;
    for chunk in &mut buffer.chunks {
        let count = chunk.len().checked_div(first.old.size).unwrap_or(0);
        *chunk = convert(chain, chunk, std::iter::repeat_n(true, count))?;
    }
    buffer.element = last.new.fingerprint;
    Ok(())
}

/// Converts consecutive values by each step of a chain. `wanted` has an item for each value, which also gives their
/// number if the type has size 0. A value that is not wanted becomes zeros.
pub(super) fn convert(
    chain: &[&Step],
    values: &[u8],
    wanted: impl IntoIterator<Item = bool, IntoIter: Clone>,
) -> Result<Vec<u8>, CheckpointError> {
    let (wanted, mut values) = (wanted.into_iter(), values.to_vec());
    for Step { old, new, convert } in chain {
        let mut converted = vec![0; wanted.clone().count() * new.size];
        for (index, _) in wanted.clone().enumerate().filter(|(_, is_wanted)| *is_wanted) {
            convert(&values[index * old.size..], &mut converted[index * new.size..]).ok_or_else(
                || CheckpointError::Corrupt(format!("a stored `{}` is invalid", old.name)),
            )?;
        }
        values = converted;
    }
    Ok(values)
}
