//! Windows that slide over volumes, each seen as one window along the depth and one over a plane.

use std::borrow::Cow;

use millrace_compute::conv::ConvGeometry;
use millrace_exec::Context;
use millrace_graph::{Attrs, ShapeContext};
use millrace_kernels_core::window::{Format, Padding, Window, check_steps, spatial};
use millrace_tensor::{Dim, PartialShape, Result, Shape, Tensor, bail, ensure};

/// How a window moves over volumes.
#[derive(Clone, Copy)]
pub(crate) struct Volume {
    pub(crate) format: Format,
    /// Along the depth, as if that were the height of an image one pixel wide.
    pub(crate) depth: Window,
    pub(crate) plane: Window,
}

/// The depth, height and width in the attribute `name`, which has a value for each of five axes.
pub(crate) fn triple(name: &str, values: &[i64], format: Format) -> Result<[usize; 3]> {
    let Ok(values) = values.try_into() else {
        bail!(
            InvalidArgument,
            "Sliding window {name} field must specify 5 dimensions, not {values:?}"
        );
    };
    let [batch, depth, height, width, channels] = channels_last(format, values);
    let [height, width] = spatial(name, &[batch, height, width, channels], Format::Nhwc)?;
    check_steps(name, &values)?;
    Ok([depth as usize, height, width])
}

/// Reorders a value for each axis from `format` to NDHWC.
pub(crate) fn channels_last<T>(format: Format, mut values: [T; 5]) -> [T; 5] {
    if format == Format::Nchw {
        values[1..].rotate_left(1);
    }
    values
}

/// The shape that a vector of five sizes lists.
pub(crate) fn listed(sizes: &Tensor, what: &str) -> Result<[usize; 5]> {
    ensure!(
        **sizes.shape() == [5],
        "{what} must be a vector of 5 sizes, not {}",
        sizes.shape()
    );
    let shape = Shape::from_i64(&sizes.ints()?)?;
    Ok(std::array::from_fn(|axis| shape[axis]))
}

/// The shape rule of an op whose input `INPUT` lists the five sizes of its output.
pub(crate) fn listed_shape<const INPUT: usize>(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok(vec![match cx.constant(INPUT) {
        Some(sizes) => PartialShape::new(listed(&sizes, "the sizes")?.map(Some)),
        None => cx.as_shape(INPUT).merge(&PartialShape::of_rank(5)?)?,
    }])
}

impl Volume {
    /// From the attributes `strides` and `padding`, and where the op has them, `data_format`,
    /// `dilations` and `explicit_paddings`.
    pub(crate) fn new(attrs: &Attrs) -> Result<Self> {
        let format = match attrs.string("data_format") {
            Ok("NCDHW" | "CHANNELS_FIRST") => Format::Nchw,
            _ => Format::Nhwc,
        };
        let strides = triple("strides", attrs.ints("strides")?, format)?;
        let dilations = match attrs.ints("dilations").unwrap_or_default() {
            [] => [1; 3],
            given => triple("dilations", given, format)?,
        };
        let paddings = match (
            attrs.string("padding")?,
            attrs.ints("explicit_paddings").unwrap_or_default(),
        ) {
            ("EXPLICIT", given) => explicit(given, format)?,
            _ => [Padding::new(attrs, format)?; 2],
        };
        let window = |strides, dilations, padding| Window {
            format: Format::Nhwc,
            strides,
            dilations,
            padding,
        };
        Ok(Self {
            format,
            depth: window([strides[0], 1], [dilations[0], 1], paddings[0]),
            plane: window(
                [strides[1], strides[2]],
                [dilations[1], dilations[2]],
                paddings[1],
            ),
        })
    }

    /// A window over images, as one over volumes of depth 1.
    pub(crate) fn flat(window: Window) -> Self {
        let plane = Window {
            format: Format::Nhwc,
            ..window
        };
        let depth = Window {
            strides: [1; 2],
            dilations: [1; 2],
            padding: Padding::Same,
            ..plane
        };
        Self {
            format: window.format,
            depth,
            plane,
        }
    }

