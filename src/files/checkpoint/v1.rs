//! The format V1. Each file is a table whose first value lists its slices of tensors, and whose
//! other values each hold one slice as a message.

use std::collections::{BTreeMap, HashMap};

use millrace_proto::saved_tensor_slices::{Data, Meta, meta};
use millrace_proto::{
    Bytes, Message, SavedTensorSlices, TensorProto, shape_to_proto, tensor_from_proto,
    tensor_to_proto,
};
use millrace_tensor::{DType, Result, ResultExt, Shape, Tensor, bail, ensure, error, try_vec};

use super::slice::{Region, Slice};
use super::table::{self, Table};
use super::{Checkpoint, Format, Part, Saved, check_version, corrupt, decode, header_of, version};
use crate::File;

pub(super) struct SliceTables {
    tables: Vec<Table>,
    tensors: HashMap<Vec<u8>, Listed>,
}

struct Listed {
    dtype: DType,
    shape: Shape,
    /// Each with the number of its table.
    slices: Vec<(usize, Slice)>,
}

impl SliceTables {
    pub(super) fn open(names: &[Vec<u8>]) -> Result<Self> {
        let mut all = Self {
            tables: Vec::new(),
            tensors: HashMap::new(),
        };
        for name in names {
            let file = File::open(name).map_err(corrupt)?;
            all.add(Table::read(&file)?).within(|| file.name())?;
        }
        Ok(all)
    }

    fn add(&mut self, table: Table) -> Result<()> {
        let Some(meta) = table
            .get(b"")
            .map(decode::<SavedTensorSlices>)
            .transpose()?
            .and_then(|first| first.meta)
        else {
            bail!(DataLoss, "the table does not list its tensors");
        };
        check_version(meta.versions)?;
        for tensor in meta.tensor {
            let (dtype, shape) = header_of(tensor.r#type, tensor.shape.as_ref())?;
            let listed = (self.tensors.entry(tensor.name.to_vec())).or_insert_with(|| Listed {
                dtype,
                shape: shape.clone(),
                slices: Vec::new(),
            });
            if (listed.dtype, &listed.shape) != (dtype, &shape) {
                let name = tensor.name.escape_ascii();
                bail!(
                    DataLoss,
                    "the slices of '{name}' disagree about its type or shape"
                );
            }
            for slice in &tensor.slice {
                let slice = Slice::from_proto(slice).map_err(corrupt)?;
                listed.slices.push((self.tables.len(), slice));
            }
        }
        self.tables.push(table);
        Ok(())
    }

    fn listed(&self, name: &[u8]) -> Result<&Listed> {
        (self.tensors.get(name)).ok_or_else(|| error!(NotFound, "key not found in checkpoint"))
    }
}

impl Format for SliceTables {
    fn names(&self) -> Vec<&[u8]> {
        self.tensors.keys().map(Vec::as_slice).collect()
    }

    fn describe(&self, name: &[u8]) -> Result<(DType, Shape)> {
        self.listed(name)
            .map(|listed| (listed.dtype, listed.shape.clone()))
    }

    fn parts(&self, name: &[u8], wanted: &Region) -> Result<Vec<Part<'_>>> {
        let (
            Listed {
                dtype,
                shape,
                slices,
            },
            mut parts,
        ) = (self.listed(name)?, Vec::new());
        for (table, slice) in slices {
            let region = slice.region(shape).map_err(corrupt)?;
            if region.overlap(wanted).is_empty() {
                continue;
            }
            // Each element takes a byte or more.
            let shape = Shape::new(&region.sizes())?;
            let value = self.tables[*table].get(&slice.key(name));
            let Some(value) = value.filter(|value| value.len() >= shape.elements()) else {
                bail!(DataLoss, "the slice {region} is missing or cut");
            };
            parts.push(Part {
                region,
                read: Box::new(move |_| read_slice(value, *dtype, &shape)),
            });
        }
        Ok(parts)
    }
}

