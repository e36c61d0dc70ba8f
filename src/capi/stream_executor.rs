//! `tensorflow/c/experimental/stream_executor/stream_executor.h`: the types of plugins that bring a device.
//!
//! Millrace refuses such plugins, and never reads these types. `kernels.h` includes them, so sources
//! expect them to be there.

use std::ffi::{c_char, c_int, c_uchar, c_void};

use crate::tf_status::TF_Status;

/// The plugin defines it.
pub struct SP_Stream_st(());

/// A queue of a device's work.
pub type SP_Stream = *mut SP_Stream_st;

/// The plugin defines it.
pub struct SP_Event_st(());

/// A mark in a stream.
pub type SP_Event = *mut SP_Event_st;

/// The plugin defines it.
pub struct SP_Timer_st(());

/// A stopwatch in a stream.
pub type SP_Timer = *mut SP_Timer_st;

/// Work for the host, in a stream.
pub type SE_StatusCallbackFn =
    Option<unsafe extern "C" fn(argument: *mut c_void, status: *mut TF_Status)>;

/// Whether a stream has reached an event.
#[repr(C)]
pub enum SE_EventStatus {
    /// The device cannot tell.
    SE_EVENT_UNKNOWN,
    /// The stream has failed.
    SE_EVENT_ERROR,
    /// Not yet.
    SE_EVENT_PENDING,
    /// It has.
    SE_EVENT_COMPLETE,
}

/// Reads timers.
#[repr(C)]
pub struct SP_TimerFns {
    struct_size: usize,
    ext: *mut c_void,
    nanoseconds: Option<unsafe extern "C" fn(timer: SP_Timer) -> u64>,
}

/// An allocator's counts.
#[repr(C)]
pub struct SP_AllocatorStats {
    struct_size: usize,
    num_allocs: i64,
    bytes_in_use: i64,
    peak_bytes_in_use: i64,
    largest_alloc_size: i64,
    has_bytes_limit: i8,
    bytes_limit: i64,
    bytes_reserved: i64,
    peak_bytes_reserved: i64,
    has_bytes_reservable_limit: i8,
    bytes_reservable_limit: i64,
    largest_free_block_bytes: i64,
}

/// A block of a device's memory.
#[repr(C)]
pub struct SP_DeviceMemoryBase {
    struct_size: usize,
    ext: *mut c_void,
    opaque: *mut c_void,
    size: u64,
    payload: u64,
}

/// One device of a platform.
#[repr(C)]
pub struct SP_Device {
    struct_size: usize,
    ext: *mut c_void,
    ordinal: i32,
    device_handle: *mut c_void,
    hardware_name: *const c_char,
    device_vendor: *const c_char,
    pci_bus_id: *const c_char,
}

/// The argument of `create_device`.
#[repr(C)]
pub struct SE_CreateDeviceParams {
    struct_size: usize,
    ext: *mut c_void,
    ordinal: i32,
    device: *mut SP_Device,
}

/// Tells how fast a device is.
#[repr(C)]
pub struct SP_DeviceFns {
    struct_size: usize,
    ext: *mut c_void,
    get_numa_node: Option<unsafe extern "C" fn(device: *const SP_Device) -> i32>,
    get_memory_bandwidth: Option<unsafe extern "C" fn(device: *const SP_Device) -> i64>,
    get_gflops: Option<unsafe extern "C" fn(device: *const SP_Device) -> f64>,
}

/// The argument of `create_device_fns`.
#[repr(C)]
pub struct SE_CreateDeviceFnsParams {
    struct_size: usize,
    ext: *mut c_void,
    device_fns: *mut SP_DeviceFns,
}

