//! TensorFlow 1's control flow, and tensors sent by name. The executor does the routing.

use std::sync::Arc;

use millrace_exec::{Flow, Kernel, Outputs, Registry, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext, ShapeRule};
use millrace_tensor::{Bool, PartialShape, Result, bail, error};

use crate::basic::identity;
use crate::shapes;

pub(super) fn register(registry: &mut Registry) {
    for op in ["Switch", "RefSwitch"] {
        registry
            .op(op)
            .flow(Flow::Switch)
            .shape(switch_shape)
            .kernel(switch);
    }
    for op in ["Merge", "RefMerge"] {
        registry
            .op(op)
            .flow(Flow::Merge)
            .shape(merge_shapes)
            .kernel(merge);
    }
    let boundaries: [(_, _, ShapeRule); 3] = [
        (["Enter", "RefEnter"], Flow::Enter, entered_shape),
        (["Exit", "RefExit"], Flow::Exit, shapes::unchanged),
        (
            ["NextIteration", "RefNextIteration"],
            Flow::NextIteration,
            shapes::unchanged,
        ),
    ];
    for (ops, flow, shape) in boundaries {
        for op in ops {
            registry.op(op).flow(flow).shape(shape).kernel(identity);
        }
    }
    registry
        .op("LoopCond")
        .shape(shapes::scalars)
        .kernel(identity);
    registry
        .op("ControlTrigger")
        .flow(Flow::Trigger)
        .kernel(identity);
    registry.op("Send").flow(Flow::Irregular).kernel(send);
    registry.op("Recv").flow(Flow::Irregular).kernel(receive);
}

/// A loop variable may change its shape.
fn entered_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok(vec![match cx.attrs().bool("is_constant")? {
        true => cx.shape(0).clone(),
        false => PartialShape::unknown(),
    }])
}

fn merge_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let shapes = (0..cx.input_count()).map(|input| cx.shape(input).clone());
    let shape = shapes.reduce(|a, b| a.generalize(&b));
    Ok(vec![shape.unwrap_or_default(), PartialShape::scalar()])
}

pub(super) fn switch_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    cx.shape(1).with_rank::<0>()?;
    Ok(vec![cx.shape(0).clone(); cx.output_count()])
}

fn switch(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        inputs[1].dims::<0>("the predicate")?;
        let taken = inputs[1].item::<Bool>("the predicate")?.get();
        Ok(Outputs::only(taken.into(), inputs.take(0)))
    })
}

fn merge(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let live = (0..inputs.count()).find(|&index| inputs.get(index).is_some());
        let live = live.ok_or_else(|| error!(Internal, "no input is live"))?;
        Ok([inputs.take(live), cx.tensor(&[], &[live as i32])?].into())
    })
}

fn rendezvous_key(attrs: &Attrs) -> Result<Arc<str>> {
    if attrs.bool("client_terminated")? {
        bail!(
            Unimplemented,
            "client_terminated is not supported; feed or fetch the tensor instead"
        );
    }
    let (from, to) = (attrs.string("send_device")?, attrs.string("recv_device")?);
    let (incarnation, name) = (
        attrs.int("send_device_incarnation")?,
        attrs.string("tensor_name")?,
    );
    Ok(millrace_exec::Rendezvous::key(from, incarnation, to, name))
}

fn send(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let key = rendezvous_key(setup.attrs())?;
    kernel(move |cx, inputs| {
        cx.rendezvous().send(key.clone(), inputs.take(0))?;
        Ok(Outputs::none())
    })
}

fn receive(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let key = rendezvous_key(setup.attrs())?;
    kernel(move |cx, _| {
        let arrival = cx.rendezvous().clone().receive(key.clone());
        Ok(Outputs::pending(async {
            let parcel = arrival.await?;
            Ok(match parcel.is_dead {
                // There is no such output, so the only one is dead.
                true => Outputs::only(1, parcel.tensor),
                false => parcel.tensor.into(),
            })
        }))
    })
}
