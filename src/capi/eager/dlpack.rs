//! `tensorflow/c/eager/dlpack.h`: sharing tensors with other libraries. TensorFlow gives these functions
//! C++ names; here they have C linkage.

use std::ffi::c_void;
use std::ptr::null_mut;

use millrace_eager::TensorHandle;
use millrace_exec::Device;
use millrace_tensor::{DType, Result, Shape, Tensor, ensure, error};

use super::c_api::context::TFE_Context;
use super::c_api::handle::TFE_TensorHandle;
use crate::boundary::{array, delete, shared};
use crate::tf_status::TF_Status;
use crate::tf_tensor::{Lease, TF_Tensor, alignment};

/// DLPack's number for a CPU.
const CPU: i32 = 1;

// DLPack's numbers for the kinds of element.
const INT: u8 = 0;
const UINT: u8 = 1;
const FLOAT: u8 = 2;
const BFLOAT: u8 = 4;
const COMPLEX: u8 = 5;
const BOOL: u8 = 6;

/// Each type that DLPack has, with its kind and its bits.
const TYPES: [(DType, u8, u8); 15] = [
    (DType::I8, INT, 8),
    (DType::I16, INT, 16),
    (DType::I32, INT, 32),
    (DType::I64, INT, 64),
    (DType::U8, UINT, 8),
    (DType::U16, UINT, 16),
    (DType::U32, UINT, 32),
    (DType::U64, UINT, 64),
    (DType::F16, FLOAT, 16),
    (DType::F32, FLOAT, 32),
    (DType::F64, FLOAT, 64),
    (DType::BF16, BFLOAT, 16),
    (DType::Complex64, COMPLEX, 64),
    (DType::Complex128, COMPLEX, 128),
    (DType::Bool, BOOL, 8),
];

/// A `DLManagedTensor`, with its nested structs written out.
#[repr(C)]
struct Managed {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    rank: i32,
    kind: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    /// In elements, or NULL for row-major order.
    strides: *const i64,
    byte_offset: u64,
    owner: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Managed)>,
}

/// A [`Managed`] of ours, followed by what it points to.
#[repr(C)]
struct Export {
    managed: Managed,
    tensor: Tensor,
    shape: Vec<i64>,
    strides: Vec<i64>,
}

unsafe extern "C" fn delete_export(managed: *mut Managed) {
    // SAFETY: `export` pairs this function with the start of a boxed `Export`.
    delete(Some(unsafe { Box::from_raw(managed.cast::<Export>()) }));
}

fn row_major_strides(shape: &Shape) -> Vec<i64> {
    let mut strides = vec![1_i64; shape.rank()];
    for axis in (1..shape.rank()).rev() {
        // Only an empty tensor's can overflow, and those are never followed.
        strides[axis - 1] = strides[axis].saturating_mul(shape[axis] as i64);
    }
    strides
}

fn export(handle: &TensorHandle) -> Result<*mut c_void> {
    let (tensor, dtype) = (handle.tensor()?.clone(), handle.dtype());
    let &(_, kind, bits) = (TYPES.iter().find(|known| known.0 == dtype))
        .ok_or_else(|| error!(InvalidArgument, "{dtype} is not supported by dlpack"))?;
    let shape: Vec<_> = tensor.shape().iter().map(|&size| size as i64).collect();
    let strides = row_major_strides(tensor.shape());
    let managed = Managed {
        data: tensor.address().cast(),
        device_type: CPU,
        device_id: handle.device().id() as i32,
        rank: shape.len() as i32,
        kind,
        bits,
        lanes: 1,
        shape: shape.as_ptr(),
        strides: strides.as_ptr(),
        byte_offset: 0,
        owner: null_mut(),
        deleter: Some(delete_export),
    };
    Ok(Box::into_raw(Box::new(Export {
        managed,
        tensor,
        shape,
        strides,
    }))
    .cast())
}

