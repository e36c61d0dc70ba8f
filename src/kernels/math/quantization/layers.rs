//! The layers of a network on quantised tensors, each of which travels with its range.

use std::borrow::Cow::{Borrowed, Owned};
use std::ops::Range as Span;

use millrace_compute::conv::ConvGeometry;
use millrace_exec::{Context, Inputs, Kernel, Outputs, Prepare, Registry, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext, ShapeRule};
use millrace_kernels_core::array::geometry::{exact, partial, sizes_of};
use millrace_kernels_core::array::reshaped;
use millrace_kernels_core::elementwise::binary::BinaryOp;
use millrace_kernels_core::elementwise::broadcasting::broadcast_shapes;
use millrace_kernels_core::elementwise::vectorized;
use millrace_kernels_core::widen::{convert, narrow};
use millrace_kernels_core::window::{Format, Window, spatial};
use millrace_tensor::DType::{self, QI8, QI32, QU8};
use millrace_tensor::{Dim, PartialShape, Result, Tensor, ensure};

use super::range::{Levels, QUANTIZED, Range, same_with_range, with_range};

pub(super) fn register(registry: &mut Registry) {
    let mut product = |op, [a, b, result]: [&'static str; 3], shape, prepare| {
        registry
            .op(op)
            .types(a, &[QU8])
            .types(b, &[QU8])
            .types(result, &[QI32])
            .shape(shape)
            .kernel(prepare);
    };
    product(
        "QuantizedMul",
        ["T1", "T2", "Toutput"],
        multiply_shapes as ShapeRule,
        multiply as Prepare,
    );
    product(
        "QuantizedMatMul",
        ["T1", "T2", "Toutput"],
        matmul_shapes,
        matmul,
    );
    product(
        "QuantizedConv2D",
        ["Tinput", "Tfilter", "out_type"],
        convolution_shapes,
        convolution,
    );
    for op in ["QuantizedRelu", "QuantizedRelu6"] {
        registry
            .op(op)
            .types("Tinput", &[QU8, QI32])
            .shape(same_with_range)
            .kernel(relu);
    }
    registry
        .op("QuantizedMaxPool")
        .types("T", &[QI8, QU8])
        .shape(pool_shapes)
        .kernel(max_pool);
    registry
        .op("QuantizedReshape")
        .types("T", QUANTIZED)
        .shape(reshape_shapes)
        .kernel(|_| kernel(reshape));
}

/// The two factors of a product as `int32` steps from zero, and the range of their products.
fn factors(cx: &Context<'_>, inputs: &Inputs<'_>) -> Result<([Tensor; 2], Range)> {
    let ranges = [
        Range::read_proper(inputs, 2)?,
        Range::read_proper(inputs, 4)?,
    ];
    let centred = |input: usize| -> Result<Tensor> {
        let zero = ranges[input].level(Levels::of(QU8)?, 0.0) as i32;
        let mut steps = cx.alloc(DType::I32, inputs[input].shape())?;
        for (step, &level) in steps
            .values_mut()?
            .iter_mut()
            .zip(inputs[input].cells::<u8>()?)
        {
            *step = i32::from(level).wrapping_sub(zero);
        }
        Ok(steps)
    };
    Ok((
        [centred(0)?, centred(1)?],
        Range::of_products(ranges[0], ranges[1]),
    ))
}

/// Adds to `sums` the product of a vector and a matrix with rows as long as `sums`.
#[inline(always)]
fn accumulate(sums: &mut [i32], vector: &[i32], matrix: &[i32]) {
    for (&factor, row) in vector.iter().zip(matrix.chunks_exact(sums.len())) {
        for (sum, &value) in sums.iter_mut().zip(row) {
            *sum = sum.wrapping_add(factor.wrapping_mul(value));
        }
    }
}

fn multiply_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    with_range(broadcast_shapes(cx.shape(0), cx.shape(1))?)
}

fn multiply(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let multiply = BinaryOp::new("Mul", DType::I32)?;
    kernel(move |cx, inputs| {
        let ([a, b], range) = factors(cx, inputs)?;
        let products = multiply.apply(cx, Owned(a), Owned(b))?;
        range.outputs(cx, products.bitcast(QI32, products.shape())?)
    })
}

fn transposes(attrs: &Attrs) -> Result<[bool; 2]> {
    Ok([attrs.bool("transpose_a")?, attrs.bool("transpose_b")?])
}

