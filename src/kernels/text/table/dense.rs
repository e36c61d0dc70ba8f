//! A table with open addressing, whose buckets are what it exports.
//!
//! Checkpoints hold the buckets and TensorFlow restores them as they are, so every key goes where
//! TensorFlow would look for it.

use millrace_exec::Context;
use millrace_tensor::{DType, Result, Tensor, bail, ensure, try_vec};

use super::cells::{ABSENT, Key, PROBE_COST, copy_rows, with_key};
use crate::each::fill_rows;

pub(super) struct Buckets {
    /// The keys that mark a bucket that was never used, and one whose entry was removed.
    marks: [Tensor; 2],
    max_load: f32,
    /// Matrices with a row for each bucket.
    keys: Tensor,
    values: Tensor,
    len: usize,
    removed: usize,
}

/// The marks as keys, which have at least one element.
struct Marks<'a, K> {
    empty: &'a [K],
    deleted: &'a [K],
}

enum Probe {
    Found(usize),
    /// With the bucket that the key would get, if any is free.
    Absent(Option<usize>),
}

impl<'a, K: Key> Marks<'a, K> {
    fn new([empty, deleted]: &'a [Tensor; 2]) -> Result<Self> {
        Ok(Self {
            empty: empty.values()?,
            deleted: deleted.values()?,
        })
    }

    /// The rows of a tensor of keys, which must not be marks.
    fn checked<'k>(&self, keys: &'k Tensor) -> Result<std::slice::ChunksExact<'k, K>> {
        let rows = keys.values()?.chunks_exact(self.empty.len());
        for (mark, name) in [(self.empty, "empty_key"), (self.deleted, "deleted_key")] {
            ensure!(
                rows.clone().all(|key| key != mark),
                "Using the {name} as a table key is not allowed"
            );
        }
        Ok(rows)
    }

    fn probe(&self, buckets: &[K], key: &[K]) -> Probe {
        let combine = |all: u64, next: u64| {
            let spread = (all << 10).wrapping_add(all >> 4);
            all ^ next
                .wrapping_add(0x9e37_79b9_7f4a_7800)
                .wrapping_add(spread)
        };
        let mut bucket = match key {
            [only] => only.stable_hash(),
            _ => key.iter().map(K::stable_hash).fold(0, combine),
        } as usize;
        let (count, mut free) = (buckets.len() / key.len(), None);
        for step in 0..count {
            bucket = bucket.wrapping_add(step) & (count - 1);
            let held = &buckets[bucket * key.len()..][..key.len()];
            if held == key {
                return Probe::Found(bucket);
            } else if held == self.empty {
                return Probe::Absent(free.or(Some(bucket)));
            } else if held == self.deleted {
                free = free.or(Some(bucket));
            }
        }
        Probe::Absent(free)
    }
}

fn check_count(count: usize) -> Result<()> {
    ensure!(
        count >= 4 && count.is_power_of_two(),
        "Number of buckets must be at least 4 and a power of 2, got: {count}"
    );
    Ok(())
}

