//! A problem on a tape, which withholds from each rule the elements that it does not list as kept.

use millrace_eager::{Context, EagerEmitter, SharedHandle, Tape, TensorHandle};
use millrace_exec::Device;
use millrace_tape::Builder;
use millrace_tensor::{PartialShape, Result, Tensor};

use crate::case::Input;
use crate::problem::{Problem, Tensors};

type Handles = Vec<Option<SharedHandle>>;

/// The `shared_name` that asks for a new variable.
const ANONYMOUS: &str = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

/// The gradient of each source.
pub fn gradients(context: &Context, problem: &Problem<'_>) -> Result<Tensors> {
    let inputs: Vec<_> = (problem.inputs.iter())
        .map(|(input, value)| input_handle(context, input, value))
        .collect::<Result<_>>()?;
    let sources = |count: usize| -> Vec<_> {
        let indices = problem.sources().filter(|&index| index < count);
        indices.map(|index| inputs[index].clone()).collect()
    };
    let case = |inputs: &[SharedHandle]| {
        let emitter = EagerEmitter::new(context);
        let builder = Builder::new(&emitter);
        let terms = Vec::from_iter(
            inputs
                .iter()
                .map(|x| builder.term(emitter.value(x.clone()))),
        );
        let outputs = problem.case.emit(&builder, &terms);
        builder.check()?;
        (outputs
            .iter()
            .map(|y| emitter.handle(y.checked()?).map(Some)))
        .collect()
    };
    let weights: Vec<_> = problem.weights.iter().map(handle).collect();
    let function = || match problem.inner_inputs {
        Some(own) => differentiate(
            context,
            || case(&inputs[..own]),
            &sources(own),
            &inputs[own..],
        ),
        None => case(&inputs),
    };
    let gradients = differentiate(context, function, &sources(inputs.len()), &weights)?;
    (gradients.into_iter())
        .map(|gradient| gradient.map(|it| it.tensor().cloned()).transpose())
        .collect()
}

fn differentiate(
    context: &Context,
    function: impl FnOnce() -> Result<Handles>,
    sources: &[SharedHandle],
    weights: &[SharedHandle],
) -> Result<Handles> {
    let tape = Tape::new(context, false);
    sources.iter().try_for_each(|source| tape.watch(source))?;
    let targets: Vec<_> = (function()?.into_iter().zip(weights))
        .filter_map(|(target, weight)| Some((target?, Some(weight.clone()))))
        .collect();
    (tape.gradient(context, &targets, sources)?.into_iter())
        .map(|gradient| gradient.map(|it| context.dense_gradient(it)).transpose())
        .collect()
}

fn handle(value: &Tensor) -> SharedHandle {
    TensorHandle::new(value.clone(), Device::host())
}

fn input_handle(context: &Context, input: &Input, value: &Tensor) -> Result<SharedHandle> {
    if !input.is_variable {
        return Ok(handle(value));
    }
    let emitter = EagerEmitter::new(context);
    let builder = Builder::new(&emitter);
    let variable = (builder.call("VarHandleOp").attr("dtype", value.dtype()))
        .attr("shape", PartialShape::from(value.shape()))
        .attr("shared_name", ANONYMOUS)
        .output();
    let value = builder.constant(Ok(value.clone()));
    let [] = builder
        .call("AssignVariableOp")
        .inputs(&[variable, value])
        .outputs();
    builder.check()?;
    emitter.handle(variable.checked()?)
}
