//! Drawing the outlines of boxes on images.

use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_kernels_core::shapes::unchanged;
use millrace_kernels_core::widen::narrow;
use millrace_tensor::DType::{F16, F32};
use millrace_tensor::{Result, ensure};

use crate::floats;

pub(crate) fn register(registry: &mut Registry) {
    for op in ["DrawBoundingBoxes", "DrawBoundingBoxesV2"] {
        registry
            .op(op)
            .types("T", &[F16, F32])
            .shape(unchanged)
            .kernel(draw);
    }
}

/// The RGBA colours that boxes take in turn when the op is given none.
const PALETTE: [[f32; 4]; 10] = [
    [1.0, 1.0, 0.0, 1.0],
    [0.0, 0.0, 1.0, 1.0],
    [1.0, 0.0, 0.0, 1.0],
    [0.0, 1.0, 0.0, 1.0],
    [0.5, 0.0, 0.5, 1.0],
    [0.5, 0.5, 0.0, 1.0],
    [0.5, 0.0, 0.0, 1.0],
    [0.0, 0.0, 0.5, 1.0],
    [0.0, 1.0, 1.0, 1.0],
    [1.0, 0.0, 1.0, 1.0],
];

fn draw(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let [batch, height, width, channels] = inputs[0].dims("the images")?;
        let [box_batch, count, corners] = inputs[1].dims("boxes")?;
        ensure!(
            matches!(channels, 1 | 3 | 4),
            "the images must have 1, 3 or 4 channels, not {channels}"
        );
        ensure!(
            box_batch == batch && corners == 4,
            "boxes must have shape [{batch},n,4], not {}",
            inputs[1].shape()
        );
        let (mut colours, mut colour_len) = if channels == 1 {
            (&[1.0][..], 1)
        } else {
            (PALETTE.as_flattened(), 4)
        };
        if let Some(given) = inputs.get(2) {
            let [rows, len] = given.dims("colors")?;
            ensure!(
                len >= channels,
                "colors of shape {} have fewer than {channels} channels",
                given.shape()
            );
            if rows > 0 {
                (colours, colour_len) = (given.values()?, len);
            }
        }
        let mut canvas = floats(cx, &inputs[0])?.into_owned();
        if !canvas.is_empty() && count > 0 {
            canvas.make_unique()?;
            let boxes = inputs[1].values::<f32>()?.as_chunks::<4>().0.chunks(count);
            for (image, boxes) in canvas
                .values_mut()?
                .chunks_mut(height * width * channels)
                .zip(boxes)
            {
                for (&corners, colour) in boxes.iter().zip(colours.chunks(colour_len).cycle()) {
                    outline(
                        image,
                        [height as i64, width as i64],
                        corners,
                        &colour[..channels],
                    );
                }
            }
        }
        Ok(narrow(cx, canvas, inputs[0].dtype())?.into())
    })
}

/// Draws those parts of a box's sides that are inside the image. An inverted box has none.
fn outline(image: &mut [f32], [height, width]: [i64; 2], corners: [f32; 4], colour: &[f32]) {
    let [top, left, bottom, right] =
        [0, 1, 2, 3].map(|side| (corners[side] * ([height, width][side % 2] - 1) as f32) as i64);
    if top > bottom || left > right || corners.iter().any(|corner| corner.is_nan()) {
        return;
    }
    let mut paint = |y: i64, x: i64| {
        if (0..height).contains(&y) && (0..width).contains(&x) {
            image[(y * width + x) as usize * colour.len()..][..colour.len()]
                .copy_from_slice(colour);
        }
    };
    for x in left.max(0)..=right.min(width - 1) {
        paint(top, x);
        paint(bottom, x);
    }
    for y in top.max(0)..=bottom.min(height - 1) {
        paint(y, left);
        paint(y, right);
    }
}
