//! Running sums and products along an axis.

use millrace_exec::{Context, Kernel, Prepare, Registry, Setup, kernel};
use millrace_kernels_core::array::geometry::{axis_in, scalar};
use millrace_kernels_core::elementwise::broadcasting::FUNCTION_COST;
use millrace_kernels_core::shapes;
use millrace_kernels_core::types::{FLOATS, NUMBERS};
use millrace_kernels_core::widen::{narrow, widen};
use millrace_tensor::{Complex64 as C128, Element, Result, Tensor, with_element};
use num_traits::{Float, One, Zero};

use crate::fold::Arithmetic;

pub(crate) fn register(registry: &mut Registry) {
    let ops = [
        ("Cumsum", NUMBERS, (|setup| prepare(setup, sums)) as Prepare),
        ("Cumprod", NUMBERS, |setup| prepare(setup, products)),
        ("CumulativeLogsumexp", FLOATS, |setup| {
            prepare(setup, logarithms)
        }),
    ];
    for (op, types, prepare) in ops {
        registry
            .op(op)
            .types("T", types)
            .shape(shapes::unchanged)
            .kernel(prepare);
    }
}

/// A scan down the rows of each matrix in a tensor.
#[derive(Clone, Copy)]
struct Scan {
    rows: usize,
    width: usize,
    /// Whether a result leaves out its own row.
    exclusive: bool,
    reverse: bool,
}

type Method = fn(&Context<'_>, &Tensor, Scan) -> Result<Tensor>;

fn prepare(setup: &Setup<'_>, method: Method) -> Result<Box<dyn Kernel>> {
    let (exclusive, reverse) = (
        setup.attrs().bool("exclusive")?,
        setup.attrs().bool("reverse")?,
    );
    kernel(move |cx, inputs| {
        let shape = inputs[0].shape();
        let axis = axis_in(scalar(&inputs[1], "axis")?, shape.rank())?;
        if inputs[0].is_empty() {
            return Ok(inputs.take(0).into());
        }
        let scan = Scan {
            rows: shape[axis],
            width: shape[axis + 1..].iter().product(),
            exclusive,
            reverse,
        };
        let output = method(cx, &*widen(cx, &inputs[0])?, scan)?;
        Ok(narrow(cx, output, inputs[0].dtype())?.into())
    })
}

fn sums(cx: &Context<'_>, input: &Tensor, scan: Scan) -> Result<Tensor> {
    with_element!(input.dtype(), [f32, f64, C128, i32, i64, u64], T => scan.run(cx, input, 2, T::zero(), T::plus))
}

fn products(cx: &Context<'_>, input: &Tensor, scan: Scan) -> Result<Tensor> {
    with_element!(input.dtype(), [f32, f64, C128, i32, i64, u64], T => scan.run(cx, input, 2, T::one(), T::times))
}

fn logarithms(cx: &Context<'_>, input: &Tensor, scan: Scan) -> Result<Tensor> {
    with_element!(input.dtype(), [f32, f64], T => scan.run(cx, input, FUNCTION_COST, T::NEG_INFINITY, add_logarithms))
}

/// `ln(e^a + e^b)`.
fn add_logarithms<T: Float>(a: T, b: T) -> T {
    if a.is_infinite() && a == b {
        return a;
    }
    a.max(b) + (-(a - b).abs()).exp().ln_1p()
}

impl Scan {
    fn run<T: Element + Copy>(
        self,
        cx: &Context<'_>,
        input: &Tensor,
        cost: usize,
        start: T,
        combine: impl Fn(T, T) -> T + Sync,
    ) -> Result<Tensor> {
        let (values, mut output) = (input.values::<T>()?, cx.alloc(T::DTYPE, input.shape())?);
        let len = self.rows * self.width;
        cx.pool().split_rows(
            output.values_mut()?,
            len,
            len * cost,
            |matrices, results| {
                for (values, results) in values[matrices.start * len..]
                    .chunks(len)
                    .zip(results.chunks_mut(len))
                {
                    if self.width == 1 {
                        self.line(values, results, start, &combine);
                    } else {
                        self.matrix(values, results, start, &combine);
                    }
                }
            },
        );
        Ok(output)
    }

    fn line<T: Copy>(self, values: &[T], results: &mut [T], start: T, combine: impl Fn(T, T) -> T) {
        let mut total = start;
        let step = |(result, &value): (&mut T, &T)| {
            let next = combine(total, value);
            *result = if self.exclusive { total } else { next };
            total = next;
        };
        let pairs = results.iter_mut().zip(values);
        if self.reverse {
            pairs.rev().for_each(step)
        } else {
            pairs.for_each(step)
        }
    }

    fn matrix<T: Copy>(
        self,
        values: &[T],
        results: &mut [T],
        start: T,
        combine: impl Fn(T, T) -> T,
    ) {
        let (mut values, mut results) = (values.chunks(self.width), results.chunks_mut(self.width));
        let mut next_values = || {
            if self.reverse {
                values.next_back()
            } else {
                values.next()
            }
        };
        let mut next_results = || {
            if self.reverse {
                results.next_back()
            } else {
                results.next()
            }
        };
        let Some(mut totals) = next_results() else {
            return;
        };
        totals.fill(start);
        if !self.exclusive {
            for (total, &value) in totals.iter_mut().zip(next_values().unwrap_or_default()) {
                *total = combine(*total, value);
            }
        }
        while let Some((results, values)) = next_results().zip(next_values()) {
            for (result, (&total, &value)) in results.iter_mut().zip(totals.iter().zip(values)) {
                *result = combine(total, value);
            }
            totals = results;
        }
    }
}
