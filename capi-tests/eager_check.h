/* Making handles and running ops, for the tests of the eager API. */

#ifndef CAPI_TESTS_EAGER_CHECK_H_
#define CAPI_TESTS_EAGER_CHECK_H_

#include "graph_check.h"
#include "tensorflow/c/c_api_experimental.h"
#include "tensorflow/c/eager/c_api_experimental.h"

#define TASK "/job:localhost/replica:0/task:0"
#define CPU(number) TASK "/device:CPU:" #number

/* Each thread makes its own. */
static _Thread_local TF_Status *status;

/* Makes a context, and frees the options. */
static inline TFE_Context *context_with(TFE_ContextOptions *options) {
  TFE_Context *context = TFE_NewContext(options, status);
  CHECK_OK(status);
  TFE_DeleteContextOptions(options);
  return context;
}

static inline TFE_Context *new_context(void) { return context_with(TFE_NewContextOptions()); }

/* Makes a handle, and frees the tensor. */
static inline TFE_TensorHandle *wrap(TF_Tensor *tensor) {
  TFE_TensorHandle *handle = TFE_NewTensorHandle(tensor, status);
  CHECK_OK(status);
  TF_DeleteTensor(tensor);
  return handle;
}

static inline TFE_TensorHandle *int_handle(int32_t value) { return wrap(int_scalar(value)); }

static inline TFE_TensorHandle *matrix(int64_t rows, int64_t columns, const float *values) {
  TF_Tensor *tensor = TF_AllocateTensor(TF_FLOAT, (int64_t[]){rows, columns}, 2, rows * columns * sizeof *values);
  memcpy(TF_TensorData(tensor), values, TF_TensorByteSize(tensor));
  return wrap(tensor);
}

static inline TF_Tensor *resolve(TFE_TensorHandle *handle) {
  TF_Tensor *tensor = TFE_TensorHandleResolve(handle, status);
  CHECK_OK(status);
  return tensor;
}

/* The value of an int32 scalar, whose handle is freed. */
static inline int32_t take_handle(TFE_TensorHandle *handle) {
  int32_t value = take_int(resolve(handle));
  TFE_DeleteTensorHandle(handle);
  return value;
}

/* The handle holds these floats. It is freed. */
#define CHECK_FLOATS(handle, ...)                                        \
  do {                                                                   \
    const float expected_[] = {__VA_ARGS__};                             \
    TFE_TensorHandle *handle_ = (handle);                                \
    TF_Tensor *tensor_ = resolve(handle_);                               \
    CHECK(TF_TensorByteSize(tensor_) == sizeof expected_);               \
    CHECK(!memcmp(TF_TensorData(tensor_), expected_, sizeof expected_)); \
    TF_DeleteTensor(tensor_);                                            \
    TFE_DeleteTensorHandle(handle_);                                     \
  } while (0)

static inline void add_input(TFE_Op *op, TFE_TensorHandle *input) {
  TFE_OpAddInput(op, input, status);
  CHECK_OK(status);
}

/* Starts an op with the inputs that are not NULL. */
static inline TFE_Op *new_op(TFE_Context *context, const char *name, TFE_TensorHandle *x, TFE_TensorHandle *y) {
  TFE_Op *op = TFE_NewOp(context, name, status);
  CHECK_OK(status);
  if (x) add_input(op, x);
  if (y) add_input(op, y);
  return op;
}

/* Executes and frees an op with at most one output, and leaves the outcome in `status`. */
static inline TFE_TensorHandle *attempt(TFE_Op *op) {
  TFE_TensorHandle *output = NULL;
  TFE_Execute(op, &output, &(int){1}, status);
  TFE_DeleteOp(op);
  return output;
}

/* The same, for an op that must succeed. */
static inline TFE_TensorHandle *run(TFE_Op *op) {
  TFE_TensorHandle *output = attempt(op);
  CHECK_OK(status);
  return output;
}

#define CHECK_FAILS(op, code, fragment)   \
  do {                                    \
    CHECK(!attempt(op));                  \
    CHECK_STATUS(status, code, fragment); \
  } while (0)

static inline void set_string(TFE_Op *op, const char *name, const char *value) {
  TFE_OpSetAttrString(op, name, value, strlen(value));
}

/* Starts to make the handle of an int32 scalar variable. */
static inline TFE_Op *variable_op(TFE_Context *context, const char *name) {
  TFE_Op *op = new_op(context, "VarHandleOp", NULL, NULL);
  TFE_OpSetAttrType(op, "dtype", TF_INT32);
  TFE_OpSetAttrShape(op, "shape", NULL, 0, status);
  set_string(op, "shared_name", name);
  return op;
}

/* Runs AssignVariableOp or one like it. */
static inline void update(TFE_Context *context, const char *name, TFE_TensorHandle *variable, int32_t value) {
  TFE_TensorHandle *operand = int_handle(value);
  run(new_op(context, name, variable, operand));
  TFE_DeleteTensorHandle(operand);
}

static inline TFE_Op *read_op(TFE_Context *context, TFE_TensorHandle *variable) {
  TFE_Op *op = new_op(context, "ReadVariableOp", variable, NULL);
  TFE_OpSetAttrType(op, "dtype", TF_INT32);
  return op;
}

/* Adds the whole of `body` to the context as a function, and frees the graph. */
static inline void define(TFE_Context *context, const char *name, TF_Graph *body, int input_count,
                          const TF_Output *inputs, TF_Output result) {
  TF_Function *function =
      TF_GraphToFunction(body, name, 0, -1, NULL, input_count, inputs, 1, &result, NULL, NULL, NULL, status);
  CHECK_OK(status);
  TFE_ContextAddFunction(context, function, status);
  CHECK_OK(status);
  TF_DeleteFunction(function);
  TF_DeleteGraph(body);
}

/* Defines `name(x)` as `op(x, operand)`, on int32. */
static inline void define_with_constant(TFE_Context *context, const char *name, const char *op, int32_t operand) {
  TF_Graph *body = TF_NewGraph();
  TF_Output x = placeholder(body, "x", TF_INT32);
  define(context, name, body, 1, &x, apply(body, op, "y", x, int_constant(body, "operand", operand)));
}

/* Starts a loop over one value, with two of the context's functions. */
static inline TFE_Op *while_op(TFE_Context *context, const char *condition, const char *body, TFE_TensorHandle *x) {
  TFE_Op *op = new_op(context, "While", NULL, NULL);
  TFE_OpAddInputList(op, &x, 1, status);
  TFE_OpSetAttrFunctionName(op, "cond", condition, strlen(condition));
  TFE_OpSetAttrFunctionName(op, "body", body, strlen(body));
  return op;
}

#endif /* CAPI_TESTS_EAGER_CHECK_H_ */
