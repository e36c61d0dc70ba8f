//! Functions.

use std::ffi::{CString, c_char, c_int, c_uchar, c_void};
use std::ptr::null;
use std::sync::Arc;

use millrace_graph::{AttrValue, Function, FunctionSpec, NodeId};
use millrace_tensor::{Result, ResultExt};

use super::graph::{TF_Graph, TF_Operation, TF_Output};
use crate::boundary::{
    array, copy_bytes, delete, guard, out_array, required, shared, text, to_c_string,
};
use crate::tf_buffer::TF_Buffer;
use crate::tf_status::TF_Status;

/// A subgraph with a name, inputs and outputs. Once it is copied to a graph, operations can call it.
pub struct TF_Function {
    pub(crate) function: Arc<Function>,
    name: CString,
}

/// Reserved: there are no options, so pass NULL.
pub struct TF_FunctionOptions;

impl TF_Function {
    pub(crate) fn new(function: Arc<Function>) -> Box<TF_Function> {
        Box::new(TF_Function {
            name: to_c_string(function.name()),
            function,
        })
    }
}

/// # Safety
/// `opers` is NULL or holds `count` operations.
unsafe fn node_ids(
    owner: &TF_Graph,
    opers: *const *const TF_Operation,
    count: c_int,
    name: &str,
) -> Result<Vec<NodeId>> {
    // SAFETY: by the contract.
    unsafe {
        array(opers, count, name)?
            .iter()
            .map(|&oper| owner.node_id(oper))
            .collect()
    }
}

/// # Safety
/// `names` is NULL or holds `count` strings.
unsafe fn optional_names(
    names: *const *const c_char,
    count: c_int,
    name: &str,
) -> Result<Option<Vec<String>>> {
    // SAFETY: by the contract.
    let read = || unsafe {
        array(names, count, name)?
            .iter()
            .map(|&each| Ok(text(each, name)?.to_owned()))
            .collect()
    };
    (!names.is_null()).then(read).transpose()
}

/// Makes a function of a part of the graph `fn_body`, or returns NULL. Free it with `TF_DeleteFunction`.
///
/// The function is called `fn_name`, followed by a hash of its definition unless `append_hash_to_fn_name`
/// is 0. Its body is the `num_opers` operations in `opers`; if `num_opers` is -1, it is every operation
/// that does not make one of `inputs`. The tensors `inputs` become its arguments, and the body may read
/// nothing else from outside. It returns `outputs`, under `output_names` unless that is NULL. Neither
/// inputs nor outputs may be references. `description` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphToFunction(
    fn_body: *const TF_Graph,
    fn_name: *const c_char,
    append_hash_to_fn_name: c_uchar,
    num_opers: c_int,
    opers: *const *const TF_Operation,
    ninputs: c_int,
    inputs: *const TF_Output,
    noutputs: c_int,
    outputs: *const TF_Output,
    output_names: *const *const c_char,
    opts: *const TF_FunctionOptions,
    description: *const c_char,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Function>> {
    // SAFETY: the contract is the same.
    unsafe {
        TF_GraphToFunctionWithControlOutputs(
            fn_body,
            fn_name,
            append_hash_to_fn_name,
            num_opers,
            opers,
            ninputs,
            inputs,
            noutputs,
            outputs,
            output_names,
            0,
            null(),
            null(),
            opts,
            description,
            status,
        )
    }
}

/// Like `TF_GraphToFunction`. Each call of the function also runs `control_outputs`, which are operations
/// of its body, even if no output needs them. `control_output_names` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphToFunctionWithControlOutputs(
    fn_body: *const TF_Graph,
    fn_name: *const c_char,
    append_hash_to_fn_name: c_uchar,
    num_opers: c_int,
    opers: *const *const TF_Operation,
    ninputs: c_int,
    inputs: *const TF_Output,
    noutputs: c_int,
    outputs: *const TF_Output,
    output_names: *const *const c_char,
    ncontrol_outputs: c_int,
    control_outputs: *const *const TF_Operation,
    control_output_names: *const *const c_char,
    _opts: *const TF_FunctionOptions,
    description: *const c_char,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Function>> {
    guard(status, || {
        // SAFETY: the caller passes a graph.
        let owner = unsafe { shared(fn_body, "fn_body") }?;
        // SAFETY: the caller passes strings, and arrays of the stated lengths.
        let spec = unsafe {
            FunctionSpec {
                name: text(fn_name, "fn_name")?.to_owned(),
                append_hash: append_hash_to_fn_name != 0,
                body: (num_opers != -1)
                    .then(|| node_ids(owner, opers, num_opers, "opers"))
                    .transpose()?,
                inputs: owner.outputs(array(inputs, ninputs, "inputs")?)?,
                outputs: owner.outputs(array(outputs, noutputs, "outputs")?)?,
                output_names: optional_names(output_names, noutputs, "output_names")?,
                control_outputs: node_ids(
                    owner,
                    control_outputs,
                    ncontrol_outputs,
                    "control_outputs",
                )?,
                control_output_names: optional_names(
                    control_output_names,
                    ncontrol_outputs,
                    "control_output_names",
                )?,
                description: if description.is_null() {
                    ""
                } else {
                    text(description, "description")?
                }
                .to_owned(),
                infer_arguments: false,
            }
        };
        Ok(TF_Function::new(Arc::new(
            owner.graph().read().to_function(&spec)?,
        )))
    })
}

