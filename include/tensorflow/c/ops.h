/* Generated from src/capi by `make headers`. Do not edit. */

#ifndef TENSORFLOW_C_OPS_H_
#define TENSORFLOW_C_OPS_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/tf_datatype.h"
#include "tensorflow/c/tf_status.h"

/**
 * The size of one dimension, which may be unknown.
 */
typedef struct TF_DimensionHandle TF_DimensionHandle;

/**
 * The definition of an op, before it is registered.
 */
typedef struct TF_OpDefinitionBuilder TF_OpDefinitionBuilder;

/**
 * A shape, whose rank or sizes may be unknown.
 */
typedef struct TF_ShapeHandle TF_ShapeHandle;

/**
 * One node, as its op's shape function sees it. It is valid until that function returns.
 */
typedef struct TF_ShapeInferenceContext TF_ShapeInferenceContext;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Starts to define the op `op_name`, which is in CamelCase. Pass the result to `TF_RegisterOpDefinition` or to
 * `TF_DeleteOpDefinitionBuilder`.
 */
TF_CAPI_EXPORT struct TF_OpDefinitionBuilder *TF_NewOpDefinitionBuilder(const char *op_name);

/**
 * Registers the op for the life of the process, and frees `builder` in any case. A bad spec gives
 * `TF_INVALID_ARGUMENT`, and a name that is taken `TF_ALREADY_EXISTS`. While a library is being loaded, the op waits for
 * the end of the load, which either fault fails.
 */
TF_CAPI_EXPORT
void TF_RegisterOpDefinition(struct TF_OpDefinitionBuilder *builder,
                             TF_Status *status);

/**
 * Frees a builder that is not to be registered. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_DeleteOpDefinitionBuilder(struct TF_OpDefinitionBuilder *builder);

/**
 * Adds an attribute, spelled `name: type`, `name: type >= minimum` or either with `= default`.
 *
 * The type is `string`, `int`, `float`, `bool`, `type`, `shape`, `tensor` or `func`; a choice of types such as
 * `{float, int32}`, `numbertype`, `realnumbertype` or `quantizedtype`; a choice of strings such as `{'a', 'b'}`; or
 * `list(...)` of one of those. A minimum bounds an int or a list's length. A default is in the text format of protocol
 * buffers, with square brackets round a list.
 */
TF_CAPI_EXPORT void TF_OpDefinitionBuilderAddAttr(struct TF_OpDefinitionBuilder *builder, const char *attr_spec);

/**
 * Adds an input, spelled `name: type`, or `name: N * type` for a list whose length is the int attribute `N`. The type is
 * a data type, or names an attribute that holds one or a list of them. `name: Ref(...)` is a reference to a variable.
 */
TF_CAPI_EXPORT
void TF_OpDefinitionBuilderAddInput(struct TF_OpDefinitionBuilder *builder,
                                    const char *input_spec);

/**
 * Adds an output, spelled like an input.
 */
TF_CAPI_EXPORT void TF_OpDefinitionBuilderAddOutput(struct TF_OpDefinitionBuilder *builder, const char *output_spec);

/**
 * Records in the `OpDef` whether the op's two inputs may be exchanged.
 */
TF_CAPI_EXPORT void TF_OpDefinitionBuilderSetIsCommutative(struct TF_OpDefinitionBuilder *builder, bool is_commutative);

/**
 * Records in the `OpDef` whether the op combines any number of like inputs, in any order, as a sum does.
 */
TF_CAPI_EXPORT void TF_OpDefinitionBuilderSetIsAggregate(struct TF_OpDefinitionBuilder *builder, bool is_aggregate);

/**
 * Whether the op has effects, or results that depend on more than its inputs. One that is not stateful may be run just
 * once for constant inputs, and not at all if its outputs are unused.
 */
TF_CAPI_EXPORT void TF_OpDefinitionBuilderSetIsStateful(struct TF_OpDefinitionBuilder *builder, bool is_stateful);

/**
 * Whether the op may be given a reference to a variable that has no value yet.
 */
TF_CAPI_EXPORT
void TF_OpDefinitionBuilderSetAllowsUninitializedInput(struct TF_OpDefinitionBuilder *builder,
                                                       bool allows_uninitialized_input);

/**
 * Keeps the op out of graphs whose GraphDef version is `version` or later.
 */
TF_CAPI_EXPORT
void TF_OpDefinitionBuilderDeprecated(struct TF_OpDefinitionBuilder *builder,
                                      int version,
                                      const char *explanation);

/**
 * Sets the function that gives the outputs' shapes, or refuses the inputs' through its status. It is called when a node
 * is added and whenever one is planned, on any thread. A run fails if the kernel's outputs contradict it.
 */
TF_CAPI_EXPORT
void TF_OpDefinitionBuilderSetShapeInferenceFunction(struct TF_OpDefinitionBuilder *builder,
                                                     void (*shape_inference_func)(struct TF_ShapeInferenceContext *ctx,
                                                                                  TF_Status *status));

/**
 * The number of inputs, with each tensor of a list counted.
 */
TF_CAPI_EXPORT int64_t TF_ShapeInferenceContextNumInputs(struct TF_ShapeInferenceContext *ctx);

/**
 * Makes a shape of unknown rank. Free it with `TF_DeleteShapeHandle`.
 */
TF_CAPI_EXPORT struct TF_ShapeHandle *TF_NewShapeHandle(void);

