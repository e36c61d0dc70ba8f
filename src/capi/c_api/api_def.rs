//! Descriptions of ops, for generating a binding's wrappers.

use std::ffi::c_char;

use millrace_graph::ApiDefMap;
use millrace_proto::{Message, try_copy};
use parking_lot::Mutex;

use crate::boundary::{array, delete, guard, required, shared};
use crate::tf_buffer::TF_Buffer;
use crate::tf_status::TF_Status;

/// An `ApiDef` for each op of a list. Any thread may use it.
pub struct TF_ApiDefMap(Mutex<ApiDefMap>);

/// Describes each op of a serialised `OpList` under its own names. Free the map with `TF_DeleteApiDefMap`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewApiDefMap(
    op_list_buffer: *mut TF_Buffer,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_ApiDefMap>> {
    guard(status, || {
        // SAFETY: the caller passes a buffer or NULL.
        let op_list = try_copy(unsafe { shared(op_list_buffer, "op_list_buffer") }?.bytes()?)?;
        Ok(Box::new(TF_ApiDefMap(Mutex::new(ApiDefMap::new(op_list)?))))
    })
}

/// Frees a map. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteApiDefMap(apimap: Option<Box<TF_ApiDefMap>>) {
    delete(apimap);
}

/// Merges in an `ApiDefs` in the text format, with `<<END` blocks; what it sets overrides earlier calls.
/// After the first `TF_ApiDefMapGet` it gives `TF_FAILED_PRECONDITION`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ApiDefMapPut(
    api_def_map: *mut TF_ApiDefMap,
    text: *const c_char,
    text_len: usize,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes a map and that many bytes.
        let (map, text) = unsafe {
            (
                shared(api_def_map, "api_def_map")?,
                array(text.cast(), text_len, "text")?,
            )
        };
        map.0.lock().put(text)
    });
}

/// The serialised `ApiDef` of an op, or NULL with `TF_OK` if the map lacks it. Free it with `TF_DeleteBuffer`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ApiDefMapGet(
    api_def_map: *mut TF_ApiDefMap,
    name: *const c_char,
    name_len: usize,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Buffer>> {
    guard(status, || {
        // SAFETY: the caller passes a map and that many bytes.
        let (map, name) = unsafe { (api_def_map.as_ref(), array(name.cast(), name_len, "name")?) };
        let definition = required(map, "api_def_map")?
            .0
            .lock()
            .get(&String::from_utf8_lossy(name));
        (definition.map(|definition| TF_Buffer::holding(&definition.encode_to_vec()))).transpose()
    })
    .flatten()
}
