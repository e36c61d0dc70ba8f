/* Generated from src/capi by `make headers`. Do not edit. */

#ifndef TENSORFLOW_C_EAGER_C_API_EXPERIMENTAL_H_
#define TENSORFLOW_C_EAGER_C_API_EXPERIMENTAL_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"

/**
 * A switch that is thrown once, to stop ops and to call callbacks. Any number of threads may use it at once.
 */
typedef struct TFE_CancellationManager TFE_CancellationManager;

/**
 * Runs ops in order: at once on the caller's thread, or if it is asynchronous, on a thread of its own. Any
 * number of threads may use it at once.
 */
typedef struct TFE_Executor TFE_Executor;

/**
 * A boolean gauge with no labels.
 */
typedef struct TFE_MonitoringBoolGauge0 TFE_MonitoringBoolGauge0;

/**
 * A boolean gauge with one label.
 */
typedef struct TFE_MonitoringBoolGauge1 TFE_MonitoringBoolGauge1;

/**
 * A boolean gauge with two labels.
 */
typedef struct TFE_MonitoringBoolGauge2 TFE_MonitoringBoolGauge2;

/**
 * A truth value that starts as false. Any number of threads may use it at once.
 */
typedef struct TFE_MonitoringBoolGaugeCell TFE_MonitoringBoolGaugeCell;

/**
 * The upper limits of a histogram's buckets.
 */
typedef struct TFE_MonitoringBuckets TFE_MonitoringBuckets;

/**
 * A counter with no labels.
 */
typedef struct TFE_MonitoringCounter0 TFE_MonitoringCounter0;

/**
 * A counter with one label.
 */
typedef struct TFE_MonitoringCounter1 TFE_MonitoringCounter1;

/**
 * A counter with two labels.
 */
typedef struct TFE_MonitoringCounter2 TFE_MonitoringCounter2;

/**
 * A total that starts at 0. Any number of threads may use it at once.
 */
typedef struct TFE_MonitoringCounterCell TFE_MonitoringCounterCell;

/**
 * An integer gauge with no labels.
 */
typedef struct TFE_MonitoringIntGauge0 TFE_MonitoringIntGauge0;

/**
 * An integer gauge with one label.
 */
typedef struct TFE_MonitoringIntGauge1 TFE_MonitoringIntGauge1;

/**
 * An integer gauge with two labels.
 */
typedef struct TFE_MonitoringIntGauge2 TFE_MonitoringIntGauge2;

/**
 * An integer that starts at 0. Any number of threads may use it at once.
 */
typedef struct TFE_MonitoringIntGaugeCell TFE_MonitoringIntGaugeCell;

/**
 * A sampler with no labels.
 */
typedef struct TFE_MonitoringSampler0 TFE_MonitoringSampler0;

/**
 * A sampler with one label.
 */
typedef struct TFE_MonitoringSampler1 TFE_MonitoringSampler1;

/**
 * A sampler with two labels.
 */
typedef struct TFE_MonitoringSampler2 TFE_MonitoringSampler2;

/**
 * A histogram that starts empty. Any number of threads may use it at once.
 */
typedef struct TFE_MonitoringSamplerCell TFE_MonitoringSamplerCell;

/**
 * A string gauge with no labels.
 */
typedef struct TFE_MonitoringStringGauge0 TFE_MonitoringStringGauge0;

/**
 * A string gauge with one label.
 */
typedef struct TFE_MonitoringStringGauge1 TFE_MonitoringStringGauge1;

/**
 * A string gauge with two labels.
 */
typedef struct TFE_MonitoringStringGauge2 TFE_MonitoringStringGauge2;

/**
 * A string gauge with three labels.
 */
typedef struct TFE_MonitoringStringGauge3 TFE_MonitoringStringGauge3;

/**
 * A string gauge with four labels.
 */
typedef struct TFE_MonitoringStringGauge4 TFE_MonitoringStringGauge4;

/**
 * A string that starts empty. Any number of threads may use it at once.
 */
typedef struct TFE_MonitoringStringGaugeCell TFE_MonitoringStringGaugeCell;

/**
 * A view of an op's name and attributes.
 */
typedef struct TFE_OpAttrs TFE_OpAttrs;

/**
 * The number under which a callback is registered.
 */
typedef int64_t TFE_CancellationToken;

/**
 * What to call on cancellation.
 */
typedef struct TFE_CancelCallback {
  /**
   * The function.
   */
  void (*callback)(void *context);
  /**
   * Its argument.
   */
  void *context;
} TFE_CancelCallback;

/**
 * What a custom device does. Any thread that runs ops may call these functions. They borrow the handles that they
 * are given, and hand over those that they return.
 */