/// Manages a device's memory, streams, events and timers.
#[repr(C)]
pub struct SP_StreamExecutor {
    struct_size: usize,
    ext: *mut c_void,
    allocate: Option<
        unsafe extern "C" fn(
            device: *const SP_Device,
            size: u64,
            memory_space: i64,
            mem: *mut SP_DeviceMemoryBase,
        ),
    >,
    deallocate:
        Option<unsafe extern "C" fn(device: *const SP_Device, memory: *mut SP_DeviceMemoryBase)>,
    host_memory_allocate:
        Option<unsafe extern "C" fn(device: *const SP_Device, size: u64) -> *mut c_void>,
    host_memory_deallocate:
        Option<unsafe extern "C" fn(device: *const SP_Device, mem: *mut c_void)>,
    unified_memory_allocate:
        Option<unsafe extern "C" fn(device: *const SP_Device, bytes: u64) -> *mut c_void>,
    unified_memory_deallocate:
        Option<unsafe extern "C" fn(device: *const SP_Device, location: *mut c_void)>,
    get_allocator_stats: Option<
        unsafe extern "C" fn(device: *const SP_Device, stats: *mut SP_AllocatorStats) -> c_uchar,
    >,
    device_memory_usage: Option<
        unsafe extern "C" fn(device: *const SP_Device, free: *mut i64, total: *mut i64) -> c_uchar,
    >,
    create_stream: Option<
        unsafe extern "C" fn(
            device: *const SP_Device,
            stream: *mut SP_Stream,
            status: *mut TF_Status,
        ),
    >,
    destroy_stream: Option<unsafe extern "C" fn(device: *const SP_Device, stream: SP_Stream)>,
    create_stream_dependency: Option<
        unsafe extern "C" fn(
            device: *const SP_Device,
            dependent: SP_Stream,
            other: SP_Stream,
            status: *mut TF_Status,
        ),
    >,
    get_stream_status: Option<
        unsafe extern "C" fn(device: *const SP_Device, stream: SP_Stream, status: *mut TF_Status),
    >,
    create_event: Option<
        unsafe extern "C" fn(
            device: *const SP_Device,
            event: *mut SP_Event,
            status: *mut TF_Status,
        ),
    >,
    destroy_event: Option<unsafe extern "C" fn(device: *const SP_Device, event: SP_Event)>,
    get_event_status:
        Option<unsafe extern "C" fn(device: *const SP_Device, event: SP_Event) -> SE_EventStatus>,
    record_event: Option<
        unsafe extern "C" fn(
            device: *const SP_Device,
            stream: SP_Stream,
            event: SP_Event,
            status: *mut TF_Status,
        ),
    >,
    wait_for_event: Option<
        unsafe extern "C" fn(
            device: *const SP_Device,
            stream: SP_Stream,
            event: SP_Event,
            status: *mut TF_Status,
        ),
    >,
    create_timer: Option<
        unsafe extern "C" fn(
            device: *const SP_Device,
            timer: *mut SP_Timer,
            status: *mut TF_Status,
        ),
    >,
    destroy_timer: Option<unsafe extern "C" fn(device: *const SP_Device, timer: SP_Timer)>,
    start_timer: Option<
        unsafe extern "C" fn(
            device: *const SP_Device,
            stream: SP_Stream,
            timer: SP_Timer,
            status: *mut TF_Status,
        ),
    >,
    stop_timer: Option<
        unsafe extern "C" fn(
            device: *const SP_Device,
            stream: SP_Stream,
            timer: SP_Timer,
            status: *mut TF_Status,
        ),
    >,
    memcpy_dtoh: Option<
        unsafe extern "C" fn(
            device: *const SP_Device,
            stream: SP_Stream,
            to: *mut c_void,
            from: *const SP_DeviceMemoryBase,
            size: u64,
            status: *mut TF_Status,
        ),
    >,
    memcpy_htod: Option<
        unsafe extern "C" fn(
            device: *const SP_Device,
            stream: SP_Stream,
            to: *mut SP_DeviceMemoryBase,
            from: *const c_void,
            size: u64,
            status: *mut TF_Status,
        ),
    >,
    memcpy_dtod: Option<
        unsafe extern "C" fn(
            device: *const SP_Device,
            stream: SP_Stream,
            to: *mut SP_DeviceMemoryBase,
            from: *const SP_DeviceMemoryBase,
            size: u64,
            status: *mut TF_Status,
        ),
    >,
    sync_memcpy_dtoh: Option<
        unsafe extern "C" fn(
            device: *const SP_Device,
            to: *mut c_void,
            from: *const SP_DeviceMemoryBase,
            size: u64,
            status: *mut TF_Status,
        ),
    >,
    sync_memcpy_htod: Option<
        unsafe extern "C" fn(
            device: *const SP_Device,
            to: *mut SP_DeviceMemoryBase,
            from: *const c_void,
            size: u64,
            status: *mut TF_Status,
        ),
    >,
    sync_memcpy_dtod: Option<
        unsafe extern "C" fn(
            device: *const SP_Device,
            to: *mut SP_DeviceMemoryBase,
            from: *const SP_DeviceMemoryBase,
            size: u64,
            status: *mut TF_Status,
        ),
    >,
    block_host_for_event: Option<
        unsafe extern "C" fn(device: *const SP_Device, event: SP_Event, status: *mut TF_Status),
    >,
    block_host_until_done: Option<
        unsafe extern "C" fn(device: *const SP_Device, stream: SP_Stream, status: *mut TF_Status),
    >,
    synchronize_all_activity:
        Option<unsafe extern "C" fn(device: *const SP_Device, status: *mut TF_Status)>,
    mem_zero: Option<
        unsafe extern "C" fn(
            device: *const SP_Device,
            stream: SP_Stream,
            location: *mut SP_DeviceMemoryBase,
            size: u64,
            status: *mut TF_Status,
        ),
    >,
    memset: Option<
        unsafe extern "C" fn(
            device: *const SP_Device,
            stream: SP_Stream,
            location: *mut SP_DeviceMemoryBase,
            pattern: u8,
            size: u64,
            status: *mut TF_Status,
        ),
    >,
    memset32: Option<
        unsafe extern "C" fn(
            device: *const SP_Device,
            stream: SP_Stream,
            location: *mut SP_DeviceMemoryBase,
            pattern: u32,
            size: u64,
            status: *mut TF_Status,
        ),
    >,
    host_callback: Option<
        unsafe extern "C" fn(
            device: *const SP_Device,
            stream: SP_Stream,
            callback: SE_StatusCallbackFn,
            argument: *mut c_void,
        ) -> c_uchar,
    >,
}

