//! Resampling and colours.

use crate::case::*;

pub fn cases() -> Vec<Case> {
    // Most of these ops give float32, whatever they take.
    let images = || real(&[2, 3, 4, 2]).single();
    let floats = |numbers: &[f64]| values(numbers).single();
    let crop = |method| {
        let boxes = floats(&[0.1, 0.15, 0.85, 0.8, 0.65, -0.3, 0.2, 0.9]).shaped(&[2, 4]);
        op(
            "CropAndResize",
            [images(), boxes, ints(&[1, 0]), ints(&[2, 3])],
        )
        .attr("method", method)
    };
    let scaled = || {
        let (scale, translation) = (floats(&[1.5, 0.6]).fixed(), floats(&[0.3, -0.2]).fixed());
        op(
            "ScaleAndTranslate",
            [images(), ints(&[4, 2]), scale, translation],
        )
    };
    // A quarter turn and a shift, which take pixels to pixels.
    let moves = [0, 1, 0, -1, 0, 2, 0, 0, 1, 0, 1, 0, 1, -1, 0, 0].map(f64::from);
    let warped = || {
        [
            images(),
            floats(&moves).shaped(&[2, 8]).fixed(),
            ints(&[4, 3]),
        ]
    };
    let colours = [
        0.9, 0.5, 0.2, 0.8, 0.1, 0.4, 0.3, 0.7, 0.6, 0.4, 0.9, 0.1, 0.2, 0.5, 0.8, 0.5, 0.3, 0.6,
    ];
    let mut cases = vec![
        crop("bilinear"),
        crop("nearest"),
        scaled(),
        scaled()
            .attr("kernel_type", "triangle")
            .attr("antialias", false),
        op("ImageProjectiveTransformV2", warped()).attr("interpolation", "NEAREST"),
        op(
            "ImageProjectiveTransformV3",
            warped().into_iter().chain([scalar(0.5).single().fixed()]),
        )
        .attr("interpolation", "BILINEAR"),
        op("RGBToHSV", [values(&colours).shaped(&[2, 3, 3])]).twice(),
    ];
    for flag in [None, Some("align_corners"), Some("half_pixel_centers")] {
        let resized = |name| {
            let case = op(name, [images(), ints(&[5, 3])]);
            flag.into_iter()
                .fold(case, |case, flag| case.attr(flag, true))
        };
        cases.extend([
            resized("ResizeNearestNeighbor").twice(),
            resized("ResizeBilinear"),
            resized("ResizeBicubic"),
        ]);
    }
    cases
}
