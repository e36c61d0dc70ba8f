//! What the ops share: each is a function of matrices, applied over the leading axes.

use std::borrow::Cow;

use faer::{MatMut, MatRef, c64};
use millrace_compute::broadcast::Broadcast;
use millrace_compute::{FlushDenormals, Rows};
use millrace_exec::{Context, Inputs, Kernel, Outputs, Registry, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_kernels_core::array::geometry::Sizes;
use millrace_kernels_core::elementwise::broadcasting::{broadcast_shapes, spread};
use millrace_kernels_core::types::COMPLEX;
use millrace_kernels_core::widen::{convert, narrow};
use millrace_tensor::DType::{self, *};
use millrace_tensor::{Dim, PartialShape, Result, Shape, Tensor, bail, ensure, error};
use parking_lot::Mutex;

use crate::matrix::Scalar;

/// The types of most ops.
pub(crate) const TYPES: &[DType] = &[F32, F64, Complex64, Complex128];
/// [`TYPES`] and `half`.
pub(crate) const TYPES_AND_HALF: &[DType] = &[F16, F32, F64, Complex64, Complex128];

/// Rough cycles for starting on a matrix.
const OVERHEAD: usize = 200;

/// What one matrix of each input gives to an output.
#[derive(Clone, Copy)]
pub(crate) enum Part {
    Scalar,
    /// Seen as one column.
    Vector(Dim),
    Matrix(Dim, Dim),
    /// Nothing, since the attributes do not ask for it. The whole output is a scalar.
    Omitted,
}

/// The matrices of the outputs. They start as zeros; those that the op lacks or omits are empty.
pub(crate) type Results<'a, T> = [MatMut<'a, T>; 3];

/// An op, for one matrix of each input.
pub(crate) trait MatrixOp: Sized + Send + Sync + 'static {
    /// How many of the first inputs are matrices. Any others are scalars, seen as 1 by 1.
    const MATRICES: usize = 1;
    /// Whether the leading axes broadcast. If not, they must be equal.
    const BROADCASTS: bool = false;

    fn new(attrs: &Attrs) -> Result<Self>;

    /// Checks the rows and columns of the inputs, and describes the outputs.
    fn parts(&self, inputs: &[[Dim; 2]]) -> Result<Vec<Part>>;

    /// It is called only if some output is not empty.
    fn run<T: Scalar>(&self, inputs: &[MatRef<'_, T>], results: Results<'_, T>) -> Result<()>;
}

pub(crate) fn register<O: MatrixOp>(
    registry: &mut Registry,
    op: &'static str,
    types: &'static [DType],
) {
    registry
        .op(op)
        .types("T", types)
        .shape(shape::<O>)
        .kernel(prepare::<O>);
}

/// The order of a matrix that must be square.
pub(crate) fn square([rows, columns]: [Dim; 2]) -> Result<Dim> {
    if let Some((rows, columns)) = rows.zip(columns) {
        ensure!(
            rows == columns,
            "the matrix must be square, but is {rows} by {columns}"
        );
    }
    Ok(rows.or(columns))
}

/// The number of equations, which the right-hand sides must have as their rows.
pub(crate) fn equations(count: Dim, [rows, _]: [Dim; 2]) -> Result<Dim> {
    if let Some((count, rows)) = count.zip(rows) {
        ensure!(
            count == rows,
            "the matrix has {count} rows, but the right-hand side has {rows}"
        );
    }
    Ok(count.or(rows))
}

/// The [`MatrixOp::parts`] of a square matrix and right-hand sides.
pub(crate) fn solution(inputs: &[[Dim; 2]]) -> Result<Vec<Part>> {
    Ok(vec![Part::Matrix(
        equations(square(inputs[0])?, inputs[1])?,
        inputs[1][1],
    )])
}

/// The [`MatrixOp::parts`] of an op from a square matrix to another.
pub(crate) fn same_square(inputs: &[[Dim; 2]]) -> Result<Vec<Part>> {
    let order = square(inputs[0])?;
    Ok(vec![Part::Matrix(order, order)])
}

