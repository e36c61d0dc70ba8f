//! Choosing between two tensors by a condition.

use millrace_compute::broadcast::Reader;
use millrace_exec::{Context, Inputs, Outputs, Registry, kernel};
use millrace_graph::ShapeContext;
use millrace_tensor::{Bool, Cell, DType, Object, PartialShape, Result, TString, Tensor, ensure};

use super::binary::ensure_same_shape;
use super::broadcasting::{Layout, broadcast_all};

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("Select")
        .shape(select_shape)
        .kernel(|_| kernel(select));
    registry
        .op("SelectV2")
        .shape(broadcast_all)
        .kernel(|_| kernel(|cx, inputs| choose(cx, [&inputs[0], &inputs[1], &inputs[2]])));
}

fn select_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let (condition, branches) = (cx.shape(0), cx.shape(1).merge(cx.shape(2))?);
    Ok(vec![if condition.rank() > Some(1) {
        branches.merge(condition)?
    } else {
        branches
    }])
}

/// The condition is a scalar, has the branches' shape, or has a value for each of their rows.
fn select(cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
    let (condition, yes, no) = (&inputs[0], &inputs[1], &inputs[2]);
    ensure_same_shape(yes, no)?;
    ensure!(
        condition.rank() == 0
            || condition.shape() == yes.shape()
            || yes.shape().get(..1) == Some(condition.shape()),
        "The condition's shape {} fits neither the branches' shape {} nor its first dimension",
        condition.shape(),
        yes.shape()
    );
    let mut dims = condition.shape().to_dims();
    dims.resize(yes.rank(), 1);
    choose(cx, [&condition.clone().reshaped(&dims)?, yes, no])
}

fn choose(cx: &Context<'_>, inputs: [&Tensor; 3]) -> Result<Outputs> {
    let (layout, dtype) = (Layout::new(inputs.map(Tensor::shape))?, inputs[1].dtype());
    let mut output = cx.alloc(dtype, &layout.shape)?;
    let copy = match dtype.size() {
        Some(1) => copy_blocks::<u8>,
        Some(2) => copy_blocks::<u16>,
        Some(4) => copy_blocks::<u32>,
        Some(8) => copy_blocks::<u64>,
        Some(_) => copy_each::<[u64; 2]>,
        None if dtype == DType::String => copy_each::<TString>,
        None => copy_each::<Object>,
    };
    copy(cx, inputs, &layout, &mut output)?;
    Ok(output.into())
}

fn copy_blocks<T: Cell + Copy>(
    cx: &Context<'_>,
    inputs: [&Tensor; 3],
    layout: &Layout<3>,
    output: &mut Tensor,
) -> Result<()> {
    let (condition, yes, no) = (
        inputs[0].values::<Bool>()?,
        inputs[1].cells::<T>()?,
        inputs[2].cells::<T>()?,
    );
    cx.pool()
        .split_rows(output.cells_mut::<T>()?, 1, 1, |range, output| {
            let mut condition = Reader::new(condition, &layout.inputs[0], range.start);
            let (mut yes, mut no) = (
                Reader::new(yes, &layout.inputs[1], range.start),
                Reader::new(no, &layout.inputs[2], range.start),
            );
            let mut at = range.start;
            while at < range.end {
                let len = condition.span(yes.span(no.span(range.end - at)));
                let choices = condition
                    .read(len)
                    .iter()
                    .zip(yes.read(len).iter().zip(no.read(len)));
                for (result, (condition, (&yes, &no))) in
                    output[at - range.start..].iter_mut().zip(choices)
                {
                    *result = std::hint::select_unpredictable(condition.get(), yes, no);
                }
                at += len;
            }
        });
    Ok(())
}

fn copy_each<T: Cell>(
    _: &Context<'_>,
    inputs: [&Tensor; 3],
    layout: &Layout<3>,
    output: &mut Tensor,
) -> Result<()> {
    let condition = inputs[0].values::<Bool>()?;
    for (at, result) in output.cells_mut::<T>()?.iter_mut().enumerate() {
        let branch = if condition[layout.inputs[0].index(at)].get() {
            1
        } else {
            2
        };
        result.assign(&inputs[branch].cells()?[layout.inputs[branch].index(at)])?;
    }
    Ok(())
}
