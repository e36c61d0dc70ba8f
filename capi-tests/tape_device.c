/* A tape records ops on a custom device, here one that wraps handles and passes each op on. */

#include "tape_check.h"

#define WRAPPER TASK "/device:CUSTOM:0"

static int rank_of(void *data, TF_Status *s) { return TFE_TensorHandleNumDims(data, s); }

static int64_t dim_of(void *data, int index, TF_Status *s) { return TFE_TensorHandleDim(data, index, s); }

static void release(void *data) { TFE_DeleteTensorHandle(data); }

static Handle enclose(Handle inner, TF_Status *s) {
  TFE_CustomDeviceTensorHandle methods = {TFE_CUSTOM_DEVICE_VERSION, rank_of, dim_of, release, NULL};
  return TFE_NewCustomDeviceTensorHandle(context, WRAPPER, TFE_TensorHandleDataType(inner), inner, methods, s);
}

static Handle copy_in(TFE_Context *owner, Handle handle, TF_Status *s, void *info) {
  (void)owner, (void)info;
  return enclose(TFE_TensorHandleCopySharingTensor(handle, s), s);
}

static Handle copy_out(TFE_Context *owner, Handle handle, const char *target, TF_Status *s, void *info) {
  (void)owner, (void)target, (void)info;
  return TFE_TensorHandleCopySharingTensor(TFE_TensorHandleDevicePointer(handle, s), s);
}

static void pass_on(const TFE_Op *op, int *count, Handle *outputs, TF_Status *s, void *info) {
  (void)info;
  TFE_Op *inner = TFE_NewOp(context, TFE_OpGetName(op, s), s);
  TFE_OpAddAttrs(inner, TFE_OpGetAttrs(op));
  for (int i = 0; i < TFE_OpGetFlatInputCount(op, s); i++) {
    Handle input = TFE_OpGetFlatInput(op, i, s);
    int is_wrapped = !strcmp(TFE_TensorHandleDeviceName(input, s), WRAPPER);
    TFE_OpAddInput(inner, is_wrapped ? TFE_TensorHandleDevicePointer(input, s) : input, s);
  }
  TFE_Execute(inner, outputs, count, s);
  TFE_DeleteOp(inner);
  for (int i = 0; i < *count && TF_GetCode(s) == TF_OK; i++) outputs[i] = enclose(outputs[i], s);
}

static void forget(void *info) { (void)info; }

static void add_wrapper(void) {
  TFE_CustomDevice device = {TFE_CUSTOM_DEVICE_VERSION, copy_in, copy_out, pass_on, forget, NULL, NULL};
  TFE_RegisterCustomDevice(context, device, WRAPPER, NULL, status);
  CHECK_OK(status);
}

static Handle copy_to(Handle handle, const char *device) {
  Handle copy = TFE_TensorHandleCopyToDevice(handle, context, device, status);
  CHECK_OK(status);
  return keep(copy);
}

static void ops_and_functions_have_gradients(void) {
  add_wrapper();
  TF_Graph *body = TF_NewGraph();
  TF_Output input = placeholder(body, "x", TF_FLOAT);
  define(context, "cube", body, 1, &input, apply(body, "Mul", "y", apply(body, "Mul", "square", input, input), input));

  Handle x = FLOATS(3, 4);
  Millrace_Tape *tape = tape_on(x, true);
  Handle wrapped = copy_to(x, WRAPPER);
  CHECK_FLOATS(gradient(tape, times(wrapped, wrapped), x), 6, 8);
  CHECK_FLOATS(gradient(tape, calc("cube", wrapped, NULL), x), 27, 48);
  Millrace_DeleteTape(tape);
}

static void a_round_trip_keeps_the_trace(void) {
  add_wrapper();
  Handle x = FLOATS(3, 4);
  Millrace_Tape *tape = tape_on(x, true);
  Handle before = times(x, x), after = times(copy_to(copy_to(x, WRAPPER), CPU(0)), x);
  CHECK_FLOATS(gradient(tape, before, x), 6, 8);
  CHECK_FLOATS(gradient(tape, after, x), 6, 8);
  Millrace_DeleteTape(tape);
}

int main(void) {
  void (*const tests[])(void) = {ops_and_functions_have_gradients, a_round_trip_keeps_the_trace};
  run_tests(tests, COUNT(tests));
  return 0;
}