/// The lesser of a matrix's sizes.
pub(crate) fn lesser([rows, columns]: [Dim; 2]) -> Dim {
    Some(rows?.min(columns?))
}

/// The shape of the batch, and the rows and columns of each matrix.
fn split(shapes: &[PartialShape], broadcasts: bool) -> Result<(PartialShape, Vec<[Dim; 2]>)> {
    let (mut batch, mut matrices) = (None::<PartialShape>, Vec::new());
    for shape in shapes {
        let (own, matrix) = match shape.dims() {
            None => (PartialShape::unknown(), [None; 2]),
            Some(&[ref own @ .., rows, columns]) => {
                (PartialShape::new(own.iter().copied()), [rows, columns])
            }
            Some(_) => bail!(
                InvalidArgument,
                "an input of shape {shape} holds no matrices"
            ),
        };
        let joined = match batch {
            None => Ok(own),
            Some(batch) if broadcasts => broadcast_shapes(&batch, &own),
            Some(batch) => batch.merge(&own),
        };
        batch = Some(joined.map_err(|_| {
            error!(
                InvalidArgument,
                "the batch dimensions of {} and {shape} do not fit", shapes[0]
            )
        })?);
        matrices.push(matrix);
    }
    Ok((batch.unwrap_or_default(), matrices))
}

impl Part {
    fn shape(self, batch: &PartialShape) -> PartialShape {
        let own = match self {
            Self::Omitted => return PartialShape::scalar(),
            Self::Scalar => Sizes::new(),
            Self::Vector(len) => Sizes::from_slice(&[len]),
            Self::Matrix(rows, columns) => Sizes::from_slice(&[rows, columns]),
        };
        (batch
            .dims()
            .map(|batch| PartialShape::new(batch.iter().copied().chain(own))))
        .unwrap_or_default()
    }

    fn rows_and_columns(self) -> [usize; 2] {
        match self {
            Self::Omitted => [None; 2],
            Self::Scalar => [Some(1); 2],
            Self::Vector(len) => [len, Some(1)],
            Self::Matrix(rows, columns) => [rows, columns],
        }
        .map(Option::unwrap_or_default)
    }
}

fn shape<O: MatrixOp>(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let shapes: Vec<_> = (0..O::MATRICES)
        .map(|input| cx.shape(input).clone())
        .collect();
    let (batch, matrices) = split(&shapes, O::BROADCASTS)?;
    let parts = O::new(cx.attrs())?.parts(&matrices)?;
    Ok(parts.into_iter().map(|part| part.shape(&batch)).collect())
}

fn prepare<O: MatrixOp>(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let op = O::new(setup.attrs())?;
    let dtypes: Vec<_> = setup.outputs().iter().map(|output| output.dtype).collect();
    kernel(move |cx, inputs| {
        let shapes: Vec<_> = (0..O::MATRICES)
            .map(|input| inputs[input].shape().into())
            .collect();
        let (batch, matrices) = split(&shapes, O::BROADCASTS)?;
        let job = Job {
            parts: op.parts(&matrices)?,
            batch,
            matrices: O::MATRICES,
            dtypes: &dtypes,
        };
        match COMPLEX.contains(&dtypes[0]) {
            true => job.run::<c64>(cx, inputs, &|inputs, results| op.run(inputs, results)),
            false => job.run::<f64>(cx, inputs, &|inputs, results| op.run(inputs, results)),
        }
    })
}

type Function<'a, T> = &'a (dyn Fn(&[MatRef<'_, T>], Results<'_, T>) -> Result<()> + Sync);

/// One run of an op.
struct Job<'a> {
    batch: PartialShape,
    matrices: usize,
    parts: Vec<Part>,
    dtypes: &'a [DType],
}

