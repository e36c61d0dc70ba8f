/* The settings of a context, its logical CPUs, and where ops run. */

#include <pthread.h>
#include <unistd.h>

#include "eager_check.h"

/* A ConfigProto with device_count { key: "CPU" value: 3 }. */
static const char THREE_CPUS[] = "\x0a\x07\x0a\x03" "CPU\x10\x03";

static TFE_Context *context;
static TFE_TensorHandle *one;

static int count_devices(TFE_Context *of, const char *last) {
  TF_DeviceList *devices = TFE_ContextListDevices(of, status);
  int count = TF_DeviceListCount(devices);
  CHECK_STR(TF_DeviceListName(devices, count - 1, status), last);
  CHECK_STR(TF_DeviceListType(devices, count - 1, status), "CPU");
  TF_DeleteDeviceList(devices);
  return count;
}

static TFE_Op *on(const char *device, TFE_Op *op) {
  TFE_OpSetDevice(op, device, status);
  CHECK_OK(status);
  return op;
}

/* The handle's device; the handle is freed. */
static int take_device(TFE_TensorHandle *handle) {
  int id = TFE_TensorHandleDeviceID(handle, status);
  TFE_DeleteTensorHandle(handle);
  return id;
}

static void listing_devices(void) {
  CHECK_EQ(count_devices(context, CPU(2)), 3);
  TFE_Context *plain = new_context();
  CHECK_EQ(count_devices(plain, CPU(0)), 1);
  TFE_SetLogicalCpuDevices(plain, 2, TASK, status);
  CHECK_OK(status);
  CHECK_EQ(count_devices(plain, CPU(1)), 2);
  TFE_SetLogicalCpuDevices(plain, 2, TASK, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "CPU:1");

  TF_Buffer *task = TF_NewBuffer();
  TFE_HostAddressSpace(plain, task);
  CHECK(task->length == strlen(TASK) && mentions(task, TASK));
  CHECK_EQ(TFE_GetContextId(plain), 0);
  TF_DeleteBuffer(task);
  TFE_DeleteContext(plain);
}

static void asking_for_a_device(void) {
  TFE_Op *op = new_op(context, "Neg", one, NULL);
  CHECK_STR(TFE_OpGetDevice(op, status), "");
  CHECK_STR(TFE_OpGetDevice(on("/cpu:2", op), status), "/device:CPU:2");
  TFE_OpSetDevice(op, "cheese", status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "Malformed");
  TFE_TensorHandle *result;
  TFE_Execute(on("/device:CPU:2", op), &result, &(int){1}, status);
  CHECK_STR(TFE_OpGetDevice(op, status), CPU(2));
  TFE_DeleteOp(op);
  CHECK_STR(TFE_TensorHandleDeviceName(result, status), CPU(2));
  CHECK_STR(TFE_TensorHandleDeviceType(result, status), "CPU");
  CHECK_EQ(take_device(result), 2);

  CHECK_FAILS(on("/gpu:0", new_op(context, "Neg", one, NULL)), TF_INVALID_ARGUMENT, "Could not satisfy");
  TFE_ContextSetSoftDevicePlacement(context, 1, status);
  CHECK_EQ(take_device(run(on("/gpu:0", new_op(context, "Neg", one, NULL)))), 0);
}

static void an_op_follows_its_resource(void) {
  TFE_TensorHandle *variable = run(on(CPU(1), variable_op(context, "v")));
  update(context, "AssignVariableOp", variable, 3);
  CHECK_EQ(take_device(run(read_op(context, variable))), 1);
  TFE_DeleteTensorHandle(variable);
}

static void *policy_of_another_thread(void *policy) {
  *(int *)policy = TFE_ContextGetDevicePlacementPolicy(context);
  return NULL;
}

