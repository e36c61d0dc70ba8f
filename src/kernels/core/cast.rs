//! Conversion between element types.
//!
//! The common pairs have a loop of their own. Any other goes in chunks through the widest type of
//! its source's kind, which holds every value exactly, so the code grows with the number of types
//! rather than with its square.

use std::ops::Range;

use half::slice::HalfFloatSliceExt;
use millrace_exec::{Context, Editor, Kernel, Registry, Setup, kernel};
use millrace_tensor::{
    Bool, Complex32, Complex64, DType, Element, Result, Tensor, bail, bf16, f16, with_element,
};

use crate::shapes;

/// How many elements are widened at a time, on the stack.
const CHUNK: usize = 128;

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("Cast")
        .shape(shapes::unchanged)
        .kernel(cast)
        .simplify(bypass_same_type);
}

macro_rules! with_number {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_element!(
            $dtype,
            [Bool, u8, u16, u32, u64, i8, i16, i32, i64, f16, bf16, f32, f64, Complex32, Complex64],
            $T => $body
        )
    };
}

/// A scalar 1, or true.
pub fn one(dtype: DType) -> Result<Tensor> {
    with_number!(dtype, T => Tensor::scalar(T::from_signed(1)))
}

/// A chunk of elements in the widest type of their kind.
enum Wide<'a> {
    Signed(&'a [i64]),
    Unsigned(&'a [u64]),
    /// Real floats too.
    Complex(&'a mut [Complex64]),
}

/// Integers wrap, floats saturate as integers, and a complex number loses its imaginary part.
trait Number: Element + Copy {
    fn widen(values: &[Self], then: &mut dyn FnMut(Wide<'_>));
    fn from_signed(value: i64) -> Self;
    fn from_unsigned(value: u64) -> Self;
    fn from_complex(value: Complex64) -> Self;
}

macro_rules! numbers {
    ($($type:ty: $kind:ident($widen:expr), |$real:ident| $from_real:expr
        $(, |$complex:ident| $from_complex:expr)?;)+) => {$(
        #[allow(clippy::unnecessary_cast, reason = "one expression serves three source types")]
        impl Number for $type {
            fn widen(values: &[Self], then: &mut dyn FnMut(Wide<'_>)) {
                let mut wide = [Default::default(); CHUNK];
                convert(values, &mut wide, $widen);
                then(Wide::$kind(&mut wide[..values.len()]));
            }

            fn from_signed($real: i64) -> Self {
                $from_real
            }

            fn from_unsigned($real: u64) -> Self {
                $from_real
            }

            numbers!(@complex |$real| $from_real $(, |$complex| $from_complex)?);
        }
    )+};
    (@complex |$real:ident| $from_real:expr) => {
        fn from_complex(Complex64 { re: $real, .. }: Complex64) -> Self {
            $from_real
        }
    };
    (@complex |$real:ident| $from_real:expr, |$complex:ident| $from_complex:expr) => {
        fn from_complex($complex: Complex64) -> Self {
            $from_complex
        }
    };
}

fn real(value: impl Into<f64>) -> Complex64 {
    Complex64::new(value.into(), 0.0)
}

// The 16-bit floats are rounded from `f32`, as they are in TensorFlow.
numbers! {
    Bool: Signed(|x: Bool| i64::from(x.get())), |x| Bool::from(x as f64 != 0.0);
    u8: Signed(i64::from), |x| x as u8;
    u16: Signed(i64::from), |x| x as u16;
    u32: Signed(i64::from), |x| x as u32;
    u64: Unsigned(u64::from), |x| x as u64;
    i8: Signed(i64::from), |x| x as i8;
    i16: Signed(i64::from), |x| x as i16;
    i32: Signed(i64::from), |x| x as i32;
    i64: Signed(i64::from), |x| x as i64;
    f16: Complex(real), |x| f16::from_f32(x as f32);
    bf16: Complex(real), |x| bf16::from_f32(x as f32);
    f32: Complex(real), |x| x as f32;
    f64: Complex(real), |x| x as f64;
    Complex32: Complex(|z: Complex32| Complex64::new(z.re.into(), z.im.into())),
        |x| Complex32::new(x as f32, 0.0), |z| Complex32::new(z.re as f32, z.im as f32);
    Complex64: Complex(Complex64::from), |x| real(x as f64), |z| z;
}

#[inline]
fn convert<S: Copy, T>(from: &[S], to: &mut [T], each: impl Fn(S) -> T) {
    (to.iter_mut().zip(from)).for_each(|(to, &from)| *to = each(from));
}

/// Converts a range of a tensor's elements into the bytes of as many.
type Loop = fn(&Tensor, Range<usize>, &mut [u8]) -> Result<()>;

fn direct_loop(from: DType, to: DType) -> Option<Loop> {
    macro_rules! loops {
        ($($from:ty => $to:ty, |$source:ident, $target:ident| $body:expr;)+) => {
            match (from, to) {
                $((<$from>::DTYPE, <$to>::DTYPE) => Some(|input, range, bytes| {
                    let $source = &input.values::<$from>()?[range];
                    let $target: &mut [$to] = bytemuck::cast_slice_mut(bytes);
                    $body;
                    Ok(())
                }),)+
                _ => None,
            }
        };
    }
    loops! {
        Bool => f32, |from, to| convert(from, to, |x| x.get().into());
        Bool => i32, |from, to| convert(from, to, |x| x.get().into());
        u8 => f32, |from, to| convert(from, to, f32::from);
        u8 => i32, |from, to| convert(from, to, i32::from);
        i32 => u8, |from, to| convert(from, to, |x| x as u8);
        i32 => f32, |from, to| convert(from, to, |x| x as f32);
        i32 => i64, |from, to| convert(from, to, i64::from);
        i64 => f32, |from, to| convert(from, to, |x| x as f32);
        i64 => i32, |from, to| convert(from, to, |x| x as i32);
        f16 => f32, |from, to| from.convert_to_f32_slice(to);
        bf16 => f32, |from, to| convert(from, to, bf16::to_f32);
        f32 => Bool, |from, to| convert(from, to, |x| (x != 0.0).into());
        f32 => u8, |from, to| convert(from, to, |x| x as u8);
        f32 => i32, |from, to| convert(from, to, |x| x as i32);
        f32 => f16, |from, to| to.convert_from_f32_slice(from);
        f32 => bf16, |from, to| convert(from, to, bf16::from_f32);
        f32 => f64, |from, to| convert(from, to, f64::from);
        f64 => f32, |from, to| convert(from, to, |x| x as f32);
        Complex32 => Complex64, |from, to| convert(from, to, |z| Complex64::new(z.re.into(), z.im.into()));
        Complex64 => Complex32, |from, to| convert(from, to, |z| Complex32::new(z.re as f32, z.im as f32));
    }
}

/// The two halves of the general way.
#[derive(Clone, Copy)]
struct ThroughWide {
    widen: Widen,
    narrow: fn(Wide<'_>, &mut [u8]),
    /// The low bits of an `f64` to clear first, so that the result is truncated and not rounded.
    dropped_bits: u32,
}

type Widen = fn(&Tensor, Range<usize>, &mut dyn FnMut(Wide<'_>)) -> Result<()>;

impl ThroughWide {
    fn new(from: DType, to: DType, dropped_bits: u32) -> Result<Self> {
        fn widen<T: Number>(
            input: &Tensor,
            range: Range<usize>,
            then: &mut dyn FnMut(Wide<'_>),
        ) -> Result<()> {
            T::widen(&input.values()?[range], then);
            Ok(())
        }
        fn narrow<T: Number + bytemuck::Pod>(wide: Wide<'_>, bytes: &mut [u8]) {
            let to = bytemuck::cast_slice_mut(bytes);
            match wide {
                Wide::Signed(from) => convert(from, to, T::from_signed),
                Wide::Unsigned(from) => convert(from, to, T::from_unsigned),
                Wide::Complex(from) => convert(from, to, T::from_complex),
            }
        }
        Ok(Self {
            widen: with_number!(from, T => Ok(widen::<T> as Widen))?,
            narrow: with_number!(to, T => Ok(narrow::<T> as fn(Wide<'_>, &mut [u8])))?,
            dropped_bits,
        })
    }

    fn run(&self, input: &Tensor, range: Range<usize>, bytes: &mut [u8]) -> Result<()> {
        let chunks = bytes.chunks_mut(bytes.len() / range.len() * CHUNK);
        for (first, bytes) in range.clone().step_by(CHUNK).zip(chunks) {
            let chunk = first..range.end.min(first + CHUNK);
            (self.widen)(input, chunk, &mut |mut wide| {
                if let (Wide::Complex(values), 1..) = (&mut wide, self.dropped_bits) {
                    let parts = bytemuck::cast_slice_mut::<_, f64>(values).iter_mut();
                    for part in parts.filter(|part| !part.is_nan()) {
                        *part = f64::from_bits(part.to_bits() & u64::MAX << self.dropped_bits);
                    }
                }
                (self.narrow)(wide, bytes);
            })?;
        }
        Ok(())
    }
}

/// The bits of an `f64` that `Truncate` clears. It applies only to these pairs.
fn truncated_bits(from: DType, to: DType) -> u32 {
    use DType::{BF16, Complex64, Complex128, F16, F32, F64};
    let kept = match (from, to) {
        (F64 | Complex128, F32 | Complex64) => f32::MANTISSA_DIGITS,
        (F32 | F64 | Complex64 | Complex128, F16) => f16::MANTISSA_DIGITS,
        (F32, BF16) => bf16::MANTISSA_DIGITS,
        _ => f64::MANTISSA_DIGITS,
    };
    f64::MANTISSA_DIGITS - kept
}

/// A quantised type is cast as the integer that stores it.
pub fn storage(dtype: DType) -> DType {
    match dtype {
        DType::QI8 => DType::I8,
        DType::QU8 => DType::U8,
        DType::QI16 => DType::I16,
        DType::QU16 => DType::U16,
        DType::QI32 => DType::I32,
        other => other,
    }
}

fn cast(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (source, target) = (setup.dtype(0), setup.attrs().dtype("DstT")?);
    if source == target {
        return crate::basic::identity(setup);
    }
    let conversion = Conversion::new(source, target, setup.attrs().bool("Truncate")?)?;
    kernel(move |cx, inputs| Ok(conversion.run(cx, &inputs[0])?.into()))
}

/// A cast between two types.
pub struct Conversion {
    from: DType,
    target: DType,
    /// The bytes in an element of the result.
    size: usize,
    direct: Option<Loop>,
    general: ThroughWide,
}

impl Conversion {
    /// The cast between two types; `truncate` rounds floats towards zero.
    pub fn new(source: DType, target: DType, truncate: bool) -> Result<Self> {
        let (from, to) = (storage(source), storage(target));
        let dropped_bits = if truncate {
            truncated_bits(from, to)
        } else {
            0
        };
        let (Ok(general), Some(size)) = (ThroughWide::new(from, to, dropped_bits), to.size())
        else {
            bail!(Unimplemented, "Cast {source} to {target} is not supported");
        };
        let direct = direct_loop(from, to).filter(|_| dropped_bits == 0);
        Ok(Self {
            from,
            target,
            size,
            direct,
            general,
        })
    }

    /// Casts a tensor of the source type.
    pub fn run(&self, cx: &Context<'_>, input: &Tensor) -> Result<Tensor> {
        let input = input.bitcast(self.from, input.shape())?;
        let mut output = cx.alloc(self.target, input.shape())?;
        let cost = if self.direct.is_some() { 1 } else { 4 };
        let failure = std::sync::OnceLock::new();
        (cx.pool()).split_rows(output.bytes_mut()?, self.size, cost, |range, bytes| {
            let done = match self.direct {
                Some(direct) => direct(&input, range, bytes),
                None => self.general.run(&input, range, bytes),
            };
            if let Err(error) = done {
                failure.get_or_init(|| error);
            }
        });
        failure.into_inner().map_or(Ok(output), Err)
    }
}

fn bypass_same_type(editor: &mut Editor<'_>) -> Result<()> {
    let input = editor.input(0);
    if editor.dtype(input) == editor.dtype(editor.output(0)) {
        editor.replace(&[input]);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use millrace_tensor::{Bool, Code, Complex32, DType, Element, Tensor, bf16, f16};

    use crate::testing::{Net, run};

    fn cast<S: Element, T: Element + Copy>(values: &[S], truncate: bool) -> Vec<T> {
        let attrs = [("DstT", T::DTYPE.into()), ("Truncate", truncate.into())];
        let input = Tensor::from_slice(&[values.len()], values).unwrap();
        let outputs = run("Cast", &attrs, &[input]).unwrap();
        outputs[0].values().unwrap().to_vec()
    }

    #[test]
    fn integers_wrap_and_floats_lose_their_fraction() {
        assert_eq!(cast::<i32, u8>(&[257, -1], false), [1, 255]);
        assert_eq!(cast::<i8, u64>(&[-1], false), [u64::MAX]);
        assert_eq!(cast::<u64, f64>(&[u64::MAX], false), [2f64.powi(64)]);
        assert_eq!(cast::<f32, i32>(&[1.9, -1.9], false), [1, -1]);
        assert_eq!(cast::<f64, i16>(&[1.9, -1.9], false), [1, -1]);
        let truths = cast::<f32, Bool>(&[-0.0, 0.25, f32::NAN], false);
        assert_eq!(truths, [false, true, true].map(Bool::from));
        assert_eq!(
            cast::<Complex32, f64>(&[Complex32::new(2.0, 3.0)], false),
            [2.0]
        );
    }

    #[test]
    fn a_large_integer_is_rounded_once() {
        // By way of `f64` it would lose the last 1, and the tie would then round down.
        let value = (1i64 << 60) + (1 << 36) + 1;
        let above = ((1i64 << 60) + (1 << 37)) as f32;
        assert_eq!(cast::<i64, Complex32>(&[value], false)[0].re, above);
    }

    #[test]
    fn truncation_rounds_towards_zero() {
        let nearly_two = [-1.9999f32];
        assert_eq!(cast::<_, bf16>(&nearly_two, false)[0].to_f32(), -2.0);
        assert_eq!(
            cast::<_, bf16>(&nearly_two, true)[0].to_f32(),
            -255.0 / 128.0
        );
        assert_eq!(
            cast::<_, f16>(&nearly_two, true)[0].to_f32(),
            -2047.0 / 1024.0
        );
        assert!(cast::<_, bf16>(&[f32::from_bits(0x7f80_0001)], true)[0].is_nan());
    }

    #[test]
    fn long_inputs_cross_chunks_and_threads() {
        let values = Vec::from_iter(0..40_001u16);
        assert!(cast::<_, i64>(&values, false).into_iter().eq(0..40_001));
    }

    #[test]
    fn strings_are_not_cast() {
        let attrs = [("DstT", DType::F32.into())];
        let error = run("Cast", &attrs, &[Tensor::string("1").unwrap()]).unwrap_err();
        assert_eq!(error.code(), Code::Unimplemented);
    }

    #[test]
    fn a_cast_to_the_same_type_is_removed() {
        let mut net = Net::new();
        let x = net.feed(Tensor::scalar(1i32).unwrap());
        let same = net.op("Cast", &[("DstT", DType::I32.into())], &[x]);
        assert!(net.run_with(&[same], &[]).unwrap().1.is_empty());
    }
}
