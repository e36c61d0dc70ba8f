//! When a result counts as TensorFlow's.

use millrace_tensor::{DType, TString, Tensor, bf16, f16};

/// Describes the first difference. `tolerance` is as `Scenario.run` in `scripts/recorder.py` says.
pub fn compare(got: &Tensor, want: &Tensor, tolerance: Option<f64>) -> Result<(), String> {
    let kind = |tensor: &Tensor| format!("{} {}", tensor.dtype(), tensor.shape());
    if kind(got) != kind(want) {
        return Err(format!("{}, not {}", kind(got), kind(want)));
    }
    if want.dtype() == DType::String {
        let strings = |tensor: &Tensor| -> Vec<_> {
            let strings = tensor.values::<TString>().unwrap().iter();
            strings
                .map(|string| string.as_bytes().escape_ascii().to_string())
                .collect()
        };
        return first_difference(&strings(got), &strings(want), |got, want| got == want);
    }
    let Some(((got, _), (want, default))) = floats(got).zip(floats(want)) else {
        let allowed = tolerance.unwrap_or(0.0) as i128;
        return first_difference(&integers(got), &integers(want), |got, want| {
            (got - want).abs() <= allowed
        });
    };
    let largest =
        (want.iter().filter(|want| want.is_finite())).fold(0.0, |most, want| want.abs().max(most));
    first_difference(&got, &want, |&got, &want| {
        let allowed = tolerance.unwrap_or(default) * (want.abs() + largest);
        got == want
            || got.is_nan() && want.is_nan()
            || want.is_finite() && (got - want).abs() <= allowed
    })
}

fn first_difference<T: std::fmt::Debug>(
    got: &[T],
    want: &[T],
    same: impl Fn(&T, &T) -> bool,
) -> Result<(), String> {
    match got
        .iter()
        .zip(want)
        .position(|(got, want)| !same(got, want))
    {
        Some(index) => Err(format!(
            "[{index}] is {:?}, not {:?}",
            got[index], want[index]
        )),
        None => Ok(()),
    }
}

/// The real numbers in a tensor, and the default tolerance of its type.
fn floats(tensor: &Tensor) -> Option<(Vec<f64>, f64)> {
    Some(match tensor.dtype() {
        DType::F16 => (read(tensor, |bytes| f16::from_le_bytes(bytes).into()), 4e-3),
        DType::BF16 => (
            read(tensor, |bytes| bf16::from_le_bytes(bytes).into()),
            2.4e-2,
        ),
        DType::F32 | DType::Complex64 => {
            (read(tensor, |bytes| f32::from_le_bytes(bytes).into()), 1e-5)
        }
        DType::F64 | DType::Complex128 => (read(tensor, f64::from_le_bytes), 1e-11),
        _ => return None,
    })
}

fn integers(tensor: &Tensor) -> Vec<i128> {
    match tensor.dtype() {
        DType::I8 | DType::QI8 => read(tensor, |bytes| i8::from_le_bytes(bytes).into()),
        DType::I16 | DType::QI16 => read(tensor, |bytes| i16::from_le_bytes(bytes).into()),
        DType::I32 | DType::QI32 => read(tensor, |bytes| i32::from_le_bytes(bytes).into()),
        DType::I64 => read(tensor, |bytes| i64::from_le_bytes(bytes).into()),
        DType::U16 | DType::QU16 => read(tensor, |bytes| u16::from_le_bytes(bytes).into()),
        DType::U32 => read(tensor, |bytes| u32::from_le_bytes(bytes).into()),
        DType::U64 => read(tensor, |bytes| u64::from_le_bytes(bytes).into()),
        _ => read(tensor, |[byte]| byte.into()),
    }
}

fn read<const N: usize, T>(tensor: &Tensor, number: impl Fn([u8; N]) -> T) -> Vec<T> {
    let (elements, _) = tensor.bytes().unwrap().as_chunks();
    elements.iter().copied().map(number).collect()
}
