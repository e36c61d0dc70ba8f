//! A plugin's tables as a file system of the core.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::null_mut;

use millrace_files::{FileSystem, Reader, Stat, Undeleted, Writer, defaults, name, shown};
use millrace_tensor::{Code, Result, ResultExt, bail, error};
use once_cell::sync::OnceCell;

use super::interface::{
    TF_Filesystem, TF_FilesystemOps, TF_RandomAccessFile, TF_RandomAccessFileOps,
    TF_ReadOnlyMemoryRegion, TF_ReadOnlyMemoryRegionOps, TF_WritableFile, TF_WritableFileOps,
};
use super::open_files::{Input, Output, Owned, Region};
use super::registration::Deallocator;
use crate::boundary::{array, c_str};
use crate::tf_file_statistics::TF_FileStatistics;
use crate::tf_status::TF_Status;

/// Copies of a plugin's tables, which have every required function.
pub(super) struct Tables {
    pub(super) system: TF_FilesystemOps,
    pub(super) reading: TF_RandomAccessFileOps,
    pub(super) writing: TF_WritableFileOps,
    pub(super) region: TF_ReadOnlyMemoryRegionOps,
}

pub(super) struct Plugin {
    filesystem: Owned<TF_Filesystem>,
    tables: Tables,
    deallocator: Deallocator,
    publishes_on_close: OnceCell<bool>,
}

type System = *const TF_Filesystem;
type OnPath<T = ()> = unsafe extern "C" fn(System, *const c_char, *mut TF_Status) -> T;
type OnTwoPaths = unsafe extern "C" fn(System, *const c_char, *const c_char, *mut TF_Status);
/// A function that fills a `T`.
type Filling<T, R = ()> = unsafe extern "C" fn(System, *const c_char, *mut T, *mut TF_Status) -> R;

/// A function that is needed now, and has no default.
pub(super) fn offered<F>(function: Option<F>, its_name: &str, file: &[u8]) -> Result<F> {
    function.ok_or_else(|| {
        let file = shown(file);
        error!(Unimplemented, "the plugin for {file} has no `{its_name}`")
    })
}

/// `offered`, for a function of the file system's own table.
macro_rules! op {
    ($plugin:ident.$function:ident, $file:expr) => {
        offered(
            $plugin.tables.system.$function,
            stringify!($function),
            $file,
        )?
    };
}

fn to_c_name(name: &[u8]) -> Result<CString> {
    CString::new(name).map_err(|_| error!(InvalidArgument, "the name {} has a NUL", shown(name)))
}

impl Plugin {
    /// # Safety
    /// The functions do what `filesystem_interface.h` asks, which every call below relies on.
    pub(super) unsafe fn start(tables: Tables, deallocator: Deallocator) -> Result<Self> {
        let init = offered(tables.system.init, "init", b"this scheme")?;
        let empty = TF_Filesystem {
            plugin_filesystem: null_mut(),
        };
        // SAFETY: by the contract.
        let filesystem = unsafe {
            Owned::new(empty, tables.system.cleanup, |new| {
                TF_Status::lend(|status| init(new, status))
            })
        }?;
        Ok(Self {
            filesystem,
            tables,
            deallocator,
            publishes_on_close: OnceCell::new(),
        })
    }

    fn translate(&self, name: &[u8]) -> Result<CString> {
        let Some(translate) = self.tables.system.translate_name else {
            return match name::path(name) {
                b"" => to_c_name(b"/"),
                path => to_c_name(&name::clean(path)),
            };
        };
        let uri = to_c_name(name)?;
        // SAFETY: the plugin gets its own state and a string, and hands over a string.
        let path = unsafe { self.take_string(translate(self.filesystem.get(), uri.as_ptr())) };
        path.ok_or_else(|| {
            error!(
                Internal,
                "the plugin's `translate_name` gave NULL for {}",
                shown(name)
            )
        })
    }

    /// # Safety
    /// `string` is NULL, or a string that the plugin has handed over.
    unsafe fn take_string(&self, string: *mut c_char) -> Option<CString> {
        // SAFETY: by the contract, and it is freed only after it has been copied.
        unsafe {
            let copy = c_str(string, "string").ok().map(CStr::to_owned);
            self.deallocator.free(string);
            copy
        }
    }

    fn on_path<T>(&self, function: OnPath<T>, name: &[u8]) -> Result<T> {
        let path = self.translate(name)?;
        // SAFETY: the plugin gets its own state, a string and a status.
        TF_Status::lend(|status| unsafe { function(self.filesystem.get(), path.as_ptr(), status) })
    }