fn matmul_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let [turn_a, turn_b] = transposes(cx.attrs())?.map(usize::from);
    let (a, b) = (cx.shape(0).with_rank::<2>()?, cx.shape(1).with_rank::<2>()?);
    PartialShape::merge_dims(a[1 - turn_a], b[turn_b])?;
    with_range(PartialShape::new([a[turn_a], b[1 - turn_b]]))
}

/// A matrix of `int32`, transposed if `turn` says so.
fn oriented(cx: &Context<'_>, matrix: Tensor, turn: bool) -> Result<Tensor> {
    let [rows, columns] = matrix.dims("a factor")?;
    if !turn {
        return Ok(matrix);
    }
    let mut turned = cx.alloc(DType::I32, &[columns, rows])?;
    let values = matrix.values::<i32>()?;
    for (column, results) in turned
        .values_mut::<i32>()?
        .chunks_mut(rows.max(1))
        .enumerate()
    {
        results
            .iter_mut()
            .zip(values[column..].iter().step_by(columns))
            .for_each(|(to, &value)| *to = value);
    }
    Ok(turned)
}

fn matmul(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let [turn_a, turn_b] = transposes(setup.attrs())?;
    kernel(move |cx, inputs| {
        let ([a, b], range) = factors(cx, inputs)?;
        let (a, b) = (oriented(cx, a, turn_a)?, oriented(cx, b, turn_b)?);
        let ([rows, depth], [b_depth, columns]) = (a.dims("a")?, b.dims("b")?);
        ensure!(
            depth == b_depth,
            "Matrix size-incompatible: In[0]: {}, In[1]: {}",
            inputs[0].shape(),
            inputs[1].shape()
        );
        let mut output = cx.zeros(QI32, &[rows, columns])?;
        let (a, b) = (a.values::<i32>()?, b.values::<i32>()?);
        cx.pool().split_rows(
            output.cells_mut::<i32>()?,
            columns,
            b.len() / 4,
            |rows, sums| {
                vectorized(
                    #[inline(always)]
                    || {
                        for (row, sums) in rows.zip(sums.chunks_mut(columns)) {
                            accumulate(sums, &a[row * depth..][..depth], b);
                        }
                    },
                )
            },
        );
        range.outputs(cx, output)
    })
}

fn windowed_shapes(
    cx: &ShapeContext<'_>,
    taps: [Dim; 2],
    channels: Dim,
) -> Result<Vec<PartialShape>> {
    let (window, [batch, height, width, _]) = (Window::new(cx.attrs())?, cx.shape(0).with_rank()?);
    let (height, width) = (
        window.output_dim(0, height, taps[0])?,
        window.output_dim(1, width, taps[1])?,
    );
    with_range(PartialShape::new([batch, height, width, channels]))
}

/// For an output pixel, calls `body` with each tap that meets the image, and the number of the pixel there.
#[inline(always)]
fn for_each_tap(geometry: &ConvGeometry, pixel: usize, mut body: impl FnMut([usize; 2], usize)) {
    let ConvGeometry {
        input,
        output,
        window,
        strides,
        dilations,
        padding,
        ..
    } = *geometry;
    let (image, place) = (
        pixel / output[1] / output[0],
        [pixel / output[1] % output[0], pixel % output[1]],
    );
    let start = |axis: usize| place[axis] * strides[axis];
    let taps = |axis: usize| -> Span<usize> {
        let reaching = |position: usize| {
            position
                .saturating_sub(start(axis))
                .div_ceil(dilations[axis])
        };
        reaching(padding[axis])..reaching(padding[axis] + input[axis]).min(window[axis])
    };
    let position = |axis: usize, tap: usize| start(axis) + tap * dilations[axis] - padding[axis];
    for down in taps(0) {
        for across in taps(1) {
            body(
                [down, across],
                (image * input[0] + position(0, down)) * input[1] + position(1, across),
            );
        }
    }
}

fn output_dims(geometry: &ConvGeometry) -> [usize; 4] {
    [
        geometry.batch,
        geometry.output[0],
        geometry.output[1],
        geometry.output_channels,
    ]
}

fn convolution_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let [height, width, _, channels] = cx.shape(1).with_rank()?;
    windowed_shapes(cx, [height, width], channels)
}

