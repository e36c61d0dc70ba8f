//! Values that another task holds.

use std::any::Any;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use millrace_eager::{RemoteValue, SharedHandle, TensorHandle};
use millrace_exec::Device;
use millrace_graph::Attrs;
use millrace_proto::TensorProto;
use millrace_tensor::{DType, Result, Shape, Tensor, bail, error};
use parking_lot::Mutex;

use super::link::Link;
use super::member::Call;
use super::wait::Limits;
use crate::messages::eager::RemoteTensorHandle;
use crate::messages::eager::operation::input::Item;
use crate::{tensors, unique_id};

/// How its task knows a value.
enum Key {
    /// An op's number and one of its outputs. The task keeps it until told otherwise.
    Owned(i64, i32),
    /// The same, if it is for the context's client to tell.
    Borrowed(i64, i32),
    /// A resource that TensorFlow has described by its name.
    Described(Box<TensorProto>),
}

/// A value on another task.
pub(super) struct Away {
    pub(super) link: Arc<Link>,
    device: &'static Device,
    dtype: DType,
    key: Key,
    /// How its op ended. Nobody has told us the shape of a borrowed value.
    outcome: OnceLock<Result<Option<Shape>>>,
    /// The pipeline that carries its op, if any. Later ops in there need not wait for it.
    pub(super) pipeline: AtomicUsize,
    /// Its copies on further tasks.
    copies: Mutex<Vec<Arc<Away>>>,
}

impl Away {
    fn new(link: &Arc<Link>, device: &'static Device, dtype: DType, key: Key) -> Arc<Self> {
        let outcome = match key {
            Key::Owned(..) => OnceLock::new(),
            _ => Ok((dtype == DType::Resource).then(Shape::scalar)).into(),
        };
        Arc::new(Self {
            link: link.clone(),
            device,
            dtype,
            key,
            outcome,
            pipeline: 0.into(),
            copies: Mutex::default(),
        })
    }

    /// The outputs of an op that is about to be sent. Each must get its [`Away::settle`].
    pub(super) fn outputs(link: &Arc<Link>, id: i64, call: &Call) -> Vec<Arc<Self>> {
        let output = |(index, &dtype)| Self::new(link, call.device, dtype, Key::Owned(id, index));
        (0..).zip(&call.output_types).map(output).collect()
    }

    /// A value that the context's client made.
    pub(super) fn borrowed(
        link: &Arc<Link>,
        device: &'static Device,
        handle: &RemoteTensorHandle,
    ) -> Result<SharedHandle> {
        let key = Key::Borrowed(handle.op_id, handle.output_num);
        Ok(Self::new(link, device, DType::from_number(handle.dtype)?, key).into_handle())
    }

    /// A resource of another task, from the tensor that names it.
    pub(super) fn described(
        link: &Arc<Link>,
        device: &'static Device,
        tensor: &TensorProto,
    ) -> SharedHandle {
        let key = Key::Described(Box::new(tensor.clone()));
        Self::new(link, device, DType::Resource, key).into_handle()
    }

    /// What a handle holds, if its value is on another task.
    pub(super) fn of(handle: &TensorHandle) -> Result<Option<Arc<Self>>> {
        let value = handle.remote_value()?.cloned();
        Ok(value.and_then(|value| (value as Arc<dyn Any + Send + Sync>).downcast().ok()))
    }

    pub(super) fn into_handle(self: Arc<Self>) -> SharedHandle {
        TensorHandle::remote(self.dtype, self.device, self)
    }

