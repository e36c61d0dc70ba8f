//! JPEG files.
//!
//! `zune-jpeg` gives the pixels of libjpeg's accurate transform. TensorFlow's default is the fast
//! one, which that crate lacks, so ordinary files at full size go through [`scans`] instead.

mod fast_dct;
mod huffman;
mod planes;
mod scans;

use std::fmt::Display;

use jpeg_encoder::{ColorType, Density, Encoder, SamplingFactor};
use millrace_exec::{Context, Kernel, Setup, kernel};
use millrace_graph::Attrs;
use millrace_kernels_core::array::geometry::scalar;
use millrace_kernels_core::grow::check_room;
use millrace_tensor::{DType, Dim, Error, Result, Tensor, bail, ensure, error, try_vec};
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{JpegDecoder, JpegScale, SampleRatios};

type Decoder<'a> = JpegDecoder<ZCursor<&'a [u8]>>;

/// TensorFlow's limit, which also keeps a small file from claiming gigabytes.
const MAX_SAMPLES: usize = 1 << 29;

const END_OF_IMAGE: [u8; 2] = [0xff, 0xd9];

/// The attributes of the JPEG decoders.
pub(super) struct Options {
    /// How many times smaller the result is along each side.
    ratio: usize,
    /// Whether the fast inverse transform is asked for, rather than the accurate one.
    is_fast: bool,
    /// Whether subsampled colour is interpolated rather than repeated.
    interpolates: bool,
    /// Whether a file that is cut short is read as if it ended there.
    recovers: bool,
    /// Otherwise, the share of such a file's rows that must be there.
    acceptable_fraction: f32,
}

impl Options {
    pub(super) const DEFAULT: Self = Self {
        ratio: 1,
        is_fast: true,
        interpolates: true,
        recovers: false,
        acceptable_fraction: 1.0,
    };

    pub(super) fn new(attrs: &Attrs) -> Result<Self> {
        let (ratio, method) = (attrs.int("ratio")?, attrs.string("dct_method")?);
        ensure!(
            matches!(ratio, 1 | 2 | 4 | 8),
            "ratio must be 1, 2, 4, or 8, got {ratio}"
        );
        ensure!(
            matches!(method, "" | "INTEGER_FAST" | "INTEGER_ACCURATE"),
            "dct_method must be empty, INTEGER_FAST or INTEGER_ACCURATE, not {method}"
        );
        Ok(Self {
            ratio: ratio as usize,
            is_fast: method != "INTEGER_ACCURATE",
            interpolates: attrs.bool("fancy_upscaling")?,
            recovers: attrs.bool("try_recover_truncated")?,
            acceptable_fraction: attrs.float("acceptable_fraction")?,
        })
    }
}

fn invalid(cause: impl Display) -> Error {
    super::invalid("JPEG", cause)
}

/// Strict mode stays off, because libjpeg only warns of the flaws that many real files have.
fn lenient() -> DecoderOptions {
    let side = u16::MAX.into();
    DecoderOptions::new_fast()
        .set_strict_mode(false)
        .set_max_width(side)
        .set_max_height(side)
}

/// A decoder that has read the headers, and the height, width and components that they state.
fn open(file: &[u8]) -> Result<(Decoder<'_>, [usize; 3])> {
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(file), lenient());
    decoder.decode_headers().map_err(invalid)?;
    let info = decoder
        .info()
        .filter(|info| info.height > 0 && info.width > 0);
    let info = info.ok_or_else(|| invalid("the header gives no size"))?;
    Ok((
        decoder,
        [
            info.height.into(),
            info.width.into(),
            info.components.into(),
        ],
    ))
}

/// The height, width and components of the image in a file.
pub(super) fn dims(file: &[u8]) -> Result<[usize; 3]> {
    Ok(open(file)?.1)
}

