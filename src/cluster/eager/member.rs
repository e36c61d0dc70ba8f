//! Running an op wherever it belongs.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use millrace_eager::{Backlog, SharedHandle, TensorHandle, is_calling_op};
use millrace_exec::{Cancellation, Device, RunControl, Runtime};
use millrace_graph::{Attrs, OpSignature};
use millrace_proto::ConfigProto;
use millrace_tensor::{DType, Error, Result, Tensor, bail, error};
use parking_lot::RwLock;

use super::kernels::Kernels;
use super::library::Closures;
use super::link::Link;
use super::spanning;
use super::value::Away;
use super::view::{HERE, TaskId, View};
use super::wait::Limits;
use crate::messages::eager::operation::input::Item;
use crate::tensors;

/// An op or function with all its attributes, on a device.
#[derive(Clone)]
pub(super) struct Call {
    pub(super) name: Arc<str>,
    pub(super) attrs: Attrs,
    pub(super) device: &'static Device,
    pub(super) output_types: Vec<DType>,
    pub(super) is_function: bool,
    /// Whether it may have to wait for another op.
    pub(super) may_wait: bool,
}

impl Call {
    /// `attrs` must be complete.
    pub(super) fn new(
        runtime: &Runtime,
        signature: &OpSignature,
        attrs: Attrs,
        device: &'static Device,
    ) -> Result<Self> {
        let name = signature.name.clone();
        let is_function = !runtime.registry().ops().contains(&name);
        let has_bodies = || (attrs.iter()).any(|(_, value)| !value.function_refs().is_empty());
        let may_block = signature.is_stateful && !name.ends_with("VariableOp");
        Ok(Self {
            output_types: signature.output_types(&attrs)?.dtypes().to_vec(),
            may_wait: is_function || may_block || has_bodies(),
            name,
            attrs,
            device,
            is_function,
        })
    }

    /// An op that never waits.
    pub(super) fn primitive(
        name: &str,
        attrs: Attrs,
        device: &'static Device,
        output_types: &[DType],
    ) -> Self {
        Self {
            name: name.into(),
            attrs,
            device,
            output_types: output_types.to_vec(),
            is_function: false,
            may_wait: false,
        }
    }

    fn on(&self, device: &'static Device) -> Cow<'_, Self> {
        let mut call = Cow::Borrowed(self);
        if !self.device.is(device) {
            call.to_mut().device = device;
        }
        call
    }

    /// Whether it runs functions as part of its caller.
    pub(super) fn calls(&self) -> bool {
        self.is_function || is_calling_op(&self.name)
    }
}

/// Which end of a context a member is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Client,
    Server,
}

/// One task's part of a context.
pub(super) struct Member {
    pub(super) context_id: u64,
    role: Role,
    /// For each op, from `operation_timeout_in_ms`.
    pub(super) timeout: Option<Duration>,
    view: RwLock<Arc<View>>,
    pub(super) closures: Closures,
    pub(super) kernels: Kernels,
}

impl Member {
    /// A member that knows no other task yet.
    pub(super) fn new(context_id: u64, role: Role, config: &ConfigProto, view: View) -> Self {
        let timeout = u64::try_from(config.operation_timeout_in_ms).ok();
        Self {
            context_id,
            role,
            timeout: timeout.filter(|&ms| ms > 0).map(Duration::from_millis),
            view: Arc::new(view).into(),
            closures: Closures::default(),
            kernels: Kernels::default(),
        }
    }

    pub(super) fn view(&self) -> Arc<View> {
        self.view.read().clone()
    }

    /// Takes a new view, and closes the links that it lacks.
    pub(super) fn set_view(&self, id: u64, links: Vec<Arc<Link>>) {
        let view = Arc::new(View::new(id, self.view().local.clone(), links));
        let former = std::mem::replace(&mut *self.view.write(), view.clone());
        for link in &former.links {
            if !view.links.iter().any(|kept| Arc::ptr_eq(kept, link)) {
                link.close(&error!(
                    Aborted,
                    "{} has been removed from the cluster or replaced, and its values are lost",
                    link.task()
                ));
            }
        }
    }

    pub(super) fn close(&self, reason: &Error) {
        self.view().links.iter().for_each(|link| link.close(reason));
    }

    pub(super) fn forget_function(&self, name: &str) {
        let view = self.view();
        self.closures.clear();
        self.kernels.forget_plans();
        view.plans.clear();
        for link in &view.links {
            (link.functions).forget(|known| known == name || spanning::is_part_of(known, name));
        }
    }

    /// Begins an op, whose timeout starts now.
    pub(super) fn begin<'a>(
        &'a self,
        runtime: &'a Runtime,
        cancellation: Option<&'a Arc<Cancellation>>,
    ) -> Run<'a> {
        let deadline = (self.timeout).and_then(|timeout| Instant::now().checked_add(timeout));
        Run {
            member: self,
            runtime,
            view: self.view(),
            limits: Limits {
                cancellation,
                deadline,
            },
        }
    }
}

