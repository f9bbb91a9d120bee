//! The settings of an indexed or keyed kernel, as a checkpoint holds them.

use warpring_core::raw::ActorType;

use super::format::{Kernel, Settings, Type};
use super::migrate::convert;
use super::migrations::Migrations;
use super::types::find;
use super::values::scrub;
use crate::kernel::LiveKernel;
use crate::model::CheckpointError;

pub(super) fn store(kernel: &LiveKernel) -> Option<Settings> {
    Some(Settings { of: Type::of(kernel.spec().actor.settings?), value: kernel.settings.get()? })
}

/// Checks a kernel's stored settings, and converts them to the actor's type.
pub(super) fn check(
    kernel: &mut Kernel,
    actor: &ActorType,
    migrations: Option<&Migrations>,
) -> Result<(), CheckpointError> {
    let Some(Settings { of, value }) = &mut kernel.settings else {
        return Ok(());
    };
    let current =
        actor.settings.ok_or_else(|| CheckpointError::MissingType { name: of.name.clone() })?;
    let chain = match migrations {
        Some(migrations) => migrations.chain(of, &[current])?,
        None => find(of, [current].into_iter()).map(|_| Vec::new())?,
    };
    let old = chain.first().map_or(current, |step| step.old);
    let checked = match value.len() == old.size {
        true => scrub(old, value),
        false => Err("its settings have the wrong size".into()),
    };
    checked.map_err(|problem| {
        CheckpointError::Corrupt(format!("kernel {}: {problem}", kernel.number))
    })?;
    (*value, *of) = (convert(&chain, value, [true])?, Type::of(current));
    Ok(())
}
