//! From records to tensors, in two passes: one finds each wanted feature in each record, and the
//! next decodes a feature's values straight into its output.

use millrace_exec::Context;
use millrace_kernels_core::grow::Grow;
use millrace_tensor::{
    DType, Dims, Result, ResultExt, TString, Tensor, bail, ensure, try_vec, with_element,
};
use rustc_hash::FxHashMap;

use super::schema::{Dense, Kind, Schema};
use super::wire::{self, Value};
use crate::each::{cost_of, fill_rows, quoted};
use crate::rows::Rows;

/// The cost of finding and checking a feature's list, in cycles.
const FEATURE_COST: usize = 24;

/// A serialized `Feature` or `FeatureList`, if the record has it.
type Found<'a> = Option<&'a [u8]>;

/// The records of one run.
#[derive(Clone, Copy)]
pub(super) struct Batch<'a> {
    pub(super) records: &'a [TString],
    /// Empty for a single record, whose outputs have no axis for the batch.
    pub(super) dims: &'a [usize],
    /// What messages call the records; it may be empty.
    pub(super) names: &'a [TString],
}

impl Batch<'_> {
    fn place(&self, row: usize) -> String {
        match self.names.get(row) {
            Some(name) => format!("example {row}, named {}", quoted(name.as_bytes())),
            None => format!("example {row}"),
        }
    }
}

/// Where the wanted features are in each record.
pub(super) struct Located<'a> {
    cx: &'a Context<'a>,
    batch: Batch<'a>,
    keys: &'a [&'a [u8]],
    /// For each key its column, which equal keys share.
    columns: Vec<usize>,
    /// A row for each record.
    cells: Vec<Found<'a>>,
    width: usize,
}

