//! State that a plugin's kernels share by name, and what they may learn of a handle.

use std::any::Any;
use std::sync::OnceLock;

use millrace_exec::{Device, Handle, Variable};
use millrace_proto::resource_handle_proto::DtypeAndShape;
use millrace_proto::{ResourceHandleProto, shape_to_proto};
use millrace_tensor::{Result, error};

use crate::Call;

/// What [`Resources`](millrace_exec::Resources) calls the container with an empty name.
pub const DEFAULT_CONTAINER: &str = "localhost";

impl Call {
    /// Shows `read` the `T` of this name, which `create` makes if there is none. It is dropped with
    /// the session or the eager context.
    pub fn with_resource<T: Any + Send + Sync, R>(
        &self,
        (container, name): (&str, &str),
        create: Option<impl FnOnce() -> T>,
        read: impl FnOnce(&T) -> R,
    ) -> Result<R> {
        // Filled outside the lock of all resources, so that `create` may make others.
        let slot = (self
            .resources()?
            .handle(container, name, OnceLock::<T>::new))
        .share::<OnceLock<T>>();
        let slot = slot.ok_or_else(|| error!(Internal, "{name} is of the wrong kind"))?;
        (create
            .map(|create| slot.get_or_init(create))
            .or(slot.get())
            .map(read))
        .ok_or_else(|| error!(NotFound, "the resource {container}/{name} does not exist"))
    }

    /// Adds a resource, whose name must be free. If it is not, `resource` is dropped.
    pub fn add_resource<T: Any + Send + Sync>(
        &self,
        place: (&str, &str),
        resource: T,
    ) -> Result<()> {
        let mut resource = Some(resource);
        let create = || resource.take().expect("a slot is filled once");
        self.with_resource(place, Some(create), |_| ())?;
        let (container, name) = place;
        resource.map_or(Ok(()), |_| {
            Err(error!(
                AlreadyExists,
                "the resource {container}/{name} exists"
            ))
        })
    }

    /// Describes an input that must be a resource's handle.
    pub fn describe_handle(&self, index: i32) -> Result<ResourceHandleProto> {
        let input = self.raw_input(index)?;
        let handle: &Handle = input.object()?;
        let value = (handle.share::<Variable>()).and_then(|variable| self.peek(&variable));
        let held = value.map(|value| DtypeAndShape {
            dtype: value.dtype().number(),
            shape: Some(shape_to_proto(value.shape())),
        });
        Ok(ResourceHandleProto {
            device: Device::host().to_string(),
            container: self.resources()?.container_of(handle).unwrap_or_default(),
            name: handle.name().into(),
            dtypes_and_shapes: held.into_iter().collect(),
            ..ResourceHandleProto::default()
        })
    }
}
