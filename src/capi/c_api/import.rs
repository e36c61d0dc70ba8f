//! Importing a `GraphDef`.

use std::ffi::{CString, c_char, c_int, c_uchar};
use std::sync::Weak;

use millrace_graph::{ImportOptions, NodeId};
use millrace_proto::{decode, try_copy};
use millrace_tensor::{Error, Result, ensure};

use super::graph::{TF_Graph, TF_Operation, TF_Output, position};
use crate::boundary::{delete, guard, out_array, required, shared, text, to_c_string, write_items};
use crate::tf_buffer::TF_Buffer;
use crate::tf_status::TF_Status;

/// The index that stands for a control edge in place of an output.
const CONTROL_INDEX: c_int = -1;

/// How to import a `GraphDef`. Strings are copied. A mistake in an option is reported by the import.
#[derive(Default)]
pub struct TF_ImportGraphDefOptions {
    pub(crate) options: ImportOptions,
    /// The graph of each operation that an option names.
    owners: Vec<Weak<TF_Graph>>,
    first_error: Option<Error>,
}

/// What an import was asked to return. The arrays that it gives out are valid until it is deleted.
pub struct TF_ImportGraphDefResults {
    outputs: Vec<TF_Output>,
    operations: Vec<*mut TF_Operation>,
    missing_names: Vec<*const c_char>,
    missing_indexes: Vec<c_int>,
    /// What `missing_names` points to.
    _strings: Vec<CString>,
}

impl TF_ImportGraphDefOptions {
    /// # Safety
    /// `oper` is NULL or a valid operation.
    unsafe fn node_id(&mut self, oper: *mut TF_Operation) -> Result<NodeId> {
        // SAFETY: by the contract.
        let oper = unsafe { shared(oper, "oper") }?;
        self.owners.push(oper.owner.clone());
        Ok(oper.id)
    }
}

/// Applies a change, and keeps its failure for the import.
fn edit(
    opts: Option<&mut TF_ImportGraphDefOptions>,
    change: impl FnOnce(&mut TF_ImportGraphDefOptions) -> Result<()>,
) {
    guard(None, || {
        let opts = required(opts, "opts")?;
        if let Err(error) = change(opts) {
            opts.first_error.get_or_insert(error);
        }
        Ok(())
    });
}

/// Makes options that import a graph as it is. Free them with `TF_DeleteImportGraphDefOptions`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_NewImportGraphDefOptions() -> Box<TF_ImportGraphDefOptions> {
    Box::default()
}

/// Frees options. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteImportGraphDefOptions(opts: Option<Box<TF_ImportGraphDefOptions>>) {
    delete(opts);
}

/// Puts `prefix` and a slash before the name of each imported operation.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ImportGraphDefOptionsSetPrefix(
    opts: Option<&mut TF_ImportGraphDefOptions>,
    prefix: *const c_char,
) {
    edit(opts, |opts| {
        // SAFETY: the caller passes a string.
        opts.options.prefix = unsafe { text(prefix, "prefix") }?.to_owned();
        Ok(())
    });
}

/// Gives `device` to each imported operation that names none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ImportGraphDefOptionsSetDefaultDevice(
    opts: Option<&mut TF_ImportGraphDefOptions>,
    device: *const c_char,
) {
    edit(opts, |opts| {
        // SAFETY: the caller passes a string.
        opts.options.default_device = unsafe { text(device, "device") }?.to_owned();
        Ok(())
    });
}

/// If not 0, an imported name that the graph already has gets a suffix such as "_1". Otherwise it is an
/// error.
#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefOptionsSetUniquifyNames(
    opts: Option<&mut TF_ImportGraphDefOptions>,
    uniquify_names: c_uchar,
) {
    if let Some(opts) = opts {
        opts.options.uniquify_names = uniquify_names != 0;
    }
}

/// If not 0, a prefix that the graph already uses gets a suffix such as "_1".
#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefOptionsSetUniquifyPrefix(
    opts: Option<&mut TF_ImportGraphDefOptions>,
    uniquify_prefix: c_uchar,
) {
    if let Some(opts) = opts {
        opts.options.uniquify_prefix = uniquify_prefix != 0;
    }
}

/// Makes the imported operations read `dst`, a tensor of the graph, in place of output `src_index` of the
/// node `src_name` of the `GraphDef`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ImportGraphDefOptionsAddInputMapping(
    opts: Option<&mut TF_ImportGraphDefOptions>,
    src_name: *const c_char,
    src_index: c_int,
    dst: TF_Output,
) {
    edit(opts, |opts| {
        // SAFETY: the caller passes a string and an operation.
        let (name, node) = unsafe {
            (
                text(src_name, "src_name")?.to_owned(),
                opts.node_id(dst.oper)?,
            )
        };
        let is_control = src_index == CONTROL_INDEX;
        ensure!(
            is_control == (dst.index == CONTROL_INDEX),
            "the mapping of '{name}' joins a control edge and a tensor"
        );
        if is_control {
            opts.options.control_map.insert(name, node);
        } else {
            opts.options.input_map.insert(
                (name, position(src_index)?),
                node.output(position(dst.index)?),
            );
        }
        Ok(())
    });
}

