//! The core's files behind a plugin's tables.
//!
//! Every function here relies on its caller to pass what `filesystem_interface.h` says: strings,
//! room for the answers, a status, and files that these tables opened.

use std::alloc::{Layout, handle_alloc_error};
use std::ffi::{c_char, c_int, c_void};

use millrace_files::{self as files, File, Undeleted, Writer, name, shown};
use millrace_tensor::{Result, bail, ensure, error};

use crate::boundary::{array, c_str, guard, out_array, required};
use crate::filesystem::interface::{
    TF_Filesystem, TF_FilesystemOps, TF_FilesystemPluginInfo, TF_FilesystemPluginOps,
    TF_RandomAccessFile, TF_RandomAccessFileOps, TF_ReadOnlyMemoryRegion,
    TF_ReadOnlyMemoryRegionOps, TF_WritableFile, TF_WritableFileOps,
};
use crate::filesystem::registration::VERSION;
use crate::tf_file_statistics::TF_FileStatistics;
use crate::tf_status::TF_Status;

type System = *const TF_Filesystem;

pub(super) fn describe(scheme: &[u8]) -> TF_FilesystemPluginInfo {
    let system = TF_FilesystemOps {
        init: Some(init),
        cleanup: Some(cleanup),
        new_random_access_file: Some(new_random_access_file),
        new_writable_file: Some(new_writable_file),
        new_appendable_file: Some(new_appendable_file),
        new_read_only_memory_region_from_file: Some(new_region),
        create_dir: Some(create_dir),
        recursively_create_dir: Some(recursively_create_dir),
        delete_file: Some(delete_file),
        delete_dir: Some(delete_dir),
        delete_recursively: Some(delete_recursively),
        rename_file: Some(rename_file),
        copy_file: Some(copy_file),
        path_exists: Some(path_exists),
        stat: Some(stat),
        translate_name: Some(translate_name),
        get_children: Some(get_children),
        ..TF_FilesystemOps::default()
    };
    let reading = TF_RandomAccessFileOps {
        cleanup: Some(cleanup_input),
        read: Some(read),
    };
    let writing = TF_WritableFileOps {
        cleanup: Some(cleanup_output),
        append: Some(append),
        tell: Some(tell),
        flush: Some(flush),
        sync: Some(sync),
        close: Some(close),
    };
    let region = TF_ReadOnlyMemoryRegionOps {
        cleanup: Some(cleanup_region),
        data: Some(data),
        length: Some(length),
    };
    let ops = TF_FilesystemPluginOps {
        scheme: hand_over_string(scheme),
        filesystem_ops_abi: VERSION,
        filesystem_ops_api: VERSION,
        filesystem_ops_size: size_of_val(&system),
        filesystem_ops: hand_over([system]),
        random_access_file_ops_abi: VERSION,
        random_access_file_ops_api: VERSION,
        random_access_file_ops_size: size_of_val(&reading),
        random_access_file_ops: hand_over([reading]),
        writable_file_ops_abi: VERSION,
        writable_file_ops_api: VERSION,
        writable_file_ops_size: size_of_val(&writing),
        writable_file_ops: hand_over([writing]),
        read_only_memory_region_ops_abi: VERSION,
        read_only_memory_region_ops_api: VERSION,
        read_only_memory_region_ops_size: size_of_val(&region),
        read_only_memory_region_ops: hand_over([region]),
    };
    TF_FilesystemPluginInfo {
        num_schemes: 1,
        ops: hand_over([ops]),
        plugin_memory_allocate: Some(libc::malloc),
        plugin_memory_free: Some(libc::free),
    }
}

