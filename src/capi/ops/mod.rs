//! `tensorflow/c/ops.h`: defining ops.

pub mod shapes;

use std::ffi::{c_char, c_int};
use std::sync::Arc;

use millrace_exec::Additions;
use millrace_graph::{AddedOp, AnyShapeRule, ShapeContext};
use millrace_kernels::registry;
use millrace_plugins::{OpSpec, register};
use millrace_proto::OpDeprecation;
use millrace_tensor::{Error, Result};

use self::shapes::TF_ShapeInferenceContext;
use crate::boundary::{delete, guard, required, text};
use crate::tf_status::TF_Status;

/// The definition of an op, before it is registered.
#[derive(Default)]
pub struct TF_OpDefinitionBuilder {
    spec: OpSpec,
    shape_function: Option<unsafe extern "C" fn(*mut TF_ShapeInferenceContext, *mut TF_Status)>,
    /// The first bad argument to a function that has no status.
    fault: Option<Error>,
}

impl TF_OpDefinitionBuilder {
    fn edit(builder: Option<&mut Self>, change: impl FnOnce(&mut OpSpec) -> Result<()>) {
        guard(None, || {
            let builder = required(builder, "builder")?;
            let fault = change(&mut builder.spec).err();
            builder.fault = builder.fault.take().or(fault);
            Ok(())
        });
    }

    fn set(builder: Option<&mut Self>, flag: fn(&mut OpSpec) -> &mut bool, value: bool) {
        Self::edit(builder, |spec| {
            *flag(spec) = value;
            Ok(())
        });
    }

    /// # Safety
    /// `spec` is NULL or a string.
    unsafe fn add(
        builder: Option<&mut Self>,
        list: fn(&mut OpSpec) -> &mut Vec<String>,
        spec: *const c_char,
    ) {
        Self::edit(builder, |op| {
            // SAFETY: by the contract.
            list(op).push(unsafe { text(spec, "spec") }?.into());
            Ok(())
        });
    }

    fn finish(self) -> Result<Additions> {
        self.fault.map_or(Ok(()), Err)?;
        let signature = Arc::new(self.spec.signature()?);
        let shape_rule = self.shape_function.map(|function| {
            // SAFETY: the plugin gave this function for that purpose, and is never unloaded.
            let rule = move |cx: &ShapeContext<'_>| unsafe { shapes::infer(function, cx) };
            &*Box::leak(Box::new(rule)) as &AnyShapeRule
        });
        Ok(Additions {
            ops: vec![AddedOp {
                signature,
                shape_rule,
            }],
            kernels: Vec::new(),
        })
    }
}

/// Starts to define the op `op_name`, which is in CamelCase. Pass the result to `TF_RegisterOpDefinition` or to
/// `TF_DeleteOpDefinitionBuilder`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewOpDefinitionBuilder(
    op_name: *const c_char,
) -> Box<TF_OpDefinitionBuilder> {
    let mut builder = Box::default();
    TF_OpDefinitionBuilder::edit(Some(&mut builder), |spec| {
        // SAFETY: the caller passes a string.
        spec.definition.name = unsafe { text(op_name, "op_name") }?.into();
        Ok(())
    });
    builder
}

/// Registers the op for the life of the process, and frees `builder` in any case. A bad spec gives
/// `TF_INVALID_ARGUMENT`, and a name that is taken `TF_ALREADY_EXISTS`. While a library is being loaded, the op waits for
/// the end of the load, which either fault fails.
#[unsafe(no_mangle)]
pub extern "C" fn TF_RegisterOpDefinition(
    builder: Option<Box<TF_OpDefinitionBuilder>>,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        register(
            registry(),
            required(builder, "builder").and_then(|b| b.finish()),
        )
    });
}

/// Frees a builder that is not to be registered. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteOpDefinitionBuilder(builder: Option<Box<TF_OpDefinitionBuilder>>) {
    delete(builder);
}

/// Adds an attribute, spelled `name: type`, `name: type >= minimum` or either with `= default`.
///
/// The type is `string`, `int`, `float`, `bool`, `type`, `shape`, `tensor` or `func`; a choice of types such as
/// `{float, int32}`, `numbertype`, `realnumbertype` or `quantizedtype`; a choice of strings such as `{'a', 'b'}`; or
/// `list(...)` of one of those. A minimum bounds an int or a list's length. A default is in the text format of protocol
/// buffers, with square brackets round a list.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpDefinitionBuilderAddAttr(
    builder: Option<&mut TF_OpDefinitionBuilder>,
    attr_spec: *const c_char,
) {
    // SAFETY: the caller passes a string.
    unsafe { TF_OpDefinitionBuilder::add(builder, |op| &mut op.attrs, attr_spec) }
}

