/* Generated from src/capi by `make headers`. Do not edit. */

#ifndef TENSORFLOW_C_C_API_H_
#define TENSORFLOW_C_C_API_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/tf_attrtype.h"
#include "tensorflow/c/tf_buffer.h"
#include "tensorflow/c/tf_datatype.h"
#include "tensorflow/c/tf_status.h"
#include "tensorflow/c/tf_tensor.h"
#include "tensorflow/c/tf_tstring.h"

/**
 * An `ApiDef` for each op of a list. Any thread may use it.
 */
typedef struct TF_ApiDefMap TF_ApiDefMap;

/**
 * A session with a graph of its own. New programs use `TF_Session`.
 */
typedef struct TF_DeprecatedSession TF_DeprecatedSession;

/**
 * Descriptions of devices.
 */
typedef struct TF_DeviceList TF_DeviceList;

/**
 * A subgraph with a name, inputs and outputs. Once it is copied to a graph, operations can call it.
 */
typedef struct TF_Function TF_Function;

/**
 * Reserved: there are no options, so pass NULL.
 */
typedef struct TF_FunctionOptions TF_FunctionOptions;

/**
 * Operations, and the functions that they may call. Any thread may read a graph or add to it.
 */
typedef struct TF_Graph TF_Graph;

/**
 * How to import a `GraphDef`. Strings are copied. A mistake in an option is reported by the import.
 */
typedef struct TF_ImportGraphDefOptions TF_ImportGraphDefOptions;

/**
 * What an import was asked to return. The arrays that it gives out are valid until it is deleted.
 */
typedef struct TF_ImportGraphDefResults TF_ImportGraphDefResults;

/**
 * A library that has been loaded.
 */
typedef struct TF_Library TF_Library;

/**
 * A node of a graph. It belongs to the graph, and is valid until the graph and its sessions are
 * all deleted.
 */
typedef struct TF_Operation TF_Operation;

/**
 * An operation that is being built, by one thread at a time. A mistake in a call that has no status is
 * reported by `TF_FinishOperation`.
 */
typedef struct TF_OperationDescription TF_OperationDescription;

/**
 * One task of a cluster. Whoever reaches its port can run any graph, with this process's rights.
 */
typedef struct TF_Server TF_Server;

/**
 * Runs a graph, with variables and other state of its own. Any number of threads may run it at once.
 */
typedef struct TF_Session TF_Session;

/**
 * The settings of a new session, which takes a copy of them.
 */
typedef struct TF_SessionOptions TF_SessionOptions;

/**
 * What a caller must know to read an attribute.
 */
typedef struct TF_AttrMetadata {
  /**
   * 1 if the value is a list, otherwise 0.
   */
  unsigned char is_list;
  /**
   * The length of a list, otherwise -1.
   */
  int64_t list_size;
  /**
   * The type of the value, or of a list's items.
   */
  TF_AttrType type;
  /**
   * The bytes of a string, or the rank of a shape (-1 if unknown). For a list of either that is not
   * empty, the sum over its items. Otherwise -1.
   */
  int64_t total_size;
} TF_AttrMetadata;

/**
 * One output of an operation: a tensor of the graph.
 */
typedef struct TF_Output {
  /**
   * The operation that makes the tensor.
   */
  struct TF_Operation *oper;
  /**
   * Which of its outputs this is.
   */
  int index;
} TF_Output;

/**
 * One input of an operation.
 */
typedef struct TF_Input {
  /**
   * The operation that reads the tensor.
   */
  struct TF_Operation *oper;
  /**
   * Which of its inputs this is.
   */
  int index;
} TF_Input;

/**
 * A loop that is being built. The caller adds operations to the two graphs, and sets `cond_output`, each
 * of `body_outputs`, and `name`. It must leave the other fields as they are.
 */
typedef struct TF_WhileParams {
  /**
   * The number of loop variables, and the length of the three arrays.
   */
  int ninputs;
  /**
   * The graph that decides whether to go on.
   */
  struct TF_Graph *cond_graph;
  /**
   * The variables' current values, in `cond_graph`.
   */
  const struct TF_Output *cond_inputs;
  /**
   * A scalar bool of `cond_graph`.
   */
  struct TF_Output cond_output;
  /**
   * The graph of one iteration.
   */
  struct TF_Graph *body_graph;
  /**
   * The variables' current values, in `body_graph`.
   */
  const struct TF_Output *body_inputs;
  /**
   * The variables' next values, in `body_graph`.
   */
  struct TF_Output *body_outputs;
  /**
   * What the names of the loop's operations start with; no other loop of the graph may have it.
   */
  const char *name;
} TF_WhileParams;

/**
 * Bytes that someone else owns, with no NUL after them.
 */
typedef struct TF_StringView {
  /**
   * The first byte.
   */
  const char *data;
  /**
   * The number of bytes.
   */
  size_t len;
} TF_StringView;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * The TensorFlow release whose API this library has, followed by "-millrace". The string is static.
 */
TF_CAPI_EXPORT const char *TF_Version(void);

/**
 * Replaces the type, shape and elements of `to` with those of a serialised `TensorProto`.
 */
TF_CAPI_EXPORT void TF_TensorFromProto(const TF_Buffer *from, TF_Tensor *to, TF_Status *status);

/**
 * Describes each op of a serialised `OpList` under its own names. Free the map with `TF_DeleteApiDefMap`.
 */
TF_CAPI_EXPORT struct TF_ApiDefMap *TF_NewApiDefMap(TF_Buffer *op_list_buffer, TF_Status *status);

/**
 * Frees a map. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_DeleteApiDefMap(struct TF_ApiDefMap *apimap);

/**
 * Merges in an `ApiDefs` in the text format, with `<<END` blocks; what it sets overrides earlier calls.
 * After the first `TF_ApiDefMapGet` it gives `TF_FAILED_PRECONDITION`.
 */
TF_CAPI_EXPORT
void TF_ApiDefMapPut(struct TF_ApiDefMap *api_def_map,
                     const char *text,
                     size_t text_len,
                     TF_Status *status);

/**
 * The serialised `ApiDef` of an op, or NULL with `TF_OK` if the map lacks it. Free it with `TF_DeleteBuffer`.
 */
TF_CAPI_EXPORT
TF_Buffer *TF_ApiDefMapGet(struct TF_ApiDefMap *api_def_map,
                           const char *name,
                           size_t name_len,
                           TF_Status *status);

/**
 * The type and size of an attribute.
 */
TF_CAPI_EXPORT
struct TF_AttrMetadata TF_OperationGetAttrMetadata(struct TF_Operation *oper,
                                                   const char *attr_name,
                                                   TF_Status *status);

/**
 * The number of attributes, including those that have their default values.
 */
TF_CAPI_EXPORT int TF_OperationGetNumAttrs(struct TF_Operation *oper);

/**
 * The length of the name of attribute number `i`, or -1 if there is none. Names are in sorted order.
 */
TF_CAPI_EXPORT int TF_OperationGetAttrNameLength(struct TF_Operation *oper, int i);

/**
 * Copies the name of attribute number `i` to `output`, and adds no NUL. `output` needs room for
 * `TF_OperationGetAttrNameLength` bytes.
 */
