//! The shapes of a product's operands and result.

use millrace_compute::matmul::{Matrix, Product};
use millrace_tensor::{Dim, PartialShape, Result, Shape, bail, ensure, error};
use smallvec::SmallVec;

use super::{Batches, MatMul};
use crate::elementwise::broadcast_shapes;

impl MatMul {
    /// What is known of the result's shape.
    pub(super) fn shape(&self, left: &PartialShape, right: &PartialShape) -> Result<PartialShape> {
        let (left_batch, [rows, left_depth]) = self.split(0, left)?;
        let (right_batch, [right_depth, columns]) = self.split(1, right)?;
        ensure!(
            PartialShape::merge_dims(left_depth, right_depth).is_ok(),
            "Matrix size-incompatible: In[0]: {left}, In[1]: {right}"
        );
        let batch = match self.batches {
            Batches::None => Ok(PartialShape::scalar()),
            Batches::Equal => left_batch.merge(&right_batch),
            Batches::Broadcast => broadcast_shapes(&left_batch, &right_batch),
        };
        let batch = batch.map_err(|_| {
            error!(
                InvalidArgument,
                "the batch dimensions of {left} and {right} do not fit"
            )
        })?;
        let whole = |batch: &[Dim]| PartialShape::new(batch.iter().copied().chain([rows, columns]));
        Ok(batch.dims().map(whole).unwrap_or_default())
    }

    /// An operand's batch shape, and its rows and columns as the product sees them.
    fn split(&self, operand: usize, shape: &PartialShape) -> Result<(PartialShape, [Dim; 2])> {
        match shape.dims() {
            None => Ok((PartialShape::unknown(), [None; 2])),
            Some(&[ref batch @ .., rows, columns])
                if batch.is_empty() || self.batches != Batches::None =>
            {
                let matrix = if self.transposed[operand] {
                    [columns, rows]
                } else {
                    [rows, columns]
                };
                Ok((PartialShape::new(batch.iter().copied()), matrix))
            }
            Some(_) => bail!(
                InvalidArgument,
                "In[{operand}] is not a matrix: its shape is {shape}"
            ),
        }
    }
}

/// A batch of products of equal sizes.
pub(super) struct Sizes {
    pub(super) product: Product,
    pub(super) output: Shape,
    /// The strides within a matrix of each operand.
    strides: [[usize; 2]; 2],
    /// For each batch axis, innermost first: its size, and each operand's stride along it.
    axes: SmallVec<[(usize, [usize; 2]); 3]>,
}

impl Sizes {
    pub(super) fn new(op: &MatMul, left: &Shape, right: &Shape) -> Result<Self> {
        let shape = op.shape(&left.into(), &right.into())?;
        let output = shape
            .to_shape()
            .ok_or_else(|| error!(InvalidArgument, "the shape {shape} has too many elements"))?;
        let from_end = |shape: &Shape, back: usize| {
            shape.rank().checked_sub(back).map_or(1, |axis| shape[axis])
        };
        let depth = from_end(left, if op.transposed[0] { 2 } else { 1 });
        let mut product = Product {
            rows: from_end(&output, 2),
            depth,
            columns: from_end(&output, 1),
        };

        let operands = [left, right];
        let mut steps = operands.map(|shape| from_end(shape, 1) * from_end(shape, 2));
        let mut axes = SmallVec::new();
        for back in 3..=output.rank() {
            let (size, own) = (
                from_end(&output, back),
                operands.map(|shape| from_end(shape, back)),
            );
            if axes.is_empty() && own[1] == 1 && !op.transposed[0] {
                // Matrices that meet the same right operand are one taller matrix.
                product.rows *= size;
            } else if size != 1 {
                axes.push((
                    size,
                    [0, 1].map(|side| if own[side] == 1 { 0 } else { steps[side] }),
                ));
            }
            steps = [0, 1].map(|side| steps[side] * own[side]);
        }
        let strides = [0, 1].map(|side| {
            let width = from_end(operands[side], 1);
            if op.transposed[side] {
                [1, width]
            } else {
                [width, 1]
            }
        });
        Ok(Self {
            product,
            output,
            strides,
            axes,
        })
    }

    /// Whether there is only one product.
    #[inline]
    pub(super) fn is_single(&self) -> bool {
        self.axes.is_empty()
    }

    /// Where the operands of product `index` start.
    pub(super) fn starts(&self, mut index: usize) -> [usize; 2] {
        let mut starts = [0, 0];
        for &(size, steps) in &self.axes {
            starts = [0, 1].map(|side| starts[side] + index % size * steps[side]);
            index /= size;
        }
        starts
    }

    /// The matrix of the given operand that `data` starts with.
    #[inline]
    pub(super) fn matrix<'a, T>(&self, operand: usize, data: &'a [T]) -> Matrix<'a, T> {
        Matrix {
            data,
            strides: self.strides[operand],
        }
    }
}
