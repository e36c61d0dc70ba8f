//! The blocks that hold tensors' elements. They are counted, and fail with a status.

use std::ptr::NonNull;

use super::budget::{charge, exhausted, refund};
use crate::Result;

/// The alignment of every allocation: a cache line, and the widest vector.
pub const ALIGNMENT: usize = 64;

/// What a block is counted as beyond its length: its padding and the record that shares it. Without
/// this, any number of empty tensors would fit a budget.
const OVERHEAD: usize = ALIGNMENT + 96;

/// Blocks up to this length come from glibc's cache for the thread, which `calloc` passes by.
const SMALL: usize = 1024 - ALIGNMENT;

/// Zeroed, aligned bytes.
pub(super) struct Memory {
    block: NonNull<u8>,
    len: usize,
}

impl Memory {
    pub(super) fn zeroed(len: usize) -> Result<Self> {
        if len > isize::MAX as usize - OVERHEAD {
            return Err(exhausted(len));
        }
        charge(len + OVERHEAD)?;
        // `calloc` does not touch fresh pages, whereas an aligned `alloc_zeroed` writes them all.
        let is_small = len <= SMALL;
        // SAFETY: both accept any size, and answer null when they cannot serve it.
        let block = unsafe {
            match is_small {
                true => libc::malloc(len + ALIGNMENT),
                false => libc::calloc(len + ALIGNMENT, 1),
            }
        };
        let Some(block) = NonNull::new(block.cast()) else {
            refund(len + OVERHEAD);
            return Err(exhausted(len));
        };
        let memory = Self { block, len };
        if is_small {
            // SAFETY: the block is new, and has `len` bytes from its aligned start.
            unsafe { memory.start().write_bytes(0, len) }
        }
        #[cfg(target_os = "linux")]
        memory.ask_for_huge_pages();
        Ok(memory)
    }

    pub(super) fn start(&self) -> NonNull<u8> {
        // SAFETY: the block has `ALIGNMENT` spare bytes.
        unsafe { self.block.add(self.block.align_offset(ALIGNMENT)) }
    }

    /// Page faults are most of the time that loading large weights takes.
    #[cfg(target_os = "linux")]
    fn ask_for_huge_pages(&self) {
        const HUGE_PAGE: usize = 2 << 20;
        let skipped = self.block.align_offset(HUGE_PAGE);
        let whole = self.len.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
        if whole > 0 {
            // SAFETY: the range lies in the block, and the advice does not change its contents.
            unsafe {
                libc::madvise(
                    self.block.add(skipped).as_ptr().cast(),
                    whole,
                    libc::MADV_HUGEPAGE,
                );
            }
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        refund(self.len + OVERHEAD);
        // SAFETY: the block came from the C library, and only this value owns it.
        unsafe { libc::free(self.block.as_ptr().cast()) }
    }
}
