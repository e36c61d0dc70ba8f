//! Function calls. The planner inlines nearly all; this kernel serves recursive ones, and those
//! into or out of a graph that runs as dataflow.

use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_graph::FunctionRef;
use millrace_tensor::Result;

pub(super) fn register(registry: &mut Registry) {
    // Their `config` and `executor_type` tune TensorFlow's executor, and change no result.
    for op in ["PartitionedCall", "StatefulPartitionedCall"] {
        registry.op(op).calls("f").kernel(call);
    }
}

fn call(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    call_kernel(setup.attrs().function("f")?.clone())
}

/// A kernel that calls `function` with its inputs.
pub fn call_kernel(function: FunctionRef) -> Result<Box<dyn Kernel>> {
    kernel(move |cx, inputs| {
        let arguments = (0..inputs.count())
            .map(|index| inputs.take(index))
            .collect();
        Ok(cx.call(&function, arguments)?.into_iter().collect())
    })
}
