//! The values that eager ops take and give.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use millrace_compute::host::ProcessBound;
use millrace_exec::fork::left_behind;
use millrace_exec::{Device, Workspace};
use millrace_tensor::{DType, Result, Shape, Tensor, bail, ensure};

use crate::custom::Held;
use crate::executor::awaited;
use crate::{CustomValue, RemoteValue};

/// How many buffers of dropped handles a thread keeps for its next op, and how large each may be.
const MOST_SPARES: usize = 4;
const LARGEST_SPARE: usize = 1 << 20;

thread_local! {
    /// A handle knows no context, so its buffer waits here for one to reuse it.
    static SPARES: RefCell<Vec<Tensor>> = const { RefCell::new(Vec::new()) };
}

/// A counted reference to a handle.
pub type SharedHandle = triomphe::Arc<TensorHandle>;

/// A tensor on a device, perhaps not computed yet. It needs no context to stay valid.
pub struct TensorHandle {
    dtype: DType,
    device: &'static Device,
    value: Value,
    /// Made when a tape first asks, or at once for a promise, which fills in the shape.
    outline: OnceLock<Arc<Outline>>,
}

/// All of a handle but the elements. A tape may keep it longer, and knows the handle by its address.
pub(crate) struct Outline {
    dtype: DType,
    shape: OnceLock<Result<Shape>>,
    is_orphaned: AtomicBool,
}

impl Outline {
    fn new(dtype: DType, shape: OnceLock<Result<Shape>>) -> Arc<Self> {
        Arc::new(Self {
            dtype,
            shape,
            is_orphaned: false.into(),
        })
    }

    pub(crate) fn dtype(&self) -> DType {
        self.dtype
    }

    /// Waits for the shape.
    pub(crate) fn shape(&self) -> Result<&Shape> {
        awaited(&self.shape).as_ref().map_err(Clone::clone)
    }

    /// Whether its handle has been dropped.
    pub(crate) fn is_orphaned(&self) -> bool {
        self.is_orphaned.load(Relaxed)
    }
}

/// A value on another task, which only the process that made it can reach.
type Distant = ProcessBound<Arc<dyn RemoteValue>>;

enum Value {
    Ready(Tensor),
    /// The output of an op that an executor has queued.
    Promised(OnceLock<Result<Tensor>>),
    /// One handle for each of several devices. None of them is packed itself.
    Packed(Vec<SharedHandle>),
    /// Whatever a custom device keeps for it.
    Custom(Box<Held>),
    /// A value on another task, and its copy once that has been fetched.
    Remote(Box<(Distant, OnceLock<Tensor>)>),
    /// The output of an op that may leave it on any task. The handle inside is ready or remote.
    Forwarded(OnceLock<Result<SharedHandle>>),
}

impl TensorHandle {
    /// A handle that shares the tensor's elements.
    #[inline]
    pub fn new(tensor: Tensor, device: &'static Device) -> SharedHandle {
        SharedHandle::new(Self {
            dtype: tensor.dtype(),
            device,
            value: Value::Ready(tensor),
            outline: OnceLock::new(),
        })
    }

    /// A handle whose value comes with [`TensorHandle::fulfil`].
    pub(crate) fn promised(dtype: DType, device: &'static Device) -> SharedHandle {
        SharedHandle::new(Self {
            dtype,
            device,
            value: Value::Promised(OnceLock::new()),
            outline: Outline::new(dtype, OnceLock::new()).into(),
        })
    }

    pub(crate) fn custom(dtype: DType, device: &'static Device, held: Held) -> SharedHandle {
        SharedHandle::new(Self {
            dtype,
            device,
            value: Value::Custom(Box::new(held)),
            outline: OnceLock::new(),
        })
    }

    /// A handle for a value on another task.
    pub fn remote(
        dtype: DType,
        device: &'static Device,
        value: Arc<dyn RemoteValue>,
    ) -> SharedHandle {
        SharedHandle::new(Self {
            dtype,
            device,
            value: Value::Remote(Box::new((ProcessBound::new(value), OnceLock::new()))),
            outline: OnceLock::new(),
        })
    }

