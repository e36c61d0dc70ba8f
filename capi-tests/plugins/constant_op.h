/* For the libraries that plugin_library.c loads. Like most plugins, they ignore the statuses. */

#include "tensorflow/c/kernels.h"
#include "tensorflow/c/ops.h"

static inline void give_answer(void *kernel, TF_OpKernelContext *ctx) {
  (void)kernel;
  TF_Tensor *answer = TF_AllocateOutput(ctx, 0, TF_INT32, NULL, 0, sizeof(int32_t), NULL);
  *(int32_t *)TF_TensorData(answer) = 42;
  TF_DeleteTensor(answer);
}

/* Registers an op that gives 42, and its kernel. */
static inline void constant_op(const char *name, const char *output) {
  TF_OpDefinitionBuilder *op = TF_NewOpDefinitionBuilder(name);
  TF_OpDefinitionBuilderAddOutput(op, output);
  TF_RegisterOpDefinition(op, NULL);
  TF_RegisterKernelBuilder(name, TF_NewKernelBuilder(name, "CPU", NULL, give_answer, NULL), NULL);
}
