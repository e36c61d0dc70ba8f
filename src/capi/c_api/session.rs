//! Sessions: making, loading, running and closing them.

use std::ffi::{c_char, c_int};
use std::sync::Arc;

use millrace_kernels::registry;
use millrace_proto::{Message, RunMetadata, RunOptions, decode, try_copy};
use millrace_session::{Request, Session, load_saved_model};
use millrace_tensor::Result;
use once_cell::sync::OnceCell;

use super::graph::{TF_Graph, TF_Operation, TF_Output};
use super::request::{List, Nodes, Values, convert, detached};
use super::session_options::TF_SessionOptions;
use crate::boundary::{array, c_str, guard, required, shared, text};
use crate::model::signature::SessionSignatures;
use crate::tf_buffer::TF_Buffer;
use crate::tf_status::TF_Status;
use crate::tf_tensor::TF_Tensor;

/// Runs a graph, with variables and other state of its own. Any number of threads may run it at once.
pub struct TF_Session {
    pub(crate) session: Session,
    /// Keeps the caller's operations valid after `TF_DeleteGraph`.
    pub(crate) graph: Arc<TF_Graph>,
    pub(crate) signatures: OnceCell<SessionSignatures>,
}

impl TF_Session {
    pub(super) fn new(graph: Arc<TF_Graph>, options: Option<&TF_SessionOptions>) -> Result<Self> {
        let options = &required(options, "opts")?.0;
        let session = Session::new(registry().clone(), graph.graph().clone(), options)?;
        Ok(Self::of(session, graph))
    }

    pub(crate) fn of(session: Session, graph: Arc<TF_Graph>) -> Self {
        Self {
            session,
            graph,
            signatures: OnceCell::new(),
        }
    }
}

#[inline]
fn read_run_options(buffer: Option<&TF_Buffer>) -> Result<Option<RunOptions>> {
    buffer
        .map(|buffer| decode(try_copy(buffer.bytes()?)?))
        .transpose()
}

/// Makes a session that runs `graph`, and sees operations added to it later. The session keeps the
/// graph alive. Free it with `TF_DeleteSession`. Returns NULL on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewSession(
    graph: *mut TF_Graph,
    opts: Option<&TF_SessionOptions>,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Session>> {
    guard(status, || {
        // SAFETY: the caller passes a graph or NULL.
        let graph = unsafe { shared(graph, "graph") }?.share()?;
        TF_Session::new(graph, opts).map(Box::new)
    })
}

/// Loads the meta graph that has exactly these `tags` from the SavedModel in `export_dir` into the
/// empty `graph`, and returns a session with its variables restored and its init op run. Free it with
/// `TF_DeleteSession`. Returns NULL on failure, and leaves `graph` empty.
///
/// `run_options` is NULL or a serialised `RunOptions`. `meta_graph_def` is NULL or an empty buffer, which
/// receives the serialised `MetaGraphDef` with the model's signatures; the caller frees the buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_LoadSessionFromSavedModel(
    session_options: Option<&TF_SessionOptions>,
    run_options: Option<&TF_Buffer>,
    export_dir: *const c_char,
    tags: *const *const c_char,
    tags_len: c_int,
    graph: *mut TF_Graph,
    meta_graph_def: Option<&mut TF_Buffer>,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Session>> {
    guard(status, || {
        let mut tag_names = List::new();
        // SAFETY: each pointer is NULL or what its parameter says.
        let (graph, folder) = unsafe {
            convert(&mut tag_names, array(tags, tags_len, "tags")?, |tag| {
                text(tag, "tag")
            })?;
            (
                shared(graph, "graph")?.share()?,
                c_str(export_dir, "export_dir")?,
            )
        };
        if let Some(buffer) = &meta_graph_def {
            buffer.check_empty("meta_graph_def")?;
        }
        let loaded = load_saved_model(
            registry().clone(),
            graph.graph().clone(),
            &required(session_options, "session_options")?.0,
            read_run_options(run_options)?.as_ref(),
            folder.to_bytes(),
            &tag_names,
        )?;
        if let Some(buffer) = meta_graph_def {
            buffer.fill(&loaded.meta_graph)?;
        }
        Ok(Box::new(TF_Session::of(loaded.session, graph)))
    })
}

