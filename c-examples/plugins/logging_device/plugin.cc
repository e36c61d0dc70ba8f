// A custom device that prints each op and copy, and leaves the work to the CPU.

#include <cstdio>
#include <cstring>
#include <memory>
#include <string>

#include "tensorflow/c/eager/c_api_experimental.h"

namespace {

// The device's state is its name. A value on it is a handle on the CPU.
using Name = std::string;

TFE_TensorHandle *Inner(void *data) { return static_cast<TFE_TensorHandle *>(data); }

TFE_TensorHandle *Wrap(TFE_Context *context, const Name &name, TFE_TensorHandle *inner, TF_Status *status) {
  TFE_CustomDeviceTensorHandle methods;
  methods.num_dims = [](void *data, TF_Status *s) { return TFE_TensorHandleNumDims(Inner(data), s); };
  methods.dim = [](void *data, int index, TF_Status *s) { return TFE_TensorHandleDim(Inner(data), index, s); };
  methods.deallocator = [](void *data) { TFE_DeleteTensorHandle(Inner(data)); };
  return TFE_NewCustomDeviceTensorHandle(context, name.c_str(), TFE_TensorHandleDataType(inner), inner, methods,
                                         status);
}

TFE_TensorHandle *Unwrap(const Name &name, TFE_TensorHandle *handle, TF_Status *status) {
  bool is_here = name == TFE_TensorHandleDeviceName(handle, status);
  return is_here ? Inner(TFE_TensorHandleDevicePointer(handle, status)) : handle;
}

TFE_TensorHandle *CopyIn(TFE_Context *context, TFE_TensorHandle *handle, TF_Status *status, void *info) {
  const Name &name = *static_cast<Name *>(info);
  std::puts("device: copy in");
  return Wrap(context, name, TFE_TensorHandleCopySharingTensor(Unwrap(name, handle, status), status), status);
}

TFE_TensorHandle *CopyOut(TFE_Context *context, TFE_TensorHandle *handle, const char *target, TF_Status *status,
                          void *info) {
  std::printf("device: copy out to %s\n", target);
  return TFE_TensorHandleCopyToDevice(Unwrap(*static_cast<Name *>(info), handle, status), context, target, status);
}

void Execute(const TFE_Op *op, int *count, TFE_TensorHandle **outputs, TF_Status *status, void *info) {
  const Name &name = *static_cast<Name *>(info);
  TFE_Context *context = TFE_OpGetContext(op, status);
  std::printf("device: %s, asked for on \"%s\"\n", TFE_OpGetName(op, status), TFE_OpGetDevice(op, status));

  std::unique_ptr<TFE_Op, void (*)(TFE_Op *)> on_cpu(TFE_NewOp(context, TFE_OpGetName(op, status), status),
                                                     TFE_DeleteOp);
  if (TF_GetCode(status) != TF_OK) return;
  TFE_OpAddAttrs(on_cpu.get(), TFE_OpGetAttrs(op));
  for (int i = 0; i < TFE_OpGetFlatInputCount(op, status); ++i) {
    TFE_OpAddInput(on_cpu.get(), Unwrap(name, TFE_OpGetFlatInput(op, i, status), status), status);
  }
  TFE_Execute(on_cpu.get(), outputs, count, status);
  if (TF_GetCode(status) != TF_OK) return;
  for (int i = 0; i < *count; ++i) outputs[i] = Wrap(context, name, outputs[i], status);
}

}  // namespace

extern "C" void RegisterLoggingDevice(TFE_Context *context, const char *name, TF_Status *status) {
  TFE_CustomDevice device;
  device.copy_tensor_to_device = CopyIn;
  device.copy_tensor_from_device = CopyOut;
  device.execute = Execute;
  device.delete_device = [](void *info) {
    std::puts("device: deleted");
    delete static_cast<Name *>(info);
  };
  TFE_RegisterCustomDevice(context, device, name, new Name(name), status);
}
