/* Generated from src/capi by `make headers`. Do not edit. */

#ifndef TENSORFLOW_C_EAGER_C_API_UNIFIED_EXPERIMENTAL_H_
#define TENSORFLOW_C_EAGER_C_API_UNIFIED_EXPERIMENTAL_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/eager/c_api.h"
#include "tensorflow/c/tf_datatype.h"
#include "tensorflow/c/tf_status.h"

/**
 * A function whose tracing is complete.
 */
typedef struct TF_AbstractFunction TF_AbstractFunction;

/**
 * An op or a call, without its inputs. It may be executed many times, by one thread at a time.
 */
typedef struct TF_AbstractOp TF_AbstractOp;

/**
 * An input or output of an operation: a value in an eager context, and the place of one in a tracing context.
 */
typedef struct TF_AbstractTensor TF_AbstractTensor;

/**
 * Where operations go: an eager context runs them, and a tracing context adds them to a function.
 */
typedef struct TF_ExecutionContext TF_ExecutionContext;

/**
 * Receives an operation's outputs, or names a function's results. It never owns its tensors.
 */
typedef struct TF_OutputList TF_OutputList;

/**
 * What is known of a shape.
 */
typedef struct TF_Shape {
  /**
   * The rank, or -1 if that is unknown.
   */
  int num_dims;
  /**
   * That many sizes, each -1 if it is unknown.
   */
  int64_t *dim_sizes;
} TF_Shape;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Chooses the tracer. The only one is "graphdef", which is also the default.
 */
TF_CAPI_EXPORT void TF_SetTracingImplementation(const char *name, TF_Status *status);

/**
 * Makes a context that traces the function `fn_name`, or returns NULL. End it with `TF_FinalizeFunction`
 * or `TF_DeleteExecutionContext`.
 */
TF_CAPI_EXPORT struct TF_ExecutionContext *TF_CreateFunction(const char *fn_name, TF_Status *status);

/**
 * Makes a context that runs operations at once, or returns NULL. Free it with `TF_DeleteExecutionContext`.
 */
TF_CAPI_EXPORT struct TF_ExecutionContext *TF_NewEagerExecutionContext(TFE_ContextOptions *options, TF_Status *status);

/**
 * Frees a context of either kind. Its operations may then only be deleted. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_DeleteExecutionContext(struct TF_ExecutionContext *ctx);

/**
 * An eager context as the `TFE_` functions know it. It is the same object, so free only one of the two.
 * Returns NULL for a tracing context.
 */
TF_CAPI_EXPORT TFE_Context *TF_ExecutionContextGetTFEContext(struct TF_ExecutionContext *ctx, TF_Status *status);

/**
 * Adds the next parameter of the function that `func` traces. Free the result with
 * `TF_DeleteAbstractTensor`. Returns NULL on failure.
 */
TF_CAPI_EXPORT
struct TF_AbstractTensor *TF_AddFunctionParameter(struct TF_ExecutionContext *func,
                                                  TF_DataType dtype,
                                                  struct TF_Shape shape,
                                                  TF_Status *status);

/**
 * Makes the function that `ctx` has traced, with the tensors of `outputs` as its results. It frees `ctx`
 * even if it fails, unless that is an eager context. The list and its tensors stay the caller's. Free the
 * function with `TF_DeleteAbstractFunction`. Returns NULL on failure.
 */
TF_CAPI_EXPORT
struct TF_AbstractFunction *TF_FinalizeFunction(struct TF_ExecutionContext *ctx,
                                                struct TF_OutputList *outputs,
                                                TF_Status *status);

/**
 * Frees a function. Contexts in which it is registered keep it. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_DeleteAbstractFunction(struct TF_AbstractFunction *func);

/**
 * Lets operations of `ctx` have the function's name as their type. In an eager context it is
 * `TFE_ContextAddFunction`, which `TFE_ContextRemoveFunction` undoes. A function that calls another
 * runs only where both are registered.
 */
