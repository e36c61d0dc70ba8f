//! A client's context in this task: its values and functions, and the items that it enqueues.

mod functions;
mod onednn;
mod values;

use std::sync::Arc;
use std::time::Instant;

use millrace_eager::{SharedHandle, TensorHandle};
use millrace_exec::{Cancellation, Device, Rendezvous, Runtime};
use millrace_graph::Attrs;
use millrace_proto::{TensorProto, shape_to_proto};
use millrace_tensor::{DType, Error, Result, Tensor, bail, ensure, error};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use super::link::Link;
use super::member::{Call, Member, Role, Run, handles};
use super::value::Away;
use super::view::View;
use super::{UNKEPT, numbers};
use crate::messages::eager::operation::{Input, input};
use crate::messages::eager::queue_item::Item;
use crate::messages::eager::{CreateContextRequest, Operation, QueueResponse};
use crate::messages::{DeviceAttributes, ServerDef};
use crate::{Task, WorkerSession, task_of, tensors};

/// The most elements in an input of an op that runs on a network thread.
const LIGHT_ELEMENTS: usize = 1024;

/// These take no longer than their inputs are large, whatever the values.
const LIGHT_OPS: [&str; 10] = [
    "_EagerConst",
    "AddV2",
    "AssignAddVariableOp",
    "AssignSubVariableOp",
    "AssignVariableOp",
    "Cast",
    "Identity",
    "Mul",
    "ReadVariableOp",
    "Sub",
];

pub(super) struct Served {
    task: Arc<Task>,
    pub(super) member: Member,
    runtime: Runtime,
    session: RwLock<Arc<WorkerSession>>,
    /// That of [`Served::step`].
    rendezvous: Arc<Rendezvous>,
    /// By op and output.
    values: Mutex<FxHashMap<(i64, i32), SharedHandle>>,
    /// How often each function has been registered and not removed.
    function_uses: Mutex<FxHashMap<Arc<str>, usize>>,
    pub(super) last_used: Mutex<Instant>,
}

impl Served {
    pub(super) fn new(task: &Arc<Task>, request: &CreateContextRequest) -> Result<Self> {
        let def = request.server_def.as_ref();
        let config = def.and_then(|def| def.default_session_config.clone());
        let config = config.unwrap_or_default();
        let session = task.view(def, config.isolate_session_state)?;
        task.adopt_leader(&config, &session.cluster);
        let local = Device::cpus(&session.name, task.devices().len() as i32)?;
        let served = Self {
            task: task.clone(),
            member: Member::new(
                request.context_id,
                Role::Server,
                &config,
                View::new(0, local, Vec::new()),
            ),
            runtime: task.new_runtime(&session),
            session: Arc::new(session).into(),
            rendezvous: task.steps().rendezvous(request.context_id as i64),
            values: Mutex::default(),
            function_uses: Mutex::default(),
            last_used: Instant::now().into(),
        };
        served.meet(request.context_view_id, &request.cluster_device_attributes)?;
        Ok(served)
    }

    pub(super) fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// This task's devices, under the names that the client gave them.
    pub(super) fn device_attributes(&self) -> Vec<DeviceAttributes> {
        let mut all = self.task.device_attributes();
        for (attributes, device) in all.iter_mut().zip(&self.member.view().local) {
            attributes.name = device.to_string();
        }
        all
    }

    /// Takes the next view. Without devices, nothing has changed that this task may see.
    pub(super) fn update(
        &self,
        view_id: u64,
        def: Option<&ServerDef>,
        devices: &[DeviceAttributes],
    ) -> Result<()> {
        let view = self.member.view();
        ensure!(
            view.id.checked_add(1) == Some(view_id),
            "the context is at view #{}, so the next cannot be #{view_id}",
            view.id
        );
        if devices.is_empty() {
            self.member.set_view(view_id, view.links.clone());
            return Ok(());
        }
        let (former, cluster) = (self.session(), self.task.view(def, false)?.cluster);
        let config = def.and_then(|def| def.default_session_config.clone());
        (self.task).restart_collectives(&config.unwrap_or_default(), &cluster);
        *self.session.write() = Arc::new(WorkerSession {
            name: former.name.clone(),
            cluster,
            resources: former.resources.clone(),
        });
        self.meet(view_id, devices)
    }

