//! Every built-in op, in one registry.
//!
//! The ops themselves are in the crates of the folders beside this file, so that an edit rebuilds
//! little. A family's file holds each op's shape rule, kernel and registration together.

#![forbid(unsafe_code)]

mod symbolic_gradient;

use std::sync::Arc;

use millrace_exec::Registry;
use once_cell::sync::Lazy;

/// The built-in ops. This is the one place where they are assembled.
pub fn registry() -> &'static Arc<Registry> {
    static REGISTRY: Lazy<Arc<Registry>> = Lazy::new(|| {
        let mut registry = Registry::default();
        millrace_kernels_core::register(&mut registry);
        millrace_kernels_collective::register(&mut registry);
        millrace_kernels_data::register(&mut registry);
        millrace_kernels_image::register(&mut registry);
        millrace_kernels_indexing::register(&mut registry);
        millrace_kernels_io::register(&mut registry);
        millrace_kernels_linalg::register(&mut registry);
        millrace_kernels_math::register(&mut registry);
        millrace_kernels_nn::register(&mut registry);
        millrace_kernels_random::register(&mut registry);
        millrace_kernels_signal::register(&mut registry);
        millrace_kernels_sparse::register(&mut registry);
        millrace_kernels_state::register(&mut registry);
        millrace_kernels_text::register(&mut registry);
        symbolic_gradient::register(&mut registry);
        Arc::new(registry)
    });
    &REGISTRY
}
