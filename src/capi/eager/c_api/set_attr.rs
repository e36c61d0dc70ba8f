//! Setting the attributes of an op. Every value is copied.

use std::ffi::{c_char, c_int, c_uchar, c_void};

use millrace_eager::Attr;
use millrace_graph::AttrValue;
use millrace_tensor::{Result, ResultExt};

use super::op::TFE_Op;
use crate::boundary::{array, copy_bytes, guard, required, shared, text};
use crate::c_api::set_attr::{list, nested_list, read_function, read_tensor};
use crate::c_api::tensor_shape::read_partial_shape;
use crate::tf_datatype::RawDataType;
use crate::tf_status::TF_Status;
use crate::tf_tensor::TF_Tensor;

/// # Safety
/// `attr_name` is NULL or a string.
#[inline]
unsafe fn try_set(
    op: &mut TFE_Op,
    attr_name: *const c_char,
    value: Result<Attr<'_>>,
) -> Result<()> {
    // SAFETY: by the contract.
    let name = unsafe { text(attr_name, "attr_name") }?;
    op.op
        .set_attr(name, value.within(|| format!("attr '{name}'"))?)
}

/// Sets a value that has no short form in [`Attr`].
///
/// # Safety
/// `attr_name` is NULL or a string.
pub(crate) unsafe fn try_set_other(
    op: Option<&mut TFE_Op>,
    attr_name: *const c_char,
    value: Result<impl Into<AttrValue>>,
) -> Result<()> {
    let value = value.map(Into::into);
    let value = value.as_ref().map(Attr::Other).map_err(Clone::clone);
    // SAFETY: by the contract.
    unsafe { try_set(required(op, "op")?, attr_name, value) }
}

/// The whole body of a function that changes an op and has no status: `TFE_Execute` reports its failure.
#[inline]
pub(crate) fn edit(op: Option<&mut TFE_Op>, change: impl FnOnce(&mut TFE_Op) -> Result<()>) {
    guard(None, || {
        let op = required(op, "op")?;
        change(op).inspect_err(|error| op.op.fail(error.clone()))
    });
}

/// Like [`try_set_other`], for the functions that have no status.
///
/// # Safety
/// `attr_name` is NULL or a string.
unsafe fn set_other<T: Into<AttrValue>>(
    op: Option<&mut TFE_Op>,
    attr_name: *const c_char,
    value: impl FnOnce() -> Result<T>,
) {
    // SAFETY: by the contract.
    edit(op, |op| unsafe {
        try_set_other(Some(op), attr_name, value())
    });
}

/// Sets an attribute to `length` bytes.
///
/// As with every `TFE_OpSetAttr` function, an attribute keeps its first value, even one that followed from an
/// input, and `TFE_Execute` reports a value that is not valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpSetAttrString(
    op: Option<&mut TFE_Op>,
    attr_name: *const c_char,
    value: *const c_void,
    length: usize,
) {
    // SAFETY: the caller passes a name and that many bytes.
    edit(op, |op| unsafe {
        try_set(
            op,
            attr_name,
            array(value.cast(), length, "value").map(Attr::String),
        )
    });
}

/// Sets an attribute to an integer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpSetAttrInt(
    op: Option<&mut TFE_Op>,
    attr_name: *const c_char,
    value: i64,
) {
    // SAFETY: the caller passes a name.
    edit(op, |op| unsafe {
        try_set(op, attr_name, Ok(Attr::Int(value)))
    });
}

/// Sets an attribute to a float.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpSetAttrFloat(
    op: Option<&mut TFE_Op>,
    attr_name: *const c_char,
    value: f32,
) {
    // SAFETY: the caller passes a name.
    edit(op, |op| unsafe {
        try_set(op, attr_name, Ok(Attr::Float(value)))
    });
}

/// Sets an attribute to false if `value` is 0, and otherwise to true.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpSetAttrBool(
    op: Option<&mut TFE_Op>,
    attr_name: *const c_char,
    value: c_uchar,
) {
    // SAFETY: the caller passes a name.
    edit(op, |op| unsafe {
        try_set(op, attr_name, Ok(Attr::Bool(value != 0)))
    });
}

/// Sets an attribute to a data type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpSetAttrType(
    op: Option<&mut TFE_Op>,
    attr_name: *const c_char,
    value: RawDataType,
) {
    // SAFETY: the caller passes a name.
    edit(op, |op| unsafe {
        try_set(op, attr_name, value.get().map(Attr::Type))
    });
}