/// The argument of `create_stream_executor`.
#[repr(C)]
pub struct SE_CreateStreamExecutorParams {
    struct_size: usize,
    ext: *mut c_void,
    stream_executor: *mut SP_StreamExecutor,
}

/// A kind of device.
#[repr(C)]
pub struct SP_Platform {
    struct_size: usize,
    ext: *mut c_void,
    name: *const c_char,
    r#type: *const c_char,
    supports_unified_memory: c_uchar,
    use_bfc_allocator: c_uchar,
    force_memory_growth: c_uchar,
}

/// Makes and frees a platform's devices and tables.
#[repr(C)]
pub struct SP_PlatformFns {
    struct_size: usize,
    ext: *mut c_void,
    get_device_count: Option<
        unsafe extern "C" fn(
            platform: *const SP_Platform,
            count: *mut c_int,
            status: *mut TF_Status,
        ),
    >,
    create_device: Option<
        unsafe extern "C" fn(
            platform: *const SP_Platform,
            params: *mut SE_CreateDeviceParams,
            status: *mut TF_Status,
        ),
    >,
    destroy_device:
        Option<unsafe extern "C" fn(platform: *const SP_Platform, device: *mut SP_Device)>,
    create_device_fns: Option<
        unsafe extern "C" fn(
            platform: *const SP_Platform,
            params: *mut SE_CreateDeviceFnsParams,
            status: *mut TF_Status,
        ),
    >,
    destroy_device_fns:
        Option<unsafe extern "C" fn(platform: *const SP_Platform, table: *mut SP_DeviceFns)>,
    create_stream_executor: Option<
        unsafe extern "C" fn(
            platform: *const SP_Platform,
            params: *mut SE_CreateStreamExecutorParams,
            status: *mut TF_Status,
        ),
    >,
    destroy_stream_executor:
        Option<unsafe extern "C" fn(platform: *const SP_Platform, table: *mut SP_StreamExecutor)>,
    create_timer_fns: Option<
        unsafe extern "C" fn(
            platform: *const SP_Platform,
            table: *mut SP_TimerFns,
            status: *mut TF_Status,
        ),
    >,
    destroy_timer_fns:
        Option<unsafe extern "C" fn(platform: *const SP_Platform, table: *mut SP_TimerFns)>,
}

/// The argument of `SE_InitPlugin`.
#[repr(C)]
pub struct SE_PlatformRegistrationParams {
    struct_size: usize,
    ext: *mut c_void,
    major_version: i32,
    minor_version: i32,
    patch_version: i32,
    platform: *mut SP_Platform,
    platform_fns: *mut SP_PlatformFns,
    destroy_platform: Option<unsafe extern "C" fn(platform: *mut SP_Platform)>,
    destroy_platform_fns: Option<unsafe extern "C" fn(table: *mut SP_PlatformFns)>,
}

#[expect(improper_ctypes, reason = "C sees the status as opaque")]
unsafe extern "C" {
    /// The entry point of a plugin that brings a device. `TF_LoadPluggableDeviceLibrary` refuses a library that has it.
    pub fn SE_InitPlugin(params: *mut SE_PlatformRegistrationParams, status: *mut TF_Status);
}
