//! The forms of a gradient, and their sum.

use millrace_tensor::DType;

use crate::{Builder, Term, Value};

/// Whether tensors of a type can have gradients: real and complex numbers, lists and variables.
pub fn is_trainable(dtype: DType) -> bool {
    use DType::*;
    matches!(
        dtype,
        F16 | BF16 | F32 | F64 | Complex64 | Complex128 | Variant | Resource
    )
}

/// The gradient of one tensor. A variable's has the type and shape of its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Gradient<T = Value> {
    /// A tensor of the same shape.
    Dense(T),
    /// Zero but for some rows, so that a look-up does not cost the size of its table.
    Rows {
        /// One row for each index.
        values: T,
        /// A vector of row numbers. Rows with the same number add up.
        indices: T,
        /// The shape of the whole gradient.
        shape: T,
    },
}

impl<T> Gradient<T> {
    /// The same gradient with each tensor converted, unless one cannot be.
    pub fn try_map<U, E>(self, mut f: impl FnMut(T) -> Result<U, E>) -> Result<Gradient<U>, E> {
        Ok(match self {
            Self::Dense(whole) => Gradient::Dense(f(whole)?),
            Self::Rows {
                values,
                indices,
                shape,
            } => Gradient::Rows {
                values: f(values)?,
                indices: f(indices)?,
                shape: f(shape)?,
            },
        })
    }

    /// The whole, or the values, the indices and the shape.
    pub fn parts(self) -> Vec<T> {
        let mut parts = Vec::new();
        self.map(|part| parts.push(part));
        parts
    }

    /// The same gradient with each tensor converted.
    pub fn map<U>(self, mut f: impl FnMut(T) -> U) -> Gradient<U> {
        let Ok(mapped) = self.try_map(|part| Ok::<_, std::convert::Infallible>(f(part)));
        mapped
    }
}

impl<'a> From<Term<'a>> for Gradient<Term<'a>> {
    fn from(whole: Term<'a>) -> Self {
        Self::Dense(whole)
    }
}

impl<'a> Gradient<Term<'a>> {
    /// The emitter's values, unless the builder has failed.
    pub fn values(self) -> Option<Gradient> {
        self.try_map(|term| term.value().ok_or(())).ok()
    }

    /// The whole gradient as one tensor.
    pub fn dense(self) -> Term<'a> {
        match self {
            Self::Dense(whole) => whole,
            Self::Rows {
                values,
                indices,
                shape,
            } => {
                let builder = values.builder();
                let rows = builder.apply("GatherV2", &[shape, builder.int(0), builder.int(0)]);
                builder.apply("UnsortedSegmentSum", &[values, indices, rows])
            }
        }
    }

    /// The sum of the gradients of one tensor, if there are any. Row slices stay row slices.
    pub fn sum(builder: &'a Builder<'a>, parts: &[Self]) -> Option<Self> {
        let [first, _, ..] = parts else {
            return parts.first().copied();
        };
        let as_rows = |part: &Self| match *part {
            Self::Rows {
                values, indices, ..
            } => Some((values, indices)),
            Self::Dense(_) => None,
        };
        let rows: Option<Vec<_>> = parts.iter().map(as_rows).collect();
        let (&Self::Rows { shape, .. }, Some(rows)) = (first, rows) else {
            let terms = parts.iter().map(|part| part.dense());
            return Some(builder.call("AddN").list(terms).output().into());
        };
        let join = |terms: &mut dyn Iterator<Item = Term<'a>>| {
            let call = builder.call("ConcatV2").list(terms);
            call.input(builder.int(0)).output()
        };
        let index_type = DType::I64;
        Some(Self::Rows {
            values: join(&mut rows.iter().map(|row| row.0)),
            indices: join(&mut rows.iter().map(|row| row.1.cast(index_type))),
            shape,
        })
    }
}
