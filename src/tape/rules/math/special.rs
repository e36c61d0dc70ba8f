//! Special functions, all of real numbers.

use std::f64::consts::{FRAC_2_SQRT_PI, FRAC_PI_2, TAU};

use millrace_tensor::Result;

use super::binary::{give_both, give_operand};
use super::unary_rules;
use crate::Kept::Inputs;
use crate::{Backward, Rules, Term};

pub(super) fn register(rules: &mut Rules) {
    unary_rules! { rules, grad;
        "Erf": x => grad * FRAC_2_SQRT_PI * (-x.square()).exp();
        "Erfc": x => grad * -FRAC_2_SQRT_PI * (-x.square()).exp();
        "Erfinv": y => grad / FRAC_2_SQRT_PI * y.square().exp();
        "Ndtri": y => grad * TAU.sqrt() * (y.square() * 0.5).exp();
        "Lgamma": x => grad * x.map("Digamma");
        "Digamma": x => grad * x.number(1.0).with("Polygamma", x);
        "Dawsn": x y => grad * (1.0 - 2.0 * x * y);
        "Expint": x => grad * x.exp() / x;
        "FresnelCos": x => grad * (x.square() * FRAC_PI_2).map("Cos");
        "FresnelSin": x => grad * (x.square() * FRAC_PI_2).map("Sin");
        "Spence": x => grad * ratio(x.map("Log"), 1.0 - x, -1.0);
        "BesselI0": x => grad * x.map("BesselI1");
        "BesselJ0": x => -grad * x.map("BesselJ1");
        "BesselK0": x => -grad * x.map("BesselK1");
        "BesselY0": x => -grad * x.map("BesselY1");
        "BesselI1": x y => grad * (x.map("BesselI0") - ratio(y, x, 0.5));
        "BesselJ1": x y => grad * (x.map("BesselJ0") - ratio(y, x, 0.5));
        "BesselK1": x y => -grad * (x.map("BesselK0") + y / x);
        "BesselY1": x y => grad * (x.map("BesselY0") - y / x);
        "BesselI0e": x y => grad * (x.map("BesselI1e") - y * x.map("Sign"));
        "BesselI1e": x y => grad * (x.map("BesselI0e") - y * x.map("Sign") - ratio(y, x, 0.5));
        "BesselK0e": x y => grad * (y - x.map("BesselK1e"));
        "BesselK1e": x y => grad * (y - x.map("BesselK0e") - y / x);
    }
    rules.add("Igamma", &[Inputs], |op| incomplete_gamma(op, op.grad(0)));
    rules.add("Igammac", &[Inputs], |op| incomplete_gamma(op, -op.grad(0)));
    // The last three have a gradient for their last input only, as in TensorFlow.
    rules.add("Betainc", &[Inputs], |op| {
        let [a, b, x] = op.inputs();
        op.give_broadcast(2, || {
            let log_scale = (a + b).map("Lgamma") - a.map("Lgamma") - b.map("Lgamma");
            let log_powers = (a - 1.0).with("Xlogy", x) + (b - 1.0).with("Xlog1py", -x);
            op.grad(0) * (log_scale + log_powers).exp()
        });
        Ok(())
    });
    rules.add("Zeta", &[Inputs], |op| {
        let [s, q] = op.inputs();
        give_operand(op, 1, || op.grad(0) * -s * (s + 1.0).with("Zeta", q));
        Ok(())
    });
    rules.add("Polygamma", &[Inputs], |op| {
        let [order, x] = op.inputs();
        give_operand(op, 1, || op.grad(0) * (order + 1.0).with("Polygamma", x));
        Ok(())
    });
}

/// A quotient of terms that vanish together, and tends to `limit` there.
fn ratio<'a>(top: Term<'a>, bottom: Term<'a>, limit: f64) -> Term<'a> {
    (top.with("DivNoNan", bottom)).except(bottom.compare("Equal", 0.0), limit)
}

fn incomplete_gamma<'a>(op: &Backward<'a>, grad: Term<'a>) -> Result<()> {
    let [a, x] = op.inputs();
    let density = || ((a - 1.0) * x.map("Log") - x - a.map("Lgamma")).exp();
    give_both(op, || grad * a.with("IgammaGradA", x), || grad * density())
}
