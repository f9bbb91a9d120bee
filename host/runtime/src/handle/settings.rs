//! The settings of an indexed or keyed kernel.

use warpring_core::HasSettings;
use warpring_core::raw::from_bytes;

use super::Kernel;
use super::kind::MessageDriven;
use crate::model::Error;
use crate::util::encode;

impl<A: HasSettings, K: MessageDriven> Kernel<A, K> {
    /// The value that handlers [read](warpring_core::Context::settings) now.
    ///
    /// # Errors
    ///
    /// If the kernel has ended, or the device was lost.
    pub async fn settings(&self) -> Result<A::Settings, Error> {
        from_bytes(&self.untyped.settings().await?)
            .ok_or_else(|| Error::Invalid("the settings are not of the actor's type".into()))
    }

    /// Replaces the settings between two steps, ahead of the queued messages. Each handler sees the old value or the
    /// new, whole. Once this returns, no handler has the old value, so buffers that only the old value named can be
    /// freed.
    ///
    /// If the future is dropped, the change may still happen, at any time.
    ///
    /// # Errors
    ///
    /// If the kernel has ended or stalled, or the device was lost.
    pub async fn set_settings(&self, settings: A::Settings) -> Result<(), Error> {
        let value = encode(&[settings]).into_owned();
        self.untyped.set_settings(&value).await
    }
}