/// Sets an attribute to a shape. A size of -1 is unknown, and so is the rank if `num_dims` is -1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpSetAttrShape(
    op: Option<&mut TFE_Op>,
    attr_name: *const c_char,
    dims: *const i64,
    num_dims: c_int,
    out_status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a name and that many sizes.
    guard(out_status, || unsafe {
        try_set_other(op, attr_name, read_partial_shape(dims, num_dims))
    });
}

/// Sets an attribute to the function that `value` would call, with the attributes that `value` has.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpSetAttrFunction(
    op: *mut TFE_Op,
    attr_name: *const c_char,
    value: *const TFE_Op,
) {
    // SAFETY: the caller passes two ops and a name. They may be one op, so `value` is read first.
    guard(None, || unsafe {
        let function = shared(value, "value").and_then(TFE_Op::as_function);
        set_other(op.as_mut(), attr_name, || function);
        Ok(())
    });
}

/// Sets an attribute to the function whose name is the `length` bytes at `data`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpSetAttrFunctionName(
    op: Option<&mut TFE_Op>,
    attr_name: *const c_char,
    data: *const c_char,
    length: usize,
) {
    // SAFETY: the caller passes a name and that many bytes.
    unsafe { set_other(op, attr_name, || read_function(data, length)) }
}

/// Sets an attribute to a copy of a tensor. The caller still owns `tensor`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpSetAttrTensor(
    op: Option<&mut TFE_Op>,
    attr_name: *const c_char,
    tensor: *mut TF_Tensor,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a name and a tensor.
    guard(status, || unsafe {
        try_set_other(op, attr_name, read_tensor(tensor))
    });
}

/// Sets an attribute to a list of strings, of which `values[i]` has `lengths[i]` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpSetAttrStringList(
    op: Option<&mut TFE_Op>,
    attr_name: *const c_char,
    values: *const *const c_void,
    lengths: *const usize,
    num_values: c_int,
) {
    // SAFETY: the caller passes a name and arrays of those lengths.
    unsafe {
        set_other(op, attr_name, || {
            nested_list(values, lengths, num_values, |value, length| {
                copy_bytes(value, length, "values")
            })
        })
    }
}

/// Sets an attribute to a list of integers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpSetAttrIntList(
    op: Option<&mut TFE_Op>,
    attr_name: *const c_char,
    values: *const i64,
    num_values: c_int,
) {
    // SAFETY: the caller passes a name and that many values.
    edit(op, |op| unsafe {
        try_set(
            op,
            attr_name,
            array(values, num_values, "values").map(Attr::Ints),
        )
    });
}

/// Sets an attribute to a list of floats.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpSetAttrFloatList(
    op: Option<&mut TFE_Op>,
    attr_name: *const c_char,
    values: *const f32,
    num_values: c_int,
) {
    // SAFETY: the caller passes a name and that many values.
    unsafe { set_other(op, attr_name, || list(values, num_values, Ok)) }
}

/// Sets an attribute to a list of truth values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpSetAttrBoolList(
    op: Option<&mut TFE_Op>,
    attr_name: *const c_char,
    values: *const c_uchar,
    num_values: c_int,
) {
    // SAFETY: the caller passes a name and that many values.
    unsafe {
        set_other(op, attr_name, || {
            list(values, num_values, |value| Ok(value != 0))
        })
    }
}

/// Sets an attribute to a list of data types.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpSetAttrTypeList(
    op: Option<&mut TFE_Op>,
    attr_name: *const c_char,
    values: *const RawDataType,
    num_values: c_int,
) {
    // SAFETY: the caller passes a name and that many values.
    unsafe { set_other(op, attr_name, || list(values, num_values, RawDataType::get)) }
}

/// Sets an attribute to a list of shapes, each `dims[i]` and `num_dims[i]` as for `TFE_OpSetAttrShape`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpSetAttrShapeList(
    op: Option<&mut TFE_Op>,
    attr_name: *const c_char,
    dims: *mut *const i64,
    num_dims: *const c_int,
    num_values: c_int,
    out_status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a name and arrays of those lengths.
    guard(out_status, || unsafe {
        let shapes = nested_list(dims, num_dims, num_values, |dims, rank| {
            read_partial_shape(dims, rank)
        });
        try_set_other(op, attr_name, shapes)
    });
}

/// Sets an attribute to a list of functions, each as for `TFE_OpSetAttrFunction`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpSetAttrFunctionList(
    op: *mut TFE_Op,
    attr_name: *const c_char,
    value: *mut *const TFE_Op,
    num_values: c_int,
) {
    // SAFETY: the caller passes an op, a name and that many ops. The op may be among them, so they are read first.
    guard(None, || unsafe {
        let functions = list(value, num_values, |each| {
            shared(each, "value")?.as_function()
        });
        set_other(op.as_mut(), attr_name, || functions);
        Ok(())
    });
}