/// Moves a few values into memory that `free` takes back.
fn hand_over<T>(values: impl Into<Vec<T>>) -> *mut T {
    let values = values.into();
    let layout = Layout::for_value(&values[..]);
    // SAFETY: any size may be asked for.
    let start = unsafe { libc::malloc(layout.size().max(1)) }.cast::<T>();
    if start.is_null() {
        handle_alloc_error(layout);
    }
    for (index, value) in values.into_iter().enumerate() {
        // SAFETY: there is room for them all, aligned for any C type.
        unsafe { start.add(index).write(value) };
    }
    start
}

fn hand_over_string(text: &[u8]) -> *mut c_char {
    hand_over([text, b"\0"].concat()).cast()
}

fn keep<T>(state: T) -> *mut c_void {
    Box::into_raw(Box::new(state)).cast()
}

/// Runs `act` on a path, and reports the outcome.
unsafe fn on_path<T>(
    path: *const c_char,
    status: *mut TF_Status,
    act: impl FnOnce(&[u8]) -> Result<T>,
) -> Option<T> {
    // SAFETY: the caller passes a string and a status.
    unsafe { guard(status.as_mut(), || act(c_str(path, "path")?.to_bytes())) }
}

unsafe extern "C" fn init(_: *mut TF_Filesystem, status: *mut TF_Status) {
    // SAFETY: the caller passes a status.
    guard(unsafe { status.as_mut() }, || Ok(()));
}

/// There is no state to free.
extern "C" fn cleanup(_: *mut TF_Filesystem) {}

/// Unlike the default, this does not make `scheme://host` the machine's root, where a slip of one
/// slash could delete everything.
unsafe extern "C" fn translate_name(_: System, uri: *const c_char) -> *mut c_char {
    // SAFETY: the caller passes a string.
    let uri = unsafe { c_str(uri, "uri") }.unwrap_or_default();
    match name::path(uri.to_bytes()) {
        b"" => hand_over_string(b""),
        path => hand_over_string(&name::clean(path)),
    }
}

macro_rules! path_functions {
    ($($function:ident => $act:expr,)*) => {$(
        unsafe extern "C" fn $function(_: System, path: *const c_char, status: *mut TF_Status) {
            // SAFETY: the contract is the same.
            unsafe { on_path(path, status, |name| $act(name)) };
        }
    )*};
}

path_functions! {
    create_dir => files::create_folder,
    recursively_create_dir => files::create_folders,
    delete_file => files::delete_file,
    delete_dir => files::delete_folder,
    path_exists => files::stat,
}

unsafe extern "C" fn delete_recursively(
    _: System,
    path: *const c_char,
    undeleted_files: *mut u64,
    undeleted_dirs: *mut u64,
    status: *mut TF_Status,
) {
    let mut counts = (0, 0);
    let count = |Undeleted {
                     files,
                     folders,
                     error,
                 }| {
        counts = (files, folders);
        error
    };
    // SAFETY: the caller passes a string, room for the counts and a status.
    unsafe {
        on_path(path, status, |root| files::delete_tree(root).map_err(count));
        (*undeleted_files, *undeleted_dirs) = counts;
    }
}

unsafe extern "C" fn rename_file(
    _: System,
    src: *const c_char,
    dst: *const c_char,
    status: *mut TF_Status,
) {
    let rename = |from: &[u8]| {
        if files::is_folder(from)? {
            bail!(FailedPrecondition, "{} is a directory", shown(from));
        }
        // SAFETY: the caller passes a string.
        files::rename(from, unsafe { c_str(dst, "dst") }?.to_bytes())
    };
    // SAFETY: the contract is the same.
    unsafe { on_path(src, status, rename) };
}

unsafe extern "C" fn copy_file(
    _: System,
    src: *const c_char,
    dst: *const c_char,
    status: *mut TF_Status,
) {
    // SAFETY: the caller passes two strings and a status.
    unsafe {
        on_path(src, status, |from| {
            files::copy(from, c_str(dst, "dst")?.to_bytes())
        })
    };
}

