//! Ops that combine the elements along some axes.

use std::borrow::Cow;

use millrace_compute::reduce::{Reduction, reduce};
use millrace_exec::{Context, Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_tensor::{
    Bool, Complex64 as C128, DType, Dims, Element, PartialShape, Result, Tensor, bail, ensure,
    with_element,
};
use num_traits::{One, Zero};
use smallvec::SmallVec;

use crate::elementwise::{for_type, maximum, minimum};
use crate::in_place::recycle;
use crate::types::{NUMBERS, REALS};
use crate::widen::{convert, narrow, wide_type, widen};

pub(crate) fn register(registry: &mut Registry) {
    for op in ["Sum", "Mean", "Prod", "Max", "Min", "All", "Any"] {
        registry.op(op).shape(reduced_shape).kernel(prepare);
    }
    for op in ["Sum", "Mean", "Prod"] {
        registry.op(op).types("T", NUMBERS);
    }
    for op in ["Max", "Min"] {
        registry.op(op).types("T", REALS);
    }
    for op in ["ArgMax", "ArgMin"] {
        registry
            .op(op)
            .types("T", ORDERED)
            .shape(position_shape)
            .kernel(position);
    }
}

const ORDERED: &[DType] = {
    use DType::*;
    &[
        F16, BF16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Bool,
    ]
};

/// Reduces the middle axis of a tensor seen as `[outer, reduced, inner]`.
type Pass = fn(&Context<'_>, &Tensor, [usize; 3]) -> Result<Tensor>;

/// The passes of one op: perhaps a routine for `f32`, then `[types] start value, formula`.
macro_rules! passes {
    ($($vector:ident,)? |$a:ident, $b:ident| $([$($type:ty),+] $start:expr, $formula:expr);+) => {
        &[
            $((DType::F32, |cx, input, shape| vector_pass(cx, Reduction::$vector, input, shape)),)?
            $($((<$type>::DTYPE, |cx, input, shape| {
                type T = $type;
                plain_pass(cx, input, shape, $start, |$a: T, $b: T| $formula)
            })),+),+
        ]
    };
}

#[rustfmt::skip]
fn passes(op: &str) -> &'static [(DType, Pass)] {
    match op {
        "Sum" | "Mean" => passes!(Sum, |a, b| [f64, C128] T::zero(), a + b; [i32, i64, u64] 0, a.wrapping_add(b)),
        "Prod" => passes!(|a, b| [f32, f64, C128] T::one(), a * b; [i32, i64, u64] 1, a.wrapping_mul(b)),
        // No type stands in for an integer type here, since an empty reduction gives the type's own limit.
        "Max" => passes!(Max, |a, b| [f64] T::NEG_INFINITY, maximum(a, b);
            [i8, i16, i32, i64, u8, u16, u32, u64] T::MIN, a.max(b)),
        "Min" => passes!(Min, |a, b| [f64] T::INFINITY, minimum(a, b);
            [i8, i16, i32, i64, u8, u16, u32, u64] T::MAX, a.min(b)),
        "All" => passes!(|a, b| [Bool] true.into(), (a.get() & b.get()).into()),
        "Any" => passes!(|a, b| [Bool] false.into(), (a.get() | b.get()).into()),
        _ => &[],
    }
}

fn vector_pass(
    cx: &Context<'_>,
    op: Reduction,
    input: &Tensor,
    shape: [usize; 3],
) -> Result<Tensor> {
    let mut output = cx.alloc(DType::F32, &[shape[0], shape[2]])?;
    reduce(cx.pool(), op, input.values()?, shape, output.values_mut()?);
    Ok(output)
}

fn plain_pass<T: Element + Copy>(
    cx: &Context<'_>,
    input: &Tensor,
    [outer, reduced, inner]: [usize; 3],
    start: T,
    combine: impl Fn(T, T) -> T,
) -> Result<Tensor> {
    let mut output = cx.alloc(T::DTYPE, &[outer, inner])?;
    let results = output.values_mut()?;
    results.fill(start);
    if !input.is_empty() {
        for (matrix, results) in input
            .values()?
            .chunks(reduced * inner)
            .zip(results.chunks_mut(inner))
        {
            if let [result] = results {
                *result = matrix.iter().copied().fold(start, &combine);
                continue;
            }
            for row in matrix.chunks(inner) {
                results
                    .iter_mut()
                    .zip(row)
                    .for_each(|(result, &value)| *result = combine(*result, value));
            }
        }
    }
    Ok(output)
}

/// A reduction op, chosen for one type.
pub struct Reducer {
    pass: Pass,
    dtype: DType,
    work_type: DType,
    averages: bool,
}

impl Reducer {
    /// One of this module's reductions, such as `Sum` or `Max`.
    pub fn new(op: &str, dtype: DType) -> Result<Self> {
        let averages = op == "Mean";
        // A mean of integers must not wrap on the way.
        let summed = if averages && wide_type(dtype) == DType::I32 {
            DType::I64
        } else {
            dtype
        };
        let (work_type, pass) = for_type(op, passes(op), summed)?;
        Ok(Self {
            pass,
            dtype,
            work_type,
            averages,
        })
    }

    /// Reduces the axes that a tensor lists.
    pub fn reduce_listed(
        &self,
        cx: &Context<'_>,
        input: &Tensor,
        axes: &Tensor,
        keep_dims: bool,
    ) -> Result<Tensor> {
        let reduced = reduced_axes(axes, input.rank())?;
        let dims: Dims = reduced_dims(input.shape(), &reduced, keep_dims.then_some(1)).collect();
        self.reduce(cx, input, |axis| reduced[axis], &dims)
    }

    /// Reduces the axes for which `is_reduced` holds, and gives the result the shape `dims`.
    pub fn reduce(
        &self,
        cx: &Context<'_>,
        input: &Tensor,
        is_reduced: impl Fn(usize) -> bool,
        dims: &[usize],
    ) -> Result<Tensor> {
        // Neighbouring axes of the same kind count as one.
        let mut groups = SmallVec::<[(bool, usize); 8]>::new();
        for (axis, &size) in input
            .shape()
            .iter()
            .enumerate()
            .filter(|(_, size)| **size != 1)
        {
            match groups.last_mut() {
                Some((reduced, merged)) if *reduced == is_reduced(axis) => *merged *= size,
                _ => groups.push((is_reduced(axis), size)),
            }
        }
        self.reduce_groups(cx, input, &groups)?.reshaped(dims)
    }

    fn reduce_groups(
        &self,
        cx: &Context<'_>,
        input: &Tensor,
        groups: &[(bool, usize)],
    ) -> Result<Tensor> {
        let product = |kind| {
            groups
                .iter()
                .filter(|group| group.0 == kind)
                .map(|group| group.1)
                .product()
        };
        let (kept, count): (usize, usize) = (product(false), product(true));
        if count == 1 {
            return Ok(input.clone());
        }
        let mut partial = convert(cx, Cow::Borrowed(input), self.work_type)?;
        if input.is_empty() {
            // One pass, since intermediate results could be far larger than the input and the output.
            partial = Cow::Owned((self.pass)(cx, &partial, [kept, count, 1])?);
        } else {
            let (mut outer, mut inner) = (1, input.len());
            for &(reduced, size) in groups {
                inner /= size;
                if !reduced {
                    outer *= size;
                    continue;
                }
                let next = Cow::Owned((self.pass)(cx, &partial, [outer, size, inner])?);
                recycle(cx, std::mem::replace(&mut partial, next));
            }
        }
        let mut result = partial.into_owned();
        if self.averages {
            divide(&mut result, count)?;
        }
        narrow(cx, result, self.dtype)
    }
}

/// Turns sums into means. With no values, that of real floats is NaN and the others' is zero.
fn divide(sums: &mut Tensor, count: usize) -> Result<()> {
    match sums.dtype() {
        DType::Complex128 | DType::I64 | DType::U64 if count == 0 => Ok(()),
        DType::Complex128 => {
            sums.values_mut::<C128>()?
                .iter_mut()
                .for_each(|sum| *sum /= count as f64);
            Ok(())
        }
        dtype => with_element!(dtype, [f32, f64, i64, u64], T => {
            sums.values_mut::<T>()?.iter_mut().for_each(|sum| *sum /= count as T);
            Ok(())
        }),
    }
}

fn resolve_axis(axis: i64, rank: usize) -> Result<usize> {
    let limit = rank as i64;
    ensure!(
        (-limit..limit).contains(&axis),
        "Invalid reduction dimension {axis} for an input with {rank} dimension(s)"
    );
    Ok(axis.rem_euclid(limit) as usize)
}

/// For each of `rank` axes, whether `axes` lists it.
fn reduced_axes(axes: &Tensor, rank: usize) -> Result<SmallVec<[bool; 8]>> {
    ensure!(
        axes.rank() <= 1,
        "The axes to reduce must be a scalar or a vector, not {}",
        axes.shape()
    );
    let mut reduced = SmallVec::from_elem(false, rank);
    for axis in axes.ints()? {
        if std::mem::replace(&mut reduced[resolve_axis(axis, rank)?], true) {
            bail!(InvalidArgument, "Axes contains duplicate dimension: {axis}");
        }
    }
    Ok(reduced)
}

fn reduced_dims<T: Copy>(
    dims: &[T],
    reduced: &[bool],
    kept_as: Option<T>,
) -> impl Iterator<Item = T> {
    dims.iter()
        .zip(reduced)
        .filter_map(move |(&dim, &reduced)| if reduced { kept_as } else { Some(dim) })
}

/// The shape rule of a reduction of the first input along the axes in the second.
pub fn reduced_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let keep_dims = cx.attrs().bool("keep_dims")?;
    Ok(vec![match (cx.shape(0).dims(), cx.constant(1)) {
        (Some(dims), Some(axes)) => PartialShape::new(reduced_dims(
            dims,
            &reduced_axes(&axes, dims.len())?,
            keep_dims.then_some(Some(1)),
        )),
        (Some(dims), None) if keep_dims => {
            PartialShape::new(dims.iter().map(|dim| dim.filter(|&size| size == 1)))
        }
        _ => PartialShape::unknown(),
    }])
}

fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (reducer, keep_dims) = (
        Reducer::new(setup.op(), setup.dtype(0))?,
        setup.attrs().bool("keep_dims")?,
    );
    kernel(move |cx, inputs| {
        Ok(reducer
            .reduce_listed(cx, &inputs[0], &inputs[1], keep_dims)?
            .into())
    })
}

fn position_axis(axis: &Tensor, rank: usize) -> Result<usize> {
    axis.dims::<0>("the dimension")?;
    let axis = match axis.dtype() {
        DType::I16 => (*axis.item::<i16>("the dimension")?).into(),
        _ => axis.int("the dimension")?,
    };
    resolve_axis(axis, rank)
}

fn position_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok(vec![match (cx.shape(0).dims(), cx.constant(1)) {
        // As in TensorFlow, a scalar is refused only by a run.
        (Some([]), _) => PartialShape::of_rank(0)?,
        (Some(dims), Some(axis)) => {
            let mut dims = dims.to_vec();
            dims.remove(position_axis(&axis, dims.len())?);
            PartialShape::new(dims)
        }
        (Some([_, rest @ ..]), None) => PartialShape::of_rank(rest.len())?,
        _ => PartialShape::unknown(),
    }])
}

/// `ArgMax` and `ArgMin`.
fn position(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (greatest, index_type) = (setup.op() == "ArgMax", setup.attrs().dtype("output_type")?);
    kernel(move |cx, inputs| {
        let (shape, axis) = (
            inputs[0].shape(),
            position_axis(&inputs[1], inputs[0].rank())?,
        );
        ensure!(
            shape[axis] > 0,
            "Reduction axis {axis} is empty in shape {shape}"
        );
        let mut dims = shape.to_dims();
        let sizes = [dims.remove(axis), shape[axis + 1..].iter().product()];
        let input = match inputs[0].dtype() {
            DType::Bool => convert(cx, Cow::Borrowed(&inputs[0]), DType::I32)?,
            _ => widen(cx, &inputs[0])?,
        };
        let mut output = cx.zeros(DType::I64, &dims)?;
        let positions = output.values_mut()?;
        with_element!(input.dtype(), [f32, f64, i32, i64, u64], T => {
            let find = if greatest { find_extremes::<T, true> } else { find_extremes::<T, false> };
            let (values, matrix_len) = (input.values::<T>()?, sizes[0] * sizes[1]);
            cx.pool().split_rows(positions, sizes[1], matrix_len, |matrices, positions| {
                let values = values[matrices.start * matrix_len..].chunks(matrix_len);
                values.zip(positions.chunks_mut(sizes[1])).for_each(|(matrix, positions)| find(matrix, positions));
            });
            Ok(())
        })?;
        Ok(narrow(cx, output, index_type)?.into())
    })
}

