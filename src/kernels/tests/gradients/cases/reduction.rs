//! Reductions over axes and over segments, and scans.

use crate::case::*;

pub fn cases() -> Vec<Case> {
    [over_axes(), scans(), segments(), sparse_segments()]
        .into_iter()
        .flatten()
        .collect()
}

fn over_axes() -> Vec<Case> {
    let axes = [
        int(1),
        ints(&[0]),
        ints(&[-1, 0]),
        longs(&[1, 2]),
        ints(&[0, 1, 2]),
        ints(&[]),
    ];
    let zeros = || values(&[2.0, 0.0, 3.0, 0.0, 0.0, 4.0]).shaped(&[2, 3]);
    let mut cases = vec![
        op("Prod", [zeros(), int(1)]),
        op("Prod", [zeros(), ints(&[0, 1])]),
        op("Sum", [real(&[0, 2]), int(0)]),
    ];
    for name in ["Sum", "Mean", "Max", "Min", "Prod", "EuclideanNorm"] {
        for axes in &axes {
            let case = |keep| op(name, [real(&[2, 3, 2]), axes.clone()]).attr("keep_dims", keep);
            cases.extend([false, true].map(case));
        }
        cases.push(op(name, [real(&[]), ints(&[])]));
        cases.push(op(name, [real(&[2, 3]), int(-1)]).twice());
        cases.push(op(name, [real(&[2, 3, 2]), ints(&[2, 1]).constant()]).twice());
        if !matches!(name, "Max" | "Min") {
            cases.push(op(name, [complex(&[2, 3]), int(1)]));
        }
    }
    cases
}

fn scans() -> Vec<Case> {
    let mut cases = Vec::new();
    for name in ["Cumsum", "Cumprod", "CumulativeLogsumexp"] {
        for (exclusive, reverse) in [(false, false), (false, true), (true, false), (true, true)] {
            let inputs = [real(&[2, 3]).within(0.5, 2.0), int(-1)];
            let case = formula(name, inputs, move |b, x| {
                let call = b.call(name).inputs(x).attr("exclusive", exclusive);
                // The logarithm of an empty sum is minus infinity, which has no differences.
                let scan = call.attr("reverse", reverse).output();
                vec![scan.with("Maximum", scan.number(-1.0))]
            });
            cases.push(case);
        }
        cases.push(op(name, [real(&[3, 2]).within(0.5, 2.0), int(0)]).twice());
    }
    cases.extend(["Cumsum", "Cumprod"].map(|name| op(name, [complex(&[3]), int(0)])));
    cases
}

fn segments() -> Vec<Case> {
    let zeros = || values(&[2.0, 0.0, 3.0, 0.0, 0.0]);
    let sorted = || ints(&[0, 0, 0, 2, 2]);
    let unsorted = || longs(&[1, -1, 0, 1, 0]);
    let mut cases = vec![
        op("SegmentProd", [zeros(), sorted()]),
        op("UnsortedSegmentProd", [zeros(), unsorted(), int(2)]),
        op(
            "UnsortedSegmentSum",
            [real(&[2, 3]), ints(&[-1, -1]), int(0)],
        ),
    ];
    for kind in ["Sum", "Mean", "Prod", "Max", "Min"] {
        let (name, has_complex) = (format!("Segment{kind}"), !matches!(kind, "Max" | "Min"));
        cases.push(op(&name, [real(&[5, 2]), sorted()]).twice());
        cases.extend(has_complex.then(|| op(&name, [complex(&[5]), sorted()])));
        if kind != "Mean" {
            let (name, grid) = (
                format!("Unsorted{name}"),
                ints(&[1, 0, 1, 1]).shaped(&[2, 2]),
            );
            cases.push(op(&name, [real(&[5, 2]), unsorted(), int(2)]).twice());
            cases.push(op(&name, [real(&[2, 2, 3]), grid, longs(&[2]).shaped(&[])]));
            cases.extend(has_complex.then(|| op(&name, [complex(&[5]), unsorted(), int(3)])));
        }
    }
    cases
}

fn sparse_segments() -> Vec<Case> {
    let mut cases = Vec::new();
    for kind in ["Sum", "Mean", "SqrtN"] {
        for as_rows in [false, true] {
            let inputs = [real(&[4, 2]), longs(&[3, 0, 3, 1]), ints(&[0, 0, 0, 2])];
            let counted = inputs.iter().cloned().chain([int(4)]);
            let both = [
                op(&format!("SparseSegment{kind}WithNumSegments"), counted),
                op(&format!("SparseSegment{kind}"), inputs),
            ];
            cases.extend(both.map(|case| case.attr("sparse_gradient", as_rows).twice()));
        }
        for version in ["", "V2"] {
            let inputs = [
                real(&[3, 2]),
                ints(&[3, 0, 3, 1]),
                ints(&[0, 0, 0, 2]),
                int(5),
            ];
            cases.push(op(&format!("SparseSegment{kind}Grad{version}"), inputs));
        }
    }
    cases
}