    /// Reorders a value for each axis from NDHWC to the op's format.
    pub(crate) fn arrange<T>(&self, mut values: [T; 5]) -> [T; 5] {
        if self.format == Format::Nchw {
            values[1..].rotate_right(1);
        }
        values
    }

    /// What is known of the output's NDHWC sizes, with the channels left as they are.
    pub(crate) fn output_dims(
        &self,
        [batch, depth, height, width, channels]: [Dim; 5],
        taps: [Dim; 3],
    ) -> Result<[Dim; 5]> {
        Ok([
            batch,
            self.depth.output_dim(0, depth, taps[0])?,
            self.plane.output_dim(0, height, taps[1])?,
            self.plane.output_dim(1, width, taps[2])?,
            channels,
        ])
    }

    /// The geometry for an input of these NDHWC sizes, with each channel on its own.
    pub(crate) fn geometry(
        &self,
        [batch, depth, height, width, channels]: [usize; 5],
        taps: [usize; 3],
    ) -> Result<Geometry> {
        let plane = self.plane.geometry(
            [batch * depth, height, width, channels],
            [taps[1], taps[2]],
            channels,
            channels.max(1),
        )?;
        Ok(Geometry {
            depth: self
                .depth
                .geometry([batch, depth, 1, 1], [taps[0], 1], 1, 1)?,
            plane,
        })
    }

    /// A tensor of rank 5 in the op's format as an NDHWC one.
    pub(crate) fn import(&self, cx: &Context<'_>, tensor: Cow<'_, Tensor>) -> Result<Tensor> {
        let dims @ [batch, depth, height, width, channels] =
            channels_last(self.format, tensor.dims("a volume")?);
        let images = tensor.into_owned().reshaped(&self.format.arrange([
            batch,
            depth,
            height * width,
            channels,
        ]))?;
        self.format
            .tensor_to_nhwc(cx, Cow::Owned(images))?
            .into_owned()
            .reshaped(&dims)
    }

    /// The inverse of [`Self::import`].
    pub(crate) fn export(&self, cx: &Context<'_>, tensor: Tensor) -> Result<Tensor> {
        let dims @ [batch, depth, height, width, channels] = tensor.dims("a volume")?;
        let images = tensor.reshaped(&[batch, depth, height * width, channels])?;
        self.format
            .arrange_tensor(cx, images)?
            .reshaped(&self.arrange(dims))
    }
}

fn explicit(given: &[i64], format: Format) -> Result<[Padding; 2]> {
    let pairs = <[[i64; 2]; 5]>::try_from(given.as_chunks().0).ok();
    match pairs.map(|pairs| channels_last(format, pairs)) {
        Some([[0, 0], deep, down, across, [0, 0]])
            if given.len() == 10 && given.iter().all(|&size| size >= 0) =>
        {
            Ok([[deep, [0; 2]], [down, across]].map(|margins| {
                Padding::Explicit(margins.map(|pair| pair.map(|size| size as usize)))
            }))
        }
        _ => bail!(
            InvalidArgument,
            "explicit_paddings must be 10 values that are not negative, and zero for the batch and the channels, not {given:?}"
        ),
    }
}

/// The two geometries of a window over volumes.
pub(crate) struct Geometry {
    /// Its batch is the volumes, and its pixels are whole planes.
    pub(crate) depth: ConvGeometry,
    /// Its batch is all the planes of the input.
    pub(crate) plane: ConvGeometry,
}

impl Geometry {
    /// The output's NDHWC sizes, with this many channels.
    pub(crate) fn output_dims(&self, channels: usize) -> [usize; 5] {
        [
            self.depth.batch,
            self.depth.output[0],
            self.plane.output[0],
            self.plane.output[1],
            channels,
        ]
    }

    /// The input plane that a tap along the depth meets at an output plane, unless that is padding.
    /// Planes are counted through the whole batch.
    pub(crate) fn source_plane(&self, output: usize, tap: usize) -> Option<usize> {
        let (volume, output) = (output / self.depth.output[0], output % self.depth.output[0]);
        Some(volume * self.depth.input[0] + self.depth.source(0, output, tap)?)
    }
}
