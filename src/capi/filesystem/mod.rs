//! File-system plugins, in both directions: a plugin's tables as a file system of the core, and the
//! core's files as such tables.

mod adapter;
pub mod interface;
pub mod offered;
mod open_files;
pub(crate) mod registration;