    /// A handle whose value comes with [`TensorHandle::forward`].
    pub(crate) fn forwarding(dtype: DType, device: &'static Device) -> SharedHandle {
        SharedHandle::new(Self {
            dtype,
            device,
            value: Value::Forwarded(OnceLock::new()),
            outline: OnceLock::new(),
        })
    }

    /// The value of `made`, as the output of an op on `device`.
    pub(crate) fn credited(made: SharedHandle, device: &'static Device) -> SharedHandle {
        if made.device.is(device) {
            return made;
        }
        let handle = Self::forwarding(made.dtype, device);
        handle.forward(&made);
        handle
    }

    /// A handle that stands for whichever of `parts` is on the device of the op that reads it. If
    /// one is on a custom device, that does the packing.
    pub fn packed(parts: Vec<SharedHandle>) -> Result<SharedHandle> {
        if let Some(held) = parts.iter().find_map(|part| part.held()) {
            return held.pack(&parts);
        }
        let Some(first) = parts.first() else {
            bail!(InvalidArgument, "there are no handles to pack");
        };
        for part in &parts {
            ensure!(part.parts().is_none(), "a packed handle cannot be packed");
            ensure!(
                part.dtype == first.dtype,
                "cannot pack a {} handle with a {} handle",
                part.dtype,
                first.dtype
            );
        }
        let device = match parts.iter().all(|part| part.device.is(first.device)) {
            true => first.device,
            false => Device::composite(),
        };
        Ok(SharedHandle::new(Self {
            dtype: first.dtype,
            device,
            value: Value::Packed(parts),
            outline: OnceLock::new(),
        }))
    }

