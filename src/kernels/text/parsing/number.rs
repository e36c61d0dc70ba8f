//! Numbers from text.

use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_kernels_core::shapes;
use millrace_tensor::{DType, Element, Result, TString, error, with_element};

use crate::each::{map, quoted};
use crate::strings::trim;

pub(super) fn register(registry: &mut Registry) {
    use DType::*;
    registry
        .op("StringToNumber")
        .types("out_type", &[F32, F64, I32, I64, U32, U64])
        .shape(shapes::unchanged)
        .kernel(to_number);
}

fn to_number(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    with_element!(setup.attrs().dtype("out_type")?, [f32, f64, i32, i64, u32, u64], T => {
        kernel(|cx, inputs| Ok(map(cx, &inputs[0], 4, T::from_text)?.into()))
    })
}

/// An element that a field of text can spell. A number may have white space around it.
pub(crate) trait FromText: Element {
    fn from_text(text: &[u8]) -> Result<Self>;
}

impl FromText for TString {
    fn from_text(text: &[u8]) -> Result<Self> {
        Self::new(text)
    }
}

macro_rules! numbers {
    ($($type:ty: $fallback:expr;)+) => {$(
        impl FromText for $type {
            fn from_text(text: &[u8]) -> Result<Self> {
                let digits = str::from_utf8(trim(text)).unwrap_or_default();
                digits.parse().ok().or_else(|| $fallback(digits)).ok_or_else(|| {
                    error!(InvalidArgument, "{} is not a valid {}", quoted(text), Self::DTYPE)
                })
            }
        }
    )+};
}

numbers! {
    f32: |text| rare_float(text).map(|value| value as f32);
    f64: rare_float;
    i32: |_| None;
    i64: |_| None;
    u32: |_| None;
    u64: |_| None;
}

/// The spellings that C has and Rust has not: `0x1.8p3` and `nan(payload)`.
fn rare_float(text: &str) -> Option<f64> {
    let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
    let (start, rest) = (text.strip_prefix(['-', '+']).unwrap_or(text)).split_at_checked(2)?;
    if start.eq_ignore_ascii_case("0x") {
        return hexadecimal(rest).map(|value| sign * value);
    }
    let payload = rest.strip_prefix(['n', 'N'])?.strip_prefix('(')?;
    let is_word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    (start.eq_ignore_ascii_case("na") && payload.strip_suffix(')')?.bytes().all(is_word))
        .then_some(f64::NAN)
}

fn hexadecimal(text: &str) -> Option<f64> {
    let (digits, power) = text.split_once(['p', 'P']).unwrap_or((text, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mut power = i64::from(power.parse::<i32>().ok()?) - 4 * fraction.len() as i64;
    let mut mantissa = None;
    for digit in whole.chars().chain(fraction.chars()) {
        let (high, digit) = (mantissa.unwrap_or(0), u64::from(digit.to_digit(16)?));
        mantissa = Some(if high >> 60 == 0 {
            high << 4 | digit
        } else {
            // Digits beyond the word only decide the rounding.
            power += 4;
            high | u64::from(digit != 0)
        });
    }
    Some(libm::scalbn(
        mantissa? as f64,
        power.clamp(-4000, 4000) as i32,
    ))
}
