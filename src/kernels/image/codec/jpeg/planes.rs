//! From the planes of a grey or YCbCr file to pixels, with libjpeg's upsampling.

use std::ops::Range;

use millrace_compute::Rows;
use millrace_exec::{Context, Scratch};
use millrace_kernels_core::elementwise::vectorized;
use millrace_tensor::{DType, Result, Tensor};

use super::{Decoder, Options, invalid};

/// The samples of one component. Pairs are `[height, width]`.
pub(super) struct Component<'a> {
    pub(super) samples: Scratch<'a, u8>,
    pub(super) size: [usize; 2],
    pub(super) stride: usize,
    /// For how many of the image's pixels each sample stands.
    pub(super) steps: [usize; 2],
}

/// The three components of a YCbCr file, by the accurate transform.
pub(super) fn read<'a>(cx: &Context<'a>, decoder: &mut Decoder<'_>) -> Result<Vec<Component<'a>>> {
    let mut session = decoder.raw_output();
    let layout = session
        .layout()
        .ok_or_else(|| invalid("the planes have no layout"))?;
    let factors = layout.map(|info| {
        [
            info.vertical_sampling_factor,
            info.horizontal_sampling_factor,
        ]
        .map(|factor| factor.max(1))
    });
    let finest = [0, 1].map(|axis| {
        factors
            .iter()
            .fold(1, |most, factors| factors[axis].max(most))
    });
    let mut components = Vec::new();
    for (info, factors) in layout.iter().zip(factors).take(3) {
        components.push(Component {
            samples: cx.scratch(info.byte_size)?,
            size: [info.height, info.width],
            stride: info.stride,
            steps: [0, 1].map(|axis| finest[axis] / factors[axis]),
        });
    }
    let mut planes: Vec<_> = components
        .iter_mut()
        .map(|component| &mut *component.samples)
        .collect();
    session.decode_into_planes(&mut planes).map_err(invalid)?;
    Ok(components)
}

/// The pixels in a window, which must lie within the shrunken image. One component is grey.
pub(super) fn paint(
    cx: &Context<'_>,
    components: &mut [Component<'_>],
    options: &Options,
    [top, left, rows, columns]: [usize; 4],
    channels: usize,
) -> Result<Tensor> {
    // libjpeg decodes from the start of the window's first unit of blocks, and sees no further.
    let unit = 8 * components
        .iter()
        .fold(1, |most, component| component.steps[1].max(most))
        / options.ratio;
    let seen = left / unit * unit..left + columns;
    let planes: Vec<_> = components
        .iter_mut()
        .map(|component| Plane::new(component, options))
        .collect();

    let (mut image, line_len) = (
        cx.alloc(DType::U8, &[rows, columns, channels])?,
        seen.len() + 4,
    );
    let mut scratch = cx.scratch::<i16>(4 * line_len * cx.pool().threads())?;
    let pixels = Rows::new(image.bytes_mut()?, columns * channels);
    cx.pool().split_with_scratch(
        rows,
        4 * columns,
        pixels,
        &mut scratch,
        |range, pixels, scratch| {
            let (blend, lines) = scratch.split_at_mut(line_len);
            // The chroma of a grey file.
            lines.fill(128);
            vectorized(
                #[inline(always)]
                || {
                    for (y, row) in range.zip(pixels.chunks_mut(columns * channels)) {
                        for (plane, line) in planes.iter().zip(lines.chunks_mut(line_len)) {
                            plane.line(top + y, seen.clone(), blend, line);
                        }
                        let levels = [0, 1, 2]
                            .map(|index| &lines[index * line_len + left - seen.start..][..columns]);
                        match channels {
                            1 => (row.iter_mut().zip(levels[0]))
                                .for_each(|(to, &luma)| *to = luma as u8),
                            _ => to_rgb(levels, row.as_chunks_mut().0),
                        }
                    }
                },
            )
        },
    );
    Ok(image)
}

#[inline(always)]
fn to_rgb([luma, blue, red]: [&[i16]; 3], pixels: &mut [[u8; 3]]) {
    for (((pixel, &luma), &blue), &red) in pixels.iter_mut().zip(luma).zip(blue).zip(red) {
        let (blue, red) = (i32::from(blue) - 128, i32::from(red) - 128);
        let level = |offset: i32| (luma + ((offset + (1 << 15)) >> 16) as i16).clamp(0, 255) as u8;
        // JFIF's coefficients, times 2^16.
        *pixel = [
            level(91881 * red),
            level(-22554 * blue - 46802 * red),
            level(116_130 * blue),
        ];
    }
}

/// A [`Component`] of the shrunken image.
struct Plane<'a> {
    samples: &'a [u8],
    size: [usize; 2],
    stride: usize,
    steps: [usize; 2],
    interpolates: bool,
}

