//! The datasets that tune how TensorFlow runs a pipeline, and leave its elements as they are.

use millrace_tensor::{Result, ensure};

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
    ("RewriteDataset", rewrite),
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

/// The one rewrite that there is concerns only how the tf.data service splits a dataset.
fn rewrite(op: &mut Operands<'_>) -> Result<Recipe> {
    let (recipe, name) = (unchanged(op)?, op.string("rewrite_name")?);
    ensure!(
        name == b"replicate_on_split",
        "there is no rewrite '{}'",
        name.escape_ascii()
    );
    Ok(recipe)
}
