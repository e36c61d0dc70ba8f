//! `tensorflow/c/tf_tensor.h`.

use std::ffi::{c_int, c_uchar, c_void};
use std::ptr::{NonNull, null_mut};

use millrace_tensor::{ALIGNMENT, Buffer, DType, Result, Shape, TString, Tensor, bail, ensure};

use crate::boundary::{array, delete, guard, required, shared};
use crate::tf_datatype::RawDataType;
use crate::tf_status::TF_Status;

/// How a kernel wants a temporary tensor allocated.
#[repr(C)]
pub struct TF_AllocatorAttributes {
    /// Set it to `TF_ALLOCATOR_ATTRIBUTES_STRUCT_SIZE`.
    pub struct_size: usize,
    /// Whether the memory must be the host's.
    pub on_host: c_uchar,
}

/// An array of one data type, in row-major order. A `TF_STRING` element is a `TF_TString`.
pub struct TF_Tensor {
    tensor: Tensor,
    /// What `TF_TensorByteSize` says. A caller may ask for more bytes than the shape needs.
    byte_size: usize,
    /// All of the memory, if the shape covers only its start.
    whole: Option<Box<Tensor>>,
}

impl TF_Tensor {
    /// Wraps a tensor for C, without copying its elements.
    #[inline]
    pub fn new(tensor: Tensor) -> Box<Self> {
        let byte_size = if is_opaque(tensor.dtype()) {
            0
        } else {
            tensor.byte_len()
        };
        Box::new(Self {
            tensor,
            byte_size,
            whole: None,
        })
    }

    /// The tensor inside.
    #[inline]
    pub fn tensor(&self) -> &Tensor {
        &self.tensor
    }

    /// A tensor over a caller's memory, or over a copy if that does not have this alignment.
    ///
    /// # Safety
    /// The memory holds elements of that type, and stays valid until the lease is dropped.
    pub(crate) unsafe fn lent(
        dtype: DType,
        shape: &Shape,
        lease: Lease,
        alignment: usize,
    ) -> Result<Box<Self>> {
        let (data, len, size) = (lease.data, lease.len, element_size(dtype)?);
        // SAFETY: by the contract.
        let bytes = unsafe { array(data.cast::<u8>(), len, "data") }?;
        ensure!(
            shape.elements() <= len / size,
            "{len} bytes are too few for {shape}"
        );
        let whole = match NonNull::new(data.cast::<u8>()) {
            Some(start) if start.align_offset(alignment) == 0 => {
                // SAFETY: by the contract.
                let buffer = unsafe { Buffer::lent(dtype, start, len, Box::new(lease)) }?;
                Tensor::from_buffer(dtype, Shape::new(&[len / size])?, buffer)?
            }
            _ => {
                let mut copy = Tensor::zeros(dtype, &[len.div_ceil(size)])?;
                if len > 0 {
                    copy.bytes_mut()?[..len].copy_from_slice(bytes);
                }
                copy
            }
        };
        Self::over(whole, shape, len)
    }

    /// A tensor over the start of `whole`, a vector that stands for the caller's `byte_size` bytes.
    fn over(whole: Tensor, shape: &Shape, byte_size: usize) -> Result<Box<Self>> {
        let mut tensor = Box::new(Self {
            tensor: whole,
            byte_size,
            whole: None,
        });
        tensor.set_shape(shape)?;
        Ok(tensor)
    }

    fn set_shape(&mut self, shape: &Shape) -> Result<()> {
        let view = self
            .whole
            .as_deref()
            .unwrap_or(&self.tensor)
            .view(0, shape)?;
        let old = std::mem::replace(&mut self.tensor, view);
        if self.whole.is_none() && old.len() > shape.elements() {
            self.whole = Some(Box::new(old));
        }
        Ok(())
    }
}

/// Resources and variants are Rust values, which C must neither read nor write.
fn is_opaque(dtype: DType) -> bool {
    matches!(dtype, DType::Resource | DType::Variant)
}

