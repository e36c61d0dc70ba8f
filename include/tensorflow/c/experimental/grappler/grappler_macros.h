/* The macros of grappler.h. Written by hand. */

#ifndef TENSORFLOW_C_EXPERIMENTAL_GRAPPLER_GRAPPLER_MACROS_H_
#define TENSORFLOW_C_EXPERIMENTAL_GRAPPLER_GRAPPLER_MACROS_H_

#include "tensorflow/c/c_api_macros.h"

/* The version of the interface. */
#define GO_MAJOR 0
#define GO_MINOR 0
#define GO_PATCH 1

#define TP_OPTIMIZER_CONFIGS_STRUCT_SIZE TF_OFFSET_OF_END(TP_OptimizerConfigs, scoped_allocator_optimization)
#define TP_OPTIMIZER_STRUCT_SIZE TF_OFFSET_OF_END(TP_Optimizer, destroy_func)
#define TP_OPTIMIZER_REGISTRATION_PARAMS_STRUCT_SIZE TF_OFFSET_OF_END(TP_OptimizerRegistrationParams, optimizer)

#endif /* TENSORFLOW_C_EXPERIMENTAL_GRAPPLER_GRAPPLER_MACROS_H_ */
