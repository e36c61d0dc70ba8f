//! Products, solves and decompositions.

use millrace_tape::Term;

use crate::case::*;

type Numbers = fn(&[usize]) -> Input;

const FLAGS: [[bool; 2]; 4] = [[false, false], [false, true], [true, false], [true, true]];

pub fn cases() -> Vec<Case> {
    let families = [products, einsums, solves, banded, factors];
    let of_kind = |numbers: Numbers| families.into_iter().flat_map(move |cases| cases(numbers));
    let mut cases: Vec<_> = [real, complex].into_iter().flat_map(of_kind).collect();
    let square = || real(&[3, 3]);
    cases.extend([
        op(
            "SparseMatMul",
            [real(&[3, 2]).single(), real(&[3, 4]).single()],
        )
        .attr("transpose_a", true),
        op("MatMul", [real(&[2, 0]), real(&[0, 3])]),
        op("BatchMatMulV2", [real(&[2, 3, 2]), real(&[2, 0])]),
        // Real vectors have no free phase, so they can be compared as they are.
        op("Svd", [real(&[2, 3, 2])]).twice(),
        op("Svd", [real(&[2, 3])]).attr("full_matrices", true),
        op("Svd", [real(&[3, 2])]).attr("full_matrices", true),
        op("Qr", [real(&[3, 2])]).attr("full_matrices", true),
        op("SelfAdjointEigV2", [square()]).twice(),
    ]);
    cases
}

fn products(numbers: Numbers) -> Vec<Case> {
    let mut cases = Vec::new();
    for [flip_x, flip_y] in FLAGS {
        let operands = |[x, y]: [&[usize]; 2]| {
            let x = [x, if flip_x { &[3, 2] } else { &[2, 3] }].concat();
            let y = [y, if flip_y { &[1, 3] } else { &[3, 1] }].concat();
            [numbers(&x), numbers(&y)]
        };
        let plain = op("MatMul", operands([&[], &[]])).attr("transpose_a", flip_x);
        cases.push(plain.attr("transpose_b", flip_y).twice());
        let batched = [
            op("BatchMatMul", operands([&[2], &[2]])),
            op("BatchMatMulV2", operands([&[2, 1], &[2]])),
            op("BatchMatMulV2", operands([&[2], &[]])).twice(),
            op("BatchMatMulV2", operands([&[], &[2]])),
            formula("BatchMatMulV3", operands([&[1], &[2]]), move |b, x| {
                let call = b.call("BatchMatMulV3").inputs(x).attr("Tout", x[0].dtype());
                vec![call.attr("adj_x", flip_x).attr("adj_y", flip_y).output()]
            }),
        ];
        cases.extend(batched.map(|case| case.attr("adj_x", flip_x).attr("adj_y", flip_y)));
    }
    cases
}

fn einsums(numbers: Numbers) -> Vec<Case> {
    let case = |equation: &'static str, shapes: &[&[usize]]| {
        let name = format!("Einsum {equation}");
        formula(
            &name,
            shapes.iter().map(|dims| numbers(dims)),
            move |b, x| {
                let call = b.call("Einsum").list(x.iter().copied());
                vec![call.attr("equation", equation).output()]
            },
        )
    };
    vec![
        case("ab,bc->ac", &[&[2, 3], &[3, 2]]).twice(),
        case("abc,cde->abde", &[&[2, 1, 3], &[3, 2, 2]]),
        case("aecd,abcd->acbe", &[&[2, 3, 1, 2], &[2, 2, 1, 2]]),
        case("ab->ba", &[&[2, 3]]),
        case("abc->b", &[&[2, 3, 2]]).twice(),
        case("aa->", &[&[3, 3]]),
        case("aba->ab", &[&[2, 3, 2]]),
        case("a->aa", &[&[3]]),
        case("aab,cb->c", &[&[2, 2, 3], &[2, 3]]),
        case("a,b->", &[&[2], &[3]]),
        case(",a->a", &[&[], &[3]]),
        case("...a,ab->...b", &[&[2, 2, 3], &[3, 2]]).twice(),
        case("a...b->...", &[&[2, 3, 2]]),
        case("...ab,...bc->...ac", &[&[2, 1, 2, 3], &[2, 3, 1]]),
        case("a...b,b...c->c...", &[&[2, 1, 3], &[3, 2, 2, 2]]),
        case("a...,a->a", &[&[2], &[2]]),
        case("a,a->...a", &[&[2], &[2]]),
    ]
}