/// The bytes in an element that a caller supplies.
pub(crate) fn element_size(dtype: DType) -> Result<usize> {
    if is_opaque(dtype) {
        bail!(
            InvalidArgument,
            "a {dtype} tensor cannot be made from bytes"
        );
    }
    Ok(dtype.size().unwrap_or(size_of::<TString>()))
}

/// The least alignment at which kernels can read elements of this type.
pub(crate) fn alignment(dtype: DType) -> usize {
    dtype
        .size()
        .map_or(align_of::<TString>(), |size| size.min(8))
}

/// # Safety
/// `dims` is NULL or holds `num_dims` values.
pub(crate) unsafe fn read_shape(dims: *const i64, num_dims: c_int) -> Result<Shape> {
    // SAFETY: by the contract.
    Shape::from_i64(unsafe { array(dims, num_dims, "dims") }?)
}

/// A caller's memory, which goes back to its deallocator exactly once.
pub(crate) struct Lease {
    pub(crate) data: *mut c_void,
    pub(crate) len: usize,
    pub(crate) deallocator: Option<unsafe extern "C" fn(*mut c_void, usize, *mut c_void)>,
    pub(crate) argument: *mut c_void,
}

// SAFETY: the API lets the deallocator run on whichever thread lets go of the memory last.
unsafe impl Send for Lease {}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(deallocator) = self.deallocator {
            // SAFETY: these are the arguments that the caller gave with it.
            unsafe { deallocator(self.data, self.len, self.argument) }
        }
    }
}

/// Makes a tensor of the `len` bytes at `data`. Free it with `TF_DeleteTensor`.
///
/// The library calls `deallocator(data, len, deallocator_arg)` once, when it no longer needs the
/// memory, and never frees strings in it. Numbers that are not aligned to `TF_TensorDefaultAlignment`
/// are copied, so the call then comes before this function returns. So it does when the result is
/// NULL: the type or shape is not valid, or `len` is too small.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewTensor(
    dtype: RawDataType,
    dims: *const i64,
    num_dims: c_int,
    data: *mut c_void,
    len: usize,
    deallocator: Option<unsafe extern "C" fn(data: *mut c_void, len: usize, arg: *mut c_void)>,
    deallocator_arg: *mut c_void,
) -> Option<Box<TF_Tensor>> {
    guard(None, || {
        let lease = Lease {
            data,
            len,
            deallocator,
            argument: deallocator_arg,
        };
        let dtype = dtype.get()?;
        let alignment = if dtype == DType::String { 1 } else { ALIGNMENT };
        // SAFETY: the caller passes that many sizes, and lends the memory until the deallocator runs.
        unsafe { TF_Tensor::lent(dtype, &read_shape(dims, num_dims)?, lease, alignment) }
    })
}

/// The alignment, in bytes, at which `TF_NewTensor` uses memory without copying it.
#[unsafe(no_mangle)]
pub extern "C" fn TF_TensorDefaultAlignment() -> usize {
    ALIGNMENT
}

/// Makes a tensor with `len` bytes of zeros, for the caller to fill through `TF_TensorData`. Free it
/// with `TF_DeleteTensor`, which also frees its strings. Returns NULL if the type or shape is not
/// valid, `len` is too small, or memory runs out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AllocateTensor(
    dtype: RawDataType,
    dims: *const i64,
    num_dims: c_int,
    len: usize,
) -> Option<Box<TF_Tensor>> {
    guard(None, || {
        // SAFETY: the caller passes that many sizes.
        let (dtype, shape) = (dtype.get()?, unsafe { read_shape(dims, num_dims) }?);
        let size = element_size(dtype)?;
        // Callers work out a string tensor's length from `TF_DataTypeSize`, which is 0.
        let len = match dtype {
            DType::String => len.max(shape.elements().saturating_mul(size)),
            _ => len,
        };
        ensure!(
            shape.elements() <= len / size,
            "{len} bytes are too few for {shape}"
        );
        TF_Tensor::over(Tensor::zeros(dtype, &[len.div_ceil(size)])?, &shape, len)
    })
}

