//! Variants that map tensors to tensors.

use millrace_exec::{Kernel, Prepare, Registry, Setup, kernel};
use millrace_kernels_core::grow::Grow;
use millrace_kernels_core::list::stack_elements;
use millrace_kernels_core::shapes;
use millrace_kernels_core::variant::TensorMap;
use millrace_tensor::{Bool, Result, bail, ensure};

pub(crate) fn register(registry: &mut Registry) {
    let with_scalar_results: [(_, Prepare); 5] = [
        ("EmptyTensorMap", |_| {
            kernel(|_, _| Ok(TensorMap::default().into_tensor()?.into()))
        }),
        ("TensorMapSize", size),
        ("TensorMapHasKey", has_key),
        ("TensorMapInsert", insert),
        ("TensorMapErase", erase),
    ];
    for (op, prepare) in with_scalar_results {
        registry.op(op).shape(shapes::scalars).kernel(prepare);
    }
    registry.op("TensorMapLookup").kernel(lookup);
    registry.op("TensorMapStackKeys").kernel(stack_keys);
}

fn size(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let size = inputs[0].object::<TensorMap>()?.keys().len();
        Ok(cx.tensor(&[], &[size as i32])?.into())
    })
}

fn has_key(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let answer = inputs[0].object::<TensorMap>()?.get(&inputs[1])?.is_some();
        Ok(cx.tensor(&[], &[Bool::from(answer)])?.into())
    })
}

fn lookup(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(
        |_, inputs| match inputs[0].object::<TensorMap>()?.get(&inputs[1])? {
            Some(value) => Ok(value.clone().into()),
            None => bail!(InvalidArgument, "the map has no such key"),
        },
    )
}

fn insert(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        let (mut handle, key, value) = (inputs.take(0), inputs.take(1), inputs.take(2));
        TensorMap::edit(&mut handle, |map| map.insert(key, value))?;
        Ok(handle.reshaped(&[])?.into())
    })
}

fn erase(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        let mut handle = inputs.take(0);
        let old = TensorMap::edit(&mut handle, |map| map.remove(&inputs[1]))?;
        ensure!(old.is_some(), "the map has no such key to erase");
        Ok(handle.reshaped(&[])?.into())
    })
}

fn stack_keys(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.attrs().dtype("key_dtype")?;
    kernel(move |cx, inputs| {
        let mut keys = Vec::new();
        for key in inputs[0].object::<TensorMap>()?.keys() {
            ensure!(
                key.dtype() == dtype,
                "a key is {}, not {dtype}",
                key.dtype()
            );
            keys.put(key)?;
        }
        ensure!(!keys.is_empty(), "an empty map has no keys to stack");
        let key = |index: usize| Some(keys[index]);
        Ok(stack_elements(cx, dtype, keys.len(), keys[0].shape(), &key)?.into())
    })
}
