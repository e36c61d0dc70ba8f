//! `tensorflow/c/experimental/filesystem/filesystem_interface.h`: the tables that a plugin fills.

use std::ffi::{c_char, c_int, c_void};

use crate::tf_file_statistics::TF_FileStatistics;
use crate::tf_status::TF_Status;

/// A file that is open for reading.
#[repr(C)]
pub struct TF_RandomAccessFile {
    /// The plugin's own; NULL until the plugin sets it.
    pub plugin_file: *mut c_void,
}

/// A file that is open for writing.
#[repr(C)]
pub struct TF_WritableFile {
    /// The plugin's own; NULL until the plugin sets it.
    pub plugin_file: *mut c_void,
}

/// A file's contents in memory.
#[repr(C)]
pub struct TF_ReadOnlyMemoryRegion {
    /// The plugin's own; NULL until the plugin sets it.
    pub plugin_memory_region: *mut c_void,
}

/// The file system of one scheme.
#[repr(C)]
pub struct TF_Filesystem {
    /// The plugin's own; NULL until the plugin sets it.
    pub plugin_filesystem: *mut c_void,
}

/// Stands for a transaction.
#[repr(C)]
pub struct TF_TransactionToken {
    /// The plugin's own.
    pub token: *mut c_void,
    /// The file system that began it.
    pub owner: *mut TF_Filesystem,
}

/// The bytes of an option's value.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct TF_Filesystem_Option_Buffer {
    /// The first byte.
    pub buf: *mut c_char,
    /// How many there are.
    pub buf_length: c_int,
}

/// One value of an option.
#[repr(C)]
pub union TF_Filesystem_Option_Value_Union {
    /// An integer.
    pub int_val: i64,
    /// A real number.
    pub real_val: f64,
    /// Bytes.
    pub buffer_val: TF_Filesystem_Option_Buffer,
}

/// The values of an option.
#[repr(C)]
pub struct TF_Filesystem_Option_Value {
    /// A `TF_Filesystem_Option_Type`.
    pub type_tag: c_int,
    /// The length of `values`.
    pub num_values: c_int,
    /// Owned by this struct.
    pub values: *mut TF_Filesystem_Option_Value_Union,
}

/// Which member of `TF_Filesystem_Option_Value_Union` is in use.
#[repr(C)]
pub enum TF_Filesystem_Option_Type {
    /// `int_val`
    TF_Filesystem_Option_Type_Int = 0,
    /// `real_val`
    TF_Filesystem_Option_Type_Real = 1,
    /// `buffer_val`
    TF_Filesystem_Option_Type_Buffer = 2,
    /// How many types there are.
    TF_Filesystem_Num_Option_Types = 3,
}

/// A setting of a file system. It owns all that it points to.
#[repr(C)]
pub struct TF_Filesystem_Option {
    /// The key.
    pub name: *mut c_char,
    /// What it is for.
    pub description: *mut c_char,
    /// Not 0 if it can differ between files.
    pub per_file: c_int,
    /// Its values.
    pub value: *mut TF_Filesystem_Option_Value,
}

/// What can be done with a `TF_RandomAccessFile`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct TF_RandomAccessFileOps {
    /// Required. Frees the plugin's part of the file.
    pub cleanup: Option<unsafe extern "C" fn(file: *mut TF_RandomAccessFile)>,
    /// Reads `n` bytes and returns the count; threads may call it at once. If the file ends first, it sets
    /// `TF_OUT_OF_RANGE` and returns what there was. Any other failure returns -1.
    pub read: Option<
        unsafe extern "C" fn(
            file: *const TF_RandomAccessFile,
            offset: u64,
            n: usize,
            buffer: *mut c_char,
            status: *mut TF_Status,
        ) -> i64,
    >,
}

