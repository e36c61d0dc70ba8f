//! The types and shapes that a node asks of a record's features.

use millrace_graph::Attrs;
use millrace_tensor::{DType, Dim, PartialShape, Result, Shape, bail, ensure};

use crate::rows::{any_vector, extended, sparse_shapes, splits_shape};

/// A feature that becomes an ordinary tensor.
pub(super) struct Dense {
    pub(super) dtype: DType,
    /// The shape of a record's values; if `is_padded`, of each of their steps.
    pub(super) shape: Shape,
    pub(super) is_padded: bool,
}

impl Dense {
    fn new(dtype: DType, declared: &PartialShape) -> Result<Self> {
        let is_padded = matches!(declared.dims(), Some([None, ..]));
        let fixed = declared.dims().map(|dims| &dims[usize::from(is_padded)..]);
        match fixed.and_then(|dims| PartialShape::new(dims.iter().copied()).to_shape()) {
            Some(shape) => Ok(Self {
                dtype,
                shape,
                is_padded,
            }),
            None => bail!(
                InvalidArgument,
                "only the first size of a dense feature may be unknown, but it has shape {declared}"
            ),
        }
    }
}

/// The features of an `Example`, or the context or the lists of a `SequenceExample`. Their keys
/// and their outputs are in the order of these fields.
pub(super) struct Schema {
    pub(super) sparse: Vec<DType>,
    pub(super) dense: Vec<Dense>,
    /// The types of the values and of the splits.
    pub(super) ragged: Vec<(DType, DType)>,
    /// What the names of the attributes start with.
    pub(super) prefix: &'static str,
}

impl Schema {
    pub(super) fn new(attrs: &Attrs, prefix: &'static str, dense_types: &str) -> Result<Self> {
        // The older ops have no ragged features.
        let types = |name| attrs.dtypes(&format!("{prefix}{name}")).unwrap_or_default();
        let (sparse, dense) = (types("sparse_types"), attrs.dtypes(dense_types)?);
        let (ragged, splits) = (types("ragged_value_types"), types("ragged_split_types"));
        let shapes = attrs.shapes(&format!("{prefix}dense_shapes"))?;
        ensure!(
            shapes.len() == dense.len() && splits.len() == ragged.len(),
            "each dense feature needs one shape, and each ragged one a type of splits"
        );
        for (name, len) in [
            ("num_sparse".to_owned(), sparse.len()),
            (format!("N{prefix}sparse"), sparse.len()),
            (format!("N{prefix}dense"), dense.len()),
        ] {
            let count = attrs.int(&name).unwrap_or(len as i64);
            ensure!(count == len as i64, "{name} is {count}, for {len} types");
        }
        Ok(Self {
            sparse: sparse.to_vec(),
            dense: (dense.iter().zip(shapes))
                .map(|(&dtype, shape)| Dense::new(dtype, shape))
                .collect::<Result<_>>()?,
            ragged: ragged.iter().copied().zip(splits.iter().copied()).collect(),
            prefix,
        })
    }

    /// The numbers of sparse, dense and ragged features.
    pub(super) fn counts(&self) -> [usize; 3] {
        [self.sparse.len(), self.dense.len(), self.ragged.len()]
    }

    /// Appends the shapes of the outputs, for records in the shape `batch`.
    pub(super) fn shapes(&self, batch: &PartialShape, kind: Kind, out: &mut Vec<PartialShape>) {
        let is_list = kind != Kind::Features;
        let rank = batch.rank().map(|rank| rank + 1 + usize::from(is_list));
        let repeat = |out: &mut Vec<_>, shape, count| out.extend(vec![shape; count]);
        for shape in sparse_shapes(rank) {
            repeat(out, shape, self.sparse.len());
        }
        for dense in &self.dense {
            let steps = (dense.is_padded || is_list).then_some(None);
            let sizes = steps
                .into_iter()
                .chain(dense.shape.iter().copied().map(Some));
            out.push(extended(batch, &sizes.collect::<Vec<Dim>>()));
        }
        if kind == Kind::ListsWithLengths {
            repeat(out, batch.clone(), self.dense.len());
        }
        repeat(out, any_vector(), self.ragged.len());
        repeat(out, splits_shape(batch.dim(0)), self.ragged.len());
        if is_list {
            repeat(out, any_vector(), self.ragged.len());
        }
    }
}

/// What the keys of a [`Schema`] name.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Features,
    Lists,
    /// The number of steps in each dense list is an output too.
    ListsWithLengths,
}
