/* Tensor handles: what they report, and who owns their memory. */

#include "eager_check.h"

static TFE_Context *context;

static void describing_a_handle(void) {
  TFE_TensorHandle *handle = matrix(2, 3, (float[]){1, 2, 3, 4, 5, 6});
  CHECK_EQ(TFE_TensorHandleDataType(handle), TF_FLOAT);
  CHECK_EQ(TFE_TensorHandleNumDims(handle, status), 2);
  CHECK_EQ(TFE_TensorHandleDim(handle, 1, status), 3);
  CHECK_EQ(TFE_TensorHandleNumElements(handle, status), 6);
  CHECK_EQ(TFE_TensorHandleDeviceMemorySize(handle, status), 24);
  CHECK_STR(TFE_TensorHandleDeviceName(handle, status), CPU(0));
  CHECK_STR(TFE_TensorHandleBackingDeviceName(handle, status), CPU(0));
  TFE_TensorHandleGetStatus(handle, status);
  CHECK_OK(status);

  TFE_TensorDebugInfo *info = TFE_TensorHandleTensorDebugInfo(handle, status);
  TFE_DeleteTensorHandle(handle);
  CHECK_EQ(TFE_TensorDebugInfoOnDeviceNumDims(info), 2);
  CHECK_EQ(TFE_TensorDebugInfoOnDeviceDim(info, 1), 3);
  TFE_DeleteTensorDebugInfo(info);
}

static void nothing_is_copied(void) {
  TF_Tensor *tensor = TFE_AllocateHostTensor(context, TF_FLOAT, (int64_t[]){2}, 1, status);
  CHECK_EQ(TF_TensorByteSize(tensor), 8);
  float *values = TF_TensorData(tensor);
  values[0] = 1;
  TFE_TensorHandle *handle = TFE_NewTensorHandleFromTensor(context, tensor, status);
  TF_DeleteTensor(tensor);
  TFE_TensorHandle *other = TFE_TensorHandleCopySharingTensor(handle, status);
  TFE_DeleteTensorHandle(handle);
  CHECK(TFE_TensorHandleDevicePointer(other, status) == values);

  tensor = resolve(other);
  CHECK(TF_TensorData(tensor) == values);
  values[1] = 2;
  TF_DeleteTensor(tensor);
  CHECK_FLOATS(other, 1, 2);
}

static void a_scalar_is_copied(void) {
  int32_t value = 7;
  TFE_TensorHandle *handle = TFE_NewTensorHandleFromScalar(TF_INT32, &value, sizeof value, status);
  value = 8;
  CHECK_EQ(take_handle(handle), 7);
}

static void count_release(void *data, size_t length, void *count) {
  CHECK(data && length == 8);
  ++*(int *)count;
}

static void lent_memory(void) {
  static _Alignas(64) float values[] = {0, 3, 4};
  int releases = 0;
  TFE_TensorHandle *handle = TFE_NewTensorHandleFromDeviceMemory(context, CPU(0), TF_FLOAT, (int64_t[]){2}, 1,
                                                                 values + 1, 8, count_release, &releases, status);
  CHECK(TFE_TensorHandleDevicePointer(handle, status) == values + 1);
  TFE_Op *op = new_op(context, "Neg", handle, NULL);
  TFE_DeleteTensorHandle(handle);
  CHECK_EQ(releases, 0);
  CHECK_FLOATS(run(op), -3, -4);
  CHECK(releases == 1 && values[1] == 3);

  CHECK(!TFE_NewTensorHandleFromDeviceMemory(context, "GPU:9", TF_FLOAT, (int64_t[]){2}, 1, values, 8, count_release,
                                             &releases, status));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "GPU:9");
  CHECK_EQ(releases, 2);
}

static const char LONG_TEXT[] = "a string that is too long to be stored in place";

/* As tfjs-node does, this frees the strings itself before it deletes the handle. */
static void check_and_free_strings(TFE_TensorHandle *handle) {
  TF_Tensor *tensor = resolve(handle);
  TF_TString *string = TF_TensorData(tensor);
  CHECK_STR(TF_TString_GetDataPointer(string), LONG_TEXT);
  TF_TString_Dealloc(string);
  TF_DeleteTensor(tensor);
  TFE_DeleteTensorHandle(handle);
}

static void the_caller_may_free_strings(void) {
  TF_Tensor *tensor = TF_AllocateTensor(TF_STRING, NULL, 0, sizeof(TF_TString));
  TF_TString_Init(TF_TensorData(tensor));
  TF_TString_Copy(TF_TensorData(tensor), LONG_TEXT, strlen(LONG_TEXT));
  TFE_TensorHandle *text = wrap(tensor);
  CHECK(!TFE_TensorHandleDevicePointer(text, status));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "string");
  check_and_free_strings(run(new_op(context, "Identity", text, NULL)));
  check_and_free_strings(text);
}

static void writing_a_result_leaves_the_constant(void) {
  TF_Tensor *value = int_scalar(5);
  for (int round = 0; round < 2; round++) {
    TFE_Op *op = new_op(context, "Const", NULL, NULL);
    TFE_OpSetAttrType(op, "dtype", TF_INT32);
    TFE_OpSetAttrTensor(op, "value", value, status);
    TFE_TensorHandle *result = run(op);
    CHECK_EQ(++*(int32_t *)TFE_TensorHandleDevicePointer(result, status), 6);
    TFE_DeleteTensorHandle(result);
  }
  TF_DeleteTensor(value);
}

static void a_handle_outlives_its_context(void) {
  TFE_Context *brief = new_context();
  TFE_TensorHandle *two = int_handle(2), *four = run(new_op(brief, "AddV2", two, two));
  TFE_DeleteContext(brief);
  CHECK_STR(TFE_TensorHandleDeviceName(four, status), CPU(0));
  CHECK_EQ(take_handle(four) + take_handle(two), 6);
}

static void bad_arguments(void) {
  CHECK(!TFE_TensorHandleResolve(NULL, status));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "Invalid handle");
  CHECK_EQ(TFE_TensorHandleNumDims(NULL, status), -1);
  CHECK(!TFE_TensorHandleDeviceName(NULL, status));
  CHECK(!TFE_TensorHandleCopySharingTensor(NULL, status));
  TFE_DeleteTensorHandle(NULL);
  CHECK_EQ(TFE_TensorHandleDataType(NULL), 0);
  CHECK(!TFE_NewTensorHandle(NULL, status));

  TFE_TensorHandle *scalar = int_handle(1);
  CHECK_EQ(TFE_TensorHandleDim(scalar, 0, status), -1);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "no dimension 0");
  TFE_DeleteTensorHandle(scalar);
  CHECK(!TFE_NewTensorHandleFromScalar(TF_DOUBLE, &(float){1}, sizeof(float), status));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "4 bytes");
  CHECK(!TFE_AllocateHostTensor(context, TF_FLOAT, (int64_t[]){-1}, 1, status));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "");
}

int main(void) {
  status = TF_NewStatus();
  context = new_context();
  describing_a_handle();
  nothing_is_copied();
  a_scalar_is_copied();
  lent_memory();
  the_caller_may_free_strings();
  writing_a_result_leaves_the_constant();
  a_handle_outlives_its_context();
  bad_arguments();
  TFE_DeleteContext(context);
  TF_DeleteStatus(status);
}
