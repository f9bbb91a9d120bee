//! Makes a Python extension module of a [`program!`](warpring_core::program). `warpring new --python` writes a
//! project that uses it.
//!
//! The Rust in this crate moves bytes and waits. What users see is the Python in `src/python`, which is compiled into
//! each module, so that a module needs no package but NumPy.

mod array;
mod claims;
#[cfg(feature = "cluster")]
mod cluster;
mod columns;
mod dlpack;
mod errors;
mod feed;
mod kernel;
mod launch;
mod network;
mod reports;
mod runtime;
mod sender;
mod task;
mod types;

use pyo3::prelude::*;
use warpring::{Migrations, Program};
use warpring_core::raw::Layout;

/// Defines the extension module `name`, with a class for each actor, message, reply and event of a program.
///
/// After a semicolon come the types that those do not lead to: enums of faults, and keys other than integers.
///
/// ```ignore
/// warpring_python::module!(bank, Bank; Rejected, FixedString<12>);
/// ```
///
/// With `migrations`, checkpoints of older programs can be restored, and their events read from a cluster.
///
/// ```ignore
/// warpring_python::module!(bank, Bank, migrations = Migrations::new().convert(upgrade); Rejected);
/// ```
#[macro_export]
macro_rules! module {
    ($name:ident, $program:ty $(, migrations = $migrations:expr)? $(; $($other:ty),* $(,)?)?) => {
        #[$crate::raw::pyo3::pymodule]
        #[pyo3(crate = "::warpring_python::raw::pyo3")]
        fn $name(
            module: &$crate::raw::pyo3::Bound<'_, $crate::raw::pyo3::types::PyModule>,
        ) -> $crate::raw::pyo3::PyResult<()> {
            let others = [$($(<$other as $crate::raw::Data>::LAYOUT),*)?];
            let migrations: &[fn() -> $crate::raw::Migrations] = &[$(|| $migrations)?];
            let program = $crate::raw::include_program!($program);
            $crate::install(module, program, &others, migrations.first().copied())
        }
    };
}

/// What [`module!`] and the package `warpring` need. It is no part of the public API.
#[doc(hidden)]
pub mod raw {
    pub use pyo3;
    pub use warpring::{Migrations, include_program};
    pub use warpring_core::Data;

    pub use crate::errors::raise;
    pub use crate::runtime::Runtime;
    pub use crate::task::Task;
}

/// Each one imports only from those before it.
const SOURCES: [(&str, &str); 15] = [
    ("errors", include_str!("python/errors.py")),
    ("values", include_str!("python/values.py")),
    ("classes", include_str!("python/classes.py")),
    ("waiting", include_str!("python/waiting.py")),
    ("buffers", include_str!("python/buffers.py")),
    ("tensors", include_str!("python/tensors.py")),
    ("messages", include_str!("python/messages.py")),
    ("settings", include_str!("python/settings.py")),
    ("rounds", include_str!("python/rounds.py")),
    ("kernels", include_str!("python/kernels.py")),
    ("launching", include_str!("python/launching.py")),
    ("runtime", include_str!("python/runtime.py")),
    ("cluster", include_str!("python/cluster.py")),
    ("stubs", include_str!("python/stubs.py")),
    ("exports", include_str!("python/exports.py")),
];

#[doc(hidden)]
pub fn install(
    module: &Bound<'_, PyModule>,
    program: Program,
    others: &[&'static Layout],
    migrations: Option<fn() -> Migrations>,
) -> PyResult<()> {
    let py = module.py();
    let package = format!("_warpring_{}", module.name()?.to_cow()?.replace('.', "_"));
    let (modules, builtins) = (py.import("sys")?.getattr("modules")?, py.import("builtins")?);
    let parent = PyModule::new(py, &package)?;
    modules.set_item(&package, &parent)?;
    let submodule = |name: &str| {
        let full_name = format!("{package}.{name}");
        let submodule = PyModule::new(py, &full_name)?;
        submodule.setattr("__package__", &package)?;
        parent.setattr(name, &submodule)?;
        modules.set_item(full_name, &submodule).map(|()| submodule)
    };
    let native = submodule("native")?;
    native.add("MODULE", module.name()?)?;
    native.add("PROGRAM", types::Catalog::new(program, others, migrations))?;
    native.add_function(wrap_pyfunction!(network::pack_network, &native)?)?;
    native.add_function(wrap_pyfunction!(types::topic, &native)?)?;
    #[cfg(feature = "cluster")]
    native.add_class::<cluster::Client>()?;
    native.add_class::<dlpack::Loan>()?;
    native.add_class::<feed::Feed>()?;
    native.add_class::<launch::FirstBuffers>()?;
    native.add_class::<sender::Sender>()?;
    native.add_class::<kernel::Kernel>()?;
    native.add_class::<runtime::Runtime>()?;
    native.add_class::<task::Bell>()?;
    native.add_class::<task::Task>()?;
    native.add_class::<types::Type>()?;
    for (name, source) in SOURCES {
        let code =
            builtins.call_method1("compile", (source, format!("<warpring {name}.py>"), "exec"))?;
        builtins.call_method1("exec", (code, submodule(name)?.dict()))?;
    }
    errors::define(parent.getattr("errors")?);
    parent.getattr("exports")?.call_method1("fill", (module, SOURCES.to_vec())).map(drop)
}