    /// Links to the tasks that have `devices`.
    fn meet(&self, view_id: u64, devices: &[DeviceAttributes]) -> Result<()> {
        let (session, former) = (self.session(), self.member.view());
        let mut links = Vec::new();
        for name in session.cluster.tasks().filter(|name| *name != session.name) {
            let own = devices.iter().filter(|each| task_of(&each.name) == name);
            let own: Vec<_> = own.cloned().collect();
            let is_same = |link: &&Arc<Link>| {
                session.cluster.address(name) == Some(link.peer().address())
                    && link.attributes().all(|known| own.contains(known))
            };
            if let Some(link) = former.links.iter().find(is_same) {
                links.push(link.clone());
            } else if !own.is_empty() {
                let (member, peer) = (&self.member, session.cluster.peer(name)?);
                links.push(Link::new(member.context_id, peer, own, member.timeout)?);
            }
        }
        let position = session
            .cluster
            .tasks()
            .position(|name| name == session.name);
        let share = numbers::share(position.unwrap_or(0), session.cluster.tasks().count());
        (links.iter()).for_each(|link| link.numbers.lock().set_range(share.clone()));
        self.member.set_view(view_id, links);
        Ok(())
    }

    /// Ends whatever runs or waits, and frees the values.
    pub(super) fn close(&self, reason: &Error) {
        self.runtime.cancellation().cancel(reason.clone());
        self.member.close(reason);
        self.task.steps().end(self.step());
        let values = std::mem::take(&mut *self.values.lock());
        drop(values);
    }

    fn session(&self) -> Arc<WorkerSession> {
        self.session.read().clone()
    }

    /// The step in which values are copied between tasks, for as long as the context lasts.
    fn step(&self) -> i64 {
        self.member.context_id as i64
    }

    /// Does an item on a network thread, if that is sure to be quick. A hand-over to another thread
    /// and back would take longer than most small ops.
    pub(super) fn try_at_once(&self, item: &Item) -> Result<Option<QueueResponse>> {
        match item {
            Item::HandleToDecref(handle) => {
                let key = (handle.op_id, handle.output_num);
                let value = self.values.lock().remove(&key);
                drop(value);
            }
            Item::CleanupFunction(cleanup) => self.task.steps().end(cleanup.step_id),
            // Every item has ended before the next begins.
            Item::SyncRemoteExecutorForStream(_) => {}
            Item::SendTensor(sent) if sent.tensors.iter().all(is_light_proto) => {
                return self.perform(item, None).map(Some);
            }
            Item::Operation(operation) => return self.try_light_op(operation),
            _ => return Ok(None),
        }
        Ok(Some(QueueResponse::default()))
    }

