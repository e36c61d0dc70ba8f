//! The value that a variant tensor holds for the list ops.

use millrace_exec::Context;
use millrace_tensor::{
    DType, Object, PartialShape, Result, Shape, Tensor, bail, ensure, error, try_vec,
};

/// The longest list: its handles alone take about 20 GB. A system that overcommits would grant
/// more, and then kill the process for using it.
const MAX_LEN: usize = 1 << 28;

/// How deep lists may nest. Freeing one takes native stack for each level.
const MAX_DEPTH: usize = 32;

/// A sequence of tensors of one type, any of which may be unset.
pub(crate) struct TensorList {
    dtype: DType,
    element_shape: PartialShape,
    len: usize,
    /// The first elements; the rest are unset, so reserving costs nothing.
    stored: Vec<Option<Tensor>>,
    /// How long pushing may make it.
    limit: Option<usize>,
    /// At least the number of levels of lists within it.
    depth: usize,
}

impl TensorList {
    /// A list of `len` unset elements.
    pub(crate) fn new(dtype: DType, element_shape: PartialShape, len: usize) -> Result<Self> {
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
    pub(crate) fn with_limit(self, limit: Option<usize>) -> Self {
        Self { limit, ..self }
    }

    pub(crate) fn into_tensor(self) -> Result<Tensor> {
        Tensor::from_object(DType::Variant, self)
    }

    /// Changes the list in `handle`: in place if nothing shares it, or else a copy that shares the
    /// elements.
    pub(crate) fn edit<R>(
        handle: &mut Tensor,
        change: impl FnOnce(&mut Self) -> Result<R>,
    ) -> Result<R> {
        if let Some(list) = handle.object_mut() {
            return change(list);
        }
        let mut copy = handle
            .object::<Self>()?
            .map(|element| Ok(element.clone()))?;
        let result = change(&mut copy)?;
        *handle = copy.into_tensor()?;
        Ok(result)
    }

    /// A list like this one, with `each` applied to the elements that are set.
    pub(crate) fn map(&self, each: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Self> {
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

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// What the list requires of its elements' shapes.
    pub(crate) fn element_shape(&self) -> &PartialShape {
        &self.element_shape
    }

    pub(crate) fn expect_dtype(&self, dtype: DType) -> Result<()> {
        ensure!(
            dtype == self.dtype,
            "the list has {} elements, not {dtype}",
            self.dtype
        );
        Ok(())
    }

    /// An element, if it is set.
    pub(crate) fn get(&self, index: usize) -> Option<&Tensor> {
        self.stored.get(index)?.as_ref()
    }

    /// The elements that are set, in order.
    pub(crate) fn set_elements(&self) -> impl Iterator<Item = &Tensor> {
        self.stored.iter().flatten()
    }

    /// Sets an element, and lengthens the list if it does not reach that far.
    pub(crate) fn set(&mut self, index: usize, element: Tensor) -> Result<()> {
        self.expect_dtype(element.dtype())?;
        ensure!(
            self.element_shape.accepts(element.shape()),
            "an element of shape {} does not fit a list of elements of shape {}",
            element.shape(),
            self.element_shape
        );
        if self.dtype == DType::Variant {
            let lists = (element.cells::<Object>()?.iter()).filter_map(Object::get::<Self>);
            let depth = lists.map(|list| list.depth + 1).max().unwrap_or(0);
            ensure!(depth < MAX_DEPTH, "lists nest deeper than {MAX_DEPTH}");
            self.depth = self.depth.max(depth);
        }
        if index >= self.stored.len() {
            let len = index + 1;
            check_len(len)?;
            (self.stored.try_reserve(len - self.stored.len()))
                .map_err(|_| error!(ResourceExhausted, "out of memory for a list of {len}"))?;
            self.stored.resize(len, None);
            self.len = self.len.max(len);
        }
        self.stored[index] = Some(element);
        Ok(())
    }

    pub(crate) fn push(&mut self, element: Tensor) -> Result<()> {
        ensure!(
            self.limit.is_none_or(|limit| self.len < limit),
            "cannot push onto a list that is full with {} elements",
            self.len
        );
        self.set(self.len, element)
    }

    /// Removes the last element, and returns it if it was set.
    pub(crate) fn pop(&mut self) -> Result<Option<Tensor>> {
        ensure!(self.len > 0, "cannot pop from an empty list");
        self.len -= 1;
        Ok(match self.stored.len() > self.len {
            true => self.stored.pop().flatten(),
            false => None,
        })
    }

    /// The one shape that fits the list's requirement and `wanted`. What those leave open is
    /// taken from the elements that are set, which must then agree.
    pub(crate) fn common_shape(&self, wanted: &PartialShape) -> Result<Shape> {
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

fn check_len(len: usize) -> Result<()> {
    if len > MAX_LEN {
        bail!(
            ResourceExhausted,
            "a list of {len} elements is too long; the limit is {MAX_LEN}"
        );
    }
    Ok(())
}

/// Zeros in the shape of a tensor or, for a list, in the shape of each element that is set.
pub(crate) fn zeros_like(cx: &Context<'_>, tensor: &Tensor) -> Result<Tensor> {
    let mut zeros = cx.zeros(tensor.dtype(), tensor.shape())?;
    if tensor.dtype() == DType::Variant {
        let objects = tensor.cells::<Object>()?;
        for (zero, object) in zeros.cells_mut()?.iter_mut().zip(objects) {
            let Some(list) = object.get::<TensorList>() else {
                bail!(InvalidArgument, "only a variant that is a list has a zero");
            };
            *zero = Object::new(list.map(|element| zeros_like(cx, element))?);
        }
    }
    Ok(zeros)
}