/// Makes later runs fail with `TF_CANCELLED`, and stops those that are looping or waiting. The session
/// must still be freed with `TF_DeleteSession`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CloseSession(session: *mut TF_Session, status: Option<&mut TF_Status>) {
    guard(status, || {
        // SAFETY: the caller passes a session or NULL.
        unsafe { shared(session, "session") }?.session.close();
        Ok(())
    });
}

/// Frees a session, closed or not, which no thread may be running. Tensors that it returned stay valid.
/// NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteSession(
    session: Option<Box<TF_Session>>,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        drop(session);
        Ok(())
    });
}

/// Computes `outputs` and runs `target_opers`, with each of `inputs` replaced by its tensor in
/// `input_values`. The first run with a set of inputs, outputs and targets plans it; later ones are faster.
///
/// The input tensors stay the caller's, and are not changed. On success each of `output_values` is a new
/// tensor with memory of its own, which the caller frees with `TF_DeleteTensor`. On failure each is NULL,
/// and the session can still be used.
///
/// `run_options` is NULL or a serialised `RunOptions`. `run_metadata` is NULL or an empty buffer, which
/// receives a serialised `RunMetadata`; the caller frees the buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SessionRun(
    session: *mut TF_Session,
    run_options: Option<&TF_Buffer>,
    inputs: *const TF_Output,
    input_values: *const *mut TF_Tensor,
    ninputs: c_int,
    outputs: *const TF_Output,
    output_values: *mut Option<Box<TF_Tensor>>,
    noutputs: c_int,
    target_opers: *const *const TF_Operation,
    ntargets: c_int,
    run_metadata: Option<&mut TF_Buffer>,
    status: Option<&mut TF_Status>,
) {
    let values = Values {
        input_values,
        ninputs,
        output_values,
        noutputs,
    };
    // SAFETY: the caller passes a session, and arrays of these lengths.
    guard(status, || unsafe {
        values.exchange(|values, results| {
            let TF_Session { session, graph, .. } = shared(session, "session")?;
            let mut nodes = Nodes::default();
            nodes.read(
                graph,
                array(inputs, ninputs, "inputs")?,
                array(outputs, noutputs, "outputs")?,
                array(target_opers, ntargets, "target_opers")?,
            )?;
            run(
                session,
                nodes.request(values),
                run_options,
                run_metadata,
                results,
            )
        })
    });
}

/// Takes in the operations of the session's graph as they are now, which a run also does when it is
/// planned. Later changes to them have no effect on the session.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ExtendSession(
    session: *mut TF_Session,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes a session or NULL.
        unsafe { shared(session, "session") }?.session.publish()
    });
}

#[inline]
pub(crate) fn run(
    session: &Session,
    request: Request<'_>,
    options: Option<&TF_Buffer>,
    metadata_buffer: Option<&mut TF_Buffer>,
    results: &mut [Option<Box<TF_Tensor>>],
) -> Result<()> {
    let options = read_run_options(options)?;
    let mut metadata = match &metadata_buffer {
        Some(buffer) => buffer
            .check_empty("run_metadata")
            .map(|()| Some(Box::<RunMetadata>::default()))?,
        None => None,
    };
    let mut handed_over = Ok(());
    session.run(
        request,
        options.as_ref(),
        metadata.as_deref_mut(),
        |index, tensor| match detached(tensor) {
            Ok(tensor) => results[index] = Some(TF_Tensor::new(tensor)),
            Err(error) => handed_over = Err(error),
        },
    )?;
    if let Some((buffer, metadata)) = metadata_buffer.zip(metadata) {
        buffer.fill(&metadata.encode_to_vec())?;
    }
    handed_over
}
