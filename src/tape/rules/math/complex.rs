//! Casts, and the parts of complex numbers.

use millrace_tensor::{DType, Result};

use super::binary::give_both;
use super::unary_rules;
use crate::{Backward, Gradient, Rules, Term};

pub(super) fn register(rules: &mut Rules) {
    unary_rules! { rules, grad;
        "Conj": => grad.conj();
        "Real": => complex(grad, grad.number(0.0));
        "Imag": => complex(grad.number(0.0), grad);
        "Angle": x => complex(grad.number(0.0), grad) / x.conj();
        "ComplexAbs": x y => grad.cast(x.dtype()) * x.with("DivNoNan", y.cast(x.dtype()));
    }
    rules.add("Complex", &[], |op| {
        let grad = op.grad(0);
        give_both(op, || grad.component("Real"), || grad.component("Imag"))
    });
    rules.add("Cast", &[], cast);
}

impl Term<'_> {
    /// The `Real` or `Imag` part of a complex term, in the matching real type.
    pub(in crate::rules) fn component(self, op: &'static str) -> Self {
        let dtype = match self.dtype() {
            DType::Complex64 => DType::F32,
            _ => DType::F64,
        };
        let call = self.builder().call(op).input(self);
        call.attr("Tout", dtype).output()
    }

    /// This term without any imaginary part, in the same type.
    pub(in crate::rules) fn real_part(self) -> Self {
        match self.is_complex() {
            true => self.component("Real").cast(self.dtype()),
            false => self,
        }
    }
}

fn complex<'a>(real: Term<'a>, imaginary: Term<'a>) -> Term<'a> {
    let dtype = match real.dtype() {
        DType::F32 => DType::Complex64,
        _ => DType::Complex128,
    };
    let call = real.builder().call("Complex").inputs(&[real, imaginary]);
    call.attr("Tout", dtype).output()
}

fn cast(op: &Backward<'_>) -> Result<()> {
    use DType::{BF16, Complex64, Complex128, F16, F32, F64};
    let is_continuous = |dtype| matches!(dtype, F16 | BF16 | F32 | F64 | Complex64 | Complex128);
    let source = op.input(0).dtype();
    if let Some(mut grad) = op.given(0)
        && is_continuous(source)
        && is_continuous(op.output(0).dtype())
    {
        // Row slices stay so, for an embedding that is looked up in a narrower type.
        op.give(0, || {
            let (Gradient::Dense(values) | Gradient::Rows { values, .. }) = &mut grad;
            *values = values.cast(source);
            grad
        });
    }
    Ok(())
}
