//! The settings of an indexed or keyed kernel, as bytes.

use std::sync::Arc;

use warpring_core::raw::Layout;

use super::AnyKernel;
use super::values::checked;
use crate::engine::Engine;
use crate::model::Error;

/// Both calls also fail if the actor's `actor!` names no settings.
impl AnyKernel {
    /// The kernel's settings.
    pub async fn settings(&self) -> Result<Vec<u8>, Error> {
        self.settings_type()?;
        self.ports().check()?;
        self.live().settings.get().ok_or(Error::Stopped)
    }

    /// Replaces the kernel's settings.
    pub async fn set_settings(&self, value: &[u8]) -> Result<(), Error> {
        let value = checked(self.settings_type()?, value, 1)?.into_owned();
        let kernel = Arc::clone(&self.pin.kernel);
        let set =
            async move |engine: Arc<Engine>| kernel.set_settings(&engine.executor, value).await;
        self.pin.engine.with_freeze_lock(set).await
    }

    fn settings_type(&self) -> Result<&'static Layout, Error> {
        let actor = self.actor_type();
        actor.settings.ok_or_else(|| {
            let name = actor.state.name;
            Error::Invalid(format!("`{name}` has no settings: name their type in its `actor!`"))
        })
    }
}
