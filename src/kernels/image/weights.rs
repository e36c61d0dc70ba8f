//! Resampling as two sparse matrices, one for each axis. A gradient applies their transposes.

use millrace_compute::Rows;
use millrace_exec::Context;
use millrace_kernels_core::array::indices::try_repeat;
use millrace_kernels_core::grow::Grow;
use millrace_tensor::{Result, Tensor, try_vec};

/// An input position and its weight.
pub(crate) type Tap = (usize, f32);

/// For each output position along one axis, the input positions that it sums.
pub(crate) struct Weights {
    /// Where each output's taps start, and where the last one's end.
    starts: Vec<usize>,
    taps: Vec<Tap>,
}

impl Weights {
    /// `taps(position, list)` adds one output's taps to an empty list.
    pub(crate) fn new(outputs: usize, taps: &dyn Fn(usize, &mut Vec<Tap>)) -> Result<Self> {
        let (mut starts, mut all, mut list) =
            (try_vec(outputs.saturating_add(1))?, Vec::new(), Vec::new());
        starts.push(0);
        for position in 0..outputs {
            taps(position, &mut list);
            all.put_all(&list)?;
            list.clear();
            starts.push(all.len());
        }
        Ok(Self { starts, taps: all })
    }

    pub(crate) fn outputs(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    pub(crate) fn of(&self, position: usize) -> &[Tap] {
        &self.taps[self.starts[position]..self.starts[position + 1]]
    }

    /// The weights that lead back to the `inputs` input positions.
    pub(crate) fn transposed(&self, inputs: usize) -> Result<Self> {
        let (mut starts, mut taps) = (
            try_repeat(0, inputs + 1)?,
            try_repeat((0, 0.0), self.taps.len())?,
        );
        self.taps.iter().for_each(|&(input, _)| starts[input] += 1);
        (0..inputs).for_each(|input| starts[input + 1] += starts[input]);
        // Each entry is now an end, and filling backwards moves it to the start.
        for position in (0..self.outputs()).rev() {
            for &(input, weight) in self.of(position).iter().rev() {
                starts[input] -= 1;
                taps[starts[input]] = (position, weight);
            }
        }
        Ok(Self { starts, taps })
    }

    /// Resamples one row of pixels that have `N` channels, few enough to sum in registers.
    fn across<const N: usize>(&self, row: &[f32], output: &mut [f32]) {
        let pixels = row.as_chunks::<N>().0;
        for (position, to) in output.as_chunks_mut::<N>().0.iter_mut().enumerate() {
            *to = self
                .of(position)
                .iter()
                .fold([0.0; N], |sums, &(x, weight)| {
                    std::array::from_fn(|channel| sums[channel] + weight * pixels[x][channel])
                });
        }
    }
}

/// Overwrites `sums` with the weighted sum of runs of `values` that are as long as it is.
#[inline]
fn combine(taps: &[Tap], values: &[f32], sums: &mut [f32]) {
    sums.fill(0.0);
    for &(position, weight) in taps {
        let run = &values[position * sums.len()..];
        (sums.iter_mut().zip(run)).for_each(|(sum, value)| *sum += weight * value);
    }
}

/// Fills `output` from `f32` images. Neither may be empty.
pub(crate) fn resample(
    cx: &Context<'_>,
    images: &Tensor,
    [down, across]: &[Weights; 2],
    output: &mut Tensor,
) -> Result<()> {
    let ([_, height, width, channels], values) =
        (images.dims("the images")?, images.values::<f32>()?);
    let (rows, in_len, out_len) = (
        down.outputs(),
        width * channels,
        across.outputs() * channels,
    );
    let cost = (down.taps.len() / rows + 1) * in_len / 2 + across.taps.len() * (channels + 2);
    let mut scratch = cx.scratch::<f32>(in_len * cx.pool().threads())?;
    let (count, output) = (
        output.len() / out_len,
        Rows::new(output.values_mut::<f32>()?, out_len),
    );
    cx.pool()
        .split_with_scratch(count, cost, output, &mut scratch, |range, output, line| {
            for (row, output) in range.zip(output.chunks_mut(out_len)) {
                combine(
                    down.of(row % rows),
                    &values[row / rows * height * in_len..],
                    line,
                );
                match channels {
                    1 => across.across::<1>(line, output),
                    3 => across.across::<3>(line, output),
                    _ => (output.chunks_mut(channels).enumerate())
                        .for_each(|(x, sums)| combine(across.of(x), line, sums)),
                }
            }
        });
    Ok(())
}