typedef struct TFE_CustomDevice {
  /**
   * The version of this struct. In C++ it starts as `TFE_CUSTOM_DEVICE_VERSION`; in C, set it to that.
   */
  int version MILLRACE_STARTS_AS(TFE_CUSTOM_DEVICE_VERSION);
  /**
   * Makes a handle on this device with the value of `tensor`.
   */
  TFE_TensorHandle *(*copy_tensor_to_device)(TFE_Context *context,
                                             TFE_TensorHandle *tensor,
                                             TF_Status *status,
                                             void *device_info);
  /**
   * Makes a handle on another device with the value of `tensor`, which is on this one.
   */
  TFE_TensorHandle *(*copy_tensor_from_device)(TFE_Context *context,
                                               TFE_TensorHandle *tensor,
                                               const char *target_device_name,
                                               TF_Status *status,
                                               void *device_info);
  /**
   * Runs `op`. `outputs` has room for `*num_outputs` handles; set that to how many there are. `TFE_OpGetDevice`
   * gives the device that was asked for, which is "" if the op only followed its inputs here.
   */
  void (*execute)(const TFE_Op *op, int *num_outputs, TFE_TensorHandle **outputs, TF_Status *status, void *device_info);
  /**
   * Frees `device_info`.
   */
  void (*delete_device)(void *device_info);
  /**
   * Optional. Does `TFE_CreatePackedTensorHandle` for handles of which one is on this device.
   * In C++ it starts as `nullptr`.
   */
  TFE_TensorHandle *(*pack)(TFE_Context *context,
                            TFE_TensorHandle **handles,
                            int num_handles,
                            TF_Status *status,
                            void *device_info) MILLRACE_STARTS_AS(nullptr);
  /**
   * Optional. Whether an op with an input on this device runs here. `TF_UNIMPLEMENTED` leaves that to the usual
   * rules.
   * In C++ it starts as `nullptr`.
   */
  bool (*shall_pin_to_this_device)(const TFE_Op *op, TF_Status *status) MILLRACE_STARTS_AS(nullptr);
} TFE_CustomDevice;

/**
 * What a value on a custom device can tell. Each function gets the value's `data`.
 */
typedef struct TFE_CustomDeviceTensorHandleMethods {
  /**
   * The version of this struct. In C++ it starts as `TFE_CUSTOM_DEVICE_VERSION`; in C, set it to that.
   */
  int version MILLRACE_STARTS_AS(TFE_CUSTOM_DEVICE_VERSION);
  /**
   * The number of dimensions.
   */
  int (*num_dims)(void *data, TF_Status *status);
  /**
   * The size of a dimension, or -1 if it has no single size.
   */
  int64_t (*dim)(void *data, int dim_index, TF_Status *status);
  /**
   * Frees `data`.
   */
  void (*deallocator)(void *data);
  /**
   * Optional. A new buffer with a few words on the value, for error messages.
   * In C++ it starts as `nullptr`.
   */
  TF_Buffer *(*summarize)(void *data, TF_Status *status) MILLRACE_STARTS_AS(nullptr);
} TFE_CustomDeviceTensorHandleMethods;

/**
 * A second name for the methods.
 */
typedef struct TFE_CustomDeviceTensorHandleMethods TFE_CustomDeviceTensorHandle;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Makes a manager. Free it with `TFE_DeleteCancellationManager`.
 */
TF_CAPI_EXPORT struct TFE_CancellationManager *TFE_NewCancellationManager(void);

/**
 * Frees a manager, after cancelling if callbacks are still registered. NULL is ignored.
 */
TF_CAPI_EXPORT void TFE_DeleteCancellationManager(struct TFE_CancellationManager *manager);

/**
 * Stops the manager's ops, and calls its callbacks on this thread. Only the first call does anything.
 */
TF_CAPI_EXPORT void TFE_CancellationManagerStartCancel(struct TFE_CancellationManager *manager);

/**
 * Whether the callbacks are being called.
 */
TF_CAPI_EXPORT bool TFE_CancellationManagerIsCancelling(struct TFE_CancellationManager *manager);

/**
 * Whether it has been cancelled and the callbacks have returned.
 */
TF_CAPI_EXPORT bool TFE_CancellationManagerIsCancelled(struct TFE_CancellationManager *manager);

/**
 * A token that the manager has not given before.
 */
TF_CAPI_EXPORT TFE_CancellationToken TFE_CancellationManagerGetToken(struct TFE_CancellationManager *manager);

/**
 * Registers a copy of `c_callback`, or returns false if cancelling has begun. The name is not used.
 */
TF_CAPI_EXPORT
bool TFE_CancellationManagerRegisterCallback(struct TFE_CancellationManager *manager,
                                             TFE_CancellationToken token,
                                             const struct TFE_CancelCallback *c_callback,
                                             const char *_callback_name);

/**
 * Removes a callback. If cancelling has begun it returns false instead, once the callbacks that another thread
 * is calling have returned.
 */
TF_CAPI_EXPORT
bool TFE_CancellationManagerDeregisterCallback(struct TFE_CancellationManager *manager,
                                               TFE_CancellationToken token);

/**
 * Like `TFE_CancellationManagerDeregisterCallback`, but never waits.
 */
TF_CAPI_EXPORT
bool TFE_CancellationManagerTryDeregisterCallback(struct TFE_CancellationManager *manager,
                                                  TFE_CancellationToken token);

/**
 * Lets the manager end the op with `TF_CANCELLED`, if it calls a function, loops or waits. Any other op runs to
 * its end. The manager may be freed before the op.
 */
TF_CAPI_EXPORT
void TFE_OpSetCancellationManager(TFE_Op *op,
                                  struct TFE_CancellationManager *cancellation_manager,
                                  TF_Status *status);

/**
 * Asks for the TFRT runtime, for which `TFE_NewContext` gives `TF_UNIMPLEMENTED`.
 */
