//! The older sessions, which own their graph and take tensors by name.

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;

use millrace_proto::decode;
use millrace_session::{Session, reset};
use millrace_tensor::{Result, bail};

use super::device_list::{TF_DeviceList, TF_SessionListDevices};
use super::graph::TF_Graph;
use super::partial_run::{go_on, set_up};
use super::request::{Nodes, Values};
use super::session::{TF_Session, run};
use super::session_options::TF_SessionOptions;
use crate::boundary::{array, copy_bytes, guard, required, shared, text};
use crate::tf_buffer::TF_Buffer;
use crate::tf_status::TF_Status;
use crate::tf_tensor::TF_Tensor;

/// A session with a graph of its own. New programs use `TF_Session`.
pub struct TF_DeprecatedSession(TF_Session);

/// # Safety
/// `session` is NULL or valid for `'a`, and each array holds that many C strings.
unsafe fn find<'a>(
    session: *mut TF_DeprecatedSession,
    names: [(*mut *const c_char, c_int); 3],
) -> Result<(&'a Session, Nodes)> {
    // SAFETY: by the contract.
    let session = &unsafe { shared(session, "session") }?.0.session;
    let graph = session.graph().read();
    if graph.nodes().is_empty() {
        bail!(
            FailedPrecondition,
            "the session has no graph yet; call TF_ExtendGraph first"
        );
    }
    // SAFETY: by the contract.
    Ok((session, unsafe { Nodes::named(&graph, names) }?))
}

/// Makes a session with an empty graph. Free it with `TF_DeleteDeprecatedSession`. Returns NULL on failure.
#[unsafe(no_mangle)]
pub extern "C" fn TF_NewDeprecatedSession(
    opts: Option<&TF_SessionOptions>,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_DeprecatedSession>> {
    guard(status, || {
        Ok(Box::new(TF_DeprecatedSession(TF_Session::new(
            TF_Graph::new(),
            opts,
        )?)))
    })
}

/// Like `TF_CloseSession`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CloseDeprecatedSession(
    session: *mut TF_DeprecatedSession,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes a session or NULL.
        unsafe { shared(session, "session") }?.0.session.close();
        Ok(())
    });
}

/// Like `TF_DeleteSession`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteDeprecatedSession(
    session: Option<Box<TF_DeprecatedSession>>,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        drop(session);
        Ok(())
    });
}

/// Closes every session at the target of `opt`, which for the default target is every session of this
/// process. Their resources go out of reach with them, whatever their container. A cluster's resources
/// outlive its sessions: those in `containers` are dropped, or with none those in the default container, on the
/// tasks that the configuration's `device_filters` admit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_Reset(
    opt: Option<&TF_SessionOptions>,
    containers: *mut *const c_char,
    ncontainers: c_int,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes that many C strings.
        let containers = unsafe {
            let names = array(containers, ncontainers, "containers")?.iter();
            (names.map(|&name| text(name, "a container").map(str::to_owned))).collect::<Result<_>>()
        };
        reset(&required(opt, "opt")?.0, containers?)
    });
}

/// Adds the nodes of a serialised `GraphDef`, which may read those that were added before.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ExtendGraph(
    session: *mut TF_DeprecatedSession,
    proto: *const c_void,
    proto_len: usize,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes a session and that many bytes.
        let (session, proto) = unsafe {
            (
                shared(session, "session")?,
                copy_bytes(proto, proto_len, "proto")?,
            )
        };
        session.0.session.graph().write().extend(&decode(proto)?)
    });
}

/// Like `TF_SessionRun`, with tensors named "node:index", or "node" for index 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_Run(
    session: *mut TF_DeprecatedSession,
    run_options: Option<&TF_Buffer>,
    input_names: *mut *const c_char,
    inputs: *mut *mut TF_Tensor,
    ninputs: c_int,
    output_names: *mut *const c_char,
    outputs: *mut Option<Box<TF_Tensor>>,
    noutputs: c_int,
    target_oper_names: *mut *const c_char,
    ntargets: c_int,
    run_metadata: Option<&mut TF_Buffer>,
    status: Option<&mut TF_Status>,
) {
    let names = [
        (input_names, ninputs),
        (output_names, noutputs),
        (target_oper_names, ntargets),
    ];
    let values = Values {
        input_values: inputs,
        ninputs,
        output_values: outputs,
        noutputs,
    };
    // SAFETY: the caller passes a session, and arrays of these lengths.
    guard(status, || unsafe {
        values.exchange(|values, results| {
            let (session, nodes) = find(session, names)?;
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

/// Like `TF_SessionPRunSetup`, by name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_PRunSetup(
    session: *mut TF_DeprecatedSession,
    input_names: *mut *const c_char,
    ninputs: c_int,
    output_names: *mut *const c_char,
    noutputs: c_int,
    target_oper_names: *mut *const c_char,
    ntargets: c_int,
    handle: Option<&mut MaybeUninit<*const c_char>>,
    status: Option<&mut TF_Status>,
) {
    let names = [
        (input_names, ninputs),
        (output_names, noutputs),
        (target_oper_names, ntargets),
    ];
    guard(status, || {
        // SAFETY: the caller passes a session, and arrays of these lengths.
        set_up(handle, || unsafe { find(session, names) })
    });
}

/// Like `TF_SessionPRun`, by name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_PRun(
    session: *mut TF_DeprecatedSession,
    handle: *const c_char,
    input_names: *mut *const c_char,
    inputs: *mut *mut TF_Tensor,
    ninputs: c_int,
    output_names: *mut *const c_char,
    outputs: *mut Option<Box<TF_Tensor>>,
    noutputs: c_int,
    target_oper_names: *mut *const c_char,
    ntargets: c_int,
    status: Option<&mut TF_Status>,
) {
    let names = [
        (input_names, ninputs),
        (output_names, noutputs),
        (target_oper_names, ntargets),
    ];
    let values = Values {
        input_values: inputs,
        ninputs,
        output_values: outputs,
        noutputs,
    };
    // SAFETY: the caller passes a session, a string, and arrays of these lengths.
    guard(status, || unsafe {
        values.exchange(|values, results| {
            let (session, nodes) = find(session, names)?;
            go_on(
                session,
                text(handle, "handle")?,
                nodes.request(values),
                results,
            )
        })
    });
}

/// Like `TF_SessionListDevices`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeprecatedSessionListDevices(
    session: *mut TF_DeprecatedSession,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_DeviceList>> {
    // SAFETY: the caller passes a session or NULL, which the callee only reads.
    unsafe {
        let inner = session
            .as_ref()
            .map(|session| (&raw const session.0).cast_mut());
        TF_SessionListDevices(inner.unwrap_or_default(), status)
    }
}