/// The image, or the part of it in `window`.
pub(super) fn decode(
    cx: &Context<'_>,
    file: &[u8],
    channels: Dim,
    window: Option<[usize; 4]>,
    options: &Options,
) -> Result<Tensor> {
    ensure!(channels != Some(4), "JPEG does not support 4 channels");
    let mut completed;
    let file = if options.recovers && !file.ends_with(&END_OF_IMAGE) {
        completed = try_vec(file.len() + END_OF_IMAGE.len())?;
        completed.extend_from_slice(file);
        completed.extend(END_OF_IMAGE);
        &completed
    } else {
        file
    };
    let (mut decoder, [height, width, components]) = open(file)?;
    let check_size = |height: usize, width: usize| {
        ensure!(
            height * width * components < MAX_SAMPLES,
            "JPEG size too large: {width} by {height}; the limit is {MAX_SAMPLES} samples"
        );
        Ok(())
    };
    // Its decoder keeps a coefficient for each sample, however small the result is to be.
    if decoder.info().is_some_and(|info| info.sof.is_progressive()) {
        check_size(height, width)?;
        check_room::<i16>(height * width * components)?;
    }
    let [height, width] = [height, width].map(|side| side.div_ceil(options.ratio));
    check_size(height, width)?;
    if let Some(window @ [top, left, rows, columns]) = window {
        ensure!(
            rows > 0 && columns > 0 && top + rows <= height && left + columns <= width,
            "Invalid JPEG data or crop window: {window:?} is not within {height} by {width} pixels"
        );
    }
    let channels = channels.unwrap_or(if components == 1 { 1 } else { 3 });
    let space = decoder.input_colorspace();
    let whole = window.unwrap_or([0, 0, height, width]);
    if options.is_fast
        && options.ratio == 1
        && matches!(space, Some(ColorSpace::YCbCr | ColorSpace::Luma))
        && let Some(mut components) = scans::read(cx, file, channels)?
    {
        return planes::paint(cx, &mut components, options, whole, channels);
    }
    let via_colour = channels == 1 && space == Some(ColorSpace::RGB);
    let decoded = if via_colour { 3 } else { channels };
    let scale = match options.ratio {
        2 => Some(JpegScale::Half),
        4 => Some(JpegScale::Quarter),
        8 => Some(JpegScale::Eighth),
        _ => None,
    };
    let out_space = if decoded == 1 {
        ColorSpace::Luma
    } else {
        ColorSpace::RGB
    };
    // In this mode the decoder reports a file that is cut short instead of padding it.
    let may_be_cut = !file.ends_with(&END_OF_IMAGE);
    decoder.set_incremental_mode(may_be_cut);
    // The decoder always interpolates, and knows nothing of a window's edges.
    let upsamples = match decoder.info().map(|info| info.sample_ratio) {
        Some(SampleRatios::None) => false,
        Some(SampleRatios::HV) => options.ratio == 1,
        _ => true,
    };
    let is_colour = decoded == 3 && space == Some(ColorSpace::YCbCr);
    if is_colour && upsamples && (window.is_some() || !options.interpolates) {
        match planes::read(cx, &mut decoder) {
            Ok(mut components) => return planes::paint(cx, &mut components, options, whole, 3),
            // The rows that are there may be enough, which only the ordinary way can tell.
            Err(_) if may_be_cut => {}
            Err(error) => return Err(error),
        }
    }
    decoder.set_options(
        lenient()
            .jpeg_set_out_colorspace(out_space)
            .jpeg_set_scale(scale),
    );
    let mut image = cx.alloc(DType::U8, &[height, width, decoded])?;
    if let Err(cause) = decoder.decode_into(image.bytes_mut()?) {
        let rows = decoder.decoded_scanlines().unwrap_or(0).min(height);
        let needed = whole[0]..whole[0] + whole[2];
        let fraction = rows.saturating_sub(needed.start) as f32 / needed.len() as f32;
        if !cause.is_recoverable_eof() || fraction < options.acceptable_fraction.min(1.0) {
            return Err(invalid(cause));
        }
        image.bytes_mut()?[rows * width * decoded..].fill(0);
    }
    if via_colour {
        image = grey(cx, &image)?;
    }
    match window {
        Some(window) => crop(cx, image, window),
        None => Ok(image),
    }
}

fn grey(cx: &Context<'_>, image: &Tensor) -> Result<Tensor> {
    let mut grey = cx.alloc(DType::U8, &[image.shape()[0], image.shape()[1], 1])?;
    for (to, rgb) in grey
        .bytes_mut()?
        .iter_mut()
        .zip(image.bytes()?.as_chunks::<3>().0)
    {
        let [red, green, blue] = rgb.map(f32::from);
        *to = (0.299 * red + 0.587 * green + 0.114 * blue + 0.5) as u8;
    }
    Ok(grey)
}