TF_CAPI_EXPORT void TF_OperationGetAttrName(struct TF_Operation *oper, int i, char *output, TF_Status *status);

/**
 * Makes a session with an empty graph. Free it with `TF_DeleteDeprecatedSession`. Returns NULL on failure.
 */
TF_CAPI_EXPORT
struct TF_DeprecatedSession *TF_NewDeprecatedSession(const struct TF_SessionOptions *opts,
                                                     TF_Status *status);

/**
 * Like `TF_CloseSession`.
 */
TF_CAPI_EXPORT void TF_CloseDeprecatedSession(struct TF_DeprecatedSession *session, TF_Status *status);

/**
 * Like `TF_DeleteSession`.
 */
TF_CAPI_EXPORT void TF_DeleteDeprecatedSession(struct TF_DeprecatedSession *session, TF_Status *status);

/**
 * Closes every session at the target of `opt`, which for the default target is every session of this
 * process. Their resources go out of reach with them, whatever their container. A cluster's resources
 * outlive its sessions: those in `containers` are dropped, or with none those in the default container, on the
 * tasks that the configuration's `device_filters` admit.
 */
TF_CAPI_EXPORT
void TF_Reset(const struct TF_SessionOptions *opt,
              const char **containers,
              int ncontainers,
              TF_Status *status);

/**
 * Adds the nodes of a serialised `GraphDef`, which may read those that were added before.
 */
TF_CAPI_EXPORT
void TF_ExtendGraph(struct TF_DeprecatedSession *session,
                    const void *proto,
                    size_t proto_len,
                    TF_Status *status);

/**
 * Like `TF_SessionRun`, with tensors named "node:index", or "node" for index 0.
 */
TF_CAPI_EXPORT
void TF_Run(struct TF_DeprecatedSession *session,
            const TF_Buffer *run_options,
            const char **input_names,
            TF_Tensor **inputs,
            int ninputs,
            const char **output_names,
            TF_Tensor **outputs,
            int noutputs,
            const char **target_oper_names,
            int ntargets,
            TF_Buffer *run_metadata,
            TF_Status *status);

/**
 * Like `TF_SessionPRunSetup`, by name.
 */
TF_CAPI_EXPORT
void TF_PRunSetup(struct TF_DeprecatedSession *session,
                  const char **input_names,
                  int ninputs,
                  const char **output_names,
                  int noutputs,
                  const char **target_oper_names,
                  int ntargets,
                  const char **handle,
                  TF_Status *status);

/**
 * Like `TF_SessionPRun`, by name.
 */
TF_CAPI_EXPORT
void TF_PRun(struct TF_DeprecatedSession *session,
             const char *handle,
             const char **input_names,
             TF_Tensor **inputs,
             int ninputs,
             const char **output_names,
             TF_Tensor **outputs,
             int noutputs,
             const char **target_oper_names,
             int ntargets,
             TF_Status *status);

/**
 * Like `TF_SessionListDevices`.
 */
TF_CAPI_EXPORT
struct TF_DeviceList *TF_DeprecatedSessionListDevices(struct TF_DeprecatedSession *session,
                                                      TF_Status *status);

/**
 * Starts an operation called `oper_name` that runs `op_type`, an op or a function of the graph. Give it
 * inputs and attributes, then pass it to `TF_FinishOperation`, which frees it.
 */
TF_CAPI_EXPORT
struct TF_OperationDescription *TF_NewOperation(struct TF_Graph *graph,
                                                const char *op_type,
                                                const char *oper_name);

/**
 * The same as `TF_NewOperation`.
 */
TF_CAPI_EXPORT
struct TF_OperationDescription *TF_NewOperationLocked(struct TF_Graph *graph,
                                                      const char *op_type,
                                                      const char *oper_name);

/**
 * Names the device that the operation asks for. Whatever it names, the operation runs on the CPU.
 */
TF_CAPI_EXPORT void TF_SetDevice(struct TF_OperationDescription *desc, const char *device);

/**
 * Gives one tensor to the op's next input argument.
 */
TF_CAPI_EXPORT void TF_AddInput(struct TF_OperationDescription *desc, struct TF_Output input);

/**
 * Gives `num_inputs` tensors to the op's next input argument, which must be a list.
 */
TF_CAPI_EXPORT
void TF_AddInputList(struct TF_OperationDescription *desc,
                     const struct TF_Output *inputs,
                     int num_inputs);

/**
 * Makes the operation wait until `input` has run.
 */
TF_CAPI_EXPORT void TF_AddControlInput(struct TF_OperationDescription *desc, struct TF_Operation *input);

/**
 * Asks for the same device as `op`, by adding it to the attribute "_class".
 */
TF_CAPI_EXPORT void TF_ColocateWith(struct TF_OperationDescription *desc, struct TF_Operation *op);

/**
 * Adds the operation to its graph, which owns the result. Attributes that were not set are inferred from
 * the inputs or take their defaults. If the operation does not fit its op, the graph is unchanged and the
 * result is NULL. `desc` is freed either way.
 */
TF_CAPI_EXPORT struct TF_Operation *TF_FinishOperation(struct TF_OperationDescription *desc, TF_Status *status);

/**
 * The same as `TF_FinishOperation`.
 */
TF_CAPI_EXPORT struct TF_Operation *TF_FinishOperationLocked(struct TF_OperationDescription *desc, TF_Status *status);

/**
 * A session's devices: as many CPUs as its configuration's `device_count` asks for, by default one, or
 * those of a remote session's cluster. Free the list with `TF_DeleteDeviceList`.
 */
TF_CAPI_EXPORT struct TF_DeviceList *TF_SessionListDevices(struct TF_Session *session, TF_Status *status);

/**
 * Frees a list. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_DeleteDeviceList(struct TF_DeviceList *list);

/**
 * The number of devices.
 */
TF_CAPI_EXPORT int TF_DeviceListCount(const struct TF_DeviceList *list);

/**
 * A device's full name, which belongs to the list; NULL if there is no such device.
 */
TF_CAPI_EXPORT const char *TF_DeviceListName(const struct TF_DeviceList *list, int index, TF_Status *status);

/**
 * A device's type, such as "CPU", which belongs to the list; NULL if there is no such device.
 */
TF_CAPI_EXPORT const char *TF_DeviceListType(const struct TF_DeviceList *list, int index, TF_Status *status);

/**
 * A device's memory in bytes, which for a CPU is nominal; -1 if there is no such device.
 */
TF_CAPI_EXPORT int64_t TF_DeviceListMemoryBytes(const struct TF_DeviceList *list, int index, TF_Status *status);

/**
 * A random number that tells this process's device from another of its name; 0 if there is no such
 * device.
 */
TF_CAPI_EXPORT uint64_t TF_DeviceListIncarnation(const struct TF_DeviceList *list, int index, TF_Status *status);

/**
 * Loads a shared library, calls its `TF_InitPlugin`, and serves its URI schemes from then on. If any of them is
 * faulty or taken, none is registered. A missing library or entry point is `TF_NOT_FOUND`, a wrong version or a
 * missing function `TF_FAILED_PRECONDITION`, and a scheme that is taken `TF_ALREADY_EXISTS`.
 */
