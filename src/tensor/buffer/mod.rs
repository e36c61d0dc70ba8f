//! The memory behind tensors. All of this crate's `unsafe` is in this module.

mod allocator;
mod budget;
mod memory;
mod reserve;
mod tstring;

use std::ptr::NonNull;

pub use allocator::{Allocator, fallibly, try_grow, try_vec};
use budget::exhausted;
pub use budget::{bytes_in_use, check_budget, set_memory_budget};
use bytemuck::Pod;
pub use memory::ALIGNMENT;
use memory::Memory;
pub use tstring::{TString, TStringKind};

use crate::{DType, Object, Result, ResultExt, Shape, ensure};

/// How a buffer's bytes are to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// Any bits are valid.
    Plain,
    /// Valid [`TString`]s.
    Strings,
    /// Valid [`Object`]s.
    Objects,
}

impl Content {
    /// The content of a data type's buffers, and the bytes in one element.
    #[inline]
    pub(crate) fn of(dtype: DType) -> (Self, usize) {
        match dtype.size() {
            Some(size) => (Self::Plain, size),
            None if dtype == DType::String => (Self::Strings, size_of::<TString>()),
            None => (Self::Objects, size_of::<Object>()),
        }
    }
}

/// A type that buffers hold.
///
/// # Safety
/// Any memory that is valid for `CONTENT` is a valid slice of the type, and stays valid for
/// `CONTENT` whatever values of the type are written to it.
pub unsafe trait Stored: Sized {
    /// The buffers that can be read as this type.
    const CONTENT: Content;
}

// SAFETY: `Pod` types accept any bits and have no padding.
unsafe impl<T: Pod> Stored for T {
    const CONTENT: Content = Content::Plain;
}
// SAFETY: this is what `Strings` means.
unsafe impl Stored for TString {
    const CONTENT: Content = Content::Strings;
}
// SAFETY: this is what `Objects` means.
unsafe impl Stored for Object {
    const CONTENT: Content = Content::Objects;
}

enum Owner {
    Library { _memory: Memory },
    Caller { _lease: Box<dyn Send> },
}

/// Memory that one or more tensors view.
pub struct Buffer {
    start: NonNull<u8>,
    len: usize,
    content: Content,
    owner: Owner,
}

// SAFETY: the buffer owns its bytes, or was promised them, and every content is `Send`.
unsafe impl Send for Buffer {}
// SAFETY: a shared buffer is only read, and the lease is reached only by dropping it.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// Room for `elements` zeros, empty strings or empty objects; the error names the tensor.
    pub(crate) fn for_tensor(dtype: DType, shape: &Shape, elements: usize) -> Result<Self> {
        Self::zeroed(dtype, elements).within(|| format!("{dtype} tensor of shape {shape}"))
    }

    fn zeroed(dtype: DType, elements: usize) -> Result<Self> {
        let (content, size) = Content::of(dtype);
        let len = elements
            .checked_mul(size)
            .ok_or_else(|| exhausted(usize::MAX))?;
        let memory = Memory::zeroed(len)?;
        let start = memory.start();
        if content == Content::Objects {
            for index in 0..elements {
                // SAFETY: the memory is aligned and has room for `elements` objects.
                unsafe { start.cast::<Object>().add(index).write(Object::default()) }
            }
        }
        Ok(Self {
            start,
            len,
            content,
            owner: Owner::Library { _memory: memory },
        })
    }

    /// Borrows a caller's memory until `lease` is dropped. The library never writes to it, and
    /// leaves its strings for the caller to free.
    ///
    /// # Safety
    /// `start` must stay readable for `len` bytes until then, and not change while a tensor over
    /// it is in use. For [`DType::String`], those bytes must be valid `TF_TString`s.
    pub unsafe fn lent(
        dtype: DType,
        start: NonNull<u8>,
        len: usize,
        lease: Box<dyn Send>,
    ) -> Result<Self> {
        let (content, size) = Content::of(dtype);
        ensure!(
            content != Content::Objects,
            "a {dtype} tensor cannot be made from bytes"
        );
        ensure!(
            start.align_offset(size.min(8)) == 0,
            "the {dtype} data is not aligned"
        );
        Ok(Self {
            start,
            len,
            content,
            owner: Owner::Caller { _lease: lease },
        })
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn content(&self) -> Content {
        self.content
    }

    #[inline]
    pub(crate) fn is_lent(&self) -> bool {
        matches!(self.owner, Owner::Caller { .. })
    }

    #[inline]
    pub(crate) fn address(&self, offset: usize) -> *mut u8 {
        self.start.as_ptr().wrapping_add(offset)
    }

    /// `count` values from the byte `offset`, if they are in bounds, aligned and of this content.
    #[inline]
    fn locate<T: Stored>(&self, offset: usize, count: usize) -> Option<*mut [T]> {
        let end = count.checked_mul(size_of::<T>())?.checked_add(offset)?;
        let first = self.address(offset).cast::<T>();
        let whole = T::CONTENT == Content::Plain || offset.is_multiple_of(size_of::<T>());
        (T::CONTENT == self.content && end <= self.len && whole && first.is_aligned())
            .then(|| std::ptr::slice_from_raw_parts_mut(first, count))
    }

    #[inline]
    pub(crate) fn slice<T: Stored>(&self, offset: usize, count: usize) -> Option<&[T]> {
        // SAFETY: `locate` checked the range and the type, and the buffer is borrowed.
        self.locate(offset, count).map(|values| unsafe { &*values })
    }

    #[inline]
    pub(crate) fn slice_mut<T: Stored>(&mut self, offset: usize, count: usize) -> Option<&mut [T]> {
        let values = self.locate(offset, count).filter(|_| !self.is_lent())?;
        // SAFETY: as in `slice`; the memory is ours, and borrowed exclusively.
        Some(unsafe { &mut *values })
    }

    /// # Safety
    /// The values must never be read again.
    unsafe fn drop_values<T: Stored>(&mut self) {
        if let Some(values) = self.slice_mut::<T>(0, self.len / size_of::<T>()) {
            // SAFETY: the values are valid, and by the contract dropped only once.
            unsafe { std::ptr::drop_in_place(values) }
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the memory is freed next.
        unsafe {
            match self.content {
                Content::Plain => {}
                Content::Strings => self.drop_values::<TString>(),
                Content::Objects => self.drop_values::<Object>(),
            }
        }
    }
}
