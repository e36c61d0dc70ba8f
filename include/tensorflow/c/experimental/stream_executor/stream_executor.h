/* Generated from src/capi by `make headers`. Do not edit. */

#ifndef TENSORFLOW_C_EXPERIMENTAL_STREAM_EXECUTOR_STREAM_EXECUTOR_H_
#define TENSORFLOW_C_EXPERIMENTAL_STREAM_EXECUTOR_STREAM_EXECUTOR_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/experimental/stream_executor/stream_executor_macros.h"
#include "tensorflow/c/tf_status.h"

/**
 * Whether a stream has reached an event.
 */
typedef enum SE_EventStatus {
  /**
   * The device cannot tell.
   */
  SE_EVENT_UNKNOWN,
  /**
   * The stream has failed.
   */
  SE_EVENT_ERROR,
  /**
   * Not yet.
   */
  SE_EVENT_PENDING,
  /**
   * It has.
   */
  SE_EVENT_COMPLETE,
} SE_EventStatus;

/**
 * The plugin defines it.
 */
typedef struct SP_Event_st SP_Event_st;

/**
 * The plugin defines it.
 */
typedef struct SP_Stream_st SP_Stream_st;

/**
 * The plugin defines it.
 */
typedef struct SP_Timer_st SP_Timer_st;

/**
 * A kind of device.
 */
typedef struct SP_Platform {
  size_t struct_size;
  void *ext;
  const char *name;
  const char *type;
  unsigned char supports_unified_memory;
  unsigned char use_bfc_allocator;
  unsigned char force_memory_growth;
} SP_Platform;

/**
 * One device of a platform.
 */
typedef struct SP_Device {
  size_t struct_size;
  void *ext;
  int32_t ordinal;
  void *device_handle;
  const char *hardware_name;
  const char *device_vendor;
  const char *pci_bus_id;
} SP_Device;

/**
 * The argument of `create_device`.
 */
typedef struct SE_CreateDeviceParams {
  size_t struct_size;
  void *ext;
  int32_t ordinal;
  struct SP_Device *device;
} SE_CreateDeviceParams;

/**
 * Tells how fast a device is.
 */
typedef struct SP_DeviceFns {
  size_t struct_size;
  void *ext;
  int32_t (*get_numa_node)(const struct SP_Device *device);
  int64_t (*get_memory_bandwidth)(const struct SP_Device *device);
  double (*get_gflops)(const struct SP_Device *device);
} SP_DeviceFns;

/**
 * The argument of `create_device_fns`.
 */
typedef struct SE_CreateDeviceFnsParams {
  size_t struct_size;
  void *ext;
  struct SP_DeviceFns *device_fns;
} SE_CreateDeviceFnsParams;

/**
 * A block of a device's memory.
 */
typedef struct SP_DeviceMemoryBase {
  size_t struct_size;
  void *ext;
  void *opaque;
  uint64_t size;
  uint64_t payload;
} SP_DeviceMemoryBase;

/**
 * An allocator's counts.
 */
typedef struct SP_AllocatorStats {
  size_t struct_size;
  int64_t num_allocs;
  int64_t bytes_in_use;
  int64_t peak_bytes_in_use;
  int64_t largest_alloc_size;
  int8_t has_bytes_limit;
  int64_t bytes_limit;
  int64_t bytes_reserved;
  int64_t peak_bytes_reserved;
  int8_t has_bytes_reservable_limit;
  int64_t bytes_reservable_limit;
  int64_t largest_free_block_bytes;
} SP_AllocatorStats;

/**
 * A queue of a device's work.
 */
typedef struct SP_Stream_st *SP_Stream;

/**
 * A mark in a stream.
 */
typedef struct SP_Event_st *SP_Event;

/**
 * A stopwatch in a stream.
 */
typedef struct SP_Timer_st *SP_Timer;

/**
 * Work for the host, in a stream.
 */
typedef void (*SE_StatusCallbackFn)(void *argument, TF_Status *status);

/**
 * Manages a device's memory, streams, events and timers.
 */
