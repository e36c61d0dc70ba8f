//! Describing and executing an op.

use std::ffi::{CString, c_char, c_int, c_uchar};
use std::sync::{Arc, OnceLock};

use millrace_eager::{Context, Op};
use millrace_graph::{ArgSignature, Attrs, FunctionRef, OpSignature};
use millrace_tensor::{Result, error};
use smallvec::SmallVec;

use super::context::TFE_Context;
use super::handle::TFE_TensorHandle;
use crate::boundary::{
    array, delete, guard, out_array, required, text, text_or_empty, to_c_string,
};
use crate::tf_attrtype::TF_AttrType;
use crate::tf_status::TF_Status;

/// One call of an op or function that is being described. One thread may use it at a time.
pub struct TFE_Op {
    pub(crate) op: Op,
    ctx: *mut TFE_Context,
    /// Made when C first asks for it.
    name: OnceLock<CString>,
}

impl TFE_Op {
    /// An op with these attributes and no inputs.
    ///
    /// # Safety
    /// `ctx` is NULL, or outlives the op.
    pub(crate) unsafe fn described(
        ctx: *mut TFE_Context,
        name: &str,
        attrs: &Attrs,
    ) -> Result<Self> {
        // SAFETY: by the contract.
        let mut op = unsafe { TFE_Context::get(ctx) }?.new_op(name)?;
        (attrs.iter()).try_for_each(|(name, value)| op.set_attr(name, value.into()))?;
        Ok(Self::new(op, ctx))
    }

    #[inline]
    pub(crate) fn new(op: Op, ctx: *mut TFE_Context) -> Self {
        let name = OnceLock::new();
        Self { op, ctx, name }
    }

    #[inline]
    pub(crate) fn context<'a>(&self) -> Result<&'a Context> {
        // SAFETY: the API has the caller keep the context for as long as it uses the op.
        unsafe { TFE_Context::get(self.ctx) }
    }

    pub(crate) fn signature(&self) -> Result<Arc<OpSignature>> {
        self.context()?.signature(self.op.name())
    }

    /// The op's name and its attributes, defaults included.
    pub(crate) fn as_function(&self) -> Result<FunctionRef> {
        let signature = self.signature()?;
        Ok(FunctionRef {
            name: signature.name.clone(),
            attrs: self.op.attrs(&signature)?,
        })
    }

    /// Starts again as a call of `name`, on `device` unless that is empty.
    #[inline]
    pub(crate) fn reset(&mut self, name: &str, device: &str) -> Result<()> {
        // Either string may be this op's own, so its name goes last.
        self.op.reset(self.context()?.new_op(name)?, device)?;
        self.name.take();
        Ok(())
    }
}

/// # Safety
/// `name` is NULL or a string.
unsafe fn attr_type(
    signature: &OpSignature,
    name: *const c_char,
    is_list: *mut c_uchar,
) -> Result<TF_AttrType> {
    // SAFETY: by the contract.
    let (name, is_list) = unsafe { (text(name, "attr_name")?, out_array(is_list, 1, "is_list")?) };
    let attr = (signature.attr(name)).ok_or_else(|| {
        error!(
            InvalidArgument,
            "Attribute '{name}' does not exist for {}", signature.name
        )
    })?;
    is_list[0].write(attr.r#type.is_list.into());
    Ok(attr.r#type.kind.into())
}

/// # Safety
/// `name` is NULL or a string.
unsafe fn arg_length(
    op: Option<&mut TFE_Op>,
    args: fn(&OpSignature) -> &[ArgSignature],
    name: *const c_char,
    status: Option<&mut TF_Status>,
) -> c_int {
    guard(status, || {
        // SAFETY: by the contract.
        let (op, name) = (required(op, "op")?, unsafe {
            text(name, "the argument's name")
        }?);
        let signature = op.signature()?;
        let length = op.op.arg_len(&signature, args(&signature), name)?;
        c_int::try_from(length)
            .map_err(|_| error!(InvalidArgument, "'{name}' cannot have {length} tensors"))
    })
    .unwrap_or(-1)
}

/// Starts to describe a call of an op, or of a function of the context. Free it with `TFE_DeleteOp`. An
/// unknown name gives `TF_NOT_FOUND` and NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_NewOp(
    ctx: *mut TFE_Context,
    op_or_function_name: *const c_char,
    status: Option<&mut TF_Status>,
) -> Option<Box<TFE_Op>> {
    // SAFETY: the caller passes a context and a name.
    unsafe {
        TFE_Context::with(ctx, status, |context| {
            let op = context.new_op(text(op_or_function_name, "op_or_function_name")?)?;
            Ok(Box::new(TFE_Op::new(op, ctx)))
        })
    }
}

/// Frees an op. A call that it queued still runs. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_DeleteOp(op: Option<Box<TFE_Op>>) {
    delete(op);
}

/// The name of the op or function, which is valid until `op` is reset or freed.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_OpGetName(
    op: Option<&TFE_Op>,
    status: Option<&mut TF_Status>,
) -> *const c_char {
    guard(status, || {
        let op = required(op, "op")?;
        Ok(op.name.get_or_init(|| to_c_string(op.op.name())).as_ptr())
    })
    .unwrap_or_default()
}

/// The context that the op was made in.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_OpGetContext(
    op: Option<&TFE_Op>,
    status: Option<&mut TF_Status>,
) -> *mut TFE_Context {
    guard(status, || Ok(required(op, "op")?.ctx)).unwrap_or_default()
}

/// Asks for a device by a full or partial name, such as "/cpu:1". NULL or "" asks for none, which means the
/// first CPU. An op with a resource input runs on that input's device regardless.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpSetDevice(
    op: Option<&mut TFE_Op>,
    device_name: *const c_char,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes a name or NULL.
        let name = unsafe { text_or_empty(device_name, "device_name") }?;
        required(op, "op")?.op.set_device(name)
    });
}