TF_CAPI_EXPORT void TF_RegisterFilesystemPlugin(const char *plugin_filename, TF_Status *status);

/**
 * Makes a function of a part of the graph `fn_body`, or returns NULL. Free it with `TF_DeleteFunction`.
 *
 * The function is called `fn_name`, followed by a hash of its definition unless `append_hash_to_fn_name`
 * is 0. Its body is the `num_opers` operations in `opers`; if `num_opers` is -1, it is every operation
 * that does not make one of `inputs`. The tensors `inputs` become its arguments, and the body may read
 * nothing else from outside. It returns `outputs`, under `output_names` unless that is NULL. Neither
 * inputs nor outputs may be references. `description` may be NULL.
 */
TF_CAPI_EXPORT
struct TF_Function *TF_GraphToFunction(const struct TF_Graph *fn_body,
                                       const char *fn_name,
                                       unsigned char append_hash_to_fn_name,
                                       int num_opers,
                                       const struct TF_Operation *const *opers,
                                       int ninputs,
                                       const struct TF_Output *inputs,
                                       int noutputs,
                                       const struct TF_Output *outputs,
                                       const char *const *output_names,
                                       const struct TF_FunctionOptions *opts,
                                       const char *description,
                                       TF_Status *status);

/**
 * Like `TF_GraphToFunction`. Each call of the function also runs `control_outputs`, which are operations
 * of its body, even if no output needs them. `control_output_names` may be NULL.
 */
TF_CAPI_EXPORT
struct TF_Function *TF_GraphToFunctionWithControlOutputs(const struct TF_Graph *fn_body,
                                                         const char *fn_name,
                                                         unsigned char append_hash_to_fn_name,
                                                         int num_opers,
                                                         const struct TF_Operation *const *opers,
                                                         int ninputs,
                                                         const struct TF_Output *inputs,
                                                         int noutputs,
                                                         const struct TF_Output *outputs,
                                                         const char *const *output_names,
                                                         int ncontrol_outputs,
                                                         const struct TF_Operation *const *control_outputs,
                                                         const char *const *control_output_names,
                                                         const struct TF_FunctionOptions *_opts,
                                                         const char *description,
                                                         TF_Status *status);

/**
 * Makes a function from a serialised `FunctionDef`, or returns NULL. Free it with `TF_DeleteFunction`.
 */
TF_CAPI_EXPORT struct TF_Function *TF_FunctionImportFunctionDef(const void *proto, size_t proto_len, TF_Status *status);

/**
 * Frees a function. The graphs that it was copied to keep theirs. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_DeleteFunction(struct TF_Function *func);

/**
 * The function's name. The string belongs to the function.
 */
TF_CAPI_EXPORT const char *TF_FunctionName(struct TF_Function *func);

/**
 * Fills the empty buffer `output_func_def` with the function, as a `FunctionDef`.
 */
TF_CAPI_EXPORT void TF_FunctionToFunctionDef(struct TF_Function *func, TF_Buffer *output_func_def, TF_Status *status);

/**
 * Sets one of the function's own attributes to a serialised `AttrValue`, in place of any earlier value.
 * Copies that graphs already hold do not change.
 */
TF_CAPI_EXPORT
void TF_FunctionSetAttrValueProto(struct TF_Function *func,
                                  const char *attr_name,
                                  const void *proto,
                                  size_t proto_len,
                                  TF_Status *status);

/**
 * Fills the empty buffer `output_attr_value` with one of the function's own attributes, as an `AttrValue`.
 */
TF_CAPI_EXPORT
void TF_FunctionGetAttrValueProto(struct TF_Function *func,
                                  const char *attr_name,
                                  TF_Buffer *output_attr_value,
                                  TF_Status *status);

/**
 * Copies `func` to the graph, and `grad`, unless it is NULL, as its gradient. Copying the same again does
 * nothing. It fails, changing nothing, if a name is that of an op or of a different function, or if `func`
 * has another gradient. The caller still owns both.
 */
TF_CAPI_EXPORT
void TF_GraphCopyFunction(struct TF_Graph *g,
                          const struct TF_Function *func,
                          const struct TF_Function *grad,
                          TF_Status *status);

/**
 * The number of functions in the graph.
 */
TF_CAPI_EXPORT int TF_GraphNumFunctions(struct TF_Graph *g);

/**
 * Writes copies of the graph's functions to `funcs`, at most `max_func` of them, and returns how many it
 * wrote. The caller frees each with `TF_DeleteFunction`.
 */
TF_CAPI_EXPORT
int TF_GraphGetFunctions(struct TF_Graph *g,
                         struct TF_Function **funcs,
                         int max_func,
                         TF_Status *status);

/**
 * Copies at most `max_length` bytes of a string attribute to `value`, and adds no NUL.
 * `TF_OperationGetAttrMetadata` gives the length.
 */
TF_CAPI_EXPORT
void TF_OperationGetAttrString(struct TF_Operation *oper,
                               const char *attr_name,
                               void *value,
                               size_t max_length,
                               TF_Status *status);

/**
 * Copies at most `max_values` strings of a list to `storage`, one after another, and sets
 * `values[i]` and `lengths[i]` to the place and length of each. `TF_OperationGetAttrMetadata`
 * gives the `storage_size` that is needed.
 */
TF_CAPI_EXPORT
void TF_OperationGetAttrStringList(struct TF_Operation *oper,
                                   const char *attr_name,
                                   void **values,
                                   size_t *lengths,
                                   int max_values,
                                   void *storage,
                                   size_t storage_size,
                                   TF_Status *status);

/**
 * Writes an attribute that is an integer to `*value`.
 */
TF_CAPI_EXPORT
void TF_OperationGetAttrInt(struct TF_Operation *oper,
                            const char *attr_name,
                            int64_t *value,
                            TF_Status *status);

/**
 * Writes a list of integers to `values`, at most `max_values` of them.
 */
TF_CAPI_EXPORT
void TF_OperationGetAttrIntList(struct TF_Operation *oper,
                                const char *attr_name,
                                int64_t *values,
                                int max_values,
                                TF_Status *status);

/**
 * Writes an attribute that is a float to `*value`.
 */
TF_CAPI_EXPORT
void TF_OperationGetAttrFloat(struct TF_Operation *oper,
                              const char *attr_name,
                              float *value,
                              TF_Status *status);

/**
 * Writes a list of floats to `values`, at most `max_values` of them.
 */
TF_CAPI_EXPORT
void TF_OperationGetAttrFloatList(struct TF_Operation *oper,
                                  const char *attr_name,
                                  float *values,
                                  int max_values,
                                  TF_Status *status);

/**
 * Writes an attribute that is true or false to `*value`.
 */
TF_CAPI_EXPORT
void TF_OperationGetAttrBool(struct TF_Operation *oper,
                             const char *attr_name,
                             unsigned char *value,
                             TF_Status *status);

/**
 * Writes a list of truth values to `values`, at most `max_values` of them.
 */
TF_CAPI_EXPORT
void TF_OperationGetAttrBoolList(struct TF_Operation *oper,
                                 const char *attr_name,
                                 unsigned char *values,
                                 int max_values,
                                 TF_Status *status);

/**
 * Writes an attribute that is a data type to `*value`.
 */
