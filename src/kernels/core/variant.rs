//! The values that variant tensors hold, and the zeros and sums that their gradients need.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use millrace_exec::{Context, Inputs, Outputs};
use millrace_tensor::{DType, Dims, Object, Result, TString, Tensor, bail, ensure};

use crate::elementwise::BinaryOp;
use crate::grow::Grow;
use crate::list::TensorList;

/// How deep containers may nest. Freeing one takes native stack for each level.
const MAX_DEPTH: usize = 32;

/// Some tensors or none: the value of the `Optional*` ops, and of an iterator's next element.
pub struct Optional(pub Option<Vec<Tensor>>);

/// The value of `RaggedTensorToVariant`. It holds no variants.
pub struct RaggedValue {
    /// Outermost first; each is valid and covers all of the next.
    pub splits: Vec<Tensor>,
    /// A scalar only if there are no splits.
    pub values: Tensor,
}

impl RaggedValue {
    fn with_values(&self, values: Tensor) -> Object {
        let splits = self.splits.clone();
        Object::new(Self { splits, values })
    }

    fn has_rows_of(&self, other: &Self) -> bool {
        self.splits.len() == other.splits.len()
            && (self.splits.iter().zip(&other.splits))
                .all(|(a, b)| a.dtype() == b.dtype() && a.bytes().ok() == b.bytes().ok())
    }
}

/// A tensor's type, shape and bytes.
type Key = (i32, Dims, Vec<u8>);

/// The value of the `TensorMap*` ops.
#[derive(Clone, Default)]
pub struct TensorMap {
    entries: BTreeMap<Key, (Tensor, Tensor)>,
    /// At least the number of levels of containers within it.
    depth: usize,
}

impl TensorMap {
    /// A variant scalar that holds the map.
    pub fn into_tensor(self) -> Result<Tensor> {
        Tensor::from_object(DType::Variant, self)
    }

    /// Changes the map in `handle`, or a copy if that is shared.
    pub fn edit<R>(handle: &mut Tensor, change: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        edit(handle, |map: &Self| Ok(map.clone()), change)
    }

    /// The keys, in an order that depends on nothing else.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &Tensor> {
        self.entries.values().map(|(key, _)| key)
    }

    /// The value of a key.
    pub fn get(&self, key: &Tensor) -> Result<Option<&Tensor>> {
        Ok(self.entries.get(&key_of(key)?).map(|(_, value)| value))
    }

    /// Adds or replaces a value.
    pub fn insert(&mut self, key: Tensor, value: Tensor) -> Result<()> {
        self.depth = self.depth.max(depth_around(&value)?);
        self.entries.insert(key_of(&key)?, (key, value));
        Ok(())
    }

    /// Takes out the value of a key.
    pub fn remove(&mut self, key: &Tensor) -> Result<Option<Tensor>> {
        Ok(self.entries.remove(&key_of(key)?).map(|(_, value)| value))
    }
}

fn key_of(key: &Tensor) -> Result<Key> {
    let (dtype, mut bytes) = (key.dtype(), Vec::new());
    if dtype == DType::String {
        for string in key.values()?.iter().map(TString::as_bytes) {
            bytes.put_all(&string.len().to_be_bytes())?;
            bytes.put_all(string)?;
        }
    } else {
        ensure!(dtype.size().is_some(), "a {dtype} tensor cannot be a key");
        bytes.put_all(key.bytes()?)?;
    }
    Ok((dtype.number(), key.shape().to_dims(), bytes))
}

/// Changes the `T` in `handle`: in place if nothing shares it, and otherwise a copy.
pub(crate) fn edit<T: Send + Sync + 'static, R>(
    handle: &mut Tensor,
    copy: impl FnOnce(&T) -> Result<T>,
    change: impl FnOnce(&mut T) -> Result<R>,
) -> Result<R> {
    if let Some(value) = handle.object_mut() {
        return change(value);
    }
    let mut copy = copy(handle.object()?)?;
    let result = change(&mut copy)?;
    *handle = Tensor::from_object(DType::Variant, copy)?;
    Ok(result)
}

/// How many levels of containers there are in `element`; an error if no more may go around them.
#[inline]
pub fn depth_around(element: &Tensor) -> Result<usize> {
    if element.dtype() != DType::Variant {
        return Ok(0);
    }
    // An optional does not know its depth, so those are walked level by level, each once.
    let (mut level, mut most) = (vec![element], 0);
    for depth in 1.. {
        let (mut next, mut seen) = (Vec::new(), HashSet::new());
        for object in (level.iter()).flat_map(|tensor| tensor.cells::<Object>().unwrap_or_default())
        {
            if let Some(list) = object.get::<TensorList>() {
                most = most.max(depth + list.depth);
            } else if let Some(map) = object.get::<TensorMap>() {
                most = most.max(depth + map.depth);
            } else if let Some(optional) = object.get::<Optional>() {
                most = most.max(depth);
                if seen.insert(std::ptr::from_ref(optional)) {
                    next.extend(
                        optional
                            .0
                            .iter()
                            .flatten()
                            .filter(|t| t.dtype() == DType::Variant),
                    );
                }
            }
        }
        ensure!(most < MAX_DEPTH, "variants nest deeper than {MAX_DEPTH}");
        if next.is_empty() {
            break;
        }
        level = next;
    }
    Ok(most)
}

