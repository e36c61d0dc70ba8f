//! The functions that the host calls. No panic leaves them.
//!
//! Each unsafe function here has the contract that TensorFlow's header gives it: a `Text` is a
//! string, a `Status` is a live `TF_Status`, and a buffer has the stated length.

#![allow(unsafe_code, reason = "this is the C boundary")]

use std::alloc::{Layout, handle_alloc_error};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io::{Write, stderr};
use std::mem::{MaybeUninit, transmute};
use std::panic::{self, AssertUnwindSafe};
use std::sync::OnceLock;
use std::{ptr, slice};

use parking_lot::Mutex;

use crate::cache::Stat;
use crate::error::{Result, error};
use crate::file_system::{FileSystem, Undeleted};
use crate::interface::*;
use crate::settings::Variables;
use crate::uri::{Scheme, Uri};
use crate::writer::Writer;

type SetStatus = unsafe extern "C" fn(Status, c_int, Text);

/// The host's `TF_SetStatus`, which is all that the plugin needs of it.
static SET_STATUS: OnceLock<SetStatus> = OnceLock::new();

/// Makes a write to a dead connection fail on this thread. Otherwise SIGPIPE would end a host
/// that, unlike a Rust program, does not ignore it.
pub fn block_broken_pipes() {
    let mut signals = MaybeUninit::uninit();
    // SAFETY: the set is initialised before it is read.
    unsafe {
        libc::sigemptyset(signals.as_mut_ptr());
        libc::sigaddset(signals.as_mut_ptr(), libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, signals.as_ptr(), ptr::null_mut());
    }
}

/// Looked up rather than linked: Python and Java load the library with its symbols kept private.
fn find_set_status() -> Option<SetStatus> {
    // SAFETY: the names are strings, nothing new is loaded, and the symbol has this type.
    unsafe {
        let loaded = [c"libtensorflow.so.2", c"libtensorflow_framework.so.2"]
            .into_iter()
            .map(|name| libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD))
            .filter(|library| !library.is_null());
        (std::iter::once(libc::RTLD_DEFAULT).chain(loaded)).find_map(|library| {
            let symbol = libc::dlsym(library, c"TF_SetStatus".as_ptr());
            transmute::<*mut c_void, Option<SetStatus>>(symbol)
        })
    }
}

/// The entry point, which offers `s3` and `gs`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_InitPlugin(info: &mut MaybeUninit<PluginInfo>) {
    // The hook belongs to this library's own copy of `std`, and the status gets the message.
    panic::set_hook(Box::new(|_| {}));
    let schemes = match find_set_status() {
        Some(found) => {
            SET_STATUS.get_or_init(|| found);
            Vec::from_iter(Variables::of_process().schemes().map(plugin_ops))
        }
        None => {
            let advice = "The object-store plugin finds no TF_SetStatus: link with -rdynamic.\n";
            _ = stderr().write_all(advice.as_bytes());
            Vec::new()
        }
    };
    info.write(PluginInfo {
        num_schemes: schemes.len(),
        ops: give(schemes),
        allocate: libc::malloc,
        free: libc::free,
    });
}

fn plugin_ops(scheme: Scheme) -> PluginOps {
    PluginOps {
        scheme: give_text(scheme.name().as_bytes()),
        filesystem: table(FilesystemOps {
            init,
            cleanup,
            new_random_access_file,
            new_writable_file,
            new_appendable_file,
            new_read_only_memory_region_from_file: new_region,
            create_dir,
            recursively_create_dir,
            delete_file,
            delete_dir,
            delete_recursively,
            rename_file,
            copy_file,
            path_exists,
            paths_exist: None,
            stat,
            is_directory: None,
            get_file_size: None,
            translate_name,
            get_children,
            get_matching_paths: None,
            flush_caches,
            transactions: [None; _],
            configuration: [None; _],
        }),
        random_access_file: table(RandomAccessFileOps { cleanup, read }),
        writable_file: table(WritableFileOps {
            cleanup,
            append,
            tell,
            flush: publish,
            sync: publish,
            close: publish,
        }),
        memory_region: table(MemoryRegionOps {
            cleanup,
            data: region_data,
            length: region_length,
        }),
    }
}

