//! `BatchFunction`, with which TensorFlow Serving's models gather requests into batches.
//!
//! Each request is a batch of its own and runs at once, as it does in TensorFlow when no other
//! comes in time. So the attributes about waiting, threads, queues and priorities have nothing to
//! govern. Those about sizes hold: the function sees only the sizes that it is promised.

use millrace_exec::{Context, Editor, Fact, Kernel, Registry, Setup, kernel};
use millrace_graph::Attrs;
use millrace_kernels_core::array::slices::take;
use millrace_tensor::{Cell, PartialShape, Result, Tensor, bail, ensure, try_vec, with_cell};

use crate::element::row_count;

pub(crate) fn register(registry: &mut Registry) {
    (registry.op("BatchFunction").bodies(&["f"]))
        .kernel(batch_function)
        .simplify(simplify);
}

/// The numbers of rows that a request and a call may have.
struct Sizes {
    largest_request: usize,
    largest_call: usize,
    /// In increasing order; empty if any size will do.
    allowed: Vec<usize>,
}

impl Sizes {
    fn new(attrs: &Attrs) -> Result<Self> {
        let (largest, allowed) = (
            attrs.int("max_batch_size")?,
            attrs.ints("allowed_batch_sizes")?,
        );
        ensure!(
            largest > 0,
            "max_batch_size must be positive, but is {largest}"
        );
        ensure!(
            allowed.is_sorted_by(|a, b| a < b) && allowed.first().is_none_or(|&first| first > 0),
            "allowed_batch_sizes must be positive and increasing, but are {allowed:?}"
        );
        let largest_call = allowed.last().copied().unwrap_or(largest);
        ensure!(
            largest_call == largest || attrs.bool("enable_large_batch_splitting")?,
            "without splitting, allowed_batch_sizes {allowed:?} must end in max_batch_size {largest}"
        );
        Ok(Self {
            largest_request: largest as usize,
            largest_call: largest_call as usize,
            allowed: allowed.iter().map(|&size| size as usize).collect(),
        })
    }

    fn padded(&self, rows: usize) -> usize {
        self.allowed
            .iter()
            .copied()
            .find(|&size| size >= rows)
            .unwrap_or(rows)
    }
}

fn batch_function(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (sizes, plans) = (Sizes::new(setup.attrs())?, setup.bodies()?);
    let batched_count = setup.attrs().dtypes("Tin")?.len();
    let dtypes = setup.attrs().dtypes("Tout")?.to_vec();
    kernel(move |cx, inputs| {
        let inputs: Vec<_> = (0..inputs.count())
            .map(|index| inputs.take(index))
            .collect();
        let (batched, captured) = inputs.split_at(batched_count);
        let rows = row_count(batched)?;
        ensure!(
            rows <= sizes.largest_request,
            "Task size {rows} is larger than maximum input batch size {}",
            sizes.largest_request
        );
        if rows == 0 {
            return dtypes.iter().map(|&dtype| cx.zeros(dtype, &[0])).collect();
        }
        let mut outputs = Vec::new();
        for start in (0..rows).step_by(sizes.largest_call) {
            cx.check_cancelled()?;
            let count = sizes.largest_call.min(rows - start);
            let padded = sizes.padded(count);
            let mut values = (batched.iter())
                .map(|input| pad(cx, rows_of(input, start, count)?, padded))
                .chain(captured.iter().cloned().map(Ok))
                .collect::<Result<_>>()?;
            plans[0].run(cx, &mut values)?;
            for (index, value) in values.iter().enumerate() {
                if value.shape().first() != Some(&padded) {
                    bail!(
                        FailedPrecondition,
                        "the function gave {value:?} for a batch of {padded} rows"
                    );
                }
                let part = rows_of(value, 0, count)?;
                if count == rows {
                    outputs.push(part);
                    continue;
                }
                if start == 0 {
                    outputs.push(cx.alloc(part.dtype(), &with_rows(part.shape(), rows))?);
                }
                copy_rows(&part, &mut outputs[index], start)?;
            }
        }
        Ok(outputs.into_iter().collect())
    })
}

fn with_rows<T: Copy>(dims: &[T], rows: T) -> Vec<T> {
    [&[rows], &dims[1..]].concat()
}

fn rows_of(batch: &Tensor, start: usize, count: usize) -> Result<Tensor> {
    let row_len = batch.len() / batch.shape()[0];
    batch.view(start * row_len, &with_rows(batch.shape(), count))
}

/// Fills a batch up with copies of its first row, which the function is known to accept.
fn pad(cx: &Context<'_>, batch: Tensor, padded: usize) -> Result<Tensor> {
    let rows = batch.shape()[0];
    if rows == padded {
        return Ok(batch);
    }
    let mut starts = try_vec(padded)?;
    starts.extend((0..rows).map(|row| row * (batch.len() / rows)));
    starts.resize(padded, 0);
    take(cx, &batch, &starts, &with_rows(batch.shape(), padded))
}

fn copy_rows(part: &Tensor, whole: &mut Tensor, start: usize) -> Result<()> {
    ensure!(
        part.shape()[1..] == whole.shape()[1..],
        "the parts of a split batch differ: {part:?} does not fit into {whole:?}"
    );
    let first = start * (part.len() / part.shape()[0]);
    with_cell!(part.dtype(), T => {
        T::assign_all(&mut whole.cells_mut()?[first..][..part.len()], part.cells()?)
    })
}

/// Tells the function what is known of its arguments and moves the captured constants into it,
/// so that its weights are frozen and packed like any others.
fn simplify(editor: &mut Editor<'_>) -> Result<()> {
    let node = editor.current();
    let (arguments, batched_count) = (node.inputs().to_vec(), node.attrs().dtypes("Tin")?.len());
    let (Ok(sizes), [body]) = (Sizes::new(node.attrs()), node.bodies()) else {
        return Ok(());
    };
    let declared = body.arguments().iter().map(|&value| body.dtype(value));
    if body.is_dataflow() || !declared.eq(arguments.iter().map(|&value| editor.dtype(value))) {
        return Ok(());
    }
    let facts: Vec<_> = (node.outputs().iter())
        .map(|output| Fact::new(output.dtype, PartialShape::unknown()))
        .collect();
    let mut bodies = editor.take_bodies();
    let is_passed = |index| index < batched_count || editor.constant(arguments[index]).is_none();
    for (index, &argument) in arguments.iter().enumerate() {
        let shape = editor.shape(argument);
        if index >= batched_count {
            bodies[0].assume(index, shape.clone(), editor.constant(argument).cloned());
        } else if let Some(dims @ [rows, ..]) = shape.dims() {
            let rows = rows.filter(|rows| (1..=sizes.largest_call).contains(rows));
            let dims = with_rows(dims, rows.map(|rows| sizes.padded(rows)));
            bodies[0].assume(index, PartialShape::new(dims), None);
        }
    }
    bodies[0].retain_arguments(is_passed);
    editor.simplify(&mut bodies[0])?;
    let passed = (0..arguments.len()).filter(|&index| is_passed(index));
    let inputs: Vec<_> = passed.map(|index| arguments[index]).collect();
    let id = editor.add_with_bodies(&inputs, bodies, &facts);
    editor.replace(
        &(0..facts.len())
            .map(|index| id.output(index))
            .collect::<Vec<_>>(),
    );
    Ok(())
}
