//! Counters, and variables that last for one run.

use millrace_exec::{Handle, Kernel, Registry, Setup, Variable, kernel};
use millrace_kernels_core::shapes;
use millrace_kernels_core::types::INDICES;
use millrace_kernels_core::variable::read_as;
use millrace_tensor::{Result, bail, ensure, error, with_element};

pub(crate) fn register(registry: &mut Registry) {
    for op in ["CountUpTo", "ResourceCountUpTo"] {
        (registry.op(op).types("T", INDICES))
            .shape(shapes::scalars)
            .kernel(count_up_to);
    }
    registry
        .op("TemporaryVariable")
        .shape(|cx| Ok(vec![cx.attrs().shape("shape")?]))
        .kernel(temporary);
    registry
        .op("DestroyTemporaryVariable")
        .shape(shapes::unchanged)
        .kernel(destroy_temporary);
}

fn count_up_to(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (dtype, limit) = (setup.attrs().dtype("T")?, setup.attrs().int("limit")?);
    kernel(move |cx, inputs| {
        Handle::resolve::<Variable>(&inputs[0])?.update(|counter| {
            counter.dims::<0>("the counter")?;
            with_element!(dtype, [i32, i64], T => {
                let old = *counter.item::<T>("the counter")?;
                if counter.int("the counter")? >= limit || old == T::MAX {
                    bail!(OutOfRange, "Reached limit of {limit}");
                }
                counter.values_mut()?[0] = old + 1;
                Ok(cx.tensor(&[], &[old])?.into())
            })
        })
    })
}

fn temporary(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (dtype, shape) = (setup.attrs().dtype("dtype")?, setup.attrs().shape("shape")?);
    let shape = (shape.to_shape())
        .ok_or_else(|| error!(InvalidArgument, "the shape {shape} is not fully defined"))?;
    let name = match setup.attrs().string("var_name")? {
        "" => setup.name().to_owned(),
        name => name.to_owned(),
    };
    kernel(move |cx, _| {
        let variable = cx.resources().new_variable(&name);
        variable.assign(cx.zeros(dtype, &shape)?, |_, _| Ok(()))?;
        Ok(Handle::anonymous(&name, variable).into_tensor()?.into())
    })
}

fn destroy_temporary(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (dtype, name) = (
        setup.attrs().dtype("T")?,
        setup.attrs().string("var_name")?.to_owned(),
    );
    ensure!(!name.is_empty(), "var_name must not be empty");
    kernel(move |_, inputs| {
        let variable = Handle::resolve::<Variable>(&inputs[0])?;
        if variable.name() != name || !variable.is_initialized() {
            bail!(NotFound, "there is no temporary variable {name}");
        }
        let value = read_as(&inputs[0], dtype)?;
        variable.clear();
        Ok(value.into())
    })
}
