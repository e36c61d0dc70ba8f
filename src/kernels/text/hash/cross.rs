//! Crossed features: for each row, every choice of one value from each column.

use millrace_exec::{Context, Inputs, Kernel, Registry, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_kernels_core::array::geometry::scalar;
use millrace_kernels_core::{grow::Grow, printf::Format, types};
use millrace_tensor::{
    Bool, DType, PartialShape, Result, TString, Tensor, bail, ensure, error, to_size,
};

use super::functions::{chain, fingerprint, keyed};
use super::key_of;
use crate::each::{map, quoted};
use crate::rows::{Rows, any_vector, sparse_shapes, splits_shape};

const SEPARATOR: &[u8] = b"_X_";
const VALUE_TYPES: &[DType] = &[DType::I64, DType::String];

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("SparseCross")
        .types("out_type", VALUE_TYPES)
        .types("internal_type", VALUE_TYPES)
        .kernel(sparse_cross);
    registry.op("SparseCrossV2").kernel(sparse_text);
    registry.op("SparseCrossHashed").kernel(sparse_hashes);
    for op in ["SparseCross", "SparseCrossV2", "SparseCrossHashed"] {
        registry.op(op).shape(|_| Ok(sparse_shapes(Some(2)).into()));
    }
    registry
        .op("RaggedCross")
        .types("out_values_type", VALUE_TYPES)
        .types("out_row_splits_type", types::INDICES)
        .shape(ragged_shapes)
        .kernel(ragged_cross);
}

/// Strings or integers, in rows.
struct Column<'a> {
    values: &'a Tensor,
    rows: Rows,
    is_sparse: bool,
}

impl<'a> Column<'a> {
    fn dense(values: &'a Tensor) -> Result<Self> {
        let [count, width] = values.dims("a dense input")?;
        let mut rows = Rows::with_capacity(count)?;
        (0..count).try_for_each(|_| rows.push(width))?;
        Ok(Self {
            values,
            rows,
            is_sparse: false,
        })
    }

    fn ragged(values: &'a Tensor, splits: &Tensor) -> Result<Self> {
        let [total] = values.dims("the ragged values")?;
        splits.dims::<1>("the row splits")?;
        Ok(Self {
            values,
            rows: Rows::from_splits(splits, total)?,
            is_sparse: false,
        })
    }

    /// As in TensorFlow, the values end at the first whose row is out of order or out of range.
    fn sparse(indices: &Tensor, values: &'a Tensor, shape: &Tensor) -> Result<Self> {
        let [total] = values.dims("the sparse values")?;
        ensure!(
            **indices.shape() == [total, 2] && **shape.shape() == [2],
            "a sparse matrix of {total} values has indices of shape {} and a shape of shape {}",
            indices.shape(),
            shape.shape()
        );
        let count = to_size(shape.values::<i64>()?[0])?;
        let (pairs, _) = indices.values::<i64>()?.as_chunks::<2>();
        let mut rows = Rows::with_capacity(count)?;
        for row in 0..count as i64 {
            let rest = pairs[rows.total()..].iter();
            rows.push(rest.take_while(|pair| pair[0] == row).count())?;
        }
        Ok(Self {
            values,
            rows,
            is_sparse: true,
        })
    }

    /// Integers stand for themselves.
    fn fingerprints(&self, cx: &Context<'_>) -> Result<Tensor> {
        match self.values.dtype() {
            DType::String => map(cx, self.values, 1, |text| Ok(fingerprint(text))),
            _ => Ok(self.values.clone()),
        }
    }
}

struct Crosses<'a> {
    columns: Vec<Column<'a>>,
    rows: Rows,
}

impl<'a> Crosses<'a> {
    fn new(columns: Vec<Column<'a>>) -> Result<Self> {
        let count = columns.first().map_or(0, |column| column.rows.count());
        for other in columns.iter().map(|column| column.rows.count()) {
            ensure!(other == count, "Expected batch size {count} got {other}");
        }
        let mut rows = Rows::with_capacity(count)?;
        for row in 0..count {
            let sizes = columns.iter().map(|column| column.rows.row(row).len());
            rows.push(sizes.fold(1, usize::saturating_mul))?;
        }
        Ok(Self { columns, rows })
    }

    /// From the inputs of a sparse op: all indices, all values, all shapes, then the dense ones.
    fn of_sparse(inputs: &'a Inputs<'_>, [sparse, dense]: [usize; 2]) -> Result<Self> {
        let part = |kind: usize, index: usize| &inputs[kind * sparse + index];
        let columns = (0..sparse)
            .map(|index| Column::sparse(part(0, index), part(1, index), part(2, index)))
            .chain((0..dense).map(|index| Column::dense(part(3, index))));
        Self::new(columns.collect::<Result<_>>()?)
    }

