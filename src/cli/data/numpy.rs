//! NumPy's .npy and .npz files.

use std::io::{Cursor, Read, Write};

use anyhow::{Context, Result, bail, ensure};
use millrace_tensor::{DType, Shape, TString, Tensor};
use ndarray::{ArrayView, IxDyn, ShapeBuilder};
use npyz::{Endianness, NpyFile, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::scalar::{Scalar, converted, tensor_of};
use super::{Given, Wanted};

/// The types whose bytes are the same in both, with NumPy's codes.
const TYPES: [(DType, &str); 14] = [
    (DType::Bool, "b1"),
    (DType::I8, "i1"),
    (DType::I16, "i2"),
    (DType::I32, "i4"),
    (DType::I64, "i8"),
    (DType::U8, "u1"),
    (DType::U16, "u2"),
    (DType::U32, "u4"),
    (DType::U64, "u8"),
    (DType::F16, "f2"),
    (DType::F32, "f4"),
    (DType::F64, "f8"),
    (DType::Complex64, "c8"),
    (DType::Complex128, "c16"),
];

const NOT_PLAIN: &str =
    "Save a plain array of numbers or text, as with array.astype(\"float32\") or array.astype(str)";

pub fn read(contents: &[u8]) -> Result<Tensor> {
    check_header(contents)?;
    let mut data = contents;
    let header = NpyHeader::from_reader(&mut data).context("its header is damaged")?;
    let npyz::DType::Plain(kind) = header.dtype() else {
        bail!("it holds records. {NOT_PLAIN}");
    };
    ensure!(
        !kind.uses_pickled_array(),
        "it holds pickled objects. {NOT_PLAIN}"
    );
    let dims: Vec<_> = header.shape().iter().map(|&size| size as usize).collect();
    let (count, size) = (Shape::new(&dims)?.elements(), kind.num_bytes().unwrap_or(0));
    ensure!(
        size > 0 && count.checked_mul(size) == Some(data.len()),
        "it has {} bytes of data, which is not what its shape {dims:?} needs. Save or copy it again",
        data.len()
    );
    let reordered;
    if header.order() == Order::Fortran {
        // Each element's bytes are one more axis, which varies fastest.
        let axes = [&[size], &dims[..]].concat();
        let rotated: Vec<_> = (1..axes.len()).chain([0]).collect();
        let view = ArrayView::from_shape(IxDyn(&axes).f(), data)?;
        reordered = Vec::from_iter(view.permuted_axes(rotated).iter().copied());
        data = &reordered;
    }
    let strings = match kind.type_char() {
        TypeChar::ByteStr => NpyFile::with_header(header, data).into_vec::<Vec<u8>>()?,
        TypeChar::UnicodeStr => {
            let texts = NpyFile::with_header(header, data).into_vec::<String>()?;
            texts.into_iter().map(String::into_bytes).collect()
        }
        _ => return numbers(&kind, &dims, data),
    };
    tensor_of(
        DType::String,
        &dims,
        strings.into_iter().map(Scalar::Bytes),
        &|_| String::new(),
    )
}

/// Refuses what would make the header's parser take very long, or much memory.
fn check_header(contents: &[u8]) -> Result<()> {
    let header = match contents.strip_prefix(b"\x93NUMPY") {
        Some([1, _, a, b, rest @ ..]) => rest.get(..u16::from_le_bytes([*a, *b]).into()),
        Some([_, _, a, b, c, d, rest @ ..]) => {
            rest.get(..u32::from_le_bytes([*a, *b, *c, *d]) as usize)
        }
        _ => bail!("it is not a .npy file. Write one with numpy.save"),
    };
    let header = header.context("it is cut short. Save or copy it again")?;
    let brackets = header.iter().filter(|byte| b"([{".contains(byte)).count();
    ensure!(brackets <= 2, "it holds records. {NOT_PLAIN}");
    let shape = header
        .split(|byte| b"()".contains(byte))
        .nth(1)
        .unwrap_or_default();
    let sizes = shape.split(|byte| !byte.is_ascii_digit());
    let sizes = sizes.filter_map(|digits| str::from_utf8(digits).ok()?.parse::<f64>().ok());
    let elements: f64 = sizes.map(|size| size.max(1.0)).product();
    ensure!(elements < i64::MAX as f64, "its shape is impossibly large");
    Ok(())
}

fn numbers(kind: &npyz::TypeStr, dims: &[usize], data: &[u8]) -> Result<Tensor> {
    let code = format!("{}{}", kind.type_char().to_str(), kind.size_field());
    let Some(&(dtype, _)) = TYPES.iter().find(|(_, its)| *its == code) else {
        bail!("it has the type {kind}. {NOT_PLAIN}");
    };
    let mut tensor = Tensor::zeros(dtype, dims)?;
    let bytes = tensor.bytes_mut()?;
    bytes.copy_from_slice(data);
    if kind.endianness() != Endianness::of_machine() {
        let parts = if kind.type_char() == TypeChar::Complex {
            2
        } else {
            1
        };
        (bytes.chunks_mut(kind.size_field() as usize / parts)).for_each(<[u8]>::reverse);
    }
    Ok(tensor)
}

pub fn read_archive<'a>(contents: &[u8], wanted: &Wanted<'a>) -> Result<Given<'a>> {
    let mut archive = ZipArchive::new(Cursor::new(contents))
        .context("it is not a whole .npz file. Write one with numpy.savez")?;
    let mut entries = Vec::new();
    for (index, name) in archive.file_names().enumerate() {
        entries.extend(
            name?
                .strip_suffix(".npy")
                .map(|name| (name.to_owned(), index)),
        );
    }
    let mut read_entry = |index| {
        let mut contents = Vec::new();
        archive.by_index(index)?.read_to_end(&mut contents)?;
        read(&contents)
    };
    let tensors = wanted.pick(entries)?.into_iter().map(|(port, index)| {
        Ok((
            port,
            read_entry(index).with_context(|| format!("the array for '{}'", port.name))?,
        ))
    });
    tensors.collect()
}

