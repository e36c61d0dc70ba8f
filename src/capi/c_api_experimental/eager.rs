//! The eager functions of this header.

use std::ffi::c_void;
use std::ptr::null_mut;

use millrace_eager::{InputFact, TensorHandle};
use millrace_exec::Device;
use millrace_tensor::{Result, Tensor, ensure};

use super::shape_list::TF_ShapeAndTypeList;
use crate::boundary::{array, guard, out_array, required, shared};
use crate::eager::c_api::handle::TFE_TensorHandle;
use crate::eager::c_api::op::TFE_Op;
use crate::tf_datatype::RawDataType;
use crate::tf_status::TF_Status;
use crate::tf_tensor::TF_Tensor;

/// Makes a handle to a copy of the one number at `data`, which has `len` bytes. Free it with
/// `TFE_DeleteTensorHandle`. Returns NULL on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_NewTensorHandleFromScalar(
    data_type: RawDataType,
    data: *mut c_void,
    len: usize,
    status: Option<&mut TF_Status>,
) -> *mut TFE_TensorHandle {
    TFE_TensorHandle::make(status, || {
        let dtype = data_type.get()?;
        ensure!(
            dtype.size() == Some(len),
            "a {dtype} scalar cannot be made from {len} bytes"
        );
        let mut tensor = Tensor::zeros(dtype, &[])?;
        // SAFETY: the caller passes that many bytes.
        (tensor.bytes_mut()?).copy_from_slice(unsafe { array(data.cast(), len, "data") }?);
        Ok(TensorHandle::new(tensor, Device::host()))
    })
}

/// # Safety
/// The lists are NULL or valid, and `values` is NULL or has a tensor or NULL for each of `shapes`.
unsafe fn read_inputs(
    shapes: *const TF_ShapeAndTypeList,
    values: *const *mut TF_Tensor,
    as_shapes: *const TF_ShapeAndTypeList,
) -> Result<Vec<InputFact>> {
    // SAFETY: by the contract.
    unsafe {
        let shapes = shared(shapes, "input_shapes")?.items()?;
        let values = array(
            values,
            if values.is_null() { 0 } else { shapes.len() },
            "input_tensors",
        )?;
        let as_shapes = as_shapes
            .as_ref()
            .map_or(Ok(&[][..]), TF_ShapeAndTypeList::items)?;
        let facts = shapes.iter().enumerate().map(|(index, item)| {
            let value = values.get(index).and_then(|value| value.as_ref());
            let as_shape = as_shapes.get(index).map(|item| item.shape()).transpose()?;
            Ok(InputFact {
                shape: item.shape()?,
                dtype: item.dtype(),
                value: value.map(|value| value.tensor().clone()),
                as_shape: as_shape.filter(|shape| shape.rank().is_some()),
            })
        });
        facts.collect()
    }
}

/// Sets `*output_shapes` to the shapes that `op` would give for inputs of `input_shapes`, whose types need not be
/// set. Free it with `TF_DeleteShapeAndTypeList`. The op's own inputs are not read.
///
/// `input_tensors` is NULL, or has the value of each input, or NULL for an unknown one. `input_tensor_as_shapes`
/// is NULL, or has the shape that each input describes. As in TensorFlow, what is behind a resource is neither
/// read nor inferred: `*output_resource_shapes_and_types`, if that is given, becomes NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_InferShapes(
    op: Option<&mut TFE_Op>,
    input_shapes: *mut TF_ShapeAndTypeList,
    input_tensors: *mut *mut TF_Tensor,
    input_tensor_as_shapes: *mut TF_ShapeAndTypeList,
    _input_resource_shapes_and_types: *mut *mut TF_ShapeAndTypeList,
    output_shapes: *mut *mut TF_ShapeAndTypeList,
    output_resource_shapes_and_types: *mut *mut *mut TF_ShapeAndTypeList,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes such lists and tensors, and room for each result that it asks for.
    guard(status, || unsafe {
        let (op, result) = (
            required(op, "op")?,
            &mut out_array(output_shapes, 1, "output_shapes")?[0],
        );
        result.write(null_mut());
        if !output_resource_shapes_and_types.is_null() {
            output_resource_shapes_and_types.write(null_mut());
        }
        let inputs = read_inputs(input_shapes, input_tensors, input_tensor_as_shapes)?;
        let shapes = op.context()?.infer_shapes(&op.op, inputs)?.into_iter();
        let list = TF_ShapeAndTypeList::new(shapes.map(|shape| (shape, RawDataType::default())))?;
        result.write(Box::into_raw(list));
        Ok(())
    });
}
