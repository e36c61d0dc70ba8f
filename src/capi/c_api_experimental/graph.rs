//! Additions to graphs and functions.

use std::ffi::{c_char, c_uchar};

use millrace_proto::{Message, to_text};
use millrace_tensor::{Result, error};

use crate::boundary::{guard, required, shared, text, to_c_string};
use crate::c_api::function::TF_Function;
use crate::c_api::graph::TF_Graph;
use crate::c_api::import::TF_ImportGraphDefOptions;
use crate::tf_status::TF_Status;

/// The text form of the message that `encode` gives, in memory from `malloc`; or NULL and length 0.
fn debug_string(
    message: &str,
    len: Option<&mut usize>,
    encode: impl FnOnce() -> Result<Vec<u8>>,
) -> *mut c_char {
    let (string, length) = guard(None, || {
        let text = to_c_string(&to_text(message, &encode()?)?);
        // SAFETY: it is given a C string.
        match unsafe { libc::strdup(text.as_ptr()) } {
            copy if copy.is_null() => Err(error!(ResourceExhausted, "out of memory")),
            copy => Ok((copy, text.count_bytes())),
        }
    })
    .unwrap_or_default();
    if let Some(len) = len {
        *len = length;
    }
    string
}

/// The graph's `GraphDef` as text, of length `*len`. Free it with `free`. Returns NULL on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphDebugString(
    graph: *mut TF_Graph,
    len: Option<&mut usize>,
) -> *const c_char {
    debug_string("GraphDef", len, || {
        // SAFETY: the caller passes a graph.
        let graph = unsafe { shared(graph, "graph") }?.graph().read();
        Ok(graph.to_graph_def()?.encode_to_vec())
    })
}

/// The function's `FunctionDef` as text, of length `*len`. Free it with `free`. Returns NULL on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_FunctionDebugString(
    func: *mut TF_Function,
    len: Option<&mut usize>,
) -> *mut c_char {
    debug_string("FunctionDef", len, || {
        // SAFETY: the caller passes a function.
        Ok(unsafe { shared(func, "func") }?.function.encoded().to_vec())
    })
}

/// Says whether an import refuses a node that asks to be placed with one that the `GraphDef` lacks, as it
/// does by default.
#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefOptionsSetValidateColocationConstraints(
    opts: Option<&mut TF_ImportGraphDefOptions>,
    enable: c_uchar,
) {
    guard(None, || {
        required(opts, "opts")?.options.allow_unknown_colocation = enable == 0;
        Ok(())
    });
}

/// Takes a function out of the graph's library. It is an error if there is none of that name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphRemoveFunction(
    g: *mut TF_Graph,
    func_name: *const c_char,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes a graph and a string.
        let (graph, name) = unsafe { (shared(g, "g")?, text(func_name, "func_name")?) };
        graph.graph().write().remove_function(name)
    });
}
