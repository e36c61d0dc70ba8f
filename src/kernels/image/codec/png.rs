//! PNG files, with libpng's conversions between layouts and depths.

use std::io::{Cursor, Write};

use millrace_exec::{Context, Kernel, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::widen::map;
use millrace_tensor::{
    DType, Dim, Element, PartialShape, Result, TString, Tensor, bail, ensure, error,
};
use num_traits::AsPrimitive;
use png::{
    BitDepth, ColorType, Decoder, DeflateCompression, Encoder, EncodingError, Info, Transformations,
};

use super::invalid;

/// TensorFlow's limit, which also keeps a small file from claiming gigabytes.
const MAX_PIXELS: usize = 1 << 29;

/// The shares of red, green and blue in grey, out of 2^15.
const LUMA: [u32; 3] = [9797, 19234, 3737];

/// The image, with 16 bits in a sample if `deep` and otherwise 8.
pub(super) fn decode(cx: &Context<'_>, file: &[u8], channels: Dim, deep: bool) -> Result<Tensor> {
    let mut decoder = Decoder::new(Cursor::new(file));
    decoder.set_transformations(Transformations::EXPAND);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let mut reader = decoder.read_info().map_err(|cause| invalid("PNG", cause))?;
    let (info, (colour, depth)) = (reader.info(), reader.output_color_type());
    let (height, width, stored) = (info.height as usize, info.width as usize, colour.samples());
    ensure!(
        height * width < MAX_PIXELS,
        "PNG size too large: {width} by {height}; the limit is {MAX_PIXELS} pixels"
    );
    // Only a palette's transparency counts as a channel of the file.
    let channels = channels.unwrap_or(match info.color_type {
        ColorType::Indexed => stored,
        other => other.samples(),
    });
    let from_deep = depth == BitDepth::Sixteen;
    let layout = Layout {
        stored,
        channels,
        from_deep,
        deep,
        opaque: (1 << info.bit_depth as u32) - 1,
        gamma: (channels == 1 && stored >= 3)
            .then(|| Gamma::of(info, from_deep))
            .flatten(),
    };
    let mut samples = cx.alloc(
        DType::U8,
        &[height, width, stored << usize::from(from_deep)],
    )?;
    (reader.next_frame(samples.bytes_mut()?))
        .and_then(|_| reader.finish())
        .map_err(|cause| invalid("PNG", cause))?;
    if stored == channels && !deep && !from_deep {
        return Ok(samples);
    }
    let dims = [height, width, channels];
    let image = match deep {
        true => layout.convert::<u16>(cx, samples.bytes()?, &dims),
        false => layout.convert::<u8>(cx, samples.bytes()?, &dims),
    };
    cx.recycle(samples);
    image
}

/// Tables to linear light and back. A file that states its gamma is turned grey in linear light.
struct Gamma([Vec<u16>; 2]);

impl Gamma {
    fn of(info: &Info<'_>, deep: bool) -> Option<Self> {
        let gamma = f64::from(info.gamma()?.into_value());
        let top = if deep { u16::MAX } else { u8::MAX.into() };
        let table = |power: f64| {
            let level = |level| (f64::from(level) / f64::from(top)).powf(power) * f64::from(top);
            (0..=top).map(|at| level(at).round() as u16).collect()
        };
        (gamma > 0.0 && (gamma - 1.0).abs() > 0.05)
            .then(|| Self([table(gamma.recip()), table(gamma)]))
    }
}

/// How decoded pixels differ from those that are asked for.
struct Layout {
    stored: usize,
    channels: usize,
    from_deep: bool,
    deep: bool,
    /// The alpha of a file without one. TensorFlow does not scale it up from fewer than 8 bits.
    opaque: u32,
    gamma: Option<Gamma>,
}

impl Layout {
    fn grey(&self, rgb: [u32; 3]) -> u32 {
        let mix = |rgb: [u32; 3]| -> u32 {
            rgb.iter()
                .zip(LUMA)
                .map(|(level, share)| level * share)
                .sum()
        };
        match &self.gamma {
            _ if rgb == [rgb[0]; 3] => rgb[0],
            Some(Gamma([to_linear, back])) => {
                let linear = mix(rgb.map(|level| to_linear[level as usize].into()));
                back[((linear + (1 << 14)) >> 15) as usize].into()
            }
            None => (mix(rgb) + (u32::from(self.from_deep) << 14)) >> 15,
        }
    }

    fn convert<T: Element + Copy>(
        &self,
        cx: &Context<'_>,
        samples: &[u8],
        dims: &[usize],
    ) -> Result<Tensor>
    where
        u32: AsPrimitive<T>,
    {
        let mut image = cx.alloc(T::DTYPE, dims)?;
        let pixels = samples.chunks_exact(self.stored << usize::from(self.from_deep));
        for (to, from) in image
            .values_mut::<T>()?
            .chunks_exact_mut(self.channels)
            .zip(pixels)
        {
            let sample = |at: usize| match self.from_deep {
                true => u32::from(u16::from_be_bytes([from[2 * at], from[2 * at + 1]])),
                false => u32::from(from[at]),
            };
            let [red, green, blue] = if self.stored < 3 {
                [sample(0); 3]
            } else {
                [0, 1, 2].map(sample)
            };
            let alpha = if self.stored.is_multiple_of(2) {
                sample(self.stored - 1)
            } else {
                self.opaque
            };
            let levels = match self.channels {
                1 | 2 => [self.grey([red, green, blue]), alpha, 0, 0],
                _ => [red, green, blue, alpha],
            };
            for (to, level) in to.iter_mut().zip(levels) {
                *to = match (self.from_deep, self.deep) {
                    (true, false) => level >> 8,
                    (false, true) => level * 257,
                    _ => level,
                }
                .as_();
            }
        }
        Ok(image)
    }
}

/// There is a file for each index into the axes before the last three.
pub(super) fn encoded_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok(vec![match cx.shape(0).dims() {
        None => PartialShape::unknown(),
        Some([batch @ .., _, _, _]) => PartialShape::new(batch.iter().copied()),
        Some(_) => bail!(
            InvalidArgument,
            "an image must have at least rank 3, not {}",
            cx.shape(0)
        ),
    }])
}

