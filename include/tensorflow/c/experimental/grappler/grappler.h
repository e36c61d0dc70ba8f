/* Generated from src/capi by `make headers`. Do not edit. */

#ifndef TENSORFLOW_C_EXPERIMENTAL_GRAPPLER_GRAPPLER_H_
#define TENSORFLOW_C_EXPERIMENTAL_GRAPPLER_GRAPPLER_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/c_api.h"
#include "tensorflow/c/experimental/grappler/grappler_macros.h"

/**
 * A switch that may be left alone.
 */
typedef enum TF_TriState {
  /**
   * As it would be without the plugin.
   */
  TF_TriState_Default = 0,
  /**
   * Off.
   */
  TF_TriState_Off,
  /**
   * On.
   */
  TF_TriState_On,
} TF_TriState;

/**
 * All ops, and the functions of one graph.
 */
typedef struct TF_FunctionLibraryDefinition TF_FunctionLibraryDefinition;

/**
 * What is known of the tensors of an item's graph. Until `TF_InferStatically`, every list is empty.
 */
typedef struct TF_GraphProperties TF_GraphProperties;

/**
 * What a graph is asked to compute. It is valid during one call of `optimize_func`.
 */
typedef struct TF_GrapplerItem TF_GrapplerItem;

/**
 * The built-in optimisations that a plugin wants off, in sessions and contexts made after it is
 * loaded. The plugin runs before all of Millrace's, so only two switches have an effect:
 * `remapping` stops the fusion of nodes, and `constant_folding` stops every optimisation.
 */
typedef struct TP_OptimizerConfigs {
  size_t struct_size;
  void *ext;
  TF_TriState disable_model_pruning;
  TF_TriState implementation_selector;
  TF_TriState function_optimization;
  TF_TriState common_subgraph_elimination;
  TF_TriState arithmetic_optimization;
  TF_TriState debug_stripper;
  TF_TriState constant_folding;
  TF_TriState shape_optimization;
  TF_TriState auto_mixed_precision;
  TF_TriState auto_mixed_precision_onednn_bfloat16;
  TF_TriState auto_mixed_precision_mkl;
  TF_TriState pin_to_host_optimization;
  TF_TriState layout_optimizer;
  TF_TriState remapping;
  TF_TriState loop_optimization;
  TF_TriState dependency_optimization;
  TF_TriState auto_parallel;
  TF_TriState memory_optimization;
  TF_TriState scoped_allocator_optimization;
} TP_OptimizerConfigs;

/**
 * An optimiser's functions. Different threads may use different optimisers at once.
 */
typedef struct TP_Optimizer {
  size_t struct_size;
  void *ext;
  /**
   * Optional. Makes the state for the work on one graph.
   */
  void *(*create_func)(void);
  /**
   * Fills the empty buffer `optimized` with a `GraphDef` that computes the same as `graph`. If
   * it fails, or the result is not valid, the original is run and a warning is logged.
   */
  void (*optimize_func)(void *state,
                        const TF_Buffer *graph,
                        const struct TF_GrapplerItem *item,
                        TF_Buffer *optimized,
                        TF_Status *status);
  /**
   * Optional. Frees the state.
   */
  void (*destroy_func)(void *state);
} TP_Optimizer;

/**
 * What `TF_InitGraph` fills in. The sizes, the version and both pointers are set beforehand.
 */
typedef struct TP_OptimizerRegistrationParams {
  size_t struct_size;
  void *ext;
  int32_t major_version;
  int32_t minor_version;
  int32_t patch_version;
  /**
   * Each type may have one optimiser. Only that of "CPU" is ever called.
   */
  const char *device_type;
  struct TP_OptimizerConfigs *optimizer_configs;
  struct TP_Optimizer *optimizer;
} TP_OptimizerRegistrationParams;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Writes the `num_values` and `storage_size` that `TF_GetNodesToPreserveList` needs.
 */
TF_CAPI_EXPORT
void TF_GetNodesToPreserveListSize(const struct TF_GrapplerItem *item,
                                   int *num_values,
                                   size_t *storage_size,
                                   TF_Status *status);

/**
 * Lists the nodes that must keep their names and meanings: those fed, fetched or run, and a
 * function's arguments, results and effects. At most `num_values` names are copied to `storage`,
 * without NULs, and `values[i]` and `lengths[i]` are set to the place and length of each.
 */
