//! Reading and writing tensors of any type.

use std::fmt;

use millrace_tensor::{Cell, DType, Result, Shape, TString, Tensor, bf16, ensure, f16, with_cell};

/// Larger inputs would only make a case slow.
const MOST_ELEMENTS: usize = 1 << 15;

/// An element. Of a complex one it is the real part.
#[derive(Clone, Copy)]
pub(crate) enum Number {
    Int(i64),
    Real(f64),
}

impl Number {
    pub(crate) fn int(self) -> i64 {
        match self {
            Self::Int(int) => int,
            Self::Real(real) => real as i64,
        }
    }

    fn real(self) -> f64 {
        match self {
            Self::Int(int) => int as f64,
            Self::Real(real) => real,
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Int(int) => write!(f, "{int}"),
            Self::Real(real) => write!(f, "{:?}", real as f32),
        }
    }
}

pub(crate) fn is_real(dtype: DType) -> bool {
    use DType::{BF16, Complex64, Complex128, F16, F32, F64};
    matches!(dtype, F16 | BF16 | F32 | F64 | Complex64 | Complex128)
}

/// One element; zero for a string or a handle.
pub(crate) fn get(tensor: &Tensor, index: usize) -> Number {
    let (Some(size), Ok(bytes)) = (tensor.dtype().size(), tensor.bytes()) else {
        return Number::Int(0);
    };
    let (mut word, size_read) = ([0; 8], size.min(8));
    word[..size_read].copy_from_slice(&bytes[index * size..][..size_read]);
    let (bits, unused) = (u64::from_le_bytes(word), 64 - 8 * size_read);
    match tensor.dtype() {
        DType::F16 => Number::Real(f16::from_bits(bits as u16).into()),
        DType::BF16 => Number::Real(bf16::from_bits(bits as u16).into()),
        DType::F32 | DType::Complex64 => Number::Real(f32::from_bits(bits as u32).into()),
        DType::F64 | DType::Complex128 => Number::Real(f64::from_bits(bits)),
        _ => Number::Int((bits << unused) as i64 >> unused),
    }
}

/// Changes one element. An integer that is too large becomes the nearest that has the type's size.
pub(crate) fn set(tensor: &mut Tensor, index: usize, number: Number) -> Result<()> {
    tensor.make_unique()?;
    let (dtype, real) = (tensor.dtype(), number.real());
    let Some(size) = dtype.size() else {
        return set_text(tensor, index, number.to_string().as_bytes());
    };
    let written = size.min(8);
    let bits = match dtype {
        DType::F16 => f16::from_f64(real).to_bits().into(),
        DType::BF16 => bf16::from_f64(real).to_bits().into(),
        DType::F32 | DType::Complex64 => (real as f32).to_bits().into(),
        DType::F64 | DType::Complex128 => real.to_bits(),
        _ => {
            let largest = i64::MAX >> (64 - 8 * written);
            number.int().clamp(!largest, largest) as u64
        }
    };
    tensor.bytes_mut()?[index * size..][..written].copy_from_slice(&bits.to_le_bytes()[..written]);
    Ok(())
}

pub(crate) fn set_text(tensor: &mut Tensor, index: usize, text: &[u8]) -> Result<()> {
    tensor.make_unique()?;
    tensor.values_mut()?[index] = TString::new(text)?;
    Ok(())
}

/// A tensor of these sizes that repeats the elements of `source`.
pub(crate) fn resized(source: &Tensor, dims: &[usize]) -> Result<Tensor> {
    ensure!(Shape::new(dims)?.elements() <= MOST_ELEMENTS, "too large");
    let mut tensor = Tensor::zeros(source.dtype(), dims)?;
    with_cell!(source.dtype(), T => {
        let mut pairs = (tensor.cells_mut::<T>()?.iter_mut()).zip(source.cells()?.iter().cycle());
        pairs.try_for_each(|(to, from)| to.assign(from))?;
    });
    Ok(tensor)
}

/// The same numbers in another type.
pub(crate) fn converted(source: &Tensor, dtype: DType) -> Result<Tensor> {
    if source.dtype() == dtype {
        return Ok(source.clone());
    }
    let mut tensor = Tensor::zeros(dtype, source.shape())?;
    if !matches!(dtype, DType::Resource | DType::Variant) {
        (0..source.len()).try_for_each(|index| set(&mut tensor, index, get(source, index)))?;
    }
    Ok(tensor)
}
