/* Ops that ask for much, for the tests of limits and of the memory budget. */

#ifndef CAPI_TESTS_LIMITS_CHECK_H_
#define CAPI_TESTS_LIMITS_CHECK_H_

#include "eager_check.h"
#include "millrace/millrace.h"

/* Starts an op with the inputs that are not NULL, and frees their handles. */
static inline TFE_Op *op_taking(TFE_Context *context, const char *name, TFE_TensorHandle *x, TFE_TensorHandle *y) {
  TFE_Op *op = new_op(context, name, x, y);
  TFE_DeleteTensorHandle(x);
  TFE_DeleteTensorHandle(y);
  return op;
}

static inline TFE_TensorHandle *sizes_handle(const int64_t *sizes, int64_t count) {
  TF_Tensor *tensor = TF_AllocateTensor(TF_INT64, &count, 1, count * sizeof *sizes);
  memcpy(TF_TensorData(tensor), sizes, count * sizeof *sizes);
  return wrap(tensor);
}

static inline TFE_TensorHandle *string_handle(const char *bytes, size_t length) {
  TF_Tensor *tensor = TF_AllocateTensor(TF_STRING, NULL, 0, sizeof(TF_TString));
  TF_StringInit(TF_TensorData(tensor));
  TF_StringCopy(TF_TensorData(tensor), bytes, length);
  return wrap(tensor);
}

/* Starts to make a float tensor of ones. */
static inline TFE_Op *fill(TFE_Context *context, const int64_t *dims, int rank) {
  TF_Tensor *one = TF_AllocateTensor(TF_FLOAT, NULL, 0, sizeof(float));
  *(float *)TF_TensorData(one) = 1;
  return op_taking(context, "Fill", sizes_handle(dims, rank), wrap(one));
}

#endif /* CAPI_TESTS_LIMITS_CHECK_H_ */
