//! What a kernel can ask while it is created.

use std::ffi::{c_char, c_int, c_uchar, c_void};

use millrace_graph::{Attrs, TensorAttr};
use millrace_plugins::Construction;
use millrace_proto::{Message, NameAttrList};
use millrace_tensor::{Code, Result, error};

use crate::boundary::{guard, required, shared, text, write_items};
use crate::c_api::TF_StringView;
use crate::c_api::attr_metadata::total_size_of;
use crate::c_api::get_attr::{new_tensor, write_objects, write_strings};
use crate::tf_buffer::TF_Buffer;
use crate::tf_datatype::RawDataType;
use crate::tf_status::TF_Status;
use crate::tf_tensor::TF_Tensor;

/// The node that a kernel is created for. It is valid until `create_func` returns. Reading an attribute that it lacks
/// gives `TF_NOT_FOUND`, and reading one as another type `TF_INVALID_ARGUMENT`.
pub struct TF_OpKernelConstruction(());

impl TF_OpKernelConstruction {
    pub(super) fn of(construction: &Construction<'_>) -> *mut Self {
        std::ptr::from_ref(construction).cast_mut().cast()
    }

    /// # Safety
    /// `ctx` is NULL, or came from [`Self::of`] and is still valid.
    unsafe fn with<T>(
        ctx: *mut Self,
        status: Option<&mut TF_Status>,
        body: impl FnOnce(&Construction<'_>) -> Result<T>,
    ) -> Option<T> {
        // SAFETY: by the contract.
        guard(status, || body(unsafe { shared(ctx.cast(), "ctx") }?))
    }

    /// Calls `read` with the attributes and the name of one that is there.
    ///
    /// # Safety
    /// As for [`Self::with`], and `attr_name` is NULL or a string.
    pub(crate) unsafe fn get<T>(
        ctx: *mut Self,
        attr_name: *const c_char,
        status: Option<&mut TF_Status>,
        read: impl FnOnce(&Attrs, &str) -> Result<T>,
    ) -> Option<T> {
        // SAFETY: by the contract.
        unsafe {
            Self::with(ctx, status, |construction| {
                let (attrs, name) = (&construction.node.attrs, text(attr_name, "attr_name")?);
                (attrs.require(name)).map_err(|error| error.with_code(Code::NotFound))?;
                read(attrs, name)
            })
        }
    }
}

fn narrow(value: i64, name: &str) -> Result<i32> {
    (value.try_into()).map_err(|_| {
        error!(
            InvalidArgument,
            "attr '{name}' has {value}, which is out of range for an int32"
        )
    })
}

fn narrow_all(values: &[i64], name: &str) -> Result<Vec<i32>> {
    values.iter().map(|&value| narrow(value, name)).collect()
}

fn tensor_of(attr: &TensorAttr) -> Result<Box<TF_Tensor>> {
    new_tensor(&attr.tensor()?)
}

/// Refuses the node, with a copy of `status` unless that is OK. `delete_func` is still called.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_Failure(
    ctx: *mut TF_OpKernelConstruction,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context.
    unsafe {
        TF_OpKernelConstruction::with(ctx, None, |construction| {
            (required(status, "status")?.to_result()).inspect_err(|e| construction.fail(e.clone()))
        });
    }
}

/// The node's name, which is valid as long as the kernel.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_GetName(
    ctx: *mut TF_OpKernelConstruction,
) -> TF_StringView {
    // SAFETY: the caller passes a context.
    unsafe { TF_OpKernelConstruction::with(ctx, None, |c| Ok(TF_StringView::of(&c.node.name))) }
        .unwrap_or_default()
}

/// The serialised `NodeDef`. Free it with `TF_DeleteBuffer`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_GetNodeDef(
    ctx: *mut TF_OpKernelConstruction,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Buffer>> {
    // SAFETY: the caller passes a context.
    unsafe {
        TF_OpKernelConstruction::with(ctx, status, |construction| {
            TF_Buffer::holding(&construction.node.to_node_def()?.encode_to_vec())
        })
    }
}

/// Whether the node has the attribute.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_HasAttr(
    ctx: *mut TF_OpKernelConstruction,
    attr_name: *const c_char,
    status: Option<&mut TF_Status>,
) -> bool {
    // SAFETY: the caller passes a context and a name.
    unsafe {
        TF_OpKernelConstruction::with(ctx, status, |construction| {
            Ok(construction
                .node
                .attrs
                .get(text(attr_name, "attr_name")?)
                .is_some())
        })
    }
    .unwrap_or_default()
}

