//! Filling a table from the lines of a text file.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use millrace_exec::{Context, Inputs, Kernel, Outputs, Setup};
use millrace_kernels_core::grow::Grow;
use millrace_tensor::{DType, Result, ResultExt, TString, Tensor, bail, ensure, with_element};

use super::Table;
use crate::each::quoted;
use crate::parsing::FromText;

/// The part of a line that makes its key or its value.
#[derive(Clone, Copy)]
enum Part {
    Whole,
    LineNumber,
    Field(usize),
}

struct Vocabulary {
    key: Part,
    value: Part,
    /// How many lines to read, if not all.
    size: Option<usize>,
    delimiter: u8,
    offset: i64,
}

pub(super) fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let attrs = setup.attrs();
    let part = |name| {
        attrs.int(name).map(|index| match index {
            0.. => Part::Field(index as usize),
            -1 => Part::LineNumber,
            _ => Part::Whole,
        })
    };
    let &[delimiter] = attrs.bytes("delimiter")? else {
        bail!(InvalidArgument, "the delimiter must be one byte");
    };
    Ok(Box::new(Vocabulary {
        key: part("key_index")?,
        value: part("value_index")?,
        size: attrs.int("vocab_size")?.try_into().ok(),
        delimiter,
        offset: attrs.int("offset")?,
    }))
}

/// A file's text with plain line ends, and none at its end. Only a byte-order mark has it decoded.
fn normalized(mut bytes: Vec<u8>) -> Result<Vec<u8>> {
    match Encoding::for_bom(&bytes) {
        Some((encoding, mark)) if encoding == UTF_8 => drop(bytes.drain(..mark)),
        Some((encoding, mark)) => {
            let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]);
            let Some(text) = text.map(Cow::into_owned) else {
                bail!(InvalidArgument, "it is marked as UTF-16, but is not");
            };
            bytes = text.into_bytes();
        }
        None => {}
    }
    if bytes.contains(&b'\n') {
        // TensorFlow drops these wherever they are.
        bytes.retain(|&byte| byte != b'\r');
    } else {
        (bytes.iter_mut().filter(|byte| **byte == b'\r')).for_each(|byte| *byte = b'\n');
    }
    while bytes.pop_if(|last| *last == b'\n').is_some() {}
    Ok(bytes)
}

impl Vocabulary {
    fn lines<'a>(&self, text: &'a [u8]) -> Result<Vec<&'a [u8]>> {
        let mut lines = Vec::new();
        let all = text.split_inclusive(|&byte| byte == b'\n');
        for line in all.take(self.size.unwrap_or(usize::MAX)) {
            ensure!(line != b"\n", "line {} is empty", lines.len() + 1);
            lines.put(line.strip_suffix(b"\n").unwrap_or(line))?;
        }
        let count = lines.len();
        if let Some(size) = self.size {
            ensure!(
                count == size,
                "vocab_size is {size}, but it has {count} lines"
            );
        }
        if count == 0 {
            bail!(OutOfRange, "it gives no entries");
        }
        Ok(lines)
    }

    fn field<'a>(&self, line: &'a [u8], part: Part) -> Result<&'a [u8]> {
        let Part::Field(index) = part else {
            return Ok(line);
        };
        let mut fields = line.split(|&byte| byte == self.delimiter);
        let Some(field) = fields.nth(index) else {
            let (line, delimiter) = (quoted(line), quoted(&[self.delimiter]));
            bail!(
                InvalidArgument,
                "{line} has fewer than {} columns with {delimiter} between them",
                index + 1
            );
        };
        Ok(field)
    }

    fn column(&self, lines: &[&[u8]], part: Part, dtype: DType) -> Result<Tensor> {
        let mut column = Tensor::zeros(dtype, &[lines.len()])?;
        if let Part::LineNumber = part {
            ensure!(dtype == DType::I64, "line numbers are int64, not {dtype}");
            for (value, number) in column.values_mut::<i64>()?.iter_mut().zip(0..) {
                *value = self.offset.wrapping_add(number);
            }
            return Ok(column);
        }
        ensure!(
            matches!(part, Part::Field(_)) || !matches!(dtype, DType::F32 | DType::F64),
            "a whole line makes a string or an integer, not a {dtype}"
        );
        with_element!(dtype, [f32, f64, i32, i64, TString], T => {
            let mut values = column.values_mut::<T>()?.iter_mut().zip(lines).zip(1..);
            values.try_for_each(|((value, line), number): (_, usize)| {
                (self.field(line, part).and_then(T::from_text))
                    .map(|parsed| *value = parsed)
                    .within(|| format!("line {number}"))
            })
        })?;
        // Of the numbers that a file spells, TensorFlow adds the offset only to these.
        if dtype == DType::I32 {
            (column.values_mut::<i32>()?.iter_mut())
                .for_each(|value| *value = value.wrapping_add(self.offset as i32));
        }
        Ok(column)
    }

    fn fill(&self, table: &Table, contents: Vec<u8>) -> Result<()> {
        let text = normalized(contents)?;
        let lines = self.lines(&text)?;
        let keys = self.column(&lines, self.key, table.key_type)?;
        table.initialize(&keys, &self.column(&lines, self.value, table.value_type)?)
    }
}

impl Kernel for Vocabulary {
    fn run(&self, _: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
        let (table, name) = (Table::resolve(&inputs[0])?, inputs[1].text("filename")?);
        ensure!(!name.is_empty(), "the file name is empty");
        // Models share a table by naming it after its file, and each brings an initializer.
        if !table.is_initialized()? {
            (self.fill(table, millrace_files::read(name)?))
                .within(|| format!("the vocabulary {}", String::from_utf8_lossy(name)))?;
        }
        Ok(Outputs::none())
    }
}