/// Makes the imported operations wait for `dst`, an operation of the graph, in place of the node
/// `src_name` of the `GraphDef`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ImportGraphDefOptionsRemapControlDependency(
    opts: Option<&mut TF_ImportGraphDefOptions>,
    src_name: *const c_char,
    dst: *mut TF_Operation,
) {
    let dst = TF_Output {
        oper: dst,
        index: CONTROL_INDEX,
    };
    // SAFETY: the contract is the same.
    unsafe { TF_ImportGraphDefOptionsAddInputMapping(opts, src_name, CONTROL_INDEX, dst) }
}

/// Makes every imported operation run after `oper`, an operation of the graph.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ImportGraphDefOptionsAddControlDependency(
    opts: Option<&mut TF_ImportGraphDefOptions>,
    oper: *mut TF_Operation,
) {
    edit(opts, |opts| {
        // SAFETY: the caller passes an operation.
        let node = unsafe { opts.node_id(oper) }?;
        opts.options.control_dependencies.push(node);
        Ok(())
    });
}

/// Asks the import to return output `index` of the node `oper_name` of the `GraphDef`, or the tensor that
/// it is mapped to.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ImportGraphDefOptionsAddReturnOutput(
    opts: Option<&mut TF_ImportGraphDefOptions>,
    oper_name: *const c_char,
    index: c_int,
) {
    edit(opts, |opts| {
        // SAFETY: the caller passes a string.
        let name = unsafe { text(oper_name, "oper_name") }?;
        opts.options
            .return_outputs
            .push((name.to_owned(), position(index)?));
        Ok(())
    });
}

/// The number of tensors that the import is asked to return.
#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefOptionsNumReturnOutputs(
    opts: Option<&TF_ImportGraphDefOptions>,
) -> c_int {
    opts.map_or(0, |opts| opts.options.return_outputs.len() as c_int)
}

/// Asks the import to return the operation that it makes of the node `oper_name` of the `GraphDef`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ImportGraphDefOptionsAddReturnOperation(
    opts: Option<&mut TF_ImportGraphDefOptions>,
    oper_name: *const c_char,
) {
    edit(opts, |opts| {
        // SAFETY: the caller passes a string.
        opts.options
            .return_nodes
            .push(unsafe { text(oper_name, "oper_name") }?.to_owned());
        Ok(())
    });
}

/// The number of operations that the import is asked to return.
#[unsafe(no_mangle)]
pub extern "C" fn TF_ImportGraphDefOptionsNumReturnOperations(
    opts: Option<&TF_ImportGraphDefOptions>,
) -> c_int {
    opts.map_or(0, |opts| opts.options.return_nodes.len() as c_int)
}

/// Tells the caller the length and the place of an array.
///
/// # Safety
/// `count` and `start` are NULL or can be written.
unsafe fn lend<T>(items: &mut [T], count: *mut c_int, start: *mut *mut T) -> Result<()> {
    // SAFETY: by the contract.
    unsafe {
        write_items(count, 1, "count", [items.len() as c_int])?;
        write_items(start, 1, "items", [items.as_mut_ptr()])
    }
}

/// Gives the tensors that the import was asked to return. The array belongs to `results`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ImportGraphDefResultsReturnOutputs(
    results: Option<&mut TF_ImportGraphDefResults>,
    num_outputs: *mut c_int,
    outputs: *mut *mut TF_Output,
) {
    // SAFETY: the caller passes room for the answers.
    guard(None, || unsafe {
        lend(
            &mut required(results, "results")?.outputs,
            num_outputs,
            outputs,
        )
    });
}

/// Gives the operations that the import was asked to return. The array belongs to `results`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ImportGraphDefResultsReturnOperations(
    results: Option<&mut TF_ImportGraphDefResults>,
    num_opers: *mut c_int,
    opers: *mut *mut *mut TF_Operation,
) {
    // SAFETY: the caller passes room for the answers.
    guard(None, || unsafe {
        lend(
            &mut required(results, "results")?.operations,
            num_opers,
            opers,
        )
    });
}

/// Gives the mapped inputs that the `GraphDef` neither defines nor reads, as node names and output indexes
/// (-1 for a control edge). The arrays and the names belong to `results`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ImportGraphDefResultsMissingUnusedInputMappings(
    results: Option<&mut TF_ImportGraphDefResults>,
    num_missing_unused_input_mappings: *mut c_int,
    src_names: *mut *mut *const c_char,
    src_indexes: *mut *mut c_int,
) {
    // SAFETY: the caller passes room for the answers.
    guard(None, || unsafe {
        let results = required(results, "results")?;
        lend(
            &mut results.missing_names,
            num_missing_unused_input_mappings,
            src_names,
        )?;
        lend(
            &mut results.missing_indexes,
            num_missing_unused_input_mappings,
            src_indexes,
        )
    });
}

