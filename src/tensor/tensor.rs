//! A typed, shaped view of a shared buffer.

use std::any::{Any, type_name};
use std::fmt;

use smallvec::SmallVec;
use triomphe::Arc;

use crate::buffer::Content;
use crate::{
    Buffer, Cell, DType, Element, Error, Object, Result, Shape, TString, bail, ensure, error,
    fallibly, with_cell,
};

/// A row-major array. Cloning shares the elements, which can be written only while unshared.
#[derive(Clone)]
pub struct Tensor {
    pub(crate) buffer: Arc<Buffer>,
    /// In bytes.
    pub(crate) offset: usize,
    pub(crate) shape: Shape,
    pub(crate) dtype: DType,
}

/// Making tensors.
impl Tensor {
    /// Zeros, empty strings or empty objects.
    pub fn zeros(dtype: DType, dims: &[usize]) -> Result<Self> {
        let shape = Shape::new(dims)?;
        let buffer = Buffer::for_tensor(dtype, &shape, shape.elements())?;
        Ok(Self {
            buffer: Arc::new(buffer),
            offset: 0,
            shape,
            dtype,
        })
    }

    /// Copies `values`, which must fill the shape.
    pub fn from_slice<T: Element>(dims: &[usize], values: &[T]) -> Result<Self> {
        let mut tensor = Self::zeros(T::DTYPE, dims)?;
        let count = values.len();
        ensure!(
            tensor.len() == count,
            "{count} values do not fill the shape {}",
            tensor.shape
        );
        T::assign_all(tensor.values_mut()?, values)?;
        Ok(tensor)
    }

    /// A tensor of rank 0.
    pub fn scalar<T: Element>(value: T) -> Result<Self> {
        Self::from_slice(&[], &[value])
    }

    /// A string tensor of rank 0.
    pub fn string(bytes: impl AsRef<[u8]>) -> Result<Self> {
        Self::scalar(TString::new(bytes.as_ref())?)
    }

    /// A resource or variant tensor of rank 0.
    pub fn from_object<T: Any + Send + Sync>(dtype: DType, value: T) -> Result<Self> {
        let mut tensor = Self::zeros(dtype, &[])?;
        tensor.cells_mut()?[0] = Object::new(value);
        Ok(tensor)
    }

    /// Views the start of a buffer, which must be long enough.
    pub fn from_buffer(dtype: DType, shape: Shape, buffer: Buffer) -> Result<Self> {
        let ((content, size), len) = (Content::of(dtype), buffer.len());
        ensure!(
            content == buffer.content(),
            "the buffer does not hold {dtype} elements"
        );
        ensure!(
            shape.elements() <= len / size,
            "{len} bytes are too few for a {dtype} tensor of shape {shape}"
        );
        Ok(Self {
            buffer: Arc::new(buffer),
            offset: 0,
            shape,
            dtype,
        })
    }

    /// A copy that shares no buffer with this tensor.
    pub fn copy(&self) -> Result<Self> {
        let mut copy = Self::zeros(self.dtype, &self.shape)?;
        with_cell!(self.dtype, T => T::assign_all(copy.cells_mut()?, self.cells()?))?;
        Ok(copy)
    }
}

/// Shape, type and views.
impl Tensor {
    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The dimensions.
    #[inline]
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The number of dimensions.
    #[inline]
    pub fn rank(&self) -> usize {
        self.shape.rank()
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.shape.elements()
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes that the elements take, without what strings and objects point to.
    #[inline]
    pub fn byte_len(&self) -> usize {
        self.len() * Content::of(self.dtype).1
    }

    /// The sizes of a tensor that must have rank `N`; `what` names it in the error.
    #[inline]
    pub fn dims<const N: usize>(&self, what: &str) -> Result<[usize; N]> {
        (*self.shape).try_into().map_err(|_| {
            error!(
                InvalidArgument,
                "{what} must have rank {N}, but has shape {}", self.shape
            )
        })
    }

    /// The same elements under another shape.
    #[inline]
    pub fn reshaped(mut self, dims: &[usize]) -> Result<Self> {
        let shape = Shape::new(dims)?;
        ensure!(
            shape.elements() == self.len(),
            "cannot reshape {} to {shape}",
            self.shape
        );
        self.shape = shape;
        Ok(self)
    }

    /// A run of the elements, from the flat index `start`, that shares this tensor's buffer.
    pub fn view(&self, start: usize, dims: &[usize]) -> Result<Self> {
        let shape = Shape::new(dims)?;
        ensure!(
            start <= self.len() && shape.elements() <= self.len() - start,
            "a view of shape {shape} from element {start} passes the end of {}",
            self.shape
        );
        let offset = self.offset + start * Content::of(self.dtype).1;
        Ok(Self {
            buffer: self.buffer.clone(),
            offset,
            shape,
            dtype: self.dtype,
        })
    }

    /// The same bytes as another type and shape. They are copied only if misaligned for it.
    pub fn bitcast(&self, dtype: DType, dims: &[usize]) -> Result<Self> {
        let shape = Shape::new(dims)?;
        let bytes = dtype
            .size()
            .and_then(|size| size.checked_mul(shape.elements()));
        ensure!(
            self.dtype.size().is_some() && bytes == Some(self.byte_len()),
            "cannot bitcast {} {} to {dtype} {shape}",
            self.dtype,
            self.shape
        );
        let aligned = self.address().align_offset(Content::of(dtype).1.min(8)) == 0;
        Ok(Self {
            shape,
            dtype,
            ..if aligned { self.clone() } else { self.copy()? }
        })
    }

    /// Whether the elements can be written: the buffer is the library's, and nothing shares it.
    #[inline]
    pub fn is_unique(&self) -> bool {
        self.buffer.is_unique() && !self.buffer.is_lent()
    }

    /// Whether the elements are in memory that a caller lent.
    pub fn is_lent(&self) -> bool {
        self.buffer.is_lent()
    }

    /// Copies the elements unless they can already be written.
    pub fn make_unique(&mut self) -> Result<()> {
        if !self.is_unique() {
            *self = self.copy()?;
        }
        Ok(())
    }

    /// Where the first element is, for the C API.
    #[inline]
    pub fn address(&self) -> *mut u8 {
        self.buffer.address(self.offset)
    }
}

/// Reading and writing elements.
impl Tensor {
    /// The elements, which must be of `T`'s data type.
    #[inline]
    pub fn values<T: Element>(&self) -> Result<&[T]> {
        self.expect(T::DTYPE)?;
        self.cells()
    }

