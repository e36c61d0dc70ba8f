//! A sparse tensor as three elements: its indices, its values and its shape.
//!
//! Each is either a string that holds a `TensorProto`, or a variant that holds the tensor.

use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_kernels_core::array::geometry::one;
use millrace_proto::{Message, decode, tensor_from_proto, tensor_to_proto, try_copy};
use millrace_tensor::{
    DType, Object, Result, ResultExt, TString, Tensor, bail, ensure, error, try_vec,
};
use prost::{encode_length_delimiter, length_delimiter_len};

use crate::batch::{known_rows, stack, unstack};
use crate::coordinates::{Sparse, part_shapes};
use crate::{PLAIN, lasting};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("SerializeSparse")
        .shape(|_| one(&[Some(3)]))
        .kernel(serialize)
        .types("T", PLAIN);
    registry
        .op("SerializeManySparse")
        .shape(|cx| one(&[known_rows(cx), Some(3)]))
        .kernel(serialize_rows)
        .types("T", PLAIN);
    for op in ["DeserializeSparse", "DeserializeManySparse"] {
        registry
            .op(op)
            .shape(|_| Ok(part_shapes(None, None)))
            .kernel(deserialize)
            .types("dtype", PLAIN);
    }
}

/// Strings go in `tensor_content` too: all their lengths, and then all their bytes.
fn encode(tensor: &Tensor) -> Result<TString> {
    let mut proto = tensor_to_proto(tensor)?;
    let strings = std::mem::take(&mut proto.string_val);
    if !strings.is_empty() {
        let lens = strings.iter().map(|string| string.len());
        let mut content = try_vec(
            lens.clone()
                .map(|len| length_delimiter_len(len) + len)
                .sum(),
        )?;
        for len in lens {
            encode_length_delimiter(len, &mut content).map_err(unwritten)?;
        }
        (strings.iter()).for_each(|string| content.extend_from_slice(string));
        proto.tensor_content = content.into();
    }
    let mut bytes = try_vec(proto.encoded_len())?;
    proto.encode(&mut bytes).map_err(unwritten)?;
    TString::new(&bytes)
}

fn unwritten(cause: prost::EncodeError) -> millrace_tensor::Error {
    error!(Internal, "cannot write a tensor: {cause}")
}

/// Writes one row of a serialized tensor.
fn store(serialized: &mut Tensor, row: usize, parts: [Tensor; 3]) -> Result<()> {
    for (at, part) in (3 * row..).zip(parts) {
        if serialized.dtype() == DType::String {
            serialized.values_mut()?[at] = encode(&part)?;
            continue;
        }
        serialized.cells_mut()?[at] = Object::new(lasting(part)?);
    }
    Ok(())
}

fn load(serialized: &Tensor, at: usize, dtype: DType) -> Result<Tensor> {
    let part = match serialized.dtype() {
        DType::String => {
            let bytes = try_copy(serialized.values::<TString>()?[at].as_bytes())?;
            tensor_from_proto(&decode(bytes)?)?
        }
        _ => match serialized.cells::<Object>()?[at].get::<Tensor>() {
            Some(part) => part.clone(),
            None => bail!(InvalidArgument, "the variant does not hold a tensor"),
        },
    };
    let held = part.dtype();
    ensure!(held == dtype, "it holds {held} elements, not {dtype}");
    Ok(part)
}

fn serialize(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.attrs().dtype("out_type")?;
    kernel(move |cx, inputs| {
        inputs[0].dims::<2>("the indices")?;
        inputs[1].dims::<1>("the values")?;
        inputs[2].dims::<1>("the shape")?;
        let mut output = cx.alloc(dtype, &[3])?;
        store(&mut output, 0, [0, 1, 2].map(|part| inputs.take(part)))?;
        Ok(output.into())
    })
}

/// Each position on the first axis becomes a sparse tensor of its own.
fn serialize_rows(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.attrs().dtype("out_type")?;
    kernel(move |cx, inputs| {
        let rows = unstack(cx, Sparse::at(inputs, 0)?)?;
        let mut output = cx.alloc(dtype, &[rows.len(), 3])?;
        for (row, parts) in rows.into_iter().enumerate() {
            store(&mut output, row, parts)?;
        }
        Ok(output.into())
    })
}

fn deserialize(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtypes = [DType::I64, setup.attrs().dtype("dtype")?, DType::I64];
    let needs_matrix = setup.op() == "DeserializeManySparse";
    kernel(move |cx, inputs| {
        let (serialized, shape) = (&inputs[0], inputs[0].shape());
        let ([batch @ .., 3], false) = (&**shape, serialized.is_empty()) else {
            bail!(
                InvalidArgument,
                "the shape {shape} is not that of one or more rows of 3"
            );
        };
        if needs_matrix {
            serialized.dims::<2>("serialized_sparse")?;
        }
        let mut rows = try_vec(serialized.len() / 3)?;
        for first in (0..serialized.len()).step_by(3) {
            let part = |part: usize| {
                load(serialized, first + part, dtypes[part])
                    .within(|| format!("element {} of serialized_sparse", first + part))
            };
            rows.push([part(0)?, part(1)?, part(2)?]);
        }
        Ok(stack(cx, batch, &rows)?.into())
    })
}
