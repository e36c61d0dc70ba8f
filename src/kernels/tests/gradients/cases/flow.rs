//! Calls, branches and loops.

use millrace_graph::{FunctionRef, FunctionSpec, Graph};
use millrace_tape::{Builder, Emitter, GraphEmitter, Term};

use crate::case::*;

type Terms<'a> = Vec<Term<'a>>;
type Formula = for<'a> fn(&'a Builder<'a>, &[Term<'a>]) -> Terms<'a>;

/// A function in the library, with the types of its results.
struct Defined(FunctionRef, Vec<DType>);

/// Adds a function that takes tensors of the types of `like`, and knows nothing of their shapes.
fn define(b: &Builder<'_>, like: &[Term<'_>], formula: Formula) -> Defined {
    let outer = b.emitter();
    let mut graph = Graph::new(outer.ops());
    let emitter = GraphEmitter::new(&mut graph, "");
    let inner = Builder::new(&emitter);
    let argument = |term: &Term<'_>| {
        inner
            .call("Placeholder")
            .attr("dtype", term.dtype())
            .output()
    };
    let arguments: Vec<_> = like.iter().map(argument).collect();
    let results = formula(&inner, &arguments);
    let tensors = |terms: &[Term<'_>]| {
        Vec::from_iter(
            terms
                .iter()
                .map(|term| emitter.output(term.checked().unwrap())),
        )
    };
    let result_types = results.iter().map(|result| result.dtype()).collect();
    let spec = FunctionSpec {
        name: "f".into(),
        append_hash: true,
        inputs: tensors(&arguments),
        outputs: tensors(&results),
        ..FunctionSpec::default()
    };
    let library = emitter.functions();
    let copies = library.iter().map(|each| each.definition().unwrap());
    let copies = copies.map(|each| millrace_graph::Function::from_definition(&each).unwrap());
    let function = graph.to_function(&spec).unwrap();
    let name = FunctionRef::new(function.name());
    for function in copies.chain([function]) {
        outer.add_function(function).unwrap();
    }
    Defined(name, result_types)
}

fn call<'a>(b: &'a Builder<'a>, op: &'a str, x: &[Term<'a>], formula: Formula) -> Terms<'a> {
    let Defined(function, types) = define(b, x, formula);
    let call = b.call(op).list(x.to_vec()).attr("f", function);
    call.attr("Tout", types.clone()).output_list(types.len())
}

fn call_by_name<'a>(b: &'a Builder<'a>, x: &[Term<'a>], formula: Formula) -> Terms<'a> {
    let Defined(function, types) = define(b, x, formula);
    let name = function.name.to_string().leak();
    b.call(name).inputs(x).output_list(types.len())
}

/// `x[0]` chooses the formula that gets the others.
fn choose<'a>(b: &'a Builder<'a>, op: &'a str, x: &[Term<'a>], formulas: &[Formula]) -> Terms<'a> {
    let defined = formulas.iter().map(|&formula| define(b, &x[1..], formula));
    let (functions, types): (Vec<_>, Vec<_>) = defined.map(|each| (each.0, each.1)).unzip();
    let call = b.call(op).input(x[0]).list(x[1..].to_vec());
    let call = match op.ends_with("If") {
        true => (call.attr("then_branch", functions[0].clone()))
            .attr("else_branch", functions[1].clone()),
        false => call.attr("branches", functions),
    };
    call.attr("Tout", types[0].clone())
        .output_list(types[0].len())
}

/// Runs `body` while `x[0]`, which it must count down, is positive.
fn repeat<'a>(b: &'a Builder<'a>, op: &'a str, x: &[Term<'a>], body: Formula) -> Terms<'a> {
    let condition = define(b, x, |b, x| vec![x[0].with("Greater", b.int(0))]);
    let call = b.call(op).list(x.to_vec()).attr("cond", condition.0);
    call.attr("body", define(b, x, body).0).output_list(x.len())
}

fn read(variable: Term<'_>) -> Term<'_> {
    let call = variable.builder().call("ReadVariableOp").input(variable);
    call.attr("dtype", DType::F64).output()
}

fn look_up<'a>(table: Term<'a>, row: Term<'a>) -> Term<'a> {
    let call = table.builder().call("ResourceGather").inputs(&[table, row]);
    call.attr("dtype", DType::F64).output()
}

fn list_op<'a>(op: &'a str, inputs: &[Term<'a>]) -> Term<'a> {
    let call = inputs[0].builder().call(op).inputs(inputs);
    call.attr("element_dtype", DType::F64).output()
}

fn truth(value: bool) -> Input {
    bools(&[value]).shaped(&[])
}

fn two_results<'a>(_: &'a Builder<'a>, x: &[Term<'a>]) -> Terms<'a> {
    let product = (x[0] * x[1]).map("Tanh");
    vec![product * x[0], (product + x[1]).map("Sin")]
}

fn other_results<'a>(_: &'a Builder<'a>, x: &[Term<'a>]) -> Terms<'a> {
    vec![x[0].map("Exp").map("Cos"), x[0]]
}

