//! Stacks, on which a TensorFlow 1 loop leaves values for its gradient.
//!
//! `swap_memory` moves values off a GPU, so it needs nothing here.

use millrace_exec::{Handle, Kernel, Outputs, Registry, Setup, kernel};
use millrace_kernels_core::array::geometry::scalar;
use millrace_kernels_core::grow::Grow;
use millrace_kernels_core::shapes;
use millrace_tensor::{DType, Result, Tensor, bail, ensure, error};
use parking_lot::Mutex;

use crate::release::release;

struct Stack {
    name: String,
    dtype: DType,
    limit: usize,
    /// `None` once it is closed.
    elements: Mutex<Option<Vec<Tensor>>>,
}

impl Drop for Stack {
    fn drop(&mut self) {
        release(self.elements.get_mut().take().unwrap_or_default());
    }
}

impl Stack {
    fn with_elements<R>(&self, action: impl FnOnce(&mut Vec<Tensor>) -> Result<R>) -> Result<R> {
        match &mut *self.elements.lock() {
            Some(elements) => action(elements),
            None => bail!(InvalidArgument, "the stack {} has been closed", self.name),
        }
    }
}

pub(crate) fn register(registry: &mut Registry) {
    // The first version's handle travels on reference edges, which makes it a resource too.
    registry.op("Stack").kernel(create);
    registry.op("StackV2").shape(shapes::scalars).kernel(create);
    for op in ["StackPush", "StackPushV2"] {
        (registry.op(op).spares_variables())
            .shape(|cx| Ok(vec![cx.shape(1).clone()]))
            .kernel(push);
    }
    for op in ["StackPop", "StackPopV2"] {
        registry.op(op).spares_variables().kernel(pop);
    }
    for op in ["StackClose", "StackCloseV2"] {
        registry.op(op).spares_variables().kernel(close);
    }
}

fn create(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.attrs().dtype("elem_type")?;
    let name = match setup.attrs().string("stack_name")? {
        "" => setup.name().to_owned(),
        name => name.to_owned(),
    };
    kernel(move |_, inputs| {
        let limit = inputs
            .get(0)
            .map_or(Ok(-1), |size| scalar(size, "max_size"))?;
        let stack = Stack {
            name: name.clone(),
            dtype,
            limit: limit.try_into().unwrap_or(usize::MAX),
            elements: Mutex::new(Some(Vec::new())),
        };
        Ok(Handle::anonymous(&name, stack).into_tensor()?.into())
    })
}

fn push(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        let element = inputs.take(1);
        let stack = Handle::resolve::<Stack>(&inputs[0])?;
        let Stack {
            name, dtype, limit, ..
        } = stack;
        ensure!(
            element.dtype() == *dtype,
            "the stack {name} holds {dtype}, not {}",
            element.dtype()
        );
        stack.with_elements(|elements| {
            ensure!(
                elements.len() < *limit,
                "the stack {name} is full with {limit} elements"
            );
            elements.put(element.clone())
        })?;
        Ok(element.into())
    })
}

fn pop(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        let stack = Handle::resolve::<Stack>(&inputs[0])?;
        let element = stack.with_elements(|elements| Ok(elements.pop()))?;
        let empty = || error!(InvalidArgument, "the stack {} is empty", stack.name);
        Ok(element.ok_or_else(empty)?.into())
    })
}

fn close(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        Handle::resolve::<Stack>(&inputs[0])?.elements.lock().take();
        Ok(Outputs::none())
    })
}