/// What is done with the tensors inside containers. A plugin brings its own.
pub trait Arithmetic {
    /// Zeros like a tensor that is no variant.
    fn zeros_like(&self, tensor: &Tensor) -> Result<Tensor>;
    /// The sum of two tensors of one type and shape that are no variants.
    fn add(&self, a: &Tensor, b: &Tensor) -> Result<Tensor>;
    /// Fails if the work should stop.
    fn check_cancelled(&self) -> Result<()>;
}

impl Arithmetic for Context<'_> {
    fn zeros_like(&self, tensor: &Tensor) -> Result<Tensor> {
        self.zeros(tensor.dtype(), tensor.shape())
    }

    fn add(&self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        BinaryOp::new("Add", a.dtype())?.apply(self, Cow::Borrowed(a), Cow::Borrowed(b))
    }

    fn check_cancelled(&self) -> Result<()> {
        Context::check_cancelled(self)
    }
}

/// Zeros in the shape of a tensor or, for a container, in the shape of what it holds.
pub fn zeros_like(cx: &dyn Arithmetic, tensor: &Tensor) -> Result<Tensor> {
    if tensor.dtype() != DType::Variant {
        return cx.zeros_like(tensor);
    }
    let mut zeros = Tensor::zeros(DType::Variant, tensor.shape())?;
    for (zero, object) in zeros.cells_mut()?.iter_mut().zip(tensor.cells()?) {
        *zero = zero_of(cx, object)?;
    }
    Ok(zeros)
}

fn zero_of(cx: &dyn Arithmetic, object: &Object) -> Result<Object> {
    cx.check_cancelled()?;
    let zeros = |tensor: &Tensor| zeros_like(cx, tensor);
    Ok(if let Some(list) = object.get::<TensorList>() {
        Object::new(list.map(zeros)?)
    } else if let Some(Optional(value)) = object.get() {
        let value = value
            .as_ref()
            .map(|value| value.iter().map(zeros).collect());
        Object::new(Optional(value.transpose()?))
    } else if let Some(ragged) = object.get::<RaggedValue>() {
        ragged.with_values(zeros(&ragged.values)?)
    } else if object.get::<TensorMap>().is_some() {
        Object::new(TensorMap::default())
    } else {
        bail!(
            InvalidArgument,
            "only a variant that is a list, an optional, a map or a ragged tensor has a zero"
        )
    })
}

/// The kernel of `AddN` for variants.
pub(crate) fn add_all(cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
    let first = inputs.take(0);
    let sum = (1..inputs.count()).try_fold(first, |sum, term| add(cx, &sum, &inputs[term]))?;
    Ok(sum.into())
}

/// The sum of two tensors of one type and shape. Containers are added element by element.
pub fn add(cx: &dyn Arithmetic, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    ensure!(
        a.dtype() == b.dtype() && a.shape() == b.shape(),
        "cannot add a {} of shape {} to a {} of shape {}",
        b.dtype(),
        b.shape(),
        a.dtype(),
        a.shape()
    );
    if a.dtype() != DType::Variant {
        return cx.add(a, b);
    }
    let mut sums = Tensor::zeros(DType::Variant, a.shape())?;
    for (sum, (a, b)) in (sums.cells_mut()?.iter_mut()).zip(a.cells()?.iter().zip(b.cells()?)) {
        *sum = sum_of(cx, a, b)?;
    }
    Ok(sums)
}

fn sum_of(cx: &dyn Arithmetic, a: &Object, b: &Object) -> Result<Object> {
    cx.check_cancelled()?;
    let add = |a: &Tensor, b: &Tensor| add(cx, a, b);
    if let (Some(a), Some(b)) = (a.get::<TensorList>(), b.get()) {
        return a.sum(b, add).map(Object::new);
    }
    if let (Some(Optional(a)), Some(Optional(b))) = (a.get(), b.get()) {
        ensure!(
            a.as_ref().map(Vec::len) == b.as_ref().map(Vec::len),
            "cannot add optionals that hold {a:?} and {b:?}"
        );
        let pairs = a.as_ref().zip(b.as_ref());
        let sums = pairs.map(|(a, b)| a.iter().zip(b).map(|(a, b)| add(a, b)).collect());
        return Ok(Object::new(Optional(sums.transpose()?)));
    }
    if let (Some(a), Some(b)) = (a.get::<RaggedValue>(), b.get()) {
        ensure!(
            a.has_rows_of(b),
            "cannot add ragged tensors whose row splits differ"
        );
        return Ok(a.with_values(add(&a.values, &b.values)?));
    }
    let (Some(a), Some(b)) = (a.get::<TensorMap>(), b.get::<TensorMap>()) else {
        bail!(
            InvalidArgument,
            "only two lists, optionals, maps or ragged tensors can be added"
        );
    };
    let mut sum = a.clone();
    for (key, value) in b.entries.values() {
        let old = a.get(key)?;
        sum.insert(
            key.clone(),
            old.map_or_else(|| Ok(value.clone()), |old| add(old, value))?,
        )?;
    }
    Ok(Object::new(sum))
}
