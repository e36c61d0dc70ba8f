//! The tasks that a context knows at one time, and their devices.

use std::sync::Arc;

use millrace_eager::TensorHandle;
use millrace_exec::{Device, DeviceSpec};
use millrace_tensor::{Result, bail, error};

use super::link::Link;
use super::spanning::Plans;
use super::value::Away;

/// A task's position in a view.
pub(super) type TaskId = usize;

/// This task.
pub(super) const HERE: TaskId = 0;

/// The cluster between two updates.
pub(super) struct View {
    /// Counts the updates.
    pub(super) id: u64,
    pub(super) local: Vec<&'static Device>,
    /// Task `n` is at `n - 1`.
    pub(super) links: Vec<Arc<Link>>,
    pub(super) plans: Plans,
}

impl View {
    pub(super) fn new(id: u64, local: Vec<&'static Device>, links: Vec<Arc<Link>>) -> Self {
        let plans = Plans::default();
        Self {
            id,
            local,
            links,
            plans,
        }
    }

    /// The link to a task, unless it is this one.
    pub(super) fn link(&self, task: TaskId) -> Option<&Arc<Link>> {
        self.links.get(task.checked_sub(1)?)
    }

    /// A task's first CPU.
    pub(super) fn host(&self, task: TaskId) -> &'static Device {
        self.link(task).map_or(self.local[0], |link| link.host())
    }

    pub(super) fn remote_devices(&self) -> impl Iterator<Item = &'static Device> {
        self.links.iter().flat_map(|link| link.devices())
    }

    /// The task of a device. Whatever no other task has is here.
    pub(super) fn task_of(&self, device: &Device) -> TaskId {
        let has = |link: &Arc<Link>| link.devices().any(|known| known.is(device));
        self.links.iter().position(has).map_or(HERE, |at| at + 1)
    }

    /// Where a value is. It fails if that task has left or been replaced.
    pub(super) fn locate(&self, handle: &TensorHandle) -> Result<(TaskId, &'static Device)> {
        let Some(away) = Away::of(handle)? else {
            return Ok((HERE, handle.settled()?.device()));
        };
        away.link.check()?;
        let Some(at) = (self.links.iter()).position(|link| Arc::ptr_eq(link, &away.link)) else {
            let device = away.device();
            bail!(
                InvalidArgument,
                "the value on {device} belongs to another context"
            );
        };
        Ok((at + 1, away.device()))
    }

    /// The first device that has the parts which `name` gives.
    pub(super) fn device(&self, name: &str) -> Result<&'static Device> {
        let mut all = self.local.iter().copied().chain(self.remote_devices());
        if let Some(own) = (self.local.iter()).find(|own| own.name().to_bytes() == name.as_bytes())
        {
            return Ok(own);
        }
        let spec = DeviceSpec::parse(name)?;
        (all.find(|device| spec.matches(device)))
            .ok_or_else(|| error!(InvalidArgument, "unknown device '{name}'"))
    }

    /// The task for a node that asks for `spec`, in a function that was called on `home`.
    pub(super) fn place(&self, spec: &DeviceSpec, home: TaskId) -> Result<TaskId> {
        let spec = spec.task();
        let mut candidates = [home].into_iter().chain(0..=self.links.len());
        // A function that was traced outside any cluster names the task that it is called on.
        let is_plain = || spec.matches(Device::host()).then_some(home);
        let found = candidates.find(|&task| spec.matches(self.host(task)));
        (found.or_else(is_plain))
            .ok_or_else(|| error!(InvalidArgument, "the cluster has no task '{spec}'"))
    }
}
