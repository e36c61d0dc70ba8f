//! Lists of devices.

use std::ffi::{c_char, c_int};
use std::hash::{BuildHasher, RandomState};

use millrace_exec::Device;
use millrace_tensor::{Result, error};
use once_cell::sync::Lazy;

use super::session::TF_Session;
use crate::boundary::{delete, guard, required, shared};
use crate::tf_status::TF_Status;

/// The memory that TensorFlow reports for a CPU. It limits nothing.
const NOMINAL_CPU_MEMORY: i64 = 256 << 20;

/// Descriptions of devices.
pub struct TF_DeviceList(pub(crate) Vec<&'static Device>);

fn device(list: Option<&TF_DeviceList>, index: c_int) -> Result<&'static Device> {
    let devices = &required(list, "list")?.0;
    let device = usize::try_from(index)
        .ok()
        .and_then(|index| devices.get(index).copied());
    device.ok_or_else(|| {
        error!(
            InvalidArgument,
            "index {index} is outside a list of {} devices",
            devices.len()
        )
    })
}

/// A session's devices: as many CPUs as its configuration's `device_count` asks for, by default one, or
/// those of a remote session's cluster. Free the list with `TF_DeleteDeviceList`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SessionListDevices(
    session: *mut TF_Session,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_DeviceList>> {
    guard(status, || {
        // SAFETY: the caller passes a session or NULL.
        let session = &unsafe { shared(session, "session") }?.session;
        Ok(Box::new(TF_DeviceList(session.devices()?)))
    })
}

/// Frees a list. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteDeviceList(list: Option<Box<TF_DeviceList>>) {
    delete(list);
}

/// The number of devices.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeviceListCount(list: Option<&TF_DeviceList>) -> c_int {
    list.map_or(0, |list| list.0.len() as c_int)
}

/// A device's full name, which belongs to the list; NULL if there is no such device.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeviceListName(
    list: Option<&TF_DeviceList>,
    index: c_int,
    status: Option<&mut TF_Status>,
) -> *const c_char {
    guard(status, || Ok(device(list, index)?.name().as_ptr())).unwrap_or_default()
}

/// A device's type, such as "CPU", which belongs to the list; NULL if there is no such device.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeviceListType(
    list: Option<&TF_DeviceList>,
    index: c_int,
    status: Option<&mut TF_Status>,
) -> *const c_char {
    guard(status, || Ok(device(list, index)?.kind().as_ptr())).unwrap_or_default()
}

/// A device's memory in bytes, which for a CPU is nominal; -1 if there is no such device.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeviceListMemoryBytes(
    list: Option<&TF_DeviceList>,
    index: c_int,
    status: Option<&mut TF_Status>,
) -> i64 {
    guard(status, || device(list, index).map(|_| NOMINAL_CPU_MEMORY)).unwrap_or(-1)
}

/// A random number that tells this process's device from another of its name; 0 if there is no such
/// device.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeviceListIncarnation(
    list: Option<&TF_DeviceList>,
    index: c_int,
    status: Option<&mut TF_Status>,
) -> u64 {
    static PROCESS: Lazy<RandomState> = Lazy::new(RandomState::new);
    guard(status, || {
        Ok(PROCESS.hash_one(device(list, index)?.name()).max(1))
    })
    .unwrap_or(0)
}
