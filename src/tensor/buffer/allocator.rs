//! The allocator behind `Vec`, `Box` and the rest.
//!
//! Rust ends the process when such an allocation fails, unless it was asked for with a `try_`
//! method. So those, which [`fallibly`] marks, are the only ones that are ever refused. The others
//! may pass the budget, and draw on a [reserve](super::reserve) when the system has nothing left.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;
use std::ptr::null_mut;

use super::{budget, reserve};
use crate::Result;

/// Smaller blocks are not counted, which spares them a write that all threads share.
const LEAST_COUNTED: usize = 4096;

thread_local!(static MAY_REFUSE: Cell<bool> = const { Cell::new(false) });

/// Runs `grow`, a call such as `try_reserve`, under the memory budget. It must allocate only in ways
/// that can fail. `what` names its purpose in the error.
#[inline]
pub fn fallibly<T, E>(what: &str, grow: impl FnOnce() -> Result<T, E>) -> Result<T> {
    refusable(grow)?.map_err(|_| budget::out_of_memory(format_args!("no room for {what}")))
}

/// An empty vector with room for `capacity` items, for lists that are sized by data.
#[inline]
pub fn try_vec<T>(capacity: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    refusable(|| items.try_reserve_exact(capacity))?
        .map_err(|_| budget::exhausted(capacity.saturating_mul(size_of::<T>())))?;
    Ok(items)
}

/// Makes room for `more` items in a vector that is sized by data.
#[inline]
pub fn try_grow<T>(items: &mut Vec<T>, more: usize) -> Result<()> {
    if items.capacity() - items.len() >= more {
        return Ok(());
    }
    refusable(|| items.try_reserve(more))?.map_err(|_| {
        let wanted = items.len().saturating_add(more).max(items.capacity() * 2);
        budget::exhausted(wanted.saturating_mul(size_of::<T>()))
    })
}

#[inline]
fn refusable<T>(grow: impl FnOnce() -> T) -> Result<T> {
    struct Mark(bool);
    impl Drop for Mark {
        #[inline]
        fn drop(&mut self) {
            MAY_REFUSE.set(self.0);
        }
    }
    budget::budget()?;
    // The compiler may assume that allocating reads no variable of ours, and drop the store.
    let _mark = MAY_REFUSE.with(|flag| {
        let mark = Mark(flag.replace(true));
        black_box(flag);
        mark
    });
    Ok(grow())
}

/// The `#[global_allocator]` of whatever links these crates into a library or a program.
pub struct Allocator;

#[inline]
fn counted(size: usize) -> usize {
    if size < LEAST_COUNTED { 0 } else { size }
}

/// Counts `bytes`, unless they can and should be refused.
#[inline]
fn admit(bytes: usize) -> bool {
    if bytes == 0 || budget::try_charge(bytes) {
        return true;
    }
    let must = !MAY_REFUSE.get();
    if must {
        budget::overdraw(bytes);
    }
    must
}

/// What follows the system's refusal of a block that was admitted. The reserve's are not counted.
#[cold]
fn last_resort(layout: Layout, admitted: usize) -> *mut u8 {
    budget::refund(admitted);
    match MAY_REFUSE.get() {
        true => null_mut(),
        false => reserve::take(layout),
    }
}

#[inline]
fn obtain(layout: Layout, from_system: impl FnOnce() -> *mut u8) -> *mut u8 {
    let bytes = counted(layout.size());
    if !admit(bytes) {
        return null_mut();
    }
    match from_system() {
        block if block.is_null() => last_resort(layout, bytes),
        block => block,
    }
}

// SAFETY: every block comes from `System` or from the reserve, fits its layout, and goes back to
// where it came from. Nothing here unwinds or allocates.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise about the layout is the one that `System` needs.
        obtain(layout, || unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        let block = obtain(layout, || unsafe { System.alloc_zeroed(layout) });
        if reserve::holds(block) {
            // SAFETY: the block is new, and has that size.
            unsafe { block.write_bytes(0, layout.size()) }
        }
        block
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if reserve::holds(block) {
            // SAFETY: `reserve::take` gave it for this layout, and the caller is done with it.
            return unsafe { reserve::give_back(block, layout) };
        }
        if layout.size() >= LEAST_COUNTED {
            budget::refund(layout.size());
        }
        // SAFETY: any other block is the system's.
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises that the new size makes a layout.
        let wanted = unsafe { Layout::from_size_align_unchecked(size, layout.align()) };
        let moved = if reserve::holds(block) {
            // SAFETY: the caller promises that the new size is not zero.
            unsafe { self.alloc(wanted) }
        } else {
            let (before, after) = (counted(layout.size()), counted(size));
            let added = after.saturating_sub(before);
            if !admit(added) {
                return null_mut();
            }
            // SAFETY: the block is the system's, and the other promises are the caller's.
            let resized = unsafe { System.realloc(block, layout, size) };
            if !resized.is_null() {
                if before > after {
                    budget::refund(before - after);
                }
                return resized;
            }
            last_resort(wanted, added)
        };
        if !moved.is_null() {
            // SAFETY: the blocks are distinct, both hold that many bytes, and the old one is ours.
            unsafe {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
                self.dealloc(block, layout);
            }
        }
        moved
    }
}
