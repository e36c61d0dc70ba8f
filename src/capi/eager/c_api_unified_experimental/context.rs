//! Execution contexts, and the functions that tracing ones make.

use std::ffi::{c_char, c_int};
use std::sync::Arc;

use millrace_eager::{Mode, Trace};
use millrace_graph::Function;
use millrace_tensor::{PartialShape, Result, error};

use super::tensor::{TF_AbstractTensor, TF_OutputList};
use super::{marked, unmarked};
use crate::boundary::{array, delete, guard, shared, text};
use crate::c_api::graph::ops;
use crate::eager::c_api::context::{TFE_Context, TFE_ContextOptions, TFE_NewContext};
use crate::tf_datatype::RawDataType;
use crate::tf_status::TF_Status;

/// Where operations go: an eager context runs them, and a tracing context adds them to a function.
pub struct TF_ExecutionContext;

/// A function whose tracing is complete.
pub struct TF_AbstractFunction(Arc<Function>);

/// What is known of a shape.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct TF_Shape {
    /// The rank, or -1 if that is unknown.
    pub num_dims: c_int,
    /// That many sizes, each -1 if it is unknown.
    pub dim_sizes: *mut i64,
}

impl TF_ExecutionContext {
    /// # Safety
    /// `ctx` is NULL or valid for `'a`.
    pub(super) unsafe fn mode<'a>(ctx: *mut Self) -> Result<Mode<'a>> {
        // SAFETY: by the contract.
        unsafe {
            match unmarked(ctx) {
                Some(trace) => Ok(Mode::Traced(&*trace)),
                None => TFE_Context::get(ctx.cast()).map(Mode::Eager),
            }
        }
    }

    fn trace(ctx: *mut Self) -> Result<*mut Trace> {
        unmarked(ctx).ok_or_else(|| error!(InvalidArgument, "this needs a tracing context"))
    }
}

/// Chooses the tracer. The only one is "graphdef", which is also the default.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetTracingImplementation(
    name: *const c_char,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes a string or NULL.
        Trace::check_engine(unsafe { text(name, "name") }?)
    });
}

/// Makes a context that traces the function `fn_name`, or returns NULL. End it with `TF_FinalizeFunction`
/// or `TF_DeleteExecutionContext`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CreateFunction(
    fn_name: *const c_char,
    status: Option<&mut TF_Status>,
) -> *mut TF_ExecutionContext {
    guard(status, || {
        // SAFETY: the caller passes a string or NULL.
        Trace::new(ops().clone(), unsafe { text(fn_name, "fn_name") }?).map(marked)
    })
    .unwrap_or_default()
}

/// Makes a context that runs operations at once, or returns NULL. Free it with `TF_DeleteExecutionContext`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewEagerExecutionContext(
    options: *mut TFE_ContextOptions,
    status: Option<&mut TF_Status>,
) -> *mut TF_ExecutionContext {
    // SAFETY: the caller passes options or NULL.
    let context = TFE_NewContext(unsafe { options.as_ref() }, status);
    context.map(Box::into_raw).unwrap_or_default().cast()
}

/// Frees a context of either kind. Its operations may then only be deleted. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteExecutionContext(ctx: *mut TF_ExecutionContext) {
    // SAFETY: the caller gives up a context, which is a box of the one type or the other.
    guard(None, || unsafe {
        match unmarked::<Trace, _>(ctx) {
            Some(trace) => Box::from_raw(trace).abandon(),
            None if ctx.is_null() => {}
            None => drop(Box::from_raw(ctx.cast::<TFE_Context>())),
        }
        Ok(())
    });
}

/// An eager context as the `TFE_` functions know it. It is the same object, so free only one of the two.
/// Returns NULL for a tracing context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ExecutionContextGetTFEContext(
    ctx: *mut TF_ExecutionContext,
    status: Option<&mut TF_Status>,
) -> *mut TFE_Context {
    guard(status, || {
        // SAFETY: the caller passes a context or NULL.
        match unsafe { TF_ExecutionContext::mode(ctx) }? {
            Mode::Eager(_) => Ok(ctx.cast()),
            Mode::Traced(_) => Err(error!(InvalidArgument, "Not an eager context.")),
        }
    })
    .unwrap_or_default()
}

/// Adds the next parameter of the function that `func` traces. Free the result with
/// `TF_DeleteAbstractTensor`. Returns NULL on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AddFunctionParameter(
    func: *mut TF_ExecutionContext,
    dtype: RawDataType,
    shape: TF_Shape,
    status: Option<&mut TF_Status>,
) -> *mut TF_AbstractTensor {
    // SAFETY: the caller passes a context or NULL, and that many sizes.
    guard(status, || unsafe {
        let trace = &*TF_ExecutionContext::trace(func)?;
        let shape = match shape.num_dims {
            -1 => PartialShape::unknown(),
            rank => PartialShape::from_i64(array(shape.dim_sizes, rank, "dim_sizes")?)?,
        };
        (trace.add_parameter(dtype.get()?, shape)).map(TF_AbstractTensor::give)
    })
    .unwrap_or_default()
}

/// Makes the function that `ctx` has traced, with the tensors of `outputs` as its results. It frees `ctx`
/// even if it fails, unless that is an eager context. The list and its tensors stay the caller's. Free the
/// function with `TF_DeleteAbstractFunction`. Returns NULL on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_FinalizeFunction(
    ctx: *mut TF_ExecutionContext,
    outputs: *mut TF_OutputList,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_AbstractFunction>> {
    // SAFETY: the caller gives up a context, and passes a list of valid tensors; either may be NULL.
    guard(status, || unsafe {
        let trace = Box::from_raw(TF_ExecutionContext::trace(ctx)?);
        let results = (shared(outputs, "outputs"))
            .and_then(|list| TF_AbstractTensor::share_all(&list.tensors))
            .inspect_err(|_| trace.abandon())?;
        Ok(Box::new(TF_AbstractFunction(
            trace.finish(&results)?.into(),
        )))
    })
}

/// Frees a function. Contexts in which it is registered keep it. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteAbstractFunction(func: Option<Box<TF_AbstractFunction>>) {
    delete(func);
}

/// Lets operations of `ctx` have the function's name as their type. In an eager context it is
/// `TFE_ContextAddFunction`, which `TFE_ContextRemoveFunction` undoes. A function that calls another
/// runs only where both are registered.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ExecutionContextRegisterFunction(
    ctx: *mut TF_ExecutionContext,
    func: *mut TF_AbstractFunction,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context and a function, or NULL.
    guard(status, || unsafe {
        TF_ExecutionContext::mode(ctx)?.register(&shared(func, "func")?.0)
    });
}