TF_CAPI_EXPORT void TFE_ContextOptionsSetTfrt(TFE_ContextOptions *options, bool use_tfrt);

/**
 * Fills the empty buffer `buf` with this process's job, replica and task, as a device name starts.
 */
TF_CAPI_EXPORT void TFE_HostAddressSpace(TFE_Context *ctx, TF_Buffer *buf);

/**
 * Gives `num_cpus` logical CPUs to the task that `prefix` names, or to this one if it is NULL or "". The first
 * CPU counts as one of them; any other that exists already makes it fail. All share the same threads and memory.
 */
TF_CAPI_EXPORT void TFE_SetLogicalCpuDevices(TFE_Context *ctx, int num_cpus, const char *prefix, TF_Status *status);

/**
 * Unless `enable` is 0, an op that asks for a device which the context lacks runs on the first CPU.
 */
TF_CAPI_EXPORT void TFE_ContextSetSoftDevicePlacement(TFE_Context *ctx, unsigned char enable, TF_Status *status);

/**
 * Unless `enable` is 0, each op's device is logged to the standard error.
 */
TF_CAPI_EXPORT void TFE_ContextSetLogDevicePlacement(TFE_Context *ctx, unsigned char enable, TF_Status *status);

/**
 * Unless `enable` is 0, every op is planned for the shapes of its inputs, as a function is.
 */
TF_CAPI_EXPORT void TFE_ContextSetRunEagerOpAsFunction(TFE_Context *ctx, unsigned char enable, TF_Status *status);

/**
 * Is accepted and changes nothing: a function that is marked for XLA runs like any other.
 */
TF_CAPI_EXPORT void TFE_ContextSetJitCompileRewrite(TFE_Context *ctx, unsigned char _enable, TF_Status *status);

/**
 * Starts to gather the graphs of the functions that are called, for `TFE_ContextExportRunMetadata`.
 */
TF_CAPI_EXPORT void TFE_ContextEnableGraphCollection(TFE_Context *ctx);

/**
 * Undoes `TFE_ContextEnableGraphCollection`. What has been gathered stays until it is exported.
 */
TF_CAPI_EXPORT void TFE_ContextDisableGraphCollection(TFE_Context *ctx);

/**
 * Fills the empty buffer `buf` with the ops that ran inside functions, separated by ", ". It knows those that
 * `TFE_ContextEnableRunMetadata` has gathered and that have not been exported.
 */
TF_CAPI_EXPORT void TFE_GetExecutedOpNames(TFE_Context *ctx, TF_Buffer *buf, TF_Status *status);

/**
 * A copy of one of the context's functions, or NULL. Free it with `TF_DeleteFunction`.
 */
TF_CAPI_EXPORT TF_Function *TFE_ContextGetFunction(TFE_Context *ctx, const char *name, TF_Status *status);

/**
 * Fills the empty buffer `buf` with one of the context's functions, as a `FunctionDef`.
 */
TF_CAPI_EXPORT
void TFE_ContextGetFunctionDef(TFE_Context *ctx,
                               const char *function_name,
                               TF_Buffer *buf,
                               TF_Status *status);

/**
 * Fills the empty buffer `buf` with the `GraphDebugInfo` of one of the context's functions. It has no bytes,
 * because no function that comes through the C API carries stack traces.
 */
TF_CAPI_EXPORT
void TFE_ContextGetGraphDebugInfo(TFE_Context *ctx,
                                  const char *function_name,
                                  TF_Buffer *buf,
                                  TF_Status *status);

/**
 * Stores a value under a key, for all tasks. A key that has one gives `TF_ALREADY_EXISTS`.
 */
TF_CAPI_EXPORT void TFE_InsertConfigKeyValue(TFE_Context *ctx, const char *key, const char *value, TF_Status *status);

/**
 * Waits until a key has a value, and fills the empty buffer `value_buf` with it. The wait ends after `timeout_in_ms`,
 * unless that is 0, and when a task fails.
 */
TF_CAPI_EXPORT
void TFE_GetConfigKeyValue(TFE_Context *ctx,
                           const char *key,
                           int64_t timeout_in_ms,
                           TF_Buffer *value_buf,
                           TF_Status *status);

/**
 * Deletes a key, and every key that starts with it and a slash.
 */
TF_CAPI_EXPORT void TFE_DeleteConfigKeyValue(TFE_Context *ctx, const char *key, TF_Status *status);

/**
 * Puts this task in an error state with a `TF_Code` other than `TF_OK`, and has the others told. From then on, barriers
 * fail.
 */
TF_CAPI_EXPORT
void TFE_ReportErrorToCluster(TFE_Context *ctx,
                              int error_code,
                              const char *error_message,
                              TF_Status *status);

/**
 * In TensorFlow, `tasks` and `states` hold C++ objects, so asking for any task gives `TF_UNIMPLEMENTED`.
 * `Millrace_GetTaskState` takes a name instead.
 */
TF_CAPI_EXPORT void TFE_GetTaskStates(TFE_Context *ctx, const TF_Buffer *tasks, void *_states, TF_Status *status);

/**
 * Waits until every coordinated task has come to the barrier, whose name may then be used again. It fails for all if
 * one is not there `barrier_timeout_in_ms` after the first, or has failed.
 */
TF_CAPI_EXPORT
void TFE_WaitAtBarrier(TFE_Context *ctx,
                       const char *barrier_id,
                       int64_t barrier_timeout_in_ms,
                       TF_Status *status);

