//! Counting how often each integer occurs, in a vector or in each row of a dense, sparse or ragged batch.
//!
//! `*Bincount` gives a dense result, and `*CountSparseOutput` a sparse one.

use std::borrow::Cow;

use millrace_exec::{Context, Inputs, Kernel, Outputs, Prepare, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry::{length, one};
use millrace_kernels_core::types::{NUMBERS, REALS};
use millrace_kernels_core::widen::narrow;
use millrace_tensor::{
    DType, Dim, Dims, PartialShape, Result, Shape, Tensor, bail, ensure, to_size, try_vec,
};

use crate::fold::Fold;
use crate::operands::{as_i64, known_size, size};
use crate::segment::Segments;

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("Bincount")
        .types("T", NUMBERS)
        .shape(|cx| bins_shape(cx, Some(1), None))
        .kernel(|setup| bincount(setup, Batch::flat));
    registry
        .op("DenseBincount")
        .types("T", NUMBERS)
        .shape(|cx| bins_shape(cx, cx.shape(0).rank(), cx.shape(0).dim(0)))
        .kernel(|setup| bincount(setup, Batch::dense));
    registry
        .op("SparseBincount")
        .types("T", NUMBERS)
        .shape(sparse_bins_shape)
        .kernel(|setup| bincount(setup, Batch::sparse));
    registry
        .op("RaggedBincount")
        .types("T", NUMBERS)
        .shape(|cx| {
            bins_shape(
                cx,
                Some(2),
                length(cx, 0).and_then(|splits| splits.checked_sub(1)),
            )
        })
        .kernel(|setup| bincount(setup, Batch::ragged));

    let sparse_outputs: [(_, Prepare); 3] = [
        ("DenseCountSparseOutput", |setup| {
            count_sparsely(setup, Batch::dense)
        }),
        ("SparseCountSparseOutput", |setup| {
            count_sparsely(setup, Batch::sparse)
        }),
        ("RaggedCountSparseOutput", |setup| {
            count_sparsely(setup, Batch::ragged)
        }),
    ];
    for (op, prepare) in sparse_outputs {
        registry.op(op).types("output_type", REALS).kernel(prepare);
    }
    registry
        .op("DenseCountSparseOutput")
        .shape(|cx| counts_shapes(cx.shape(0).rank()));
    registry
        .op("SparseCountSparseOutput")
        .shape(|cx| counts_shapes(length(cx, 2).map(|rank| rank.min(2))));
    registry
        .op("RaggedCountSparseOutput")
        .shape(|_| counts_shapes(Some(2)));
}

/// The values to count, and the rows that they are in.
struct Batch<'a> {
    /// Of type `int64`.
    values: Cow<'a, Tensor>,
    /// The number of rows and the row of each value, unless the values are one vector.
    rows: Option<(usize, Vec<i64>)>,
}

type Read = for<'a> fn(&Context<'_>, &'a Inputs<'_>) -> Result<Batch<'a>>;

impl Batch<'_> {
    fn flat<'a>(cx: &Context<'_>, inputs: &'a Inputs<'_>) -> Result<Batch<'a>> {
        Ok(Batch {
            values: as_i64(cx, &inputs[0])?,
            rows: None,
        })
    }

    fn dense<'a>(cx: &Context<'_>, inputs: &'a Inputs<'_>) -> Result<Batch<'a>> {
        let values = as_i64(cx, &inputs[0])?;
        let rows = match **values.shape() {
            [] | [_] => None,
            [count, width] => {
                let mut rows = try_vec(values.len())?;
                rows.extend((0..values.len()).map(|at| (at / width) as i64));
                Some((count, rows))
            }
            _ => bail!(
                InvalidArgument,
                "The values must have at most 2 dimensions, but have shape {}",
                values.shape()
            ),
        };
        Ok(Batch { values, rows })
    }

    fn sparse<'a>(cx: &Context<'_>, inputs: &'a Inputs<'_>) -> Result<Batch<'a>> {
        let (indices, values, shape) = (&inputs[0], as_i64(cx, &inputs[1])?, &inputs[2]);
        let ([count], [rank]) = (values.dims("values")?, shape.dims("dense_shape")?);
        ensure!(
            rank > 0 && indices.dims("indices")? == [count, rank],
            "indices of shape {} do not fit {count} values in {rank} dimensions",
            indices.shape()
        );
        let (shape, mut rows) = (shape.values::<i64>()?, try_vec(count)?);
        for index in indices.values::<i64>()?.chunks(rank) {
            ensure!(
                index
                    .iter()
                    .zip(shape)
                    .all(|(at, &size)| (0..size).contains(at)),
                "The sparse index {index:?} is out of bounds for the shape {shape:?}"
            );
            rows.push(index[0]);
        }
        Ok(Batch {
            values,
            rows: (rank > 1).then_some((to_size(shape[0])?, rows)),
        })
    }

    fn ragged<'a>(cx: &Context<'_>, inputs: &'a Inputs<'_>) -> Result<Batch<'a>> {
        let (splits, values) = (inputs[0].values::<i64>()?, as_i64(cx, &inputs[1])?);
        ensure!(
            splits.first() == Some(&0)
                && splits.is_sorted()
                && splits.last() == Some(&(values.len() as i64)),
            "Splits must start with 0, never decrease, and end with the number of values, {}",
            values.len()
        );
        let mut rows = try_vec(values.len())?;
        for (row, &end) in (0..).zip(&splits[1..]) {
            rows.resize(end as usize, row);
        }
        Ok(Batch {
            values,
            rows: Some((splits.len() - 1, rows)),
        })
    }

    /// The row and the value of each element.
    fn entries(&self) -> Result<impl Iterator<Item = [i64; 2]> + Clone> {
        let values = self.values.values::<i64>()?;
        ensure!(
            values.iter().all(|&value| value >= 0),
            "Input values must all be non-negative"
        );
        let row = |at: usize| self.rows.as_ref().map_or(0, |(_, rows)| rows[at]);
        Ok(values
            .iter()
            .enumerate()
            .map(move |(at, &value)| [row(at), value]))
    }

    /// The sizes of a result with this many bins.
    fn dims(&self, bins: usize) -> Dims {
        self.rows
            .iter()
            .map(|&(count, _)| count)
            .chain([bins])
            .collect()
    }

    /// Totals the weights, or without any counts the values, given the bin of each. Values whose
    /// bin is -1 are left out. A `binary` total only tells whether a bin was hit.
    fn totals(
        &self,
        cx: &Context<'_>,
        ids: &[i64],
        count: usize,
        weights: &Tensor,
        binary: bool,
    ) -> Result<Tensor> {
        ensure!(
            weights.is_empty() || weights.shape() == self.values.shape(),
            "weights must be empty or have the same shape as the values, {}, not {}",
            self.values.shape(),
            weights.shape()
        );
        let totals = if weights.is_empty() || binary {
            let mut counts = cx.zeros(DType::I64, &[count])?;
            let bins = counts.values_mut::<i64>()?;
            for &id in ids {
                if let Some(bin) = bins.get_mut(id as usize) {
                    *bin = if binary { 1 } else { *bin + 1 };
                }
            }
            counts
        } else {
            let segments = Segments {
                ids,
                picks: None,
                sorted: false,
                count,
            };
            segments.fold(
                cx,
                Fold::Sum,
                &Fold::Sum.of_nothing(cx, weights.dtype())?,
                weights,
                &[],
            )?
        };
        narrow(cx, totals, weights.dtype())
    }
}

