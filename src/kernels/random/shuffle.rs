//! Random orders of a tensor's first axis.

use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_kernels_core::array::copy::assemble;
use millrace_kernels_core::shapes;
use millrace_tensor::{Result, try_vec};

use crate::stream::Stream;

pub(crate) fn register(registry: &mut Registry) {
    for op in ["RandomShuffle", "StatelessShuffle"] {
        registry
            .op(op)
            .shape(shapes::unchanged)
            .kernel(shuffle)
            .only_reads();
    }
}

fn shuffle(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let stream = Stream::new(setup)?;
    kernel(move |cx, inputs| {
        let value = &inputs[0];
        let rows = match value.len() {
            0 | 1 => 1,
            _ => value.shape()[0],
        };
        let swaps = rows - 1;
        let mut philox = stream.reserve(inputs, swaps.div_ceil(4) as u64)?;
        if swaps == 0 {
            return Ok(inputs.take(0).into());
        }
        let width = value.len() / rows;
        let mut starts = try_vec(rows)?;
        starts.extend((0..value.len()).step_by(width));
        let words = std::iter::repeat_with(|| philox.next_block()).flatten();
        for (row, word) in (0..swaps).zip(words) {
            starts.swap(row, row + word as usize % (rows - row));
        }
        let output = assemble(cx, value.dtype(), value.shape(), width, &|rows, target| {
            target.gather(value, &starts[rows], width, 0)
        })?;
        Ok(output.into())
    })
}