/// What can be done with a `TF_WritableFile`, by one thread at a time.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct TF_WritableFileOps {
    /// Required. Frees the plugin's part of the file. It comes after `close`, or alone if the file is abandoned.
    pub cleanup: Option<unsafe extern "C" fn(file: *mut TF_WritableFile)>,
    /// Adds all `n` bytes, or fails.
    pub append: Option<
        unsafe extern "C" fn(
            file: *const TF_WritableFile,
            buffer: *const c_char,
            n: usize,
            status: *mut TF_Status,
        ),
    >,
    /// Returns the offset of the next byte, or -1 on failure. The library does not call it.
    pub tell:
        Option<unsafe extern "C" fn(file: *const TF_WritableFile, status: *mut TF_Status) -> i64>,
    /// Hands on what is buffered. The default does nothing.
    pub flush: Option<unsafe extern "C" fn(file: *const TF_WritableFile, status: *mut TF_Status)>,
    /// Waits until the contents are stored. The default is `flush`.
    pub sync: Option<unsafe extern "C" fn(file: *const TF_WritableFile, status: *mut TF_Status)>,
    /// Completes the file. It is called at most once.
    pub close: Option<unsafe extern "C" fn(file: *const TF_WritableFile, status: *mut TF_Status)>,
}

/// What can be done with a `TF_ReadOnlyMemoryRegion`. All three are required.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct TF_ReadOnlyMemoryRegionOps {
    /// Frees the plugin's part of the region.
    pub cleanup: Option<unsafe extern "C" fn(region: *mut TF_ReadOnlyMemoryRegion)>,
    /// Returns the first byte.
    pub data: Option<unsafe extern "C" fn(region: *const TF_ReadOnlyMemoryRegion) -> *const c_void>,
    /// Returns the number of bytes.
    pub length: Option<unsafe extern "C" fn(region: *const TF_ReadOnlyMemoryRegion) -> u64>,
}

