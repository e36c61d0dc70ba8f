//! Elements of any type, through which all formats convert.

use std::fmt;

use anyhow::{Context, Result, anyhow, bail};
use millrace_tensor::{Bool, Complex32, Complex64, DType, Element, TString, Tensor, bf16, f16};

#[derive(Clone, Debug, PartialEq)]
pub enum Scalar {
    Bool(bool),
    Int(i128),
    Float(f64),
    Complex(f64, f64),
    Bytes(Vec<u8>),
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Complex(real, imaginary) => write!(f, "{real:?}{imaginary:+?}j"),
            Self::Bytes(bytes) => match str::from_utf8(bytes) {
                Ok(text) => write!(f, "{text:?}"),
                Err(_) => write!(f, "<{} bytes>", bytes.len()),
            },
        }
    }
}

impl Scalar {
    /// The number or truth value that text spells.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        (text.parse().map(Self::Int).ok())
            .or_else(|| text.parse().map(Self::Float).ok())
            .or_else(|| text.to_lowercase().parse().map(Self::Bool).ok())
    }

    /// For an element of `dtype`, the number with the fewest digits that is read back as the same.
    pub fn shortest(self, dtype: DType) -> Self {
        let short = |value: f64| (value as f32).to_string().parse().unwrap_or(value);
        match self {
            Self::Float(value) if dtype != DType::F64 => Self::Float(short(value)),
            Self::Complex(a, b) if dtype == DType::Complex64 => Self::Complex(short(a), short(b)),
            other => other,
        }
    }

    fn int(&self) -> Option<i128> {
        /// From here on a float may already have lost its last digits.
        const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
        match *self {
            Self::Bool(value) => Some(value.into()),
            Self::Int(value) => Some(value),
            Self::Float(value) if value.fract() == 0.0 && value.abs() < EXACT => {
                Some(value as i128)
            }
            _ => None,
        }
    }

    /// It may round, but not overflow.
    fn float<T: Copy + Into<f64>>(&self, narrow: fn(f64) -> T) -> Option<T> {
        let value = match *self {
            Self::Float(value) => value,
            _ => self.int()? as f64,
        };
        Some(narrow(value)).filter(|&narrowed| narrowed.into().is_finite() == value.is_finite())
    }

    fn complex<T: Copy + Into<f64>>(&self, narrow: fn(f64) -> T) -> Option<(T, T)> {
        match *self {
            Self::Complex(a, b) => Self::Float(a)
                .float(narrow)
                .zip(Self::Float(b).float(narrow)),
            _ => Some((self.float(narrow)?, narrow(0.0))),
        }
    }
}

/// A tensor of `values`, which must fit `dtype`. `place` says where the one with an index came from.
pub fn tensor_of(
    dtype: DType,
    dims: &[usize],
    mut values: impl Iterator<Item = Scalar>,
    place: &dyn Fn(usize) -> String,
) -> Result<Tensor> {
    let mut tensor = Tensor::zeros(dtype, dims)?;
    if let Some((index, value)) = fill(&mut tensor, &mut values)? {
        let misfit = anyhow!("{value} cannot be held in the input's type, {dtype}");
        return Err(misfit.context(place(index)));
    }
    Ok(tensor)
}

/// The first value that does not fit, with its index.
type Misfit = Option<(usize, Scalar)>;

