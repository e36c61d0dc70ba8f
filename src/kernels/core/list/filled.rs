//! The shape of a list that a loop fills, which specialises the layers after a recurrent one.

use millrace_exec::{Editor, Program, Value};
use millrace_tensor::{PartialShape, Result};

use super::TensorList;

/// The rule of `TensorListStack`.
pub(super) fn refine_stack(editor: &mut Editor<'_>) -> Result<()> {
    let known = editor.shape(editor.output(0));
    if let Some(shape) = stacked(editor, editor.input(0)).and_then(|shape| shape.merge(known).ok())
    {
        editor.set_shape(0, shape);
    }
    Ok(())
}

/// A list that is reserved before a loop and only set inside it keeps its length, and all its
/// elements have the shape of the item that the body sets.
fn stacked(program: &Program, list: Value) -> Option<PartialShape> {
    let node = program.node(list.node);
    let ("While" | "StatelessWhile", [_, body]) = (node.op(), node.bodies()) else {
        return None;
    };
    // With its length known, the `TensorListReserve` has been folded.
    let reserved = program
        .constant(*node.inputs().get(list.index())?)?
        .tensor()
        .ok()?;
    let reserved: &TensorList = reserved.object().ok()?;
    let set = body.node(body.results().get(list.index())?.node);
    let is_filled = reserved.len() > 0
        && reserved.set_elements().next().is_none()
        && set.op() == "TensorListSetItem"
        && set.inputs().first() == body.arguments().get(list.index())
        && !set.attrs().bool("resize_if_index_out_of_bounds").ok()?;
    let (len, &item) = (reserved.len(), set.inputs().get(2).filter(|_| is_filled)?);
    Some(PartialShape::new(
        [&[Some(len)], body.shape(item).dims()?].concat(),
    ))
}
