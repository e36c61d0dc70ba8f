//! Convolution of volumes and its gradients, and `Conv`, which takes images or volumes.
//!
//! The planes that a filter meets along the depth are laid side by side as channels, which makes
//! each pass a two-dimensional one.

use std::ops::{AddAssign, Range};

use millrace_compute::conv::ConvGeometry;
use millrace_exec::{Context, Inputs, Kernel, Registry, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_kernels_core::array::geometry::{self, exact, sizes_of};
use millrace_kernels_core::array::permuted;
use millrace_kernels_core::conv::{FLOATS_AND_INT, Pass, convolve, group_count};
use millrace_kernels_core::types::FLOATS;
use millrace_kernels_core::widen::{narrow, widen};
use millrace_kernels_core::window::{Window, input_dims, output_dims};
use millrace_tensor::DType::{F16, F32, F64};
use millrace_tensor::{
    Code, Dim, Element, PartialShape, Result, Shape, Tensor, bail, ensure, to_size, with_element,
};

use crate::volume::{Geometry, Volume, channels_last, listed, listed_shape};
use crate::{ensure_shape, like};

/// How many values are laid side by side at a time, unless one plane has more.
const CHUNK: usize = 1 << 21;

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("Conv")
        .types("T", FLOATS_AND_INT)
        .shape(general_shape)
        .kernel(general);
    registry
        .op("Conv3D")
        .types("T", FLOATS)
        .shape(forward_shape)
        .kernel(prepare);
    registry
        .op("Conv3DBackpropInputV2")
        .types("T", FLOATS)
        .shape(listed_shape::<0>)
        .kernel(prepare);
    registry
        .op("Conv3DBackpropFilterV2")
        .types("T", FLOATS)
        .shape(listed_shape::<1>)
        .kernel(prepare);
    registry
        .op("Conv3DBackpropInput")
        .types("T", &[F16, F32, F64])
        .shape(like::<0, 5>)
        .kernel(prepare);
    registry
        .op("Conv3DBackpropFilter")
        .types("T", &[F16, F32, F64])
        .shape(like::<1, 5>)
        .kernel(prepare);
}

/// Unlike pooling, convolution takes a stride over the batch or the channels for a mistake.
fn window(attrs: &Attrs) -> Result<Volume> {
    Volume::new(attrs).map_err(|error| error.with_code(Code::InvalidArgument))
}

fn convolved(
    volume: &Volume,
    input: [Dim; 5],
    [deep, down, across, depth, outputs]: [Dim; 5],
) -> Result<[Dim; 5]> {
    let mut dims = volume.output_dims(channels_last(volume.format, input), [deep, down, across])?;
    if let (Some(channels), Some(depth), Some(outputs)) = (dims[4], depth, outputs) {
        group_count(channels, depth, outputs)?;
    }
    dims[4] = outputs;
    Ok(volume.arrange(dims))
}

fn forward_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    geometry::one(&convolved(
        &window(cx.attrs())?,
        cx.shape(0).with_rank()?,
        cx.shape(1).with_rank()?,
    )?)
}

/// A convolution whose sizes have been checked. All its tensors are NDHWC and of one wide type.
struct Convolution {
    geometry: Geometry,
    input: [usize; 5],
    filter: [usize; 5],
    output: [usize; 5],
    groups: usize,
}

impl Convolution {
    fn new(volume: &Volume, input: [usize; 5], filter: [usize; 5]) -> Result<Self> {
        let (input, [deep, down, across, depth, outputs]) =
            (channels_last(volume.format, input), filter);
        ensure!(
            deep > 0 && down > 0 && across > 0,
            "the filter {filter:?} has an empty window"
        );
        let (groups, geometry) = (
            group_count(input[4], depth, outputs)?,
            volume.geometry(input, [deep, down, across])?,
        );
        Ok(Self {
            output: geometry.output_dims(outputs),
            geometry,
            input,
            filter,
            groups,
        })
    }

    /// Runs of output planes, each with its two-dimensional geometry.
    fn chunks(&self) -> Result<impl Iterator<Item = (Range<usize>, ConvGeometry)>> {
        let ([_, _, height, width, channels], deep) = (self.input, self.filter[0]);
        let plane_len = Shape::new(&[height, width, deep, channels])?.elements();
        let (planes, step) = (self.output[0] * self.output[1], (CHUNK / plane_len).max(1));
        let whole = ConvGeometry {
            input_channels: deep * channels,
            output_channels: self.output[4],
            groups: self.groups,
            ..self.geometry.plane
        };
        Ok((0..planes).step_by(step).map(move |start| {
            let batch = step.min(planes - start);
            (start..start + batch, ConvGeometry { batch, ..whole })
        }))
    }

    /// Calls `pair(start in the input, start in the stack)` for each group of each pixel that
    /// `planes` of the output meet. A stack's channels run through groups, then taps, then depth.
    #[inline]
    fn for_each_run(&self, planes: Range<usize>, mut pair: impl FnMut(usize, usize)) {
        let (runs, deep, depth) = (
            self.input[2] * self.input[3] * self.groups,
            self.filter[0],
            self.filter[3],
        );
        for (stacked, plane) in planes.enumerate() {
            for tap in 0..deep {
                if let Some(source) = self.geometry.source_plane(plane, tap) {
                    (0..runs).for_each(|run| {
                        pair(
                            (source * runs + run) * depth,
                            ((stacked * runs + run) * deep + tap) * depth,
                        )
                    });
                }
            }
        }
    }

