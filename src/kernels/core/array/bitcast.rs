//! The same bytes as another type.

use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_tensor::{DType, Dim, PartialShape, Result, bail, ensure};

use super::geometry::{Sizes, exact, one, only_rank, partial, sizes_of};

pub(super) fn register(registry: &mut Registry) {
    registry.op("Bitcast").shape(bitcast_shape).kernel(bitcast);
}

/// The parts of a wider element lie along a last axis.
fn result_sizes(input: &[Dim], from: DType, to: DType) -> Result<Sizes> {
    let (Some(old), Some(new)) = (from.size(), to.size()) else {
        bail!(InvalidArgument, "cannot bitcast {from} to {to}");
    };
    let mut sizes = Sizes::from_slice(input);
    if old > new {
        sizes.push(Some(old / new));
    } else if old < new {
        let parts = new / old;
        ensure!(
            (sizes.pop()).is_some_and(|last| last.is_none_or(|last| last == parts)),
            "a bitcast from {from} to {to} needs a last axis of size {parts}, but the shape is {}",
            partial(input)
        );
    }
    Ok(sizes)
}

fn bitcast_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let Some(input) = cx.shape(0).dims() else {
        return only_rank(cx, None);
    };
    one(&result_sizes(
        input,
        cx.dtype(0),
        cx.attrs().dtype("type")?,
    )?)
}

fn bitcast(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.attrs().dtype("type")?;
    kernel(move |_, inputs| {
        let input = &inputs[0];
        let dims = exact(&result_sizes(&sizes_of(input), input.dtype(), dtype)?)?;
        Ok(input.bitcast(dtype, &dims)?.into())
    })
}
