//! The tests' allocator, which ends each buffer at an unmapped page.
//!
//! So a routine that reads or writes past a slice, at any level, crashes whichever test gave it one.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;
use std::sync::Mutex;

#[global_allocator]
static ALLOCATOR: Fenced = Fenced;

/// For each count of pages, a list of free blocks that is linked through their first words. It
/// spares most allocations three system calls.
static SPARE: [Mutex<usize>; 64] = [const { Mutex::new(0) }; 64];

struct Fenced;

fn page_size() -> usize {
    // SAFETY: the call has no requirements.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// The pages that a block takes without its fence, and its offset in them. Small blocks of words
/// get none: they are the harness's own, and more than a process may have mappings.
fn place(layout: Layout) -> Option<(usize, usize)> {
    let size = layout.pad_to_align().size();
    let pages = size.div_ceil(page_size());
    let is_bookkeeping = matches!(layout.align(), 8 | 16) && size < 1024;
    (!is_bookkeeping && layout.align() <= page_size()).then(|| (pages, pages * page_size() - size))
}

// SAFETY: a block is the end of a mapping that nothing else uses. The mapping's length and the
// block's padded size are multiples of its alignment, so it is aligned.
unsafe impl GlobalAlloc for Fenced {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some((pages, offset)) = place(layout) else {
            // SAFETY: the contract is the same.
            return unsafe { System.alloc(layout) };
        };
        if let Some(Ok(mut first)) = SPARE.get(pages).map(Mutex::lock)
            && *first != 0
        {
            let start = *first;
            // SAFETY: `dealloc` has put the next free block's address there.
            *first = unsafe { *(start as *const usize) };
            return (start + offset) as *mut u8;
        }
        let (length, flags) = (pages * page_size(), libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: both calls concern only the new mapping.
        unsafe {
            let start = libc::mmap(null_mut(), length + page_size(), 0, flags, -1, 0);
            let access = libc::PROT_READ | libc::PROT_WRITE;
            match start != libc::MAP_FAILED && libc::mprotect(start, length, access) == 0 {
                true => start.cast::<u8>().add(offset),
                false => null_mut(),
            }
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `alloc` placed the block by the same layout, and nobody uses it any more.
        unsafe {
            let Some((pages, offset)) = place(layout) else {
                return System.dealloc(block, layout);
            };
            let start = block.sub(offset);
            match SPARE.get(pages).map(Mutex::lock) {
                Some(Ok(mut first)) => {
                    *start.cast() = std::mem::replace(&mut *first, start as usize)
                }
                _ => _ = libc::munmap(start.cast(), (pages + 1) * page_size()),
            }
        }
    }
}

/// Whether reading `count` floats from a vector of `len` kills a child.
fn reading_crashes(len: usize, count: usize) -> bool {
    let (values, mut end) = (crate::testing::random(len, 0), 0);
    // SAFETY: the child calls nothing that takes a lock, and its stray read can harm only itself.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            libc::close(libc::STDERR_FILENO);
            (0..count).for_each(|at| _ = values.as_ptr().wrapping_add(at).read_volatile());
            libc::_exit(0);
        }
        assert_eq!(libc::waitpid(child, &raw mut end, 0), child);
    }
    libc::WIFSIGNALED(end)
}

#[test]
fn one_element_too_many_is_fatal() {
    for len in [1, 7, 1024, 100_001] {
        assert!(!reading_crashes(len, len) && reading_crashes(len, len + 1));
    }
}
