//! Arithmetic, special functions and reductions.
//!
//! The gradient of a complex tensor holds the derivatives by its real and its imaginary part, so a
//! holomorphic function multiplies it by the conjugate of its derivative.

mod binary;
mod complex;
mod reduction;
mod scan;
mod segment;
mod select;
mod special;
mod unary;

use crate::{Rules, Term};

/// Adds rules of ops with one input, from lines of `ops: tensors kept => gradient`.
/// The tensors are `x`, the input, and `y`, the output, so that what is kept is what is read.
macro_rules! unary_rules {
    ($rules:ident, $grad:ident; $($($op:literal)|+: $($kept:ident)* => $formula:expr;)*) => {$(
        for name in [$($op),+] {
            $rules.add(name, &[$(unary_rules!(@kept $kept)),*], |op| {
                let $grad = op.grad(0);
                $(let $kept = unary_rules!(@term op $kept);)*
                op.give(0, || $formula);
                Ok(())
            });
        }
    )*};
    (@kept x) => { $crate::Kept::Input(0) };
    (@kept y) => { $crate::Kept::Output(0) };
    (@term $op:ident x) => { $op.input(0) };
    (@term $op:ident y) => { $op.output(0) };
}
use unary_rules;

pub(super) fn register(rules: &mut Rules) {
    binary::register(rules);
    complex::register(rules);
    reduction::register(rules);
    scan::register(rules);
    segment::register(rules);
    select::register(rules);
    special::register(rules);
    unary::register(rules);
    rules.not_differentiable(&[
        "ArgMax",
        "ArgMin",
        "Ceil",
        "Floor",
        "FloorDiv",
        "Rint",
        "Round",
        "TruncateDiv",
    ]);
}

impl Term<'_> {
    pub(super) fn square(self) -> Self {
        self.map("Square")
    }

    pub(super) fn exp(self) -> Self {
        self.map("Exp")
    }

    /// The result of a comparison with a number.
    pub(super) fn compare(self, op: &'static str, number: f64) -> Self {
        self.with(op, self.number(number))
    }

    /// This term, but `number` where `mask` is true.
    pub(super) fn except(self, mask: Self, number: f64) -> Self {
        mask.select(self.number(number), self)
    }

    /// This term where `mask` is true, and zero elsewhere.
    pub(super) fn only(self, mask: Self) -> Self {
        mask.select(self, self.number(0.0))
    }
}