/// Frees results, but not the operations that they name. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteImportGraphDefResults(results: Option<Box<TF_ImportGraphDefResults>>) {
    delete(results);
}

/// # Safety
/// `graph` is NULL or valid.
unsafe fn import(
    graph: *mut TF_Graph,
    graph_def: Option<&TF_Buffer>,
    opts: Option<&TF_ImportGraphDefOptions>,
) -> Result<TF_ImportGraphDefResults> {
    // SAFETY: by the contract.
    let (owner, opts) = (
        unsafe { shared(graph, "graph") }?,
        required(opts, "options")?,
    );
    opts.first_error.clone().map_or(Ok(()), Err)?;
    ensure!(
        opts.owners.iter().all(|each| owner.is(each)),
        "an import option names an operation of another graph"
    );
    let definition = decode(try_copy(required(graph_def, "graph_def")?.bytes()?)?)?;
    let mut graph = owner.graph().write();
    let results = graph.import_graph_def(&definition, &opts.options)?;
    let (strings, missing_indexes): (Vec<_>, _) = (results.missing_unused_mappings.iter())
        .map(|(name, index)| {
            (
                to_c_string(name),
                index.map_or(CONTROL_INDEX, |index| index as c_int),
            )
        })
        .unzip();
    Ok(TF_ImportGraphDefResults {
        outputs: results
            .outputs
            .iter()
            .map(|&output| owner.tensor(&graph, output))
            .collect(),
        operations: results
            .nodes
            .iter()
            .map(|&id| owner.operation(graph.node(id)))
            .collect(),
        missing_names: strings.iter().map(|name| name.as_ptr()).collect(),
        missing_indexes,
        _strings: strings,
    })
}

/// Adds the nodes and functions of a serialised `GraphDef` to the graph: all of them or, on failure, none.
/// The caller still owns the buffer and the options.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphImportGraphDef(
    graph: *mut TF_Graph,
    graph_def: Option<&TF_Buffer>,
    options: Option<&TF_ImportGraphDefOptions>,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a graph.
    guard(status, || unsafe { import(graph, graph_def, options) });
}

/// Like `TF_GraphImportGraphDef`, and returns what the options ask for, or NULL on failure. Free the result
/// with `TF_DeleteImportGraphDefResults`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphImportGraphDefWithResults(
    graph: *mut TF_Graph,
    graph_def: Option<&TF_Buffer>,
    options: Option<&TF_ImportGraphDefOptions>,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_ImportGraphDefResults>> {
    guard(status, || {
        // SAFETY: the caller passes a graph.
        unsafe { import(graph, graph_def, options) }.map(Box::new)
    })
}

/// Like `TF_GraphImportGraphDef`, and writes the tensors that the options ask for to `return_outputs`.
/// `num_return_outputs` must be their number, and the options must ask for no operations.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphImportGraphDefWithReturnOutputs(
    graph: *mut TF_Graph,
    graph_def: Option<&TF_Buffer>,
    options: Option<&TF_ImportGraphDefOptions>,
    return_outputs: *mut TF_Output,
    num_return_outputs: c_int,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        let asked = TF_ImportGraphDefOptionsNumReturnOutputs(options);
        ensure!(
            asked == num_return_outputs,
            "`num_return_outputs` is {num_return_outputs}, but the options ask for {asked}"
        );
        ensure!(
            TF_ImportGraphDefOptionsNumReturnOperations(options) == 0,
            "only TF_GraphImportGraphDefWithResults can return operations"
        );
        // SAFETY: the caller passes a graph, and room for that many tensors.
        let (slots, results) = unsafe {
            (
                out_array(return_outputs, asked, "return_outputs")?,
                import(graph, graph_def, options)?,
            )
        };
        for (slot, output) in slots.iter_mut().zip(results.outputs) {
            slot.write(output);
        }
        Ok(())
    });
}

/// Gives `TF_UNIMPLEMENTED` and NULL: it takes a C++ `GraphDef`, which only TensorFlow's own code can read.
/// Use `TF_GraphImportGraphDefWithResults`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_GraphImportGraphDefWithResultsNoSerialization(
    _graph: *mut TF_Graph,
    _graph_def: Option<&TF_Buffer>,
    _options: Option<&TF_ImportGraphDefOptions>,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_ImportGraphDefResults>> {
    guard(status, || {
        Err(millrace_tensor::error!(
            Unimplemented,
            "a C++ GraphDef cannot be read; serialise it for TF_GraphImportGraphDefWithResults"
        ))
    })
}