/// Gives the length of a list, and the bytes of a string or the rank of a shape, summed over a list of either. Each is -1
/// where it does not apply. A missing attribute gives `TF_INVALID_ARGUMENT`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_GetAttrSize(
    ctx: *mut TF_OpKernelConstruction,
    attr_name: *const c_char,
    list_size: *mut i32,
    total_size: *mut i32,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context, a name and room for the answers.
    unsafe {
        TF_OpKernelConstruction::with(ctx, status, |construction| {
            let name = text(attr_name, "attr_name")?;
            let value = construction.node.attrs.require(name)?;
            let length = value.list_len().map_or(-1, |length| length as i64);
            write_items(list_size, 1, "list_size", [narrow(length, name)?])?;
            write_items(
                total_size,
                1,
                "total_size",
                [narrow(total_size_of(value), name)?],
            )
        });
    }
}

/// Writes an attribute that is a data type to `*val`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_GetAttrType(
    ctx: *mut TF_OpKernelConstruction,
    attr_name: *const c_char,
    val: *mut RawDataType,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context, a name and room for the answer.
    unsafe {
        TF_OpKernelConstruction::get(ctx, attr_name, status, |attrs, name| {
            write_items(val, 1, "val", [attrs.dtype(name)?.into()])
        });
    }
}

/// Writes an attribute that is an integer, and fits 32 bits, to `*val`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_GetAttrInt32(
    ctx: *mut TF_OpKernelConstruction,
    attr_name: *const c_char,
    val: *mut i32,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context, a name and room for the answer.
    unsafe {
        TF_OpKernelConstruction::get(ctx, attr_name, status, |attrs, name| {
            write_items(val, 1, "val", [narrow(attrs.int(name)?, name)?])
        });
    }
}

/// Writes an attribute that is an integer to `*val`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_GetAttrInt64(
    ctx: *mut TF_OpKernelConstruction,
    attr_name: *const c_char,
    val: *mut i64,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context, a name and room for the answer.
    unsafe {
        TF_OpKernelConstruction::get(ctx, attr_name, status, |attrs, name| {
            write_items(val, 1, "val", [attrs.int(name)?])
        });
    }
}

/// Writes an attribute that is a real number to `*val`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_GetAttrFloat(
    ctx: *mut TF_OpKernelConstruction,
    attr_name: *const c_char,
    val: *mut f32,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context, a name and room for the answer.
    unsafe {
        TF_OpKernelConstruction::get(ctx, attr_name, status, |attrs, name| {
            write_items(val, 1, "val", [attrs.float(name)?])
        });
    }
}

/// Writes an attribute that is a truth value to `*val`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_GetAttrBool(
    ctx: *mut TF_OpKernelConstruction,
    attr_name: *const c_char,
    val: *mut c_uchar,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context, a name and room for the answer.
    unsafe {
        TF_OpKernelConstruction::get(ctx, attr_name, status, |attrs, name| {
            write_items(val, 1, "val", [attrs.bool(name)?.into()])
        });
    }
}

/// Copies at most `max_length` bytes of a string attribute to `val`, and adds no NUL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_GetAttrString(
    ctx: *mut TF_OpKernelConstruction,
    attr_name: *const c_char,
    val: *mut c_char,
    max_length: usize,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context, a name and room for the answer.
    unsafe {
        TF_OpKernelConstruction::get(ctx, attr_name, status, |attrs, name| {
            write_items(
                val.cast(),
                max_length,
                "val",
                attrs.bytes(name)?.iter().copied(),
            )
        });
    }
}

/// Writes a copy of a tensor attribute to `*val`. Free it with `TF_DeleteTensor`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_GetAttrTensor(
    ctx: *mut TF_OpKernelConstruction,
    attr_name: *const c_char,
    val: *mut *mut TF_Tensor,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context, a name and room for the answer.
    unsafe {
        TF_OpKernelConstruction::get(ctx, attr_name, status, |attrs, name| {
            write_objects(val, 1, &[attrs.tensor(name)?], new_tensor)
        });
    }
}

