//! Reads text, CSV and graph files for the `warpring` command and the examples. It is an internal
//! part of that command, and any release may change its interface.

#![allow(missing_debug_implementations, reason = "only the command and the examples use it")]

pub mod csv;
pub mod graph;
pub mod rows;
pub mod source;
pub mod text;
