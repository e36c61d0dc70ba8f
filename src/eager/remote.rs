//! Ops and values on other tasks. This side places an op; a [`Cluster`] knows how to reach it.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use millrace_compute::host::Birth;
use millrace_exec::fork::left_behind;
use millrace_exec::{Cancellation, Device, LOCAL_TASK, Runtime};
use millrace_graph::{Attrs, OpSignature};
use millrace_tensor::{DType, Result, Shape, Tensor, ensure};
use parking_lot::RwLock;

use crate::engine::{Call, Engine};
use crate::execute::check_room;
use crate::executor::{Backlog, Queue};
use crate::{Context, Op, SharedHandle, TensorHandle};

/// The ops that run functions as part of their caller, and so may reach several tasks.
const CALLING_OPS: [&str; 8] = [
    "Case",
    "If",
    "PartitionedCall",
    "StatefulPartitionedCall",
    "StatelessCase",
    "StatelessIf",
    "StatelessWhile",
    "While",
];

/// Whether an op with this name calls, branches or loops.
pub fn is_calling_op(name: &str) -> bool {
    CALLING_OPS.contains(&name)
}

/// What a handle holds if its value is on another task.
pub trait RemoteValue: Any + Send + Sync {
    /// Waits for the op that makes the value, and returns its shape.
    fn shape(&self) -> Result<&Shape>;

    /// Waits for the value, and brings a copy here.
    fn fetch(&self) -> Result<Tensor>;
}

/// An op with its checked attributes, which is all that another task needs to know.
pub struct Dispatch<'a> {
    /// The functions and kernels of this task.
    pub runtime: &'a Runtime,
    /// The op or function.
    pub signature: &'a OpSignature,
    /// Every attribute.
    pub attrs: &'a Attrs,
    /// None is packed or on a custom device.
    pub inputs: &'a [SharedHandle],
    /// Where it was placed.
    pub device: &'static Device,
    /// What may stop it.
    pub cancellation: Option<&'a Arc<Cancellation>>,
}

/// The other tasks, as one context sees them.
pub trait Cluster: Any + Send + Sync {
    /// Runs an op, unless it turns out to need this task alone. With a backlog, it may return while
    /// the op is still under way.
    fn execute(
        &self,
        op: &Dispatch<'_>,
        backlog: Option<&Backlog>,
    ) -> Result<Option<Vec<SharedHandle>>>;

    /// Lets go of whatever was made from a function that the context has lost.
    fn forget_function(&self, name: &str);

    /// The context is being deleted, and is about to wait for its queued ops. That must not take long.
    fn wind_down(&self);

    /// The context is done with the cluster. Whatever waits for it must fail.
    fn leave(&self);
}

/// A context's place in a cluster.
struct Membership {
    cluster: Arc<dyn Cluster>,
    host: &'static Device,
    remote: Vec<&'static Device>,
    birth: Birth,
}

impl Membership {
    fn is_remote(&self, device: &Device) -> bool {
        self.remote.iter().any(|remote| remote.is(device))
    }
}

/// The cluster of a context, if it has joined one.
#[derive(Default)]
pub(crate) struct Joined {
    membership: RwLock<Option<Arc<Membership>>>,
    /// Spares ordinary ops the lock.
    has_any: AtomicBool,
}

impl Joined {
    #[inline]
    pub(crate) fn has_any(&self) -> bool {
        self.has_any.load(Ordering::Acquire)
    }

    /// Whether it was the parent of this forked process that joined.
    pub(crate) fn is_inherited(&self) -> bool {
        self.has_any() && (self.get()).is_some_and(|membership| membership.birth.is_inherited())
    }

    fn get(&self) -> Option<Arc<Membership>> {
        self.membership.read().clone()
    }
}

/// An op that may need other tasks, as its executor keeps it.
struct Errand {
    cluster: Arc<dyn Cluster>,
    engine: Arc<Engine>,
    op: Op,
    signature: Arc<OpSignature>,
    attrs: Attrs,
    device: &'static Device,
}

impl Errand {
    fn run(&self, backlog: Option<&Backlog>) -> Result<Vec<SharedHandle>> {
        let (inputs, device) = (&self.op.inputs[..], self.device);
        let cancellation = self.op.cancellation.as_ref();
        let dispatch = Dispatch {
            runtime: &self.engine.runtime,
            signature: &self.signature,
            attrs: &self.attrs,
            inputs,
            device,
            cancellation,
        };
        if let Some(outputs) = self.cluster.execute(&dispatch, backlog)? {
            return Ok(outputs);
        }
        let mut outputs = Vec::new();
        self.engine
            .with_kernel(&self.op, device, |kernel, scratch| {
                let call = Call {
                    kernel,
                    inputs,
                    device,
                    cancellation,
                };
                let wrap = |made| outputs.push(TensorHandle::new(made, device));
                self.engine.run(&call, scratch, wrap)
            })?;
        Ok(outputs)
    }

