//! `tensorflow/c/eager/c_api.h`: running ops one at a time, without a graph.

pub mod context;
pub mod function;
pub mod handle;
pub mod op;
pub mod set_attr;