TF_CAPI_EXPORT
void TF_OperationGetAttrType(struct TF_Operation *oper,
                             const char *attr_name,
                             TF_DataType *value,
                             TF_Status *status);

/**
 * Writes a list of data types to `values`, at most `max_values` of them.
 */
TF_CAPI_EXPORT
void TF_OperationGetAttrTypeList(struct TF_Operation *oper,
                                 const char *attr_name,
                                 TF_DataType *values,
                                 int max_values,
                                 TF_Status *status);

/**
 * Writes at most `num_dims` sizes of a shape to `value`, with -1 for an unknown one.
 * `TF_OperationGetAttrMetadata` gives the rank.
 */
TF_CAPI_EXPORT
void TF_OperationGetAttrShape(struct TF_Operation *oper,
                              const char *attr_name,
                              int64_t *value,
                              int num_dims,
                              TF_Status *status);

/**
 * Copies the sizes of at most `num_shapes` shapes of a list to `storage`, and sets `dims[i]` and
 * `num_dims[i]` to the place and rank of each; an unknown rank is -1.
 * `TF_OperationGetAttrMetadata` gives the `storage_size` that is needed.
 */
TF_CAPI_EXPORT
void TF_OperationGetAttrShapeList(struct TF_Operation *oper,
                                  const char *attr_name,
                                  int64_t **dims,
                                  int *num_dims,
                                  int num_shapes,
                                  int64_t *storage,
                                  int storage_size,
                                  TF_Status *status);

/**
 * Fills the empty buffer `value` with a shape attribute, as a `TensorShapeProto`.
 */
TF_CAPI_EXPORT
void TF_OperationGetAttrTensorShapeProto(struct TF_Operation *oper,
                                         const char *attr_name,
                                         TF_Buffer *value,
                                         TF_Status *status);

/**
 * Sets `values[i]` to a new buffer with the `TensorShapeProto` of each shape of a list, for at
 * most `max_values` of them. The caller frees each with `TF_DeleteBuffer`.
 */
TF_CAPI_EXPORT
void TF_OperationGetAttrTensorShapeProtoList(struct TF_Operation *oper,
                                             const char *attr_name,
                                             TF_Buffer **values,
                                             int max_values,
                                             TF_Status *status);

/**
 * Sets `*value` to a copy of a tensor attribute, which the caller frees with `TF_DeleteTensor`, or
 * to NULL on failure.
 */
TF_CAPI_EXPORT
void TF_OperationGetAttrTensor(struct TF_Operation *oper,
                               const char *attr_name,
                               TF_Tensor **value,
                               TF_Status *status);

/**
 * Sets `values[i]` to a copy of each tensor of a list, for at most `max_values` of them. The
 * caller frees each with `TF_DeleteTensor`.
 */
TF_CAPI_EXPORT
void TF_OperationGetAttrTensorList(struct TF_Operation *oper,
                                   const char *attr_name,
                                   TF_Tensor **values,
                                   int max_values,
                                   TF_Status *status);

/**
 * Fills the empty buffer `output_attr_value` with an attribute of any type, as an `AttrValue`.
 */
TF_CAPI_EXPORT
void TF_OperationGetAttrValueProto(struct TF_Operation *oper,
                                   const char *attr_name,
                                   TF_Buffer *output_attr_value,
                                   TF_Status *status);

/**
 * `TF_AddGradientsWithPrefix` without a prefix.
 */
TF_CAPI_EXPORT
void TF_AddGradients(struct TF_Graph *g,
                     struct TF_Output *y,
                     int ny,
                     struct TF_Output *x,
                     int nx,
                     struct TF_Output *dx,
                     TF_Status *status,
                     struct TF_Output *dy);

/**
 * Adds operations that compute the gradient of the sum of the `ny` tensors `y` with respect to each
 * of the `nx` tensors `x`, and writes them to `dy`. `dx` has a gradient for each `y`, or is NULL for
 * ones. The gradient of a resource variable's handle is that of its value.
 *
 * An `x` from which no `y` is computed is an error. One whose gradient is stopped on the way gets a
 * NULL operation. On failure the graph is unchanged.
 *
 * The operations are named under `prefix`, which must be unused, or if that is NULL under
 * "gradients", "gradients_1" and so on. A call, branch or loop between `x` and `y` may gain
 * outputs, which its gradient reads; sessions that have already run it carry on.
 */
TF_CAPI_EXPORT
void TF_AddGradientsWithPrefix(struct TF_Graph *g,
                               const char *prefix,
                               struct TF_Output *y,
                               int ny,
                               struct TF_Output *x,
                               int nx,
                               struct TF_Output *dx,
                               TF_Status *status,
                               struct TF_Output *dy);

/**
 * Makes an empty graph. Free it with `TF_DeleteGraph`.
 */
TF_CAPI_EXPORT struct TF_Graph *TF_NewGraph(void);

/**
 * Lets go of a graph. It and its operations are freed once its last session is deleted too. NULL is
 * ignored.
 */
TF_CAPI_EXPORT void TF_DeleteGraph(struct TF_Graph *graph);

/**
 * The operation with this name, or NULL if there is none. It belongs to the graph.
 */
TF_CAPI_EXPORT struct TF_Operation *TF_GraphOperationByName(struct TF_Graph *graph, const char *oper_name);

/**
 * Steps through the operations, in the order in which they were added. Set `*pos` to 0 first; each
 * call advances it and returns an operation, or NULL after the last.
 */
TF_CAPI_EXPORT struct TF_Operation *TF_GraphNextOperation(struct TF_Graph *graph, size_t *pos);

/**
 * Fills the empty buffer `output_graph_def` with the graph and its functions, as a `GraphDef`.
 */
TF_CAPI_EXPORT void TF_GraphToGraphDef(struct TF_Graph *graph, TF_Buffer *output_graph_def, TF_Status *status);

/**
 * Fills the empty buffer `output_op_def` with the `OpDef` of an op, or of one of the graph's functions.
 */
TF_CAPI_EXPORT
void TF_GraphGetOpDef(struct TF_Graph *graph,
                      const char *op_name,
                      TF_Buffer *output_op_def,
                      TF_Status *status);

/**
 * Fills the empty buffer `output_version_def` with the graph's `VersionDef`.
 */
TF_CAPI_EXPORT void TF_GraphVersions(struct TF_Graph *graph, TF_Buffer *output_version_def, TF_Status *status);

/**
 * An `OpList` of every op that a graph may hold, with or without a kernel, and with no descriptions.
 * Free it with `TF_DeleteBuffer`.
 */
TF_CAPI_EXPORT TF_Buffer *TF_GetAllOpList(void);

/**
 * Makes options that import a graph as it is. Free them with `TF_DeleteImportGraphDefOptions`.
 */
TF_CAPI_EXPORT struct TF_ImportGraphDefOptions *TF_NewImportGraphDefOptions(void);

/**
 * Frees options. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_DeleteImportGraphDefOptions(struct TF_ImportGraphDefOptions *opts);

/**
 * Puts `prefix` and a slash before the name of each imported operation.
 */
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetPrefix(struct TF_ImportGraphDefOptions *opts, const char *prefix);