/**
 * Frees a shape. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_DeleteShapeHandle(struct TF_ShapeHandle *handle);

/**
 * Makes an unknown size. Free it with `TF_DeleteDimensionHandle`.
 */
TF_CAPI_EXPORT struct TF_DimensionHandle *TF_NewDimensionHandle(void);

/**
 * Frees a size. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_DeleteDimensionHandle(struct TF_DimensionHandle *handle);

/**
 * Sets `handle` to the shape of input `i`.
 */
TF_CAPI_EXPORT
void TF_ShapeInferenceContextGetInput(struct TF_ShapeInferenceContext *ctx,
                                      int i,
                                      struct TF_ShapeHandle *handle,
                                      TF_Status *status);

/**
 * Gives output `i` a copy of the shape.
 */
TF_CAPI_EXPORT
void TF_ShapeInferenceContextSetOutput(struct TF_ShapeInferenceContext *ctx,
                                       int i,
                                       struct TF_ShapeHandle *handle,
                                       TF_Status *status);

/**
 * Makes the shape of every output unknown.
 */
TF_CAPI_EXPORT void TF_ShapeInferenceContextSetUnknownShape(struct TF_ShapeInferenceContext *ctx, TF_Status *status);

/**
 * Makes the shape of a scalar. Free it with `TF_DeleteShapeHandle`.
 */
TF_CAPI_EXPORT struct TF_ShapeHandle *TF_ShapeInferenceContextScalar(struct TF_ShapeInferenceContext *_ctx);

/**
 * Makes the shape of a vector, whose size is unknown if it is `(size_t)-1`. Free it with `TF_DeleteShapeHandle`.
 */
TF_CAPI_EXPORT
struct TF_ShapeHandle *TF_ShapeInferenceContextVectorFromSize(struct TF_ShapeInferenceContext *_ctx,
                                                              size_t size);

/**
 * Writes an attribute that is a data type to `*val`.
 */
TF_CAPI_EXPORT
void TF_ShapeInferenceContext_GetAttrType(struct TF_ShapeInferenceContext *ctx,
                                          const char *attr_name,
                                          TF_DataType *val,
                                          TF_Status *status);

/**
 * The rank, or -1 if it is unknown.
 */
TF_CAPI_EXPORT
int64_t TF_ShapeInferenceContextRank(struct TF_ShapeInferenceContext *_ctx,
                                     struct TF_ShapeHandle *handle);

/**
 * 1 if the rank is known, otherwise 0.
 */
TF_CAPI_EXPORT
int TF_ShapeInferenceContextRankKnown(struct TF_ShapeInferenceContext *ctx,
                                      struct TF_ShapeHandle *handle);

/**
 * Sets `result` to the shape with this rank, or fails if it is known to have another.
 */
TF_CAPI_EXPORT
void TF_ShapeInferenceContextWithRank(struct TF_ShapeInferenceContext *_ctx,
                                      struct TF_ShapeHandle *handle,
                                      int64_t rank,
                                      struct TF_ShapeHandle *result,
                                      TF_Status *status);

/**
 * Sets `result` to the shape, or fails if its rank is known to be lower.
 */
TF_CAPI_EXPORT
void TF_ShapeInferenceContextWithRankAtLeast(struct TF_ShapeInferenceContext *_ctx,
                                             struct TF_ShapeHandle *handle,
                                             int64_t rank,
                                             struct TF_ShapeHandle *result,
                                             TF_Status *status);

/**
 * Sets `result` to the shape, or fails if its rank is known to be higher.
 */
TF_CAPI_EXPORT
void TF_ShapeInferenceContextWithRankAtMost(struct TF_ShapeInferenceContext *_ctx,
                                            struct TF_ShapeHandle *handle,
                                            int64_t rank,
                                            struct TF_ShapeHandle *result,
                                            TF_Status *status);

/**
 * Sets `result` to the size of dimension `i`, counted from the end if negative; unknown if there is none.
 */
TF_CAPI_EXPORT
void TF_ShapeInferenceContextDim(struct TF_ShapeInferenceContext *_ctx,
                                 struct TF_ShapeHandle *shape_handle,
                                 int64_t i,
                                 struct TF_DimensionHandle *result);

/**
 * Sets `result` to the dimensions from `start` up to `end`. Each is counted from the end if negative, and cut to the rank.
 */
TF_CAPI_EXPORT
void TF_ShapeInferenceContextSubshape(struct TF_ShapeInferenceContext *_ctx,
                                      struct TF_ShapeHandle *shape_handle,
                                      int64_t start,
                                      int64_t end,
                                      struct TF_ShapeHandle *result,
                                      TF_Status *status);

/**
 * Sets `result` to the dimensions of `first` followed by those of `second`.
 */
TF_CAPI_EXPORT
void TF_ShapeInferenceContextConcatenateShapes(struct TF_ShapeInferenceContext *_ctx,
                                               struct TF_ShapeHandle *first,
                                               struct TF_ShapeHandle *second,
                                               struct TF_ShapeHandle *result,
                                               TF_Status *status);

/**
 * 1 if the size is known, otherwise 0.
 */
TF_CAPI_EXPORT int TF_DimensionHandleValueKnown(struct TF_DimensionHandle *dim_handle);

/**
 * The size, or -1 if it is unknown.
 */
TF_CAPI_EXPORT int64_t TF_DimensionHandleValue(struct TF_DimensionHandle *dim_handle);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TENSORFLOW_C_OPS_H_ */