    /// Calls `write` with each result and the index of its value in each column.
    fn fill<T>(
        &self,
        results: &mut [T],
        mut write: impl FnMut(&[usize], &mut T) -> Result<()>,
    ) -> Result<()> {
        let mut choice = Vec::new();
        for (row, range) in self.rows.iter().enumerate() {
            choice.clear();
            choice.extend(self.columns.iter().map(|column| column.rows.row(row).start));
            for result in &mut results[range] {
                write(&choice, result)?;
                for (index, column) in choice.iter_mut().zip(&self.columns).rev() {
                    let values = column.rows.row(row);
                    *index += 1;
                    if *index < values.end {
                        break;
                    }
                    *index = values.start;
                }
            }
        }
        Ok(())
    }

    fn joined(&self, cx: &Context<'_>, separator: &[u8]) -> Result<Tensor> {
        let (mut output, mut text) = (cx.alloc(DType::String, &[self.rows.total()])?, Vec::new());
        self.fill(output.values_mut()?, |choice, result| {
            text.clear();
            for (position, (&index, column)) in choice.iter().zip(&self.columns).enumerate() {
                if position > 0 {
                    text.put_all(separator)?;
                }
                match column.values.dtype() {
                    DType::String => {
                        text.put_all(column.values.values::<TString>()?[index].as_bytes())?;
                    }
                    _ => Format::default().signed(&mut text, column.values.values()?[index])?,
                }
            }
            TString::new(&text).map(|text| *result = text)
        })?;
        Ok(output)
    }

    /// Chains the words that `hash` gives for each column's values, after `seed` if there is one.
    fn hashed(
        &self,
        cx: &Context<'_>,
        seed: Option<u64>,
        buckets: i64,
        hash: &dyn Fn(&Column<'_>) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let buckets = if buckets > 0 { buckets } else { i64::MAX } as u64;
        let hashes = self.columns.iter().map(hash).collect::<Result<Vec<_>>>()?;
        let hashes = (hashes.iter().map(Tensor::cells::<u64>)).collect::<Result<Vec<_>>>()?;
        let mut output = cx.alloc(DType::I64, &[self.rows.total()])?;
        self.fill(output.values_mut()?, |choice, result| {
            let words = choice.iter().zip(&hashes).map(|(&index, all)| all[index]);
            let word = seed.into_iter().chain(words).reduce(chain).unwrap_or(0);
            *result = (word % buckets) as i64;
            Ok(())
        })?;
        Ok(output)
    }
}

/// What `SparseCross` and `RaggedCross` make of each choice. As in TensorFlow the type of the
/// output decides, and `hashed_output` only repeats it.
#[derive(Clone, Copy)]
enum Outcome {
    Text,
    Hash { key: i64, buckets: i64 },
}

impl Outcome {
    fn new(attrs: &Attrs, type_attr: &str) -> Result<Self> {
        Ok(match attrs.dtype(type_attr)? {
            DType::String => Self::Text,
            _ => Self::Hash {
                key: attrs.int("hash_key")?,
                buckets: attrs.int("num_buckets")?,
            },
        })
    }

