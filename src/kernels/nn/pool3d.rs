//! Max and average pooling of volumes, and their gradients.
//!
//! Both are separable: the planes are pooled as images, and then whole planes along the depth.

use std::borrow::Cow;

use millrace_compute::ThreadPool;
use millrace_compute::conv::ConvGeometry;
use millrace_compute::pooling::{average_pool, average_pool_gradient, max_pool};
use millrace_exec::{Context, Kernel, Registry, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_kernels_core::array::geometry::one;
use millrace_kernels_core::widen::{convert, narrow};
use millrace_kernels_core::window::{covered, output_dims};
use millrace_tensor::DType::{self, BF16, F32};
use millrace_tensor::{PartialShape, Result, Tensor};

use crate::volume::{Geometry, Volume, channels_last, listed, listed_shape, triple};
use crate::{ensure_shape, like};

/// TensorFlow gives a window's gradient to every input that is this close to its maximum.
const TIE: f32 = 1e-5;

pub(crate) fn register(registry: &mut Registry) {
    const TYPES: &[DType] = &[BF16, F32];
    registry
        .op("MaxPool3D")
        .types("T", TYPES)
        .shape(pooled_shape)
        .kernel(|setup| forward(setup, max_pool));
    registry
        .op("AvgPool3D")
        .types("T", TYPES)
        .shape(pooled_shape)
        .kernel(|setup| forward(setup, average_pool));
    registry
        .op("AvgPool3DGrad")
        .types("T", TYPES)
        .shape(listed_shape::<0>)
        .kernel(average_gradient);
    registry
        .op("MaxPool3DGrad")
        .types("T", TYPES)
        .types("TInput", TYPES)
        .shape(like::<0, 5>)
        .kernel(max_gradient);
    registry
        .op("MaxPool3DGradGrad")
        .types("T", TYPES)
        .shape(pooled_shape)
        .kernel(max_second_gradient);
}

#[derive(Clone, Copy)]
struct Pooling {
    volume: Volume,
    taps: [usize; 3],
}

/// A pooling's sizes for one input. The dimensions are NDHWC.
struct Sizes {
    geometry: Geometry,
    input: [usize; 5],
    output: [usize; 5],
}

impl Pooling {
    fn new(attrs: &Attrs) -> Result<Self> {
        let volume = Volume::new(attrs)?;
        Ok(Self {
            volume,
            taps: triple("ksize", attrs.ints("ksize")?, volume.format)?,
        })
    }

    fn sizes(&self, input: [usize; 5]) -> Result<Sizes> {
        let input = channels_last(self.volume.format, input);
        let geometry = self.volume.geometry(input, self.taps)?;
        Ok(Sizes {
            output: geometry.output_dims(input[4]),
            geometry,
            input,
        })
    }

    /// An input that must have the NDHWC sizes `dims`, as `f32` in that order.
    fn import(
        &self,
        cx: &Context<'_>,
        tensor: &Tensor,
        what: &str,
        dims: [usize; 5],
    ) -> Result<Tensor> {
        ensure_shape(tensor, what, &self.volume.arrange(dims))?;
        self.volume
            .import(cx, convert(cx, Cow::Borrowed(tensor), F32)?)
    }

    fn export(&self, cx: &Context<'_>, tensor: Tensor, dtype: DType) -> Result<Tensor> {
        narrow(cx, self.volume.export(cx, tensor)?, dtype)
    }
}

impl Sizes {
    /// The second step, whose images have a row for each pooled plane. The output must not be empty.
    fn along_depth(&self) -> ConvGeometry {
        let [.., height, width, channels] = self.output;
        let (pixels, depth) = (height * width, self.geometry.depth);
        ConvGeometry {
            input: [depth.input[0], pixels],
            output: [depth.output[0], pixels],
            input_channels: channels,
            output_channels: channels,
            groups: channels,
            ..depth
        }
    }

    /// Calls `pair(start of an output pixel, start of an input pixel)` for every window's pixels.
    fn for_each_pair(&self, mut pair: impl FnMut(usize, usize)) {
        let ([_, depth, height, width, channels], [batch, planes, rows, columns, _]) =
            (self.input, self.output);
        let Geometry {
            depth: along,
            plane,
        } = &self.geometry;
        for pixel in (0..batch * planes * rows * columns).take_while(|_| channels > 0) {
            let (row, layer) = (pixel / columns, pixel / columns / rows);
            for z in covered(along, 0, layer % planes) {
                for y in covered(plane, 0, row % rows) {
                    let start = ((layer / planes * depth + z) * height + y) * width;
                    covered(plane, 1, pixel % columns)
                        .for_each(|x| pair(pixel * channels, (start + x) * channels));
                }
            }
        }
    }
}

fn pooled_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let Pooling { volume, taps } = Pooling::new(cx.attrs())?;
    one(&volume.arrange(volume.output_dims(
        channels_last(volume.format, cx.shape(0).with_rank()?),
        taps.map(Some),
    )?))
}

