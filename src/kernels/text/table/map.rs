//! Entries with scalar keys, side by side in two tensors, and an index of them.

use hashbrown::HashTable;
use millrace_exec::Context;
use millrace_tensor::{DType, Result, TString, Tensor, bail, fallibly, try_vec, with_cell};

use super::cells::{ABSENT, Key, PROBE_COST, copy_rows, with_key};
use crate::each::fill_rows;

pub(super) struct Map {
    /// The row of each key. The rows in use are the first ones.
    index: HashTable<u32>,
    keys: Tensor,
    /// A matrix, with as many rows as `keys`.
    values: Tensor,
}

impl Map {
    pub(super) fn new(key_type: DType, value_type: DType, width: usize) -> Result<Self> {
        Ok(Self {
            index: HashTable::new(),
            keys: Tensor::zeros(key_type, &[0])?,
            values: Tensor::zeros(value_type, &[0, width])?,
        })
    }

    pub(super) fn len(&self) -> usize {
        self.index.len()
    }

    pub(super) fn values(&self) -> &Tensor {
        &self.values
    }

    fn width(&self) -> usize {
        self.values.shape()[1]
    }

    /// Gives the row of each key, or [`ABSENT`].
    pub(super) fn find(&self, cx: &Context<'_>, keys: &Tensor, rows: &mut [u64]) -> Result<()> {
        with_key!(keys.dtype(), K => {
            let (wanted, held) = (keys.values::<K>()?, self.keys.values::<K>()?);
            let index = &self.index;
            fill_rows(cx, rows, 1, PROBE_COST, &|range, part| {
                for (row, key) in part.iter_mut().zip(&wanted[range]) {
                    let found = index.find(key.quick_hash(), |&row| held[row as usize] == *key);
                    *row = found.map_or(ABSENT, |&row| row.into());
                }
                Ok(())
            })
        })
    }

    /// Makes the tensors writable, with rows for `more` entries.
    fn make_room(&mut self, more: usize) -> Result<()> {
        let (len, width) = (self.len(), self.width());
        if len + more > u32::MAX as usize {
            bail!(ResourceExhausted, "a table cannot hold 2^32 entries");
        }
        if len + more > self.keys.len() {
            let capacity = (len + more).max(2 * len);
            let mut keys = Tensor::zeros(self.keys.dtype(), &[capacity])?;
            let mut values = Tensor::zeros(self.values.dtype(), &[capacity, width])?;
            let used = || (0..len).map(|row| (row, row));
            copy_rows(&self.keys, &mut keys, 1, &mut used())?;
            copy_rows(&self.values, &mut values, width, &mut used())?;
            (self.keys, self.values) = (keys, values);
        }
        self.keys.make_unique()?;
        self.values.make_unique()
    }

    /// Adds or overwrites entries, and gives the row of each.
    pub(super) fn insert(&mut self, keys: &Tensor, values: &Tensor) -> Result<Vec<usize>> {
        self.make_room(keys.len())?;
        let rows = with_key!(keys.dtype(), K => self.place(keys.values::<K>()?))?;
        let (width, mut pairs) = (self.width(), rows.iter().copied().enumerate());
        copy_rows(values, &mut self.values, width, &mut pairs)?;
        Ok(rows)
    }

    fn place<K: Key>(&mut self, keys: &[K]) -> Result<Vec<usize>> {
        let (held, mut rows) = (self.keys.values_mut::<K>()?, try_vec(keys.len())?);
        let rehash = |&row: &u32| held[row as usize].quick_hash();
        fallibly("a table's keys", || {
            self.index.try_reserve(keys.len(), rehash)
        })?;
        for key in keys {
            let (hash, next) = (key.quick_hash(), self.index.len());
            let found = self.index.find(hash, |&row| held[row as usize] == *key);
            rows.push(found.map_or(next, |&row| row as usize));
            if found.is_none() {
                held[next].assign(key)?;
                (self.index)
                    .insert_unique(hash, next as u32, |&row| held[row as usize].quick_hash());
            }
        }
        Ok(rows)
    }

    /// Like [`Map::insert`] for scalar values, and refuses a key that comes with two values.
    pub(super) fn insert_consistent(&mut self, keys: &Tensor, values: &Tensor) -> Result<()> {
        let rows = self.insert(keys, values)?;
        if self.len() == keys.len() {
            return Ok(());
        }
        fn bytes_at(tensor: &Tensor, index: usize) -> Result<&[u8]> {
            Ok(match tensor.dtype().size() {
                Some(size) => &tensor.bytes()?[index * size..][..size],
                None => tensor.values::<TString>()?[index].as_bytes(),
            })
        }
        for (index, row) in rows.into_iter().enumerate() {
            if bytes_at(values, index)? != bytes_at(&self.values, row)? {
                let key = with_key!(keys.dtype(), K => Ok(keys.values::<K>()?[index].describe()))?;
                bail!(
                    FailedPrecondition,
                    "HashTable has different value for same key: {key} is entry {} and comes \
                     again later",
                    index + 1
                );
            }
        }
        Ok(())
    }

    pub(super) fn remove(&mut self, keys: &Tensor) -> Result<()> {
        self.make_room(0)?;
        with_key!(keys.dtype(), K => (keys.values::<K>()?.iter()).try_for_each(|key| self.evict(key)))
    }

    /// The last entry moves into the gap.
    fn evict<K: Key>(&mut self, key: &K) -> Result<()> {
        let (width, held) = (self.width(), self.keys.values_mut::<K>()?);
        let is_key = |&row: &u32| held[row as usize] == *key;
        let Ok(entry) = self.index.find_entry(key.quick_hash(), is_key) else {
            return Ok(());
        };
        let (gap, last) = (entry.remove().0 as usize, self.index.len());
        let is_last = |&row: &u32| row as usize == last;
        if let Some(row) = self.index.find_mut(held[last].quick_hash(), is_last) {
            *row = gap as u32;
        }
        held[gap] = std::mem::take(&mut held[last]);
        with_cell!(self.values.dtype(), T => {
            let values = self.values.cells_mut::<T>()?;
            for column in 0..width {
                values.swap(gap * width + column, last * width + column);
                values[last * width + column] = T::default();
            }
        });
        Ok(())
    }

    /// The keys, and the values in the shape `[len] + value_shape`.
    pub(super) fn export(&self, value_shape: &[usize]) -> Result<[Tensor; 2]> {
        let dims = [&[self.len()], value_shape].concat();
        Ok([self.keys.view(0, &dims[..1])?, self.values.view(0, &dims)?])
    }
}
