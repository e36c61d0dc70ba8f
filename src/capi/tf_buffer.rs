//! `tensorflow/c/tf_buffer.h`.

use std::ffi::c_void;

use millrace_tensor::{Result, ensure, error};

use crate::boundary::{array, delete, guard};

/// Bytes, usually a serialised protocol buffer. A caller may fill in the fields itself.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct TF_Buffer {
    /// The first byte.
    data: *const c_void,
    /// The number of bytes.
    length: usize,
    /// If not NULL, `TF_DeleteBuffer` calls it to free `data`.
    data_deallocator: Option<unsafe extern "C" fn(data: *mut c_void, length: usize)>,
}

impl TF_Buffer {
    /// A new buffer with a copy of `bytes`.
    pub fn holding(bytes: &[u8]) -> Result<Box<Self>> {
        let mut buffer = Box::<Self>::default();
        buffer.fill(bytes)?;
        Ok(buffer)
    }

    /// A buffer that only points to `bytes`.
    pub fn view(bytes: &[u8]) -> Self {
        Self {
            data: bytes.as_ptr().cast(),
            length: bytes.len(),
            data_deallocator: None,
        }
    }

    /// The contents.
    pub fn bytes(&self) -> Result<&[u8]> {
        // SAFETY: the fields were set by `fill`, or by a C caller who vouches for them.
        unsafe { array(self.data.cast(), self.length, "TF_Buffer.data") }
    }

    /// Checks that the output parameter `name` can be filled, before work that cannot be undone.
    pub fn check_empty(&self, name: &str) -> Result<()> {
        ensure!(self.data.is_null(), "Passing non-empty {name} is invalid.");
        Ok(())
    }

    /// Puts a copy of `bytes` in an output buffer, which must be empty.
    pub fn fill(&mut self, bytes: &[u8]) -> Result<()> {
        let length = bytes.len();
        self.check_empty("TF_Buffer")?;
        // SAFETY: `malloc` accepts any size.
        let data = unsafe { libc::malloc(length.max(1)) };
        if data.is_null() {
            return Err(error!(
                ResourceExhausted,
                "out of memory for a buffer of {length} bytes"
            ));
        }
        // SAFETY: the block is new, and has room for them.
        unsafe {
            data.cast::<u8>()
                .copy_from_nonoverlapping(bytes.as_ptr(), length)
        };
        *self = Self {
            data,
            length,
            data_deallocator: Some(free_data),
        };
        Ok(())
    }
}

unsafe extern "C" fn free_data(data: *mut c_void, _length: usize) {
    // SAFETY: `fill` pairs this function with a block from `malloc`.
    unsafe { libc::free(data) }
}

/// Makes a buffer that holds a copy of `proto_len` bytes, or returns NULL if it cannot. Free it with
/// `TF_DeleteBuffer`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewBufferFromString(
    proto: *const c_void,
    proto_len: usize,
) -> Option<Box<TF_Buffer>> {
    guard(None, || {
        let mut buffer = TF_NewBuffer();
        // SAFETY: the caller passes that many bytes.
        buffer.fill(unsafe { array(proto.cast(), proto_len, "proto") }?)?;
        Ok(buffer)
    })
}

/// Makes an empty buffer, for a function to fill. Free it with `TF_DeleteBuffer`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_NewBuffer() -> Box<TF_Buffer> {
    Box::default()
}

/// Frees a buffer, after calling its deallocator if it has one. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteBuffer(buffer: Option<Box<TF_Buffer>>) {
    if let Some(&TF_Buffer {
        data,
        length,
        data_deallocator: Some(deallocate),
    }) = buffer.as_deref()
    {
        // SAFETY: whoever set the deallocator set it for this data.
        unsafe { deallocate(data.cast_mut(), length) }
    }
    delete(buffer);
}

/// The buffer's fields, by value. The data still belongs to `buffer`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetBuffer(buffer: *mut TF_Buffer) -> TF_Buffer {
    // SAFETY: the caller passes a buffer or NULL.
    unsafe { buffer.as_ref() }.copied().unwrap_or_default()
}
