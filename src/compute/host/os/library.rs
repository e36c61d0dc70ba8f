//! Shared libraries.

use std::ffi::{CStr, c_void};
use std::mem::ManuallyDrop;

use libloading::Error;
use libloading::os::unix::{self as dl, RTLD_LOCAL, RTLD_NOW};

/// The environment variable that lists the folders in which libraries are sought first.
pub const LIBRARY_PATH_VARIABLE: &str = "LD_LIBRARY_PATH";

/// A library, which is never unloaded. Loading one twice gives equal values.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Library(*mut c_void);

// SAFETY: the dynamic linker's handles may be used from any thread.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Library {
    /// Loads a library as the system finds it, and binds all its symbols now. Others do not see them.
    ///
    /// # Safety
    /// The caller vouches for the library, whose initialisers run.
    pub unsafe fn load(name: &CStr) -> Result<Self, Error> {
        let path = super::fs::name(name.to_bytes());
        // SAFETY: by the contract.
        let library = unsafe { dl::Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }?;
        Ok(Self(library.into_raw()))
    }

    /// The program, with all that it was linked against.
    pub fn program() -> Self {
        Self(dl::Library::this().into_raw())
    }

    /// The reverse of [`Self::handle`].
    ///
    /// # Safety
    /// `handle` came from the system's loader, and stays open while the result is used.
    pub unsafe fn from_handle(handle: *mut c_void) -> Self {
        Self(handle)
    }

    /// What the system's loader gave.
    pub fn handle(self) -> *mut c_void {
        self.0
    }

    /// The address of a symbol of the library or of those it needs. It may be null.
    pub fn address(self, name: &CStr) -> Result<*mut c_void, Error> {
        // SAFETY: the handle is open, and is not closed here.
        let library = ManuallyDrop::new(unsafe { dl::Library::from_raw(self.0) });
        // SAFETY: any symbol has an address.
        let address = unsafe { library.get::<*mut c_void>(name.to_bytes_with_nul()) }?;
        Ok(*address)
    }
}
