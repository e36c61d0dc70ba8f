//! Reductions over segments of rows.

use millrace_tensor::{DType, Result};

use crate::Kept::{Input, Output};
use crate::{Backward, Gradient, Kept, Rules, Term};

const IDS: &[Kept] = &[Input(1)];
const IDS_AND_VALUES: &[Kept] = &[Input(0), Input(1), Output(0)];
const INDICES_AND_IDS: &[Kept] = &[Input(1), Input(2)];

pub(super) fn register(rules: &mut Rules) {
    for name in ["SegmentSum", "UnsortedSegmentSum"] {
        rules.add(name, IDS, |op| {
            op.give(0, || spread(op, op.grad(0)));
            Ok(())
        });
    }
    rules.add("SegmentMean", IDS, |op| {
        op.give(0, || shares(op, op.input(0).filled(1.0)));
        Ok(())
    });
    for name in [
        "SegmentMax",
        "SegmentMin",
        "UnsortedSegmentMax",
        "UnsortedSegmentMin",
    ] {
        rules.add(name, IDS_AND_VALUES, extreme);
    }
    for name in ["SegmentProd", "UnsortedSegmentProd"] {
        rules.add(name, &[Input(0), Input(1)], product);
    }
    for [plain, counted, dense, rows] in SPARSE {
        rules.add(plain, INDICES_AND_IDS, sparse);
        rules.add(counted, INDICES_AND_IDS, sparse);
        rules.add(dense, INDICES_AND_IDS, |op| sparse_again(op, op.grad(0)));
        rules.add(rows, &[Input(1), Input(2), Input(3), Output(1)], |op| {
            let parts = [op.grad(0), op.output(1), op.input(3)];
            sparse_again(op, op.builder().apply("UnsortedSegmentSum", &parts))
        });
    }
}

/// Reduces a term like the op's input to one like its output.
fn reduce<'a>(op: &Backward<'a>, name: &'a str, term: Term<'a>) -> Term<'a> {
    (op.builder()).apply(name, &[term, op.input(1), op.output(0).size(0)])
}

/// Gives each row of the input its segment's row of `term`, or zeros if its id is negative.
fn spread<'a>(op: &Backward<'a>, term: Term<'a>) -> Term<'a> {
    let (ids, builder) = (op.input(1), op.builder());
    let drops_none = !op.name().starts_with("Unsorted")
        || (ids.known_ints()).is_some_and(|ids| ids.iter().all(|&id| id >= 0));
    if drops_none {
        return term.gather(ids, 0);
    }
    let zeros = (term.shape().collapsed(builder.int(0))).with("Fill", term.number(0.0));
    let rows = (ids.cast(DType::I64) + 1.0).compare("Maximum", 0.0);
    builder.concat(&[zeros, term], 0).gather(rows, 0)
}

/// For each element, its segment's gradient over the segment's sum of `weights`.
fn shares<'a>(op: &Backward<'a>, weights: Term<'a>) -> Term<'a> {
    let totals = reduce(op, "UnsortedSegmentSum", weights);
    spread(op, op.grad(0).with("DivNoNan", totals))
}

/// Elements that tie share the gradient equally.
fn extreme(op: &Backward<'_>) -> Result<()> {
    op.give(0, || {
        let x = op.input(0);
        let wins = x.with("Equal", spread(op, op.output(0)));
        shares(op, wins.cast(x.dtype())).only(wins)
    });
    Ok(())
}

/// The product of the other elements, with zeros counted rather than divided by.
fn product(op: &Backward<'_>) -> Result<()> {
    op.give(0, || {
        let is_zero = op.input(0).compare("Equal", 0.0);
        let factors = op.input(0).except(is_zero, 1.0).conj();
        let scaled = op.grad(0) * reduce(op, "UnsortedSegmentProd", factors);
        let own_zeros = is_zero.cast(DType::I32);
        let zeros = spread(op, reduce(op, "UnsortedSegmentSum", own_zeros));
        (spread(op, scaled) / factors).only(zeros.with("Equal", own_zeros))
    });
    Ok(())
}

/// Each reduction of chosen rows: without and with a count, then its gradient, dense and as rows.
const SPARSE: [[&str; 4]; 3] = {
    macro_rules! forms {
        ($op:literal) => {
            [
                $op,
                concat!($op, "WithNumSegments"),
                concat!($op, "Grad"),
                concat!($op, "GradV2"),
            ]
        };
    }
    [
        forms!("SparseSegmentSum"),
        forms!("SparseSegmentMean"),
        forms!("SparseSegmentSqrtN"),
    ]
};

fn sparse_forms(op: &Backward<'_>) -> [&'static str; 4] {
    let found = SPARSE.into_iter().find(|forms| forms.contains(&op.name()));
    found.expect("the rules are registered from this table")
}

fn sparse(op: &Backward<'_>) -> Result<()> {
    let ([x, indices, ids], [_, _, dense, rows]) = (op.inputs(), sparse_forms(op));
    let as_rows = op.attrs().bool("sparse_gradient")?;
    op.give(0, || {
        let inputs = [op.grad(0), indices, ids, x.size(0)];
        if !as_rows {
            return op.builder().apply(dense, &inputs).into();
        }
        let [values, indices] = op.call(rows).inputs(&inputs).outputs();
        Gradient::Rows {
            values,
            indices,
            shape: x.shape(),
        }
    });
    Ok(())
}

/// The gradient op is the adjoint of the reduction, so its own gradient is the reduction.
fn sparse_again<'a>(op: &Backward<'a>, grad: Term<'a>) -> Result<()> {
    let ([x, indices, ids], [_, counted, ..]) = (op.inputs(), sparse_forms(op));
    op.give(0, || {
        op.builder()
            .apply(counted, &[grad, indices, ids, x.size(0)])
    });
    Ok(())
}
