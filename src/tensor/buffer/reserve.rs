//! Memory set aside for when the system has none. It carries a call through the small allocations
//! that cannot fail, as far as the next one that can, and through the report of that failure.
//!
//! Its pages are not resident until they are used.

use std::alloc::Layout;
use std::cell::UnsafeCell;
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

const SIZE: usize = 16 << 20;

/// The size of the smallest block, and the alignment of all.
const UNIT: usize = 128;

#[repr(align(128))]
struct Space(UnsafeCell<[u8; SIZE]>);

// SAFETY: each byte is reached only by the owner of its block, or under `BLOCKS`' lock.
unsafe impl Sync for Space {}

static SPACE: Space = Space(UnsafeCell::new([0; SIZE]));

struct Blocks {
    /// The bytes from here on have never been given out.
    fresh: usize,
    /// For each power of two, the offset of a free block, which starts with that of the next.
    free: [Option<usize>; usize::BITS as usize],
}

static BLOCKS: Mutex<Blocks> = Mutex::new(Blocks {
    fresh: 0,
    free: [None; _],
});

#[inline]
fn start() -> *mut u8 {
    SPACE.0.get().cast()
}

/// The power of two that is the size of a block for `layout`.
fn class(layout: Layout) -> usize {
    layout.size().max(UNIT).next_power_of_two().ilog2() as usize
}

#[inline]
pub(super) fn holds(block: *mut u8) -> bool {
    block.addr().wrapping_sub(start().addr()) < SIZE
}

/// A block with arbitrary contents, or null.
pub(super) fn take(layout: Layout) -> *mut u8 {
    if layout.align() > UNIT {
        return null_mut();
    }
    let class = class(layout);
    let mut blocks = BLOCKS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(offset) = blocks.free[class] {
        let block = start().wrapping_add(offset);
        // SAFETY: `give_back` wrote the link there, and nothing has used the block since.
        blocks.free[class] = unsafe { block.cast::<Option<usize>>().read() };
        return block;
    }
    if 1 << class > SIZE - blocks.fresh {
        return null_mut();
    }
    let block = start().wrapping_add(blocks.fresh);
    blocks.fresh += 1 << class;
    block
}

/// # Safety
/// [`take`] gave `block` for `layout`, and it is no longer used.
#[cold]
pub(super) unsafe fn give_back(block: *mut u8, layout: Layout) {
    let mut blocks = BLOCKS.lock().unwrap_or_else(PoisonError::into_inner);
    let next = blocks.free[class(layout)].replace(block.addr() - start().addr());
    // SAFETY: the block is ours again, and has `UNIT` aligned bytes at least.
    unsafe { block.cast::<Option<usize>>().write(next) }
}
