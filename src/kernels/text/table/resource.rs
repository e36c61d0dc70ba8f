//! A lookup table: the checks that all kinds share, around the storage of each.

use std::sync::OnceLock;

use millrace_exec::{Context, Handle};
use millrace_graph::Attrs;
use millrace_tensor::{Code, DType, Dims, Result, Shape, Tensor, bail, ensure, error, to_size};
use parking_lot::RwLock;

use super::cells::gather;
use super::dense::Buckets;
use super::map::Map;

enum Storage {
    /// Filled once, and then read without a lock.
    Fixed(OnceLock<Map>),
    Mutable(RwLock<Map>),
    Dense(RwLock<Buckets>),
}

/// A map from keys to values.
pub struct Table {
    name: String,
    pub(super) key_type: DType,
    pub(super) value_type: DType,
    pub(super) key_shape: Shape,
    pub(super) value_shape: Shape,
    storage: Storage,
}

/// What a table's handle holds. Making a table can fail, so it comes after the handle.
pub(super) type Slot = OnceLock<Table>;

impl Table {
    /// The table that `op` makes. A dense one has its empty and deleted keys as `inputs`.
    pub(super) fn new(op: &str, name: &str, attrs: &Attrs, inputs: &[Tensor]) -> Result<Self> {
        let (key_type, value_type) = (attrs.dtype("key_dtype")?, attrs.dtype("value_dtype")?);
        let declared = attrs.shape("value_shape").ok();
        let value_shape = declared.map_or(Some(Shape::scalar()), |shape| shape.to_shape());
        let has_vectors = op.contains("OfTensors");
        let Some(value_shape) =
            value_shape.filter(|s| (has_vectors.into()..=1).contains(&s.rank()))
        else {
            let scalar = if has_vectors { "" } else { "a scalar or " };
            bail!(
                InvalidArgument,
                "value_shape must be that of {scalar}a vector of known length"
            );
        };
        let width = value_shape.elements();
        let storage = match inputs {
            [] if op.contains("Mutable") => {
                Storage::Mutable(Map::new(key_type, value_type, width)?.into())
            }
            [] => Storage::Fixed(OnceLock::new()),
            [empty, deleted] => {
                let dims = [to_size(attrs.int("initial_num_buckets")?)?, width];
                let (marks, load) = (
                    [empty.copy()?, deleted.copy()?],
                    attrs.float("max_load_factor")?,
                );
                Storage::Dense(Buckets::new(marks, value_type, dims, load)?.into())
            }
            _ => bail!(InvalidArgument, "a dense table needs a deleted key"),
        };
        Ok(Self {
            name: name.to_owned(),
            key_type,
            value_type,
            key_shape: (inputs.first()).map_or(Shape::scalar(), |key| key.shape().clone()),
            value_shape,
            storage,
        })
    }

    /// The table that a handle stands for.
    pub fn resolve(handle: &Tensor) -> Result<&Self> {
        (Handle::resolve::<Slot>(handle)?.get())
            .ok_or_else(|| error!(FailedPrecondition, "the table has not been created"))
    }

    pub(super) fn check_types(&self, keys: DType, values: DType) -> Result<()> {
        let (name, key_type, value_type) = (&self.name, self.key_type, self.value_type);
        ensure!(
            (keys, values) == (key_type, value_type),
            "the table {name} maps {key_type} to {value_type}, not {keys} to {values}"
        );
        Ok(())
    }

