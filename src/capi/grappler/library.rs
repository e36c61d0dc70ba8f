//! Looking up what a node's op takes and gives.

use std::ffi::c_char;

use millrace_graph::{Graph, ImportOptions};
use millrace_proto::{GraphDef, decode, try_copy};

use crate::boundary::{delete, guard, required, shared, text};
use crate::tf_buffer::TF_Buffer;
use crate::tf_status::TF_Status;

/// All ops, and the functions of one graph.
pub struct TF_FunctionLibraryDefinition(Graph);

/// Reads the functions of a `GraphDef`, or returns NULL if it cannot. Free the result with
/// `TF_DeleteFunctionLibraryDefinition`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_NewFunctionLibraryDefinition(
    graph_buf: Option<&TF_Buffer>,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_FunctionLibraryDefinition>> {
    guard(status, || {
        let whole: GraphDef = decode(try_copy(required(graph_buf, "graph_buf")?.bytes()?)?)?;
        let functions = GraphDef {
            library: whole.library,
            ..GraphDef::default()
        };
        let mut graph = Graph::new(millrace_kernels::registry().ops().clone());
        graph.import_graph_def(&functions, &ImportOptions::default())?;
        Ok(Box::new(TF_FunctionLibraryDefinition(graph)))
    })
}

/// Frees a library. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteFunctionLibraryDefinition(
    fn_lib: Option<Box<TF_FunctionLibraryDefinition>>,
) {
    delete(fn_lib)
}

/// Fills the empty buffer `buf` with the `OpDef` of the op or function `name`. `TF_NOT_FOUND` if
/// there is neither.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_LookUpOpDef(
    fn_lib: *mut TF_FunctionLibraryDefinition,
    name: *const c_char,
    buf: Option<&mut TF_Buffer>,
    s: Option<&mut TF_Status>,
) {
    guard(s, || {
        // SAFETY: the caller passes a library and a string.
        let (graph, name) = unsafe { (&shared(fn_lib, "fn_lib")?.0, text(name, "name")?) };
        required(buf, "buf")?.fill(graph.functions().signature(name, graph.ops())?.definition())
    });
}
