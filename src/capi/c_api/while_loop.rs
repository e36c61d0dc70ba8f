//! Building a loop from a condition and a body.

use std::ffi::{c_char, c_int};
use std::ptr::{self, null};
use std::sync::Arc;

use millrace_graph::{LoopPart, NodeSpec, Output};
use millrace_tensor::{Result, ResultExt, ensure};

use super::graph::{TF_Graph, TF_Output};
use crate::boundary::{array, guard, out_array, required, shared, text};
use crate::tf_status::TF_Status;

/// A loop that is being built. The caller adds operations to the two graphs, and sets `cond_output`, each
/// of `body_outputs`, and `name`. It must leave the other fields as they are.
#[derive(Default)]
#[repr(C)]
pub struct TF_WhileParams {
    /// The number of loop variables, and the length of the three arrays.
    ninputs: c_int,
    /// The graph that decides whether to go on.
    cond_graph: *mut TF_Graph,
    /// The variables' current values, in `cond_graph`.
    cond_inputs: *const TF_Output,
    /// A scalar bool of `cond_graph`.
    cond_output: TF_Output,
    /// The graph of one iteration.
    body_graph: *mut TF_Graph,
    /// The variables' current values, in `body_graph`.
    body_inputs: *const TF_Output,
    /// The variables' next values, in `body_graph`.
    body_outputs: *mut TF_Output,
    /// What the names of the loop's operations start with; no other loop of the graph may have it.
    name: *const c_char,
}

/// What the parameters point to. The public struct has no room for it, so the condition's graph keeps it.
pub(super) struct Draft {
    parent: Arc<TF_Graph>,
    initial: Vec<Output>,
    body_graph: Arc<TF_Graph>,
    /// The condition's inputs, the body's inputs and the body's outputs.
    arrays: [Vec<TF_Output>; 3],
}

// SAFETY: the pointers are to operations, which any thread may use.
unsafe impl Send for Draft {}

/// A graph with a placeholder for each variable.
fn part(
    role: &str,
    parent: &TF_Graph,
    initial: &[Output],
) -> Result<(Arc<TF_Graph>, Vec<TF_Output>)> {
    let owner = TF_Graph::new();
    let placeholder = |(index, &value)| {
        let dtype = parent.graph().read().output_type(value)?;
        let mut graph = owner.graph().write();
        let id = graph.add_node(
            NodeSpec::new("Placeholder", &format!("{role}_input{index}")).attr("dtype", dtype),
        )?;
        Ok(owner.tensor(&graph, id.output(0)))
    };
    let inputs = initial
        .iter()
        .enumerate()
        .map(placeholder)
        .collect::<Result<_>>()?;
    Ok((owner, inputs))
}

/// Takes back what `TF_NewWhile` gave out.
///
/// # Safety
/// `params` came from `TF_NewWhile`, and has been neither finished nor aborted.
unsafe fn reclaim(params: &TF_WhileParams) -> Result<(Arc<TF_Graph>, Draft)> {
    // SAFETY: by the contract, the graph is NULL or alive.
    let draft = unsafe { shared(params.cond_graph, "cond_graph") }?
        .draft
        .lock()
        .take();
    let draft = required(draft, "the loop of `params`")?;
    // SAFETY: the draft was still there, so this is the share that `TF_NewWhile` gave out.
    Ok((unsafe { Arc::from_raw(params.cond_graph) }, draft))
}

/// Starts a loop in `g` whose variables begin as `inputs`. On success, pass the result to `TF_FinishWhile` or
/// `TF_AbortWhile`, which free what it points to.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewWhile(
    g: *mut TF_Graph,
    inputs: *mut TF_Output,
    ninputs: c_int,
    status: Option<&mut TF_Status>,
) -> TF_WhileParams {
    guard(status, || {
        // SAFETY: the caller passes a graph and that many tensors.
        let (parent, initial) = unsafe {
            let parent = shared(g, "g")?;
            (
                parent.share()?,
                parent.outputs(array(inputs, ninputs, "inputs")?)?,
            )
        };
        ensure!(
            !initial.is_empty(),
            "TF_NewWhile() must be passed at least one input"
        );
        let (cond_graph, cond_inputs) = part("cond", &parent, &initial)?;
        let (body_graph, body_inputs) = part("body", &parent, &initial)?;
        let unset = TF_Output {
            oper: ptr::null_mut(),
            index: -1,
        };
        let mut arrays = [cond_inputs, body_inputs, vec![unset; initial.len()]];
        let params = TF_WhileParams {
            ninputs,
            cond_graph: Arc::into_raw(cond_graph.clone()).cast_mut(),
            cond_inputs: arrays[0].as_ptr(),
            cond_output: unset,
            body_graph: Arc::as_ptr(&body_graph).cast_mut(),
            body_inputs: arrays[1].as_ptr(),
            body_outputs: arrays[2].as_mut_ptr(),
            name: null(),
        };
        *cond_graph.draft.lock() = Some(Draft {
            parent,
            initial,
            body_graph,
            arrays,
        });
        Ok(params)
    })
    .unwrap_or_default()
}

/// Adds the loop to its graph, and writes the variables' last values to `outputs`. On failure the graph is
/// unchanged. Either way `params` is no longer valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_FinishWhile(
    params: Option<&TF_WhileParams>,
    status: Option<&mut TF_Status>,
    outputs: *mut TF_Output,
) {
    guard(status, || {
        let params = required(params, "params")?;
        // SAFETY: the caller passes parameters from `TF_NewWhile`.
        let (
            cond_graph,
            Draft {
                parent,
                initial,
                body_graph,
                arrays,
            },
        ) = unsafe { reclaim(params) }?;
        let [cond_inputs, body_inputs, body_outputs] = &arrays;
        // SAFETY: the caller set the fields to operations and a string, or left them NULL.
        let (tensors, name, outputs) = unsafe {
            let tensors = [
                cond_graph.outputs(cond_inputs)?,
                cond_graph
                    .outputs(&[params.cond_output])
                    .within(|| "the field `cond_output`")?,
                body_graph.outputs(body_inputs)?,
                body_graph
                    .outputs(body_outputs)
                    .within(|| "the field `body_outputs`")?,
            ];
            (
                tensors,
                text(params.name, "name")?,
                out_array(outputs, initial.len(), "outputs")?,
            )
        };
        let (cond_graph, body_graph) = (cond_graph.graph().read(), body_graph.graph().read());
        let condition = LoopPart {
            graph: &cond_graph,
            inputs: &tensors[0],
            outputs: &tensors[1],
        };
        let body = LoopPart {
            graph: &body_graph,
            inputs: &tensors[2],
            outputs: &tensors[3],
        };
        let mut graph = parent.graph().write();
        for (output, last) in outputs
            .iter_mut()
            .zip(graph.add_while_loop(name, &initial, condition, body)?)
        {
            output.write(parent.tensor(&graph, last));
        }
        Ok(())
    });
}

/// Frees what `params` points to, and builds nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AbortWhile(params: Option<&TF_WhileParams>) {
    guard(None, || {
        // SAFETY: the caller passes parameters from `TF_NewWhile`.
        unsafe { reclaim(required(params, "params")?) }.map(drop)
    });
}