unsafe extern "C" fn stat(
    _: System,
    path: *const c_char,
    stats: *mut TF_FileStatistics,
    status: *mut TF_Status,
) {
    // SAFETY: the caller passes a string, room for the answer and a status.
    unsafe {
        on_path(path, status, |name| {
            files::stat(name).map(|stat| stats.write(stat.into()))
        })
    };
}

unsafe extern "C" fn get_children(
    _: System,
    path: *const c_char,
    entries: *mut *mut *mut c_char,
    status: *mut TF_Status,
) -> c_int {
    let list = |folder: &[u8]| {
        let names = files::list(folder)?;
        let count = c_int::try_from(names.len())
            .map_err(|_| error!(OutOfRange, "{} has too many entries", shown(folder)))?;
        let strings = Vec::from_iter(names.iter().map(|name| hand_over_string(name)));
        // SAFETY: the caller passes room for the pointer.
        unsafe { entries.write(hand_over(strings)) };
        Ok(count)
    };
    // SAFETY: the contract is the same.
    unsafe { on_path(path, status, list) }.unwrap_or(-1)
}

unsafe extern "C" fn new_random_access_file(
    _: System,
    path: *const c_char,
    file: *mut TF_RandomAccessFile,
    status: *mut TF_Status,
) {
    // SAFETY: the caller passes a string, a file to fill and a status.
    unsafe {
        on_path(path, status, |name| {
            File::open(name).map(|open| (*file).plugin_file = keep(open))
        })
    };
}

unsafe extern "C" fn cleanup_input(file: *mut TF_RandomAccessFile) {
    // SAFETY: `new_random_access_file` filled it.
    drop(unsafe { Box::<File>::from_raw((*file).plugin_file.cast()) });
}

unsafe extern "C" fn read(
    file: *const TF_RandomAccessFile,
    offset: u64,
    n: usize,
    buffer: *mut c_char,
    status: *mut TF_Status,
) -> i64 {
    // SAFETY: `new_random_access_file` filled the file, and the caller passes a status.
    let (file, status) = unsafe { (&*(*file).plugin_file.cast::<File>(), status.as_mut()) };
    let mut count = -1;
    guard(status, || {
        // SAFETY: the caller passes room for `n` bytes, which are set before they count as bytes.
        let target = unsafe {
            let room = out_array(buffer.cast::<u8>(), n, "buffer")?;
            room.as_mut_ptr().write_bytes(0, n);
            room.assume_init_mut()
        };
        count = file.read_some(offset, target)? as i64;
        if count < n as i64 {
            bail!(
                OutOfRange,
                "{} has only {count} bytes at offset {offset}",
                file.name()
            );
        }
        Ok(())
    });
    count
}

unsafe extern "C" fn new_region(
    _: System,
    path: *const c_char,
    region: *mut TF_ReadOnlyMemoryRegion,
    status: *mut TF_Status,
) {
    // A copy, since a mapping would kill the process when someone cuts the file short.
    let load = |name: &[u8]| {
        let contents = files::read(name)?;
        ensure!(!contents.is_empty(), "{} is empty", shown(name));
        // SAFETY: the caller passes a region to fill.
        unsafe { (*region).plugin_memory_region = keep(contents) };
        Ok(())
    };
    // SAFETY: the contract is the same.
    unsafe { on_path(path, status, load) };
}

unsafe extern "C" fn cleanup_region(region: *mut TF_ReadOnlyMemoryRegion) {
    // SAFETY: `new_region` filled it.
    drop(unsafe { Box::<Vec<u8>>::from_raw((*region).plugin_memory_region.cast()) });
}

unsafe extern "C" fn data(region: *const TF_ReadOnlyMemoryRegion) -> *const c_void {
    // SAFETY: `new_region` filled it.
    unsafe { &*(*region).plugin_memory_region.cast::<Vec<u8>>() }
        .as_ptr()
        .cast()
}

