/* Builds small graphs for the C tests. */

#ifndef CAPI_TESTS_GRAPH_CHECK_H_
#define CAPI_TESTS_GRAPH_CHECK_H_

#include "check.h"

static inline TF_Output out(TF_Operation *oper, int index) { return (TF_Output){oper, index}; }

static inline int same_output(TF_Output a, TF_Output b) { return a.oper == b.oper && a.index == b.index; }

/* Whether the bytes of `text` are somewhere in the buffer. */
static inline int mentions(const TF_Buffer *buffer, const char *text) {
  return memmem(buffer->data, buffer->length, text, strlen(text)) != NULL;
}

/* Finishes an operation that must be valid. */
static inline TF_Operation *finish(TF_OperationDescription *desc) {
  TF_Status *status = TF_NewStatus();
  TF_Operation *oper = TF_FinishOperation(desc, status);
  CHECK_OK(status);
  TF_DeleteStatus(status);
  return oper;
}

/* Finishes an operation that must be refused. */
#define CHECK_REFUSED(desc, code, fragment)    \
  do {                                         \
    TF_Status *refusal = TF_NewStatus();       \
    CHECK(!TF_FinishOperation(desc, refusal)); \
    CHECK_STATUS(refusal, code, fragment);     \
    TF_DeleteStatus(refusal);                  \
  } while (0)

static inline TF_Output placeholder(TF_Graph *graph, const char *name, TF_DataType dtype) {
  TF_OperationDescription *desc = TF_NewOperation(graph, "Placeholder", name);
  TF_SetAttrType(desc, "dtype", dtype);
  return out(finish(desc), 0);
}

static inline TF_Tensor *int_scalar(int32_t value) {
  TF_Tensor *tensor = TF_AllocateTensor(TF_INT32, NULL, 0, sizeof value);
  memcpy(TF_TensorData(tensor), &value, sizeof value);
  return tensor;
}

static inline TF_Output int_constant(TF_Graph *graph, const char *name, int32_t value) {
  TF_Status *status = TF_NewStatus();
  TF_Tensor *tensor = int_scalar(value);
  TF_OperationDescription *desc = TF_NewOperation(graph, "Const", name);
  TF_SetAttrType(desc, "dtype", TF_INT32);
  TF_SetAttrTensor(desc, "value", tensor, status);
  CHECK_OK(status);
  TF_DeleteTensor(tensor);
  TF_DeleteStatus(status);
  return out(finish(desc), 0);
}

/* Starts an operation with one input. */
static inline TF_OperationDescription *unary(TF_Graph *graph, const char *op, const char *name, TF_Output x) {
  TF_OperationDescription *desc = TF_NewOperation(graph, op, name);
  TF_AddInput(desc, x);
  return desc;
}

/* Starts an operation with two inputs. */
static inline TF_OperationDescription *binary(TF_Graph *graph, const char *op, const char *name, TF_Output x,
                                              TF_Output y) {
  TF_OperationDescription *desc = unary(graph, op, name, x);
  TF_AddInput(desc, y);
  return desc;
}

static inline int count_operations(TF_Graph *graph) {
  int count = 0;
  for (size_t pos = 0; TF_GraphNextOperation(graph, &pos);) count++;
  return count;
}

static inline TF_Session *open_session(TF_Graph *graph) {
  TF_Status *status = TF_NewStatus();
  TF_SessionOptions *options = TF_NewSessionOptions();
  TF_Session *session = TF_NewSession(graph, options, status);
  CHECK_OK(status);
  TF_DeleteSessionOptions(options);
  TF_DeleteStatus(status);
  return session;
}

static inline void end_session(TF_Session *session) {
  TF_Status *status = TF_NewStatus();
  TF_DeleteSession(session, status);
  CHECK_OK(status);
  TF_DeleteStatus(status);
}

/* The value of an int32 scalar, which is freed. */
static inline int32_t take_int(TF_Tensor *tensor) {
  CHECK(tensor && TF_TensorType(tensor) == TF_INT32 && TF_NumDims(tensor) == 0);
  int32_t value = *(int32_t *)TF_TensorData(tensor);
  TF_DeleteTensor(tensor);
  return value;
}

/* Computes an int32 scalar that needs no feed. */
static inline int32_t fetch_int(TF_Session *session, TF_Output output) {
  TF_Status *status = TF_NewStatus();
  TF_Tensor *result;
  TF_SessionRun(session, NULL, NULL, NULL, 0, &output, &result, 1, NULL, 0, NULL, status);
  CHECK_OK(status);
  TF_DeleteStatus(status);
  return take_int(result);
}

/* The same, in a session of its own. */
static inline int32_t compute_int(TF_Graph *graph, TF_Output output) {
  TF_Session *session = open_session(graph);
  int32_t value = fetch_int(session, output);
  end_session(session);
  return value;
}

/* The first output of a new operation with two inputs. */
static inline TF_Output apply(TF_Graph *graph, const char *op, const char *name, TF_Output x, TF_Output y) {
  return out(finish(binary(graph, op, name, x, y)), 0);
}

#endif /* CAPI_TESTS_GRAPH_CHECK_H_ */