fn convolution(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let window = Window::new(setup.attrs())?;
    kernel(move |cx, inputs| {
        let ([images, filter], range) = factors(cx, inputs)?;
        let (sizes, [height, width, depth, channels]) =
            (images.dims::<4>("input")?, filter.dims("filter")?);
        ensure!(
            sizes[3] == depth,
            "input and filter must have the same depth: {} vs {depth}",
            sizes[3]
        );
        let geometry = window.geometry(sizes, [height, width], channels, 1)?;
        let mut output = cx.zeros(QI32, &output_dims(&geometry))?;
        let (images, filter) = (images.values::<i32>()?, filter.values::<i32>()?);
        if !filter.is_empty() {
            cx.pool().split_rows(
                output.cells_mut::<i32>()?,
                channels,
                filter.len() / 4,
                |pixels, sums| {
                    vectorized(
                        #[inline(always)]
                        || {
                            for (pixel, sums) in pixels.zip(sums.chunks_mut(channels)) {
                                for_each_tap(
                                    &geometry,
                                    pixel,
                                    #[inline(always)]
                                    |[down, across], source| {
                                        let tap = down * width + across;
                                        accumulate(
                                            sums,
                                            &images[source * depth..][..depth],
                                            &filter[tap * depth * channels..],
                                        );
                                    },
                                );
                            }
                        },
                    )
                },
            );
        }
        range.outputs(cx, output)
    })
}

fn pool_taps(attrs: &Attrs) -> Result<[usize; 2]> {
    spatial("ksize", attrs.ints("ksize")?, Format::Nhwc)
}

fn pool_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    windowed_shapes(cx, pool_taps(cx.attrs())?.map(Some), cx.shape(0).dim(3))
}

fn max_pool(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (window, taps, dtype) = (
        Window::new(setup.attrs())?,
        pool_taps(setup.attrs())?,
        setup.dtype(0),
    );
    // With its top bit flipped, a signed byte sorts as an unsigned one.
    let flip = if dtype == QI8 { 0x80 } else { 0 };
    kernel(move |cx, inputs| {
        let (range, sizes) = (Range::read(inputs, 1)?, inputs[0].dims::<4>("input")?);
        let (geometry, channels) = (window.geometry(sizes, taps, sizes[3], 1)?, sizes[3]);
        let (images, mut output) = (
            inputs[0].cells::<u8>()?,
            cx.alloc(dtype, &output_dims(&geometry))?,
        );
        cx.pool().split_rows(
            output.cells_mut::<u8>()?,
            channels,
            channels,
            |pixels, results| {
                results.fill(flip);
                for (pixel, results) in pixels.zip(results.chunks_mut(channels)) {
                    for_each_tap(&geometry, pixel, |_, source| {
                        for (result, &value) in results.iter_mut().zip(&images[source * channels..])
                        {
                            *result = (*result ^ flip).max(value ^ flip) ^ flip;
                        }
                    });
                }
            },
        );
        range.outputs(cx, output)
    })
}

fn relu(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (dtype, result_type) = (setup.dtype(0), setup.outputs()[0].dtype);
    ensure!(
        dtype == result_type,
        "out_type must be the input's type {dtype}, not {result_type}"
    );
    let (levels, is_capped) = (Levels::of(dtype)?, setup.op() == "QuantizedRelu6");
    kernel(move |cx, inputs| {
        let range = Range::read(inputs, 1)?;
        let level = |value| range.level(levels, value).clamp(levels.first, levels.last) as i32;
        let (low, high) = (level(0.0), if is_capped { level(6.0) } else { i32::MAX });
        let mut output = convert(cx, Borrowed(&inputs[0]), DType::I32)?.into_owned();
        output
            .values_mut::<i32>()?
            .iter_mut()
            .for_each(|level| *level = low.max(*level).min(high));
        range.outputs(cx, narrow(cx, output, dtype)?)
    })
}

fn reshape_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    with_range(match cx.constant(1) {
        Some(shape) => partial(&reshaped(cx.shape(0).dims(), &shape)?),
        None => cx.as_shape(1),
    })
}

fn reshape(cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
    let range = Range {
        min: *inputs[2].item("input_min")?,
        max: *inputs[3].item("input_max")?,
    };
    let dims = exact(&reshaped(Some(&sizes_of(&inputs[0])), &inputs[1])?)?;
    range.outputs(cx, inputs.take(0).reshaped(&dims)?)
}