fn forward(
    setup: &mut Setup<'_>,
    routine: fn(&ThreadPool, &ConvGeometry, &[f32], &mut [f32]),
) -> Result<Box<dyn Kernel>> {
    let pooling = Pooling::new(setup.attrs())?;
    kernel(move |cx, inputs| {
        let sizes = pooling.sizes(inputs[0].dims("the input")?)?;
        let mut output = cx.alloc(F32, &sizes.output)?;
        if !output.is_empty() {
            let input = pooling.import(cx, &inputs[0], "the input", sizes.input)?;
            let mut planes = cx.alloc(F32, &output_dims(&sizes.geometry.plane))?;
            routine(
                cx.pool(),
                &sizes.geometry.plane,
                input.values()?,
                planes.values_mut()?,
            );
            routine(
                cx.pool(),
                &sizes.along_depth(),
                planes.values()?,
                output.values_mut()?,
            );
            cx.recycle(planes);
        }
        Ok(pooling.export(cx, output, inputs[0].dtype())?.into())
    })
}

fn average_gradient(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let pooling = Pooling::new(setup.attrs())?;
    kernel(move |cx, inputs| {
        let sizes = pooling.sizes(listed(&inputs[0], "orig_input_shape")?)?;
        let (gradient, mut sums) = (
            pooling.import(cx, &inputs[1], "grad", sizes.output)?,
            cx.zeros(F32, &sizes.input)?,
        );
        if !gradient.is_empty() {
            let mut planes = cx.alloc(F32, &output_dims(&sizes.geometry.plane))?;
            average_pool_gradient(
                cx.pool(),
                &sizes.along_depth(),
                gradient.values()?,
                planes.values_mut()?,
            );
            average_pool_gradient(
                cx.pool(),
                &sizes.geometry.plane,
                planes.values()?,
                sums.values_mut()?,
            );
            cx.recycle(planes);
        }
        Ok(pooling.export(cx, sums, inputs[1].dtype())?.into())
    })
}

fn max_gradient(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let pooling = Pooling::new(setup.attrs())?;
    kernel(move |cx, inputs| {
        let sizes = pooling.sizes(inputs[0].dims("orig_input")?)?;
        let input = pooling.import(cx, &inputs[0], "orig_input", sizes.input)?;
        let maxima = pooling.import(cx, &inputs[1], "orig_output", sizes.output)?;
        let gradient = pooling.import(cx, &inputs[2], "grad", sizes.output)?;
        let (input, maxima, gradient) = (
            input.values::<f32>()?,
            maxima.values::<f32>()?,
            gradient.values::<f32>()?,
        );
        let mut output = cx.zeros(F32, &sizes.input)?;
        let sums = output.values_mut::<f32>()?;
        sizes.for_each_pair(|pooled, source| {
            let terms = input[source..]
                .iter()
                .zip(&maxima[pooled..])
                .zip(&gradient[pooled..]);
            for (sum, ((value, maximum), &gradient)) in
                sums[source..][..sizes.input[4]].iter_mut().zip(terms)
            {
                *sum += if (value - maximum).abs() < TIE {
                    gradient
                } else {
                    0.0
                };
            }
        });
        Ok(pooling.export(cx, output, inputs[2].dtype())?.into())
    })
}

/// The gradient at the first input of each window that equals its maximum.
fn max_second_gradient(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let pooling = Pooling::new(setup.attrs())?;
    kernel(move |cx, inputs| {
        let sizes = pooling.sizes(inputs[0].dims("orig_input")?)?;
        let input = pooling.import(cx, &inputs[0], "orig_input", sizes.input)?;
        let mut wanted = pooling
            .import(cx, &inputs[1], "orig_output", sizes.output)?
            .copy()?;
        let gradient = pooling.import(cx, &inputs[2], "grad", sizes.input)?;
        let (input, wanted, gradient) = (
            input.values::<f32>()?,
            wanted.values_mut::<f32>()?,
            gradient.values::<f32>()?,
        );
        let mut output = cx.zeros(F32, &sizes.output)?;
        let picked = output.values_mut::<f32>()?;
        sizes.for_each_pair(|pooled, source| {
            for (to, from) in (pooled..pooled + sizes.input[4]).zip(source..) {
                if input[from] == wanted[to] {
                    // NaN equals nothing, so later ties are passed over.
                    (picked[to], wanted[to]) = (gradient[from], f32::NAN);
                }
            }
        });
        Ok(pooling.export(cx, output, inputs[2].dtype())?.into())
    })
}
