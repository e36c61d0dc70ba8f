/* Defining ops and writing kernels, for the tests of plugins. */

#ifndef CAPI_TESTS_KERNEL_CHECK_H_
#define CAPI_TESTS_KERNEL_CHECK_H_

#include "eager_check.h"
#include "tensorflow/c/kernels_experimental.h"
#include "tensorflow/c/ops.h"

typedef void *Create(TF_OpKernelConstruction *);
typedef void Compute(void *, TF_OpKernelContext *);

/* A status for kernels, which run inside a call that has the thread's `status`. */
static inline TF_Status *inner(void) {
  static _Thread_local TF_Status *own;
  return own ? own : (own = TF_NewStatus());
}

/* Starts an op from specs such as "a T: type|i x: T|o y: T": attributes, inputs and outputs. */
static inline TF_OpDefinitionBuilder *op_with(const char *name, const char *specs) {
  TF_OpDefinitionBuilder *builder = TF_NewOpDefinitionBuilder(name);
  char *copy = strdup(specs), *rest = copy;
  for (char *spec; (spec = strsep(&rest, "|")) && *spec;) {
    if (*spec == 'a') TF_OpDefinitionBuilderAddAttr(builder, spec + 2);
    if (*spec == 'i') TF_OpDefinitionBuilderAddInput(builder, spec + 2);
    if (*spec == 'o') TF_OpDefinitionBuilderAddOutput(builder, spec + 2);
  }
  free(copy);
  return builder;
}

static inline void register_op(TF_OpDefinitionBuilder *builder) {
  TF_RegisterOpDefinition(builder, inner());
  CHECK_OK(inner());
}

static inline void stateful_op(const char *name, const char *specs) {
  TF_OpDefinitionBuilder *builder = op_with(name, specs);
  TF_OpDefinitionBuilderSetIsStateful(builder, true);
  register_op(builder);
}

static inline void register_kernel(TF_KernelBuilder *builder) {
  TF_RegisterKernelBuilder("test", builder, inner());
  CHECK_OK(inner());
}

static inline TF_KernelBuilder *kernel_for(const char *op, Compute *compute) {
  return TF_NewKernelBuilder(op, "CPU", NULL, compute, NULL);
}

/* A stateful op with a kernel that has no state. */
static inline void plug(const char *name, const char *specs, Compute *compute) {
  stateful_op(name, specs);
  register_kernel(kernel_for(name, compute));
}

static inline int32_t *ints_of(const TF_Tensor *tensor) { return (int32_t *)TF_TensorData(tensor); }

static inline TF_Tensor *input_of(TF_OpKernelContext *ctx, int i) {
  TF_Tensor *tensor = NULL;
  TF_GetInput(ctx, i, &tensor, inner());
  CHECK_OK(inner());
  return tensor;
}

static inline int32_t input_int(TF_OpKernelContext *ctx, int i) { return take_int(input_of(ctx, i)); }

static inline void output_int(TF_OpKernelContext *ctx, int i, int32_t value) {
  TF_Tensor *tensor = TF_AllocateOutput(ctx, i, TF_INT32, NULL, 0, sizeof value, inner());
  CHECK_OK(inner());
  *ints_of(tensor) = value;
  TF_DeleteTensor(tensor);
}

static inline int view_is(TF_StringView view, const char *text) {
  return view.len == strlen(text) && !memcmp(view.data, text, view.len);
}

/* Whether the buffer, which is freed, holds the bytes of `text`. */
static inline int take_mentions(TF_Buffer *buffer, const char *text) {
  int found = mentions(buffer, text);
  TF_DeleteBuffer(buffer);
  return found;
}

static inline TF_Output node(TF_OperationDescription *desc) { return out(finish(desc), 0); }

static inline TF_Output source(TF_Graph *graph, const char *op, const char *name) {
  return node(TF_NewOperation(graph, op, name));
}

/* Computes `y` from `value`, which is fed to `x` and freed, and leaves the outcome in `status`. */
static inline TF_Tensor *try_with(TF_Session *session, TF_Output x, TF_Tensor *value, TF_Output y) {
  TF_Tensor *result = NULL;
  TF_SessionRun(session, NULL, &x, &value, value != NULL, &y, &result, 1, NULL, 0, NULL, status);
  TF_DeleteTensor(value);
  return result;
}

static inline TF_Tensor *try_fetch(TF_Session *session, TF_Output y) { return try_with(session, y, NULL, y); }

static inline void try_target(TF_Session *session, const TF_Operation *target) {
  TF_SessionRun(session, NULL, NULL, NULL, 0, NULL, NULL, 0, &target, 1, NULL, status);
}

static inline TF_Tensor *int_range(int64_t count) {
  TF_Tensor *tensor = TF_AllocateTensor(TF_INT32, &count, 1, count * sizeof(int32_t));
  for (int i = 0; i < count; i++) ints_of(tensor)[i] = i;
  return tensor;
}

#endif /* CAPI_TESTS_KERNEL_CHECK_H_ */