/**
 * Gives `device` to each imported operation that names none.
 */
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetDefaultDevice(struct TF_ImportGraphDefOptions *opts, const char *device);

/**
 * If not 0, an imported name that the graph already has gets a suffix such as "_1". Otherwise it is an
 * error.
 */
TF_CAPI_EXPORT
void TF_ImportGraphDefOptionsSetUniquifyNames(struct TF_ImportGraphDefOptions *opts,
                                              unsigned char uniquify_names);

/**
 * If not 0, a prefix that the graph already uses gets a suffix such as "_1".
 */
TF_CAPI_EXPORT
void TF_ImportGraphDefOptionsSetUniquifyPrefix(struct TF_ImportGraphDefOptions *opts,
                                               unsigned char uniquify_prefix);

/**
 * Makes the imported operations read `dst`, a tensor of the graph, in place of output `src_index` of the
 * node `src_name` of the `GraphDef`.
 */
TF_CAPI_EXPORT
void TF_ImportGraphDefOptionsAddInputMapping(struct TF_ImportGraphDefOptions *opts,
                                             const char *src_name,
                                             int src_index,
                                             struct TF_Output dst);

/**
 * Makes the imported operations wait for `dst`, an operation of the graph, in place of the node
 * `src_name` of the `GraphDef`.
 */
TF_CAPI_EXPORT
void TF_ImportGraphDefOptionsRemapControlDependency(struct TF_ImportGraphDefOptions *opts,
                                                    const char *src_name,
                                                    struct TF_Operation *dst);

/**
 * Makes every imported operation run after `oper`, an operation of the graph.
 */
TF_CAPI_EXPORT
void TF_ImportGraphDefOptionsAddControlDependency(struct TF_ImportGraphDefOptions *opts,
                                                  struct TF_Operation *oper);

/**
 * Asks the import to return output `index` of the node `oper_name` of the `GraphDef`, or the tensor that
 * it is mapped to.
 */
TF_CAPI_EXPORT
void TF_ImportGraphDefOptionsAddReturnOutput(struct TF_ImportGraphDefOptions *opts,
                                             const char *oper_name,
                                             int index);

/**
 * The number of tensors that the import is asked to return.
 */
TF_CAPI_EXPORT int TF_ImportGraphDefOptionsNumReturnOutputs(const struct TF_ImportGraphDefOptions *opts);

/**
 * Asks the import to return the operation that it makes of the node `oper_name` of the `GraphDef`.
 */
TF_CAPI_EXPORT
void TF_ImportGraphDefOptionsAddReturnOperation(struct TF_ImportGraphDefOptions *opts,
                                                const char *oper_name);

/**
 * The number of operations that the import is asked to return.
 */
TF_CAPI_EXPORT int TF_ImportGraphDefOptionsNumReturnOperations(const struct TF_ImportGraphDefOptions *opts);

/**
 * Gives the tensors that the import was asked to return. The array belongs to `results`.
 */
TF_CAPI_EXPORT
void TF_ImportGraphDefResultsReturnOutputs(struct TF_ImportGraphDefResults *results,
                                           int *num_outputs,
                                           struct TF_Output **outputs);

/**
 * Gives the operations that the import was asked to return. The array belongs to `results`.
 */
TF_CAPI_EXPORT
void TF_ImportGraphDefResultsReturnOperations(struct TF_ImportGraphDefResults *results,
                                              int *num_opers,
                                              struct TF_Operation ***opers);

/**
 * Gives the mapped inputs that the `GraphDef` neither defines nor reads, as node names and output indexes
 * (-1 for a control edge). The arrays and the names belong to `results`.
 */
TF_CAPI_EXPORT
void TF_ImportGraphDefResultsMissingUnusedInputMappings(struct TF_ImportGraphDefResults *results,
                                                        int *num_missing_unused_input_mappings,
                                                        const char ***src_names,
                                                        int **src_indexes);

/**
 * Frees results, but not the operations that they name. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_DeleteImportGraphDefResults(struct TF_ImportGraphDefResults *results);

/**
 * Adds the nodes and functions of a serialised `GraphDef` to the graph: all of them or, on failure, none.
 * The caller still owns the buffer and the options.
 */
TF_CAPI_EXPORT
void TF_GraphImportGraphDef(struct TF_Graph *graph,
                            const TF_Buffer *graph_def,
                            const struct TF_ImportGraphDefOptions *options,
                            TF_Status *status);

/**
 * Like `TF_GraphImportGraphDef`, and returns what the options ask for, or NULL on failure. Free the result
 * with `TF_DeleteImportGraphDefResults`.
 */
TF_CAPI_EXPORT
struct TF_ImportGraphDefResults *TF_GraphImportGraphDefWithResults(struct TF_Graph *graph,
                                                                   const TF_Buffer *graph_def,
                                                                   const struct TF_ImportGraphDefOptions *options,
                                                                   TF_Status *status);

/**
 * Like `TF_GraphImportGraphDef`, and writes the tensors that the options ask for to `return_outputs`.
 * `num_return_outputs` must be their number, and the options must ask for no operations.
 */
TF_CAPI_EXPORT
void TF_GraphImportGraphDefWithReturnOutputs(struct TF_Graph *graph,
                                             const TF_Buffer *graph_def,
                                             const struct TF_ImportGraphDefOptions *options,
                                             struct TF_Output *return_outputs,
                                             int num_return_outputs,
                                             TF_Status *status);

/**
 * Gives `TF_UNIMPLEMENTED` and NULL: it takes a C++ `GraphDef`, which only TensorFlow's own code can read.
 * Use `TF_GraphImportGraphDefWithResults`.
 */
TF_CAPI_EXPORT
struct TF_ImportGraphDefResults *TF_GraphImportGraphDefWithResultsNoSerialization(struct TF_Graph *_graph,
                                                                                  const TF_Buffer *_graph_def,
                                                                                  const struct TF_ImportGraphDefOptions *_options,
                                                                                  TF_Status *status);

/**
 * A serialised `KernelList` with one entry for each built-in op that can run and for each kernel of a
 * plugin, and the types that it takes. Free it with `TF_DeleteBuffer`.
 */
TF_CAPI_EXPORT TF_Buffer *TF_GetAllRegisteredKernels(TF_Status *status);

/**
 * The same for one op; the list is empty if it has no kernel.
 */
TF_CAPI_EXPORT TF_Buffer *TF_GetRegisteredKernelsForOp(const char *name, TF_Status *status);

/**
 * Loads a library as `dlopen` finds it, and registers the ops and kernels of its static initialisers: all of them or,
 * if one is refused, none. Loading it again changes nothing. Free the result, NULL on failure, with
 * `TF_DeleteLibraryHandle`.
 */
TF_CAPI_EXPORT struct TF_Library *TF_LoadLibrary(const char *library_filename, TF_Status *status);

/**
 * The library's ops, as a serialised `OpList` that belongs to `lib_handle`.
 */
TF_CAPI_EXPORT TF_Buffer TF_GetOpList(struct TF_Library *lib_handle);

/**
 * Frees the handle. The library stays loaded, and its ops registered. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_DeleteLibraryHandle(struct TF_Library *lib_handle);

/**
 * Has `listener` called with the text of every `PrintV2` op from now on, on the thread that runs the op,
 * in place of the stream that the op names. The text is valid during the call.
 */
