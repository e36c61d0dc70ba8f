//! Values from the client and from other tasks.

use millrace_eager::{SharedHandle, TensorHandle};
use millrace_exec::{Device, Iteration, Parcel, Rendezvous};
use millrace_graph::Attrs;
use millrace_proto::{ResourceHandleProto, TensorProto, decode};
use millrace_tensor::{DType, Result, Tensor, bail, ensure};

use super::Served;
use crate::eager::member::handles;
use crate::eager::value::Away;
use crate::eager::view::View;
use crate::messages::eager::operation::input;
use crate::messages::eager::send_packed_handle_op::handle;
use crate::messages::eager::{Operation, QueueResponse, RemoteTensorHandle, SendPackedHandleOp};
use crate::worker::receive_tensor;
use crate::{task_of, tensors};

impl Served {
    pub(super) fn inputs(&self, view: &View, operation: &Operation) -> Result<Vec<SharedHandle>> {
        let input = |item: &Option<input::Item>| match item {
            Some(input::Item::RemoteHandle(handle)) => self.find(view, handle),
            Some(input::Item::Tensor(proto)) => self.import(view, proto, view.local[0]),
            None => bail!(InvalidArgument, "an input of {} is empty", operation.name),
        };
        (operation.op_inputs.iter().map(|each| input(&each.item))).collect()
    }

    fn find(&self, view: &View, handle: &RemoteTensorHandle) -> Result<SharedHandle> {
        let (id, output) = (handle.op_id, handle.output_num);
        if let Some(value) = self.values.lock().get(&(id, output)) {
            return Ok(value.clone());
        }
        let device = view.device(&handle.device)?;
        match view.link(view.task_of(device)) {
            Some(link) => Away::borrowed(link, device, handle),
            None => bail!(
                InvalidArgument,
                "Unable to find the relevant tensor remote_handle: Op ID: {id}, Output num: {output}"
            ),
        }
    }

    /// The value in a message. If it names another task's resource, ops on it will go there.
    pub(super) fn import(
        &self,
        view: &View,
        proto: &TensorProto,
        device: &'static Device,
    ) -> Result<SharedHandle> {
        if proto.dtype == DType::Resource.number() {
            let owner = view.device(&named_resource(proto)?.device)?;
            if let Some(link) = view.link(view.task_of(owner)) {
                return Ok(Away::described(link, owner, proto));
            }
        }
        Ok(TensorHandle::new(tensors::from_proto(proto)?, device))
    }

    pub(super) fn pack(&self, view: &View, sent: &SendPackedHandleOp) -> Result<SharedHandle> {
        let part = |item: &Option<handle::Item>| match item {
            Some(handle::Item::RemoteHandle(handle)) => self.find(view, handle),
            Some(handle::Item::LocalHandle(local)) => {
                let proto = local.tensor.clone().unwrap_or_default();
                self.import(view, &proto, view.device(&local.device)?)
            }
            None => bail!(InvalidArgument, "a part of a packed handle is empty"),
        };
        let parts = sent.handles.iter().map(|each| part(&each.item));
        TensorHandle::packed(parts.collect::<Result<_>>()?)
    }

    pub(super) fn send(&self, operation: &Operation, inputs: &[&Tensor]) -> Result<QueueResponse> {
        let &[tensor] = inputs else {
            bail!(
                InvalidArgument,
                "_Send takes one input, not {}",
                inputs.len()
            );
        };
        let key = Rendezvous::key_of_node(&Attrs::decode(&operation.attrs)?, Iteration::default())?;
        self.rendezvous.send(key, tensor.clone())?;
        Ok(QueueResponse::default())
    }

    /// A `_Recv`, which needs no thread while it waits.
    pub(crate) async fn receive(&self, operation: &Operation) -> Result<QueueResponse> {
        let (attrs, session) = (Attrs::decode(&operation.attrs)?, self.session());
        let key = Rendezvous::key_of_node(&attrs, Iteration::default())?;
        let (sender, step) = (attrs.string("send_device")?, self.step());
        let Parcel { tensor, .. } = match task_of(sender) == session.name {
            true => self.rendezvous.clone().receive_here(key).await?,
            false => receive_tensor(&session.cluster.peer(sender)?, step, key.to_string()).await?,
        };
        let (sent, wanted) = (tensor.dtype(), attrs.dtype("tensor_type")?);
        ensure!(
            sent == wanted,
            "{sender} sent a {sent} tensor for a {wanted} one"
        );
        let device = self.member.view().device(&operation.device)?;
        self.keep(operation, &[], handles(vec![tensor], device))
    }
}

/// The one handle in a resource tensor. In `tensor_content` its length comes first.
fn named_resource(proto: &TensorProto) -> Result<ResourceHandleProto> {
    if let Some(encoded) = proto.resource_handle_val.first() {
        return decode(encoded.clone());
    }
    let mut content = proto.tensor_content.clone();
    let length = prost::decode_length_delimiter(&mut content);
    ensure!(
        length.is_ok_and(|length| length == content.len()),
        "a resource tensor must hold one handle"
    );
    decode(content)
}