    fn stack(
        &self,
        cx: &Context<'_>,
        input: &Tensor,
        planes: Range<usize>,
        geometry: &ConvGeometry,
    ) -> Result<Tensor> {
        let mut stack = cx.zeros(input.dtype(), &input_dims(geometry))?;
        let (from, to, size) = (
            input.bytes()?,
            stack.bytes_mut()?,
            input.byte_len() / input.len(),
        );
        let len = self.filter[3] * size;
        self.for_each_run(planes, |source, target| {
            to[target * size..][..len].copy_from_slice(&from[source * size..][..len])
        });
        Ok(stack)
    }

    fn unstack<T: Element + Copy + AddAssign>(
        &self,
        stack: &[T],
        planes: Range<usize>,
        sums: &mut [T],
    ) {
        self.for_each_run(planes, |target, source| {
            add(&mut sums[target..][..self.filter[3]], &stack[source..])
        });
    }

    /// A filter with its taps along the depth moved behind those of the plane, or back again.
    fn exchange_taps(&self, cx: &Context<'_>, filter: &Tensor, back: bool) -> Result<Tensor> {
        let [deep, down, across, depth, outputs] = self.filter;
        let dims = if back {
            [down * across, deep, depth * outputs]
        } else {
            [deep, down * across, depth * outputs]
        };
        permuted(cx, filter, &dims, [1, 0, 2].into_iter(), &self.filter)
    }

    /// The operands are those of [`convolve`].
    fn run(&self, cx: &Context<'_>, pass: Pass, [first, second]: [&Tensor; 2]) -> Result<Tensor> {
        let dims = match pass {
            Pass::Forward => &self.output,
            Pass::InputGradient => &self.input,
            Pass::FilterGradient => &self.filter,
        };
        let (dtype, mut result) = (first.dtype(), cx.zeros(first.dtype(), dims)?);
        if result.is_empty() || first.is_empty() || second.is_empty() {
            return Ok(result);
        }
        let second = if pass == Pass::FilterGradient {
            second.clone()
        } else {
            self.exchange_taps(cx, second, false)?
        };
        let plane_len: usize = self.output[2..].iter().product();
        for (planes, geometry) in self.chunks()? {
            cx.check_cancelled()?;
            let start = planes.start * plane_len;
            let part_of = |gradient: &Tensor| gradient.view(start, &output_dims(&geometry));
            let (operands, dims) = match pass {
                Pass::Forward => (
                    [
                        self.stack(cx, first, planes.clone(), &geometry)?,
                        second.clone(),
                    ],
                    &output_dims(&geometry)[..],
                ),
                Pass::InputGradient => (
                    [part_of(first)?, second.clone()],
                    &input_dims(&geometry)[..],
                ),
                Pass::FilterGradient => (
                    [
                        self.stack(cx, first, planes.clone(), &geometry)?,
                        part_of(&second)?,
                    ],
                    &self.filter[..],
                ),
            };
            let mut part = cx.alloc(dtype, dims)?;
            convolve(cx, pass, &geometry, operands.each_ref(), &mut part)?;
            if pass == Pass::Forward {
                let at = start * (part.byte_len() / part.len());
                result.bytes_mut()?[at..][..part.byte_len()].copy_from_slice(part.bytes()?);
            } else {
                with_element!(dtype, [f32, f64], T => {
                    match pass {
                        Pass::InputGradient => self.unstack::<T>(part.values()?, planes, result.values_mut()?),
                        _ => add::<T>(result.values_mut()?, part.values()?),
                    }
                    Ok(())
                })?;
            }
            operands
                .into_iter()
                .chain([part])
                .for_each(|tensor| cx.recycle(tensor));
        }
        match pass {
            Pass::FilterGradient => self.exchange_taps(cx, &result, true),
            _ => Ok(result),
        }
    }
}

#[inline]
fn add<T: Copy + AddAssign>(sums: &mut [T], terms: &[T]) {
    sums.iter_mut()
        .zip(terms)
        .for_each(|(sum, &term)| *sum += term);
}

fn forward(cx: &Context<'_>, volume: &Volume, input: &Tensor, filter: &Tensor) -> Result<Tensor> {
    let convolution =
        Convolution::new(volume, input.dims("the input")?, filter.dims("the filter")?)?;
    let operands = [&volume.import(cx, widen(cx, input)?)?, &*widen(cx, filter)?];
    narrow(
        cx,
        volume.export(cx, convolution.run(cx, Pass::Forward, operands)?)?,
        input.dtype(),
    )
}

