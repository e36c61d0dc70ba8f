//! The layouts of `tensorflow/c/experimental/filesystem/filesystem_interface.h`.
//!
//! The host never passes NULL, so references stand for its pointers.

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;

use parking_lot::Mutex;

use crate::file_system::FileSystem;
use crate::reader::Reader;
use crate::writer::Writer;

/// A `TF_Status *`.
pub type Status = *mut c_void;

/// A NUL-terminated string.
pub type Text = *const c_char;

/// `TF_Filesystem` or one of the kinds of file: the host's struct around a pointer of ours.
#[repr(C)]
pub struct Handle<T>(pub Option<Box<T>>);

/// Where a new handle goes.
pub type New<T> = MaybeUninit<Handle<T>>;

/// An open file, with its name for messages.
pub struct Named<T> {
    pub uri: String,
    pub file: T,
}

pub type System = Handle<FileSystem>;
pub type ReadFile = Named<Reader>;
pub type WriteFile = Named<Mutex<Writer>>;
pub type Region = Vec<u8>;

#[repr(C)]
pub struct Statistics {
    pub length: i64,
    pub mtime_nsec: i64,
    pub is_directory: bool,
}

/// An operation that is left to the host's default.
pub type Unset = Option<extern "C" fn()>;

#[repr(C)]
pub struct RandomAccessFileOps {
    pub cleanup: extern "C" fn(&mut Handle<ReadFile>),
    pub read: unsafe extern "C" fn(&Handle<ReadFile>, u64, usize, *mut u8, Status) -> i64,
}

#[repr(C)]
pub struct WritableFileOps {
    pub cleanup: extern "C" fn(&mut Handle<WriteFile>),
    pub append: unsafe extern "C" fn(&Handle<WriteFile>, *const u8, usize, Status),
    pub tell: unsafe extern "C" fn(&Handle<WriteFile>, Status) -> i64,
    pub flush: unsafe extern "C" fn(&Handle<WriteFile>, Status),
    pub sync: unsafe extern "C" fn(&Handle<WriteFile>, Status),
    pub close: unsafe extern "C" fn(&Handle<WriteFile>, Status),
}

#[repr(C)]
pub struct MemoryRegionOps {
    pub cleanup: extern "C" fn(&mut Handle<Region>),
    pub data: extern "C" fn(&Handle<Region>) -> *const u8,
    pub length: extern "C" fn(&Handle<Region>) -> u64,
}

type Open<T> = unsafe extern "C" fn(&System, Text, &mut New<T>, Status);
type OnPath = unsafe extern "C" fn(&System, Text, Status);
type OnTwoPaths = unsafe extern "C" fn(&System, Text, Text, Status);
pub type Count = MaybeUninit<u64>;
pub type Names = MaybeUninit<*mut *mut c_char>;

#[repr(C)]
pub struct FilesystemOps {
    pub init: unsafe extern "C" fn(&mut New<FileSystem>, Status),
    pub cleanup: extern "C" fn(&mut System),
    pub new_random_access_file: Open<ReadFile>,
    pub new_writable_file: Open<WriteFile>,
    pub new_appendable_file: Open<WriteFile>,
    pub new_read_only_memory_region_from_file: Open<Region>,
    pub create_dir: OnPath,
    pub recursively_create_dir: OnPath,
    pub delete_file: OnPath,
    pub delete_dir: OnPath,
    pub delete_recursively: unsafe extern "C" fn(&System, Text, &mut Count, &mut Count, Status),
    pub rename_file: OnTwoPaths,
    pub copy_file: OnTwoPaths,
    pub path_exists: OnPath,
    pub paths_exist: Unset,
    pub stat: unsafe extern "C" fn(&System, Text, &mut MaybeUninit<Statistics>, Status),
    pub is_directory: Unset,
    pub get_file_size: Unset,
    pub translate_name: unsafe extern "C" fn(&System, Text) -> *mut c_char,
    pub get_children: unsafe extern "C" fn(&System, Text, &mut Names, Status) -> c_int,
    pub get_matching_paths: Unset,
    pub flush_caches: extern "C" fn(&System),
    pub transactions: [Unset; 6],
    pub configuration: [Unset; 5],
}

/// A table with its versions, as `TF_FilesystemPluginOps` holds four.
#[repr(C)]
pub struct Table<T> {
    pub abi: c_int,
    pub api: c_int,
    pub size: usize,
    pub ops: *mut T,
}

#[repr(C)]
pub struct PluginOps {
    pub scheme: *mut c_char,
    pub filesystem: Table<FilesystemOps>,
    pub random_access_file: Table<RandomAccessFileOps>,
    pub writable_file: Table<WritableFileOps>,
    pub memory_region: Table<MemoryRegionOps>,
}

#[repr(C)]
pub struct PluginInfo {
    pub num_schemes: usize,
    pub ops: *mut PluginOps,
    pub allocate: unsafe extern "C" fn(usize) -> *mut c_void,
    pub free: unsafe extern "C" fn(*mut c_void),
}