/// If nothing else uses the tensor's memory and the library owns it, takes `tensor` over and returns
/// one with the same contents, which the caller frees instead. Otherwise returns NULL, and `tensor`
/// is still the caller's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_TensorMaybeMove(tensor: *mut TF_Tensor) -> *mut TF_Tensor {
    // SAFETY: the caller passes a tensor or NULL.
    let movable = unsafe { tensor.as_ref() }.is_some_and(|tensor| tensor.tensor.is_unique());
    if movable { tensor } else { null_mut() }
}

/// Frees a tensor. Its memory lives on while anything shares it. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteTensor(tensor: Option<Box<TF_Tensor>>) {
    delete(tensor);
}

/// The type of the elements, or 0 for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn TF_TensorType(tensor: Option<&TF_Tensor>) -> RawDataType {
    tensor
        .map(|tensor| tensor.tensor.dtype().into())
        .unwrap_or_default()
}

/// Gives the tensor another shape over the same memory. A shape that is not valid, or needs more
/// memory than there is, changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetShape(
    tensor: Option<&mut TF_Tensor>,
    dims: *const i64,
    num_dims: c_int,
) {
    guard(None, || {
        // SAFETY: the caller passes that many sizes.
        required(tensor, "tensor")?.set_shape(&unsafe { read_shape(dims, num_dims) }?)
    });
}

/// The number of dimensions, or -1 for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn TF_NumDims(tensor: Option<&TF_Tensor>) -> c_int {
    tensor.map_or(-1, |tensor| tensor.tensor.rank() as c_int)
}

/// The size of one dimension, or -1 if there is no such dimension.
#[unsafe(no_mangle)]
pub extern "C" fn TF_Dim(tensor: Option<&TF_Tensor>, dim_index: c_int) -> i64 {
    let size =
        tensor.and_then(|tensor| tensor.tensor.shape().get(usize::try_from(dim_index).ok()?));
    size.map_or(-1, |&size| size as i64)
}

/// The number of bytes at `TF_TensorData`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_TensorByteSize(tensor: Option<&TF_Tensor>) -> usize {
    tensor.map_or(0, |tensor| tensor.byte_size)
}

/// The elements, valid until the tensor is freed; NULL for resources and variants. Do not write them
/// while a run reads the tensor.
#[unsafe(no_mangle)]
pub extern "C" fn TF_TensorData(tensor: Option<&TF_Tensor>) -> *mut c_void {
    let readable = tensor.filter(|tensor| !is_opaque(tensor.tensor.dtype()));
    readable.map_or(null_mut(), |tensor| tensor.tensor.address().cast())
}

/// The number of elements.
#[unsafe(no_mangle)]
pub extern "C" fn TF_TensorElementCount(tensor: Option<&TF_Tensor>) -> i64 {
    tensor.map_or(0, |tensor| tensor.tensor.len() as i64)
}

/// Makes `to` share the bytes of `from`, read as another type and shape of the same total size. The two
/// may be one tensor, and the caller still frees each. Sizes that differ, or a type for which
/// `TF_DataTypeSize` is 0, give `TF_INVALID_ARGUMENT` and leave `to` as it was.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_TensorBitcastFrom(
    from: *const TF_Tensor,
    dtype: RawDataType,
    to: *mut TF_Tensor,
    new_dims: *const i64,
    num_new_dims: c_int,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes a tensor or NULL, and that many sizes.
        let (from, shape) = unsafe { (shared(from, "from")?, read_shape(new_dims, num_new_dims)?) };
        let cast = from.tensor.bitcast(dtype.get()?, &shape)?;
        // SAFETY: likewise; `from`, which may be the same tensor, is no longer in use.
        *required(unsafe { to.as_mut() }, "to")? = *TF_Tensor::new(cast);
        Ok(())
    });
}

/// Whether the elements are aligned to `TF_TensorDefaultAlignment`. Strings and empty tensors always are.
#[unsafe(no_mangle)]
pub extern "C" fn TF_TensorIsAligned(tensor: Option<&TF_Tensor>) -> bool {
    tensor.map(TF_Tensor::tensor).is_some_and(|tensor| {
        tensor.is_empty()
            || tensor.dtype() == DType::String
            || tensor.address().align_offset(ALIGNMENT) == 0
    })
}
