//! Ops whose result holds the elements of their input, in the same order.

use millrace_tensor::{Result, bail};

use crate::{Backward, Rules};

pub(super) fn register(rules: &mut Rules) {
    for op in [
        "DeepCopy",
        "EnsureShape",
        "GuaranteeConst",
        "Identity",
        "IdentityN",
        "PlaceholderWithDefault",
        "Print",
        "ReadVariableOp",
        "RefIdentity",
        "Snapshot",
    ] {
        rules.add(op, &[], pass_on);
    }
    for op in ["ExpandDims", "Reshape", "Squeeze"] {
        rules.add(op, &[], |op| {
            op.give(0, || op.grad(0).reshape_like(op.input(0)));
            Ok(())
        });
    }
    for op in ["CheckNumerics", "CheckNumericsV2"] {
        rules.add(op, &[], |op| {
            let message = String::from_utf8_lossy(op.attrs().bytes("message")?);
            let message = format!("NaN or Inf values detected in gradient. {message}");
            let check = op.call(op.name()).attr("message", message);
            op.give(0, || check.input(op.grad(0)).output());
            Ok(())
        });
    }
    rules.refuse("PreventGradient", |op| {
        let reason = String::from_utf8_lossy(op.attrs().bytes("message")?);
        bail!(NotFound, "Gradient explicitly disabled. Reason: {reason}")
    });
}

/// Gives each input the gradient of its output as it came, so row slices stay row slices.
pub(in crate::rules) fn pass_on(op: &Backward<'_>) -> Result<()> {
    for i in 0..op.output_count() {
        if let Some(gradient) = op.given(i) {
            op.give(i, || gradient);
        }
    }
    Ok(())
}
