//! The attributes that convolutions and pooling share: data format, strides, dilations and padding.

use std::borrow::Cow;
use std::ops::Range;

use millrace_compute::conv::ConvGeometry;
use millrace_exec::Context;
use millrace_graph::Attrs;
use millrace_tensor::{Cell, Dim, Result, Tensor, bail, ensure, error, with_cell};

/// The order of an image tensor's axes. The routines work in NHWC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Channels last.
    Nhwc,
    /// Channels first.
    Nchw,
}

impl Format {
    /// From the `data_format` attribute; NHWC for an op that has none.
    pub fn new(attrs: &Attrs) -> Result<Self> {
        match attrs
            .get("data_format")
            .map(|_| attrs.string("data_format"))
            .transpose()?
        {
            None | Some("NHWC") => Ok(Self::Nhwc),
            Some("NCHW") => Ok(Self::Nchw),
            Some(other) => bail!(InvalidArgument, "the data format {other} is not supported"),
        }
    }

    /// Reorders a value for each axis from this format to NHWC.
    pub fn to_nhwc<T>(self, [a, b, c, d]: [T; 4]) -> [T; 4] {
        if self == Self::Nhwc {
            [a, b, c, d]
        } else {
            [a, c, d, b]
        }
    }

    /// Reorders a value for each axis from NHWC to this format.
    pub fn arrange<T>(self, [n, h, w, c]: [T; 4]) -> [T; 4] {
        if self == Self::Nhwc {
            [n, h, w, c]
        } else {
            [n, c, h, w]
        }
    }

    /// A rank-4 tensor in this format as an NHWC one.
    pub fn tensor_to_nhwc<'a>(
        self,
        cx: &Context<'_>,
        tensor: Cow<'a, Tensor>,
    ) -> Result<Cow<'a, Tensor>> {
        if self == Self::Nhwc {
            return Ok(tensor);
        }
        let [n, c, h, w] = tensor.dims("an image")?;
        transpose_each(cx, &tensor, [c, h * w], &[n, h, w, c]).map(Cow::Owned)
    }

    /// An NHWC tensor in this format.
    pub fn arrange_tensor(self, cx: &Context<'_>, tensor: Tensor) -> Result<Tensor> {
        if self == Self::Nhwc {
            return Ok(tensor);
        }
        let [n, h, w, c] = tensor.dims("an image")?;
        let arranged = transpose_each(cx, &tensor, [h * w, c], &[n, c, h, w]);
        cx.recycle(tensor);
        arranged
    }
}

/// Transposes each of the matrices that `tensor` consists of.
fn transpose_each(
    cx: &Context<'_>,
    tensor: &Tensor,
    [rows, columns]: [usize; 2],
    dims: &[usize],
) -> Result<Tensor> {
    let mut output = cx.alloc(tensor.dtype(), dims)?;
    let size = (rows * columns).max(1);
    if tensor.dtype().size() == Some(4) {
        for (from, to) in tensor
            .cells()?
            .chunks(size)
            .zip(output.cells_mut()?.chunks_mut(size))
        {
            millrace_compute::transpose::transpose(
                cx.pool(),
                [rows, columns],
                from,
                columns,
                to,
                rows,
            );
        }
        return Ok(output);
    }
    with_cell!(tensor.dtype(), T => {
        let from = tensor.cells::<T>()?;
        for (at, to) in output.cells_mut::<T>()?.iter_mut().enumerate() {
            to.assign(&from[at / size * size + at % rows * columns + at % size / rows])?;
        }
    });
    Ok(output)
}

/// How much zero padding there is before and after an image, along its height and its width.
pub type Margins = [[usize; 2]; 2];

/// The `padding` attribute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    /// Enough that the output has the input's size over the stride; any odd pixel goes after.
    Same,
    /// `EXPLICIT`, or `VALID` with no margins.
    Explicit(Margins),
}

impl Padding {
    /// From the `padding` and `explicit_paddings` attributes.
    pub fn new(attrs: &Attrs, format: Format) -> Result<Self> {
        let listed = attrs
            .get("explicit_paddings")
            .map(|_| attrs.ints("explicit_paddings"));
        match (
            attrs.string("padding")?,
            listed.transpose()?.unwrap_or_default(),
        ) {
            ("SAME", []) => Ok(Self::Same),
            ("VALID", []) => Ok(Self::Explicit(Margins::default())),
            ("EXPLICIT", listed) => {
                let pairs = <[[i64; 2]; 4]>::try_from(listed.as_chunks().0)
                    .ok()
                    .filter(|_| listed.len() == 8);
                match pairs.map(|pairs| format.to_nhwc(pairs)) {
                    Some([[0, 0], down, across, [0, 0]])
                        if listed.iter().all(|&size| size >= 0) =>
                    {
                        Ok(Self::Explicit(
                            [down, across].map(|pair| pair.map(|size| size as usize)),
                        ))
                    }
                    _ => bail!(
                        InvalidArgument,
                        "explicit_paddings must be 8 values that are not negative, and zero for the batch and the channels, not {listed:?}"
                    ),
                }
            }
            (padding, listed) => bail!(
                InvalidArgument,
                "the padding {padding} does not go with explicit_paddings {listed:?}"
            ),
        }
    }
}

