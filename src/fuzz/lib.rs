//! Fuzz targets: plain functions of a byte string, for which any result or status is a pass.
//!
//! `tests/fuzz` runs each on seeded mutations of its seeds, and `libfuzzer/` under cargo-fuzz.
//! To add one, write a file in `targets/` and list it in [`TARGETS`].

#![forbid(unsafe_code)]

mod folder;
mod model;
mod mutate;
mod panics;
mod random;
mod recorded;
mod sandbox;
mod targets;

use std::path::PathBuf;

pub use folder::Folder;
pub use model::{Answers, Model, checkpoint_contents};
pub use mutate::mutate;
pub use panics::without_panics;
pub use random::Random;
pub use sandbox::{Scratch, sandbox};
pub use targets::TARGETS;

/// One way into the library.
pub struct Target {
    /// What `make fuzz` and the tests call it.
    pub name: &'static str,
    /// Hands one input to the library. Call it within the [`sandbox`].
    pub run: fn(&[u8]),
    /// Inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// How many mutations a short run tries: a second or two of an unoptimised build.
    pub cases: usize,
}

impl Target {
    /// The target of this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        TARGETS.iter().find(|target| target.name == name)
    }

    /// Runs one input, and describes the first panic on any thread, even if it was caught.
    pub fn check(&self, input: &[u8]) -> Result<(), String> {
        sandbox();
        without_panics(|| (self.run)(input))
    }
}

/// A file or folder of the repository.
pub fn in_repository(name: &str) -> PathBuf {
    let mut crates = PathBuf::from(env!("CARGO_MANIFEST_DIR"));
    crates.pop();
    crates.with_file_name(name)
}
