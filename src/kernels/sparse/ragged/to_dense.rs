//! A ragged tensor padded, or cut, to a dense one.

use millrace_exec::{Context, Kernel, Registry, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_kernels_core::array::broadcast;
use millrace_kernels_core::array::copy::{Block, overwrite};
use millrace_kernels_core::array::geometry::{Sizes, exact, partial, scalar, sizes_of, vector};
use millrace_kernels_core::array::indices::{Indices, try_repeat, within};
use millrace_kernels_core::array::slices::{NOWHERE, writable};
use millrace_kernels_core::array::strided::strides;
use millrace_kernels_core::types::ANY;
use millrace_tensor::{Dim, PartialShape, Result, Shape, Tensor, bail, ensure, to_size};
use smallvec::SmallVec;

use super::{check_splits, longest_row};

/// The inputs before the partitions: the shape, the values and the default value.
const FIRST_PARTITION: usize = 3;

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("RaggedTensorToTensor")
        .shape(result_shape)
        .kernel(to_dense)
        .types("T", ANY);
}

/// How a level says which items are in which row.
#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    Splits,
    /// The row of each item, in ascending order.
    RowIds,
}

struct Layout {
    /// Whether the number of rows comes before the levels.
    has_row_count: bool,
    levels: Vec<Encoding>,
}

impl Layout {
    fn new(attrs: &Attrs, input_count: usize) -> Result<Self> {
        let names = attrs.strings("row_partition_types")?;
        ensure!(
            FIRST_PARTITION + names.len() == input_count,
            "there must be a row partition tensor for each of {names:?}"
        );
        let has_row_count = names[0] == "FIRST_DIM_SIZE";
        let encodings = names[usize::from(has_row_count)..]
            .iter()
            .map(|&name| match name {
                "ROW_SPLITS" => Ok(Encoding::Splits),
                "VALUE_ROWIDS" => Ok(Encoding::RowIds),
                _ => bail!(
                    InvalidArgument,
                    "{name} cannot stand where it does in {names:?}"
                ),
            });
        let levels: Vec<_> = encodings.collect::<Result<_>>()?;
        ensure!(
            levels
                .first()
                .is_some_and(|&first| has_row_count || first == Encoding::Splits),
            "{names:?} must start with ROW_SPLITS, or with FIRST_DIM_SIZE and a partition"
        );
        Ok(Self {
            has_row_count,
            levels,
        })
    }

    /// What the values and the requested shape, where known, say of the result.
    fn sizes(&self, values: &[Dim], requested: &PartialShape) -> Result<PartialShape> {
        ensure!(!values.is_empty(), "ragged values must not be a scalar");
        let mut sizes = Sizes::from_elem(None, self.levels.len() + 1);
        sizes.extend_from_slice(&values[1..]);
        partial(&sizes).merge(requested)
    }
}

/// The scalar -1 leaves even the rank open.
fn requested_shape(shape: &Tensor) -> Result<PartialShape> {
    if shape.rank() == 0 {
        ensure!(
            shape.int("the shape")? == -1,
            "a shape that is a scalar must be -1"
        );
        return Ok(PartialShape::unknown());
    }
    PartialShape::from_i64(&vector(shape, "the shape")?)
}

fn result_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let layout = Layout::new(cx.attrs(), cx.input_count())?;
    let requested = match cx.constant(0) {
        Some(shape) => requested_shape(&shape)?,
        None => cx.as_shape(0),
    };
    Ok(vec![match cx.shape(1).dims() {
        Some(values) => layout.sizes(values, &requested)?,
        None => requested,
    }])
}

struct Level<'a> {
    encoding: Encoding,
    entries: Indices<'a>,
}

