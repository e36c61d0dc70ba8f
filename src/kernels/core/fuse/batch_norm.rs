//! Batch norm with fixed statistics, as a product and a sum that other rewrites can absorb.

use millrace_exec::{Editor, Program, Value};
use millrace_graph::Attrs;
use millrace_tensor::{Result, Tensor};

use super::pattern::{float_output, is_channels_last, made_by, width};

pub(super) fn expand(editor: &mut Editor<'_>) -> Result<()> {
    let Some((scale, shift)) = float_output(editor).and_then(|root| affine(editor, root)) else {
        return Ok(());
    };
    let [scale, shift] = [scale, shift].map(|values| Tensor::from_slice(&[values.len()], &values));
    let (x, scale, shift) = (
        editor.input(0),
        editor.add_constant(scale?),
        editor.add_constant(shift?),
    );
    let scaled = editor.add("Mul", Attrs::default(), &[x, scale])?;
    let shifted = editor.add("AddV2", Attrs::default(), &[scaled, shift])?;
    // The other outputs are unused, so anything may stand for them.
    editor.replace(&vec![shifted; editor.current().outputs().len()]);
    Ok(())
}

/// The factor and the term for each channel.
fn affine(program: &Program, root: Value) -> Option<(Vec<f32>, Vec<f32>)> {
    let node = made_by(
        program,
        root,
        &["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"],
    )?;
    let shape = program.shape(node.inputs()[0]);
    let applies = !node.attrs().bool("is_training").ok()?
        && is_channels_last(node)
        && shape.rank()? == node.attrs().string("data_format").ok()?.len()
        && (1..node.outputs().len()).all(|index| program.uses(root.node.output(index)) == 0);
    let channels = width(shape).filter(|_| applies)?;
    let vector = |input: usize| {
        let constant = program.constant(node.inputs()[input])?;
        (**constant.shape() == [channels]).then(|| constant.tensor().ok())?
    };
    let vectors = [vector(1)?, vector(2)?, vector(3)?, vector(4)?];
    let [gamma, beta, mean, variance] =
        vectors.each_ref().map(|vector| vector.values::<f32>().ok());
    let (gamma, beta, mean, variance) = (gamma?, beta?, mean?, variance?);
    let epsilon = node.attrs().float("epsilon").ok()?;
    let channel = |c: usize| {
        let scale = gamma[c] / (variance[c] + epsilon).sqrt();
        (scale, beta[c] - mean[c] * scale)
    };
    Some((0..channels).map(channel).unzip())
}