    fn enqueue(mut self, queue: &Arc<Queue>, types: &[DType]) -> Result<Vec<SharedHandle>> {
        for input in &mut self.op.inputs {
            *input = crate::execute::without_loan(input)?;
        }
        let promise = |&dtype| TensorHandle::forwarding(dtype, self.device);
        let outputs: Vec<_> = types.iter().map(promise).collect();
        let (promised, backlog) = (outputs.clone(), Backlog::of(queue));
        let birth = Birth::now();
        queue.push(outputs.clone(), move || {
            if birth.is_inherited() {
                return Err(left_behind("an op for a cluster"));
            }
            for (handle, made) in promised.iter().zip(self.run(Some(&backlog))?) {
                handle.forward(&made);
            }
            Ok(Vec::new())
        })?;
        Ok(outputs)
    }
}

impl Context {
    /// Joins a cluster, or takes a new view of it. The context's devices become `local`, of which
    /// the first is the host, and `remote`.
    pub fn join(
        &self,
        cluster: Arc<dyn Cluster>,
        local: &[&'static Device],
        remote: Vec<&'static Device>,
    ) {
        let mut membership = self.joined.membership.write();
        *self.devices.write() = [local, &remote].concat();
        let host = local.first().copied().unwrap_or(Device::host());
        *membership = Some(Arc::new(Membership {
            cluster,
            host,
            remote,
            birth: Birth::now(),
        }));
        self.joined.has_any.store(true, Ordering::Release);
    }

    /// Leaves the cluster, if it is in one. Its CPUs get their plain names back.
    pub fn leave_cluster(&self) {
        let mut slot = self.joined.membership.write();
        let Some(membership) = slot.take() else {
            return;
        };
        let mut devices = self.devices.write();
        let cpus = devices.len() - membership.remote.len();
        *devices = Device::cpus(LOCAL_TASK, cpus as i32).unwrap_or_else(|_| vec![Device::host()]);
        drop((devices, slot));
        membership.cluster.leave();
    }

    /// The cluster that it has joined.
    pub fn cluster(&self) -> Option<Arc<dyn Cluster>> {
        (self.joined.get()).map(|membership| membership.cluster.clone())
    }

    /// The first CPU, which in a cluster is named after the context's task.
    pub fn host(&self) -> &'static Device {
        let membership = self.joined.has_any().then(|| self.joined.get()).flatten();
        membership.map_or(Device::host(), |membership| membership.host)
    }

    /// Its kernels, resources and functions.
    pub fn runtime(&self) -> &Runtime {
        &self.engine.runtime
    }

    /// Places an op. One that may need other tasks is also run or queued, and has its outputs.
    #[cold]
    pub(crate) fn execute_in_cluster(
        &self,
        op: &Op,
        room: usize,
    ) -> Result<(&'static Device, Option<Vec<SharedHandle>>)> {
        let Some(membership) = self.joined.get() else {
            return Ok((self.place(op)?, None));
        };
        let is_call = is_calling_op(op.name())
            || (!self.has_kernel(op.name()) && self.function(op.name()).is_ok());
        let device = self.place_from(membership.host, op, !is_call)?;
        let is_resource_away =
            |input: &SharedHandle| input.dtype() == DType::Resource && input.may_be_remote();
        let is_here = !membership.is_remote(device)
            && !op.inputs.iter().any(is_resource_away)
            && (!is_call || membership.remote.is_empty());
        if is_here {
            return Ok((device, None));
        }

        let signature = self.signature(op.name())?;
        let attrs = op.final_attrs(&signature)?;
        let types = millrace_exec::checked_types(&signature, &attrs, op.input_types())?;
        let count = types.len();
        check_room(count, room)?;
        let mut op = op.clone();
        if let Some(brought) = self.bring_inputs_of(op.name(), is_call, &op.inputs, device)? {
            op.inputs = brought.into();
        }
        let errand = Errand {
            cluster: membership.cluster.clone(),
            engine: self.engine.clone(),
            op,
            signature,
            attrs,
            device,
        };
        let executor = self.async_executor();
        let outputs = match executor.as_ref().and_then(|executor| executor.queue()) {
            Some(queue) => errand.enqueue(queue, &types)?,
            None => (errand.run(None)?.into_iter())
                .map(|made| TensorHandle::credited(made, device))
                .collect(),
        };
        Ok((device, Some(outputs)))
    }

    /// Copies a value to `device`, if that belongs to another task.
    pub(crate) fn copy_remote(
        &self,
        source: &SharedHandle,
        device: &'static Device,
    ) -> Result<Option<SharedHandle>> {
        if !(self.joined.get()).is_some_and(|membership| membership.is_remote(device)) {
            return Ok(None);
        }
        let mut op = Op::new("Identity");
        op.set_device(&device.to_string())?;
        op.add_input(source.clone());
        let (_, outputs) = self.execute_in_cluster(&op, 1)?;
        ensure!(
            outputs.is_some(),
            "a resource cannot be copied from {} to {device}",
            source.device()
        );
        Ok(outputs.and_then(|mut outputs| outputs.pop()))
    }
}