    /// The sizes of `keys` without those of one key.
    fn batch<'a>(&self, keys: &'a Tensor) -> Result<&'a [usize]> {
        keys.shape().strip_suffix(&*self.key_shape).ok_or_else(|| {
            let (given, own) = (keys.shape(), &self.key_shape);
            error!(
                InvalidArgument,
                "the keys have shape {given}, which does not end in a key's shape {own}"
            )
        })
    }

    fn values_dims(&self, keys: &Tensor) -> Result<Dims> {
        let sizes = self.batch(keys)?.iter().chain(self.value_shape.iter());
        Ok(sizes.copied().collect())
    }

    fn check_entries(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        self.check_types(keys.dtype(), values.dtype())?;
        let dims = self.values_dims(keys)?;
        ensure!(
            **values.shape() == *dims,
            "Expected shape {dims:?} for value, got {}",
            values.shape()
        );
        Ok(())
    }

    fn filled<'a>(&self, map: &'a OnceLock<Map>) -> Result<&'a Map> {
        map.get().ok_or_else(|| {
            let name = &self.name;
            error!(
                FailedPrecondition,
                "Table not initialized: the initializer of {name} has not run"
            )
        })
    }

    pub(super) fn len(&self) -> usize {
        match &self.storage {
            Storage::Fixed(map) => map.get().map_or(0, Map::len),
            Storage::Mutable(map) => map.read().len(),
            Storage::Dense(buckets) => buckets.read().len(),
        }
    }

    pub(super) fn find(&self, cx: &Context<'_>, keys: &Tensor, default: &Tensor) -> Result<Tensor> {
        self.check_types(keys.dtype(), default.dtype())?;
        let dims = self.values_dims(keys)?;
        ensure!(
            *default.shape() == self.value_shape || **default.shape() == *dims,
            "Expected shape {} or {dims:?} for default value, got {}",
            self.value_shape,
            default.shape()
        );
        let mut output = cx.alloc(self.value_type, &dims)?;
        let mut rows = cx.scratch(self.batch(keys)?.iter().product())?;
        // Of a default for each key, TensorFlow's fixed and dense tables use only the first.
        let first = || default.view(0, &[self.value_shape.elements().min(default.len())]);
        match &self.storage {
            Storage::Fixed(map) => {
                let map = self.filled(map)?;
                map.find(cx, keys, &mut rows)?;
                gather(cx, map.values(), &rows, &first()?, &mut output)?;
            }
            Storage::Mutable(map) => {
                let map = map.read();
                map.find(cx, keys, &mut rows)?;
                gather(cx, map.values(), &rows, default, &mut output)?;
            }
            Storage::Dense(buckets) => {
                let buckets = buckets.read();
                buckets.find(cx, keys, &mut rows)?;
                gather(cx, buckets.values(), &rows, &first()?, &mut output)?;
            }
        }
        Ok(output)
    }

    pub(super) fn insert(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        self.check_entries(keys, values)?;
        match &self.storage {
            Storage::Fixed(_) => bail!(Unimplemented, "the table {} is immutable", self.name),
            Storage::Mutable(map) => map.write().insert(keys, values).map(drop),
            Storage::Dense(buckets) => buckets.write().insert(keys, values),
        }
    }

    pub(super) fn remove(&self, keys: &Tensor) -> Result<()> {
        self.check_types(keys.dtype(), self.value_type)?;
        self.batch(keys)?;
        match &self.storage {
            Storage::Fixed(_) => bail!(Unimplemented, "the table {} is immutable", self.name),
            Storage::Mutable(map) => map.write().remove(keys),
            Storage::Dense(buckets) => buckets.write().remove(keys),
        }
    }

    /// Whether an immutable table has its entries; an error for any other.
    pub(super) fn is_initialized(&self) -> Result<bool> {
        Ok(self.fixed()?.get().is_some())
    }

    fn fixed(&self) -> Result<&OnceLock<Map>> {
        match &self.storage {
            Storage::Fixed(map) => Ok(map),
            _ => bail!(InvalidArgument, "Table {} is not initializable", self.name),
        }
    }

    /// Gives an immutable table its entries. As in TensorFlow, doing so again changes nothing, and
    /// is an error only if their number differs.
    pub fn initialize(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        let slot = self.fixed()?;
        self.check_entries(keys, values)?;
        ensure!(!keys.is_empty(), "keys and values cannot be empty tensors");
        if slot.get().is_some_and(|map| map.len() == keys.len()) {
            return Ok(());
        }
        let mut map = Map::new(self.key_type, self.value_type, 1)?;
        map.insert_consistent(keys, values)?;
        let len = map.len();
        if slot.get_or_init(|| map).len() != len {
            let name = &self.name;
            bail!(
                FailedPrecondition,
                "Table {name} was already initialized with different data"
            );
        }
        Ok(())
    }

    /// Replaces all entries.
    pub(super) fn import(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        match &self.storage {
            Storage::Fixed(_) => self.initialize(keys, values),
            Storage::Mutable(map) => {
                self.check_entries(keys, values)?;
                let width = self.value_shape.elements();
                let mut fresh = Map::new(self.key_type, self.value_type, width)?;
                fresh.insert(keys, values)?;
                *map.write() = fresh;
                Ok(())
            }
            Storage::Dense(buckets) => {
                self.check_types(keys.dtype(), values.dtype())?;
                buckets.write().import(keys, values)
            }
        }
    }

    pub(super) fn export(&self) -> Result<[Tensor; 2]> {
        match &self.storage {
            Storage::Fixed(map) => (self.filled(map))
                .map_err(|error| error.with_code(Code::Aborted))?
                .export(&self.value_shape),
            Storage::Mutable(map) => map.read().export(&self.value_shape),
            Storage::Dense(buckets) => Ok(buckets.read().export()),
        }
    }
}