TF_CAPI_EXPORT
void TF_GetNodesToPreserveList(const struct TF_GrapplerItem *item,
                               char **values,
                               size_t *lengths,
                               int num_values,
                               void *storage,
                               size_t storage_size,
                               TF_Status *status);

/**
 * Writes the `num_values` and `storage_size` that `TF_GetFetchNodesList` needs.
 */
TF_CAPI_EXPORT
void TF_GetFetchNodesListSize(const struct TF_GrapplerItem *item,
                              int *num_values,
                              size_t *storage_size,
                              TF_Status *status);

/**
 * Lists the fetched tensors, as "node:index", and then the nodes that are run, in the manner of
 * `TF_GetNodesToPreserveList`.
 */
TF_CAPI_EXPORT
void TF_GetFetchNodesList(const struct TF_GrapplerItem *item,
                          char **values,
                          size_t *lengths,
                          int num_values,
                          void *storage,
                          size_t storage_size,
                          TF_Status *status);

/**
 * Reads the functions of a `GraphDef`, or returns NULL if it cannot. Free the result with
 * `TF_DeleteFunctionLibraryDefinition`.
 */
TF_CAPI_EXPORT
struct TF_FunctionLibraryDefinition *TF_NewFunctionLibraryDefinition(const TF_Buffer *graph_buf,
                                                                     TF_Status *status);

/**
 * Frees a library. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_DeleteFunctionLibraryDefinition(struct TF_FunctionLibraryDefinition *fn_lib);

/**
 * Fills the empty buffer `buf` with the `OpDef` of the op or function `name`. `TF_NOT_FOUND` if
 * there is neither.
 */
TF_CAPI_EXPORT
void TF_LookUpOpDef(struct TF_FunctionLibraryDefinition *fn_lib,
                    const char *name,
                    TF_Buffer *buf,
                    TF_Status *s);

/**
 * Makes properties for an item's graph. Free them with `TF_DeleteGraphProperties`.
 */
TF_CAPI_EXPORT struct TF_GraphProperties *TF_NewGraphProperties(const struct TF_GrapplerItem *item);

/**
 * Frees properties. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_DeleteGraphProperties(struct TF_GraphProperties *graph_properties);

/**
 * Infers the shape of every tensor. A size that is not known is -1. A fed tensor may have any
 * shape, unless `assume_valid_feeds`. The last two flags add the values of `Const` nodes, and with
 * `aggressive_shape_inference` also the small values that follow from them.
 */
TF_CAPI_EXPORT
void TF_InferStatically(struct TF_GraphProperties *graph_properties,
                        unsigned char assume_valid_feeds,
                        unsigned char aggressive_shape_inference,
                        unsigned char include_input_tensor_values,
                        unsigned char include_output_tensor_values,
                        TF_Status *s);

/**
 * Writes how many tensors the node `name` reads, which is 0 if there is no such node.
 */
TF_CAPI_EXPORT
void TF_GetInputPropertiesListSize(struct TF_GraphProperties *graph_properties,
                                   const char *name,
                                   int *num_values,
                                   TF_Status *status);

/**
 * Writes how many tensors the node `name` makes, which is 0 if there is no such node.
 */
TF_CAPI_EXPORT
void TF_GetOutputPropertiesListSize(struct TF_GraphProperties *graph_properties,
                                    const char *name,
                                    int *num_values,
                                    TF_Status *status);

/**
 * Fills at most `num_values` empty buffers, each with the `OpInfo.TensorProperties` of one input
 * of the node `name`.
 */
TF_CAPI_EXPORT
void TF_GetInputPropertiesList(struct TF_GraphProperties *graph_properties,
                               const char *name,
                               TF_Buffer **properties,
                               int num_values,
                               TF_Status *status);

/**
 * Like `TF_GetInputPropertiesList`, for the node's outputs.
 */
TF_CAPI_EXPORT
void TF_GetOutputPropertiesList(struct TF_GraphProperties *graph_properties,
                                const char *name,
                                TF_Buffer **properties,
                                int num_values,
                                TF_Status *status);

/**
 * The function that a plugin defines, and `TF_LoadPluggableDeviceLibrary` calls.
 */
TF_CAPI_EXPORT void TF_InitGraph(struct TP_OptimizerRegistrationParams *params, TF_Status *status);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TENSORFLOW_C_EXPERIMENTAL_GRAPPLER_GRAPPLER_H_ */
