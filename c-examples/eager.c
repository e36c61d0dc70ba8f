/* Computes relu(x * w) one op at a time, without a graph. It uses only TensorFlow's standard C API. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/eager/c_api.h"

static TF_Status *status;

static void check(const char *what) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s: %s\n", what, TF_Message(status));
  exit(1);
}

static TFE_TensorHandle *matrix(int64_t rows, int64_t columns, const float *values) {
  size_t bytes = rows * columns * sizeof *values;
  TF_Tensor *tensor = TF_AllocateTensor(TF_FLOAT, (int64_t[]){rows, columns}, 2, bytes);
  memcpy(TF_TensorData(tensor), values, bytes);
  TFE_TensorHandle *handle = TFE_NewTensorHandle(tensor, status);
  check("TFE_NewTensorHandle");
  TF_DeleteTensor(tensor); /* The handle keeps the elements. */
  return handle;
}

/* Runs an op with one output, and frees its inputs. Its type attribute follows from them. */
static TFE_TensorHandle *run(TFE_Context *context, const char *name, TFE_TensorHandle **inputs, int input_count) {
  TFE_Op *op = TFE_NewOp(context, name, status);
  check(name);
  for (int i = 0; i < input_count; i++) {
    TFE_OpAddInput(op, inputs[i], status);
    check(name);
    TFE_DeleteTensorHandle(inputs[i]);
  }
  TFE_TensorHandle *output;
  int output_count = 1;
  TFE_Execute(op, &output, &output_count, status);
  check(name);
  TFE_DeleteOp(op);
  return output;
}

int main(void) {
  status = TF_NewStatus();
  TFE_ContextOptions *options = TFE_NewContextOptions();
  TFE_Context *context = TFE_NewContext(options, status);
  check("TFE_NewContext");
  TFE_DeleteContextOptions(options);

  TFE_TensorHandle *factors[] = {matrix(1, 2, (float[]){1, 2}), matrix(2, 3, (float[]){1, -2, 3, 4, -5, 6})};
  TFE_TensorHandle *product = run(context, "MatMul", factors, 2);
  TFE_TensorHandle *result = run(context, "Relu", &product, 1);

  TF_Tensor *tensor = TFE_TensorHandleResolve(result, status);
  check("TFE_TensorHandleResolve");
  const float *y = TF_TensorData(tensor);
  printf("relu(x * w) = [%g, %g, %g]\n", y[0], y[1], y[2]);
  int is_right = y[0] == 9 && y[1] == 0 && y[2] == 15;

  TF_DeleteTensor(tensor);
  TFE_DeleteTensorHandle(result);
  TFE_DeleteContext(context);
  TF_DeleteStatus(status);
  return !is_right;
}
