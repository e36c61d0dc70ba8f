//! Summaries of numbers and tensors.

use std::borrow::Cow;
use std::sync::LazyLock;

use millrace_exec::Context;
use millrace_kernels_core::grow::Grow;
use millrace_kernels_core::widen::convert;
use millrace_proto::{Bytes, decode, decode_or_default, tensor_to_proto, try_copy};
use millrace_tensor::{DType, Result, TString, Tensor, ensure};

use super::messages::{Histogram, Summary, Value, encode};

/// The upper ends of a histogram's buckets, which grow by a tenth on both sides of zero.
static LIMITS: LazyLock<Vec<f64>> = LazyLock::new(|| {
    let growing = std::iter::successors(Some(1e-12), |limit| Some(limit * 1.1));
    let positive: Vec<f64> = growing
        .take_while(|&limit| limit < 1e20)
        .chain([f64::MAX])
        .collect();
    let negative = positive.iter().rev().map(|limit| -limit);
    negative
        .chain([0.0])
        .chain(positive.iter().copied())
        .collect()
});

impl Value {
    /// A value with nothing but its tag.
    pub(super) fn tagged(tag: &[u8]) -> Result<Self> {
        Ok(Self {
            tag: try_copy(tag)?,
            ..Self::default()
        })
    }
}

impl Summary {
    pub(super) fn of(values: impl IntoIterator<Item = Result<Value>>) -> Result<Self> {
        let mut summary = Self::default();
        for value in values {
            summary.values.put(encode(&value?)?)?;
        }
        Ok(summary)
    }

    /// Adds the values of encoded summaries, and shows each one's tag to `check`.
    pub(super) fn merge_all(
        &mut self,
        encoded: &Tensor,
        mut check: impl FnMut(Bytes) -> Result<()>,
    ) -> Result<()> {
        for other in encoded.values::<TString>()? {
            for value in decode::<Self>(try_copy(other.as_bytes())?)?.values {
                check(decode::<Value>(value.clone())?.tag)?;
                self.values.put(value)?;
            }
        }
        Ok(())
    }
}

/// A value for each tag, from the number in its place.
pub(super) fn scalars(cx: &Context<'_>, tags: &Tensor, numbers: &Tensor) -> Result<Summary> {
    let numbers = convert(cx, Cow::Borrowed(numbers), DType::F32)?;
    let pairs = tags
        .values::<TString>()?
        .iter()
        .zip(numbers.values::<f32>()?);
    Summary::of(pairs.map(|(tag, &number)| {
        Ok(Value {
            simple_value: Some(number),
            ..Value::tagged(tag.as_bytes())?
        })
    }))
}

pub(super) fn histogram(cx: &Context<'_>, tag: &[u8], numbers: &Tensor) -> Result<Summary> {
    let limits = &LIMITS[..];
    let mut counts = vec![0.0; limits.len()];
    let mut histogram = Histogram {
        min: f64::MAX,
        max: f64::MIN,
        ..Histogram::default()
    };
    for &number in convert(cx, Cow::Borrowed(numbers), DType::F64)?.values::<f64>()? {
        ensure!(
            number.is_finite(),
            "{} in summary histogram for: {}",
            if number.is_nan() { "Nan" } else { "Infinity" },
            String::from_utf8_lossy(tag)
        );
        counts[limits[..limits.len() - 1].partition_point(|&limit| limit <= number)] += 1.0;
        histogram.min = histogram.min.min(number);
        histogram.max = histogram.max.max(number);
        histogram.count += 1.0;
        histogram.sum += number;
        histogram.sum_squares += number * number;
    }
    // A run of empty buckets is written as its last.
    for (index, &count) in counts.iter().enumerate() {
        if count > 0.0 || counts.get(index + 1) != Some(&0.0) {
            histogram.limits.push(limits[index]);
            histogram.buckets.push(count);
        }
    }
    Summary::of([Ok(Value {
        histogram: Some(histogram),
        ..Value::tagged(tag)?
    })])
}

/// Like TensorFlow, it leaves out the contents of `metadata` that cannot be decoded.
pub(super) fn tensor(value: Value, tensor: &Tensor, metadata: Option<&[u8]>) -> Result<Summary> {
    let metadata = metadata.map(try_copy).transpose()?;
    Summary::of([Ok(Value {
        tensor: Some(tensor_to_proto(tensor)?),
        metadata: metadata.map(decode_or_default).transpose()?,
        ..value
    })])
}