/**
 * Adds a device under a full name, such as "/job:localhost/replica:0/task:0/device:CUSTOM:0", that no other has.
 * An op runs there if it asks for that name, if its first resource is there, or if it asks for no device and any
 * input is there. Other ops get copies of such inputs. Nodes inside a function are not placed there.
 *
 * `delete_device` is called once: when the context is deleted, or now if this fails.
 */
TF_CAPI_EXPORT
void TFE_RegisterCustomDevice(TFE_Context *ctx,
                              struct TFE_CustomDevice device,
                              const char *device_name,
                              void *device_info,
                              TF_Status *status);

/**
 * Whether `device_name` is the full name of one of the context's custom devices.
 */
TF_CAPI_EXPORT bool TFE_IsCustomDevice(TFE_Context *ctx, const char *device_name);

/**
 * Makes a handle on a custom device, for which `TFE_TensorHandleDevicePointer` gives `data`. The library calls
 * `methods.deallocator` once, when it no longer needs the data; on failure that is before it returns NULL.
 */
TF_CAPI_EXPORT
TFE_TensorHandle *TFE_NewCustomDeviceTensorHandle(TFE_Context *ctx,
                                                  const char *device_name,
                                                  TF_DataType dtype,
                                                  void *data,
                                                  TFE_CustomDeviceTensorHandle methods,
                                                  TF_Status *status);

/**
 * Makes an executor. Free it with `TFE_DeleteExecutor`. If `in_flight_nodes_limit` is positive, queuing an op
 * waits until fewer than that many are unfinished. `enable_streaming_enqueue` concerns only remote devices.
 */
TF_CAPI_EXPORT
struct TFE_Executor *TFE_NewExecutor(bool is_async,
                                     bool _enable_streaming_enqueue,
                                     int in_flight_nodes_limit);

/**
 * Lets go of an executor without waiting. Its queued ops still run, and a thread that chose it keeps it. NULL
 * is ignored.
 */
TF_CAPI_EXPORT void TFE_DeleteExecutor(struct TFE_Executor *executor);

/**
 * Whether it queues ops.
 */
TF_CAPI_EXPORT bool TFE_ExecutorIsAsync(struct TFE_Executor *executor);

/**
 * Waits for the ops queued so far, and reports the executor's error if it has one.
 */
TF_CAPI_EXPORT void TFE_ExecutorWaitForAllPendingNodes(struct TFE_Executor *executor, TF_Status *status);

/**
 * Makes the executor accept ops again. When a queued op fails, those behind it are dropped, the outputs of all
 * of them keep that error for good, and `TFE_Execute` reports it until this call.
 */
TF_CAPI_EXPORT void TFE_ExecutorClearError(struct TFE_Executor *executor);

/**
 * Sends the ops that this thread executes in the context to `executor`, which the caller still owns.
 */
TF_CAPI_EXPORT void TFE_ContextSetExecutorForThread(TFE_Context *ctx, struct TFE_Executor *executor);

/**
 * This thread's executor, or else the context's own. Free the result with `TFE_DeleteExecutor`.
 */
TF_CAPI_EXPORT struct TFE_Executor *TFE_ContextGetExecutorForThread(TFE_Context *ctx);

/**
 * Waits for the context's executor and for those of all threads, clears their errors, and reports the first.
 */
TF_CAPI_EXPORT void TFE_ContextAsyncWait(TFE_Context *ctx, TF_Status *status);

/**
 * Makes a tensor of zeros or empty strings, for the caller to fill. Free it with `TF_DeleteTensor`. Returns NULL
 * on failure.
 */
TF_CAPI_EXPORT
TF_Tensor *TFE_AllocateHostTensor(TFE_Context *ctx,
                                  TF_DataType dtype,
                                  const int64_t *dims,
                                  int num_dims,
                                  TF_Status *status);

/**
 * The same as `TFE_NewTensorHandle`: a handle belongs to no context.
 */
TF_CAPI_EXPORT TFE_TensorHandle *TFE_NewTensorHandleFromTensor(TFE_Context *_ctx, TF_Tensor *t, TF_Status *status);

/**
 * Makes a handle on a device over the `len` bytes at `data`, which are copied only if they are not aligned for
 * their type. The library calls `deallocator(data, len, deallocator_arg)` once, when it no longer needs them; on
 * failure that is before it returns NULL.
 */
TF_CAPI_EXPORT
TFE_TensorHandle *TFE_NewTensorHandleFromDeviceMemory(TFE_Context *ctx,
                                                      const char *device_name,
                                                      TF_DataType dtype,
                                                      const int64_t *dims,
                                                      int num_dims,
                                                      void *data,
                                                      size_t len,
                                                      void (*deallocator)(void *data, size_t len, void *arg),
                                                      void *deallocator_arg,
                                                      TF_Status *status);

/**
 * Makes a handle that stands for whichever of the `*num_handles` handles is on the device of the op that reads
 * it. They must have one type, and the caller still owns them. A function cannot take the result. If one is on
 * a custom device, its `pack` does the work. Returns NULL on failure.
 */
TF_CAPI_EXPORT
TFE_TensorHandle *TFE_CreatePackedTensorHandle(TFE_Context *_ctx,
                                               TFE_TensorHandle **handles,
                                               int *num_handles,
                                               TF_Status *status);

