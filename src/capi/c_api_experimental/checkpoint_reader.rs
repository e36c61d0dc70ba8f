//! Reading a checkpoint without a graph.

use std::ffi::{CString, c_char, c_int};

use millrace_files::Checkpoint;
use millrace_tensor::{DType, Result, Shape, ensure};

use crate::boundary::{c_str, delete, guard, shared, write_items};
use crate::tf_datatype::RawDataType;
use crate::tf_status::TF_Status;
use crate::tf_tensor::TF_Tensor;

/// An open checkpoint. Any number of threads may read from it.
pub struct TF_CheckpointReader {
    checkpoint: Checkpoint,
    /// In order.
    names: Vec<CString>,
}

/// # Safety
/// `reader` is NULL or valid, and `name` is NULL or a C string.
unsafe fn describe(
    reader: *mut TF_CheckpointReader,
    name: *const c_char,
) -> Result<(DType, Shape)> {
    // SAFETY: by the contract.
    let (reader, name) = unsafe { (shared(reader, "reader")?, c_str(name, "name")?) };
    reader.checkpoint.describe(name.to_bytes())
}

/// Opens the V2 checkpoint whose files start with `filename`, or the V1 checkpoint whose files match it. Free
/// the reader with `TF_DeleteCheckpointReader`. Returns NULL on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewCheckpointReader(
    filename: *const c_char,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_CheckpointReader>> {
    guard(status, || {
        // SAFETY: the caller passes a string.
        let checkpoint = Checkpoint::open(unsafe { c_str(filename, "filename") }?.to_bytes())?;
        // C has no way to ask for a name that holds a NUL.
        let names = (checkpoint.names().into_iter())
            .filter_map(|name| CString::new(name).ok())
            .collect();
        Ok(Box::new(TF_CheckpointReader { checkpoint, names }))
    })
}

/// Frees a reader. Tensors that it returned stay valid. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteCheckpointReader(reader: Option<Box<TF_CheckpointReader>>) {
    delete(reader);
}

/// Whether the checkpoint has a tensor called `name`: 1 or 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CheckpointReaderHasTensor(
    reader: *mut TF_CheckpointReader,
    name: *const c_char,
) -> c_int {
    // SAFETY: the caller passes a reader and a string.
    let found = guard(None, || unsafe { describe(reader, name) });
    found.is_some().into()
}

/// The name of a tensor, by its place in the order of names, or NULL if there are not so many. The reader
/// owns the string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CheckpointReaderGetVariable(
    reader: *mut TF_CheckpointReader,
    index: c_int,
) -> *const c_char {
    // SAFETY: the caller passes a reader or NULL.
    (unsafe { reader.as_ref() }.zip(usize::try_from(index).ok()))
        .and_then(|(reader, index)| Some(reader.names.get(index)?.as_ptr()))
        .unwrap_or_default()
}

/// How many tensors the checkpoint has.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CheckpointReaderSize(reader: *mut TF_CheckpointReader) -> c_int {
    // SAFETY: the caller passes a reader or NULL.
    unsafe { reader.as_ref() }.map_or(0, |reader| reader.names.len() as c_int)
}

/// The type of a tensor, or 0 if there is none of that name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CheckpointReaderGetVariableDataType(
    reader: *mut TF_CheckpointReader,
    name: *const c_char,
) -> RawDataType {
    // SAFETY: the caller passes a reader and a string.
    guard(None, || Ok(unsafe { describe(reader, name) }?.0.into())).unwrap_or_default()
}

/// Writes a tensor's sizes to `dims`. `num_dims` must be what `TF_CheckpointReaderGetVariableNumDims` returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CheckpointReaderGetVariableShape(
    reader: *mut TF_CheckpointReader,
    name: *const c_char,
    dims: *mut i64,
    num_dims: c_int,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes a reader and a string.
        let (_, shape) = unsafe { describe(reader, name) }?;
        let rank = shape.len();
        ensure!(
            usize::try_from(num_dims) == Ok(rank),
            "`num_dims` is {num_dims}, but the tensor has rank {rank}"
        );
        // SAFETY: the caller passes room for that many sizes.
        unsafe { write_items(dims, rank, "dims", shape.iter().map(|&size| size as i64)) }
    });
}

/// The rank of a tensor, or -1 if there is none of that name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CheckpointReaderGetVariableNumDims(
    reader: *mut TF_CheckpointReader,
    name: *const c_char,
) -> c_int {
    // SAFETY: the caller passes a reader and a string.
    guard(None, || unsafe { describe(reader, name) }).map_or(-1, |(_, shape)| shape.len() as c_int)
}

/// Reads a tensor, whole even if it was saved in slices. Free it with `TF_DeleteTensor`. Returns NULL on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CheckpointReaderGetTensor(
    reader: *mut TF_CheckpointReader,
    name: *const c_char,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Tensor>> {
    guard(status, || {
        // SAFETY: the caller passes a reader and a string.
        let (reader, name) = unsafe { (shared(reader, "reader")?, c_str(name, "name")?) };
        (reader.checkpoint.read(name.to_bytes(), None)).map(TF_Tensor::new)
    })
}
