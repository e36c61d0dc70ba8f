//! Setting the attributes of an operation that is being built. Every value is copied.

use std::ffi::{c_char, c_int, c_uchar, c_void};

use millrace_graph::{AttrValue, FunctionRef, TensorAttr};
use millrace_proto::{Message, decode, partial_shape_from_proto, tensor_to_proto};
use millrace_tensor::{PartialShape, Result, ResultExt, error};

use super::description::TF_OperationDescription;
use super::tensor_shape::read_partial_shape;
use crate::boundary::{array, copy_bytes, guard, required, shared, text};
use crate::tf_datatype::RawDataType;
use crate::tf_status::TF_Status;
use crate::tf_tensor::TF_Tensor;

/// # Safety
/// `attr_name` is NULL or a string.
unsafe fn try_set<T: Into<AttrValue>>(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: *const c_char,
    value: impl FnOnce() -> Result<T>,
) -> Result<()> {
    // SAFETY: by the contract.
    let name = unsafe { text(attr_name, "attr_name") }?;
    let value = value()
        .map(Into::into)
        .within(|| format!("attr '{name}'"))?;
    required(desc, "desc")?.set_attr(name, value)
}

/// Like [`try_set`], for the functions that have no status.
///
/// # Safety
/// `attr_name` is NULL or a string.
unsafe fn set<T: Into<AttrValue>>(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: *const c_char,
    value: impl FnOnce() -> Result<T>,
) {
    // SAFETY: by the contract.
    TF_OperationDescription::edit(desc, |desc| unsafe {
        try_set(Some(desc), attr_name, value)
    });
}

/// Converts each item of an array.
///
/// # Safety
/// `values` is NULL or holds `count` items.
pub(crate) unsafe fn list<T: Copy, U>(
    values: *const T,
    count: c_int,
    convert: impl Fn(T) -> Result<U>,
) -> Result<Vec<U>> {
    // SAFETY: by the contract.
    unsafe { array(values, count, "values") }?
        .iter()
        .copied()
        .map(convert)
        .collect()
}

/// Converts each item of a list that comes as an array of pointers and one of lengths.
///
/// # Safety
/// `starts` and `lengths` are NULL or hold `count` items each.
pub(crate) unsafe fn nested_list<T: Copy, L: Copy, U>(
    starts: *const T,
    lengths: *const L,
    count: c_int,
    convert: impl Fn(T, L) -> Result<U>,
) -> Result<Vec<U>> {
    // SAFETY: by the contract.
    let (starts, lengths) = unsafe {
        (
            array(starts, count, "values")?,
            array(lengths, count, "lengths")?,
        )
    };
    starts
        .iter()
        .zip(lengths)
        .map(|(&start, &length)| convert(start, length))
        .collect()
}

/// # Safety
/// `proto` is NULL or holds `length` bytes.
unsafe fn read_shape_proto(proto: *const c_void, length: usize) -> Result<PartialShape> {
    // SAFETY: by the contract.
    partial_shape_from_proto(&decode(unsafe { copy_bytes(proto, length, "proto") }?)?)
}

/// The attribute is kept encoded, so that no later change to the caller's tensor can reach it.
///
/// # Safety
/// `tensor` is NULL or valid.
pub(crate) unsafe fn read_tensor(tensor: *mut TF_Tensor) -> Result<TensorAttr> {
    // SAFETY: by the contract.
    let proto = tensor_to_proto(unsafe { shared(tensor, "value") }?.tensor())?;
    Ok(TensorAttr::from_encoded(proto.encode_to_vec().into()))
}

/// # Safety
/// `name` is NULL or holds `length` bytes.
pub(crate) unsafe fn read_function(name: *const c_char, length: usize) -> Result<FunctionRef> {
    // SAFETY: by the contract.
    let name = str::from_utf8(unsafe { array(name.cast(), length, "value") }?);
    Ok(FunctionRef::new(name.map_err(|_| {
        error!(InvalidArgument, "the function's name is not UTF-8")
    })?))
}

/// Sets an attribute to `length` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrString(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: *const c_char,
    value: *const c_void,
    length: usize,
) {
    // SAFETY: the caller passes a name and that many bytes.
    unsafe { set(desc, attr_name, || copy_bytes(value, length, "value")) }
}

/// Sets an attribute to a list of strings, of which `values[i]` has `lengths[i]` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrStringList(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: *const c_char,
    values: *const *const c_void,
    lengths: *const usize,
    num_values: c_int,
) {
    // SAFETY: the caller passes a name and arrays of those lengths.
    unsafe {
        set(desc, attr_name, || {
            nested_list(values, lengths, num_values, |value, length| {
                copy_bytes(value, length, "values")
            })
        })
    }
}

/// Sets an attribute to an integer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrInt(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: *const c_char,
    value: i64,
) {
    // SAFETY: the caller passes a name.
    unsafe { set(desc, attr_name, || Ok(value)) }
}

/// Sets an attribute to a list of integers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrIntList(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: *const c_char,
    values: *const i64,
    num_values: c_int,
) {
    // SAFETY: the caller passes a name and that many values.
    unsafe { set(desc, attr_name, || list(values, num_values, Ok)) }
}