/// The count, a value and a factor.
fn decay<'a>(_: &'a Builder<'a>, x: &[Term<'a>]) -> Terms<'a> {
    vec![x[0] - 1.0, (x[1] * x[2] + 0.3).map("Tanh"), x[2]]
}

fn calls() -> Vec<Case> {
    let pair = || [real(&[2, 3]), real(&[3])];
    let by = |op| formula(op, pair(), move |b, x| call(b, op, x, two_results));
    vec![
        by("PartitionedCall"),
        by("StatefulPartitionedCall"),
        formula("one result of two", pair(), |b, x| {
            call_by_name(b, x, two_results)
        })
        .outputs(&[1]),
        formula("calls in calls", pair(), |b, x| {
            call_by_name(b, x, |b, x| {
                let first = call_by_name(b, x, two_results);
                call(b, "PartitionedCall", &[first[1], x[1]], two_results)
            })
        }),
        formula("a tensor passed twice", [real(&[3])], |b, x| {
            call_by_name(b, &[x[0], x[0]], |_, x| vec![x[0], x[0], x[0] * x[1]])
        }),
        formula(
            "variables in a call",
            [real(&[3]).variable(), real(&[4, 3]).variable()],
            |b, x| {
                call(b, "StatefulPartitionedCall", x, |b, x| {
                    vec![(read(x[0]) * look_up(x[1], b.vector(&[3, 0, 3]))).map("Sin")]
                })
            },
        ),
        formula("rows into a call", [real(&[4, 2])], |b, x| {
            let table = call_by_name(b, x, |_, x| vec![x[0].map("Sin").map("Sin")])[0];
            vec![b.apply("GatherV2", &[table, b.vector(&[1, 1, 2]), b.int(0)])]
        }),
        formula(
            "SymbolicGradient",
            [real(&[3]), real(&[3]), real(&[3]), real(&[3])],
            |b, x| {
                let call = b.call("SymbolicGradient").list(x.to_vec());
                let call = call.attr("f", define(b, &x[..2], two_results).0);
                call.attr("Tout", vec![DType::F64; 2]).output_list(2)
            },
        ),
    ]
}

fn branches() -> Vec<Case> {
    let mut cases = Vec::new();
    for (op, taken) in [("If", true), ("StatelessIf", false)] {
        cases.push(formula(
            op,
            [truth(taken), real(&[2, 3]), real(&[3])],
            move |b, x| choose(b, op, x, &[two_results, other_results]),
        ));
    }
    for (op, index) in [("Case", 1), ("StatelessCase", 7)] {
        cases.push(formula(
            op,
            [int(index), real(&[3]), real(&[3])],
            move |b, x| {
                choose(
                    b,
                    op,
                    x,
                    &[other_results, two_results, |_, x| {
                        vec![x[1] * x[1] * x[1], x[0]]
                    }],
                )
            },
        ));
    }
    for index in 0..3 {
        let inputs = || {
            [
                int(index),
                real(&[4, 2]).variable(),
                real(&[4, 2]).variable(),
            ]
        };
        cases.push(formula(
            "rows, wholes and nothing from branches",
            inputs(),
            |b, x| {
                let formulas: [Formula; 3] = [
                    |b, x| {
                        vec![
                            (look_up(x[0], b.vector(&[2, 2])) * look_up(x[1], b.int(1))).map("Sin"),
                        ]
                    },
                    |b, x| vec![(look_up(x[0], b.vector(&[3i64])) * read(x[1])).map("Sin")],
                    |_, x| vec![read(x[1]).map("Sin")],
                ];
                choose(b, "Case", x, &formulas)
            },
        ));
    }
    for taken in [true, false] {
        cases.push(formula(
            "a loop in a branch",
            [truth(taken), int(2), real(&[2]), real(&[2])],
            |b, x| {
                let looping: Formula = |b, x| vec![repeat(b, "While", x, decay)[1]];
                choose(b, "If", x, &[looping, |_, x| vec![x[1].map("Sin") * x[2]]])
            },
        ));
        let switching = formula(
            "Switch and Merge",
            [truth(taken), real(&[3]), real(&[3])],
            |b, x| {
                let [x, y] =
                    [x[1], x[2]].map(|data| b.call("Switch").inputs(&[data, x[0]]).outputs::<2>());
                let sides = [
                    x[0].map("Sin") + x[0].map("Sign"),
                    (x[1] * y[1]).map("Tanh"),
                ];
                vec![b.call("Merge").list(sides).output()]
            },
        );
        cases.push(switching.graph_only());
        let references = formula(
            "RefSwitch and RefMerge",
            [truth(taken), real(&[3]).reference(), real(&[3]).reference()],
            |b, x| {
                let [x, y] = [x[1], x[2]]
                    .map(|data| b.call("RefSwitch").inputs(&[data, x[0]]).outputs::<2>());
                vec![b.call("RefMerge").list([x[0], y[1]]).output().map("Sin")]
            },
        );
        cases.push(references.graph_only());
    }
    cases
}

