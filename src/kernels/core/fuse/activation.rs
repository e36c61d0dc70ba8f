//! Recognising activations, including those that front ends spell as several ops.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use millrace_compute::Activation;
use millrace_compute::elementwise::Unary;
use millrace_exec::{Editor, Program, Value};
use millrace_tensor::Result;
use smallvec::{SmallVec, smallvec};

use super::formula::{Formula, Term};
use super::pattern::{ADD, DIV, MUL, either, float_output, operands, scalar};

/// No activation is a product of more factors, so looking further would be wasted.
const MOST_FACTORS: usize = 4;
/// The most nodes that are multiplied out in one look.
const MOST_EXPANSIONS: usize = 8;

/// The activation that one node applies, and its argument.
pub(super) fn activation(program: &Program, value: Value) -> Option<(Activation, Value)> {
    match Term::of(program, value)? {
        Term::Unary(Unary::Activation(activation), x) => Some((activation, x)),
        _ => None,
    }
}

/// Makes one node of swish, hard swish and each spelling of GELU.
pub(super) fn recognize(editor: &mut Editor<'_>) -> Result<()> {
    if let Some((activation, x)) = float_output(editor).and_then(|root| gated(editor, root)) {
        editor.fuse(Formula::of_activation(activation)?, &[x]);
    }
    Ok(())
}

/// A value as a number times other values.
struct Monomial {
    coefficient: f32,
    factors: SmallVec<[Value; MOST_FACTORS]>,
}

impl Monomial {
    /// Multiplies out `value`, and whatever only it uses. An activation's argument is used at
    /// least twice, so this stops there.
    fn of(program: &Program, value: Value) -> Option<Self> {
        let mut term = Self {
            coefficient: 1.0,
            factors: SmallVec::new(),
        };
        let mut pending: SmallVec<[Value; 8]> = smallvec![value];
        let mut expansions = 0..MOST_EXPANSIONS;
        while let Some(factor) = pending.pop() {
            if let Some(number) = scalar(program, factor) {
                term.coefficient *= number;
            } else if (factor == value || program.is_private(factor))
                && let Some((number, parts)) = expand(program, factor)
            {
                expansions.next()?;
                term.coefficient *= number;
                pending.extend(parts);
            } else {
                term.factors.push(factor);
            }
        }
        Some(term)
    }

    /// Whether `value` is `coefficient` times `x` to this power.
    fn is(program: &Program, value: Value, coefficient: f32, x: Value, power: usize) -> bool {
        (value == x && power == 1 && coefficient == 1.0)
            || Self::of(program, value).is_some_and(|term| {
                is_near(term.coefficient, coefficient)
                    && term.factors.len() == power
                    && term.factors.iter().all(|&factor| factor == x)
            })
    }
}

/// One node as a number times values.
fn expand(program: &Program, value: Value) -> Option<(f32, SmallVec<[Value; 3]>)> {
    if let Some([a, b]) = operands(program, value, MUL) {
        Some((1.0, smallvec![a, b]))
    } else if let Some([a, b]) = operands(program, value, DIV) {
        Some((1.0 / scalar(program, b)?, smallvec![a]))
    } else if let Some([a]) = operands(program, value, &["Neg"]) {
        Some((-1.0, smallvec![a]))
    } else if let Some([a]) = operands(program, value, &["Square"]) {
        Some((1.0, smallvec![a, a]))
    } else {
        let [a, exponent] = operands(program, value, &["Pow"])?;
        let power = [2, 3]
            .into_iter()
            .find(|&n| scalar(program, exponent) == Some(n as f32))?;
        Some((1.0, smallvec![a; power]))
    }
}

/// Front ends round these constants differently, by a few units in the last place.
fn is_near(number: f32, wanted: f32) -> bool {
    (number - wanted).abs() <= 1e-6 * wanted.abs()
}

/// The other operand of an addition of this number.
fn plus(program: &Program, value: Value, number: f32) -> Option<Value> {
    either(program, value, ADD, |a, b| {
        (scalar(program, b)? == number).then_some(a)
    })
}

/// Each of these activations is `x` times a gate that is a function of `x`.
fn gated(program: &Program, root: Value) -> Option<(Activation, Value)> {
    operands::<2>(program, root, MUL).or_else(|| operands(program, root, DIV))?;
    let Monomial {
        coefficient,
        factors,
    } = Monomial::of(program, root)?;
    let &[a, b] = factors.as_slice() else {
        return None;
    };
    [(a, b), (b, a)].into_iter().find_map(|(x, gate)| {
        let (activation, wanted) = classify_gate(program, gate, x)?;
        is_near(coefficient, wanted).then_some((activation, x))
    })
}

/// The activation with this gate, and the number that it multiplies by besides.
fn classify_gate(program: &Program, gate: Value, x: Value) -> Option<(Activation, f32)> {
    let is_multiple = |value, coefficient| Monomial::is(program, value, coefficient, x, 1);
    if let Some([inner]) = operands(program, gate, &["Sigmoid"]) {
        return is_multiple(inner, 1.0).then_some((Activation::Swish, 1.0));
    }
    if let Some([inner]) = operands(program, gate, &["Relu6"]) {
        return (plus(program, inner, 3.0)? == x).then_some((Activation::HardSwish, 1.0 / 6.0));
    }
    if let Some([inner]) = operands(program, gate, &["Erfc"]) {
        return is_multiple(inner, -FRAC_1_SQRT_2).then_some((Activation::Gelu, 0.5));
    }
    // Either `1 + curve`, with a half outside, or `0.5 + 0.5 * curve`.
    let (curve, outside) = plus(program, gate, 1.0)
        .map(|curve| (curve, 0.5))
        .or_else(|| {
            let half = plus(program, gate, 0.5)?;
            either(program, half, MUL, |a, b| {
                (scalar(program, b)? == 0.5).then_some((a, 1.0))
            })
        })?;
    if let Some([inner]) = operands(program, curve, &["Erf"]) {
        return is_multiple(inner, FRAC_1_SQRT_2).then_some((Activation::Gelu, outside));
    }
    let [inner] = operands(program, curve, &["Tanh"])?;
    is_gelu_cubic(program, inner, x)?.then_some((Activation::GeluTanh, outside))
}

/// Whether `value` is `sqrt(2 / pi) * (x + 0.044715 x^3)`, with or without `x` factored out.
fn is_gelu_cubic(program: &Program, value: Value, x: Value) -> Option<bool> {
    const CUBIC: f32 = 0.044715;
    let Monomial {
        coefficient,
        factors,
    } = Monomial::of(program, value)?;
    let fits = match *factors.as_slice() {
        [sum] => either(program, sum, ADD, |a, b| {
            (a == x).then(|| Monomial::is(program, b, CUBIC, x, 3))
        })?,
        [a, b] if a == x || b == x => Monomial::is(
            program,
            plus(program, if a == x { b } else { a }, 1.0)?,
            CUBIC,
            x,
            2,
        ),
        _ => false,
    };
    Some(fits && is_near(coefficient, FRAC_2_SQRT_PI * FRAC_1_SQRT_2))
}
