//! Runs whose feeds and fetches come in several calls.

use std::ffi::{CString, c_char, c_int};
use std::mem::MaybeUninit;
use std::ptr::null;

use millrace_session::{Request, Session};
use millrace_tensor::Result;

use super::graph::{TF_Operation, TF_Output};
use super::request::{Nodes, Values, detached};
use super::session::TF_Session;
use crate::boundary::{array, guard, required, shared, text, to_c_string};
use crate::tf_status::TF_Status;
use crate::tf_tensor::TF_Tensor;

/// Starts a partial run on the session and nodes that `find` gives, and writes its handle, or NULL.
pub(super) fn set_up<'a>(
    handle: Option<&mut MaybeUninit<*const c_char>>,
    find: impl FnOnce() -> Result<(&'a Session, Nodes)>,
) -> Result<()> {
    let handle = required(handle, "handle")?.write(null());
    let (session, nodes) = find()?;
    let Request {
        feeds,
        fetches,
        targets,
        ..
    } = nodes.request(&[]);
    *handle = to_c_string(&session.start_partial_run(feeds, fetches, targets)?).into_raw();
    Ok(())
}

pub(super) fn go_on(
    session: &Session,
    handle: &str,
    request: Request<'_>,
    results: &mut [Option<Box<TF_Tensor>>],
) -> Result<()> {
    for (result, tensor) in results
        .iter_mut()
        .zip(session.continue_partial_run(handle, request)?)
    {
        *result = Some(TF_Tensor::new(detached(tensor)?));
    }
    Ok(())
}

/// Starts a run that `TF_SessionPRun` will feed and fetch piece by piece, and in which each operation runs
/// once. It has a thread of its own until every input and output has been used, or the session is closed.
/// Free `*handle` with `TF_DeletePRunHandle`; it is NULL on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SessionPRunSetup(
    session: *mut TF_Session,
    inputs: *const TF_Output,
    ninputs: c_int,
    outputs: *const TF_Output,
    noutputs: c_int,
    target_opers: *const *const TF_Operation,
    ntargets: c_int,
    handle: Option<&mut MaybeUninit<*const c_char>>,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a session, and arrays of these lengths.
    let find = || unsafe {
        let TF_Session { session, graph, .. } = shared(session, "session")?;
        let mut nodes = Nodes::default();
        nodes.read(
            graph,
            array(inputs, ninputs, "inputs")?,
            array(outputs, noutputs, "outputs")?,
            array(target_opers, ntargets, "target_opers")?,
        )?;
        Ok((session, nodes))
    };
    guard(status, || set_up(handle, find));
}

/// Feeds some inputs of a partial run, and waits for some of its outputs and targets, which must need no
/// input that is still to come. Each input and output may be used once. Tensors are owned as in
/// `TF_SessionRun`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SessionPRun(
    session: *mut TF_Session,
    handle: *const c_char,
    inputs: *const TF_Output,
    input_values: *const *mut TF_Tensor,
    ninputs: c_int,
    outputs: *const TF_Output,
    output_values: *mut Option<Box<TF_Tensor>>,
    noutputs: c_int,
    target_opers: *const *const TF_Operation,
    ntargets: c_int,
    status: Option<&mut TF_Status>,
) {
    let values = Values {
        input_values,
        ninputs,
        output_values,
        noutputs,
    };
    // SAFETY: the caller passes a session, a string, and arrays of these lengths.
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
            go_on(
                session,
                text(handle, "handle")?,
                nodes.request(values),
                results,
            )
        })
    });
}

/// Frees a partial run's handle. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeletePRunHandle(handle: *const c_char) {
    if !handle.is_null() {
        // SAFETY: the caller gives back a string that `set_up` gave out.
        drop(unsafe { CString::from_raw(handle.cast_mut()) });
    }
}
