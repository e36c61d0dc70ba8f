//! Reusing an op, and handling its attributes as a whole.

use std::ffi::{c_char, c_void};

use millrace_eager::Attr;
use millrace_graph::AttrValue;
use millrace_proto::{Message, NameAttrList};
use millrace_tensor::Result;

use crate::boundary::{copy_bytes, guard, required, shared, text, text_or_empty};
use crate::eager::c_api::op::TFE_Op;
use crate::eager::c_api::set_attr::{edit, try_set_other};
use crate::tf_buffer::TF_Buffer;
use crate::tf_status::TF_Status;

/// A view of an op's name and attributes.
// A pointer to one is really a pointer to that op.
pub struct TFE_OpAttrs;

/// # Safety
/// `attrs` is NULL, or came from `TFE_OpGetAttrs` for an op that is valid for `'a`.
unsafe fn owner<'a>(attrs: *const TFE_OpAttrs) -> Result<&'a TFE_Op> {
    // SAFETY: by the contract.
    unsafe { shared(attrs.cast(), "attrs") }
}

/// Makes `op_to_reset` what `TFE_NewOp` and `TFE_OpSetDevice` would give, without allocating it or parsing the
/// same device name again. `raw_device_name` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpReset(
    op_to_reset: Option<&mut TFE_Op>,
    op_or_function_name: *const c_char,
    raw_device_name: *const c_char,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a name, and another or NULL.
    guard(status, || unsafe {
        let name = text(op_or_function_name, "op_or_function_name")?;
        required(op_to_reset, "op_to_reset")?
            .reset(name, text_or_empty(raw_device_name, "raw_device_name")?)
    });
}

/// A view of the op's attributes, which follows later changes and is valid while the op is.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_OpGetAttrs(op: *const TFE_Op) -> *const TFE_OpAttrs {
    op.cast()
}

/// Gives `op` those of `attrs` that it does not have yet. Defaults are not copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpAddAttrs(op: *mut TFE_Op, attrs: *const TFE_OpAttrs) {
    // SAFETY: the caller passes an op and a view. That may be of the same op, so it is read first.
    guard(None, || unsafe {
        let given = owner(attrs).and_then(|other| other.op.given_attrs(&*other.signature()?));
        edit(op.as_mut(), |op| {
            given?
                .iter()
                .try_for_each(|(name, value)| op.op.set_attr(name, Attr::Other(value)))
        });
        Ok(())
    });
}

/// Fills the empty buffer `buf` with the op's name and attributes, defaults included, as a `NameAttrList`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpAttrsSerialize(
    attrs: *const TFE_OpAttrs,
    buf: Option<&mut TF_Buffer>,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes a view.
        let function = unsafe { owner(attrs) }?.as_function()?;
        let list = NameAttrList {
            name: function.name.to_string(),
            attr: function.attrs.encode()?,
        };
        required(buf, "buf")?.fill(&list.encode_to_vec())
    });
}

/// Sets an attribute to any value, given as a serialised `AttrValue`. It changes `op`, despite the `const`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpSetAttrValueProto(
    op: *const TFE_Op,
    attr_name: *const c_char,
    proto: *const c_void,
    proto_len: usize,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes an op that nothing else is using, a name and that many bytes.
    guard(status, || unsafe {
        let value = copy_bytes(proto, proto_len, "proto").and_then(AttrValue::decode);
        try_set_other(op.cast_mut().as_mut(), attr_name, value)
    });
}
