//! The lists of nodes that come with a graph.

use std::ffi::{c_char, c_int, c_void};
use std::sync::Arc;

use millrace_graph::Excerpt;

use crate::boundary::{guard, out_array, required, write_items};
use crate::c_api::get_attr::store;
use crate::tf_status::TF_Status;

/// What a graph is asked to compute. It is valid during one call of `optimize_func`.
pub struct TF_GrapplerItem(pub(super) Arc<Excerpt>);

/// cbindgen:ignore
type Names = fn(&Excerpt) -> Vec<String>;

unsafe fn measure(
    names: Names,
    item: Option<&TF_GrapplerItem>,
    num_values: *mut c_int,
    storage_size: *mut usize,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        let names = names(&required(item, "item")?.0);
        // SAFETY: the caller passes room for each number.
        unsafe {
            write_items(num_values, 1, "num_values", [names.len() as c_int])?;
            write_items(
                storage_size,
                1,
                "storage_size",
                [names.iter().map(String::len).sum()],
            )
        }
    });
}

unsafe fn list(
    names: Names,
    item: Option<&TF_GrapplerItem>,
    (values, lengths, num_values): (*mut *mut c_char, *mut usize, c_int),
    (storage, storage_size): (*mut c_void, usize),
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        let names = names(&required(item, "item")?.0);
        // SAFETY: the caller passes arrays of these lengths.
        unsafe {
            let mut storage = out_array(storage.cast::<u8>(), storage_size, "storage")?;
            for (value, name) in out_array(values, num_values, "values")?
                .iter_mut()
                .zip(&names)
            {
                value.write(store(&mut storage, name.len(), name.bytes())?.cast());
            }
            write_items(
                lengths,
                num_values,
                "lengths",
                names.iter().map(String::len),
            )
        }
    });
}

/// Writes the `num_values` and `storage_size` that `TF_GetNodesToPreserveList` needs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetNodesToPreserveListSize(
    item: Option<&TF_GrapplerItem>,
    num_values: *mut c_int,
    storage_size: *mut usize,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes room for each number.
    unsafe {
        measure(
            Excerpt::preserved_names,
            item,
            num_values,
            storage_size,
            status,
        )
    }
}

/// Lists the nodes that must keep their names and meanings: those fed, fetched or run, and a
/// function's arguments, results and effects. At most `num_values` names are copied to `storage`,
/// without NULs, and `values[i]` and `lengths[i]` are set to the place and length of each.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetNodesToPreserveList(
    item: Option<&TF_GrapplerItem>,
    values: *mut *mut c_char,
    lengths: *mut usize,
    num_values: c_int,
    storage: *mut c_void,
    storage_size: usize,
    status: Option<&mut TF_Status>,
) {
    let (places, storage) = ((values, lengths, num_values), (storage, storage_size));
    // SAFETY: the caller passes arrays of these lengths.
    unsafe { list(Excerpt::preserved_names, item, places, storage, status) }
}

/// Writes the `num_values` and `storage_size` that `TF_GetFetchNodesList` needs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetFetchNodesListSize(
    item: Option<&TF_GrapplerItem>,
    num_values: *mut c_int,
    storage_size: *mut usize,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes room for each number.
    unsafe { measure(Excerpt::fetch_names, item, num_values, storage_size, status) }
}

/// Lists the fetched tensors, as "node:index", and then the nodes that are run, in the manner of
/// `TF_GetNodesToPreserveList`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetFetchNodesList(
    item: Option<&TF_GrapplerItem>,
    values: *mut *mut c_char,
    lengths: *mut usize,
    num_values: c_int,
    storage: *mut c_void,
    storage_size: usize,
    status: Option<&mut TF_Status>,
) {
    let (places, storage) = ((values, lengths, num_values), (storage, storage_size));
    // SAFETY: the caller passes arrays of these lengths.
    unsafe { list(Excerpt::fetch_names, item, places, storage, status) }
}
