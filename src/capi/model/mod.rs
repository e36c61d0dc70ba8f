//! `millrace/model.h`: loading a SavedModel, and running it by the names in its signatures.

pub mod load;
pub mod run;
pub mod signature;
