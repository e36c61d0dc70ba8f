//! A recurrent layer multiplies each step's input by the same weights. One product of the whole
//! sequence before the loop reads the weights once instead of once a step.

use millrace_exec::{Constant, Editor, Program, Value};
use millrace_graph::Attrs;
use millrace_tensor::{DType, Result, Tensor};

use super::pattern::{float_output, made_by, operands};

/// A product in a loop's body whose left side is an element of a sequence from outside.
struct Hoistable {
    product: Value,
    sequence: Value,
    weights: Constant,
    index: Value,
}

pub(super) fn hoist(editor: &mut Editor<'_>) -> Result<()> {
    if !matches!(editor.current().op(), "While" | "StatelessWhile") {
        return Ok(());
    }
    let (mut inputs, mut facts) = (
        editor.current().inputs().to_vec(),
        editor.current().outputs().to_vec(),
    );
    let [condition, body] = editor.current().bodies() else {
        return Ok(());
    };
    let is_plain =
        |function: &Program| !function.is_dataflow() && function.arguments().len() == inputs.len();
    if !is_plain(condition) || !is_plain(body) || body.results().len() != inputs.len() {
        return Ok(());
    }
    let found = body
        .nodes()
        .filter_map(|(id, _)| find(editor, &inputs, body, id.output(0)));
    let found: Vec<_> = found.collect();
    if found.is_empty() {
        return Ok(());
    }

    let (mut bodies, output_count) = (editor.take_bodies(), facts.len());
    let mut reads = Vec::new();
    for Hoistable {
        product,
        sequence,
        weights,
        index,
    } in found
    {
        let weights = editor.add_constant(weights);
        let products = editor.add("BatchMatMulV2", Attrs::default(), &[sequence, weights])?;
        let fact = editor.fact(products).clone();
        inputs.push(products);
        bodies[0].add_argument(&fact);
        let argument = bodies[1].add_argument(&fact);
        facts.push(fact);
        let results = bodies[1]
            .results()
            .iter()
            .copied()
            .chain([argument])
            .collect();
        bodies[1].set_results(results);
        reads.push((product, argument, index));
    }
    editor.edit(&mut bodies[1], |body| {
        let current = float_output(body);
        if let Some(&(_, products, index)) = reads.iter().find(|read| Some(read.0) == current) {
            let axis = body.add_constant(Tensor::scalar(0)?);
            let element = body.add("GatherV2", Attrs::default(), &[products, index, axis])?;
            body.replace(&[element]);
        }
        Ok(())
    })?;
    // A list that is now only passed round need not be made.
    for (index, input) in inputs.iter_mut().enumerate().take(output_count) {
        let [in_condition, in_body] = [0, 1].map(|function| bodies[function].arguments()[index]);
        let uses = [
            bodies[0].uses(in_condition),
            bodies[1].uses(in_body),
            editor.uses(editor.output(index)),
        ];
        if editor.dtype(*input) == DType::Variant
            && bodies[1].results()[index] == in_body
            && uses == [0, 1, 0]
        {
            *input = editor.add_constant(Tensor::zeros(DType::Variant, &[])?);
        }
    }
    let id = editor.add_with_bodies(&inputs, bodies, &facts);
    editor.replace(
        &(0..output_count)
            .map(|index| id.output(index))
            .collect::<Vec<_>>(),
    );
    Ok(())
}

fn find(outer: &Program, inputs: &[Value], body: &Program, product: Value) -> Option<Hoistable> {
    let attrs = made_by(body, product, &["MatMul"])?.attrs();
    let [element, weights] = operands(body, product, &["MatMul"])?;
    let [list, index, _] = operands(body, element, &["TensorListGetItem"])?;
    let variable = body
        .arguments()
        .iter()
        .position(|&argument| argument == list)?;
    let source = outer.node(inputs[variable].node);
    let (sequence, weights) = (*source.inputs().first()?, body.constant(weights)?);
    let fits = source.op() == "TensorListFromTensor"
        && body.results()[variable] == list
        && body.shape(index).rank() == Some(0)
        && !(attrs.bool("transpose_a").ok()? || attrs.bool("transpose_b").ok()?)
        && outer.dtype(sequence) == DType::F32
        && outer.shape(sequence).rank() == Some(3)
        && weights.shape().rank() == 2
        && outer.shape(sequence).dim(2) == Some(weights.shape()[0]);
    fits.then(|| Hoistable {
        product,
        sequence,
        weights: weights.clone(),
        index,
    })
}
