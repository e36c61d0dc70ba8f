//! The parallel device: a custom device that runs each op on several others at once.

mod crew;
mod value;

use std::sync::Arc;

use crew::{Caller, Crew};
use millrace_exec::Device;
use millrace_tensor::{Bool, DType, Result, ResultExt, Tensor, bail, ensure};
use value::{Components, Slot};
pub(crate) use value::{common_shape, components, is_parallel};

use crate::execute::{check_room, without_loan};
use crate::executor::Queue;
use crate::{Context, CustomDevice, Executor, Op, SharedHandle, TensorHandle};

/// The ops that make one value from a value for each component, and the reverse.
pub(crate) const PACK: &str = "TPUReplicatedInput";
pub(crate) const UNPACK: &str = "TPUReplicatedOutput";

/// How deep parallel devices may be built on one another. Their values nest as deep.
const DEEPEST: usize = 8;

#[derive(Clone)]
struct ParallelDevice {
    device: &'static Device,
    /// As the caller spelled them, so that `CPU:1` stays right when the context joins a cluster.
    components: Arc<[String]>,
    depth: usize,
    crew: Arc<Crew>,
}

impl Context {
    /// Adds a device that runs each op on all of `components`, which the context must have.
    pub fn add_parallel_device(&self, name: &str, components: &[&str]) -> Result<()> {
        ensure!(
            !components.is_empty(),
            "a parallel device needs at least one component"
        );
        let mut depth = 1;
        for component in components {
            match self.custom.named(component) {
                Some((_, custom)) => depth = depth.max(1 + custom.depth()),
                None => _ = self.device(component)?,
            }
        }
        ensure!(
            depth <= DEEPEST,
            "parallel devices can be nested up to {DEEPEST} deep"
        );
        let device = ParallelDevice {
            device: Device::named(name)?,
            components: components.iter().map(|&name| name.to_owned()).collect(),
            depth,
            crew: Arc::default(),
        };
        self.add_custom_device(name, Arc::new(device))
    }
}

impl ParallelDevice {
    fn handle(&self, context: &Context, dtype: DType, value: Components) -> Result<SharedHandle> {
        context.custom_handle(&self.device.to_string(), dtype, Box::new(value))
    }

    /// Waits for the components of a handle, if it is on this device.
    fn parts<'a>(&self, handle: &'a SharedHandle) -> Result<Option<&'a [SharedHandle]>> {
        match handle.device().is(self.device) {
            true => components(handle),
            false => Ok(None),
        }
    }

    /// A handle whose components are copies of `parts`.
    fn join<'a>(
        &self,
        context: &Context,
        dtype: DType,
        parts: impl Iterator<Item = &'a SharedHandle>,
    ) -> Result<SharedHandle> {
        let parts = (parts.zip(&*self.components))
            .map(|(part, component)| copy(context, &without_loan(part)?, component));
        let value = Components::ready(parts.collect::<Result<_>>()?);
        self.handle(context, dtype, value)
    }

    fn check_packable(&self, context: &Context, inputs: &[SharedHandle]) -> Result<()> {
        let (device, count) = (self.device, self.components.len());
        ensure!(
            inputs.len() == count,
            "The parallel device {device} expected {count} inputs to {PACK}, but got {}",
            inputs.len()
        );
        for (index, input) in inputs.iter().enumerate() {
            let is_within = |name: &String| custom_device(context, name) == Some(input.device());
            ensure!(
                !is_parallel(input) || is_within(&self.components[index]),
                "Expected all inputs to {PACK} to be non-parallel, or on their components, \
                 but input {index} is on {}",
                input.device()
            );
        }
        Ok(())
    }

    fn unpack_input(&self, context: &Context, op: &Op, count: usize) -> Result<Vec<SharedHandle>> {
        let (device, expected) = (self.device, self.components.len());
        ensure!(
            count == expected,
            "The parallel device {device} expected {expected} outputs for {UNPACK}, but got {count}"
        );
        let Some(parts) = self.parts(&op.inputs()[0])? else {
            bail!(
                InvalidArgument,
                "Expected the input to {UNPACK} to be a parallel tensor on {device}"
            );
        };
        // A tape knows a tensor by its handle, so each unpacking needs new ones.
        (parts.iter().zip(&*self.components))
            .map(|(part, component)| copy(context, part, component))
            .collect()
    }

    /// Runs an op on every component, and returns the components of each output.
    fn run(&self, context: &Context, op: &Op, room: usize) -> Result<Vec<Vec<SharedHandle>>> {
        let mut ops = Vec::new();
        for (index, component) in self.components.iter().enumerate() {
            let mut its_op = op.clone();
            its_op.set_device(component)?;
            for input in &mut its_op.inputs {
                *input = match self.parts(input)? {
                    Some(parts) => parts[index].clone(),
                    None => copy(context, input, component)?,
                };
            }
            ops.push(its_op);
        }
        let mut made = self.crew.run(context, ops, room)?.into_iter();
        let first = made.next().unwrap_or_default();
        let mut outputs: Vec<_> = first.into_iter().map(|part| vec![part]).collect();
        for parts in made {
            let types = outputs.iter().map(|output| output[0].dtype());
            if !types.eq(parts.iter().map(|part| part.dtype())) {
                let name = op.name();
                bail!(Internal, "the components disagree on the outputs of {name}");
            }
            (outputs.iter_mut().zip(parts)).for_each(|(output, part)| output.push(part));
        }
        Ok(outputs)
    }

    /// The whole op is one job, so the executor orders it and keeps its error like any other's.
    fn enqueue(
        &self,
        context: &Context,
        queue: &Arc<Queue>,
        op: &Op,
        types: &[DType],
    ) -> Result<Vec<SharedHandle>> {
        let mut op = op.clone();
        for input in &mut op.inputs {
            *input = without_loan(input)?;
        }
        let filled = TensorHandle::promised(DType::Bool, Device::host());
        let slots: Vec<_> = types.iter().map(|_| Slot::default()).collect();
        let promise = |(&dtype, slot): (&DType, &Slot)| {
            let value = Components::promised(slot.clone(), filled.clone());
            self.handle(context, dtype, value)
        };
        let outputs = types.iter().zip(&slots).map(promise).collect();
        let (device, caller, context) = (self.clone(), Caller::current(context), context.share());
        queue.push(vec![filled], move || {
            let made = caller.act(&context, || device.run(&context, &op, slots.len()))?;
            (slots.iter().zip(made)).for_each(|(slot, parts)| _ = slot.set(parts));
            Ok(vec![Tensor::from_slice(&[], &[Bool::from(true)])?])
        })?;
        outputs
    }
}