fn table<T>(ops: T) -> Table<T> {
    Table {
        abi: 0,
        api: 0,
        size: size_of::<T>(),
        ops: give(vec![ops]),
    }
}

/// Moves items to an array that the host will `free`.
fn give<T>(items: Vec<T>) -> *mut T {
    let layout = Layout::for_value(items.as_slice());
    // SAFETY: `malloc` accepts any size.
    let array: *mut T = unsafe { libc::malloc(layout.size().max(1)) }.cast();
    if array.is_null() {
        handle_alloc_error(layout);
    }
    for (index, item) in items.into_iter().enumerate() {
        // SAFETY: the block has room for them all, and is aligned for any C type.
        unsafe { array.add(index).write(item) };
    }
    array
}

fn give_text(text: &[u8]) -> *mut c_char {
    give([text, &[0]].concat()).cast()
}

fn catch<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| {
        let message = (payload.downcast_ref::<&str>().copied())
            .or(payload.downcast_ref::<String>().map(String::as_str))
            .unwrap_or_default();
        Err(error!(
            Internal,
            "a bug in the object-store plugin: {message}"
        ))
    })
}

/// Runs `body` with what the handle holds, and reports its outcome.
unsafe fn guard<H, T>(
    handle: &Handle<H>,
    status: Status,
    body: impl FnOnce(&H) -> Result<T>,
) -> Option<T> {
    let outcome = catch(|| match &handle.0 {
        Some(held) => body(held),
        None => Err(error!(FailedPrecondition, "the file is not open")),
    });
    let (code, message) = match &outcome {
        Ok(_) => (0, String::new()),
        Err(error) => (error.code as c_int, error.message.replace('\0', "\\0")),
    };
    if let (Some(set_status), Ok(message)) = (SET_STATUS.get(), CString::new(message)) {
        // SAFETY: by the contract.
        unsafe { set_status(status, code, message.as_ptr()) };
    }
    outcome.ok()
}

unsafe fn text<'a>(path: Text) -> Result<&'a str> {
    // SAFETY: by the contract.
    let path = unsafe { CStr::from_ptr(path) };
    (path.to_str()).map_err(|_| error!(FailedPrecondition, "{path:?} is not UTF-8"))
}

/// Like [`guard`], for an operation on a path, which its errors name.
unsafe fn on_path<T>(
    system: &System,
    path: Text,
    status: Status,
    body: impl FnOnce(&FileSystem, &str) -> Result<T>,
) -> Option<T> {
    // SAFETY: by the contract.
    unsafe {
        guard(system, status, |system| {
            let uri = text(path)?;
            body(system, uri).map_err(|error| error.within(uri))
        })
    }
}

/// Like [`guard`], for an operation on an open file, which its errors name.
unsafe fn on_file<F, T>(
    handle: &Handle<Named<F>>,
    status: Status,
    body: impl FnOnce(&F) -> Result<T>,
) -> Option<T> {
    let named = |Named { uri, file }: &Named<F>| body(file).map_err(|error| error.within(uri));
    // SAFETY: by the contract.
    unsafe { guard(handle, status, named) }
}

unsafe fn open<F>(
    system: &System,
    path: Text,
    handle: &mut New<Named<F>>,
    status: Status,
    open: impl FnOnce(&FileSystem, &str) -> Result<F>,
) {
    let named = |system: &FileSystem, uri: &str| {
        let (file, uri) = (open(system, uri)?, uri.to_owned());
        Ok(Box::new(Named { uri, file }))
    };
    // SAFETY: by the contract.
    handle.write(Handle(unsafe { on_path(system, path, status, named) }));
}

unsafe extern "C" fn init(system: &mut New<FileSystem>, status: Status) {
    let new = Box::new(FileSystem::new(Variables::of_process));
    // SAFETY: by the contract.
    unsafe { guard(system.write(Handle(Some(new))), status, |_| Ok(())) };
}

extern "C" fn cleanup<T>(handle: &mut Handle<T>) {
    _ = catch(|| {
        handle.0 = None;
        Ok(())
    });
}