fn gradient(
    cx: &Context<'_>,
    volume: &Volume,
    pass: Pass,
    lists_sizes: bool,
    inputs: &Inputs<'_>,
) -> Result<Tensor> {
    let dims = |input: usize, is_result: bool, what| match is_result && lists_sizes {
        true => listed(&inputs[input], what),
        false => inputs[input].dims(what),
    };
    let of_input = pass == Pass::InputGradient;
    let convolution = Convolution::new(
        volume,
        dims(0, of_input, "the input")?,
        dims(1, !of_input, "the filter")?,
    )?;
    ensure_shape(
        &inputs[2],
        "out_backprop",
        &volume.arrange(convolution.output),
    )?;
    let gradient = volume.import(cx, widen(cx, &inputs[2])?)?;
    let result = if of_input {
        volume.export(
            cx,
            convolution.run(cx, pass, [&gradient, &*widen(cx, &inputs[1])?])?,
        )?
    } else {
        convolution.run(
            cx,
            pass,
            [&volume.import(cx, widen(cx, &inputs[0])?)?, &gradient],
        )?
    };
    narrow(cx, result, inputs[2].dtype())
}

fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (volume, lists_sizes) = (window(setup.attrs())?, setup.op().ends_with("V2"));
    let pass = match setup.op().trim_end_matches("V2") {
        "Conv3DBackpropInput" => Pass::InputGradient,
        "Conv3DBackpropFilter" => Pass::FilterGradient,
        _ => {
            return kernel(move |cx, inputs| {
                Ok(forward(cx, &volume, &inputs[0], &inputs[1])?.into())
            });
        }
    };
    kernel(move |cx, inputs| Ok(gradient(cx, &volume, pass, lists_sizes, inputs)?.into()))
}

/// The attributes of `Conv`. Its batch may have any number of axes.
struct General {
    volume: Volume,
    batch_axes: usize,
    groups: usize,
    /// Where a depth of 1 is put into the sizes of images. The length of `strides` tells them from volumes.
    depth_axis: Option<usize>,
}

impl General {
    fn new(attrs: &Attrs) -> Result<Self> {
        let channels_first = attrs.string("data_format")? == "CHANNELS_FIRST";
        let (volume, depth_axis) = if attrs.ints("strides")?.len() == 4 {
            let mut attrs = attrs.with("data_format", if channels_first { "NCHW" } else { "NHWC" });
            if attrs.ints("dilations")?.is_empty() {
                attrs = attrs.without("dilations");
            }
            (
                Volume::flat(Window::new(&attrs)?),
                Some(1 + usize::from(channels_first)),
            )
        } else {
            (window(attrs)?, None)
        };
        Ok(Self {
            volume,
            batch_axes: to_size(attrs.int("batch_dims")?)?,
            groups: to_size(attrs.int("groups")?)?,
            depth_axis,
        })
    }

    /// The sizes of the input and the filter as those of `Conv3D`, and the sizes of the result.
    fn sizes(&self, input: &[Dim], filter: &[Dim]) -> Result<([Dim; 5], [Dim; 5], Vec<Dim>)> {
        let (batch, rest) = input.split_at(self.batch_axes.min(input.len()));
        let count = batch
            .iter()
            .try_fold(Some(1), |count, &size| geometry::multiply(count, size))?;
        let (mut volumes, mut taps) = ([&[count], rest].concat(), filter.to_vec());
        if let Some(axis) = self.depth_axis.filter(|&axis| axis <= volumes.len()) {
            volumes.insert(axis, Some(1));
            taps.insert(0, Some(1));
        }
        let (Ok(volumes), Ok(taps)) = (<[Dim; 5]>::try_from(volumes), <[Dim; 5]>::try_from(taps))
        else {
            bail!(
                InvalidArgument,
                "an input of rank {} with {} batch dimensions and a filter of rank {} do not fit the strides",
                input.len(),
                self.batch_axes,
                filter.len()
            );
        };
        if let Some((channels, depth)) = channels_last(self.volume.format, volumes)[4].zip(taps[3])
        {
            ensure!(
                depth.checked_mul(self.groups) == Some(channels),
                "{channels} channels are not {} groups of the filter's depth, {depth}",
                self.groups
            );
        }
        let output = convolved(&self.volume, volumes, taps)?;
        let kept = (1..5)
            .filter(|&axis| Some(axis) != self.depth_axis)
            .map(|axis| output[axis]);
        Ok((volumes, taps, batch.iter().copied().chain(kept).collect()))
    }
}

fn general_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    match cx.shape(0).dims().zip(cx.shape(1).dims()) {
        Some((input, filter)) => geometry::one(&General::new(cx.attrs())?.sizes(input, filter)?.2),
        None => geometry::only_rank(cx, cx.shape(0).rank()),
    }
}

fn general(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let op = General::new(setup.attrs())?;
    kernel(move |cx, inputs| {
        let (input, filter, output) = op.sizes(&sizes_of(&inputs[0]), &sizes_of(&inputs[1]))?;
        let (input, filter) = (
            inputs[0].view(0, &exact(&input)?)?,
            inputs[1].view(0, &exact(&filter)?)?,
        );
        Ok(forward(cx, &op.volume, &input, &filter)?
            .reshaped(&exact(&output)?)?
            .into())
    })
}
