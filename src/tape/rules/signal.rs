//! Fourier transforms. Each is linear, and its adjoint is its inverse but for a factor.

use millrace_tensor::{DType, Result};

use crate::Kept::Input;
use crate::{Backward, Rules, Term};

/// The transforms over the last one, two and three axes.
const FORWARD: [&str; 3] = ["FFT", "FFT2D", "FFT3D"];
const INVERSE: [&str; 3] = ["IFFT", "IFFT2D", "IFFT3D"];
const FROM_REAL: [&str; 3] = ["RFFT", "RFFT2D", "RFFT3D"];
const TO_REAL: [&str; 3] = ["IRFFT", "IRFFT2D", "IRFFT3D"];

pub(super) fn register(rules: &mut Rules) {
    for i in 0..3 {
        rules.add(FORWARD[i], &[], |op| {
            op.give(0, || adjoint(op.grad(0), axes(op)));
            Ok(())
        });
        rules.add(INVERSE[i], &[], |op| {
            let (grad, axes) = (op.grad(0), axes(op));
            op.give(0, || grad.map(FORWARD[axes - 1]) / points(grad, axes));
            Ok(())
        });
        rules.add(FROM_REAL[i], &[Input(1)], from_real);
        rules.add(TO_REAL[i], &[Input(1)], to_real);
    }
}

/// How many axes the op transforms.
fn axes(op: &Backward<'_>) -> usize {
    let is_named = |count: &usize| op.name().ends_with(&format!("{count}D"));
    (2..=3).find(is_named).unwrap_or(1)
}

/// How many elements go into one transform of `x`, in their type.
fn points(x: Term<'_>, axes: usize) -> Term<'_> {
    let count = (2..=axes as i32).fold(x.size(-1), |count, axis| count * x.size(-axis));
    count.cast(x.dtype())
}

/// The adjoint of the forward transform.
fn adjoint(x: Term<'_>, axes: usize) -> Term<'_> {
    x.map(INVERSE[axes - 1]) * points(x, axes)
}

/// The op crops its input to the lengths, transforms it, and drops half of the last axis.
fn from_real(op: &Backward<'_>) -> Result<()> {
    let ([x, lengths], builder, axes) = (op.inputs(), op.builder(), axes(op));
    op.give(0, || {
        let batch = x.shape().span(None, Some(builder.int(-(axes as i32))));
        let spectrum = resized(op.grad(0), builder.join(&[batch, lengths]));
        resized(adjoint(spectrum, axes).cast(x.dtype()), x.shape())
    });
    Ok(())
}

fn to_real(op: &Backward<'_>) -> Result<()> {
    let ([x, lengths], axes) = (op.inputs(), axes(op));
    op.give(0, || {
        let grad = op.grad(0);
        let complex = match grad.dtype() {
            DType::F32 => DType::Complex64,
            _ => DType::Complex128,
        };
        let transform = op.call(FROM_REAL[axes - 1]).inputs(&[grad, lengths]);
        let spectrum = transform.attr("Tcomplex", complex).output();
        // Each frequency also stands for its negative, unless that is the same one.
        let doubled = spectrum.size(-1).range() * 2.0;
        let is_single =
            (doubled.compare("Equal", 0.0)).with("LogicalOr", doubled.with("Equal", grad.size(-1)));
        let weights = grad.number(2.0).except(is_single, 1.0) / points(grad, axes);
        resized(
            (spectrum * weights.cast(complex)).cast(x.dtype()),
            x.shape(),
        )
    });
    Ok(())
}

/// `x` with each axis cut short, or filled up with zeros, to give `shape`.
fn resized<'a>(x: Term<'a>, shape: Term<'a>) -> Term<'a> {
    let (builder, own) = (x.builder(), x.shape());
    if own
        .known_ints()
        .is_some_and(|own| Some(own) == shape.known_ints())
    {
        return x;
    }
    let (common, origin) = (own.with("Minimum", shape), shape.zeros_like());
    let paddings = builder.call("Pack").list([origin, shape - common]);
    (builder.apply("Slice", &[x, origin, common])).with("Pad", paddings.attr("axis", 1).output())
}
