//! The value that a variant tensor holds for the list ops.

use millrace_tensor::{DType, PartialShape, Result, Shape, Tensor, bail, ensure, error, try_vec};

use crate::grow::Grow;
use crate::variant::{depth_around, edit};

/// The longest list: its handles alone take about 20 GB. A system that overcommits would grant
/// more, and then kill the process for using it.
const MAX_LEN: usize = 1 << 28;

/// A sequence of tensors of one type, any of which may be unset.
pub struct TensorList {
    dtype: DType,
    element_shape: PartialShape,
    len: usize,
    /// The first elements; the rest are unset, so reserving costs nothing.
    stored: Vec<Option<Tensor>>,
    /// How long pushing may make it.
    limit: Option<usize>,
    /// At least the number of levels of containers within it.
    pub(crate) depth: usize,
}

impl TensorList {
    /// A list of `len` unset elements.
    pub fn new(dtype: DType, element_shape: PartialShape, len: usize) -> Result<Self> {
        check_len(len)?;
        Ok(Self {
            dtype,
            element_shape,
            len,
            stored: Vec::new(),
            limit: None,
            depth: 0,
        })
    }

    /// Limits how long [`push`](Self::push) may make the list.
    pub fn with_limit(self, limit: Option<usize>) -> Self {
        Self { limit, ..self }
    }

    /// A variant scalar that holds the list.
    pub fn into_tensor(self) -> Result<Tensor> {
        Tensor::from_object(DType::Variant, self)
    }

    /// Changes the list in `handle`: in place if nothing shares it, or else a copy that shares the
    /// elements.
    pub fn edit<R>(handle: &mut Tensor, change: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        edit(handle, Self::copy, change)
    }

    /// A list that shares this one's elements.
    pub fn copy(&self) -> Result<Self> {
        self.map(|element| Ok(element.clone()))
    }

    /// The sum of two lists of one length, in which an unset element counts as zero.
    pub(crate) fn sum(
        &self,
        other: &Self,
        add: impl Fn(&Tensor, &Tensor) -> Result<Tensor>,
    ) -> Result<Self> {
        other.expect_dtype(self.dtype)?;
        ensure!(
            self.len == other.len,
            "cannot add lists of {} and {} elements",
            self.len,
            other.len
        );
        let shape = self.element_shape.merge(&other.element_shape)?;
        let stored = self.stored.len().max(other.stored.len());
        let mut sum = Self::new(self.dtype, shape, self.len)?;
        (sum.stored, sum.depth) = (try_vec(stored)?, self.depth.max(other.depth));
        for index in 0..stored {
            sum.stored.push(match (self.get(index), other.get(index)) {
                (Some(a), Some(b)) => Some(add(a, b)?),
                (a, b) => a.or(b).cloned(),
            });
        }
        Ok(sum)
    }

    /// Drops the last elements, or adds unset ones.
    pub fn resize(&mut self, len: usize) -> Result<()> {
        check_len(len)?;
        self.stored.truncate(len);
        self.len = len;
        Ok(())
    }

    /// A list like this one, with `each` applied to the elements that are set.
    pub fn map(&self, each: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Self> {
        let mut stored = try_vec(self.stored.len())?;
        for element in &self.stored {
            stored.push(element.as_ref().map(&each).transpose()?);
        }
        Ok(Self {
            element_shape: self.element_shape.clone(),
            stored,
            ..*self
        })
    }

    /// The number of elements, set or not.
    #[expect(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// What the list requires of its elements' shapes.
    pub fn element_shape(&self) -> &PartialShape {
        &self.element_shape
    }

    /// Fails unless the elements are of this type.
    pub fn expect_dtype(&self, dtype: DType) -> Result<()> {
        ensure!(
            dtype == self.dtype,
            "the list has {} elements, not {dtype}",
            self.dtype
        );
        Ok(())
    }

    /// An element, if it is set.
    pub fn get(&self, index: usize) -> Option<&Tensor> {
        self.stored.get(index)?.as_ref()
    }

    /// The elements that are set, in order.
    pub fn set_elements(&self) -> impl Iterator<Item = &Tensor> {
        self.stored.iter().flatten()
    }

    /// Sets an element, and lengthens the list if it does not reach that far.
    pub fn set(&mut self, index: usize, element: Tensor) -> Result<()> {
        self.expect_dtype(element.dtype())?;
        ensure!(
            self.element_shape.accepts(element.shape()),
            "an element of shape {} does not fit a list of elements of shape {}",
            element.shape(),
            self.element_shape
        );
        self.depth = self.depth.max(depth_around(&element)?);
        if index >= self.stored.len() {
            let len = index + 1;
            check_len(len)?;
            self.stored.make_room(len - self.stored.len())?;
            self.stored.resize(len, None);
            self.len = self.len.max(len);
        }
        self.stored[index] = Some(element);
        Ok(())
    }

    /// Adds an element at the end.
    pub fn push(&mut self, element: Tensor) -> Result<()> {
        ensure!(
            self.limit.is_none_or(|limit| self.len < limit),
            "cannot push onto a list that is full with {} elements",
            self.len
        );
        self.set(self.len, element)
    }

    /// Removes the last element, and returns it if it was set.
    pub fn pop(&mut self) -> Result<Option<Tensor>> {
        ensure!(self.len > 0, "cannot pop from an empty list");
        self.len -= 1;
        Ok(match self.stored.len() > self.len {
            true => self.stored.pop().flatten(),
            false => None,
        })
    }

    /// The one shape that fits the list's requirement and `wanted`. What those leave open is
    /// taken from the elements that are set, which must then agree.
    pub fn common_shape(&self, wanted: &PartialShape) -> Result<Shape> {
        let mut shape = self.element_shape.merge(wanted)?;
        if shape.to_shape().is_none() {
            for element in self.set_elements() {
                shape = shape.merge(&element.shape().into())?;
            }
        }
        shape.to_shape().ok_or_else(|| {
            error!(
                InvalidArgument,
                "no element of the list is set, and their shape is known only as {shape}"
            )
        })
    }
}

/// Refuses a length that no list or tensor array may have.
pub fn check_len(len: usize) -> Result<()> {
    if len > MAX_LEN {
        bail!(
            ResourceExhausted,
            "a list of {len} elements is too long; the limit is {MAX_LEN}"
        );
    }
    Ok(())
}
