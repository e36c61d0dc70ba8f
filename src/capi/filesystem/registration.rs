//! Checking what a plugin offers, and registering all of it or nothing.

use std::ffi::{c_int, c_void};
use std::ptr;

use millrace_exec::log::{self, Severity};
use millrace_files::{FileSystem, check_schemes, shown};
use millrace_tensor::{Result, ResultExt, bail, error};

use super::adapter::{Plugin, Tables};
use super::interface::{TF_FilesystemPluginInfo, TF_FilesystemPluginOps};
use crate::boundary::{array, c_str};

/// The ABI and API number that every table has had so far.
pub(super) const VERSION: c_int = 0;

/// A plugin's `plugin_memory_free`.
#[derive(Clone, Copy)]
pub(super) struct Deallocator(unsafe extern "C" fn(*mut c_void));

impl Deallocator {
    /// # Safety
    /// `memory` is NULL, or the plugin has handed it over and it is not used again.
    pub(super) unsafe fn free<T>(self, memory: *mut T) {
        if !memory.is_null() {
            // SAFETY: by the contract.
            unsafe { self.0(memory.cast()) }
        }
    }
}

/// Registers the file systems of `info`, and frees what it points to.
///
/// # Safety
/// `info` was filled as `filesystem_interface.h` asks, by code that stays loaded.
pub(crate) unsafe fn register(info: TF_FilesystemPluginInfo) -> Result<()> {
    let deallocator = Deallocator(needed(info.plugin_memory_free, "plugin_memory_free")?);
    // SAFETY: by the contract.
    let offers = unsafe { array(info.ops, info.num_schemes, "ops") }?;
    // SAFETY: by the contract.
    let copies: Result<Vec<_>> = offers
        .iter()
        .map(|offer| unsafe { copy_offer(offer) })
        .collect();
    // SAFETY: the plugin has handed all of this over, and what is needed has been copied.
    unsafe {
        for offer in offers {
            deallocator.free(offer.scheme);
            deallocator.free(offer.filesystem_ops);
            deallocator.free(offer.random_access_file_ops);
            deallocator.free(offer.writable_file_ops);
            deallocator.free(offer.read_only_memory_region_ops);
        }
        deallocator.free(info.ops);
    }
    needed(info.plugin_memory_allocate, "plugin_memory_allocate")?;
    let copies = copies?;
    check_schemes(&Vec::from_iter(
        copies.iter().map(|(scheme, _)| &scheme[..]),
    ))?;

    let mut systems: Vec<(_, Box<dyn FileSystem>)> = Vec::new();
    for (scheme, tables) in copies {
        // SAFETY: by the contract.
        let plugin = unsafe { Plugin::start(tables, deallocator) }.within(|| place(&scheme))?;
        systems.push((scheme, Box::new(plugin)));
    }
    millrace_files::register(systems)
}

fn place(scheme: &[u8]) -> String {
    format!("the file system for '{}'", shown(scheme))
}

fn needed<T>(part: Option<T>, name: &str) -> Result<T> {
    part.ok_or_else(|| error!(FailedPrecondition, "the plugin lacks the required `{name}`"))
}

/// # Safety
/// As for [`register`].
unsafe fn copy_offer(offer: &TF_FilesystemPluginOps) -> Result<(Vec<u8>, Tables)> {
    // SAFETY: by the contract.
    let scheme = unsafe { c_str(offer.scheme, "scheme") }?.to_bytes();
    // SAFETY: by the contract.
    let tables = unsafe { copy_tables(offer) }.within(|| place(scheme))?;
    Ok((scheme.to_vec(), tables))
}

/// # Safety
/// As for [`register`].
unsafe fn copy_tables(offer: &TF_FilesystemPluginOps) -> Result<Tables> {
    macro_rules! copy {
        ($table:ident, $abi:ident, $api:ident, $size:ident) => {
            // SAFETY: by the contract, and each table is nothing but optional functions.
            unsafe {
                copy_table(
                    stringify!($table),
                    offer.$table,
                    offer.$abi,
                    offer.$api,
                    offer.$size,
                )
            }?
        };
    }
    let system = copy!(
        filesystem_ops,
        filesystem_ops_abi,
        filesystem_ops_api,
        filesystem_ops_size
    );
    let reading = copy!(
        random_access_file_ops,
        random_access_file_ops_abi,
        random_access_file_ops_api,
        random_access_file_ops_size
    );
    let writing = copy!(
        writable_file_ops,
        writable_file_ops_abi,
        writable_file_ops_api,
        writable_file_ops_size
    );
    let region = copy!(
        read_only_memory_region_ops,
        read_only_memory_region_ops_abi,
        read_only_memory_region_ops_api,
        read_only_memory_region_ops_size
    );

    let system = needed(system, "filesystem_ops")?;
    needed(system.init, "filesystem_ops->init")?;
    needed(system.cleanup, "filesystem_ops->cleanup")?;
    if reading.is_some() || system.new_random_access_file.is_some() {
        let reading = needed(reading, "random_access_file_ops")?;
        needed(reading.cleanup, "random_access_file_ops->cleanup")?;
    }
    if writing.is_some()
        || system
            .new_writable_file
            .or(system.new_appendable_file)
            .is_some()
    {
        let writing = needed(writing, "writable_file_ops")?;
        needed(writing.cleanup, "writable_file_ops->cleanup")?;
    }
    if region.is_some() || system.new_read_only_memory_region_from_file.is_some() {
        let region = needed(region, "read_only_memory_region_ops")?;
        needed(region.cleanup, "read_only_memory_region_ops->cleanup")?;
        needed(region.data, "read_only_memory_region_ops->data")?;
        needed(region.length, "read_only_memory_region_ops->length")?;
    }
    Ok(Tables {
        system,
        reading: reading.unwrap_or_default(),
        writing: writing.unwrap_or_default(),
        region: region.unwrap_or_default(),
    })
}

/// An older plugin's table is shorter than ours, and a newer one's is longer.
///
/// # Safety
/// `table` is NULL or has `size` bytes, and `T` is nothing but optional functions.
unsafe fn copy_table<T: Default>(
    name: &str,
    table: *const T,
    abi: c_int,
    api: c_int,
    size: usize,
) -> Result<Option<T>> {
    if table.is_null() {
        return Ok(None);
    }
    if abi != VERSION {
        bail!(
            FailedPrecondition,
            "`{name}` has ABI version {abi}, and the library has {VERSION}"
        );
    }
    if size == 0 || !size.is_multiple_of(size_of::<fn()>()) {
        bail!(
            FailedPrecondition,
            "`{name}_size` is {size}, which no table has; TF_SetFilesystemVersionMetadata sets it"
        );
    }
    if api != VERSION {
        let warning =
            format!("a plugin's `{name}` has API version {api}, and the library has {VERSION}");
        log::write(Severity::Warning, warning);
    }
    let mut copy = T::default();
    // SAFETY: both have that many bytes, which are whole functions.
    unsafe {
        ptr::copy_nonoverlapping(
            table.cast::<u8>(),
            (&raw mut copy).cast(),
            size.min(size_of::<T>()),
        )
    };
    Ok(Some(copy))
}
