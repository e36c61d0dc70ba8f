//! `Mfcc`: mel-frequency cepstral coefficients of a power spectrogram.

use std::f64::consts::PI;

use millrace_compute::Rows;
use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_graph::Attrs;
use millrace_kernels_core::array::geometry::{one, scalar};
use millrace_tensor::{DType, Result, Tensor, ensure, try_vec};

/// The logarithm is taken of no less than this.
const FLOOR: f64 = 1e-12;

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("Mfcc")
        .shape(|cx| {
            let [channels, frames, _] = cx.shape(0).with_rank()?;
            one(&[
                channels,
                frames,
                Some(Settings::new(cx.attrs())?.coefficients),
            ])
        })
        .kernel(prepare);
}

struct Settings {
    /// In hertz.
    limits: [f64; 2],
    bands: usize,
    coefficients: usize,
}

/// How a bin's magnitude is divided between the two bands whose centres are around it.
struct Share {
    /// The lower band, counted from a dummy one below the first.
    band: usize,
    lower_part: f64,
}

impl Settings {
    fn new(attrs: &Attrs) -> Result<Self> {
        let (low, high) = (
            attrs.float("lower_frequency_limit")?,
            attrs.float("upper_frequency_limit")?,
        );
        ensure!(
            0.0 <= low && low < high,
            "the frequency limits {low} and {high} must rise from 0 or more"
        );
        let bands = attrs.int("filterbank_channel_count")?;
        let coefficients = attrs.int("dct_coefficient_count")?;
        ensure!(
            0 < coefficients && coefficients <= bands && bands <= i32::MAX.into(),
            "{coefficients} coefficients cannot be taken from {bands} filterbank channels"
        );
        Ok(Self {
            limits: [low.into(), high.into()],
            bands: bands as usize,
            coefficients: coefficients as usize,
        })
    }

    /// The rows of the discrete cosine transform.
    fn cosines(&self) -> Result<Tensor> {
        let mut table = Tensor::zeros(DType::F64, &[self.coefficients, self.bands])?;
        let bands = self.bands as f64;
        for (order, row) in table
            .values_mut::<f64>()?
            .chunks_mut(self.bands)
            .enumerate()
        {
            for (band, cosine) in row.iter_mut().enumerate() {
                *cosine =
                    (2.0 / bands).sqrt() * (PI / bands * order as f64 * (band as f64 + 0.5)).cos();
            }
        }
        Ok(table)
    }

    /// The first bin within the limits, and the shares of all such. `None` if the spectrum ends
    /// before the upper limit.
    fn filters(&self, bins: usize, sample_rate: i64) -> Result<Option<(usize, Vec<Share>)>> {
        let bin_width = 0.5 * sample_rate as f64 / (bins - 1) as f64;
        let [low, high] = self.limits;
        let (first, last) = (
            (1.5 + low / bin_width) as usize,
            (high / bin_width) as usize,
        );
        if last >= bins {
            return Ok(None);
        }
        let mel = |hertz: f64| (hertz / 700.0).ln_1p();
        let spacing = (mel(high) - mel(low)) / (self.bands + 1) as f64;
        let mut shares = try_vec(bins)?;
        shares.extend((first..=last).map(|bin| {
            let position = (mel(bin as f64 * bin_width) - mel(low)) / spacing;
            let band = (position as usize).min(self.bands);
            Share {
                band,
                lower_part: (band + 1) as f64 - position,
            }
        }));
        Ok(Some((first.min(bins), shares)))
    }
}

fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let settings = Settings::new(setup.attrs())?;
    let cosines = settings.cosines()?;
    kernel(move |cx, inputs| {
        let Settings {
            bands,
            coefficients,
            ..
        } = settings;
        let [channels, frames, bins] = inputs[0].dims("the spectrogram")?;
        let sample_rate = scalar(&inputs[1], "sample_rate")?;
        ensure!(
            sample_rate > 0,
            "the sample rate {sample_rate} is not positive"
        );
        ensure!(
            bins > 1,
            "the spectrogram needs at least 2 bins, but has {bins}"
        );
        let mut output = cx.zeros(DType::F32, &[channels, frames, coefficients])?;
        if output.is_empty() {
            return Ok(output.into());
        }
        // TensorFlow answers with zeros, and no error.
        let Some((first, shares)) = settings.filters(bins, sample_rate)? else {
            return Ok(output.into());
        };
        let (powers, cosines) = (inputs[0].values::<f32>()?, cosines.values::<f64>()?);
        cx.pool().split_with_scratch(
            channels * frames,
            8 * shares.len() + bands * (40 + coefficients),
            Rows::new(output.values_mut::<f32>()?, coefficients),
            &mut cx.scratch::<f64>((bands + 2) * cx.pool().threads())?,
            |rows, cepstra, sums| {
                for (row, cepstrum) in rows.zip(cepstra.chunks_mut(coefficients)) {
                    sums.fill(0.0);
                    for (share, &power) in shares.iter().zip(&powers[row * bins + first..]) {
                        let magnitude = f64::from(power).sqrt();
                        sums[share.band] += magnitude * share.lower_part;
                        sums[share.band + 1] += magnitude * (1.0 - share.lower_part);
                    }
                    let logs = &mut sums[1..=bands];
                    logs.iter_mut()
                        .for_each(|sum| *sum = sum.clamp(FLOOR, f64::INFINITY).ln());
                    for (to, cosines) in cepstrum.iter_mut().zip(cosines.chunks(bands)) {
                        *to = cosines.iter().zip(&*logs).map(|(a, b)| a * b).sum::<f64>() as f32;
                    }
                }
            },
        );
        Ok(output.into())
    })
}