impl<'a> Located<'a> {
    /// Searches the map in the field `number` of each record.
    pub(super) fn new(
        cx: &'a Context<'a>,
        batch: Batch<'a>,
        number: u64,
        keys: &'a [&'a [u8]],
    ) -> Result<Self> {
        let mut index = FxHashMap::with_capacity_and_hasher(keys.len(), <_>::default());
        let columns = (keys.iter().enumerate())
            .map(|(column, &key)| *index.entry(key).or_insert(column))
            .collect();
        // Records are checked even if nothing is wanted of them.
        let (width, mut cells) = (keys.len().max(1), Vec::new());
        cells.put_many(None, batch.records.len().saturating_mul(width))?;
        let cost = cost_of(batch.records, 2);
        fill_rows(cx, &mut cells, width, cost, &|rows, part| {
            for (row, cells) in rows.zip(part.chunks_exact_mut(width)) {
                let record = batch.records[row].as_bytes();
                let searched = wire::each(record, number, |map| {
                    wire::each(map, 1, |entry| {
                        let (key, value) = wire::entry(entry)?;
                        if let Some(&column) = index.get(key) {
                            cells[column] = Some(value);
                        }
                        Ok(())
                    })
                });
                searched.within(|| {
                    let (place, record) = (batch.place(row), quoted(record));
                    format!("Could not parse example input, value: {record} ({place})")
                })?;
            }
            Ok(())
        })?;
        Ok(Self {
            cx,
            batch,
            keys,
            columns,
            cells,
            width,
        })
    }

    fn columns(&self) -> impl Iterator<Item = Column<'_>> {
        (self.keys.iter().zip(&self.columns)).map(|(&key, &column)| Column {
            batch: self.batch,
            key,
            cells: self.cells.get(column..).unwrap_or_default(),
            stride: self.width,
            outer: None,
        })
    }

    /// The splits between records, of which a single record has none.
    fn record_splits(&self, rows: &Rows, dtype: DType) -> Result<Tensor> {
        match self.batch.dims {
            [] => self.cx.alloc(dtype, &[0]),
            _ => rows.splits(self.cx, dtype),
        }
    }

    /// Appends the outputs for plain features.
    pub(super) fn features<'d>(
        &self,
        schema: &Schema,
        defaults: impl Iterator<Item = &'d Tensor>,
        outputs: &mut Vec<Tensor>,
    ) -> Result<()> {
        let (cx, mut columns) = (self.cx, self.columns());
        let mut groups = Groups::new(outputs);
        for (&dtype, column) in schema.sparse.iter().zip(&mut columns) {
            let (rows, values) = column.flat(cx, dtype)?;
            groups.add(sparse(cx, self.batch, &[&rows], values)?);
        }
        groups.close();
        for ((dense, default), column) in schema.dense.iter().zip(defaults).zip(&mut columns) {
            groups.add([with_element!(dense.dtype, [f32, i64, TString], T => {
                match dense.is_padded {
                    true => column.padded::<T>(cx, dense, default),
                    false => column.fixed::<T>(cx, dense, default),
                }
            })?]);
        }
        groups.close();
        for (&(dtype, splits), column) in schema.ragged.iter().zip(columns) {
            let (rows, values) = column.flat(cx, dtype)?;
            groups.add([values, self.record_splits(&rows, splits)?]);
        }
        groups.close();
        Ok(())
    }

    /// Appends the outputs for feature lists. `may_lack` is asked about each dense one.
    pub(super) fn lists(
        &self,
        schema: &Schema,
        kind: Kind,
        may_lack: &dyn Fn(usize, &[u8]) -> bool,
        outputs: &mut Vec<Tensor>,
    ) -> Result<()> {
        let (cx, mut columns) = (self.cx, self.columns());
        let mut groups = Groups::new(outputs);
        for (&dtype, column) in schema.sparse.iter().zip(&mut columns) {
            let (outer, steps) = column.steps(true)?;
            let (inner, values) = column.of_steps(&outer, &steps).flat(cx, dtype)?;
            groups.add(sparse(cx, self.batch, &[&outer, &inner], values)?);
        }
        groups.close();
        for ((index, dense), column) in schema.dense.iter().enumerate().zip(&mut columns) {
            let (outer, steps) = column.steps(may_lack(index, column.key))?;
            let values = with_element!(dense.dtype, [f32, i64, TString], T => {
                column.of_steps(&outer, &steps).sequences::<T>(cx, dense, &outer)
            })?;
            if kind == Kind::Lists {
                groups.add([values]);
                continue;
            }
            let mut lengths = cx.alloc(DType::I64, self.batch.dims)?;
            (lengths.values_mut()?.iter_mut().zip(outer.iter()))
                .for_each(|(length, steps)| *length = steps.len() as i64);
            groups.add([values, lengths]);
        }
        groups.close();
        for (&(dtype, splits), column) in schema.ragged.iter().zip(columns) {
            let (outer, steps) = column.steps(true)?;
            let (inner, values) = column.of_steps(&outer, &steps).flat(cx, dtype)?;
            let outer = self.record_splits(&outer, splits)?;
            groups.add([values, outer, inner.splits(cx, splits)?]);
        }
        groups.close();
        Ok(())
    }
}

/// Orders the outputs as the ops do: the first part of every feature, then every second part.
struct Groups<'a> {
    outputs: &'a mut Vec<Tensor>,
    later: [Vec<Tensor>; 2],
}

impl<'a> Groups<'a> {
    fn new(outputs: &'a mut Vec<Tensor>) -> Self {
        let later = <_>::default();
        Self { outputs, later }
    }

    fn add<const N: usize>(&mut self, parts: [Tensor; N]) {
        let [second, third] = &mut self.later;
        for (list, part) in [&mut *self.outputs, second, third].into_iter().zip(parts) {
            list.push(part);
        }
    }

    fn close(&mut self) {
        (self.later.iter_mut()).for_each(|list| self.outputs.append(list));
    }
}