/// What can be done with a `TF_Filesystem`, by any thread. Each path has been through `translate_name`.
///
/// A function reports `TF_NOT_FOUND` for a missing file or parent, and `TF_FAILED_PRECONDITION` for a file where a
/// directory is needed or the reverse. One that is NULL and has no default gives `TF_UNIMPLEMENTED`. Strings and
/// arrays that a function returns come from `plugin_memory_allocate`, and the caller frees them.
///
/// TensorFlow's C API has no way to reach `paths_exist`, or those from `flush_caches` on, so the library never
/// calls them.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct TF_FilesystemOps {
    /// Required. Sets the file system up, when it is registered.
    pub init: Option<unsafe extern "C" fn(filesystem: *mut TF_Filesystem, status: *mut TF_Status)>,
    /// Required. Undoes `init`, which happens only if the plugin is refused after it.
    pub cleanup: Option<unsafe extern "C" fn(filesystem: *mut TF_Filesystem)>,
    /// Opens a file for reading. The default reads a memory region.
    pub new_random_access_file: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            path: *const c_char,
            file: *mut TF_RandomAccessFile,
            status: *mut TF_Status,
        ),
    >,
    /// Makes an empty file, in place of any old one.
    pub new_writable_file: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            path: *const c_char,
            file: *mut TF_WritableFile,
            status: *mut TF_Status,
        ),
    >,
    /// Opens a file at its end, and creates it if it is not there.
    pub new_appendable_file: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            path: *const c_char,
            file: *mut TF_WritableFile,
            status: *mut TF_Status,
        ),
    >,
    /// Brings a file into memory. An empty one is `TF_INVALID_ARGUMENT`.
    pub new_read_only_memory_region_from_file: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            path: *const c_char,
            region: *mut TF_ReadOnlyMemoryRegion,
            status: *mut TF_Status,
        ),
    >,
    /// Makes one directory. A name that is taken is `TF_ALREADY_EXISTS`.
    pub create_dir: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            path: *const c_char,
            status: *mut TF_Status,
        ),
    >,
    /// Makes a directory and its parents, unless they are there. The default makes them one by one.
    pub recursively_create_dir: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            path: *const c_char,
            status: *mut TF_Status,
        ),
    >,
    /// Deletes a file.
    pub delete_file: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            path: *const c_char,
            status: *mut TF_Status,
        ),
    >,
    /// Deletes a directory. One that is not empty is `TF_FAILED_PRECONDITION`.
    pub delete_dir: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            path: *const c_char,
            status: *mut TF_Status,
        ),
    >,
    /// Does what `TF_DeleteRecursively` describes. The default deletes entry by entry.
    pub delete_recursively: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            path: *const c_char,
            undeleted_files: *mut u64,
            undeleted_dirs: *mut u64,
            status: *mut TF_Status,
        ),
    >,
    /// Renames a file, in place of any old one. The default copies and deletes.
    pub rename_file: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            src: *const c_char,
            dst: *const c_char,
            status: *mut TF_Status,
        ),
    >,
    /// Copies a file, in place of any old one. The default reads and writes.
    pub copy_file: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            src: *const c_char,
            dst: *const c_char,
            status: *mut TF_Status,
        ),
    >,
    /// Succeeds if there is a file or directory. The default uses `stat`.
    pub path_exists: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            path: *const c_char,
            status: *mut TF_Status,
        ),
    >,
    /// Returns whether all the paths exist, and sets a status for each unless `statuses` is NULL.
    pub paths_exist: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            paths: *mut *mut c_char,
            num_files: c_int,
            statuses: *mut *mut TF_Status,
        ) -> bool,
    >,
    /// Describes a file or directory.
    pub stat: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            path: *const c_char,
            stats: *mut TF_FileStatistics,
            status: *mut TF_Status,
        ),
    >,
    /// Returns whether a path that exists is a directory. The default uses `stat`.
    pub is_directory: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            path: *const c_char,
            status: *mut TF_Status,
        ) -> bool,
    >,
    /// Returns a file's size in bytes. The default uses `stat`.
    pub get_file_size: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            path: *const c_char,
            status: *mut TF_Status,
        ) -> i64,
    >,
    /// Returns the path for a URI, never NULL. The default drops the scheme and the host, and resolves `.`, `..` and
    /// doubled slashes.
    pub translate_name: Option<
        unsafe extern "C" fn(filesystem: *const TF_Filesystem, uri: *const c_char) -> *mut c_char,
    >,
    /// Lists a directory's entries, without its own path in front. Returns their number, or -1 on failure.
    pub get_children: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            path: *const c_char,
            entries: *mut *mut *mut c_char,
            status: *mut TF_Status,
        ) -> c_int,
    >,
    /// Lists the names that match a shell pattern, which is not translated. Returns their number, or -1 on failure.
    /// The default uses `get_children`.
    pub get_matching_paths: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            glob: *const c_char,
            entries: *mut *mut *mut c_char,
            status: *mut TF_Status,
        ) -> c_int,
    >,
    /// Forgets what is cached.
    pub flush_caches: Option<unsafe extern "C" fn(filesystem: *const TF_Filesystem)>,
    /// Begins a transaction.
    pub start_transaction: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            token: *mut *mut TF_TransactionToken,
            status: *mut TF_Status,
        ) -> c_int,
    >,
    /// Ends a transaction, and frees its token.
    pub end_transaction: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            token: *mut TF_TransactionToken,
            status: *mut TF_Status,
        ) -> c_int,
    >,
    /// Makes a path part of a transaction.
    pub add_to_transaction: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            path: *const c_char,
            token: *mut TF_TransactionToken,
            status: *mut TF_Status,
        ) -> c_int,
    >,
    /// Finds the transaction that a path is part of.
    pub get_transaction_for_path: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            path: *const c_char,
            token: *mut *mut TF_TransactionToken,
            status: *mut TF_Status,
        ) -> c_int,
    >,
    /// Finds the transaction that a path is part of, or begins one.
    pub get_or_start_transaction_for_path: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            path: *const c_char,
            token: *mut *mut TF_TransactionToken,
            status: *mut TF_Status,
        ) -> c_int,
    >,
    /// Returns a token as text.
    pub decode_transaction_token: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            token: *const TF_TransactionToken,
        ) -> *mut c_char,
    >,
    /// Gives every option.
    pub get_filesystem_configuration: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            options: *mut *mut TF_Filesystem_Option,
            num_options: *mut c_int,
            status: *mut TF_Status,
        ),
    >,
    /// Sets several options.
    pub set_filesystem_configuration: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            options: *const TF_Filesystem_Option,
            num_options: c_int,
            status: *mut TF_Status,
        ),
    >,
    /// Gives one option.
    pub get_filesystem_configuration_option: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            key: *const c_char,
            option: *mut *mut TF_Filesystem_Option,
            status: *mut TF_Status,
        ),
    >,
    /// Sets one option.
    pub set_filesystem_configuration_option: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            option: *const TF_Filesystem_Option,
            status: *mut TF_Status,
        ),
    >,
    /// Gives the names of the options.
    pub get_filesystem_configuration_keys: Option<
        unsafe extern "C" fn(
            filesystem: *const TF_Filesystem,
            keys: *mut *mut c_char,
            num_keys: *mut c_int,
            status: *mut TF_Status,
        ),
    >,
}

