//! Making, reading, assigning and adding to variables. A reference variable is a resource variable whose
//! handle travels on the reference edges.

use millrace_exec::{
    Editor, Handle, Kernel, Outputs, Prepare, Registry, Resources, Setup, Variable, kernel,
    resource_name,
};
use millrace_graph::{Attrs, ShapeContext, ShapeRule};
use millrace_tensor::{Bool, DType, PartialShape, Result, Tensor, bail, ensure};

use crate::elementwise::BinaryOp;
use crate::shapes;

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("VarHandleOp")
        .shape(shapes::scalars)
        .kernel(handle)
        .simplify(fix_handle)
        .only_reads();
    let references: [(_, ShapeRule); 2] =
        [("Variable", legacy_shape), ("VariableV2", declared_shape)];
    for (op, shape) in references {
        registry
            .op(op)
            .shape(shape)
            .kernel(handle)
            .simplify(fix_handle)
            .only_reads();
    }
    registry
        .op("ReadVariableOp")
        .kernel(read)
        .simplify(read_frozen)
        .only_reads();
    for op in ["VarIsInitializedOp", "IsVariableInitialized"] {
        registry
            .op(op)
            .shape(shapes::scalars)
            .kernel(is_initialized)
            .only_reads();
    }
    registry.op("AssignVariableOp").kernel(assign);
    registry.op("Assign").shape(assigned_shape).kernel(assign);
    let (add, subtract): (Prepare, Prepare) = (
        |setup| accumulate(setup, "Add"),
        |setup| accumulate(setup, "Sub"),
    );
    for (on_reference, on_resource, prepare) in [
        ("AssignAdd", "AssignAddVariableOp", add),
        ("AssignSub", "AssignSubVariableOp", subtract),
    ] {
        registry
            .op(on_reference)
            .shape(accumulated_shape)
            .kernel(prepare);
        registry.op(on_resource).kernel(prepare);
    }
    registry.op("DestroyResourceOp").kernel(destroy);
    // It only chooses how TensorFlow shares a variable's buffer; reads here never copy.
    registry
        .op("DisableCopyOnRead")
        .kernel(|_| kernel(|_, _| Ok(Outputs::none())))
        .only_reads();
}

fn declared_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok(vec![cx.attrs().shape("shape")?])
}

/// The first version wrote an unknown shape as a scalar.
fn legacy_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let shape = Some(cx.attrs().shape("shape")?).filter(|shape| shape.rank() != Some(0));
    Ok(vec![shape.unwrap_or_default()])
}

fn accumulated_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok(vec![cx.shape(0).merge(cx.shape(1))?])
}

fn assigned_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok(vec![match cx.attrs().bool("validate_shape")? {
        true => cx.shape(0).merge(cx.shape(1))?,
        false => cx.shape(1).clone(),
    }])
}

/// The handle that a node gives in every run; `None` for an anonymous variable.
fn named_handle(resources: &Resources, node: &str, attrs: &Attrs) -> Result<Option<Tensor>> {
    let Some(name) = resource_name(node, attrs)? else {
        return Ok(None);
    };
    let handle = resources.handle(attrs.string("container")?, name, || {
        resources.new_variable(name)
    });
    handle.into_tensor().map(Some)
}

fn handle(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let name = setup.name().to_owned();
    match named_handle(setup.resources(), &name, setup.attrs())? {
        Some(handle) => kernel(move |_, _| Ok(handle.clone().into())),
        None => kernel(move |cx, _| {
            Ok(Handle::anonymous(&name, cx.resources().new_variable(&name))
                .into_tensor()?
                .into())
        }),
    }
}

fn fix_handle(editor: &mut Editor<'_>) -> Result<()> {
    let node = editor.current();
    if let Some(handle) = named_handle(editor.resources(), node.name(), node.attrs())? {
        editor.replace_with_constant(handle);
    }
    Ok(())
}

/// The value of the variable behind `handle`, which must be of this type.
pub fn read_as(handle: &Tensor, dtype: DType) -> Result<Tensor> {
    let variable = Handle::resolve::<Variable>(handle)?;
    let value = variable.read()?;
    let (name, held) = (variable.name(), value.dtype());
    ensure!(
        held == dtype,
        "Trying to read variable {name} with wrong dtype: it is {held}, not {dtype}"
    );
    Ok(value)
}

fn read(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.attrs().dtype("dtype")?;
    kernel(move |_, inputs| Ok(read_as(&inputs[0], dtype)?.into()))
}

fn read_frozen(editor: &mut Editor<'_>) -> Result<()> {
    if let Some(value) = editor.frozen(editor.input(0))
        && value.dtype() == editor.dtype(editor.output(0))
    {
        editor.replace_with_constant(value);
    }
    Ok(())
}

fn is_initialized(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let answer = Handle::resolve(&inputs[0]).is_ok_and(Variable::is_initialized);
        Ok(cx.tensor(&[], &[Bool::from(answer)])?.into())
    })
}

/// `Assign` also passes the reference on. Its `use_locking` needs nothing: every write locks.
fn assign(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let validate_shape = setup.attrs().bool("validate_shape")?;
    let output_count = setup.outputs().len();
    kernel(move |_, inputs| {
        let value = inputs.take(1);
        let (dtype, shape) = (value.dtype(), value.shape().clone());
        let variable = Handle::resolve::<Variable>(&inputs[0])?;
        let name = variable.name();
        variable.assign(value, |held, old| {
            ensure!(
                held == dtype,
                "Trying to assign {dtype} to the {held} variable {name}"
            );
            ensure!(
                !validate_shape || *old == shape,
                "Trying to assign shape {shape} to the variable {name} of shape {old}"
            );
            Ok(())
        })?;
        Ok((0..output_count).map(|index| inputs.take(index)).collect())
    })
}

fn accumulate(setup: &mut Setup<'_>, op: &str) -> Result<Box<dyn Kernel>> {
    let (op, output_count) = (BinaryOp::new(op, setup.dtype(1))?, setup.outputs().len());
    kernel(move |cx, inputs| {
        let (variable, change) = (Handle::resolve::<Variable>(&inputs[0])?, &inputs[1]);
        variable.update(|value| {
            ensure!(
                value.dtype() == change.dtype() && value.shape() == change.shape(),
                "Cannot update the variable {}, a {} of shape {}, with a {} of shape {}",
                variable.name(),
                value.dtype(),
                value.shape(),
                change.dtype(),
                change.shape()
            );
            op.update(cx, value, change)
        })?;
        Ok((0..output_count).map(|index| inputs.take(index)).collect())
    })
}

/// A resource that is not a variable loses its name, and goes with its last handle.
fn destroy(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let ignore_missing = setup.attrs().bool("ignore_lookup_error")?;
    kernel(move |cx, inputs| {
        let Ok(variable) = Handle::resolve::<Variable>(&inputs[0]) else {
            cx.resources().forget(inputs[0].object()?);
            return Ok(Outputs::none());
        };
        if !ignore_missing && !variable.is_initialized() {
            bail!(NotFound, "the variable {} does not exist", variable.name());
        }
        variable.clear();
        Ok(Outputs::none())
    })
}
