//! Loading shared libraries, for every kind of plugin and for `TF_LoadSharedLibrary`.

use std::ffi::{CStr, c_void};
use std::mem;

use millrace_compute::host::os;
use millrace_tensor::{Error, Result, bail, ensure, error};

/// A library, which is never unloaded: the registries keep pointers into it. Loading one twice gives
/// equal values, and runs its initialisers once.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Library(os::Library);

impl Library {
    /// Loads a library as `dlopen` finds it, and binds all its symbols now. Failure is `NotFound`.
    ///
    /// # Safety
    /// The caller vouches for the library, whose initialisers run.
    pub(crate) unsafe fn load(name: &CStr) -> Result<Self> {
        ensure!(!name.is_empty(), "the name of the library is empty");
        // SAFETY: by the contract.
        let library = unsafe { os::Library::load(name) };
        (library.map(Self)).map_err(|error| load_error(&error.to_string()))
    }

    /// The program, with all that it was linked against.
    pub(crate) fn program() -> Self {
        Self(os::Library::program())
    }

    /// # Safety
    /// `handle` came from `dlopen`, and has not been closed.
    pub(crate) unsafe fn from_handle(handle: *mut c_void) -> Self {
        // SAFETY: by the contract.
        Self(unsafe { os::Library::from_handle(handle) })
    }

    /// What `dlopen` gave.
    pub(crate) fn handle(self) -> *mut c_void {
        self.0.handle()
    }

    /// A symbol of the library or of those it needs. A missing one is `NotFound`.
    ///
    /// # Safety
    /// `T` is a pointer to the symbol's type.
    pub(crate) unsafe fn symbol<T: Copy>(self, name: &CStr) -> Result<T> {
        let address = (self.0.address(name)).map_err(|error| error!(NotFound, "{error}"))?;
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

fn load_error(text: &str) -> Error {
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