impl Buckets {
    pub(super) fn new(
        marks: [Tensor; 2],
        value_type: DType,
        [count, width]: [usize; 2],
        max_load: f32,
    ) -> Result<Self> {
        check_count(count)?;
        ensure!(
            max_load > 0.0 && max_load < 1.0,
            "max_load_factor is {max_load}, but must be between 0 and 1"
        );
        let [empty, deleted] = &marks;
        ensure!(
            empty.rank() <= 1 && !empty.is_empty() && empty.shape() == deleted.shape(),
            "the empty and deleted keys must be scalars or vectors of one length, but have \
             shapes {} and {}",
            empty.shape(),
            deleted.shape()
        );
        let are_equal = with_key!(empty.dtype(), K => {
            Ok(empty.values::<K>()? == deleted.values::<K>()?)
        })?;
        ensure!(!are_equal, "Empty and deleted keys cannot be equal");
        let mut keys = Tensor::zeros(empty.dtype(), &[count, empty.len()])?;
        let mut everywhere = (0..count).map(|bucket| (0, bucket));
        copy_rows(empty, &mut keys, empty.len(), &mut everywhere)?;
        Ok(Self {
            values: Tensor::zeros(value_type, &[count, width])?,
            marks,
            max_load,
            keys,
            len: 0,
            removed: 0,
        })
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn values(&self) -> &Tensor {
        &self.values
    }

    /// Gives the bucket of each key, or [`ABSENT`].
    pub(super) fn find(&self, cx: &Context<'_>, keys: &Tensor, rows: &mut [u64]) -> Result<()> {
        with_key!(keys.dtype(), K => {
            let (marks, buckets) = (Marks::<K>::new(&self.marks)?, self.keys.values()?);
            let wanted = marks.checked(keys)?;
            fill_rows(cx, rows, 1, PROBE_COST, &|range, part| {
                for (row, key) in part.iter_mut().zip(wanted.clone().skip(range.start)) {
                    *row = match marks.probe(buckets, key) {
                        Probe::Found(bucket) => bucket as u64,
                        Probe::Absent(_) => ABSENT,
                    };
                }
                Ok(())
            })
        })
    }

    pub(super) fn insert(&mut self, keys: &Tensor, values: &Tensor) -> Result<()> {
        let more =
            with_key!(keys.dtype(), K => Ok(Marks::<K>::new(&self.marks)?.checked(keys)?.len()))?;
        let [old_count, width] = self.values.dims("the values")?;
        let mut count = old_count;
        while (self.len + more) as f32 > count as f32 * self.max_load {
            let Some(larger) = count.checked_mul(2) else {
                bail!(ResourceExhausted, "the table needs too many buckets");
            };
            count = larger;
        }
        // Removed entries lengthen searches as live ones do.
        let is_clogged =
            (self.len + self.removed) as f32 > count as f32 * (1.0 + self.max_load) / 2.0;
        if count > old_count || is_clogged {
            let (marks, dtype) = (self.marks.clone(), self.values.dtype());
            let mut fresh = Self::new(marks, dtype, [count, width], self.max_load)?;
            fresh.store(&self.keys, &self.values)?;
            *self = fresh;
        }
        self.store(keys, values)
    }

    /// Stores the entries whose keys are not marks.
    fn store(&mut self, keys: &Tensor, values: &Tensor) -> Result<()> {
        self.keys.make_unique()?;
        self.values.make_unique()?;
        let pairs = with_key!(keys.dtype(), K => self.place(keys.values::<K>()?))?;
        let width = self.values.shape()[1];
        copy_rows(values, &mut self.values, width, &mut pairs.into_iter())
    }

    /// Pairs of a key's row and its bucket.
    fn place<K: Key>(&mut self, keys: &[K]) -> Result<Vec<(usize, usize)>> {
        let (marks, buckets) = (Marks::<K>::new(&self.marks)?, self.keys.values_mut()?);
        let keys = keys.chunks_exact(marks.empty.len());
        let mut pairs = try_vec(keys.len())?;
        let is_entry = |&(_, key): &(usize, &[K])| key != marks.empty && key != marks.deleted;
        for (row, key) in keys.enumerate().filter(is_entry) {
            let bucket = match marks.probe(buckets, key) {
                Probe::Found(bucket) => bucket,
                Probe::Absent(Some(bucket)) => {
                    let held = &mut buckets[bucket * key.len()..][..key.len()];
                    self.removed -= usize::from(held == marks.deleted);
                    self.len += 1;
                    K::assign_all(held, key)?;
                    bucket
                }
                Probe::Absent(None) => bail!(Internal, "the table has no free bucket"),
            };
            pairs.push((row, bucket));
        }
        Ok(pairs)
    }

    pub(super) fn remove(&mut self, keys: &Tensor) -> Result<()> {
        self.keys.make_unique()?;
        with_key!(keys.dtype(), K => self.vacate::<K>(keys))
    }

    fn vacate<K: Key>(&mut self, keys: &Tensor) -> Result<()> {
        let (marks, buckets) = (Marks::<K>::new(&self.marks)?, self.keys.values_mut()?);
        for key in marks.checked(keys)? {
            if let Probe::Found(bucket) = marks.probe(buckets, key) {
                K::assign_all(
                    &mut buckets[bucket * key.len()..][..key.len()],
                    marks.deleted,
                )?;
                (self.len, self.removed) = (self.len - 1, self.removed + 1);
            }
        }
        Ok(())
    }

    pub(super) fn export(&self) -> [Tensor; 2] {
        [self.keys.clone(), self.values.clone()]
    }

    /// Takes over what [`Buckets::export`] gave.
    pub(super) fn import(&mut self, keys: &Tensor, values: &Tensor) -> Result<()> {
        let [count, key_width] = keys.dims("the keys of a dense table")?;
        check_count(count)?;
        let widths = [self.keys.shape()[1], self.values.shape()[1]];
        ensure!(
            key_width == widths[0] && **values.shape() == [count, widths[1]],
            "the keys and values have shapes {} and {}, but the table's rows are {widths:?} wide",
            keys.shape(),
            values.shape()
        );
        let [empty, removed] = with_key!(keys.dtype(), K => {
            let (marks, rows) = (Marks::<K>::new(&self.marks)?, keys.values::<K>()?);
            let rows = rows.chunks_exact(key_width);
            Ok([marks.empty, marks.deleted].map(|mark| rows.clone().filter(|&key| key == mark).count()))
        })?;
        (self.keys, self.values) = (keys.copy()?, values.copy()?);
        (self.len, self.removed) = (count - empty - removed, removed);
        Ok(())
    }
}
