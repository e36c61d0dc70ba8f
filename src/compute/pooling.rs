//! Max and average pooling of NHWC images, and their gradients.
//!
//! Padding takes no part, not even in an average's count. The geometry's two channel counts must be
//! equal, and its groups do not matter. Every routine panics if a slice does not match the geometry.

use crate::ThreadPool;
use crate::conv::ConvGeometry;
use crate::simd::{Level, Simd, with_simd};
use crate::sweep::{Target, sweep};
use crate::taps::Taps;

/// The greatest value in each window. NaNs are passed over.
pub fn max_pool(pool: &ThreadPool, geometry: &ConvGeometry, input: &[f32], output: &mut [f32]) {
    forward::<true>(pool, geometry, input, output);
}

/// The mean of each window.
pub fn average_pool(pool: &ThreadPool, geometry: &ConvGeometry, input: &[f32], output: &mut [f32]) {
    forward::<false>(pool, geometry, input, output);
}

/// Sends each output's gradient to the first input in its window that is the greatest.
pub fn max_pool_gradient(
    pool: &ThreadPool,
    geometry: &ConvGeometry,
    input: &[f32],
    output_gradient: &[f32],
    input_gradient: &mut [f32],
) {
    assert_eq!(input.len(), input_gradient.len());
    backward::<true>(pool, geometry, input, output_gradient, input_gradient);
}

/// Shares each output's gradient equally among the inputs in its window.
pub fn average_pool_gradient(
    pool: &ThreadPool,
    geometry: &ConvGeometry,
    output_gradient: &[f32],
    input_gradient: &mut [f32],
) {
    backward::<false>(pool, geometry, &[], output_gradient, input_gradient);
}

/// The pixels of one window, as offsets into an image.
#[derive(Clone, Copy)]
struct Window {
    start: usize,
    counts: [usize; 2],
    steps: [usize; 2],
}

impl Window {
    #[inline(always)]
    fn new(geometry: &ConvGeometry, rows: Taps, column: usize) -> Self {
        let columns = Taps::new(geometry, 1, column);
        let (pixel, row) = (
            geometry.input_channels,
            geometry.input_channels * geometry.input[1],
        );
        Self {
            start: rows.source * row + columns.source * pixel,
            counts: [rows.count, columns.count],
            steps: [
                rows.step.wrapping_mul(row),
                columns.step.wrapping_mul(pixel),
            ],
        }
    }

    #[inline(always)]
    fn for_each(self, mut body: impl FnMut(usize)) {
        for row in 0..self.counts[0] {
            for column in 0..self.counts[1] {
                body(self.start + row * self.steps[0] + column * self.steps[1]);
            }
        }
    }

    #[inline(always)]
    fn size(self) -> f32 {
        (self.counts[0] * self.counts[1]) as f32
    }
}

/// Checks the lengths, and returns the cost of one output value.
fn check(geometry: &ConvGeometry, input: &[f32], output: &[f32]) -> usize {
    assert_eq!(geometry.input_channels, geometry.output_channels);
    assert_eq!(
        (input.len(), output.len()),
        (geometry.input_len(), geometry.output_len())
    );
    geometry.window[0]
        .saturating_mul(geometry.window[1])
        .div_ceil(2)
}

fn forward<const MAX: bool>(
    pool: &ThreadPool,
    geometry: &ConvGeometry,
    input: &[f32],
    output: &mut [f32],
) {
    let (level, cost) = (Level::current(), check(geometry, input, output));
    if output.is_empty() {
        return;
    }
    let (image_len, row_len) = (
        input.len() / geometry.batch,
        geometry.output[1] * geometry.output_channels,
    );
    pool.split_rows(
        output,
        row_len,
        row_len.saturating_mul(cost),
        |rows, output| {
            for (row, output) in rows.zip(output.chunks_mut(row_len)) {
                let image = &input[row / geometry.output[0] * image_len..][..image_len];
                let rows = Taps::new(geometry, 0, row % geometry.output[0]);
                with_simd!(level, |s| pool_row::<_, MAX>(
                    s, *geometry, image, rows, output
                ));
            }
        },
    );
}

#[inline(always)]
fn pool_row<S: Simd, const MAX: bool>(
    s: S,
    geometry: ConvGeometry,
    image: &[f32],
    rows: Taps,
    output: &mut [f32],
) {
    for (column, pixel) in output
        .chunks_exact_mut(geometry.output_channels)
        .enumerate()
    {
        let (window, pixel) = (Window::new(&geometry, rows, column), Target::new(pixel));
        sweep!(s, pixel.len(), |chunk| {
            let mut result = chunk.splat(if MAX { f32::MIN } else { 0.0 });
            window.for_each(
                #[inline(always)]
                |at| {
                    let x = chunk.load_at(image, at);
                    result = if MAX { result.at_least(x) } else { result + x };
                },
            );
            chunk.store(pixel, if MAX { result } else { result / window.size() })
        });
    }
}

