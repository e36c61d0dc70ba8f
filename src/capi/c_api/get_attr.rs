//! Reading the attributes of an operation.

use std::ffi::{c_char, c_int, c_uchar, c_void};
use std::mem::MaybeUninit;

use millrace_graph::{Attrs, TensorAttr};
use millrace_proto::{Bytes, Message, partial_shape_to_proto};
use millrace_tensor::{Code, PartialShape, Result, Tensor, error};

use super::graph::TF_Operation;
use super::tensor_shape::{c_rank, c_sizes};
use crate::boundary::{guard, out_array, required, text, write_items};
use crate::tf_buffer::{TF_Buffer, TF_NewBuffer};
use crate::tf_datatype::RawDataType;
use crate::tf_status::TF_Status;
use crate::tf_tensor::TF_Tensor;

/// Calls `read` with the operation's attributes and the name of one that it has. If it has none of
/// that name the code is `if_missing`, which in TensorFlow differs from function to function.
///
/// # Safety
/// `oper` and `attr_name` are NULL or valid.
unsafe fn get(
    oper: *mut TF_Operation,
    attr_name: *const c_char,
    status: Option<&mut TF_Status>,
    if_missing: Code,
    read: impl FnOnce(&Attrs, &str) -> Result<()>,
) {
    // SAFETY: by the contract.
    guard(status, || unsafe {
        let name = text(attr_name, "attr_name")?;
        TF_Operation::read(oper, |_, _, node| {
            (node
                .attrs()
                .require(name)
                .map_err(|error| error.with_code(if_missing)))
            .and_then(|_| read(node.attrs(), name))
            .map_err(|error| error.within(format_args!("operation '{}'", node.name())))
        })
    });
}

/// Makes an object for each of the first `max` items, and hands the caller all of them or none.
///
/// # Safety
/// `out` is NULL or has room for `max` pointers.
pub(crate) unsafe fn write_objects<T, U>(
    out: *mut *mut U,
    max: c_int,
    items: &[T],
    make: impl Fn(&T) -> Result<Box<U>>,
) -> Result<()> {
    // SAFETY: by the contract.
    let slots = unsafe { out_array(out, max, "values") }?;
    let objects = items
        .iter()
        .take(slots.len())
        .map(make)
        .collect::<Result<Vec<_>>>()?;
    for (slot, object) in slots.iter_mut().zip(objects) {
        slot.write(Box::into_raw(object));
    }
    Ok(())
}

/// Copies `items` to the start of `storage`, which then starts after them, and returns their place.
pub(crate) fn store<T>(
    storage: &mut &mut [MaybeUninit<T>],
    count: usize,
    items: impl Iterator<Item = T>,
) -> Result<*mut T> {
    let slots = storage
        .split_off_mut(..count)
        .ok_or_else(|| error!(InvalidArgument, "`storage` is too small for the list"))?;
    for (slot, item) in slots.iter_mut().zip(items) {
        slot.write(item);
    }
    Ok(slots.as_mut_ptr().cast())
}

/// Copies the first `max_values` strings to `storage`, and writes their places and lengths.
///
/// # Safety
/// Each pointer is NULL or has the stated room.
pub(crate) unsafe fn write_strings(
    strings: &[Bytes],
    values: *mut *mut c_void,
    lengths: *mut usize,
    max_values: c_int,
    storage: *mut c_void,
    storage_size: usize,
) -> Result<()> {
    // SAFETY: by the contract.
    unsafe {
        let mut storage = out_array(storage.cast::<u8>(), storage_size, "storage")?;
        for (value, string) in out_array(values, max_values, "values")?
            .iter_mut()
            .zip(strings)
        {
            value.write(store(&mut storage, string.len(), string.iter().copied())?.cast());
        }
        write_items(
            lengths,
            max_values,
            "lengths",
            strings.iter().map(|string| string.len()),
        )
    }
}

/// A copy, since the caller may write to it.
pub(crate) fn new_tensor(tensor: &Tensor) -> Result<Box<TF_Tensor>> {
    tensor.copy().map(TF_Tensor::new)
}

fn encode_shape(shape: &PartialShape) -> Vec<u8> {
    partial_shape_to_proto(shape).encode_to_vec()
}

/// Copies at most `max_length` bytes of a string attribute to `value`, and adds no NUL.
/// `TF_OperationGetAttrMetadata` gives the length.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrString(
    oper: *mut TF_Operation,
    attr_name: *const c_char,
    value: *mut c_void,
    max_length: usize,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes an operation, a name and room for the answer.
    unsafe {
        get(
            oper,
            attr_name,
            status,
            Code::InvalidArgument,
            |attrs, name| {
                write_items(
                    value.cast(),
                    max_length,
                    "value",
                    attrs.bytes(name)?.iter().copied(),
                )
            },
        );
    }
}

