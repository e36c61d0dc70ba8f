//! `tensorflow/c/experimental/grappler/grappler.h`: graph optimisers in plugins.

pub mod item;
pub mod library;
pub mod properties;
pub mod registration;

pub use registration::init_graph;
