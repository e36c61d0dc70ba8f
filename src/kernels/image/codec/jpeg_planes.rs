//! JPEG colour from the file's own planes, with libjpeg's upsampling. It serves where the decoder's
//! would differ: for a window of the image, and when subsampled planes are to be repeated.

use std::ops::Range;

use millrace_compute::Rows;
use millrace_exec::{Context, Scratch};
use millrace_tensor::{DType, Result, Tensor};
use zune_jpeg::PlaneInfo;

use super::jpeg::{Decoder, Options, invalid};

/// The RGB pixels of a YCbCr file in a window, which must lie within the shrunken image.
pub(super) fn decode(
    cx: &Context<'_>,
    decoder: &mut Decoder<'_>,
    options: &Options,
    window: [usize; 4],
) -> Result<Tensor> {
    let mut session = decoder.raw_output();
    let [a, b, c, ..] = session
        .layout()
        .ok_or_else(|| super::invalid("JPEG", "the planes have no layout"))?;
    let mut planes = [
        cx.scratch::<u8>(a.byte_size)?,
        cx.scratch(b.byte_size)?,
        cx.scratch(c.byte_size)?,
    ];
    (session.decode_into_planes(&mut planes.each_mut().map(|plane| &mut **plane)))
        .map_err(invalid)?;

    let factors = |info: PlaneInfo| {
        [
            info.vertical_sampling_factor,
            info.horizontal_sampling_factor,
        ]
    };
    let finest = [0, 1].map(|axis| {
        [a, b, c]
            .map(|info| factors(info)[axis])
            .into_iter()
            .fold(1, usize::max)
    });
    let [top, left, rows, columns] = window;
    // libjpeg decodes from the start of the window's first unit of blocks, and sees no further.
    let unit = 8 * finest[1] / options.ratio;
    let seen = left / unit * unit..left + columns;
    let [luma, blue, red] = planes;
    let planes = [(luma, a), (blue, b), (red, c)].map(|(samples, info)| {
        Plane::new(
            samples,
            info,
            [0, 1].map(|axis| finest[axis] / factors(info)[axis].max(1)),
            options,
        )
    });
    let views = planes
        .each_ref()
        .map(|(samples, plane)| (&**samples, plane));

    let (mut image, line_len) = (cx.alloc(DType::U8, &[rows, columns, 3])?, seen.len() + 4);
    let mut scratch = cx.scratch::<i16>(4 * line_len * cx.pool().threads())?;
    let pixels = Rows::new(image.bytes_mut()?.as_chunks_mut::<3>().0, columns);
    cx.pool().split_with_scratch(
        rows,
        8 * columns,
        pixels,
        &mut scratch,
        |range, pixels, scratch| {
            let (blend, lines) = scratch.split_at_mut(line_len);
            for (y, row) in range.zip(pixels.chunks_mut(columns)) {
                for ((samples, plane), line) in views.into_iter().zip(lines.chunks_mut(line_len)) {
                    plane.line(samples, top + y, seen.clone(), blend, line);
                }
                to_rgb(
                    [0, 1, 2]
                        .map(|index| &lines[index * line_len + left - seen.start..][..columns]),
                    row,
                );
            }
        },
    );
    Ok(image)
}

fn to_rgb([luma, blue, red]: [&[i16]; 3], pixels: &mut [[u8; 3]]) {
    for (((pixel, &luma), &blue), &red) in pixels.iter_mut().zip(luma).zip(blue).zip(red) {
        let (blue, red) = (i32::from(blue) - 128, i32::from(red) - 128);
        // JFIF's coefficients, times 2^16.
        let offsets = [91881 * red, -22554 * blue - 46802 * red, 116_130 * blue];
        *pixel = offsets
            .map(|offset| (i32::from(luma) + ((offset + (1 << 15)) >> 16)).clamp(0, 255) as u8);
    }
}

/// The layout of one component. Pairs are `[height, width]`.
struct Plane {
    size: [usize; 2],
    stride: usize,
    /// For how many of the result's pixels each sample stands.
    steps: [usize; 2],
    interpolates: bool,
}

impl Plane {
    /// Shrinks, in place, a plane with a sample every `steps` pixels of the file. Where it is
    /// subsampled along both axes, that does part of the shrinking.
    fn new<'a>(
        mut samples: Scratch<'a, u8>,
        info: PlaneInfo,
        mut steps: [usize; 2],
        options: &Options,
    ) -> (Scratch<'a, u8>, Self) {
        let (mut side, stride) = (options.ratio, info.stride);
        while side > 1 && steps.iter().all(|step| step.is_multiple_of(2)) {
            (side, steps) = (side / 2, steps.map(|step| step / 2));
        }
        let size = [info.height, info.width].map(|len| len.div_ceil(side));
        if side > 1 {
            let samples = &mut *samples;
            for (y, x) in (0..size[0]).flat_map(|y| (0..size[1]).map(move |x| (y, x))) {
                let square = (0..side)
                    .flat_map(|row| &samples[(y * side + row) * stride + x * side..][..side]);
                let sum: usize = square.map(|&sample| usize::from(sample)).sum();
                samples[y * stride + x] = ((sum + side * side / 2) / (side * side)) as u8;
            }
        }
        let suits = steps == [2, 1] || matches!(steps, [1 | 2, 2]) && size[1] > 2;
        (
            samples,
            Self {
                size,
                stride,
                steps,
                interpolates: options.interpolates && options.ratio < 8 && suits,
            },
        )
    }

    /// Writes the component's levels for some columns of a row, as if they were the whole row.
    fn line(
        &self,
        samples: &[u8],
        y: usize,
        columns: Range<usize>,
        blend: &mut [i16],
        line: &mut [i16],
    ) {
        let [down, across] = self.steps;
        let wanted = columns.start / across..columns.end.div_ceil(across);
        let row = |y: usize| {
            let row = &samples[y.min(self.size[0] - 1) * self.stride..][..self.stride];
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