fn fill(tensor: &mut Tensor, values: &mut dyn Iterator<Item = Scalar>) -> Result<Misfit> {
    fn with<T: Element>(
        tensor: &mut Tensor,
        values: &mut dyn Iterator<Item = Scalar>,
        convert: fn(&Scalar) -> Option<T>,
    ) -> Result<Misfit> {
        for (index, slot) in tensor.values_mut()?.iter_mut().enumerate() {
            let value = values.next().context("there are too few values")?;
            match convert(&value) {
                Some(converted) => *slot = converted,
                None => return Ok(Some((index, value))),
            }
        }
        Ok(None)
    }
    fn int<T: TryFrom<i128>>(value: &Scalar) -> Option<T> {
        value.int()?.try_into().ok()
    }
    match tensor.dtype() {
        DType::F16 => with(tensor, values, |value| value.float(f16::from_f64)),
        DType::BF16 => with(tensor, values, |value| value.float(bf16::from_f64)),
        DType::F32 => with(tensor, values, |value| value.float(|wide| wide as f32)),
        DType::F64 => with(tensor, values, |value| value.float(|wide| wide)),
        DType::I8 => with(tensor, values, int::<i8>),
        DType::I16 => with(tensor, values, int::<i16>),
        DType::I32 => with(tensor, values, int::<i32>),
        DType::I64 => with(tensor, values, int::<i64>),
        DType::U8 => with(tensor, values, int::<u8>),
        DType::U16 => with(tensor, values, int::<u16>),
        DType::U32 => with(tensor, values, int::<u32>),
        DType::U64 => with(tensor, values, int::<u64>),
        DType::Bool => with(tensor, values, |value| {
            (value.int().filter(|int| matches!(int, 0 | 1))).map(|int| Bool::from(int == 1))
        }),
        DType::Complex64 => with(tensor, values, |value| {
            (value.complex(|wide| wide as f32)).map(|(a, b)| Complex32::new(a, b))
        }),
        DType::Complex128 => with(tensor, values, |value| {
            value
                .complex(|wide| wide)
                .map(|(a, b)| Complex64::new(a, b))
        }),
        DType::String => with(tensor, values, |value| match value {
            Scalar::Bytes(bytes) => TString::new(bytes).ok(),
            _ => None,
        }),
        other => bail!("the command does not handle the type {other}"),
    }
}

pub type Scalars<'a> = Box<dyn Iterator<Item = Scalar> + 'a>;

/// A tensor's elements, in order.
pub fn scalars(tensor: &Tensor) -> Result<Scalars<'_>> {
    fn with<T: Element>(tensor: &Tensor, convert: fn(&T) -> Scalar) -> Result<Scalars<'_>> {
        Ok(Box::new(tensor.values()?.iter().map(convert)))
    }
    fn int<T: Copy + Into<i128>>(&value: &T) -> Scalar {
        Scalar::Int(value.into())
    }
    fn float<T: Copy + Into<f64>>(&value: &T) -> Scalar {
        Scalar::Float(value.into())
    }
    match tensor.dtype() {
        DType::F16 => with(tensor, float::<f16>),
        DType::BF16 => with(tensor, float::<bf16>),
        DType::F32 => with(tensor, float::<f32>),
        DType::F64 => with(tensor, float::<f64>),
        DType::I8 => with(tensor, int::<i8>),
        DType::I16 => with(tensor, int::<i16>),
        DType::I32 => with(tensor, int::<i32>),
        DType::I64 => with(tensor, int::<i64>),
        DType::U8 => with(tensor, int::<u8>),
        DType::U16 => with(tensor, int::<u16>),
        DType::U32 => with(tensor, int::<u32>),
        DType::U64 => with(tensor, int::<u64>),
        DType::Bool => with(tensor, |value: &Bool| Scalar::Bool(value.get())),
        DType::Complex64 => with(tensor, |z: &Complex32| {
            Scalar::Complex(z.re.into(), z.im.into())
        }),
        DType::Complex128 => with(tensor, |z: &Complex64| Scalar::Complex(z.re, z.im)),
        DType::String => with(tensor, |text: &TString| {
            Scalar::Bytes(text.as_bytes().to_vec())
        }),
        other => bail!("the command does not handle the type {other}"),
    }
}

/// Like [`scalars`], for printing.
pub fn shortest(tensor: &Tensor) -> Result<impl Iterator<Item = Scalar>> {
    Ok(scalars(tensor)?.map(|value| value.shortest(tensor.dtype())))
}

pub fn converted(tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    if tensor.dtype() == dtype {
        return Ok(tensor.clone());
    }
    let dims = tensor.shape();
    tensor_of(dtype, dims, scalars(tensor)?, &|index| element(dims, index))
}

/// Where the element with a flat index is, as in "element [1, 0]".
pub fn element(dims: &[usize], mut index: usize) -> String {
    let mut place = dims.to_vec();
    for size in place.iter_mut().rev() {
        (*size, index) = (index % *size, index / *size);
    }
    format!("element {place:?}")
}
