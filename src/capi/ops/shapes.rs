//! What a shape function can call. Handles hold values, so most functions need no context.

use std::ffi::{c_char, c_int};
use std::ops::RangeInclusive;

use millrace_graph::{Attrs, ShapeContext};
use millrace_plugins::shapes;
use millrace_tensor::{Code, Dim, PartialShape, Result, error, try_vec};

use crate::boundary::{delete, guard, required, shared, text, write_items};
use crate::c_api::tensor_shape::c_rank;
use crate::tf_datatype::RawDataType;
use crate::tf_status::TF_Status;

/// One node, as its op's shape function sees it. It is valid until that function returns.
pub struct TF_ShapeInferenceContext {
    attrs: Attrs,
    inputs: Vec<PartialShape>,
    outputs: Vec<PartialShape>,
}

/// A shape, whose rank or sizes may be unknown.
#[derive(Default)]
pub struct TF_ShapeHandle(PartialShape);

/// The size of one dimension, which may be unknown.
#[derive(Default)]
pub struct TF_DimensionHandle(Dim);

/// Applies a plugin's shape function. The outputs that it does not set are unknown.
///
/// # Safety
/// `function` is such a function.
pub(super) unsafe fn infer(
    function: unsafe extern "C" fn(*mut TF_ShapeInferenceContext, *mut TF_Status),
    cx: &ShapeContext<'_>,
) -> Result<Vec<PartialShape>> {
    let mut context = TF_ShapeInferenceContext {
        attrs: cx.attrs().clone(),
        inputs: (0..cx.input_count()).map(|i| cx.shape(i).clone()).collect(),
        outputs: try_vec(cx.output_count())?,
    };
    (context.outputs).resize(cx.output_count(), PartialShape::unknown());
    // SAFETY: by the contract.
    TF_Status::lend(|status| unsafe { function(&raw mut context, status) })?;
    Ok(context.outputs)
}

fn place(i: c_int, shapes: &[PartialShape], side: &str) -> Result<usize> {
    (usize::try_from(i).ok().filter(|&i| i < shapes.len()))
        .ok_or_else(|| error!(InvalidArgument, "{side} index out of range: {i}"))
}

/// Sets `result`, which may be `source` itself, to what `make` makes of that.
///
/// # Safety
/// Both are NULL or handles.
unsafe fn derive(
    source: *mut TF_ShapeHandle,
    result: *mut TF_ShapeHandle,
    status: Option<&mut TF_Status>,
    make: impl FnOnce(&PartialShape) -> Result<PartialShape>,
) {
    // SAFETY: by the contract; `source` is no longer in use when `result` is written.
    guard(status, || unsafe {
        let shape = make(&shared(source, "handle")?.0)?;
        required(result.as_mut(), "result")?.0 = shape;
        Ok(())
    });
}

/// # Safety
/// As for [`derive`].
unsafe fn with_rank(
    handle: *mut TF_ShapeHandle,
    ranks: RangeInclusive<i64>,
    result: *mut TF_ShapeHandle,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: by the contract.
    unsafe {
        derive(handle, result, status, |shape| {
            shapes::with_rank(shape, ranks)
        })
    }
}

/// The number of inputs, with each tensor of a list counted.
#[unsafe(no_mangle)]
pub extern "C" fn TF_ShapeInferenceContextNumInputs(
    ctx: Option<&mut TF_ShapeInferenceContext>,
) -> i64 {
    ctx.map_or(0, |ctx| ctx.inputs.len() as i64)
}

/// Makes a shape of unknown rank. Free it with `TF_DeleteShapeHandle`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_NewShapeHandle() -> Box<TF_ShapeHandle> {
    Box::default()
}

/// Frees a shape. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteShapeHandle(handle: Option<Box<TF_ShapeHandle>>) {
    delete(handle);
}

/// Makes an unknown size. Free it with `TF_DeleteDimensionHandle`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_NewDimensionHandle() -> Box<TF_DimensionHandle> {
    Box::default()
}

/// Frees a size. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteDimensionHandle(handle: Option<Box<TF_DimensionHandle>>) {
    delete(handle);
}

/// Sets `handle` to the shape of input `i`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_ShapeInferenceContextGetInput(
    ctx: Option<&mut TF_ShapeInferenceContext>,
    i: c_int,
    handle: Option<&mut TF_ShapeHandle>,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        let inputs = &required(ctx, "ctx")?.inputs;
        required(handle, "handle")?.0 = inputs[place(i, inputs, "input")?].clone();
        Ok(())
    });
}

/// Gives output `i` a copy of the shape.
#[unsafe(no_mangle)]
pub extern "C" fn TF_ShapeInferenceContextSetOutput(
    ctx: Option<&mut TF_ShapeInferenceContext>,
    i: c_int,
    handle: Option<&mut TF_ShapeHandle>,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        let outputs = &mut required(ctx, "ctx")?.outputs;
        let i = place(i, outputs, "output")?;
        outputs[i] = required(handle, "handle")?.0.clone();
        Ok(())
    });
}

/// Makes the shape of every output unknown.
#[unsafe(no_mangle)]
pub extern "C" fn TF_ShapeInferenceContextSetUnknownShape(
    ctx: Option<&mut TF_ShapeInferenceContext>,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        required(ctx, "ctx").map(|ctx| ctx.outputs.fill(PartialShape::unknown()))
    });
}