pub fn write(tensor: &Tensor) -> Result<Vec<u8>> {
    let header = |code: &str| -> Result<Vec<u8>> {
        let kind = format!("{}{code}", Endianness::of_machine().to_str()).parse()?;
        let dims: Vec<_> = tensor.shape().iter().map(|&size| size as u64).collect();
        let options = WriteOptions::new_header_only().dtype(npyz::DType::Plain(kind));
        Ok(options
            .shape(&dims)
            .writer(Vec::new())
            .write_header_only()?)
    };
    match tensor.dtype() {
        DType::BF16 => write(&converted(tensor, DType::F32)?),
        DType::String => {
            let (code, data) = padded_strings(tensor.values()?)?;
            Ok([header(&code)?, data].concat())
        }
        dtype => match TYPES.iter().find(|(its, _)| *its == dtype) {
            Some((_, code)) => Ok([&header(code)?, tensor.bytes()?].concat()),
            None => bail!("NumPy has no type for {dtype}"),
        },
    }
}

/// NumPy's code and data for strings: as text if all are, and otherwise as bytes.
fn padded_strings(strings: &[TString]) -> Result<(String, Vec<u8>)> {
    ensure!(
        !strings
            .iter()
            .any(|string| string.as_bytes().ends_with(b"\0")),
        "a string ends in a zero byte, which NumPy would drop. Save to .json"
    );
    let wide = |string: &TString| {
        let characters = str::from_utf8(string.as_bytes()).ok()?.chars();
        Some(Vec::from_iter(
            characters.flat_map(|c| u32::from(c).to_ne_bytes()),
        ))
    };
    let (letter, unit, mut items): (_, _, Vec<_>) = match strings.iter().map(wide).collect() {
        Some(texts) => ('U', 4, texts),
        None => (
            'S',
            1,
            strings
                .iter()
                .map(|string| string.as_bytes().to_vec())
                .collect(),
        ),
    };
    let size = items.iter().map(Vec::len).fold(unit, usize::max);
    items.iter_mut().for_each(|item| item.resize(size, 0));
    Ok((format!("{letter}{}", size / unit), items.concat()))
}

pub fn write_archive(outputs: &[(&str, &Tensor)]) -> Result<Vec<u8>> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, tensor) in outputs {
        ensure!(
            !name
                .split(['/', '\\'])
                .any(|part| matches!(part, "" | "..")),
            "the output '{name}' would be a path out of the archive. Save to .json"
        );
        let contents = write(tensor).with_context(|| format!("the output '{name}'"))?;
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .large_file(contents.len() >= u32::MAX as usize);
        archive.start_file(format!("{name}.npy"), options)?;
        archive.write_all(&contents)?;
    }
    Ok(archive.finish()?.into_inner())
}
