//! Variants that hold some tensors or none.

use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::shapes;
use millrace_kernels_core::variant::{Optional, depth_around};
use millrace_tensor::{Bool, DType, PartialShape, Result, Tensor, bail, ensure};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("OptionalNone")
        .shape(shapes::scalars)
        .kernel(|_| kernel(|_, _| Ok(Tensor::from_object(DType::Variant, Optional(None))?.into())));
    registry
        .op("OptionalFromValue")
        .shape(shapes::scalars)
        .kernel(from_value);
    registry
        .op("OptionalHasValue")
        .shape(shapes::scalars)
        .kernel(has_value);
    registry
        .op("OptionalGetValue")
        .shape(value_shapes)
        .kernel(get_value);
}

fn value_of(optional: &Tensor) -> Result<Option<&[Tensor]>> {
    optional.dims::<0>("the optional")?;
    Ok(optional.object::<Optional>()?.0.as_deref())
}

fn from_value(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        let value: Vec<_> = (0..inputs.count())
            .map(|index| inputs.take(index))
            .collect();
        value
            .iter()
            .try_for_each(|tensor| depth_around(tensor).map(drop))?;
        Ok(Tensor::from_object(DType::Variant, Optional(Some(value)))?.into())
    })
}

fn has_value(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let answer = Bool::from(value_of(&inputs[0])?.is_some());
        Ok(cx.tensor(&[], &[answer])?.into())
    })
}

fn value_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let shapes = cx.attrs().shapes("output_shapes")?;
    ensure!(
        shapes.len() == cx.output_count(),
        "output_shapes and output_types differ in length"
    );
    Ok(shapes.to_vec())
}

fn get_value(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let shapes = setup.attrs().shapes("output_shapes")?.to_vec();
    kernel(move |_, inputs| {
        let Some(value) = value_of(&inputs[0])? else {
            bail!(InvalidArgument, "The given optional does not have a value");
        };
        let fits = |(tensor, shape): (&Tensor, &PartialShape)| shape.accepts(tensor.shape());
        ensure!(
            value.len() == shapes.len() && value.iter().zip(&shapes).all(fits),
            "the optional holds {value:?}, but output_shapes is {shapes:?}"
        );
        Ok(value.iter().cloned().collect())
    })
}
