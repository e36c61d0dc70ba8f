//! Members, instances and parts of tensors, to and from messages.

use millrace_exec::DeviceSpec;
use millrace_kernels_collective::{Instance, Kind, Member, Parcel};
use millrace_proto::{Bytes, shape_from_proto, shape_to_proto};
use millrace_tensor::{DType, Result, bail, error};

use crate::messages::{CompleteInstanceRequest, DeviceAttributes, RecvBufResponse};
use crate::rpc::{Payload, Wire};
use crate::task_of;

pub(super) const CPU: &str = "CPU";

/// The numbers of `RecvBufResponse.transport_options`, of an `Any`'s two fields, and of
/// `RecvBufRespExtra.tensor_content`.
const OPTIONS: u32 = 4;
const TYPE_URL: u32 = 1;
const VALUE: u32 = 2;
const CONTENT: u32 = 1;
const EXTRA: &[u8] = b"type.googleapis.com/tensorflow.RecvBufRespExtra";

pub(super) fn member(device: &str, incarnation: u64) -> Result<Member> {
    let spec = DeviceSpec::parse(device)?;
    let full = |cpu: &u32| {
        let task = task_of(device);
        task.matches('/').count() == 3 && device == format!("{task}/device:{CPU}:{cpu}")
    };
    let Some(cpu) = spec.id().filter(full) else {
        bail!(InvalidArgument, "'{device}' is not the full name of a CPU");
    };
    Ok(Member {
        task: task_of(device).into(),
        cpu,
        incarnation,
    })
}

pub(super) fn attributes(member: &Member) -> DeviceAttributes {
    DeviceAttributes {
        name: member.to_string(),
        device_type: CPU.into(),
        incarnation: member.incarnation,
        ..DeviceAttributes::default()
    }
}

pub(super) fn group_size(size: i32) -> Result<usize> {
    (usize::try_from(size).ok().filter(|&size| size > 0))
        .ok_or_else(|| error!(InvalidArgument, "group_size must be positive, not {size}"))
}

impl CompleteInstanceRequest {
    pub(super) fn new(instance: &Instance, me: &Member) -> Self {
        Self {
            name: format!("{:?}", instance.kind),
            r#type: instance.kind as i32,
            data_type: instance.dtype.number(),
            shape: Some(shape_to_proto(&instance.shape)),
            group_key: instance.group_key,
            group_size: instance.group_size as i32,
            instance_key: instance.key,
            device_type: CPU.into(),
            subdiv_offset: instance.ring_offsets.clone(),
            device: me.to_string(),
            is_source: instance.is_source,
        }
    }

    pub(super) fn into_instance(self) -> Result<Instance> {
        let kinds = [Kind::Reduce, Kind::Broadcast, Kind::Gather, Kind::AllToAll];
        let Some(kind) = kinds.into_iter().find(|&kind| kind as i32 == self.r#type) else {
            bail!(
                Unimplemented,
                "there is no collective of type {}",
                self.r#type
            );
        };
        Ok(Instance {
            group_key: self.group_key,
            group_size: group_size(self.group_size)?,
            key: self.instance_key,
            kind,
            dtype: DType::from_number(self.data_type)?,
            shape: shape_from_proto(&self.shape.unwrap_or_default())?,
            is_source: self.is_source,
            ring_offsets: self.subdiv_offset,
        })
    }
}

/// A `RecvBufResponse` that shares the parcel's bytes.
pub(super) fn response(parcel: Parcel, require_ack: bool) -> Result<Wire> {
    let (mut content, mut extra, mut any) = <(Wire, Wire, Wire)>::default();
    parcel.0.into_iter().for_each(|piece| content.push(piece));
    extra.attach(CONTENT, content);
    any.attach(TYPE_URL, Bytes::from_static(EXTRA).into());
    any.attach(VALUE, extra);
    let mut response = RecvBufResponse { require_ack }.to_wire()?;
    response.attach(OPTIONS, any);
    Ok(response)
}

/// The bytes in a `RecvBufResponse`, and whether its sender wants to hear that they came.
pub(super) fn contents(mut response: Wire) -> Result<(Parcel, bool)> {
    let mut any = response.detach(OPTIONS)?.pop().unwrap_or_default();
    let chunks = any
        .detach(VALUE)?
        .pop()
        .unwrap_or_default()
        .detach(CONTENT)?;
    let parcel = Parcel(chunks.iter().flat_map(Wire::pieces).cloned().collect());
    Ok((parcel, RecvBufResponse::from_wire(response)?.require_ack))
}