/// How many values a search compares at a time.
const SEARCH_BLOCK: usize = 64;

/// The first row with the extreme value, for each column of a matrix. A NaN is passed over.
/// `positions` starts as zeros.
fn find_extremes<T: PartialOrd + Copy, const GREATEST: bool>(matrix: &[T], positions: &mut [i64]) {
    let is_nan = |value: T| value.partial_cmp(&value).is_none();
    let beats = |value: T, best: T| {
        (if GREATEST { value > best } else { value < best }) | (is_nan(best) & !is_nan(value))
    };
    if let [position] = positions {
        let mut best = matrix[0];
        for (start, block) in (0..).step_by(SEARCH_BLOCK).zip(matrix.chunks(SEARCH_BLOCK)) {
            // Most blocks hold no new extreme, and this test of them vectorises.
            if block
                .iter()
                .fold(false, |any, &value| any | beats(value, best))
            {
                for (at, &value) in (start..).zip(block) {
                    if beats(value, best) {
                        (best, *position) = (value, at);
                    }
                }
            }
        }
        return;
    }
    let width = positions.len();
    for (start, positions) in (0..)
        .step_by(SEARCH_BLOCK)
        .zip(positions.chunks_mut(SEARCH_BLOCK))
    {
        let mut bests = [matrix[0]; SEARCH_BLOCK];
        bests[..positions.len()].copy_from_slice(&matrix[start..][..positions.len()]);
        for (at, row) in (0..).zip(matrix.chunks(width)) {
            for ((best, position), &value) in
                bests.iter_mut().zip(&mut *positions).zip(&row[start..])
            {
                (*best, *position) = if beats(value, *best) {
                    (value, at)
                } else {
                    (*best, *position)
                };
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, floats, run};

    fn tensor<T: Element>(dims: &[usize], values: &[T]) -> Tensor {
        Tensor::from_slice(dims, values).unwrap()
    }

    #[track_caller]
    fn check(op: &str, input: &Tensor, axes: &[i32], want: Tensor) {
        assert_close(
            &run(op, &[], &[input.clone(), tensor(&[axes.len()], axes)]).unwrap()[0],
            &want,
        );
    }

    #[test]
    fn any_set_of_axes_reduces() {
        let cube = floats(&[2, 2, 2], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]);
        check("Sum", &cube, &[0, -1], floats(&[2], &[14.0, 22.0]));
        check("Mean", &cube, &[1], floats(&[2, 2], &[2.0, 3.0, 6.0, 7.0]));
        check("Prod", &cube, &[1, 2], floats(&[2], &[24.0, 1680.0]));
        check("Max", &cube, &[0, 1, 2], floats(&[], &[8.0]));
        check("Min", &cube, &[], cube.clone());
        let kept = run(
            "Min",
            &[("keep_dims", true.into())],
            &[cube.clone(), tensor(&[2], &[0, 1])],
        );
        assert_close(&kept.unwrap()[0], &floats(&[1, 1, 2], &[1.0, 2.0]));
        for axes in [[0, -3], [0, 3]] {
            assert!(run("Sum", &[], &[cube.clone(), tensor(&[2], &axes)]).is_err());
        }
    }

    #[test]
    fn an_empty_reduction_gives_the_identity() {
        check(
            "Max",
            &tensor::<i8>(&[0], &[]),
            &[0],
            tensor(&[], &[i8::MIN]),
        );
        check("Mean", &tensor::<i32>(&[0], &[]), &[0], tensor(&[], &[0]));
        check(
            "Mean",
            &floats(&[0, 1], &[]),
            &[0],
            floats(&[1], &[f32::NAN]),
        );
        check(
            "All",
            &tensor::<Bool>(&[0], &[]),
            &[0],
            tensor(&[], &[Bool::from(true)]),
        );
    }

    #[test]
    fn a_mean_of_integers_does_not_wrap() {
        check(
            "Mean",
            &tensor(&[2], &[i32::MAX, i32::MAX - 2]),
            &[0],
            tensor(&[], &[i32::MAX - 1]),
        );
        check(
            "Sum",
            &tensor(&[2], &[200u8, 100]),
            &[0],
            tensor(&[], &[44u8]),
        );
    }

    #[test]
    fn the_first_extreme_is_found() {
        let matrix = floats(&[2, 3], &[1.0, 5.0, 5.0, 7.0, 0.0, 5.0]);
        let find = |op, axis: i32| {
            run(op, &[], &[matrix.clone(), tensor(&[], &[axis])])
                .unwrap()
                .remove(0)
        };
        assert_close(&find("ArgMax", -1), &tensor(&[2], &[1i64, 0]));
        assert_close(&find("ArgMin", 0), &tensor(&[3], &[0i64, 1, 0]));
    }
}