unsafe extern "C" fn length(region: *const TF_ReadOnlyMemoryRegion) -> u64 {
    // SAFETY: `new_region` filled it.
    unsafe { &*(*region).plugin_memory_region.cast::<Vec<u8>>() }.len() as u64
}

struct Output {
    /// `None` once it is closed.
    writer: Option<Box<dyn Writer>>,
    position: u64,
}

impl Output {
    fn keep(writer: Box<dyn Writer>, position: u64) -> *mut c_void {
        keep(Self {
            writer: Some(writer),
            position,
        })
    }

    fn writer(&mut self) -> Result<&mut Box<dyn Writer>> {
        (self.writer.as_mut()).ok_or_else(|| error!(FailedPrecondition, "the file is closed"))
    }
}

unsafe extern "C" fn new_writable_file(
    _: System,
    path: *const c_char,
    file: *mut TF_WritableFile,
    status: *mut TF_Status,
) {
    // SAFETY: the caller passes a string, a file to fill and a status.
    unsafe {
        on_path(path, status, |name| {
            files::create(name).map(|writer| (*file).plugin_file = Output::keep(writer, 0))
        })
    };
}

unsafe extern "C" fn new_appendable_file(
    _: System,
    path: *const c_char,
    file: *mut TF_WritableFile,
    status: *mut TF_Status,
) {
    let open = |name: &[u8]| {
        let size = files::stat(name).map_or(0, |stat| stat.size);
        let output = Output::keep(files::open_to_append(name)?, size);
        // SAFETY: the caller passes a file to fill.
        unsafe { (*file).plugin_file = output };
        Ok(())
    };
    // SAFETY: the contract is the same.
    unsafe { on_path(path, status, open) };
}

unsafe extern "C" fn cleanup_output(file: *mut TF_WritableFile) {
    // SAFETY: one of the two functions above filled it.
    drop(unsafe { Box::<Output>::from_raw((*file).plugin_file.cast()) });
}

/// Runs `act` on a writable file, and reports the outcome.
unsafe fn on_output<T>(
    file: *const TF_WritableFile,
    status: *mut TF_Status,
    act: impl FnOnce(&mut Output) -> Result<T>,
) -> Option<T> {
    // SAFETY: the file is one of ours that one thread uses, and the caller passes a status.
    let (output, status) = unsafe {
        (
            (*file).plugin_file.cast::<Output>().as_mut(),
            status.as_mut(),
        )
    };
    guard(status, || act(required(output, "file")?))
}

unsafe extern "C" fn append(
    file: *const TF_WritableFile,
    buffer: *const c_char,
    n: usize,
    status: *mut TF_Status,
) {
    let append = |output: &mut Output| {
        // SAFETY: the caller passes `n` bytes.
        let bytes = unsafe { array(buffer.cast(), n, "buffer") }?;
        output.writer()?.append(bytes)?;
        output.position += n as u64;
        Ok(())
    };
    // SAFETY: the contract is the same.
    unsafe { on_output(file, status, append) };
}

unsafe extern "C" fn tell(file: *const TF_WritableFile, status: *mut TF_Status) -> i64 {
    // SAFETY: the contract is the same.
    unsafe { on_output(file, status, |output| Ok(output.position.cast_signed())) }.unwrap_or(-1)
}

unsafe extern "C" fn flush(file: *const TF_WritableFile, status: *mut TF_Status) {
    // SAFETY: the contract is the same.
    unsafe { on_output(file, status, |output| output.writer()?.flush()) };
}

unsafe extern "C" fn sync(file: *const TF_WritableFile, status: *mut TF_Status) {
    // SAFETY: the contract is the same.
    unsafe { on_output(file, status, |output| output.writer()?.sync()) };
}

unsafe extern "C" fn close(file: *const TF_WritableFile, status: *mut TF_Status) {
    // SAFETY: the contract is the same.
    unsafe {
        on_output(file, status, |output| {
            output.writer.take().map_or(Ok(()), Writer::close)
        })
    };
}