impl Job<'_> {
    fn run<T: Scalar>(
        &self,
        cx: &Context<'_>,
        inputs: &Inputs<'_>,
        function: Function<'_, T>,
    ) -> Result<Outputs> {
        let mut operands = Vec::new();
        for (index, input) in inputs.iter().enumerate() {
            let mut operand = convert(cx, Cow::Borrowed(input), T::DTYPE)?.into_owned();
            if index >= self.matrices {
                input.dims::<0>(&format!("input {index}"))?;
                operand = operand.reshaped(&[1, 1])?;
            }
            operands.push(operand);
        }
        let part = |index| self.parts.get(index).copied().unwrap_or(Part::Omitted);
        let zeros = |index| {
            let shape = part(index).shape(&self.batch);
            let Some(dims) = shape.to_shape() else {
                bail!(InvalidArgument, "the shape {shape} has too many elements");
            };
            cx.zeros(T::DTYPE, &dims)
        };
        let mut outputs = [zeros(0)?, zeros(1)?, zeros(2)?];
        let sizes = [0, 1, 2].map(|index| part(index).rows_and_columns());
        if sizes.iter().any(|size| !size.contains(&0)) {
            apply(cx, &operands, &mut outputs, sizes, function)?;
        }
        (outputs.into_iter().zip(self.dtypes))
            .map(|(output, &dtype)| narrow(cx, output, dtype))
            .collect()
    }
}

/// Shares the batch among the threads. Of several errors, that of the first matrix is given.
fn apply<T: Scalar>(
    cx: &Context<'_>,
    operands: &[Tensor],
    [first, second, third]: &mut [Tensor; 3],
    sizes: [[usize; 2]; 3],
    function: Function<'_, T>,
) -> Result<()> {
    let (mut batches, mut sources, mut cost) = (Vec::new(), Vec::new(), OVERHEAD);
    for operand in operands {
        let (batch, matrix) = operand.shape().split_at(operand.rank() - 2);
        let (rows, columns) = (matrix[0], matrix[1]);
        batches.push(Shape::new(batch)?);
        sources.push((operand.values::<T>()?, rows, columns));
        cost = cost.saturating_add((rows * columns).saturating_mul(4 + rows.min(columns)));
    }
    let mut spreads = vec![Broadcast::SAME; operands.len()];
    let count = spread(&batches.iter().collect::<Vec<_>>(), &mut spreads)?.elements();
    let lens = sizes.map(|[rows, columns]| rows * columns);
    let later = (
        Rows::new(second.values_mut::<T>()?, lens[1]),
        Rows::new(third.values_mut::<T>()?, lens[2]),
    );
    let targets = (Rows::new(first.values_mut::<T>()?, lens[0]), later);
    let failure = Mutex::new((usize::MAX, Ok(())));
    cx.pool()
        .split(count, cost, targets, |range, (first, (second, third))| {
            // faer's complex reciprocal passes through a denormal for numbers such as 0.9 + 0.9i.
            let _mode = FlushDenormals::suspend();
            let mut inputs = Vec::with_capacity(sources.len());
            for (nth, index) in range.enumerate() {
                inputs.clear();
                inputs.extend(sources.iter().zip(&spreads).map(
                    |(&(values, rows, columns), spread)| {
                        let len = rows * columns;
                        MatRef::from_row_major_slice(
                            &values[spread.index(index) * len..][..len],
                            rows,
                            columns,
                        )
                    },
                ));
                let results = [(0, &mut *first), (1, &mut *second), (2, &mut *third)].map(
                    |(output, values)| {
                        let ([rows, columns], len) = (sizes[output], lens[output]);
                        MatMut::from_row_major_slice_mut(
                            &mut values[nth * len..][..len],
                            rows,
                            columns,
                        )
                    },
                );
                if let Err(error) = function(&inputs, results) {
                    let mut failure = failure.lock();
                    if index < failure.0 {
                        *failure = (index, Err(error));
                    }
                    return;
                }
            }
        });
    failure.into_inner().1
}
