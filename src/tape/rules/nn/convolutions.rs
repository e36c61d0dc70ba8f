//! Convolutions, morphological dilation and patches.
//!
//! A convolution ties an image, a filter and an output together, and is linear in each. So of its
//! three ops, each of which computes one of those from the other two, any is the gradient of another.

use millrace_tensor::Result;

use crate::Kept::{Input, Inputs};
use crate::rules::sizes::{END, Sizes, arranged};
use crate::{Backward, Rules, Term};

/// The ops that compute the output, the image and the filter.
const FAMILIES: [[&str; 3]; 3] = [
    ["Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"],
    ["Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"],
    DEPTHWISE,
];
const DEPTHWISE: [&str; 3] = [
    "DepthwiseConv2dNative",
    "DepthwiseConv2dNativeBackpropInput",
    "DepthwiseConv2dNativeBackpropFilter",
];

pub(super) fn register(rules: &mut Rules) {
    for [output, image, filter] in FAMILIES {
        rules.add(output, &[Inputs], |op| {
            let ([image, filter], grad) = (op.inputs(), op.grad(0));
            op.give(1, || filter_from(op, image, filter, grad));
            op.give(0, || image_from(op, image, filter, grad));
            Ok(())
        });
        rules.add(image, &[Input(1), Input(2)], |op| {
            let ([_, filter, output], grad) = (op.inputs(), op.grad(0));
            op.give(1, || filter_from(op, grad, filter, output));
            op.give(2, || pass(op, 0, &[grad, filter]));
            Ok(())
        });
        rules.add(filter, &[Input(0), Input(2)], |op| {
            let ([image, _, output], grad) = (op.inputs(), op.grad(0));
            op.give(0, || image_from(op, image, grad, output));
            op.give(2, || pass(op, 0, &[image, grad]));
            Ok(())
        });
    }
    rules.add("Dilation2D", &[Inputs], |op| {
        let inputs = [op.input(0), op.input(1), op.grad(0)];
        op.give(0, || windowed(op, "Dilation2DBackpropInput", &inputs));
        op.give(1, || windowed(op, "Dilation2DBackpropFilter", &inputs));
        Ok(())
    });
    rules.add("ExtractImagePatches", &[], patches);
    rules.add("ExtractVolumePatches", &[], patches);
}

/// The result of the op `name` with the window of `op`.
pub(super) fn windowed<'a>(op: &Backward<'a>, name: &'a str, inputs: &[Term<'a>]) -> Term<'a> {
    const WINDOW: &[&str] = &[
        "data_format",
        "dilations",
        "explicit_paddings",
        "include_batch_in_index",
        "ksize",
        "ksizes",
        "padding",
        "rates",
        "strides",
    ];
    let call = op.call(name).inputs(inputs);
    call.attrs_from(op.attrs(), WINDOW).output()
}

/// The result of one of the three ops in the family of `op`.
fn pass<'a>(op: &Backward<'a>, which: usize, inputs: &[Term<'a>]) -> Term<'a> {
    let family = FAMILIES.iter().find(|ops| ops.contains(&op.name()));
    windowed(op, family.unwrap_or(&FAMILIES[0])[which], inputs)
}

/// This reads only the shape of `image`.
fn image_from<'a>(
    op: &Backward<'a>,
    image: Term<'a>,
    filter: Term<'a>,
    output: Term<'a>,
) -> Term<'a> {
    match depthwise_shape(op, image, filter) {
        Some(shape) => windowed(
            op,
            DEPTHWISE[1],
            &[image.shape(), filter.reshape(shape), output],
        ),
        None => pass(op, 1, &[image.shape(), filter, output]),
    }
}

/// This reads only the shape of `filter`.
fn filter_from<'a>(
    op: &Backward<'a>,
    image: Term<'a>,
    filter: Term<'a>,
    output: Term<'a>,
) -> Term<'a> {
    match depthwise_shape(op, image, filter) {
        Some(shape) => windowed(op, DEPTHWISE[2], &[image, shape, output]).reshape_like(filter),
        None => pass(op, 2, &[image, filter.shape(), output]),
    }
}

/// The filter's shape as a depthwise one, if `op` is a `Conv2D` with a group for each channel.
/// Keras writes depthwise layers so, and only with oneDNN does TensorFlow run grouped gradients.
fn depthwise_shape<'a>(op: &Backward<'a>, image: Term<'a>, filter: Term<'a>) -> Option<Term<'a>> {
    let (attrs, shape) = (op.attrs(), filter.static_shape().to_shape()?);
    let ("Conv2D", &[height, width, 1, outputs]) = (op.name(), &shape[..]) else {
        return None;
    };
    let channels = image.known_size(3).filter(|&channels| channels > 1)?;
    let is_plain = attrs.string("data_format").ok()? == "NHWC"
        && matches!(attrs.ints("strides").ok()?, [_, down, across, _] if down == across)
        && attrs.ints("dilations").ok()? == [1; 4];
    let sizes = [height, width, channels, outputs / channels];
    is_plain.then(|| op.builder().vector(&sizes.map(|size| size as i32)))
}

/// Takes the same patches of the pixels' numbers, to learn where each gradient belongs.
fn patches(op: &Backward<'_>) -> Result<()> {
    let x = op.input(0);
    op.give(0, || {
        let (pixels, channels) = (Sizes::of_axes(x, 0, -1), Sizes::of_axes(x, -1, END));
        let (count, one) = (pixels.product(), Sizes::new(op.builder(), &[1]));
        // Padding is zero, so it ends up as -1, which a segment sum leaves out.
        let numbers = arranged(count.count_up() + 1.0, &[&pixels, &one]);
        let sources = windowed(op, op.name(), &[numbers]).flat() - 1.0;
        let grad = arranged(op.grad(0), &[&Sizes::of(sources), &channels]);
        let sums = (op.builder()).apply("UnsortedSegmentSum", &[grad, sources, count.scalar()]);
        arranged(sums, &[&pixels, &channels])
    });
    Ok(())
}