/**
 * Waits for the value, and returns its elements, which are valid while the handle is. Returns NULL on failure,
 * such as for strings, resources and variants. On a custom device it gives the handle's `data`.
 */
TF_CAPI_EXPORT void *TFE_TensorHandleDevicePointer(TFE_TensorHandle *h, TF_Status *status);

/**
 * Waits for the value, and returns the bytes that its elements take; 0 on failure.
 */
TF_CAPI_EXPORT size_t TFE_TensorHandleDeviceMemorySize(TFE_TensorHandle *h, TF_Status *status);

/**
 * The type of the handle's device, such as "CPU"; NULL on failure. The string is static.
 */
TF_CAPI_EXPORT const char *TFE_TensorHandleDeviceType(TFE_TensorHandle *h, TF_Status *status);

/**
 * The number of the handle's device among those of its type; -1 on failure.
 */
TF_CAPI_EXPORT int TFE_TensorHandleDeviceID(TFE_TensorHandle *h, TF_Status *status);

/**
 * Waits for the op that makes the handle, and reports how it ended.
 */
TF_CAPI_EXPORT void TFE_TensorHandleGetStatus(TFE_TensorHandle *h, TF_Status *status);

/**
 * Replaces the value.
 */
TF_CAPI_EXPORT void TFE_MonitoringBoolGaugeCellSet(struct TFE_MonitoringBoolGaugeCell *cell, bool value);

/**
 * The value.
 */
TF_CAPI_EXPORT bool TFE_MonitoringBoolGaugeCellValue(struct TFE_MonitoringBoolGaugeCell *cell);

/**
 * Makes a boolean gauge. Free it with `TFE_MonitoringDeleteBoolGauge0`.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringBoolGauge0 *TFE_MonitoringNewBoolGauge0(const char *_name,
                                                             TF_Status *status,
                                                             const char *_description);

/**
 * Frees the gauge and its cell. NULL is ignored.
 */
TF_CAPI_EXPORT void TFE_MonitoringDeleteBoolGauge0(struct TFE_MonitoringBoolGauge0 *gauge);

/**
 * The only cell, which belongs to the gauge.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringBoolGaugeCell *TFE_MonitoringGetCellBoolGauge0(struct TFE_MonitoringBoolGauge0 *gauge);

/**
 * Like `TFE_MonitoringNewBoolGauge0`, with one label.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringBoolGauge1 *TFE_MonitoringNewBoolGauge1(const char *_name,
                                                             TF_Status *status,
                                                             const char *_description,
                                                             const char *_label1);

/**
 * Frees the gauge and its cells. NULL is ignored.
 */
TF_CAPI_EXPORT void TFE_MonitoringDeleteBoolGauge1(struct TFE_MonitoringBoolGauge1 *gauge);

/**
 * The cell for this label value, which belongs to the gauge.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringBoolGaugeCell *TFE_MonitoringGetCellBoolGauge1(struct TFE_MonitoringBoolGauge1 *gauge,
                                                                    const char *label1);

/**
 * Like `TFE_MonitoringNewBoolGauge0`, with two labels.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringBoolGauge2 *TFE_MonitoringNewBoolGauge2(const char *_name,
                                                             TF_Status *status,
                                                             const char *_description,
                                                             const char *_label1,
                                                             const char *_label2);

/**
 * Frees the gauge and its cells. NULL is ignored.
 */
TF_CAPI_EXPORT void TFE_MonitoringDeleteBoolGauge2(struct TFE_MonitoringBoolGauge2 *gauge);

/**
 * The cell for these label values, which belongs to the gauge.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringBoolGaugeCell *TFE_MonitoringGetCellBoolGauge2(struct TFE_MonitoringBoolGauge2 *gauge,
                                                                    const char *label1,
                                                                    const char *label2);

/**
 * Adds to the total.
 */
TF_CAPI_EXPORT void TFE_MonitoringCounterCellIncrementBy(struct TFE_MonitoringCounterCell *cell, int64_t value);

/**
 * The total.
 */
TF_CAPI_EXPORT int64_t TFE_MonitoringCounterCellValue(struct TFE_MonitoringCounterCell *cell);

/**
 * Makes a counter. Free it with `TFE_MonitoringDeleteCounter0`.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringCounter0 *TFE_MonitoringNewCounter0(const char *_name,
                                                         TF_Status *status,
                                                         const char *_description);

/**
 * Frees the counter and its cell. NULL is ignored.
 */
TF_CAPI_EXPORT void TFE_MonitoringDeleteCounter0(struct TFE_MonitoringCounter0 *counter);

/**
 * The only cell, which belongs to the counter.
 */
TF_CAPI_EXPORT struct TFE_MonitoringCounterCell *TFE_MonitoringGetCellCounter0(struct TFE_MonitoringCounter0 *counter);

/**
 * Like `TFE_MonitoringNewCounter0`, with one label.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringCounter1 *TFE_MonitoringNewCounter1(const char *_name,
                                                         TF_Status *status,
                                                         const char *_description,
                                                         const char *_label1);

/**
 * Frees the counter and its cells. NULL is ignored.
 */
TF_CAPI_EXPORT void TFE_MonitoringDeleteCounter1(struct TFE_MonitoringCounter1 *counter);

