//! The ops that compute nothing: constants, placeholders and identities.

use millrace_exec::{Editor, Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_tensor::{PartialShape, Result, Tensor, bail, ensure};

use crate::shapes;

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("Const")
        .kernel(constant)
        .simplify(simplify_constant);
    registry
        .op("DeviceIndex")
        .shape(shapes::scalars)
        .kernel(device_index)
        .only_reads();
    for op in ["Placeholder", "PlaceholderV2"] {
        registry.op(op).kernel(placeholder);
    }
    for op in [
        "Identity",
        "IdentityN",
        "StopGradient",
        "PreventGradient",
        "GuaranteeConst",
        "Snapshot",
        "NoOp",
    ] {
        let mut entry = registry.op(op);
        entry
            .shape(shapes::unchanged)
            .kernel(identity)
            .simplify(bypass)
            .only_reads();
    }
    registry
        .op("PlaceholderWithDefault")
        .shape(declared_shape)
        .kernel(identity)
        .simplify(bypass);
    registry
        .op("EnsureShape")
        .shape(ensured_shape)
        .simplify(drop_certain_check)
        .kernel(ensure_shape);
}

fn constant(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let value = setup.attrs().tensor("value")?;
    kernel(move |_, _| Ok(value.clone().into()))
}

/// A `Const` of any size is a constant, whereas folding has a limit.
fn simplify_constant(editor: &mut Editor<'_>) -> Result<()> {
    if let Ok(value) = editor.current().attrs().tensor("value")
        && value.dtype() == editor.dtype(editor.output(0))
    {
        editor.replace_with_constant(value);
    }
    Ok(())
}

/// Where the CPU is among the names, or their number if it is not there.
fn device_index(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let names = setup.attrs().strings("device_names")?;
    let index = names.iter().position(|&name| name == "CPU");
    let index = Tensor::scalar(index.unwrap_or(names.len()) as i32)?;
    kernel(move |_, _| Ok(index.clone().into()))
}

/// A placeholder that is fed never becomes a step.
fn placeholder(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let message = format!(
        "You must feed a value for placeholder tensor '{}' with dtype {} and shape {}",
        setup.name(),
        setup.attrs().dtype("dtype")?,
        setup.attrs().shape("shape")?
    );
    kernel(move |_, _| bail!(InvalidArgument, "{message}"))
}

/// Passes each input on as the output with the same index.
pub(crate) fn identity(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        Ok((0..inputs.count())
            .map(|index| inputs.take(index))
            .collect())
    })
}

fn bypass(editor: &mut Editor<'_>) -> Result<()> {
    let inputs = smallvec::SmallVec::<[_; 4]>::from(editor.current().inputs());
    editor.replace(&inputs);
    Ok(())
}

/// The default's own shape says nothing about what may be fed in its place.
fn declared_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let declared = cx.attrs().shape("shape")?;
    declared.merge(cx.shape(0))?;
    Ok(vec![declared])
}

fn ensured_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok(vec![cx.attrs().shape("shape")?.merge(cx.shape(0))?])
}

fn drop_certain_check(editor: &mut Editor<'_>) -> Result<()> {
    let known = editor.shape(editor.input(0));
    if editor
        .current()
        .attrs()
        .shape("shape")?
        .merge(known)
        .as_ref()
        == Ok(known)
    {
        bypass(editor)?;
    }
    Ok(())
}

fn ensure_shape(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let expected = setup.attrs().shape("shape")?;
    kernel(move |_, inputs| {
        let shape = inputs[0].shape();
        ensure!(
            expected.accepts(shape),
            "Shape {shape} is not compatible with expected shape {expected}"
        );
        Ok(inputs.take(0).into())
    })
}

#[cfg(test)]
mod tests {
    use millrace_tensor::{PartialShape, Result};

    use crate::testing::{floats, run};

    #[test]
    fn ensure_shape_names_both_shapes() -> Result<()> {
        let attrs = [("shape", PartialShape::from_i64(&[-1, 2])?.into())];
        let passed = run("EnsureShape", &attrs, &[floats(&[1, 2], &[1.0, 2.0])])?;
        assert_eq!(passed[0].values::<f32>()?, [1.0, 2.0]);
        let error = run("EnsureShape", &attrs, &[floats(&[2, 1], &[1.0, 2.0])]).unwrap_err();
        assert!(
            error.message().contains("[2,1]") && error.message().contains("[?,2]"),
            "{error}"
        );
        Ok(())
    }
}
