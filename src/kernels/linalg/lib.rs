//! Matrix factorisations and solvers.
//!
//! Every op computes in `f64` or in complex numbers of that precision, because each further type
//! would add megabytes of faer's code.

#![forbid(unsafe_code)]

mod banded;
mod batch;
mod cholesky;
mod functions;
mod least_squares;
mod lu;
mod matrix;
mod qr;
mod schur;
mod spectral;
mod triangular;

use millrace_exec::Registry;

/// Adds this crate's ops.
pub fn register(registry: &mut Registry) {
    banded::register(registry);
    cholesky::register(registry);
    functions::register(registry);
    least_squares::register(registry);
    lu::register(registry);
    qr::register(registry);
    spectral::register(registry);
    triangular::register(registry);
}