impl<'a> Plane<'a> {
    /// Shrinks a component in place. Subsampling along both axes does part of that already.
    fn new(component: &'a mut Component<'_>, options: &Options) -> Self {
        let &mut Component {
            size: [height, width],
            stride,
            mut steps,
            ..
        } = component;
        let (samples, mut side) = (&mut *component.samples, options.ratio);
        while side > 1 && steps.iter().all(|step| step.is_multiple_of(2)) {
            (side, steps) = (side / 2, steps.map(|step| step / 2));
        }
        let size = [height, width].map(|len| len.div_ceil(side));
        if side > 1 {
            for (y, x) in (0..size[0]).flat_map(|y| (0..size[1]).map(move |x| (y, x))) {
                // What lies past the edges is undefined, and an encoder repeats the last samples there.
                let sample = |at: usize| {
                    let row = (y * side + at / side).min(height - 1);
                    samples[row * stride + (x * side + at % side).min(width - 1)]
                };
                let sum: usize = (0..side * side).map(|at| usize::from(sample(at))).sum();
                samples[y * stride + x] = ((sum + side * side / 2) / (side * side)) as u8;
            }
        }
        let suits = steps == [2, 1] || matches!(steps, [1 | 2, 2]) && size[1] > 2;
        Self {
            samples,
            size,
            stride,
            steps,
            interpolates: options.interpolates && options.ratio < 8 && suits,
        }
    }

    /// Writes the component's levels for some columns of a row, as if they were the whole row.
    #[inline(always)]
    fn line(&self, y: usize, columns: Range<usize>, blend: &mut [i16], line: &mut [i16]) {
        let [down, across] = self.steps;
        let wanted = columns.start / across..columns.end.div_ceil(across);
        let row = |y: usize| {
            let row = &self.samples[y.min(self.size[0] - 1) * self.stride..][..self.stride];
            &row[wanted.start.min(self.stride - 1)..wanted.end.min(self.stride)]
        };
        let near = row(y / down);
        if !self.interpolates {
            match across {
                1 => (line.iter_mut().zip(near)).for_each(|(to, &level)| *to = level.into()),
                _ => (line.chunks_mut(across).zip(near))
                    .for_each(|(to, &level)| to.fill(level.into())),
            }
            return;
        }
        // Each level is three parts of the nearest sample and one of the next, along each axis.
        let far = match (down, y % 2) {
            (1, _) => near,
            (_, 0) => row((y / 2).saturating_sub(1)),
            _ => row(y / 2 + 1),
        };
        let (len, blend) = (near.len(), &mut blend[..near.len() + 2]);
        for ((to, &near), &far) in blend[1..].iter_mut().zip(near).zip(far) {
            *to = 3 * i16::from(near) + i16::from(far);
        }
        if across == 1 {
            (line.iter_mut().zip(&blend[1..]))
                .for_each(|(to, sum)| *to = (sum + 1 + (y % 2) as i16) >> 2);
            return;
        }
        (blend[0], blend[len + 1]) = (blend[1], blend[len]);
        let rounding = if down == 1 { [4, 8] } else { [8, 7] };
        for (pair, sums) in line.as_chunks_mut().0.iter_mut().zip(blend.windows(3)) {
            *pair = [
                (3 * sums[1] + sums[0] + rounding[0]) >> 4,
                (3 * sums[1] + sums[2] + rounding[1]) >> 4,
            ];
        }
    }
}
