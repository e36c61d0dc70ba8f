//! Loading libraries of ops and kernels.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{CStr, c_char, c_void};
use std::ptr::NonNull;
use std::sync::LazyLock;

use bytes::Bytes;
use millrace_kernels::registry;
use millrace_plugins::Staged;
use millrace_proto::{Message, OpList};
use millrace_tensor::{Result, ResultExt, bail};
use parking_lot::ReentrantMutex;

use crate::boundary::{c_str, delete, guard};
use crate::grappler;
use crate::loader::Library;
use crate::tf_buffer::TF_Buffer;
use crate::tf_status::TF_Status;

/// A library that has been loaded.
pub struct TF_Library {
    op_list: Vec<u8>,
}

/// What is known of one library. Its code registers things only once, so they are kept for another
/// try if a load fails.
#[derive(Clone, Default)]
struct Record {
    from_initialisers: Staged,
    /// `None` until `TF_InitKernel` has been called.
    from_entry_point: Option<Staged>,
    is_initialised: bool,
    ops: Vec<Bytes>,
}

/// Its lock orders loads. A plugin may load another while it is being loaded.
static RECORDS: LazyLock<ReentrantMutex<RefCell<HashMap<Library, Record>>>> =
    LazyLock::new(ReentrantMutex::default);

impl Record {
    /// Registers what the static initialisers have staged, and `more`.
    fn commit(&mut self, more: Staged) -> Result<()> {
        let mut staged = self.from_initialisers.clone();
        staged.extend(more);
        self.ops.extend(staged.commit(registry())?);
        self.from_initialisers = Staged::default();
        Ok(())
    }

    /// Calls the entry points, and registers all or nothing.
    ///
    /// # Safety
    /// The library's entry points have the types that the headers give them.
    unsafe fn initialise(&mut self, library: Library) -> Result<()> {
        // SAFETY: any symbol has an address.
        let find = |name: &CStr| unsafe { library.symbol::<NonNull<c_void>>(name) }.ok();
        if let Some(name) = [c"SE_InitPlugin", c"TFNPD_InitPlugin"]
            .into_iter()
            .find(|name| find(name).is_some())
        {
            bail!(
                Unimplemented,
                "it brings a GPU or another device ({name:?}), and Millrace runs only on the CPU"
            );
        }
        // SAFETY: by the contract.
        let init_kernel =
            unsafe { library.symbol::<unsafe extern "C" fn()>(c"TF_InitKernel") }.ok();
        let init_graph = find(c"TF_InitGraph");
        if init_kernel.is_none() && init_graph.is_none() {
            bail!(
                NotFound,
                "it has no entry point: neither TF_InitKernel nor TF_InitGraph"
            );
        }
        let kernels = self.from_entry_point.get_or_insert_with(|| {
            // SAFETY: by the contract.
            Staged::collect(|| init_kernel.map(|init| unsafe { init() })).1
        });
        let mut staged = kernels.clone();
        let (optimizer, more) = Staged::collect(|| {
            // SAFETY: by the contract.
            init_graph.map(|entry| unsafe { grappler::init_graph(entry.as_ptr()) })
        });
        let optimizer = optimizer.transpose()?;
        staged.extend(more);
        self.commit(staged)?;
        if let Some(optimizer) = optimizer {
            optimizer.register();
        }
        self.is_initialised = true;
        Ok(())
    }
}

/// Loads a library, and leaves it to `finish` to register what its initialisers have staged.
///
/// # Safety
/// The caller vouches for the library.
unsafe fn load_staged<T>(
    name: &CStr,
    finish: impl FnOnce(Library, &mut Record) -> Result<T>,
) -> Result<T> {
    let records = RECORDS.lock();
    // SAFETY: by the contract.
    let (library, staged) = Staged::collect(|| unsafe { Library::load(name) });
    let library = library?;
    let mut record = records.borrow().get(&library).cloned().unwrap_or_default();
    record.from_initialisers.extend(staged);
    let outcome = finish(library, &mut record);
    records.borrow_mut().insert(library, record);
    outcome
}

/// Loads a library for the sake of `register`. Any ops that it brings take effect only with that.
///
/// # Safety
/// The caller vouches for the library.
pub(super) unsafe fn load_for(
    name: &CStr,
    register: impl FnOnce(Library) -> Result<()>,
) -> Result<()> {
    let finish = |library, record: &mut Record| {
        record.from_initialisers.check(registry())?;
        register(library)?;
        record.commit(Staged::default())
    };
    // SAFETY: by the contract.
    unsafe { load_staged(name, finish) }
}

impl TF_Library {
    /// # Safety
    /// `filename` is NULL or a string, and the caller vouches for that library.
    pub(crate) unsafe fn load(
        filename: *const c_char,
        calls_entry_points: bool,
    ) -> Result<Box<Self>> {
        // SAFETY: by the contract.
        let name = unsafe { c_str(filename, "library_filename") }?;
        let finish = |library, record: &mut Record| {
            match calls_entry_points && !record.is_initialised {
                // SAFETY: by the contract.
                true => unsafe { record.initialise(library) },
                false => record.commit(Staged::default()),
            }
            .within(|| format!("the library {name:?}"))?;
            let op = record.ops.clone();
            let op_list = OpList { op }.encode_to_vec();
            Ok(Box::new(Self { op_list }))
        };
        // SAFETY: by the contract.
        unsafe { load_staged(name, finish) }
    }
}

/// Loads a library as `dlopen` finds it, and registers the ops and kernels of its static initialisers: all of them or,
/// if one is refused, none. Loading it again changes nothing. Free the result, NULL on failure, with
/// `TF_DeleteLibraryHandle`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_LoadLibrary(
    library_filename: *const c_char,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Library>> {
    // SAFETY: the caller passes the name of a library that it trusts.
    guard(status, || unsafe {
        TF_Library::load(library_filename, false)
    })
}

/// The library's ops, as a serialised `OpList` that belongs to `lib_handle`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetOpList(lib_handle: *mut TF_Library) -> TF_Buffer {
    // SAFETY: the caller passes a library or NULL.
    let library = unsafe { lib_handle.as_ref() };
    library
        .map(|library| TF_Buffer::view(&library.op_list))
        .unwrap_or_default()
}

/// Frees the handle. The library stays loaded, and its ops registered. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteLibraryHandle(lib_handle: Option<Box<TF_Library>>) {
    delete(lib_handle);
}