fn crop(cx: &Context<'_>, image: Tensor, [top, left, rows, columns]: [usize; 4]) -> Result<Tensor> {
    let [_, width, channels] = image.dims("the image")?;
    let mut part = cx.alloc(DType::U8, &[rows, columns, channels])?;
    let source = image.bytes()?[(top * width + left) * channels..].chunks(width * channels);
    for (to, from) in part.bytes_mut()?.chunks_mut(columns * channels).zip(source) {
        to.copy_from_slice(&from[..to.len()]);
    }
    cx.recycle(image);
    Ok(part)
}

/// How an image is compressed.
struct Settings {
    /// The channels that the `format` attribute asks for.
    channels: Dim,
    quality: u8,
    progressive: bool,
    optimizes: bool,
    subsamples: bool,
    density: Density,
    /// An APP1 segment, or nothing.
    metadata: Vec<u8>,
}

fn quality(value: i64) -> Result<u8> {
    ensure!(
        (0..=100).contains(&value),
        "quality must be in [0,100], got {value}"
    );
    Ok(value.max(1) as u8)
}

impl Settings {
    fn encode(&self, image: &Tensor) -> Result<Tensor> {
        let ([height, width, channels], shape) = (image.dims("the image")?, image.shape());
        ensure!(
            matches!(channels, 1 | 3) && self.channels.is_none_or(|wanted| wanted == channels),
            "the image must have 1 or 3 channels, as its format says, but has shape {shape}"
        );
        let (Ok(height @ 1..), Ok(width @ 1..)) = (u16::try_from(height), u16::try_from(width))
        else {
            bail!(
                InvalidArgument,
                "a JPEG cannot hold an image of shape {shape}"
            );
        };
        let mut file = Vec::new();
        let mut encoder = Encoder::new(&mut file, self.quality);
        encoder.set_density(self.density);
        encoder.set_progressive(self.progressive);
        encoder.set_optimized_huffman_tables(self.optimizes);
        encoder.set_sampling_factor(if self.subsamples {
            SamplingFactor::F_2_2
        } else {
            SamplingFactor::F_1_1
        });
        let failed = |cause| error!(InvalidArgument, "JPEG encoding failed: {cause}");
        if !self.metadata.is_empty() {
            encoder.add_app_segment(1, &self.metadata).map_err(failed)?;
        }
        let colour = if channels == 1 {
            ColorType::Luma
        } else {
            ColorType::Rgb
        };
        encoder
            .encode(image.bytes()?, width, height, colour)
            .map_err(failed)?;
        Tensor::string(file)
    }
}

pub(super) fn encode(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let attrs = setup.attrs();
    let (x, y) = (
        attrs.int("x_density")? as u16,
        attrs.int("y_density")? as u16,
    );
    let settings = Settings {
        channels: match attrs.string("format")? {
            "grayscale" => Some(1),
            "rgb" => Some(3),
            _ => None,
        },
        quality: quality(attrs.int("quality")?)?,
        progressive: attrs.bool("progressive")?,
        optimizes: attrs.bool("optimize_size")?,
        subsamples: attrs.bool("chroma_downsampling")?,
        density: match attrs.string("density_unit")? {
            "cm" => Density::Centimeter { x, y },
            _ => Density::Inch { x, y },
        },
        metadata: match attrs.string("xmp_metadata")? {
            "" => Vec::new(),
            xmp => format!("http://ns.adobe.com/xap/1.0/\0{xmp}").into_bytes(),
        },
    };
    kernel(move |_, inputs| Ok(settings.encode(&inputs[0])?.into()))
}

pub(super) fn encode_with_quality(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        let settings = Settings {
            channels: None,
            quality: quality(scalar(&inputs[1], "quality")?)?,
            progressive: false,
            optimizes: false,
            subsamples: true,
            density: Density::Inch { x: 300, y: 300 },
            metadata: Vec::new(),
        };
        Ok(settings.encode(&inputs[0])?.into())
    })
}
