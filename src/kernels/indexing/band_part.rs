//! Zeroing all but a band of each matrix.

use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_kernels_core::array::geometry::scalar;
use millrace_kernels_core::array::slices::writable;
use millrace_kernels_core::shapes;
use millrace_kernels_core::types::NUMBERS_AND_BOOL;
use millrace_tensor::{Result, Tensor, bail, ensure};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("MatrixBandPart")
        .shape(shapes::unchanged)
        .kernel(band_part)
        .types("T", NUMBERS_AND_BOOL);
}

/// How many diagonals to keep on one side. A negative number means all.
fn reach(operand: &Tensor, size: usize, what: &str) -> Result<usize> {
    let reach = usize::try_from(scalar(operand, what)?).unwrap_or(size);
    ensure!(
        reach <= size,
        "{what} must be at most {size}, but is {reach}"
    );
    Ok(reach)
}

fn band_part(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let [.., rows, columns] = **inputs[0].shape() else {
            bail!(
                InvalidArgument,
                "the shape {} has no matrices",
                inputs[0].shape()
            );
        };
        let below = reach(&inputs[1], rows, "num_lower")?;
        let above = reach(&inputs[2], columns, "num_upper")?;
        if inputs[0].is_empty() || below + 1 >= rows && above + 1 >= columns {
            return Ok(inputs.take(0).into());
        }
        let mut output = writable(cx, inputs.take(0))?;
        let size = output.byte_len() / output.len();
        let width = columns * size;
        (cx.pool()).split_rows(output.bytes_mut()?, width, columns, |range, bytes| {
            let numbers = (range.start % rows..rows).chain((0..rows).cycle());
            for (row, bytes) in numbers.zip(bytes.chunks_exact_mut(width)) {
                bytes[..row.saturating_sub(below).min(columns) * size].fill(0);
                bytes[(row + above + 1).min(columns) * size..].fill(0);
            }
        });
        Ok(output.into())
    })
}
