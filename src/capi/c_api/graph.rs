//! Graphs, and the handles by which C names their nodes and tensors.

use std::ffi::{CString, c_char, c_int};
use std::ptr::{null, null_mut};
use std::sync::{Arc, Weak};

use millrace_graph::{Graph, Node, NodeId, OpRegistry, Output};
use millrace_proto::Message;
use millrace_tensor::{Result, ensure, error};
use parking_lot::{Mutex, RwLock};

use super::while_loop::Draft;
use crate::boundary::{guard, required, shared, text, to_c_string};
use crate::tf_buffer::TF_Buffer;
use crate::tf_status::TF_Status;

/// Operations, and the functions that they may call. Any thread may read a graph or add to it.
pub struct TF_Graph {
    graph: Arc<RwLock<Graph>>,
    /// Indexed by node, and made when C first asks. Lock it after `graph`.
    operations: Mutex<Vec<Option<Arc<TF_Operation>>>>,
    this: Weak<TF_Graph>,
    /// The unfinished loop whose condition this graph is.
    pub(super) draft: Mutex<Option<Draft>>,
}

/// A node of a graph. It belongs to the graph, and is valid until the graph and its sessions are
/// all deleted.
pub struct TF_Operation {
    pub(super) owner: Weak<TF_Graph>,
    pub(super) id: NodeId,
    pub(super) name: CString,
    pub(super) op: CString,
    /// Every device that C has been told of, since it may still hold any of them.
    devices: Mutex<Vec<CString>>,
}

/// One input of an operation.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct TF_Input {
    /// The operation that reads the tensor.
    pub oper: *mut TF_Operation,
    /// Which of its inputs this is.
    pub index: c_int,
}

/// One output of an operation: a tensor of the graph.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct TF_Output {
    /// The operation that makes the tensor.
    pub oper: *mut TF_Operation,
    /// Which of its outputs this is.
    pub index: c_int,
}

impl TF_Graph {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            graph: Arc::new(RwLock::new(Graph::new(ops().clone()))),
            operations: Mutex::default(),
            this: this.clone(),
            draft: Mutex::default(),
        })
    }

    /// The graph itself, which sessions share.
    pub fn graph(&self) -> &Arc<RwLock<Graph>> {
        &self.graph
    }

    /// A share in the graph, which keeps it and its operations valid after `TF_DeleteGraph`.
    pub fn share(&self) -> Result<Arc<TF_Graph>> {
        upgrade(&self.this)
    }

    /// The node of an operation, which must be of this graph. It takes no lock.
    ///
    /// # Safety
    /// `oper` is NULL or a valid operation.
    #[inline]
    pub unsafe fn node_id(&self, oper: *const TF_Operation) -> Result<NodeId> {
        // SAFETY: by the contract.
        let oper = unsafe { shared(oper, "oper") }?;
        ensure!(
            self.is(&oper.owner),
            "operation {:?} belongs to another graph",
            oper.name
        );
        Ok(oper.id)
    }

    /// Like [`TF_Graph::node_id`], for a tensor. The index may still be too large for the node.
    ///
    /// # Safety
    /// `output.oper` is NULL or a valid operation.
    #[inline]
    pub unsafe fn output(&self, output: TF_Output) -> Result<Output> {
        // SAFETY: by the contract.
        Ok(unsafe { self.node_id(output.oper) }?.output(position(output.index)?))
    }

    /// [`TF_Graph::output`] for each of a list.
    ///
    /// # Safety
    /// Each `oper` is NULL or a valid operation.
    pub unsafe fn outputs(&self, outputs: &[TF_Output]) -> Result<Vec<Output>> {
        // SAFETY: by the contract.
        outputs
            .iter()
            .map(|&output| unsafe { self.output(output) })
            .collect()
    }

    pub(super) fn is(&self, other: &Weak<TF_Graph>) -> bool {
        self.this.ptr_eq(other)
    }

    /// The handle of one of this graph's nodes, the same on every call.
    pub(super) fn operation(&self, node: &Node) -> *mut TF_Operation {
        let mut operations = self.operations.lock();
        let index = node.id().index();
        if operations.len() <= index {
            operations.resize(index + 1, None);
        }
        let operation = operations[index].get_or_insert_with(|| {
            Arc::new(TF_Operation {
                owner: self.this.clone(),
                id: node.id(),
                name: to_c_string(node.name()),
                op: to_c_string(node.op()),
                devices: Mutex::default(),
            })
        });
        Arc::as_ptr(operation).cast_mut()
    }

    /// The handle of a tensor of `graph`, which is this graph, locked.
    pub(crate) fn tensor(&self, graph: &Graph, output: Output) -> TF_Output {
        TF_Output {
            oper: self.operation(graph.node(output.node)),
            index: output.index as c_int,
        }
    }
}

