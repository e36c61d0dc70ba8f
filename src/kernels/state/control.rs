//! Counted loops, and the small ops that gradients of branches and TensorFlow 1's references need.

use millrace_exec::{Kernel, Plan, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry::scalar;
use millrace_kernels_core::shapes;
use millrace_tensor::{Dims, PartialShape, Result, ensure, error};

pub(crate) fn register(registry: &mut Registry) {
    registry.op("For").bodies(&["body"]).kernel(counted_loop);
    registry
        .op("FakeParam")
        .shape(|cx| Ok(vec![cx.attrs().shape("shape")?]))
        .kernel(fake_param);
    registry
        .op("RefIdentity")
        .shape(shapes::unchanged)
        .kernel(|_| kernel(|_, inputs| Ok(inputs.take(0).into())))
        .only_reads();
    registry
        .op("RefSelect")
        .shape(selected_shape)
        .kernel(select)
        .only_reads();
}

fn counted_loop(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let [body]: [Plan; 1] =
        (setup.bodies()?.try_into()).map_err(|_| error!(Internal, "the loop needs one body"))?;
    kernel(move |cx, inputs| {
        let (start, limit) = (scalar(&inputs[0], "start")?, scalar(&inputs[1], "limit")?);
        let delta = scalar(&inputs[2], "delta")?;
        ensure!(
            start == limit || (limit - start).signum() == delta.signum(),
            "steps of {delta} do not lead from {start} to {limit}"
        );
        let mut state: Vec<_> = (3..inputs.count())
            .map(|index| inputs.take(index))
            .collect();
        let mut counter = start;
        while (limit - counter) * delta.signum() > 0 {
            cx.check_cancelled()?;
            state.insert(0, cx.tensor(&[], &[counter as i32])?);
            body.run(cx, &mut state)?;
            counter += delta;
        }
        Ok(state.into_iter().collect())
    })
}

/// Stands for a value that only the other branch makes. Its unknown sizes are zero.
fn fake_param(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (dtype, shape) = (setup.attrs().dtype("dtype")?, setup.attrs().shape("shape")?);
    let dims = shape.dims().unwrap_or_default().iter();
    let dims: Dims = dims.map(|dim| dim.unwrap_or(0)).collect();
    kernel(move |cx, _| Ok(cx.zeros(dtype, &dims)?.into()))
}

fn selected_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    cx.shape(0).with_rank::<0>()?;
    let shapes = (1..cx.input_count()).map(|input| cx.shape(input).clone());
    Ok(vec![
        shapes.reduce(|a, b| a.generalize(&b)).unwrap_or_default(),
    ])
}

fn select(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        let (index, count) = (scalar(&inputs[0], "the index")?, inputs.count() - 1);
        ensure!(
            (0..count as i64).contains(&index),
            "the index {index} is not in [0, {count})"
        );
        Ok(inputs.take(1 + index as usize).into())
    })
}
