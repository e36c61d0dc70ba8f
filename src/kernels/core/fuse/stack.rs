//! Joining a convolution to the one before it, where the image between them would not stay in cache.

use millrace_compute::conv::ConvGeometry;
use millrace_compute::conv::stack::{MAX_LAYERS, can_follow, can_lead};
use millrace_exec::{Editor, Program, Value};
use millrace_tensor::Result;

use super::linear::{Core, Layer, Linear};
use super::pattern::float_output;
use crate::conv::{Conv, Pass, Stack};

/// The fewest values between two layers for which joining pays: most of a 512 KB cache.
const LEAST_IMAGE: usize = 96 * 1024;
/// The most weights in a stack. All are read again for every few rows, so they must stay in cache.
const MOST_WEIGHTS: usize = 40 * 1024;
/// A first layer with a window and more input channels than this has better methods on its own.
const MOST_FIRST_CHANNELS: usize = 4;

pub(super) fn join(editor: &mut Editor<'_>) -> Result<()> {
    if let Some((stack, inputs)) = float_output(editor).and_then(|root| joined(editor, root)) {
        editor.fuse(stack, &inputs);
    }
    Ok(())
}

fn joined(program: &Program, root: Value) -> Option<(Stack, Vec<Value>)> {
    let (last, inputs) = (
        convolution(program, root)?,
        program.node(root.node).inputs(),
    );
    let (image, before) = (inputs[0], program.node(inputs[0].node));
    if !can_follow(&last.1) || last.1.input_len() < LEAST_IMAGE || !program.is_private(image) {
        return None;
    }
    let Stack(mut layers) = before.fused().cloned().or_else(|| {
        let first @ (_, geometry) = convolution(program, image)?;
        let is_light = can_follow(&geometry) || geometry.input_channels <= MOST_FIRST_CHANNELS;
        is_light.then(|| Stack(vec![first]))
    })?;
    layers.push(last);
    let weights: usize = layers
        .iter()
        .map(|(_, geometry)| geometry.filter_len())
        .sum();
    (weights <= MOST_WEIGHTS && layers.len() <= MAX_LAYERS)
        .then(|| (Stack(layers), [before.inputs(), &inputs[1..]].concat()))
}

/// The convolution that makes `value`, if it could be a layer of a stack.
fn convolution(program: &Program, value: Value) -> Option<(Conv, ConvGeometry)> {
    let Layer {
        op: Linear {
            core: Core::Conv(conv),
            reshape: None,
        },
        operands,
        ..
    } = Layer::of(program, value)?
    else {
        return None;
    };
    let [image, filter] = operands[..]
        .try_into()
        .ok()
        .filter(|_| conv.pass == Pass::Forward)?;
    let image = (*program.shape(image).to_shape()?).try_into().ok()?;
    let filter = (**program.constant(filter)?.shape()).try_into().ok()?;
    let geometry = conv.geometry(&conv.window, image, filter).ok()?;
    (can_lead(&geometry) && !(geometry.is_depthwise() && conv.tail.residual))
        .then_some((conv, geometry))
}