/**
 * The cell for this label value, which belongs to the counter.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringCounterCell *TFE_MonitoringGetCellCounter1(struct TFE_MonitoringCounter1 *counter,
                                                                const char *label1);

/**
 * Like `TFE_MonitoringNewCounter0`, with two labels.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringCounter2 *TFE_MonitoringNewCounter2(const char *_name,
                                                         TF_Status *status,
                                                         const char *_description,
                                                         const char *_label1,
                                                         const char *_label2);

/**
 * Frees the counter and its cells. NULL is ignored.
 */
TF_CAPI_EXPORT void TFE_MonitoringDeleteCounter2(struct TFE_MonitoringCounter2 *counter);

/**
 * The cell for these label values, which belongs to the counter.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringCounterCell *TFE_MonitoringGetCellCounter2(struct TFE_MonitoringCounter2 *counter,
                                                                const char *label1,
                                                                const char *label2);

/**
 * Replaces the value.
 */
TF_CAPI_EXPORT void TFE_MonitoringIntGaugeCellSet(struct TFE_MonitoringIntGaugeCell *cell, int64_t value);

/**
 * The value.
 */
TF_CAPI_EXPORT int64_t TFE_MonitoringIntGaugeCellValue(struct TFE_MonitoringIntGaugeCell *cell);

/**
 * Makes an integer gauge. Free it with `TFE_MonitoringDeleteIntGauge0`.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringIntGauge0 *TFE_MonitoringNewIntGauge0(const char *_name,
                                                           TF_Status *status,
                                                           const char *_description);

/**
 * Frees the gauge and its cell. NULL is ignored.
 */
TF_CAPI_EXPORT void TFE_MonitoringDeleteIntGauge0(struct TFE_MonitoringIntGauge0 *gauge);

/**
 * The only cell, which belongs to the gauge.
 */
TF_CAPI_EXPORT struct TFE_MonitoringIntGaugeCell *TFE_MonitoringGetCellIntGauge0(struct TFE_MonitoringIntGauge0 *gauge);

/**
 * Like `TFE_MonitoringNewIntGauge0`, with one label.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringIntGauge1 *TFE_MonitoringNewIntGauge1(const char *_name,
                                                           TF_Status *status,
                                                           const char *_description,
                                                           const char *_label1);

/**
 * Frees the gauge and its cells. NULL is ignored.
 */
TF_CAPI_EXPORT void TFE_MonitoringDeleteIntGauge1(struct TFE_MonitoringIntGauge1 *gauge);

/**
 * The cell for this label value, which belongs to the gauge.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringIntGaugeCell *TFE_MonitoringGetCellIntGauge1(struct TFE_MonitoringIntGauge1 *gauge,
                                                                  const char *label1);

/**
 * Like `TFE_MonitoringNewIntGauge0`, with two labels.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringIntGauge2 *TFE_MonitoringNewIntGauge2(const char *_name,
                                                           TF_Status *status,
                                                           const char *_description,
                                                           const char *_label1,
                                                           const char *_label2);

/**
 * Frees the gauge and its cells. NULL is ignored.
 */
TF_CAPI_EXPORT void TFE_MonitoringDeleteIntGauge2(struct TFE_MonitoringIntGauge2 *gauge);

/**
 * The cell for these label values, which belongs to the gauge.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringIntGaugeCell *TFE_MonitoringGetCellIntGauge2(struct TFE_MonitoringIntGauge2 *gauge,
                                                                  const char *label1,
                                                                  const char *label2);

/**
 * Makes `bucket_count` limits that start at `scale` and grow by `growth_factor`, and one for all the rest.
 * Free them with `TFE_MonitoringDeleteBuckets`. Returns NULL if there are none, or they do not rise.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringBuckets *TFE_MonitoringNewExponentialBuckets(double scale,
                                                                  double growth_factor,
                                                                  int bucket_count);

/**
 * Frees the limits; samplers made with them are not affected. NULL is ignored.
 */
TF_CAPI_EXPORT void TFE_MonitoringDeleteBuckets(struct TFE_MonitoringBuckets *buckets);

/**
 * Counts a value in the first bucket whose limit is above it.
 */
TF_CAPI_EXPORT void TFE_MonitoringSamplerCellAdd(struct TFE_MonitoringSamplerCell *cell, double value);

/**
 * Fills the empty buffer `buf` with the histogram, as a `HistogramProto`.
 */
TF_CAPI_EXPORT void TFE_MonitoringSamplerCellValue(struct TFE_MonitoringSamplerCell *cell, TF_Buffer *buf);

/**
 * Makes a sampler. Free it with `TFE_MonitoringDeleteSampler0`. It copies `buckets`.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringSampler0 *TFE_MonitoringNewSampler0(const char *_name,
                                                         struct TFE_MonitoringBuckets *buckets,
                                                         TF_Status *status,
                                                         const char *_description);

/**
 * Frees the sampler and its cell. NULL is ignored.
 */
TF_CAPI_EXPORT void TFE_MonitoringDeleteSampler0(struct TFE_MonitoringSampler0 *sampler);

/**
 * The only cell, which belongs to the sampler.
 */
TF_CAPI_EXPORT struct TFE_MonitoringSamplerCell *TFE_MonitoringGetCellSampler0(struct TFE_MonitoringSampler0 *sampler);

