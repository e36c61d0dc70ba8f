/* Generated from src/capi by `make headers`. Do not edit. */

#ifndef TENSORFLOW_CORE_COMMON_RUNTIME_NEXT_PLUGGABLE_DEVICE_C_TF_RENDEZVOUS_C_API_H_
#define TENSORFLOW_CORE_COMMON_RUNTIME_NEXT_PLUGGABLE_DEVICE_C_TF_RENDEZVOUS_C_API_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/eager/c_api_experimental.h"

/**
 * What a device other than the CPU needs to copy tensors.
 */
typedef struct TF_DeviceContext TF_DeviceContext;

/**
 * `sending device;its incarnation in hexadecimal;receiving device;name;frame:iteration`.
 */
typedef struct TF_RendezvousParsedKey {
  char *full_key;
  uint32_t full_key_size;
} TF_RendezvousParsedKey;

/**
 * How a device should allocate a tensor.
 */
typedef struct TFDevice_AllocatorAttributes {
  uint32_t value;
  int32_t scope_id;
} TFDevice_AllocatorAttributes;

/**
 * Settings of one transfer between devices. They are not read: a receiver gets the sender's own memory, and its wait is
 * cancelled with its run.
 */
typedef struct TF_RendezvousArgsStruct {
  struct TF_DeviceContext *device_context;
  struct TFDevice_AllocatorAttributes alloc_attrs;
  TFE_CancellationManager *cancellation_manager;
} TF_RendezvousArgsStruct;

/**
 * One send. The caller keeps all that it points to.
 */
typedef struct TF_RendezvousSend_Params {
  const struct TF_RendezvousParsedKey *key;
  const struct TF_RendezvousArgsStruct *args;
  TF_Tensor *tensor;
  /**
   * Whether it stands for an output of a branch that was not taken.
   */
  bool is_dead;
  /**
   * The caller's status, which is set.
   */
  TF_Status *status;
} TF_RendezvousSend_Params;

/**
 * Leaves a tensor for a receiver, and never waits.
 */
typedef void (*TF_RendezvousSend_Function)(void *rendezvous, struct TF_RendezvousSend_Params *params);

/**
 * What a receiver gets. It is valid only during the callback, and the tensor is NULL unless the status is OK.
 */
typedef struct TF_RendezvousDoneCallback_Params {
  void *context;
  const TF_Status *status;
  const TF_Tensor *tensor;
  bool is_dead;
} TF_RendezvousDoneCallback_Params;

/**
 * Is called once for each receive, on the receiver's thread or on the sender's.
 */
typedef void (*TF_RendezvousDoneCallback_Function)(void *context, struct TF_RendezvousDoneCallback_Params *params);

/**
 * That function, and its first argument.
 */
typedef struct TF_RendezvousDoneCallbackImpl {
  void *context;
  TF_RendezvousDoneCallback_Function callback;
} TF_RendezvousDoneCallbackImpl;

/**
 * One receive.
 */
typedef struct TF_RendezvousAsyncRecv_Params {
  void *context;
  const struct TF_RendezvousParsedKey *key;
  const struct TF_RendezvousArgsStruct *args;
  struct TF_RendezvousDoneCallbackImpl on_done;
} TF_RendezvousAsyncRecv_Params;

/**
 * Asks for the next tensor that is sent under a key. If the run ends first, the callback gets `TF_CANCELLED`.
 */
typedef void (*TF_RendezvousAsyncRecv_Function)(void *rendezvous, struct TF_RendezvousAsyncRecv_Params *params);

/**
 * Fails every send and receive, waiting or yet to come, with a status that is not OK.
 */
typedef void (*TF_RendezvousStartAbort_Function)(void *rendezvous, const TF_Status *status);

/**
 * A rendezvous, and the functions that take it.
 */
typedef struct TF_RendezvousThunk {
  void *rendezvous;
  TF_RendezvousSend_Function send_func;
  TF_RendezvousAsyncRecv_Function async_recv_func;
  TF_RendezvousStartAbort_Function start_abort_func;
} TF_RendezvousThunk;

#endif  /* TENSORFLOW_CORE_COMMON_RUNTIME_NEXT_PLUGGABLE_DEVICE_C_TF_RENDEZVOUS_C_API_H_ */
