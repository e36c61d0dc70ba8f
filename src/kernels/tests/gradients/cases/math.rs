//! Element-wise ops.

use crate::case::*;

pub fn cases() -> Vec<Case> {
    [unary(), special(), binary(), choices(), parts()]
        .into_iter()
        .flatten()
        .collect()
}

fn positive(dims: &[usize]) -> Input {
    real(dims).within(0.5, 2.0)
}

fn unary() -> Vec<Case> {
    let holomorphic = "Neg Square Reciprocal Inv Sqrt Rsqrt Exp Expm1 Log Log1p Sigmoid Sin Cos Tan \
                       Asin Acos Atan Sinh Cosh Tanh Asinh Atanh";
    let mut cases = vec![
        op("Acosh", [real(&[3]).within(1.5, 3.0)]).twice(),
        op("Acosh", [complex(&[3]).within(0.3, 0.8)]),
        op("Abs", [values(&[-2.0, 0.5])]).twice(),
        op("Sign", [values(&[-2.0, 0.5])]),
        op("Tanh", [real(&[3]).single()]),
    ];
    for name in holomorphic.split_whitespace() {
        for input in [real, complex] {
            cases.push(op(name, [input(&[2, 2]).within(0.3, 0.8)]).twice());
        }
    }
    for name in "TanhGrad SigmoidGrad ReciprocalGrad InvGrad SqrtGrad RsqrtGrad".split(' ') {
        for input in [real, complex] {
            cases.push(op(name, [input(&[3]).within(0.3, 0.8), input(&[3])]));
        }
    }
    cases
}

fn special() -> Vec<Case> {
    let anywhere = "Erf Erfc Dawsn FresnelCos FresnelSin BesselI0 BesselI0e BesselI1 BesselI1e \
                    BesselJ0 BesselJ1";
    let right_of_zero = "Lgamma Digamma Expint Spence BesselK0 BesselK0e BesselK1 BesselK1e \
                         BesselY0 BesselY1";
    let fraction = |dims| real(dims).within(0.2, 0.8);
    let mut cases = vec![
        op("Erfinv", [values(&[-0.6, 0.0, 0.3])]).twice(),
        op("Ndtri", [fraction(&[3])]).twice(),
        op("Spence", [scalar(1.0)]),
        op("BesselI1", [scalar(0.0)]),
        op("BesselJ1", [scalar(0.0)]),
        op("Igamma", [positive(&[2, 1]), positive(&[3])]),
        op("Igammac", [positive(&[3]), positive(&[2, 1])]),
        op(
            "Betainc",
            [
                positive(&[3]).fixed(),
                positive(&[3]).fixed(),
                fraction(&[3]),
            ],
        ),
        op(
            "Betainc",
            [positive(&[3]).fixed(), positive(&[]).fixed(), fraction(&[])],
        ),
        op("Zeta", [values(&[2.0, 3.5]).fixed(), positive(&[3, 1])]).twice(),
        op(
            "Polygamma",
            [values(&[1.0, 2.0]).fixed(), positive(&[3, 1])],
        ),
    ];
    let each = |names: &'static str, input: Input| {
        (names.split_whitespace()).map(move |name| op(name, [input.clone()]).twice())
    };
    cases.extend(each(anywhere, values(&[-1.7, -0.4, 0.6, 2.5])));
    cases.extend(each(right_of_zero, values(&[0.6, 1.3, 2.5])));
    cases
}

fn binary() -> Vec<Case> {
    let shapes: [[&[usize]; 2]; 5] = [
        [&[2, 3], &[2, 3]],
        [&[2, 1], &[3]],
        [&[], &[2]],
        [&[2, 3], &[1]],
        [&[1, 2], &[2, 1, 2]],
    ];
    let names = "Add AddV2 Sub Mul MulNoNan Div RealDiv DivNoNan Pow SquaredDifference Xlogy \
                 Xlog1py Xdivy";
    let mut cases = vec![
        op("AddN", [list([real(&[2]), real(&[2]), real(&[2])])]).twice(),
        op("Atan2", [real(&[2, 1]).within(0.2, 1.0), real(&[3])]).twice(),
        op(
            "FloorMod",
            [values(&[5.3, -2.2]).shaped(&[2, 1]), values(&[1.5, -0.9])],
        ),
        op("NextAfter", [real(&[2, 1]), real(&[3])]),
        op("Cross", [real(&[2, 3]), real(&[2, 3])]).twice(),
        op("Pow", [values(&[-1.5, 0.0, 2.0]), scalar(3.0).fixed()]).twice(),
        op("Mul", [real(&[0, 2]), real(&[2])]),
    ];
    for name in names.split_whitespace() {
        let of_shapes = |dims: [&[usize]; 2]| op(name, dims.map(positive));
        cases.extend(shapes.map(of_shapes));
        let operands = shapes[1].map(|dims| complex(dims).within(0.5, 2.0));
        cases.extend([of_shapes(shapes[1]).twice(), op(name, operands)]);
    }
    cases
}

fn choices() -> Vec<Case> {
    let mask = || bools(&[true, false]);
    let ramp = || values(&[-2.0, -0.5, 0.5, 2.0]);
    let bounds = |bound| values(&[bound; 4]);
    vec![
        op("Maximum", [real(&[3, 1]), real(&[4])]).twice(),
        op("Minimum", [real(&[4]), real(&[3, 1])]).twice(),
        op("Select", [mask(), real(&[2]), real(&[2])]).twice(),
        op("Select", [mask(), real(&[2, 2]), real(&[2, 2])]),
        op(
            "Select",
            [bools(&[true]).shaped(&[]), complex(&[2]), complex(&[2])],
        ),
        op("SelectV2", [mask(), real(&[3, 1]), real(&[])]).twice(),
        op(
            "SelectV2",
            [mask().shaped(&[2, 1]), complex(&[3]), complex(&[2, 3])],
        ),
        op("ClipByValue", [ramp(), scalar(-1.0), scalar(1.0)]).twice(),
        op("ClipByValue", [ramp(), bounds(-1.0), bounds(0.0)]),
    ]
}

fn parts() -> Vec<Case> {
    let mut cases = vec![
        op("Conj", [complex(&[3])]).twice(),
        op("Complex", [real(&[2, 1]), real(&[3])]).attr("Tout", DType::Complex128),
        op("Complex", [real(&[2]).single(), real(&[]).single()]),
        op("Cast", [real(&[3])]).attr("DstT", DType::Complex128),
        op("Cast", [complex(&[3])]).attr("DstT", DType::F64).twice(),
        op("Cast", [real(&[3]).single()]).attr("DstT", DType::F64),
        formula(
            "Cast of a table",
            [real(&[4, 2]), ints(&[3, 0, 3])],
            |b, x| {
                vec![
                    x[0].cast(DType::Complex128).gather(x[1], 0) * b.number(2.0, DType::Complex128),
                ]
            },
        ),
    ];
    for name in ["Real", "Imag", "Angle", "ComplexAbs"] {
        let input = || complex(&[3]).within(0.3, 1.0);
        cases.push(op(name, [input()]).attr("Tout", DType::F64).twice());
        cases.push(op(name, [input().single()]));
    }
    cases
}
