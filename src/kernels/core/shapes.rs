//! Shape rules that many families share.

use millrace_graph::ShapeContext;
use millrace_tensor::{PartialShape, Result};

/// Each output has the shape of the input with the same index.
pub fn unchanged(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok((0..cx.output_count())
        .map(|index| cx.shape(index).clone())
        .collect())
}

/// Every output is a scalar.
pub fn scalars(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok(vec![PartialShape::scalar(); cx.output_count()])
}
