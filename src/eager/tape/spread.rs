//! Gradients across the edge of a parallel device.
//!
//! A plain gradient of a parallel tensor means the same gradient for each component. The gradient
//! of a plain tensor that every component read is the sum of theirs.

use millrace_exec::Device;
use millrace_tape::Gradient;
use millrace_tensor::{Result, bail};

use super::EagerEmitter;
use super::saved::Saved;
use super::step::Gradients;
use crate::parallel::{PACK, UNPACK, components, is_parallel};
use crate::{Attr, Context, Op, SharedHandle};

/// The parallel device that an op ran on, and the devices of its inputs.
pub(super) struct Spread {
    device: &'static Device,
    inputs: Vec<&'static Device>,
}

impl Spread {
    /// Nothing for an op that ran elsewhere, or whose inputs were all on the device.
    pub(super) fn of(inputs: &[SharedHandle], outputs: &[SharedHandle]) -> Option<Box<Self>> {
        let device = outputs.first().filter(|made| is_parallel(made))?.device();
        let inputs: Vec<_> = inputs.iter().map(|input| input.device()).collect();
        let is_mixed = inputs.iter().any(|from| !from.is(device));
        is_mixed.then(|| Box::new(Self { device, inputs }))
    }

    /// Adds up the components of the gradients of the inputs that came from elsewhere.
    pub(super) fn gather(
        &self,
        context: &Context,
        gradients: Gradients,
        wanted: &[bool],
    ) -> Result<Gradients> {
        let gather = |((gradient, &from), &is_wanted)| match gradient {
            Some(gradient) if is_wanted && !self.device.is(from) => {
                let whole = lift(context, context.dense_gradient(gradient)?, self.device)?;
                Ok(Some(Gradient::Dense(total(context, whole, from)?)))
            }
            other => Ok(other),
        };
        let each = gradients.into_iter().zip(&self.inputs).zip(wanted);
        each.map(gather).collect()
    }

    /// The gradients of a packing's inputs.
    pub(super) fn unpack(
        spread: Option<&Self>,
        context: &Context,
        mut given: Gradients,
    ) -> Result<Gradients> {
        let (Some(spread), Some(Some(given))) = (spread, given.pop()) else {
            bail!(NotFound, "{PACK} has a gradient only on a parallel device");
        };
        let whole = lift(context, context.dense_gradient(given)?, spread.device)?;
        let parts = unpack(context, whole, spread.inputs.len())?.into_iter();
        (parts.zip(&spread.inputs))
            .map(|(part, from)| Ok(Some(Gradient::Dense(total(context, part, from)?))))
            .collect()
    }
}

/// The gradient of the input of an unpacking that gave `outputs`.
pub(super) fn pack(
    context: &Context,
    device: &Device,
    outputs: &[Saved],
    given: Gradients,
) -> Result<Gradients> {
    let emitter = EagerEmitter::new(context);
    let part = |(given, output): (_, &Saved)| match given {
        Some(gradient) => context.dense_gradient(gradient),
        None => {
            let output = emitter.add(output.clone());
            emitter.compute_dense(|builder| builder.term(output).zeros_like())
        }
    };
    let parts = given.into_iter().zip(outputs).map(part);
    let mut op = Op::new(PACK);
    op.set_device(&device.to_string())?;
    op.add_input_list(parts.collect::<Result<Vec<_>>>()?.into_iter());
    let packed = run(context, op)?.pop();
    Ok(vec![packed.map(Gradient::Dense)])
}

/// Puts the gradient of each source that is on a parallel device there too.
pub(super) fn settle(
    context: &Context,
    sources: &[SharedHandle],
    gradients: &mut Gradients,
) -> Result<()> {
    for (source, slot) in sources.iter().zip(gradients) {
        if let Some(gradient) = slot.take_if(|_| is_parallel(source)) {
            *slot = Some(gradient.try_map(|part| lift(context, part, source.device()))?);
        }
    }
    Ok(())
}

fn lift(context: &Context, handle: SharedHandle, device: &Device) -> Result<SharedHandle> {
    match handle.device().is(device) {
        true => Ok(handle),
        false => context.copy_to_device(&handle, &device.to_string()),
    }
}

/// The sum over the components of `whole` and of theirs, unless it is on `home` or is plain.
fn total(context: &Context, whole: SharedHandle, home: &Device) -> Result<SharedHandle> {
    let count = components(&whole)?.map(<[_]>::len);
    let Some(count) = count.filter(|_| !whole.device().is(home)) else {
        return Ok(whole);
    };
    let parts = unpack(context, whole, count)?.into_iter();
    let parts = parts.map(|part| total(context, part, home));
    let mut op = Op::new("AddN");
    op.add_input_list(parts.collect::<Result<Vec<_>>>()?.into_iter());
    Ok(run(context, op)?.swap_remove(0))
}

fn unpack(context: &Context, whole: SharedHandle, count: usize) -> Result<Vec<SharedHandle>> {
    let mut op = Op::new(UNPACK);
    op.set_attr("num_replicas", Attr::Int(count as i64))?;
    op.add_input(whole);
    run(context, op)
}

fn run(context: &Context, mut op: Op) -> Result<Vec<SharedHandle>> {
    let mut outputs = Vec::new();
    context.execute(&mut op, usize::MAX, |made| outputs.push(made))?;
    Ok(outputs)
}
