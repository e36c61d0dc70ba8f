//! Questions about an op, asked without a graph.

use std::collections::BTreeSet;
use std::ffi::{CString, c_char, c_int};

use millrace_graph::{AttrValue, Attrs};
use millrace_kernels::registry;
use millrace_tensor::{Result, bail, error};
use parking_lot::Mutex;

use crate::boundary::{array, delete, guard, required, text, to_c_string};
use crate::tf_datatype::RawDataType;
use crate::tf_status::TF_Status;

/// An op's name and its type attributes. A mistake in them is reported by
/// `TF_AttrBuilderCheckCanRunOnDevice`.
pub struct TF_AttrBuilder(Result<(String, Attrs)>);

/// # Safety
/// `name` is NULL or a C string.
unsafe fn set(
    builder: Option<&mut TF_AttrBuilder>,
    name: *const c_char,
    value: impl FnOnce() -> Result<AttrValue>,
) {
    guard(None, || {
        let builder = required(builder, "builder")?;
        builder.0 = builder.0.clone().and_then(|(op, attrs)| {
            // SAFETY: by the contract.
            Ok((
                op,
                attrs.with(unsafe { text(name, "attr_name") }?, value()?),
            ))
        });
        Ok(())
    });
}

/// Starts to describe the op `op_name`. Free the builder with `TF_DeleteAttrBuilder`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewAttrBuilder(op_name: *const c_char) -> Box<TF_AttrBuilder> {
    // SAFETY: the caller passes a string.
    let op = unsafe { text(op_name, "op_name") };
    Box::new(TF_AttrBuilder(
        op.map(|op| (op.to_owned(), Attrs::default())),
    ))
}

/// Frees a builder. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteAttrBuilder(builder: Option<Box<TF_AttrBuilder>>) {
    delete(builder);
}

/// Sets an attribute that is a type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AttrBuilderSetType(
    builder: Option<&mut TF_AttrBuilder>,
    attr_name: *const c_char,
    value: RawDataType,
) {
    // SAFETY: the caller passes a string.
    unsafe { set(builder, attr_name, || Ok(value.get()?.into())) }
}

/// Sets an attribute that is a list of types, which is copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AttrBuilderSetTypeList(
    builder: Option<&mut TF_AttrBuilder>,
    attr_name: *const c_char,
    values: *const RawDataType,
    num_values: c_int,
) {
    // SAFETY: the caller passes a string, and that many types.
    unsafe {
        set(builder, attr_name, || {
            let types = array(values, num_values, "values")?.iter();
            Ok((types.map(|dtype| dtype.get()).collect::<Result<Vec<_>>>()?).into())
        });
    }
}

/// Gives `TF_NOT_FOUND` unless the op has a kernel for these types on a device of `device_type`, such as "CPU".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AttrBuilderCheckCanRunOnDevice(
    builder: Option<&mut TF_AttrBuilder>,
    device_type: *const c_char,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        let (op, attrs) = required(builder, "builder")?.0.clone()?;
        // SAFETY: the caller passes a string.
        registry().check_kernel(&op, unsafe { text(device_type, "device_type") }?, &attrs)
    });
}

/// The name of the attribute that holds the length of an op's list input. The string is static. Returns NULL
/// on failure, with `TF_NOT_FOUND` if the input has no such attribute.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetNumberAttrForOpListInput(
    op_name: *const c_char,
    input_index: c_int,
    status: Option<&mut TF_Status>,
) -> *const c_char {
    /// Every answer so far, since callers may keep them.
    static NAMES: Mutex<BTreeSet<CString>> = Mutex::new(BTreeSet::new());
    guard(status, || {
        // SAFETY: the caller passes a string.
        let op = unsafe { text(op_name, "op_name") }?;
        let signature = registry().ops().signature(op)?;
        let input = (usize::try_from(input_index).ok())
            .and_then(|index| signature.inputs.get(index))
            .ok_or_else(|| error!(InvalidArgument, "{input_index} out of range for {op}"))?;
        let Some(name) = input.length_attr.as_deref().map(to_c_string) else {
            bail!(NotFound, "input {input_index} of {op} has no number_attr");
        };
        let mut names = NAMES.lock();
        names.insert(name.clone());
        Ok(names.get(&name).map(|name| name.as_ptr()))
    })
    .flatten()
    .unwrap_or_default()
}

/// Whether an op has state or effects: 1 or 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpIsStateful(
    op_type: *const c_char,
    status: Option<&mut TF_Status>,
) -> c_int {
    guard(status, || {
        // SAFETY: the caller passes a string.
        let op = unsafe { text(op_type, "op_type") }?;
        Ok(registry().ops().signature(op)?.is_stateful.into())
    })
    .unwrap_or_default()
}
