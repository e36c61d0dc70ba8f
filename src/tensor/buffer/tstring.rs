//! `TF_TString`. Its layout is ABI: clients read, allocate and free it with inline code.

use std::fmt;
use std::ptr::null_mut;

use super::budget::{budget, charge, exhausted, refund};
use crate::Result;

const _: () = assert!(cfg!(target_endian = "little") && size_of::<TString>() == 24);

/// The longest string that is held inline, between a length byte and a NUL.
const INLINE_CAPACITY: usize = 22;

/// Blocks come in multiples of this. A capacity is one less than its block, wherever the string was
/// made; we mark a string that counts against the budget by making it two less.
const BLOCK: usize = 16;

/// Where a string's bytes are: the low two bits of its first byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TStringKind {
    /// In the struct itself.
    Small = 0,
    /// In a block from `malloc`, which the string owns.
    Large = 1,
    /// At an offset from the struct. Only C callers make these.
    Offset = 2,
    /// In memory that somebody else owns.
    View = 3,
}

/// A string element. All-zero bytes are the empty string.
#[repr(C)]
pub struct TString {
    /// The length above the kind: in one byte if small, four if offset, otherwise eight.
    head: usize,
    /// The capacity if large, the address if a view.
    second: usize,
    /// The address if large.
    third: *mut u8,
}

// SAFETY: a string owns its bytes or was promised them, and never changes through `&self`.
unsafe impl Send for TString {}
// SAFETY: as for `Send`.
unsafe impl Sync for TString {}

impl TString {
    /// Copies the bytes, and adds the NUL that C readers expect.
    pub fn new(bytes: &[u8]) -> Result<Self> {
        // Without a budget, threads that make strings need not take turns at the count.
        Self::copied(bytes, bytes.len() > INLINE_CAPACITY && budget()?.is_some())
    }

    /// Like [`TString::new`], for a string that C will own and may free, so it is never counted.
    pub fn for_caller(bytes: &[u8]) -> Result<Self> {
        Self::copied(bytes, false)
    }

    #[inline]
    fn copied(bytes: &[u8], is_counted: bool) -> Result<Self> {
        let (mut string, len) = (Self::default(), bytes.len());
        let target = if len <= INLINE_CAPACITY {
            string.head = len << 2;
            (&raw mut string).cast::<u8>().wrapping_add(1)
        } else {
            let spare = 1 + usize::from(is_counted);
            let size = (len + spare).next_multiple_of(BLOCK);
            if is_counted {
                charge(size)?;
            }
            // SAFETY: `malloc` accepts any size, and answers null when it cannot serve it.
            let block = unsafe { libc::malloc(size) }.cast::<u8>();
            if block.is_null() {
                refund(if is_counted { size } else { 0 });
                return Err(exhausted(size));
            }
            let head = len << 2 | TStringKind::Large as usize;
            string = Self {
                head,
                second: size - spare,
                third: block,
            };
            block
        };
        // SAFETY: either target has room for `len + 1` bytes, and is new.
        unsafe {
            target.copy_from_nonoverlapping(bytes.as_ptr(), len);
            target.add(len).write(0);
        }
        Ok(string)
    }

    /// Refers to bytes without copying them.
    ///
    /// # Safety
    /// The `len` bytes at `start` must stay readable and unchanged while the string is in use.
    pub unsafe fn view(start: *const u8, len: usize) -> Self {
        let head = len << 2 | TStringKind::View as usize;
        Self {
            head,
            second: start.expose_provenance(),
            third: null_mut(),
        }
    }

    /// Where the bytes are.
    pub fn kind(&self) -> TStringKind {
        use TStringKind::{Large, Offset, Small, View};
        [Small, Large, Offset, View][self.head & 3]
    }

    /// The longest string that fits without allocating.
    pub fn capacity(&self) -> usize {
        match self.kind() {
            TStringKind::Small => INLINE_CAPACITY,
            TStringKind::Large => self.second,
            TStringKind::Offset | TStringKind::View => 0,
        }
    }

    /// The bytes, without the NUL.
    pub fn as_bytes(&self) -> &[u8] {
        let this = std::ptr::from_ref(self).cast::<u8>();
        let (start, head) = match self.kind() {
            TStringKind::Small => (this.wrapping_add(1), self.head & 0xff),
            TStringKind::Large => (self.third.cast_const(), self.head),
            TStringKind::Offset => (this.wrapping_add(self.head >> 32), self.head & 0xffff_ffff),
            TStringKind::View => (std::ptr::with_exposed_provenance(self.second), self.head),
        };
        if start.is_null() {
            return &[];
        }
        // SAFETY: each constructor, and the C API's contract, keeps that many bytes there.
        unsafe { std::slice::from_raw_parts(start, head >> 2) }
    }
}

impl Default for TString {
    fn default() -> Self {
        Self {
            head: 0,
            second: 0,
            third: null_mut(),
        }
    }
}

impl Drop for TString {
    fn drop(&mut self) {
        if self.kind() == TStringKind::Large {
            if self.second % BLOCK == BLOCK - 2 {
                refund(self.second + 2);
            }
            // SAFETY: a large string owns a block from `malloc`.
            unsafe { libc::free(self.third.cast()) }
        }
    }
}

impl PartialEq for TString {
    fn eq(&self, other: &Self) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}

impl fmt::Debug for TString {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.as_bytes().escape_ascii())
    }
}
