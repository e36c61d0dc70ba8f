//! Reversing the start of each sequence in a batch.

use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_kernels_core::array::copy::assemble;
use millrace_kernels_core::array::geometry::{
    INDEX_CHUNK, Sizes, exact, one, only_rank, partial, sizes_of,
};
use millrace_kernels_core::array::indices::{Indices, within};
use millrace_kernels_core::array::strided::{for_each_stretch, strides};
use millrace_kernels_core::types::ANY;
use millrace_tensor::{Dim, PartialShape, Result, bail, ensure};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("ReverseSequence")
        .shape(result_shape)
        .kernel(reverse_sequence)
        .types("T", ANY);
}

#[derive(Clone, Copy)]
struct Axes {
    batch: usize,
    time: usize,
}

impl Axes {
    fn new(attrs: &Attrs) -> Result<Self> {
        let (batch, time) = (attrs.int("batch_dim")?, attrs.int("seq_dim")?);
        ensure!(
            batch >= 0 && time >= 0 && batch != time,
            "batch_dim and seq_dim must differ and not be negative, but are {batch} and {time}"
        );
        let (batch, time) = (batch as usize, time as usize);
        Ok(Self { batch, time })
    }

    fn result_sizes(self, input: &[Dim], sequences: Dim) -> Result<Sizes> {
        let Self { batch, time } = self;
        ensure!(
            batch.max(time) < input.len(),
            "the shape {} does not have both the axes {batch} and {time}",
            partial(input)
        );
        let mut sizes = Sizes::from_slice(input);
        sizes[batch] = PartialShape::merge_dims(sizes[batch], sequences)
            .map_err(|error| error.within("the batch and seq_lengths"))?;
        Ok(sizes)
    }
}

fn result_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let [sequences] = cx.shape(1).with_rank()?;
    match cx.shape(0).dims() {
        Some(input) => one(&Axes::new(cx.attrs())?.result_sizes(input, sequences)?),
        None => only_rank(cx, None),
    }
}

fn reverse_sequence(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let axes @ Axes { batch, time } = Axes::new(setup.attrs())?;
    kernel(move |cx, inputs| {
        let (input, [sequences]) = (&inputs[0], inputs[1].dims("seq_lengths")?);
        let dims = exact(&axes.result_sizes(&sizes_of(input), Some(sequences))?)?;
        let (lengths, steps) = (Indices::new(cx, &inputs[1])?, dims[time]);
        let lengths = &*lengths;
        if let Some(length) = lengths
            .iter()
            .find(|&&len| within(len, steps + 1).is_none())
        {
            bail!(
                InvalidArgument,
                "the sequence length {length} is not in [0, {steps}]"
            );
        }
        // A row is the elements that share a sequence and a step.
        let (strides, last) = (strides(&dims), batch.max(time));
        let (width, step) = (strides[last], strides[time]);
        let output = assemble(cx, input.dtype(), &dims, width, &|range, target| {
            let (first, mut starts) = (range.start, [0; INDEX_CHUNK]);
            for_each_stretch(&dims[..=last], range, |index, done, count| {
                let start = |offset: usize| {
                    let at = |axis: usize| index[axis] + if axis == last { offset } else { 0 };
                    let (length, now) = (lengths[at(batch)] as usize, at(time));
                    let then = if now < length { length - 1 - now } else { now };
                    (first + done + offset) * width - now * step + then * step
                };
                for begin in (0..count).step_by(starts.len()) {
                    let len = starts.len().min(count - begin);
                    (0..len).for_each(|row| starts[row] = start(begin + row));
                    target.gather(input, &starts[..len], width, (done + begin) * width)?;
                }
                Ok(())
            })
        });
        Ok(output?.into())
    })
}
