//! The resource behind a tensor array's handle.

use millrace_exec::{Context, Handle};
use millrace_kernels_core::grow::Grow;
use millrace_kernels_core::list::check_len;
use millrace_kernels_core::variant;
use millrace_tensor::{DType, Dims, PartialShape, Result, Shape, Tensor, bail, ensure, try_vec};
use parking_lot::{Mutex, MutexGuard};

use crate::release::release;

/// What is fixed when an array is made.
#[derive(Clone, Copy)]
pub(super) struct Options {
    pub(super) dtype: DType,
    pub(super) clear_after_read: bool,
    /// The first write decides the shape of all elements.
    pub(super) identical_shapes: bool,
    /// Writes to one index add up, and reads past the end give zeros.
    pub(super) is_gradient: bool,
}

#[derive(Clone, Default)]
enum Slot {
    #[default]
    Unwritten,
    /// A gradient that nothing has been added to.
    Zeros(Shape),
    Written(Tensor),
    /// Kept after a read, and no longer writable.
    Read(Tensor),
    Cleared(Shape),
}

/// Elements that are each written once. It is shared, since all its ops go through one handle.
pub(super) struct TensorArray {
    options: Options,
    element_shape: PartialShape,
    len: usize,
    /// The first slots; the rest are unwritten.
    slots: Vec<Slot>,
    may_grow: bool,
    /// How many pieces were split into it, which is how many its gradient joins.
    split_count: Option<usize>,
    has_sums: bool,
    is_closed: bool,
    /// The handle of the gradient for each source.
    gradients: Vec<(String, Tensor)>,
}

impl Drop for TensorArray {
    fn drop(&mut self) {
        let elements = self.slots.drain(..).filter_map(|slot| match slot {
            Slot::Written(value) | Slot::Read(value) => Some(value),
            _ => None,
        });
        release(elements.chain(self.gradients.drain(..).map(|(_, handle)| handle)));
    }
}

impl TensorArray {
    pub(super) fn new(
        options: Options,
        element_shape: PartialShape,
        len: usize,
        may_grow: bool,
    ) -> Result<Self> {
        check_len(len)?;
        Ok(Self {
            options,
            element_shape,
            len,
            slots: Vec::new(),
            may_grow,
            split_count: None,
            has_sums: false,
            is_closed: false,
            gradients: Vec::new(),
        })
    }

    pub(super) fn into_handle(self, name: &str) -> Result<Tensor> {
        Handle::anonymous(name, Mutex::new(self)).into_tensor()
    }

