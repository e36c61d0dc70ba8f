//! Front ends write a dilated convolution as a plain one between `SpaceToBatchND` and
//! `BatchToSpaceND`. Dilating it directly saves both copies, and lets it absorb what follows.

use millrace_exec::{Editor, Program, Value};
use millrace_graph::Attrs;
use millrace_tensor::{Dim, Result, Tensor};

use super::pattern::{RESHAPES, float_output, ints, is_channels_last, made_by, operands};

struct Dilated {
    /// An image, or a sequence that is convolved as an image of height 1.
    input: Value,
    convolution: Value,
    dilations: [i64; 2],
    /// The zeros above, below, left and right.
    margins: [i64; 4],
}

pub(super) fn fuse(editor: &mut Editor<'_>) -> Result<()> {
    let Some(found) = float_output(editor).and_then(|root| find(editor, root)) else {
        return Ok(());
    };
    let (mut x, plain) = (found.input, Attrs::default);
    let is_sequence = editor.shape(x).rank() == Some(3);
    if is_sequence {
        let axis = editor.add_constant(Tensor::scalar(1i64)?);
        x = editor.add("ExpandDims", plain(), &[x, axis])?;
    }
    let amounts = [&[0, 0], &found.margins[..], &[0, 0]].concat();
    let amounts = editor.add_constant(Tensor::from_slice(&[4, 2], &amounts)?);
    x = editor.add("Pad", plain(), &[x, amounts])?;
    let (node, [rows, columns]) = (editor.node(found.convolution.node).clone(), found.dilations);
    let attrs = node.attrs().with("dilations", vec![1, rows, columns, 1]);
    x = editor.add(node.op(), attrs, &[x, node.inputs()[1]])?;
    if is_sequence {
        x = editor.add("Squeeze", plain().with("squeeze_dims", vec![1i64]), &[x])?;
    }
    editor.replace(&[x]);
    Ok(())
}

fn find(program: &Program, root: Value) -> Option<Dilated> {
    let [mut convolution, block, crops] = operands(program, root, &["BatchToSpaceND"])?;
    let (block, crops) = (ints(program, block)?, ints(program, crops)?);
    let is_sequence = block.len() == 1;
    if is_sequence {
        let sequence = convolution;
        convolution = made_by(program, sequence, RESHAPES)?.inputs()[0];
        (is_image_of(program, convolution, sequence) && program.is_private(sequence))
            .then_some(())?;
    }
    let node = made_by(program, convolution, &["Conv2D", "DepthwiseConv2dNative"])?;
    let mut batched = node.inputs()[0];
    if is_sequence {
        let image = batched;
        batched = made_by(program, image, RESHAPES)?.inputs()[0];
        is_image_of(program, image, batched).then_some(())?;
    }
    let [input, same_block, paddings] = operands(program, batched, &["SpaceToBatchND"])?;

    // Known sizes show that the shape rules have found the blocks, paddings and crops valid.
    let is_checked = |value| {
        let dims = program.shape(value).dims().unwrap_or_default();
        dims.len() == block.len() + 2
            && dims[1..].iter().all(|dim| dim.is_some_and(|size| size > 0))
    };
    let is_unit = |name| node.attrs().ints(name) == Ok(&[1; 4]);
    let fits = matches!(block.len(), 1 | 2)
        && [input, batched, root].into_iter().all(is_checked)
        && ints(program, same_block)? == block
        && program.is_private(convolution)
        && is_channels_last(node)
        && node.attrs().string("padding") == Ok("VALID")
        && is_unit("strides")
        && is_unit("dilations");
    let paddings = ints(program, paddings).filter(|_| fits)?;

    // Cropping the result is padding the input by that much less.
    let (mut dilations, mut margins) = ([1; 2], [0; 4]);
    dilations[2 - block.len()..].copy_from_slice(&block);
    for (margin, (padding, crop)) in margins
        .iter_mut()
        .rev()
        .zip(paddings.iter().zip(&crops).rev())
    {
        *margin = Some(padding - crop).filter(|&margin| margin >= 0)?;
    }
    Some(Dilated {
        input,
        convolution,
        dilations,
        margins,
    })
}

/// Whether one value is the other with an axis of size 1 after the batch.
fn is_image_of(program: &Program, image: Value, sequence: Value) -> bool {
    let after_batch = |value| -> Option<&[Dim]> { program.shape(value).dims()?.get(1..) };
    match (after_batch(image), after_batch(sequence)) {
        (Some([Some(1), image @ ..]), Some(sequence @ [Some(_), Some(_)])) => image == sequence,
        _ => false,
    }
}
