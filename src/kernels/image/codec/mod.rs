//! Decoding and encoding image files.
//!
//! As in TensorFlow, a file's first bytes choose the decoder, so `DecodeJpeg` also reads a PNG.

mod bmp;
mod gif;
mod jpeg;
mod png;

use std::fmt::Display;

use millrace_exec::{Context, Inputs, Kernel, Outputs, Registry, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_kernels_core::shapes;
use millrace_kernels_core::types::INDICES;
use millrace_kernels_core::widen::{map, narrow};
use millrace_tensor::{
    DType, Dim, Error, PartialShape, Result, Tensor, bail, ensure, error, to_size,
};

pub(crate) fn register(registry: &mut Registry) {
    for op in ["DecodeJpeg", "DecodePng", "DecodeBmp", "DecodeAndCropJpeg"] {
        registry.op(op).shape(still_shape).kernel(Decoder::prepare);
    }
    registry
        .op("DecodeGif")
        .shape(|_| Ok(vec![PartialShape::new([None, None, None, Some(3)])]))
        .kernel(Decoder::prepare);
    registry
        .op("DecodeImage")
        .shape(|cx| match cx.attrs().bool("expand_animations")? {
            true => Ok(vec![PartialShape::unknown()]),
            false => still_shape(cx),
        })
        .kernel(Decoder::prepare);
    registry
        .op("ExtractJpegShape")
        .types("output_type", INDICES)
        .shape(|_| Ok(vec![PartialShape::new([Some(3)])]))
        .kernel(jpeg_shape);
    registry
        .op("EncodeJpeg")
        .shape(shapes::scalars)
        .kernel(jpeg::encode);
    registry
        .op("EncodeJpegVariableQuality")
        .shape(shapes::scalars)
        .kernel(jpeg::encode_with_quality);
    registry
        .op("EncodePng")
        .shape(png::encoded_shape)
        .kernel(png::encode);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Format {
    Jpeg,
    Png,
    Gif,
    Bmp,
}

impl Format {
    fn of(file: &[u8]) -> Result<Self> {
        Ok(match file {
            [0xff, 0xd8, 0xff, ..] => Self::Jpeg,
            [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => Self::Png,
            [b'G', b'I', b'F', b'8', ..] => Self::Gif,
            [b'B', b'M', ..] => Self::Bmp,
            [] => bail!(InvalidArgument, "Input is empty."),
            _ => bail!(
                InvalidArgument,
                "Unknown image file format. One of JPEG, PNG, GIF, BMP required."
            ),
        })
    }
}

/// The status for what a codec reports about a file of the format `name`.
fn invalid(name: &str, cause: impl Display) -> Error {
    error!(InvalidArgument, "Invalid {name} data: {cause}")
}

/// The channels that the op asks for, unless it leaves them to the file.
fn wanted_channels(attrs: &Attrs) -> Result<Dim> {
    match attrs.int("channels")? {
        0 => Ok(None),
        channels @ (1 | 3 | 4) => Ok(Some(channels as usize)),
        other => bail!(
            InvalidArgument,
            "`channels` must be 0, 1, 3 or 4 but got {other}"
        ),
    }
}

/// The top, left, height and width of a crop.
fn crop_window(tensor: &Tensor) -> Result<[usize; 4]> {
    let (&[top, left, height, width], 1) = (&tensor.ints()?[..], tensor.rank()) else {
        bail!(
            InvalidArgument,
            "crop_window must be a vector of four elements, not {}",
            tensor.shape()
        );
    };
    Ok([
        to_size(top)?,
        to_size(left)?,
        to_size(height)?,
        to_size(width)?,
    ])
}

fn still_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    cx.shape(0).with_rank::<0>()?;
    let window = (cx.input_count() > 1).then(|| cx.constant(1)).flatten();
    let window = window.map(|window| crop_window(&window)).transpose()?;
    let [_, _, height, width] = window.map_or([None; 4], |window| window.map(Some));
    Ok(vec![PartialShape::new([
        height,
        width,
        wanted_channels(cx.attrs())?,
    ])])
}

/// What becomes of a file's frames.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Frames {
    /// There must be just one.
    Single,
    /// All but the first are dropped.
    First,
    /// A GIF has an axis for them.
    OfGif,
    /// Every file has an axis for them.
    Always,
}

struct Decoder {
    formats: &'static [Format],
    frames: Frames,
    channels: Dim,
    dtype: DType,
    jpeg: jpeg::Options,
}

impl Decoder {
    fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
        use Format::{Bmp, Gif, Jpeg, Png};
        let (op, attrs) = (setup.op(), setup.attrs());
        let frames = match op {
            "DecodeGif" => Frames::Always,
            "DecodeImage" if attrs.bool("expand_animations")? => Frames::OfGif,
            "DecodeImage" => Frames::First,
            _ => Frames::Single,
        };
        Ok(Box::new(Self {
            formats: match op {
                "DecodeImage" => &[Jpeg, Png, Gif, Bmp],
                "DecodeAndCropJpeg" => &[Jpeg],
                "DecodeBmp" => &[Bmp],
                _ => &[Jpeg, Png, Gif],
            },
            frames,
            channels: if op == "DecodeGif" {
                Some(3)
            } else {
                wanted_channels(attrs)?
            },
            dtype: setup.outputs()[0].dtype,
            jpeg: if op.ends_with("Jpeg") {
                jpeg::Options::new(attrs)?
            } else {
                jpeg::Options::DEFAULT
            },
        }))
    }

    fn in_output_type(&self, cx: &Context<'_>, image: Tensor) -> Result<Tensor> {
        match (image.dtype(), self.dtype) {
            (DType::U8, DType::U16) => map(cx, &image, |level: u8| u16::from(level) << 8),
            (DType::U8, DType::F32) => {
                map(cx, &image, |level: u8| f32::from(level) * (1.0 / 255.0))
            }
            (DType::U16, DType::F32) => {
                map(cx, &image, |level: u16| f32::from(level) * (1.0 / 65535.0))
            }
            _ => Ok(image),
        }
    }
}

impl Kernel for Decoder {
    fn run(&self, cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
        let file = inputs[0].text("contents")?;
        let format = Format::of(file)?;
        ensure!(
            self.formats.contains(&format),
            "the op decodes {:?}, but the file is a {format:?}; DecodeImage reads them all",
            self.formats
        );
        let image = match format {
            Format::Jpeg => {
                let window = inputs.get(1).map(crop_window).transpose()?;
                jpeg::decode(cx, file, self.channels, window, &self.jpeg)?
            }
            Format::Png => png::decode(cx, file, self.channels, self.dtype != DType::U8)?,
            Format::Gif => gif::decode(cx, file, self.channels, self.frames == Frames::First)?,
            Format::Bmp => bmp::decode(cx, file, self.channels)?,
        };
        let image = match (self.frames, &image.shape()[..]) {
            (Frames::Always, &[height, width, channels]) => {
                image.reshaped(&[1, height, width, channels])?
            }
            (Frames::Single | Frames::First, &[frames, height, width, channels]) => {
                ensure!(
                    frames == 1,
                    "Got {frames} frames, but only DecodeGif and DecodeImage read animations"
                );
                image.reshaped(&[height, width, channels])?
            }
            _ => image,
        };
        Ok(self.in_output_type(cx, image)?.into())
    }
}

fn jpeg_shape(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.outputs()[0].dtype;
    kernel(move |cx, inputs| {
        let dims = jpeg::dims(inputs[0].text("contents")?)?.map(|size| size as i32);
        Ok(narrow(cx, cx.tensor(&[3], &dims)?, dtype)?.into())
    })
}