fn custom_device(context: &Context, name: &str) -> Option<&'static Device> {
    context.custom.named(name).map(|(device, _)| device)
}

/// A handle to the same value for a component. A resource stays where it is, and a caller's own
/// device is not asked to copy what it has already.
fn copy(context: &Context, source: &SharedHandle, component: &str) -> Result<SharedHandle> {
    let is_callers = source.held().is_some() && !is_parallel(source);
    if source.dtype() == DType::Resource
        || (is_callers && custom_device(context, component) == Some(source.device()))
    {
        return Ok(source.clone());
    }
    (context.copy_to_device(source, component)).within(|| format!("component {component}"))
}

impl CustomDevice for ParallelDevice {
    fn copy_in(&self, context: &Context, source: &SharedHandle) -> Result<SharedHandle> {
        match self.parts(source)? {
            Some(parts) => self.join(context, source.dtype(), parts.iter()),
            None if is_parallel(source) => bail!(
                Unimplemented,
                "a tensor on {} must be unpacked before it is copied to {}",
                source.device(),
                self.device
            ),
            None => self.join(context, source.dtype(), std::iter::repeat(source)),
        }
    }

    fn copy_out(&self, source: &SharedHandle, _: &str) -> Result<SharedHandle> {
        match self.parts(source)? {
            Some([only]) => Ok(only.clone()),
            _ => bail!(
                Unimplemented,
                "Trying to copy a tensor out of a parallel device: it has a value for each \
                 component, and must be unpacked with {UNPACK}"
            ),
        }
    }

    fn execute(&self, context: &Context, op: &Op, room: usize) -> Result<Vec<SharedHandle>> {
        let executor = context.async_executor();
        let queue = executor.as_ref().and_then(Executor::queue);
        if queue.is_none() && !matches!(op.name(), PACK | UNPACK) {
            let wrap = |parts: Vec<SharedHandle>| {
                self.handle(context, parts[0].dtype(), Components::ready(parts))
            };
            return self.run(context, op, room)?.into_iter().map(wrap).collect();
        }
        if op.name() == PACK {
            self.check_packable(context, op.inputs())?;
        }
        let types = context.output_types(op)?;
        let count = types.len();
        check_room(count, room)?;
        match (op.name(), queue) {
            (PACK, _) => Ok(vec![self.join(context, types[0], op.inputs().iter())?]),
            (UNPACK, _) | (_, None) => self.unpack_input(context, op, count),
            (_, Some(queue)) => self.enqueue(context, queue, op, &types),
        }
    }

    fn pack(&self, _: &[SharedHandle]) -> Result<SharedHandle> {
        bail!(
            Unimplemented,
            "handles on a parallel device cannot be packed again"
        )
    }

    fn claims(&self, _: &Op) -> Result<Option<bool>> {
        Ok(None)
    }

    fn insists(&self, op: &Op) -> bool {
        op.name() == PACK
    }

    fn depth(&self) -> usize {
        self.depth
    }
}
