//! `SymbolicGradient`. It stands apart from the families, since it needs the gradient rules.

use millrace_exec::{Kernel, Registry, Setup};
use millrace_tape::symbolic_gradient;
use millrace_tensor::Result;

pub(crate) fn register(registry: &mut Registry) {
    registry.op("SymbolicGradient").kernel(prepare);
}

fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let function =
        setup.derive_functions(|ops, library| symbolic_gradient(ops, library, setup.attrs()))?;
    millrace_kernels_core::call_kernel(function)
}
