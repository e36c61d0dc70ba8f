//! Ops that divide the number line: into buckets, the bins of a histogram, or equal steps.

use std::borrow::Cow;

use millrace_exec::{Context, Inputs, Kernel, Outputs, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry::one;
use millrace_kernels_core::shapes;
use millrace_kernels_core::types::REALS;
use millrace_kernels_core::widen::{convert, map, narrow};
use millrace_tensor::{DType, PartialShape, Result, Tensor, ensure, with_element};
use num_traits::AsPrimitive;

use crate::WIDE_FLOATS;
use crate::operands::{known_size, size};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("Bucketize")
        .types("T", &[DType::F32, DType::F64, DType::I32, DType::I64])
        .shape(shapes::unchanged)
        .kernel(bucketize);
    registry
        .op("HistogramFixedWidth")
        .types("T", REALS)
        .shape(counted_shape)
        .kernel(histogram);
    registry
        .op("LinSpace")
        .types("T", WIDE_FLOATS)
        .shape(counted_shape)
        .kernel(|_| kernel(steps));
}

/// A vector as long as the third input says.
fn counted_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    one(&[known_size(cx, 2, "the length")?])
}

fn positive(operand: &Tensor, what: &str) -> Result<usize> {
    let count = size(operand, what)?;
    ensure!(count > 0, "{what} should be a positive number, but is 0");
    Ok(count)
}

/// Integers are compared as `f32`, and NaN goes into the last bucket.
fn bucketize(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let boundaries = setup.attrs().floats("boundaries")?.to_vec();
    ensure!(
        !boundaries.windows(2).any(|pair| pair[1] < pair[0]),
        "Expected sorted boundaries"
    );
    kernel(move |cx, inputs| {
        let bucket = |value: f64| {
            boundaries.partition_point(|&boundary| value >= boundary.into() || value.is_nan())
                as i32
        };
        let output = match inputs[0].dtype() {
            DType::F64 => map(cx, &inputs[0], bucket)?,
            dtype => with_element!(dtype, [f32, i32, i64], T => {
                map(cx, &inputs[0], |value: T| bucket(AsPrimitive::<f32>::as_(value).into()))
            })?,
        };
        Ok(output.into())
    })
}

/// Values outside the range count in the first or the last bin.
fn histogram(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.attrs().dtype("dtype")?;
    kernel(move |cx, inputs| {
        let doubles = |input: usize| convert(cx, Cow::Borrowed(&inputs[input]), DType::F64);
        let (values, range, bins) = (doubles(0)?, doubles(1)?, positive(&inputs[2], "nbins")?);
        ensure!(
            **range.shape() == [2],
            "value_range should be a vector of 2 elements, not {}",
            range.shape()
        );
        let [low, high] = [range.values::<f64>()?[0], range.values()?[1]];
        ensure!(
            low < high,
            "value_range should satisfy value_range[0] < value_range[1], but is [{low}, {high}]"
        );
        // The difference of the limits could overflow.
        let step = high / bins as f64 - low / bins as f64;
        let mut output = cx.zeros(DType::I64, &[bins])?;
        let counts = output.values_mut::<i64>()?;
        for &value in values.values::<f64>()? {
            ensure!(!value.is_nan(), "Histogram values must not contain NaN");
            counts[(((value - low) / step) as usize).min(bins - 1)] += 1;
        }
        Ok(narrow(cx, output, dtype)?.into())
    })
}

/// `LinSpace`.
fn steps(cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
    inputs[0].dims::<0>("start")?;
    inputs[1].dims::<0>("stop")?;
    let count = positive(&inputs[2], "num")?;
    let mut output = cx.alloc(inputs[0].dtype(), &[count])?;
    with_element!(output.dtype(), [f32, f64], T => {
        let (start, stop): (T, T) = (*inputs[0].item("start")?, *inputs[1].item("stop")?);
        let (step, values) = ((stop - start) / (count - 1) as T, output.values_mut::<T>()?);
        values.iter_mut().enumerate().for_each(|(at, value)| *value = start + step * at as T);
        values[count - 1] = stop;
        values[0] = start;
        Ok(())
    })?;
    Ok(output.into())
}