/// Adds an input, spelled `name: type`, or `name: N * type` for a list whose length is the int attribute `N`. The type is
/// a data type, or names an attribute that holds one or a list of them. `name: Ref(...)` is a reference to a variable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpDefinitionBuilderAddInput(
    builder: Option<&mut TF_OpDefinitionBuilder>,
    input_spec: *const c_char,
) {
    // SAFETY: the caller passes a string.
    unsafe { TF_OpDefinitionBuilder::add(builder, |op| &mut op.inputs, input_spec) }
}

/// Adds an output, spelled like an input.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpDefinitionBuilderAddOutput(
    builder: Option<&mut TF_OpDefinitionBuilder>,
    output_spec: *const c_char,
) {
    // SAFETY: the caller passes a string.
    unsafe { TF_OpDefinitionBuilder::add(builder, |op| &mut op.outputs, output_spec) }
}

/// Records in the `OpDef` whether the op's two inputs may be exchanged.
#[unsafe(no_mangle)]
pub extern "C" fn TF_OpDefinitionBuilderSetIsCommutative(
    builder: Option<&mut TF_OpDefinitionBuilder>,
    is_commutative: bool,
) {
    TF_OpDefinitionBuilder::set(
        builder,
        |op| &mut op.definition.is_commutative,
        is_commutative,
    );
}

/// Records in the `OpDef` whether the op combines any number of like inputs, in any order, as a sum does.
#[unsafe(no_mangle)]
pub extern "C" fn TF_OpDefinitionBuilderSetIsAggregate(
    builder: Option<&mut TF_OpDefinitionBuilder>,
    is_aggregate: bool,
) {
    TF_OpDefinitionBuilder::set(builder, |op| &mut op.definition.is_aggregate, is_aggregate);
}

/// Whether the op has effects, or results that depend on more than its inputs. One that is not stateful may be run just
/// once for constant inputs, and not at all if its outputs are unused.
#[unsafe(no_mangle)]
pub extern "C" fn TF_OpDefinitionBuilderSetIsStateful(
    builder: Option<&mut TF_OpDefinitionBuilder>,
    is_stateful: bool,
) {
    TF_OpDefinitionBuilder::set(builder, |op| &mut op.definition.is_stateful, is_stateful);
}

/// Whether the op may be given a reference to a variable that has no value yet.
#[unsafe(no_mangle)]
pub extern "C" fn TF_OpDefinitionBuilderSetAllowsUninitializedInput(
    builder: Option<&mut TF_OpDefinitionBuilder>,
    allows_uninitialized_input: bool,
) {
    TF_OpDefinitionBuilder::set(
        builder,
        |op| &mut op.definition.allows_uninitialized_input,
        allows_uninitialized_input,
    );
}

/// Keeps the op out of graphs whose GraphDef version is `version` or later.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpDefinitionBuilderDeprecated(
    builder: Option<&mut TF_OpDefinitionBuilder>,
    version: c_int,
    explanation: *const c_char,
) {
    TF_OpDefinitionBuilder::edit(builder, |spec| {
        // SAFETY: the caller passes a string.
        let explanation = unsafe { text(explanation, "explanation") }?.into();
        spec.definition.deprecation = Some(OpDeprecation {
            version,
            explanation,
        });
        Ok(())
    });
}

/// Sets the function that gives the outputs' shapes, or refuses the inputs' through its status. It is called when a node
/// is added and whenever one is planned, on any thread. A run fails if the kernel's outputs contradict it.
#[unsafe(no_mangle)]
pub extern "C" fn TF_OpDefinitionBuilderSetShapeInferenceFunction(
    builder: Option<&mut TF_OpDefinitionBuilder>,
    shape_inference_func: Option<
        unsafe extern "C" fn(ctx: *mut TF_ShapeInferenceContext, status: *mut TF_Status),
    >,
) {
    if let Some(builder) = builder {
        builder.shape_function = shape_inference_func;
    }
}