/// Where an op goes.
pub(super) enum Placement {
    On(TaskId, &'static Device),
    /// It calls functions whose nodes or resources are on other tasks than its own.
    Spanning,
}

/// One op in progress, with all that it calls.
pub(super) struct Run<'a> {
    pub(super) member: &'a Member,
    pub(super) runtime: &'a Runtime,
    pub(super) view: Arc<View>,
    pub(super) limits: Limits<'a>,
}

impl Run<'_> {
    /// An op follows its first resource, but a function stays where it was called.
    pub(super) fn place(&self, call: &Call, inputs: &[SharedHandle]) -> Result<Placement> {
        let home = self.view.task_of(call.device);
        let resources = inputs.iter().filter(|each| each.dtype() == DType::Resource);
        let mut resources = resources.map(|resource| self.view.locate(resource));
        if !call.calls() {
            let (task, device) = resources.next().unwrap_or(Ok((home, call.device)))?;
            return Ok(Placement::On(task, device));
        }
        for resource in resources {
            if resource?.0 != home {
                return Ok(Placement::Spanning);
            }
        }
        Ok(match self.reaches_beyond(call, home)? {
            true => Placement::Spanning,
            false => Placement::On(home, call.device),
        })
    }

    /// Whether any node that the op calls asks for another task than `home`.
    pub(super) fn reaches_beyond(&self, call: &Call, home: TaskId) -> Result<bool> {
        let closures = self.member.closures.of_call(call, self.runtime)?;
        let mut asked = closures.iter().flat_map(|closure| &closure.devices);
        Ok(asked.any(|spec| self.view.place(spec, home) != Ok(home)))
    }

    /// Runs an op to its end. `depth` counts the spanning calls around it.
    pub(super) fn execute(
        &self,
        call: &Call,
        inputs: &[SharedHandle],
        depth: usize,
    ) -> Result<Vec<SharedHandle>> {
        match self.place(call, inputs)? {
            Placement::Spanning => spanning::run(self, call, inputs, depth),
            Placement::On(HERE, device) => {
                let tensors = self.tensors(inputs)?;
                let tensors: Vec<_> = tensors.iter().collect();
                let kernels = &self.member.kernels;
                let kernel = kernels.get(self.runtime, &call.on(device), &tensors)?;
                let results = kernels.run(&kernel, &self.control(), &tensors)?;
                Ok(handles(results, device))
            }
            Placement::On(task, device) => self.execute_on(task, device, call, inputs, None),
        }
    }

    /// Runs an op on another task, or with a backlog only sends it.
    pub(super) fn execute_on(
        &self,
        task: TaskId,
        device: &'static Device,
        call: &Call,
        inputs: &[SharedHandle],
        backlog: Option<&Backlog>,
    ) -> Result<Vec<SharedHandle>> {
        let link = &self.view.links[task - 1];
        let call = &*call.on(device);
        if call.may_wait {
            for closure in self.member.closures.of_call(call, self.runtime)? {
                link.functions.provide(link, &closure, self.limits)?;
            }
        }
        let items = self.inputs_on(link, inputs, backlog.map_or(0, Backlog::id))?;
        let outputs = match backlog {
            Some(backlog) => link.pipelines.send(link, backlog, call, (items, inputs))?,
            None => link.run(call, items, self.limits)?,
        };
        Ok(outputs.into_iter().map(Away::into_handle).collect())
    }

    /// The inputs of an op on `link`. Those that are here travel with it.
    pub(super) fn inputs_on(
        &self,
        link: &Arc<Link>,
        inputs: &[SharedHandle],
        pipeline: usize,
    ) -> Result<Vec<Item>> {
        // A server passes values on itself, since either end may be TensorFlow's Python client, which
        // runs a lone `_Send` or `_Recv` in a step that nobody else knows.
        let goes_directly =
            |away: &Away| self.member.role == Role::Client || Arc::ptr_eq(&away.link, link);
        let item = |input: &SharedHandle| match Away::of(input)? {
            // Its task may be no part of this context, and so could not send it.
            Some(away) if self.view.locate(input).is_ok() && goes_directly(&away) => {
                away.input_on(link, pipeline, self.limits)
            }
            None if input.dtype() == DType::Resource => bail!(
                InvalidArgument,
                "the resource on {} cannot be copied to {}",
                input.device(),
                link.task()
            ),
            _ => tensors::to_proto(input.tensor()?).map(Item::Tensor),
        };
        inputs.iter().map(item).collect()
    }

    /// The values, fetched if need be.
    pub(super) fn tensors(&self, inputs: &[SharedHandle]) -> Result<Vec<Tensor>> {
        inputs.iter().map(|input| input.tensor().cloned()).collect()
    }

    /// The limits, for a run in this task.
    pub(super) fn control(&self) -> RunControl {
        let mut control = RunControl::default();
        if let Some(cancellation) = self.limits.cancellation {
            control.set_cancellation(cancellation.clone());
        }
        if let Some(deadline) = self.limits.deadline {
            control.set_timeout(deadline.saturating_duration_since(Instant::now()));
        }
        control
    }
}

pub(super) fn handles(tensors: Vec<Tensor>, device: &'static Device) -> Vec<SharedHandle> {
    let handle = |tensor| TensorHandle::new(tensor, device);
    tensors.into_iter().map(handle).collect()
}
