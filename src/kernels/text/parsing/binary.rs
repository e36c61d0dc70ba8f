//! Tensors from raw bytes, and to and from `TensorProto`.

use millrace_exec::{Context, Kernel, Outputs, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::geometry::scalar;
use millrace_kernels_core::{shapes, types};
use millrace_proto::{Message, decode, tensor_from_proto, tensor_to_proto, try_copy};
use millrace_tensor::{
    DType, PartialShape, Result, TString, Tensor, ensure, error, to_size, try_vec,
};

use crate::each::fill_rows;
use crate::rows::extended;

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("DecodeRaw")
        .shape(|cx| Ok(vec![extended(cx.shape(0), &[None])]))
        .kernel(raw);
    registry
        .op("DecodePaddedRaw")
        .shape(padded_shape)
        .kernel(padded);
    registry
        .op("ParseTensor")
        .shape(|_| Ok(vec![PartialShape::unknown()]))
        .kernel(parse);
    registry
        .op("SerializeTensor")
        .shape(shapes::scalars)
        .kernel(serialize);
}

/// How the bytes of a string make numbers.
#[derive(Clone, Copy)]
struct Layout {
    dtype: DType,
    is_little_endian: bool,
}

/// The number of elements in `bytes`.
fn element_count(bytes: usize, dtype: DType) -> Result<usize> {
    let size = dtype.size().unwrap_or(1);
    ensure!(
        bytes.is_multiple_of(size),
        "the length {bytes} is not a multiple of {size}, the size of {dtype}"
    );
    Ok(bytes / size)
}

impl Layout {
    fn new(setup: &Setup<'_>) -> Result<Self> {
        Ok(Self {
            dtype: setup.attrs().dtype("out_type")?,
            is_little_endian: setup.attrs().bool("little_endian")?,
        })
    }

    /// Reads each string, cut or padded to `width` bytes.
    fn read(self, cx: &Context<'_>, input: &Tensor, width: usize) -> Result<Outputs> {
        let (strings, mut dims) = (input.values::<TString>()?, input.shape().to_dims());
        dims.push(element_count(width, self.dtype)?);
        let parts = 1 + usize::from(types::COMPLEX.contains(&self.dtype));
        let word = self.dtype.size().unwrap_or(1) / parts;
        let mut output = cx.alloc(self.dtype, &dims)?;
        fill_rows(cx, output.bytes_mut()?, width, width / 8, &|rows, part| {
            for (string, row) in strings[rows].iter().zip(part.chunks_exact_mut(width)) {
                let (used, padding) = row.split_at_mut(string.as_bytes().len().min(width));
                used.copy_from_slice(&string.as_bytes()[..used.len()]);
                padding.fill(0);
            }
            if !self.is_little_endian && word > 1 {
                part.chunks_exact_mut(word).for_each(<[u8]>::reverse);
            }
            Ok(())
        })?;
        Ok(output.into())
    }
}

fn raw(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let layout = Layout::new(setup)?;
    kernel(move |cx, inputs| {
        let strings = inputs[0].values::<TString>()?;
        let width = strings.first().map_or(0, |first| first.as_bytes().len());
        for (index, len) in strings.iter().map(|s| s.as_bytes().len()).enumerate() {
            ensure!(
                len == width,
                "the strings must be of one length, but the first has {width} bytes and \
                 string {index} has {len}"
            );
        }
        layout.read(cx, &inputs[0], width)
    })
}

fn fixed_length(input: &Tensor) -> Result<usize> {
    let length = scalar(input, "fixed_length")?;
    ensure!(length > 0, "fixed_length is {length}, but must be positive");
    to_size(length)
}

fn padded_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let dtype = cx.attrs().dtype("out_type")?;
    let count = (cx.constant(1)).map(|length| element_count(fixed_length(&length)?, dtype));
    Ok(vec![extended(cx.shape(0), &[count.transpose()?])])
}

fn padded(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let layout = Layout::new(setup)?;
    kernel(move |cx, inputs| layout.read(cx, &inputs[0], fixed_length(&inputs[1])?))
}

fn parse(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let wanted = setup.attrs().dtype("out_type")?;
    kernel(move |_, inputs| {
        let encoded = try_copy(inputs[0].text("serialized")?)?;
        let tensor = tensor_from_proto(&decode(encoded)?)?;
        let found = tensor.dtype();
        ensure!(
            found == wanted,
            "Type mismatch: the tensor is {found}, but out_type is {wanted}"
        );
        Ok(tensor.into())
    })
}

fn serialize(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        let proto = tensor_to_proto(&inputs[0])?;
        let mut encoded = try_vec(proto.encoded_len())?;
        (proto.encode(&mut encoded))
            .map_err(|cause| error!(Internal, "cannot write the tensor: {cause}"))?;
        Ok(Tensor::string(encoded)?.into())
    })
}
