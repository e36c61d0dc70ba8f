//! Tensors in messages. Sending copies no numbers, and receiving copies them once.

use bytes::{Buf, Bytes};
use millrace_proto::{
    TensorProto, shape_to_proto, tensor_from_proto, tensor_header, tensor_to_proto, try_copy,
};
use millrace_tensor::{DType, Result, Tensor, bail};

use crate::rpc::{Payload, Wire};

/// The number of `TensorProto.tensor_content`.
const CONTENT: u32 = 4;

struct Elements(Tensor);

impl AsRef<[u8]> for Elements {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes().unwrap_or_default()
    }
}

/// The bytes of a tensor of numbers. They share its buffer, unless a caller lent that: its
/// deallocator must not run on the network's threads.
pub fn content(tensor: &Tensor) -> Result<Bytes> {
    let bytes = tensor.bytes()?;
    match tensor.is_lent() {
        true => try_copy(bytes),
        false => Ok(Bytes::from_owner(Elements(tensor.clone()))),
    }
}

/// A message that shares the tensor's numbers.
pub fn to_proto(tensor: &Tensor) -> Result<TensorProto> {
    match tensor.dtype() {
        DType::String => return tensor_to_proto(tensor),
        dtype @ (DType::Resource | DType::Variant) => {
            bail!(Unimplemented, "a {dtype} tensor cannot leave its process")
        }
        _ => {}
    }
    Ok(TensorProto {
        dtype: tensor.dtype().number(),
        tensor_shape: Some(shape_to_proto(tensor.shape())),
        tensor_content: content(tensor)?,
        ..TensorProto::default()
    })
}

/// The tensor in a message.
pub fn from_proto(proto: &TensorProto) -> Result<Tensor> {
    tensor_from_proto(proto)
}

/// An encoded `TensorProto`, to [attach](Wire::attach) to a message.
pub fn to_wire(tensor: &Tensor) -> Result<Wire> {
    let mut proto = to_proto(tensor)?;
    let content = std::mem::take(&mut proto.tensor_content);
    let mut wire = proto.to_wire()?;
    if !content.is_empty() {
        wire.attach(CONTENT, content.into());
    }
    Ok(wire)
}

/// The tensor in an encoded `TensorProto`, [detached](Wire::detach) from a message.
pub fn from_wire(mut wire: Wire) -> Result<Tensor> {
    let mut content = wire.detach(CONTENT)?.pop().unwrap_or_default();
    let rest = wire.into_bytes()?;
    let (dtype, shape) = tensor_header(rest.clone())?;
    if (dtype.size()).and_then(|size| size.checked_mul(shape.elements())) != Some(content.len()) {
        return from_proto(&TensorProto {
            tensor_content: content.into_bytes()?,
            ..millrace_proto::decode(rest)?
        });
    }
    let mut tensor = Tensor::zeros(dtype, &shape)?;
    content.copy_to_slice(tensor.bytes_mut()?);
    Ok(tensor)
}