fn read_slice(value: &Bytes, dtype: DType, shape: &Shape) -> Result<Tensor> {
    let stored: SavedTensorSlices = decode(value)?;
    let data = stored.data.and_then(|slice| slice.data);
    let proto = TensorProto {
        dtype: dtype.number(),
        tensor_shape: Some(shape_to_proto(shape)),
        ..data.unwrap_or_default()
    };
    let count = match dtype {
        DType::F32 => proto.float_val.len(),
        DType::F64 => proto.double_val.len(),
        DType::F16 | DType::BF16 => proto.half_val.len(),
        DType::Complex64 => proto.scomplex_val.len() / 2,
        DType::Complex128 => proto.dcomplex_val.len() / 2,
        DType::Bool => proto.bool_val.len(),
        DType::I64 => proto.int64_val.len(),
        DType::String => proto.string_val.len(),
        _ => proto.int_val.len(),
    };
    if count != shape.elements() {
        bail!(
            DataLoss,
            "a {dtype} slice of shape {shape} is stored with {count} elements"
        );
    }
    tensor_from_proto(&proto).map_err(corrupt)
}

/// The elements in the list that suits their type, which is the only place that readers look.
fn listed_elements(tensor: &Tensor) -> Result<TensorProto> {
    fn list<const N: usize, T>(tensor: &Tensor, convert: impl Fn([u8; N]) -> T) -> Result<Vec<T>> {
        let (elements, _) = tensor.bytes()?.as_chunks();
        let mut list = try_vec(elements.len())?;
        list.extend(elements.iter().copied().map(convert));
        Ok(list)
    }
    let mut proto = TensorProto::default();
    let unsigned = |bytes| u16::from_le_bytes(bytes).into();
    match tensor.dtype() {
        DType::F32 => proto.float_val = list(tensor, f32::from_le_bytes)?,
        DType::F64 => proto.double_val = list(tensor, f64::from_le_bytes)?,
        DType::F16 => proto.half_val = list(tensor, unsigned)?,
        DType::Complex64 => proto.scomplex_val = list(tensor, f32::from_le_bytes)?,
        DType::Complex128 => proto.dcomplex_val = list(tensor, f64::from_le_bytes)?,
        DType::Bool => proto.bool_val = list(tensor, |[byte]| byte != 0)?,
        DType::I64 => proto.int64_val = list(tensor, i64::from_le_bytes)?,
        DType::I32 | DType::QI32 => proto.int_val = list(tensor, i32::from_le_bytes)?,
        DType::I16 => proto.int_val = list(tensor, |bytes| i16::from_le_bytes(bytes).into())?,
        DType::U16 => proto.int_val = list(tensor, unsigned)?,
        DType::I8 | DType::QI8 => proto.int_val = list(tensor, |[byte]| byte.cast_signed().into())?,
        DType::U8 | DType::QU8 => proto.int_val = list(tensor, |[byte]| byte.into())?,
        DType::String => proto.string_val = tensor_to_proto(tensor)?.string_val,
        other => bail!(Unimplemented, "the format V1 cannot hold {other} tensors"),
    }
    Ok(proto)
}

impl Checkpoint {
    /// Writes one file of a checkpoint in the format V1.
    pub fn write_v1(file: &[u8], tensors: &[Saved<'_>]) -> Result<()> {
        let (mut listed, mut entries) = (BTreeMap::new(), BTreeMap::new());
        for Saved {
            name,
            whole,
            slice,
            tensor,
        } in tensors
        {
            let described = meta::Tensor {
                name: name.to_vec().into(),
                shape: Some(shape_to_proto(whole)),
                r#type: tensor.dtype().number(),
                slice: Vec::new(),
            };
            let known = listed.entry(name).or_insert_with(|| described.clone());
            let shown = name.escape_ascii();
            ensure!(
                (known.r#type, &known.shape) == (described.r#type, &described.shape),
                "the slices of '{shown}' disagree about its type or shape"
            );
            known.slice.push(slice.to_proto());
            let data = Data {
                name: described.name,
                slice: Some(slice.to_proto()),
                data: Some(listed_elements(tensor)?),
            };
            let is_new = entries
                .insert(slice.key(name), encode(None, Some(data))?)
                .is_none();
            ensure!(
                is_new,
                "a slice of '{shown}' would be in the checkpoint twice"
            );
        }
        let meta = Meta {
            tensor: listed.into_values().collect(),
            versions: Some(version()),
        };
        entries.insert(Vec::new(), encode(Some(meta), None)?);
        table::write(file, &entries)?.finish()
    }
}

fn encode(meta: Option<Meta>, data: Option<Data>) -> Result<Vec<u8>> {
    let message = SavedTensorSlices { meta, data };
    let mut bytes = try_vec(message.encoded_len())?;
    (message.encode(&mut bytes)).map_err(|error| error!(Internal, "{error}"))?;
    Ok(bytes)
}
