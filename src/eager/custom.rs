//! Custom devices: those whose ops and values are someone else's business.

use std::any::Any;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use millrace_exec::{Device, DeviceSpec};
use millrace_tensor::{DType, Result, Shape, Tensor, bail, ensure, error};
use parking_lot::RwLock;

use crate::{Context, Op, SharedHandle, TensorHandle};

/// How many custom devices may be at work within one another on a thread.
const DEEPEST_NESTING: usize = 32;

thread_local! {
    /// How many custom devices are at work on this thread.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// A device that is handed its ops whole, before any kernel is looked for.
pub trait CustomDevice: Send + Sync {
    /// The value of `source` on this device.
    fn copy_in(&self, context: &Context, source: &SharedHandle) -> Result<SharedHandle>;

    /// The value of `source`, which is on this device, on the device called `target`.
    fn copy_out(&self, source: &SharedHandle, target: &str) -> Result<SharedHandle>;

    /// Runs an op, which may have up to `room` outputs.
    fn execute(&self, context: &Context, op: &Op, room: usize) -> Result<Vec<SharedHandle>>;

    /// One handle for `parts`, of which at least one is on this device.
    fn pack(&self, parts: &[SharedHandle]) -> Result<SharedHandle>;

    /// Whether an op with an input on this device runs here, unless the usual rules are to decide.
    fn claims(&self, op: &Op) -> Result<Option<bool>>;
}

/// What a handle on a custom device holds.
pub trait CustomValue: Any + Send + Sync {
    /// The number of dimensions.
    fn rank(&self) -> Result<usize>;

    /// The size of a dimension below the rank, or -1 if it has no single size.
    fn size(&self, axis: usize) -> Result<i64>;

    /// A few words on the value for a message, if it has any.
    fn summary(&self) -> Option<String>;
}

/// The inside of a handle on a custom device.
pub(crate) struct Held {
    /// It goes with its context, which a handle may outlive.
    owner: Weak<dyn CustomDevice>,
    value: Box<dyn CustomValue>,
    shape: OnceLock<Shape>,
}

impl Held {
    pub(crate) fn value(&self) -> &dyn CustomValue {
        &*self.value
    }

    pub(crate) fn shape(&self) -> Result<&Shape> {
        if let Some(shape) = self.shape.get() {
            return Ok(shape);
        }
        let sizes = (0..self.value.rank()?).map(|axis| self.value.size(axis));
        let sizes = sizes.collect::<Result<Vec<_>>>()?;
        ensure!(
            sizes.iter().all(|&size| size >= 0),
            "{} has varying shapes, {sizes:?}",
            self.value.summary().as_deref().unwrap_or("the value")
        );
        let shape = Shape::from_i64(&sizes)?;
        Ok(self.shape.get_or_init(|| shape))
    }

    pub(crate) fn pack(&self, parts: &[SharedHandle]) -> Result<SharedHandle> {
        nested(|| self.owner()?.pack(parts))
    }

    fn owner(&self) -> Result<Arc<dyn CustomDevice>> {
        self.owner.upgrade().ok_or_else(|| {
            error!(
                FailedPrecondition,
                "the handle's custom device has been deleted with its context"
            )
        })
    }
}

impl TensorHandle {
    /// Waits for the value of `handle`, which is copied to the host if a custom device has it.
    pub fn resolve(handle: &SharedHandle) -> Result<Tensor> {
        match handle.held() {
            None => handle.tensor().cloned(),
            Some(_) => bring_out(handle, &Device::host().to_string())?
                .tensor()
                .cloned(),
        }
    }
}

/// Copies a handle towards `target` until it is on no custom device.
fn bring_out(handle: &SharedHandle, target: &str) -> Result<SharedHandle> {
    let Some(held) = handle.held() else {
        return Ok(handle.clone());
    };
    nested(|| {
        let copy = held.owner()?.copy_out(handle, target)?;
        if copy.dtype() != handle.dtype() {
            let (device, from, to) = (handle.device(), handle.dtype(), copy.dtype());
            bail!(Internal, "{device} gave a {to} copy of a {from} value");
        }
        bring_out(&copy, target)
    })
}

type Entry = (&'static Device, Arc<dyn CustomDevice>);

/// The custom devices of a context.
#[derive(Default)]
pub(crate) struct CustomDevices {
    entries: RwLock<Vec<Entry>>,
    /// Spares ordinary ops the lock.
    has_any: AtomicBool,
}

impl CustomDevices {
    #[inline]
    pub(crate) fn has_any(&self) -> bool {
        self.has_any.load(Ordering::Acquire)
    }

    /// Drops the devices, latest first, since it may be built on earlier ones.
    pub(crate) fn clear(&self) {
        let entries = std::mem::take(&mut *self.entries.write());
        entries.into_iter().rev().for_each(drop);
    }

    fn find(&self, spec: &DeviceSpec) -> Option<Entry> {
        let entries = self.entries.read();
        entries.iter().find(|entry| entry.0.spec() == spec).cloned()
    }

    fn named(&self, name: &str) -> Option<Entry> {
        self.find(&DeviceSpec::parse(name).ok()?)
    }
}

/// Whether this thread is inside a custom device's function.
pub(crate) fn is_at_work() -> bool {
    DEPTH.get() > 0
}

/// Calls into a device, which may call back. One that keeps calling itself would use up the stack.
fn nested<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    struct Restore(usize);
    impl Drop for Restore {
        fn drop(&mut self) {
            DEPTH.set(self.0);
        }
    }
    let outer = Restore(DEPTH.replace(DEPTH.get() + 1));
    if outer.0 >= DEEPEST_NESTING {
        bail!(
            ResourceExhausted,
            "custom devices call one another more than {DEEPEST_NESTING} deep"
        );
    }
    call()
}

impl Context {
    /// Adds a custom device under a full name that no other device has.
    pub fn add_custom_device(&self, name: &str, custom: Arc<dyn CustomDevice>) -> Result<()> {
        let device = Device::named(name)?;
        if self.devices.read().contains(&device) {
            bail!(
                AlreadyExists,
                "{name} already registered as a physical device"
            );
        }
        let mut entries = self.custom.entries.write();
        if entries.iter().any(|entry| entry.0.is(device)) {
            bail!(
                AlreadyExists,
                "{name} already registered as a custom device"
            );
        }
        entries.push((device, custom));
        self.custom.has_any.store(true, Ordering::Release);
        Ok(())
    }

    /// Whether `name` is the full name of a custom device.
    pub fn is_custom_device(&self, name: &str) -> bool {
        self.custom.named(name).is_some()
    }

    /// A handle for `value` on the custom device called `name`.
    pub fn custom_handle(
        &self,
        name: &str,
        dtype: DType,
        value: Box<dyn CustomValue>,
    ) -> Result<SharedHandle> {
        let (device, owner) = (self.custom.named(name))
            .ok_or_else(|| error!(InvalidArgument, "'{name}' is no custom device"))?;
        let held = Held {
            owner: Arc::downgrade(&owner),
            value,
            shape: OnceLock::new(),
        };
        Ok(TensorHandle::custom(dtype, device, held))
    }

    /// Copies to or from a custom device, if one is concerned.
    pub(crate) fn copy_custom(
        &self,
        source: &SharedHandle,
        target: &str,
    ) -> Result<Option<SharedHandle>> {
        match (self.custom.named(target), source.held()) {
            (Some((_, device)), _) => nested(|| device.copy_in(self, source)).map(Some),
            (None, Some(held)) => nested(|| held.owner()?.copy_out(source, target)).map(Some),
            (None, None) => Ok(None),
        }
    }

    /// Runs the op if it belongs on a custom device. If not, it brings the inputs off any.
    #[cold]
    pub(crate) fn execute_custom(
        &self,
        op: &mut Op,
        room: usize,
    ) -> Result<Option<Vec<SharedHandle>>> {
        let Some((device, custom)) = self.place_custom(op)? else {
            let target = (op.requested.as_ref()).map_or_else(
                || Device::host().to_string(),
                |asked| asked.spec.to_string(),
            );
            for input in &mut op.inputs {
                *input = bring_out(input, &target)?;
            }
            return Ok(None);
        };
        // The device is given that many slots.
        let room = match room {
            usize::MAX => self.kernel(op)?.output_types().len(),
            given => given,
        };
        let outputs = nested(|| custom.execute(self, op, room))?;
        op.end_execution(device);
        Ok(Some(outputs))
    }

    /// The inputs' device has the first word, then the first resource, then the caller. An op that
    /// asks for no device follows its inputs.
    fn place_custom(&self, op: &Op) -> Result<Option<Entry>> {
        let requested = (op.requested.as_ref()).and_then(|asked| self.custom.find(&asked.spec));
        let mut held = (op.inputs.iter()).filter_map(|input| Some((input.device(), input.held()?)));
        let Some((device, first)) = held.next() else {
            return Ok(requested);
        };
        if let Some((other, _)) = held.find(|(other, _)| !other.is(device)) {
            bail!(
                InvalidArgument,
                "{} has inputs on two custom devices, {device} and {other}",
                op.name()
            );
        }
        let owner = first.owner()?;
        let resource = (op.inputs.iter()).find(|input| input.dtype() == DType::Resource);
        let follows_inputs = (owner.claims(op)?)
            .or(resource.map(|resource| resource.held().is_some()))
            .unwrap_or(op.requested.is_none());
        Ok(follows_inputs.then_some((device, owner)).or(requested))
    }
}