static void inputs_on_another_device(void) {
  TFE_TensorHandle *near = matrix(1, 1, (float[]){2});
  TFE_TensorHandle *far = TFE_TensorHandleCopyToDevice(near, context, "CPU:1", status);
  CHECK_STR(TFE_TensorHandleBackingDeviceName(far, status), CPU(1));
  CHECK(!TFE_TensorHandleCopyToDevice(near, context, "CPU:3", status));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "CPU:3");

  CHECK_EQ(TFE_ContextGetDevicePlacementPolicy(context), TFE_DEVICE_PLACEMENT_SILENT_FOR_INT32);
  CHECK_FAILS(on(CPU(0), new_op(context, "Mul", near, far)), TF_INVALID_ARGUMENT, "conflicting devices");
  CHECK_EQ(take_handle(run(on(CPU(1), new_op(context, "Neg", one, NULL)))), -1);
  TFE_ContextSetThreadLocalDevicePlacementPolicy(context, TFE_DEVICE_PLACEMENT_EXPLICIT);
  CHECK_FAILS(on(CPU(1), new_op(context, "Neg", one, NULL)), TF_INVALID_ARGUMENT, "conflicting devices");
  TFE_ContextSetThreadLocalDevicePlacementPolicy(context, TFE_DEVICE_PLACEMENT_SILENT);
  CHECK_FLOATS(run(new_op(context, "Mul", near, far)), 4);

  pthread_t thread;
  int policy;
  CHECK(!pthread_create(&thread, NULL, policy_of_another_thread, &policy) && !pthread_join(thread, NULL));
  CHECK_EQ(policy, TFE_DEVICE_PLACEMENT_SILENT_FOR_INT32);
  TFE_DeleteTensorHandle(near);
  TFE_DeleteTensorHandle(far);
}

static void packed_handles(void) {
  TFE_TensorHandle *parts[] = {run(on(CPU(0), variable_op(context, "a"))), run(on(CPU(1), variable_op(context, "b")))};
  update(context, "AssignVariableOp", parts[0], 10);
  update(context, "AssignVariableOp", parts[1], 11);
  TFE_TensorHandle *packed = TFE_CreatePackedTensorHandle(context, parts, &(int){2}, status);
  CHECK_STR(TFE_TensorHandleDeviceType(packed, status), "COMPOSITE");
  CHECK_EQ(take_handle(run(on(CPU(1), read_op(context, packed)))), 11);
  CHECK_EQ(take_handle(run(on(CPU(0), read_op(context, packed)))), 10);
  CHECK_FAILS(on(CPU(2), read_op(context, packed)), TF_INVALID_ARGUMENT, "");
  CHECK(!TFE_CreatePackedTensorHandle(context, parts, &(int){0}, status));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "");
  TFE_DeleteTensorHandle(packed);
  for (int i = 0; i < COUNT(parts); i++) TFE_DeleteTensorHandle(parts[i]);
}

static void logging_placement(void) {
  FILE *log = tmpfile();
  int original = dup(STDERR_FILENO);
  dup2(fileno(log), STDERR_FILENO);
  TFE_ContextSetLogDevicePlacement(context, 1, status);
  TFE_DeleteTensorHandle(attempt(on(CPU(2), new_op(context, "Neg", one, NULL))));
  TFE_ContextSetLogDevicePlacement(context, 0, status);
  dup2(original, STDERR_FILENO);
  close(original);

  char text[1000] = "";
  rewind(log);
  CHECK(fread(text, 1, sizeof text - 1, log) && strstr(text, "Executing op Neg in device " CPU(2)));
  fclose(log);
}

static void refused_options(void) {
  TFE_ContextOptions *options = TFE_NewContextOptions();
  TFE_ContextOptionsSetConfig(options, "\xff", 1, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "ConfigProto");
  TFE_ContextOptionsSetConfig(options, "\x52\x01\xff", 3, status); /* graph_options, cut short */
  CHECK(!TFE_NewContext(options, status));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "GraphOptions");
  TFE_ContextOptionsSetTfrt(options, true);
  CHECK(!TFE_NewContext(options, status));
  CHECK_STATUS(status, TF_UNIMPLEMENTED, "TFRT");
  TFE_DeleteContextOptions(options);
  CHECK(!TFE_NewContext(NULL, status));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "NULL");
}

int main(void) {
  unsetenv("TF_CPP_MIN_LOG_LEVEL");
  status = TF_NewStatus();
  TFE_ContextOptions *options = TFE_NewContextOptions();
  TFE_ContextOptionsSetConfig(options, THREE_CPUS, sizeof THREE_CPUS - 1, status);
  TFE_ContextOptionsSetDevicePlacementPolicy(options, TFE_DEVICE_PLACEMENT_SILENT_FOR_INT32);
  context = context_with(options);
  one = int_handle(1);
  listing_devices();
  asking_for_a_device();
  an_op_follows_its_resource();
  inputs_on_another_device();
  packed_handles();
  logging_placement();
  refused_options();
  TFE_DeleteTensorHandle(one);
  TFE_DeleteContext(context);
  TF_DeleteStatus(status);
}
