//! The memory of a kernel that moves in rounds, and the protocols over it. Nothing here knows the actors' type:
//! the code that runs them is in `crate::rounds::stages`.
//!
//! | file | job |
//! | --- | --- |
//! | `cells.rs` | From a position to a cell of a `Nearby` space. |
//! | `layout.rs` | The arrays that rounds need, and their sizes. |
//! | `records.rs` | The records in front of those arrays. |
//! | `array.rs`, `memory.rs` | Views of the arrays. |
//! | `control.rs` | The barrier, and whose turn it is at the actors. |
//! | `launch.rs` | What a GPU's launch for rounds is told. |
//! | `worker.rs` | The worker's part: it takes the host's orders, and reports. |

mod array;
mod cells;
mod control;
mod launch;
mod layout;
mod memory;
mod records;
pub(super) mod worker;

pub(crate) use self::array::Array;
pub use self::cells::Cells;
pub(crate) use self::cells::{each_axis, on_axis};
pub use self::control::RoundControl;
pub use self::launch::{RoundLaunch, Seat};
pub use self::layout::*;
pub use self::memory::RoundMemory;
pub use self::records::*;
