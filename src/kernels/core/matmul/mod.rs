//! Matrix products, single and batched.

mod other_types;
mod sizes;
#[cfg(test)]
mod tests;
mod weights;

use std::borrow::Cow;
use std::sync::Arc;

use millrace_compute::Epilogue;
use millrace_compute::matmul::Right;
use millrace_exec::{Context, Inputs, Kernel, Operation, Outputs, Registry, Setup, kernel};
use millrace_graph::Attrs;
use millrace_tensor::DType::{self, *};
use millrace_tensor::{Result, Shape, Tensor, ensure};
use sizes::Sizes;
pub(crate) use weights::Weights;

use crate::tail::Tail;
use crate::widen::{map, narrow, widen};

pub(crate) const TYPES: &[DType] = &[F16, BF16, F32, F64, I16, I32, I64, Complex64, Complex128];

pub(crate) fn register(registry: &mut Registry) {
    macro_rules! product {
        ($op:literal, $type:literal) => {
            registry
                .op($op)
                .types($type, TYPES)
                .shape(|cx| {
                    Ok(vec![
                        MatMul::new($op, cx.attrs())?.shape(cx.shape(0), cx.shape(1))?,
                    ])
                })
                .kernel(|setup| MatMul::new($op, setup.attrs())?.prepare(setup));
        };
    }
    product!("MatMul", "T");
    product!("BatchMatMul", "T");
    product!("BatchMatMulV2", "T");
    product!("BatchMatMulV3", "Tout");
    // Its attributes about sparsity are only hints.
    registry
        .op("SparseMatMul")
        .types("Ta", &[BF16, F32])
        .types("Tb", &[BF16, F32])
        .shape(|cx| {
            let op = MatMul::new("MatMul", cx.attrs())?;
            Ok(vec![op.shape(cx.shape(0), cx.shape(1))?])
        })
        .kernel(mixed_floats);
}

/// An `f32` product whose operands may be `bfloat16`.
fn mixed_floats(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let op = MatMul::new("MatMul", setup.attrs())?;
    if [setup.dtype(0), setup.dtype(1)] == [F32; 2] {
        return op.prepare(setup);
    }
    kernel(move |cx, inputs| {
        let (left, right) = (widen(cx, &inputs[0])?, widen(cx, &inputs[1])?);
        let sizes = Sizes::new(&op, left.shape(), right.shape())?;
        Ok(multiply_tensors(cx, &sizes, &left, &right)?.into())
    })
}

/// What may come before the last two axes of the operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Batches {
    /// Nothing.
    None,
    /// The same sizes in both.
    Equal,
    /// Sizes that broadcast.
    Broadcast,
}

/// A product op, or a fused one. Its inputs are the two operands and then those of the tail.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct MatMul {
    /// Whether each operand is stored transposed. A batched op conjugates it too.
    pub(crate) transposed: [bool; 2],
    pub(crate) batches: Batches,
    pub(crate) tail: Tail,
}

impl MatMul {
    /// What a node of one of this family's ops does.
    pub(crate) fn new(op: &str, attrs: &Attrs) -> Result<Self> {
        let (batches, [left, right]) = match op {
            "MatMul" => (Batches::None, ["transpose_a", "transpose_b"]),
            "BatchMatMul" => (Batches::Equal, ["adj_x", "adj_y"]),
            _ => (Batches::Broadcast, ["adj_x", "adj_y"]),
        };
        Ok(Self {
            transposed: [attrs.bool(left)?, attrs.bool(right)?],
            batches,
            tail: Tail::default(),
        })
    }
}

impl Operation for MatMul {
    fn name(&self) -> std::string::String {
        self.tail.name("MatMul")
    }

    fn prepare(&self, setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
        let (types, dtype) = ([setup.dtype(0), setup.dtype(1)], setup.outputs()[0].dtype);
        let fits = |operand| operand == dtype || matches!((operand, dtype), (I8 | U8, I32 | BF16));
        ensure!(
            types.into_iter().all(fits),
            "a product of {} and {} cannot be {dtype}",
            types[0],
            types[1]
        );
        let [left, right] = [0, 1].map(|input| setup.shape(input).to_shape());
        let weights = match &right {
            Some(shape) if dtype == F32 => Weights::of_input(setup, 1, shape, self.transposed[1])?,
            _ => None,
        };
        // A misfit is reported by the run, which may never come.
        let sizes = left
            .zip(right.as_ref())
            .and_then(|(left, right)| Sizes::new(self, &left, right).ok());
        Ok(Box::new(Prepared {
            op: *self,
            dtype,
            weights: weights.zip(right),
            sizes,
        }))
    }
}

