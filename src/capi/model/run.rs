//! Running a signature, and planning a run ahead of time.

use std::ffi::{c_char, c_int};

use millrace_session::{Request, Session};
use millrace_tensor::{Result, Tensor, ensure};

use crate::boundary::{array, guard, shared, text};
use crate::c_api::graph::{TF_Operation, TF_Output};
use crate::c_api::request::{List, Nodes, Values, convert, read_values};
use crate::c_api::session::{TF_Session, run};
use crate::tf_status::TF_Status;
use crate::tf_tensor::TF_Tensor;

/// The names by which C describes a run of a signature.
struct Names {
    signature: *const c_char,
    inputs: *const *const c_char,
    outputs: *const *const c_char,
    noutputs: c_int,
}

impl Names {
    /// Calls `then` with the run that these names and `values` stand for.
    ///
    /// # Safety
    /// Each pointer is NULL or valid, and there are as many names of inputs as values.
    unsafe fn bind(
        self,
        session: *mut TF_Session,
        values: &[&Tensor],
        then: impl FnOnce(&Session, Request<'_>) -> Result<()>,
    ) -> Result<()> {
        let noutputs = self.noutputs;
        ensure!(noutputs >= 0, "`noutputs` cannot be {noutputs}");
        let read = |start: *const *const c_char, count: usize| {
            let mut names = List::new();
            if start.is_null() {
                return Ok(None);
            }
            // SAFETY: by the contract.
            unsafe {
                convert(&mut names, array(start, count, "names")?, |name| {
                    text(name, "a name")
                })
            }
            .map(|()| Some(names))
        };
        let inputs = read(self.inputs, values.len())?;
        let outputs = read(self.outputs, noutputs as usize)?;
        // SAFETY: by the contract.
        let session = unsafe { shared(session, "session") }?;
        // SAFETY: by the contract.
        let signature = unsafe { session.signature(self.signature) }?;
        let bound = signature.bind(
            inputs.as_deref(),
            values,
            outputs.as_deref(),
            noutputs as usize,
        )?;
        then(&session.session, bound.request())
    }
}

/// # Safety
/// The array has that many tensors, which stay valid for `'a`.
unsafe fn tensors<'a>(start: *const *mut TF_Tensor, count: c_int) -> Result<List<&'a Tensor>> {
    let mut values = List::new();
    // SAFETY: by the contract.
    unsafe { read_values(&mut values, start, count) }.map(|()| values)
}

/// Runs a signature of the session's model; NULL stands for "serving_default", or else for the only one.
/// Inputs and outputs are named in any order, and only the outputs that are named are computed. Where an array
/// of names is NULL, the values are all of the signature's, in its order.
///
/// Each input must have the type and shape that the signature states, and must be given unless it has a
/// default. Otherwise the status is `TF_INVALID_ARGUMENT`, and says what is expected.
///
/// The rest is as in `TF_SessionRun`: any number of threads may call it at once, the inputs stay the caller's,
/// and each of `output_values` is a new tensor to free with `TF_DeleteTensor`, or NULL after a failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_RunSignature(
    session: *mut TF_Session,
    signature: *const c_char,
    input_names: *const *const c_char,
    input_values: *const *mut TF_Tensor,
    ninputs: c_int,
    output_names: *const *const c_char,
    output_values: *mut Option<Box<TF_Tensor>>,
    noutputs: c_int,
    status: Option<&mut TF_Status>,
) {
    let names = Names {
        signature,
        inputs: input_names,
        outputs: output_names,
        noutputs,
    };
    let values = Values {
        input_values,
        ninputs,
        output_values,
        noutputs,
    };
    // SAFETY: the caller passes a session, and arrays of these lengths.
    guard(status, || unsafe {
        values.exchange(|values, results| {
            names.bind(session, values, |session, request| {
                run(session, request, None, None, results)
            })
        })
    });
}

/// Makes the plan that `Millrace_RunSignature` needs for these names and for inputs of these types and shapes,
/// so that the first run does not have to. The inputs' elements are not used. Nothing runs and no variable
/// changes, but ops without a kernel are reported.
///
/// Call it for each set of shapes that matters; the 16 most recently used keep their plans. A remote session
/// gives `TF_UNIMPLEMENTED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_PrepareSignature(
    session: *mut TF_Session,
    signature: *const c_char,
    input_names: *const *const c_char,
    input_values: *const *mut TF_Tensor,
    ninputs: c_int,
    output_names: *const *const c_char,
    noutputs: c_int,
    status: Option<&mut TF_Status>,
) {
    let names = Names {
        signature,
        inputs: input_names,
        outputs: output_names,
        noutputs,
    };
    // SAFETY: the caller passes a session, and arrays of these lengths.
    guard(status, || unsafe {
        names.bind(session, &tensors(input_values, ninputs)?, Session::prepare)
    });
}

/// Like `Millrace_PrepareSignature`, for a `TF_SessionRun` with these arguments in this order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_PrepareRun(
    session: *mut TF_Session,
    inputs: *const TF_Output,
    input_values: *const *mut TF_Tensor,
    ninputs: c_int,
    outputs: *const TF_Output,
    noutputs: c_int,
    target_opers: *const *const TF_Operation,
    ntargets: c_int,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a session, and arrays of these lengths.
    guard(status, || unsafe {
        let TF_Session { session, graph, .. } = shared(session, "session")?;
        let mut nodes = Nodes::default();
        nodes.read(
            graph,
            array(inputs, ninputs, "inputs")?,
            array(outputs, noutputs, "outputs")?,
            array(target_opers, ntargets, "target_opers")?,
        )?;
        session.prepare(nodes.request(&tensors(input_values, ninputs)?))
    });
}