TF_CAPI_EXPORT void TF_RegisterLogListener(void (*listener)(const char*));

/**
 * Makes the input `dst` read `new_src`, whose type and shape must fit the tensor that it read before.
 *
 * As with every change to a finished operation, a session that has already seen the operation keeps its
 * old meaning and logs one warning, and the shapes of later operations are not inferred again.
 */
TF_CAPI_EXPORT
void TF_UpdateEdge(struct TF_Graph *graph,
                   struct TF_Output new_src,
                   struct TF_Input dst,
                   TF_Status *status);

/**
 * Gives the While op `dst` one more input, after its attribute "T" has been made longer.
 */
TF_CAPI_EXPORT
void TF_AddWhileInputHack(struct TF_Graph *graph,
                          struct TF_Output new_src,
                          struct TF_Operation *dst,
                          TF_Status *status);

/**
 * Makes `op` wait until `input` has run.
 */
TF_CAPI_EXPORT
void TF_AddOperationControlInput(struct TF_Graph *graph,
                                 struct TF_Operation *op,
                                 struct TF_Operation *input);

/**
 * Removes the control inputs of `op`.
 */
TF_CAPI_EXPORT void TF_RemoveAllControlInputs(struct TF_Graph *graph, struct TF_Operation *op);

/**
 * Sets an attribute to a serialised `AttrValue`. The value must suit the op and the inputs, and outputs
 * that are in use must keep their types.
 */
TF_CAPI_EXPORT
void TF_SetAttr(struct TF_Graph *graph,
                struct TF_Operation *op,
                const char *attr_name,
                TF_Buffer *attr_value_proto,
                TF_Status *status);

/**
 * Removes an attribute. One that the op defines takes its default, and cannot be removed if it has none.
 */
TF_CAPI_EXPORT
void TF_ClearAttr(struct TF_Graph *graph,
                  struct TF_Operation *op,
                  const char *attr_name,
                  TF_Status *status);

/**
 * Sets the `experimental_type` of the operation's `NodeDef` to a serialised `FullTypeDef`.
 */
TF_CAPI_EXPORT void TF_SetFullType(struct TF_Graph *graph, struct TF_Operation *op, const TF_Buffer *full_type_proto);

/**
 * Changes the device that `op` asks for.
 */
TF_CAPI_EXPORT void TF_SetRequestedDevice(struct TF_Graph *graph, struct TF_Operation *op, const char *device);

/**
 * The operation's name. The string belongs to the operation.
 */
TF_CAPI_EXPORT const char *TF_OperationName(struct TF_Operation *oper);

/**
 * The name of the op, such as "MatMul", or of the function that is called. The string belongs to the
 * operation.
 */
TF_CAPI_EXPORT const char *TF_OperationOpType(struct TF_Operation *oper);

/**
 * The device that the operation asks for, or "". The string belongs to the operation.
 */
TF_CAPI_EXPORT const char *TF_OperationDevice(struct TF_Operation *oper);

/**
 * The number of outputs, counting each tensor of a list.
 */
TF_CAPI_EXPORT int TF_OperationNumOutputs(struct TF_Operation *oper);

/**
 * The number of inputs, counting each tensor of a list but not control inputs.
 */
TF_CAPI_EXPORT int TF_OperationNumInputs(struct TF_Operation *oper);

/**
 * The type of an output, plus 100 if it is a reference to a variable; 0 if there is no such output.
 */
TF_CAPI_EXPORT TF_DataType TF_OperationOutputType(struct TF_Output oper_out);

/**
 * The type of an input, plus 100 if it must be a reference to a variable; 0 if there is no such input.
 */
TF_CAPI_EXPORT TF_DataType TF_OperationInputType(struct TF_Input oper_in);

/**
 * The number of tensors in the output argument `arg_name`, or -1 on failure.
 */
TF_CAPI_EXPORT int TF_OperationOutputListLength(struct TF_Operation *oper, const char *arg_name, TF_Status *status);

/**
 * The number of tensors in the input argument `arg_name`, or -1 on failure.
 */
TF_CAPI_EXPORT int TF_OperationInputListLength(struct TF_Operation *oper, const char *arg_name, TF_Status *status);

/**
 * The tensor that an input reads. Its `oper` is NULL if there is no such input.
 */
TF_CAPI_EXPORT struct TF_Output TF_OperationInput(struct TF_Input oper_in);

/**
 * Writes the tensors that the operation reads to `inputs`, at most `max_inputs` of them.
 */
TF_CAPI_EXPORT void TF_OperationAllInputs(struct TF_Operation *oper, struct TF_Output *inputs, int max_inputs);

/**
 * The number of inputs that read this tensor now. It grows as operations are added.
 */
TF_CAPI_EXPORT int TF_OperationOutputNumConsumers(struct TF_Output oper_out);

/**
 * Writes the inputs that read this tensor to `consumers`, at most `max_consumers` of them, and returns
 * how many there are in all.
 */
TF_CAPI_EXPORT
int TF_OperationOutputConsumers(struct TF_Output oper_out,
                                struct TF_Input *consumers,
                                int max_consumers);

/**
 * The number of operations that this one waits for.
 */
TF_CAPI_EXPORT int TF_OperationNumControlInputs(struct TF_Operation *oper);

/**
 * Writes the operations that this one waits for to `control_inputs`, at most `max_control_inputs` of
 * them, and returns how many there are in all.
 */
TF_CAPI_EXPORT
int TF_OperationGetControlInputs(struct TF_Operation *oper,
                                 struct TF_Operation **control_inputs,
                                 int max_control_inputs);

/**
 * The number of operations that wait for this one now. It grows as operations are added.
 */
TF_CAPI_EXPORT int TF_OperationNumControlOutputs(struct TF_Operation *oper);

/**
 * Writes the operations that wait for this one to `control_outputs`, at most `max_control_outputs` of
 * them, and returns how many there are in all.
 */
TF_CAPI_EXPORT
int TF_OperationGetControlOutputs(struct TF_Operation *oper,
                                  struct TF_Operation **control_outputs,
                                  int max_control_outputs);

/**
 * Fills the empty buffer `output_node_def` with the operation as a `NodeDef`.
 */
TF_CAPI_EXPORT void TF_OperationToNodeDef(struct TF_Operation *oper, TF_Buffer *output_node_def, TF_Status *status);

/**
 * Starts a run that `TF_SessionPRun` will feed and fetch piece by piece, and in which each operation runs
 * once. It has a thread of its own until every input and output has been used, or the session is closed.
 * Free `*handle` with `TF_DeletePRunHandle`; it is NULL on failure.
 */
TF_CAPI_EXPORT
void TF_SessionPRunSetup(struct TF_Session *session,
                         const struct TF_Output *inputs,
                         int ninputs,
                         const struct TF_Output *outputs,
                         int noutputs,
                         const struct TF_Operation *const *target_opers,
                         int ntargets,
                         const char **handle,
                         TF_Status *status);

/**
 * Feeds some inputs of a partial run, and waits for some of its outputs and targets, which must need no
 * input that is still to come. Each input and output may be used once. Tensors are owned as in
 * `TF_SessionRun`.
 */