/**
 * Like `TFE_MonitoringNewSampler0`, with one label.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringSampler1 *TFE_MonitoringNewSampler1(const char *_name,
                                                         struct TFE_MonitoringBuckets *buckets,
                                                         TF_Status *status,
                                                         const char *_description,
                                                         const char *_label1);

/**
 * Frees the sampler and its cells. NULL is ignored.
 */
TF_CAPI_EXPORT void TFE_MonitoringDeleteSampler1(struct TFE_MonitoringSampler1 *sampler);

/**
 * The cell for this label value, which belongs to the sampler.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringSamplerCell *TFE_MonitoringGetCellSampler1(struct TFE_MonitoringSampler1 *sampler,
                                                                const char *label1);

/**
 * Like `TFE_MonitoringNewSampler0`, with two labels.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringSampler2 *TFE_MonitoringNewSampler2(const char *_name,
                                                         struct TFE_MonitoringBuckets *buckets,
                                                         TF_Status *status,
                                                         const char *_description,
                                                         const char *_label1,
                                                         const char *_label2);

/**
 * Frees the sampler and its cells. NULL is ignored.
 */
TF_CAPI_EXPORT void TFE_MonitoringDeleteSampler2(struct TFE_MonitoringSampler2 *sampler);

/**
 * The cell for these label values, which belongs to the sampler.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringSamplerCell *TFE_MonitoringGetCellSampler2(struct TFE_MonitoringSampler2 *sampler,
                                                                const char *label1,
                                                                const char *label2);

/**
 * Replaces the value with a copy of `value`.
 */
TF_CAPI_EXPORT void TFE_MonitoringStringGaugeCellSet(struct TFE_MonitoringStringGaugeCell *cell, const char *value);

/**
 * Fills the empty buffer `buf` with the value, and adds no NUL.
 */
TF_CAPI_EXPORT void TFE_MonitoringStringGaugeCellValue(struct TFE_MonitoringStringGaugeCell *cell, TF_Buffer *buf);

/**
 * Makes a string gauge. Free it with `TFE_MonitoringDeleteStringGauge0`.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringStringGauge0 *TFE_MonitoringNewStringGauge0(const char *_name,
                                                                 TF_Status *status,
                                                                 const char *_description);

/**
 * Frees the gauge and its cell. NULL is ignored.
 */
TF_CAPI_EXPORT void TFE_MonitoringDeleteStringGauge0(struct TFE_MonitoringStringGauge0 *gauge);

/**
 * The only cell, which belongs to the gauge.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringStringGaugeCell *TFE_MonitoringGetCellStringGauge0(struct TFE_MonitoringStringGauge0 *gauge);

/**
 * Like `TFE_MonitoringNewStringGauge0`, with one label.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringStringGauge1 *TFE_MonitoringNewStringGauge1(const char *_name,
                                                                 TF_Status *status,
                                                                 const char *_description,
                                                                 const char *_label1);

/**
 * Frees the gauge and its cells. NULL is ignored.
 */
TF_CAPI_EXPORT void TFE_MonitoringDeleteStringGauge1(struct TFE_MonitoringStringGauge1 *gauge);

/**
 * The cell for this label value, which belongs to the gauge.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringStringGaugeCell *TFE_MonitoringGetCellStringGauge1(struct TFE_MonitoringStringGauge1 *gauge,
                                                                        const char *label1);

/**
 * Like `TFE_MonitoringNewStringGauge0`, with two labels.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringStringGauge2 *TFE_MonitoringNewStringGauge2(const char *_name,
                                                                 TF_Status *status,
                                                                 const char *_description,
                                                                 const char *_label1,
                                                                 const char *_label2);

/**
 * Frees the gauge and its cells. NULL is ignored.
 */
TF_CAPI_EXPORT void TFE_MonitoringDeleteStringGauge2(struct TFE_MonitoringStringGauge2 *gauge);

/**
 * The cell for these label values, which belongs to the gauge.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringStringGaugeCell *TFE_MonitoringGetCellStringGauge2(struct TFE_MonitoringStringGauge2 *gauge,
                                                                        const char *label1,
                                                                        const char *label2);

/**
 * Like `TFE_MonitoringNewStringGauge0`, with three labels.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringStringGauge3 *TFE_MonitoringNewStringGauge3(const char *_name,
                                                                 TF_Status *status,
                                                                 const char *_description,
                                                                 const char *_label1,
                                                                 const char *_label2,
                                                                 const char *_label3);

/**
 * Frees the gauge and its cells. NULL is ignored.
 */
TF_CAPI_EXPORT void TFE_MonitoringDeleteStringGauge3(struct TFE_MonitoringStringGauge3 *gauge);

/**
 * The cell for these label values, which belongs to the gauge.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringStringGaugeCell *TFE_MonitoringGetCellStringGauge3(struct TFE_MonitoringStringGauge3 *gauge,
                                                                        const char *label1,
                                                                        const char *label2,
                                                                        const char *label3);

/**
 * Like `TFE_MonitoringNewStringGauge0`, with four labels.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringStringGauge4 *TFE_MonitoringNewStringGauge4(const char *_name,
                                                                 TF_Status *status,
                                                                 const char *_description,
                                                                 const char *_label1,
                                                                 const char *_label2,
                                                                 const char *_label3,
                                                                 const char *_label4);

/**
 * Frees the gauge and its cells. NULL is ignored.
 */