unsafe extern "C" fn new_random_access_file(
    system: &System,
    path: Text,
    file: &mut New<ReadFile>,
    status: Status,
) {
    // SAFETY: by the contract.
    unsafe { open(system, path, file, status, FileSystem::open) }
}

unsafe extern "C" fn new_writable_file(
    system: &System,
    path: Text,
    file: &mut New<WriteFile>,
    status: Status,
) {
    let create = |system: &FileSystem, uri: &str| system.create(uri).map(Mutex::new);
    // SAFETY: by the contract.
    unsafe { open(system, path, file, status, create) }
}

unsafe extern "C" fn new_appendable_file(
    system: &System,
    path: Text,
    file: &mut New<WriteFile>,
    status: Status,
) {
    let append_to = |system: &FileSystem, uri: &str| system.append_to(uri).map(Mutex::new);
    // SAFETY: by the contract.
    unsafe { open(system, path, file, status, append_to) }
}

unsafe extern "C" fn new_region(
    system: &System,
    path: Text,
    region: &mut New<Region>,
    status: Status,
) {
    let contents = |system: &FileSystem, uri: &str| match system.open(uri)?.read_all()? {
        contents if contents.is_empty() => Err(error!(InvalidArgument, "the file is empty")),
        contents => Ok(Box::new(contents)),
    };
    // SAFETY: by the contract.
    region.write(Handle(unsafe { on_path(system, path, status, contents) }));
}

extern "C" fn region_data(region: &Handle<Region>) -> *const u8 {
    region
        .0
        .as_ref()
        .map_or(ptr::null(), |bytes| bytes.as_ptr())
}

extern "C" fn region_length(region: &Handle<Region>) -> u64 {
    region.0.as_ref().map_or(0, |bytes| bytes.len() as u64)
}

unsafe extern "C" fn create_dir(system: &System, path: Text, status: Status) {
    // SAFETY: by the contract.
    unsafe { on_path(system, path, status, FileSystem::create_folder) };
}

unsafe extern "C" fn recursively_create_dir(system: &System, path: Text, status: Status) {
    // SAFETY: by the contract.
    unsafe { on_path(system, path, status, FileSystem::create_folders) };
}

unsafe extern "C" fn delete_file(system: &System, path: Text, status: Status) {
    // SAFETY: by the contract.
    unsafe { on_path(system, path, status, FileSystem::delete_file) };
}

unsafe extern "C" fn delete_dir(system: &System, path: Text, status: Status) {
    // SAFETY: by the contract.
    unsafe { on_path(system, path, status, FileSystem::delete_folder) };
}

unsafe extern "C" fn delete_recursively(
    system: &System,
    path: Text,
    undeleted_files: &mut Count,
    undeleted_dirs: &mut Count,
    status: Status,
) {
    let mut left = Undeleted::ROOT;
    let delete = |system: &FileSystem, uri: &str| {
        let outcome;
        (left, outcome) = system.delete_tree(uri);
        outcome
    };
    // SAFETY: by the contract.
    unsafe { on_path(system, path, status, delete) };
    undeleted_files.write(left.files);
    undeleted_dirs.write(left.folders);
}

unsafe fn transfer(
    system: &System,
    [from, to]: [Text; 2],
    status: Status,
    body: fn(&FileSystem, &str, &str) -> Result<()>,
) {
    // SAFETY: by the contract.
    unsafe {
        guard(system, status, |system| {
            let (from, to) = (text(from)?, text(to)?);
            body(system, from, to).map_err(|error| error.within(format_args!("{from} to {to}")))
        })
    };
}

unsafe extern "C" fn rename_file(system: &System, from: Text, to: Text, status: Status) {
    // SAFETY: by the contract.
    unsafe { transfer(system, [from, to], status, FileSystem::rename) }
}

unsafe extern "C" fn copy_file(system: &System, from: Text, to: Text, status: Status) {
    // SAFETY: by the contract.
    unsafe { transfer(system, [from, to], status, FileSystem::copy) }
}

unsafe extern "C" fn path_exists(system: &System, path: Text, status: Status) {
    // SAFETY: by the contract.
    unsafe { on_path(system, path, status, FileSystem::stat) };
}

