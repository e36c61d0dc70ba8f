//! A plugin's kernel as one of ours.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use millrace_exec::{Context, Inputs, Kernel, Origin, Outputs, PluginKernel, Resources, Setup};
use millrace_graph::Attrs;
use millrace_proto::{KernelDef, OpDef, decode};
use millrace_tensor::{Error, Result, error};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::{Call, Node};

/// The functions that a plugin registers for one kernel.
pub trait KernelCode: Send + Sync {
    /// Makes the state for one node.
    fn create(&self, construction: &Construction<'_>) -> Box<dyn Instance>;

    /// Whether a call may wait for other steps of its run.
    fn is_async(&self) -> bool;
}

/// The state for one node, which is deleted when this is dropped.
pub trait Instance: Send + Sync {
    /// Does the work, or [defers](Call::defer) some. Many threads may call it at once.
    fn compute(&self, call: &Call);
}

/// What a kernel sees while it is created.
pub struct Construction<'a> {
    /// The node that it is for.
    pub node: &'a Node,
    failure: OnceLock<Error>,
}

impl Construction<'_> {
    /// Refuses the node. Only the first reason counts.
    pub fn fail(&self, reason: Error) {
        _ = self.failure.set(reason);
    }
}

pub(crate) struct Created {
    /// First, so that the node's strings last until the plugin has been told of the deletion.
    instance: Box<dyn Instance>,
    pub(crate) node: Arc<Node>,
    pub(crate) allows_uninitialized_input: bool,
    is_async: bool,
}

/// The kernels of the nodes of one name. Eager ops are all named after their op, and differ only in
/// their attributes.
type Namesakes = Mutex<FxHashMap<Attrs, Arc<Created>>>;

/// A kernel for the registry, which runs `code` for the nodes that `definition` describes.
pub fn plugin_kernel(definition: KernelDef, code: Box<dyn KernelCode>) -> PluginKernel {
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);
    let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
    let host_args = definition.host_memory_arg.clone();
    PluginKernel {
        definition,
        may_wait: code.is_async(),
        prepare: Box::new(move |setup, origin| {
            Ok(Box::new(Plugged(created(
                id, &*code, setup, origin, &host_args,
            )?)))
        }),
    }
}

/// Every plan prepares its nodes anew, whereas a plugin expects one state for each node. So the
/// state is a resource, which is made for the first plan and goes with the session.
fn created(
    id: u64,
    code: &dyn KernelCode,
    setup: &Setup<'_>,
    origin: &Origin,
    host_args: &[String],
) -> Result<Arc<Created>> {
    let name = format!("{id} {} {}", setup.scope(), setup.name());
    let handle = (setup.resources()).handle(Resources::KERNEL_STATE, &name, Namesakes::default);
    let namesakes = (handle.share::<Namesakes>())
        .ok_or_else(|| error!(Internal, "a kernel's state is of the wrong kind"))?;
    let mut namesakes = namesakes.lock();
    if let Some(created) = namesakes.get(setup.attrs()) {
        return Ok(created.clone());
    }
    let node = Arc::new(Node::new(setup, origin, host_args)?);
    let op: OpDef = decode(node.signature.definition().clone())?;
    let construction = Construction {
        node: &node,
        failure: OnceLock::new(),
    };
    let instance = code.create(&construction);
    construction.failure.into_inner().map_or(Ok(()), Err)?;
    let created = Arc::new(Created {
        instance,
        node,
        allows_uninitialized_input: op.allows_uninitialized_input,
        is_async: code.is_async(),
    });
    namesakes.insert(setup.attrs().clone(), created.clone());
    Ok(created)
}

struct Plugged(Arc<Created>);

impl Kernel for Plugged {
    fn run(&self, cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
        let call = Call::new(&self.0, cx, inputs)?;
        call.begin(cx, || self.0.instance.compute(&call));
        match self.0.is_async {
            true => Ok(Outputs::pending(call.later())),
            false => call.wait(cx),
        }
    }
}