/// Makes a function from a serialised `FunctionDef`, or returns NULL. Free it with `TF_DeleteFunction`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_FunctionImportFunctionDef(
    proto: *const c_void,
    proto_len: usize,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Function>> {
    guard(status, || {
        // SAFETY: the caller passes that many bytes.
        let function = Function::from_encoded(unsafe { copy_bytes(proto, proto_len, "proto") }?)?;
        function.definition()?;
        Ok(TF_Function::new(Arc::new(function)))
    })
}

/// Frees a function. The graphs that it was copied to keep theirs. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteFunction(func: Option<Box<TF_Function>>) {
    delete(func);
}

/// The function's name. The string belongs to the function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_FunctionName(func: *mut TF_Function) -> *const c_char {
    // SAFETY: the caller passes a function.
    unsafe { shared(func, "func") }.map_or(null(), |func| func.name.as_ptr())
}

/// Fills the empty buffer `output_func_def` with the function, as a `FunctionDef`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_FunctionToFunctionDef(
    func: *mut TF_Function,
    output_func_def: Option<&mut TF_Buffer>,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes a function.
        let func = unsafe { shared(func, "func") }?;
        required(output_func_def, "output_func_def")?.fill(func.function.encoded())
    });
}

/// Sets one of the function's own attributes to a serialised `AttrValue`, in place of any earlier value.
/// Copies that graphs already hold do not change.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_FunctionSetAttrValueProto(
    func: Option<&mut TF_Function>,
    attr_name: *const c_char,
    proto: *const c_void,
    proto_len: usize,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        let func = required(func, "func")?;
        // SAFETY: the caller passes a name and that many bytes.
        let (name, value) = unsafe {
            (
                text(attr_name, "attr_name")?,
                copy_bytes(proto, proto_len, "proto")?,
            )
        };
        func.function = Arc::new(func.function.with_attr(name, AttrValue::decode(value)?)?);
        Ok(())
    });
}

/// Fills the empty buffer `output_attr_value` with one of the function's own attributes, as an `AttrValue`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_FunctionGetAttrValueProto(
    func: *mut TF_Function,
    attr_name: *const c_char,
    output_attr_value: Option<&mut TF_Buffer>,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes a function and a name.
        let (function, name) = unsafe {
            (
                &shared(func, "func")?.function,
                text(attr_name, "attr_name")?,
            )
        };
        let attrs = function.attrs()?;
        let value = attrs
            .require(name)
            .within(|| format!("function '{}'", function.name()))?;
        required(output_attr_value, "output_attr_value")?.fill(&value.encode()?)
    });
}

/// Copies `func` to the graph, and `grad`, unless it is NULL, as its gradient. Copying the same again does
/// nothing. It fails, changing nothing, if a name is that of an op or of a different function, or if `func`
/// has another gradient. The caller still owns both.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphCopyFunction(
    g: *mut TF_Graph,
    func: Option<&TF_Function>,
    grad: Option<&TF_Function>,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes a graph.
        let (owner, func) = (unsafe { shared(g, "g") }?, required(func, "func")?);
        owner
            .graph()
            .write()
            .add_function(&func.function, grad.map(|grad| &grad.function))
    });
}

/// The number of functions in the graph.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphNumFunctions(g: *mut TF_Graph) -> c_int {
    // SAFETY: the caller passes a graph.
    unsafe { shared(g, "g") }.map_or(0, |owner| {
        owner.graph().read().functions().iter().len() as c_int
    })
}

/// Writes copies of the graph's functions to `funcs`, at most `max_func` of them, and returns how many it
/// wrote. The caller frees each with `TF_DeleteFunction`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphGetFunctions(
    g: *mut TF_Graph,
    funcs: *mut *mut TF_Function,
    max_func: c_int,
    status: Option<&mut TF_Status>,
) -> c_int {
    guard(status, || {
        // SAFETY: the caller passes a graph, and an array with that much room.
        let (owner, slots) = unsafe { (shared(g, "g")?, out_array(funcs, max_func, "funcs")?) };
        let library = owner.graph().read().functions().clone();
        for (slot, function) in slots.iter_mut().zip(library.iter()) {
            slot.write(Box::into_raw(TF_Function::new(function.clone())));
        }
        Ok(slots.len().min(library.iter().len()) as c_int)
    })
    .unwrap_or_default()
}
