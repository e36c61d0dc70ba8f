/* Generated from src/capi by `make headers`. Do not edit. */

#ifndef TENSORFLOW_C_C_API_EXPERIMENTAL_H_
#define TENSORFLOW_C_C_API_EXPERIMENTAL_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"

/**
 * An op's name and its type attributes. A mistake in them is reported by
 * `TF_AttrBuilderCheckCanRunOnDevice`.
 */
typedef struct TF_AttrBuilder TF_AttrBuilder;

/**
 * An open checkpoint. Any number of threads may read from it.
 */
typedef struct TF_CheckpointReader TF_CheckpointReader;

/**
 * What is known of a tensor.
 */
typedef struct TF_ShapeAndType {
  /**
   * The rank, or -1 if it is unknown.
   */
  int num_dims;
  /**
   * The sizes, with -1 for an unknown one.
   */
  int64_t *dims;
  /**
   * The type, or 0 if it is unknown.
   */
  TF_DataType dtype;
} TF_ShapeAndType;

/**
 * A list that the library made. Read its fields, and change it only with the functions below.
 */
typedef struct TF_ShapeAndTypeList {
  /**
   * The length of `items`.
   */
  int num_items;
  /**
   * The shapes and types.
   */
  struct TF_ShapeAndType *items;
} TF_ShapeAndTypeList;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Sets `status` to `TF_INTERNAL`, with a copy of the message.
 */
TF_CAPI_EXPORT void TF_MakeInternalErrorStatus(TF_Status *status, const char *err_msg);

/**
 * Leaves its arguments as they are: the library needs no setting up, and has no flags.
 */
TF_CAPI_EXPORT void TF_InitMain(const char *_usage, int *_argc, char ***_argv);

/**
 * A TCP port that was free on the loopback interface a moment ago, for tests. Despite the name, failure
 * returns 0.
 */
TF_CAPI_EXPORT int TF_PickUnusedPortOrDie(void);

/**
 * Starts to describe the op `op_name`. Free the builder with `TF_DeleteAttrBuilder`.
 */
TF_CAPI_EXPORT struct TF_AttrBuilder *TF_NewAttrBuilder(const char *op_name);

/**
 * Frees a builder. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_DeleteAttrBuilder(struct TF_AttrBuilder *builder);

/**
 * Sets an attribute that is a type.
 */
TF_CAPI_EXPORT void TF_AttrBuilderSetType(struct TF_AttrBuilder *builder, const char *attr_name, TF_DataType value);

/**
 * Sets an attribute that is a list of types, which is copied.
 */
TF_CAPI_EXPORT
void TF_AttrBuilderSetTypeList(struct TF_AttrBuilder *builder,
                               const char *attr_name,
                               const TF_DataType *values,
                               int num_values);

/**
 * Gives `TF_NOT_FOUND` unless the op has a kernel for these types on a device of `device_type`, such as "CPU".
 */
TF_CAPI_EXPORT
void TF_AttrBuilderCheckCanRunOnDevice(struct TF_AttrBuilder *builder,
                                       const char *device_type,
                                       TF_Status *status);

/**
 * The name of the attribute that holds the length of an op's list input. The string is static. Returns NULL
 * on failure, with `TF_NOT_FOUND` if the input has no such attribute.
 */
TF_CAPI_EXPORT const char *TF_GetNumberAttrForOpListInput(const char *op_name, int input_index, TF_Status *status);

/**
 * Whether an op has state or effects: 1 or 0.
 */
TF_CAPI_EXPORT int TF_OpIsStateful(const char *op_type, TF_Status *status);

/**
 * Opens the V2 checkpoint whose files start with `filename`, or the V1 checkpoint whose files match it. Free
 * the reader with `TF_DeleteCheckpointReader`. Returns NULL on failure.
 */
TF_CAPI_EXPORT struct TF_CheckpointReader *TF_NewCheckpointReader(const char *filename, TF_Status *status);

/**
 * Frees a reader. Tensors that it returned stay valid. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_DeleteCheckpointReader(struct TF_CheckpointReader *reader);

/**
 * Whether the checkpoint has a tensor called `name`: 1 or 0.
 */
TF_CAPI_EXPORT int TF_CheckpointReaderHasTensor(struct TF_CheckpointReader *reader, const char *name);

/**
 * The name of a tensor, by its place in the order of names, or NULL if there are not so many. The reader
 * owns the string.
 */
TF_CAPI_EXPORT const char *TF_CheckpointReaderGetVariable(struct TF_CheckpointReader *reader, int index);

/**
 * How many tensors the checkpoint has.
 */
TF_CAPI_EXPORT int TF_CheckpointReaderSize(struct TF_CheckpointReader *reader);

/**
 * The type of a tensor, or 0 if there is none of that name.
 */
TF_CAPI_EXPORT TF_DataType TF_CheckpointReaderGetVariableDataType(struct TF_CheckpointReader *reader, const char *name);

/**
 * Writes a tensor's sizes to `dims`. `num_dims` must be what `TF_CheckpointReaderGetVariableNumDims` returns.
 */