/// The tables of one scheme. `TF_SetFilesystemVersionMetadata` fills in the versions and sizes.
#[repr(C)]
pub struct TF_FilesystemPluginOps {
    /// What comes before `://` in the URIs that it serves.
    pub scheme: *mut c_char,
    /// A table whose ABI number is not the library's is refused.
    pub filesystem_ops_abi: c_int,
    /// Another API number only draws a warning.
    pub filesystem_ops_api: c_int,
    /// The table's size in bytes. Functions beyond it count as NULL.
    pub filesystem_ops_size: usize,
    /// Required.
    pub filesystem_ops: *mut TF_FilesystemOps,
    /// As above.
    pub random_access_file_ops_abi: c_int,
    /// As above.
    pub random_access_file_ops_api: c_int,
    /// As above.
    pub random_access_file_ops_size: usize,
    /// Required with `new_random_access_file`.
    pub random_access_file_ops: *mut TF_RandomAccessFileOps,
    /// As above.
    pub writable_file_ops_abi: c_int,
    /// As above.
    pub writable_file_ops_api: c_int,
    /// As above.
    pub writable_file_ops_size: usize,
    /// Required with `new_writable_file` or `new_appendable_file`.
    pub writable_file_ops: *mut TF_WritableFileOps,
    /// As above.
    pub read_only_memory_region_ops_abi: c_int,
    /// As above.
    pub read_only_memory_region_ops_api: c_int,
    /// As above.
    pub read_only_memory_region_ops_size: usize,
    /// Required with `new_read_only_memory_region_from_file`.
    pub read_only_memory_region_ops: *mut TF_ReadOnlyMemoryRegionOps,
}

/// All that a plugin offers. The library copies `ops`, the schemes and the tables, and frees each of them with
/// `plugin_memory_free`, also if it refuses the plugin.
#[repr(C)]
#[derive(Default)]
pub struct TF_FilesystemPluginInfo {
    /// The length of `ops`.
    pub num_schemes: usize,
    /// One for each scheme.
    pub ops: *mut TF_FilesystemPluginOps,
    /// Required. The source of all memory that the plugin hands over.
    pub plugin_memory_allocate: Option<unsafe extern "C" fn(size: usize) -> *mut c_void>,
    /// Required. Frees that memory.
    pub plugin_memory_free: Option<unsafe extern "C" fn(ptr: *mut c_void)>,
}

unsafe extern "C" {
    /// The entry point, which a plugin defines and `TF_RegisterFilesystemPlugin` calls. `plugin_info` starts as zeros.
    pub fn TF_InitPlugin(plugin_info: *mut TF_FilesystemPluginInfo);
}
