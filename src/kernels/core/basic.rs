//! The ops that compute nothing: constants, placeholders, identities and assertions.

use millrace_exec::{Editor, Kernel, Outputs, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_tensor::{Bool, PartialShape, Result, bail, ensure};

use crate::{shapes, summarize::summarize};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("Const")
        .kernel(constant)
        .simplify(simplify_constant);
    for op in ["Placeholder", "PlaceholderV2"] {
        registry.op(op).kernel(placeholder);
    }
    for op in [
        "Identity",
        "IdentityN",
        "StopGradient",
        "PreventGradient",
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
        .kernel(ensure_shape);
    registry
        .op("Assert")
        .kernel(assert)
        .simplify(drop_true_assertion);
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

fn assert(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let shown = usize::try_from(setup.attrs().int("summarize")?).unwrap_or(usize::MAX);
    kernel(move |_, inputs| {
        inputs[0].dims::<0>("the condition")?;
        if inputs[0].item::<Bool>("the condition")?.get() {
            return Ok(Outputs::none());
        }
        let data = inputs
            .iter()
            .skip(1)
            .map(|data| format!("[{}]", summarize(data, shown)));
        bail!(
            InvalidArgument,
            "assertion failed: {}",
            data.collect::<Vec<_>>().join(" ")
        )
    })
}

fn drop_true_assertion(editor: &mut Editor<'_>) -> Result<()> {
    if let Some(condition) = editor.constant(editor.input(0))
        && condition.shape().rank() == 0
        && condition.tensor()?.item::<Bool>("the condition")?.get()
    {
        editor.replace(&[]);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use millrace_tensor::{Bool, Code, PartialShape, Result, Tensor};

    use crate::testing::{floats, run};

    #[test]
    fn a_failed_assertion_shows_its_data() -> Result<()> {
        let data = [
            Tensor::string("too big")?,
            floats(&[4], &[1.5, 2.0, 3.0, 4.0]),
        ];
        let assert = |condition: bool| {
            let condition = Tensor::scalar(Bool::from(condition))?;
            run(
                "Assert",
                &[],
                &[condition, data[0].clone(), data[1].clone()],
            )
        };
        assert!(assert(true)?.is_empty());
        let error = assert(false).unwrap_err();
        assert_eq!(error.code(), Code::InvalidArgument);
        assert!(
            error
                .message()
                .ends_with("assertion failed: [too big] [1.5 2 3...]"),
            "{error}"
        );
        Ok(())
    }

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
