//! Builds small graphs for tests, and runs them with and without optimisation.

use std::sync::Arc;

use millrace_exec::{Callable, Registry, RunControl, Runtime, RuntimeOptions, Workspace};
use millrace_graph::{AttrValue, Graph, NodeId, NodeSpec, Output};
use millrace_tensor::{DType, Result, Tensor};
use once_cell::sync::Lazy;

/// This crate's ops.
pub(crate) fn registry() -> &'static Arc<Registry> {
    static REGISTRY: Lazy<Arc<Registry>> = Lazy::new(|| {
        let mut registry = Registry::default();
        crate::register(&mut registry);
        Arc::new(registry)
    });
    &REGISTRY
}

/// Attributes as tests write them: `&[("axis", 1i64.into())]`.
pub(crate) type AttrList<'a> = &'a [(&'a str, AttrValue)];

/// A float tensor.
pub(crate) fn floats(dims: &[usize], values: &[f32]) -> Tensor {
    Tensor::from_slice(dims, values).unwrap()
}

/// A float tensor of small whole numbers, whose products are exact.
pub(crate) fn ramp(dims: &[usize]) -> Tensor {
    let values: Vec<_> = (0..dims.iter().product())
        .map(|at: usize| (at * 7 % 11) as f32 - 5.0)
        .collect();
    floats(dims, &values)
}

/// Runs one op twice, on fed and on constant inputs, and checks that the two agree.
/// `inputs` is flat; list arguments share what the others leave.
pub(crate) fn run(op: &str, attrs: AttrList<'_>, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let attempt = |source: fn(&mut Net, Tensor) -> Output| {
        let mut net = Net::new();
        let inputs: Vec<_> = inputs
            .iter()
            .map(|input| source(&mut net, input.clone()))
            .collect();
        let id = net.node(op, attrs, &inputs)?;
        let outputs = 0..net.graph.node(id).output_types().len();
        net.run_with(
            &outputs.map(|index| id.output(index)).collect::<Vec<_>>(),
            &[id],
        )
    };
    let fed = attempt(Net::feed);
    assert_same(&attempt(Net::constant), &fed);
    fed.map(|(outputs, _)| outputs)
}

/// The fetched tensors, and the op of each step of the optimised plan.
type Outcome = Result<(Vec<Tensor>, Vec<String>)>;

/// A graph with the values to feed it.
pub(crate) struct Net {
    pub(crate) graph: Graph,
    feeds: Vec<(Output, Tensor)>,
}

impl Net {
    pub(crate) fn new() -> Self {
        Self {
            graph: Graph::new(registry().ops().clone()),
            feeds: Vec::new(),
        }
    }

    pub(crate) fn feed(&mut self, value: Tensor) -> Output {
        let placeholder = self.op("Placeholder", &[("dtype", value.dtype().into())], &[]);
        self.feeds.push((placeholder, value));
        placeholder
    }

    pub(crate) fn constant(&mut self, value: Tensor) -> Output {
        self.op(
            "Const",
            &[("dtype", value.dtype().into()), ("value", value.into())],
            &[],
        )
    }

    /// Adds a valid node, and returns its first output.
    pub(crate) fn op(&mut self, op: &str, attrs: AttrList<'_>, inputs: &[Output]) -> Output {
        self.node(op, attrs, inputs).unwrap().output(0)
    }

    pub(crate) fn node(
        &mut self,
        op: &str,
        attrs: AttrList<'_>,
        inputs: &[Output],
    ) -> Result<NodeId> {
        self.node_after(&[], op, attrs, inputs)
    }

    /// Adds a node with control inputs.
    pub(crate) fn node_after(
        &mut self,
        controls: &[NodeId],
        op: &str,
        attrs: AttrList<'_>,
        inputs: &[Output],
    ) -> Result<NodeId> {
        let spec = NodeSpec::new(op, &format!("n{}", self.graph.nodes().len()));
        let mut spec = controls
            .iter()
            .fold(spec, |spec, &node| spec.control_input(node));
        let signature = self.graph.functions().signature(op, self.graph.ops())?;
        let lists = signature
            .inputs
            .iter()
            .filter(|input| input.is_list())
            .count();
        let in_lists = inputs.len() + lists - signature.inputs.len();
        let mut rest = inputs;
        for input in &signature.inputs {
            let (taken, left) = rest.split_at(if input.is_list() { in_lists / lists } else { 1 });
            spec = if input.is_list() {
                spec.input_list(taken)
            } else {
                spec.input(taken[0])
            };
            rest = left;
        }
        self.graph.add_node(
            attrs
                .iter()
                .fold(spec, |spec, (k, v)| spec.attr(k, v.clone())),
        )
    }

    /// Runs with and without optimisation, and checks that the two agree.
    pub(crate) fn run_with(&self, fetches: &[Output], targets: &[NodeId]) -> Outcome {
        let (feeds, values): (Vec<_>, Vec<_>) = self.feeds.iter().map(|(o, v)| (*o, v)).unzip();
        let attempt = |optimize| {
            let options = RuntimeOptions {
                threads: 2,
                optimize,
            };
            let runtime = Runtime::new(registry().clone(), options);
            let callable = Callable::from_graph(&runtime, &self.graph, &feeds, fetches, targets)?;
            let (mut control, mut results) = (RunControl::default(), Vec::new());
            control.start_profile();
            callable.run(
                &runtime,
                &control,
                &mut Workspace::default(),
                &values,
                &mut results,
            )?;
            let records = control.profile().unwrap().records();
            Ok((
                results,
                records.iter().map(|record| record.op.clone()).collect(),
            ))
        };
        let optimized = attempt(true);
        assert_same(&optimized, &attempt(false));
        optimized
    }
}

fn assert_same(got: &Outcome, want: &Outcome) {
    match (got, want) {
        (Ok((got, _)), Ok((want, _))) => got.iter().zip(want).for_each(|(g, w)| assert_close(g, w)),
        (Err(got), Err(want)) => assert_eq!(got.code(), want.code(), "{got} / {want}"),
        _ => panic!("one way failed: {got:?} / {want:?}"),
    }
}

/// Floats may differ by 1e-4 of their own size plus the largest finite one; NaN and infinities
/// must be in the same places. Other plain types must be equal.
pub(crate) fn assert_close(got: &Tensor, want: &Tensor) {
    assert_eq!((got.dtype(), got.shape()), (want.dtype(), want.shape()));
    match want.dtype() {
        DType::F32 => {
            let (got, want) = (got.values::<f32>().unwrap(), want.values::<f32>().unwrap());
            let scale = want
                .iter()
                .filter(|w| w.is_finite())
                .fold(0.0f32, |s, w| s.max(w.abs()));
            for (index, (&g, &w)) in got.iter().zip(want).enumerate() {
                let near = w.is_finite() && (g - w).abs() <= 1e-4 * (w.abs() + scale);
                assert!(
                    near || g == w || g.is_nan() && w.is_nan(),
                    "[{index}]: {g}, not {w}"
                );
            }
        }
        DType::String => assert_eq!(got.values::<millrace_tensor::TString>(), want.values()),
        _ => assert_eq!(got.bytes().ok(), want.bytes().ok()),
    }
}
