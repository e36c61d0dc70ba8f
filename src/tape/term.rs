//! Tensors in formulas.

use std::ops::{Add, Div, Mul, Neg, Sub};

use millrace_tensor::{DType, PartialShape, Result, Tensor, error};

use crate::{Builder, Value};

/// A tensor in a gradient's formula. Arithmetic on it emits ops; a number takes the term's type.
#[derive(Clone, Copy)]
pub struct Term<'a> {
    builder: &'a Builder<'a>,
    value: Option<Value>,
}

/// What is known without emitting anything.
impl<'a> Term<'a> {
    pub(crate) fn new(builder: &'a Builder<'a>, value: Option<Value>) -> Self {
        Self { builder, value }
    }

    /// The builder that made it.
    pub fn builder(self) -> &'a Builder<'a> {
        self.builder
    }

    /// The emitter's value, unless the builder has failed.
    pub fn value(self) -> Option<Value> {
        self.value
    }

    /// The emitter's value, or the builder's failure.
    pub fn checked(self) -> Result<Value> {
        self.builder.check()?;
        (self.value).ok_or_else(|| error!(Internal, "a term has no value"))
    }

    /// The type of the elements.
    pub fn dtype(self) -> DType {
        let emitter = self.builder.emitter();
        (self.value).map_or(DType::F32, |value| emitter.dtype(value))
    }

    /// Whether the elements are complex numbers.
    pub fn is_complex(self) -> bool {
        matches!(self.dtype(), DType::Complex64 | DType::Complex128)
    }

    /// As much of the shape as is known now.
    pub fn static_shape(self) -> PartialShape {
        let emitter = self.builder.emitter();
        (self.value).map_or(PartialShape::unknown(), |value| emitter.shape(value))
    }

    /// The elements, if they are known now.
    pub fn known(self) -> Option<Tensor> {
        self.builder.emitter().known(self.value?)
    }

    /// The elements, if they are integers that are known now.
    pub fn known_ints(self) -> Option<Vec<i64>> {
        Some(self.known()?.ints().ok()?.to_vec())
    }
}

/// What needs only the shape and the type, and so works on a tensor that a tape has not kept.
impl<'a> Term<'a> {
    /// The shape as an int32 vector.
    pub fn shape(self) -> Self {
        let sizes = self.static_shape().to_shape().and_then(|shape| {
            let sizes = shape.iter().map(|&size| i32::try_from(size).ok());
            sizes.collect::<Option<Vec<_>>>()
        });
        sizes.map_or_else(|| self.map("Shape"), |sizes| self.builder.vector(&sizes))
    }

    /// The rank as an int32 scalar.
    pub fn rank(self) -> Self {
        let rank = self.static_shape().rank();
        rank.map_or_else(
            || self.shape().map("Size"),
            |rank| self.builder.int(rank as i32),
        )
    }

    /// A scalar of the same type.
    pub fn number(self, value: f64) -> Self {
        self.builder.number(value, self.dtype())
    }

    /// A tensor of the same type and shape, full of `value`.
    pub fn filled(self, value: f64) -> Self {
        self.shape().with("Fill", self.number(value))
    }

    /// The type of its gradient, which for a variable is that of the value.
    pub fn gradient_type(self) -> DType {
        let (DType::Resource, Some(handle)) = (self.dtype(), self.value) else {
            return self.dtype();
        };
        let contents = self.builder.emitter().contents(handle);
        (contents.first().and_then(|held| held.dtype)).unwrap_or(DType::F32)
    }

    /// The zero gradient of a tensor, a list or a variable.
    pub fn zeros_like(self) -> Self {
        match self.dtype() {
            DType::Variant => self.map("ZerosLike"),
            DType::Resource => {
                let zero = self.builder.number(0.0, self.gradient_type());
                self.map("VariableShape").with("Fill", zero)
            }
            _ => self.filled(0.0),
        }
    }
}

/// Common ops.
impl<'a> Term<'a> {
    /// The result of an op with this one input.
    pub fn map(self, op: &'a str) -> Self {
        self.builder.apply(op, &[self])
    }

    /// The result of an op with this input and one more.
    pub fn with(self, op: &'a str, other: Self) -> Self {
        self.builder.apply(op, &[self, other])
    }

    /// The same numbers in another type.
    pub fn cast(self, dtype: DType) -> Self {
        if self.dtype() == dtype {
            return self;
        }
        let call = self.builder.call("Cast").input(self);
        call.attr("DstT", dtype).output()
    }

    /// The complex conjugate, which costs nothing for real numbers.
    pub fn conj(self) -> Self {
        match self.is_complex() {
            true => self.map("Conj"),
            false => self,
        }
    }

    /// The same elements in the shape that the vector `shape` gives.
    pub fn reshape(self, shape: Self) -> Self {
        self.with("Reshape", shape)
    }

    /// The same elements in the shape of `other`.
    pub fn reshape_like(self, other: Self) -> Self {
        let shape = other.static_shape().to_shape();
        match shape.is_some() && shape == self.static_shape().to_shape() {
            true => self,
            false => self.reshape(other.shape()),
        }
    }

    /// The sum over `axes`, which are dropped.
    pub fn sum(self, axes: Self) -> Self {
        self.with("Sum", axes)
    }

    /// The sum over `axes`, which stay with a size of one.
    pub fn sum_keeping(self, axes: Self) -> Self {
        let call = self.builder.call("Sum").inputs(&[self, axes]);
        call.attr("keep_dims", true).output()
    }

    /// `yes` where this term is true and `no` elsewhere, with broadcasting.
    pub fn select(self, yes: Self, no: Self) -> Self {
        self.builder.apply("SelectV2", &[self, yes, no])
    }

    /// Sums over the axes along which `source` was broadcast to this term's shape.
    pub fn unbroadcast(self, source: Self) -> Self {
        let (wide, narrow) = (self.static_shape(), source.static_shape());
        if let (Some(wide), Some(narrow)) = (wide.dims(), narrow.dims())
            && let Some(added) = wide.len().checked_sub(narrow.len())
            && narrow.iter().all(Option::is_some)
        {
            let is_summed = |&axis: &usize| {
                axis < added || (narrow[axis - added] == Some(1) && wide[axis] != Some(1))
            };
            let axes: Vec<i32> = ((0..wide.len()).filter(is_summed))
                .map(|axis| axis as i32)
                .collect();
            return match axes.is_empty() {
                true => self,
                false => self.sum(self.builder.vector(&axes)).reshape_like(source),
            };
        }
        let shape = source.shape();
        let axes = shape.with("BroadcastGradientArgs", self.shape());
        self.sum(axes).reshape(shape)
    }
}

impl Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.map("Neg")
    }
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident $op:literal)*) => {$(
        impl $trait for Term<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.with($op, other)
            }
        }

        impl $trait<f64> for Term<'_> {
            type Output = Self;

            fn $method(self, other: f64) -> Self {
                self.with($op, self.number(other))
            }
        }

        impl<'a> $trait<Term<'a>> for f64 {
            type Output = Term<'a>;

            fn $method(self, other: Term<'a>) -> Term<'a> {
                other.number(self).with($op, other)
            }
        }
    )*};
}

arithmetic! {
    Add add "AddV2"
    Sub sub "Sub"
    Mul mul "Mul"
    Div div "RealDiv"
}