TF_CAPI_EXPORT
void TF_SessionPRun(struct TF_Session *session,
                    const char *handle,
                    const struct TF_Output *inputs,
                    TF_Tensor *const *input_values,
                    int ninputs,
                    const struct TF_Output *outputs,
                    TF_Tensor **output_values,
                    int noutputs,
                    const struct TF_Operation *const *target_opers,
                    int ntargets,
                    TF_Status *status);

/**
 * Frees a partial run's handle. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_DeletePRunHandle(const char *handle);

/**
 * Makes a server from a serialised `ServerDef` and binds its port, or a free one for port 0. If the task's
 * address is a loopback one, it listens on loopback only. Free it with `TF_DeleteServer`. Returns NULL on
 * failure.
 */
TF_CAPI_EXPORT struct TF_Server *TF_NewServer(const void *proto, size_t proto_len, TF_Status *status);

/**
 * Starts to answer, on threads of the library's. A server that has been stopped cannot start again.
 */
TF_CAPI_EXPORT void TF_ServerStart(struct TF_Server *server, TF_Status *status);

/**
 * Frees the port, cuts the connections, cancels the server's runs and drops its variables. Any thread may
 * call it.
 */
TF_CAPI_EXPORT void TF_ServerStop(struct TF_Server *server, TF_Status *status);

/**
 * Waits until the server is stopped. One that was never started is stopped at once.
 */
TF_CAPI_EXPORT void TF_ServerJoin(struct TF_Server *server, TF_Status *status);

/**
 * The target for `TF_SetTarget`, "grpc://host:port", which belongs to the server.
 */
TF_CAPI_EXPORT const char *TF_ServerTarget(struct TF_Server *server);

/**
 * Stops a server and frees it. No thread may still be in `TF_ServerJoin`. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_DeleteServer(struct TF_Server *server);

/**
 * Makes a session that runs `graph`, and sees operations added to it later. The session keeps the
 * graph alive. Free it with `TF_DeleteSession`. Returns NULL on failure.
 */
TF_CAPI_EXPORT
struct TF_Session *TF_NewSession(struct TF_Graph *graph,
                                 const struct TF_SessionOptions *opts,
                                 TF_Status *status);

/**
 * Loads the meta graph that has exactly these `tags` from the SavedModel in `export_dir` into the
 * empty `graph`, and returns a session with its variables restored and its init op run. Free it with
 * `TF_DeleteSession`. Returns NULL on failure, and leaves `graph` empty.
 *
 * `run_options` is NULL or a serialised `RunOptions`. `meta_graph_def` is NULL or an empty buffer, which
 * receives the serialised `MetaGraphDef` with the model's signatures; the caller frees the buffer.
 */
TF_CAPI_EXPORT
struct TF_Session *TF_LoadSessionFromSavedModel(const struct TF_SessionOptions *session_options,
                                                const TF_Buffer *run_options,
                                                const char *export_dir,
                                                const char *const *tags,
                                                int tags_len,
                                                struct TF_Graph *graph,
                                                TF_Buffer *meta_graph_def,
                                                TF_Status *status);

/**
 * Makes later runs fail with `TF_CANCELLED`, and stops those that are looping or waiting. The session
 * must still be freed with `TF_DeleteSession`.
 */
TF_CAPI_EXPORT void TF_CloseSession(struct TF_Session *session, TF_Status *status);

/**
 * Frees a session, closed or not, which no thread may be running. Tensors that it returned stay valid.
 * NULL is ignored.
 */
TF_CAPI_EXPORT void TF_DeleteSession(struct TF_Session *session, TF_Status *status);

/**
 * Computes `outputs` and runs `target_opers`, with each of `inputs` replaced by its tensor in
 * `input_values`. The first run with a set of inputs, outputs and targets plans it; later ones are faster.
 *
 * The input tensors stay the caller's, and are not changed. On success each of `output_values` is a new
 * tensor with memory of its own, which the caller frees with `TF_DeleteTensor`. On failure each is NULL,
 * and the session can still be used.
 *
 * `run_options` is NULL or a serialised `RunOptions`. `run_metadata` is NULL or an empty buffer, which
 * receives a serialised `RunMetadata`; the caller frees the buffer.
 */
TF_CAPI_EXPORT
void TF_SessionRun(struct TF_Session *session,
                   const TF_Buffer *run_options,
                   const struct TF_Output *inputs,
                   TF_Tensor *const *input_values,
                   int ninputs,
                   const struct TF_Output *outputs,
                   TF_Tensor **output_values,
                   int noutputs,
                   const struct TF_Operation *const *target_opers,
                   int ntargets,
                   TF_Buffer *run_metadata,
                   TF_Status *status);

/**
 * Takes in the operations of the session's graph as they are now, which a run also does when it is
 * planned. Later changes to them have no effect on the session.
 */
TF_CAPI_EXPORT void TF_ExtendSession(struct TF_Session *session, TF_Status *status);

/**
 * Makes the default settings. Free them with `TF_DeleteSessionOptions`.
 */
TF_CAPI_EXPORT struct TF_SessionOptions *TF_NewSessionOptions(void);

/**
 * Says where sessions run; `target` is copied. The default, "", is this process. With "grpc://host:port"
 * they run on the cluster of that server, which the first run connects to. Making a session with any other
 * target gives `TF_NOT_FOUND`.
 */
TF_CAPI_EXPORT void TF_SetTarget(struct TF_SessionOptions *options, const char *target);

/**
 * Replaces the configuration with a copy of a serialised `ConfigProto`. Its
 * `intra_op_parallelism_threads` is the most threads that share a run, the caller's included.
 */
TF_CAPI_EXPORT
void TF_SetConfig(struct TF_SessionOptions *options,
                  const void *proto,
                  size_t proto_len,
                  TF_Status *status);

/**
 * Frees the settings; sessions made with them are not affected. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_DeleteSessionOptions(struct TF_SessionOptions *options);

/**
 * Sets an attribute to `length` bytes.
 */
TF_CAPI_EXPORT
void TF_SetAttrString(struct TF_OperationDescription *desc,
                      const char *attr_name,
                      const void *value,
                      size_t length);

/**
 * Sets an attribute to a list of strings, of which `values[i]` has `lengths[i]` bytes.
 */
TF_CAPI_EXPORT
void TF_SetAttrStringList(struct TF_OperationDescription *desc,
                          const char *attr_name,
                          const void *const *values,
                          const size_t *lengths,
                          int num_values);

/**
 * Sets an attribute to an integer.
 */
TF_CAPI_EXPORT void TF_SetAttrInt(struct TF_OperationDescription *desc, const char *attr_name, int64_t value);

/**
 * Sets an attribute to a list of integers.
 */
TF_CAPI_EXPORT
void TF_SetAttrIntList(struct TF_OperationDescription *desc,
                       const char *attr_name,
                       const int64_t *values,
                       int num_values);

/**
 * Sets an attribute to a float.
 */
TF_CAPI_EXPORT void TF_SetAttrFloat(struct TF_OperationDescription *desc, const char *attr_name, float value);

/**
 * Sets an attribute to a list of floats.
 */
