//! The datasets that tune how TensorFlow runs a pipeline, and leave its elements as they are.

use millrace_tensor::Result;

use super::{Operands, Ops, Recipe};

pub(super) const OPS: Ops = &[
    ("FinalizeDataset", unchanged),
    ("MaxIntraOpParallelismDataset", threads),
    ("ModelDataset", unchanged),
    ("NonSerializableDataset", unchanged),
    ("OptimizeDataset", unchanged),
    ("OptimizeDatasetV2", unchanged),
    ("OptionsDataset", unchanged),
    ("PrefetchDataset", prefetch),
    ("PrivateThreadPoolDataset", threads),
];

fn unchanged(op: &mut Operands<'_>) -> Result<Recipe> {
    Ok(op.dataset()?.recipe)
}

fn prefetch(op: &mut Operands<'_>) -> Result<Recipe> {
    let recipe = unchanged(op)?;
    op.tunable(0, "buffer_size")?;
    Ok(Recipe {
        is_shuffle: false,
        ..recipe
    })
}

fn threads(op: &mut Operands<'_>) -> Result<Recipe> {
    let recipe = unchanged(op)?;
    op.at_least(0, "the number of threads")?;
    Ok(recipe)
}
