//! Diagonals and bands.

use super::permutations::undo;
use crate::Kept::{self, Input};
use crate::{Backward, Call, Rules, Term};

pub(super) fn register(rules: &mut Rules) {
    rules.add("Diag", &[], |op| undo(op, "DiagPart"));
    rules.add("DiagPart", &[], |op| undo(op, "Diag"));
    rules.add("MatrixBandPart", &[Input(1), Input(2)], |op| {
        undo(op, op.name())
    });
    let (second, third): (&[Kept], &[Kept]) = (&[Input(1)], &[Input(2)]);
    for op in ["MatrixDiag", "MatrixDiagV2", "MatrixDiagV3"] {
        rules.add(op, second, |op| {
            op.give(0, || Band::of(op, 1).read(op.grad(0)));
            Ok(())
        });
    }
    for op in ["MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3"] {
        rules.add(op, second, |op| {
            op.give(0, || {
                Band::of(op, 1).write(op.input(0).zeros_like(), op.grad(0))
            });
            Ok(())
        });
    }
    for op in ["MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3"] {
        rules.add(op, third, |op| {
            let (band, grad) = (Band::of(op, 2), op.grad(0));
            op.give(1, || band.read(grad));
            op.give(0, || band.write(grad, op.input(1).zeros_like()));
            Ok(())
        });
    }
}

/// The diagonals that an op of any version reads or writes.
struct Band<'a> {
    /// The first and the last. The first version has only the main diagonal.
    range: Term<'a>,
    align: &'a str,
}

impl<'a> Band<'a> {
    /// The band of an op that names its diagonals, if at all, in the input `range`.
    fn of(op: &Backward<'a>, range: usize) -> Self {
        Self {
            range: match range < op.input_count() {
                true => op.input(range),
                false => op.builder().int(0),
            },
            // That is how the second version, which has no such attribute, aligns.
            align: op.attrs().string("align").unwrap_or("LEFT_LEFT"),
        }
    }

    fn call(&self, op: &'a str) -> Call<'a> {
        self.range.builder().call(op).attr("align", self.align)
    }

    fn read(&self, matrices: Term<'a>) -> Term<'a> {
        let inputs = [matrices, self.range, matrices.number(0.0)];
        self.call("MatrixDiagPartV3").inputs(&inputs).output()
    }

    fn write(&self, matrices: Term<'a>, diagonals: Term<'a>) -> Term<'a> {
        let inputs = [matrices, diagonals, self.range];
        self.call("MatrixSetDiagV3").inputs(&inputs).output()
    }
}