impl Managed {
    /// The type, shape, address and size in bytes, if a tensor can use the memory as it is.
    ///
    /// # Safety
    /// `shape` and `strides` are NULL or hold `rank` values.
    unsafe fn layout(&self) -> Result<(DType, Shape, *mut c_void, usize)> {
        let Self {
            device_type,
            kind,
            bits,
            lanes,
            ..
        } = *self;
        ensure!(
            device_type == CPU,
            "DLPack's device type {device_type} is not a CPU"
        );
        let found = TYPES
            .iter()
            .find(|known| (known.1, known.2, 1) == (kind, bits, lanes));
        let &(dtype, ..) = found.ok_or_else(|| {
            error!(
                InvalidArgument,
                "no type has DLPack's code {kind}, {bits} bits and {lanes} lanes"
            )
        })?;
        // SAFETY: by the contract.
        let shape = Shape::from_i64(unsafe { array(self.shape, self.rank, "shape") }?)?;
        if !self.strides.is_null() && shape.elements() > 0 {
            // SAFETY: by the contract.
            let (strides, dense) = (
                unsafe { array(self.strides, self.rank, "strides") }?,
                row_major_strides(&shape),
            );
            ensure!(
                (0..shape.rank()).all(|axis| shape[axis] == 1 || strides[axis] == dense[axis]),
                "Invalid strides {strides:?} from DLPack: the shape {shape} must be dense and row-major"
            );
        }
        let size = usize::from(bits / 8);
        let (data, len) = (
            self.data.wrapping_byte_add(self.byte_offset as usize),
            shape.elements().saturating_mul(size),
        );
        ensure!(
            len <= isize::MAX as usize,
            "no memory can hold the shape {shape}"
        );
        ensure!(
            len == 0 || (!self.data.is_null() && data.addr().is_multiple_of(alignment(dtype))),
            "the data from DLPack is NULL, or not aligned for {dtype}"
        );
        Ok((dtype, shape, data, len))
    }
}

unsafe extern "C" fn return_import(_data: *mut c_void, _len: usize, managed: *mut c_void) {
    // SAFETY: `TFE_HandleFromDLPack` pairs this function with the tensor that it took over.
    unsafe { TFE_CallDLManagedTensorDeleter(managed) }
}

/// Waits for the value, and returns a `DLManagedTensor` that shares its elements and outlives the handle. Its
/// deleter frees it. Returns NULL on failure, such as a type that DLPack lacks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_HandleToDLPack(
    h: *mut TFE_TensorHandle,
    status: Option<&mut TF_Status>,
) -> *mut c_void {
    // SAFETY: the caller passes a handle.
    unsafe { TFE_TensorHandle::with(h, status, |handle| export(handle)) }.unwrap_or_default()
}

/// Takes over a `DLManagedTensor`, and returns a handle on the first CPU that shares its elements. They must be
/// in a CPU's memory, dense, row-major and aligned for their type. Otherwise the result is NULL, and `dlm` is
/// still the caller's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_HandleFromDLPack(
    dlm: *mut c_void,
    status: Option<&mut TF_Status>,
    ctx: *mut TFE_Context,
) -> *mut TFE_TensorHandle {
    // SAFETY: the caller passes a context, and a `DLManagedTensor` whose memory lasts until its deleter runs.
    TFE_TensorHandle::make(status, || unsafe {
        TFE_Context::get(ctx)?;
        let (dtype, shape, data, len) = shared(dlm.cast::<Managed>(), "dlm")?.layout()?;
        let lease = Lease {
            data,
            len,
            deallocator: Some(return_import),
            argument: dlm,
        };
        let tensor = TF_Tensor::lent(dtype, &shape, lease, alignment(dtype))?;
        Ok(TensorHandle::new(tensor.tensor().clone(), Device::host()))
    })
}

/// Calls the deleter of a `DLManagedTensor`, if it has one. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_CallDLManagedTensorDeleter(dlm_ptr: *mut c_void) {
    let managed = dlm_ptr.cast::<Managed>();
    // SAFETY: the caller passes a `DLManagedTensor`, which its own deleter accepts.
    unsafe {
        if let Some(deleter) = managed.as_ref().and_then(|managed| managed.deleter) {
            deleter(managed);
        }
    }
}