TF_CAPI_EXPORT
void TF_CheckpointReaderGetVariableShape(struct TF_CheckpointReader *reader,
                                         const char *name,
                                         int64_t *dims,
                                         int num_dims,
                                         TF_Status *status);

/**
 * The rank of a tensor, or -1 if there is none of that name.
 */
TF_CAPI_EXPORT int TF_CheckpointReaderGetVariableNumDims(struct TF_CheckpointReader *reader, const char *name);

/**
 * Reads a tensor, whole even if it was saved in slices. Free it with `TF_DeleteTensor`. Returns NULL on failure.
 */
TF_CAPI_EXPORT
TF_Tensor *TF_CheckpointReaderGetTensor(struct TF_CheckpointReader *reader,
                                        const char *name,
                                        TF_Status *status);

/**
 * Makes the context the task that a serialised `ServerDef` names: starts its server and renames its CPUs, so that
 * they can form groups with other tasks'. Groups form at the task that `default_session_config` names as
 * `experimental.collective_group_leader`. It cannot run ops on other tasks, and waits for them only if the
 * configuration asks for a coordination service.
 *
 * Calling it again starts afresh, with the context's variables kept. Every task does so after a failure.
 */
TF_CAPI_EXPORT void TFE_EnableCollectiveOps(TFE_Context *ctx, const void *proto, size_t proto_len, TF_Status *status);

/**
 * Ends the context's waiting collectives, and fails later ones, with the code and message in `status`. That is only
 * read, and nothing happens if it is `TF_OK`. Any thread may call it.
 */
TF_CAPI_EXPORT void TFE_AbortCollectiveOps(TFE_Context *ctx, TF_Status *status);

/**
 * Asks a task, such as "/job:worker/replica:0/task:1", for a sign of life. It gives `TF_UNAVAILABLE` if the task is
 * down, `TF_DEADLINE_EXCEEDED` if it is silent for `timeout_in_ms` and that is not 0, and `TF_FAILED_PRECONDITION`
 * if it has restarted since it joined a group.
 */
TF_CAPI_EXPORT
void TFE_CollectiveOpsCheckPeerHealth(TFE_Context *ctx,
                                      const char *task,
                                      int64_t timeout_in_ms,
                                      TF_Status *status);

/**
 * A serialised `ConfigProto` with these settings and one inter-op thread. Free it with `TF_DeleteBuffer`.
 * Returns NULL if `num_cpu_devices` does not fit its field.
 */
TF_CAPI_EXPORT
TF_Buffer *TF_CreateConfig(unsigned char enable_xla_compilation,
                           unsigned char gpu_memory_allow_growth,
                           unsigned int num_cpu_devices);

/**
 * A serialised `RunOptions` that asks for a full trace, or for none. Free it with `TF_DeleteBuffer`.
 */
TF_CAPI_EXPORT TF_Buffer *TF_CreateRunOptions(unsigned char enable_full_trace);

/**
 * Serialises a `ServerDef` that is given in the text format. Free it with `TF_DeleteBuffer`. Text that is not one
 * gives NULL and, as in TensorFlow, `TF_INTERNAL`.
 */
TF_CAPI_EXPORT TF_Buffer *TFE_GetServerDef(const char *text_proto, TF_Status *status);

/**
 * Makes a handle to a copy of the one number at `data`, which has `len` bytes. Free it with
 * `TFE_DeleteTensorHandle`. Returns NULL on failure.
 */
TF_CAPI_EXPORT
TFE_TensorHandle *TFE_NewTensorHandleFromScalar(TF_DataType data_type,
                                                void *data,
                                                size_t len,
                                                TF_Status *status);

/**
 * Sets `*output_shapes` to the shapes that `op` would give for inputs of `input_shapes`, whose types need not be
 * set. Free it with `TF_DeleteShapeAndTypeList`. The op's own inputs are not read.
 *
 * `input_tensors` is NULL, or has the value of each input, or NULL for an unknown one. `input_tensor_as_shapes`
 * is NULL, or has the shape that each input describes. As in TensorFlow, what is behind a resource is neither
 * read nor inferred: `*output_resource_shapes_and_types`, if that is given, becomes NULL.
 */
TF_CAPI_EXPORT
void TFE_InferShapes(TFE_Op *op,
                     struct TF_ShapeAndTypeList *input_shapes,
                     TF_Tensor **input_tensors,
                     struct TF_ShapeAndTypeList *input_tensor_as_shapes,
                     struct TF_ShapeAndTypeList **_input_resource_shapes_and_types,
                     struct TF_ShapeAndTypeList **output_shapes,
                     struct TF_ShapeAndTypeList ***output_resource_shapes_and_types,
                     TF_Status *status);

/**
 * The graph's `GraphDef` as text, of length `*len`. Free it with `free`. Returns NULL on failure.
 */
TF_CAPI_EXPORT const char *TF_GraphDebugString(TF_Graph *graph, size_t *len);

/**
 * The function's `FunctionDef` as text, of length `*len`. Free it with `free`. Returns NULL on failure.
 */
