//! Loading shared libraries, for every kind of plugin and for `TF_LoadSharedLibrary`.

use std::ffi::{CStr, OsStr, c_void};
use std::mem::{self, ManuallyDrop};
use std::os::unix::ffi::OsStrExt;

use libloading::os::unix::{self as dl, RTLD_LOCAL, RTLD_NOW};
use millrace_tensor::{Error, Result, bail, ensure, error};

/// A library, which is never unloaded: the registries keep pointers into it. Loading one twice gives
/// equal values, and runs its initialisers once.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Library(*mut c_void);

// SAFETY: the dynamic linker's handles may be used from any thread.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Library {
    /// Loads a library as `dlopen` finds it, and binds all its symbols now. Failure is `NotFound`.
    ///
    /// # Safety
    /// The caller vouches for the library, whose initialisers run.
    pub(crate) unsafe fn load(name: &CStr) -> Result<Self> {
        ensure!(!name.is_empty(), "the name of the library is empty");
        let path = OsStr::from_bytes(name.to_bytes());
        // SAFETY: by the contract.
        let library = unsafe { dl::Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) };
        Ok(Self(
            library.map_err(|error| load_error(&error))?.into_raw(),
        ))
    }

    /// The program, with all that it was linked against.
    pub(crate) fn program() -> Self {
        Self(dl::Library::this().into_raw())
    }

    /// # Safety
    /// `handle` came from `dlopen`, and has not been closed.
    pub(crate) unsafe fn from_handle(handle: *mut c_void) -> Self {
        Self(handle)
    }

    /// What `dlopen` gave.
    pub(crate) fn handle(self) -> *mut c_void {
        self.0
    }

    /// A symbol of the library or of those it needs. A missing one is `NotFound`.
    ///
    /// # Safety
    /// `T` is a pointer to the symbol's type.
    pub(crate) unsafe fn symbol<T: Copy>(self, name: &CStr) -> Result<T> {
        // SAFETY: the handle is open, and is not closed here.
        let library = ManuallyDrop::new(unsafe { dl::Library::from_raw(self.0) });
        // SAFETY: any symbol has an address.
        let address = unsafe { library.get::<*mut c_void>(name.to_bytes_with_nul()) };
        let address = *address.map_err(|error| error!(NotFound, "{error}"))?;
        if address.is_null() {
            bail!(NotFound, "the symbol {name:?} is NULL");
        }
        const { assert!(size_of::<T>() == size_of::<*mut c_void>()) };
        // SAFETY: by the contract, and it is not NULL.
        Ok(unsafe { mem::transmute_copy(&address) })
    }
}

/// How C++ spells the namespaces of TensorFlow and of the libraries that it exports with itself.
const CPP_NAMESPACES: [&str; 7] = [
    "10tensorflow",
    "3tsl",
    "3xla",
    "4absl",
    "5Eigen",
    "15stream_executor",
    "6google8protobuf",
];

fn load_error(error: &libloading::Error) -> Error {
    let text = error.to_string();
    let missing = text
        .split_once("undefined symbol: _Z")
        .unwrap_or_default()
        .1;
    let needs_cpp = CPP_NAMESPACES.iter().any(|name| missing.contains(name))
        || text.starts_with("libtensorflow_cc.")
        || text.starts_with("_pywrap_tensorflow");
    match needs_cpp {
        true => error!(
            NotFound,
            "{text}; the library needs TensorFlow's C++ symbols, and Millrace has only the C API"
        ),
        false => error!(NotFound, "{text}"),
    }
}