    fn try_light_op(&self, operation: &Operation) -> Result<Option<QueueResponse>> {
        let is_heavy = |input: &Input| match &input.item {
            Some(input::Item::Tensor(proto)) => !is_light_proto(proto),
            _ => false,
        };
        if operation.is_function || operation.op_inputs.iter().any(is_heavy) {
            return Ok(None);
        }
        let run = self.member.begin(&self.runtime, None);
        let inputs = self.inputs(&run.view, operation)?;
        let mut tensors = Vec::with_capacity(inputs.len());
        for input in &inputs {
            if input.parts().is_some() || input.remote_value()?.is_some() {
                return Ok(None);
            }
            tensors.push(input.tensor()?);
        }
        if operation.name == "_Send" {
            return self.send(operation, &tensors).map(Some);
        }
        // An integer or a string may stand for any amount of work, such as a shape to fill.
        let is_bounded = LIGHT_OPS.contains(&&*operation.name);
        let is_light = |tensor: &&Tensor| {
            tensor.len() <= LIGHT_ELEMENTS && (is_bounded || is_real(tensor.dtype()))
        };
        let device = run.view.device(&operation.device)?;
        let resource = inputs.iter().find(|input| input.dtype() == DType::Resource);
        let device = resource.map_or(device, |resource| resource.device());
        if tensors.is_empty() || !tensors.iter().all(is_light) || !run.view.local.contains(&device)
        {
            return Ok(None);
        }
        let (kernels, call) = (&self.member.kernels, self.call(operation, device)?);
        let kernel = kernels.find(&self.runtime, &call, &tensors);
        let Some(kernel) = kernel.filter(|kernel| kernel.op.is_plain() && !call.may_wait) else {
            return Ok(None);
        };
        let results = kernels.run(&kernel, &run.control(), &tensors)?;
        (self.keep(operation, &[], handles(results, device))).map(Some)
    }

    /// Does an item, however long that takes. A `_Recv` is for [`Served::receive`].
    pub(super) fn perform(
        &self,
        item: &Item,
        cancellation: Option<&Arc<Cancellation>>,
    ) -> Result<QueueResponse> {
        let run = self.member.begin(&self.runtime, cancellation);
        match item {
            Item::Operation(operation) => return self.execute(&run, operation, &[]),
            Item::SendTensor(sent) => {
                let device = run.view.device(&sent.device_name)?;
                for (output, proto) in (0..).zip(&sent.tensors) {
                    let value = self.import(&run.view, proto, device)?;
                    self.store((sent.op_id, output), value);
                }
            }
            Item::SendPackedHandle(sent) => {
                self.store((sent.op_id, 0), self.pack(&run.view, sent)?)
            }
            Item::RegisterFunction(registration) => self.register(registration)?,
            Item::RemoveFunction(removal) => self.remove(&removal.function_name)?,
            other => return Ok(self.try_at_once(other)?.unwrap_or_default()),
        }
        Ok(QueueResponse::default())
    }

    /// Runs this task's part of a function that its caller has split.
    pub(super) fn run_component(
        &self,
        operation: &Operation,
        output_numbers: &[i32],
        cancellation: &Arc<Cancellation>,
    ) -> Result<QueueResponse> {
        let run = self.member.begin(&self.runtime, Some(cancellation));
        self.execute(&run, operation, output_numbers)
    }

    fn execute(
        &self,
        run: &Run<'_>,
        operation: &Operation,
        output_numbers: &[i32],
    ) -> Result<QueueResponse> {
        let device = run.view.device(&operation.device)?;
        let inputs = self.inputs(&run.view, operation)?.into_iter();
        if operation.is_function && inputs.as_slice().iter().any(|each| each.parts().is_some()) {
            bail!(Unimplemented, "a function cannot take a packed handle");
        }
        let inputs = (inputs.map(|input| part_on(input, device))).collect::<Result<Vec<_>>>()?;
        if operation.name == "_Send" {
            return self.send(operation, &Vec::from_iter(&run.tensors(&inputs)?));
        }
        let call = self.call(operation, device)?;
        let outputs = if operation.is_component_function {
            self.run_in_step(run, &call, &inputs, operation.func_step_id)?
        } else if matches!(&*call.name, "Send" | "Recv") {
            self.run_in_step(run, &call, &inputs, self.step())?
        } else {
            let outputs = run.execute(&call, &inputs, 0)?.into_iter();
            (outputs.map(|output| gather(run, output, device))).collect::<Result<_>>()?
        };
        self.keep(operation, output_numbers, outputs)
    }