fn loops() -> Vec<Case> {
    let by = |op, count| {
        formula(op, [int(count), real(&[2]), real(&[2])], move |b, x| {
            repeat(b, op, x, decay)
        })
    };
    let mut cases = vec![
        by("While", 3),
        by("StatelessWhile", 1),
        by("While", 0),
        formula(
            "variables that take turns",
            [int(3), real(&[2]).fixed(), real(&[2]).fixed(), real(&[2])],
            |b, x| {
                repeat(b, "While", x, |_, x| {
                    vec![x[0] - 1.0, x[2].map("Sin"), x[3] * x[2], x[3].map("Cos")]
                })
            },
        )
        .outputs(&[1]),
        formula(
            "a variable that is overwritten",
            [int(2), real(&[3]), real(&[2])],
            |b, x| {
                repeat(b, "While", x, |_, x| {
                    vec![x[0] - 1.0, x[2].map("Sin"), x[2].map("Exp")]
                })
            },
        ),
        formula("a variable that grows", [int(2), real(&[2])], |b, x| {
            repeat(b, "While", x, |b, x| {
                let joined = b.call("ConcatV2").list([x[1], x[1].map("Sin")]);
                vec![x[0] - 1.0, joined.input(b.int(0)).output()]
            })
        }),
        formula(
            "a loop in a loop",
            [int(3), real(&[2]), real(&[2])],
            |b, x| {
                repeat(b, "While", x, |b, x| {
                    vec![x[0] - 1.0, repeat(b, "While", x, decay)[1] * x[1], x[2]]
                })
            },
        ),
        formula(
            "a branch in a loop",
            [int(3), real(&[2]), real(&[2])],
            |b, x| {
                repeat(b, "While", x, |b, x| {
                    let inputs = [x[0].with("Equal", b.int(2)), x[1], x[2]];
                    let next = choose(b, "If", &inputs, &[two_results, other_results]);
                    vec![x[0] - 1.0, next[0] + next[1], x[2]]
                })
            },
        ),
        formula(
            "a recurrent layer",
            [real(&[3, 2]), real(&[2]), real(&[2]).variable()],
            |b, x| {
                let (any_shape, count) = (b.int(-1), b.int(3));
                let steps = x[0].with("TensorListFromTensor", any_shape);
                let results = list_op("TensorListReserve", &[any_shape, count]);
                let last = call_by_name(b, &[count, steps, results, x[1], x[2]], |b, x| {
                    repeat(b, "While", x, |b, x| {
                        let index = x[0] - 1.0;
                        let input = list_op("TensorListGetItem", &[x[1], index, b.int(-1)]);
                        let state = (x[3] * read(x[4]) + input).map("Tanh");
                        vec![
                            index,
                            x[1],
                            list_op("TensorListSetItem", &[x[2], index, state]),
                            state,
                            x[4],
                        ]
                    })
                });
                vec![list_op("TensorListStack", &[last[2], any_shape]), last[3]]
            },
        ),
    ];
    for count in [0, 3] {
        cases.push(formula(
            "look-ups in a loop",
            [int(count), real(&[2]), real(&[4, 2]).variable()],
            |b, x| {
                repeat(b, "While", x, |_, x| {
                    vec![x[0] - 1.0, (x[1] * look_up(x[2], x[0])).map("Sin"), x[2]]
                })
            },
        ));
    }
    cases
}

pub fn cases() -> Vec<Case> {
    let all = [calls(), branches(), loops()].into_iter().flatten();
    all.map(Case::twice).collect()
}
