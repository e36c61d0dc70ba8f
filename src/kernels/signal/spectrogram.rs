//! `AudioSpectrogram`: the magnitudes of overlapping windows.
//!
//! It computes in `f64`, as TensorFlow does, since a logarithm of the quiet bins often follows.

use std::f64::consts::TAU;
use std::sync::Arc;

use millrace_compute::Rows;
use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_graph::Attrs;
use millrace_kernels_core::array::geometry::one;
use millrace_tensor::{DType, Result, ensure, try_vec};
use rustfft::FftDirection;

use crate::plans::{Cache, RealPlan, cost};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("AudioSpectrogram")
        .shape(|cx| {
            let (framing, [samples, channels]) =
                (Framing::new(cx.attrs())?, cx.shape(0).with_rank()?);
            one(&[
                channels,
                samples.map(|samples| framing.frames(samples)),
                Some(framing.bins()),
            ])
        })
        .kernel(prepare);
}

#[derive(Clone, Copy)]
struct Framing {
    window: usize,
    stride: usize,
}

impl Framing {
    fn new(attrs: &Attrs) -> Result<Self> {
        let (window, stride) = (attrs.int("window_size")?, attrs.int("stride")?);
        ensure!(
            (2..=i32::MAX.into()).contains(&window) && stride > 0,
            "window_size must be in [2, 2^31) and stride positive, but they are {window} and {stride}"
        );
        Ok(Self {
            window: window as usize,
            stride: stride as usize,
        })
    }

    fn frames(self, samples: usize) -> usize {
        samples
            .checked_sub(self.window)
            .map_or(0, |rest| rest / self.stride + 1)
    }

    fn padded(self) -> usize {
        self.window.next_power_of_two()
    }

    fn bins(self) -> usize {
        self.padded() / 2 + 1
    }

    /// The periodic Hann window.
    fn weights(self) -> Result<Arc<Vec<f64>>> {
        let mut weights = try_vec(self.window)?;
        weights.extend(
            (0..self.window).map(|at| 0.5 - 0.5 * (TAU * at as f64 / self.window as f64).cos()),
        );
        Ok(Arc::new(weights))
    }
}

fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let framing = Framing::new(setup.attrs())?;
    let is_squared = setup.attrs().bool("magnitude_squared")?;
    // Made by the first run with a whole window, which bounds their size.
    let tables = Cache::new();
    kernel(move |cx, inputs| {
        let [samples, channels] = inputs[0].dims("the audio")?;
        let (frames, padded, bins) = (framing.frames(samples), framing.padded(), framing.bins());
        let mut output = cx.alloc(DType::F32, &[channels, frames, bins])?;
        if output.is_empty() {
            return Ok(output.into());
        }
        let (plan, weights) = tables.get(padded, || {
            Ok((
                RealPlan::<f64>::new(padded, FftDirection::Forward)?,
                framing.weights()?,
            ))
        })?;
        let audio = inputs[0].values::<f32>()?;
        // In doubles: the frame, then its spectrum and the plan's scratch.
        let scratch_len = padded + 2 * (bins + plan.scratch_len());
        cx.pool().split_with_scratch(
            channels * frames,
            cost(padded),
            Rows::new(output.values_mut::<f32>()?, bins),
            &mut cx.scratch::<f64>(scratch_len * cx.pool().threads())?,
            |rows, magnitudes, scratch| {
                let (frame, scratch) = scratch.split_at_mut(padded);
                let (spectrum, scratch) = bytemuck::cast_slice_mut(scratch).split_at_mut(bins);
                frame[framing.window..].fill(0.0);
                for (row, magnitudes) in rows.zip(magnitudes.chunks_mut(bins)) {
                    let first = row % frames * framing.stride * channels + row / frames;
                    let samples = audio[first..].iter().step_by(channels);
                    for ((to, &sample), weight) in frame.iter_mut().zip(samples).zip(&*weights) {
                        *to = f64::from(sample) * weight;
                    }
                    plan.forward(frame, spectrum, scratch);
                    for (to, bin) in magnitudes.iter_mut().zip(&*spectrum) {
                        let power = bin.norm_sqr() as f32;
                        *to = if is_squared { power } else { power.sqrt() };
                    }
                }
            },
        );
        Ok(output.into())
    })
}