struct Prepared {
    op: MatMul,
    dtype: DType,
    /// The right operand and its shape, if it is packed.
    weights: Option<(Arc<Weights>, Shape)>,
    /// Present if the shapes are the same in every run.
    sizes: Option<Sizes>,
}

impl Kernel for Prepared {
    fn run(&self, cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
        let sizes = match (&self.sizes, &self.weights) {
            (Some(sizes), _) => sizes,
            (None, Some((_, right))) => &Sizes::new(&self.op, inputs[0].shape(), right)?,
            (None, None) => &Sizes::new(&self.op, inputs[0].shape(), inputs[1].shape())?,
        };
        cx.count_flops(|| 2.0 * sizes.output.elements() as f64 * sizes.product.depth as f64);
        if self.dtype != F32 {
            return self.run_other(cx, sizes, inputs).map(Outputs::from);
        }
        let epilogue =
            self.op
                .tail
                .epilogue(inputs, 2, sizes.output.elements(), sizes.product.columns)?;
        let right = match &self.weights {
            Some((weights, _)) => Right::Packed(weights.values()?),
            None => Right::Raw(sizes.matrix(1, inputs[1].values()?)),
        };
        multiply(cx, sizes, inputs[0].values()?, right, &epilogue).map(Outputs::from)
    }
}

impl Prepared {
    #[cold]
    fn run_other(&self, cx: &Context<'_>, sizes: &Sizes, inputs: &Inputs<'_>) -> Result<Tensor> {
        let operand = |input: usize| {
            let tensor = widen(cx, &inputs[input])?;
            let adjoint = self.op.transposed[input] && self.op.batches != Batches::None;
            match (tensor.dtype(), self.dtype) {
                (I32, BF16) => map(cx, &tensor, |x: i32| x as f32).map(Cow::Owned),
                (Complex128, _) if adjoint => {
                    map(cx, &tensor, |x: millrace_tensor::Complex64| x.conj()).map(Cow::Owned)
                }
                _ => Ok(tensor),
            }
        };
        let (left, right) = (operand(0)?, operand(1)?);
        narrow(cx, multiply_tensors(cx, sizes, &left, &right)?, self.dtype)
    }
}

/// The product of two tensors of one wide type, with broadcast batches.
pub(crate) fn product(cx: &Context<'_>, left: &Tensor, right: &Tensor) -> Result<Tensor> {
    let op = MatMul {
        transposed: [false; 2],
        batches: Batches::Broadcast,
        tail: Tail::default(),
    };
    multiply_tensors(
        cx,
        &Sizes::new(&op, left.shape(), right.shape())?,
        left,
        right,
    )
}

fn multiply_tensors(
    cx: &Context<'_>,
    sizes: &Sizes,
    left: &Tensor,
    right: &Tensor,
) -> Result<Tensor> {
    if left.dtype() != F32 {
        return other_types::multiply(cx, sizes, left, right);
    }
    let right = Right::Raw(sizes.matrix(1, right.values()?));
    multiply(cx, sizes, left.values()?, right, &Epilogue::default())
}

/// The `f32` product. `right` is the first of its batch.
#[inline]
fn multiply(
    cx: &Context<'_>,
    sizes: &Sizes,
    left: &[f32],
    right: Right<'_>,
    epilogue: &Epilogue<'_>,
) -> Result<Tensor> {
    let mut output = cx.alloc(F32, &sizes.output)?;
    if output.is_empty() {
        return Ok(output);
    }
    let (pool, product, out) = (cx.pool(), sizes.product, output.values_mut()?);
    let scratch_len = if let Right::Raw(_) = right {
        product.scratch_len()
    } else {
        0
    };
    let mut scratch = cx.scratch(scratch_len * pool.threads())?;
    if sizes.is_single() {
        product.run(
            pool,
            (sizes.matrix(0, left), right),
            epilogue,
            out,
            product.columns,
            &mut scratch,
        );
    } else {
        let operands = |index| {
            let starts = sizes.starts(index);
            let right = match right {
                Right::Raw(first) => Right::Raw(sizes.matrix(1, &first.data[starts[1]..])),
                packed => packed,
            };
            (sizes.matrix(0, &left[starts[0]..]), right)
        };
        product.run_batch(pool, operands, epilogue, out, &mut scratch);
    }
    Ok(output)
}