    fn values(self, cx: &Context<'_>, crosses: &Crosses<'_>) -> Result<Tensor> {
        match self {
            Self::Text => crosses.joined(cx, SEPARATOR),
            Self::Hash { key, buckets } => {
                crosses.hashed(cx, Some(key as u64), buckets, &|c| c.fingerprints(cx))
            }
        }
    }
}

/// The numbers of sparse and of dense inputs.
fn sparse_counts(attrs: &Attrs) -> Result<[usize; 2]> {
    let (sparse, values) = (attrs.int("N")?, attrs.dtypes("sparse_types")?.len());
    ensure!(
        sparse == values as i64,
        "there are {sparse} lists of indices for {values} of values"
    );
    Ok([values, attrs.dtypes("dense_types")?.len()])
}

fn sparse_cross(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let attrs = setup.attrs();
    let (counts, outcome) = (sparse_counts(attrs)?, Outcome::new(attrs, "out_type")?);
    let dtypes = [attrs.dtypes("sparse_types")?, attrs.dtypes("dense_types")?].concat();
    ensure!(
        attrs.dtype("internal_type")? == DType::I64 || !dtypes.contains(&DType::I64),
        "the internal type is string, but an input is int64"
    );
    kernel(move |cx, inputs| {
        let crosses = Crosses::of_sparse(inputs, counts)?;
        let values = outcome.values(cx, &crosses)?;
        Ok(crosses.rows.sparse(cx, values)?.into())
    })
}

fn sparse_text(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let counts = sparse_counts(setup.attrs())?;
    kernel(move |cx, inputs| {
        let crosses = Crosses::of_sparse(inputs, counts)?;
        let values = crosses.joined(cx, inputs[inputs.count() - 1].text("sep")?)?;
        Ok(crosses.rows.sparse(cx, values)?.into())
    })
}

fn sparse_hashes(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let counts = sparse_counts(setup.attrs())?;
    kernel(move |cx, inputs| {
        let crosses = Crosses::of_sparse(inputs, counts)?;
        let [buckets, is_strong, salt] = [3, 2, 1].map(|back| &inputs[inputs.count() - back]);
        let is_strong = is_strong.item::<Bool>("strong_hash")?.get();
        let key = key_of(salt.values()?)?;
        let hash = |bytes: &[u8]| match is_strong {
            true => keyed(key, bytes),
            false => fingerprint(bytes),
        };
        let values = crosses.hashed(cx, None, scalar(buckets, "num_buckets")?, &|column| {
            match column.values.dtype() {
                DType::String => map(cx, column.values, 2, |text| Ok(hash(text))),
                // TensorFlow hashes only the low half of an integer.
                _ if column.is_sparse || is_strong => {
                    let mut words = column.values.copy()?;
                    (words.cells_mut::<u64>()?.iter_mut())
                        .for_each(|word| *word = hash(&word.to_le_bytes()[..4]));
                    Ok(words)
                }
                _ => Ok(column.values.clone()),
            }
        })?;
        Ok(crosses.rows.sparse(cx, values)?.into())
    })
}

/// The inputs that make one column of `RaggedCross`.
enum Source {
    Ragged([usize; 2]),
    Sparse([usize; 3]),
    Dense(usize),
}

fn ragged_sources(attrs: &Attrs) -> Result<Vec<Source>> {
    let len = |name| attrs.dtypes(name).map(<[_]>::len);
    let (ragged, sparse) = (len("ragged_values_types")?, len("sparse_values_types")?);
    ensure!(
        len("ragged_splits_types")? == ragged && attrs.int("Nsparse")? == sparse as i64,
        "the lists of values, splits and indices differ in length"
    );
    let (first_sparse, first_dense) = (2 * ragged, 2 * ragged + 3 * sparse);
    let mut left = [0..ragged, 0..sparse, 0..len("dense_types")?];
    let order = attrs.bytes("input_order")?;
    let misfit = || {
        let order = quoted(order);
        error!(
            InvalidArgument,
            "input_order {order} does not fit the inputs"
        )
    };
    let mut sources = Vec::new();
    for letter in order {
        let source = match letter {
            b'R' => left[0].next().map(|at| Source::Ragged([at, ragged + at])),
            b'S' => (left[1].next())
                .map(|at| Source::Sparse([0, 1, 2].map(|part| first_sparse + part * sparse + at))),
            b'D' => left[2].next().map(|at| Source::Dense(first_dense + at)),
            _ => bail!(InvalidArgument, "input_order may hold only R, S and D"),
        };
        sources.push(source.ok_or_else(misfit)?);
    }
    match left.iter().all(|rest| rest.is_empty()) {
        true => Ok(sources),
        false => Err(misfit()),
    }
}

fn ragged_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let rows = (ragged_sources(cx.attrs())?.iter()).find_map(|source| match *source {
        Source::Ragged([_, splits]) => cx.shape(splits).dim(0)?.checked_sub(1),
        Source::Sparse(_) => None,
        Source::Dense(values) => cx.shape(values).dim(0),
    });
    Ok(vec![any_vector(), splits_shape(rows)])
}

fn ragged_cross(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let attrs = setup.attrs();
    let sources = ragged_sources(attrs)?;
    let outcome = Outcome::new(attrs, "out_values_type")?;
    let splits_type = attrs.dtype("out_row_splits_type")?;
    kernel(move |cx, inputs| {
        let columns = sources.iter().map(|source| match *source {
            Source::Ragged([values, splits]) => Column::ragged(&inputs[values], &inputs[splits]),
            Source::Sparse([indices, values, shape]) => {
                Column::sparse(&inputs[indices], &inputs[values], &inputs[shape])
            }
            Source::Dense(values) => Column::dense(&inputs[values]),
        });
        let crosses = Crosses::new(columns.collect::<Result<_>>()?)?;
        let splits = crosses.rows.splits(cx, splits_type)?;
        Ok([outcome.values(cx, &crosses)?, splits].into())
    })
}
