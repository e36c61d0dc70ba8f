//! `SymbolicGradient`, which takes a function's arguments and the gradients of its results.

use std::sync::Arc;

use millrace_graph::{Attrs, FunctionLibrary, FunctionRef, Graph, OpRegistry};
use millrace_tensor::{DType, PartialShape, Result, ensure};

use super::body::{Body, Callee, nothing};
use super::site::{Fact, given_gradient, zeros};
use super::{FlowCache, Nest};
use crate::{Builder, Gradient, GraphEmitter, is_trainable};

/// The function that does the work of a `SymbolicGradient` op, and `library` with what that needs.
pub fn symbolic_gradient(
    ops: Arc<OpRegistry>,
    library: FunctionLibrary,
    attrs: &Attrs,
) -> Result<(FunctionRef, FunctionLibrary)> {
    let mut graph = Graph::from_function(ops, library, &nothing(), &[])?;
    let (emitter, cache) = (GraphEmitter::new(&mut graph, ""), FlowCache::default());
    let function = derive(Nest::inside(&emitter, &cache)?, attrs)?;
    Ok((function, graph.functions().clone()))
}

/// It has no forward run to draw on, so it computes what it reads itself.
pub(super) fn derive(nest: Nest<'_>, attrs: &Attrs) -> Result<FunctionRef> {
    let function = attrs.function("f")?;
    let (input_types, output_types) = (attrs.dtypes("Tin")?, attrs.dtypes("Tout")?);
    let callee = match given_gradient(nest, function) {
        Some(gradient) => Callee::find(nest.outer, &gradient)?,
        None => from_rules(nest, function, input_types, output_types)?,
    };
    ensure!(
        callee.result_types == output_types,
        "the gradient of {} has types {:?}, but Tout is {output_types:?}",
        function.name,
        callee.result_types
    );
    Ok(callee.function)
}

fn from_rules(
    nest: Nest<'_>,
    function: &FunctionRef,
    input_types: &[DType],
    output_types: &[DType],
) -> Result<Callee> {
    let (name, ops) = (&function.name, nest.outer.ops());
    let signature = nest.outer.functions().signature(name, &ops)?;
    let attrs = signature.complete_attrs(&function.attrs)?;
    let (takes, gives) = (
        signature.input_types(&attrs)?,
        signature.output_types(&attrs)?,
    );
    let (takes, gives) = (takes.dtypes(), gives.dtypes());
    let fits = |(&given, &result): (&DType, &DType)| given == result || result == DType::Resource;
    ensure!(
        input_types.len() == takes.len() + gives.len()
            && input_types.starts_with(takes)
            && input_types[takes.len()..].iter().zip(gives).all(fits)
            && output_types.len() == takes.len(),
        "the gradient of {name} takes {takes:?} and {gives:?} and gives the former, but Tin is {input_types:?} and Tout {output_types:?}"
    );

    let fact = |(&dtype, &gradient_type): (&DType, &DType)| Fact {
        value: (dtype == DType::Resource).then_some((gradient_type, PartialShape::unknown())),
        ..Fact::unknown(dtype)
    };
    let facts: Vec<_> = takes.iter().zip(output_types).map(fact).collect();
    let body = match ops.contains(name) {
        true => Body::of_op(nest, name, &attrs, &facts)?,
        false => Body::open(nest, function, &facts)?,
    };
    let given = input_types[takes.len()..]
        .iter()
        .map(|&dtype| Some(Gradient::Dense(dtype)));
    let wanted: Vec<_> = takes.iter().copied().map(is_trainable).collect();
    let derivative = body.differentiate(&given.collect::<Vec<_>>(), &wanted)?;

    let builder = Builder::new(&body.emitter);
    let mut outputs = Vec::new();
    for ((&argument, gradient), &dtype) in body
        .arguments
        .iter()
        .zip(derivative.gradients)
        .zip(output_types)
    {
        let argument = builder.term(argument);
        let whole = match gradient {
            Some(gradient) => gradient.map(|part| builder.term(part)).dense(),
            None if argument.dtype() == DType::Resource => zeros(argument, dtype),
            None => argument.map("ZerosLike"),
        };
        outputs.push(whole.checked()?);
    }
    body.extract(
        "gradient",
        &[body.arguments.clone(), derivative.seeds].concat(),
        &outputs,
    )
}