    /// The type of the elements, which is known at once.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The device, which is known at once.
    #[inline]
    pub fn device(&self) -> &'static Device {
        self.device
    }

    /// Waits for the value, or for the error of the op that was to make it.
    #[inline]
    pub fn tensor(&self) -> Result<&Tensor> {
        match &self.value {
            Value::Ready(tensor) => Ok(tensor),
            Value::Promised(outcome) => awaited(outcome).as_ref().map_err(Clone::clone),
            Value::Packed(_) => bail!(InvalidArgument, "a packed handle has no single value"),
            Value::Custom(_) => bail!(
                InvalidArgument,
                "the value is on the custom device {}, and must be copied off it first",
                self.device
            ),
            Value::Remote(_) | Value::Forwarded(_) => self.fetch(),
        }
    }

    #[cold]
    fn fetch(&self) -> Result<&Tensor> {
        let settled = self.settled()?;
        let Value::Remote(remote) = &settled.value else {
            return settled.tensor();
        };
        let (value, copy) = &**remote;
        if let Some(tensor) = copy.get() {
            return Ok(tensor);
        }
        let tensor = reachable(value)?.fetch()?;
        Ok(copy.get_or_init(|| tensor))
    }

    /// Waits until it is known which task has the value. The result's device is where that is.
    pub fn settled(&self) -> Result<&Self> {
        match &self.value {
            Value::Forwarded(outcome) => awaited(outcome).as_deref().map_err(Clone::clone),
            _ => Ok(self),
        }
    }

    /// Waits as [`TensorHandle::settled`] does, for the value if it is on another task.
    pub fn remote_value(&self) -> Result<Option<&Arc<dyn RemoteValue>>> {
        Ok(match &self.settled()?.value {
            Value::Remote(remote) => Some(reachable(&remote.0)?),
            _ => None,
        })
    }

    /// Whether the value is on another task, or that is not known yet. It does not wait.
    pub(crate) fn may_be_remote(&self) -> bool {
        match &self.value {
            Value::Remote(_) => true,
            Value::Forwarded(outcome) => {
                !matches!(outcome.get(), Some(Ok(made)) if !made.may_be_remote())
            }
            _ => false,
        }
    }

    /// Waits for the shape. A packed handle has that of its first part.
    pub fn shape(&self) -> Result<&Shape> {
        if let Some(held) = self.held() {
            return held.shape();
        }
        let whole = self.parts().map_or(self, |parts| &parts[0]);
        match whole.remote_value()? {
            Some(value) => value.shape(),
            None => whole.tensor().map(Tensor::shape),
        }
    }

    /// Waits for the number of dimensions.
    pub fn rank(&self) -> Result<usize> {
        match self.custom_value() {
            Some(value) => value.rank(),
            None => self.shape().map(Shape::rank),
        }
    }

    /// Waits for the size of a dimension. On a custom device it may be -1, for no single size.
    pub fn size(&self, index: i32) -> Result<i64> {
        let rank = self.rank()?;
        let Some(axis) = usize::try_from(index).ok().filter(|&axis| axis < rank) else {
            bail!(
                InvalidArgument,
                "a tensor of rank {rank} has no dimension {index}"
            );
        };
        match self.custom_value() {
            Some(value) => value.size(axis),
            None => Ok(self.shape()?[axis] as i64),
        }
    }

    /// What a custom device keeps for it, if it is on one.
    pub fn custom_value(&self) -> Option<&dyn CustomValue> {
        self.held().map(Held::value)
    }

    pub(crate) fn held(&self) -> Option<&Held> {
        match &self.value {
            Value::Custom(held) => Some(held),
            _ => None,
        }
    }

    pub(crate) fn outline(&self) -> &Arc<Outline> {
        (self.outline).get_or_init(|| Outline::new(self.dtype, self.shape().cloned().into()))
    }

    /// Whether [`TensorHandle::tensor`] would answer without waiting.
    pub(crate) fn is_ready(&self) -> bool {
        !matches!(&self.value, Value::Promised(outcome) if outcome.get().is_none())
            && !self.may_be_remote()
    }

    /// The handles that it stands for, if it is packed.
    #[inline]
    pub fn parts(&self) -> Option<&[SharedHandle]> {
        match &self.value {
            Value::Packed(parts) => Some(parts),
            _ => None,
        }
    }

    pub(crate) fn fulfil(&self, outcome: Result<Tensor>) {
        if let Value::Promised(slot) = &self.value {
            slot.get_or_init(|| outcome);
            self.outline().shape.get_or_init(|| self.shape().cloned());
        } else if let (Value::Forwarded(slot), Err(error)) = (&self.value, outcome) {
            slot.get_or_init(|| Err(error));
        }
    }

    /// Gives a forwarding handle the value of `made`, which has settled.
    pub(crate) fn forward(&self, made: &SharedHandle) {
        if let Value::Forwarded(slot) = &self.value {
            slot.get_or_init(|| match &made.value {
                Value::Forwarded(inner) => awaited(inner).clone(),
                _ => Ok(made.clone()),
            });
        }
    }
}

fn reachable(value: &ProcessBound<Arc<dyn RemoteValue>>) -> Result<&Arc<dyn RemoteValue>> {
    (value.get()).ok_or_else(|| left_behind("a handle to a value on another task"))
}

impl Drop for TensorHandle {
    #[inline]
    fn drop(&mut self) {
        if let Some(outline) = self.outline.get() {
            outline.is_orphaned.store(true, Relaxed);
        }
        if let Value::Ready(tensor) = std::mem::replace(&mut self.value, Value::Packed(Vec::new()))
            && self.dtype.size().is_some()
            && tensor.is_unique()
            && tensor.byte_len() <= LARGEST_SPARE
        {
            // A thread that is ending has no spares any more.
            _ = SPARES.try_with(|spares| {
                let mut spares = spares.borrow_mut();
                if spares.len() < MOST_SPARES {
                    spares.push(tensor);
                }
            });
        }
    }
}

/// Hands `workspace` the buffers of the handles that this thread dropped since its last op.
#[inline]
pub(crate) fn collect_spares(workspace: &mut Workspace) {
    _ = SPARES.try_with(|spares| {
        let mut spares = spares.borrow_mut();
        while let Some(tensor) = spares.pop() {
            workspace.recycle(tensor);
        }
    });
}
