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
    [
        "DepthwiseConv2dNative",
        "DepthwiseConv2dNativeBackpropInput",
        "DepthwiseConv2dNativeBackpropFilter",
    ],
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
    pass(op, 1, &[image.shape(), filter, output])
}

/// This reads only the shape of `filter`.
fn filter_from<'a>(
    op: &Backward<'a>,
    image: Term<'a>,
    filter: Term<'a>,
    output: Term<'a>,
) -> Term<'a> {
    pass(op, 2, &[image, filter.shape(), output])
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