    /// The array behind a handle, unless it is closed.
    pub(super) fn open(handle: &Tensor) -> Result<MutexGuard<'_, Self>> {
        let array = Handle::resolve::<Mutex<Self>>(handle)?.lock();
        ensure!(!array.is_closed, "the TensorArray has already been closed");
        Ok(array)
    }

    pub(super) fn close(handle: &Tensor) -> Result<()> {
        let mut array = Handle::resolve::<Mutex<Self>>(handle)?.lock();
        (array.is_closed, array.slots) = (true, Vec::new());
        Ok(())
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// How many elements are joined along their first axis.
    pub(super) fn piece_count(&self) -> usize {
        let of_gradient = self.split_count.filter(|_| self.options.is_gradient);
        of_gradient.unwrap_or(self.len)
    }

    pub(super) fn expect_dtype(&self, dtype: DType) -> Result<()> {
        let held = self.options.dtype;
        ensure!(held == dtype, "the TensorArray holds {held}, not {dtype}");
        Ok(())
    }

    /// Adds to what is known of every element's shape, and gives the whole.
    pub(super) fn refine(&mut self, shape: &PartialShape) -> Result<&PartialShape> {
        self.element_shape = self.element_shape.merge(shape)?;
        Ok(&self.element_shape)
    }

    fn slot(&mut self, index: usize) -> Result<&mut Slot> {
        if index >= self.slots.len() {
            let len = index + 1;
            check_len(len)?;
            self.slots.make_room(len - self.slots.len())?;
            self.slots.resize(len, Slot::Unwritten);
            self.len = self.len.max(len);
        }
        Ok(&mut self.slots[index])
    }

    pub(super) fn write(&mut self, cx: &Context<'_>, index: usize, value: Tensor) -> Result<()> {
        self.expect_dtype(value.dtype())?;
        ensure!(
            index < self.len || self.may_grow,
            "Tried to write to index {index} of a TensorArray of the fixed size {}",
            self.len
        );
        ensure!(
            self.element_shape.accepts(value.shape()),
            "Could not write a value of shape {} to a TensorArray of elements of shape {}",
            value.shape(),
            self.element_shape
        );
        let Options {
            identical_shapes,
            is_gradient,
            ..
        } = self.options;
        if identical_shapes
            && self
                .element_shape
                .dims()
                .is_none_or(|dims| dims.contains(&None))
        {
            self.element_shape = value.shape().into();
        }
        let slot = self.slot(index)?;
        let is_sum = matches!(slot, Slot::Written(_));
        *slot = Slot::Written(match slot {
            Slot::Unwritten => value,
            Slot::Zeros(shape) if shape == value.shape() => value,
            Slot::Zeros(shape) => bail!(
                InvalidArgument,
                "Could not add a value of shape {} to TensorArray index {index}, of shape {shape}",
                value.shape()
            ),
            Slot::Written(old) if is_gradient => variant::add(cx, old, &value)?,
            Slot::Written(_) | Slot::Read(_) | Slot::Cleared(_) => bail!(
                InvalidArgument,
                "Could not write to TensorArray index {index} because it has already been {}",
                if is_sum { "written to" } else { "read" }
            ),
        });
        self.has_sums |= is_sum;
        Ok(())
    }

    /// Writes the pieces of a split, which must be as many as the array is long.
    pub(super) fn write_all(&mut self, cx: &Context<'_>, pieces: Vec<Tensor>) -> Result<()> {
        let (count, len) = (pieces.len(), self.len);
        ensure!(
            count == len || count > len && self.may_grow,
            "cannot split a value into {count} pieces for a TensorArray of size {len}"
        );
        self.split_count = Some(count);
        (pieces.into_iter().enumerate()).try_for_each(|(index, piece)| self.write(cx, index, piece))
    }

    /// An unwritten element is zeros, if its shape is known.
    pub(super) fn read(&mut self, cx: &Context<'_>, index: usize) -> Result<Tensor> {
        let Options {
            dtype,
            clear_after_read,
            is_gradient,
            ..
        } = self.options;
        ensure!(
            index < self.len || is_gradient,
            "Tried to read from index {index} of a TensorArray of size {}",
            self.len
        );
        let zeros = match self.slots.get(index).unwrap_or(&Slot::Unwritten) {
            Slot::Written(_) | Slot::Read(_) => None,
            Slot::Zeros(shape) => Some(cx.zeros(dtype, shape)?),
            Slot::Unwritten => match self.element_shape.to_shape() {
                Some(shape) => Some(cx.zeros(dtype, &shape)?),
                None => bail!(
                    InvalidArgument,
                    "Could not read from TensorArray index {index}: it has not been written, and \
                     its shape is known only as {}",
                    self.element_shape
                ),
            },
            Slot::Cleared(_) => bail!(
                InvalidArgument,
                "Could not read index {index} twice, since the TensorArray has clear_after_read"
            ),
        };
        let slot = self.slot(index)?;
        let value = match (std::mem::take(slot), zeros) {
            (Slot::Written(value) | Slot::Read(value), _) | (_, Some(value)) => value,
            _ => bail!(Internal, "a TensorArray has lost an element"),
        };
        *slot = match clear_after_read {
            true => Slot::Cleared(value.shape().clone()),
            false => Slot::Read(value.clone()),
        };
        Ok(value)
    }

    /// The handle of the gradient that `source` adds up, which is made on first use. Its elements
    /// have the sizes `leading` before those of this array's.
    pub(super) fn gradient(&mut self, source: &str, leading: &[usize]) -> Result<Tensor> {
        self.may_grow = false;
        ensure!(
            !self.has_sums,
            "a TensorArray with several writes to one index has no gradient"
        );
        if let Some((_, handle)) = self.gradients.iter().find(|(name, _)| name == source) {
            return Ok(handle.clone());
        }
        let options = Options {
            clear_after_read: true,
            is_gradient: true,
            ..self.options
        };
        let element_shape = (self.element_shape.dims()).map(|dims| {
            PartialShape::new(
                leading
                    .iter()
                    .copied()
                    .map(Some)
                    .chain(dims.iter().copied()),
            )
        });
        let mut gradient = Self::new(options, element_shape.unwrap_or_default(), self.len, false)?;
        (gradient.slots, gradient.split_count) = (try_vec(self.slots.len())?, self.split_count);
        for slot in &self.slots {
            let shape = match slot {
                Slot::Unwritten => None,
                Slot::Zeros(shape) | Slot::Cleared(shape) => Some(shape),
                Slot::Written(value) | Slot::Read(value) => Some(value.shape()),
            };
            let dims = shape.map(|shape| leading.iter().chain(&**shape).copied().collect::<Dims>());
            let shape = dims.map(|dims| Shape::new(&dims)).transpose()?;
            gradient
                .slots
                .push(shape.map_or(Slot::Unwritten, Slot::Zeros));
        }
        let handle = gradient.into_handle(source)?;
        self.gradients.push((source.to_owned(), handle.clone()));
        Ok(handle)
    }
}