unsafe extern "C" fn stat(
    system: &System,
    path: Text,
    statistics: &mut MaybeUninit<Statistics>,
    status: Status,
) {
    // SAFETY: by the contract.
    if let Some(stat) = unsafe { on_path(system, path, status, FileSystem::stat) } {
        let (length, mtime_nsec) = match stat {
            Stat::File {
                size,
                modified_nanos,
            } => (size as i64, modified_nanos),
            Stat::Folder => (0, 0),
        };
        statistics.write(Statistics {
            length,
            mtime_nsec,
            is_directory: stat == Stat::Folder,
        });
    }
}

/// The host's default would drop the bucket. A bad name stays, for its operation to refuse.
unsafe extern "C" fn translate_name(_: &System, uri: Text) -> *mut c_char {
    // SAFETY: by the contract.
    unsafe {
        match catch(|| Ok(Uri::parse(text(uri)?)?.to_string())) {
            Ok(clean) => give_text(clean.as_bytes()),
            Err(_) => give_text(CStr::from_ptr(uri).to_bytes()),
        }
    }
}

unsafe extern "C" fn get_children(
    system: &System,
    path: Text,
    entries: &mut Names,
    status: Status,
) -> c_int {
    let list = |system: &FileSystem, uri: &str| {
        let listing = system.children(uri)?;
        let count = c_int::try_from(listing.len())
            .map_err(|_| error!(ResourceExhausted, "it has too many children"))?;
        let names = listing.keys().map(|name| give_text(name.as_bytes()));
        entries.write(give(names.collect()));
        Ok(count)
    };
    // SAFETY: by the contract.
    unsafe { on_path(system, path, status, list) }.unwrap_or(-1)
}

extern "C" fn flush_caches(system: &System) {
    _ = catch(|| Ok(system.0.as_deref().map(FileSystem::clear_caches)));
}

unsafe extern "C" fn read(
    file: &Handle<ReadFile>,
    offset: u64,
    count: usize,
    buffer: *mut u8,
    status: Status,
) -> i64 {
    let (mut done, mut answer) = (0, -1);
    let mut copy = |piece: &[u8]| {
        assert!(piece.len() <= count - done, "a read is too long");
        // SAFETY: the buffer has room for `count` bytes.
        unsafe { (buffer.add(done)).copy_from_nonoverlapping(piece.as_ptr(), piece.len()) };
        done += piece.len();
        Ok(())
    };
    // SAFETY: by the contract.
    unsafe {
        on_file(file, status, |reader| {
            reader.read(offset, count as u64, &mut copy)?;
            answer = reader.size().saturating_sub(offset).min(count as u64) as i64;
            match answer as usize == count {
                true => Ok(()),
                false => Err(error!(OutOfRange, "Read fewer bytes than requested")),
            }
        })
    };
    answer
}

unsafe extern "C" fn append(
    file: &Handle<WriteFile>,
    start: *const u8,
    count: usize,
    status: Status,
) {
    // SAFETY: by the contract. An empty buffer may be NULL.
    unsafe {
        let bytes = if count == 0 {
            &[]
        } else {
            slice::from_raw_parts(start, count)
        };
        on_file(file, status, |writer| writer.lock().append(bytes))
    };
}

unsafe extern "C" fn tell(file: &Handle<WriteFile>, status: Status) -> i64 {
    let length = |writer: &Mutex<Writer>| Ok(writer.lock().length() as i64);
    // SAFETY: by the contract.
    unsafe { on_file(file, status, length) }.unwrap_or(-1)
}

unsafe extern "C" fn publish(file: &Handle<WriteFile>, status: Status) {
    // SAFETY: by the contract.
    unsafe { on_file(file, status, |writer| writer.lock().publish()) };
}

#[cfg(test)]
#[test]
fn a_panic_becomes_an_error() {
    let error = catch::<()>(|| panic!("{} went wrong", 7)).unwrap_err();
    assert_eq!(error.code, crate::error::Code::Internal);
    assert!(error.message.ends_with("7 went wrong"));
}