/// In every `*Bincount`, the last two inputs are the size and the weights.
fn bins_shape(cx: &ShapeContext<'_>, rank: Option<usize>, rows: Dim) -> Result<Vec<PartialShape>> {
    let bins = known_size(cx, cx.input_count() - 2, "size")?;
    match rank {
        None => Ok(vec![PartialShape::unknown()]),
        Some(0 | 1) => one(&[bins]),
        Some(_) => one(&[rows, bins]),
    }
}

fn sparse_bins_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    bins_shape(cx, length(cx, 2), cx.as_shape(2).dim(0))
}

fn bincount(setup: &Setup<'_>, read: Read) -> Result<Box<dyn Kernel>> {
    let binary = setup.op() != "Bincount" && setup.attrs().bool("binary_output")?;
    kernel(move |cx, inputs| {
        let (batch, weights) = (read(cx, inputs)?, &inputs[inputs.count() - 1]);
        let bins = size(&inputs[inputs.count() - 2], "size")?;
        let (shape, bins) = (Shape::new(&batch.dims(bins))?, bins as i64);
        let mut ids = try_vec(batch.values.len())?;
        ids.extend(
            (batch.entries()?)
                .map(|[row, value]| if value < bins { row * bins + value } else { -1 }),
        );
        Ok(batch
            .totals(cx, &ids, shape.elements(), weights, binary)?
            .reshaped(&shape)?
            .into())
    })
}

fn counts_shapes(rank: Dim) -> Result<Vec<PartialShape>> {
    Ok(vec![
        PartialShape::new([None, rank]),
        PartialShape::new([None]),
        PartialShape::new([rank]),
    ])
}

fn count_sparsely(setup: &Setup<'_>, read: Read) -> Result<Box<dyn Kernel>> {
    let attrs = setup.attrs();
    let (binary, least) = (attrs.bool("binary_output")?, attrs.int("minlength")?);
    let limit = Some(attrs.int("maxlength")?).filter(|&limit| limit >= 0);
    kernel(move |cx, inputs| {
        let (batch, weights) = (read(cx, inputs)?, &inputs[inputs.count() - 1]);
        ensure!(
            batch.values.rank() > 0,
            "Input must be a 1 or 2-dimensional tensor, not a scalar"
        );
        let (entries, mut seen) = (batch.entries()?, try_vec(batch.values.len())?);
        seen.extend(
            entries
                .clone()
                .filter(|[_, value]| limit.is_none_or(|limit| *value < limit)),
        );
        seen.sort_unstable();
        seen.dedup();
        let mut ids = try_vec(batch.values.len())?;
        ids.extend(entries.map(|entry| seen.binary_search(&entry).map_or(-1, |at| at as i64)));

        let greatest = seen.iter().map(|&[_, value]| value).max().unwrap_or(0);
        ensure!(
            greatest < i64::MAX,
            "The value {greatest} leaves no room for the number of bins"
        );
        let dims = batch.dims(limit.unwrap_or(least.max(greatest + 1)) as usize);
        let totals = batch.totals(cx, &ids, seen.len(), weights, binary)?;
        sparse_outputs(cx, &seen, totals, &dims)
    })
}

fn sparse_outputs(
    cx: &Context<'_>,
    entries: &[[i64; 2]],
    totals: Tensor,
    dims: &[usize],
) -> Result<Outputs> {
    let rank = dims.len();
    let mut indices = cx.alloc(DType::I64, &[entries.len(), rank])?;
    for (index, entry) in indices.values_mut()?.chunks_mut(rank).zip(entries) {
        index.copy_from_slice(&entry[2 - rank..]);
    }
    let shape: Vec<_> = dims.iter().map(|&size| size as i64).collect();
    Ok([indices, totals, cx.tensor(&[rank], &shape)?].into())
}