    pub(super) fn device(&self) -> &'static Device {
        self.device
    }

    pub(super) fn is_borrowed(&self) -> bool {
        matches!(self.key, Key::Borrowed(..))
    }

    pub(super) fn settle(&self, outcome: Result<Shape>) {
        self.outcome.get_or_init(|| outcome.map(Some));
    }

    /// Waits for its op.
    fn ready(&self) -> Result<Option<&Shape>> {
        let outcome = millrace_compute::host::idle(|| self.outcome.wait()).as_ref();
        outcome.map(Option::as_ref).map_err(Clone::clone)
    }

    /// The value as the input of an op on `link`, where it is first copied if need be. `pipeline`
    /// carries that op, unless it is 0.
    pub(super) fn input_on(
        self: &Arc<Self>,
        link: &Arc<Link>,
        pipeline: usize,
        limits: Limits<'_>,
    ) -> Result<Item> {
        self.link.check()?;
        if !Arc::ptr_eq(&self.link, link) {
            return self.copy_on(link, limits)?.input();
        }
        if pipeline != 0 && self.pipeline.load(Relaxed) == pipeline && self.outcome.get().is_none()
        {
            return Ok(self.name());
        }
        self.input()
    }

    fn input(&self) -> Result<Item> {
        self.ready().map(|_| self.name())
    }

    fn name(&self) -> Item {
        match &self.key {
            &Key::Owned(op_id, output_num) | &Key::Borrowed(op_id, output_num) => {
                let device = self.device.name().to_string_lossy().into_owned();
                Item::RemoteHandle(RemoteTensorHandle {
                    op_id,
                    output_num,
                    device,
                    op_device: String::new(),
                    dtype: self.dtype.number(),
                })
            }
            Key::Described(tensor) => Item::Tensor((**tensor).clone()),
        }
    }

    /// The other task fetches the value from its own, so the elements never pass through here.
    fn copy_on(&self, target: &Arc<Link>, limits: Limits<'_>) -> Result<Arc<Self>> {
        self.check_movable(target.task())?;
        let is_there = |copy: &&Arc<Self>| Arc::ptr_eq(&copy.link, target);
        if let Some(copy) = self.copies.lock().iter().find(is_there) {
            return Ok(copy.clone());
        }
        let channel = Attrs::default()
            .with("tensor_name", format!("{:x}", unique_id()).as_str())
            .with("send_device", self.device.to_string().as_str())
            .with(
                "send_device_incarnation",
                self.link.incarnation(self.device) as i64,
            )
            .with("recv_device", target.host().to_string().as_str())
            .with("client_terminated", false);
        let send = Call::primitive("_Send", channel.with("T", self.dtype), self.device, &[]);
        self.link.run(&send, vec![self.input()?], limits)?;
        let attrs = channel.with("tensor_type", self.dtype);
        let mut receive = Call::primitive("_Recv", attrs, target.host(), &[self.dtype]);
        receive.may_wait = true;
        let copy = target.run(&receive, Vec::new(), limits)?.remove(0);
        let mut copies = self.copies.lock();
        copies.retain(|known| known.link.check().is_ok());
        copies.push(copy.clone());
        Ok(copy)
    }

    fn check_movable(&self, target: &str) -> Result<()> {
        if self.dtype == DType::Resource {
            bail!(
                InvalidArgument,
                "the resource on {} cannot be copied to {target}",
                self.device
            );
        }
        Ok(())
    }
}

impl RemoteValue for Away {
    fn shape(&self) -> Result<&Shape> {
        (self.ready()?)
            .ok_or_else(|| error!(Internal, "only {} knows the value's shape", self.device))
    }

    /// It takes one round trip, where a `_Send` and a `_Recv` would take two.
    fn fetch(&self) -> Result<Tensor> {
        let limits = self.link.default_limits();
        self.check_movable("this task")?;
        let attrs = Attrs::default().with("T", self.dtype);
        let call = Call::primitive("Identity", attrs, self.link.host(), &[self.dtype]);
        let proto = self.link.evaluate(&call, vec![self.input()?], limits)?;
        let tensor = tensors::from_proto(&proto)?;
        if tensor.dtype() != self.dtype {
            let (task, sent, wanted) = (self.link.task(), tensor.dtype(), self.dtype);
            bail!(Internal, "{task} sent a {sent} tensor for a {wanted} one");
        }
        Ok(tensor)
    }
}

impl Drop for Away {
    fn drop(&mut self) {
        if let Key::Owned(id, output) = self.key {
            if let Some(Ok(_)) = self.outcome.get() {
                self.link.release(id, output);
            }
            self.link.numbers.lock().give_back(id);
        }
    }
}
