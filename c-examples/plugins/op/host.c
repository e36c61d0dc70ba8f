/* Loads the plugin named by its argument, and runs its op in a session and eagerly. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"

static TF_Status *status;

static void check(void) {
  if (TF_GetCode(status) != TF_OK) {
    fprintf(stderr, "%s\n", TF_Message(status));
    exit(1);
  }
}

static TF_Tensor *tensor_of(TF_DataType type, const int64_t *dims, int rank, const void *values, size_t size) {
  TF_Tensor *tensor = TF_AllocateTensor(type, dims, rank, size);
  memcpy(TF_TensorData(tensor), values, size);
  return tensor;
}

static void run_in_session(void) {
  const int64_t dims[] = {2, 3};
  TF_Graph *graph = TF_NewGraph();
  TF_OperationDescription *desc = TF_NewOperation(graph, "Placeholder", "x");
  TF_SetAttrType(desc, "dtype", TF_FLOAT);
  TF_SetAttrShape(desc, "shape", dims, 2);
  TF_Output x = {TF_FinishOperation(desc, status), 0};
  desc = TF_NewOperation(graph, "RowSums", "sums");
  TF_AddInput(desc, x);
  TF_SetAttrFloat(desc, "scale", 0.5f);
  TF_Output sums = {TF_FinishOperation(desc, status), 0};
  check();
  int64_t length;
  TF_GraphGetTensorShape(graph, sums, &length, 1, status);
  check();
  printf("inferred shape: [%d]\n", (int)length);

  desc = TF_NewOperation(graph, "RowSums", "of_a_vector");
  TF_AddInput(desc, sums);
  TF_FinishOperation(desc, status);
  printf("a vector in a graph: code %d\n", (int)TF_GetCode(status));

  TF_SessionOptions *options = TF_NewSessionOptions();
  TF_Session *session = TF_NewSession(graph, options, status);
  check();
  const float values[] = {1, 2, 3, 4, 5, 6};
  TF_Tensor *input = tensor_of(TF_FLOAT, dims, 2, values, sizeof values), *output;
  TF_SessionRun(session, NULL, &x, &input, 1, &sums, &output, 1, NULL, 0, NULL, status);
  check();
  const float *result = TF_TensorData(output);
  printf("session: %g %g\n", result[0], result[1]);
  TF_DeleteTensor(input);
  TF_DeleteTensor(output);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
}

static void run_eagerly(TFE_Context *context, int rank) {
  const double values[] = {0.25, 0.5};
  TF_Tensor *input = tensor_of(TF_DOUBLE, (int64_t[]){2, 1}, rank, values, sizeof values);
  TFE_TensorHandle *x = TFE_NewTensorHandle(input, status), *sums = NULL;
  TFE_Op *op = TFE_NewOp(context, "RowSums", status);
  check();
  TFE_OpAddInput(op, x, status);
  TFE_Execute(op, &sums, &(int){1}, status);
  if (TF_GetCode(status) == TF_OK) {
    TF_Tensor *output = TFE_TensorHandleResolve(sums, status);
    const double *result = TF_TensorData(output);
    printf("eager, rank %d: %g %g\n", rank, result[0], result[1]);
    TF_DeleteTensor(output);
  } else {
    printf("eager, rank %d: code %d\n", rank, (int)TF_GetCode(status));
  }
  TFE_DeleteOp(op);
  TFE_DeleteTensorHandle(sums);
  TFE_DeleteTensorHandle(x);
  TF_DeleteTensor(input);
}

int main(int argc, char **argv) {
  if (argc != 2) return fprintf(stderr, "usage: %s PLUGIN\n", argv[0]), 2;
  status = TF_NewStatus();
  TF_Library *library = TF_LoadLibrary(argv[1], status);
  check();
  printf("op list: %zu bytes\n", TF_GetOpList(library).length);
  TF_DeleteLibraryHandle(library);

  run_in_session();
  TFE_ContextOptions *options = TFE_NewContextOptions();
  TFE_Context *context = TFE_NewContext(options, status);
  check();
  run_eagerly(context, 2);
  run_eagerly(context, 1);
  TFE_DeleteContext(context);
  TFE_DeleteContextOptions(options);
  TF_DeleteStatus(status);
  return 0;
}