/// The matrices with `amount` added to their diagonals, which keeps them far from singular.
fn lifted(x: Term<'_>, amount: f64) -> Term<'_> {
    x.with("MatrixSetDiag", x.map("MatrixDiagPart") + amount)
}

/// An op whose first input is [`lifted`], with boolean attributes and `count` outputs.
fn regular(
    name: &'static str,
    inputs: Vec<Input>,
    flags: Vec<(&'static str, bool)>,
    count: usize,
) -> Case {
    formula(&format!("{name} {flags:?}"), inputs, move |b, x| {
        let call = b.call(name).input(lifted(x[0], 4.0)).inputs(&x[1..]);
        let call = (flags.iter()).fold(call, |call, &(name, flag)| call.attr(name, flag));
        call.output_list(count)
    })
}

fn solves(numbers: Numbers) -> Vec<Case> {
    let squares = || vec![numbers(&[2, 3, 3])];
    let mut cases = vec![
        regular("MatrixDeterminant", squares(), vec![], 1).twice(),
        regular("LogMatrixDeterminant", squares(), vec![], 2).twice(),
        regular("MatrixSquareRoot", squares(), vec![], 1),
        regular("MatrixSquareRoot", vec![numbers(&[2, 2])], vec![], 1).twice(),
    ];
    for adjoint in [false, true] {
        let (flags, system) = (
            vec![("adjoint", adjoint)],
            vec![numbers(&[2, 3, 3]), numbers(&[2, 3, 2])],
        );
        cases.push(regular("MatrixInverse", squares(), flags.clone(), 1).twice());
        cases.push(regular("MatrixSolve", system, flags, 1).twice());
    }
    for [lower, adjoint] in FLAGS {
        let system = vec![numbers(&[2, 1, 3, 3]), numbers(&[2, 3, 2])];
        let flags = vec![("lower", lower), ("adjoint", adjoint)];
        cases.push(regular("MatrixTriangularSolve", system, flags, 1));
    }
    for [rows, columns] in [[4, 2], [2, 4], [3, 3]] {
        for damping in [0.0, 0.5] {
            let system = vec![
                numbers(&[2, rows, columns]),
                numbers(&[2, rows, 2]),
                scalar(damping).fixed(),
            ];
            cases.push(regular("MatrixSolveLs", system, vec![], 1));
        }
    }
    cases
}

fn banded(numbers: Numbers) -> Vec<Case> {
    let diagonal = || numbers(&[2, 1, 3]);
    let mut cases = vec![
        op(
            "TridiagonalMatMul",
            [diagonal(), diagonal(), diagonal(), numbers(&[2, 3, 2])],
        )
        .twice(),
    ];
    for pivoting in [false, true] {
        let inputs = [
            diagonal(),
            diagonal().within(3.0, 4.0),
            diagonal(),
            numbers(&[2, 3, 2]),
        ];
        cases.push(formula("TridiagonalSolve", inputs, move |b, x| {
            let call = b
                .call("TridiagonalSolve")
                .inputs(&[b.concat(&x[..3], -2), x[3]]);
            vec![call.attr("partial_pivoting", pivoting).output()]
        }));
    }
    for [lower, adjoint] in FLAGS {
        for (bands, rhs) in [(&[2, 2, 4][..], &[4, 2][..]), (&[1, 3], &[2, 3, 1])] {
            let case = op(
                "BandedTriangularSolve",
                [numbers(bands).within(1.0, 2.0), numbers(rhs)],
            );
            cases.push(case.attr("lower", lower).attr("adjoint", adjoint));
        }
    }
    cases
}

/// `A Bᴴ`.
fn dot_adjoint<'a>(a: Term<'a>, b: Term<'a>) -> Term<'a> {
    let call = a.builder().call("BatchMatMulV2").inputs(&[a, b]);
    call.attr("adj_y", true).output()
}

/// The products of each column of `a` with the same column of `b`, in which a shared phase cancels.
fn outer_products<'a>(a: Term<'a>, b: Term<'a>) -> Term<'a> {
    a.expand(-2) * b.conj().expand(-3)
}

fn factors(numbers: Numbers) -> Vec<Case> {
    let squares = || [numbers(&[2, 3, 3])];
    let eig = |vectors: bool| {
        formula("Eig", squares(), move |b, x| {
            // The eigenvalues are set apart, so that their order is stable.
            let spread = b
                .vector(&[0.0, 4.0, 8.0])
                .cast(x[0].dtype())
                .map("MatrixDiag");
            let call = b
                .call("Eig")
                .input(lifted(x[0], 4.0) + spread)
                .attr("compute_v", vectors);
            let [e, v] = call.attr("Tout", DType::Complex128).outputs();
            [e].into_iter()
                .chain(vectors.then(|| outer_products(v, v)))
                .collect()
        })
    };
    let mut cases = vec![
        formula("Cholesky", squares(), |_, x| {
            vec![lifted(dot_adjoint(x[0], x[0]), 1.0).map("Cholesky")]
        })
        .twice(),
        formula("SelfAdjointEigV2", squares(), |b, x| {
            let [e, v] = b.call("SelfAdjointEigV2").inputs(x).outputs();
            vec![e, outer_products(v, v)]
        }),
        (op("SelfAdjointEigV2", squares()).attr("compute_v", false))
            .outputs(&[0])
            .twice(),
        eig(true),
        eig(false),
        op("Qr", [numbers(&[2, 4])]).attr("full_matrices", true),
        (op("Qr", [numbers(&[4, 2])]).attr("full_matrices", true)).outputs(&[1]),
    ];
    for dims in [[2, 3, 3], [2, 4, 2], [2, 2, 4]] {
        let matrices = || [numbers(&dims)];
        cases.extend([
            op("Qr", matrices()).twice(),
            (op("Svd", matrices()).attr("compute_uv", false)).outputs(&[0]),
            (op("Svd", matrices()).attr("full_matrices", true)).outputs(&[0]),
            formula("Svd", matrices(), |b, x| {
                let [s, u, v] = b.call("Svd").inputs(x).outputs();
                vec![s, outer_products(u, v), outer_products(u, u)]
            }),
        ]);
    }
    cases
}