    fn run_in_step(
        &self,
        run: &Run<'_>,
        call: &Call,
        inputs: &[SharedHandle],
        step: i64,
    ) -> Result<Vec<SharedHandle>> {
        let (kernels, tensors) = (&self.member.kernels, run.tensors(inputs)?);
        let (tensors, mut control) = (Vec::from_iter(&tensors), run.control());
        let rendezvous = self.task.steps().connected(step, &self.session());
        control.set_step_id(step);
        control.set_rendezvous(rendezvous.clone());
        let outcome = (kernels.get(&self.runtime, call, &tensors))
            .and_then(|kernel| kernels.run(&kernel, &control, &tensors));
        if let Err(error) = &outcome
            && step != self.step()
        {
            // The other parts would wait for what this one was to send.
            rendezvous.abort(error.clone());
        }
        Ok(handles(outcome?, call.device))
    }

    fn call(&self, operation: &Operation, device: &'static Device) -> Result<Call> {
        let name = match &*operation.name {
            // TensorFlow's Python puts a new constant on a device with it.
            "_EagerConst" => "Identity",
            name => name,
        };
        let ops = self.runtime.registry().ops();
        let signature = self.runtime.library().signature(name, ops).map_err(|_| {
            error!(
                NotFound,
                "'{name}' is neither an op nor a function of this context"
            )
        })?;
        let attrs = signature.complete_attrs(&Attrs::decode(&operation.attrs)?)?;
        Call::new(&self.runtime, &signature, attrs, device)
    }

    /// Stores an op's outputs, or puts them in its response.
    fn keep(
        &self,
        operation: &Operation,
        output_numbers: &[i32],
        outputs: Vec<SharedHandle>,
    ) -> Result<QueueResponse> {
        let mut response = QueueResponse::default();
        for (index, output) in outputs.into_iter().enumerate() {
            if operation.id == UNKEPT {
                response.tensor.push(tensors::to_proto(output.tensor()?)?);
                continue;
            }
            response.shape.push(shape_to_proto(output.shape()?));
            if operation.is_function && !operation.is_component_function {
                let device = self.member.view().device(&operation.device)?;
                response.device.push(device.to_string());
            }
            let number = output_numbers.get(index).map_or(index as i32, |&own| own);
            self.store((operation.id, number), output);
        }
        Ok(response)
    }

    fn store(&self, key: (i64, i32), value: SharedHandle) {
        let former = self.values.lock().insert(key, value);
        drop(former);
    }
}

/// Makes the output of a function that spanned tasks independent of the client's other values.
fn gather(run: &Run<'_>, output: SharedHandle, device: &'static Device) -> Result<SharedHandle> {
    match Away::of(&output)? {
        Some(_) if output.dtype() != DType::Resource => {
            Ok(TensorHandle::new(output.tensor()?.clone(), device))
        }
        Some(away) if away.is_borrowed() => {
            let attrs = Attrs::default().with("T", DType::Resource);
            let call = Call::primitive("Identity", attrs, away.device(), &[DType::Resource]);
            Ok(run.execute(&call, &[output], 0)?.remove(0))
        }
        _ => Ok(output),
    }
}

/// The input itself, unless it is packed.
fn part_on(input: SharedHandle, device: &Device) -> Result<SharedHandle> {
    let Some(parts) = input.parts() else {
        return Ok(input);
    };
    (parts.iter().find(|part| part.device().is(device)).cloned())
        .ok_or_else(|| error!(InvalidArgument, "a packed input has no part on {device}"))
}

fn is_real(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::BF16 | DType::F32 | DType::F64)
}

/// Whether a message is sure to be read quickly. A short list of values can fill a huge shape.
fn is_light_proto(proto: &TensorProto) -> bool {
    let mut sizes = proto.tensor_shape.iter().flat_map(|shape| &shape.dim);
    let count = sizes.try_fold(1_i64, |count, dim| count.checked_mul(dim.size));
    count.is_some_and(|count| count <= LIGHT_ELEMENTS as i64)
        && proto.tensor_content.len() <= 16 * LIGHT_ELEMENTS
        && proto.variant_val.is_empty()
}
