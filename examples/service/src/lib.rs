//! Bank accounts as actors, behind HTTP. `README.md` lists the routes.

mod bank;
mod routes;

pub use bank::{Bank, Settings};
pub use routes::router;