    fn on_two_paths(&self, function: OnTwoPaths, from: &[u8], to: &[u8]) -> Result<()> {
        let (from, to) = (self.translate(from)?, self.translate(to)?);
        // SAFETY: the plugin gets its own state, two strings and a status.
        TF_Status::lend(|status| unsafe {
            function(self.filesystem.get(), from.as_ptr(), to.as_ptr(), status)
        })
    }

    /// Has the plugin open a file, which `cleanup` frees.
    fn open_with<T>(
        &self,
        function: Filling<T>,
        name: &[u8],
        empty: T,
        cleanup: Option<unsafe extern "C" fn(*mut T)>,
    ) -> Result<Owned<T>> {
        let (filesystem, path) = (self.filesystem.get(), self.translate(name)?);
        // SAFETY: the plugin gets its own state, a string, the empty file and a status.
        unsafe {
            Owned::new(empty, cleanup, |new| {
                TF_Status::lend(|status| function(filesystem, path.as_ptr(), new, status))
            })
        }
    }

    fn writer(&self, function: Filling<TF_WritableFile>, name: &[u8]) -> Result<Box<dyn Writer>> {
        let (ops, empty) = (
            self.tables.writing,
            TF_WritableFile {
                plugin_file: null_mut(),
            },
        );
        let file = self.open_with(function, name, empty, ops.cleanup)?;
        let name = name.to_vec();
        Ok(Box::new(Output { file, ops, name }))
    }

    fn names(
        &self,
        function: Filling<*mut *mut c_char, c_int>,
        path: &CStr,
    ) -> Result<Vec<Vec<u8>>> {
        let (filesystem, mut entries) = (self.filesystem.get(), null_mut());
        // SAFETY: the plugin gets its own state, a string, room for a pointer and a status.
        let count = TF_Status::lend(|status| unsafe {
            function(filesystem, path.as_ptr(), &raw mut entries, status)
        })?;
        let malformed = || error!(Internal, "the plugin gave a malformed list for {path:?}");
        // SAFETY: the plugin has handed over the array and its strings.
        let names = unsafe {
            let strings = array(entries, count, "entries").map_err(|_| malformed())?;
            let names = Vec::from_iter(strings.iter().map(|&string| self.take_string(string)));
            self.deallocator.free(entries);
            names
        };
        let names = names.into_iter().map(|name| name.map(CString::into_bytes));
        names.collect::<Option<_>>().ok_or_else(malformed)
    }

    fn size(&self, name: &[u8]) -> Result<u64> {
        let size = match self.tables.system.get_file_size {
            Some(function) => self.on_path(function, name)?,
            None => match self.stat(name)? {
                stat if stat.is_folder => {
                    bail!(FailedPrecondition, "{} is a directory", shown(name))
                }
                stat => stat.size.cast_signed(),
            },
        };
        u64::try_from(size).map_err(|_| {
            error!(
                Internal,
                "the plugin gave the size {size} for {}",
                shown(name)
            )
        })
    }

    /// Whether a file under a temporary name could be found, given its real one, or taken away.
    fn can_use_temporary_files(&self) -> bool {
        let ops = &self.tables.system;
        let can_read = ops.new_random_access_file.is_some() && ops.stat.is_some();
        (ops.delete_file.is_some() && (ops.path_exists.is_some() || ops.stat.is_some()))
            && (ops.rename_file.or(ops.copy_file).is_some() || can_read)
    }
}

impl FileSystem for Plugin {
    fn is_remote(&self) -> bool {
        true
    }

    fn open(&self, name: &[u8]) -> Result<(Box<dyn Reader>, u64)> {
        let system = &self.tables.system;
        if let (None, Some(function)) = (
            system.new_random_access_file,
            system.new_read_only_memory_region_from_file,
        ) {
            let ops = self.tables.region;
            let empty = TF_ReadOnlyMemoryRegion {
                plugin_memory_region: null_mut(),
            };
            let region = match self.open_with(function, name, empty, ops.cleanup) {
                Err(error) if error.code() == Code::InvalidArgument && self.size(name) == Ok(0) => {
                    None
                }
                opened => Some(opened?),
            };
            let region = Region { region, ops };
            let size = region.bytes().within(|| shown(name))?.len();
            return Ok((Box::new(region), size as u64));
        }
        let (ops, empty) = (
            self.tables.reading,
            TF_RandomAccessFile {
                plugin_file: null_mut(),
            },
        );
        let file = self.open_with(
            op!(self.new_random_access_file, name),
            name,
            empty,
            ops.cleanup,
        )?;
        let (size, name) = (self.size(name)?, name.to_vec());
        Ok((Box::new(Input { file, ops, name }), size))
    }