impl Level<'_> {
    fn longest_row(&self) -> usize {
        match self.encoding {
            Encoding::Splits => longest_row(&self.entries),
            Encoding::RowIds => self
                .entries
                .chunk_by(i64::eq)
                .map(<[_]>::len)
                .max()
                .unwrap_or(0),
        }
    }

    /// Checks the level against the `rows` above it, and gives the number of its items.
    fn check(&self, rows: usize) -> Result<usize> {
        let entries = &*self.entries;
        if self.encoding == Encoding::RowIds {
            if let Some(row) = entries.iter().find(|&&row| within(row, rows).is_none()) {
                bail!(InvalidArgument, "the row id {row} is not in [0, {rows})");
            }
            return Ok(entries.len());
        }
        check_splits(entries, usize::MAX)?;
        ensure!(
            entries[0] == 0 && entries.len() - 1 <= rows,
            "row splits must start at 0 and describe no more than {rows} rows"
        );
        Ok(entries[entries.len() - 1] as usize)
    }

    /// Calls `visit(row, its first item, its length)`.
    fn for_each_row(&self, mut visit: impl FnMut(usize, usize, usize) -> Result<()>) -> Result<()> {
        if self.encoding == Encoding::Splits {
            let mut rows = self.entries.windows(2).enumerate();
            return rows.try_for_each(|(row, ends)| {
                visit(row, ends[0] as usize, (ends[1] - ends[0]) as usize)
            });
        }
        let mut next = 0;
        self.entries.chunk_by(i64::eq).try_for_each(|run| {
            next += run.len();
            visit(run[0] as usize, next - run.len(), run.len())
        })
    }
}

/// Copies the values to their places in `output`, which is not empty.
fn copy_rows(
    levels: &[Level<'_>],
    mut rows: usize,
    values: &Tensor,
    output: &mut Tensor,
) -> Result<()> {
    let (dims, strides) = (output.shape().to_dims(), strides(output.shape()));
    // Where each row of the current level starts in the output, unless it is cut off.
    let mut starts: Option<Vec<usize>> = None;
    for (depth, level) in levels.iter().enumerate() {
        let start = |row: usize| match &starts {
            None => (row < dims[0]).then(|| row * strides[0]),
            Some(starts) => Some(starts[row]).filter(|&start| start != NOWHERE),
        };
        let (room, stride) = (dims[depth + 1], strides[depth + 1]);
        rows = level.check(rows)?;
        if depth + 1 < levels.len() {
            let mut inner = try_repeat(NOWHERE, rows)?;
            level.for_each_row(|row, first, len| {
                if let Some(start) = start(row) {
                    (0..len.min(room)).for_each(|at| inner[first + at] = start + at * stride);
                }
                Ok(())
            })?;
            starts = Some(inner);
            continue;
        }
        let items = values.shape()[0];
        ensure!(
            rows <= items,
            "the rows have {rows} items, but there are only {items} values"
        );
        overwrite(output, &mut |target| {
            level.for_each_row(|row, first, len| match start(row) {
                Some(to) => target.copy(
                    values,
                    Block::run(to, first * stride, len.min(room) * stride),
                ),
                None => Ok(()),
            })
        })?;
    }
    Ok(())
}

fn background(
    cx: &Context<'_>,
    default: &Tensor,
    values: &Tensor,
    shape: &Shape,
) -> Result<Tensor> {
    ensure!(
        default.rank() < values.rank(),
        "a default value of shape {} has too many axes for values of shape {}",
        default.shape(),
        values.shape()
    );
    writable(cx, broadcast(cx, default, shape)?)
}

fn to_dense(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let layout = Layout::new(setup.attrs(), setup.input_count())?;
    kernel(move |cx, inputs| {
        let (values, first) = (&inputs[1], &inputs[FIRST_PARTITION]);
        let partitions = inputs
            .iter()
            .skip(FIRST_PARTITION + usize::from(layout.has_row_count));
        let mut levels = SmallVec::<[_; 2]>::new();
        for (&encoding, partition) in layout.levels.iter().zip(partitions) {
            partition.dims::<1>("a row partition")?;
            let entries = Indices::new(cx, partition)?;
            levels.push(Level { encoding, entries });
        }
        let rows = match layout.has_row_count {
            true => to_size(scalar(first, "the number of rows")?)?,
            false => to_size(first.len() as i64 - 1)?,
        };
        let requested = layout.sizes(&sizes_of(values), &requested_shape(&inputs[0])?)?;
        let mut sizes = Sizes::from_slice(requested.dims().unwrap_or_default());
        sizes[0].get_or_insert(rows);
        for (size, level) in sizes[1..].iter_mut().zip(&levels) {
            size.get_or_insert_with(|| level.longest_row());
        }
        let mut output = background(cx, &inputs[2], values, &Shape::new(&exact(&sizes)?)?)?;
        if !output.is_empty() {
            copy_rows(&levels, rows, values, &mut output)?;
        }
        Ok(output.into())
    })
}