TF_CAPI_EXPORT
void TF_ExecutionContextRegisterFunction(struct TF_ExecutionContext *ctx,
                                         struct TF_AbstractFunction *func,
                                         TF_Status *status);

/**
 * Makes an operation of `ctx`, which has no type yet. Free it with `TF_DeleteAbstractOp`.
 */
TF_CAPI_EXPORT struct TF_AbstractOp *TF_NewAbstractOp(struct TF_ExecutionContext *ctx);

/**
 * Frees an operation, but not what it has traced or returned. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_DeleteAbstractOp(struct TF_AbstractOp *op);

/**
 * Says which op or registered function this is, such as "AddV2", and forgets its attributes. It fails
 * once the operation has a name.
 */
TF_CAPI_EXPORT void TF_AbstractOpSetOpType(struct TF_AbstractOp *op, const char *op_type, TF_Status *status);

/**
 * Names a traced operation that has its type; a number is added to make the name unique. The name is
 * optional, and an eager operation cannot have one.
 */
TF_CAPI_EXPORT void TF_AbstractOpSetOpName(struct TF_AbstractOp *op, const char *op_name, TF_Status *status);

/**
 * Sets an attribute that holds a type. Those that follow from the inputs need not be set.
 */
TF_CAPI_EXPORT
void TF_AbstractOpSetAttrType(struct TF_AbstractOp *op,
                              const char *attr_name,
                              TF_DataType value,
                              TF_Status *status);

/**
 * Runs the operation, where tapes see it, or adds it to the function that is being traced. Stateful
 * operations keep their order there. The tensors of a list input come one after another in `inputs`.
 *
 * `o` receives the outputs, each of which the caller frees with `TF_DeleteAbstractTensor`. An eager
 * operation needs room for them from `TF_OutputListSetNumOutputs`; places that are left over are NULL.
 */
TF_CAPI_EXPORT
void TF_ExecuteOperation(struct TF_AbstractOp *op,
                         int num_inputs,
                         struct TF_AbstractTensor *const *inputs,
                         struct TF_OutputList *o,
                         TF_Status *status);

/**
 * A handle as an abstract tensor. It is the same object, so free only one of the two.
 */
TF_CAPI_EXPORT struct TF_AbstractTensor *TF_CreateAbstractTensorFromEagerTensor(TFE_TensorHandle *t, TF_Status *status);

/**
 * An eager tensor as a handle. It is the same object, so free only one of the two. Returns NULL for a
 * traced tensor.
 */
TF_CAPI_EXPORT TFE_TensorHandle *TF_AbstractTensorGetEagerTensor(struct TF_AbstractTensor *at, TF_Status *status);

/**
 * Frees a tensor, before or after its context. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_DeleteAbstractTensor(struct TF_AbstractTensor *t);

/**
 * Makes an empty list. Free it with `TF_DeleteOutputList`.
 */
TF_CAPI_EXPORT struct TF_OutputList *TF_NewOutputList(void);

/**
 * Frees a list, but not its tensors. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_DeleteOutputList(struct TF_OutputList *o);

/**
 * Replaces the list's contents with `num_outputs` NULLs, which `TF_ExecuteOperation` fills in.
 * An op has at most 2^20 outputs, and a larger number is refused.
 */
TF_CAPI_EXPORT void TF_OutputListSetNumOutputs(struct TF_OutputList *o, int num_outputs, TF_Status *status);

/**
 * The length of the list.
 */
TF_CAPI_EXPORT int TF_OutputListNumOutputs(struct TF_OutputList *o);

/**
 * Tensor `i` itself, and not a copy. Returns NULL if there is none.
 */
TF_CAPI_EXPORT struct TF_AbstractTensor *TF_OutputListGet(struct TF_OutputList *o, int i);

/**
 * Adds a tensor to the end of the list.
 */
TF_CAPI_EXPORT void TF_OutputListPushBack(struct TF_OutputList *o, struct TF_AbstractTensor *tensor, TF_Status *status);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TENSORFLOW_C_EAGER_C_API_UNIFIED_EXPERIMENTAL_H_ */