fn backward<const MAX: bool>(
    pool: &ThreadPool,
    geometry: &ConvGeometry,
    input: &[f32],
    output_gradient: &[f32],
    input_gradient: &mut [f32],
) {
    let (level, cost) = (
        Level::current(),
        check(geometry, input_gradient, output_gradient),
    );
    if output_gradient.is_empty() {
        return input_gradient.fill(0.0);
    }
    let (image_len, pooled_len) = (
        input_gradient.len() / geometry.batch,
        output_gradient.len() / geometry.batch,
    );
    pool.split_rows(
        input_gradient,
        image_len,
        pooled_len.saturating_mul(cost),
        |images, results| {
            for (index, result) in images.zip(results.chunks_mut(image_len)) {
                result.fill(0.0);
                let result = Target::new(result);
                let image = if MAX {
                    &input[index * image_len..]
                } else {
                    input
                };
                let gradient = &output_gradient[index * pooled_len..][..pooled_len];
                for (row, gradient) in gradient.chunks(pooled_len / geometry.output[0]).enumerate()
                {
                    let rows = Taps::new(geometry, 0, row);
                    with_simd!(level, |s| spread_row::<_, MAX>(
                        s, *geometry, image, rows, gradient, result
                    ));
                }
            }
        },
    );
}

#[inline(always)]
fn spread_row<S: Simd, const MAX: bool>(
    s: S,
    geometry: ConvGeometry,
    image: &[f32],
    rows: Taps,
    gradient: &[f32],
    result: Target,
) {
    for (column, pixel) in gradient.chunks_exact(geometry.output_channels).enumerate() {
        let window = Window::new(&geometry, rows, column);
        sweep!(s, pixel.len(), |chunk| {
            let (mut left, mut greatest) = (chunk.load(pixel), chunk.splat(f32::NEG_INFINITY));
            if MAX {
                window.for_each(
                    #[inline(always)]
                    |at| greatest = greatest.at_least(chunk.load_at(image, at)),
                );
            } else {
                left = left / window.size();
            }
            window.for_each(
                #[inline(always)]
                |at| {
                    let mut share = left;
                    if MAX {
                        let x = chunk.load_at(image, at);
                        (share, left) = (
                            x.if_equal(greatest, left, 0.0),
                            x.if_equal(greatest, 0.0, left),
                        );
                    }
                    let to = result.slice(at..at + pixel.len());
                    chunk.store(to, chunk.load(to) + share);
                },
            )
        });
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{
        assert_close, config, everywhere, per_channel_geometry, random, window_of,
    };

    proptest! {
        #![proptest_config(config(80))]

        #[test]
        fn pooling_matches_plain_loops(geometry in per_channel_geometry(1)) {
            // Few distinct values, so that windows have ties.
            let input: Vec<f32> = random(geometry.input_len(), 1).iter().map(|x| (x * 4.0).round()).collect();
            let gradient = random(geometry.output_len(), 2);
            let (mut maxima, mut means) = (Vec::new(), Vec::new());
            let (mut to_greatest, mut to_all) = (vec![0.0; input.len()], vec![0.0; input.len()]);
            for (at, &gradient) in gradient.iter().enumerate() {
                let window: Vec<usize> = window_of(&geometry, at).map(|(from, _)| from).collect();
                let greatest = window.iter().map(|&from| input[from]).fold(f32::MIN, f32::max);
                maxima.push(greatest);
                means.push(window.iter().map(|&from| f64::from(input[from])).sum::<f64>() / window.len() as f64);
                if let Some(&from) = window.iter().find(|&&from| input[from] == greatest) {
                    to_greatest[from] += f64::from(gradient);
                }
                window.iter().for_each(|&from| to_all[from] += f64::from(gradient) / window.len() as f64);
            }
            everywhere(|pool| {
                let (mut output, mut back) = (gradient.clone(), input.clone());
                max_pool(pool, &geometry, &input, &mut output);
                assert_eq!(output, maxima);
                average_pool(pool, &geometry, &input, &mut output);
                assert_close(&output, &means, 1e-6);
                max_pool_gradient(pool, &geometry, &input, &gradient, &mut back);
                assert_close(&back, &to_greatest, 1e-6);
                average_pool_gradient(pool, &geometry, &gradient, &mut back);
                assert_close(&back, &to_all, 1e-6);
            });
        }
    }
}