/// Copies at most `max_values` strings of a list to `storage`, one after another, and sets
/// `values[i]` and `lengths[i]` to the place and length of each. `TF_OperationGetAttrMetadata`
/// gives the `storage_size` that is needed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrStringList(
    oper: *mut TF_Operation,
    attr_name: *const c_char,
    values: *mut *mut c_void,
    lengths: *mut usize,
    max_values: c_int,
    storage: *mut c_void,
    storage_size: usize,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes an operation, a name and room for the answer.
    unsafe {
        get(
            oper,
            attr_name,
            status,
            Code::InvalidArgument,
            |attrs, name| {
                write_strings(
                    attrs.byte_strings(name)?,
                    values,
                    lengths,
                    max_values,
                    storage,
                    storage_size,
                )
            },
        );
    }
}

/// Writes an attribute that is an integer to `*value`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrInt(
    oper: *mut TF_Operation,
    attr_name: *const c_char,
    value: *mut i64,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes an operation, a name and room for the answer.
    unsafe {
        get(oper, attr_name, status, Code::NotFound, |attrs, name| {
            write_items(value, 1, "value", [attrs.int(name)?])
        });
    }
}

/// Writes a list of integers to `values`, at most `max_values` of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrIntList(
    oper: *mut TF_Operation,
    attr_name: *const c_char,
    values: *mut i64,
    max_values: c_int,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes an operation, a name and room for the answer.
    unsafe {
        get(
            oper,
            attr_name,
            status,
            Code::InvalidArgument,
            |attrs, name| {
                write_items(
                    values,
                    max_values,
                    "values",
                    attrs.ints(name)?.iter().copied(),
                )
            },
        );
    }
}

/// Writes an attribute that is a float to `*value`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrFloat(
    oper: *mut TF_Operation,
    attr_name: *const c_char,
    value: *mut f32,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes an operation, a name and room for the answer.
    unsafe {
        get(oper, attr_name, status, Code::NotFound, |attrs, name| {
            write_items(value, 1, "value", [attrs.float(name)?])
        });
    }
}

/// Writes a list of floats to `values`, at most `max_values` of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrFloatList(
    oper: *mut TF_Operation,
    attr_name: *const c_char,
    values: *mut f32,
    max_values: c_int,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes an operation, a name and room for the answer.
    unsafe {
        get(
            oper,
            attr_name,
            status,
            Code::InvalidArgument,
            |attrs, name| {
                write_items(
                    values,
                    max_values,
                    "values",
                    attrs.floats(name)?.iter().copied(),
                )
            },
        );
    }
}

/// Writes an attribute that is true or false to `*value`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrBool(
    oper: *mut TF_Operation,
    attr_name: *const c_char,
    value: *mut c_uchar,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes an operation, a name and room for the answer.
    unsafe {
        get(oper, attr_name, status, Code::NotFound, |attrs, name| {
            write_items(value, 1, "value", [attrs.bool(name)?.into()])
        });
    }
}

/// Writes a list of truth values to `values`, at most `max_values` of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrBoolList(
    oper: *mut TF_Operation,
    attr_name: *const c_char,
    values: *mut c_uchar,
    max_values: c_int,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes an operation, a name and room for the answer.
    unsafe {
        get(
            oper,
            attr_name,
            status,
            Code::InvalidArgument,
            |attrs, name| {
                write_items(
                    values,
                    max_values,
                    "values",
                    attrs.bools(name)?.iter().map(|&value| value.into()),
                )
            },
        );
    }
}

/// Writes an attribute that is a data type to `*value`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrType(
    oper: *mut TF_Operation,
    attr_name: *const c_char,
    value: *mut RawDataType,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes an operation, a name and room for the answer.
    unsafe {
        get(oper, attr_name, status, Code::NotFound, |attrs, name| {
            write_items(value, 1, "value", [attrs.dtype(name)?.into()])
        });
    }
}

/// Writes a list of data types to `values`, at most `max_values` of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrTypeList(
    oper: *mut TF_Operation,
    attr_name: *const c_char,
    values: *mut RawDataType,
    max_values: c_int,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes an operation, a name and room for the answer.
    unsafe {
        get(
            oper,
            attr_name,
            status,
            Code::InvalidArgument,
            |attrs, name| {
                write_items(
                    values,
                    max_values,
                    "values",
                    attrs.dtypes(name)?.iter().map(|&value| value.into()),
                )
            },
        );
    }
}