pub(super) fn encode(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let compression = match setup.attrs().int("compression")? {
        -1 => DeflateCompression::Level(6),
        0 => DeflateCompression::NoCompression,
        level @ 1..=9 => DeflateCompression::Level(level as u8),
        other => bail!(
            InvalidArgument,
            "compression should be in [-1,9], got {other}"
        ),
    };
    kernel(move |cx, inputs| {
        let (images, shape) = (&inputs[0], inputs[0].shape());
        let &[ref batch @ .., height, width, channels] = &shape[..] else {
            bail!(
                InvalidArgument,
                "an image must have at least rank 3, not {shape}"
            );
        };
        ensure!(
            !images.is_empty() && height.max(width) < 1 << 31,
            "a PNG cannot hold images of shape {shape}"
        );
        let colour = match channels {
            1 => ColorType::Grayscale,
            2 => ColorType::GrayscaleAlpha,
            3 => ColorType::Rgb,
            4 => ColorType::Rgba,
            _ => bail!(
                InvalidArgument,
                "image must have 1, 2, 3, or 4 channels, got {channels}"
            ),
        };
        let (samples, depth) = match images.dtype() {
            DType::U16 => (map(cx, images, u16::to_be)?, BitDepth::Sixteen),
            _ => (images.clone(), BitDepth::Eight),
        };
        let write = |samples: &[u8], file: &mut dyn Write| -> Result<(), EncodingError> {
            let mut encoder = Encoder::new(file, width as u32, height as u32);
            encoder.set_color(colour);
            encoder.set_depth(depth);
            encoder.set_deflate_compression(compression);
            let mut writer = encoder.write_header()?;
            writer.write_image_data(samples)?;
            writer.finish()
        };
        let mut files = cx.alloc(DType::String, batch)?;
        let each = samples.bytes()?.chunks(samples.byte_len() / files.len());
        for (to, samples) in files.values_mut()?.iter_mut().zip(each) {
            let mut file = Vec::new();
            write(samples, &mut file)
                .map_err(|cause| error!(Internal, "PNG encoding failed: {cause}"))?;
            *to = TString::new(&file)?;
        }
        Ok(files.into())
    })
}