/// The sparse tensor of values in rows, or in rows of rows.
fn sparse(
    cx: &Context<'_>,
    batch: Batch<'_>,
    levels: &[&Rows],
    values: Tensor,
) -> Result<[Tensor; 3]> {
    if let ([rows], [_]) = (levels, batch.dims) {
        return rows.sparse(cx, values);
    }
    let longest = levels.iter().map(|rows| rows.longest());
    let sizes = batch.dims.iter().copied().chain(longest);
    let shape: Vec<_> = sizes.map(|size| size as i64).collect();
    let rank = shape.len();
    let mut indices = cx.alloc(DType::I64, &[values.len(), rank])?;
    let mut slots = indices.values_mut::<i64>()?.chunks_exact_mut(rank);
    let mut add = |row: usize, step: usize, count: usize| {
        for (position, slot) in (0..count).zip(&mut slots) {
            slot.copy_from_slice(&[row, step, position].map(|index| index as i64)[3 - rank..]);
        }
    };
    for (row, items) in levels[0].iter().enumerate() {
        match levels.get(1) {
            Some(inner) => (items.enumerate()).for_each(|(i, at)| add(row, i, inner.row(at).len())),
            None => add(0, row, items.len()),
        }
    }
    Ok([indices, values, cx.tensor(&[rank], &shape)?])
}

/// One key's message in each record, or in each step of each record.
#[derive(Clone, Copy)]
struct Column<'a> {
    batch: Batch<'a>,
    key: &'a [u8],
    cells: &'a [Found<'a>],
    stride: usize,
    /// The steps of each record, if the cells are steps.
    outer: Option<&'a Rows>,
}

impl<'a> Column<'a> {
    fn len(&self) -> usize {
        self.cells.len().div_ceil(self.stride)
    }

