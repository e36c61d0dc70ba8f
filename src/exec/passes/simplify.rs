//! Shape inference, each op's own rule, and constant folding, in one visit to a node.

use millrace_graph::{InputFacts, ShapeContext};
use millrace_tensor::{DType, PartialShape, Result, Shape, Tensor};
use smallvec::SmallVec;

use super::Editor;
use crate::plan::evaluate;
use crate::{Context, Program, RunControl, Value};

/// Folding may make a constant this large, or as large as its inputs. Beyond that, computing it
/// in each run is cheaper than keeping it in each plan.
const FOLDED_BYTES: usize = 1 << 20;

pub(super) fn simplify(editor: &mut Editor<'_>) -> Result<()> {
    infer_shapes(editor);
    if let Some(rule) = editor
        .current()
        .definition()
        .and_then(|definition| definition.simplify)
    {
        rule(editor)?;
    }
    if let Some(outputs) = fold(editor) {
        let values: SmallVec<[Value; 4]> = outputs
            .into_iter()
            .map(|output| editor.add_constant(output))
            .collect();
        editor.replace(&values);
    }
    Ok(())
}

struct Operands<'a>(&'a Program, &'a [Value]);

impl InputFacts for Operands<'_> {
    fn count(&self) -> usize {
        self.1.len()
    }

    fn dtype(&self, input: usize) -> DType {
        self.0.dtype(self.1[input])
    }

    fn shape(&self, input: usize) -> &PartialShape {
        self.0.shape(self.1[input])
    }

    fn constant(&self, input: usize) -> Option<Tensor> {
        self.0.constant(self.1[input])?.tensor().ok()
    }
}

/// A rule's error is left for the kernel to report, since the node may be in a branch that is
/// never taken.
fn infer_shapes(editor: &mut Editor<'_>) {
    let node = editor.current();
    let rule = match node.signature().filter(|_| node.is_plugin()) {
        Some(op) => editor.planner.runtime.registry().ops().shape_rule(&op.name),
        None => node
            .definition()
            .and_then(|op| Some(op.shape.as_ref()? as _)),
    };
    let Some(rule) = rule else {
        return;
    };
    // The rule of an op on references speaks of the variables, whereas the values are handles.
    if node.on_references {
        return;
    }
    let inputs = Operands(editor, node.inputs());
    if let Ok(shapes) = rule(&ShapeContext::new(
        node.attrs(),
        &inputs,
        node.outputs().len(),
    )) {
        for (output, shape) in shapes.into_iter().enumerate().take(node.outputs().len()) {
            editor.set_shape(output, shape);
        }
    }
}

/// The outputs of a pure node with constant inputs. A failure is left for the run, as above.
fn fold(editor: &Editor<'_>) -> Option<Vec<Tensor>> {
    let node = editor.current();
    if !node.is_step() || node.is_stateful || !node.bodies.is_empty() {
        return None;
    }
    // A plugin's op without outputs is there for an effect, whether or not it says so.
    if node.is_plugin() && node.outputs().is_empty() {
        return None;
    }
    let bytes = |dtype: DType, shape: &Shape| {
        shape
            .elements()
            .saturating_mul(dtype.size().unwrap_or(size_of::<Tensor>()))
    };
    let mut limit = FOLDED_BYTES;
    for &input in node.inputs() {
        let constant = editor.constant(input)?;
        limit = limit.max(bytes(constant.dtype(), constant.shape()));
    }
    let too_large = |dtype, shape: &Shape| bytes(dtype, shape) > limit;
    let mut known = node
        .outputs()
        .iter()
        .filter_map(|o| Some((o.dtype, o.shape.to_shape()?)));
    if node.has_hidden_calls() || known.any(|(dtype, shape)| too_large(dtype, &shape)) {
        return None;
    }
    let control = RunControl::default();
    let cx = Context::new(editor.planner.runtime, &control, &editor.planner.workspace);
    let outputs = evaluate(&cx, editor, node).ok()?;
    outputs
        .iter()
        .all(|output| !too_large(output.dtype(), output.shape()))
        .then_some(outputs)
}
