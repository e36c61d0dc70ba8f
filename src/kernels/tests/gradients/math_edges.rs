//! Gradients where a function has a tie, a kink or a pole, which differences cannot judge.
//! The expected values are those of TensorFlow 2.21.

use millrace_tensor::{Code, Result};

use crate::case::*;
use crate::graph::{Function, Sizes};
use crate::numbers::{from_reals, to_reals};
use crate::problem::Problem;

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

/// The gradients of the sum of the outputs, with sizes known and unknown.
fn gradients(case: &Case) -> [Result<Vec<Vec<f64>>>; 2] {
    let mut problem = Problem::new(case).unwrap();
    for weight in &mut problem.weights {
        let ones = vec![1.0; to_reals(weight).len()];
        *weight = from_reals(weight.dtype(), weight.shape(), &ones);
    }
    [Sizes::Known, Sizes::Unknown].map(|sizes| {
        let gradients = Function::new(&problem, sizes)?.gradients(&problem)?;
        Ok(gradients.iter().flatten().map(to_reals).collect())
    })
}

#[track_caller]
fn check(name: &str, inputs: impl IntoIterator<Item = Input>, expected: &[&[f64]]) {
    check_case(op(name, inputs), expected);
}

#[track_caller]
fn check_case(case: Case, expected: &[&[f64]]) {
    let is_same = |(a, b): (&f64, &f64)| a == b || (a - b).abs() < 1e-9 || a.is_nan() && b.is_nan();
    let wanted = expected.concat();
    for got in gradients(&case) {
        let got = got.unwrap().concat();
        assert!(
            got.len() == wanted.len() && got.iter().zip(&wanted).all(is_same),
            "{} gives {got:?}, not {wanted:?}",
            case.name
        );
    }
}

#[test]
fn functions_of_one_tensor_at_zero() {
    let slopes = [
        ("Abs", 0.0),
        ("Sign", 0.0),
        ("Sqrt", INF),
        ("Rsqrt", -INF),
        ("Log", INF),
        ("Reciprocal", -INF),
        ("BesselI0e", 0.0),
        ("BesselI1e", 0.5),
    ];
    for (name, slope) in slopes {
        check(name, [scalar(0.0)], &[&[slope]]);
    }
    let magnitude = op("ComplexAbs", [complex(&[]).within(0.0, 0.0)]);
    check_case(magnitude.attr("Tout", DType::F64), &[&[0.0, 0.0]]);
}

#[test]
fn the_first_operand_wins_a_tie_and_loses_to_nan() {
    for name in ["Maximum", "Minimum"] {
        let inputs = [values(&[1.0, NAN, 1.0]), values(&[1.0, 1.0, NAN])];
        check(name, inputs, &[&[1.0, 0.0, 0.0], &[0.0, 1.0, 1.0]]);
    }
    let inputs = [values(&[0.0, 1.0]), scalar(0.0), scalar(1.0)];
    check("ClipByValue", inputs, &[&[1.0, 1.0], &[0.0], &[0.0]]);
}

#[test]
fn elements_that_tie_in_a_reduction_share_equally() {
    check(
        "Max",
        [values(&[3.0, 1.0, 3.0]), int(0)],
        &[&[0.5, 0.0, 0.5]],
    );
    check(
        "Min",
        [values(&[1.0, 3.0, 1.0]), int(0)],
        &[&[0.5, 0.0, 0.5]],
    );
    check("Max", [values(&[-INF, -INF]), int(0)], &[&[0.5, 0.5]]);
    check("Max", [values(&[NAN, 1.0]), int(0)], &[&[NAN, NAN]]);
    let inputs = [values(&[2.0, 2.0, 1.0, 5.0]), ints(&[0, 0, 0, 2])];
    check("SegmentMax", inputs, &[&[0.5, 0.5, 0.0, 1.0]]);
    let inputs = [values(&[0.0, 0.0, 0.0, 4.0]), ints(&[1, -1, 1, 1]), int(2)];
    check("UnsortedSegmentMin", inputs, &[&[0.5, 0.0, 0.5, 0.0]]);
}