    fn create(&self, name: &[u8]) -> Result<Box<dyn Writer>> {
        self.writer(op!(self.new_writable_file, name), name)
    }

    fn open_to_append(&self, name: &[u8]) -> Result<Box<dyn Writer>> {
        self.writer(op!(self.new_appendable_file, name), name)
    }

    /// The interface has no flag for this, so the first write finds out.
    fn publishes_on_close(&self, name: &[u8]) -> Result<bool> {
        let probe = || Ok(self.can_use_temporary_files() && defaults::probe_publishing(name)?);
        self.publishes_on_close.get_or_try_init(probe).copied()
    }

    fn create_whole(&self, name: &[u8]) -> Result<Box<dyn Writer>> {
        match self.can_use_temporary_files() {
            true => defaults::create_whole(name),
            false => self.create(name),
        }
    }

    fn stat(&self, name: &[u8]) -> Result<Stat> {
        let (function, path) = (op!(self.stat, name), self.translate(name)?);
        let (filesystem, mut stats) = (self.filesystem.get(), TF_FileStatistics::default());
        // SAFETY: the plugin gets its own state, a string, room for the answer and a status.
        TF_Status::lend(|status| unsafe {
            function(filesystem, path.as_ptr(), &raw mut stats, status)
        })?;
        Ok(stats.into())
    }

    fn find(&self, name: &[u8]) -> Result<()> {
        match self.tables.system.path_exists {
            Some(function) => self.on_path(function, name),
            None => self.stat(name).map(drop),
        }
    }

    fn is_folder(&self, name: &[u8]) -> Result<bool> {
        match self.tables.system.is_directory {
            Some(function) => self.on_path(function, name),
            None => Ok(self.stat(name)?.is_folder),
        }
    }

    fn list(&self, folder: &[u8]) -> Result<Vec<Vec<u8>>> {
        let mut names = self.names(op!(self.get_children, folder), &self.translate(folder)?)?;
        // Object stores end a folder's name with a slash. And no walk must go round in a circle.
        for name in &mut names {
            name.pop_if(|last| *last == b'/');
        }
        names.retain(|name| !matches!(&name[..], b"" | b"." | b".."));
        Ok(names)
    }

    fn matching(&self, pattern: &[u8]) -> Result<Vec<Vec<u8>>> {
        match self.tables.system.get_matching_paths {
            Some(function) => self.names(function, &to_c_name(pattern)?),
            None => defaults::matching(pattern),
        }
    }

    fn create_folder(&self, name: &[u8]) -> Result<()> {
        self.on_path(op!(self.create_dir, name), name)
    }

    fn create_folders(&self, name: &[u8]) -> Result<()> {
        match self.tables.system.recursively_create_dir {
            Some(function) => self.on_path(function, name),
            None => defaults::create_folders(name),
        }
    }

    fn delete_file(&self, name: &[u8]) -> Result<()> {
        self.on_path(op!(self.delete_file, name), name)
    }

    fn delete_folder(&self, name: &[u8]) -> Result<()> {
        self.on_path(op!(self.delete_dir, name), name)
    }

    fn delete_tree(&self, root: &[u8]) -> Result<(), Undeleted> {
        let Some(function) = self.tables.system.delete_recursively else {
            return defaults::delete_tree(root);
        };
        let (filesystem, path) = (self.filesystem.get(), self.translate(root)?);
        let (mut files, mut folders) = (0, 0);
        // SAFETY: the plugin gets its own state, a string, room for the counts and a status.
        TF_Status::lend(|status| unsafe {
            function(
                filesystem,
                path.as_ptr(),
                &raw mut files,
                &raw mut folders,
                status,
            )
        })
        .map_err(|error| Undeleted {
            files,
            folders,
            error,
        })
    }

    fn rename(&self, from: &[u8], to: &[u8]) -> Result<()> {
        if let Some(function) = self.tables.system.rename_file {
            return self.on_two_paths(function, from, to);
        }
        let delete = op!(self.delete_file, from);
        if self.translate(from)? == self.translate(to)? {
            return self.find(from);
        }
        match self.tables.system.copy_file {
            Some(function) => self.on_two_paths(function, from, to)?,
            None => defaults::copy_in_place(from, to)?,
        }
        self.on_path(delete, from)
    }

    fn copy(&self, from: &[u8], to: &[u8]) -> Result<()> {
        if self.translate(from)? == self.translate(to)? {
            return self.size(from).map(drop);
        }
        match self.tables.system.copy_file {
            Some(function) => self.on_two_paths(function, from, to),
            None => defaults::copy(from, to),
        }
    }
}
