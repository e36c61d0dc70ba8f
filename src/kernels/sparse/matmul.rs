//! The product of a sparse matrix and a dense one.

use std::borrow::Cow;
use std::ops::{Add, Mul};

use millrace_exec::{Context, Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry::{one, per_axis};
use millrace_kernels_core::array::indices::{Indices, within};
use millrace_kernels_core::array::{conjugated, permuted};
use millrace_kernels_core::widen::{narrow, widen};
use millrace_tensor::DType::{self, BF16, F16, F32, F64, I32};
use millrace_tensor::{Complex64, Element, PartialShape, Result, Tensor, ensure, to_size};

const TYPES: &[DType] = &[
    F16,
    BF16,
    F32,
    F64,
    I32,
    DType::Complex64,
    DType::Complex128,
];

/// Every task reads all the entries, which pays only if each has this many products.
const NARROWEST_SHARED: usize = 32;

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("SparseTensorDenseMatMul")
        .shape(product_shape)
        .kernel(prepare)
        .types("T", TYPES);
}

fn product_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let (adjoint_a, adjoint_b) = (cx.attrs().bool("adjoint_a")?, cx.attrs().bool("adjoint_b")?);
    let rows =
        (cx.constant(2)).map(|a| to_size(per_axis(&a, 2, "a_shape")?[usize::from(adjoint_a)]));
    let columns = cx.shape(3).with_rank::<2>()?[usize::from(!adjoint_b)];
    one(&[
        rows.transpose()?
            .or_else(|| cx.as_shape(2).dim(adjoint_a.into())),
        columns,
    ])
}

struct Product<'a> {
    indices: &'a [[i64; 2]],
    /// Which of an entry's coordinates is its row in the result.
    row_axis: usize,
    values: &'a Tensor,
    dense: &'a Tensor,
    dims: [usize; 2],
}

impl Product<'_> {
    /// Each entry adds a multiple of a row of the dense matrix to a row of the result.
    fn compute<T: Element + Copy>(
        &self,
        cx: &Context<'_>,
        multiply_add: impl Fn(T, T, T) -> T + Sync,
    ) -> Result<Tensor> {
        let (values, dense) = (self.values.values::<T>()?, self.dense.values::<T>()?);
        let ([rows, width], mut output) = (self.dims, cx.zeros(T::DTYPE, &self.dims)?);
        let cost = match width < NARROWEST_SHARED {
            true => 0,
            false => values.len().saturating_mul(width) / rows.max(1) / 2,
        };
        (cx.pool()).split_rows(output.values_mut()?, width, cost, |rows, part| {
            for (index, &value) in self.indices.iter().zip(values) {
                let [row, inner] = [self.row_axis, 1 - self.row_axis].map(|at| index[at] as usize);
                if rows.contains(&row) {
                    let sums = &mut part[(row - rows.start) * width..][..width];
                    for (sum, &factor) in sums.iter_mut().zip(&dense[inner * width..]) {
                        *sum = multiply_add(*sum, value, factor);
                    }
                }
            }
        });
        Ok(output)
    }
}

fn multiply_add<T: Add<Output = T> + Mul<Output = T>>(sum: T, a: T, b: T) -> T {
    sum + a * b
}

fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let attrs = setup.attrs();
    let (adjoint_a, adjoint_b) = (attrs.bool("adjoint_a")?, attrs.bool("adjoint_b")?);
    let row_axis = usize::from(adjoint_a);
    kernel(move |cx, inputs| {
        let ([count, rank], [len]) = (inputs[0].dims("a_indices")?, inputs[1].dims("a_values")?);
        ensure!(
            [count, rank] == [len, 2],
            "a_indices must have shape [{len},2], but has shape [{count},{rank}]"
        );
        let (shape, stored) = (
            per_axis(&inputs[2], 2, "a_shape")?,
            inputs[3].dims::<2>("b")?,
        );
        let shape = [to_size(shape[0])?, to_size(shape[1])?];
        let [depth, width] = if adjoint_b {
            [stored[1], stored[0]]
        } else {
            stored
        };
        ensure!(
            shape[1 - row_axis] == depth,
            "the inner sizes differ: {} in a, and {depth} in b",
            shape[1 - row_axis]
        );
        let (dims, dtype) = ([shape[row_axis], width], inputs[1].dtype());
        if dims.contains(&0) || depth == 0 {
            return Ok(cx.zeros(dtype, &dims)?.into());
        }
        let indices = Indices::new(cx, &inputs[0])?;
        let indices = indices.as_chunks::<2>().0;
        for (entry, index) in indices.iter().enumerate() {
            ensure!(
                within(index[0], shape[0])
                    .and(within(index[1], shape[1]))
                    .is_some(),
                "a_indices[{entry}] = {index:?} is outside the shape {shape:?}"
            );
        }
        let (mut values, mut dense) = (widen(cx, &inputs[1])?, widen(cx, &inputs[3])?);
        if adjoint_a {
            values = Cow::Owned(conjugated(cx, values.into_owned())?);
        }
        if adjoint_b {
            let transposed = permuted(cx, &dense, &stored, [1, 0].into_iter(), &[depth, width])?;
            dense = Cow::Owned(conjugated(cx, transposed)?);
        }
        let product = Product {
            indices,
            row_axis,
            values: &values,
            dense: &dense,
            dims,
        };
        let output = match values.dtype() {
            F32 => product.compute(cx, multiply_add::<f32>),
            F64 => product.compute(cx, multiply_add::<f64>),
            I32 => product.compute::<i32>(cx, |sum, a, b| sum.wrapping_add(a.wrapping_mul(b))),
            _ => product.compute(cx, multiply_add::<Complex64>),
        };
        Ok(narrow(cx, output?, dtype)?.into())
    })
}