/// Sets an attribute to a float.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrFloat(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: *const c_char,
    value: f32,
) {
    // SAFETY: the caller passes a name.
    unsafe { set(desc, attr_name, || Ok(value)) }
}

/// Sets an attribute to a list of floats.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrFloatList(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: *const c_char,
    values: *const f32,
    num_values: c_int,
) {
    // SAFETY: the caller passes a name and that many values.
    unsafe { set(desc, attr_name, || list(values, num_values, Ok)) }
}

/// Sets an attribute to false if `value` is 0, and otherwise to true.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrBool(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: *const c_char,
    value: c_uchar,
) {
    // SAFETY: the caller passes a name.
    unsafe { set(desc, attr_name, || Ok(value != 0)) }
}

/// Sets an attribute to a list of truth values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrBoolList(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: *const c_char,
    values: *const c_uchar,
    num_values: c_int,
) {
    // SAFETY: the caller passes a name and that many values.
    unsafe {
        set(desc, attr_name, || {
            list(values, num_values, |value| Ok(value != 0))
        })
    }
}

/// Sets an attribute to a data type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrType(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: *const c_char,
    value: RawDataType,
) {
    // SAFETY: the caller passes a name.
    unsafe { set(desc, attr_name, || value.get()) }
}

/// Sets an attribute to a list of data types.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrTypeList(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: *const c_char,
    values: *const RawDataType,
    num_values: c_int,
) {
    // SAFETY: the caller passes a name and that many values.
    unsafe {
        set(desc, attr_name, || {
            list(values, num_values, RawDataType::get)
        })
    }
}

/// Sets an attribute to stand for the attribute called `placeholder` of the function that
/// `TF_GraphToFunction` will make of this operation.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrPlaceholder(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: *const c_char,
    placeholder: *const c_char,
) {
    // SAFETY: the caller passes a name and a placeholder.
    unsafe {
        set(desc, attr_name, || {
            Ok(AttrValue::Placeholder(
                text(placeholder, "placeholder")?.into(),
            ))
        })
    }
}

/// Sets an attribute to the function whose name is the `length` bytes at `value`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrFuncName(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: *const c_char,
    value: *const c_char,
    length: usize,
) {
    // SAFETY: the caller passes a name and that many bytes.
    unsafe { set(desc, attr_name, || read_function(value, length)) }
}

/// Sets an attribute to a shape. A size of -1 is unknown, and so is the rank if `num_dims` is -1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrShape(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: *const c_char,
    dims: *const i64,
    num_dims: c_int,
) {
    // SAFETY: the caller passes a name and that many sizes.
    unsafe { set(desc, attr_name, || read_partial_shape(dims, num_dims)) }
}

/// Sets an attribute to a list of shapes, each `dims[i]` and `num_dims[i]` as for
/// `TF_SetAttrShape`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrShapeList(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: *const c_char,
    dims: *const *const i64,
    num_dims: *const c_int,
    num_shapes: c_int,
) {
    // SAFETY: the caller passes a name and arrays of those lengths.
    unsafe {
        set(desc, attr_name, || {
            nested_list(dims, num_dims, num_shapes, |dims, rank| {
                read_partial_shape(dims, rank)
            })
        })
    }
}

/// Sets an attribute to the shape in a serialised `TensorShapeProto`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrTensorShapeProto(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: *const c_char,
    proto: *const c_void,
    proto_len: usize,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a name and that many bytes.
    guard(status, || unsafe {
        try_set(desc, attr_name, || read_shape_proto(proto, proto_len))
    });
}

/// Sets an attribute to a list of shapes, each a serialised `TensorShapeProto`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrTensorShapeProtoList(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: *const c_char,
    protos: *const *const c_void,
    proto_lens: *const usize,
    num_shapes: c_int,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a name and arrays of those lengths.
    guard(status, || unsafe {
        try_set(desc, attr_name, || {
            nested_list(protos, proto_lens, num_shapes, |proto, length| {
                read_shape_proto(proto, length)
            })
        })
    });
}

/// Sets an attribute to a copy of a tensor. The caller still owns `value`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrTensor(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: *const c_char,
    value: *mut TF_Tensor,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a name and a tensor.
    guard(status, || unsafe {
        try_set(desc, attr_name, || read_tensor(value))
    });
}

/// Sets an attribute to a list of copies of tensors. The caller still owns `values`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrTensorList(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: *const c_char,
    values: *const *mut TF_Tensor,
    num_values: c_int,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a name and that many tensors.
    guard(status, || unsafe {
        try_set(desc, attr_name, || {
            list(values, num_values, |value| read_tensor(value))
        })
    });
}

/// Sets an attribute to any value, given as a serialised `AttrValue`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttrValueProto(
    desc: Option<&mut TF_OperationDescription>,
    attr_name: *const c_char,
    proto: *const c_void,
    proto_len: usize,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a name and that many bytes.
    guard(status, || unsafe {
        try_set(desc, attr_name, || {
            AttrValue::decode(copy_bytes(proto, proto_len, "proto")?)
        })
    });
}