TF_CAPI_EXPORT char *TF_FunctionDebugString(TF_Function *func, size_t *len);

/**
 * Says whether an import refuses a node that asks to be placed with one that the `GraphDef` lacks, as it
 * does by default.
 */
TF_CAPI_EXPORT
void TF_ImportGraphDefOptionsSetValidateColocationConstraints(TF_ImportGraphDefOptions *opts,
                                                              unsigned char enable);

/**
 * Takes a function out of the graph's library. It is an error if there is none of that name.
 */
TF_CAPI_EXPORT void TF_GraphRemoveFunction(TF_Graph *g, const char *func_name, TF_Status *status);

/**
 * Like `TF_LoadLibrary`, and also calls the library's `TF_InitKernel` and `TF_InitGraph`. One that has neither gives
 * `TF_NOT_FOUND`, and one that brings a device `TF_UNIMPLEMENTED`. Free the result with
 * `TF_DeletePluggableDeviceLibraryHandle`.
 */
TF_CAPI_EXPORT TF_Library *TF_LoadPluggableDeviceLibrary(const char *library_filename, TF_Status *status);

/**
 * Frees the handle. The library stays loaded. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_DeletePluggableDeviceLibraryHandle(TF_Library *lib_handle);

/**
 * Runs the node "fifo_queue_dequeue_<tensor_id>", which waits while its queue is empty, and returns its
 * first output. Free it with `TF_DeleteTensor`. Returns NULL on failure.
 */
TF_CAPI_EXPORT TF_Tensor *TF_DequeueNamedTensor(TF_Session *session, int tensor_id, TF_Status *status);

/**
 * Runs the node "fifo_queue_enqueue_<tensor_id>", which waits while its queue is full, with `tensor` fed
 * to "arg_tensor_enqueue_<tensor_id>". The tensor stays the caller's.
 */
TF_CAPI_EXPORT void TF_EnqueueNamedTensor(TF_Session *session, int tensor_id, TF_Tensor *tensor, TF_Status *status);

/**
 * Makes a list of scalars of unknown type. Free it with `TF_DeleteShapeAndTypeList`. Returns NULL if
 * `num_shapes` is negative or too large.
 */
TF_CAPI_EXPORT struct TF_ShapeAndTypeList *TF_NewShapeAndTypeList(int num_shapes);

/**
 * Sets an item's shape to a copy of `dims`. A bad index or shape changes nothing.
 */
TF_CAPI_EXPORT
void TF_ShapeAndTypeListSetShape(struct TF_ShapeAndTypeList *shape_list,
                                 int index,
                                 const int64_t *dims,
                                 int num_dims);

/**
 * Makes an item's rank unknown. A bad index changes nothing.
 */
TF_CAPI_EXPORT void TF_ShapeAndTypeListSetUnknownShape(struct TF_ShapeAndTypeList *shape_list, int index);

/**
 * Sets an item's type. A bad index changes nothing.
 */
TF_CAPI_EXPORT void TF_ShapeAndTypeListSetDtype(struct TF_ShapeAndTypeList *shape_list, int index, TF_DataType dtype);

/**
 * Frees a list. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_DeleteShapeAndTypeList(struct TF_ShapeAndTypeList *shape_list);

/**
 * Frees an array of `num_items` lists that the library returned, and the lists. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_DeleteShapeAndTypeListArray(struct TF_ShapeAndTypeList **shape_list_array, int num_items);

/**
 * Accepted, and changes nothing: sessions are always compiled by Millrace's own planner.
 */
TF_CAPI_EXPORT void TF_EnableXLACompilation(TF_SessionOptions *_options, unsigned char _enable);

/**
 * Returns the switch's last value. It changes nothing else.
 */
TF_CAPI_EXPORT unsigned char TF_SetXlaEnableLazyCompilation(unsigned char enable);

/**
 * Returns the switch's last value. It changes nothing else.
 */
TF_CAPI_EXPORT unsigned char TF_SetTfXlaCpuGlobalJit(unsigned char enable);

/**
 * Changes only what `TF_GetXlaAutoJitEnabled` returns. `mode` is a level, "single-gpu(level)" or "fusible".
 */
TF_CAPI_EXPORT void TF_SetXlaAutoJitMode(const char *mode);

/**
 * Whether `TF_SetXlaAutoJitMode` last asked for a level above 0.
 */
TF_CAPI_EXPORT unsigned char TF_GetXlaAutoJitEnabled(void);

/**
 * Accepted, and changes nothing.
 */
TF_CAPI_EXPORT void TF_SetXlaMinClusterSize(int _size);

/**
 * What `TF_SetXlaConstantFoldingDisabled` was last given.
 */
TF_CAPI_EXPORT unsigned char TF_GetXlaConstantFoldingDisabled(void);

/**
 * Changes only what `TF_GetXlaConstantFoldingDisabled` returns.
 */
TF_CAPI_EXPORT void TF_SetXlaConstantFoldingDisabled(unsigned char should_enable);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TENSORFLOW_C_C_API_EXPERIMENTAL_H_ */
