//! The ends of an edge that has been cut between two devices, which may be in two processes.

use millrace_exec::{
    Flow, Iteration, Kernel, Outputs, Parcel, Registry, Rendezvous, Setup, kernel,
};
use millrace_tensor::{DType, Result, ensure};

pub(super) fn register(registry: &mut Registry) {
    for [sender, receiver] in [["_Send", "_Recv"], ["_HostSend", "_HostRecv"]] {
        registry.op(sender).flow(Flow::Send).kernel(send);
        registry.op(receiver).flow(Flow::Irregular).kernel(receive);
    }
}

fn send(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let attrs = setup.attrs().clone();
    Rendezvous::key_of_node(&attrs, Iteration::default())?;
    kernel(move |cx, inputs| {
        let is_dead = inputs.get(0).is_none();
        let mut tensor = match is_dead {
            true => cx.alloc(DType::F32, &[0])?,
            false => inputs.take(0),
        };
        if tensor.is_lent() {
            // It may be fetched after the caller has its memory back.
            tensor.make_unique()?;
        }
        let key = Rendezvous::key_of_node(&attrs, cx.iteration())?;
        cx.rendezvous().send(key, Parcel { tensor, is_dead })?;
        Ok(Outputs::none())
    })
}

fn receive(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let attrs = setup.attrs().clone();
    Rendezvous::key_of_node(&attrs, Iteration::default())?;
    let expected = attrs.dtype("tensor_type")?;
    kernel(move |cx, _| {
        let key = Rendezvous::key_of_node(&attrs, cx.iteration())?;
        let arrival = cx.rendezvous().clone().receive(key);
        Ok(Outputs::pending(async move {
            let Parcel { tensor, is_dead } = arrival.await?;
            if is_dead {
                // There is no such output, so the only one is dead.
                return Ok(Outputs::only(1, tensor));
            }
            let dtype = tensor.dtype();
            ensure!(dtype == expected, "it expects {expected}, but got {dtype}");
            Ok(tensor.into())
        }))
    })
}
