//! What the integers of a quantised tensor stand for.

use millrace_exec::{Context, Inputs, Outputs};
use millrace_graph::ShapeContext;
use millrace_kernels_core::cast::storage;
use millrace_tensor::DType::{self, QI8, QI16, QI32, QU8, QU16};
use millrace_tensor::{PartialShape, Result, Tensor, ensure, with_element};

pub(super) const QUANTIZED: &[DType] = &[QI8, QU8, QI16, QU16, QI32];

/// The least and the greatest integer of a quantised type.
#[derive(Clone, Copy)]
pub(super) struct Levels {
    pub(super) first: f64,
    pub(super) last: f64,
}

impl Levels {
    pub(super) fn of(dtype: DType) -> Result<Self> {
        with_element!(storage(dtype), [i8, u8, i16, u16, i32], T => Ok(Self { first: T::MIN.into(), last: T::MAX.into() }))
    }

    /// The steps from the first to the last.
    pub(super) fn steps(self) -> f64 {
        self.last - self.first
    }
}

/// The real numbers of the first and the last level. Zero falls on a level, as the range is moved
/// by less than a step.
#[derive(Clone, Copy)]
pub(super) struct Range {
    pub(super) min: f32,
    pub(super) max: f32,
}

impl Range {
    /// From two scalar inputs in a row.
    pub(super) fn read(inputs: &Inputs<'_>, first: usize) -> Result<Self> {
        let end = |input: usize, what| {
            inputs[input].dims::<0>(what)?;
            inputs[input].item(what).copied()
        };
        Ok(Self {
            min: end(first, "a range's minimum")?,
            max: end(first + 1, "a range's maximum")?,
        })
    }

    /// Like [`Range::read`], for a range that must hold more than one value.
    pub(super) fn read_proper(inputs: &Inputs<'_>, first: usize) -> Result<Self> {
        let Self { min, max } = Self::read(inputs, first)?;
        ensure!(
            max > min,
            "a range's maximum must be larger than its minimum, but it is [{min}, {max}]"
        );
        Ok(Self { min, max })
    }

    /// The level nearest to a number, which may be beyond the type's.
    pub(super) fn level(self, levels: Levels, value: f32) -> f64 {
        if self.min == self.max {
            return levels.first;
        }
        let count = levels.steps() + 1.0;
        let scale = count / (f64::from(self.max - self.min) * (count / levels.steps()));
        (f64::from(value) * scale).round() - (f64::from(self.min) * scale).round() + levels.first
    }

    /// The number that a level stands for.
    pub(super) fn value(self, levels: Levels, level: f64) -> f32 {
        if self.min == self.max {
            return self.min;
        }
        let step = f64::from(self.max - self.min) / levels.steps();
        let start = (self.min / step as f32).round() * step as f32;
        (f64::from(start) + (level - levels.first) * step) as f32
    }

    /// The range of `qint32` products of two `quint8` tensors' distances from zero.
    pub(super) fn of_products(a: Self, b: Self) -> Self {
        let step = (a.max - a.min) / 255.0 * ((b.max - b.min) / 255.0);
        Self {
            min: step * i32::MIN as f32,
            max: step * i32::MAX as f32,
        }
    }

    /// The two ends, as scalars.
    pub(super) fn tensors(self, cx: &Context<'_>) -> Result<[Tensor; 2]> {
        Ok([cx.tensor(&[], &[self.min])?, cx.tensor(&[], &[self.max])?])
    }

    /// The outputs of an op that gives a tensor in this range.
    pub(super) fn outputs(self, cx: &Context<'_>, tensor: Tensor) -> Result<Outputs> {
        let [min, max] = self.tensors(cx)?;
        Ok([tensor, min, max].into())
    }
}

/// The shapes of [`Range::outputs`].
pub(super) fn with_range(shape: PartialShape) -> Result<Vec<PartialShape>> {
    Ok(vec![shape, PartialShape::scalar(), PartialShape::scalar()])
}

/// The shape rule of an op that gives a tensor like its first input, and a range.
pub(super) fn same_with_range(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    with_range(cx.shape(0).clone())
}
