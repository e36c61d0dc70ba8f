//! The files that a plugin has opened.

use millrace_files::{Reader, Writer, read_from_slice, shown};
use millrace_tensor::{Code, Result, bail};

use super::adapter::offered;
use super::interface::{
    TF_RandomAccessFile, TF_RandomAccessFileOps, TF_ReadOnlyMemoryRegion,
    TF_ReadOnlyMemoryRegionOps, TF_WritableFile, TF_WritableFileOps,
};
use crate::boundary::array;
use crate::tf_status::TF_Status;

/// One of the structs that hold a plugin's pointer. It never moves, since the plugin may remember it.
pub(super) struct Owned<T> {
    wrapper: *mut T,
    cleanup: Option<unsafe extern "C" fn(*mut T)>,
}

// SAFETY: the interface lets any thread use a plugin's objects.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: and several at once, except a writable file, which is used only through `&mut`.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    /// # Safety
    /// If `fill` succeeds, `cleanup` may be called once on what it filled.
    pub(super) unsafe fn new(
        empty: T,
        cleanup: Option<unsafe extern "C" fn(*mut T)>,
        fill: impl FnOnce(*mut T) -> Result<()>,
    ) -> Result<Self> {
        let mut owned = Self {
            wrapper: Box::into_raw(Box::new(empty)),
            cleanup: None,
        };
        fill(owned.wrapper)?;
        owned.cleanup = cleanup;
        Ok(owned)
    }

    pub(super) fn get(&self) -> *const T {
        self.wrapper
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: by the contract of `new`, which also made the box.
        unsafe {
            if let Some(cleanup) = self.cleanup {
                cleanup(self.wrapper);
            }
            drop(Box::from_raw(self.wrapper));
        }
    }
}

pub(super) struct Input {
    pub(super) file: Owned<TF_RandomAccessFile>,
    pub(super) ops: TF_RandomAccessFileOps,
    pub(super) name: Vec<u8>,
}

impl Reader for Input {
    fn read_at(&self, offset: u64, target: &mut [u8]) -> Result<usize> {
        let read = offered(self.ops.read, "read", &self.name)?;
        let (len, start, mut count) = (target.len(), target.as_mut_ptr().cast(), 0);
        match TF_Status::lend(|status| {
            // SAFETY: the plugin gets its own file, room for `len` bytes and a status.
            count = unsafe { read(self.file.get(), offset, len, start, status) }
        }) {
            Err(error) if error.code() != Code::OutOfRange || count < 0 => Err(error),
            _ if (0..=len as i64).contains(&count) => Ok(count as usize),
            _ => bail!(
                Internal,
                "the plugin says that it read {count} of {len} bytes of {}",
                shown(&self.name)
            ),
        }
    }
}

/// A file of a plugin that offers only memory regions.
pub(super) struct Region {
    /// An empty file has none.
    pub(super) region: Option<Owned<TF_ReadOnlyMemoryRegion>>,
    pub(super) ops: TF_ReadOnlyMemoryRegionOps,
}

impl Region {
    pub(super) fn bytes(&self) -> Result<&[u8]> {
        let (Some(region), Some(data), Some(length)) =
            (&self.region, self.ops.data, self.ops.length)
        else {
            return Ok(&[]);
        };
        // SAFETY: the plugin gets its own region, whose bytes last until it is cleaned up.
        unsafe { array(data(region.get()).cast(), length(region.get()), "data") }
    }
}

impl Reader for Region {
    fn read_at(&self, offset: u64, target: &mut [u8]) -> Result<usize> {
        Ok(read_from_slice(self.bytes()?, offset, target))
    }
}

pub(super) struct Output {
    pub(super) file: Owned<TF_WritableFile>,
    pub(super) ops: TF_WritableFileOps,
    pub(super) name: Vec<u8>,
}

impl Output {
    fn call(
        &mut self,
        function: unsafe extern "C" fn(*const TF_WritableFile, *mut TF_Status),
    ) -> Result<()> {
        // SAFETY: the plugin gets its own file and a status.
        TF_Status::lend(|status| unsafe { function(self.file.get(), status) })
    }
}

impl Writer for Output {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let append = offered(self.ops.append, "append", &self.name)?;
        // SAFETY: the plugin gets its own file, the bytes and a status.
        TF_Status::lend(|status| unsafe {
            append(self.file.get(), bytes.as_ptr().cast(), bytes.len(), status)
        })
    }

    fn flush(&mut self) -> Result<()> {
        self.ops.flush.map_or(Ok(()), |flush| self.call(flush))
    }

    fn sync(&mut self) -> Result<()> {
        (self.ops.sync.or(self.ops.flush)).map_or(Ok(()), |sync| self.call(sync))
    }

    fn close(mut self: Box<Self>) -> Result<()> {
        self.call(offered(self.ops.close, "close", &self.name)?)
    }
}
