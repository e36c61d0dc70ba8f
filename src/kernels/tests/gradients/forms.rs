//! What finite differences cannot show: what a gradient costs, how ties share it, and refusals.

use millrace_exec::{Callable, RunControl, Runtime, RuntimeOptions, Workspace};
use millrace_graph::{Graph, Output};
use millrace_kernels::registry;
use millrace_tape::{Builder, Gradient, GraphEmitter, Term, add_sliced_gradients};
use millrace_tensor::{Code, DType, PartialShape, Result, Tensor};

/// A graph with the gradient of a `y` by an `x`, which `formula` gives as `[x, y]`.
fn differentiate(
    formula: impl for<'a> Fn(&'a Builder<'a>) -> [Term<'a>; 2],
) -> Result<(Graph, Gradient<Output>)> {
    let mut graph = Graph::new(registry().ops().clone());
    let emitter = GraphEmitter::new(&mut graph, "");
    let builder = Builder::new(&emitter);
    let [x, y] = formula(&builder).map(|term| emitter.output(term.checked().unwrap()));
    let gradients = add_sliced_gradients(&mut graph, None, &[y], &[x], None)?;
    Ok((graph, gradients[0].unwrap()))
}

fn evaluate(graph: &Graph, output: Output) -> Result<Tensor> {
    let options = RuntimeOptions {
        threads: 1,
        optimize: false,
    };
    let (runtime, mut results) = (Runtime::new(registry().clone(), options), Vec::new());
    let (control, mut workspace) = (RunControl::default(), Workspace::default());
    Callable::from_graph(&runtime, graph, &[], &[output], &[])?.run(
        &runtime,
        &control,
        &mut workspace,
        &[],
        &mut results,
    )?;
    Ok(results.remove(0))
}

fn dense(formula: impl for<'a> Fn(&'a Builder<'a>) -> [Term<'a>; 2]) -> Result<Vec<f32>> {
    let (graph, Gradient::Dense(whole)) = differentiate(formula)? else {
        panic!("the gradient is row slices");
    };
    Ok(evaluate(&graph, whole)?.values()?.to_vec())
}

fn declare<'a>(builder: &'a Builder<'a>, op: &'a str, dims: &[i64]) -> Term<'a> {
    let call = builder.call(op).attr("dtype", DType::F32);
    (call.attr("shape", PartialShape::from_i64(dims).unwrap())).output()
}

#[test]
fn the_gradient_of_an_embedding_holds_only_the_rows_that_were_read() {
    type Lookup = for<'a> fn(Term<'a>, Term<'a>) -> Term<'a>;
    fn typed<'a>(op: &'a str, inputs: &[Term<'a>]) -> Term<'a> {
        let call = inputs[0].builder().call(op).inputs(inputs);
        call.attr("dtype", DType::F32).output()
    }
    let lookups: [Lookup; 5] = [
        |table, rows| typed("ResourceGather", &[table, rows]),
        |table, rows| typed("ResourceGatherNd", &[table, rows.expand(1)]),
        |table, rows| typed("ReadVariableOp", &[table]).with("Gather", rows),
        |table, rows| {
            typed("ReadVariableOp", &[table])
                .map("Identity")
                .gather(rows, -2)
        },
        |table, rows| {
            let half = typed("ReadVariableOp", &[table]);
            half.builder().join(&[half, half]).gather(rows, 0)
        },
    ];
    for lookup in lookups {
        // The table would take 4 TB, and has no value.
        let (graph, gradient) = differentiate(|b| {
            let table = declare(b, "VarHandleOp", &[1_000_000_000, 1000]);
            [table, lookup(table, b.vector(&[7, 999_999_999, 7]))]
        })
        .unwrap();
        let Gradient::Rows {
            values, indices, ..
        } = gradient
        else {
            panic!("the gradient is dense");
        };
        assert_eq!(graph.shape(values).dim(1), Some(1000));
        assert_eq!(
            *evaluate(&graph, indices).unwrap().ints().unwrap(),
            [7, 999_999_999, 7]
        );
    }
}

#[test]
fn no_zeros_are_made_for_the_moments_of_batch_norm() {
    for name in ["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"] {
        let (graph, _) = differentiate(|b| {
            let (x, vector) = (
                declare(b, "Placeholder", &[-1, 4, 4, 3]),
                b.vector(&[1f32; 3]),
            );
            [x, b.apply(name, &[x, vector, vector, vector, vector])]
        })
        .unwrap();
        let added = graph
            .nodes()
            .iter()
            .filter(|node| node.name().starts_with("gradients/"));
        let ops: Vec<_> = added.map(|node| node.op()).collect();
        assert_eq!(ops, ["OnesLike", &name.replace("Norm", "NormGrad")]);
    }
}

#[test]
fn equal_values_share_a_gradient() {
    let nth = dense(|b| {
        let x = b.vector(&[2f32, 1.0, 2.0]);
        [x, x.with("NthElement", b.int(1))]
    });
    assert_eq!(nth.unwrap(), [0.5, 0.0, 0.5]);
    let scattered = dense(|b| {
        let (x, indices) = (
            b.vector(&[2f32, 2.0, 5.0]),
            b.vector(&[0, 1, 1, 1, 2]).expand(1),
        );
        [
            x,
            b.apply("TensorScatterMax", &[x, indices, b.vector(&[2f32; 5])]),
        ]
    });
    assert_eq!(scattered.unwrap(), [0.5, 0.25, 1.0]);
}

#[test]
fn a_prevented_gradient_gives_the_reason() {
    let error = dense(|b| {
        let (x, call) = (b.vector(&[1f32]), b.call("PreventGradient"));
        [x, call.input(x).attr("message", "it is a secret").output()]
    })
    .unwrap_err();
    assert_eq!(error.code(), Code::NotFound);
    assert!(
        error.to_string().contains("Reason: it is a secret"),
        "{error}"
    );
}

#[test]
fn a_check_of_numbers_checks_the_gradient_too() {
    let error = dense(|b| {
        let (x, call) = (b.vector(&[0f32]), b.call("CheckNumerics"));
        [
            x,
            call.input(x).attr("message", "root").output().map("Sqrt"),
        ]
    })
    .unwrap_err();
    assert!(error.to_string().contains("in gradient. root"), "{error}");
}