#[test]
fn powers_of_zero_and_of_negative_numbers() {
    let inputs = [
        values(&[0.0, 0.0, 0.0, 0.0, -2.0]),
        values(&[0.0, 1.0, 2.0, 0.5, 2.0]),
    ];
    check("Pow", inputs, &[&[NAN, 1.0, 0.0, INF, -4.0], &[0.0; 5]]);
}

#[test]
fn products_and_quotients_with_zeros() {
    for name in ["Xlogy", "Xlog1py", "Xdivy"] {
        check(
            name,
            [values(&[0.0; 3]), values(&[0.0, 2.0, -1.0])],
            &[&[0.0; 3], &[0.0; 3]],
        );
    }
    let over_zero = |top: &[f64]| [values(top), values(&[0.0; 2])];
    check("DivNoNan", over_zero(&[1.0, 0.0]), &[&[0.0; 2], &[0.0; 2]]);
    check(
        "RealDiv",
        over_zero(&[1.0, 0.0]),
        &[&[INF; 2], &[-INF, NAN]],
    );
    check(
        "MulNoNan",
        over_zero(&[INF, 2.0]),
        &[&[0.0; 2], &[INF, 2.0]],
    );
    check("FloorMod", [scalar(4.0), scalar(2.0)], &[&[1.0], &[-2.0]]);
    check("Atan2", [scalar(0.0), scalar(0.0)], &[&[NAN], &[NAN]]);
}

#[test]
fn reductions_and_scans_of_zeros_and_infinities() {
    let along = |elements: &[f64]| [values(elements), int(0)];
    check("Prod", along(&[2.0, 0.0, 3.0]), &[&[0.0, 6.0, 0.0]]);
    check("Prod", along(&[0.0, 0.0, 3.0]), &[&[0.0; 3]]);
    check("Prod", along(&[INF, 2.0]), &[&[2.0, INF]]);
    check("Cumprod", along(&[2.0, 0.0, 3.0]), &[&[1.0, 0.0, 0.0]]);
    check("EuclideanNorm", along(&[0.0; 2]), &[&[NAN; 2]]);
    check(
        "CumulativeLogsumexp",
        along(&[1e3, -INF, -1e3]),
        &[&[3.0, 0.0, 0.0]],
    );
}

#[test]
fn the_incomplete_beta_function_at_its_ends() {
    let [a, b] = [[1.0, 2.0], [2.0, 1.0]].map(|it| values(&it).fixed());
    check("Betainc", [a, b, values(&[0.0, 1.0])], &[&[2.0, 2.0]]);
}

#[test]
fn equal_eigenvalues_and_singular_values_give_finite_gradients() {
    for name in ["SelfAdjointEigV2", "Svd"] {
        let identity = values(&[1.0, 0.0, 0.0, 1.0]).shaped(&[2, 2]);
        check(name, [identity], &[&[1.0, 0.0, 0.0, 1.0]]);
    }
}

#[test]
fn both_triangles_share_the_gradient_of_cholesky() {
    let matrix = values(&[4.0, 0.0, 0.0, 1.0]).shaped(&[2, 2]);
    check("Cholesky", [matrix], &[&[0.25, 0.25, 0.25, 0.5]]);
}

#[test]
fn what_has_no_gradient_is_refused() {
    for name in ["Qr", "Svd"] {
        let [known, unknown] = gradients(&op(name, [real(&[4, 2])]).attr("full_matrices", true));
        assert_eq!(known.unwrap_err().code(), Code::Unimplemented);
        assert!(unknown.unwrap_err().message().contains("full_matrices"));
    }
    let system = [real(&[3, 2]), real(&[3, 1]), scalar(0.0).fixed()];
    for result in gradients(&op("MatrixSolveLs", system).attr("fast", false)) {
        assert_eq!(result.unwrap_err().code(), Code::Unimplemented);
    }
}