impl TF_Operation {
    /// `device` as a C string that lives as long as the operation.
    pub(super) fn keep_device(&self, device: &str) -> *const c_char {
        let (device, mut devices) = (to_c_string(device), self.devices.lock());
        if !devices.contains(&device) {
            devices.push(device.clone());
        }
        (devices.iter().find(|kept| **kept == device)).map_or(null(), |kept| kept.as_ptr())
    }

    /// Calls `read` with the operation's graph, locked, and its node.
    ///
    /// # Safety
    /// `oper` is NULL or a valid operation.
    pub(crate) unsafe fn read<T>(
        oper: *const TF_Operation,
        read: impl FnOnce(&TF_Graph, &Graph, &Node) -> Result<T>,
    ) -> Result<T> {
        // SAFETY: by the contract.
        let oper = unsafe { shared(oper, "oper") }?;
        let owner = upgrade(&oper.owner)?;
        let graph = owner.graph.read();
        read(&owner, &graph, graph.node(oper.id))
    }
}

fn upgrade(graph: &Weak<TF_Graph>) -> Result<Arc<TF_Graph>> {
    graph
        .upgrade()
        .ok_or_else(|| error!(FailedPrecondition, "the graph has been deleted"))
}

/// The index of an input, an output or an attribute.
#[inline]
pub(crate) fn position(index: c_int) -> Result<usize> {
    usize::try_from(index).map_err(|_| error!(OutOfRange, "the index {index} is negative"))
}

pub(crate) fn ops() -> &'static Arc<OpRegistry> {
    millrace_kernels::registry().ops()
}

/// Makes an empty graph. Free it with `TF_DeleteGraph`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_NewGraph() -> *mut TF_Graph {
    guard(None, || Ok(Arc::into_raw(TF_Graph::new()).cast_mut())).unwrap_or_default()
}

/// Lets go of a graph. It and its operations are freed once its last session is deleted too. NULL is
/// ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteGraph(graph: *mut TF_Graph) {
    guard(None, || {
        if !graph.is_null() {
            // SAFETY: the caller gives back the share that `TF_NewGraph` gave out.
            drop(unsafe { Arc::from_raw(graph) });
        }
        Ok(())
    });
}

/// The operation with this name, or NULL if there is none. It belongs to the graph.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphOperationByName(
    graph: *mut TF_Graph,
    oper_name: *const c_char,
) -> *mut TF_Operation {
    guard(None, || {
        // SAFETY: the caller passes a graph and a string.
        let (owner, name) = unsafe { (shared(graph, "graph")?, text(oper_name, "oper_name")?) };
        let graph = owner.graph.read();
        Ok(graph
            .find(name)
            .map_or(null_mut(), |id| owner.operation(graph.node(id))))
    })
    .unwrap_or_default()
}

/// Steps through the operations, in the order in which they were added. Set `*pos` to 0 first; each
/// call advances it and returns an operation, or NULL after the last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphNextOperation(
    graph: *mut TF_Graph,
    pos: Option<&mut usize>,
) -> *mut TF_Operation {
    guard(None, || {
        // SAFETY: the caller passes a graph.
        let (owner, pos) = (unsafe { shared(graph, "graph") }?, required(pos, "pos")?);
        let next = owner
            .graph
            .read()
            .nodes()
            .get(*pos)
            .map(|node| owner.operation(node));
        *pos += usize::from(next.is_some());
        Ok(next.unwrap_or_default())
    })
    .unwrap_or_default()
}

/// Fills the empty buffer `output_graph_def` with the graph and its functions, as a `GraphDef`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphToGraphDef(
    graph: *mut TF_Graph,
    output_graph_def: Option<&mut TF_Buffer>,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes a graph.
        let definition = unsafe { shared(graph, "graph") }?
            .graph
            .read()
            .to_graph_def()?;
        required(output_graph_def, "output_graph_def")?.fill(&definition.encode_to_vec())
    });
}

/// Fills the empty buffer `output_op_def` with the `OpDef` of an op, or of one of the graph's functions.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphGetOpDef(
    graph: *mut TF_Graph,
    op_name: *const c_char,
    output_op_def: Option<&mut TF_Buffer>,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes a graph and a string.
        let (owner, name) = unsafe { (shared(graph, "graph")?, text(op_name, "op_name")?) };
        let signature = owner.graph.read().functions().signature(name, ops())?;
        required(output_op_def, "output_op_def")?.fill(signature.definition())
    });
}

/// Fills the empty buffer `output_version_def` with the graph's `VersionDef`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphVersions(
    graph: *mut TF_Graph,
    output_version_def: Option<&mut TF_Buffer>,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes a graph.
        let versions = unsafe { shared(graph, "graph") }?.graph.read().versions();
        required(output_version_def, "output_version_def")?.fill(&versions.encode_to_vec())
    });
}

/// An `OpList` of every op that a graph may hold, with or without a kernel, and with no descriptions.
/// Free it with `TF_DeleteBuffer`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_GetAllOpList() -> Option<Box<TF_Buffer>> {
    guard(None, || TF_Buffer::holding(&ops().op_list()))
}
