//! The small questions that rewrites ask of a program. They look at structure, never at names.

use millrace_exec::{Editor, Node, Program, Value};
use millrace_tensor::{DType, PartialShape};
use smallvec::SmallVec;

pub(super) const ADD: &[&str] = &["AddV2", "Add"];
pub(super) const DIV: &[&str] = &["RealDiv", "Div"];
pub(super) const MUL: &[&str] = &["Mul"];
pub(super) const RESHAPES: &[&str] = &["Reshape", "Squeeze", "ExpandDims"];
pub(super) const PRODUCTS: &[&str] = &["BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"];

/// The node that makes `value` as its first output, if that is a float and the op is among `ops`.
pub(super) fn made_by<'a>(program: &'a Program, value: Value, ops: &[&str]) -> Option<&'a Node> {
    let node = program.node(value.node);
    (ops.contains(&node.op()) && value.index() == 0 && program.dtype(value) == DType::F32)
        .then_some(node)
}

/// The inputs of that node.
pub(super) fn operands<const N: usize>(
    program: &Program,
    value: Value,
    ops: &[&str],
) -> Option<[Value; N]> {
    made_by(program, value, ops)?.inputs().try_into().ok()
}

/// What `found` makes of the operands of a commutative op, in whichever order suits it.
pub(super) fn either<T>(
    program: &Program,
    value: Value,
    ops: &[&str],
    found: impl Fn(Value, Value) -> Option<T>,
) -> Option<T> {
    let [a, b] = operands(program, value, ops)?;
    found(a, b).or_else(|| found(b, a))
}

/// The value of a constant float of rank 0, which broadcasts without changing any shape.
pub(super) fn scalar(program: &Program, value: Value) -> Option<f32> {
    let constant = program
        .constant(value)
        .filter(|constant| constant.shape().rank() == 0)?;
    constant.tensor().ok()?.item("a scalar").ok().copied()
}

/// The elements of a constant list of integers.
pub(super) fn ints(program: &Program, value: Value) -> Option<SmallVec<[i64; 8]>> {
    program.constant(value)?.tensor().ok()?.ints().ok()
}

/// The size of the last dimension.
pub(super) fn width(shape: &PartialShape) -> Option<usize> {
    *shape.dims()?.last()?
}

/// Whether `vector` has one element for each column of `matrix`, and broadcasts over its rows.
pub(super) fn is_per_column(vector: &PartialShape, matrix: &PartialShape) -> bool {
    let (Some(vector), Some(rank)) = (vector.to_shape(), matrix.rank()) else {
        return false;
    };
    (1..=rank).contains(&vector.rank())
        && width(matrix) == Some(vector.elements())
        && vector.last() == Some(&vector.elements())
}

/// Whether channels are the last dimension of the node's images.
pub(super) fn is_channels_last(node: &Node) -> bool {
    matches!(node.attrs().string("data_format"), Ok("NHWC" | "NDHWC"))
}

/// The operands of an addition, which a valid `BiasAdd` with channels last is too.
pub(super) fn addition(program: &Program, value: Value) -> Option<[Value; 2]> {
    operands(program, value, ADD).or_else(|| {
        let [x, bias] = operands(program, value, &["BiasAdd"])?;
        let (shape, bias_shape) = (program.shape(x), program.shape(bias));
        let is_valid =
            shape.rank()? >= 2 && bias_shape.rank()? == 1 && is_per_column(bias_shape, shape);
        (is_valid && is_channels_last(program.node(value.node))).then_some([x, bias])
    })
}

/// The first output of the editor's current node, if it has one and that is a float.
pub(super) fn float_output(editor: &Editor<'_>) -> Option<Value> {
    (editor.current().outputs().first()?.dtype == DType::F32).then(|| editor.output(0))
}