/// Writes at most `max_vals` items of an attribute that is a list of data types.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_GetAttrTypeList(
    ctx: *mut TF_OpKernelConstruction,
    attr_name: *const c_char,
    vals: *mut RawDataType,
    max_vals: c_int,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context, a name and room for the answer.
    unsafe {
        TF_OpKernelConstruction::get(ctx, attr_name, status, |attrs, name| {
            write_items(
                vals,
                max_vals,
                "vals",
                attrs.dtypes(name)?.iter().map(|&t| t.into()),
            )
        });
    }
}

/// Writes at most `max_vals` items of an attribute that is a list of integers that fit 32 bits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_GetAttrInt32List(
    ctx: *mut TF_OpKernelConstruction,
    attr_name: *const c_char,
    vals: *mut i32,
    max_vals: c_int,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context, a name and room for the answer.
    unsafe {
        TF_OpKernelConstruction::get(ctx, attr_name, status, |attrs, name| {
            write_items(vals, max_vals, "vals", narrow_all(attrs.ints(name)?, name)?)
        });
    }
}

/// Writes at most `max_vals` items of an attribute that is a list of integers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_GetAttrInt64List(
    ctx: *mut TF_OpKernelConstruction,
    attr_name: *const c_char,
    vals: *mut i64,
    max_vals: c_int,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context, a name and room for the answer.
    unsafe {
        TF_OpKernelConstruction::get(ctx, attr_name, status, |attrs, name| {
            write_items(vals, max_vals, "vals", attrs.ints(name)?.iter().copied())
        });
    }
}

/// Writes at most `max_vals` items of an attribute that is a list of real numbers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_GetAttrFloatList(
    ctx: *mut TF_OpKernelConstruction,
    attr_name: *const c_char,
    vals: *mut f32,
    max_vals: c_int,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context, a name and room for the answer.
    unsafe {
        TF_OpKernelConstruction::get(ctx, attr_name, status, |attrs, name| {
            write_items(vals, max_vals, "vals", attrs.floats(name)?.iter().copied())
        });
    }
}

/// Writes at most `max_vals` items of an attribute that is a list of truth values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_GetAttrBoolList(
    ctx: *mut TF_OpKernelConstruction,
    attr_name: *const c_char,
    vals: *mut c_uchar,
    max_vals: c_int,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context, a name and room for the answer.
    unsafe {
        TF_OpKernelConstruction::get(ctx, attr_name, status, |attrs, name| {
            write_items(
                vals,
                max_vals,
                "vals",
                attrs.bools(name)?.iter().map(|&b| b.into()),
            )
        });
    }
}

/// Copies at most `max_values` strings of a list to `storage`, without NULs, and writes their places and lengths.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_GetAttrStringList(
    ctx: *mut TF_OpKernelConstruction,
    attr_name: *const c_char,
    values: *mut *mut c_char,
    lengths: *mut usize,
    max_values: c_int,
    storage: *mut c_void,
    storage_size: usize,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context, a name and room for the answer.
    unsafe {
        TF_OpKernelConstruction::get(ctx, attr_name, status, |attrs, name| {
            write_strings(
                attrs.byte_strings(name)?,
                values.cast(),
                lengths,
                max_values,
                storage,
                storage_size,
            )
        });
    }
}

/// Writes copies of at most `max_values` tensors of a list. Free each with `TF_DeleteTensor`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_GetAttrTensorList(
    ctx: *mut TF_OpKernelConstruction,
    attr_name: *const c_char,
    vals: *mut *mut TF_Tensor,
    max_values: c_int,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context, a name and room for the answer.
    unsafe {
        TF_OpKernelConstruction::get(ctx, attr_name, status, |attrs, name| {
            write_objects(vals, max_values, attrs.tensors(name)?, tensor_of)
        });
    }
}

/// An attribute that is a function, as a serialised `NameAttrList`. Free it with `TF_DeleteBuffer`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_GetAttrFunction(
    ctx: *mut TF_OpKernelConstruction,
    attr_name: *const c_char,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Buffer>> {
    // SAFETY: the caller passes a context and a name.
    unsafe {
        TF_OpKernelConstruction::get(ctx, attr_name, status, |attrs, name| {
            let function = attrs.function(name)?;
            let (name, attr) = (function.name.to_string(), function.attrs.encode()?);
            TF_Buffer::holding(&NameAttrList { name, attr }.encode_to_vec())
        })
    }
}
