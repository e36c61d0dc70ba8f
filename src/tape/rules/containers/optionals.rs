//! Optionals. The gradient of one has a component for each of its own, whatever the type.

use millrace_tensor::DType;

use crate::Kept::Outputs;
use crate::rules::sizes::value_shape;
use crate::{Gradient, Rules};

pub(super) fn register(rules: &mut Rules) {
    rules.add("OptionalFromValue", &[], |op| {
        let inputs = || (0..op.input_count()).map(|i| op.input(i));
        let call = op.call("OptionalGetValue").input(op.grad(0));
        let types = Vec::from_iter(inputs().map(|x| x.gradient_type()));
        let shapes = Vec::from_iter(inputs().map(value_shape));
        let call = call
            .attr("output_types", types)
            .attr("output_shapes", shapes);
        op.give_all(0, call.output_list(op.input_count()));
        Ok(())
    });
    rules.add("OptionalGetValue", &[Outputs], |op| {
        let zeros = |i| match op.output(i) {
            handle if handle.dtype() == DType::Resource => handle.zeros_like(),
            // This has zeros for strings too.
            value => value.map("ZerosLike"),
        };
        let grads =
            (0..op.output_count()).map(|i| op.given(i).map_or_else(|| zeros(i), Gradient::dense));
        op.give(0, || op.call("OptionalFromValue").list(grads).output());
        Ok(())
    });
}