TF_CAPI_EXPORT void TFE_MonitoringDeleteStringGauge4(struct TFE_MonitoringStringGauge4 *gauge);

/**
 * The cell for these label values, which belongs to the gauge.
 */
TF_CAPI_EXPORT
struct TFE_MonitoringStringGaugeCell *TFE_MonitoringGetCellStringGauge4(struct TFE_MonitoringStringGauge4 *gauge,
                                                                        const char *label1,
                                                                        const char *label2,
                                                                        const char *label3,
                                                                        const char *label4);

/**
 * Makes `op_to_reset` what `TFE_NewOp` and `TFE_OpSetDevice` would give, without allocating it or parsing the
 * same device name again. `raw_device_name` may be NULL.
 */
TF_CAPI_EXPORT
void TFE_OpReset(TFE_Op *op_to_reset,
                 const char *op_or_function_name,
                 const char *raw_device_name,
                 TF_Status *status);

/**
 * A view of the op's attributes, which follows later changes and is valid while the op is.
 */
TF_CAPI_EXPORT const struct TFE_OpAttrs *TFE_OpGetAttrs(const TFE_Op *op);

/**
 * Gives `op` those of `attrs` that it does not have yet. Defaults are not copied.
 */
TF_CAPI_EXPORT void TFE_OpAddAttrs(TFE_Op *op, const struct TFE_OpAttrs *attrs);

/**
 * Fills the empty buffer `buf` with the op's name and attributes, defaults included, as a `NameAttrList`.
 */
TF_CAPI_EXPORT void TFE_OpAttrsSerialize(const struct TFE_OpAttrs *attrs, TF_Buffer *buf, TF_Status *status);

/**
 * Sets an attribute to any value, given as a serialised `AttrValue`. It changes `op`, despite the `const`.
 */
TF_CAPI_EXPORT
void TFE_OpSetAttrValueProto(const TFE_Op *op,
                             const char *attr_name,
                             const void *proto,
                             size_t proto_len,
                             TF_Status *status);

/**
 * The number by which a cluster knows the context, or 0 if it has joined none.
 */
TF_CAPI_EXPORT uint64_t TFE_GetContextId(TFE_Context *ctx);

/**
 * Like `TFE_ContextSetServerDef`, but gives `TF_DEADLINE_EXCEEDED` if a task has not answered within
 * `init_timeout_in_ms`, unless that is 0. With `clear_existing_contexts`, the tasks close the contexts of all other
 * clients.
 */
TF_CAPI_EXPORT
void TFE_ContextSetServerDefWithTimeout(TFE_Context *ctx,
                                        int keep_alive_secs,
                                        const void *proto,
                                        size_t proto_len,
                                        int64_t init_timeout_in_ms,
                                        TF_Status *status,
                                        bool clear_existing_contexts);

/**
 * Like `TFE_ContextSetServerDefWithTimeout`, and waits as long again for each of `retries`.
 */
TF_CAPI_EXPORT
void TFE_ContextSetServerDefWithTimeoutAndRetries(TFE_Context *ctx,
                                                  int keep_alive_secs,
                                                  const void *proto,
                                                  size_t proto_len,
                                                  int64_t init_timeout_in_ms,
                                                  int retries,
                                                  TF_Status *status,
                                                  bool clear_existing_contexts);

/**
 * Gives a context that is in a cluster a new `ServerDef` for the same task. Tasks that it adds must be up. A task
 * that has a new address or has restarted loses its values, and the others keep theirs. If a task cannot be reached,
 * nothing changes.
 */
TF_CAPI_EXPORT
void TFE_ContextUpdateServerDef(TFE_Context *ctx,
                                int keep_alive_secs,
                                const void *proto,
                                size_t proto_len,
                                TF_Status *status);

/**
 * Like `TFE_ContextUpdateServerDef`, but gives `TF_DEADLINE_EXCEEDED` if a task has not answered within
 * `init_timeout_in_ms`, unless that is 0.
 */
TF_CAPI_EXPORT
void TFE_ContextUpdateServerDefWithTimeout(TFE_Context *ctx,
                                           int keep_alive_secs,
                                           const void *proto,
                                           size_t proto_len,
                                           int64_t init_timeout_in_ms,
                                           TF_Status *status);

/**
 * Starts the context's own server and renames its CPUs, as `TFE_ContextSetServerDef` does, but does not reach for the
 * other tasks. `TFE_ContextUpdateServerDef` takes those in, and its `keep_alive_secs` is the one that counts.
 */
TF_CAPI_EXPORT
void TFE_InitializeLocalOnlyContext(TFE_Context *ctx,
                                    int _keep_alive_secs,
                                    const void *proto,
                                    size_t proto_len,
                                    TF_Status *status);

/**
 * Whether a task of the cluster, such as "/job:worker/replica:0/task:1", answers. It need not have the context. The
 * status is not `TF_OK` only if there is no such task.
 */
TF_CAPI_EXPORT bool TFE_ContextCheckAlive(TFE_Context *ctx, const char *worker_name, TF_Status *status);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TENSORFLOW_C_EAGER_C_API_EXPERIMENTAL_H_ */