    #[inline]
    fn get(&self, cell: usize) -> &'a [u8] {
        self.cells[cell * self.stride].unwrap_or_default()
    }

    #[cold]
    fn place(&self, cell: usize) -> String {
        let mut rows = self.outer.into_iter().flat_map(Rows::iter).enumerate();
        let place = match rows.find(|(_, steps)| steps.contains(&cell)) {
            Some((row, steps)) => {
                format!("step {} of {}", cell - steps.start, self.batch.place(row))
            }
            None => self.batch.place(cell),
        };
        format!("feature {} in {place}", quoted(self.key))
    }

    #[inline]
    fn read<T: Value>(&self, cell: usize, out: &mut [T]) -> Result<usize> {
        wire::values(self.get(cell), out).within(|| self.place(cell))
    }

    /// Reads values that must make one tensor of the feature's shape.
    #[inline]
    fn read_exactly<T: Value>(&self, cell: usize, dense: &Dense, out: &mut [T]) -> Result<()> {
        let count = self.read(cell, out)?;
        ensure!(
            count == out.len(),
            "{} has {count} values, but its shape is {}",
            self.place(cell),
            dense.shape
        );
        Ok(())
    }

    fn rows<T: Value>(&self) -> Result<Rows> {
        let mut rows = Rows::with_capacity(self.len())?;
        (0..self.len()).try_for_each(|cell| rows.push(self.read::<T>(cell, &mut [])?))?;
        Ok(rows)
    }

    /// All values in one vector, with a row for each cell.
    fn flat(&self, cx: &Context<'_>, dtype: DType) -> Result<(Rows, Tensor)> {
        with_element!(dtype, [f32, i64, TString], T => {
            let rows = self.rows::<T>()?;
            let mut output = cx.alloc(dtype, &[rows.total()])?;
            let values = output.values_mut::<T>()?;
            for (cell, range) in rows.iter().enumerate() {
                self.read(cell, &mut values[range])?;
            }
            Ok((rows, output))
        })
    }

    /// An output with a row for each record, which `fill` writes.
    fn dense<T: Value>(
        &self,
        cx: &Context<'_>,
        dense: &Dense,
        steps: Option<usize>,
        fill: impl Fn(usize, &mut [T]) -> Result<()> + Sync,
    ) -> Result<Tensor> {
        let sizes = self
            .batch
            .dims
            .iter()
            .chain(&steps)
            .chain(dense.shape.iter());
        let mut output = cx.alloc(T::DTYPE, &sizes.copied().collect::<Dims>())?;
        let count = self.batch.records.len();
        let width = output.len() / count.max(1);
        if width == 0 {
            return (0..count)
                .try_for_each(|row| fill(row, &mut []))
                .map(|()| output);
        }
        let cost = FEATURE_COST + width * size_of::<T>() / 2;
        fill_rows(cx, output.values_mut()?, width, cost, &|rows, part| {
            (rows.zip(part.chunks_exact_mut(width))).try_for_each(|(row, out)| fill(row, out))
        })?;
        Ok(output)
    }

    fn fixed<T: Value>(&self, cx: &Context<'_>, dense: &Dense, default: &Tensor) -> Result<Tensor> {
        ensure!(
            default.is_empty() || *default.shape() == dense.shape,
            "feature {} has shape {}, but its default has shape {}",
            quoted(self.key),
            dense.shape,
            default.shape()
        );
        let default = default.values::<T>()?;
        self.dense(cx, dense, None, |row, out| match self.get(row) {
            [] if default.is_empty() => bail!(
                InvalidArgument,
                "{} (data type: {}) is required but could not be found",
                self.place(row),
                T::DTYPE
            ),
            [] => T::assign_all(out, default),
            _ => self.read_exactly(row, dense, out),
        })
    }

    /// Any number of steps in each record, padded to the most.
    fn padded<T: Value>(&self, cx: &Context<'_>, dense: &Dense, pad: &Tensor) -> Result<Tensor> {
        let [pad] = pad.values::<T>()? else {
            bail!(
                InvalidArgument,
                "feature {} needs one element to pad with, but its default has shape {}",
                quoted(self.key),
                pad.shape()
            );
        };
        let (rows, step) = (self.rows::<T>()?, dense.shape.elements());
        if let Some(row) = rows.iter().position(|row| !row.len().is_multiple_of(step)) {
            let (place, count) = (self.place(row), rows.row(row).len());
            bail!(
                InvalidArgument,
                "{place} has {count} values, which is not a multiple of {step}"
            );
        }
        self.dense(cx, dense, Some(rows.longest() / step.max(1)), |row, out| {
            let count = self.read::<T>(row, out)?;
            out[count..]
                .iter_mut()
                .try_for_each(|rest| rest.assign(pad))
        })
    }

    /// The features in each record's list.
    fn steps(&self, may_lack: bool) -> Result<(Rows, Vec<Found<'a>>)> {
        let (mut rows, mut steps) = (Rows::with_capacity(self.len())?, try_vec(self.len())?);
        for row in 0..self.len() {
            ensure!(
                may_lack || self.cells[row * self.stride].is_some(),
                "the list of {} is required but could not be found",
                self.place(row)
            );
            wire::each(self.get(row), 1, |step| steps.put(Some(step)))
                .within(|| self.place(row))?;
            rows.end_at(steps.len())?;
        }
        Ok((rows, steps))
    }

    fn of_steps(self, outer: &'a Rows, cells: &'a [Found<'a>]) -> Self {
        Self {
            cells,
            stride: 1,
            outer: Some(outer),
            ..self
        }
    }

    /// Steps of one shape, padded with zeros to the longest list.
    fn sequences<T: Value>(&self, cx: &Context<'_>, dense: &Dense, outer: &Rows) -> Result<Tensor> {
        self.dense::<T>(cx, dense, Some(outer.longest()), |row, mut out| {
            for cell in outer.row(row) {
                let step = out.split_off_mut(..dense.shape.elements());
                self.read_exactly(cell, dense, step.unwrap_or_default())?;
            }
            out.fill_with(T::default);
            Ok(())
        })
    }
}