/// Makes the shape of a scalar. Free it with `TF_DeleteShapeHandle`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_ShapeInferenceContextScalar(
    _ctx: Option<&mut TF_ShapeInferenceContext>,
) -> Box<TF_ShapeHandle> {
    Box::new(TF_ShapeHandle(PartialShape::scalar()))
}

/// Makes the shape of a vector, whose size is unknown if it is `(size_t)-1`. Free it with `TF_DeleteShapeHandle`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_ShapeInferenceContextVectorFromSize(
    _ctx: Option<&mut TF_ShapeInferenceContext>,
    size: usize,
) -> Box<TF_ShapeHandle> {
    let size = i64::try_from(size).is_ok().then_some(size);
    Box::new(TF_ShapeHandle(PartialShape::new([size])))
}

/// Writes an attribute that is a data type to `*val`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ShapeInferenceContext_GetAttrType(
    ctx: Option<&mut TF_ShapeInferenceContext>,
    attr_name: *const c_char,
    val: *mut RawDataType,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a name and room for the answer.
    guard(status, || unsafe {
        let (attrs, name) = (&required(ctx, "ctx")?.attrs, text(attr_name, "attr_name")?);
        (attrs.require(name)).map_err(|error| error.with_code(Code::NotFound))?;
        write_items(val, 1, "val", [attrs.dtype(name)?.into()])
    });
}

/// The rank, or -1 if it is unknown.
#[unsafe(no_mangle)]
pub extern "C" fn TF_ShapeInferenceContextRank(
    _ctx: Option<&mut TF_ShapeInferenceContext>,
    handle: Option<&mut TF_ShapeHandle>,
) -> i64 {
    handle.map_or(-1, |handle| c_rank(&handle.0).into())
}

/// 1 if the rank is known, otherwise 0.
#[unsafe(no_mangle)]
pub extern "C" fn TF_ShapeInferenceContextRankKnown(
    ctx: Option<&mut TF_ShapeInferenceContext>,
    handle: Option<&mut TF_ShapeHandle>,
) -> c_int {
    (TF_ShapeInferenceContextRank(ctx, handle) >= 0).into()
}

/// Sets `result` to the shape with this rank, or fails if it is known to have another.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ShapeInferenceContextWithRank(
    _ctx: Option<&mut TF_ShapeInferenceContext>,
    handle: *mut TF_ShapeHandle,
    rank: i64,
    result: *mut TF_ShapeHandle,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes handles.
    unsafe { with_rank(handle, rank..=rank, result, status) }
}

/// Sets `result` to the shape, or fails if its rank is known to be lower.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ShapeInferenceContextWithRankAtLeast(
    _ctx: Option<&mut TF_ShapeInferenceContext>,
    handle: *mut TF_ShapeHandle,
    rank: i64,
    result: *mut TF_ShapeHandle,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes handles.
    unsafe { with_rank(handle, rank..=i64::MAX, result, status) }
}

/// Sets `result` to the shape, or fails if its rank is known to be higher.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ShapeInferenceContextWithRankAtMost(
    _ctx: Option<&mut TF_ShapeInferenceContext>,
    handle: *mut TF_ShapeHandle,
    rank: i64,
    result: *mut TF_ShapeHandle,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes handles.
    unsafe { with_rank(handle, i64::MIN..=rank, result, status) }
}

/// Sets `result` to the size of dimension `i`, counted from the end if negative; unknown if there is none.
#[unsafe(no_mangle)]
pub extern "C" fn TF_ShapeInferenceContextDim(
    _ctx: Option<&mut TF_ShapeInferenceContext>,
    shape_handle: Option<&mut TF_ShapeHandle>,
    i: i64,
    result: Option<&mut TF_DimensionHandle>,
) {
    if let Some(result) = result {
        result.0 = shape_handle.and_then(|shape| shapes::dim(&shape.0, i));
    }
}

/// Sets `result` to the dimensions from `start` up to `end`. Each is counted from the end if negative, and cut to the rank.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ShapeInferenceContextSubshape(
    _ctx: Option<&mut TF_ShapeInferenceContext>,
    shape_handle: *mut TF_ShapeHandle,
    start: i64,
    end: i64,
    result: *mut TF_ShapeHandle,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes handles.
    unsafe {
        derive(shape_handle, result, status, |shape| {
            shapes::subshape(shape, start, end)
        })
    }
}

/// Sets `result` to the dimensions of `first` followed by those of `second`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ShapeInferenceContextConcatenateShapes(
    _ctx: Option<&mut TF_ShapeInferenceContext>,
    first: *mut TF_ShapeHandle,
    second: *mut TF_ShapeHandle,
    result: *mut TF_ShapeHandle,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes handles.
    unsafe {
        derive(first, result, status, |first| {
            shapes::concatenate(first, &shared(second, "second")?.0)
        })
    }
}

/// 1 if the size is known, otherwise 0.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DimensionHandleValueKnown(
    dim_handle: Option<&mut TF_DimensionHandle>,
) -> c_int {
    (TF_DimensionHandleValue(dim_handle) >= 0).into()
}

/// The size, or -1 if it is unknown.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DimensionHandleValue(dim_handle: Option<&mut TF_DimensionHandle>) -> i64 {
    dim_handle
        .and_then(|dim| dim.0)
        .map_or(-1, |size| size as i64)
}
