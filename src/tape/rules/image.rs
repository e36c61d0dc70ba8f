//! Resampling and colours.

use millrace_tensor::DType::{F32, F64};
use millrace_tensor::Result;

use crate::Kept::{Input, Inputs};
use crate::rules::sizes::Sizes;
use crate::{Backward, Rules, Term};

pub(super) fn register(rules: &mut Rules) {
    rules.add("ResizeNearestNeighbor", &[], |op| {
        resize_back(op, "ResizeNearestNeighborGrad")
    });
    rules.add("ResizeNearestNeighborGrad", &[], |op| {
        resize_back(op, "ResizeNearestNeighbor")
    });
    rules.add("ResizeBilinear", &[Input(0)], |op| {
        op.give(0, || resample(op, "ResizeBilinearGrad", &[op.input(0)]));
        Ok(())
    });
    rules.add("ResizeBicubic", &[Input(0)], |op| {
        let images = op.input(0);
        let wide = if images.dtype() == F64 { F64 } else { F32 };
        op.give(0, || {
            resample(op, "ResizeBicubicGrad", &[images.cast(wide)]).cast(images.dtype())
        });
        Ok(())
    });
    rules.add("ScaleAndTranslate", &[Input(0), Input(2), Input(3)], |op| {
        let [images, _, scale, translation] = op.inputs();
        op.give(0, || {
            let inputs = [images.cast(F32), scale, translation];
            resample(op, "ScaleAndTranslateGrad", &inputs).cast(images.dtype())
        });
        Ok(())
    });
    rules.add("CropAndResize", &[Input(0), Input(1), Input(2)], crop);
    rules.add("ImageProjectiveTransformV2", &[Input(1)], warp);
    rules.add("ImageProjectiveTransformV3", &[Input(1)], warp);
    rules.add("RGBToHSV", &[Inputs], to_hsv);
}

/// The result of the op `name` on the gradient and `inputs`, sampling as `op` does.
fn resample<'a>(op: &Backward<'a>, name: &'a str, inputs: &[Term<'a>]) -> Term<'a> {
    const SAMPLING: &[&str] = &[
        "align_corners",
        "antialias",
        "fill_mode",
        "half_pixel_centers",
        "interpolation",
        "kernel_type",
        "method",
    ];
    let call = op.call(name).input(op.grad(0)).inputs(inputs);
    call.attrs_from(op.attrs(), SAMPLING).output()
}

fn height_and_width(images: Term<'_>) -> Term<'_> {
    Sizes::of_axes(images, 1, 3).term()
}

fn resize_back<'a>(op: &Backward<'a>, adjoint: &'a str) -> Result<()> {
    op.give(0, || {
        resample(op, adjoint, &[height_and_width(op.input(0))])
    });
    Ok(())
}

fn crop(op: &Backward<'_>) -> Result<()> {
    let [images, boxes, owners] = op.inputs();
    op.give(0, || {
        let wide = if images.dtype() == F64 { F64 } else { F32 };
        let call = op.call("CropAndResizeGradImage").attr("T", wide);
        let call = call.inputs(&[op.grad(0), boxes, owners, images.shape()]);
        (call.attrs_from(op.attrs(), &["method"]).output()).cast(images.dtype())
    });
    let is_smooth = op.attrs().string("method")? == "bilinear";
    op.give(1, || match is_smooth {
        true => resample(op, "CropAndResizeGradBoxes", &[images, boxes, owners]),
        false => boxes.zeros_like(),
    });
    Ok(())
}

/// Warps the gradient back, as TensorFlow does. That is exact only if pixels map to pixels.
fn warp(op: &Backward<'_>) -> Result<()> {
    let ([images, transforms], builder) = (op.inputs(), op.builder());
    op.give(0, || {
        // A transform lists a 3 by 3 matrix, less its last element, which is 1.
        let transforms = transforms.reshape(builder.vector(&[-1, 8]));
        let (none, last) = (Sizes::new(builder, &[0, 0]), Sizes::new(builder, &[0, 1]));
        let whole = builder.apply(
            "PadV2",
            &[transforms, none.beside(&last), transforms.number(1.0)],
        );
        let inverse = whole
            .reshape(builder.vector(&[-1, 3, 3]))
            .map("MatrixInverse");
        let inputs = [
            inverse.reshape(builder.vector(&[-1, 9])),
            builder.vector(&[8, 1]),
            builder.int(1),
        ];
        let [listed, corner] = op
            .call("SplitV")
            .inputs(&inputs)
            .attr("num_split", 2)
            .outputs();
        let inputs = [
            listed / corner,
            height_and_width(images),
            transforms.number(0.0),
        ];
        resample(op, "ImageProjectiveTransformV3", &inputs)
    });
    Ok(())
}

/// The value is the greatest channel, and the saturation the channels' range over the value. The
/// hue is a constant and a sixth of the difference of the next two channels over the range.
fn to_hsv<'a>(op: &Backward<'a>) -> Result<()> {
    let (rgb, builder) = (op.input(0), op.builder());
    let last = builder.int(-1);
    op.give(0, || {
        let thirds = |x| {
            op.call("Split")
                .inputs(&[last, x])
                .attr("num_split", 3)
                .outputs()
        };
        let marked = |search| {
            let inputs = [
                rgb.with(search, last),
                builder.int(3),
                rgb.number(1.0),
                rgb.number(0.0),
            ];
            builder.apply("OneHot", &inputs)
        };
        // Each of these three weighs the channels, and so is the derivative of its sum below.
        let greatest = marked("ArgMax");
        let spread = greatest - marked("ArgMin");
        let [r, g, b] = thirds(greatest);
        let turn = builder.concat(&[b - g, r - b, g - r], -1);
        let [value, range, offset] =
            [greatest, spread, turn].map(|weights| (weights * rgb).sum_keeping(last));

        let over = |a: Term<'a>, b| a.with("DivNoNan", b);
        let hue = over(turn - over(offset, range) * spread, range * 6.0);
        // The saturation is 0 unless the value is positive.
        let saturation = over(spread - over(range, value) * greatest, value.map("Relu"));
        let [of_hue, of_saturation, of_value] = thirds(op.grad(0));
        of_hue * hue + of_saturation * saturation + of_value * greatest
    });
    Ok(())
}
