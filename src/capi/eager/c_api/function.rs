//! The functions of a context.

use std::ffi::{c_char, c_uchar};
use std::sync::Arc;

use millrace_graph::Function;

use super::context::TFE_Context;
use crate::boundary::{copy_bytes, shared, text};
use crate::c_api::function::TF_Function;
use crate::tf_status::TF_Status;

/// Like `TFE_ContextAddFunction`, for a serialised `FunctionDef`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextAddFunctionDef(
    ctx: *mut TFE_Context,
    serialized_function_def: *const c_char,
    size: usize,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context and that many bytes.
    unsafe {
        TFE_Context::with(ctx, status, |context| {
            let encoded = copy_bytes(
                serialized_function_def.cast(),
                size,
                "serialized_function_def",
            )?;
            let function = Function::from_encoded(encoded)?;
            function.definition()?;
            context.add_function(Arc::new(function))
        })
    };
}

/// Lets `TFE_NewOp` and attributes name a copy of `function`. A call is optimised as a session's run is.
/// The same function may be added again, and must then be removed as often. It fails if the name is that
/// of an op or of a different function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextAddFunction(
    ctx: *mut TFE_Context,
    function: *mut TF_Function,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context and a function.
    unsafe {
        TFE_Context::with(ctx, status, |context| {
            context.add_function(shared(function, "function")?.function.clone())
        })
    };
}

/// Undoes one addition of a function. After the last, nothing can call it and its name is free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextRemoveFunction(
    ctx: *mut TFE_Context,
    name: *const c_char,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context and a name.
    unsafe {
        TFE_Context::with(ctx, status, |context| {
            context.remove_function(text(name, "name")?)
        })
    };
}

/// 1 if the context has a function called `name`, otherwise 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextHasFunction(
    ctx: *mut TFE_Context,
    name: *const c_char,
) -> c_uchar {
    // SAFETY: the caller passes a context and a name.
    let found =
        unsafe { TFE_Context::with(ctx, None, |context| context.function(text(name, "name")?)) };
    found.is_some().into()
}