/// Writes at most `num_dims` sizes of a shape to `value`, with -1 for an unknown one.
/// `TF_OperationGetAttrMetadata` gives the rank.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrShape(
    oper: *mut TF_Operation,
    attr_name: *const c_char,
    value: *mut i64,
    num_dims: c_int,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes an operation, a name and room for the answer.
    unsafe {
        get(oper, attr_name, status, Code::NotFound, |attrs, name| {
            write_items(
                value,
                num_dims.max(0),
                "value",
                c_sizes(&attrs.shape(name)?),
            )
        });
    }
}

/// Copies the sizes of at most `num_shapes` shapes of a list to `storage`, and sets `dims[i]` and
/// `num_dims[i]` to the place and rank of each; an unknown rank is -1.
/// `TF_OperationGetAttrMetadata` gives the `storage_size` that is needed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrShapeList(
    oper: *mut TF_Operation,
    attr_name: *const c_char,
    dims: *mut *mut i64,
    num_dims: *mut c_int,
    num_shapes: c_int,
    storage: *mut i64,
    storage_size: c_int,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes an operation, a name and room for the answer.
    unsafe {
        get(oper, attr_name, status, Code::NotFound, |attrs, name| {
            let shapes = attrs.shapes(name)?;
            let mut storage = out_array(storage, storage_size.max(0), "storage")?;
            for (place, shape) in out_array(dims, num_shapes, "dims")?.iter_mut().zip(shapes) {
                place.write(store(
                    &mut storage,
                    shape.rank().unwrap_or(0),
                    c_sizes(shape),
                )?);
            }
            write_items(num_dims, num_shapes, "num_dims", shapes.iter().map(c_rank))
        });
    }
}

/// Fills the empty buffer `value` with a shape attribute, as a `TensorShapeProto`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrTensorShapeProto(
    oper: *mut TF_Operation,
    attr_name: *const c_char,
    value: Option<&mut TF_Buffer>,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes an operation and a name.
    unsafe {
        get(
            oper,
            attr_name,
            status,
            Code::InvalidArgument,
            |attrs, name| required(value, "value")?.fill(&encode_shape(&attrs.shape(name)?)),
        );
    }
}

/// Sets `values[i]` to a new buffer with the `TensorShapeProto` of each shape of a list, for at
/// most `max_values` of them. The caller frees each with `TF_DeleteBuffer`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrTensorShapeProtoList(
    oper: *mut TF_Operation,
    attr_name: *const c_char,
    values: *mut *mut TF_Buffer,
    max_values: c_int,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes an operation, a name and room for the answer.
    unsafe {
        get(
            oper,
            attr_name,
            status,
            Code::InvalidArgument,
            |attrs, name| {
                write_objects(values, max_values, attrs.shapes(name)?, |shape| {
                    let mut buffer = TF_NewBuffer();
                    buffer.fill(&encode_shape(shape))?;
                    Ok(buffer)
                })
            },
        );
    }
}

/// Sets `*value` to a copy of a tensor attribute, which the caller frees with `TF_DeleteTensor`, or
/// to NULL on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrTensor(
    oper: *mut TF_Operation,
    attr_name: *const c_char,
    value: *mut *mut TF_Tensor,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes an operation, a name and room for the answer.
    unsafe {
        _ = write_items(value, 1, "value", [std::ptr::null_mut()]);
        get(oper, attr_name, status, Code::NotFound, |attrs, name| {
            write_objects(value, 1, &[attrs.tensor(name)?], new_tensor)
        });
    }
}

/// Sets `values[i]` to a copy of each tensor of a list, for at most `max_values` of them. The
/// caller frees each with `TF_DeleteTensor`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrTensorList(
    oper: *mut TF_Operation,
    attr_name: *const c_char,
    values: *mut *mut TF_Tensor,
    max_values: c_int,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes an operation, a name and room for the answer.
    unsafe {
        get(oper, attr_name, status, Code::NotFound, |attrs, name| {
            write_objects(
                values,
                max_values,
                attrs.tensors(name)?,
                |item: &TensorAttr| new_tensor(&item.tensor()?),
            )
        });
    }
}

/// Fills the empty buffer `output_attr_value` with an attribute of any type, as an `AttrValue`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrValueProto(
    oper: *mut TF_Operation,
    attr_name: *const c_char,
    output_attr_value: Option<&mut TF_Buffer>,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes an operation and a name.
    unsafe {
        get(
            oper,
            attr_name,
            status,
            Code::InvalidArgument,
            |attrs, name| {
                required(output_attr_value, "output_attr_value")?
                    .fill(&attrs.require(name)?.encode()?)
            },
        );
    }
}
