//! The typed handles that applications hold. They add the actors' type and the kernel's kind to `untyped`.

mod actor;
mod arrays;
mod buffers;
mod builder;
mod bulk;
mod ensemble;
mod kernel;
mod keyed;
pub mod kind;
mod launch;
mod options;
mod round_options;
mod rounds;
mod runtime;
mod settings;
mod states;

pub use self::actor::ActorRef;
pub use self::builder::RuntimeBuilder;
pub use self::ensemble::Ensemble;
pub use self::kernel::Kernel;
pub use self::keyed::{KeyRef, KeyedKernel};
pub use self::options::LaunchOptions;
pub use self::round_options::RoundOptions;
pub use self::rounds::RoundKernel;
pub use self::runtime::Runtime;