TF_CAPI_EXPORT
void TF_SetAttrFloatList(struct TF_OperationDescription *desc,
                         const char *attr_name,
                         const float *values,
                         int num_values);

/**
 * Sets an attribute to false if `value` is 0, and otherwise to true.
 */
TF_CAPI_EXPORT void TF_SetAttrBool(struct TF_OperationDescription *desc, const char *attr_name, unsigned char value);

/**
 * Sets an attribute to a list of truth values.
 */
TF_CAPI_EXPORT
void TF_SetAttrBoolList(struct TF_OperationDescription *desc,
                        const char *attr_name,
                        const unsigned char *values,
                        int num_values);

/**
 * Sets an attribute to a data type.
 */
TF_CAPI_EXPORT void TF_SetAttrType(struct TF_OperationDescription *desc, const char *attr_name, TF_DataType value);

/**
 * Sets an attribute to a list of data types.
 */
TF_CAPI_EXPORT
void TF_SetAttrTypeList(struct TF_OperationDescription *desc,
                        const char *attr_name,
                        const TF_DataType *values,
                        int num_values);

/**
 * Sets an attribute to stand for the attribute called `placeholder` of the function that
 * `TF_GraphToFunction` will make of this operation.
 */
TF_CAPI_EXPORT
void TF_SetAttrPlaceholder(struct TF_OperationDescription *desc,
                           const char *attr_name,
                           const char *placeholder);

/**
 * Sets an attribute to the function whose name is the `length` bytes at `value`.
 */
TF_CAPI_EXPORT
void TF_SetAttrFuncName(struct TF_OperationDescription *desc,
                        const char *attr_name,
                        const char *value,
                        size_t length);

/**
 * Sets an attribute to a shape. A size of -1 is unknown, and so is the rank if `num_dims` is -1.
 */
TF_CAPI_EXPORT
void TF_SetAttrShape(struct TF_OperationDescription *desc,
                     const char *attr_name,
                     const int64_t *dims,
                     int num_dims);

/**
 * Sets an attribute to a list of shapes, each `dims[i]` and `num_dims[i]` as for
 * `TF_SetAttrShape`.
 */
TF_CAPI_EXPORT
void TF_SetAttrShapeList(struct TF_OperationDescription *desc,
                         const char *attr_name,
                         const int64_t *const *dims,
                         const int *num_dims,
                         int num_shapes);

/**
 * Sets an attribute to the shape in a serialised `TensorShapeProto`.
 */
TF_CAPI_EXPORT
void TF_SetAttrTensorShapeProto(struct TF_OperationDescription *desc,
                                const char *attr_name,
                                const void *proto,
                                size_t proto_len,
                                TF_Status *status);

/**
 * Sets an attribute to a list of shapes, each a serialised `TensorShapeProto`.
 */
TF_CAPI_EXPORT
void TF_SetAttrTensorShapeProtoList(struct TF_OperationDescription *desc,
                                    const char *attr_name,
                                    const void *const *protos,
                                    const size_t *proto_lens,
                                    int num_shapes,
                                    TF_Status *status);

/**
 * Sets an attribute to a copy of a tensor. The caller still owns `value`.
 */
TF_CAPI_EXPORT
void TF_SetAttrTensor(struct TF_OperationDescription *desc,
                      const char *attr_name,
                      TF_Tensor *value,
                      TF_Status *status);

/**
 * Sets an attribute to a list of copies of tensors. The caller still owns `values`.
 */
TF_CAPI_EXPORT
void TF_SetAttrTensorList(struct TF_OperationDescription *desc,
                          const char *attr_name,
                          TF_Tensor *const *values,
                          int num_values,
                          TF_Status *status);

/**
 * Sets an attribute to any value, given as a serialised `AttrValue`.
 */
TF_CAPI_EXPORT
void TF_SetAttrValueProto(struct TF_OperationDescription *desc,
                          const char *attr_name,
                          const void *proto,
                          size_t proto_len,
                          TF_Status *status);

/**
 * Adds to what is known of a tensor's shape, and fails if that contradicts it. A size of -1 is unknown,
 * and so is the rank if `num_dims` is -1. Only operations added later see the change.
 */
TF_CAPI_EXPORT
void TF_GraphSetTensorShape(struct TF_Graph *graph,
                            struct TF_Output output,
                            const int64_t *dims,
                            int num_dims,
                            TF_Status *status);

/**
 * The rank of a tensor, or -1 if it is unknown or the call fails.
 */
TF_CAPI_EXPORT int TF_GraphGetTensorNumDims(struct TF_Graph *graph, struct TF_Output output, TF_Status *status);

/**
 * Writes a tensor's sizes to `dims`, with -1 for an unknown one. `num_dims` must be what
 * `TF_GraphGetTensorNumDims` returns.
 */
TF_CAPI_EXPORT
void TF_GraphGetTensorShape(struct TF_Graph *graph,
                            struct TF_Output output,
                            int64_t *dims,
                            int num_dims,
                            TF_Status *status);

/**
 * If a tensor depends only on constants and known shapes, computes it, sets `*result` to a tensor that
 * the caller frees with `TF_DeleteTensor`, and returns 1. Otherwise sets `*result` to NULL and returns 0.
 */
TF_CAPI_EXPORT
unsigned char TF_TryEvaluateConstant(struct TF_Graph *graph,
                                     struct TF_Output output,
                                     TF_Tensor **result,
                                     TF_Status *status);

/**
 * What is known to be behind a resource or variant tensor, as a serialised
 * `CppShapeInferenceResult.HandleData`, or NULL if nothing is. Free it with `TF_DeleteBuffer`.
 */
TF_CAPI_EXPORT TF_Buffer *TF_GetHandleShapeAndType(struct TF_Graph *graph, struct TF_Output output);

/**
 * Says what is behind a resource or variant tensor, for the shapes of the operations that are added
 * from now on. `proto` is a serialised `CppShapeInferenceResult.HandleData`.
 */
TF_CAPI_EXPORT
void TF_SetHandleShapeAndType(struct TF_Graph *graph,
                              struct TF_Output output,
                              const void *proto,
                              size_t proto_len,
                              TF_Status *status);

/**
 * Changes nothing: the outputs of an op without a shape rule are always accepted, with unknown shapes.
 */
TF_CAPI_EXPORT void TF_SetRequireShapeInferenceFns(struct TF_Graph *_graph, bool _require);

/**
 * Starts a loop in `g` whose variables begin as `inputs`. On success, pass the result to `TF_FinishWhile` or
 * `TF_AbortWhile`, which free what it points to.
 */
TF_CAPI_EXPORT
struct TF_WhileParams TF_NewWhile(struct TF_Graph *g,
                                  struct TF_Output *inputs,
                                  int ninputs,
                                  TF_Status *status);

/**
 * Adds the loop to its graph, and writes the variables' last values to `outputs`. On failure the graph is
 * unchanged. Either way `params` is no longer valid.
 */
TF_CAPI_EXPORT void TF_FinishWhile(const struct TF_WhileParams *params, TF_Status *status, struct TF_Output *outputs);

/**
 * Frees what `params` points to, and builds nothing.
 */
TF_CAPI_EXPORT void TF_AbortWhile(const struct TF_WhileParams *params);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TENSORFLOW_C_C_API_H_ */