/// The full name of the device that the op has just run on, or else the one that was asked for, or else "".
/// It is valid until another device is asked for or `op` is freed.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_OpGetDevice(
    op: Option<&TFE_Op>,
    status: Option<&mut TF_Status>,
) -> *const c_char {
    guard(status, || Ok(required(op, "op")?.op.device().as_ptr())).unwrap_or_default()
}

/// Adds the next input, or the next item of an input that is a list. The attributes that follow from it need
/// not be set. The caller still owns `input`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpAddInput(
    op: Option<&mut TFE_Op>,
    input: *mut TFE_TensorHandle,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes a handle.
        required(op, "op")?
            .op
            .add_input(unsafe { TFE_TensorHandle::share(input) }?);
        Ok(())
    });
}

/// Adds the next input, which is a list. The attributes that follow from it need not be set. The caller still
/// owns `inputs`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpAddInputList(
    op: Option<&mut TFE_Op>,
    inputs: *mut *mut TFE_TensorHandle,
    num_inputs: c_int,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes that many handles.
        let inputs: SmallVec<[_; 4]> = unsafe {
            let inputs = array(inputs, num_inputs, "inputs")?.iter();
            inputs
                .map(|&input| TFE_TensorHandle::share(input))
                .collect::<Result<_>>()?
        };
        required(op, "op")?.op.add_input_list(inputs.into_iter());
        Ok(())
    });
}

/// The number of tensors that have been added since the op was made or executed; -1 on failure.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_OpGetFlatInputCount(
    op: Option<&TFE_Op>,
    status: Option<&mut TF_Status>,
) -> c_int {
    guard(
        status,
        || Ok(required(op, "op")?.op.inputs().len() as c_int),
    )
    .unwrap_or(-1)
}

/// One of those tensors, or NULL. The handle belongs to the op; `TFE_TensorHandleCopySharingTensor` keeps it.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_OpGetFlatInput(
    op: Option<&TFE_Op>,
    index: c_int,
    status: Option<&mut TF_Status>,
) -> *mut TFE_TensorHandle {
    guard(status, || {
        let inputs = required(op, "op")?.op.inputs();
        let input = (usize::try_from(index)
            .ok()
            .and_then(|index| inputs.get(index)))
        .ok_or_else(|| {
            error!(
                InvalidArgument,
                "the op has {} inputs, so none is #{index}",
                inputs.len()
            )
        })?;
        Ok(TFE_TensorHandle::view(input))
    })
    .unwrap_or_default()
}

/// The type that the op declares for an attribute, or for its items. `*is_list` becomes 1 for a list, otherwise 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpGetAttrType(
    op: Option<&mut TFE_Op>,
    attr_name: *const c_char,
    is_list: *mut c_uchar,
    status: Option<&mut TF_Status>,
) -> TF_AttrType {
    // SAFETY: the caller passes a name, and room for the answer.
    guard(status, || unsafe {
        attr_type(&*required(op, "op")?.signature()?, attr_name, is_list)
    })
    .unwrap_or(TF_AttrType::TF_ATTR_INT)
}

/// Like `TFE_OpGetAttrType`, without making an op.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpNameGetAttrType(
    ctx: *mut TFE_Context,
    op_or_function_name: *const c_char,
    attr_name: *const c_char,
    is_list: *mut c_uchar,
    status: Option<&mut TF_Status>,
) -> TF_AttrType {
    // SAFETY: the caller passes a context, two names, and room for the answer.
    unsafe {
        TFE_Context::with(ctx, status, |context| {
            let signature = context.signature(text(op_or_function_name, "op_or_function_name")?)?;
            attr_type(&signature, attr_name, is_list)
        })
    }
    .unwrap_or(TF_AttrType::TF_ATTR_INT)
}

/// The number of tensors in the input called `input_name`, by the attributes known so far; -1 on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpGetInputLength(
    op: Option<&mut TFE_Op>,
    input_name: *const c_char,
    status: Option<&mut TF_Status>,
) -> c_int {
    // SAFETY: the caller passes a name.
    unsafe { arg_length(op, |signature| &signature.inputs, input_name, status) }
}

/// The number of tensors in the output called `output_name`, by the attributes known so far; -1 on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpGetOutputLength(
    op: Option<&mut TFE_Op>,
    output_name: *const c_char,
    status: Option<&mut TF_Status>,
) -> c_int {
    // SAFETY: the caller passes a name.
    unsafe { arg_length(op, |signature| &signature.outputs, output_name, status) }
}

/// Runs the op. `retvals` has room for `*num_retvals` handles; on success it holds the outputs, which the
/// caller frees, and `*num_retvals` is their number. A failure changes neither. After a success the op keeps
/// its attributes and device, and can be given new inputs.
///
/// If this thread's executor is asynchronous, the op is checked and queued. Should it then fail, its outputs
/// and the executor report the error; see `TFE_ExecutorClearError`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_Execute(
    op: Option<&mut TFE_Op>,
    retvals: *mut *mut TFE_TensorHandle,
    num_retvals: Option<&mut c_int>,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        let (op, num_retvals) = (required(op, "op")?, required(num_retvals, "num_retvals")?);
        // SAFETY: the caller passes an array with that much room.
        let (slots, mut count) = (unsafe { out_array(retvals, *num_retvals, "retvals") }?, 0);
        op.context()?.execute(&mut op.op, slots.len(), |output| {
            slots[count].write(TFE_TensorHandle::give(output));
            count += 1;
        })?;
        *num_retvals = count as c_int;
        Ok(())
    });
}
