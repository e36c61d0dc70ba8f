//! Choosing an op's device, and what happens to inputs that are on another.

use std::sync::atomic::Ordering::Relaxed;

use millrace_exec::log::{self, Severity};
use millrace_exec::{Device, DeviceSpec, PreparedOp};
use millrace_tensor::{DType, Result, bail, error};

use crate::{Context, Op, SharedHandle};

/// What happens when an op's input is on another device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PlacementPolicy {
    /// The op fails.
    Explicit,
    /// The op runs, and a warning is logged.
    Warn,
    /// The op runs.
    #[default]
    Silent,
    /// The op fails, unless the input is `int32`.
    SilentForInt32,
}

impl Context {
    /// The first device that has the parts which `name` gives.
    pub fn device(&self, name: &str) -> Result<&'static Device> {
        (self.find_device(&DeviceSpec::parse(name)?))
            .ok_or_else(|| error!(InvalidArgument, "unknown device '{name}'"))
    }

    fn find_device(&self, spec: &DeviceSpec) -> Option<&'static Device> {
        let devices = self.devices.read();
        devices.iter().copied().find(|device| spec.matches(device))
    }

    /// An op goes where its first resource is, or else where it was asked to, or else to the host.
    #[inline]
    pub(crate) fn place(&self, op: &Op) -> Result<&'static Device> {
        self.place_from(Device::host(), op, true)
    }

    /// The same with any host, and perhaps without regard to resources.
    #[inline]
    pub(crate) fn place_from(
        &self,
        host: &'static Device,
        op: &Op,
        follows_resources: bool,
    ) -> Result<&'static Device> {
        let is_resource =
            |input: &&SharedHandle| follows_resources && input.dtype() == DType::Resource;
        let resource = (op.inputs.iter().filter(is_resource)).find(|input| input.parts().is_none());
        let device = match (resource, &op.requested) {
            (Some(resource), _) => resource.device(),
            (None, Some(requested)) => self.satisfy(&requested.spec)?,
            (None, None) => host,
        };
        if self.logs_placement.load(Relaxed) {
            log::write(
                Severity::Info,
                format_args!("Executing op {} in device {device}", op.name()),
            );
        }
        Ok(device)
    }

    fn satisfy(&self, spec: &DeviceSpec) -> Result<&'static Device> {
        let fallback = || self.places_softly.load(Relaxed).then(|| self.host());
        self.find_device(spec).or_else(fallback).ok_or_else(|| {
            error!(
                InvalidArgument,
                "Could not satisfy device specification '{spec}', and soft placement is off"
            )
        })
    }

    /// Applies the policy to inputs on other devices. If some are packed, it returns the inputs
    /// with each of those replaced by its part on `device`.
    #[inline]
    pub(crate) fn bring_inputs(
        &self,
        kernel: &PreparedOp,
        inputs: &[SharedHandle],
        device: &'static Device,
    ) -> Result<Option<Vec<SharedHandle>>> {
        self.bring_inputs_of(kernel.name(), kernel.callee().is_some(), inputs, device)
    }

    /// The same, for an op that is not prepared here.
    #[inline]
    pub(crate) fn bring_inputs_of(
        &self,
        name: &str,
        is_call: bool,
        inputs: &[SharedHandle],
        device: &'static Device,
    ) -> Result<Option<Vec<SharedHandle>>> {
        let is_there = |input: &SharedHandle| input.device().is(device) && input.parts().is_none();
        if inputs.iter().all(is_there) {
            return Ok(None);
        }
        let brought = (inputs.iter().enumerate())
            .map(|(index, input)| self.bring(name, is_call, index, input, device).cloned());
        brought.collect::<Result<_>>().map(Some)
    }

    #[cold]
    fn bring<'a>(
        &self,
        name: &str,
        is_call: bool,
        index: usize,
        input: &'a SharedHandle,
        device: &'static Device,
    ) -> Result<&'a SharedHandle> {
        // A handle that was made without a context cannot know its host's name in a cluster.
        let from = Some(input.device()).filter(|from| !from.is(Device::host()));
        let from = from.unwrap_or_else(|| self.host());
        if let Some(parts) = input.parts() {
            if is_call {
                bail!(Unimplemented, "a function cannot take a packed handle");
            }
            let part = parts.iter().find(|part| part.device().is(device));
            return part.ok_or_else(|| {
                error!(
                    InvalidArgument,
                    "the packed input #{index} of {name} has no part on {device}"
                )
            });
        }
        // Functions take inputs from anywhere, and an identity is the way to ask for a copy.
        if from.is(device) || is_call || matches!(name, "Identity" | "IdentityN") {
            return Ok(input);
        }
        let conflict =
            format_args!("input #{index} of {name} is on {from}, and the op on {device}");
        match self.placement_policy() {
            PlacementPolicy::Silent => {}
            PlacementPolicy::SilentForInt32 if input.dtype() == DType::I32 => {}
            PlacementPolicy::Warn => log::write(Severity::Warning, conflict),
            PlacementPolicy::Explicit | PlacementPolicy::SilentForInt32 => {
                bail!(
                    InvalidArgument,
                    "Tensors on conflicting devices: {conflict}"
                );
            }
        }
        Ok(input)
    }
}
