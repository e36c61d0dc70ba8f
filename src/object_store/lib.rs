//! A file-system plugin for `s3://` and `gs://`, which loads in Millrace and in TensorFlow.
//!
//! [`boundary`] serves TensorFlow's tables of operations with a [`file_system::FileSystem`], which
//! makes files and folders out of the requests that a [`bucket::Bucket`] offers.

mod boundary;
mod bucket;
mod cache;
mod error;
mod file_system;
mod interface;
mod reader;
mod runtime;
mod settings;
#[cfg(test)]
mod tests;
mod uri;
mod writer;
