//! The ops that a member has prepared to run in its own task.

use std::sync::Arc;

use millrace_exec::{Lanes, PreparedOp, RunControl, Runtime, Workspace};
use millrace_graph::Attrs;
use millrace_tensor::{DType, Result, Tensor};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::member::Call;

/// How many ops are kept before those without state are dropped.
const MOST_KERNELS: usize = 4096;

#[derive(PartialEq, Eq, Hash)]
struct Key {
    name: Arc<str>,
    attrs: Attrs,
    input_types: Vec<DType>,
    cpu: u32,
    /// The registry's.
    revision: u64,
}

impl Key {
    fn new(runtime: &Runtime, call: &Call, inputs: &[&Tensor]) -> Self {
        Self {
            name: call.name.clone(),
            attrs: call.attrs.clone(),
            cpu: call.device.id(),
            input_types: inputs.iter().map(|input| input.dtype()).collect(),
            revision: runtime.registry().revision(),
        }
    }
}

pub(super) struct Kernel {
    pub(super) op: PreparedOp,
    /// That of its logical CPU.
    runtime: Runtime,
}

#[derive(Default)]
pub(super) struct Kernels {
    prepared: Mutex<FxHashMap<Key, Arc<Kernel>>>,
    pub(super) workspaces: Lanes<Workspace>,
}

impl Kernels {
    /// The op, if it has been prepared before.
    pub(super) fn find(
        &self,
        runtime: &Runtime,
        call: &Call,
        inputs: &[&Tensor],
    ) -> Option<Arc<Kernel>> {
        let key = Key::new(runtime, call, inputs);
        self.prepared.lock().get(&key).cloned()
    }

    pub(super) fn get(
        &self,
        runtime: &Runtime,
        call: &Call,
        inputs: &[&Tensor],
    ) -> Result<Arc<Kernel>> {
        if let Some(kernel) = self.find(runtime, call, inputs) {
            return Ok(kernel);
        }
        let key = Key::new(runtime, call, inputs);
        let signature = (runtime.library()).signature(&call.name, runtime.registry().ops())?;
        let runtime = runtime.on_cpu(key.cpu);
        let op = PreparedOp::new(&runtime, &signature, &call.attrs, &key.input_types, false)?;
        let kernel = Arc::new(Kernel { op, runtime });
        // Its attribute may be of any size, and is seldom seen twice.
        if &*call.name == "Const" {
            return Ok(kernel);
        }
        let mut prepared = self.prepared.lock();
        if prepared.len() >= MOST_KERNELS {
            prepared.retain(|_, kernel| kernel.op.may_have_state());
        }
        Ok(prepared.entry(key).or_insert(kernel).clone())
    }

    pub(super) fn run(
        &self,
        Kernel { op, runtime }: &Kernel,
        control: &RunControl,
        inputs: &[&Tensor],
    ) -> Result<Vec<Tensor>> {
        let mut results = Vec::new();
        (self.workspaces)
            .with(|workspace| op.run(runtime, control, workspace, inputs, &mut results))?;
        Ok(results)
    }

    /// Drops what may have inlined a function.
    pub(super) fn forget_plans(&self) {
        (self.prepared.lock()).retain(|_, kernel| !kernel.op.is_planned());
        self.workspaces.clear_idle();
    }
}
