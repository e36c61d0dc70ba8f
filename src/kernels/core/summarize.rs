//! Some of a tensor's elements as text, in the two layouts that TensorFlow prints.

use std::str::FromStr;

use millrace_tensor::{Bool, DType, Result, TString, Tensor, bf16, f16, with_element};

use crate::grow::Grow;
use crate::printf::{Format, Notation};

/// The first `shown` elements on one line, and "..." if there are more: `[1 2][3...]...`.
pub fn summarize(tensor: &Tensor, shown: usize) -> String {
    let mut text = Vec::new();
    match Summary::new(tensor, shown, false, &mut text).write() {
        Ok(()) => String::from_utf8(text)
            .unwrap_or_else(|text| String::from_utf8_lossy(text.as_bytes()).into_owned()),
        Err(_) => format!("{tensor:?}"),
    }
}

/// Appends `shown` entries from each end of each axis, laid out as NumPy does, with strings quoted.
pub fn summarize_ends(tensor: &Tensor, shown: usize, out: &mut Vec<u8>) -> Result<()> {
    Summary::new(tensor, shown, true, out).write()
}

/// How many elements a `summarize` attribute asks for; a negative one asks for all.
pub fn shown_count(summarize: i64) -> usize {
    usize::try_from(summarize).unwrap_or(usize::MAX)
}

struct Summary<'a> {
    tensor: &'a Tensor,
    shown: usize,
    shows_ends: bool,
    out: &'a mut Vec<u8>,
}

impl<'a> Summary<'a> {
    fn new(tensor: &'a Tensor, shown: usize, shows_ends: bool, out: &'a mut Vec<u8>) -> Self {
        Self {
            tensor,
            shown: shown.min(tensor.len()),
            shows_ends,
            out,
        }
    }

    fn write(mut self) -> Result<()> {
        if self.shows_ends && self.tensor.rank() > 0 {
            return self.ends(0, 0);
        }
        self.first(0, &mut 0)?;
        if self.shown < self.tensor.len() {
            self.out.put_all(b"...")?;
        }
        Ok(())
    }

    /// Writes the entries of `axis` from the element `next` on, as far as they are shown.
    fn first(&mut self, axis: usize, next: &mut usize) -> Result<()> {
        let is_last = axis + 1 >= self.tensor.rank();
        for entry in 0..self.tensor.shape().get(axis).copied().unwrap_or(1) {
            if *next == self.shown {
                return self
                    .out
                    .put_all(if is_last && axis > 0 { b"..." } else { b"" });
            }
            if is_last {
                self.out.put_many(b' ', entry.min(1))?;
                self.element(*next)?;
                *next += 1;
            } else {
                self.out.put(b'[')?;
                self.first(axis + 1, next)?;
                self.out.put(b']')?;
            }
        }
        Ok(())
    }

    /// Writes both ends of `axis`, within the entry with the flat index `outer` of the axes before.
    fn ends(&mut self, axis: usize, outer: usize) -> Result<()> {
        let Some(&size) = self.tensor.shape().get(axis) else {
            return self.element(outer);
        };
        let head = self.shown.min(size);
        let tail = head.max(size - head);
        self.out.put(b'[')?;
        for entry in 0..head {
            if entry > 0 {
                self.space(axis)?;
            }
            self.ends(axis + 1, outer * size + entry)?;
        }
        if head < tail {
            self.space(axis)?;
            self.out.put_all(b"...")?;
        }
        for entry in tail..size {
            self.space(axis)?;
            self.ends(axis + 1, outer * size + entry)?;
        }
        self.out.put(b']')
    }

    fn space(&mut self, axis: usize) -> Result<()> {
        let breaks = self.tensor.rank() - 1 - axis;
        self.out.put_many(b'\n', breaks)?;
        (self.out).put_many(b' ', if breaks == 0 { 1 } else { axis + 1 })
    }

    fn element(&mut self, index: usize) -> Result<()> {
        let (tensor, out, plain) = (self.tensor, &mut *self.out, Format::default());
        match tensor.dtype() {
            DType::Bool => plain.unsigned(out, tensor.values::<Bool>()?[index].get().into()),
            DType::I8 | DType::QI8 => plain.signed(out, tensor.cells::<i8>()?[index].into()),
            DType::I16 | DType::QI16 => plain.signed(out, tensor.cells::<i16>()?[index].into()),
            DType::I32 | DType::QI32 => plain.signed(out, tensor.cells::<i32>()?[index].into()),
            DType::I64 => plain.signed(out, tensor.values::<i64>()?[index]),
            DType::U8 | DType::QU8 => plain.unsigned(out, tensor.cells::<u8>()?[index].into()),
            DType::U16 | DType::QU16 => plain.unsigned(out, tensor.cells::<u16>()?[index].into()),
            DType::U32 => plain.unsigned(out, tensor.values::<u32>()?[index].into()),
            DType::U64 => plain.unsigned(out, tensor.values::<u64>()?[index]),
            DType::F64 => float(out, tensor.values::<f64>()?[index], [15, 17]),
            dtype @ (DType::F16 | DType::BF16 | DType::F32) => {
                let value = with_element!(dtype, [f16, bf16, f32], T => {
                    Ok(num_traits::AsPrimitive::<f32>::as_(tensor.values::<T>()?[index]))
                })?;
                float(out, value, [6, 9])
            }
            DType::String => {
                let quotes = usize::from(self.shows_ends);
                out.put_many(b'"', quotes)?;
                escape(out, tensor.values::<TString>()?[index].as_bytes())?;
                out.put_many(b'"', quotes)
            }
            dtype @ (DType::Resource | DType::Variant) => {
                out.put_all(format!("<{dtype}>").as_bytes())
            }
            _ => out.put(b'?'),
        }
    }
}

/// Writes the smaller number of digits if they read back as the same value, else the larger.
fn float<T>(out: &mut Vec<u8>, value: T, [few, all]: [usize; 2]) -> Result<()>
where
    T: Copy + FromStr + PartialEq + Into<f64>,
{
    let format = |digits| Format {
        precision: Some(digits),
        notation: Notation::Shortest,
        ..Format::default()
    };
    let start = out.len();
    format(few).float(out, value.into())?;
    if str::from_utf8(&out[start..]).is_ok_and(|text| text.parse().ok() == Some(value)) {
        return Ok(());
    }
    out.truncate(start);
    format(all).float(out, value.into())
}

/// Escapes as in C source, and leaves the bytes of UTF-8 sequences alone.
fn escape(out: &mut Vec<u8>, text: &[u8]) -> Result<()> {
    text.iter().try_for_each(|&byte| match byte {
        b'\n' => out.put_all(b"\\n"),
        b'\r' => out.put_all(b"\\r"),
        b'\t' => out.put_all(b"\\t"),
        b'"' | b'\'' | b'\\' => out.put_all(&[b'\\', byte]),
        _ if byte.is_ascii_control() => {
            out.put(b'\\')?;
            out.put_all(&[6, 3, 0].map(|shift| b'0' + (byte >> shift & 7)))
        }
        _ => out.put(byte),
    })
}