    /// Like [`Tensor::values`], to write. The tensor must be [unique](Tensor::is_unique).
    #[inline]
    pub fn values_mut<T: Element>(&mut self) -> Result<&mut [T]> {
        self.expect(T::DTYPE)?;
        self.cells_mut()
    }

    /// The elements as a type of the same size; see [`with_cell!`].
    #[inline]
    pub fn cells<T: Cell>(&self) -> Result<&[T]> {
        let fits = Content::of(self.dtype).1 == size_of::<T>();
        let cells = self.buffer.slice(self.offset, self.len()).filter(|_| fits);
        cells.ok_or_else(|| no_access(self.dtype, type_name::<&[T]>()))
    }

    /// Like [`Tensor::cells`], to write. The tensor must be [unique](Tensor::is_unique).
    #[inline]
    pub fn cells_mut<T: Cell>(&mut self) -> Result<&mut [T]> {
        let (len, fits) = (self.len(), Content::of(self.dtype).1 == size_of::<T>());
        let buffer = Arc::get_mut(&mut self.buffer).filter(|_| fits);
        let cells = buffer.and_then(|buffer| buffer.slice_mut(self.offset, len));
        cells.ok_or_else(|| no_access(self.dtype, type_name::<&mut [T]>()))
    }

    /// The bytes of a tensor that is not of strings or objects.
    pub fn bytes(&self) -> Result<&[u8]> {
        let bytes = self.buffer.slice(self.offset, self.byte_len());
        bytes.ok_or_else(|| no_access(self.dtype, "bytes"))
    }

    /// Like [`Tensor::bytes`], to write. The tensor must be [unique](Tensor::is_unique).
    pub fn bytes_mut(&mut self) -> Result<&mut [u8]> {
        let len = self.byte_len();
        let bytes = Arc::get_mut(&mut self.buffer).and_then(|b| b.slice_mut(self.offset, len));
        bytes.ok_or_else(|| no_access(self.dtype, "writable bytes"))
    }

    /// The only element; `what` names the tensor in the error.
    #[inline]
    pub fn item<T: Element>(&self, what: &str) -> Result<&T> {
        match self.values()? {
            [value] => Ok(value),
            _ => bail!(
                InvalidArgument,
                "{what} must be a scalar, but has shape {}",
                self.shape
            ),
        }
    }

    /// The only element of an `int32` or `int64` tensor, such as an axis.
    pub fn int(&self, what: &str) -> Result<i64> {
        match self.dtype {
            DType::I32 => self.item::<i32>(what).map(|&value| value.into()),
            _ => self.item(what).copied(),
        }
    }

    /// The bytes of a string tensor of rank 0, such as a file's name.
    pub fn text(&self, what: &str) -> Result<&[u8]> {
        self.dims::<0>(what)?;
        Ok(self.item::<TString>(what)?.as_bytes())
    }

    /// The elements of a small `int32` or `int64` tensor, such as a shape or a list of axes.
    pub fn ints(&self) -> Result<SmallVec<[i64; 8]>> {
        let mut ints = SmallVec::new();
        if self.len() > ints.inline_size() {
            fallibly("a list of integers", || ints.try_reserve_exact(self.len()))?;
        }
        match self.dtype {
            DType::I32 => ints.extend(self.values::<i32>()?.iter().map(|&int| i64::from(int))),
            _ => ints.extend_from_slice(self.values()?),
        }
        Ok(ints)
    }

    /// The `T` that a resource or variant tensor of one element holds.
    pub fn object<T: Any>(&self) -> Result<&T> {
        let object = match self.cells::<Object>() {
            Ok([object]) => object.get(),
            _ => None,
        };
        object.ok_or_else(|| {
            let name = type_name::<T>().rsplit("::").next().unwrap_or_default();
            error!(
                InvalidArgument,
                "the {} tensor {} is not a {name}", self.dtype, self.shape
            )
        })
    }

    /// Like [`Tensor::object`], to change in place; `None` if anything shares it.
    pub fn object_mut<T: Any>(&mut self) -> Option<&mut T> {
        if !self.is_unique() {
            return None;
        }
        match self.cells_mut::<Object>() {
            Ok([object]) => object.get_mut(),
            _ => None,
        }
    }

    #[inline]
    fn expect(&self, dtype: DType) -> Result<()> {
        ensure!(
            self.dtype == dtype,
            "expected a {dtype} tensor, but got {}",
            self.dtype
        );
        Ok(())
    }
}

#[cold]
fn no_access(dtype: DType, wanted: &str) -> Error {
    error!(
        Internal,
        "a {dtype} tensor is shared, or cannot be accessed as {wanted}"
    )
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({} {})", self.dtype, self.shape)
    }
}
