/* Runs eager ops on the custom device in the library that its argument names. */

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "tensorflow/c/eager/c_api.h"

#define DEVICE "/job:localhost/replica:0/task:0/device:LOGGING:0"

static TF_Status *status;
static TFE_Context *context;

static void check(void) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(1);
}

/* Runs an op on `device`, or with "" wherever its inputs lead, and prints the result. */
static void show(const char *name, TFE_TensorHandle *x, TFE_TensorHandle *y, const char *device) {
  TFE_Op *op = TFE_NewOp(context, name, status);
  check();
  TFE_OpAddInput(op, x, status);
  TFE_OpAddInput(op, y, status);
  TFE_OpSetDevice(op, device, status);
  TFE_TensorHandle *result;
  TFE_Execute(op, &result, &(int){1}, status);
  check();
  TF_Tensor *tensor = TFE_TensorHandleResolve(result, status);
  check();
  const float *values = TF_TensorData(tensor);
  printf("%s gives %d values, %g and %g, on %s\n", name, (int)TFE_TensorHandleDim(result, 0, status), values[0],
         values[1], TFE_TensorHandleDeviceName(result, status));
  TF_DeleteTensor(tensor);
  TFE_DeleteTensorHandle(result);
  TFE_DeleteOp(op);
}

int main(int argc, char **argv) {
  void *plugin = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
  void (*register_device)(TFE_Context *, const char *, TF_Status *) = NULL;
  if (plugin) *(void **)&register_device = dlsym(plugin, "RegisterLoggingDevice");
  if (!register_device) {
    fprintf(stderr, "%s\n", argc == 2 ? dlerror() : "Usage: host PLUGIN");
    return 2;
  }
  status = TF_NewStatus();
  TFE_ContextOptions *options = TFE_NewContextOptions();
  context = TFE_NewContext(options, status);
  check();
  register_device(context, DEVICE, status);
  check();

  TF_Tensor *tensor = TF_AllocateTensor(TF_FLOAT, (int64_t[]){2}, 1, 2 * sizeof(float));
  float *values = TF_TensorData(tensor);
  values[0] = 3;
  values[1] = 5;
  TFE_TensorHandle *on_cpu = TFE_NewTensorHandle(tensor, status);
  TFE_TensorHandle *on_device = TFE_TensorHandleCopyToDevice(on_cpu, context, DEVICE, status);
  check();

  show("AddV2", on_cpu, on_cpu, DEVICE);
  show("Mul", on_cpu, on_device, "");
  show("Pow", on_device, on_cpu, "/job:localhost/replica:0/task:0/device:CPU:0");

  TFE_DeleteTensorHandle(on_device);
  TFE_DeleteTensorHandle(on_cpu);
  TF_DeleteTensor(tensor);
  TFE_DeleteContext(context);
  TFE_DeleteContextOptions(options);
  TF_DeleteStatus(status);
  return 0;
}