/// How a window moves over an image. Pairs are `[height, width]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// The order of the images' axes.
    pub format: Format,
    /// The steps between windows, down and across.
    pub strides: [usize; 2],
    /// The steps between a window's taps.
    pub dilations: [usize; 2],
    /// What surrounds the image.
    pub padding: Padding,
}

/// Refuses a window's sizes, strides or dilations unless they are positive and, as TensorFlow reads
/// them, fit an `int32`.
pub fn check_steps(name: &str, values: &[i64]) -> Result<()> {
    ensure!(
        values
            .iter()
            .all(|value| (1..=i32::MAX.into()).contains(value)),
        "{name} must be positive and below 2^31, not {values:?}"
    );
    Ok(())
}

/// The height and width in the attribute `name`, which has a positive value for each of four axes.
pub fn spatial(name: &str, values: &[i64], format: Format) -> Result<[usize; 2]> {
    let values: [i64; 4] = (values.try_into()).map_err(|_| {
        error!(
            InvalidArgument,
            "Sliding window {name} field must specify 4 dimensions, not {values:?}"
        )
    })?;
    check_steps(name, &values)?;
    match format.to_nhwc(values) {
        [1, height, width, 1] => Ok([height as usize, width as usize]),
        _ => bail!(
            Unimplemented,
            "{name} must be 1 for the batch and the channels, not {values:?}"
        ),
    }
}

impl Window {
    /// From the attributes `data_format`, `strides`, `padding`, and where the op has them,
    /// `dilations` and `explicit_paddings`.
    pub fn new(attrs: &Attrs) -> Result<Self> {
        let format = Format::new(attrs)?;
        let read = |name| spatial(name, attrs.ints(name)?, format);
        Ok(Self {
            format,
            strides: read("strides")?,
            dilations: attrs
                .get("dilations")
                .map_or(Ok([1, 1]), |_| read("dilations"))?,
            padding: Padding::new(attrs, format)?,
        })
    }

    /// The output's size along `axis` for `taps` taps, and the padding before the input.
    pub fn slide(&self, axis: usize, input: usize, taps: usize) -> Result<(usize, usize)> {
        let (input, stride) = (input as i128, self.strides[axis] as i128);
        let span = (taps as i128 - 1) * self.dilations[axis] as i128 + 1;
        let (output, before) = match self.padding {
            Padding::Same => {
                let output = (input + stride - 1) / stride;
                (output, ((output - 1) * stride + span - input).max(0) / 2)
            }
            Padding::Explicit(margins) => {
                let [before, after] = margins[axis].map(|size| size as i128);
                // As in TensorFlow, the division rounds a slight shortfall up to no output.
                ((before + input + after - span + stride) / stride, before)
            }
        };
        ensure!(
            output >= 0,
            "Negative dimension size: a window that spans {span} does not fit an input of {input}"
        );
        let reach = output * stride + span + before;
        ensure!(
            reach <= i64::MAX.into(),
            "a window that spans {span} with stride {stride} and padding {before} overflows"
        );
        Ok((output as usize, before as usize))
    }

    /// The output's size along `axis`, as far as it is known.
    pub fn output_dim(&self, axis: usize, input: Dim, taps: Dim) -> Result<Dim> {
        let taps = taps.or((self.padding == Padding::Same).then_some(1));
        input
            .zip(taps)
            .map(|(input, taps)| Ok(self.slide(axis, input, taps)?.0))
            .transpose()
    }

    /// The geometry for an input of the given NHWC sizes.
    pub fn geometry(
        &self,
        input: [usize; 4],
        taps: [usize; 2],
        output_channels: usize,
        groups: usize,
    ) -> Result<ConvGeometry> {
        let [batch, height, width, input_channels] = input;
        let (down, across) = (
            self.slide(0, height, taps[0])?,
            self.slide(1, width, taps[1])?,
        );
        Ok(ConvGeometry {
            batch,
            input: [height, width],
            input_channels,
            output: [down.0, across.0],
            output_channels,
            window: taps,
            strides: self.strides,
            dilations: self.dilations,
            padding: [down.1, across.1],
            groups,
        })
    }
}

/// The input positions along `axis` that the undilated window of an output position covers.
pub fn covered(geometry: &ConvGeometry, axis: usize, output: usize) -> Range<usize> {
    let origin = output * geometry.strides[axis];
    let clip = |padded: usize| {
        padded
            .saturating_sub(geometry.padding[axis])
            .min(geometry.input[axis])
    };
    clip(origin)..clip(origin + geometry.window[axis])
}

/// The NHWC sizes of a geometry's input.
pub fn input_dims(geometry: &ConvGeometry) -> [usize; 4] {
    let [height, width] = geometry.input;
    [geometry.batch, height, width, geometry.input_channels]
}

/// The NHWC sizes of a geometry's output.
pub fn output_dims(geometry: &ConvGeometry) -> [usize; 4] {
    let [height, width] = geometry.output;
    [geometry.batch, height, width, geometry.output_channels]
}