typedef struct SP_StreamExecutor {
  size_t struct_size;
  void *ext;
  void (*allocate)(const struct SP_Device *device, uint64_t size, int64_t memory_space, struct SP_DeviceMemoryBase *mem);
  void (*deallocate)(const struct SP_Device *device, struct SP_DeviceMemoryBase *memory);
  void *(*host_memory_allocate)(const struct SP_Device *device, uint64_t size);
  void (*host_memory_deallocate)(const struct SP_Device *device, void *mem);
  void *(*unified_memory_allocate)(const struct SP_Device *device, uint64_t bytes);
  void (*unified_memory_deallocate)(const struct SP_Device *device, void *location);
  unsigned char (*get_allocator_stats)(const struct SP_Device *device, struct SP_AllocatorStats *stats);
  unsigned char (*device_memory_usage)(const struct SP_Device *device, int64_t *free, int64_t *total);
  void (*create_stream)(const struct SP_Device *device, SP_Stream *stream, TF_Status *status);
  void (*destroy_stream)(const struct SP_Device *device, SP_Stream stream);
  void (*create_stream_dependency)(const struct SP_Device *device,
                                   SP_Stream dependent,
                                   SP_Stream other,
                                   TF_Status *status);
  void (*get_stream_status)(const struct SP_Device *device, SP_Stream stream, TF_Status *status);
  void (*create_event)(const struct SP_Device *device, SP_Event *event, TF_Status *status);
  void (*destroy_event)(const struct SP_Device *device, SP_Event event);
  enum SE_EventStatus (*get_event_status)(const struct SP_Device *device, SP_Event event);
  void (*record_event)(const struct SP_Device *device, SP_Stream stream, SP_Event event, TF_Status *status);
  void (*wait_for_event)(const struct SP_Device *device, SP_Stream stream, SP_Event event, TF_Status *status);
  void (*create_timer)(const struct SP_Device *device, SP_Timer *timer, TF_Status *status);
  void (*destroy_timer)(const struct SP_Device *device, SP_Timer timer);
  void (*start_timer)(const struct SP_Device *device, SP_Stream stream, SP_Timer timer, TF_Status *status);
  void (*stop_timer)(const struct SP_Device *device, SP_Stream stream, SP_Timer timer, TF_Status *status);
  void (*memcpy_dtoh)(const struct SP_Device *device,
                      SP_Stream stream,
                      void *to,
                      const struct SP_DeviceMemoryBase *from,
                      uint64_t size,
                      TF_Status *status);
  void (*memcpy_htod)(const struct SP_Device *device,
                      SP_Stream stream,
                      struct SP_DeviceMemoryBase *to,
                      const void *from,
                      uint64_t size,
                      TF_Status *status);
  void (*memcpy_dtod)(const struct SP_Device *device,
                      SP_Stream stream,
                      struct SP_DeviceMemoryBase *to,
                      const struct SP_DeviceMemoryBase *from,
                      uint64_t size,
                      TF_Status *status);
  void (*sync_memcpy_dtoh)(const struct SP_Device *device,
                           void *to,
                           const struct SP_DeviceMemoryBase *from,
                           uint64_t size,
                           TF_Status *status);
  void (*sync_memcpy_htod)(const struct SP_Device *device,
                           struct SP_DeviceMemoryBase *to,
                           const void *from,
                           uint64_t size,
                           TF_Status *status);
  void (*sync_memcpy_dtod)(const struct SP_Device *device,
                           struct SP_DeviceMemoryBase *to,
                           const struct SP_DeviceMemoryBase *from,
                           uint64_t size,
                           TF_Status *status);
  void (*block_host_for_event)(const struct SP_Device *device, SP_Event event, TF_Status *status);
  void (*block_host_until_done)(const struct SP_Device *device, SP_Stream stream, TF_Status *status);
  void (*synchronize_all_activity)(const struct SP_Device *device, TF_Status *status);
  void (*mem_zero)(const struct SP_Device *device,
                   SP_Stream stream,
                   struct SP_DeviceMemoryBase *location,
                   uint64_t size,
                   TF_Status *status);
  void (*memset)(const struct SP_Device *device,
                 SP_Stream stream,
                 struct SP_DeviceMemoryBase *location,
                 uint8_t pattern,
                 uint64_t size,
                 TF_Status *status);
  void (*memset32)(const struct SP_Device *device,
                   SP_Stream stream,
                   struct SP_DeviceMemoryBase *location,
                   uint32_t pattern,
                   uint64_t size,
                   TF_Status *status);
  unsigned char (*host_callback)(const struct SP_Device *device,
                                 SP_Stream stream,
                                 SE_StatusCallbackFn callback,
                                 void *argument);
} SP_StreamExecutor;

/**
 * The argument of `create_stream_executor`.
 */
typedef struct SE_CreateStreamExecutorParams {
  size_t struct_size;
  void *ext;
  struct SP_StreamExecutor *stream_executor;
} SE_CreateStreamExecutorParams;

/**
 * Reads timers.
 */
typedef struct SP_TimerFns {
  size_t struct_size;
  void *ext;
  uint64_t (*nanoseconds)(SP_Timer timer);
} SP_TimerFns;

/**
 * Makes and frees a platform's devices and tables.
 */
typedef struct SP_PlatformFns {
  size_t struct_size;
  void *ext;
  void (*get_device_count)(const struct SP_Platform *platform, int *count, TF_Status *status);
  void (*create_device)(const struct SP_Platform *platform, struct SE_CreateDeviceParams *params, TF_Status *status);
  void (*destroy_device)(const struct SP_Platform *platform, struct SP_Device *device);
  void (*create_device_fns)(const struct SP_Platform *platform,
                            struct SE_CreateDeviceFnsParams *params,
                            TF_Status *status);
  void (*destroy_device_fns)(const struct SP_Platform *platform, struct SP_DeviceFns *table);
  void (*create_stream_executor)(const struct SP_Platform *platform,
                                 struct SE_CreateStreamExecutorParams *params,
                                 TF_Status *status);
  void (*destroy_stream_executor)(const struct SP_Platform *platform, struct SP_StreamExecutor *table);
  void (*create_timer_fns)(const struct SP_Platform *platform, struct SP_TimerFns *table, TF_Status *status);
  void (*destroy_timer_fns)(const struct SP_Platform *platform, struct SP_TimerFns *table);
} SP_PlatformFns;

/**
 * The argument of `SE_InitPlugin`.
 */
typedef struct SE_PlatformRegistrationParams {
  size_t struct_size;
  void *ext;
  int32_t major_version;
  int32_t minor_version;
  int32_t patch_version;
  struct SP_Platform *platform;
  struct SP_PlatformFns *platform_fns;
  void (*destroy_platform)(struct SP_Platform *platform);
  void (*destroy_platform_fns)(struct SP_PlatformFns *table);
} SE_PlatformRegistrationParams;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * The entry point of a plugin that brings a device. `TF_LoadPluggableDeviceLibrary` refuses a library that has it.
 */
TF_CAPI_EXPORT void SE_InitPlugin(struct SE_PlatformRegistrationParams *params, TF_Status *status);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TENSORFLOW_C_EXPERIMENTAL_STREAM_EXECUTOR_STREAM_EXECUTOR_H_ */
