//! Calls, branches and loops, in both of TensorFlow's forms.

mod branch;
mod call;
mod dataflow;
mod switch_n;
#[cfg(test)]
mod tests;
mod transfer;
mod while_loop;

pub use call::call_kernel;
use millrace_exec::{NodeId, Program, Registry, Value};
use millrace_tensor::{Bool, Result, TString, Tensor, bf16, f16, with_element};

pub(crate) fn register(registry: &mut Registry) {
    branch::register(registry);
    call::register(registry);
    dataflow::register(registry);
    switch_n::register(registry);
    transfer::register(registry);
    while_loop::register(registry);
}

/// A condition as TensorFlow reads it: a scalar is true unless it is zero or the empty string,
/// and any other tensor unless it has no elements.
fn is_true(condition: &Tensor) -> Result<bool> {
    if condition.rank() > 0 {
        return Ok(!condition.is_empty());
    }
    with_element!(
        condition.dtype(),
        [Bool, TString, f16, bf16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64],
        T => Ok(*condition.item::<T>("the condition")? != T::default())
    )
}

/// Whether `values` of `program` have the types of `others` of `other`.
fn same_types(program: &Program, values: &[Value], other: &Program, others: &[Value]) -> bool {
    values
        .iter()
        .map(|&v| program.dtype(v))
        .eq(others.iter().map(|&v| other.dtype(v)))
}

/// The outputs of the node `id`, as values.
fn outputs_of(program: &Program, id: NodeId) -> impl Iterator<Item = Value> + use<> {
    (0..program.node(id).outputs().len()).map(move |index| id.output(index))
}
